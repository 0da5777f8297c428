"""Criteria whose statistics are sums: a weight, then the target's sum or each class's weight."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from frametree.runtime.compiled import Array, compiled_methods, inline, signed, unsigned
from frametree.runtime.tolerances import EPSILON, SCAN_SLACK
from frametree.search.criteria.base import (
    POSITION,
    TIED,
    Criterion,
    Cut,
    Goal,
    Node,
    Rows,
    Sides,
    allows,
)

STRIDE = 32  # entries that a scan may pass over at once
# A tally of rows is their count and squared deviations, and then the sums.
COUNT, SQUARES, SUMS = 0, 1, 2


class SumArrays(NamedTuple):
    rows: Rows
    amounts: Array  # by position, for regression: the weighted target in units
    slots: Array  # by position, for classes: which sum the row adds to
    units: Array  # by position: the weight in units, unless every weight is 1
    total: Array
    left: Array
    groups: Array
    class_slots: Array  # by class: its sum in the node that was last prepared
    work: Array  # three rows of floats by sum, which hold nothing from one search to the next


@compiled_methods(
    "accumulate", "begin", "push", "may_gain", "skip", "publish", "falls_short", "side_gain",
    "curvature", "contribution", "term", "bound", inlined=True,
)  # fmt: skip
@compiled_methods("describe", "describe_tally")
class SumCriterion(SumArrays, Criterion):
    """A cut's gain is a convex term for each sum and side, which brackets rely on.

    docs/algorithms.md derives `may_gain`, `skip` and `bound`.
    """

    @classmethod
    def allocate(cls, rows: Rows, groups: int, threads: int) -> list[Self]:
        width = 1 + max(len(rows.priors), 1)
        amounts, slots, units = (np.empty(len(rows.at), np.int64) for _ in range(3))

        def own() -> tuple[Array, Array, Array, Array, Array]:
            # Spare room keeps two threads' sums off one cache line.
            total, left, class_slots = np.empty((3, width + 16), np.int64)
            by_group = np.empty((groups, width), np.int64)
            return total, left, by_group, class_slots, np.empty((3, width + 16))

        return [cls(rows, amounts, slots, units, *own()) for _ in range(threads)]

    @classmethod
    def blank(cls, rows: Rows, groups: int = 0) -> Self:
        """An instance for tallies, with no room by position."""
        return cls.allocate(rows._replace(at=rows.at[:0]), groups, 1)[0]._replace(rows=rows)

    def describe(self, start: int, stop: int) -> Node:
        """`prepare`, for a node whose rows are not to be scanned."""
        raise NotImplementedError

    def describe_tally(self, units: Node, whole: Array) -> Node:
        """The same from the node's tally in these units, wherever that is about as accurate."""
        return self.describe(units.start, units.stop)

    def side_gain(self, amount: float, excess: float, weight: float) -> float:
        """One side's term, where `excess` is how far its sum lies above what the node expects."""
        return excess * (excess / weight)

    def curvature(self, mean: float) -> float:
        """A term is at most this times `excess² / weight`, so a cheap test can rule a cut out."""
        return 1.0

    def contribution(self, node: Node, class_slots: Array, row: int) -> tuple[int, int, int, int]:
        """For brackets: a row's squares and weight, which sum it adds to, and how much."""
        raise NotImplementedError

    def bound(self, node: Node, before: Array, inside: Array, whole: Array) -> float:
        """For brackets: the most gain from any part of the tally `inside` joining `before`."""
        raise NotImplementedError

    def term(self, node: Node, k: int, weight: float, amount: float) -> float:
        """One sum's part of the gain, for a left side given in units. It is convex in both."""
        gain, share = 0.0, self.total[k] / self.total[0]
        for _ in range(2):
            if weight > 0:
                excess = (amount - weight * share) * node.amount_unit
                gain += self.side_gain(amount * node.amount_unit, excess, weight * node.weight_unit)
            weight, amount = self.total[0] - weight, self.total[k] - amount
        return gain

    def accumulate(self, sums: Array, entries: Array) -> None:
        raise NotImplementedError

    def begin(self, node: Node) -> Any:
        """The state of a scan with nothing on the left. Its first item is the left weight."""
        raise NotImplementedError

    def push(self, state: Any, position: int) -> Any:
        raise NotImplementedError

    def may_gain(self, state: Any, bar: float) -> bool:
        """False only if the gain is at most `bar` per unit of the node's weight."""
        raise NotImplementedError

    def skip(self, state: Any, entries: Array, start: int, last: int, bar: float) -> Any:
        """Push whole strides in which no cut may gain. Returns the state and where it stopped."""
        return state, start

    def publish(self, state: Any) -> None:
        """Bring `left` up to date with the state."""
        raise NotImplementedError

    def falls_short(self, node: Node, moved: Array, is_first: bool, floor: float) -> bool:
        """A closer test than `may_gain`, once `left` is published. True only if the gain is at
        most the floor. `moved` has the entries pushed since this scan last asked."""
        return False

    def scan(self, node: Node, entries: Array, first: int, last: int, goal: Goal) -> Cut:
        best, floor = Cut(-math.inf, 0), goal.floor
        state = self.begin(node)
        per_weight = (1 - SCAN_SLACK) / (self.total[0] * node.weight_unit)
        bar = floor * per_weight
        stop = asked = signed(0)
        while stop < last:
            state, start = self.skip(state, entries, stop, last, bar)
            stop = min(start + STRIDE, last)
            for i in range(start, stop):
                state = self.push(state, entries[unsigned(i)] & POSITION)
                if self.may_gain(state, bar) and entries[i + 1] < TIED and i + 1 >= first:
                    self.publish(state)
                    moved, is_first, asked = entries[asked : i + 1], asked == 0, i + 1
                    if self.falls_short(node, moved, is_first, floor):
                        continue
                    sides = self.sides(node)
                    if sides.gain > floor and allows(goal, sides):
                        best, floor = Cut(sides.gain, i + 1), sides.gain + goal.margin
                        bar = floor * per_weight
        return best

    def focus(self, node: Node, entries: Array) -> None:
        _clear(self.total, node)
        self.accumulate(self.total, entries)

    def clear_groups(self, node: Node, count: int) -> None:
        for group in range(count):
            _clear(self.groups[group], node)

    def add_to_group(self, node: Node, group: int, entries: Array) -> None:
        self.accumulate(self.groups[group], entries)

    def order_groups(self, node: Node, count: int, scores: Array) -> bool:
        for group in range(count):
            scores[group] = self.groups[group, node.n_sums] / self.groups[group, 0]
        return True

    def clear_left(self, node: Node) -> None:
        _clear(self.left, node)

    def move_group(self, node: Node, group: int, sign: int) -> None:
        for k in range(node.n_sums + 1):
            self.left[k] += sign * self.groups[group, k]

    def sides(self, node: Node) -> Sides:
        left_weight = self.left[0] * node.weight_unit
        right_weight = (self.total[0] - self.left[0]) * node.weight_unit
        per_weight = 1 / (left_weight + right_weight)
        gain = left = right = 0.0
        for k in range(1, node.n_sums + 1):
            left = self.left[k] * node.amount_unit
            right = (self.total[k] - self.left[k]) * node.amount_unit
            # In this form a mirrored cut has the very same gain.
            excess = (left * right_weight - right * left_weight) * per_weight
            gain += self.side_gain(left, excess, left_weight) + self.side_gain(
                right, -excess, right_weight
            )
        left, right = node.centre + left / left_weight, node.centre + right / right_weight
        return Sides(gain, left, right, min(left_weight, right_weight))

    def explained(self, node: Node, count: int) -> float:
        gain = 0.0
        for group in range(count):
            weight = self.groups[group, 0]
            for k in range(1, node.n_sums + 1):
                amount = self.groups[group, k] * node.amount_unit
                excess = amount - weight / self.total[0] * self.total[k] * node.amount_unit
                gain += self.side_gain(amount, excess, weight * node.weight_unit)
        return gain


@inline
def _clear(sums: Array, node: Node) -> None:
    for k in range(node.n_sums + 1):
        sums[k] = 0


@inline
def log_term(amount: float, excess: float) -> float:
    """amount * log(amount / expected), accurate when the two are close."""
    if amount <= 0:
        return 0.0
    return -amount * math.log1p(max(-excess / amount, -1 + EPSILON / 2))
