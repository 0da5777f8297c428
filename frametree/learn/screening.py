"""Which regressors of a model tree earn their place, as a small tree with them all shows."""

import math

import numpy as np

from frametree.learn.path import no_worse_as_leaves
from frametree.model.grown import Grown
from frametree.model.leaves.ridge import MEAN
from frametree.runtime.compiled import Array

_RIDGE = 1e-9  # of each regressor's variance, so that collinear ones can be told apart
_CUTS_TRIED = 100  # of each column, in effect
_ROWS_PER_REGRESSOR = 4
_NOISE_FLOOR = 1e-10


def worthwhile(pilot: Grown, most: int, drops_noise: bool) -> Array:
    """The weakest goes, one at a time. To stay, it must beat chance at some depth of the tree."""
    pilot = _without_chance_splits(pilot)
    products, shape = pilot.summary[:, :MEAN], pilot.shape
    rows, count = pilot.nodes["stop"] - pilot.nodes["start"], products.shape[1] - 1
    spread = np.sqrt(np.einsum("nii->ni", products))
    per_spread = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-150)
    correlation = products * per_spread[:, :, None] * per_spread[:, None, :]
    # With nearly as many regressors as rows, every one seems to be needed.
    room = max(rows[0] // _ROWS_PER_REGRESSOR, 1) if drops_noise and 2 * count > rows[0] else count
    is_kept = np.argsort(-np.abs(correlation[0, :-1, -1]).round(9), stable=True).argsort() < room
    correlation *= np.outer(*[np.append(is_kept, True)] * 2)
    inverse = np.linalg.inv(correlation[:, :-1, :-1] + _RIDGE * np.eye(count))
    with_target = correlation[:, :-1, -1]
    depths = np.arange(shape.depth.max() + 1)[:, None]
    frontiers = (shape.depth == depths) | (shape.is_leaf & (shape.depth < depths))
    by_chance = _chi_squared_bound(frontiers.sum(axis=1, keepdims=True), math.log(count + 1) / 2)
    while (kept := int(is_kept.sum())) > 1:
        slopes = np.einsum("nij,nj->ni", inverse, with_target)
        left = np.maximum(1 - (slopes * with_target).sum(axis=1), _NOISE_FLOOR)
        diagonal = np.where(is_kept, np.einsum("nii->ni", inverse), 1)
        gains = np.square(slopes) / diagonal * (np.maximum(rows - kept - 1, 1) / left)[:, None]
        worth = np.where(is_kept, (frontiers @ gains / by_chance).max(axis=0), np.inf)
        weakest = count - 1 - int(np.argmin(worth.round(6)[::-1]))
        if kept <= most and (worth[weakest] > 1 or not drops_noise):
            break
        column = inverse[:, :, weakest].copy()
        inverse -= column[:, :, None] * (column / column[:, weakest, None])[:, None, :]
        is_kept[weakest] = False
    return np.flatnonzero(is_kept)


def _chi_squared_bound(freedom: Array | int, log_odds: float) -> Array:
    """Laurent and Massart's, which chance passes with odds under 1 in exp(log_odds)."""
    return np.asarray(freedom + 2 * np.sqrt(freedom * log_odds) + 2 * log_odds)


def _without_chance_splits(pilot: Grown) -> Grown:
    """Each is the best of many, and so flatters every regressor."""
    error, is_leaf, terms = pilot.nodes["error"], pilot.shape.is_leaf, pilot.summary.shape[2]
    noise = error[is_leaf].sum() / max(pilot.nodes["stop"][0] - terms * is_leaf.sum(), 1)
    penalty = noise * _chi_squared_bound(terms, math.log(_CUTS_TRIED * terms))
    return pilot.collapse(no_worse_as_leaves(pilot.shape, error + penalty))
