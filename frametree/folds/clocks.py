"""Find the columns that tell when a row happened: its *clocks*."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.features.feature import NANOSECONDS, tick_nanoseconds
from frametree.features.keys import MISSING, key_floats
from frametree.features.periods import not_ordered, period_numbers
from frametree.folds import headers
from frametree.folds.headers import Header
from frametree.folds.rows import Column, columns_of
from frametree.runtime.compiled import Array
from frametree.text.spelling import MONTHS

NOT_A_DATE = -(2**62)  # the time of a number that suggests that its column is something else
_YEARS = 1800, 2100
_MONTH_NUMBERS = {name: number for number, name in enumerate(MONTHS, start=1)}
_PART_BASE = 100  # more than any part's greatest value
PARTS_JOINED_BY = " + "


class Clock(NamedTuple):
    columns: tuple[Column, ...]  # one, or the parts of a date
    read: Callable[..., Array]  # turns their keys into numbers that rise with time
    is_date: bool = False  # whether it may hold a date that stands for a state, as 9999-12-31 does

    @classmethod
    def of_keys(cls, column: Column) -> "Clock":
        """Return the clock of a column whose keys rise with time as they are."""
        return cls((column,), np.asarray)

    @property
    def name(self) -> str:
        return PARTS_JOINED_BY.join(column.feature.name for column in self.columns)

    def times(self, block: Block) -> Array:
        return self.read(*(column.keys(block) for column in self.columns))


_Numbers = Callable[[Array], Array]  # turns a column's keys into whole numbers, or MISSING


class _DateNumbers(NamedTuple):
    """One way to hold dates as whole numbers."""

    header: Header
    low: float
    high: float
    days: Callable[[Array], Array]  # or MISSING, for a number that is no such date


def _months_of(numbers: Array) -> Array:
    return np.where((numbers % 100 >= 1) & (numbers % 100 <= 12), numbers, MISSING)


def _days_of(numbers: Array) -> Array:
    is_day = (numbers % 100 >= 1) & (numbers % 100 <= 31)
    return np.where(is_day & (_months_of(numbers // 100) != MISSING), numbers, MISSING)


def _steps_of(step: int, numbers: Array) -> Array:
    return numbers // step


_DATE_NUMBERS = (
    # A spreadsheet's days from 1982, which look like salaries.
    _DateNumbers(headers.DATE, 30_000, 55_000, functools.partial(_steps_of, 1)),
    _DateNumbers(headers.ANY_TIME, 1950_01, 2099_12, _months_of),
    _DateNumbers(headers.ANY_TIME, 1950_01_01, 9999_12_31, _days_of),
    # Unix time from 1989, in seconds and in milliseconds.
    _DateNumbers(headers.INSTANT, 6e8, 2.5e9, functools.partial(_steps_of, 86_400)),
    _DateNumbers(headers.INSTANT, 6e11, 2.5e12, functools.partial(_steps_of, 86_400_000)),
)


def find_dates(encoding: Encoding) -> list[Clock]:
    """Return the clocks that are plainly dates, in one column or in several."""
    columns = [
        column
        for name, column in columns_of(encoding).items()
        if name not in encoding.roles.ids
        and name != encoding.roles.groups
        and 2 * column.feature.missing < encoding.rows
    ]
    clocks = [_date_of(column, encoding, is_named=False) for column in columns]
    years = [c for c in columns if _is_year(c) and not headers.VINTAGE.matches(c.feature.name)]
    clocks += [_date_from_parts(year, columns, encoding) for year in years]
    return [clock for clock in clocks if clock and not headers.BIRTH.matches(clock.name)]


def find_steps(encoding: Encoding) -> list[Clock]:
    """Return the years and the counters of time, which may or may not be when rows happened."""
    return [
        Clock.of_keys(column)
        for name, column in columns_of(encoding).items()
        if column.position is not None
        and column.feature.kind == "number"
        and column.feature.whole_span
        and (_is_year(column) or _counts_steps(column, encoding))
        and not (headers.BIRTH.matches(name) or headers.VINTAGE.matches(name))
    ]


def _counts_steps(column: Column, encoding: Encoding) -> bool:
    """Tell a panel's `time`, whose steps have about as many rows each, from a duration."""
    if column.position is None or not headers.STEP.matches(column.feature.name):
        return False
    rows = encoding.value_counts[column.position].rows
    return bool(2 * np.median(rows) > rows.max())


def named_clocks(name: str, encoding: Encoding) -> list[Clock]:
    """Return the clocks of the column in `time=`: by whole days if it has them, and then exact."""
    column = columns_of(encoding)[name]
    date = _date_of(column, encoding, is_named=True)
    if column.feature.kind == "category" and column.position is not None:
        if date is None:
            raise not_ordered(name)
        return [date]
    exact = Clock.of_keys(column)
    return [exact] if date is None else [date, exact]


def clock_of_periods(name: str, encoding: Encoding) -> Clock | None:
    """Return the clock that a fit's periods are named after, if the features still hold it."""
    column = columns_of(encoding).get(name)
    if column is None:
        return next((clock for clock in find_dates(encoding) if clock.name == name), None)
    if column.position is None:
        return None
    return _date_of(column, encoding, is_named=True) or Clock.of_keys(column)


