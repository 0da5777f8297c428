"""Standard SQL. Each database states only how it differs."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

from frametree.export.dialects import plain
from frametree.export.dialects.quoting import doubling
from frametree.features.calendar import fixed_offset
from frametree.features.feature import Feature
from frametree.features.wording import time_text
from frametree.model.split import Test
from frametree.runtime.errors import FrametreeError
from frametree.text.one_value import BLANKS

# Databases would take these for abbreviations, which have no daylight saving.
_ZONES_BY_CITY = {
    "CET": "Europe/Brussels",
    "MET": "Europe/Brussels",
    "EET": "Europe/Athens",
    "WET": "Europe/Lisbon",
}
# EPOCH gives an interval of twelve months 365.25 days, whereas a comparison gives it 360.
_EXTRA_SECONDS_A_YEAR = 453_600
_LOST_IF_TYPED = re.compile(r"0\d+|\d\d?:\d\d")  # levels that a number or a time would respell


class Dialect:
    """The SQL for literals, for reading a column and for conditions.

    Methods take and return SQL text. A subclass overrides the settings, the templates and the
    methods in which its database differs.
    """

    name: str
    ignores_case = False  # in the names of columns
    has_durations = True
    longest_sum = math.inf  # in terms
    longest_query = math.inf  # in bytes
    least, greatest = "LEAST", "GREATEST"
    text_type = "TEXT"
    double_type = "DOUBLE PRECISION"
    datetime_type = "TIMESTAMP"
    instant_type = "TIMESTAMPTZ"
    time_type = "TIME"
    whole_type = "DECIMAL(38, 0)"
    text_kinds: tuple[str, ...] = ("number", "datetime", "instant", "time")  # read from text
    casts_naive = False  # a date or a datetime needs a cast to be taken by its clock
    guesses_types = False  # its usual loaders may make numbers or times of text
    is_lenient = False  # a cast makes a value or a null of any text

    # Templates
    is_text: str  # whether a value has a text type
    matches: str  # whether a pattern is found in a text
    real_day: str  # where casts are lenient: a day's text again, if the calendar has that day
    trimmed = "TRIM({}, {})"
    without_zeros = "TRIM(TRAILING '0' FROM {})"
    without_nan = "NULLIF({}, 'NaN')"
    weekday = "EXTRACT(ISODOW FROM {})"  # Monday is 1
    compared = "{}"  # a text, as it is set against levels

    # Literals

    def identifier(self, name: str) -> str:
        return doubling(name, '"')

    def text(self, text: str) -> str:
        return doubling(text, "'")

    def double(self, value: float) -> str:
        """Return a double's literal, with an exponent so that it is not taken for a decimal."""
        if math.isinf(value):
            return self._to_double("'-Infinity'" if value < 0 else "'Infinity'")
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
        """Make a result a double, in a database that would give it another type."""
        return result

    # Reading a column

    def value(self, column: Feature) -> str:
        """Return the column as it is, or parsed as in training, or its calendar part's number."""
        if column.part:
            return self._part(self.value(column.raw), column)
        if column.as_code:  # a double cannot tell the longest codes apart
            number = _as_digits(column)
            return self.value(number) if column.reading.float_bits else self._exact(number)
        if column.kind == "duration" and not self.has_durations:
            raise FrametreeError(
                f"The tree uses the durations {column.source!r}, and {self.name} has no type "
                "for them. Fit on the column as a number of seconds."
            )
        name = self.identifier(column.source)
        return self._parsed(column) if self._parses(column) else name

    def _parses(self, column: Feature) -> bool:
        """Tell whether the SQL must parse this column, which training held as text."""
        return column.from_text and column.kind in self.text_kinds and not column.part

    def unreadable(self, column: Feature) -> str | None:
        """Return the condition that a row holds what `value` might misread, if any row could."""
        column = _as_digits(column) if column.as_code else column
        raw = column.raw
        name = self.identifier(column.source)
        is_text = self.is_text.format(name)
        if raw.has_text_levels:
            may_be_lost = self.guesses_types and any(map(_LOST_IF_TYPED.fullmatch, raw.levels))
            return f"NOT ({is_text}) AND {name} IS NOT NULL" if may_be_lost else None
        is_cast = self._parses(raw) or raw.is_temporal or (raw.spelling and raw.spelling.choice)
        if not (is_cast or self.is_lenient):
            return None
        if raw.kind not in self.text_kinds:
            return f"{is_text} AND {name} IS NOT NULL"
        text = self._to_text(name)
        text = f"TRIM({text})" if self._parses(raw) else text
        wrong = f"NOT ({self._is_plain(column, text)})"
        if self._parses(raw):
            missing_words = ", ".join(map(self.text, plain.MISSING_WORDS))
            wrong += f" AND LOWER({text}) NOT IN ({missing_words})"
        return f"{is_text} AND {wrong}"

    def _is_plain(self, column: Feature, text: str) -> str:
        """Return the condition that the text has a form which the database reads as we do."""
        matches = self.matches.format(text, self.text(plain.pattern(column)))
        if not self.is_lenient or column.raw.kind not in ("datetime", "instant"):
            return matches
        day = f"SUBSTR({text}, 1, 10)"
        return f"{matches} AND COALESCE({self.real_day.format(day)}, '') = {day}"

    def _parsed(self, column: Feature, as_type: str = "") -> str:
        """Return the column, parsed if it is text, for a row that is not `unreadable`.

        A typed value is cast directly, since it would lose digits by way of text.
        """
        name = self.identifier(column.source)
        as_type = as_type or self._type(column)
        text = self._to_text(name)
        bare = self._bare_number(column, text) if column.kind == "number" else text
        return (
            f"CASE WHEN NOT ({self.is_text.format(name)}) THEN {self._cast(name, as_type)} "
            f"WHEN {self.matches.format(text, self.text('[0-9]'))} "
            f"THEN {self._cast_text(f'TRIM({bare})', as_type)} END"
        )

    def _bare_number(self, column: Feature, text: str) -> str:
        """Return a number's text with a decimal point, and with no unit or thousands marks."""
        assert column.text_spelling
        mark, group = plain.marks(column.text_spelling)
        text = f"REPLACE({self._without_unit(column, text)}, '{group}', '')"
        return text if mark == "." else f"REPLACE({text}, '{mark}', '.')"

    def _without_unit(self, column: Feature, text: str) -> str:
        assert column.text_spelling
        for unit in plain.units(column.text_spelling):
            text = f"REPLACE({text}, {self.text(unit)}, '')"
        return text

    def _cast(self, value: str, as_type: str) -> str:
        return f"CAST({value} AS {as_type})"

    def _cast_text(self, text: str, as_type: str) -> str:
        return self._cast(text, as_type)

    def _stripped(self, text: str) -> str:
        """Return the text without any of `BLANKS` at its ends."""
        escaped = ascii(BLANKS).replace(r"\x", r"\u00")  # \x would be a byte
        return self.trimmed.format(text, escaped)

    def _type(self, column: Feature) -> str:
        return {
            "number": self.double_type,
            "datetime": self.datetime_type,
            "instant": self.instant_type,
            "time": self.time_type,
        }[column.kind]

    def _to_text(self, value: str) -> str:
        return f"CAST({value} AS {self.text_type})"

    def _to_double(self, value: str) -> str:
        return f"CAST({value} AS {self.double_type})"

    def number(self, column: Feature) -> str:
        """Return the column as a double in the unit of equations, or null where it is missing."""
        value = self.value(column)
        if not column.is_temporal:
            double = value if self._parses(column) else self._to_double(value)
            return self.without_nan.format(double)
        seconds = self._seconds(column, self._date(value) if column.dates else value)
        return f"({seconds} / 86400)" if column.unit == "day" else seconds

    # Times

    def _date(self, value: str) -> str:
        return f"CAST({value} AS DATE)"

    def _seconds(self, column: Feature, value: str) -> str:
        """Return the seconds as a double: since 1970, since midnight, or in the duration."""
        seconds = self._to_double(f"EXTRACT(EPOCH FROM {value})")
        if column.kind == "duration":
            years = self._to_double(f"EXTRACT(YEAR FROM {value})")
            return f"({seconds} - {years} * {_EXTRA_SECONDS_A_YEAR})"
        return seconds

    def _part(self, moment: str, column: Feature) -> str:
        """Return the number of the feature's calendar part. Monday and January are 1."""
        local = self._local(moment, column) if column.zone else self._naive(moment)
        if column.part == "weekday":
            return self.weekday.format(local)
        return f"EXTRACT({column.part.upper()} FROM {local})"

    def _naive(self, moment: str) -> str:
        """Return a date or a datetime with no zone as the time on its clock."""
        return f"CAST({moment} AS {self.datetime_type})" if self.casts_naive else moment

    def _local(self, moment: str, column: Feature) -> str:
        """Return an instant as the time on a clock in the column's zone."""
        if (offset := fixed_offset(column.zone)) is None:
            return f"({moment} AT TIME ZONE {self._zone(column)})"
        return f"(({moment} AT TIME ZONE 'UTC') + INTERVAL '{offset} minutes')"

    def _zone(self, column: Feature) -> str:
        return self.text(_ZONES_BY_CITY.get(column.zone, column.zone))

    def _offset(self, column: Feature) -> int:
        """Return the zone's minutes east of UTC, for a database that must refuse a named zone."""
        if (offset := fixed_offset(column.zone)) is None:
            raise FrametreeError(
                f"The tree splits on {column.name} in the zone {column.zone}, which {self.name} "
                "cannot convert to. Fit with calendar=False, or on the column in UTC or local time."
            )
        return offset

    # Conditions

    def if_present(self, column: Feature, then: str) -> str:
        """Return `then` where the column has a value, and null where it is missing."""
        if column.has_text_levels and column.matcher.trims:
            if column.matcher.gap_key is not None:
                return then
            is_level = self._among_text(column, "NOT IN", column.matcher.missing_keys)
            return f"CASE WHEN {is_level} THEN {then} END"
        is_number = column.kind == "number" or column.label_type == "number"
        value = self.number(column) if is_number else self.value(column)
        return f"CASE WHEN {value} IS NOT NULL THEN {then} END"

    def comparison(self, test: Test, operator: str) -> str:
        """Return the comparison of a column with the test's cut, by `<=` or `>`."""
        column = test.column
        if column.is_temporal:
            return f" {operator} ".join(self._time_operands(column, int(test.cut)))
        if test.exact is not None:
            return self._exact_comparison(test, operator)
        return f"{self.number(column)} {operator} {self._cut(test.threshold)}"

    def _cut(self, threshold: float) -> str:
        return self.double(threshold)

    def _exact_comparison(self, test: Test, operator: str) -> str:
        """Return the comparison with a cut that a double cannot hold."""
        comparison = f"{self._exact(test.column)} {operator} {self._decimal(test.cut)}"
        return self.if_present(test.column, comparison)

    def _exact(self, column: Feature) -> str:
        """Return the column without making it a double. Text is parsed as whole numbers."""
        return self._parsed(column, self.whole_type) if self._parses(column) else self.value(column)

    def _time_operands(self, column: Feature, cut: int) -> tuple[str, str]:
        """Return the two sides of a comparison with a cut in nanoseconds.

        The database holds microseconds, so a cut between two moves down to the earlier.
        """
        value = self.value(column)
        text = time_text(column, cut - cut % 1000)
        if column.kind == "duration":
            return value, f"INTERVAL '{cut // 1000} microseconds'"
        if column.dates:
            return self._date(value), f"DATE '{text}'"
        value = self._naive(value) if column.kind == "datetime" else value
        return value, f"{self._type(column)} '{text}'"

    def membership(self, test: Test, operator: str, lists_missing: bool | None = None) -> str:
        """Return the condition that the column is `IN`, or `NOT IN`, the test's levels.

        `lists_missing` is whether a missing value goes with those levels. It is None if a later
        test decides that.
        """
        column = test.column
        if not column.has_text_levels:
            among = self._among(self.value(column), operator, test.level_values)
            return self.if_present(column, among) if column.label_type == "number" else among
        matcher = column.matcher
        keys = set(column.matching(test.levels))
        # If a missing value counts as a level, it goes wherever that level does.
        has_missing = lists_missing if matcher.gap_key is None else matcher.gap_key in keys
        others = (*matcher.aliases, *dict(matcher.synonyms))
        listed = [*test.levels, *(other for other in others if matcher.key(other) in keys)]
        if has_missing:
            listed += matcher.missing_keys
        among = self._among_text(column, operator, listed)
        if has_missing != lists_missing:
            if_null = has_missing == (operator == "IN")
            return f"COALESCE({among}, {self.constant(if_null)})"
        return self.if_present(column, among) if has_missing is None and matcher.trims else among

    def _among_text(self, column: Feature, operator: str, spellings: Sequence[str]) -> str:
        """Return the `IN` or `NOT IN` of these spellings, matched as the column's levels are."""
        matcher = column.matcher

        def folded(text: str) -> str:
            if any("İ" in level for level in (*column.levels, *matcher.aliases)):
                text = f"REPLACE({text}, {self.text('İ')}, {self.text('İ'.lower())})"  # not i
            return f"LOWER({text})"

        def literal(text: str) -> str:
            """Return a spelling, folded if case is ignored. Beyond ASCII, LOWER must do that."""
            if not matcher.ignores_case:
                return self.text(text)
            return self.text(text.lower()) if text.isascii() else folded(self.text(text))

        text = self._stripped(self._label(column)) if matcher.trims else self._label(column)
        value = self.compared.format(folded(text) if matcher.ignores_case else text)
        keys = dict.fromkeys(map(matcher.key, spellings)) if matcher.ignores_zeros else ()
        numbers = [key for key in keys if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", key)]
        literals = dict.fromkeys(literal(spelling) for spelling in [*spellings, *numbers])
        among = self._in(value, operator, list(literals))
        if not numbers:
            return among
        # 10.0 and 10.00 are the level 10: without their trailing zeros, both are "10.".
        stems = [self.text(key if "." in key else key + ".") for key in numbers]
        with_zeros = self._in(
            self.compared.format(self.without_zeros.format(text)), operator, stems
        )
        return f"({among} {'OR' if operator == 'IN' else 'AND'} {with_zeros})"

    def _among(self, value: str, operator: str, constants: Sequence[object]) -> str:
        return self._in(value, operator, [self.constant(constant) for constant in constants])

    def _in(self, value: str, operator: str, literals: Sequence[str]) -> str:
        return f"{value} {operator} ({', '.join(literals)})"

    def _label(self, column: Feature) -> str:
        """Return the column as text, to be compared with levels."""
        return self._to_text(self.value(column))


def _as_digits(code: Feature) -> Feature:
    """Return a code's column as a number, which a table may hold typed or as text."""
    return Feature(code.source, "number", from_text=True)
