"""The Qini curve (Radcliffe, 2007): the gain from treating the highest segments first."""

from typing import NamedTuple

import numpy as np

from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets.ratio import ratio
from frametree.targets.trial import Trial, effects_by_segment


class ArmTotals(NamedTuple):
    """One arm's rows in each segment, from the highest predicted effect to the lowest."""

    weight: Array
    outcome: Array  # the weighted sum


def plain_curve(treated: ArmTotals, control: ArmTotals) -> Array:
    """Return what the treated rows so far gained over as many controls, over all treated rows.

    It is NaN until both arms have been seen.
    """
    treated_weight = treated.weight.cumsum()
    treated_mean = ratio(treated.outcome.cumsum(), treated_weight)
    control_mean = ratio(control.outcome.cumsum(), control.weight.cumsum())
    return np.asarray(treated_weight * (treated_mean - control_mean) / treated.weight.sum())


def adjusted_curve(treated_weight: Array, effect: Array) -> Array:
    """Return the curve from each segment's adjusted effect, where plain means do not compare."""
    gained = np.where(treated_weight > 0, treated_weight * effect, 0)
    return np.asarray(gained.cumsum() / treated_weight.sum())


def qini_score(trial: Trial, predicted: Array, weight: Array) -> float:
    """Return the area between the Qini curve and the straight line to its end."""
    has_weight = weight > 0
    trial = records.take(trial._replace(weight=weight), has_weight)
    if not 0 < trial.arm.mean() < 1:
        raise FrametreeError("The Qini score needs rows of both arms.")
    _, segment = np.unique(-predicted[has_weight], return_inverse=True)
    treated = _arm_totals(trial, trial.arm, segment)
    control = _arm_totals(trial, 1 - trial.arm, segment)
    if trial.if_treated.any() or trial.if_control.any():
        curve = adjusted_curve(treated.weight, effects_by_segment(trial, segment))
    else:
        curve = plain_curve(treated, control)
    if np.isnan(curve).any():
        raise FrametreeError(
            "In these rows a segment lacks one of the arms, so its effect and the Qini score are "
            "unknown. segments(data) shows which. Give more rows, or prune the tree."
        )
    mean_heights = (curve + np.append(0, curve[:-1])) / 2
    area = (treated.weight + control.weight) @ mean_heights / trial.weight.sum()
    return float(area - curve[-1] / 2)


def _arm_totals(trial: Trial, is_in_arm: Array, segment: Array) -> ArmTotals:
    weight = trial.weight * is_in_arm
    return ArmTotals(np.bincount(segment, weight), np.bincount(segment, weight * trial.outcome))
