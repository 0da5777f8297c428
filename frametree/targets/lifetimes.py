"""Right-censored times with late entry: their risk sets, hazards and survival curves."""

import functools
from typing import NamedTuple

import numpy as np

from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.runtime.tolerances import SUM_TIE
from frametree.targets.ratio import ratio

FROM_THE_START = -1.0  # the entry of a row that is at risk even at time 0
# The exposure of a row that was at risk at no event, as a share of the first event's hazard.
_LEAST_EXPOSURE = 1e-3
# A curve whose rows entered after less than this cumulative hazard needs no filling in.
_NEGLIGIBLE_HAZARD = 0.05
_BASELINE_ITERATIONS = 15


class Lifetimes(NamedTuple):
    """A survival tree's recorded rows. A row is at risk after its entry, up to its time."""

    weight: Array
    time: Array
    event: Array  # 0 if the row is censored
    entry: Array
    group: Array  # NaN for a row that shares none


class SurvivalCurve(NamedTuple):
    """A step function, which steps at each event and ends at the last time that was observed."""

    times: Array
    surviving: Array  # the share that outlasts each of the times
    # Greenwood's variance of its logarithm, were weights counts of rows. Only a new curve has it.
    log_variance: Array | None = None

    def at(self, time: float) -> float:
        """Return the share that outlasts a time, or NaN if no row was followed for so long."""
        if not self.reaches(time):
            return np.nan
        step = np.searchsorted(self.times, time, side="right")
        return float(np.append(1, self.surviving)[step])

    def restricted_mean(self, time: float) -> float:
        """Return the restricted mean survival time: the area under the curve up to this time."""
        if not self.reaches(time):
            return np.nan
        ends = np.append(np.minimum(self.times, time), time)
        return float(np.diff(ends, prepend=0) @ np.append(1, self.surviving))

    def reaches(self, time: float) -> bool:
        """Tell whether the curve is known at this time. One that falls to 0 is known for ever."""
        return bool(len(self.times)) and (time <= self.times[-1] or self.surviving[-1] <= SUM_TIE)

    @property
    def median(self) -> float | None:
        past_half = self.times[self.surviving <= 0.5 + SUM_TIE]
        return float(past_half[0]) if len(past_half) else None


class BaselineHazard(NamedTuple):
    """The baseline of a proportional hazards model."""

    hazards: Array  # at each distinct time
    log_likelihood: float


