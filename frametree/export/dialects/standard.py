"""Standard SQL. Each database states only how it differs."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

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

# The forms in which a column may have been read: typed, as a whole number, or as a level's key.
View = Literal["typed", "whole", "key"]
# How a SELECT keeps its helper columns out of the result. `export/sql/layouts.py` has each.
Layout = Literal["excluding", "lateral", "correlated", "json_table"]


class Dialect:
    """The SQL for literals, for reading a column and for conditions.

    Methods take and return SQL text. A subclass overrides the settings, the templates and the
    methods in which its database differs.
    """

    name: str
    ignores_case = False  # in the names of columns
    has_durations = True
    layout: Layout = "excluding"
    excluding = "EXCEPT"  # the word that drops columns from *
    most_nesting = 24  # of one CASE in another. Some parsers stop at 50
    longest_sum = math.inf  # in terms
    longest_query = math.inf  # in bytes
    least, greatest = "LEAST", "GREATEST"
    text_type = "TEXT"
    double_type = "DOUBLE PRECISION"
    datetime_type = "TIMESTAMP"
    instant_type = "TIMESTAMPTZ"
    time_type = "TIME"
    whole_type = "DECIMAL(38, 0)"
    integer_type = "INTEGER"
    text_kinds: tuple[str, ...] = ("number", "datetime", "instant", "time")  # read from text
    casts_naive = False  # a date or a datetime needs a cast to be taken by its clock
    guesses_types = False  # its usual loaders may make numbers or times of text
    is_lenient = False  # a cast makes a value or a null of any text
    has_inline_aliases = False  # a part of any expression may be named, and used again
    compares_any_number = True  # with a double's literal, as a double and with no cast

    # Templates
    is_text: str  # whether a value has a text type
    matches: str  # whether a pattern is found in a text
    real_day: str  # where casts are lenient: a day's text again, if the calendar has that day
    trimmed = "TRIM({}, {})"
    without_zeros = "TRIM(TRAILING '0' FROM {})"
    without_nan = "NULLIF({}, 'NaN')"
    above = "{0} > {1}"  # a number and a cut. It does not hold for NaN, and nor may <=
    field = "SPLIT_PART({0}, '{1}', {2})"  # of a text, between separators, counted from 1
    weekday = "EXTRACT(ISODOW FROM {})"  # Monday is 1
    compared = "{}"  # a text, as it is set against levels

    def __init__(self) -> None:
        # By column and view: the SQL that stands for it, where that is not the column's name.
        self.read: dict[tuple[str, View], str] = {}

    # Literals

    def identifier(self, name: str) -> str:
        return doubling(name, '"')

    def text(self, text: str) -> str:
        return doubling(text, "'")

    def double(self, value: float) -> str:
        """Return a double's literal, with an exponent so that it is not taken for a decimal."""
        if math.isinf(value):
            return self.to_double("'-Infinity'" if value < 0 else "'Infinity'")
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

    # Reading a typed column

    def value(self, column: Feature) -> str:
        """Return the column's typed value, or its calendar part's number."""
        if column.part:
            return self._part(self.value(column.raw), column)
        if column.kind == "duration" and not self.has_durations:
            raise FrametreeError(
                f"The tree uses the durations {column.source!r}, and {self.name} has no type "
                "for them. Fit on the column as a number of seconds."
            )
        if column.label_type == "number" and not column.reading.float_bits:
            return self._exact(column)  # a double cannot tell the longest codes apart
        return self.read.get((column.source, "typed"), self.identifier(column.source))

    def _exact(self, column: Feature) -> str:
        """Return the column without making it a double."""
        return self.read.get((column.source, "whole"), self.identifier(column.source))

    def _is_read(self, column: Feature) -> bool:
        return (column.source, "typed") in self.read and not column.part

    def number(self, column: Feature) -> str:
        """Return the column as a double in the unit of equations, or null where it is missing."""
        value = self.value(column)
        if column.is_temporal:
            seconds = self._seconds(column, self._date(value) if column.dates else value)
            return f"({seconds} / 86400)" if column.unit == "day" else seconds
        if self._is_read(column):
            return self.read[column.source, "typed"]
        return self.without_nan.format(self._typed_double(value))

    def _typed_double(self, value: str) -> str:
        return self.to_double(value)

    def level_key(self, column: Feature) -> str:
        """Return a column of text as it is set against levels: stripped and folded, if they are."""
        if (column.source, "key") in self.read:
            return self.read[column.source, "key"]
        text = self._stripped(self._label(column)) if column.matcher.trims else self._label(column)
        return self._folded(column, text) if column.matcher.ignores_case else text

    def has_wrong_type(self, column: Feature) -> str | None:
        """Return the condition that a row's value has a type that would be misread, if any."""
        name = self.identifier(column.source)
        if not column.has_text_levels:
            return self._holds_text(column)
        if self.guesses_types and any(map(_LOST_IF_TYPED.fullmatch, column.levels)):
            return f"NOT ({self.is_text.format(name)}) AND {name} IS NOT NULL"
        return None

    def _holds_text(self, column: Feature) -> str | None:
        name = self.identifier(column.source)
        return f"{self.is_text.format(name)} AND {name} IS NOT NULL"

    # Casts, and the pieces with which `export/sql/inputs.py` parses text

    def is_plain(self, column: Feature, text: str) -> str:
        """Return the condition that the text has a form which the database reads as we do."""
        matches = self.matches.format(text, self.text(plain.pattern(column)))
        if not self.is_lenient or column.raw.kind not in ("datetime", "instant"):
            return matches
        day = f"SUBSTR({text}, 1, 10)"
        return f"{matches} AND COALESCE({self.real_day.format(day)}, '') = {day}"

    def ends_in_a_year(self, day: str) -> str:
        """Return the condition that a text is two small numbers and a year, between slashes."""
        return self.matches.format(day, "'^[0-9]{1,2}/[0-9]{1,2}/([0-9]{2}){1,2}$'")

    def field_of(self, text: str, separator: str, number: int) -> str:
        return self.field.format(text, separator, number)

    def padded(self, digits: str, length: int, with_text: str) -> str:
        return f"LPAD({digits}, {length}, {with_text})"

    def joined(self, texts: Sequence[str]) -> list[str]:
        """Return the pieces of the texts' concatenation, which may each have a line."""
        first, *others = texts
        return [first, *(f"|| {text}" for text in others)]

    def parsed_type(self, column: Feature) -> str:
        return self._type(column)

    def cast(self, value: str, as_type: str) -> str:
        return f"CAST({value} AS {as_type})"

    def cast_text(self, text: str, as_type: str) -> str:
        return self.cast(text, as_type)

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

    def to_text(self, value: str) -> str:
        return f"CAST({value} AS {self.text_type})"

    def to_double(self, value: str) -> str:
        return f"CAST({value} AS {self.double_type})"

    # Times

    def _date(self, value: str) -> str:
        return f"CAST({value} AS DATE)"

    def _seconds(self, column: Feature, value: str) -> str:
        """Return the seconds as a double: since 1970, since midnight, or in the duration."""
        seconds = self.to_double(f"EXTRACT(EPOCH FROM {value})")
        if column.kind == "duration":
            years = self.to_double(f"EXTRACT(YEAR FROM {value})")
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

    def is_present(self, column: Feature) -> str:
        """Return a condition that holds where the column has a value. Elsewhere it may be null."""
        if not (column.has_text_levels and column.matcher.trims):
            return f"{self._or_null(column)} IS NOT NULL"
        if column.matcher.gap_key is not None:
            return "1 = 1"
        return self._among_text(column, "NOT IN", column.matcher.missing_keys)

    def is_missing(self, column: Feature) -> str:
        if column.has_text_levels and column.matcher.trims:
            return f"NOT COALESCE({self.is_present(column)}, {self.constant(False)})"
        return f"{self._or_null(column)} IS NULL"

    def _or_null(self, column: Feature) -> str:
        is_number = column.kind == "number" or column.label_type == "number"
        return self.number(column) if is_number else self.value(column)

    def if_present(self, column: Feature, then: str) -> str:
        """Return `then` where the column has a value, and null where it is missing."""
        return f"CASE WHEN {self.is_present(column)} THEN {then} END"

    def comparison(self, test: Test, operator: str, null_is_false: bool = False) -> str:
        """Return the comparison of a column with the test's cut, by `<=` or `>`.

        It is null for a missing value, but may be false if `null_is_false`.
        """
        column = test.column
        if column.is_temporal:
            return f" {operator} ".join(self._time_operands(column, int(test.cut)))
        if test.exact is not None:
            return self._exact_comparison(test, operator)
        cut = self._cut(test.threshold)
        if column.part or self._is_read(column):  # and so is never NaN
            return f"{self.value(column)} {operator} {cut}"
        if null_is_false and self.compares_any_number:
            value = self.value(column)
            return self.above.format(value, cut) if operator == ">" else f"{value} <= {cut}"
        return f"{self.number(column)} {operator} {cut}"

    def _cut(self, threshold: float) -> str:
        return self.double(threshold)

    def _exact_comparison(self, test: Test, operator: str) -> str:
        """Return the comparison with a cut that a double cannot hold."""
        comparison = f"{self._exact(test.column)} {operator} {self._decimal(test.cut)}"
        return self.if_present(test.column, comparison)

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

        def literal(text: str) -> str:
            """Return a spelling, folded if case is ignored. Beyond ASCII, LOWER must do that."""
            if not matcher.ignores_case:
                return self.text(text)
            return (
                self.text(text.lower()) if text.isascii() else self._folded(column, self.text(text))
            )

        text = self.level_key(column)
        value = self.compared.format(text)
        keys = dict.fromkeys(map(matcher.key, spellings)) if matcher.ignores_zeros else ()
        numbers = [key for key in keys if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", key)]
        literals = dict.fromkeys(literal(spelling) for spelling in [*spellings, *numbers])
        among = self.in_list(value, operator, list(literals))
        if not numbers:
            return among
        # 10.0 and 10.00 are the level 10: without their trailing zeros, both are "10.".
        stems = [self.text(key if "." in key else key + ".") for key in numbers]
        with_zeros = self.in_list(
            self.compared.format(self.without_zeros.format(text)), operator, stems
        )
        return f"({among} {'OR' if operator == 'IN' else 'AND'} {with_zeros})"

    def _folded(self, column: Feature, text: str) -> str:
        if any("İ" in level for level in (*column.levels, *column.matcher.aliases)):
            text = f"REPLACE({text}, {self.text('İ')}, {self.text('İ'.lower())})"  # not i
        return f"LOWER({text})"

    def _among(self, value: str, operator: str, constants: Sequence[object]) -> str:
        return self.in_list(value, operator, [self.constant(constant) for constant in constants])

    def in_list(self, value: str, operator: str, literals: Sequence[str]) -> str:
        return f"{value} {operator} ({', '.join(literals)})"

    def _label(self, column: Feature) -> str:
        """Return the column as text, to be compared with levels."""
        return self.to_text(self.value(column))
