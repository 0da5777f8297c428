"""Squared error and Poisson deviance."""

import math
from typing import Any, ClassVar

import numpy as np

from frametree.compiled import Array, compiled_methods, helper
from frametree.criteria.base import EPSILON, POSITION, Node, Rows, in_units, tolerance, unit_for
from frametree.criteria.sums import SumCriterion, log_term
from frametree.data.batch import Block
from frametree.model.leaves import Leaves


@helper
def mean_and_squares(rows: Rows, start: int, stop: int) -> tuple[float, float, float]:
    """Weight, mean and squared error. The error of equal targets is exactly zero."""
    mean = rows.target[rows.at[start]]
    weight = squares = 0.0
    at = rows.at[start:stop]
    for _ in range(2):  # the second pass is centred by the first
        weight = total = squares = 0.0
        for i in range(len(at)):
            share = rows.weight[at[i]] if rows.weighted else 1.0
            residual = rows.target[at[i]] - mean
            weight += share
            total += share * residual
            squares += share * residual * residual
        mean += total / weight
        squares -= total * (total / weight)
    return weight, mean, max(squares, 0.0)


@helper
def fill_units(rows: Rows, node: Node, pull: Array, units: Array) -> None:
    per_pull, per_weight = 1 / node.pull_unit, 1 / node.weight_unit
    for position in range(node.start, node.stop):
        row = rows.at[position]
        share = 1.0
        if rows.weighted:
            share = rows.weight[row]
            units[position] = in_units(share, per_weight)
        pull[position] = in_units(share * (rows.target[row] - node.centre), per_pull)


@compiled_methods("describe")
class SquaredError(SumCriterion):
    def describe(self, start: int, stop: int, weight: float, mean: float, squares: float) -> Node:
        spread = math.sqrt(weight) * math.sqrt(squares)
        ties = tolerance(squares, EPSILON * abs(mean) * spread)
        unit = unit_for(weight) if self.rows.weighted else 1.0
        return Node(start, stop, weight, mean, squares, ties, mean, unit, unit_for(spread), 1)

    def prepare(self, start: int, stop: int, entries: Array) -> Node:
        weight, mean, squares = mean_and_squares(self.rows, start, stop)
        node = self.describe(start, stop, weight, mean, squares)
        fill_units(self.rows, node, self.pull, self.units)
        return node

    def accumulate(self, sums: Array, entries: Array) -> None:
        weight = amount = 0
        for i in range(len(entries)):
            position = entries[i] & POSITION
            weight += self.units[position] if self.rows.weighted else 1
            amount += self.pull[position]
        sums[0] += weight
        sums[1] += amount

    def begin(self, node: Node) -> Any:
        mean = self.total[1] / self.total[0]
        to_mean = node.pull_unit / node.weight_unit
        scale = to_mean * math.sqrt(self.curvature(node.centre + mean * to_mean))
        return 0, 0, scale, mean * scale, float(self.total[0])

    def push(self, state: Any, position: int) -> Any:
        weight, amount, scale, mean, whole = state
        weight += self.units[position] if self.rows.weighted else 1
        return weight, amount + self.pull[position], scale, mean, whole

    def may_gain(self, state: Any, bar: float) -> bool:
        weight, amount, scale, mean, whole = state
        excess = amount * scale - weight * mean
        return bool(excess * excess > bar * weight * (whole - weight))

    def publish(self, state: Any) -> None:
        self.left[0], self.left[1] = state[0], state[1]


class Poisson(SquaredError):
    """Its sums are not centred, so that a side with no counts is exactly zero and is refused."""

    lowest_value: ClassVar = 1e-300

    @classmethod
    def loss(cls, leaves: Leaves, nodes: Array, block: Block, rows: Array) -> Array:
        target = block.target[rows]
        mean = np.maximum(leaves.predict(nodes, block.regressors, rows), 1e-300)
        logs = np.log(np.where(target > 0, target, mean)) - np.log(mean)
        return np.asarray(2 * (target * logs - target + mean))

    def describe(self, start: int, stop: int, weight: float, mean: float, squares: float) -> Node:
        deviance = 0.0
        for position in range(start, stop if squares > 0 else start):
            row = self.rows.at[position]
            excess = self.rows.target[row] - mean
            deviance += 2 * self.rows.weight[row] * (log_term(excess + mean, excess) - excess)
        deviance = max(deviance, 0.0)
        ties = tolerance(deviance, EPSILON * math.sqrt(weight) * math.sqrt(squares))
        unit = unit_for(weight) if self.rows.weighted else 1.0
        return Node(
            start, stop, weight, mean, deviance, ties, 0.0, unit, unit_for(weight * mean), 1
        )

    def side_gain(self, amount: float, excess: float, weight: float) -> float:
        return 2 * (log_term(amount, excess) - excess)

    def curvature(self, mean: float) -> float:
        return 2 / mean
