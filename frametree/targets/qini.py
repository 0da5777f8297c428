"""The Qini curve (Radcliffe, 2007): the gain from treating the highest segments first."""

import numpy as np

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets.base import ratio
from frametree.targets.trial import Trial, effects_by


def plain_curve(treated: Array, treated_sum: Array, control: Array, control_sum: Array) -> Array:
    """Return what the treated rows so far gained over as many controls, for each treated row.

    It is NaN until both arms have been seen.
    """
    treated_mean = ratio(treated_sum.cumsum(), treated.cumsum())
    control_mean = ratio(control_sum.cumsum(), control.cumsum())
    return np.asarray(treated.cumsum() * (treated_mean - control_mean) / treated.sum())


def adjusted_curve(treated: Array, effect: Array) -> Array:
    """Return the curve from each segment's own effect, where plain means cannot be compared."""
    return np.asarray(np.where(treated > 0, treated * effect, 0).cumsum() / treated.sum())


def qini_score(recorded: Array, predicted: Array, weight: Array) -> float:
    """Return the area between the Qini curve and the straight line to its end."""
    has_weight = weight > 0
    trial = Trial(*recorded.T)._replace(weight=weight).take(has_weight)
    if not 0 < trial.arm.mean() < 1:
        raise FrametreeError("The Qini score needs rows of both arms.")
    rank = np.unique(-predicted[has_weight], return_inverse=True)[1]
    treated, treated_sum, control, control_sum = (
        np.bincount(rank, trial.weight * in_arm * values)
        for in_arm in (trial.arm, 1 - trial.arm)
        for values in (1, trial.outcome)
    )
    if trial.if_treated.any() or trial.if_control.any():
        curve = adjusted_curve(treated, effects_by(trial, rank))
    else:
        curve = plain_curve(treated, treated_sum, control, control_sum)
    if np.isnan(curve).any():
        raise FrametreeError(
            "In these rows a segment lacks one of the arms, so its effect and the Qini score are "
            "unknown. segments(data) shows which. Give more rows, or prune the tree."
        )
    heights = (curve + np.append(0, curve[:-1])) / 2
    return float((treated + control) @ heights / trial.weight.sum() - curve[-1] / 2)
