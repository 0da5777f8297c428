"""Standard SQL. Each database states only how it differs."""

import math
from collections.abc import Sequence
from decimal import Decimal

from frametree.errors import FrametreeError
from frametree.export.dialects.quoting import doubling
from frametree.features.calendar import fixed_offset
from frametree.features.feature import Feature
from frametree.features.wording import time_text
from frametree.model.split import Test
from frametree.text.one_value import BLANKS, MISSING_AMONG_VALUES

# Databases would take these for abbreviations, which have no daylight saving.
_ZONES_BY_CITY = {
    "CET": "Europe/Brussels",
    "MET": "Europe/Brussels",
    "EET": "Europe/Athens",
    "WET": "Europe/Lisbon",
}


class Dialect:
    name: str
    ignores_case = False
    has_durations = True
    least, greatest = "LEAST", "GREATEST"
    text_type, double_type = "TEXT", "DOUBLE PRECISION"
    datetime_type, instant_type = "TIMESTAMP", "TIMESTAMPTZ"

    # Literals

    def identifier(self, name: str) -> str:
        return doubling(name, '"')

    def text(self, text: str) -> str:
        return doubling(text, "'")

    def double(self, value: float) -> str:
        """With an exponent, so that it is not taken for a decimal."""
        if math.isinf(value):
            return self._to_double(f"'{'-' * (value < 0)}Infinity'")
        text = repr(float(value))
        return text if "e" in text else text + "e0"

    def constant(self, value: object) -> str:
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, float):
            return self.double(value)
        if isinstance(value, int) and -(2**63) <= value < 2**63:
            return str(value)
        if isinstance(value, int | Decimal):
            return self._decimal(Decimal(value))
        return self.text(str(value))

    def _decimal(self, value: Decimal) -> str:
        return f"{value:f}"

    def as_double(self, result: str) -> str:
        return result

    # Reading a column

    def value(self, column: Feature) -> str:
        """The column as it is, or parsed as in training, or its calendar part as a number."""
        if column.part:
            return self._part(self.value(column.raw), column)
        if column.kind == "duration" and not self.has_durations:
            raise FrametreeError(
                f"The tree uses the durations {column.source!r}, and {self.name} has no type "
                "for them. Fit on the column as a number of seconds."
            )
        name = self.identifier(column.source)
        return self._parsed(column, name) if column.from_text else name

    def _parsed(self, column: Feature, name: str) -> str:
        return f"CAST({self._without_missing_words(name)} AS {self._type(column)})"

    def _without_missing_words(self, name: str, then: str = "") -> str:
        """The column as stripped text, or else `then`. Null for a word that means missing."""
        text = self._stripped(self._to_text(name))
        words = ", ".join(map(self.text, MISSING_AMONG_VALUES))
        return f"CASE WHEN LOWER({text}) NOT IN ({words}) THEN {then or text} END"

    def _stripped(self, text: str) -> str:
        return f"TRIM({text}, {self.text(BLANKS)})"

    def _type(self, column: Feature) -> str:
        return {
            "number": self.double_type,
            "datetime": self.datetime_type,
            "instant": self.instant_type,
            "time": "TIME",
        }[column.kind]

    def _to_text(self, value: str) -> str:
        return f"CAST({value} AS {self.text_type})"

    def _to_double(self, value: str) -> str:
        return f"CAST({value} AS {self.double_type})"

    def number(self, column: Feature) -> str:
        """The column as a double in the unit of equations, and null where it is missing."""
        value = self.value(column)
        if not column.is_temporal:
            return self._without_nan(self._to_double(value))
        seconds = self._seconds(column, self._date(value) if column.dates else value)
        return f"({seconds} / 86400)" if column.unit == "day" else seconds

    def _without_nan(self, double: str) -> str:
        return f"NULLIF({double}, 'NaN')"

    # Times

    def _date(self, value: str) -> str:
        return f"CAST({value} AS DATE)"

    def _seconds(self, column: Feature, value: str) -> str:
        """As a double: since 1970, since midnight, or in the duration."""
        seconds = self._to_double(f"EXTRACT(EPOCH FROM {value})")
        if column.kind == "duration":  # EPOCH gives twelve months 365.25 days, and a cut 360
            return f"({seconds} - {self._to_double(f'EXTRACT(YEAR FROM {value})')} * 453600)"
        return seconds

    def _part(self, moment: str, column: Feature) -> str:
        local = self._local(moment, column) if column.zone else self._naive(moment)
        if column.part == "weekday":
            return self._weekday(local)
        return f"EXTRACT({column.part.upper()} FROM {local})"

    def _naive(self, moment: str) -> str:
        """A column of dates or datetimes with no zone, as the time on its clock."""
        return moment

    def _local(self, moment: str, column: Feature) -> str:
        """An instant, as the time on a clock in the column's zone."""
        if (offset := fixed_offset(column.zone)) is None:
            return f"({moment} AT TIME ZONE {self._zone(column)})"
        return f"(({moment} AT TIME ZONE 'UTC') + INTERVAL '{offset} minutes')"

    def _weekday(self, local: str) -> str:
        """Monday is 1."""
        return f"EXTRACT(ISODOW FROM {local})"

    def _zone(self, column: Feature) -> str:
        return self.text(_ZONES_BY_CITY.get(column.zone, column.zone))

    def _offset(self, column: Feature) -> int:
        """For a database that cannot convert to a named zone for certain."""
        if (offset := fixed_offset(column.zone)) is None:
            raise FrametreeError(
                f"The tree splits on {column.name} in the zone {column.zone}, which {self.name} "
                "cannot convert to. Fit with calendar=False, or on the column in UTC or local time."
            )
        return offset

    # Conditions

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

    def _cut(self, threshold: float) -> str:
        return self.double(threshold)

    def _exact_comparison(self, test: Test, operator: str) -> str:
        comparison = f"{self.value(test.column)} {operator} {self._decimal(test.cut)}"
        return self.if_present(test.column, comparison)

    def _time_operands(self, column: Feature, cut: int) -> tuple[str, str]:
        """The database holds microseconds, so a cut between two moves down to the earlier."""
        value, text = self.value(column), time_text(column, cut - cut % 1000)
        if column.kind == "duration":
            return value, f"INTERVAL '{cut // 1000} microseconds'"
        if column.dates:
            return self._date(value), f"DATE '{text}'"
        value = self._naive(value) if column.kind == "datetime" else value
        return value, f"{self._type(column)} '{text}'"

    def membership(self, test: Test, operator: str) -> str:
        column = test.column
        is_text = column.label_type == "text" and not column.part
        value = self._label(column) if is_text else self.value(column)
        among = self._among(value, operator, test.level_values)
        return self.if_present(column, among) if column.label_type == "number" else among

    def _among(self, value: str, operator: str, constants: Sequence[object]) -> str:
        return f"{value} {operator} ({', '.join(map(self.constant, constants))})"

    def _label(self, column: Feature) -> str:
        return self._to_text(self.value(column))
