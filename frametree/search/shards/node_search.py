"""The exact best split of one large node, from the histograms that it asks the shards for."""

import math
from collections import deque

import numpy as np

from frametree.encode.bins import MISSING_BIN, N_BINS
from frametree.features.keys import MISSING
from frametree.model.grown import NODE, Piece
from frametree.model.summaries import ClassTotals, Summary
from frametree.model.walk import ORDERED, TEST
from frametree.runtime.compiled import Array, kernel_taking
from frametree.search import rules
from frametree.search.criteria.base import Node
from frametree.search.criteria.sums import COUNT, SUMS
from frametree.search.histogram_bins import best_subset_of_bins
from frametree.search.layout import Layout
from frametree.search.shards.brackets import Brackets, first_ranges
from frametree.search.shards.passes import RANGE, Histogram, Method, Request
from frametree.search.state import NodeLimits, allocate_groups


class NodeSearch:
    """The search of one node over shards.

    Alternate `requests` and `receive` until there are no requests, and then take `split`.
    """

    def __init__(
        self,
        leaf: int,
        node: Node,
        summary: Summary,
        method: Method,
        limits: NodeLimits,
        layout: Layout,
        is_allowed: Array,
        edges: Array,
    ) -> None:
        self._leaf = leaf
        self._node = node
        self._limits = limits
        self._layout = layout
        self._edges = edges
        self._method = method
        self._criterion = method.for_histograms(method.blank_rows())
        has_class = (
            summary.weights[0] > 0 if isinstance(summary, ClassTotals) else np.empty(0, bool)
        )
        self._class_slots = has_class.cumsum()
        # Amounts with costs are in altered weight. The heavier side goes by the rows' own.
        self._unaltered_weight = 1 / method.priors[has_class]
        self._is_forced = limits.first_column >= 0
        self._least = rules.opening_floor(node, self._is_forced)
        columns = [limits.first_column] if self._is_forced else range(len(edges))
        self._unseen = deque(column for column in columns if is_allowed[column])
        self._best = -math.inf
        self._brackets: dict[int, Brackets] = {}
        self._subsets: dict[int, Piece] = {}
        self._dividing: dict[int, Array] = {}

    def requests(self, numbers: int) -> list[Request]:
        """Return the histograms to build next, in about so many numbers.

        Every column gets a first look before any gets a closer one.
        """
        cells = numbers // (SUMS + 3 + self._node.n_sums)
        return self._first_looks(cells) if self._unseen else self._closer_looks(cells)

    def receive(self, request: Request, histogram: Histogram) -> None:
        """Take in the histogram that answers a request, summed over the shards."""
        if request.ranges is None:
            by_column = histogram.sums.reshape(len(request.columns), N_BINS, -1)
            for column, sums in zip(request.columns.tolist(), by_column, strict=True):
                if self._is_category(column):
                    self._search_levels(column, sums)
                else:
                    self._evaluate(Brackets.from_bins(column, self._edges[column], sums))
            return
        column = int(request.columns[0])
        if self._is_category(column):
            self._search_levels(column, histogram.sums)
        else:
            self._brackets[column].divide(self._dividing.pop(column), histogram)
            self._evaluate(self._brackets[column])

    def split(self) -> Piece | None:
        """Return the first column's lowest cut whose gain is the best within rounding, if any."""
        gains = np.full(len(self._edges), -math.inf)
        for column, brackets in self._brackets.items():
            if (best := brackets.gains.max()) > self._least_cut_gain():
                gains[column] = best
        for column, subset in self._subsets.items():
            gains[column] = subset.nodes["gain"][0]
        column, floor = rules.first_of_the_best(gains, self._node.tolerance)
        if column not in self._brackets:
            return self._subsets.get(column)
        wins = self._brackets[column].gains > max(floor, self._least_cut_gain())
        after, learned_left = divmod(int(wins.argmax()), 2)
        return self._cut(self._brackets[column], after, learned_left)

    def _is_category(self, column: int) -> bool:
        return bool(self._layout.is_category[column])

    def _least_cut_gain(self) -> float:
        return rules.least_gain(self._least, self._is_forced, self._limits, self._node)

    def _cut_floor(self) -> float:
        """Return the gain that a cut must beat to tie with the best so far."""
        return max(self._least_cut_gain(), self._best - self._node.tolerance)

    def _request(self, columns: list[int], cells: int, *ranges_by_bin: Array) -> Request:
        return Request(
            self._leaf, self._node, self._class_slots, np.array(columns), cells, *ranges_by_bin
        )

    def _first_looks(self, cells: int) -> list[Request]:
        """Request unseen columns by their bins, or a category of many levels by its keys."""
        requests: list[Request] = []
        binned: list[int] = []
        while self._unseen and (cells > 0 or not (requests or binned)):
            column = self._unseen.popleft()
            levels = int(self._layout.n_levels[column])
            if self._is_category(column) and levels >= MISSING_BIN:
                ranges = np.array([(0, levels - 1, 0, 0), (MISSING, MISSING, 0, levels)], RANGE)
                first_range = first_ranges(ranges, self._edges[column])
                requests.append(self._request([column], levels + 1, ranges, first_range))
                cells -= levels
            else:
                binned.append(column)
                cells -= N_BINS
        if binned:
            requests.append(self._request(binned, len(binned) * N_BINS))
        return requests

    def _close(self) -> None:
        """Close the intervals that cannot beat the floor, and drop columns that have no other."""
        floor = self._cut_floor()
        self._brackets = {
            column: brackets for column, brackets in self._brackets.items() if brackets.close(floor)
        }

    def _closer_looks(self, cells: int) -> list[Request]:
        """Request finer histograms of the intervals that are still open."""
        self._close()
        floor = self._cut_floor()
        requests: list[Request] = []
        for column, brackets in self._brackets.items():
            chosen, ranges, taken = brackets.to_divide(cells, floor)
            if taken and (cells > 0 or not requests):
                self._dividing[column] = chosen
                cells = cells - taken
                first_range = first_ranges(ranges, self._edges[column])
                requests.append(self._request([column], taken, ranges, first_range))
        return requests

    def _evaluate(self, brackets: Brackets) -> None:
        """Score a column's edges, and keep its brackets only while some interval could win."""
        gain = brackets.evaluate(self._criterion, self._node, self._limits)
        if gain > self._least_cut_gain():
            self._best = max(self._best, gain)
        if brackets.close(self._cut_floor()):
            self._brackets[brackets.column] = brackets
        else:
            self._brackets.pop(brackets.column, None)

    def _search_levels(self, column: int, sums: Array) -> None:
        """Keep a category's best subset if it could win. The last row of `sums` is for missing."""
        levels = np.flatnonzero(sums[:, COUNT])
        has_missing = levels[-1] == len(sums) - 1
        sums = sums[levels]
        groups = allocate_groups(len(levels))
        before = np.vstack([np.zeros_like(sums[0]), sums]).cumsum(axis=0)
        goal = rules.goal_for(self._node, self._limits, self._least, self._is_forced, False, 0)
        criterion = self._method.for_histograms(self._criterion.rows, len(levels))
        pools_rare = bool(self._layout.pools_rare[column])
        gain = _best_subset(criterion, self._node, groups, before, self._limits, goal, pools_rare)
        if gain == -math.inf or gain <= self._best - self._node.tolerance:
            return
        self._best = max(self._best, gain)
        is_left = groups.is_left[groups.level_group[: len(levels)]]
        missing = sums[-1] * has_missing
        observed = len(levels) - has_missing
        sums = sums[:observed]
        sides = is_left[:observed]
        missing_left, lists_left = self._settle(sums[sides], sums[~sides], missing, is_left[-1])
        listed = levels[:observed][sides == lists_left]
        self._subsets[column] = piece = _piece(column, gain, missing, missing_left, listed)
        piece.tests["n_levels"] = len(listed)
        piece.tests["passes_left"] = lists_left

    def _cut(self, brackets: Brackets, after: int, learned_left: int) -> Piece:
        """Return the split at the cut after one interval."""
        left, right = np.split(brackets.sums, [after + 1])
        missing_left, _ = self._settle(left, right, brackets.missing, bool(learned_left))
        gain = brackets.gains[after, learned_left]
        no_levels = np.empty(0, np.int64)
        piece = _piece(brackets.column, gain, brackets.missing, missing_left, no_levels)
        piece.tests["cut"] = brackets.high[after]
        piece.tests["above"] = brackets.low[after + 1] if len(right) else MISSING
        return piece

    def _settle(
        self, left: Array, right: Array, missing: Array, learned_left: bool
    ) -> tuple[bool, bool]:
        """Apply `rules.settle_sides` to the totals of each side's bins."""
        sums = np.array([left.sum(axis=0), right.sum(axis=0), missing])
        weights = (
            sums[:, SUMS + 1 :] @ self._unaltered_weight
            if len(self._class_slots)
            else sums[:, SUMS]
        )
        return rules.settle_sides(
            weights[0], weights[1], weights[2], missing[COUNT] > 0, learned_left
        )


def _piece(column: int, gain: float, missing: Array, missing_left: bool, levels: Array) -> Piece:
    """Return a node with one test, which the caller completes with its cut or its levels."""
    nodes = np.zeros(1, NODE)
    tests = np.zeros(1, TEST)
    nodes["gain"] = gain
    nodes["n_tests"] = 1
    nodes["missing_rows"] = missing[COUNT]
    nodes["missing_left"] = missing_left
    tests["column"] = column
    tests["n_levels"] = ORDERED
    tests["agreement"] = 1.0
    tests["passes_left"] = True
    return Piece(nodes, tests, levels)


_best_subset = kernel_taking(
    lambda _, node, groups, before, *more: 100 * before.size, compile_seconds=1.5
)(best_subset_of_bins)
