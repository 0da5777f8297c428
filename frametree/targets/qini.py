"""The Qini curve (Radcliffe, 2007): the gain from treating the highest segments first."""

from typing import Any, NamedTuple

import numpy as np

from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets.derivatives import gradient
from frametree.targets.metrics import Linearised
from frametree.targets.ratio import ratio
from frametree.targets.trial import Trial, effect_terms, effects_from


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
    gained = np.where(treated_weight.real > 0, treated_weight * effect, 0)
    return np.asarray(gained.cumsum() / treated_weight.sum())


def qini_score(trial: Trial, predicted: Array, weight: Array) -> float:
    """Return the area between the Qini curve and the straight line to its end."""
    return _Segments(trial, predicted, weight).score()


def linearised_qini(trial: Trial, predicted: Array, weight: Array) -> Linearised:
    segments = _Segments(trial, predicted, weight)
    return Linearised(segments.score(), segments.influence())


class _Segments:
    """The totals that give the score, for each distinct prediction from the highest down."""

    def __init__(self, trial: Trial, predicted: Array, weight: Array) -> None:
        self._has_weight = weight > 0
        trial = records.take(trial._replace(weight=np.ones(len(weight))), self._has_weight)
        if not 0 < trial.arm.mean() < 1:
            raise FrametreeError("The Qini score needs rows of both arms.")
        _, self._segment = np.unique(-predicted[self._has_weight], return_inverse=True)
        self._is_adjusted = bool(trial.if_treated.any() or trial.if_control.any())
        is_control = 1 - trial.arm
        if self._is_adjusted:
            amounts = effect_terms(trial)
        else:
            amounts = [trial.arm * trial.outcome, is_control * trial.outcome]
        self._terms = [trial.arm, is_control, *amounts]  # of each row, for a weight of 1
        weight = weight[self._has_weight]
        self._totals = np.array([np.bincount(self._segment, weight * term) for term in self._terms])

    def score(self) -> float:
        if np.isnan(area := self._area(self._totals)):
            raise FrametreeError(
                "In these rows a segment lacks one of the arms, so its effect and the Qini score "
                "are unknown. segments(data) shows which. Give more rows, or prune the tree."
            )
        return float(area)

    def influence(self) -> Array:
        slopes = gradient(self._area, self._totals)
        influence = np.zeros(len(self._has_weight))
        for term, by_segment in zip(self._terms, slopes, strict=True):
            influence[self._has_weight] += term * by_segment[self._segment]
        return influence

    def _area(self, totals: Array) -> Any:
        treated, control, *amounts = totals
        if self._is_adjusted:
            curve = adjusted_curve(treated, effects_from(amounts))
        else:
            curve = plain_curve(ArmTotals(treated, amounts[0]), ArmTotals(control, amounts[1]))
        mean_heights = (curve + np.append(0, curve[:-1])) / 2
        weight = treated + control
        return weight @ mean_heights / weight.sum() - curve[-1] / 2
