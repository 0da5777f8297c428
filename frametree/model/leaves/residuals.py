"""The sums of `losses.py` in one step for each row and one for each node, where that can be done.

Let a row have the residual d and the loss l about some centre. For squared error and Poisson
deviance, its loss about another value is l + base + slope·d, where base and slope depend only on
the two values. So a few moments of a node's rows give the sums for any value. Each node's centre
is near its rows, so that an offset costs no digits. The moments are the sums of w, w·d and w·l,
and of w² times 1, d, l, d², d·l and l².
"""

import math
from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.model.leaves.losses import CROSS, LOSS, N_SUMS, SQUARES, WITH_ROOT
from frametree.model.shape import Shape
from frametree.model.walk import Router
from frametree.runtime.compiled import Array, inline, kernel

_MOMENTS = 9


class Centres(NamedTuple):
    """The value that each node's moments are taken about, and the loss that they are of."""

    value: Array  # by node
    per_scale: float  # multiplies a residual, and its square a loss, to keep the sums in range
    is_poisson: bool


def moments_by_leaf(router: Router, centres: Centres, block: Block) -> Array:
    """Return the moments of a block's rows for each leaf, from the left."""
    leaf_index = np.cumsum(router.steps["right"] < 0) - 1
    moments = np.zeros((leaf_index[-1] + 1, _MOMENTS))
    _add_rows(router.leaves(block.keys), leaf_index, centres, block.target, block.weight, moments)
    return moments


def moments_by_node(shape: Shape, centres: Centres, by_leaf: Array) -> Array:
    """Sum the leaves' moments up the tree, moving each to its parent's centre."""
    moments = np.zeros((len(centres.value), _MOMENTS))
    moments[shape.is_leaf] = by_leaf
    _add_to_parents(shape.parent, centres, moments)
    return moments


def sums_from_moments(moments: Array, centres: Centres, value: Array) -> Array:
    """Return each node's sums of losses, were it to predict its `value`."""
    sums = np.empty((len(value), N_SUMS))
    _evaluate(moments, centres, value, sums)
    return sums


@inline
def _move(centres: Centres, old: float, new: float) -> tuple[float, float, float]:
    """Return the residual's shift, and the loss's base and slope, from one centre to another."""
    shift = (old - new) * centres.per_scale
    if not centres.is_poisson:
        return shift, shift * shift, 2 * shift
    log_ratio = math.log1p((old - new) / new) if old > new / 2 else math.log(max(old, 1e-300) / new)
    slope = 2 * log_ratio * centres.per_scale
    return shift, (old * slope - 2 * shift) * centres.per_scale, slope


@inline
def _moved(moments: Array, shift: float, base: float, slope: float) -> tuple[float, ...]:
    """Return the moments about a new centre, from what `_move` gives."""
    weight = moments[0]
    residual = moments[1]
    loss = moments[2]
    # The rest are weighted by w², and named for what they sum: by_dl is the sum of w²·d·l.
    ones = moments[3]
    by_d = moments[4]
    by_l = moments[5]
    by_dd = moments[6]
    by_dl = moments[7]
    by_ll = moments[8]
    new_l = by_l + base * ones + slope * by_d
    old_d_new_l = by_dl + base * by_d + slope * by_dd
    old_l_new_l = by_ll + base * by_l + slope * by_dl
    return (
        weight,
        residual + shift * weight,
        loss + base * weight + slope * residual,
        ones,
        by_d + shift * ones,
        new_l,
        by_dd + shift * (2 * by_d + shift * ones),
        old_d_new_l + shift * new_l,
        old_l_new_l + base * new_l + slope * old_d_new_l,
    )


@kernel
def _add_rows(
    leaf: Array, leaf_index: Array, centres: Centres, target: Array, weight: Array, moments: Array
) -> None:
    for row in range(len(leaf)):
        residual, loss, _ = _move(centres, target[row], centres.value[leaf[row]])
        w = weight[row]
        leaf_moments = moments[leaf_index[leaf[row]]]
        wd = w * residual
        wl = w * loss
        terms = w, wd, wl, w * w, w * wd, w * wl, wd * wd, wd * wl, wl * wl
        for k in range(_MOMENTS):
            leaf_moments[k] += terms[k]


@kernel
def _add_to_parents(parent: Array, centres: Centres, moments: Array) -> None:
    for node in range(len(parent) - 1, 0, -1):
        shift, base, slope = _move(centres, centres.value[node], centres.value[parent[node]])
        moved = _moved(moments[node], shift, base, slope)
        for k in range(_MOMENTS):
            moments[parent[node], k] += moved[k]


@kernel
def _evaluate(moments: Array, centres: Centres, value: Array, sums: Array) -> None:
    for node in range(len(value)):
        shift, base, slope = _move(centres, centres.value[node], value[node])
        _, _, loss, _, _, by_l, _, by_dl, by_ll = _moved(moments[node], shift, base, slope)
        sums[node, LOSS] = loss
        sums[node, CROSS] = by_l
        sums[node, SQUARES] = by_ll
        _, base, slope = _move(centres, value[node], value[0])
        sums[node, WITH_ROOT] = by_ll + base * by_l + slope * by_dl
