"""Spark SQL, and so Databricks."""

from frametree.export.dialects.quoting import doubling, escaping
from frametree.export.dialects.standard import Dialect
from frametree.features.calendar import fixed_offset
from frametree.features.feature import DECIMAL_DIGITS, Feature
from frametree.model.split import Test
from frametree.runtime.errors import FrametreeError

_EPOCH = "TIMESTAMP_NTZ '1970-01-01 00:00:00'"


class Spark(Dialect):
    """Spark, which replaces ${name} by a setting or an environment variable, even in quotes."""

    name = "spark"
    ignores_case = True
    longest_sum = 12  # its analyser recurses down a chain of +, in some versions twice a step
    text_type = "STRING"
    double_type = "DOUBLE"
    datetime_type = "TIMESTAMP_NTZ"
    instant_type = "TIMESTAMP_LTZ"
    casts_naive = True
    is_lenient = True  # unless in ANSI mode
    is_text = "TYPEOF({}) RLIKE 'string|char'"
    matches = "{} RLIKE {}"
    real_day = "CAST(TRY_CAST({} AS DATE) AS STRING)"
    trimmed = "BTRIM({}, {})"
    above = "{0} > {1} AND NOT ISNAN({0})"
    weekday = "(WEEKDAY({}) + 1)"
    without_nan = "NANVL({}, NULL)"

    def identifier(self, name: str) -> str:
        if "${" in name:
            raise FrametreeError(
                f"spark would take part of the name {name!r} for a variable. "
                "Rename the column and fit again."
            )
        return doubling(name, "`")

    def text(self, text: str) -> str:
        return escaping(text, "'", by_code="$")

    def to_double(self, value: str) -> str:
        """Give null for stray text in ANSI mode too, so that one row does not fail the query."""
        return f"TRY_CAST({value} AS DOUBLE)"

    def _seconds(self, column: Feature, value: str) -> str:
        if column.kind == "instant":
            return f"(UNIX_MICROS({value}) / 1e6)"
        if column.kind != "duration":
            is_time = column.kind == "time"
            value = f"{value} - TIME '00:00:00'" if is_time else f"{self._naive(value)} - {_EPOCH}"
        return self.to_double(f"CAST(CAST({value} AS INTERVAL SECOND) AS DECIMAL(19, 6))")

    def _local(self, moment: str, column: Feature) -> str:
        """Shift the instant's seconds, since arithmetic on an instant is in the session's zone."""
        offset = fixed_offset(column.zone)
        seconds = f"UNIX_SECONDS({moment})" + (f" + {60 * offset}" if offset else "")
        clock = f"({_EPOCH} + ({seconds}) * INTERVAL '1' SECOND)"
        return (
            f"CONVERT_TIMEZONE('UTC', {self._zone(column)}, {clock})" if offset is None else clock
        )

    def _exact_comparison(self, test: Test, operator: str) -> str:
        """Cast the column to the cut's scale: a decimal of 38 digits would round the cut."""
        value = self._exact(test.column)
        cut = self._decimal(test.cut)
        scale = max(DECIMAL_DIGITS - max(test.cut.adjusted() + 1, 0), 0)
        near = f"TRY_CAST({value} AS DECIMAL({DECIMAL_DIGITS}, {scale})) {operator} {cut}"
        return self.if_present(test.column, f"COALESCE({near}, {value} {operator} {cut})")
