"""The time until an event, or until the row was censored.

With the Nelson–Aalen cumulative hazard over its time at risk as its exposure, a row's event is a
count (LeBlanc and Crowley, 1992).
"""

import datetime
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import pyarrow as pa

from frametree.features.feature import NANOSECONDS, Feature, kind_of
from frametree.features.reading import read
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.wording import amount_text, number_text, percent_text
from frametree.targets import intervals
from frametree.targets.base import Cells, Observed, Recoded, cell, ratio
from frametree.targets.labels import NO, YES, class_place, label_key
from frametree.targets.leaks import Leak, find_leak
from frametree.targets.lifetimes import FROM_THE_START, Curve, Lifetimes, RiskSets, concordance
from frametree.targets.links import LOG, Link
from frametree.targets.metrics import Metric
from frametree.targets.recorded import Recorded, known_where, meanings_of, spellings_of
from frametree.text.parsing import present_values

_SECONDS = {"days": 86_400, "hours": 3_600, "seconds": 1}
_MOST_STEPS, _BASELINE_STEPS = 1000, 500  # of a saved curve, and of that in the header
_POWERS = tuple(tenths / 10 for tenths in range(10, 26))
_FIGURES = "own_weight", "events", "median"
_CURVE = pl.List(pl.Struct({"time": pl.Float64, "survival": pl.Float64}))
_ANSWERS = dict.fromkeys([*YES, "t"], 1.0) | dict.fromkeys([*NO, "f"], 0.0)
# In a column of such a name, yes is as likely to mean that there was no event.
_OPPOSITE_NAME = re.compile(
    r"(?i)censor|(?<![a-z])(cens|cnsr|(is)?(alive|active)|surviv(ed|or|ing)|retained|stayed)(?![a-z])"
)
# Honest columns say far less of who has an event, or when, than they can of a class or a number.
_LEAK_SHARE = 0.8