def columns_of_clock(name: str) -> list[str]:
    """Return the columns that a clock of this name may be read from."""
    return [name, *name.split(PARTS_JOINED_BY)]


# Dates in one column


def _date_of(column: Column, encoding: Encoding, is_named: bool) -> Clock | None:
    feature = column.feature
    if feature.kind in ("datetime", "instant"):
        ticks = NANOSECONDS["day"] // tick_nanoseconds(encoding.roles.dtype_of(feature))
        return Clock((column,), functools.partial(_whole_days, ticks), is_date=True)
    if feature.has_levels:
        numbers = period_numbers(_levels_of(column, encoding))
        if numbers is None:
            return None
        return Clock((column,), functools.partial(_by_level, numbers))
    if feature.kind != "number" or not feature.whole_span:
        return None
    for form in _DATE_NUMBERS:
        is_in_range = form.low <= feature.whole_span[1] <= form.high
        if is_in_range and (is_named or form.header.matches(feature.name)):
            days = functools.partial(_days_in_numbers, _whole_numbers(column, encoding), form)
            return Clock((column,), days, is_date=True)
    return None


def _whole_days(ticks_per_day: int, keys: Array) -> Array:
    return np.where(keys == MISSING, MISSING, keys // ticks_per_day)


def _days_in_numbers(numbers_of: _Numbers, form: _DateNumbers, keys: Array) -> Array:
    """Return each row's day. 0 and -1 stand for no date."""
    numbers = numbers_of(keys)
    days = form.days(numbers)
    days = np.where((days == MISSING) | (numbers < form.low), NOT_A_DATE, days)
    return np.where((numbers == MISSING) | (numbers == 0) | (numbers == -1), MISSING, days)


def _levels_of(column: Column, encoding: Encoding) -> pl.Series:
    if column.position in encoding.vocabularies:
        return encoding.vocabularies[column.position]
    return pl.Series(column.feature.levels, dtype=pl.String)


def _by_level(numbers: Array, keys: Array) -> Array:
    return np.asarray(np.append(numbers, MISSING)[np.minimum(keys, len(numbers))])


def _whole_numbers(column: Column, encoding: Encoding) -> _Numbers:
    return _whole_floats if encoding.roles.dtype_of(column.feature).is_float() else np.asarray


def _whole_floats(keys: Array) -> Array:
    return np.where(keys == MISSING, MISSING, np.nan_to_num(key_floats(keys)).astype(np.int64))


# Dates in several columns


def _is_year(column: Column) -> bool:
    return _lies_within(column, *_YEARS) and headers.YEAR.matches(column.feature.name)


def _lies_within(column: Column, low: int, high: int) -> bool:
    span = column.feature.whole_span
    return (
        column.feature.kind == "number" and span is not None and low <= span[0] <= span[1] <= high
    )


def _date_from_parts(year: Column, columns: list[Column], encoding: Encoding) -> Clock | None:
    """Return a year with its month and day, or its week, or its quarter.

    The parts of one date have the same other words, as `YrSold` and `MoSold` do.
    """
    stem = headers.YEAR.without_match(year.feature.name)

    def part(header: Header, greatest: int) -> list[tuple[Column, _Numbers]]:
        for column in columns:
            name = column.feature.name
            is_named_so = header.matches(name) and header.without_match(name) == stem
            if is_named_so and (numbers := _part_numbers(column, greatest, encoding)):
                return [(column, numbers)]
        return []

    month = part(headers.MONTH, 12)
    day = part(headers.DAY, 31) if month else []
    parts = (month + day) or part(headers.WEEK, 53) or part(headers.QUARTER, 4)
    if not parts:
        return None
    part_columns, readers = zip((year, _whole_numbers(year, encoding)), *parts, strict=True)
    return Clock(part_columns, functools.partial(_joined, readers))


def _part_numbers(column: Column, greatest: int, encoding: Encoding) -> _Numbers | None:
    """Return a part of a date as numbers, if it holds those, or names such as March and Q1."""
    if not column.feature.has_levels:
        return _whole_numbers(column, encoding) if _lies_within(column, 0, greatest) else None
    if not 0 < column.feature.n_levels <= greatest:
        return None
    names = [str(level).strip().lower() for level in _levels_of(column, encoding)]
    digits = [name.lstrip("qw") for name in names]
    if all(name.isdecimal() and int(name) <= greatest for name in digits):
        return functools.partial(_by_level, np.array(list(map(int, digits))))
    if greatest == len(_MONTH_NUMBERS) and all(name[:3] in _MONTH_NUMBERS for name in names):
        return functools.partial(_by_level, np.array([_MONTH_NUMBERS[name[:3]] for name in names]))
    return None


def _joined(readers: Sequence[_Numbers], *parts: Array) -> Array:
    times = np.zeros(len(parts[0]), np.int64)
    is_missing = np.zeros(len(times), bool)
    for read, keys in zip(readers, parts, strict=True):
        numbers = read(keys)
        is_missing |= numbers == MISSING
        times = times * _PART_BASE + numbers
    return np.where(is_missing, MISSING, times)
