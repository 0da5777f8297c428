"""Criteria whose statistics are sums: a weight, then the target's sum or each class's weight."""

import math
from typing import NamedTuple, Self

import numpy as np

from frametree.runtime.compiled import Array, boolean, compiled_methods, inline, signed, unsigned
from frametree.runtime.tolerances import BOUND_SLACK, EPSILON, SCAN_SLACK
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

_STRIDE = 32  # entries that a scan may pass over at once
_PADDING = 16  # spare items, which keep two threads' sums off one cache line
_FAR = 4  # times the expected amount; beyond it, a bound with no logarithm is loose
# The totals of some rows, such as a histogram's bin, are their count and squared deviations, and
# from SUMS on their weight and their sums of amounts.
COUNT, SQUARES, SUMS = 0, 1, 2


class SumArrays(NamedTuple):
    rows: Rows
    amounts: Array  # by position, with one free sum: what the row adds to it, in quanta
    slots: Array  # by position, with more: which sum the row adds to
    weights: Array  # by position: the weight in quanta, unless every weight is 1
    # Each of these holds a weight and then the sums, in quanta.
    total: Array  # of the rows in focus
    left: Array
    groups: Array  # by group
    class_slots: Array  # by class: its sum in the node that was last prepared
    work: Array  # three rows of floats by sum, which hold nothing from one search to the next


class QuickTest(NamedTuple):
    """The constants of a test that rules cuts out with no division or logarithm.

    It applies to a node that has one free sum.
    """

    scale: float
    mean: float
    whole: float
    rounding: float
    per_gain: float  # turns a gain into a bar


@inline
def has_one_free_sum(node: Node) -> bool:
    """Tell whether one sum decides a gain, as with two classes: the second has what is left."""
    return node.n_sums <= 2


@inline
def squared_excess(test: QuickTest, weight: int, amount: int) -> float:
    """Return a left side's squared excess. It may gain only if this exceeds bar * `balance`."""
    excess = amount * test.scale - weight * test.mean
    return excess * excess + test.rounding


@inline
def balance(test: QuickTest, weight: int) -> float:
    """Return the product of the two sides' weights, given the left's."""
    return weight * (test.whole - weight)


