"""Keys as 16-bit codes, whose leading bits are a bin. docs/algorithms.md describes them.

A column of few values has a code and a bin for each, and needs its keys no longer. Any other
column keeps them, to order the rows that share a code.
"""

import itertools
import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frametree.encode.bins import N_BINS, SAMPLE_ROWS, bin_keys, quantile_edges, sample_keys
from frametree.encode.distinct import find_distinct
from frametree.features.keys import MISSING, Distinct, KeyStore
from frametree.runtime.compiled import (
    Array,
    inline,
    kernel,
    kernel_taking,
    passed_whole,
    signed,
    unsigned,
)
from frametree.runtime.workers import Workers

NO_KEYS = -1
MOST_VALUES = 4096  # a column with more is searched faster in wider bins
_ROWS_PER_VALUE = 8  # the fewest, on average, for a long column to have a bin for each value
_CODE_BITS = 16
_LAST_CODE = 2**_CODE_BITS - 1
_FEWEST_BIN_BITS = 8
_MOST_BIN_BITS = 12
_ROWS_AT_ONCE = 256
_THREADED_CELLS = 1_000_000
_NO_CODES = np.empty((0, 0), np.uint16)


@passed_whole
class Codes(NamedTuple):
    """The codes of a block, and its bins.

    The bins of all features are numbered in one run. Each feature's last is for missing keys.
    """

    by_row: Array  # `by_feature` transposed, so that a row is one read. Empty until a search starts
    by_feature: Array  # uint16, by feature and then by row
    shifts: Array  # by feature: the bits that a code loses to become its bin
    first_bin: Array  # by feature, and then the number of bins
    values: Array  # by bin: its one key, unless it is wide
    is_wide: Array  # by bin: whether it may hold several keys
    key_rows: Array  # by feature: its row among the keys that were kept, or NO_KEYS


class _Column(NamedTuple):
    """One feature's shift and bins, as `Codes` holds them."""

    shift: int
    values: Array
    is_wide: Array


def no_codes(features: int) -> Codes:
    """Return empty codes, for keys that are all kept in their own order."""
    none = np.empty(0, np.int64)
    return Codes(_NO_CODES, _NO_CODES, none, none, none, none > 0, np.arange(features))


@inline
def code_at(codes: Codes, feature: int, row: int) -> int:
    return signed(codes.by_feature[unsigned(feature), row])


@inline
def key_at(codes: Codes, keys: Array, feature: int, row: int) -> int:
    """Return a row's key, from its code or else from the keys that were kept."""
    kept = codes.key_rows[feature]
    if kept == NO_KEYS:
        return int(codes.values[codes.first_bin[feature] + codes.by_row[row, feature]])
    return int(keys[kept, row])


@kernel_taking(lambda codes, keys, first, rows, result: result.size)
def decode(codes: Codes, keys: Array, first: int, rows: Array, result: Array) -> None:
    """Fill `result` with these rows' keys, for the features from `first` on."""
    for index in range(len(result)):
        feature_keys = result[index]
        kept = codes.key_rows[first + index]
        if kept == NO_KEYS:
            values = codes.values[codes.first_bin[first + index] :]
            coded = codes.by_feature[first + index]
            for i in range(len(rows)):
                feature_keys[i] = values[coded[unsigned(rows[i])]]
        else:
            for i in range(len(rows)):
                feature_keys[i] = keys[kept, unsigned(rows[i])]


