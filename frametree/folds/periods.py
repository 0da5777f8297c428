"""Folds of consecutive periods, with about as many rows in each."""

import functools

import numpy as np

from frametree.encode.block import Block
from frametree.encode.profile import ValueCounts, add_counts, count_keys
from frametree.encode.tags import LATER_FOLD, Scheme
from frametree.features.keys import MISSING
from frametree.folds.clocks import NOT_A_DATE, Clock, find_dates, named_clocks
from frametree.folds.rows import NO_FOLD, Division, Keys, Rows, summed
from frametree.folds.value_sums import sum_by_value
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError

UNITS_PER_FOLD = 4  # consecutive stretches, which are taken to err independently
FEWEST_TIMES = 5
OUTSIZED = 10  # times the rows of the usual unit
_MOST_STRAYS = 0.01  # the share of a column of dates that may be other numbers
_MOST_DATES = 3  # that give folds, since each costs a cross-validation
# The shares of the periods from which the rest are predicted. One alone may fall on a lucky level.
_ORIGINS = 0.4, 0.6
_SAME_FOLDS = 0.7  # two dates that put this share of the rows in the same folds are tested as one


def named_periods(rows: Rows, name: str) -> Division:
    """Return the periods of the column in `time=`."""
    *coarse, finest = named_clocks(name, rows.encoding)
    for clock in coarse:
        if division := periods_of(rows, clock):
            return division
    counts = _count_times(rows, finest)
    if len(counts.keys) < 2:
        raise FrametreeError(f"time={name!r} needs two dates or more to make periods of.")
    return _division(finest, counts, rows.encoding.n_folds)


def automatic_periods(rows: Rows) -> list[Division]:
    """Return the periods of each date that may be the time, from the one that explains most."""
    found = [periods_of(rows, clock) for clock in find_dates(rows.encoding)]
    divisions = [division for division in found if division]
    if len(divisions) < 2:
        return divisions
    divisions.sort(key=lambda division: -_explained_by(division, rows))
    agreement = summed(rows, functools.partial(_count_agreements, divisions))
    is_alike = agreement >= _SAME_FOLDS * rows.encoding.rows
    kept: list[int] = []
    for index in range(len(divisions)):
        if not is_alike[index, kept].any():
            kept.append(index)
    return [divisions[index] for index in kept[:_MOST_DATES]]


def periods_of(rows: Rows, clock: Clock, fewest: int = FEWEST_TIMES) -> Division | None:
    """Return a clock's periods, if it dates most of the rows and has enough different times."""
    counts = _count_times(rows, clock)
    is_dated = counts.keys != NOT_A_DATE
    dated = counts.rows[is_dated].sum()
    has_strays = counts.rows[~is_dated].sum() > _MOST_STRAYS * dated
    if has_strays or 2 * dated <= rows.encoding.rows or np.count_nonzero(is_dated) < fewest:
        return None
    return _division(clock, counts, rows.encoding.n_folds)


def ahead_of(periods: Scheme, n_folds: int) -> list[Division]:
    """Return for each origin one fold, of all the periods after it (Tashman, 2000)."""
    origins = sorted({round(share * n_folds) for share in _ORIGINS})
    scheme = Scheme("ahead", periods.column)
    return [Division(scheme, functools.partial(_place_ahead, periods, first)) for first in origins]


def _place_ahead(periods: Scheme, first_later: int, block: Block) -> tuple[Array, Array]:
    is_later = block.tags[periods.fold_tag] >= first_later
    return np.where(is_later, LATER_FOLD, 0), block.tags[periods.unit_tag]


def _count_times(rows: Rows, clock: Clock) -> ValueCounts:
    """Count the rows of each time, from the profile if that has each value of a lone column."""
    column, *other_parts = clock.columns
    if not other_parts and (counts := column.exact_counts(rows.encoding)):
        return count_keys(clock.read(counts.keys), counts.rows)
    return functools.reduce(add_counts, rows.by_part(functools.partial(_count_part, clock.times)))


def _count_part(times: Keys, block: Block) -> ValueCounts:
    return count_keys(times(block))


def _division(clock: Clock, counts: ValueCounts, n_folds: int) -> Division:
    rows = np.where(counts.keys == NOT_A_DATE, 0, counts.rows)
    if clock.is_date:  # a date such as 9999-12-31 stands for a state, which every period has
        rows = np.where(rows > max(OUTSIZED * np.median(rows), rows.sum() / 100), 0, rows)
    middles = (rows.cumsum() - rows / 2) / rows.sum()
    units = np.where(rows > 0, (n_folds * UNITS_PER_FOLD * middles).astype(np.int16), NO_FOLD)
    # Only the last time of each run is needed to place a row.
    is_last = np.append(units[1:] != units[:-1], True)
    last_times = np.append(counts.keys[is_last][:-1], MISSING - 1)
    place = functools.partial(_place, clock.times, last_times, np.append(units[is_last], NO_FOLD))
    return Division(Scheme("periods", clock.name), place)


def _place(times: Keys, last_times: Array, units: Array, block: Block) -> tuple[Array, Array]:
    unit = units[np.searchsorted(last_times, times(block))]
    return unit // UNITS_PER_FOLD, unit  # and `NO_FOLD` stays so


def _explained_by(division: Division, rows: Rows) -> float:
    """Return the share of the target's variance that lies between a division's units."""
    return sum_by_value(rows, functools.partial(_units_of, division)).variance_shares().by_value


def _units_of(division: Division, block: Block) -> Array:
    return division.place(block)[1].astype(np.int64)


def _count_agreements(divisions: list[Division], block: Block) -> Array:
    """Count for each two divisions the rows that they put in the same fold."""
    folds = [division.place(block)[0] for division in divisions]
    return np.array([[np.count_nonzero(one == other) for other in folds] for one in folds])
