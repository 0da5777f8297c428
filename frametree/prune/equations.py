"""Solve each node's equation, as a ridge toward its parent's."""

from collections.abc import Sequence

import numpy as np

from frametree.compiled import Array
from frametree.criteria.moments import HIGH, LOW, MEAN, WEIGHT
from frametree.data.batch import Block
from frametree.data.encoding import Encoding
from frametree.model.grown import Grown
from frametree.model.leaves import Equations
from frametree.model.walk import Router

_COLLINEAR = 1e-11
MARGIN = 0.1  # of a node's range, on each side


def solve_equations(
    grown: Grown, encoding: Encoding, strengths: Sequence[float], extrapolate: bool
) -> list[Equations]:
    """Strength 0 is least squares, with the smallest standardised slopes where that is not unique.

    Otherwise each standardised slope is held to its parent's as if by that much weight of rows.
    """
    moments = grown.summary
    weight, mean = moments[:, WEIGHT, 0], moments[:, MEAN]
    covariance = moments[:, :MEAN] / weight[:, None, None]
    spread = np.sqrt(np.einsum("nii->ni", covariance)[:, :-1])
    per_spread = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-150)
    correlation = covariance[:, :-1, :-1] * per_spread[:, :, None] * per_spread[:, None, :]
    sizes, axes = np.linalg.eigh(correlation)
    is_real = sizes > _COLLINEAR
    sizes = np.where(is_real, sizes, 1)
    own = np.einsum("nij,ni->nj", axes, covariance[:, :-1, -1] * per_spread) / sizes
    # By node, strength and axis: how much of the node's own least-squares slope is kept.
    ridge = np.divide.outer(strengths, weight).T[:, :, None]
    trust = (is_real * sizes)[:, None] / (sizes[:, None] + ridge)
    slopes = np.zeros_like(trust)
    for level in grown.shape.by_depth():
        inherited = slopes[grown.shape.parent[level]] * (ridge[level] > 0) * spread[level, None]
        along = inherited @ axes[level]
        along += trust[level] * (own[level, None] - along)
        slopes[level] = along @ axes[level].transpose(0, 2, 1) * per_spread[level, None]
    margin = MARGIN * (moments[:, HIGH] - moments[:, LOW])
    low, high = moments[:, LOW] - margin, moments[:, HIGH] + margin
    fill = encoding.regressors.fill / encoding.regressors.scale
    return [
        Equations(
            mean[:, -1].copy(),
            mean[:, -1] - (slopes[:, i] * mean[:, :-1]).sum(axis=1),
            slopes[:, i].copy(),
            low[:, :-1].copy(),
            high[:, :-1].copy(),
            low[:, -1].copy(),
            high[:, -1].copy(),
            fill,
            extrapolate,
        )
        for i in range(len(strengths))
    ]


def fitted_extremes(grown: Grown, router: Router, equations: Equations, block: Block) -> Array:
    """By node: the greatest fitted value on these rows, and the negative of the least."""
    rows, nodes = grown.shape.ancestry(router.leaves(block.keys))
    fitted = equations._replace(extrapolate=True).predict(nodes, block.regressors, rows)
    extremes = np.full((2, len(grown.nodes)), -np.inf)
    np.maximum.at(extremes[0], nodes, fitted)
    np.maximum.at(extremes[1], nodes, -fitted)
    return extremes


def admit(equations: Equations, extremes: Array) -> Equations:
    """Widen the output ranges, so that they change no training row's fit."""
    return equations._replace(
        output_high=np.maximum(equations.output_high, extremes[0]),
        output_low=np.minimum(equations.output_low, -extremes[1]),
    )
