"""The bins of one column, between which a scorecard's splits fall.

Bin 0 is for missing values. A category's bins are numbered as its slots are.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from frametree.encode.bins import MISSING_BIN, N_BINS, bin_keys, quantile_edges
from frametree.features.keys import MISSING
from frametree.learn.scorecard.slots import FIRST_LEVEL, MISSING_SLOT, number_commonest
from frametree.runtime.compiled import Array, kernel, signed, unsigned

_MOST_LEVELS = 2000


@dataclass(frozen=True)
class CutBins:
    """Runs of keys. `least` and `greatest` are by bin, and are found as the rows are binned."""

    edges: Array
    least: Array
    greatest: Array

    size = N_BINS

    @cached_property
    def last_filled(self) -> int:
        return int(np.flatnonzero(self.least <= self.greatest).max(initial=0))

    def fill(self, keys: Array, bins: Array) -> None:
        quantiles = np.empty(len(keys), np.uint8)
        bin_keys(keys, self.edges, quantiles)
        _note_ranges(keys, quantiles, bins, self.least, self.greatest)


@dataclass(frozen=True)
class LevelBins:
    bin_of_level: Array  # and last that of a missing value

    @cached_property
    def size(self) -> int:
        return max(int(self.bin_of_level.max()) + 1, FIRST_LEVEL)

    @cached_property
    def last_filled(self) -> int:
        return self.size - 1

    def fill(self, keys: Array, bins: Array) -> None:
        bins[:] = self.bin_of_level.take(keys, mode="clip")


Bins = CutBins | LevelBins


def cut_bins(sample: Array) -> CutBins:
    """Return a bin for each value of a sorted sample of keys, or quantiles if they are many."""
    present = sample[: np.searchsorted(sample, MISSING)]
    all_but_last = present[:-1][present[:-1] != present[1:]]
    if len(all_but_last) < MISSING_BIN:
        edges = quantile_edges(present[:0])
        edges[: len(all_but_last)] = all_but_last
    else:
        edges = quantile_edges(present)
    return CutBins(edges, np.full(N_BINS, MISSING), np.full(N_BINS, -MISSING))


def level_bins(level_rows: Array) -> LevelBins:
    return LevelBins(np.append(number_commonest(level_rows[:-1], 1, _MOST_LEVELS), MISSING_SLOT))


@kernel
def _note_ranges(keys: Array, quantiles: Array, bins: Array, least: Array, greatest: Array) -> None:
    """Number the quantiles from 1, and widen each bin's range to hold its keys."""
    for row in range(len(keys)):
        number = unsigned((signed(quantiles[row]) + 1) & MISSING_BIN)
        bins[row] = number
        least[number] = min(least[number], keys[row])
        greatest[number] = max(greatest[number], keys[row])
