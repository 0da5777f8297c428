"""Gini impurity and entropy (Breiman, Friedman, Olshen and Stone, 1984)."""

import math

import numpy as np

from frametree.model.shape import Shape
from frametree.model.summaries import ClassTotals
from frametree.runtime.compiled import (
    Array,
    compiled_methods,
    helper,
    inline,
    kernel_taking,
    signed,
    unsigned,
)
from frametree.runtime.tolerances import EPSILON, SCAN_SLACK
from frametree.search.criteria.base import (
    POSITION,
    TIED,
    Cut,
    Goal,
    Node,
    Rows,
    allows,
    in_quanta,
    quantum_for,
    tolerance,
)
from frametree.search.criteria.sums import (
    SUMS,
    SumCriterion,
    deviance_bound,
    has_one_free_sum,
    log_term,
)

_BITS = 1 / math.log(2)
_POWER_ITERATIONS = 12


@compiled_methods("impurity", "falls_short", inlined=True)
@compiled_methods("describe_amounts")
class Gini(SumCriterion):
    """Gini impurity, on weights that the priors have altered. Each class has a sum."""

    @classmethod
    def summarise(cls, rows: Rows, nodes: Array) -> ClassTotals:
        weights = np.zeros((len(nodes), len(rows.priors)))
        _weigh_classes(rows, nodes, weights)
        return ClassTotals(weights)

    @classmethod
    def roll_up(cls, shape: Shape, summary: ClassTotals) -> ClassTotals:
        summary.weights[~shape.is_leaf] = 0
        return ClassTotals(shape.sum_up(summary.weights))

    @classmethod
    def merge(cls, first: ClassTotals, second: ClassTotals) -> ClassTotals:
        return ClassTotals(first.weights + second.weights)

    @classmethod
    def from_measure(
        cls, rows: Rows, measured: ClassTotals, index: int, count: int
    ) -> tuple[Node, ClassTotals]:
        weights = measured.weights[index]
        altered = (weights * rows.priors)[weights > 0].tolist()
        total = sum(altered)
        blank = cls.blank(rows)
        error = sum(blank.impurity(amount, total) for amount in altered)
        quantum = quantum_for(total) if rows.weighted else 1.0
        node = _class_node(0, count, float(weights.sum()), error, quantum, len(altered))
        return node, ClassTotals(weights[None])

    def impurity(self, amount: float, weight: float) -> float:
        """Return the share of a node's error from a class that has `amount` of its `weight`."""
        return amount * ((weight - amount) / weight)

    def describe(self, start: int, stop: int) -> Node:
        rows = self.rows
        amounts = self.work[0]
        n_classes = len(rows.priors)
        for k in range(n_classes):
            amounts[k] = 0
        for position in range(start, stop):
            row = rows.at[position]
            amounts[int(rows.target[row])] += rows.weight[row] if rows.weighted else 1.0
        return self.describe_amounts(start, stop)

    def describe_totals(self, held: Node, whole: Array) -> Node:
        priors = self.rows.priors
        if held.n_sums < len(priors):  # totals do not say which classes they have
            return self.describe(held.start, held.stop)
        for k in range(len(priors)):
            self.work[0, k] = whole[SUMS + 1 + k] * held.amount_quantum / priors[k]
        return self.describe_amounts(held.start, held.stop)

    def describe_amounts(self, start: int, stop: int) -> Node:
        """Describe a node from each class's weight, which is in the first row of `work`."""
        rows = self.rows
        amounts = self.work[0]
        n_classes = len(self.rows.priors)
        # Only the classes that are present get a sum, so small nodes do not pay for many classes.
        weight = altered = error = 0.0
        n_present = 0
        for k in range(n_classes):
            weight += amounts[k]
            altered += amounts[k] * rows.priors[k]
            n_present += amounts[k] > 0
            self.class_slots[k] = n_present
        for k in range(n_classes):
            if amounts[k] > 0:
                error += self.impurity(amounts[k] * rows.priors[k], altered)
        quantum = quantum_for(altered) if rows.weighted else 1.0
        return _class_node(start, stop, weight, error, quantum, n_present)

    def prepare(self, start: int, stop: int, entries: Array) -> Node:
        rows = self.rows
        node = self.describe(start, stop)
        per_quantum = 1 / node.weight_quantum
        for position in range(start, stop):
            row = rows.at[position]
            k = int(rows.target[row])
            quanta = 1
            if rows.weighted:
                self.weights[position] = quanta = in_quanta(
                    rows.weight[row] * rows.priors[k], per_quantum
                )
            if has_one_free_sum(node):
                self.amounts[position] = quanta * (self.class_slots[k] == 1)
            else:
                self.slots[position] = self.class_slots[k]
        return node

    def contribution(self, node: Node, class_slots: Array, row: int) -> tuple[int, int, int, int]:
        k = int(self.rows.target[row])
        quanta = 1
        if self.rows.weighted:
            quanta = in_quanta(self.rows.weight[row] * self.rows.priors[k], 1 / node.weight_quantum)
        return 0, quanta, class_slots[k], quanta

    def bound(self, node: Node, before: Array, inside: Array, whole: Array) -> float:
        """Add each class's greatest term, which has all or none of the class and of the rest.

        Bounding the terms apart takes four corners a class, where the joint box has 2^classes.
        """
        gain = 0.0
        for k in range(1, node.n_sums + 1):
            most = 0.0
            for corner in range(4):
                of_class = inside[SUMS + k] * (corner & 1)
                of_others = (inside[SUMS] - inside[SUMS + k]) * (corner >> 1)
                weight = before[SUMS] + of_class + of_others
                amount = before[SUMS + k] + of_class
                most = max(most, self.term(node, k, float(weight), float(amount)))
            gain += most
        return gain

    def excess_scale(self, node: Node) -> float:
        curvature = 0.0
        for k in range(1, node.n_sums + 1):
            curvature += self.curvature(self.total[k] / self.total[0]) if self.total[k] else 0.0
        return math.sqrt(curvature)

    def scan_many_sums(self, node: Node, entries: Array, first: int, last: int, goal: Goal) -> Cut:
        """Scan a node of more than two classes, at a cost per row that does not grow with them.

        The gain is at most Σ curvature · (amount - share · weight)², over the balance. That sum is
        expanded into `squares`, `cross` and `share_squares`, which a row updates in one step.
        """
        best = Cut(-math.inf, 0)
        floor = goal.floor
        whole = float(self.total[0])
        share_squares = cross = 0.0
        for k in range(1, node.n_sums + 1):
            share = self.total[k] / whole
            curvature = self.curvature(share) if share > 0 else 0.0
            self.left[k] = 0
            self.work[0, k] = curvature
            self.work[1, k] = 2 * curvature * share
            share_squares += curvature * share * share
        squares = 8 * EPSILON * (node.stop - node.start + 16) * whole * whole  # for rounding
        per_gain = (1 - SCAN_SLACK) / (whole * node.weight_quantum)
        weight = last_asked = signed(0)
        for i in range(last):
            position = entries[i] & POSITION
            k = unsigned(self.slots[position])
            row_weight = self.weights[position] if self.rows.weighted else 1
            squares += self.work[0, k] * row_weight * (2 * self.left[k] + row_weight)
            cross += self.work[1, k] * row_weight
            self.left[k] += row_weight
            weight += row_weight
            least = weight * (floor * per_gain * (whole - weight) + cross - weight * share_squares)
            if squares > least and entries[i + 1] < TIED and i + 1 >= first:
                self.left[0] = weight
                moved = entries[last_asked : i + 1]
                is_first = last_asked == 0
                last_asked = i + 1
                if not self.falls_short(node, moved, is_first, floor):
                    sides = self.sides(node)
                    if sides.gain > floor and allows(goal, sides):
                        best = Cut(sides.gain, i + 1)
                        floor = sides.gain + goal.margin
        return best

    def falls_short(self, node: Node, moved: Array, is_first: bool, floor: float) -> bool:
        """Return True only if the gain is at most the floor, by a closer test than the scan's.

        `moved` has the entries that joined the left since this scan last asked.
        """
        return False

    def order_groups(self, node: Node, count: int, scores: Array) -> bool:
        """Score the groups by the first principal component of their class shares.

        That is a heuristic (Coppersmith, Hong and Hosking, 1999). With two classes the score is the
        first class's share, and the best subset is sure to be a prefix.
        """
        if node.n_sums == 2:
            for group in range(count):
                scores[group] = self.groups[group, 1] / self.groups[group, 0]
            return True
        axis = self.work[0]
        turned = self.work[1]
        for k in range(1, node.n_sums + 1):
            axis[k] = 1 / k
        for _ in range(_POWER_ITERATIONS):
            _power_step(self.groups, self.total, node.n_sums, axis, turned, scores[:count])
        return False


