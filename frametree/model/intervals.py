"""Where a new row's own target will lie, from the residuals of rows that the folds held out.

A residual is measured against its leaf's own noise, so one set of quantiles serves every leaf.
"""

from dataclasses import replace
from numbers import Real
from statistics import NormalDist

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.model.leaves import Leaves
from frametree.model.model import Model
from frametree.model.predict import leaf_ids, predictions
from frametree.model.shape import Shape
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets.amounts import read_weights
from frametree.targets.rows import exposure_of

_TAILS = np.array([0.5, 1, 2.5, 5, 10, 25, 50, 75, 100, 150, 200, 250, 300, 400, 500]) / 1000
_SHARES = np.append(_TAILS, 1 - _TAILS[::-1])
_BINS_PER_UNIT, _WIDEST = 500, 12  # of a residual's inverse hyperbolic sine
_PARENT_ROWS = 20  # that a parent's noise counts for in its child's
# Smaller leaves fit more of their rows' noise, which the residuals do not allow for.
_MOST_GROWTH, _AMPLE_LEAF_ROWS, _SPARE_LEAVES = 1.5, 100, 2
_SAME_ERROR = 1.1  # times that of the fit


def mean_errors(shape: Shape, rows: Array, weight: Array, error: Array) -> Array:
    """By node, that of its leaves, moved toward that of the leaves around it."""
    own = shape.sum_up(error * shape.is_leaf) / np.where(weight > 0, weight, 1)
    for level in shape.by_depth()[1:]:
        inherited = _PARENT_ROWS * own[shape.parent[level]]
        own[level] = (rows[level] * own[level] + inherited) / (rows[level] + _PARENT_ROWS)
    return np.asarray(own)


def count_residuals(leaves: Leaves, errors: Array, leaf: Array, block: Block) -> Array:
    """As a histogram, which adds up over blocks."""
    predicted = leaves.predict(leaf, block.regressors, np.arange(len(leaf)))
    noise = leaves.target_type.residual_scale(errors[leaf], predicted, exposure_of(block.recorded))
    with np.errstate(over="ignore"):
        place = np.arcsinh((block.target - predicted) / np.maximum(noise, 1e-300))
    bins = np.rint((place.clip(-_WIDEST, _WIDEST) + _WIDEST) * _BINS_PER_UNIT).astype(np.intp)
    return np.bincount(bins, minlength=2 * _WIDEST * _BINS_PER_UNIT + 1)


def quantiles_of(counts: Array) -> tuple[float, ...]:
    """A new row is one more among them, so each rank is rounded outward."""
    rows, side = counts.sum(), np.repeat([-1, 1], len(_TAILS))
    ranks = (side * np.ceil(side * _SHARES * (rows + 1))).clip(1, rows)
    bins = np.searchsorted(counts.cumsum(), ranks) + side / 2
    return tuple(np.sinh(bins / _BINS_PER_UNIT - _WIDEST).round(4).tolist())


def check_level(model: Model, level: float) -> None:
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level <= 0.999:
        raise FrametreeError(f"level must be above 0 and at most 0.999, not {level!r}.")
    if not model.target_type.has_intervals:
        raise FrametreeError(
            f"interval is for numbers and counts, not for {model.wording.title.lower()} trees. "
            "segments() gives an interval for each leaf's figure."
        )
    if not model.header.tuning.residuals:
        raise FrametreeError(
            'interval needs held-out residuals, and this tree has none. Fit again with prune="cv".'
        )
    usual = min(model.header.tuning.validated[0] / _MOST_GROWTH, _AMPLE_LEAF_ROWS)
    if model.table["rows"][0] < usual * (model.n_leaves - _SPARE_LEAVES):
        raise FrametreeError(
            "An edit left this tree's leaves much smaller than those that were cross-validated, "
            "so its intervals would be too narrow. Prune it, refit it on more rows, or fit again."
        )


def intervals(model: Model, level: float, frame: pl.DataFrame) -> pl.DataFrame:
    kind, predicted = model.target_type, predictions(model, frame).to_series().to_numpy()
    errors = mean_errors(model.shape, *map(model.array, ("rows", "weight", "error")))
    name = kind.companion_columns[0].name if kind.companion_columns else None
    exposure = read_weights(frame, name, np.ones(frame.height, bool), "exposure")
    noise = kind.residual_scale(
        errors[leaf_ids(model, frame)], predicted, np.where(exposure, exposure, 1)
    )
    ends = np.interp([0.5 - level / 2, 0.5 + level / 2], _SHARES, model.header.tuning.residuals)
    if (kept := _share_validated(model)) < 1:
        # What pruning added to the error has no known skew, and a Poisson's noise knows none of it.
        usual = max(NormalDist().inv_cdf(0.5 + level / 2), np.ptp(ends) / 2)
        ends = np.array([-1, 1]) * np.sqrt(kept * np.square(ends) + (1 - kept) * usual**2)
        ends /= np.sqrt(kept) if name else 1
    low, high = (np.maximum(predicted + end * noise, kind.least_value) * exposure for end in ends)
    return pl.DataFrame({"low": low, "high": high})


def _error_per_row(model: Model) -> float:
    return float(model.array("error")[model.shape.is_leaf].sum() / model.table["rows"][0])


def _share_validated(model: Model) -> float:
    """The share of its training error that the cross-validated tree had too."""
    before, error = model.header.tuning.validated[1], _error_per_row(model)
    return before / error if 0 < _SAME_ERROR * before < error else 1.0


def rescaled(refit: Model, before: Model) -> Model:
    """The same splits on other rows have another error, which is no sign of pruning."""
    tuning = refit.header.tuning
    validated = tuning.validated[0], _share_validated(before) * _error_per_row(refit)
    return Model(refit.table, replace(refit.header, tuning=replace(tuning, validated=validated)))
