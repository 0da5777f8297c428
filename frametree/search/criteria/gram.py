"""Running Gram matrices, and the least-squares error that one implies.

A matrix covers a constant, the regressors and the target, in that order. Its rows are padded
to whole vectors, and only the vectors that reach the upper triangle are kept up.
"""

from frametree.runtime.compiled import Array, helper, inline, kernel_taking, unsigned
from frametree.runtime.compiled.vectors import LANES, add_multiples
from frametree.runtime.tolerances import COLLINEAR

BATCH = 4  # the rows that `add_rows` takes


def padded(size: int) -> int:
    """Round a size up to whole vectors."""
    return -(-size // LANES) * LANES


@helper
def clear(gram: Array) -> None:
    for i in range(len(gram)):
        for j in range(gram.shape[1]):
            gram[i, j] = 0


@inline
def add_rows(gram: Array, batch: Array, weights: Array) -> None:
    """Add BATCH rows at once, so that the matrix is read and written a quarter as often."""
    a, b, c, d = batch[0], batch[1], batch[2], batch[3]
    for i in range(len(gram)):
        factors = weights[0] * a[i], weights[1] * b[i], weights[2] * c[i], weights[3] * d[i]
        row = gram[i]
        j = i & -LANES
        while j < len(row):
            add_multiples(row, row, j, factors, (a, b, c, d))
            j += LANES


@inline
def combine_row(result: Array, base: Array, start: int, factor: float, other: Array) -> None:
    """Set `result` to `base + factor * other`, from the vector that holds item `start` on."""
    j = start & -LANES
    while j < len(result):
        add_multiples(result, base, j, (factor,), (other,))
        j += LANES


@helper
def combine(result: Array, first: Array, second: Array, sign: float) -> None:
    """Set the upper triangle of `result` to `first + sign * second`."""
    for i in range(len(result)):
        combine_row(result[i], first[i], i, sign, second[i])


@helper
def add_shifted(gram: Array, other: Array, shift: Array, sign: float) -> None:
    """Add a matrix whose rows were measured from an origin that lies `shift` beyond this one's."""
    sums = other[0]
    for i in range(len(gram)):
        factors = sign, sign * shift[i], sign * (sums[i] + sums[0] * shift[i])
        row = gram[i]
        j = i & -LANES
        while j < len(row):
            add_multiples(row, row, j, factors, (other[i], sums, shift))
            j += LANES


@helper
def eliminate(gram: Array, reference: Array, work: Array) -> float:
    """Return the residual sum of squares, and leave `work` triangular for `back_substitute`.

    A regressor is passed over once what is left of it is rounding, judged by `reference`.
    """
    last = len(gram) - 1
    combine(work, gram, gram, 0.0)
    for k in range(last):
        pivot = work[k]
        if pivot[k] <= COLLINEAR * reference[k, k]:
            pivot[k] = 0
            continue
        inverse = -1 / pivot[k]
        for i in range(k + 1, last + 1):
            row = work[unsigned(i)]
            combine_row(row, row, i, pivot[unsigned(i)] * inverse, pivot)
    return float(max(work[last, last], 0.0))


@helper
def back_substitute(work: Array, slopes: Array) -> None:
    """Solve for the slopes from what `eliminate` left. A regressor that it passed over gets 0."""
    last = len(work) - 1
    for k in range(last - 1, -1, -1):
        total = work[k, last]
        for j in range(k + 1, last):
            total -= work[k, j] * slopes[j]
        slopes[k] = total / work[k, k] if work[k, k] > 0 else 0.0


@kernel_taking(lambda gram, _: len(gram) ** 3)
def error_of(gram: Array, work: Array) -> float:
    """Return the residual sum of squares, for a caller in Python."""
    return eliminate(gram, gram, work)
