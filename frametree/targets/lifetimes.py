"""Right-censored times with late entry: risk sets, curves and Harrell's concordance."""

import functools
from typing import NamedTuple

import numpy as np

from frametree.runtime.compiled import Array, kernel_taking
from frametree.runtime.errors import FrametreeError
from frametree.runtime.tolerances import SUM_TIE
from frametree.targets.base import ratio

FROM_THE_START = -1.0  # the entry of a row that is at risk even at time 0
_BEFORE_ANY = 1e-3  # of the first event's hazard, for a row that was at risk at no event
_UNSEEN_HAZARD = 0.05  # a curve that missed less than this of the overall hazard is left plain
_ROUNDS = 15  # from Breslow's baseline, which is right where no times tie


class Lifetimes(NamedTuple):
    """The columns of a survival tree's recorded rows. A row is at risk after entry, up to time."""

    weight: Array
    time: Array
    event: Array  # 0 if the row is censored
    entry: Array
    group: Array

    def take(self, rows: Array | slice) -> "Lifetimes":
        return Lifetimes(*(column[rows] for column in self))


class Curve(NamedTuple):
    """The times of events and the last time of all, and the share that is left after each."""

    times: Array
    surviving: Array

    def at(self, time: float) -> float:
        """Return the share that outlasts a time, or NaN if no row was watched for so long."""
        if not self.reaches(time):
            return np.nan
        return float(np.append(1, self.surviving)[np.searchsorted(self.times, time, side="right")])

    def restricted_mean(self, time: float) -> float:
        """Return the mean of the times, each held to at most this one: the area under the curve."""
        if not self.reaches(time):
            return np.nan
        ends = np.append(np.minimum(self.times, time), time)
        return float(np.diff(ends, prepend=0) @ np.append(1, self.surviving))

    def reaches(self, time: float) -> bool:
        return bool(len(self.times)) and (time <= self.times[-1] or self.surviving[-1] <= SUM_TIE)

    @property
    def median(self) -> float | None:
        halved = self.times[self.surviving <= 0.5 + SUM_TIE]
        return float(halved[0]) if len(halved) else None


