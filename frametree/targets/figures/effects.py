"""The figures of treatment effects."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.significance import BEST_CUT_GAIN
from frametree.targets import qini
from frametree.targets.effects import Effects
from frametree.targets.figures import intervals
from frametree.targets.figures.base import Observed, TreeShape, refuse_times
from frametree.targets.figures.two_column import Estimates, TwoColumnFigures
from frametree.targets.ratio import ratio
from frametree.targets.trial import Effect, Trial, mean_effect

_ARM_COLUMNS: dict[str, pl.DataType] = {
    "treated": pl.Float64(),  # the arm's plain mean
    "control": pl.Float64(),
    "treated_rows": pl.Int64(),
    "control_rows": pl.Int64(),
}
_NO_EFFECT = Effect(estimate=np.nan, variance=np.nan, effective_groups=0)


class _Arms(NamedTuple):
    """One node's row of `_ARM_COLUMNS`."""

    treated: float
    control: float
    treated_rows: float
    control_rows: float


class EffectFigures(TwoColumnFigures[Effects, Trial]):
    """Each node's effect, with each arm's mean and rows."""

    neutral_value: ClassVar = 0.0
    extra_columns: ClassVar = {"own_weight": pl.Float64()} | _ARM_COLUMNS

    def _estimate(self, recorded: Trial, counts: Array, runs: list[slice]) -> Estimates:
        arms: list[_Arms] = []
        effects: list[Effect] = []
        for run in runs:
            trial = records.take(recorded, run)
            arms.append(_describe_arms(trial, counts[run]))
            effects.append(self._effect(trial, counts[run], arms[-1]))
        groups = np.array([effect.effective_groups for effect in effects], np.float64)
        variance_of_effect = np.array([effect.variance for effect in effects])
        return Estimates(
            effective_rows=groups,
            mean=np.array([effect.estimate for effect in effects]),
            # That of one row, were the effect a mean of as many rows as the smaller arm has.
            variance=variance_of_effect * np.maximum(groups - 1, 0),
            extra={
                name: pl.Series(values, nan_to_null=True).cast(_ARM_COLUMNS[name])
                for name, values in zip(_Arms._fields, np.array(arms).T, strict=True)
            },
        )

    def _effect(self, trial: Trial, counts: Array, arms: _Arms) -> Effect:
        arm_rows = arms.treated_rows, arms.control_rows
        if not min(arm_rows):
            return _NO_EFFECT
        effect = mean_effect(trial, counts)
        if not self.target_type.outcome_classes:
            return effect
        # An arm with no event has no variance, and yet is in doubt.
        least_variance = sum(1 / (rows + 2) ** 2 for rows in arm_rows)
        return effect._replace(variance=effect.variance + least_variance)

    def to_columns(self, observed: Observed, shape: TreeShape) -> dict[str, pl.Series]:
        """Return the figures, with variances that allow for the winner's curse.

        The rows that chose a split overstate it, the more so the nearer it is to chance. So a
        node's variance is up to doubled, by how little its effect differs from its parent's.
        This is a rule of thumb that brings coverage near 95% in a cross-validated tree. The
        estimate is not honest in the sense of sample splitting: `segments(held_out)` is.
        """
        parent = shape.parent
        variance_of_effect = ratio(observed.variance, observed.effective_rows - 1)
        squared_z = ratio(
            np.square(observed.mean - observed.mean[parent]),
            np.abs(variance_of_effect - variance_of_effect[parent]),
        )
        was_selected = (parent >= 0) & (self.target_type.options["prune"] in ("cv", "1se"))
        inflation = 1 + was_selected * BEST_CUT_GAIN / np.fmax(squared_z, BEST_CUT_GAIN)
        return super().to_columns(observed._replace(variance=observed.variance * inflation), shape)

    def node_values(self, observed: Observed) -> Array:
        """Return the doubly robust effects. The criterion's are weighted by overlap."""
        return observed.mean

    def confidence_interval(self, observed: Observed) -> tuple[Array, Array]:
        return intervals.for_mean(observed.mean, observed.variance, observed.effective_rows)

    def segment_columns(
        self, observed: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        refuse_times(at)
        control, treated = self.target_type.arms
        columns = {name: observed.extra[name][leaves].to_numpy() for name in _ARM_COLUMNS}
        columns["treated_arm"] = np.full(len(leaves), treated)
        columns["control_arm"] = np.full(len(leaves), control)
        return columns

    def gains_curve(self, observed: Observed, leaves: Array, label: object) -> tuple[Array, Array]:
        """Return the cumulative share of the rows, and the Qini curve."""
        treated = _arm_totals(observed, leaves, "treated")
        if self.target_type.adjusts_rows:
            curve = qini.adjusted_curve(treated.weight, observed.mean[leaves])
        else:
            curve = qini.plain_curve(treated, _arm_totals(observed, leaves, "control"))
        return observed.share[leaves].cumsum(), curve


def _describe_arms(trial: Trial, counts: Array) -> _Arms:
    def mean_outcome(is_in_arm: Array) -> float:
        return float(ratio(trial.weight * is_in_arm @ trial.outcome, trial.weight @ is_in_arm))

    is_control = 1 - trial.arm
    return _Arms(
        treated=mean_outcome(trial.arm),
        control=mean_outcome(is_control),
        treated_rows=float(counts @ trial.arm),
        control_rows=float(counts @ is_control),
    )


def _arm_totals(observed: Observed, leaves: Array, arm: str) -> qini.ArmTotals:
    """Return an arm's totals in these leaves, whose weight is shared out as their rows are."""
    weight_per_row = np.nan_to_num(ratio(observed.weight, observed.rows))[leaves]
    rows = np.nan_to_num(observed.extra[f"{arm}_rows"][leaves].to_numpy())
    mean = np.nan_to_num(observed.extra[arm][leaves].to_numpy())
    weight = weight_per_row * rows
    return qini.ArmTotals(weight, weight * mean)
