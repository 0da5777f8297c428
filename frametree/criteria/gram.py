"""Running Gram matrices, and the least-squares error that one implies.

A matrix covers a constant, the regressors and the target, in that order, in its upper triangle.
"""

import numpy as np

from frametree.compiled import Array, helper

_COLLINEAR = 1e-11
BATCH = 4


@helper
def clear(gram: Array) -> None:
    for i in range(len(gram)):
        for j in range(i, len(gram)):
            gram[i, j] = 0


@helper
def add_rows(gram: Array, batch: Array, weights: Array) -> None:
    """Add BATCH rows at once, so that the matrix is read and written a quarter as often."""
    size = np.uint64(len(gram))
    for i in range(size):
        a, b = weights[0] * batch[0, i], weights[1] * batch[1, i]
        c, d = weights[2] * batch[2, i], weights[3] * batch[3, i]
        for j in range(i, size):
            gram[i, j] += (a * batch[0, j] + b * batch[1, j]) + (c * batch[2, j] + d * batch[3, j])


@helper
def combine(result: Array, first: Array, second: Array, sign: float) -> None:
    size = np.uint64(len(result))
    for i in range(size):
        for j in range(i, size):
            result[i, j] = first[i, j] + sign * second[i, j]


@helper
def eliminate(gram: Array, reference: Array, work: Array) -> float:
    """The residual sum of squares. `work` is left triangular, for `back_substitute`.

    A regressor is passed over once what is left of it is rounding, judged by `reference`.
    """
    one, size = np.uint64(1), np.uint64(len(gram))
    combine(work, gram, gram, 0.0)
    for k in range(size - one):
        if work[k, k] <= _COLLINEAR * reference[k, k]:
            work[k, k] = 0
            continue
        inverse = 1 / work[k, k]
        for i in range(k + one, size):
            factor = work[k, i] * inverse
            for j in range(i, size):
                work[i, j] -= factor * work[k, j]
    return float(max(work[-1, -1], 0.0))


@helper
def back_substitute(work: Array, slopes: Array) -> None:
    last = len(work) - 1
    for k in range(last - 1, -1, -1):
        total = work[k, last]
        for j in range(k + 1, last):
            total -= work[k, j] * slopes[j]
        slopes[k] = total / work[k, k] if work[k, k] > 0 else 0.0
