"""The figures of survival times."""

import datetime
import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import polars as pl
import pyarrow as pa

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.wording import number_text
from frametree.targets.figures import intervals
from frametree.targets.figures.base import Observed, TreeShape
from frametree.targets.figures.two_column import Estimates, TwoColumnFigures
from frametree.targets.lifetimes import Lifetimes, RiskSets, SurvivalCurve
from frametree.targets.ratio import ratio
from frametree.targets.survival import SECONDS_IN, Survival

_MOST_STEPS = 1000  # of a saved curve


class SurvivalFigures(TwoColumnFigures[Survival, Lifetimes]):
    """Each node's curve, and its relative hazard: its observed over its expected events."""

    extra_columns: ClassVar = {
        "own_weight": pl.Float64(),
        "events": pl.Float64(),
        "median": pl.Float64(),
        "curve": pl.List(pl.Struct({"time": pl.Float64, "survival": pl.Float64})),
        "curve_errors": pl.List(pl.Float64),  # by step: the standard error of the logarithm
        "at_risk": pl.List(pl.Struct({"time": pl.Float64, "rows": pl.Float64})),
    }

    def _estimate(self, recorded: Lifetimes, counts: Array, runs: list[slice]) -> Estimates:
        def sum_by_node(amounts: Array) -> Array:
            return np.array([amounts[run].sum() for run in runs])

        risk_sets = RiskSets(recorded)
        exposure = recorded.weight * risk_sets.cumulative_hazards()
        events = sum_by_node(recorded.weight * recorded.event)
        expected_events = sum_by_node(exposure)
        squared_weight = sum_by_node(exposure * recorded.weight / counts.clip(1))
        curves = [risk_sets.kaplan_meier(run) for run in runs]
        rows_per_weight = ratio(
            sum_by_node(recorded.weight), sum_by_node(np.square(recorded.weight) / counts.clip(1))
        )
        errors = [
            np.sqrt(curve.log_variance / rows)
            for curve, rows in zip(curves, rows_per_weight, strict=True)
        ]
        return Estimates(
            effective_rows=ratio(np.square(expected_events), squared_weight),
            mean=ratio(events, expected_events),
            variance=np.full(len(runs), np.nan),
            extra={
                "events": pl.Series(events),
                "median": pl.Series([curve.median for curve in curves], dtype=pl.Float64),
                "curve": _curves_to_column(curves),
                "curve_errors": pl.Series(_as_lists(np.concatenate(errors), map(len, errors))),
                "at_risk": _at_risk(recorded, counts, runs),
            },
        )

    def to_columns(self, observed: Observed, shape: TreeShape) -> dict[str, pl.Series]:
        columns = super().to_columns(observed, shape)
        is_kept = [_kept_steps(curve) for curve in curves_in_column(columns["curve"])]
        for name in ("curve", "curve_errors"):
            steps = columns[name].rechunk().to_arrow().flatten().filter(np.concatenate(is_kept))
            columns[name] = pl.Series(_as_lists(steps, map(np.count_nonzero, is_kept)))
        return columns

    def confidence_interval(self, observed: Observed) -> tuple[Array, Array]:
        return intervals.for_rate(observed.mean, observed.effective_rows)

    def segment_columns(
        self, observed: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        columns = {name: observed.extra[name][leaves].to_numpy() for name in ("events", "median")}
        curves = observed.extra["curve"][leaves]
        if at is None:
            return columns | self.surviving(curves, self.target_type.reference_time)
        times = list(self.named_times(at).values())  # since `at` may be an iterator
        columns |= self.surviving(curves, times)
        return columns | self._at_each_time(curves, times, "mean", SurvivalCurve.restricted_mean)

    def totals(self, observed: Observed) -> Array:
        return observed.extra["events"].to_numpy()

    def survival_steps(self, table: pl.DataFrame, node: int) -> list[tuple[float, float]]:
        (curve,) = curves_in_column(table["curve"][node : node + 1])
        return [(0.0, 1.0), *zip(curve.times.tolist(), curve.surviving.tolist(), strict=True)]

    # The share surviving at the times that a user gives in `at`

    def surviving(self, curves: pl.Series, at: Any) -> dict[str, Array]:
        """Return a column for each time, of the share of each curve's rows that outlast it."""
        return self._at_each_time(curves, at, "survival", SurvivalCurve.at)

    def surviving_by_hazard(self, hazard: Array, last_time: Array, at: Any) -> dict[str, Array]:
        """Return the columns of `surviving`, and the median, for a scorecard's relative hazards.

        They come from the calibrated baseline, and are NaN past each row's `last_time`.
        """
        settled = self.target_type.settled
        times, baseline = (np.array(values) for values in settled["baseline"])
        hazard = hazard ** settled["power"]
        columns = {}
        for name, time in self.named_times(at).items():
            shares = np.exp(-hazard * self.baseline_hazard(time))
            columns[f"survival_{name}"] = np.where(time <= last_time, shares, np.nan)
        halfway = np.searchsorted(baseline, math.log(2) / np.maximum(hazard, 1e-300))
        median = np.append(times, np.nan)[halfway]
        return columns | {"median": np.where(median <= last_time, median, np.nan)}

    def baseline_hazard(self, time: float) -> float:
        """Return a scorecard's cumulative hazard by this time, for a relative hazard of 1."""
        times, baseline = self.target_type.settled["baseline"]
        return float([0, *baseline][np.searchsorted(times, time, side="right")])

    def last_times(self, curves: pl.Series) -> Array:
        """Return the time past which each curve is unknown."""
        return np.array(
            [
                np.inf if curve.reaches(np.inf) else curve.times.max(initial=0)
                for curve in curves_in_column(curves)
            ]
        )

    def _at_each_time(
        self,
        column: pl.Series,
        at: Any,
        prefix: str,
        measure: Callable[[SurvivalCurve, float], float],
    ) -> dict[str, Array]:
        curves = curves_in_column(column)
        return {
            f"{prefix}_{name}": np.array([measure(curve, time) for curve in curves])
            for name, time in self.named_times(at).items()
        }

    def named_times(self, at: Any) -> dict[str, float]:
        """Return one time or several as numbers, each by the text that names its column."""
        is_several = isinstance(at, Iterable) and not isinstance(at, str)
        times = [self._as_number(time) for time in (at if is_several else [at])]
        return {number_text(time): time for time in times}

    def _as_number(self, time: Any) -> float:
        unit = self.target_type.unit
        number = time
        if unit and isinstance(time, datetime.timedelta):
            number = time.total_seconds() / SECONDS_IN[unit]
        is_number = isinstance(number, Real) and not isinstance(number, bool)
        if not (is_number and 0 <= float(number) < math.inf):
            expected = f"durations or numbers of {unit}" if unit else "numbers"
            raise FrametreeError(f"at must be {expected}, 0 or more, not {time!r}.")
        return float(number)


def _kept_steps(curve: SurvivalCurve) -> Array:
    """Keep, of a long curve, one step for each thousandth that it falls."""
    if len(curve.times) <= _MOST_STEPS:
        return np.ones(len(curve.times), bool)
    is_kept = np.diff(np.ceil(curve.surviving * _MOST_STEPS), prepend=_MOST_STEPS) != 0
    is_kept[-1:] = True
    return np.asarray(is_kept)


def _at_risk(recorded: Lifetimes, counts: Array, runs: list[slice]) -> pl.Series:
    """Count each node's rows that are still watched, at up to seven round times."""
    last = recorded.time.max(initial=0) or 1
    steps = 10.0 ** math.floor(math.log10(last / 6)) * np.array([1, 2, 5, 10])
    step = steps[last / steps < 7][0]
    times = (step * np.arange(int(last / step) + 1)).round(12)
    rows = np.empty((len(runs), len(times)))
    starts, stops = np.array([(run.start, run.stop) for run in runs]).T
    for index, time in enumerate(times):
        is_at_risk = (recorded.entry < time) & (time <= recorded.time)
        running = np.append(0, (counts * is_at_risk).cumsum())
        rows[:, index] = running[stops] - running[starts]
    entries = pa.StructArray.from_arrays(
        [np.tile(times, len(runs)), rows.ravel()], ["time", "rows"]
    )
    return pl.Series(_as_lists(entries, [len(times)] * len(runs)))


def _as_lists(values: Any, lengths: Iterable[Any]) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.cumsum([0, *lengths]), values)


def _curves_to_column(curves: list[SurvivalCurve]) -> pl.Series:
    times = np.concatenate([curve.times for curve in curves])
    surviving = np.concatenate([curve.surviving for curve in curves])
    steps = pa.StructArray.from_arrays([times, surviving], ["time", "survival"])
    return pl.Series(_as_lists(steps, (len(curve.times) for curve in curves)))


def curves_in_column(column: pl.Series) -> list[SurvivalCurve]:
    """Read the node table's `curve` column, or some rows of it."""
    ends = column.list.len().cum_sum().to_numpy()[:-1]
    steps = column.rechunk().to_arrow().flatten()
    times, surviving = (np.split(field.to_numpy(), ends) for field in steps.flatten())
    return [SurvivalCurve(*pair) for pair in zip(times, surviving, strict=True)]
