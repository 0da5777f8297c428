"""ClickHouse."""

from collections.abc import Sequence
from decimal import Decimal

from frametree.export.dialects.quoting import doubling
from frametree.export.dialects.standard import Dialect
from frametree.features.calendar import fixed_offset
from frametree.features.feature import Feature
from frametree.model.cuts import EXACT
from frametree.text.one_value import BLANKS


class ClickHouse(Dialect):
    """ClickHouse, whose CAST refuses a null, so that every conversion is a function."""

    name = "clickhouse"
    has_durations = False
    is_lenient = True
    has_inline_aliases = True
    text_kinds = ("number", "datetime", "instant")
    is_text = "toTypeName({}) LIKE '%String%'"
    matches = "match({}, {})"
    real_day = "toString(toDate32OrNull({}))"
    field = "splitByChar('{1}', COALESCE({0}, ''))[{2}]"
    weekday = "toDayOfWeek({})"
    without_nan = "if(isNaN({0}), NULL, {0})"

    def identifier(self, name: str) -> str:
        return doubling(name.replace("\\", "\\\\"), '"')

    def text(self, text: str) -> str:
        return super().text(text.replace("\\", "\\\\"))

    def _decimal(self, value: Decimal) -> str:
        """Return a call that makes the decimal, since a bare literal would be a double."""
        return f"toDecimal256('{value:f}', {max(-int(value.as_tuple().exponent), 0)})"

    def cast(self, value: str, as_type: str) -> str:
        if as_type == self.datetime_type:  # the time on its own clock, as text would give it
            return self.cast_text(self.to_text(self._naive(value)), as_type)
        if as_type == self.instant_type:
            return f"toDateTime64({value}, 6, 'UTC')"
        return f"toDecimal256({value}, 0)" if as_type == self.whole_type else self.to_double(value)

    def cast_text(self, text: str, as_type: str) -> str:
        if as_type in (self.datetime_type, self.instant_type):
            return f"parseDateTime64BestEffort({text}, 6, 'UTC')"
        return self.cast(text, as_type)

    def _stripped(self, text: str) -> str:
        blank = "".join(rf"\x{{{ord(blank):x}}}" for blank in BLANKS)
        return f"replaceRegexpAll({text}, {self.text(f'^[{blank}]+|[{blank}]+$')}, '')"

    def to_text(self, value: str) -> str:
        return f"toString({value})"

    def to_double(self, value: str) -> str:
        return f"toFloat64({value})"

    def _date(self, value: str) -> str:
        return f"toDate32({value}, {_stated_zone(value)})"

    def _exact_seconds(self, column: Feature, value: str) -> str:
        """Return the seconds as a decimal with nine places."""
        if column.kind == "time":
            return f"toDecimal128(toTime64({value}, 9), 9)"
        # The sum makes a DateTime64 of a DateTime, and keeps any nanoseconds.
        seconds = f"toDecimal128({value} + INTERVAL 0 MICROSECOND, 9)"
        is_naive = column.kind == "datetime"
        return f"({seconds} + timeZoneOffset({self._naive(value)}))" if is_naive else seconds

    def _seconds(self, column: Feature, value: str) -> str:
        if column.dates:
            return f"(toInt64({value}) * 86400)"
        return self.to_double(self._exact_seconds(column, value))

    def _naive(self, moment: str) -> str:
        """Return the moment in its stated zone or the server's, and never in the session's.

        Every datetime has a zone in ClickHouse.
        """
        return f"toDateTime64({moment}, 6, {_stated_zone(moment)})"

    def _local(self, moment: str, column: Feature) -> str:
        if (offset := fixed_offset(column.zone)) is None:
            return f"toTimeZone({moment}, {self._zone(column)})"
        return f"(toDateTime64({moment}, 6, 'UTC') + INTERVAL {offset} MINUTE)"

    def _time_operands(self, column: Feature, cut: int) -> tuple[str, str]:
        if column.dates:
            value, literal = super()._time_operands(column, cut)
            return value, f"toDate32({literal.removeprefix('DATE ')})"  # a DATE starts in 1970
        seconds = Decimal(cut).scaleb(-9, EXACT)
        return self._exact_seconds(column, self.value(column)), self._decimal(seconds)

    def in_list(self, value: str, operator: str, literals: Sequence[str]) -> str:
        """Keep a null as null: under transform_null_in, it would be NOT IN every list."""
        return f"if({value} IS NULL, NULL, {super().in_list(value, operator, literals)})"


def _stated_zone(value: str) -> str:
    """Return the zone in the value's type, as in DateTime('UTC'), or else the server's."""
    quoted = f"extract(toTypeName({value}), '\\'(.+)\\'')"
    return f"if({quoted} = '', serverTimezone(), {quoted})"
