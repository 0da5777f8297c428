"""Absolute error, with weighted medians from a Fenwick tree over the node's target ranks."""

from typing import ClassVar, NamedTuple, Self

import numpy as np

from frametree.encode.batch import Block
from frametree.model.walk import LEFT, RIGHT
from frametree.runtime.compiled import Array, compiled_methods, helper, inline, signed, unsigned
from frametree.runtime.tolerances import EPSILON, HALF_WEIGHT_TIE
from frametree.search.criteria.base import (
    POSITION,
    Node,
    Rows,
    Sides,
    in_units,
    tolerance,
    unit_for,
)
from frametree.search.criteria.two_sided import (
    WANTED,
    Cuts,
    Fit,
    TwoSided,
    allocate_cuts,
    note_fit,
    sides_of,
)

_WEIGHT, _AMOUNT, _RANK = range(3)
_ERROR, _FIRST_MEMBER = range(2)


class AbsoluteArrays(NamedTuple):
    rows: Rows
    cells: Array  # by position: weight and weighted target in units, and the target's rank
    ranked: Array  # from the node's start: its centred targets in order
    cuts: Cuts
    # Fenwick trees of weight and amount. Slot 0 holds the totals.
    side: Array
    whole: Array
    groups: Array  # each one's error in units, and the position of its first member
    next_member: Array