def coarsened(codes: Codes, rows: int) -> tuple[Codes, Array]:
    """Merge wide bins to suit fewer rows. Return the codes, and each new bin's first old one."""
    shifts = np.where(codes.shifts, np.maximum(codes.shifts, _CODE_BITS - _bin_bits(rows)), 0)
    strides = 1 << (shifts - codes.shifts)
    bins = np.diff(codes.first_bin)
    run_lengths = strides.repeat(bins // strides)
    starts = run_lengths.cumsum() - run_lengths
    first_bin = np.append(0, (bins // strides).cumsum())
    merged = codes._replace(
        shifts=shifts,
        first_bin=first_bin,
        values=codes.values[starts],
        is_wide=codes.is_wide[starts],
    )
    return merged, starts


def of_features(keys: Array, codes: Codes, features: Array) -> tuple[Array, Codes]:
    """Return the kept keys and the codes of some of the features. The keys' array is reused."""
    key_rows = codes.key_rows[features]
    free_rows = np.setdiff1d(np.arange(len(features)), key_rows).tolist()
    for feature in np.flatnonzero(key_rows >= len(features)):
        row = free_rows.pop()
        keys[row] = keys[key_rows[feature]]
        key_rows[feature] = row
    bins = np.concatenate([np.arange(*codes.first_bin[f : f + 2]) for f in features])
    return keys[: len(features)], Codes(
        by_row=_NO_CODES,
        by_feature=codes.by_feature[features],
        shifts=codes.shifts[features],
        first_bin=np.append(0, np.diff(codes.first_bin)[features].cumsum()),
        values=codes.values[bins],
        is_wide=codes.is_wide[bins],
        key_rows=key_rows,
    )


def with_rows(codes: Codes, workers: Workers) -> Codes:
    """Return the codes with `by_row`, the matrix that the search reads."""
    n_features, n_rows = codes.by_feature.shape
    by_row = np.empty((n_rows, n_features), np.uint16)
    pool = workers if by_row.size > _THREADED_CELLS else workers.alone()
    bounds = [n_rows * thread // pool.threads for thread in range(pool.threads + 1)]
    pool.map(lambda span: _transpose(codes.by_feature, by_row, *span), itertools.pairwise(bounds))
    return codes._replace(by_row=by_row)


class Ranked(NamedTuple):
    """The codes of those columns of a block that have few values, which are their ranks."""

    by_feature: Array  # as in `Codes`, but not yet written for the other columns
    columns: list[_Column | None]

    def of_features(self, features: Array) -> "Ranked":
        return Ranked(self.by_feature[features], [self.columns[index] for index in features])


class Ranker(KeyStore):
    """A store that ranks each feature's keys as they come, for its profile and for its codes."""

    def start(self, features: int, rows: int) -> None:
        super().start(features, rows)
        self.ranked = Ranked(np.empty((features, rows), np.uint16), [None] * features)

    def keep(self, feature: int, levels: int | None) -> Distinct | None:
        by_feature, columns = self.ranked
        columns[feature], distinct = _rank(self._keys_of(feature), levels, by_feature[feature])
        return distinct

    def _keys_of(self, feature: int) -> Array:
        return np.asarray(self.keys[feature])


class Coder(Ranker):
    """A store that codes every feature as it comes.

    A feature that no longer needs its keys gives their room to the next.
    """

    def start(self, features: int, rows: int) -> None:
        super().start(features, rows)
        self._key_rows = np.full(features, NO_KEYS)
        self._free = deque(range(features))

    def room_for(self, feature: int) -> Array:
        self._key_rows[feature] = self._free.popleft()
        return self._keys_of(feature)

    def keep(self, feature: int, levels: int | None) -> Distinct | None:
        distinct = super().keep(feature, levels)
        by_feature, columns = self.ranked
        if columns[feature] is None:
            columns[feature] = _code_by_quantiles(self._keys_of(feature), by_feature[feature])
        else:
            self._free.appendleft(self._key_rows[feature])
            self._key_rows[feature] = NO_KEYS
        return distinct

    def _keys_of(self, feature: int) -> Array:
        return np.asarray(self.keys[self._key_rows[feature]])

    def finish(self) -> tuple[Array, Codes]:
        """Return the keys that were kept, and the codes. The coder then holds neither."""
        keys = self.keys
        by_feature, columns = self.ranked
        del self.keys, self.ranked
        if (self._key_rows == NO_KEYS).all():
            keys = np.empty_like(keys)  # which takes no memory, since it is never written
        return keys, _joined(list(filter(None, columns)), by_feature, self._key_rows)


def rank_columns(keys: Array, levels: Sequence[int | None], workers: Workers) -> Ranked:
    """Rank keys that are at hand already. `levels` counts each category's."""
    by_feature = np.empty(keys.shape, np.uint16)
    pool = workers if keys.size > _THREADED_CELLS else workers.alone()
    features = zip(keys, levels, by_feature, strict=True)
    return Ranked(by_feature, pool.map(lambda feature: _rank(*feature)[0], features))


def codes_of(keys: Array, ranked: Ranked, workers: Workers) -> Codes:
    """Code the columns that have too many values to be ranked, and return all the codes."""

    def coded(feature: int) -> _Column:
        column = ranked.columns[feature]
        return column or _code_by_quantiles(keys[feature], ranked.by_feature[feature])

    pool = workers if keys.size > _THREADED_CELLS else workers.alone()
    columns = pool.map(coded, range(len(keys)))
    key_rows = [row if column.shift else NO_KEYS for row, column in enumerate(columns)]
    return _joined(columns, ranked.by_feature, np.array(key_rows))


def _joined(columns: list[_Column], by_feature: Array, key_rows: Array) -> Codes:
    """Return the codes of a block, from those of its features."""
    shifts, values, is_wide = zip(*columns, strict=True)
    first_bin = np.cumsum([0, *map(len, values)])
    return Codes(
        by_row=_NO_CODES,
        by_feature=by_feature,
        shifts=np.array(shifts),
        first_bin=first_bin,
        values=np.concatenate(values),
        is_wide=np.concatenate(is_wide),
        key_rows=key_rows,
    )


def _rank(keys: Array, levels: int | None, codes: Array) -> tuple[_Column | None, Distinct | None]:
    """Fill `codes` and return the bins, if each value can have one. Return its values if known."""
    if levels is not None and levels <= _LAST_CODE:
        rows = np.zeros(levels + 1, np.int64)
        _code_levels(keys, codes, rows)
        return _bin_for_each(np.arange(levels)), Distinct(np.arange(levels), rows[:-1])
    distinct = find_distinct(keys, ranks=codes)
    most_values = min(MOST_VALUES, max(len(keys) // _ROWS_PER_VALUE, 256))
    if distinct is None or len(distinct.keys) > most_values:
        return None, distinct
    return _bin_for_each(distinct.keys), distinct


def _bin_for_each(observed: Array) -> _Column:
    return _Column(0, np.append(observed, MISSING), np.zeros(len(observed) + 1, bool))


def _code_by_quantiles(keys: Array, codes: Array) -> _Column:
    """Fill `codes` for a column of many values, and return its bins.

    The high byte is the key's quantile, and the low byte how far it lies between the edges.
    """
    sample = sample_keys(keys, min(SAMPLE_ROWS, len(keys) // 4 + 1))
    sample = np.sort(sample[sample != MISSING])
    edges = quantile_edges(sample)
    quantiles = np.empty(len(keys), np.uint8)
    bin_keys(keys, edges, quantiles)
    low = np.append(-MISSING, edges[:-1] + 1)
    least, greatest = sample[[0, -1]] if len(sample) else (0, 0)
    usual_low, usual_high = (np.minimum(np.maximum(e, least), greatest) for e in (low, edges))
    scale = 255 / np.maximum((usual_high - usual_low).view(np.uint64), 1)
    _interpolate(keys, quantiles, usual_low, usual_high, scale, codes)
    bits = _bin_bits(len(keys))
    bins_per_quantile = 2**bits // N_BINS
    is_wide = low < edges
    return _Column(
        _CODE_BITS - bits, edges.repeat(bins_per_quantile), is_wide.repeat(bins_per_quantile)
    )


def _bin_bits(rows: int) -> int:
    """Return the bits that give twice as many bins as the root of the rows.

    With so many, few need opening even on noise.
    """
    return min(max(math.ceil(math.log2(4 * rows) / 2), _FEWEST_BIN_BITS), _MOST_BIN_BITS)


@kernel
def _code_levels(keys: Array, codes: Array, rows: Array) -> None:
    """Give each level its key as a code, and a missing value the next. Count the rows of each."""
    for row in range(len(keys)):
        code = unsigned(min(keys[row], len(rows) - 1))
        codes[row] = code
        rows[code] += 1


@kernel
def _interpolate(
    keys: Array, quantiles: Array, low: Array, high: Array, scale: Array, codes: Array
) -> None:
    for row in range(len(keys)):
        key = keys[row]
        at = quantiles[row]
        above = unsigned(min(max(key, low[at]), high[at]) - low[at])
        code = 256 * signed(at) + signed(above * scale[at])
        codes[row] = _LAST_CODE if key == MISSING else code


@kernel
def _transpose(by_feature: Array, by_row: Array, start: int, stop: int) -> None:
    for first in range(start, stop, _ROWS_AT_ONCE):
        rows = by_row[first : min(first + _ROWS_AT_ONCE, stop)]
        for feature in range(len(by_feature)):
            codes = by_feature[feature, first:]
            for i in range(len(rows)):
                rows[i, feature] = codes[i]
