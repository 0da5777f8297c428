"""The profile of a column: its values and the rows of each, in a form that merges across shards.

A column of many values is counted in bins, which are the narrowest of which it fills `_MOST_BINS`.
The bins depend only on the values, so a profile is the same however the rows are ordered or cut.
"""

from typing import NamedTuple

import numpy as np

from frametree.encode.bins import sample_keys
from frametree.encode.distinct import LAST_EDGE, MOST_DISTINCT, find_distinct
from frametree.features.keys import MISSING, Distinct, float_keys, key_floats
from frametree.runtime.compiled import Array

_MOST_BINS = 512
_HASHED_FROM = 5000  # rows. Fewer are sorted, which needs no compiled code


class ValueCounts(NamedTuple):
    """The rows of each key that is not missing, or of each bin of keys."""

    keys: Array  # sorted. A bin has its greatest key, which is a multiple of 2^shift
    rows: Array  # floats, since a row may stand for several
    shift: int = 0

    @property
    def is_exact(self) -> bool:
        return self.shift == 0

    @property
    def numbers(self) -> Array:
        """The keys as the numbers that `count_numbers` was given."""
        return key_floats(self.keys)

    @property
    def least_number(self) -> float:
        """The least of those numbers, or the lower edge of the first bin."""
        return float(key_floats(self.keys[:1] - (2**self.shift - 1))[0])


NOT_COUNTED = ValueCounts(np.empty(0, np.int64), np.empty(0))


def count_levels(keys: Array, n_levels: int, counts: Array | None = None) -> ValueCounts:
    """Profile a column of levels. `counts` says how many rows each key stands for."""
    rows = np.bincount(np.minimum(keys, n_levels), counts, n_levels)[:n_levels]
    return ValueCounts(np.arange(n_levels), rows.astype(np.float64))


def count_numbers(keys: Array, is_float: bool, counts: Array | None = None) -> ValueCounts:
    """Profile a column of numbers or times as floats, whose bins widen with their size."""
    if is_float:
        return count_keys(keys, counts)
    distinct = _count_bins(keys, counts, shift=0)
    if distinct is not None and len(distinct.keys) <= MOST_DISTINCT:
        return as_numbers(Distinct(distinct.keys, distinct.rows), is_float=False)
    return count_keys(np.where(keys == MISSING, MISSING, float_keys(keys)), counts)


def as_numbers(distinct: Distinct, is_float: bool) -> ValueCounts:
    """Return the profile of numbers or times whose distinct keys are known."""
    rows = distinct.rows.astype(np.float64)
    if is_float:
        return ValueCounts(distinct.keys, rows)
    keys = float_keys(distinct.keys)
    if (keys[1:] > keys[:-1]).all():
        return ValueCounts(keys, rows)
    return _summed(keys, rows, shift=0)  # since huge integers share a float


def count_keys(keys: Array, counts: Array | None = None) -> ValueCounts:
    """Profile any keys."""
    profile = _count_bins(keys, counts, shift=0)
    if profile is None:
        # A sample fills no more bins than the whole, so its bins are never too wide.
        sample = np.sort(sample_keys(keys, MOST_DISTINCT // 2))
        shift = _least_shift(sample[sample != MISSING], 0)
        while (profile := _count_bins(keys, counts, shift)) is None:
            shift += 1
    return _within_limits(profile)


def add_counts(first: ValueCounts, second: ValueCounts) -> ValueCounts:
    """Return the profile of the rows of two profiles together."""
    shift = max(first.shift, second.shift)
    keys = _rounded_up(np.append(first.keys, second.keys), shift)
    return _within_limits(_summed(keys, np.append(first.rows, second.rows), shift))


def _within_limits(profile: ValueCounts) -> ValueCounts:
    """Widen the bins, if there are too many."""
    if len(profile.keys) <= (MOST_DISTINCT if profile.is_exact else _MOST_BINS):
        return profile
    shift = _least_shift(profile.keys, profile.shift)
    return _summed(_rounded_up(profile.keys, shift), profile.rows, shift)


def _least_shift(keys: Array, at_least: int) -> int:
    """Return the least shift above this one that puts sorted keys in few enough bins."""
    if len(keys) <= _MOST_BINS:
        return at_least + 1
    # Two neighbours share a bin once the shift passes the highest bit in which they differ.
    below = (np.minimum(keys, LAST_EDGE) - 1).view(np.uint64)
    differences = np.partition(below[1:] ^ below[:-1], -_MOST_BINS)
    return max(int(differences[-_MOST_BINS]).bit_length(), at_least + 1)


def _rounded_up(keys: Array, shift: int) -> Array:
    return np.asarray(-(-np.minimum(keys, LAST_EDGE) >> shift << shift)) if shift else keys


def _summed(keys: Array, rows: Array, shift: int) -> ValueCounts:
    """Add up the rows of equal keys."""
    distinct, place = np.unique(keys, return_inverse=True)
    return ValueCounts(distinct, np.bincount(place, rows, len(distinct)).astype(np.float64), shift)


def _count_bins(keys: Array, counts: Array | None, shift: int) -> ValueCounts | None:
    """Count the rows in bins of one width, or return None on finding far too many."""
    if counts is not None:
        is_present = keys != MISSING
        return _summed(_rounded_up(keys[is_present], shift), counts[is_present], shift)
    if len(keys) < _HASHED_FROM:
        return _count_by_sorting(keys, shift)
    distinct = find_distinct(keys, shift)
    return distinct and ValueCounts(distinct.keys, distinct.rows.astype(np.float64), shift)


def _count_by_sorting(keys: Array, shift: int) -> ValueCounts:
    keys = np.sort(keys)
    keys = _rounded_up(keys[: keys.searchsorted(MISSING)], shift)
    is_bound = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_bound[1:-1])
    (bounds,) = is_bound.nonzero()
    return ValueCounts(keys[bounds[:-1]], (bounds[1:] - bounds[:-1]).astype(np.float64), shift)
