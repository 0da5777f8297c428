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


class _Regressions:
    """Each node's ridge regression, in standard units, from which regressors can be dropped.

    Real tables have collinear columns, such as a full set of dummies. Their inverse has few good
    digits, so the slopes and the error come from a Cholesky factor, and are then only updated.
    """

    def __init__(self, correlation: Array) -> None:
        n_variables = correlation.shape[1]
        lower = np.linalg.cholesky(correlation + _RIDGE * np.eye(n_variables))
        inverse_lower = np.linalg.inv(lower[:, :-1, :-1])
        self._inverse = inverse_lower.mT @ inverse_lower
        self._slopes = np.einsum("ni,nij->nj", lower[:, -1, :-1], inverse_lower)
        self.unexplained = np.square(lower[:, -1, -1])  # at least the ridge, even in a perfect fit

    def lost_without(self, regressor: int) -> Array:
        """Return by node the share of the target's variance that this regressor alone explains."""
        inflation = self._inverse[:, regressor, regressor]
        return np.asarray(np.square(self._slopes[:, regressor]) / inflation)

    def squared_t_statistics(self, is_kept: Array, rows: Array) -> Array:
        """Return by node and regressor the error that its removal would add, over the noise."""
        inflation = np.where(is_kept, np.einsum("nii->ni", self._inverse), 1)
        freedom = np.maximum(rows - is_kept.sum() - 1, 1)
        per_noise = freedom / self.unexplained
        return np.asarray(np.square(self._slopes) / inflation * per_noise[:, None])

    def drop(self, regressor: int) -> None:
        """Sweep a regressor out of each node's regression."""
        self.unexplained += self.lost_without(regressor)
        column = self._inverse[:, :, regressor].copy()
        on_others = column / column[:, regressor, None]
        self._slopes -= on_others * self._slopes[:, regressor, None]
        self._inverse -= column[:, :, None] * on_others[:, None, :]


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
    regressions = _Regressions(correlation)
    is_leaf_at_depth = _leaves_by_depth(pilot.shape)
    n_leaves = is_leaf_at_depth.sum(axis=1, keepdims=True)
    # Lenient, at a level of 1/√(p + 1), since to drop a real regressor costs more than noise does.
    critical_gain = chi_squared_bound(n_leaves, math.log(n_regressors + 1) / 2)

    while is_kept.sum() > 1:
        gains = regressions.squared_t_statistics(is_kept, rows)
        significance = (is_leaf_at_depth @ gains / critical_gain).max(axis=0)
        significance = np.where(is_kept, significance, np.inf)
        weakest = (
            n_regressors - 1 - int(np.argmin(significance.round(6)[::-1]))
        )  # of ties, the last
        is_needed = significance[weakest] > 1 or not drops_noise
        if is_needed and is_kept.sum() <= max_terms:
            break
        regressions.drop(weakest)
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
    regressions = _Regressions(_correlations(moments))
    total = moments.products[:, -1, -1]
    error = total * regressions.unexplained
    gain = total * regressions.lost_without(regressor)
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


def _without_insignificant_splits(pilot: Grown) -> Grown:
    """Prune the splits that are not significant, which would make idle regressors look useful."""
    error = pilot.nodes["error"]
    is_leaf = pilot.shape.is_leaf
    n_coefficients = _moments_of(pilot).mean.shape[1]
    freedom = max(pilot.node_rows[0] - n_coefficients * is_leaf.sum(), 1)
    noise = error[is_leaf].sum() / freedom
    penalty = noise * chi_squared_bound(n_coefficients, math.log(_CUTS_TRIED * n_coefficients))
    return pilot.collapse(no_worse_as_leaves(pilot.shape, error + penalty))
