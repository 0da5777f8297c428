"""What nodes predict: a value, class shares or an equation. Inner nodes have one too."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from frametree.compiled import Array, kernel


@dataclass(frozen=True)
class Constants:
    value: Array

    def predict(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return np.asarray(self.value[nodes])


@dataclass(frozen=True)
class Shares:
    probabilities: Array
    costs: Array | None

    @cached_property
    def label(self) -> Array:
        """The class of least expected cost; the first of those that tie within rounding."""
        if self.costs is None:
            risk = -self.probabilities
        else:
            risk = self.probabilities @ (self.costs / max(self.costs.max(), 1e-300))
        return np.asarray((risk <= risk.min(axis=1, keepdims=True) + 1e-12).argmax(axis=1))

    @cached_property
    def squares(self) -> Array:
        return np.asarray(np.square(self.probabilities).sum(axis=1))

    def predict(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return np.asarray(self.label[nodes])


class Equations(NamedTuple):
    value: Array
    intercept: Array
    slopes: Array
    # Inputs are held within low and high, and the result within output_low and output_high.
    # With `extrapolate`, only missing and infinite inputs are.
    low: Array
    high: Array
    output_low: Array
    output_high: Array
    fill: Array
    extrapolate: bool

    def predict(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        result = np.empty(len(nodes))
        _evaluate(self, nodes.astype(np.int64, copy=False), regressors, rows, result)
        return result


Leaves = Constants | Shares | Equations


@kernel
def _evaluate(
    equations: Equations, nodes: Array, regressors: Array, rows: Array, result: Array
) -> None:
    for i in range(len(nodes)):
        node = nodes[i]
        total = equations.intercept[node]
        for j in range(regressors.shape[1]):
            x = regressors[rows[i], j]
            if not (equations.extrapolate and np.isfinite(x)):
                x = equations.fill[j] if np.isnan(x) else x
                x = min(max(x, equations.low[node, j]), equations.high[node, j])
            total += equations.slopes[node, j] * x
        if not equations.extrapolate:
            total = min(max(total, equations.output_low[node]), equations.output_high[node])
        result[i] = total