@compiled_methods(
    "accumulate", "quick_test", "excess_scale", "scan_one_sum", "scan_many_sums", "side_gain",
    "side_bound", "takes_logs", "curvature", "contribution", "term", "bound", "add_terms",
    inlined=True,
)  # fmt: skip
@compiled_methods("describe", "describe_totals", "try_cut")
class SumCriterion(SumArrays, Criterion):
    """A criterion whose gain is a convex term for each sum and side, which brackets rely on.

    docs/algorithms.md derives the quick test, `side_bound` and `bound`.
    """

    @classmethod
    def allocate(cls, rows: Rows, groups: int, threads: int) -> list[Self]:
        width = 1 + max(len(rows.priors), 1)
        amounts, slots, weights = (np.empty(len(rows.at), np.int64) for _ in range(3))
        criteria = []
        for _ in range(threads):
            total, left, class_slots = np.empty((3, width + _PADDING), np.int64)
            by_group = np.empty((groups, width), np.int64)
            work = np.empty((3, width + _PADDING))
            criterion = cls(rows, amounts, slots, weights, total, left, by_group, class_slots, work)
            criteria.append(criterion)
        return criteria

    @classmethod
    def blank(cls, rows: Rows, groups: int = 0) -> Self:
        """Return an instance for histograms, which needs no arrays by position."""
        return cls.allocate(rows._replace(at=rows.at[:0]), groups, 1)[0]._replace(rows=rows)

    def describe(self, start: int, stop: int) -> Node:
        """Describe a node as `prepare` does, but without filling the arrays by position."""
        raise NotImplementedError

    def describe_totals(self, held: Node, whole: Array) -> Node:
        """Describe a node from its totals, or from its rows where that is more accurate.

        `held` has the node's range and the totals' quanta. `held.error` is the node's error if that
        is known, and else negative.
        """
        return self.describe(held.start, held.stop)

    def side_gain(self, amount: float, excess: float, weight: float) -> float:
        """Return one side's term. `excess` is how far its sum lies above what the node expects."""
        return excess * (excess / weight)

    def takes_logs(self) -> bool:
        """Tell whether `side_gain` takes a logarithm, so that `side_bound` is worth trying."""
        return False

    def side_bound(self, amount: float, excess: float, weight: float) -> float:
        """Return an upper bound on `side_gain` that avoids its logarithm, if it has one."""
        return self.side_gain(amount, excess, weight)

    def curvature(self, mean: float) -> float:
        """Return the factor c for which a side's term is at most `c * excess² / weight`."""
        return 1.0

    def contribution(self, node: Node, class_slots: Array, row: int) -> tuple[int, int, int, int]:
        """Return what a row adds to a bin: its squares, its weight, which sum, and the amount."""
        raise NotImplementedError

    def bound(self, node: Node, before: Array, inside: Array, whole: Array) -> float:
        """Bound the gain of every cut within an interval of keys.

        The three arrays are the totals of the rows before the interval, inside it, and in the node.
        """
        raise NotImplementedError

    def term(self, node: Node, k: int, weight: float, amount: float) -> float:
        """Bound the share of the gain that sum `k` gives, for a left side given in quanta."""
        gain = 0.0
        share = self.total[k] / self.total[0]
        for _ in range(2):
            if weight > 0:
                excess = (amount - weight * share) * node.amount_quantum
                gain += self.side_bound(
                    amount * node.amount_quantum, excess, weight * node.weight_quantum
                )
            weight = self.total[0] - weight
            amount = self.total[k] - amount
        return gain

    def accumulate(self, node: Node, sums: Array, entries: Array) -> None:
        """Add these entries' weights and amounts to `sums`."""
        weight = amount = 0
        for i in range(len(entries)):
            position = entries[i] & POSITION
            row_weight = self.weights[position] if self.rows.weighted else 1
            weight += row_weight
            if has_one_free_sum(node):
                amount += self.amounts[position]
            else:
                sums[unsigned(self.slots[position])] += row_weight
        sums[0] += weight
        sums[1] += amount
        if node.n_sums == 2:
            sums[2] += weight - amount

    def excess_scale(self, node: Node) -> float:
        """Return the square root of the curvature, for an excess in quanta."""
        raise NotImplementedError

    def quick_test(self, node: Node) -> QuickTest:
        scale = self.excess_scale(node)
        whole = float(self.total[0])
        rounding = 8 * EPSILON * (self.total[1] * scale) ** 2
        per_gain = (1 - SCAN_SLACK) / (whole * node.weight_quantum)
        return QuickTest(scale, self.total[1] / whole * scale, whole, rounding, per_gain)

    def scan(self, node: Node, entries: Array, first: int, last: int, goal: Goal) -> Cut:
        if has_one_free_sum(node):
            return self.scan_one_sum(node, entries, first, last, goal)
        return self.scan_many_sums(node, entries, first, last, goal)

    def scan_many_sums(self, node: Node, entries: Array, first: int, last: int, goal: Goal) -> Cut:
        return Cut(-math.inf, 0)  # only classes have them

    def scan_one_sum(self, node: Node, entries: Array, first: int, last: int, goal: Goal) -> Cut:
        """Scan a stride at a time, and compute a true gain only where the quick test passes."""
        best = Cut(-math.inf, 0)
        floor = goal.floor
        test = self.quick_test(node)
        weight = amount = start = signed(0)
        while start < last:
            bar = floor * test.per_gain
            stop = min(start + _STRIDE, last)
            if stop < last:
                weight_after, amount_after, may_gain = _stride(
                    self, test, entries[start:stop], weight, amount, bar
                )
                if not may_gain:
                    weight = weight_after
                    amount = amount_after
                    start = stop
                    continue
            for i in range(start, stop):
                position = entries[unsigned(i)] & POSITION
                weight += self.weights[position] if self.rows.weighted else 1
                amount += self.amounts[position]
                is_cut = (entries[unsigned(i + 1)] < TIED) & (i + 1 >= first)
                if is_cut & (squared_excess(test, weight, amount) > bar * balance(test, weight)):
                    self.left[0] = weight
                    self.left[1] = amount
                    self.left[2] = weight - amount
                    gain = self.try_cut(node, goal, floor)
                    if gain > floor:
                        best = Cut(gain, i + 1)
                        floor = gain + goal.margin
                        bar = floor * test.per_gain
            start = stop
        return best

    def try_cut(self, node: Node, goal: Goal, floor: float) -> float:
        """Return the left side's gain if it is allowed and above the floor, and else -inf."""
        if not self.may_gain(node, floor):
            return -math.inf
        sides = self.sides(node)
        return sides.gain if sides.gain > floor and allows(goal, sides) else -math.inf

    def may_gain(self, node: Node, floor: float) -> bool:
        if not self.takes_logs():
            return True
        return self.add_terms(node, boolean(True)) * (1 + BOUND_SLACK) + node.tolerance / 4 > floor

    def focus(self, node: Node, entries: Array) -> None:
        _clear(self.total, node)
        self.accumulate(node, self.total, entries)

    def clear_groups(self, node: Node, count: int) -> None:
        for group in range(count):
            _clear(self.groups[group], node)

    def add_to_group(self, node: Node, group: int, entries: Array) -> None:
        self.accumulate(node, self.groups[group], entries)

    def order_groups(self, node: Node, count: int, scores: Array) -> bool:
        """Score the groups by their means, of which the best subset is a prefix (Fisher, 1958)."""
        for group in range(count):
            scores[group] = self.groups[group, node.n_sums] / self.groups[group, 0]
        return True

    def clear_left(self, node: Node) -> None:
        _clear(self.left, node)

    def move_group(self, node: Node, group: int, sign: int) -> None:
        for k in range(node.n_sums + 1):
            self.left[k] += sign * self.groups[group, k]

    def add_terms(self, node: Node, as_bounds: bool) -> float:
        """Return the gain of the present left side, or with `as_bounds` an upper bound on it."""
        left_weight = self.left[0] * node.weight_quantum
        right_weight = (self.total[0] - self.left[0]) * node.weight_quantum
        gain = 0.0
        per_weight = 1 / (left_weight + right_weight)
        for k in range(1, node.n_sums + 1):
            left = self.left[k] * node.amount_quantum
            right = (self.total[k] - self.left[k]) * node.amount_quantum
            # In this form a mirrored cut has the very same gain.
            excess = (left * right_weight - right * left_weight) * per_weight
            if as_bounds:
                gain += self.side_bound(left, excess, left_weight)
                gain += self.side_bound(right, -excess, right_weight)
            else:
                on_left = self.side_gain(left, excess, left_weight)
                gain += on_left + self.side_gain(right, -excess, right_weight)
        return gain

    def sides(self, node: Node) -> Sides:
        left_weight = self.left[0] * node.weight_quantum
        right_weight = (self.total[0] - self.left[0]) * node.weight_quantum
        left = self.left[node.n_sums] * node.amount_quantum
        right = (self.total[node.n_sums] - self.left[node.n_sums]) * node.amount_quantum
        left = node.centre + left / left_weight
        right = node.centre + right / right_weight
        return Sides(
            self.add_terms(node, boolean(False)), left, right, min(left_weight, right_weight)
        )

    def explained(self, node: Node, count: int) -> float:
        gain = 0.0
        for group in range(count):
            weight = self.groups[group, 0]
            for k in range(1, node.n_sums + 1):
                amount = self.groups[group, k] * node.amount_quantum
                excess = amount - weight / self.total[0] * self.total[k] * node.amount_quantum
                gain += self.side_gain(amount, excess, weight * node.weight_quantum)
        return gain


