"""Squared error and Poisson deviance."""

import math
from typing import ClassVar

import numpy as np

from frametree.model.summaries import NoSummary
from frametree.runtime.compiled import (
    Array,
    compiled_methods,
    helper,
    inline,
    kernel,
    signed,
    unsigned,
)
from frametree.runtime.tolerances import BOUND_SLACK, EPSILON, GAIN_TIE
from frametree.search.criteria.base import Node, Rows, in_quanta, quantum_for, tolerance
from frametree.search.criteria.sums import (
    COUNT,
    SQUARES,
    SUMS,
    SumCriterion,
    deviance_bound,
    log_term,
)

_WEIGHT, _ORIGIN, _OFFSET, _SQUARES, _ERROR = range(5)
_AMOUNT = SUMS + 1
_CENTRING_ROWS, _CENTRING_STRIDE = 4096, 7


@helper
def mean_and_squares(rows: Rows, start: int, stop: int) -> tuple[float, float, float, float]:
    """Weight, the mean as an origin and a small offset, and the squared error.

    The error of equal targets is exactly zero.
    """
    at = rows.at[start:stop]
    origin, offset, weight, squares = rows.target[at[0]], 0.0, 0.0, 0.0
    # The first pass only centres the second, for which some of the rows are enough.
    for stride in (1 if rows.weighted else len(at) // _CENTRING_ROWS + _CENTRING_STRIDE, signed(1)):
        origin += offset
        weight = total = squares = 0.0
        for i in range(0, len(at), stride):
            row = at[unsigned(i)]
            share = rows.weight[row] if rows.weighted else 1.0
            residual = rows.target[row] - origin
            weight += share
            total += share * residual
            squares += share * residual * residual
        offset = total / weight
        squares -= total * offset
    return weight, origin, offset, max(squares, 0.0)


@helper
def fill_quanta(rows: Rows, node: Node, amounts: Array, units: Array) -> None:
    per_amount, per_weight = 1 / node.amount_quantum, 1 / node.weight_quantum
    for position in range(node.start, node.stop):
        row = rows.at[position]
        share = 1.0
        if rows.weighted:
            share = rows.weight[row]
            units[position] = in_quanta(share, per_weight)
        amounts[position] = in_quanta(share * (rows.target[row] - node.centre), per_amount)


@inline
def _end(before: Array, inside: Array, whole: Array, item: int, is_right: int) -> int:
    """One item of a side's tally, when the whole interval is on that side."""
    return int(whole[item] - before[item] if is_right else before[item] + inside[item])


@compiled_methods("error_about", "make_node", "needs_positive_sums")
class SquaredError(SumCriterion):
    @classmethod
    def measure(cls, rows: Rows, nodes: Array) -> Array:
        measured = np.zeros((len(nodes), 5))
        _measure(cls.blank(rows), nodes, measured)
        return measured

    @classmethod
    def merge(cls, first: Array, second: Array) -> Array:
        merged: Array = first + second
        for node in np.flatnonzero(first[:, _WEIGHT] * second[:, _WEIGHT]):
            a, b, both = first[node], second[node], merged[node]
            step = (b[_ORIGIN] - a[_ORIGIN]) + (b[_OFFSET] - a[_OFFSET])
            shift = step * b[_WEIGHT] / both[_WEIGHT]
            both[_ORIGIN], both[_OFFSET] = a[_ORIGIN], a[_OFFSET] + shift
            both[_SQUARES] += a[_WEIGHT] * shift * step
            for part, excess in ((a, -a[_WEIGHT] * shift), (b, a[_WEIGHT] * shift)):
                amount = part[_WEIGHT] * (part[_ORIGIN] + part[_OFFSET])
                both[_ERROR] += cls.side_gain(None, amount, excess, part[_WEIGHT])  # type: ignore[arg-type]
        return merged

    @classmethod
    def from_measure(
        cls, rows: Rows, measured: Array, index: int, count: int
    ) -> tuple[Node, NoSummary]:
        weight, origin, offset, squares, error = measured[index].tolist()
        node = cls.blank(rows).make_node(0, count, weight, origin + offset, squares, error)
        return node, NoSummary()

    def error_about(self, start: int, stop: int, mean: float, squares: float) -> float:
        return squares

    def needs_positive_sums(self) -> bool:
        return False

    def make_node(
        self, start: int, stop: int, weight: float, mean: float, squares: float, error: float
    ) -> Node:
        spread = math.sqrt(weight) * math.sqrt(squares)
        ties = tolerance(error, EPSILON * abs(mean) * spread)
        unit = quantum_for(weight) if self.rows.weighted else 1.0
        return Node(
            start=start, stop=stop, weight=weight, value=mean, error=error, tolerance=ties,
            centre=mean, weight_quantum=unit, amount_quantum=quantum_for(spread),
            square_quantum=quantum_for(squares), n_sums=1,
        )  # fmt: skip

    def describe(self, start: int, stop: int) -> Node:
        weight, origin, offset, squares = mean_and_squares(self.rows, start, stop)
        mean = origin + offset
        error = self.error_about(start, stop, mean, squares)
        return self.make_node(start, stop, weight, mean, squares, error)

    def describe_totals(self, units: Node, whole: Array) -> Node:
        weight = whole[SUMS] * units.weight_quantum
        offset = whole[_AMOUNT] * units.amount_quantum / weight
        # Not from the mean, whose rounding on a large offset would swamp the squares.
        mean, moved = units.centre + offset, (units.centre - units.value) + offset
        squares = whole[SQUARES] * units.square_quantum - weight * moved**2
        if squares * GAIN_TIE < whole[COUNT] * units.square_quantum:  # each row's was rounded up
            return self.describe(units.start, units.stop)
        error = units.error
        if error < 0:
            error = self.error_about(units.start, units.stop, mean, squares)
        return self.make_node(units.start, units.stop, weight, mean, squares, error)

    def prepare(self, start: int, stop: int, entries: Array) -> Node:
        node = self.describe(start, stop)
        fill_quanta(self.rows, node, self.amounts, self.weights)
        return node

    def contribution(self, node: Node, class_slots: Array, row: int) -> tuple[int, int, int, int]:
        target, share, units = self.rows.target[row], 1.0, 1
        if self.rows.weighted:
            share = self.rows.weight[row]
            units = in_quanta(share, 1 / node.weight_quantum)
        squares = int(share * (target - node.value) ** 2 * (1 / node.square_quantum)) + 1
        amount = in_quanta(share * (target - node.centre), 1 / node.amount_quantum)
        return squares, units, 1, amount

    def bound(self, node: Node, before: Array, inside: Array, whole: Array) -> float:
        """A partial sum lies at most sqrt(weight * squares) / 2 from the edges' line."""
        positive = self.needs_positive_sums()
        start, amount, total = before[_AMOUNT], inside[_AMOUNT], whole[_AMOUNT]
        if positive and (start + amount == 0 or start == total):
            return -math.inf
        # Squares were taken about node.value. These put them and the sums in the same units.
        value = (node.value - node.centre) * (node.weight_quantum / node.amount_quantum)
        per_square = (
            node.square_quantum / node.amount_quantum * (node.weight_quantum / node.amount_quantum)
        )
        weight = float(inside[SUMS])
        squares = (
            inside[SQUARES] * per_square * (1 + BOUND_SLACK)
            - (amount - weight * value) ** 2 / weight
        )
        deviation = math.sqrt(weight * max(squares, 0.0)) / 2 + inside[COUNT]
        most = 0.0
        for corner in range(4):
            left = before[SUMS] + inside[SUMS] * (corner >> 1)
            reached = start + amount * (corner >> 1) + (deviation if corner & 1 else -deviation)
            if min(left, whole[SUMS] - left) <= 0 or (
                positive and min(reached, total - reached) < 0
            ):
                most = math.inf
            else:
                most = max(most, self.term(node, 1, float(left), reached))
        # That fails at the ends, where instead a side gains no more than its own squares allow.
        mean = total / whole[SUMS]
        scale = self.curvature(node.centre + mean * (node.amount_quantum / node.weight_quantum))
        scale *= node.square_quantum / per_square * whole[SUMS]
        for side in range(2):
            own = _end(before, inside, whole, SUMS, side)
            if own < whole[SUMS]:
                about_value = _end(before, inside, whole, SQUARES, side) * per_square
                excess = _end(before, inside, whole, _AMOUNT, side) - own * value
                moved = (mean - value) ** 2 * own
                about_mean = (about_value + moved) * (1 + BOUND_SLACK) - 2 * (mean - value) * excess
                most = min(most, scale * about_mean / (whole[SUMS] - own))
        return most

    def excess_scale(self, node: Node) -> float:
        to_mean = node.amount_quantum / node.weight_quantum
        mean = node.centre + self.total[1] / self.total[0] * to_mean
        return to_mean * math.sqrt(self.curvature(mean))


class Poisson(SquaredError):
    """Its sums are not centred, so that a side with no counts is exactly zero and is refused."""

    lowest_value: ClassVar = 1e-300

    def error_about(self, start: int, stop: int, mean: float, squares: float) -> float:
        deviance = 0.0
        for position in range(start, stop if squares > 0 else start):
            row = self.rows.at[position]
            target = self.rows.target[row]
            deviance += self.rows.weight[row] * self.side_gain(target, target - mean, 1.0)
        return max(deviance, 0.0)

    def needs_positive_sums(self) -> bool:
        return True

    def make_node(
        self, start: int, stop: int, weight: float, mean: float, squares: float, error: float
    ) -> Node:
        ties = tolerance(error, EPSILON * math.sqrt(weight) * math.sqrt(squares))
        unit = quantum_for(weight) if self.rows.weighted else 1.0
        return Node(
            start=start, stop=stop, weight=weight, value=mean, error=error, tolerance=ties,
            centre=0.0, weight_quantum=unit, amount_quantum=quantum_for(weight * mean),
            square_quantum=quantum_for(squares), n_sums=1,
        )  # fmt: skip

    def side_gain(self, amount: float, excess: float, weight: float) -> float:
        return 2 * (log_term(amount, excess) - excess)

    def takes_logs(self) -> bool:
        return True

    def side_bound(self, amount: float, excess: float, weight: float) -> float:
        return 2 * deviance_bound(amount, excess)

    def curvature(self, mean: float) -> float:
        return 2 / mean


@kernel
def _measure(criterion: SquaredError, nodes: Array, measured: Array) -> None:
    for index in range(len(nodes)):
        start, stop = nodes[index]["start"], nodes[index]["stop"]
        if start < stop:
            weight, origin, offset, squares = mean_and_squares(criterion.rows, start, stop)
            found = measured[index]
            found[_WEIGHT], found[_ORIGIN], found[_OFFSET] = weight, origin, offset
            found[_SQUARES] = squares
            found[_ERROR] = criterion.error_about(start, stop, origin + offset, squares)