@dataclass(frozen=True)
class Survival(Recorded):
    """Its recorded rows are `Lifetimes`."""

    title: ClassVar = "Survival"
    role: ClassVar = "event"
    fewest_rows: ClassVar = 20  # for a curve that is worth reading
    metrics: ClassVar = {"concordance": Metric(concordance, is_loss=False)}
    figure_columns: ClassVar = dict.fromkeys(_FIGURES, pl.Float64()) | {"curve": _CURVE}
    n_strata: ClassVar = 2

    @property
    def further(self) -> list[Feature]:
        entry = self.options["entry"]
        return super().further + ([Feature(entry, self.column.kind)] if entry else [])

    def settle(self, frame: pl.DataFrame) -> Self:
        if self.column.kind not in ("number", "duration"):
            raise FrametreeError(
                f"With event=, the target {self.column.name!r} must be a number or a duration. "
                "For dates, subtract the start from the end."
            )
        name = self.options["event"]
        spellings = spellings_of(frame.get_column(name), f"The event column {name!r}")
        kind = self if self.settled else replace(self, settled=self._event_values(spellings))
        time = kind.known(frame)
        events = known_where(kind._events(frame), time)
        if not events.sum():
            raise FrametreeError(f"No row with a time has an event in {name!r}.")
        times = time.drop_nulls().to_numpy()
        unit, usual = self.settled.get("unit"), float(np.median(times) or times.max() or 1)
        if self.column.kind == "duration" and not unit:
            unit = next((u for u, size in _SECONDS.items() if times.max() >= 2 * size), "seconds")
            usual /= _SECONDS[unit]
        step = 10.0 ** math.floor(math.log10(usual))
        settled = {key: kind.settled[key] for key in ("label", "others") if key in kind.settled}
        settled |= {"unit": unit, "round_time": round(usual // step * step, 12)}
        return replace(self, settled=settled | {"leak": self._find_leak(frame, time, events)})

    def _event_values(self, spellings: dict[str, str]) -> dict[str, Any]:
        """Return the value that means an event and those that do not, unless yes means one."""
        name, label = self.options["event"], self.options.get("label")
        values = list(
            present_values(pl.Series([*spellings.values()], dtype=pl.String)).drop_nulls()
        )
        values += [spellings["none"]] if "none" in spellings else []  # no event, and not a gap
        if label is not None:
            event = values.pop(class_place(label, values))
            return {"label": event, "others": values}
        are_answers = all(label_key(value) in _ANSWERS for value in values)
        if are_answers and not _OPPOSITE_NAME.search(name):
            return {}
        reason = ", and its name suggests that yes may mean no event" * are_answers
        raise FrametreeError(
            f"The event column {name!r} holds {listing(values)}{reason}. Say which value means "
            "that the event happened, with label=."
        )

    def _find_leak(self, frame: pl.DataFrame, time: pl.Series, events: pl.Series) -> Leak | None:
        """Look for a column that tells which rows had the event, or when they had it."""
        features = self._candidates_for_a_leak(frame)
        ranks = time.set(events.ne_missing(1), None).rank()
        return find_leak(features, events, self.options["event"], _LEAK_SHARE) or find_leak(
            features, ranks, self.column.name, _LEAK_SHARE
        )

    def fit_options(self, by_place: bool) -> dict[str, Any]:
        return super().fit_options(by_place) | {"label": self.settled.get("label")}

    def _events(self, frame: pl.DataFrame) -> pl.Series:
        name, meanings = self.options["event"], _ANSWERS
        wanted = "Boolean, 0 or 1, or yes or no: whether the event happened"
        if (label := self.settled.get("label")) is not None:
            others = self.settled["others"]
            meanings = dict.fromkeys(map(label_key, others), 0.0) | {label_key(label): 1.0}
            wanted = f"one of {listing([label, *others])}, as in training"
        return meanings_of(frame.get_column(name), meanings, f"The event column {name!r}", wanted)

    def parsed(self, text: pl.Series) -> pl.Series:
        return text

    def _in_units(self, column: Feature, frame: pl.DataFrame) -> pl.Series:
        times = read(column, frame.get_column(column.name)).cast(pl.Float64)
        if column.kind == "duration":
            times /= NANOSECONDS["s"] * _SECONDS.get(self.settled.get("unit") or "", 1)
        return times

    def known(self, frame: pl.DataFrame) -> pl.Series:
        time = known_where(self._in_units(self.column, frame), self._events(frame))
        if len(wrong := time.filter((time < 0) | time.is_infinite())):
            raise FrametreeError(
                f"The time {self.column.name!r} holds {wrong[0]:g}. It must be finite and not "
                "negative."
            )
        return time

    def _entries(self, frame: pl.DataFrame, time: Array, is_known: Array) -> Array:
        if (name := self.options["entry"]) is None:
            return np.full(len(time), FROM_THE_START)
        dtype = frame.get_column(name).dtype
        if dtype != pl.String and kind_of(dtype) != self.column.kind:
            raise FrametreeError(
                f"entry={name!r} is {dtype}, and must be a {self.column.kind} on the same clock as "
                f"{self.column.name!r}. For dates, subtract the start of that clock."
            )
        entry = self._in_units(self.further[-1], frame).to_numpy()
        for row in np.flatnonzero(is_known & ~((entry >= 0) & (entry <= time)))[:1]:
            held = "a gap" if np.isnan(entry[row]) else f"{entry[row]:g}"
            raise FrametreeError(
                f"entry={name!r} holds {held} where {self.column.name!r} is {time[row]:g}. It must "
                "be from 0, for a row that was watched from the start, up to the row's time."
            )
        # Rounding can make the two equal, and a row is then at risk at that one time.
        entry = np.minimum(entry, np.nextafter(time, 0))
        return np.where(is_known & (entry > 0), entry, FROM_THE_START)

    def recode(self, frame: pl.DataFrame, known: pl.Series, weight: Array) -> Recoded:
        is_known, time = known.is_not_null().to_numpy(), known.fill_null(0).to_numpy()
        rows = Lifetimes(
            weight=np.where(is_known, weight, 0),
            time=time,
            event=self._events(frame).fill_null(0).to_numpy(),
            entry=self._entries(frame, time, is_known),
            group=self._units(frame),
        )
        exposure = RiskSets(rows).exposures()
        rates = pl.Series(rows.event / exposure).set(known.is_null(), None)
        return Recoded(rates, exposure, np.column_stack(rows))

    def strata(self, target: Array, recorded: Array) -> Array:
        return (target > 0).astype(np.int16)

    @property
    def link(self) -> Link:
        return LOG

    def calibrated(self, recorded: Array, predict: Callable[[], Array], nodes: int) -> Self:
        """Cox's model of the one predicted hazard, whose ratios lie too near to 1."""
        risk_sets, predicted = RiskSets(Lifetimes(*recorded.T)), predict()
        times = risk_sets.times
        fits = ((*risk_sets.baseline(predicted**power), power) for power in _POWERS)
        _, hazards, power = max(fits, key=lambda fit: fit[0])
        # The first steps are the riskiest rows' whole curve, so they are kept closer together.
        steps = np.flatnonzero(hazards)
        kept = np.ceil(len(steps) * np.linspace(0, 1, _BASELINE_STEPS)[1:] ** 3).astype(int)
        steps = steps[np.unique(kept) - 1] if len(steps) > _BASELINE_STEPS else steps
        baseline = [times[steps].tolist(), hazards.cumsum()[steps].tolist()]
        found = {"baseline": baseline, "power": power, "nodes": nodes}
        return replace(self, settled={**self.settled, **found})

    def by_hazard(self, hazard: Array, last_time: Array, at: Any) -> dict[str, Array]:
        """Return what `surviving` does, and the median, for rows with these relative hazards.

        Each row's are unknown past its `last_time`.
        """
        times, baseline = (np.array(part) for part in self.settled["baseline"])
        reached, hazard = np.append(0, baseline), hazard ** self.settled["power"]
        figures = {}
        for name, time in self._times(at).items():
            shares = np.exp(-hazard * reached[np.searchsorted(times, time, side="right")])
            figures[f"survival_{name}"] = np.where(time <= last_time, shares, np.nan)
        halfway = np.searchsorted(baseline, math.log(2) / np.maximum(hazard, 1e-300))
        median = np.append(times, np.nan)[halfway]
        return figures | {"median": np.where(median <= last_time, median, np.nan)}

    def _figures(
        self, runs: list[slice], counts: Array, *recorded: Array
    ) -> tuple[Array, Array, Array, dict[str, pl.Series]]:
        rows = Lifetimes(*recorded)
        overall = RiskSets(rows)
        exposure = rows.weight * overall.exposures()
        amounts = rows.weight * rows.event, exposure, exposure * rows.weight / counts.clip(1)
        events, expected, squares = np.array([[a[run].sum() for run in runs] for a in amounts])
        effective, hazard = ratio(np.square(expected), squares), ratio(events, expected)
        curves = [overall.kaplan_meier(run) for run in runs]
        medians = pl.Series([curve.median for curve in curves], dtype=pl.Float64)
        figures = {"events": pl.Series(events), "median": medians, "curve": _as_series(curves)}
        return effective, hazard, hazard * np.nan, figures

    def stored(self, seen: Observed, parent: Array) -> dict[str, pl.Series]:
        """A long curve keeps a step for each thousandth that it falls."""

        def thinned(curve: Curve) -> Curve:
            if len(curve.times) <= _MOST_STEPS:
                return curve
            is_kept = np.diff(np.ceil(curve.surviving * _MOST_STEPS), prepend=_MOST_STEPS) != 0
            is_kept[-1:] = True
            return Curve(curve.times[is_kept], curve.surviving[is_kept])

        curves = _as_series([*map(thinned, _curves_of(seen.own["curve"]))])
        return super().stored(seen, parent) | {"curve": curves}

    def curve(self, table: pl.DataFrame, node: int) -> list[tuple[float, float]]:
        ((times, left),) = _curves_of(table["curve"][node : node + 1])
        return [(0.0, 1.0), *zip(times.tolist(), left.tolist(), strict=True)]

    def last_times(self, curves: pl.Series) -> Array:
        """Return the time past which each curve is unknown."""
        return np.array(
            [np.inf if c.reaches(np.inf) else c.times.max(initial=0) for c in _curves_of(curves)]
        )

    def surviving(self, curves: pl.Series, at: Any) -> dict[str, Array]:
        """By the name of each time, the share of each curve's rows that outlast it."""
        return self._along(curves, at, "survival", Curve.at)

    def _along(
        self, curves: pl.Series, at: Any, prefix: str, measure: Callable[[Curve, float], float]
    ) -> dict[str, Array]:
        each = _curves_of(curves)
        return {
            f"{prefix}_{name}": np.array([measure(curve, time) for curve in each])
            for name, time in self._times(at).items()
        }

    def _times(self, at: Any) -> dict[str, float]:
        given = at if isinstance(at, Iterable) and not isinstance(at, str) else [at]
        return {number_text(time): time for time in map(self._time, given)}

    def _time(self, given: Any) -> float:
        unit, time = self.settled["unit"], given
        if unit and isinstance(given, datetime.timedelta):
            time = given.total_seconds() / _SECONDS[unit]
        if isinstance(time, bool) or not isinstance(time, Real) or not 0 <= float(time) < math.inf:
            what = f"durations or numbers of {unit}" if unit else "numbers"
            raise FrametreeError(f"at must be {what}, 0 or more, not {given!r}.")
        return float(time)

    def _left_text(self, seen: Observed, node: int) -> str:
        return percent_text(self._left_at_round_time(seen, node))

    def _left_at_round_time(self, seen: Observed, node: int) -> float:
        (curve,) = _curves_of(seen.own["curve"][node : node + 1])
        return curve.at(self.settled["round_time"])

    def interval(self, seen: Observed) -> tuple[Array, Array]:
        return intervals.for_rate(seen.mean, seen.effective)

    def segment_figures(
        self, seen: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        figures = {name: seen.own[name][leaves].to_numpy() for name in ("events", "median")}
        curves = seen.own["curve"][leaves]
        if at is None:
            return figures | self.surviving(curves, self.settled["round_time"])
        at = list(self._times(at).values())
        figures |= self.surviving(curves, at)
        return figures | self._along(curves, at, "mean", Curve.restricted_mean)

    def gains(self, seen: Observed, leaves: Array, label: object) -> tuple[Array, Array]:
        mean = np.nan_to_num(ratio(seen.own["events"].to_numpy(), seen.weight))
        return super().gains(seen._replace(mean=mean), leaves, label)

    def _time_text(self, time: float) -> str:
        return f"{amount_text(time)} {self.settled['unit'] or ''}".rstrip()

    def node_text(self, seen: Observed, node: int, label: object, is_leaf: bool) -> str:
        if not seen.rows[node]:
            return ""
        median, left = seen.own["median"][node], self._left_at_round_time(seen, node)
        outlook = "none watched to" if np.isnan(left) else f"{percent_text(left)} surviving at"
        return (
            f", events {amount_text(seen.own['events'][node])}, median "
            f"{'not reached' if median is None else self._time_text(median)}, "
            f"{outlook} {self._time_text(self.settled['round_time'])}"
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
        label = f" = {self.settled['label']}" if "label" in self.settled else ""
        return [
            f"Events: {amount_text(table['events'][0])} in {self.options['event']}{label}{unit}"
        ]


def _as_series(curves: list[Curve]) -> pl.Series:
    offsets = np.cumsum([0, *(len(times) for times, _ in curves)])
    columns = [np.concatenate(parts) for parts in zip(*curves, strict=True)]
    steps = pa.StructArray.from_arrays(columns, ["time", "survival"])
    return pl.Series(pa.LargeListArray.from_arrays(offsets, steps))


def _curves_of(curves: pl.Series) -> list[Curve]:
    ends, steps = curves.list.len().cum_sum().to_numpy()[:-1], curves.rechunk().to_arrow().flatten()
    times, surviving = (np.split(part.to_numpy(), ends) for part in steps.flatten())
    return [*map(Curve, times, surviving)]