@inline
def _stride(
    criterion: SumCriterion, test: QuickTest, entries: Array, weight: int, amount: int, bar: float
) -> tuple[int, int, bool]:
    """Return the weight and amount after a stride of entries, and whether a cut in it may gain.

    The quick test is made once, on the stride's greatest excess and least balance.
    """
    after = weight
    least = amount
    most = amount
    for i in range(_STRIDE):
        position = entries[i] & POSITION
        after += criterion.weights[position] if criterion.rows.weighted else 1
        amount += criterion.amounts[position]
        least, most = min(least, amount), max(most, amount)
    first = weight * test.mean
    final = after * test.mean
    excess = max(most * test.scale - min(first, final), max(first, final) - least * test.scale)
    least_balance = min(balance(test, weight), balance(test, after))
    return after, amount, excess * excess + test.rounding >= bar * least_balance


@inline
def _clear(sums: Array, node: Node) -> None:
    for k in range(node.n_sums + 1):
        sums[k] = 0


@inline
def log_term(amount: float, excess: float) -> float:
    """Return `amount * log(amount / expected)`, accurately even when the two are close."""
    if amount <= 0:
        return 0.0
    return -amount * math.log1p(max(-excess / amount, -1 + EPSILON / 2))


@inline
def deviance_bound(amount: float, excess: float) -> float:
    """Bound `log_term` less the excess from above, exactly up to the excess's third power."""
    expected = amount - excess
    if amount <= 0 or amount > _FAR * expected:
        return log_term(amount, excess) - excess
    return excess * (excess / expected) * ((amount + 2 * expected) / (4 * amount + 2 * expected))