class RiskSets:
    """Which rows are at risk at each of their distinct times."""

    def __init__(self, rows: Lifetimes) -> None:
        self._rows = rows
        self.times, self._place = np.unique(rows.time, return_inverse=True)
        self._missed = np.searchsorted(self.times, rows.entry, side="right")  # times before entry
        self._at_risk = self.at_risk(rows.weight)
        events = self._by_time(rows.weight * rows.event)
        self.hazards = np.nan_to_num(ratio(events, self._at_risk))

    def _by_time(self, amounts: Array) -> Array:
        return np.bincount(self._place, amounts, len(self.times))

    def at_risk(self, amounts: Array) -> Array:
        """Sum an amount over the rows that are at risk at each time."""
        leaving = self._by_time(amounts)
        entering = np.bincount(self._missed, amounts, len(self.times) + 1)[1:]
        return np.asarray(np.maximum((leaving - entering)[::-1].cumsum()[::-1], leaving))

    def exposures(self) -> Array:
        """Return the Nelson–Aalen cumulative hazard over each row's time at risk."""
        cumulative = np.append(0, self.hazards.cumsum())
        least = _BEFORE_ANY * cumulative[cumulative > 0].min(initial=1)
        return np.asarray(np.maximum(cumulative[self._place + 1] - cumulative[self._missed], least))

    @functools.cached_property
    def steps(self) -> Array:
        """The hazards, without those of a risk set that died out before others entered."""
        hazards = self.hazards.copy()
        hazards[:-1][hazards[:-1] >= 1 - SUM_TIE] = 0
        return hazards

    def kaplan_meier(self, run: slice) -> Curve:
        """Return the product-limit curve of a run of the rows.

        Before any of them had entered, they say nothing of their hazard, and to take it for 0 would
        flatter them. There it is the other rows' hazard, times the ratio where both were at risk.
        """
        rows = self._rows.take(run)
        risk_sets = self if len(rows.time) == len(self._place) else RiskSets(rows)
        times, hazards = risk_sets.times, risk_sets.steps
        unseen = slice(self._missed[run].min() if len(times) else 0)
        if self.steps[unseen].sum() >= _UNSEEN_HAZARD:
            hazard_ratio = self._hazard_ratio(run)
            if np.isnan(hazard_ratio):
                return Curve(np.empty(0), np.empty(0))
            times = np.append(self.times[unseen], times)
            hazards = np.append(1 - (1 - self.steps[unseen]) ** hazard_ratio, hazards)
        is_step = hazards > 0
        is_step[-1:] = True
        return Curve(times[is_step], np.cumprod(np.maximum(1 - hazards[is_step], 0)))

    def _hazard_ratio(self, run: slice) -> float:
        """Return Mantel and Haenszel's ratio of a run's hazard to the other rows', or NaN."""
        weight = np.zeros(len(self._place))
        weight[run] = self._rows.weight[run]
        share_at_risk = ratio(self.at_risk(weight), self._at_risk)
        events = self._by_time(weight * self._rows.event)
        other_events = self._by_time((self._rows.weight - weight) * self._rows.event)
        of_others = np.nansum(other_events * share_at_risk)
        return (
            np.nansum(events * (1 - share_at_risk)) / of_others if of_others > SUM_TIE else np.nan
        )

    def baseline(self, relative_hazard: Array) -> tuple[float, Array]:
        """Return the log-likelihood, and Kalbfleisch and Prentice's hazards, which allow ties."""
        rows = self._rows
        at_risk = self.at_risk(rows.weight * relative_hazard)
        ended = rows.weight * rows.event > 0
        place, weight, relative = self._place[ended], rows.weight[ended], relative_hazard[ended]

        def by_time(amounts: Array) -> Array:
            return np.bincount(place, amounts, len(at_risk))

        hazards = by_time(weight) / at_risk
        for _ in range(_ROUNDS):
            hazards *= by_time(weight * relative / -np.expm1(-relative * hazards[place])) / at_risk
        chances = -np.expm1(-relative * hazards[place])
        return weight @ np.log(chances) - hazards @ (at_risk - by_time(weight * relative)), hazards


def concordance(recorded: Array, hazard: Array, weight: Array) -> float:
    """Return Harrell's C, over each event and the rows then at risk that outlast it."""
    rows = Lifetimes(*recorded.T)
    rank = np.unique(hazard, return_inverse=True)[1] + 1
    # Seen from the last time back, a late entry is a censored row of negative weight.
    is_late = rows.entry > FROM_THE_START
    time = np.append(rows.time, rows.entry[is_late])
    event = np.append(rows.event, np.zeros(is_late.sum()))
    signed, rank = np.append(weight, -weight[is_late]), np.append(rank, rank[is_late])
    order = np.lexsort((event, -time))  # at one time, an event comes before censoring
    sums = np.zeros((2, rank.max() + 1))
    right, pairs = _count_pairs(time[order], event[order], rank[order], signed[order], sums)
    if pairs <= SUM_TIE * weight.max() ** 2:
        raise FrametreeError("Concordance needs an event, and a row that was watched for longer.")
    return right / pairs


@kernel_taking(lambda time, *_: 20 * len(time))
def _count_pairs(
    time: Array, event: Array, rank: Array, weight: Array, sums: Array
) -> tuple[float, float]:
    """From the last time back. `sums` has the later rows' weight by rank, and its Fenwick tree."""
    right = pairs = later = 0.0
    added = 0
    for row in range(len(time)):
        while event[row] and (time[added] > time[row] or not event[added]):
            later += weight[added]
            sums[0, rank[added]] += weight[added]
            place = rank[added]
            while place < sums.shape[1]:
                sums[1, place] += weight[added]
                place += place & -place
            added += 1
        if event[row]:
            lower, place = sums[0, rank[row]] / 2, rank[row] - 1
            while place:
                lower += sums[1, place]
                place -= place & -place
            right, pairs = right + weight[row] * lower, pairs + weight[row] * later
    return right, pairs
