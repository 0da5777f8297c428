"""Gini impurity and entropy."""

import math
from typing import Any

import numpy as np

from frametree.model.shape import Shape
from frametree.runtime.compiled import (
    Array,
    compiled_methods,
    helper,
    inline,
    kernel_taking,
    unsigned,
)
from frametree.runtime.tolerances import EPSILON
from frametree.search.criteria.base import POSITION, Node, Rows, in_units, tolerance, unit_for
from frametree.search.criteria.sums import SUMS, SumCriterion, log_term

_BITS = 1 / math.log(2)
_POWER_ITERATIONS = 12


@compiled_methods("impurity", inlined=True)
@compiled_methods("describe_amounts")
class Gini(SumCriterion):
    @classmethod
    def summarise(cls, rows: Rows, nodes: Array) -> Array:
        amounts = np.zeros((len(nodes), len(rows.priors)))
        _weigh_classes(rows, nodes, amounts)
        return amounts

    @classmethod
    def roll_up(cls, shape: Shape, summary: Array) -> Array:
        return shape.sum_up(summary)

    @classmethod
    def from_measure(cls, rows: Rows, measured: Array, count: int) -> tuple[Node, Array]:
        altered = (measured * rows.priors)[measured > 0].tolist()
        total, blank = sum(altered), cls.blank(rows)
        error = sum(blank.impurity(amount, total) for amount in altered)
        unit = unit_for(total) if rows.weighted else 1.0
        return _class_node(0, count, float(measured.sum()), error, unit, len(altered)), measured

    def impurity(self, amount: float, weight: float) -> float:
        return amount * ((weight - amount) / weight)

    def describe(self, start: int, stop: int) -> Node:
        rows, amounts = self.rows, self.work[0]
        n_classes = len(rows.priors)
        for k in range(n_classes):
            amounts[k] = 0
        for position in range(start, stop):
            row = rows.at[position]
            amounts[int(rows.target[row])] += rows.weight[row] if rows.weighted else 1.0
        return self.describe_amounts(start, stop)

    def describe_tally(self, units: Node, whole: Array) -> Node:
        priors = self.rows.priors
        if units.n_sums < len(priors):  # a tally does not say which classes it has
            return self.describe(units.start, units.stop)
        for k in range(len(priors)):
            self.work[0, k] = whole[SUMS + 1 + k] * units.amount_unit / priors[k]
        return self.describe_amounts(units.start, units.stop)

    def describe_amounts(self, start: int, stop: int) -> Node:
        """From each class's weight, which is in the first row of `work`."""
        rows, amounts, n_classes = self.rows, self.work[0], len(self.rows.priors)
        # Only the classes that are present get a sum, so small nodes do not pay for many classes.
        weight = altered = error = 0.0
        width = 0
        for k in range(n_classes):
            weight += amounts[k]
            altered += amounts[k] * rows.priors[k]
            width += amounts[k] > 0
            self.class_slots[k] = width
        for k in range(n_classes):
            if amounts[k] > 0:
                error += self.impurity(amounts[k] * rows.priors[k], altered)
        unit = unit_for(altered) if rows.weighted else 1.0
        return _class_node(start, stop, weight, error, unit, width)

    def prepare(self, start: int, stop: int, entries: Array) -> Node:
        rows, node = self.rows, self.describe(start, stop)
        per_unit = 1 / node.weight_unit
        for position in range(start, stop):
            row = rows.at[position]
            k = int(rows.target[row])
            self.slots[position] = self.class_slots[k]
            if rows.weighted:
                self.units[position] = in_units(rows.weight[row] * rows.priors[k], per_unit)
        return node

    def contribution(self, node: Node, class_slots: Array, row: int) -> tuple[int, int, int, int]:
        k, units = int(self.rows.target[row]), 1
        if self.rows.weighted:
            units = in_units(self.rows.weight[row] * self.rows.priors[k], 1 / node.weight_unit)
        return 0, units, class_slots[k], units

    def bound(self, node: Node, before: Array, inside: Array, whole: Array) -> float:
        """Each class's term is greatest with all or none of the class, and of the other rows.

        Bounding the terms apart takes four corners a class, where the joint box has 2^classes.
        """
        gain = 0.0
        for k in range(1, node.n_sums + 1):
            most = 0.0
            for corner in range(4):
                own = inside[SUMS + k] * (corner & 1)
                weight = before[SUMS] + own + (inside[SUMS] - inside[SUMS + k]) * (corner >> 1)
                most = max(most, self.term(node, k, float(weight), float(before[SUMS + k] + own)))
            gain += most
        return gain

    def accumulate(self, sums: Array, entries: Array) -> None:
        weight = 0
        for i in range(len(entries)):
            position = entries[i] & POSITION
            units = self.units[position] if self.rows.weighted else 1
            weight += units
            sums[unsigned(self.slots[position])] += units
        sums[0] += weight

    # The scan bounds the gain by sum(curvature * (amount - share * weight)²), which it keeps
    # in three running parts so that a row costs the same for any number of classes.

    def begin(self, node: Node) -> Any:
        whole = float(self.total[0])
        share_squares = 0.0
        for k in range(1, node.n_sums + 1):
            share = self.total[k] / whole
            curvature = self.curvature(share) if share > 0 else 0.0
            self.left[k], self.work[0, k], self.work[1, k] = 0, curvature, 2 * curvature * share
            share_squares += curvature * share * share
        rounding = 8 * EPSILON * (node.stop - node.start + 16) * whole * whole
        return 0, rounding, 0.0, share_squares, whole

    def push(self, state: Any, position: int) -> Any:
        weight, squares, cross, share_squares, whole = state
        k = unsigned(self.slots[position])
        units = self.units[position] if self.rows.weighted else 1
        before = self.left[k]
        self.left[k] = before + units
        squares += self.work[0, k] * units * (2 * before + units)
        return weight + units, squares, cross + self.work[1, k] * units, share_squares, whole

    def may_gain(self, state: Any, bar: float) -> bool:
        weight, squares, cross, share_squares, whole = state
        return bool(squares > weight * (bar * (whole - weight) + cross - weight * share_squares))

    def publish(self, state: Any) -> None:
        self.left[0] = state[0]

    def order_groups(self, node: Node, count: int, scores: Array) -> bool:
        """By the first principal component of the groups' class shares."""
        axis, turned = self.work[0], self.work[1]
        for k in range(1, node.n_sums + 1):
            axis[k] = 1 / k
        if node.n_sums == 2:
            axis[2] = 0
        for _ in range(1 if node.n_sums == 2 else _POWER_ITERATIONS):
            _power_step(self.groups, self.total, node.n_sums, axis, turned, scores[:count])
        return node.n_sums == 2


