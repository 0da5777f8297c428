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


class SQLite(Dialect):
    """Dates and times are ISO text, durations are seconds, and there is no NaN."""

    name = "sqlite"
    ignores_case = guesses_types = True
    least, greatest = "MIN", "MAX"
    double_type, whole_type = "REAL", "NUMERIC"
    is_lenient = True
    is_text, matches = "typeof({}) = 'text'", "{} GLOB '*' || {} || '*'"
    without_zeros = "RTRIM({}, '0')"

    def identifier(self, name: str) -> str:
        """In backticks, since SQLite takes an unknown "name" for a string."""
        return doubling(name, "`")

    def _cast(self, value: str, as_type: str) -> str:
        is_number = as_type in (self.double_type, self.whole_type)
        return super()._cast(value, as_type) if is_number else value

    def _stripped(self, text: str) -> str:
        return f"TRIM({text}, char({', '.join(str(ord(blank)) for blank in BLANKS)}))"

    def _is_plain(self, column: Feature, text: str) -> str:
        """There are no regular expressions, so the text must survive a round trip."""
        if column.raw.is_temporal:
            return _is_iso(column, f"('1970-01-01 ' || {text})" if column.kind == "time" else text)
        spelling = column.text_spelling
        assert spelling
        mark, group = plain.marks(spelling)
        bare = self._bare_number(column, text) if column.from_text else text
        # Beside a number, text is converted only if all of it is one.
        checks = [f"CAST({bare} AS NUMERIC) = +{bare}"]
        if not column.from_text:
            return " AND ".join(checks + [f"NOT instr({text}, '.')"] * (mark != "."))
        digits = f"trim({self._without_unit(column, text)}, '+- ')"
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
        return f"{'-' * (value < 0)}9e999" if math.isinf(value) else super().double(value)

    def constant(self, value: object) -> str:
        """TRUE would mean a column named true, if the table had one."""
        return super().constant(int(value) if isinstance(value, bool) else value)

    def number(self, column: Feature) -> str:
        name = self.value(column)
        if column.kind == "time":
            return f"((julianday({name}) - julianday('00:00')) * 86400)"
        if column.kind in ("datetime", "instant"):
            return f"(julianday({f'substr({name}, 1, 10)' if column.dates else name}) - 2440587.5)"
        return name if self._parses(column) else self._to_double(name)

    def _cut(self, threshold: float) -> str:
        """SQLite may misread a decimal's last bit, so a cut is written as exact arithmetic."""
        if math.isinf(threshold):
            return self.double(threshold)
        short = Decimal(repr(threshold))
        places = -int(short.as_tuple().exponent)
        whole = int(short.scaleb(places, EXACT))
        if abs(whole) < 2 * WIDE and 0 <= places <= 18:
            return (
                repr(threshold)
                if short == Decimal.from_float(threshold)
                else f"{whole}.0 / {10**places}"
            )
        fraction, exponent = math.frexp(threshold)
        steps, rest = divmod(abs(exponent - 53), 62)
        powers = [2**62] * steps + [2**rest]
        operator = " * " if exponent > 53 else " / "
        return operator.join([f"CAST({int(fraction * 2**53)} AS REAL)", *map(str, powers)])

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
    """With seconds and a zone such as Z or +01:00 for an instant, and otherwise with no zone."""
    clock, zone = f"replace(substr({text}, 1, 19), 'T', ' ')", f"substr({text}, 20)"
    zone = f"ltrim({zone}, '.0123456789')"
    has_clock = column.part == "hour" or column.kind == "time"
    lengths, is_zone = "16, 19" if has_clock else "10, 16, 19", f"{zone} = ''"
    if column.raw.kind == "instant":
        lengths, is_zone = "19", f"{zone} GLOB '[Z+-]*' AND time('00:00' || {zone}) IS NOT NULL"
    is_real = f"instr(COALESCE(datetime({clock}, '+0 days'), ''), {clock}) = 1"
    is_whole = f"length({clock}) IN ({lengths}) AND substr({text}, 20) NOT GLOB '[0-9]*'"
    return f"{is_real} AND {is_whole} AND {is_zone}"
