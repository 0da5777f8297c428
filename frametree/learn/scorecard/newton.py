"""Fit the coefficients of chosen terms to some rows, by a quasi-Newton method (BFGS).

The Gram matrix gives the first Hessian, so each step needs only one histogram of the gradient.
"""

from typing import NamedTuple

import numpy as np

from frametree.learn.scorecard.links import deviance_at, mean_at
from frametree.learn.scorecard.rows import CardRows, score_of, share_out
from frametree.learn.scorecard.term_table import TermTable, sum_with
from frametree.runtime.compiled import Array, kernel_taking

_MOST_STEPS = 100
_MOST_HALVINGS = 20
_CONVERGED = 0.5  # what a step would gain, in units of the noise
_SAMPLED_FROM = 100_000  # rows
_SAMPLE_SHARE = 0.1


class Weighted(NamedTuple):
    """Some of a scorecard's rows, each with its weight."""

    rows: CardRows
    chosen: Array
    weight: Array  # by row of the whole block

    def sample(self, share: float) -> "Weighted":
        """Return about this share of the rows, weighted so as to stand for them all."""
        drawn = self.chosen[self.rows.least_share[self.chosen] < share]
        weight = np.zeros(len(self.weight))
        weight[drawn] = self.weight[drawn] / np.minimum(share * self.rows.emphasis[drawn], 1)
        return Weighted(self.rows, drawn, weight)


def minimise(
    training: Weighted, table: TermTable, start: Array, products: Array, noise: float
) -> Array:
    """Return the coefficients of least penalised deviance.

    `products` is near the terms' Hessian. Of many rows, a sample is fitted first, which brings both
    the coefficients and the Hessian close in a fraction of the time.
    """
    inverse = np.linalg.inv(products + np.diag(table.terms["ridge"]))
    if len(training.chosen) >= _SAMPLED_FROM:
        sample = training.sample(_SAMPLE_SHARE)
        start, inverse = _descend(sample, table, start, inverse, noise)
    return _descend(training, table, start, inverse, noise)[0]


def _descend(
    training: Weighted, table: TermTable, start: Array, inverse: Array, noise: float
) -> tuple[Array, Array]:
    """Return the best coefficients, and the inverse Hessian that the steps to them have shown.

    A step is halved until it helps, since for a rare class a whole one overshoots.
    """
    ridge = table.terms["ridge"].copy()
    ridge[0] = 0
    columns = np.unique(table.terms["column"])

    def measure(coefficients: Array) -> tuple[float, Array]:
        curve = table.curve(coefficients, training.rows.n_slots)
        gradient = ridge * coefficients
        penalty = gradient @ coefficients
        by_slot = np.zeros(len(curve))
        return penalty + _measure(*training, table, curve, columns, by_slot, gradient), gradient

    coefficients = start
    objective, gradient = measure(coefficients)
    for _ in range(_MOST_STEPS):
        step = -inverse @ gradient
        if -step @ gradient <= _CONVERGED * noise:
            return coefficients + step, inverse
        for _ in range(_MOST_HALVINGS):
            new_objective, new_gradient = measure(coefficients + step)
            if new_objective < objective:
                break
            step = step / 2
        else:
            break
        inverse = _updated(inverse, step, new_gradient - gradient)
        coefficients = coefficients + step
        objective = new_objective
        gradient = new_gradient
    return coefficients, inverse


def _updated(inverse: Array, step: Array, change: Array) -> Array:
    """Return an inverse Hessian that agrees with the change in the gradient over the last step."""
    curvature = step @ change
    if not curvature > 0:
        return inverse
    along = inverse @ change
    scaled = step / curvature
    half = np.outer(scaled, (curvature + change @ along) / 2 * scaled - along)
    return np.asarray(inverse + half + half.T)


@kernel_taking(
    lambda rows, chosen, weight, table, curve, columns, *_: 10 * len(chosen) * len(columns)
)
def _measure(
    rows: CardRows,
    chosen: Array,
    weight: Array,
    table: TermTable,
    curve: Array,
    columns: Array,
    by_slot: Array,
    gradient: Array,
) -> float:
    """Return a curve's deviance, and add to each term's gradient."""
    deviance = 0.0
    for i in range(len(chosen)):
        row = chosen[i]
        score = score_of(rows, curve, columns, row)
        mean = mean_at(rows.link, score)
        deviance += weight[row] * deviance_at(rows.link, rows.response[row], score, mean)
        share_out(rows, columns, row, weight[row] * (mean - rows.response[row]), by_slot)
    for index in range(len(gradient)):
        gradient[index] += sum_with(table, index, by_slot)
    return deviance