@kernel_taking(lambda rows, nodes, amounts: 2 * len(rows.at))
def _weigh_classes(rows: Rows, nodes: Array, amounts: Array) -> None:
    """Add the weight of each leaf's rows to `amounts`, by node and class."""
    for index in range(len(nodes)):
        if not nodes[index]["n_tests"]:
            for position in range(nodes[index]["start"], nodes[index]["stop"]):
                row = rows.at[position]
                amounts[index, int(rows.target[row])] += rows.weight[row] if rows.weighted else 1.0


@helper
def _class_node(
    start: int, stop: int, weight: float, error: float, quantum: float, n_sums: int
) -> Node:
    return Node(
        start=start, stop=stop, weight=weight, value=0.0, error=error,
        tolerance=tolerance(error, 0.0), centre=0.0, weight_quantum=quantum, amount_quantum=quantum,
        square_quantum=1.0, n_sums=n_sums,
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
def _split_information(left: int, whole: int) -> float:
    """Return `whole` times the entropy, in nats, of dividing it into `left` and the rest."""
    if left == 0 or left == whole:
        return 0.0
    return left * math.log(whole / left) + (whole - left) * math.log(whole / (whole - left))


class Entropy(Gini):
    """Entropy, in bits."""

    def impurity(self, amount: float, weight: float) -> float:
        return _BITS * amount * math.log(weight / amount)

    def side_gain(self, amount: float, excess: float, weight: float) -> float:
        return _BITS * (log_term(amount, excess) - excess)

    def takes_logs(self) -> bool:
        return True

    def side_bound(self, amount: float, excess: float, weight: float) -> float:
        return _BITS * deviance_bound(amount, excess)

    def curvature(self, mean: float) -> float:
        return _BITS / mean

    def falls_short(self, node: Node, moved: Array, is_first: bool, floor: float) -> bool:
        """Keep a running gain, and update only the terms of the classes that moved."""
        terms = self.work[2]
        left = self.left
        total = self.total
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
        return bool(_BITS * (gain + rounding) * node.amount_quantum <= floor)

    def chance(self, node: Node) -> float:
        return _BITS / 2 * math.sqrt(node.n_sums - 1) * node.weight / node.error
