"""One numeric column of one node, known only as a histogram over intervals of keys.

An interval whose bound cannot reach the best gain so far is closed. The others are divided
until each holds one value, and then the best edge is the exact best cut. docs/algorithms.md
derives the bounds.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from frametree.encode.bins import MISSING_BIN
from frametree.features.keys import MISSING
from frametree.runtime.compiled import Array, kernel_taking
from frametree.search.criteria.base import Node, allows
from frametree.search.criteria.sums import COUNT, SUMS, SumCriterion
from frametree.search.histogram_bins import most_gain
from frametree.search.rules import goal_for
from frametree.search.shards.passes import RANGE, Histogram
from frametree.search.state import NodeLimits

_MOST_CELL_BITS = 9


@dataclass
class Brackets:
    """The intervals of one column, in order: each one's range of keys and its rows' totals."""

    column: int
    low: Array
    high: Array
    sums: Array
    missing: Array  # the totals of the rows whose key is missing
    is_live: Array  # a closed interval stays closed, though merging has loosened its bound
    # The gain of the cut after each interval, with missing values right and left.
    gains: Any = None
    # The most that a cut in or beside each interval could gain.
    bounds: Any = None

    @classmethod
    def from_bins(cls, column: int, edges: Array, sums: Array) -> "Brackets":
        """Return an interval for each bin that holds some rows."""
        used = np.flatnonzero(sums[:MISSING_BIN, COUNT])
        low = np.where(used > 0, edges[used - 1] + 1, -MISSING)
        return cls(column, low, edges[used], sums[used], sums[MISSING_BIN].copy(), used >= 0)

    def evaluate(self, criterion: SumCriterion, node: Node, limits: NodeLimits) -> float:
        """Fill in the gains and bounds, and return the best gain."""
        self.gains = np.empty((len(self.low), 2))
        self.bounds = np.empty(len(self.low))
        whole = self.sums.sum(axis=0) + self.missing
        is_wide = self.is_live & (self.low < self.high)
        _evaluate(
            criterion, node, limits, self.sums, is_wide, self.missing, whole, np.empty_like(whole),
            self.gains, self.bounds,
        )  # fmt: skip
        return float(self.gains.max(initial=-math.inf))

    def close(self, floor: float) -> bool:
        """Merge each run of intervals that cannot beat the floor. Tell whether any still can."""
        is_live = self.is_live & (self.bounds > floor)
        if not is_live.any():
            return False
        starts = np.flatnonzero(is_live | np.append(True, is_live[:-1]))
        ends = np.append(starts[1:], len(is_live)) - 1
        self.low, self.high = self.low[starts], self.high[ends]
        self.sums = np.add.reduceat(self.sums, starts)
        self.gains = self.gains[ends]
        self.is_live = is_live[starts]
        self.bounds = self.bounds[starts]
        return True

    def to_divide(self, cells: int, floor: float) -> tuple[Array, Array, int]:
        """Return the open intervals that fit in so many cells, their ranges, and their cells."""
        chosen = np.flatnonzero(self.is_live & (self.low < self.high))
        span = self.high[chosen].view(np.uint64) - self.low[chosen].view(np.uint64)
        bits = np.minimum(_bit_lengths(self.sums[chosen, COUNT]) + 2, _MOST_CELL_BITS)
        # Where the edges gain far less than the floor, a few cells are enough to close an interval.
        edges = np.append(0, self.gains.max(axis=1).clip(0))
        edge = np.sqrt(np.maximum(edges[chosen], edges[chosen + 1]))
        with np.errstate(all="ignore"):
            excess = (np.sqrt(self.bounds[chosen]) - edge) / (math.sqrt(max(floor, 0)) - edge)
        bits = np.minimum(bits, _bit_lengths(np.where(excess > 0, excess, 1e3).clip(1, 1e3)) + 3)
        shift = np.maximum(_bit_lengths(span) - bits, 0)
        sizes = (span >> shift.astype(np.uint64)).astype(np.int64) + 1
        count = max(int(np.searchsorted(sizes.cumsum(), cells, side="right")), 1)
        chosen = chosen[:count]
        shift = shift[:count]
        sizes = sizes[:count]
        ranges = np.empty(len(chosen), RANGE)
        ranges["low"], ranges["high"] = self.low[chosen], self.high[chosen]
        ranges["shift"] = shift
        ranges["first"] = sizes.cumsum() - sizes
        return chosen, ranges, int(sizes.sum())

    def divide(self, chosen: Array, histogram: Histogram) -> None:
        """Replace the chosen intervals by the histogram's cells that hold some rows."""
        used = histogram.sums[:, COUNT] > 0
        low = np.append(np.delete(self.low, chosen), -histogram.extremes[used, 1])
        order = np.argsort(low)
        self.low = low[order]
        self.high = np.append(np.delete(self.high, chosen), histogram.extremes[used, 0])[order]
        self.sums = np.concatenate([np.delete(self.sums, chosen, axis=0), histogram.sums[used]])[
            order
        ]
        self.is_live = np.append(np.delete(self.is_live, chosen), np.ones(used.sum(), bool))[order]


def first_ranges(ranges: Array, edges: Array) -> Array:
    """Return, for each bin, the index of the first range that lies in it."""
    return np.append(0, np.searchsorted(ranges["low"], edges, side="right"))


def _bit_lengths(values: Array) -> Array:
    return np.frexp(values.astype(np.float64))[1].astype(np.int64)


@kernel_taking(lambda _, node, limits, sums, *more: 20 * sums.size, compile_seconds=1)
def _evaluate(
    criterion: SumCriterion,
    node: Node,
    limits: NodeLimits,
    sums: Array,
    is_wide: Array,
    missing: Array,
    whole: Array,
    before: Array,
    gains: Array,
    bounds: Array,
) -> None:
    """Fill `gains` and `bounds`, with missing values on the right and then on the left."""
    min_leaf = limits.min_leaf
    min_quanta = limits.min_weight / node.weight_quantum
    most_rows = whole[COUNT] - min_leaf
    most_quanta = whole[SUMS] - min_quanta
    goal = goal_for(node, limits, 0.0, False, False, 0)
    for k in range(node.n_sums + 1):
        criterion.total[k] = whole[SUMS + k]
    for i in range(len(sums)):
        gains[i, 0] = gains[i, 1] = bounds[i] = -math.inf
    for missing_left in range(2 if missing[COUNT] else 1):
        for k in range(len(before)):
            before[k] = missing[k] * missing_left
        for i in range(len(sums)):
            inside = sums[i]
            rows = before[COUNT] + inside[COUNT]
            has_rows = rows > min_leaf and before[COUNT] < most_rows
            has_weight = before[SUMS] + inside[SUMS] >= min_quanta and before[SUMS] <= most_quanta
            if is_wide[i] and has_rows and has_weight:
                bounds[i] = max(bounds[i], most_gain(criterion, node, before, inside, whole))
            for k in range(len(before)):
                before[k] += inside[k]
            if min_leaf <= rows <= most_rows:
                for k in range(node.n_sums + 1):
                    criterion.left[k] = before[SUMS + k]
                sides = criterion.sides(node)
                if allows(goal, sides):
                    gains[i, missing_left] = sides.gain
                    # The values on both sides of a cut are needed, so both intervals stay open.
                    for beside in range(i, min(i + 2, len(sums))):
                        bounds[beside] = max(bounds[beside], sides.gain)