@compiled_methods("insert", "median_fit", inlined=True)
class AbsoluteError(AbsoluteArrays, TwoSided):
    sorts_target: ClassVar = True
    streams: ClassVar = False

    @classmethod
    def allocate(cls, rows: Rows, groups: int, threads: int) -> list[Self]:
        n = len(rows.at)
        shared = rows, np.empty((n, 3), np.int64), np.empty(n)

        def own() -> tuple[Array, Array, Array, Array]:
            side, whole = np.empty((2, n + 1, 2), np.int64)
            return side, whole, np.empty((groups, 2), np.int64), np.empty(n, np.int64)

        return [cls(*shared, allocate_cuts(n), *own()) for _ in range(threads)]

    @classmethod
    def cost(cls, block: Block) -> int:
        return 20

    def prepare(self, start: int, stop: int, entries: Array) -> Node:
        rows = self.rows
        weight, median = _weighted_median(rows, entries)
        error = 0.0
        for position in range(start, stop):
            row = rows.at[position]
            error += rows.weight[row] * abs(rows.target[row] - median)
        weight_unit, amount_unit = unit_for(weight), unit_for(error)
        for rank in range(stop - start):
            position = entries[rank] & POSITION
            row = rows.at[position]
            self.ranked[start + rank] = centred = rows.target[row] - median
            self.cells[position, _WEIGHT] = in_units(rows.weight[row], 1 / weight_unit)
            self.cells[position, _AMOUNT] = in_units(rows.weight[row] * centred, 1 / amount_unit)
            self.cells[position, _RANK] = rank + 1
        ties = tolerance(error, EPSILON * abs(median) * weight)
        return Node(
            start=start, stop=stop, weight=weight, value=median, error=error, tolerance=ties,
            centre=median, weight_unit=weight_unit, amount_unit=amount_unit, square_unit=1.0,
            n_sums=1,
        )  # fmt: skip

    def insert(self, node: Node, position: int, sign: int) -> None:
        weight, amount = sign * self.cells[position, _WEIGHT], sign * self.cells[position, _AMOUNT]
        self.side[0, _WEIGHT] += weight
        self.side[0, _AMOUNT] += amount
        slot = self.cells[position, _RANK]
        while slot <= node.stop - node.start:
            self.side[unsigned(slot), _WEIGHT] += weight
            self.side[unsigned(slot), _AMOUNT] += amount
            slot += slot & -slot

    def median_fit(self, node: Node, other: bool) -> Fit:
        """The error, lower median and weight of the side, or of the other rows."""
        n = node.stop - node.start
        total_weight, total_amount = _sums(self.side, self.whole, 0, other)
        step = 1
        while 2 * step <= n:
            step *= 2
        below = weight = amount = 0
        while step:
            slot = min(below + step, n)
            more_weight, more_amount = _sums(self.side, self.whole, slot, other)
            taken = -signed((below + step <= n) & (2 * (weight + more_weight) < total_weight))
            below += step & taken
            weight += more_weight & taken
            amount += more_amount & taken
            step >>= 1
        median = self.ranked[node.start + below]
        error = (total_amount - 2 * amount) * node.amount_unit
        error += median * (2 * weight - total_weight) * node.weight_unit
        return error, node.centre + median, total_weight * node.weight_unit

    def first_stride(self, rows: int) -> tuple[int, bool]:
        return (8 if rows > 32 else 1), True

    def fit_wanted(self, node: Node, entries: Array) -> None:
        """In one pass, since whole-number sums give the right side exactly by subtraction."""
        self.clear_left(node)
        for cut in range(1, len(entries)):
            self.insert(node, entries[cut - 1] & POSITION, 1)
            if self.cuts.state[cut] == WANTED:
                note_fit(self.cuts.fits[cut, LEFT], self.median_fit(node, False))
                note_fit(self.cuts.fits[cut, RIGHT], self.median_fit(node, True))

    def extend_side(self, node: Node, entries: Array) -> None:
        for i in range(len(entries)):
            self.insert(node, entries[i] & POSITION, 1)

    def fit_side(self, node: Node) -> Fit:
        return self.median_fit(node, False)

    def focus(self, node: Node, entries: Array) -> None:
        self.clear_left(node)
        self.extend_side(node, entries)
        self.cuts.whole_error[0] = self.fit_side(node)[0]
        for slot in range(node.stop - node.start + 1):
            self.whole[slot, _WEIGHT] = self.side[slot, _WEIGHT]
            self.whole[slot, _AMOUNT] = self.side[slot, _AMOUNT]

    def clear_groups(self, node: Node, count: int) -> None:
        for group in range(count):
            self.groups[group, _FIRST_MEMBER] = -1

    def add_to_group(self, node: Node, group: int, entries: Array) -> None:
        for i in range(len(entries)):
            position = entries[i] & POSITION
            self.next_member[position] = self.groups[group, _FIRST_MEMBER]
            self.groups[group, _FIRST_MEMBER] = position

    def order_groups(self, node: Node, count: int, scores: Array) -> bool:
        """By median. Each group's error is kept for `explained`."""
        self.clear_left(node)
        for group in range(count):
            self.move_group(node, group, 1)
            error, scores[group], _ = self.fit_side(node)
            self.groups[group, _ERROR] = int(error / node.amount_unit)
            self.move_group(node, group, -1)
        return False

    def clear_left(self, node: Node) -> None:
        for slot in range(node.stop - node.start + 1):
            self.side[slot, _WEIGHT] = self.side[slot, _AMOUNT] = 0

    def move_group(self, node: Node, group: int, sign: int) -> None:
        position = self.groups[group, _FIRST_MEMBER]
        while position >= 0:
            self.insert(node, position, sign)
            position = self.next_member[position]

    def sides(self, node: Node) -> Sides:
        return sides_of(self.cuts.whole_error[0], self.fit_side(node), self.median_fit(node, True))

    def explained(self, node: Node, count: int) -> float:
        error = self.cuts.whole_error[0]
        for group in range(count):
            error -= self.groups[group, _ERROR] * node.amount_unit
        return float(error)


@inline
def _sums(side: Array, whole: Array, slot: int, other: bool) -> tuple[int, int]:
    if other:
        return whole[slot, _WEIGHT] - side[slot, _WEIGHT], whole[slot, _AMOUNT] - side[
            slot, _AMOUNT
        ]
    return side[slot, _WEIGHT], side[slot, _AMOUNT]


@helper
def _weighted_median(rows: Rows, entries: Array) -> tuple[float, float]:
    """Total weight, and the median: midway between two values where they halve the weight."""
    weight = below = low = high = 0.0
    for i in range(len(entries)):
        weight += rows.weight[rows.at[entries[i] & POSITION]]
    for i in range(len(entries)):
        row = rows.at[entries[i] & POSITION]
        if below < weight * (0.5 - HALF_WEIGHT_TIE):
            low = rows.target[row]
        if below <= weight * (0.5 + HALF_WEIGHT_TIE):
            high = rows.target[row]
        below += rows.weight[row]
    return weight, low + (high - low) / 2
