"""Solve each node's equation, as a ridge toward its parent's."""

from collections.abc import Sequence

import numpy as np

from frametree.model.shape import Shape
from frametree.model.summaries import Moments
from frametree.runtime.compiled import Array
from frametree.runtime.tolerances import COLLINEAR

_NO_SPREAD = 1e-150  # the inverse of a smaller one would overflow when squared


def ridge_slopes(shape: Shape, moments: Moments, strengths: Sequence[float]) -> Array:
    """Return the slopes by node, strength and regressor.

    Strength 0 is least squares, with the smallest standardised slopes where that is not unique.
    Otherwise each standardised slope is held to its parent's as if by that much weight of rows.
    """
    weight = moments.weight
    covariance = moments.products / weight[:, None, None]
    spread = np.sqrt(np.einsum("nii->ni", covariance)[:, :-1])
    per_spread = np.divide(1, spread, out=np.zeros_like(spread), where=spread > _NO_SPREAD)
    correlation = covariance[:, :-1, :-1] * per_spread[:, :, None] * per_spread[:, None, :]
    # Along the principal axes of the regressors, each slope can be solved by itself.
    eigenvalues, axes = np.linalg.eigh(correlation)
    is_determined = eigenvalues > COLLINEAR
    eigenvalues = np.where(is_determined, eigenvalues, 1)
    with_target = covariance[:, :-1, -1] * per_spread
    least_squares = np.einsum("nij,ni->nj", axes, with_target) / eigenvalues
    ridge = np.divide.outer(strengths, weight).T[:, :, None]
    # By node, strength and axis: how much of the node's least-squares slope is kept.
    trust = (is_determined * eigenvalues)[:, None] / (eigenvalues[:, None] + ridge)
    slopes = np.zeros_like(trust)
    for level in shape.by_depth():
        inherited = slopes[shape.parent[level]] * (ridge[level] > 0) * spread[level, None]
        along_axes = inherited @ axes[level]
        along_axes += trust[level] * (least_squares[level, None] - along_axes)
        slopes[level] = along_axes @ axes[level].transpose(0, 2, 1) * per_spread[level, None]
    return np.asarray(slopes)
