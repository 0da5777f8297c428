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

# The columns of a measure. The mean is the origin plus the offset.
_WEIGHT, _ORIGIN, _OFFSET, _SQUARES, _ERROR = range(5)
_AMOUNT = SUMS + 1
_CENTRING_ROWS = 4096  # about the most unweighted rows that the centring pass reads
_CENTRING_STRIDE = 7  # and the least step between them


@helper
def mean_and_squares(rows: Rows, start: int, stop: int) -> tuple[float, float, float, float]:
    """Return the weight, the mean as an origin and a small offset, and the squared error.

    The error of equal targets is exactly zero.
    """
    at = rows.at[start:stop]
    origin = rows.target[at[0]]
    offset = 0.0
    weight = 0.0
    squares = 0.0
    # The first pass only centres the second, for which some of the rows are enough.
    for stride in (1 if rows.weighted else len(at) // _CENTRING_ROWS + _CENTRING_STRIDE, signed(1)):
        origin += offset
        weight = total = squares = 0.0
        for i in range(0, len(at), stride):
            row = at[unsigned(i)]
            row_weight = rows.weight[row] if rows.weighted else 1.0
            residual = rows.target[row] - origin
            weight += row_weight
            total += row_weight * residual
            squares += row_weight * residual * residual
        offset = total / weight
        squares -= total * offset
    return weight, origin, offset, max(squares, 0.0)


@helper
def fill_quanta(rows: Rows, node: Node, amounts: Array, weights: Array) -> None:
    """Round each row's amount and weight to the node's quanta, and store them by position."""
    per_amount = 1 / node.amount_quantum
    per_weight = 1 / node.weight_quantum
    for position in range(node.start, node.stop):
        row = rows.at[position]
        row_weight = 1.0
        if rows.weighted:
            row_weight = rows.weight[row]
            weights[position] = in_quanta(row_weight, per_weight)
        amounts[position] = in_quanta(row_weight * (rows.target[row] - node.centre), per_amount)


@inline
def _end(before: Array, inside: Array, whole: Array, item: int, is_right: int) -> int:
    """Return one item of a side's totals, when the whole interval is on that side."""
    return int(whole[item] - before[item] if is_right else before[item] + inside[item])


@compiled_methods("error_about", "make_node", "needs_positive_sums")
class SquaredError(SumCriterion):
    """Squared error. Its one sum is of the targets, centred on the node's mean."""

    @classmethod
    def measure(cls, rows: Rows, nodes: Array) -> Array:
        measured = np.zeros((len(nodes), 5))
        _measure(cls.blank(rows), nodes, measured)
        return measured

    @classmethod
    def merge(cls, first: Array, second: Array) -> Array:
        merged: Array = first + second
        for node in np.flatnonzero(first[:, _WEIGHT] * second[:, _WEIGHT]):
            a = first[node]
            b = second[node]
            both = merged[node]
            difference = (b[_ORIGIN] - a[_ORIGIN]) + (b[_OFFSET] - a[_OFFSET])
            shift = difference * b[_WEIGHT] / both[_WEIGHT]
            both[_ORIGIN] = a[_ORIGIN]
            both[_OFFSET] = a[_OFFSET] + shift
            both[_SQUARES] += a[_WEIGHT] * shift * difference
            for shard, excess in ((a, -a[_WEIGHT] * shift), (b, a[_WEIGHT] * shift)):
                amount = shard[_WEIGHT] * (shard[_ORIGIN] + shard[_OFFSET])
                both[_ERROR] += cls.side_gain(None, amount, excess, shard[_WEIGHT])  # type: ignore[arg-type]
        return merged

    @classmethod
    def from_measure(
        cls, rows: Rows, measured: Array, index: int, count: int
    ) -> tuple[Node, NoSummary]:
        weight, origin, offset, squares, error = measured[index].tolist()
        node = cls.blank(rows).make_node(0, count, weight, origin + offset, squares, error)
        return node, NoSummary()

    def error_about(self, start: int, stop: int, mean: float, squares: float) -> float:
        """Return the error of these rows about their mean, given their squared deviations."""
        return squares

    def needs_positive_sums(self) -> bool:
        """Tell whether a side whose targets sum to zero is refused."""
        return False

    def make_node(
        self, start: int, stop: int, weight: float, mean: float, squares: float, error: float
    ) -> Node:
        """Return a node with these figures, and choose its tolerance and quanta."""
        spread = math.sqrt(weight) * math.sqrt(squares)
        ties = tolerance(error, EPSILON * abs(mean) * spread)
        quantum = quantum_for(weight) if self.rows.weighted else 1.0
        return Node(
            start=start, stop=stop, weight=weight, value=mean, error=error, tolerance=ties,
            centre=mean, weight_quantum=quantum, amount_quantum=quantum_for(spread),
            square_quantum=quantum_for(squares), n_sums=1,
        )  # fmt: skip

    def describe(self, start: int, stop: int) -> Node:
        weight, origin, offset, squares = mean_and_squares(self.rows, start, stop)
        mean = origin + offset
        error = self.error_about(start, stop, mean, squares)
        return self.make_node(start, stop, weight, mean, squares, error)

    def describe_totals(self, held: Node, whole: Array) -> Node:
        weight = whole[SUMS] * held.weight_quantum
        offset = whole[_AMOUNT] * held.amount_quantum / weight
        # Not from the mean, whose rounding on a large offset would swamp the squares.
        mean = held.centre + offset
        moved = (held.centre - held.value) + offset
        squares = whole[SQUARES] * held.square_quantum - weight * moved**2
        if squares * GAIN_TIE < whole[COUNT] * held.square_quantum:  # each row's was rounded up
            return self.describe(held.start, held.stop)
        error = held.error
        if error < 0:
            error = self.error_about(held.start, held.stop, mean, squares)
        return self.make_node(held.start, held.stop, weight, mean, squares, error)

    def prepare(self, start: int, stop: int, entries: Array) -> Node:
        node = self.describe(start, stop)
        fill_quanta(self.rows, node, self.amounts, self.weights)
        return node

    def contribution(self, node: Node, class_slots: Array, row: int) -> tuple[int, int, int, int]:
        target = self.rows.target[row]
        row_weight = 1.0
        quanta = 1
        if self.rows.weighted:
            row_weight = self.rows.weight[row]
            quanta = in_quanta(row_weight, 1 / node.weight_quantum)
        squares = int(row_weight * (target - node.value) ** 2 * (1 / node.square_quantum)) + 1
        amount = in_quanta(row_weight * (target - node.centre), 1 / node.amount_quantum)
        return squares, quanta, 1, amount

    def bound(self, node: Node, before: Array, inside: Array, whole: Array) -> float:
        """Take the greatest term at the corners of a parallelogram that holds every cut.

        A partial sum lies at most sqrt(weight * squares) / 2 from the line between the interval's
        edges.
        """
        positive = self.needs_positive_sums()
        start = before[_AMOUNT]
        amount = inside[_AMOUNT]
        total = whole[_AMOUNT]
        if positive and (start + amount == 0 or start == total):
            return -math.inf
        # Squares were taken about node.value. These put them and the sums on one scale.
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
            side_weight = _end(before, inside, whole, SUMS, side)
            if side_weight < whole[SUMS]:
                about_value = _end(before, inside, whole, SQUARES, side) * per_square
                excess = _end(before, inside, whole, _AMOUNT, side) - side_weight * value
                moved = (mean - value) ** 2 * side_weight
                about_mean = (about_value + moved) * (1 + BOUND_SLACK) - 2 * (mean - value) * excess
                most = min(most, scale * about_mean / (whole[SUMS] - side_weight))
        return most

    def excess_scale(self, node: Node) -> float:
        to_mean = node.amount_quantum / node.weight_quantum
        mean = node.centre + self.total[1] / self.total[0] * to_mean
        return to_mean * math.sqrt(self.curvature(mean))


class Poisson(SquaredError):
    """Poisson deviance.

    Its sums are not centred, so that a side with no counts is exactly zero and is refused.
    """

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
        quantum = quantum_for(weight) if self.rows.weighted else 1.0
        return Node(
            start=start, stop=stop, weight=weight, value=mean, error=error, tolerance=ties,
            centre=0.0, weight_quantum=quantum, amount_quantum=quantum_for(weight * mean),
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
    """Fill a row of `measured` for each node that has rows."""
    for index in range(len(nodes)):
        start, stop = nodes[index]["start"], nodes[index]["stop"]
        if start < stop:
            weight, origin, offset, squares = mean_and_squares(criterion.rows, start, stop)
            figures = measured[index]
            figures[_WEIGHT] = weight
            figures[_ORIGIN] = origin
            figures[_OFFSET] = offset
            figures[_SQUARES] = squares
            figures[_ERROR] = criterion.error_about(start, stop, origin + offset, squares)