class RiskSets:
    """Which rows are at risk at each of their distinct times."""

    def __init__(self, rows: Lifetimes) -> None:
        self._rows = rows
        self.times, self._time_index = np.unique(rows.time, return_inverse=True)
        # For each row, the index of the first time at which it is at risk.
        self._entry_index = np.searchsorted(self.times, rows.entry, side="right")
        self._weight_at_risk = self._sum_at_risk(rows.weight)
        events = self._sum_by_time(rows.weight * rows.event)
        self._hazards = np.nan_to_num(ratio(events, self._weight_at_risk))

    def _sum_by_time(self, amounts: Array) -> Array:
        """Sum an amount over the rows that end at each time."""
        return np.bincount(self._time_index, amounts, len(self.times))

    def _sum_at_risk(self, amounts: Array) -> Array:
        """Sum an amount over the rows that are at risk at each time."""
        leaving = self._sum_by_time(amounts)
        entering_after = np.bincount(self._entry_index, amounts, len(self.times) + 1)[1:]
        at_risk = (leaving - entering_after)[::-1].cumsum()[::-1]
        return np.asarray(np.maximum(at_risk, leaving))  # whatever the rounding

    def cumulative_hazards(self) -> Array:
        """Return the Nelson–Aalen cumulative hazard over each row's time at risk."""
        cumulative = np.append(0, self._hazards.cumsum())
        least = _LEAST_EXPOSURE * cumulative[cumulative > 0].min(initial=1)
        while_at_risk = cumulative[self._time_index + 1] - cumulative[self._entry_index]
        return np.asarray(np.maximum(while_at_risk, least))

    @functools.cached_property
    def _curve_hazards(self) -> Array:
        """The hazards, but for any of 1 before the last time, which would end the curve early.

        With late entry, an early risk set can die out before the other rows have entered.
        """
        hazards = self._hazards.copy()
        hazards[:-1][hazards[:-1] >= 1 - SUM_TIE] = 0
        return hazards

    def kaplan_meier(self, run: slice) -> SurvivalCurve:
        """Return the product-limit curve (Kaplan and Meier, 1958) of a run of the rows.

        Before any of them had entered, they say nothing of their hazard, and to take it for 0 would
        flatter them. There it is the overall hazard, scaled by the run's hazard ratio.
        """
        rows = records.take(self._rows, run)
        is_every_row = len(rows.time) == len(self._time_index)
        risk_sets = self if is_every_row else RiskSets(rows)
        times = risk_sets.times
        hazards = risk_sets._curve_hazards
        survivors = risk_sets._weight_at_risk * (1 - hazards)
        variances = np.nan_to_num(ratio(hazards, survivors.clip(0)))
        before_entry = slice(self._entry_index[run].min() if len(times) else 0)
        missed_hazards = self._curve_hazards[before_entry]
        if missed_hazards.sum() >= _NEGLIGIBLE_HAZARD:
            hazard_ratio = self._hazard_ratio(run)
            if np.isnan(hazard_ratio):
                return SurvivalCurve(np.empty(0), np.empty(0), np.empty(0))
            times = np.append(self.times[before_entry], times)
            variances = np.append(np.zeros(len(missed_hazards)), variances)
            hazards = np.append(1 - (1 - missed_hazards) ** hazard_ratio, hazards)
        is_step = hazards > 0
        is_step[-1:] = True
        surviving = np.cumprod(np.maximum(1 - hazards[is_step], 0))
        return SurvivalCurve(times[is_step], surviving, variances[is_step].cumsum())

    def _hazard_ratio(self, run: slice) -> float:
        """Return the ratio of a run's hazard to the other rows', after Mantel and Haenszel (1959).

        It is NaN if the others had no event while the run was at risk.
        """
        weight = np.zeros(len(self._time_index))
        weight[run] = self._rows.weight[run]
        share_at_risk = ratio(self._sum_at_risk(weight), self._weight_at_risk)
        events = self._sum_by_time(weight * self._rows.event)
        other_events = self._sum_by_time((self._rows.weight - weight) * self._rows.event)
        denominator = np.nansum(other_events * share_at_risk)
        if denominator <= SUM_TIE:
            return np.nan
        return float(np.nansum(events * (1 - share_at_risk)) / denominator)

    def fit_baseline(self, relative_hazard: Array) -> BaselineHazard:
        """Estimate the baseline hazards, with tied times (Kalbfleisch and Prentice, 1973).

        The fixed-point iteration starts from Breslow's estimate, which is close if events are few.
        """
        rows = self._rows
        risk = self._sum_at_risk(rows.weight * relative_hazard)
        has_event = rows.weight * rows.event > 0
        time_index = self._time_index[has_event]
        weight = rows.weight[has_event]
        relative = relative_hazard[has_event]

        def sum_by_time(amounts: Array) -> Array:
            return np.bincount(time_index, amounts, len(risk))

        def event_probabilities(hazards: Array) -> Array:
            return np.asarray(-np.expm1(-relative * hazards[time_index]))

        hazards = sum_by_time(weight) / risk
        for _ in range(_BASELINE_ITERATIONS):
            hazards *= sum_by_time(weight * relative / event_probabilities(hazards)) / risk
        survivors_risk = risk - sum_by_time(weight * relative)
        log_likelihood = weight @ np.log(event_probabilities(hazards)) - hazards @ survivors_risk
        return BaselineHazard(hazards, log_likelihood)
