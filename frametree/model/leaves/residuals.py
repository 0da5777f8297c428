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
from frametree.model.leaves.losses import CROSS, LOSS, SQUARES, WITH_ROOT
from frametree.model.shape import Shape
from frametree.model.walk import Router
from frametree.runtime.compiled import Array, inline, kernel

_MOMENTS = 9


class Centres(NamedTuple):
    value: Array  # by node
    per_scale: float  # of a residual. A loss is scaled by its square, which keeps the sums in range
    is_poisson: bool


def moments_by_leaf(router: Router, centres: Centres, block: Block) -> Array:
    """A row for each leaf, from the left."""
    place = np.cumsum(router.steps["right"] < 0) - 1
    moments = np.zeros((place[-1] + 1, _MOMENTS))
    _add_rows(router.leaves(block.keys), place, centres, block.target, block.weight, moments)
    return moments


def moments_by_node(shape: Shape, centres: Centres, by_leaf: Array) -> Array:
    moments = np.zeros((len(centres.value), _MOMENTS))
    moments[shape.is_leaf] = by_leaf
    _add_to_parents(shape.parent, centres, moments)
    return moments


def sums_from_moments(moments: Array, centres: Centres, value: Array) -> Array:
    sums = np.empty((len(value), 4))
    _evaluate(moments, centres, value, sums)
    return sums


@inline
def _move(centres: Centres, old: float, new: float) -> tuple[float, float, float]:
    """From one centre to another: what a residual gains, and the loss's base and slope."""
    gap = (old - new) * centres.per_scale
    if not centres.is_poisson:
        return gap, gap * gap, 2 * gap
    log_ratio = math.log1p((old - new) / new) if old > new / 2 else math.log(max(old, 1e-300) / new)
    slope = 2 * log_ratio * centres.per_scale
    return gap, (old * slope - 2 * gap) * centres.per_scale, slope


@inline
def _moved(moments: Array, gap: float, base: float, slope: float) -> tuple[float, ...]:
    weight, residual, loss = moments[0], moments[1], moments[2]
    ones, by_d, by_l = moments[3], moments[4], moments[5]
    by_dd, by_dl, by_ll = moments[6], moments[7], moments[8]
    new_l = by_l + base * ones + slope * by_d
    old_d_new_l = by_dl + base * by_d + slope * by_dd
    old_l_new_l = by_ll + base * by_l + slope * by_dl
    return (
        weight,
        residual + gap * weight,
        loss + base * weight + slope * residual,
        ones,
        by_d + gap * ones,
        new_l,
        by_dd + gap * (2 * by_d + gap * ones),
        old_d_new_l + gap * new_l,
        old_l_new_l + base * new_l + slope * old_d_new_l,
    )


@kernel
def _add_rows(
    leaf: Array, place: Array, centres: Centres, target: Array, weight: Array, moments: Array
) -> None:
    for row in range(len(leaf)):
        residual, loss, _ = _move(centres, target[row], centres.value[leaf[row]])
        w, own = weight[row], moments[place[leaf[row]]]
        wd, wl = w * residual, w * loss
        terms = w, wd, wl, w * w, w * wd, w * wl, wd * wd, wd * wl, wl * wl
        for k in range(_MOMENTS):
            own[k] += terms[k]


@kernel
def _add_to_parents(parent: Array, centres: Centres, moments: Array) -> None:
    for node in range(len(parent) - 1, 0, -1):
        gap, base, slope = _move(centres, centres.value[node], centres.value[parent[node]])
        moved = _moved(moments[node], gap, base, slope)
        for k in range(_MOMENTS):
            moments[parent[node], k] += moved[k]


@kernel
def _evaluate(moments: Array, centres: Centres, value: Array, sums: Array) -> None:
    for node in range(len(value)):
        gap, base, slope = _move(centres, centres.value[node], value[node])
        _, _, loss, _, _, by_l, _, by_dl, by_ll = _moved(moments[node], gap, base, slope)
        sums[node, LOSS], sums[node, CROSS], sums[node, SQUARES] = loss, by_l, by_ll
        _, base, slope = _move(centres, value[node], value[0])
        sums[node, WITH_ROOT] = by_ll + base * by_l + slope * by_dl
