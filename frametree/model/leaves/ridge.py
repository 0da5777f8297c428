"""Solve each node's equation, as a ridge toward its parent's."""

from collections.abc import Sequence

import numpy as np

from frametree.model.shape import Shape
from frametree.model.summaries import Moments
from frametree.runtime.compiled import Array
from frametree.runtime.tolerances import COLLINEAR

_NO_SPREAD = 1e-150  # the inverse of a smaller one would overflow when squared


def ridge_slopes(shape: Shape, moments: Moments, strengths: Sequence[float]) -> Array:
    """Strength 0 is least squares, with the smallest standardised slopes where that is not unique.

    Otherwise each standardised slope is held to its parent's as if by that much weight of rows.
    The result is by node, strength and regressor.
    """
    weight = moments.weight
    covariance = moments.products / weight[:, None, None]
    spread = np.sqrt(np.einsum("nii->ni", covariance)[:, :-1])
    per_spread = np.divide(1, spread, out=np.zeros_like(spread), where=spread > _NO_SPREAD)
    correlation = covariance[:, :-1, :-1] * per_spread[:, :, None] * per_spread[:, None, :]
    sizes, axes = np.linalg.eigh(correlation)
    is_real = sizes > COLLINEAR
    sizes = np.where(is_real, sizes, 1)
    own = np.einsum("nij,ni->nj", axes, covariance[:, :-1, -1] * per_spread) / sizes
    # By node, strength and axis: how much of the node's own least-squares slope is kept.
    ridge = np.divide.outer(strengths, weight).T[:, :, None]
    trust = (is_real * sizes)[:, None] / (sizes[:, None] + ridge)
    slopes = np.zeros_like(trust)
    for level in shape.by_depth():
        inherited = slopes[shape.parent[level]] * (ridge[level] > 0) * spread[level, None]
        along = inherited @ axes[level]
        along += trust[level] * (own[level, None] - along)
        slopes[level] = along @ axes[level].transpose(0, 2, 1) * per_spread[level, None]
    return np.asarray(slopes)