@kernel_taking(lambda rows, nodes, amounts: 2 * len(rows.at))
def _weigh_classes(rows: Rows, nodes: Array, amounts: Array) -> None:
    for index in range(len(nodes)):
        if not nodes[index]["n_tests"]:
            for position in range(nodes[index]["start"], nodes[index]["stop"]):
                row = rows.at[position]
                amounts[index, int(rows.target[row])] += rows.weight[row] if rows.weighted else 1.0


@helper
def _class_node(start: int, stop: int, weight: float, error: float, unit: float, sums: int) -> Node:
    return Node(
        start=start, stop=stop, weight=weight, value=0.0, error=error,
        tolerance=tolerance(error, 0.0), centre=0.0, weight_unit=unit, amount_unit=unit,
        square_unit=1.0, n_sums=sums,
    )  # fmt: skip


@helper
def _power_step(
    groups: Array, total: Array, width: int, axis: Array, turned: Array, scores: Array
) -> None:
    """Score the groups along the axis, and turn the axis toward the direction of most spread."""
    for k in range(1, width + 1):
        turned[k] = 0
    for group in range(len(scores)):
        score = 0.0
        for k in range(1, width + 1):
            score += axis[k] * (groups[group, k] / groups[group, 0] - total[k] / total[0])
        scores[group] = score
        for k in range(1, width + 1):
            turned[k] += score * (groups[group, k] - total[k] / total[0] * groups[group, 0])
    largest = 1e-300
    for k in range(1, width + 1):
        largest = max(largest, abs(turned[k]))
    for k in range(1, width + 1):
        axis[k] = turned[k] / largest


@inline
def _split_information(part: int, whole: int) -> float:
    """`whole` times the entropy, in nats, of dividing it so."""
    if part == 0 or part == whole:
        return 0.0
    return part * math.log(whole / part) + (whole - part) * math.log(whole / (whole - part))


class Entropy(Gini):
    """In bits."""

    def impurity(self, amount: float, weight: float) -> float:
        return _BITS * amount * math.log(weight / amount)

    def side_gain(self, amount: float, excess: float, weight: float) -> float:
        return _BITS * (log_term(amount, excess) - excess)

    def curvature(self, mean: float) -> float:
        return _BITS / mean

    def falls_short(self, node: Node, moved: Array, is_first: bool, floor: float) -> bool:
        """Only the classes that moved have new terms, so many classes cost no more than a few."""
        if node.n_sums <= 2:
            return False
        terms, left, total = self.work[2], self.left, self.total
        is_afresh = is_first or len(moved) >= node.n_sums
        if is_afresh:
            for k in range(node.n_sums + 1):
                terms[k] = 0.0
        for i in range(node.n_sums if is_afresh else len(moved)):
            k = i + 1 if is_afresh else self.slots[moved[i] & POSITION]
            term = _split_information(left[k], total[k])
            terms[0] += term - terms[k]
            terms[k] = term
        gain = _split_information(left[0], total[0]) - terms[0]
        rounding = 8 * EPSILON * (node.stop - node.start + 16) * total[0]
        return bool(_BITS * (gain + rounding) * node.amount_unit <= floor)

    def chance(self, node: Node) -> float:
        return _BITS / 2 * math.sqrt(node.n_sums - 1) * node.weight / node.error
