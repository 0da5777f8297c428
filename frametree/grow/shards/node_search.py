"""The exact best split of one large node, from the tallies that it asks for."""

import math
from collections import deque

import numpy as np

from frametree.compiled import Array, kernel
from frametree.criteria.base import Goal, Node
from frametree.criteria.sums import COUNT, SUMS, SumCriterion
from frametree.data.encoding import Encoding
from frametree.data.keys import MISSING
from frametree.grow.shards.bins import MISSING_BIN, N_BINS
from frametree.grow.shards.brackets import Brackets, gate_for
from frametree.grow.shards.passes import RANGE, Method, Request, Tally
from frametree.grow.state import Groups, Limits, allocate_groups, least_gain
from frametree.grow.subsets import best_subset, group_levels
from frametree.model.grown import NODE, Piece
from frametree.model.walk import HEAVIER, ORDERED, TEST


class NodeSearch:
    """Alternate `requests` and `receive` until there are none, then take `split`."""

    def __init__(
        self,
        leaf: int,
        node: Node,
        summary: Array,
        method: Method,
        limits: Limits,
        encoding: Encoding,
        edges: Array,
    ) -> None:
        self._leaf, self._node, self._limits, self._encoding, self._edges = (
            leaf,
            node,
            limits,
            encoding,
            edges,
        )
        self._method, self._criterion = method, method.for_tallies(method.blank_rows())
        self._places = (summary > 0).cumsum()
        # Amounts with costs are in altered weight. The heavier side goes by the rows' own.
        self._own_weight = 1 / method.priors[summary > 0]
        self._is_forced = limits.first_column >= 0
        self._least = -node.error if self._is_forced else node.tolerance
        self._unseen = deque([limits.first_column] if self._is_forced else range(len(edges)))
        self._best = -math.inf
        self._brackets: dict[int, Brackets] = {}
        self._subsets: dict[int, Piece] = {}
        self._dividing: dict[int, Array] = {}

    def requests(self, numbers: int) -> list[Request]:
        """What to tally next, in about so many numbers. All columns get a first look first."""
        cells = numbers // (SUMS + 3 + self._node.width)
        return self._first_looks(cells) if self._unseen else self._closer_looks(cells)

    def receive(self, request: Request, tally: Tally) -> None:
        if request.ranges is None:
            by_column = tally.sums.reshape(len(request.columns), N_BINS, -1)
            for column, sums in zip(request.columns.tolist(), by_column, strict=True):
                if self._is_category(column):
                    self._search_levels(column, sums)
                else:
                    self._evaluate(Brackets.from_bins(column, self._edges[column], sums))
        elif self._is_category(column := int(request.columns[0])):
            self._search_levels(column, tally.sums)
        else:
            self._brackets[column].divide(self._dividing.pop(column), tally)
            self._evaluate(self._brackets[column])

    def open_share(self) -> float:
        """The part of the node's cells that a closer look would have to read."""
        if self._unseen:
            return 0.0
        self._close()
        cells = sum(brackets.open_rows() for brackets in self._brackets.values())
        return cells / (self._node.stop * len(self._edges))

    def split(self) -> Piece | None:
        """The first column, and its lowest cut, whose gain is the best within rounding."""
        for column in sorted(self._brackets.keys() | self._subsets.keys()):
            if column in self._subsets:
                if self._subsets[column].nodes["gain"][0] > self._best - self._node.tolerance:
                    return self._subsets[column]
            elif (wins := self._brackets[column].gains > self._cut_floor()).any():
                return self._cut(self._brackets[column], *divmod(int(wins.argmax()), 2))
        return None

    def _is_category(self, column: int) -> bool:
        return self._encoding.features[column].kind == "category"

    def _least_cut_gain(self) -> float:
        return least_gain(self._least, self._limits, self._node)

    def _cut_floor(self) -> float:
        return max(self._least_cut_gain(), self._best - self._node.tolerance)

    def _request(self, columns: list[int], cells: int, *ranges_and_gate: Array) -> Request:
        return Request(
            self._leaf, self._node, self._places, np.array(columns), cells, *ranges_and_gate
        )

    def _first_looks(self, cells: int) -> list[Request]:
        requests: list[Request] = []
        binned: list[int] = []
        while self._unseen and (cells > 0 or not (requests or binned)):
            column = self._unseen.popleft()
            levels = self._encoding.features[column].n_levels
            if self._is_category(column) and levels >= MISSING_BIN:
                ranges = np.array([(0, levels - 1, 0, 0), (MISSING, MISSING, 0, levels)], RANGE)
                gate = gate_for(ranges, self._edges[column])
                requests.append(self._request([column], levels + 1, ranges, gate))
                cells -= levels
            else:
                binned.append(column)
                cells -= N_BINS
        return requests + ([self._request(binned, len(binned) * N_BINS)] if binned else [])

    def _close(self) -> None:
        floor = self._cut_floor()
        self._brackets = {c: found for c, found in self._brackets.items() if found.close(floor)}

    def _closer_looks(self, cells: int) -> list[Request]:
        self._close()
        floor = self._cut_floor()
        requests: list[Request] = []
        for column, brackets in self._brackets.items():
            chosen, ranges, taken = brackets.to_divide(cells, floor)
            if taken and (cells > 0 or not requests):
                self._dividing[column], cells = chosen, cells - taken
                requests.append(
                    self._request([column], taken, ranges, gate_for(ranges, self._edges[column]))
                )
        return requests

    def _evaluate(self, brackets: Brackets) -> None:
        gain = brackets.evaluate(self._criterion, self._node, self._limits)
        if gain > self._least_cut_gain():
            self._best = max(self._best, gain)
        if brackets.close(self._cut_floor()):
            self._brackets[brackets.column] = brackets
        else:
            self._brackets.pop(brackets.column, None)

    def _search_levels(self, column: int, sums: Array) -> None:
        """The last row of `sums` is for missing values."""
        levels = np.flatnonzero(sums[:, COUNT])
        has_missing, sums = levels[-1] == len(sums) - 1, sums[levels]
        groups = allocate_groups(len(levels))
        groups.level_start[:] = np.append(0, sums[:, COUNT].cumsum())
        goal = Goal(self._least, 0.0, False, 0, self._limits.lowest_value, self._limits.min_weight)
        criterion = self._method.for_tallies(self._criterion.rows, len(levels))
        gain = _best_subset(criterion, self._node, groups, sums, self._limits, goal)
        if gain == -math.inf or gain <= self._best - self._node.tolerance:
            return
        self._best = max(self._best, gain)
        is_left = groups.is_left[groups.level_group[: len(levels)]]
        left_is_heavier = self._is_heavier(sums[is_left], sums[~is_left])
        listed = is_left != left_is_heavier
        listed[-1] &= not has_missing
        test = (0, 0, 0, 1.0, listed.sum(), column, not left_is_heavier)
        missing_rows, missing_left = (
            (sums[-1, COUNT], is_left[-1]) if has_missing else (0, left_is_heavier)
        )
        self._subsets[column] = _piece(gain, test, missing_rows, bool(missing_left), levels[listed])

    def _cut(self, brackets: Brackets, after: int, missing_left: int) -> Piece:
        above = brackets.low[after + 1] if after + 1 < len(brackets.low) else MISSING
        test = (brackets.high[after], above, 0, 1.0, ORDERED, brackets.column, True)
        gain, missing_rows = brackets.gains[after, missing_left], brackets.missing[COUNT]
        if not missing_rows:
            missing_left = self._is_heavier(brackets.sums[: after + 1], brackets.sums[after + 1 :])
        return _piece(gain, test, missing_rows, bool(missing_left), np.empty(0, np.int64))

    def _is_heavier(self, left: Array, right: Array) -> bool:
        totals = np.array([left.sum(axis=0), right.sum(axis=0)])
        weights = totals[:, SUMS + 1 :] @ self._own_weight if len(self._places) else totals[:, SUMS]
        return bool(weights[0] * HEAVIER >= weights[1])


def _piece(
    gain: float, test: tuple[object, ...], missing_rows: int, missing_left: bool, levels: Array
) -> Piece:
    nodes = np.zeros(1, NODE)
    nodes["gain"], nodes["n_tests"] = gain, 1
    nodes["missing_rows"], nodes["missing_left"] = missing_rows, missing_left
    return Piece(nodes, np.array([test], TEST), levels)


@kernel
def _best_subset(
    criterion: SumCriterion, node: Node, groups: Groups, sums: Array, limits: Limits, goal: Goal
) -> float:
    count = group_levels(groups, len(sums), limits.guard)
    if count < 2:
        return -math.inf
    criterion.clear_groups(node, count)
    for k in range(node.width + 1):
        criterion.total[k] = 0
        for level in range(len(sums)):
            criterion.groups[groups.level_group[level], k] += sums[level, SUMS + k]
            criterion.total[k] += sums[level, SUMS + k]
    return best_subset(criterion, node, groups, count, limits, goal)
