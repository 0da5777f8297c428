"""Fit a model tree (Quinlan, 1992): a tree with a linear regression in each leaf.

Unlike in M5, a split is judged by the regressions on its two sides.
"""

from dataclasses import replace

import numpy as np

from frametree.encode.encoding import Encoding
from frametree.encode.roles import MAX_REGRESSORS
from frametree.folds.clocks import columns_of_clock
from frametree.learn.learner import Fitted, Learner, affordable_leaf_sizes
from frametree.learn.screening import has_trend, select_regressors
from frametree.learn.trainer import RowHolder
from frametree.model.grown import Grown
from frametree.runtime.compiled import Array

MOST_EQUATIONS = 1000  # in a tree whose leaf size is automatic
_ROWS_PER_COEFFICIENT = 4  # with fewer, the search fits each side's noise
_MANY_REGRESSORS = 50
_PILOT_LEAVES = 20


class LinearLearner(Learner):
    def _fit(self, rows: RowHolder, is_branch: bool) -> Fitted:
        self._drop_idle_regressors(rows)
        return super()._fit(rows, is_branch)

    def _automatic_leaf_sizes(self, encoding: Encoding) -> list[int]:
        n_regressors = len(encoding.roles.regressors)
        least = max(_ROWS_PER_COEFFICIENT * (n_regressors + 1), 10, encoding.rows // MOST_EQUATIONS)
        sizes = [least]
        if self.options.prunes_on_folds:  # which also try sizes that give fewer equations
            sizes += [max(least, 20), max(least, 4 * encoding.rows // MOST_EQUATIONS)]
            # A third size helps little with many coefficients, where noise gains alike at any cut.
            if n_regressors <= _MANY_REGRESSORS:
                sizes.append(max(2 * least, 40))
        return affordable_leaf_sizes(sizes, encoding)

    def _drop_idle_regressors(self, rows: RowHolder) -> None:
        """Keep at most `max_terms` regressors, and only those that a small pilot tree needs."""
        encoding = rows.encoding
        n_regressors = len(encoding.roles.regressors)
        max_terms = self.options.max_terms or MAX_REGRESSORS
        drops_noise = self.options.prunes_on_folds and self.options.regressors is None
        if n_regressors < 2 or not (drops_noise or n_regressors > max_terms):
            return
        leaf_size = max(self._leaf_sizes(encoding)[-1], encoding.counted_rows // _PILOT_LEAVES)
        pilot = rows.grow(leaf_size)
        is_offered = np.ones(n_regressors, bool)
        if drops_noise and not self.options.extrapolate:
            is_offered = _without_trendless_dates(pilot, encoding)
        kept = select_regressors(pilot, is_offered, max_terms, drops_noise)
        if len(kept) == n_regressors:
            return
        rows.keep_columns(np.arange(len(encoding.features)), kept)
        roles = replace(rows.encoding.roles, n_dropped_regressors=n_regressors - len(kept))
        rows.encoding = replace(rows.encoding, roles=roles)


def _without_trendless_dates(pilot: Grown, encoding: Encoding) -> Array:
    """Tell which regressors to offer: all but the dates of the periods that show no trend.

    Each leaf would fit such a date's line to a season or a shock, and every later row would get
    the end of that line. The periods hardly see this, since most of them lie between others.
    """
    periods = [scheme.column for scheme in encoding.schemes if scheme.kind == "periods"]
    dates = {name for clock in periods for name in columns_of_clock(clock)}
    is_dated = np.array([feature.source in dates for feature in encoding.features])
    is_offered = np.array(
        [
            column.source not in dates or has_trend(pilot, index, is_dated)
            for index, column in enumerate(encoding.roles.regressors)
        ]
    )
    if not is_offered.any():  # a model tree needs a regressor
        is_offered[:] = True
    return is_offered
