"""Select a model tree's regressors by backward elimination, on a small pilot tree."""

import math

import numpy as np

from frametree.learn.path import no_worse_as_leaves
from frametree.model.grown import Grown
from frametree.model.shape import Shape
from frametree.model.summaries import Moments
from frametree.runtime.compiled import Array
from frametree.significance import chi_squared_bound

_RIDGE = 1e-9  # of each regressor's variance, so that collinear ones can be told apart
_CUTS_TRIED = (
    100  # of each regressor: more than `CUTS_PER_COLUMN`, so the pilot errs toward pruning
)
_ROWS_PER_REGRESSOR = 4
_LEAST_TREND = 0.1  # of the error that the other regressors leave
_NOISE_FLOOR = 1e-10  # of the target's variance, which is all that a perfect fit leaves


def select_regressors(pilot: Grown, is_offered: Array, max_terms: int, drops_noise: bool) -> Array:
    """Return the indices of the offered regressors to keep, dropping the weakest one at a time.

    A regressor's gain is its squared t statistic, summed over the pilot's leaves when it is cut off
    at some depth. With `drops_noise`, that must be significant at one depth or more, so a
    regressor that matters only within a segment is kept.
    """
    pilot = _without_insignificant_splits(pilot)
    rows = pilot.node_rows
    correlation = _correlations(_moments_of(pilot))
    n_regressors = correlation.shape[1] - 1
    is_kept = is_offered.copy()
    if drops_noise and 2 * n_regressors > rows[0]:  # then every one would seem to be needed
        strength = np.where(is_offered, np.abs(correlation[0, :-1, -1]).round(9), -1)
        rank = np.argsort(-strength, stable=True).argsort()
        is_kept &= rank < max(rows[0] // _ROWS_PER_REGRESSOR, 1)
    is_variable = np.append(is_kept, True)
    correlation *= np.outer(is_variable, is_variable)
    inverse = np.linalg.inv(correlation[:, :-1, :-1] + _RIDGE * np.eye(n_regressors))
    with_target = correlation[:, :-1, -1]
    is_leaf_at_depth = _leaves_by_depth(pilot.shape)
    n_leaves = is_leaf_at_depth.sum(axis=1, keepdims=True)
    # Lenient, at a level of 1/√(p + 1), since to drop a real regressor costs more than noise does.
    critical_gain = chi_squared_bound(n_leaves, math.log(n_regressors + 1) / 2)

    while is_kept.sum() > 1:
        gains = _squared_t_statistics(inverse, with_target, is_kept, rows)
        significance = (is_leaf_at_depth @ gains / critical_gain).max(axis=0)
        significance = np.where(is_kept, significance, np.inf)
        weakest = (
            n_regressors - 1 - int(np.argmin(significance.round(6)[::-1]))
        )  # of ties, the last
        is_needed = significance[weakest] > 1 or not drops_noise
        if is_needed and is_kept.sum() <= max_terms:
            break
        # Sweep it out of each node's inverse.
        column = inverse[:, :, weakest].copy()
        inverse -= column[:, :, None] * (column / column[:, weakest, None])[:, None, :]
        is_kept[weakest] = False
    return np.flatnonzero(is_kept)


def has_trend(pilot: Grown, regressor: int, is_dated: Array) -> bool:
    """Tell whether one line in a date explains much, overall or within segments of other columns.

    `is_dated` tells the features that are the date or its parts. Below a split on those, a line
    only traces some stretch of the past.
    """
    is_split = ~pilot.shape.is_leaf
    splits_on_date = np.zeros(len(is_split), bool)
    splits_on_date[is_split] = is_dated[pilot.tests["column"][pilot.nodes["first_test"][is_split]]]
    segments = _without_insignificant_splits(pilot.collapse(splits_on_date))
    moments = _moments_of(segments)
    correlation = _correlations(moments)
    with_target = correlation[:, :-1, -1]
    inverse = np.linalg.inv(correlation[:, :-1, :-1] + _RIDGE * np.eye(with_target.shape[1]))
    slopes = np.einsum("nij,nj->ni", inverse, with_target)
    total = moments.products[:, -1, -1]
    error = total * np.maximum(1 - (slopes * with_target).sum(axis=1), _NOISE_FLOOR)
    gain = total * np.square(slopes[:, regressor]) / inverse[:, regressor, regressor]
    is_leaf_at_depth = _leaves_by_depth(segments.shape)
    return bool((is_leaf_at_depth @ gain > _LEAST_TREND * is_leaf_at_depth @ (gain + error)).any())


def _moments_of(grown: Grown) -> Moments:
    assert isinstance(grown.summary, Moments)
    return grown.summary


def _correlations(moments: Moments) -> Array:
    """Return each node's correlation matrix, with zeros for a variable that is constant there."""
    norm = np.sqrt(np.einsum("nii->ni", moments.products))
    inverse_norm = np.divide(1, norm, out=np.zeros_like(norm), where=norm > 1e-150)
    return np.asarray(moments.products * inverse_norm[:, :, None] * inverse_norm[:, None, :])


def _leaves_by_depth(shape: Shape) -> Array:
    """Tell, by depth and node, whether the node is a leaf of the tree cut off at that depth."""
    depths = np.arange(shape.depth.max() + 1)[:, None]
    return np.asarray((shape.depth == depths) | (shape.is_leaf & (shape.depth < depths)))


def _squared_t_statistics(inverse: Array, with_target: Array, is_kept: Array, rows: Array) -> Array:
    """Return by node and regressor how much error its removal would add, in units of the noise."""
    slopes = np.einsum("nij,nj->ni", inverse, with_target)
    unexplained = np.maximum(1 - (slopes * with_target).sum(axis=1), _NOISE_FLOOR)
    inflation = np.where(is_kept, np.einsum("nii->ni", inverse), 1)
    freedom = np.maximum(rows - is_kept.sum() - 1, 1)
    return np.asarray(np.square(slopes) / inflation * (freedom / unexplained)[:, None])


def _without_insignificant_splits(pilot: Grown) -> Grown:
    """Prune the splits that are not significant, which would make idle regressors look useful."""
    error = pilot.nodes["error"]
    is_leaf = pilot.shape.is_leaf
    n_coefficients = _moments_of(pilot).mean.shape[1]
    freedom = max(pilot.node_rows[0] - n_coefficients * is_leaf.sum(), 1)
    noise = error[is_leaf].sum() / freedom
    penalty = noise * chi_squared_bound(n_coefficients, math.log(_CUTS_TRIED * n_coefficients))
    return pilot.collapse(no_worse_as_leaves(pilot.shape, error + penalty))
