"""How each database reads a column and writes a constant. sqlglot does all the quoting."""

import math
from decimal import Decimal
from typing import ClassVar

from frametree.errors import FrametreeError
from frametree.extras import require
from frametree.features.calendar import fixed_offset
from frametree.features.feature import NANOSECONDS, Feature
from frametree.features.labels import number_of
from frametree.features.parsing import BLANKS, MISSING_AMONG_VALUES
from frametree.features.wording import time_text
from frametree.model.cuts import EXACT, WIDE
from frametree.model.split import Test


class Dialect:
    """Standard SQL. Each database states only how it differs."""

    name: str  # as sqlglot knows it
    ignores_case = False
    least, greatest = "LEAST", "GREATEST"
    zones: ClassVar[dict[str, str]] = {}  # that it needs under another name

    def __init__(self) -> None:
        self._nodes = require("sqlglot.expressions", "sql")

    def identifier(self, name: str) -> str:
        return _quoted(name, self.name)

    def value(self, column: Feature) -> str:
        """The column as it is, or parsed as in training, or its calendar part as a number."""
        if column.part:
            return self._part(self.value(column.raw), column)
        name = self.identifier(column.source)
        if not column.from_text:
            return name
        text = self._stripped(f"CAST({name} AS TEXT)")
        words = ", ".join(map(self.text, MISSING_AMONG_VALUES))
        return f"CASE WHEN LOWER({text}) NOT IN ({words}) THEN {self._parsed(column, text)} END"

    def _part(self, moment: str, column: Feature) -> str:
        if (offset := fixed_offset(column.zone)) is None:
            moment = (
                f"({moment} AT TIME ZONE {self.text(self.zones.get(column.zone, column.zone))})"
            )
        elif column.zone:
            moment = f"(({moment} AT TIME ZONE 'UTC') + INTERVAL '{offset} minutes')"
        return f"EXTRACT({column.part.upper().replace('WEEKDAY', 'ISODOW')} FROM {moment})"

    def _offset(self, column: Feature) -> int:
        """For a database that cannot convert to a named zone for certain."""
        if (offset := fixed_offset(column.zone)) is None:
            raise FrametreeError(
                f"The tree splits on {column.name} in the zone {column.zone}, which {self.name} "
                "cannot convert to. Fit with calendar=False, or on the column in UTC or local time."
            )
        return offset

    def _stripped(self, text: str) -> str:
        return f"TRIM({text}, {self.text(BLANKS)})"

    def _parsed(self, column: Feature, text: str) -> str:
        kind = {"number": "DOUBLE PRECISION", "datetime": "TIMESTAMP", "instant": "TIMESTAMPTZ"}
        return f"CAST({text} AS {kind[column.kind]})"

    def text(self, text: str) -> str:
        return str(self._nodes.Literal.string(_without_nul(text)).sql(self.name))

    def double(self, value: float) -> str:
        """With an exponent, so that DuckDB does not take it for a decimal."""
        if math.isinf(value):
            return f"CAST('{'-' * (value < 0)}Infinity' AS DOUBLE PRECISION)"
        text = repr(float(value))
        return text if "e" in text else text + "e0"

    def constant(self, value: object) -> str:
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, float):
            return self.double(value)
        return f"{Decimal(value):f}" if isinstance(value, int | Decimal) else self.text(str(value))

    def as_double(self, result: str) -> str:
        return result

    def number(self, column: Feature) -> str:
        """The column as a double in the unit of equations, and null where it is missing."""
        name = self.value(column)
        if not column.is_temporal:
            return f"NULLIF(CAST({name} AS DOUBLE PRECISION), 'NaN')"
        name = f"CAST({name} AS DATE)" if column.dates else name
        seconds = f"CAST(EXTRACT(EPOCH FROM {name}) AS DOUBLE PRECISION)"
        if column.kind == "duration":  # EPOCH gives twelve months 365.25 days, and a cut 360
            return f"({seconds} - CAST(EXTRACT(YEAR FROM {name}) AS DOUBLE PRECISION) * 453600)"
        return f"({seconds} / 86400)" if column.unit == "day" else seconds

    def if_present(self, column: Feature, then: str) -> str:
        is_number = column.kind == "number" or column.label_type == "number"
        value = self.number(column) if is_number else self.value(column)
        return f"CASE WHEN {value} IS NOT NULL THEN {then} END"

    def comparison(self, test: Test, operator: str) -> str:
        column = test.column
        if column.is_temporal:
            return f" {operator} ".join(self._time_operands(column, int(test.cut)))
        if test.exact is not None:
            return self._exact_comparison(test, operator)
        return f"{self.number(column)} {operator} {self._cut(test.threshold)}"

    def membership(self, test: Test, operator: str) -> str:
        name, label_type = self.value(test.column), test.column.label_type
        if test.column.part:
            places = (str(test.column.levels.index(level) + 1) for level in test.levels)
            return f"{name} {operator} ({', '.join(places)})"
        if label_type == "text":
            return (
                f"{self._label(test.column)} {operator} ({', '.join(map(self.text, test.levels))})"
            )
        if label_type == "boolean":
            return (
                f"{name} {operator} ({', '.join(self.constant(v == 'true') for v in test.levels)})"
            )
        numbers = map(number_of, test.column.matching(test.levels))
        listed = ", ".join(map(self.constant, numbers))
        return self.if_present(test.column, f"{name} {operator} ({listed})")

    def _label(self, column: Feature) -> str:
        return f"CAST({self.value(column)} AS TEXT)"

    def _cut(self, threshold: float) -> str:
        return self.double(threshold)

    def _exact_comparison(self, test: Test, operator: str) -> str:
        comparison = f"{self.value(test.column)} {operator} {test.cut:f}"
        return self.if_present(test.column, comparison)

    def _time_operands(self, column: Feature, cut: int) -> tuple[str, str]:
        """The database holds microseconds, so a cut between two moves down to the earlier."""
        name, text = self.value(column), time_text(column, cut - cut % 1000)
        if column.kind == "duration":
            return name, f"INTERVAL '{cut // 1000} microseconds'"
        if column.dates:
            return f"CAST({name} AS DATE)", f"DATE '{text}'"
        kind = {"datetime": "TIMESTAMP", "instant": "TIMESTAMPTZ", "time": "TIME"}[column.kind]
        return name, f"{kind} '{text}'"


