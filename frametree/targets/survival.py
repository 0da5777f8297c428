"""A target of survival times: the time until an event, or until the row was censored.

With the Nelson–Aalen cumulative hazard over its time at risk as its exposure, a row's event is a
Poisson count (LeBlanc and Crowley, 1992).
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from frametree.features.feature import NANOSECONDS, Feature, kind_of
from frametree.features.reading import read
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.targets.binary_columns import (
    null_where_missing,
    read_indicator,
    read_spellings,
    without_missing_words,
)
from frametree.targets.concordance import concordance, linearised_concordance
from frametree.targets.labels import NO, YES, class_index, label_key
from frametree.targets.leaks import Leak, find_leak
from frametree.targets.lifetimes import FROM_THE_START, Lifetimes, RiskSets
from frametree.targets.losses import PoissonLoss
from frametree.targets.metrics import Linearised, Metric
from frametree.targets.rows import Outcomes, Recoded, Recorded
from frametree.targets.two_column import TwoColumn

SECONDS_IN = {"days": 86_400, "hours": 3_600, "seconds": 1}
_BASELINE_STEPS = 500  # that the header keeps of a scorecard's baseline hazard
_HAZARD_POWERS = tuple(tenths / 10 for tenths in range(10, 26))
_YES_OR_NO = dict.fromkeys([*YES, "t"], 1.0) | dict.fromkeys([*NO, "f"], 0.0)
# In a column of such a name, yes is as likely to mean that there was no event.
_CENSORING_NAME = re.compile(
    r"(?i)censor|(?<![a-z])(cens|cnsr|(is)?(alive|active)|surviv(ed|or|ing)|retained|stayed)(?![a-z])"
)
# Honest columns say far less of who has an event, or when, than they can of a class or a number.
_LEAK_SHARE = 0.8


@dataclass(frozen=True)
class Survival(TwoColumn):
    """A time with an event indicator. Its recorded rows are `Lifetimes`."""

    second_column_option: ClassVar = "event"
    metrics: ClassVar = {"concordance": Metric(concordance, is_loss=False)}
    loss: ClassVar = PoissonLoss()
    min_leaf_rows: ClassVar = 20  # for a curve that is worth reading
    n_strata: ClassVar = 2

    @property
    def unit(self) -> str | None:
        """The unit in which times are given, if the target is a duration."""
        return self.settled.get("unit")

    @property
    def reference_time(self) -> float:
        """A round time near the median, at which reports show the share surviving."""
        return float(self.settled["round_time"])

    @property
    def companion_columns(self) -> list[Feature]:
        columns = super().companion_columns
        if entry := self.options["entry"]:
            columns.append(Feature(entry, self.column.kind))
        return columns

    # What the training rows decide

    def settle(self, frame: pl.DataFrame) -> Self:
        if self.column.kind not in ("number", "duration"):
            raise FrametreeError(
                f"With event=, the target {self.column.name!r} must be a number or a duration. "
                "For dates, subtract the start from the end."
            )
        name = self.options["event"]
        spellings = read_spellings(frame.get_column(name), f"The event column {name!r}")
        labelled = self if self.settled else replace(self, settled=self._event_labels(spellings))
        time = labelled.read(frame)
        events = null_where_missing(labelled._read_events(frame), time)
        if not events.sum():
            raise FrametreeError(f"No row with a time has an event in {name!r}.")
        settled = {
            key: labelled.settled[key] for key in ("label", "others") if key in labelled.settled
        }
        settled |= self._time_scale(time.drop_nulls().to_numpy())
        settled["leak"] = self._find_leak(frame, time, events)
        return replace(self, settled=settled)

    def _event_labels(self, spellings: dict[str, str]) -> dict[str, Any]:
        """Return the value that means an event and those that do not, unless yes means one."""
        name = self.options["event"]
        values = without_missing_words(spellings.values())
        if "none" in spellings:  # which here means no event, and is not missing
            values.append(spellings["none"])
        if (label := self.options.get("label")) is not None:
            event = values.pop(class_index(label, values))
            return {"label": event, "others": values}
        is_yes_or_no = all(label_key(value) in _YES_OR_NO for value in values)
        if is_yes_or_no and not _CENSORING_NAME.search(name):
            return {}
        reason = ", and its name suggests that yes may mean no event" if is_yes_or_no else ""
        raise FrametreeError(
            f"The event column {name!r} holds {listing(values)}{reason}. Say which value means "
            "that the event happened, with label=."
        )

    def _time_scale(self, times: Array) -> dict[str, Any]:
        """Choose the unit of durations, and the reference time."""
        unit = self.unit
        typical_time = float(np.median(times) or times.max() or 1)
        if self.column.kind == "duration" and not unit:  # so the times are still in seconds
            fitting = (name for name, seconds in SECONDS_IN.items() if times.max() >= 2 * seconds)
            unit = next(fitting, "seconds")
            typical_time /= SECONDS_IN[unit]
        power_of_ten = 10.0 ** math.floor(math.log10(typical_time))
        return {"unit": unit, "round_time": round(typical_time // power_of_ten * power_of_ten, 12)}

    def _find_leak(self, frame: pl.DataFrame, time: pl.Series, events: pl.Series) -> Leak | None:
        """Look for a column that tells which rows had the event, or when they had it."""
        features = self._leak_candidates(frame)
        if leak := find_leak(features, events, self.options["event"], _LEAK_SHARE):
            return leak
        event_ranks = time.set(events.ne_missing(1), None).rank()
        return find_leak(features, event_ranks, self.column.name, _LEAK_SHARE)

    def fit_options(self, by_index: bool) -> dict[str, Any]:
        return super().fit_options(by_index) | {"label": self.settled.get("label")}

    # Reading

    def parse_text(self, text: pl.Series) -> pl.Series:
        return text  # `read` parses it

    def read(self, frame: pl.DataFrame) -> pl.Series:
        time = null_where_missing(self._read_times(self.column, frame), self._read_events(frame))
        invalid = time.filter((time < 0) | time.is_infinite())
        if len(invalid):
            raise FrametreeError(
                f"The time {self.column.name!r} holds {invalid[0]:g}. It must be finite and not "
                "negative."
            )
        return time

    def _read_times(self, column: Feature, frame: pl.DataFrame) -> pl.Series:
        times = read(column, frame.get_column(column.name)).cast(pl.Float64)
        if column.kind == "duration":
            times /= NANOSECONDS["s"] * SECONDS_IN[self.unit or "seconds"]
        return times

    def _read_events(self, frame: pl.DataFrame) -> pl.Series:
        """Return 1 for each row that had the event, and 0 for each that was censored."""
        name = self.options["event"]
        label = self.settled.get("label")
        if label is None:
            meanings = _YES_OR_NO
            expected = "Boolean, 0 or 1, or yes or no: whether the event happened"
        else:
            others = self.settled["others"]
            meanings = dict.fromkeys(map(label_key, others), 0.0) | {label_key(label): 1.0}
            expected = f"one of {listing([label, *others])}, as in training"
        description = f"The event column {name!r}"
        return read_indicator(frame.get_column(name), meanings, description, expected)

    def _read_entries(self, frame: pl.DataFrame, time: Array, has_target: Array) -> Array:
        """Return the time after which each row is at risk."""
        name = self.options["entry"]
        if name is None:
            return np.full(len(time), FROM_THE_START)
        dtype = frame.get_column(name).dtype
        if dtype != pl.String and kind_of(dtype) != self.column.kind:
            raise FrametreeError(
                f"entry={name!r} is {dtype}, and must be a {self.column.kind} on the same clock as "
                f"{self.column.name!r}. For dates, subtract the start of that clock."
            )
        entry = self._read_times(self.companion_columns[-1], frame).to_numpy()
        is_invalid = has_target & ~((entry >= 0) & (entry <= time))
        if is_invalid.any():
            row = is_invalid.argmax()
            value = "a gap" if np.isnan(entry[row]) else f"{entry[row]:g}"
            raise FrametreeError(
                f"entry={name!r} holds {value} where {self.column.name!r} is {time[row]:g}. It "
                "must be from 0, for a row that was watched from the start, up to the row's time."
            )
        # Rounding can make the two equal, and a row is then at risk at that one time.
        entry = np.minimum(entry, np.nextafter(time, 0))
        return np.where(has_target & (entry > 0), entry, FROM_THE_START)

    def recode(self, frame: pl.DataFrame, values: pl.Series, weight: Array) -> Recoded:
        """Return each row as a rate of events, with its cumulative hazard as its exposure."""
        has_target = values.is_not_null().to_numpy()
        time = values.fill_null(0).to_numpy()
        lifetimes = Lifetimes(
            weight=np.where(has_target, weight, 0),
            time=time,
            event=self._read_events(frame).fill_null(0).to_numpy(),
            entry=self._read_entries(frame, time, has_target),
            group=self._groups(frame),
        )
        exposure = RiskSets(lifetimes).cumulative_hazards()
        rates = pl.Series(lifetimes.event / exposure).set(values.is_null(), None)
        return Recoded(rates, exposure, lifetimes)

    def linearised(self, outputs: Array, decided: Array, rows: Outcomes) -> dict[str, Linearised]:
        assert isinstance(rows.recorded, Lifetimes)
        return {"concordance": linearised_concordance(rows.recorded, decided, rows.weight)}

    def original_values(self, rows: Outcomes) -> Array:
        assert isinstance(rows.recorded, Lifetimes)
        return rows.recorded.time

    def strata(self, target: Array, recorded: Recorded | None) -> Array:
        """Number the censored rows 0, and those with an event 1."""
        return (target > 0).astype(np.int16)

    def as_recorded(self, target: Array, weight: Array, recorded: Recorded | None) -> list[Array]:
        assert isinstance(recorded, Lifetimes)
        return [recorded.time, recorded.event, recorded.entry, recorded.weight]

    # Equations

    def calibrate(
        self, recorded: Recorded | None, predict: Callable[[], Array], n_nodes: int
    ) -> Self:
        """Fit a Cox model whose one covariate is the predicted log hazard, and keep its baseline.

        The equations' hazard ratios lie too near to 1, since their exposures come from the pooled
        hazard. The Cox coefficient, which is a power of the hazard, corrects that. It is found on a
        grid from 1 up, since the bias is only ever toward 1. The number of nodes is kept to tell
        when pruning has made the baseline stale.
        """
        assert isinstance(recorded, Lifetimes)
        risk_sets = RiskSets(recorded)
        relative_hazard = predict()
        fits = ((risk_sets.fit_baseline(relative_hazard**power), power) for power in _HAZARD_POWERS)
        best, power = max(fits, key=lambda fit: fit[0].log_likelihood)
        steps = _thin_baseline(np.flatnonzero(best.hazards))
        baseline = [risk_sets.times[steps].tolist(), best.hazards.cumsum()[steps].tolist()]
        calibration = {"baseline": baseline, "power": power, "nodes": n_nodes}
        return replace(self, settled={**self.settled, **calibration})


def _thin_baseline(steps: Array) -> Array:
    """Keep few enough steps for the header, and most of the first: the riskiest rows' curve."""
    if len(steps) <= _BASELINE_STEPS:
        return steps
    ranks = np.ceil(len(steps) * np.linspace(0, 1, _BASELINE_STEPS)[1:] ** 3).astype(int)
    return np.asarray(steps[np.unique(ranks) - 1])
