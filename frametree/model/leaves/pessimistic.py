"""Upper confidence bounds on each node's loss, for pruning without held-out rows."""

import math
from statistics import NormalDist

import numpy as np

from frametree.model.shape import Shape
from frametree.runtime.compiled import Array


def error_rate_bound(errors: Array, rows: Array, confidence: float) -> Array:
    """Return the upper bound on an error rate that C4.5 prunes by (Quinlan, 1993).

    It is exact for no errors, and Wilson's with a continuity correction from one error up.

    >>> error_rate_bound(np.array([0, 0, 0]), np.array([6, 9, 1]), 0.25).round(3)
    array([0.206, 0.143, 0.75 ])
    """
    z = NormalDist().inv_cdf(1 - confidence)
    rate = np.minimum((np.maximum(errors, 1) + 0.5) / rows, 1)
    root = z * np.sqrt(rate * (1 - rate) / rows + (z / (2 * rows)) ** 2)
    wilson = (rate + z * z / (2 * rows) + root) / (1 + z * z / rows)
    flawless = 1 - confidence ** (1 / rows)
    return np.asarray(flawless + np.minimum(errors, 1) * (wilson - flawless))


def cost_bound(
    rows: Array, class_weights: Array, label: Array, costs: Array | None, confidence: float
) -> Array:
    """Return an upper bound on the weight of each node's mistakes, or on their cost."""
    weight = class_weights.sum(axis=1)
    nodes = np.arange(len(rows))
    wrong = class_weights.copy()
    wrong[nodes, label] = 0
    errors = wrong.sum(axis=1)
    # A node that a refit left empty has no weight, and so a bound of zero.
    wrong_rows = rows * errors / np.where(weight > 0, weight, 1)
    bound = weight * error_rate_bound(wrong_rows, np.maximum(rows, 1), confidence)
    if costs is None:
        return np.asarray(bound)
    # Observed errors cost what they cost; the extra ones, the mean for this label.
    costs = costs.T[label]
    typical = costs.sum(axis=1) / max(costs.shape[1] - 1, 1)
    return np.asarray((wrong * costs).sum(axis=1) + (bound - errors) * typical)


def error_bound(shape: Shape, rows: Array, error: Array, terms: Array, confidence: float) -> Array:
    """Return an upper bound on each node's error on as many new rows as it has.

    That is the chi-squared bound on a row's error, times rows + terms. A node with no degree of
    freedom left shows nothing, and takes its parent's bound.
    """
    freedoms, index = np.unique(np.maximum(rows - terms, 1), return_inverse=True)
    quantiles = np.array([chi_squared(freedom, confidence) for freedom in freedoms.tolist()])
    per_row = error / quantiles[index]
    return np.asarray(per_row[shape.nearest(rows > terms)] * (rows + terms))


def chi_squared(freedom: float, share: float) -> float:
    """Return a quantile, up to the median, by Newton's method on the incomplete gamma series.

    The log of the share is concave in log x, so the steps converge from anywhere.

    >>> round(chi_squared(1, 0.05), 6)
    0.003932
    """
    a = freedom / 2
    divisors = a + np.arange(1, 30 + 9 * math.sqrt(a))
    log_x = math.log(a)
    for _ in range(50):
        x = math.exp(log_x)
        series = 1 + np.cumprod(x / divisors).sum()
        excess = a * log_x - x - math.lgamma(a + 1) + math.log(series) - math.log(share)
        step = excess * series / a
        log_x -= step
        if abs(step) < 1e-9:
            break
    return max(2 * math.exp(log_x), 1e-150)  # never 0, since it is a divisor
