"""SQLite."""

import math
from decimal import Decimal

from frametree.export.dialects import plain
from frametree.export.dialects.quoting import doubling
from frametree.export.dialects.standard import Dialect
from frametree.features.feature import NANOSECONDS, Feature
from frametree.features.wording import time_text
from frametree.model.cuts import EXACT, WIDE
from frametree.model.split import Test
from frametree.text.one_value import BLANKS

_MANTISSA_BITS = 53  # of a double
_MOST_DECIMALS = 18  # 10^18 is the largest power of ten that an integer literal holds
_MOST_SHIFT = 62  # and 2^62 the largest power of two
_EPOCH_DAY = 2440587.5  # the Julian day of 1970-01-01


class SQLite(Dialect):
    """SQLite, where dates and times are ISO text, durations are seconds, and there is no NaN."""

    name = "sqlite"
    ignores_case = True
    guesses_types = True
    layout = "correlated"
    most_nesting = 8  # its parser stops at about 18, and conditions and callers need some
    least, greatest = "MIN", "MAX"
    double_type = "REAL"
    whole_type = "NUMERIC"
    is_lenient = True
    is_text = "typeof({}) = 'text'"
    matches = "{} GLOB '*' || {} || '*'"
    without_zeros = "RTRIM({}, '0')"

    def identifier(self, name: str) -> str:
        """Put the name in backticks, since SQLite takes an unknown "name" for a string."""
        return doubling(name, "`")

    def cast(self, value: str, as_type: str) -> str:
        is_number = as_type in (self.double_type, self.whole_type)
        return super().cast(value, as_type) if is_number else value

    def _stripped(self, text: str) -> str:
        return f"TRIM({text}, char({', '.join(str(ord(blank)) for blank in BLANKS)}))"

    def _holds_text(self, column: Feature) -> str:
        """Let a date or a time through if it is ISO 8601, which is how SQLite holds them."""
        name = self.identifier(column.source)
        is_text = self.is_text.format(name)
        is_iso = column.raw.kind in ("datetime", "instant", "time")
        return f"{is_text} AND NOT ({self.is_plain(column, name)})" if is_iso else is_text

    def field_of(self, text: str, separator: str, number: int) -> str:
        for _ in range(number - 1):
            text = f"substr({text}, instr({text}, '{separator}') + 1)"
        return f"substr({text}, 1, instr({text} || '{separator}', '{separator}') - 1)"

    def ends_in_a_year(self, day: str) -> str:
        """Check only the year. Other fields that are too long will not make a date."""
        return f"({day} GLOB '?*/?*/????' OR {day} GLOB '?*/?*/??' AND {day} NOT GLOB '???*/*/*')"

    def padded(self, digits: str, length: int, with_text: str) -> str:
        return f"substr({with_text}, 1, {length} - length({digits})) || {digits}"

    def is_plain(self, column: Feature, text: str) -> str:
        """Require the text to survive a round trip, since there are no regular expressions."""
        if column.raw.is_temporal:
            return _is_iso(column, f"('1970-01-01 ' || {text})" if column.kind == "time" else text)
        spelling = column.text_spelling
        assert spelling
        mark, group = plain.marks(spelling)
        bare = plain.bare_number(spelling, text, self.text) if column.from_text else text
        # Beside a number, text is converted only if all of it is one.
        checks = [f"CAST({bare} AS NUMERIC) = +{bare}"]
        if not column.from_text:
            if mark != ".":
                checks.append(f"NOT instr({text}, '.')")
            return " AND ".join(checks)
        digits = f"trim({plain.without_unit(spelling, text, self.text)}, '+- ')"
        grouped = f"replace(printf('%,d', abs(CAST({bare} AS REAL))), ',', '{group}')"
        checks.append(
            f"(NOT instr({digits}, '{group}') OR {digits} NOT GLOB '*{mark}*{group}*' "
            f"AND {digits} || '{mark}' GLOB {grouped} || '{mark}*')"
        )
        if spelling.unit:
            checks.append(f"{text} NOT GLOB {self.text(f'*[0-9]*{spelling.unit}*[0-9]*')}")
        if spelling.needs_unit:
            checks.append(f"(instr({text}, {self.text(spelling.unit)}) OR {text} = '0')")
        return " AND ".join(checks)

    def _part(self, moment: str, column: Feature) -> str:
        # Without its fraction, which SQLite would round up into the next second.
        whole = f"substr({moment}, 1, 19) || ltrim(substr({moment}, 20), '.0123456789')"
        code = {"hour": "%H", "weekday": "%w", "month": "%m", "day": "%d"}[column.part]
        number = f"CAST(strftime('{code}', {whole}, '{self._offset(column):+} minutes') AS INTEGER)"
        return f"(({number} + 6) % 7 + 1)" if column.part == "weekday" else number

    def double(self, value: float) -> str:
        if math.isinf(value):
            return "-9e999" if value < 0 else "9e999"
        return super().double(value).removesuffix("e0")

    def constant(self, value: object) -> str:
        """Write Booleans as 1 and 0, since TRUE would mean any column that is named true."""
        return super().constant(int(value) if isinstance(value, bool) else value)

    def number(self, column: Feature) -> str:
        name = self.value(column)
        if column.kind == "time":
            return f"((julianday({name}) - julianday('00:00')) * 86400)"
        if column.kind in ("datetime", "instant"):
            moment = f"substr({name}, 1, 10)" if column.dates else name
            return f"(julianday({moment}) - {_EPOCH_DAY})"
        return name if self._is_read(column) else self.to_double(name)

    def _cut(self, threshold: float) -> str:
        """Write the cut as exact arithmetic, since SQLite may misread a decimal's last bit."""
        if math.isinf(threshold):
            return self.double(threshold)
        short = Decimal(repr(threshold))
        decimals = -int(short.as_tuple().exponent)
        whole = int(short.scaleb(decimals, EXACT))
        if abs(whole) < 2 * WIDE and 0 <= decimals <= _MOST_DECIMALS:
            if short == Decimal.from_float(threshold):
                return repr(threshold)
            return f"{whole}.0 / {10**decimals}"
        # Otherwise it is the mantissa, scaled by powers of two.
        fraction, exponent = math.frexp(threshold)
        mantissa = int(fraction * 2**_MANTISSA_BITS)
        steps, rest = divmod(abs(exponent - _MANTISSA_BITS), _MOST_SHIFT)
        powers = [str(2**_MOST_SHIFT)] * steps + [str(2**rest)]
        operator = " * " if exponent > _MANTISSA_BITS else " / "
        return operator.join([f"CAST({mantissa} AS REAL)", *powers])

    def _exact_comparison(self, test: Test, operator: str) -> str:
        is_integer = WIDE // 2 <= test.cut.copy_abs() < 2**63
        cut = math.floor(test.cut) if is_integer else self._cut(test.threshold)
        return f"CAST({self._exact(test.column)} AS NUMERIC) {operator} {cut}"

    def _time_operands(self, column: Feature, cut: int) -> tuple[str, str]:
        name = self.value(column)
        if column.kind == "duration":
            return self.number(column), self._cut(cut / NANOSECONDS["s"])
        if column.dates:
            return f"substr({name}, 1, 10)", f"'{time_text(column, cut)}'"
        # With every digit written out, a value that leaves off its zeros sorts no later.
        whole = time_text(column, cut - cut % NANOSECONDS["s"]).removesuffix("+00:00")
        text = f"'{whole}.{cut % NANOSECONDS['s']:09}'"
        if column.kind != "instant":
            return f"replace({name}, 'T', ' ')", text
        zone = f"ltrim(substr({name}, 20), '.0123456789')"
        fraction = f"substr({name}, 20, length(substr({name}, 20)) - length({zone}))"
        return f"datetime(substr({name}, 1, 19) || {zone}) || {fraction}", text


def _is_iso(column: Feature, text: str) -> str:
    """Return the condition that the text is a real date or time in ISO 8601.

    An instant must have seconds, and a zone such as Z or +01:00. Any other value must have no zone.
    """
    clock = f"replace(substr({text}, 1, 19), 'T', ' ')"
    zone = f"ltrim(substr({text}, 20), '.0123456789')"
    # A date has 10 characters, 16 with its minutes, and 19 with its seconds.
    if column.raw.kind == "instant":
        lengths = "19"
        is_zone = f"{zone} GLOB '[Z+-]*' AND time('00:00' || {zone}) IS NOT NULL"
    else:
        has_clock = column.part == "hour" or column.kind == "time"
        lengths = "16, 19" if has_clock else "10, 16, 19"
        is_zone = f"{zone} = ''"
    is_real = f"instr(COALESCE(datetime({clock}, '+0 days'), ''), {clock}) = 1"
    is_whole = f"length({clock}) IN ({lengths}) AND substr({text}, 20) NOT GLOB '[0-9]*'"
    return f"{is_real} AND {is_whole} AND {is_zone}"
