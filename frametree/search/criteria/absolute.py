"""Absolute error, with weighted medians from a Fenwick tree (Fenwick, 1994) over target ranks."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from frametree.encode.block import Block
from frametree.model.walk import LEFT, RIGHT
from frametree.runtime.compiled import Array, compiled_methods, helper, inline, signed, unsigned
from frametree.runtime.compiled.vectors import WIDE, add_by_side, store_wide, wide
from frametree.runtime.tolerances import EPSILON, HALF_WEIGHT_TIE
from frametree.search.criteria.bands import Bands, allocate_bands, lay_out, most_gain
from frametree.search.criteria.base import (
    POSITION,
    TIED,
    Goal,
    Node,
    Rows,
    Sides,
    allows,
    in_quanta,
    quantum_for,
    tolerance,
)
from frametree.search.criteria.group_medians import (
    AMOUNT,
    FEW_GROUPS,
    RANK,
    WEIGHT,
    GroupMedians,
    add_member,
    allocate_group_medians,
    clear_medians,
    find_medians,
    fit_about,
    fit_subset,
)
from frametree.search.criteria.two_sided import (
    WANTED,
    Cuts,
    Fit,
    Span,
    TwoSided,
    allocate_cuts,
    note_fit,
    sides_of,
)

_FEW_CUTS = 8  # these are all fitted about as fast as one
_STRIDE_SHARE = 0.1  # of the root of the rows, which is how far chance moves a lead
_FILL_SHARE = 0.15  # to insert this share of a node's rows takes as long as to start afresh


class AbsoluteArrays(NamedTuple):
    rows: Rows
    cells: Array  # by position: weight and weighted target in quanta, and the target's rank
    ranked: Array  # from the node's start: its centred targets in order
    cuts: Cuts
    # Fenwick trees of weight and amount. Slot 0 holds the totals.
    side: Array
    whole: Array
    medians: GroupMedians
    first_member: Array  # by group: its position
    next_member: Array  # by position: the next of its group, or -1
    bands: Bands


@compiled_methods("insert", "median_fit", "add_leads", inlined=True)
@compiled_methods("fill_side", "present_sides")
class AbsoluteError(AbsoluteArrays, TwoSided):
    """Absolute error about the weighted median."""

    sorts_target: ClassVar = True

    @classmethod
    def allocate(cls, rows: Rows, groups: int, threads: int) -> list[Self]:
        n = len(rows.at)
        cells = np.empty((n, 3), np.int64)
        ranked = np.empty(n)
        criteria = []
        for _ in range(threads):
            side, whole = np.empty((2, n + 1, 2), np.int64)
            criterion = cls(
                rows=rows,
                cells=cells,
                ranked=ranked,
                cuts=allocate_cuts(n),
                side=side,
                whole=whole,
                medians=allocate_group_medians(n, groups),
                first_member=np.empty(groups, np.int64),
                next_member=np.empty(n, np.int64),
                bands=allocate_bands(groups),
            )
            criteria.append(criterion)
        return criteria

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
        weight_quantum = quantum_for(weight)
        amount_quantum = quantum_for(error)
        for rank in range(stop - start):
            position = entries[rank] & POSITION
            row = rows.at[position]
            self.ranked[start + rank] = centred = rows.target[row] - median
            self.cells[position, WEIGHT] = in_quanta(rows.weight[row], 1 / weight_quantum)
            self.cells[position, AMOUNT] = in_quanta(rows.weight[row] * centred, 1 / amount_quantum)
            self.cells[position, RANK] = rank + 1
        ties = tolerance(error, EPSILON * abs(median) * weight)
        return Node(
            start=start, stop=stop, weight=weight, value=median, error=error, tolerance=ties,
            centre=median, weight_quantum=weight_quantum, amount_quantum=amount_quantum,
            square_quantum=1.0, n_sums=1,
        )  # fmt: skip

    def insert(self, node: Node, position: int, sign: int) -> None:
        """Add a row to the side's Fenwick tree, or with sign -1 remove it."""
        weight = sign * self.cells[position, WEIGHT]
        amount = sign * self.cells[position, AMOUNT]
        self.side[0, WEIGHT] += weight
        self.side[0, AMOUNT] += amount
        slot = self.cells[position, RANK]
        while slot <= node.stop - node.start:
            self.side[unsigned(slot), WEIGHT] += weight
            self.side[unsigned(slot), AMOUNT] += amount
            slot += slot & -slot

    def median_fit(self, node: Node, other: bool) -> Fit:
        """Return the error, lower median and weight of the side, or of the `other` rows."""
        n = node.stop - node.start
        total_weight, total_amount = _sums(self.side, self.whole, 0, other)
        step = 1
        while 2 * step <= n:
            step *= 2
        below = weight = amount = 0
        while step:
            slot = min(below + step, n)
            more_weight, more_amount = _sums(self.side, self.whole, slot, other)
            # All ones if the step stays below the median, and else zero, to avoid a branch.
            taken = -signed((below + step <= n) & (2 * (weight + more_weight) < total_weight))
            below += step & taken
            weight += more_weight & taken
            amount += more_amount & taken
            step >>= 1
        median = self.ranked[node.start + below]
        return fit_about(node, median, (total_weight, total_amount), (weight, amount))

    def first_stride(self, rows: int) -> tuple[int, bool]:
        return (64 if rows > 4096 else 8 if rows > 32 else 1), True

    def fill_side(self, node: Node, entries: Array) -> None:
        """Make these rows the side, in time that grows only as the node's rows do."""
        side = self.side
        n = node.stop - node.start
        for slot in range(n + 1):
            side[slot, WEIGHT] = side[slot, AMOUNT] = 0
        weight = amount = 0
        for i in range(len(entries)):
            cell = self.cells[entries[i] & POSITION]
            leaf = side[unsigned(cell[RANK])]
            leaf[WEIGHT], leaf[AMOUNT] = cell[WEIGHT], cell[AMOUNT]
            weight = weight + cell[WEIGHT]
            amount = amount + cell[AMOUNT]
        side[0, WEIGHT] = weight
        side[0, AMOUNT] = amount
        step = 1
        while step <= n // 2:
            for slot in range(2 * step, n + 1, 2 * step):
                side[unsigned(slot), WEIGHT] += side[unsigned(slot - step), WEIGHT]
                side[unsigned(slot), AMOUNT] += side[unsigned(slot - step), AMOUNT]
            step *= 2

    def add_leads(self, node: Node, leads: Any, entry: int) -> Any:
        """Return the bands' leads once this entry has joined their rows."""
        cell = self.cells[entry & POSITION]
        weight = cell[WEIGHT] * node.weight_quantum
        return add_by_side(leads, self.bands.edges, float(cell[RANK] - 1), weight)

    def narrow(self, node: Node, entries: Array, first: int, last: int, goal: Goal) -> Span:
        """Keep the strides whose bound from the bands beats the floor.

        A cut in the stride with the highest bound is fitted first, to raise the floor.
        """
        bands = self.bands
        bounds = self.cuts.bounds
        stride = 1 + int(math.sqrt(len(entries)) * _STRIDE_SHARE)
        leads = wide(bands.none)
        peak = 0
        highest = -math.inf
        for start in range(0, last, stride):
            cut = undecided = 0
            for i in range(start, min(start + stride, last)):
                entry = entries[unsigned(i)]
                leads = self.add_leads(node, leads, entry)
                undecided += self.cells[entry & POSITION, WEIGHT] * (i > start)
                cut = i + 1 if entries[unsigned(i + 1)] < TIED else cut
            bound = -math.inf
            if cut >= first:
                bound = most_gain(bands, node, leads, undecided * node.weight_quantum)
            bounds[unsigned(start)] = bound
            if bound > highest:
                peak = cut
                highest = bound
        floor = goal.floor
        if highest > floor and last - first > _FEW_CUTS and not goal.final:
            self.fill_side(node, entries[:peak])
            sides = self.present_sides(node)
            floor = max(floor, sides.gain - 2 * node.tolerance) if allows(goal, sides) else floor
        if highest <= floor:
            return first, first - 1
        low, high = 0, (last - 1) // stride * stride
        while bounds[low] <= floor:
            low += stride
        while bounds[high] <= floor:
            high -= stride
        return max(first, low + 1), min(last, high + stride)

    def fit_wanted(self, node: Node, entries: Array, first: int, last: int) -> None:
        """Fit both sides in one pass, since integer sums give the right exactly by subtraction."""
        done = 0
        for cut in range(first, last + 1):
            if self.cuts.state[cut] == WANTED:
                if not done or cut - done > _FILL_SHARE * len(entries) + _FEW_CUTS:
                    self.fill_side(node, entries[:cut])
                    done = cut
                for i in range(done, cut):
                    self.insert(node, entries[i] & POSITION, 1)
                note_fit(self.cuts.fits[cut, LEFT], self.median_fit(node, False))
                note_fit(self.cuts.fits[cut, RIGHT], self.median_fit(node, True))
                done = cut

    def fit_side(self, node: Node) -> Fit:
        return self.median_fit(node, False)

    def focus(self, node: Node, entries: Array) -> None:
        self.fill_side(node, entries)
        self.cuts.whole_error[0] = self.fit_side(node)[0]
        for slot in range(node.stop - node.start + 1):
            self.whole[slot, WEIGHT] = self.side[slot, WEIGHT]
            self.whole[slot, AMOUNT] = self.side[slot, AMOUNT]
        bands = self.bands
        ranked = self.ranked[node.start : node.stop]
        lay_out(bands, ranked)
        leads = wide(bands.none)
        for i in range(len(entries)):
            leads = self.add_leads(node, leads, entries[i])
        store_wide(leads, bands.whole)

    def clear_groups(self, node: Node, count: int) -> None:
        clear_medians(self.medians, node, count)
        for group in range(count):
            self.first_member[group] = -1
            store_wide(wide(self.bands.none), self.bands.groups[group])

    def add_to_group(self, node: Node, group: int, entries: Array) -> None:
        leads = wide(self.bands.groups[group])
        for i in range(len(entries)):
            position = entries[i] & POSITION
            add_member(self.medians, self.cells, group, position)
            self.next_member[position] = self.first_member[group]
            self.first_member[group] = position
            leads = self.add_leads(node, leads, entries[i])
        store_wide(leads, self.bands.groups[group])

    def order_groups(self, node: Node, count: int, scores: Array) -> bool:
        """Score the groups by their medians."""
        find_medians(self.medians, node, self.cells, self.ranked, scores)
        return False

    def clear_left(self, node: Node) -> None:
        count = self.medians.n_groups[0]
        for group in range(count):
            self.medians.is_left[group] = 0
        for slot in range(0 if count <= FEW_GROUPS else node.stop - node.start + 1):
            self.side[slot, WEIGHT] = self.side[slot, AMOUNT] = 0
        store_wide(wide(self.bands.none), self.bands.left)

    def move_group(self, node: Node, group: int, sign: int) -> None:
        """Mark the group's side. Of many groups, each moves once, and joins the Fenwick tree."""
        for band in range(WIDE):
            self.bands.left[band] += sign * self.bands.groups[group, band]
        self.medians.is_left[group] += sign
        position = -1 if self.medians.n_groups[0] <= FEW_GROUPS else self.first_member[group]
        while position >= 0:
            self.insert(node, position, sign)
            position = self.next_member[position]

    def may_gain(self, node: Node, floor: float) -> bool:
        return most_gain(self.bands, node, wide(self.bands.left), 0.0) > floor

    def sides(self, node: Node) -> Sides:
        if self.medians.n_groups[0] > FEW_GROUPS:
            return self.present_sides(node)
        left = fit_subset(self.medians, node, self.cells, self.ranked, signed(1))
        right = fit_subset(self.medians, node, self.cells, self.ranked, signed(0))
        return sides_of(self.cuts.whole_error[0], left, right)

    def present_sides(self, node: Node) -> Sides:
        """Evaluate the split that the Fenwick tree now holds."""
        return sides_of(self.cuts.whole_error[0], self.fit_side(node), self.median_fit(node, True))

    def explained(self, node: Node, count: int) -> float:
        error = self.cuts.whole_error[0]
        for group in range(count):
            error -= self.medians.errors[group]
        return float(error)


@inline
def _sums(side: Array, whole: Array, slot: int, other: bool) -> tuple[int, int]:
    """Return the weight and amount in a slot of the side's tree, or of the `other` rows'."""
    if other:
        weight = whole[slot, WEIGHT] - side[slot, WEIGHT]
        amount = whole[slot, AMOUNT] - side[slot, AMOUNT]
        return weight, amount
    return side[slot, WEIGHT], side[slot, AMOUNT]


@helper
def _weighted_median(rows: Rows, entries: Array) -> tuple[float, float]:
    """Return the total weight and the median, which is midway if two values halve the weight."""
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
