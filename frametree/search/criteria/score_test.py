"""Estimate what two equations would gain at a cut, without fitting either.

The node's own equation leaves residuals that are unrelated to every regressor. Where one side
needs another equation, its residuals are related to them, and sums over that side show it. Those
cost rows * regressors, where a fit costs rows * regressors².

They are the partial sums of the least-squares scores, as in a score test. Here they only rank
the columns, and no p-value is computed.
"""

import math

from frametree.runtime.compiled import Array, helper, inline
from frametree.runtime.compiled.vectors import LANES, add_multiples
from frametree.search.criteria import gram
from frametree.search.criteria.base import POSITION, Rows

# The rows of `sums`: the design by weight, and by weight times residual; then a copy of each.
_PLAIN, _BY_RESIDUAL, _PLAIN_COPY, _BY_RESIDUAL_COPY = range(4)
SUMS = 4
# A cut of a two-valued regressor leaves it no spread within the sides, and the formula 0 / 0.
_LEAST_WITHIN = 1e-3


@helper
def add_entries(sums: Array, rows: Rows, design: Array, last: int, entries: Array) -> None:
    """Add these entries to `sums`, four at a time. Column `last` of the design is the residual."""
    plain = sums[_PLAIN]
    by_residual = sums[_BY_RESIDUAL]
    for start in range(0, len(entries), 4):
        a, weight_a = _weighted_row(rows, design, entries, start)
        b, weight_b = _weighted_row(rows, design, entries, start + 1)
        c, weight_c = _weighted_row(rows, design, entries, start + 2)
        d, weight_d = _weighted_row(rows, design, entries, start + 3)
        weights = weight_a, weight_b, weight_c, weight_d
        amounts = weight_a * a[last], weight_b * b[last], weight_c * c[last], weight_d * d[last]
        j = 0
        while j < len(plain):
            add_multiples(plain, plain, j, weights, (a, b, c, d))
            add_multiples(by_residual, by_residual, j, amounts, (a, b, c, d))
            j += LANES


@inline
def _weighted_row(rows: Rows, design: Array, entries: Array, index: int) -> tuple[Array, float]:
    """Return an entry's row of the design and its weight, which is 0 past the last entry."""
    position = entries[min(index, len(entries) - 1)] & POSITION
    weight = rows.weight[rows.at[position]] if rows.weighted else 1.0
    return design[position], weight if index < len(entries) else 0.0


@helper
def gain_at(sums: Array, triangle: Array, origin: Array, min_weight: float) -> float:
    """Return the gain if the regressors had one covariance on both sides, or -inf if one is light.

    `triangle` is what `gram.eliminate` left of the node's matrix, measured from `origin`. With the
    regressors centred and orthonormal, let a be their sum on the left, and b their sum times the
    residual. The scatter within the sides is then I - contrast * a a', which has a closed inverse
    (Sherman and Morrison, 1950). A side of mean residual m has the centred products b - m a, up to
    their sign.
    """
    whole = triangle[0, 0]
    left = sums[_PLAIN, 0]
    residual = sums[_BY_RESIDUAL, 0]
    right = whole - left
    if min(left, right) < min_weight or min(left, right) <= 0:
        return -math.inf
    aa, ab, bb = _whitened_products(sums, triangle, origin)
    contrast = 1 / left + 1 / right
    within = max(1 - contrast * aa, _LEAST_WITHIN)
    gain = residual * contrast * residual
    for weight, mean in ((left, residual / left), (right, -residual / right)):
        along = ab - mean * aa
        squares = bb - mean * (ab + along)
        gain += whole / weight * (squares + contrast * along * along / within)
    return float(gain)


@inline
def _whitened_products(sums: Array, triangle: Array, origin: Array) -> tuple[float, float, float]:
    """Return a·a, a·b and b·b of the two sums, for centred and orthonormal regressors."""
    a, b = sums[_PLAIN_COPY], sums[_BY_RESIDUAL_COPY]
    gram.combine_row(a, sums[_PLAIN], 0, -sums[_PLAIN, 0], origin)
    gram.combine_row(b, sums[_BY_RESIDUAL], 0, -sums[_BY_RESIDUAL, 0], origin)
    aa = ab = bb = 0.0
    for k in range(len(triangle) - 1):
        pivot = triangle[k]
        if pivot[k] > 0:
            slope_a = a[k] / pivot[k]
            slope_b = b[k] / pivot[k]
            if k > 0:
                aa = aa + slope_a * a[k]
                ab = ab + slope_a * b[k]
                bb = bb + slope_b * b[k]
            gram.combine_row(a, a, k, -slope_a, pivot)
            gram.combine_row(b, b, k, -slope_b, pivot)
    return aa, ab, bb
