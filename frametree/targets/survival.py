"""The time until an event, or until watching stopped.

With the Nelson-Aalen cumulative hazard at its time as its exposure, a row's event is a count.
"""

import datetime
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import pyarrow as pa

from frametree.features.feature import NANOSECONDS
from frametree.features.reading import read
from frametree.runtime.compiled import Array, kernel_taking
from frametree.runtime.errors import FrametreeError
from frametree.runtime.tolerances import SUM_TIE
from frametree.runtime.wording import amount_text, number_text, percent_text
from frametree.targets import intervals
from frametree.targets.base import Cells, Observed, Recoded, cell, ratio
from frametree.targets.labels import NO, YES
from frametree.targets.links import LOG, Link
from frametree.targets.metrics import Metric
from frametree.targets.recorded import Recorded, known_where, meanings_of

_SECONDS = {"days": 86_400, "hours": 3_600, "seconds": 1}
_MOST_STEPS, _BASELINE_STEPS = 1000, 500  # of a saved curve, and of that in the header
_POWERS = tuple(tenths / 10 for tenths in range(10, 26))
_ROUNDS = 15  # from Breslow's baseline, which is right where no times tie
_BEFORE_ANY = 1e-3  # of the first event's hazard, for a row that left before it
_FIGURES = "own_weight", "events", "median"
_CURVE = pl.List(pl.Struct({"time": pl.Float64, "survival": pl.Float64}))


def _concordance(recorded: Array, hazard: Array, weight: Array) -> float:
    """Harrell's. At one time, an event comes before the end of watching."""
    _, time, event, _ = recorded.T
    order, rank = np.lexsort((event, -time)), np.unique(hazard, return_inverse=True)[1]
    sums = np.zeros((2, rank.max() + 2))
    right, pairs = _count_pairs(time[order], event[order], rank[order] + 1, weight[order], sums)
    if not pairs:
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


