"""BigQuery."""

from decimal import ROUND_FLOOR, Decimal

from frametree.export.dialects.quoting import escaping
from frametree.export.dialects.standard import Dialect
from frametree.features.feature import Feature
from frametree.model.cuts import EXACT

_FINEST = Decimal("1e-38")  # of a BIGNUMERIC


class BigQuery(Dialect):
    name = "bigquery"
    ignores_case = True
    longest_query = 1_000_000
    has_durations = False
    text_type = "STRING"
    double_type = "FLOAT64"
    datetime_type = "DATETIME"
    instant_type = "TIMESTAMP"
    casts_naive = True
    whole_type = "BIGNUMERIC"
    integer_type = "INT64"
    compares_any_number = False  # the literal would become a NUMERIC beside one
    is_text = "TYPEOF({}) = 'STRING'"
    field = "SPLIT({0}, '{1}')[SAFE_ORDINAL({2})]"
    matches = "REGEXP_CONTAINS({}, {})"
    without_zeros = "RTRIM({}, '0')"
    weekday = "(MOD(EXTRACT(DAYOFWEEK FROM {}) + 5, 7) + 1)"
    without_nan = "IF(IS_NAN({0}), NULL, {0})"

    def identifier(self, name: str) -> str:
        return escaping(name, "`")

    def text(self, text: str) -> str:
        return escaping(text, "'")

    def _decimal(self, value: Decimal) -> str:
        """Return a typed literal, since a bare one would be a double."""
        held = value.quantize(_FINEST, ROUND_FLOOR, EXACT).normalize(EXACT)
        return f"BIGNUMERIC '{held:f}'"

    def _seconds(self, column: Feature, value: str) -> str:
        if column.kind == "time":
            return f"(TIME_DIFF({value}, TIME '00:00:00', MICROSECOND) / 1e6)"
        instant = value if column.kind == "instant" else f"TIMESTAMP({self._naive(value)}, 'UTC')"
        return f"(UNIX_MICROS({instant}) / 1e6)"

    def _local(self, moment: str, column: Feature) -> str:
        return f"DATETIME({moment}, {self._zone(column)})"
