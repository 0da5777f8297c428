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
from frametree.model import formula as form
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


def _check_level(model: Model, level: float) -> None:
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
    validated_leaf_rows = model.header.tuning.validated.rows_per_leaf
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


class Intervals:
    """The `low` and `high` that each row's target lies between, at one level."""

    def __init__(self, model: Model, level: float) -> None:
        _check_level(model, level)
        self._model = model
        self._exposure = next(iter(model.companion_columns), None)
        self._errors = mean_errors(
            model.shape, model.array("rows"), model.array("weight"), model.array("error")
        )
        ends = _scaled_ends(model, level, has_exposure=self._exposure is not None)
        self._ends = dict(zip(("low", "high"), ends.tolist(), strict=True))
        least, self._greatest = model.header.bounds
        if math.isfinite(model.target_type.least_value):
            least = model.target_type.least_value
        self._least = least

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        model = self._model
        predicted = predictions(model, frame).to_series().to_numpy()
        exposure_name = self._exposure.name if self._exposure else None
        exposure = read_weights(frame, exposure_name, np.ones(frame.height, bool), "exposure")
        errors = self._errors[leaf_ids(model, frame)]
        return pl.DataFrame(self._about(predicted, errors, exposure))

    def _about(self, predicted: Array, errors: Array, exposure: Array) -> dict[str, Array]:
        residual_scale = self._model.target_type.residual_scale
        noise = residual_scale(errors, predicted, np.where(exposure, exposure, 1))
        least = -np.inf if self._least is None else self._least  # numpy 2.0 needs one bound
        return {
            name: (predicted + end * noise).clip(least, self._greatest) * exposure
            for name, end in self._ends.items()
        }

    def formulas(self) -> dict[str, form.Formula]:
        model = self._model
        ones = np.ones(model.table.height)
        if not (model.regressors() or self._exposure):  # then each leaf has one interval
            nodes = np.arange(model.table.height)
            no_inputs = np.zeros((len(nodes), len(model.header.regressors)))
            by_node = self._about(model.leaves.predict(nodes, no_inputs, nodes), self._errors, ones)
            return {name: form.coefficient(ends) for name, ends in by_node.items()}
        unit_noise = model.target_type.residual_scale(self._errors, ones, 1)
        return {name: self._end_formula(end * unit_noise) for name, end in self._ends.items()}

    def _end_formula(self, steps: Array) -> form.Formula:
        """Return one end's formula. `steps` lead to it where prediction and exposure are 1."""
        model = self._model
        predicted = form.Named("sums", ("predicted",), model.leaves.formula(model.shape))
        factors: list[form.Formula] = [form.coefficient(steps)]
        if not model.target_type.loss.has_identity_link:  # a count's variance follows its mean
            factors.append(form.Power(predicted, 0.5))
        if self._exposure is None:
            return self._held(form.Sum((predicted, form.Product(tuple(factors)))))

        # A missing exposure counts as a negative one, and neither has an interval.
        exposure = form.Coalesce((form.Number(self._exposure), form.Constant(-1.0)))
        factors.append(form.Power(exposure, -0.5))
        rate = self._held(form.Sum((predicted, form.Product(tuple(factors)))))
        if_none = form.Choice(
            form.EqualsAny(exposure, (0.0,)), form.Constant(0.0), form.Constant(None)
        )
        return form.Choice(form.Exceeds(exposure, 0.0), form.Product((rate, exposure)), if_none)

    def _held(self, end: form.Formula) -> form.Formula:
        low = None if self._least is None else form.Constant(self._least)
        high = None if self._greatest is None else form.Constant(self._greatest)
        return form.Clamp(end, low, high)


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
    validated_error = model.header.tuning.validated.error_per_row
    error = _error_per_row(model)
    return validated_error / error if 0 < _SAME_ERROR * validated_error < error else 1.0


def rescaled(refit: Model, before: Model) -> Model:
    """Return a refitted model whose validated error is on the scale of its new rows.

    The same splits on other rows have another error, which must not be taken for pruning.
    """
    tuning = refit.header.tuning
    error_per_row = _share_validated(before) * _error_per_row(refit)
    validated = tuning.validated._replace(error_per_row=error_per_row)
    return Model(refit.table, replace(refit.header, tuning=replace(tuning, validated=validated)))