@dataclass(frozen=True)
class Survival(Recorded):
    title: ClassVar = "Survival"
    role: ClassVar = "event"
    fewest_rows: ClassVar = 20  # for a curve that is worth reading
    metrics: ClassVar = {"concordance": Metric(_concordance, is_loss=False)}
    figure_columns: ClassVar = dict.fromkeys(_FIGURES, pl.Float64()) | {"curve": _CURVE}

    def settle(self, frame: pl.DataFrame) -> Self:
        if self.column.kind not in ("number", "duration"):
            raise FrametreeError(
                f"With event=, the target {self.column.name!r} must be a number or a duration. "
                "For dates, subtract the start from the end."
            )
        time = self.known(frame)
        if not self._events(frame).filter(time.is_not_null()).sum():
            raise FrametreeError(f"No row with a time has an event in {self.options['event']!r}.")
        times = time.drop_nulls().to_numpy()
        unit, usual = self.settled.get("unit"), float(np.median(times) or times.max() or 1)
        if self.column.kind == "duration" and not unit:
            unit = next((u for u, size in _SECONDS.items() if times.max() >= 2 * size), "seconds")
            usual /= _SECONDS[unit]
        step = 10.0 ** math.floor(math.log10(usual))
        return replace(self, settled={"unit": unit, "round_time": round(usual // step * step, 12)})

    def _events(self, frame: pl.DataFrame) -> pl.Series:
        name = self.options["event"]
        meanings = dict.fromkeys([*YES, "t"], 1.0) | dict.fromkeys([*NO, "f"], 0.0)
        wanted = "Boolean, 0 or 1, or yes or no: whether the event happened"
        return meanings_of(frame.get_column(name), meanings, f"The event column {name!r}", wanted)

    def parsed(self, text: pl.Series) -> pl.Series:
        return text

    def known(self, frame: pl.DataFrame) -> pl.Series:
        time = read(self.column, frame.get_column(self.column.name)).cast(pl.Float64)
        if self.column.kind == "duration":
            time /= NANOSECONDS["s"] * _SECONDS.get(self.settled.get("unit", ""), 1)
        time = known_where(time, self._events(frame))
        if len(wrong := time.filter((time < 0) | time.is_infinite())):
            raise FrametreeError(
                f"The time {self.column.name!r} holds {wrong[0]:g}. It must be finite and not "
                "negative."
            )
        return time

    def recode(self, frame: pl.DataFrame, known: pl.Series, weight: Array) -> Recoded:
        weight = np.where(known.is_not_null().to_numpy(), weight, 0)
        time = known.fill_null(0).to_numpy()
        event = self._events(frame).fill_null(0).to_numpy()
        exposure = _cumulative_hazards(weight, time, event)
        rates = pl.Series(event / exposure).set(known.is_null(), None)
        return Recoded(rates, exposure, np.column_stack([weight, time, event, self._units(frame)]))

    @property
    def link(self) -> Link:
        return LOG

    def calibrated(self, recorded: Array, predict: Callable[[], Array], nodes: int) -> Self:
        """Cox's model of the one predicted hazard, whose ratios lie too near to 1."""
        (weight, time, event, _), predicted = recorded.T, predict()
        times, place = np.unique(time, return_inverse=True)
        fits = ((*_baseline(place, weight, event, predicted**power), power) for power in _POWERS)
        _, hazards, power = max(fits, key=lambda fit: fit[0])
        # The first steps are the riskiest rows' whole curve, so they are kept closer together.
        steps = np.flatnonzero(hazards)
        kept = np.ceil(len(steps) * np.linspace(0, 1, _BASELINE_STEPS)[1:] ** 3).astype(int)
        steps = steps[np.unique(kept) - 1] if len(steps) > _BASELINE_STEPS else steps
        baseline = [times[steps].tolist(), hazards.cumsum()[steps].tolist()]
        found = {"baseline": baseline, "power": power, "nodes": nodes}
        return replace(self, settled={**self.settled, **found})

    def by_hazard(self, hazard: Array, at: Any) -> dict[str, Array]:
        """As `surviving` gives them, and the median, for rows with these relative hazards."""
        times, baseline = (np.array(part) for part in self.settled["baseline"])
        reached, hazard = np.append(0, baseline), hazard ** self.settled["power"]
        found = {
            name: np.exp(-hazard * reached[np.searchsorted(times, time, side="right")])
            for name, time in self._times(at).items()
        }
        halfway = np.searchsorted(baseline, math.log(2) / np.maximum(hazard, 1e-300))
        return found | {"median": np.append(times, np.nan)[halfway]}

    def _figures(
        self, runs: list[slice], counts: Array, *recorded: Array
    ) -> tuple[Array, Array, Array, dict[str, pl.Series]]:
        weight, time, event, _ = recorded
        exposure = weight * _cumulative_hazards(weight, time, event)
        amounts = weight * event, exposure, exposure * weight / counts.clip(1)
        events, expected, squares = np.array([[a[run].sum() for run in runs] for a in amounts])
        curves = [_kaplan_meier(weight[run], time[run], event[run]) for run in runs]
        medians = [(times[left <= 0.5 + SUM_TIE].tolist() or [None])[0] for times, left in curves]
        own = {"events": pl.Series(events), "median": pl.Series(medians, dtype=pl.Float64)}
        effective, hazard = ratio(np.square(expected), squares), ratio(events, expected)
        return effective, hazard, hazard * np.nan, own | {"curve": _as_series(curves)}

    def stored(self, seen: Observed, parent: Array) -> dict[str, pl.Series]:
        """A long curve keeps a step for each thousandth that it falls."""

        def thinned(times: Array, left: Array) -> tuple[Array, Array]:
            is_kept = np.diff(np.ceil(left * _MOST_STEPS), prepend=_MOST_STEPS) != 0
            is_kept[-1:] = True
            return (times[is_kept], left[is_kept]) if len(times) > _MOST_STEPS else (times, left)

        curves = _as_series([thinned(*curve) for curve in _curves_of(seen.own["curve"])])
        return super().stored(seen, parent) | {"curve": curves}

    def curve(self, table: pl.DataFrame, node: int) -> list[tuple[float, float]]:
        ((times, left),) = _curves_of(table["curve"][node : node + 1])
        return [(0.0, 1.0), *zip(times.tolist(), left.tolist(), strict=True)]

    def surviving(self, curves: pl.Series, at: Any) -> dict[str, Array]:
        """By the name of each time, the share of each curve's rows that outlast it."""
        times = self._times(at)
        found = [
            np.append(1, left)[np.searchsorted(steps, [*times.values()], side="right")]
            if len(steps)
            else np.full(len(times), np.nan)
            for steps, left in _curves_of(curves)
        ]
        return dict(zip(times, np.array(found).T, strict=True))

    def _times(self, at: Any) -> dict[str, float]:
        given = at if isinstance(at, Iterable) and not isinstance(at, str) else [at]
        return {f"survival_{number_text(time)}": time for time in map(self._time, given)}

    def _time(self, given: Any) -> float:
        unit, time = self.settled["unit"], given
        if unit and isinstance(given, datetime.timedelta):
            time = given.total_seconds() / _SECONDS[unit]
        if isinstance(time, bool) or not isinstance(time, Real) or not 0 <= float(time) < math.inf:
            what = f"durations or numbers of {unit}" if unit else "numbers"
            raise FrametreeError(f"at must be {what}, 0 or more, not {given!r}.")
        return float(time)

    def _left_text(self, seen: Observed, node: int) -> str:
        """The share that outlasts the round time."""
        curve = seen.own["curve"][node : node + 1]
        return percent_text(self.surviving(curve, self.settled["round_time"]).popitem()[1][0])

    def interval(self, seen: Observed) -> tuple[Array, Array]:
        return intervals.for_rate(seen.mean, seen.effective)

    def segment_figures(
        self, seen: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        own = {name: seen.own[name][leaves].to_numpy() for name in ("events", "median")}
        at = self.settled["round_time"] if at is None else at
        return own | self.surviving(seen.own["curve"][leaves], at)

    def gains(self, seen: Observed, leaves: Array, label: object) -> tuple[Array, Array]:
        mean = np.nan_to_num(ratio(seen.own["events"].to_numpy(), seen.weight))
        return super().gains(seen._replace(mean=mean), leaves, label)

    def _time_text(self, time: float) -> str:
        return f"{amount_text(time)} {self.settled['unit'] or ''}".rstrip()

    def node_text(self, seen: Observed, node: int, label: object, is_leaf: bool) -> str:
        if not seen.rows[node]:
            return ""
        median, left = seen.own["median"][node], self._left_text(seen, node)
        return (
            f", events {amount_text(seen.own['events'][node])}, median "
            f"{'not reached' if median is None else self._time_text(median)}, "
            f"{left} surviving at {self._time_text(self.settled['round_time'])}"
        )

    def value_text(self, value: float, digits: int) -> str:
        return f"hazard {number_text(value, 3)} × average"

    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        cells: Cells = {
            "median": cell(training.own["median"].to_numpy(), amount_text),
            f"at {self._time_text(self.settled['round_time'])}": partial(self._left_text, training),
        }
        cells |= {} if held_out is None else {"held out": partial(self._left_text, held_out)}
        return cells | {"events": cell(training.own["events"].to_numpy(), amount_text)}

    def score_text(self, loss: float, root: float, weight: float) -> str:
        return f"deviance {loss / root:.0%} of one hazard's,"

    def score_name(self) -> str:
        return "log of the hazard"

    def quantity(self, label: object) -> str:
        return "hazard, relative to all rows"

    def gains_axes(self, label: object) -> tuple[str, str]:
        return "rows", "share of events captured"

    def description(self, table: pl.DataFrame) -> list[str]:
        unit = f"; times are in {self.settled['unit']}" * bool(self.settled["unit"])
        return [f"Events: {amount_text(table['events'][0])} in {self.options['event']}{unit}"]


def _at_risk(place: Array, weight: Array) -> Array:
    """The weight that lasts until each time, or longer."""
    return np.bincount(place, weight)[::-1].cumsum()[::-1]


def _hazards(weight: Array, time: Array, event: Array) -> tuple[Array, Array, Array]:
    """The distinct times, each row's place among them, and the share at risk that ends at each."""
    times, place = np.unique(time, return_inverse=True)
    at_risk = _at_risk(place, weight)
    return times, place, np.bincount(place, weight * event) / np.where(at_risk > 0, at_risk, 1)


def _baseline(place: Array, weight: Array, event: Array, relative: Array) -> tuple[float, Array]:
    """The log-likelihood, and Kalbfleisch and Prentice's hazard at each time, which allows ties."""
    at_risk = _at_risk(place, weight * relative)
    ended = weight * event > 0
    place, weight, relative = place[ended], weight[ended], relative[ended]
    by_time = partial(np.bincount, place, minlength=len(at_risk))
    hazards = by_time(weight) / at_risk
    for _ in range(_ROUNDS):
        hazards *= by_time(weight * relative / -np.expm1(-relative * hazards[place])) / at_risk
    chances = -np.expm1(-relative * hazards[place])
    return weight @ np.log(chances) - hazards @ (at_risk - by_time(weight * relative)), hazards


def _cumulative_hazards(weight: Array, time: Array, event: Array) -> Array:
    _, place, hazards = _hazards(weight, time, event)
    total = hazards.cumsum()
    return np.asarray(np.maximum(total, _BEFORE_ANY * total[total > 0].min(initial=1))[place])


def _kaplan_meier(weight: Array, time: Array, event: Array) -> tuple[Array, Array]:
    """The times of events and the last time of all, and the share that is left after each."""
    times, _, hazards = _hazards(weight, time, event)
    is_step = hazards > 0
    is_step[-1:] = True
    return times[is_step], np.cumprod(np.maximum(1 - hazards[is_step], 0))


def _as_series(curves: list[tuple[Array, Array]]) -> pl.Series:
    offsets = np.cumsum([0, *(len(times) for times, _ in curves)])
    columns = [np.concatenate(parts) for parts in zip(*curves, strict=True)]
    steps = pa.StructArray.from_arrays(columns, ["time", "survival"])
    return pl.Series(pa.LargeListArray.from_arrays(offsets, steps))


def _curves_of(curves: pl.Series) -> list[tuple[Array, Array]]:
    ends, steps = curves.list.len().cum_sum().to_numpy()[:-1], curves.rechunk().to_arrow().flatten()
    return list(zip(*(np.split(part.to_numpy(), ends) for part in steps.flatten()), strict=True))
