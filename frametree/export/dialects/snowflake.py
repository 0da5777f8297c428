"""Snowflake."""

from frametree.export.dialects.quoting import escaping
from frametree.export.dialects.standard import Dialect
from frametree.features.calendar import fixed_offset
from frametree.features.feature import Feature
from frametree.features.wording import time_text


class Snowflake(Dialect):
    name = "snowflake"
    has_durations = False
    double_type = "DOUBLE"
    datetime_type = "TIMESTAMP_NTZ"
    instant_type = "TIMESTAMP_TZ"
    casts_naive = True
    excluding = "EXCLUDE"
    above = "{0} > {1} AND {0} <> CAST('NaN' AS DOUBLE)"
    is_text = "TYPEOF(TO_VARIANT({})) = 'VARCHAR'"
    matches = "REGEXP_COUNT({}, {}) > 0"
    without_zeros = "RTRIM(CAST({} AS TEXT), '0')"
    weekday = "DAYOFWEEKISO({})"
    without_nan = "IFF({0} <= CAST('inf' AS DOUBLE), {0}, NULL)"

    def text(self, text: str) -> str:
        return escaping(text, "'")

    def double(self, value: float) -> str:
        """Cast the double from text, since a literal is a decimal even with an exponent."""
        return self.to_double(f"'{float(value)!r}'")

    def _seconds(self, column: Feature, value: str) -> str:
        if column.kind == "time":
            microseconds = f"DATEDIFF(MICROSECOND, CAST('00:00:00' AS TIME), {value})"
        else:
            moment = value if column.kind == "instant" else self._naive(value)
            microseconds = f"DATE_PART(EPOCH_MICROSECOND, {moment})"
        return f"({self.to_double(microseconds)} / 1000000)"

    def _local(self, moment: str, column: Feature) -> str:
        if (offset := fixed_offset(column.zone)) is None:
            return f"CONVERT_TIMEZONE({self._zone(column)}, {moment})"
        return f"DATEADD(MINUTE, {offset}, CONVERT_TIMEZONE('UTC', {moment}))"

    def _time_operands(self, column: Feature, cut: int) -> tuple[str, str]:
        """Keep the cut's nanoseconds, since Snowflake holds them."""
        value, literal = super()._time_operands(column, cut)
        if column.dates:
            return value, literal
        return value, f"CAST('{time_text(column, cut)}' AS {self._type(column)})"