class Postgres(Dialect):
    name = "postgres"
    # It would take these for abbreviations, which have no daylight saving.
    zones: ClassVar = {
        "CET": "Europe/Brussels",
        "MET": "Europe/Brussels",
        "EET": "Europe/Athens",
        "WET": "Europe/Lisbon",
    }

    def as_double(self, result: str) -> str:
        """It would take the literals for decimals."""
        return f"CAST({result} AS DOUBLE PRECISION)"

    def _label(self, column: Feature) -> str:
        if any(level.endswith(" ") for level in column.levels):
            # A cast would strip the padding of char(n), which these levels were read with.
            return self.if_present(column, f"CONCAT({self.value(column)})")
        return super()._label(column)


class DuckDB(Dialect):
    name = "duckdb"
    ignores_case = True

    def _time_operands(self, column: Feature, cut: int) -> tuple[str, str]:
        if column.kind == "duration":
            return self.value(column), f"to_microseconds({cut // 1000})"
        if column.kind == "time":
            return f"epoch_ns({self.value(column)})", str(cut)
        name, floor = super()._time_operands(column, cut)
        if column.dates or not cut % 1000:
            return name, floor
        # Nanoseconds past the cut's microsecond. epoch_ns would overflow on the year 9999.
        before = f"WHEN {name} < {floor} THEN 0"
        after = f"WHEN {name} >= {floor} + INTERVAL '1 microsecond' THEN 1000"
        return f"CASE {before} {after} ELSE nanosecond({name}) % 1000 END", str(cut % 1000)


class SQLite(Dialect):
    """Dates and times are ISO text, durations are seconds, and there is no NaN."""

    name = "sqlite"
    ignores_case = True
    least, greatest = "MIN", "MAX"

    def identifier(self, name: str) -> str:
        """In backticks, since SQLite takes an unknown "name" for a string."""
        return _quoted(name, "mysql")

    def _parsed(self, column: Feature, text: str) -> str:
        return text if column.is_temporal else f"CAST({text} AS REAL)"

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
        return f"CAST({name} AS REAL)"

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
        return f"CAST({self.value(test.column)} AS NUMERIC) {operator} {cut}"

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


DIALECTS: dict[str, type[Dialect]] = {
    "duckdb": DuckDB,
    "sqlite": SQLite,
    "postgres": Postgres,
    "postgresql": Postgres,
}


def _quoted(name: str, dialect: str) -> str:
    identifier = require("sqlglot.expressions", "sql").to_identifier(
        _without_nul(name), quoted=True
    )
    return str(identifier.sql(dialect))


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise FrametreeError(f"SQL text cannot hold the NUL character in {text!r}.")
    return text
