"""Prediction intervals, from the residuals of the rows that the folds held out.

A residual is divided by the noise of its leaf, so one set of quantiles serves every leaf.
"""

import math
from dataclasses import replace
from numbers import Real
from statistics import NormalDist

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.model.leaves.estimates import Estimates
from frametree.model.model import Model
from frametree.model.predict import leaf_ids, predictions
from frametree.model.shape import Shape
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets import Target
from frametree.targets.amounts import read_weights
from frametree.targets.rows import exposure_of

# The shares at which a model keeps the quantiles of its residuals.
_TAILS = np.array([0.5, 1, 2.5, 5, 10, 25, 50, 75, 100, 150, 200, 250, 300, 400, 500]) / 1000
_SHARES = np.append(_TAILS, 1 - _TAILS[::-1])
# The histogram is of a residual's inverse hyperbolic sine, up to this size on either side.
_WIDEST = 12
_BINS_PER_UNIT = 500
_PARENT_ROWS = 20  # that a parent's noise counts for in its child's
# Smaller leaves fit more of their rows' noise, which the residuals do not allow for. So an edit
# may shrink the mean leaf by only this factor, or to an ample size, not counting a few leaves.
_MOST_GROWTH = 1.5
_AMPLE_LEAF_ROWS = 100
_SPARE_LEAVES = 2
_WHOLES = (1.0, 100.0)
_NEAR_WHOLE = 0.98  # a target that comes so near to a whole, and never passes it, is a share
_SAME_ERROR = 1.1  # a training error within this factor of the fit's widens no interval


def mean_errors(shape: Shape, rows: Array, weight: Array, error: Array) -> Array:
    """Return by node the mean error of the leaves below it, shrunk toward its parent's."""
    means = shape.sum_up(error * shape.is_leaf) / np.where(weight > 0, weight, 1)
    for level in shape.by_depth()[1:]:
        inherited = _PARENT_ROWS * means[shape.parent[level]]
        means[level] = (rows[level] * means[level] + inherited) / (rows[level] + _PARENT_ROWS)
    return np.asarray(means)


def count_residuals(leaves: Estimates, errors: Array, leaf: Array, block: Block) -> Array:
    """Return a histogram of a block's scaled residuals, which adds up over blocks."""
    predicted = leaves.predict(leaf, block.regressors, np.arange(len(leaf)))
    noise = leaves.target_type.residual_scale(errors[leaf], predicted, exposure_of(block.recorded))
    with np.errstate(over="ignore"):
        position = np.arcsinh((block.target - predicted) / np.maximum(noise, 1e-300))
    bins = np.rint((position.clip(-_WIDEST, _WIDEST) + _WIDEST) * _BINS_PER_UNIT).astype(np.intp)
    return np.bincount(bins, minlength=2 * _WIDEST * _BINS_PER_UNIT + 1)


def quantiles_of(counts: Array) -> tuple[float, ...]:
    """Return the quantiles at `_SHARES` of a histogram from `count_residuals`.

    A new row is one more among the residuals, so each rank is rounded outward.
    """
    rows = counts.sum()
    side = np.repeat([-1, 1], len(_TAILS))
    ranks = (side * np.ceil(side * _SHARES * (rows + 1))).clip(1, rows)
    bins = np.searchsorted(counts.cumsum(), ranks) + side / 2
    return tuple(np.sinh(bins / _BINS_PER_UNIT - _WIDEST).round(4).tolist())


def bounds_of(target: Target, least: float, greatest: float) -> tuple[float | None, float | None]:
    """Return the bounds that a target of this range seems to have: 0, and the whole of a share."""
    if not target.has_intervals or least < 0 < greatest:
        return None, None
    if least < 0:
        return None, 0.0
    wholes = () if target.companion_columns else _WHOLES  # a rate is no share
    return 0.0, next((whole for whole in wholes if _NEAR_WHOLE * whole <= greatest <= whole), None)


def check_level(model: Model, level: float) -> None:
    """Refuse a level that is out of range, or a tree whose intervals would not hold."""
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
    validated_leaf_rows, _ = model.header.tuning.validated
    validated_leaves = model.header.tuning.scored_leaves
    # Each end needs a held-out row at it or beyond.
    n_rows = round(validated_leaf_rows * validated_leaves) or model.table["rows"][0]
    fewest_rows = math.ceil(round(2 / (1 - level), 6)) - 1
    if n_rows < fewest_rows:
        raise FrametreeError(
            f"An interval of level {level:g} needs {fewest_rows:,} rows, and this tree was fitted "
            f"on {n_rows:,}. Ask for a lower level, or fit on more rows."
        )
    least_leaf_rows = min(validated_leaf_rows / _MOST_GROWTH, _AMPLE_LEAF_ROWS)
    if model.table["rows"][0] < least_leaf_rows * (model.n_leaves - _SPARE_LEAVES):
        raise FrametreeError(
            "An edit left this tree's leaves much smaller than those that were cross-validated, "
            "so its intervals would be too narrow. Prune it, refit it on more rows, or fit again."
        )


def intervals(model: Model, level: float, frame: pl.DataFrame) -> pl.DataFrame:
    """Return for each row the `low` and `high` that its target lies between, at this level."""
    target_type = model.target_type
    predicted = predictions(model, frame).to_series().to_numpy()
    errors = mean_errors(
        model.shape, model.array("rows"), model.array("weight"), model.array("error")
    )
    companions = target_type.companion_columns
    exposure_name = companions[0].name if companions else None
    exposure = read_weights(frame, exposure_name, np.ones(frame.height, bool), "exposure")
    noise = target_type.residual_scale(
        errors[leaf_ids(model, frame)], predicted, np.where(exposure, exposure, 1)
    )
    least, greatest = model.header.bounds
    low, high = (
        np.maximum(predicted + end * noise, target_type.least_value).clip(least, greatest)
        * exposure
        for end in _scaled_ends(model, level, has_exposure=bool(exposure_name))
    )
    return pl.DataFrame({"low": low, "high": high})


def _scaled_ends(model: Model, level: float, has_exposure: bool) -> Array:
    """Return the two ends of an interval about the prediction, as multiples of a row's noise."""
    ends = np.interp([0.5 - level / 2, 0.5 + level / 2], _SHARES, model.header.tuning.residuals)
    share = _share_validated(model)
    if share < 1:
        # What pruning added to the error has no known skew, so it widens both ends alike.
        half_width = max(NormalDist().inv_cdf(0.5 + level / 2), np.ptp(ends) / 2)
        ends = np.array([-1, 1]) * np.sqrt(share * np.square(ends) + (1 - share) * half_width**2)
        if has_exposure:  # Poisson noise follows the prediction, and holds none of that error
            ends /= np.sqrt(share)
    return np.asarray(ends)


def _error_per_row(model: Model) -> float:
    return float(model.array("error")[model.shape.is_leaf].sum() / model.table["rows"][0])


def _share_validated(model: Model) -> float:
    """Return the share of this tree's training error that the cross-validated tree had too."""
    _, validated_error = model.header.tuning.validated
    error = _error_per_row(model)
    return validated_error / error if 0 < _SAME_ERROR * validated_error < error else 1.0


def rescaled(refit: Model, before: Model) -> Model:
    """Return a refitted model whose validated error is on the scale of its new rows.

    The same splits on other rows have another error, which must not be taken for pruning.
    """
    tuning = refit.header.tuning
    leaf_rows, _ = tuning.validated
    validated = leaf_rows, _share_validated(before) * _error_per_row(refit)
    return Model(refit.table, replace(refit.header, tuning=replace(tuning, validated=validated)))
