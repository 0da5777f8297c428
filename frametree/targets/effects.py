"""What one arm of an experiment adds to a number, or to a class's share, beside the other arm.

Take r and a as the target and the arm, each less what the features predict of it. The effect is the
slope of r on a, so it is the mean of r / a when rows are weighted by a².
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.wording import amount_text, name_text, number_text, percent_text
from frametree.targets.amounts import as_numbers
from frametree.targets.base import Cells, CrossFit, Finding, Observed, Recoded, cell, ratio
from frametree.targets.intervals import for_mean
from frametree.targets.labels import NO, class_place, label_key, rarer_class, yes_class
from frametree.targets.metrics import Metric
from frametree.targets.recorded import Recorded, keys_of, known_where, meanings_of, too_many

_CONTROLS = {*NO, "f", "control"}
_ARM_ROWS, _ARM_EVENTS = 40, 5  # that the rarer arm should have in a leaf
_FEWEST_IN_AN_ARM = 10
_BY_CHANCE = 10  # the squared z that the best of many cuts reaches with no true difference
_LEAST_CHANCE = 0.02  # of either arm, as the features predict it
_GIVEN_AWAY = 0.9
_ASSIGNED = 0.01  # of the arm's variance, which the features may predict without remark
_OF_ARMS: dict[str, pl.DataType] = dict.fromkeys(("treated", "control"), pl.Float64())
_OF_ARMS |= dict.fromkeys(("treated_rows", "control_rows"), pl.Int64())


def _qini_curve(treated: Array, treated_sum: Array, control: Array, control_sum: Array) -> Array:
    """What the treated rows so far gained over as many controls, for each treated row in all."""
    gained = treated_sum.cumsum() - treated.cumsum() * ratio(control_sum.cumsum(), control.cumsum())
    return np.asarray(np.nan_to_num(gained) / treated.sum())


def _adjusted_curve(treated: Array, effect: Array) -> Array:
    """The Qini curve, where the arms' plain means cannot be compared."""
    return np.asarray((treated * np.nan_to_num(effect)).cumsum() / treated.sum())


def _qini(recorded: Array, effect: Array, weight: Array) -> float:
    """The area between the Qini curve and the straight line to its end."""
    _, outcome, arm, residual, gap, _ = recorded.T
    if not 0 < weight @ arm < weight.sum():
        raise FrametreeError("The Qini score needs rows of both arms.")
    rank = np.unique(-effect, return_inverse=True)[1]
    sums = [np.bincount(rank, weight * a * y) for a in (arm, 1 - arm) for y in (1, outcome)]
    curve = _qini_curve(*sums)
    if (gap != arm).any():  # the rows were adjusted
        slopes = ratio(*(np.bincount(rank, weight * gap * own) for own in (residual, gap)))
        curve = _adjusted_curve(sums[0], slopes)
    curve, shares = np.append(0, curve), (sums[0] + sums[2]) / weight.sum()
    return float(shares @ (curve[1:] + curve[:-1]) / 2 - curve[-1] / 2)


@dataclass(frozen=True)
class Effects(Recorded):
    """A recorded row is its weight, outcome and arm, then r and a, and its unit."""

    title: ClassVar = "Effect"
    role: ClassVar = "treatment"
    metrics: ClassVar = {"qini": Metric(_qini, is_loss=False)}
    figure_columns: ClassVar = {"own_weight": pl.Float64()} | _OF_ARMS
    is_adjusted: ClassVar = True

    def settle(self, frame: pl.DataFrame) -> Self:
        if self.settled:
            return self
        name, asked = self.options["treatment"], self.options["control"]
        arms = _two_of(frame.get_column(name), f"The treatment column {name!r}")
        wanted = _CONTROLS if asked is None else [label_key(asked)]
        controls = [key for key in arms if key in wanted]
        if len(controls) != 1:
            raise FrametreeError(
                f"Say which arm to compare with: control= must be one of {listing(arms.values())}."
            )
        control, classes = arms.pop(controls[0]), self._classes(frame)
        return replace(self, settled={"arms": [control, *arms.values()], "classes": classes})

    @property
    def is_confounded(self) -> bool:
        return bool(self.settled.get("assigned"))

    def _classes(self, frame: pl.DataFrame) -> list[str] | None:
        """The other class and the focus, unless the target is a number."""
        values, label = super().known(frame), self.options.get("label")
        may_be_number = values.dtype.is_numeric() and label is None
        if may_be_number and not set(values.drop_nulls().unique()[:3]) <= {0, 1}:
            return None
        what = f"With treatment=, a target of classes, {self.column.name!r},"
        classes = list(_two_of(values, what).values())
        focus = yes_class(classes) if label is None else class_place(label, classes)
        if focus is None:
            keys, _ = keys_of(values, what)
            focus = rarer_class(np.array([(keys == label_key(own)).sum() for own in classes]))
        return classes if focus else classes[::-1]

    def _arm(self, frame: pl.DataFrame) -> pl.Series:
        name, arms = self.options["treatment"], self.settled["arms"]
        return _place_among(arms, frame.get_column(name), f"The treatment column {name!r}")

    def known(self, frame: pl.DataFrame) -> pl.Series:
        values, name = super().known(frame), self.column.name
        if classes := self.settled["classes"]:
            values = _place_among(classes, values, f"The target {name!r}")
        return known_where(pl.Series(as_numbers(name, values)), self._arm(frame))

    def fit_options(self, by_place: bool) -> dict[str, Any]:
        classes = self.settled["classes"]
        return super().fit_options(by_place) | {"label": classes and classes[1]}

    def recode(self, frame: pl.DataFrame, known: pl.Series, weight: Array) -> Recoded:
        weight = np.where(known.is_not_null().to_numpy(), weight, 0)
        outcome, arm = (values.fill_null(0).to_numpy() for values in (known, self._arm(frame)))
        mean, chance = (weight @ values / (weight.sum() or 1) for values in (outcome, arm))
        gap = arm - np.clip(chance, 1e-6, 1 - 1e-6)
        values = pl.Series((outcome - mean) / gap).set(known.is_null(), None)
        recorded = np.column_stack([weight, outcome, arm, outcome, arm, self._units(frame)])
        return Recoded(values, _exposure(weight, gap), recorded)

    def adjusted(self, recorded: Array, cross_fit: CrossFit) -> tuple[Self, Array, Array, Array]:
        weight, outcome, arm = recorded.T[:3]
        if not np.ptp(arm):
            raise FrametreeError(f"These rows have only one arm of {self.options['treatment']!r}.")
        share, ignored = np.average(arm, weights=weight), list[str]()
        chance, column, skill = cross_fit(arm, weight, ignored)
        assigned = [column, skill] if skill > 0 else None  # too little for a finding can mislead
        while skill > _GIVEN_AWAY:  # like can be compared with like only in the other columns
            ignored.append(column)
            chance, column, skill = cross_fit(arm, weight, ignored)
        least, most = min(_LEAST_CHANCE, share / 2), max(1 - _LEAST_CHANCE, (1 + share) / 2)
        gap = arm - chance.clip(least, most)
        residual = outcome - cross_fit(outcome, weight, ignored)[0]
        kind = replace(self, settled={**self.settled, "assigned": assigned})
        recorded = np.column_stack([weight, outcome, arm, residual, gap, recorded[:, -1]])
        return kind, residual / gap, weight * _exposure(weight, gap), recorded

    def leaf_sizes(self, recorded: Array) -> list[int]:
        _, outcome, arm = recorded.T[:3].mean(axis=1)
        rarer = min(outcome, 1 - outcome) if self.settled["classes"] else 1
        rows = max(_ARM_ROWS, _ARM_EVENTS / max(rarer, 1e-9)) / max(min(arm, 1 - arm), 1e-9)
        return [math.ceil(5 * rows), math.ceil(rows)]

    def is_too_thin(self, recorded: Array, rows_by_node: Callable[[Array], Array]) -> Array:
        arm = recorded[:, 2]
        return np.asarray(np.minimum(rows_by_node(arm), rows_by_node(1 - arm)) < _FEWEST_IN_AN_ARM)

    def _figures(
        self, runs: list[slice], counts: Array, *recorded: Array
    ) -> tuple[Array, Array, Array, dict[str, pl.Series]]:
        figures = [self._of_rows(counts[run], *(own[run] for own in recorded)) for run in runs]
        effective, effect, error, *of_arms = np.array(figures).T
        columns = {
            name: pl.Series(values, nan_to_null=True).cast(dtype)
            for (name, dtype), values in zip(_OF_ARMS.items(), of_arms, strict=True)
        }
        # So that the interval is that of a mean of as many rows as the smaller arm has.
        return effective, effect, error * np.maximum(effective - 1, 0), columns

    def _of_rows(self, counts: Array, *recorded: Array) -> list[float]:
        """The smaller arm's units, the effect, its squared error, and each arm's mean and rows."""
        weight, outcome, arm, residual, gap, unit = recorded
        arms = arm, 1 - arm
        means = [ratio(weight * own @ outcome, weight @ own) for own in arms]
        rows = [float(counts @ own) for own in arms]
        if not min(rows):
            return [0, np.nan, np.nan, *map(float, means), *rows]
        residual, gap = (a - weight @ a / weight.sum() for a in (residual, gap))
        effect = weight * gap @ residual / (spread := weight * gap @ gap)
        scores, is_alone = weight * gap * (residual - effect * gap) / spread, np.isnan(unit)
        # Rows of one group or id may err together.
        group = np.unique(unit[~is_alone], return_inverse=True)[1]
        error = (np.square(scores) / counts)[is_alone].sum()
        error += np.square(np.bincount(group, scores[~is_alone])).sum()
        units = min(
            (counts * own)[is_alone].sum() + np.count_nonzero(np.bincount(group, own[~is_alone]))
            for own in arms
        )
        error *= units / max(units - 1, 1)
        if self.settled["classes"]:  # an arm with no event is still in doubt
            error += sum(1 / (own + 2) ** 2 for own in rows)
        return [units, effect, error, *map(float, means), *rows]

    def stored(self, seen: Observed, parent: Array) -> dict[str, pl.Series]:
        """The rows that chose a split overstate it, the more so the nearer it is to chance."""
        error = ratio(seen.variance, seen.effective - 1)
        strength = ratio(np.square(seen.mean - seen.mean[parent]), np.abs(error - error[parent]))
        is_chosen = (parent >= 0) & (self.options["prune"] in ("cv", "1se"))
        widened = 1 + is_chosen * _BY_CHANCE / np.fmax(strength, _BY_CHANCE)
        return super().stored(seen._replace(variance=seen.variance * widened), parent)

    def estimates(self, seen: Observed) -> Array:
        return seen.mean

    def findings(self) -> list[Finding]:
        column, skill = self.settled.get("assigned") or ("", 0)
        if skill <= _ASSIGNED:
            return []
        message = (
            f"The features, {name_text(column)} above all, predict {percent_text(skill, 0)} of "
            f"{name_text(self.options['treatment'])}. The arms were not dealt out at random, so "
            "their differences may not be causes."
        )
        return [Finding("assignment", column, skill, message)]

    def segment_figures(
        self, seen: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        super().segment_figures(seen, leaves, label, at)  # which refuses at=
        return {name: seen.own[name][leaves].to_numpy() for name in _OF_ARMS}

    def gains(self, seen: Observed, leaves: Array, label: object) -> tuple[Array, Array]:
        own = {name: np.nan_to_num(seen.own[name][leaves].to_numpy()) for name in _OF_ARMS}
        # Each segment's weight is shared between its arms as its rows are.
        per_row = np.nan_to_num(ratio(seen.weight, seen.rows))[leaves]
        arms = "treated", "control"
        sums = [per_row * own[f"{arm}_rows"] * y for arm in arms for y in (1, own[arm])]
        if self.is_confounded:
            return seen.share[leaves].cumsum(), _adjusted_curve(sums[0], seen.mean[leaves])
        return seen.share[leaves].cumsum(), _qini_curve(*sums)

    def followed(self, label: object) -> int:
        if label is not None:
            raise FrametreeError("An effect tree counts one class. Give label= to the fit.")
        return 0

    def _level_text(self, level: float) -> str:
        return (percent_text if self.settled["classes"] else amount_text)(level)

    def _size_text(self, effect: float) -> str:
        if self.settled["classes"] and not np.isnan(effect):
            return f"{100 * effect:.1f}" if abs(effect) >= 0.001 else number_text(100 * effect, 1)
        return amount_text(effect if abs(effect) >= 1000 else float(f"{effect:.2e}"))

    def value_text(self, value: float, digits: int) -> str:
        text = "+" * bool(value >= 0) + self._size_text(value)
        return text + " points" * bool(self.settled["classes"] and not np.isnan(value))

    def _interval_text(self, seen: Observed, node: int) -> str:
        ends = for_mean(seen.mean[node], seen.variance[node], seen.effective[node])
        return " to ".join(self._size_text(float(end)) for end in ends)

    def node_text(self, seen: Observed, node: int, label: object, is_leaf: bool) -> str:
        if np.isnan(seen.mean[node]):
            return ", not of both arms" * bool(seen.rows[node])
        treated, control = (self._level_text(seen.own[arm][node]) for arm in ("treated", "control"))
        effect, interval = self.value_text(seen.mean[node], 3), self._interval_text(seen, node)
        classes = self.settled["classes"]
        treated += f" {classes[1]}" if classes and yes_class(classes) != 1 else ""
        return f", treated {treated}, control {control}: {effect} ({interval})"

    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        arms = "treated", "control"
        cells = {arm: cell(training.own[arm].to_numpy(), self._level_text) for arm in arms}
        cells["95% interval"] = lambda node: self._interval_text(training, node)
        if held_out is not None:
            cells["held out"] = cell(held_out.mean, self._size_text)
        return cells

    def score_text(self, loss: float, root: float, weight: float) -> str:
        spread = self.value_text(math.sqrt(max(root - loss, 0) / weight), 3)[1:]
        return f"spread of the effect between segments {spread},"

    def training_text(self, share: float, training: str) -> list[str]:
        return []

    def quantity(self, label: object) -> str:
        return f"effect on {self.column.name}"

    def gains_axes(self, label: object) -> tuple[str, str]:
        return "rows", f"{self.column.name} gained for each treated row"

    def description(self, table: pl.DataFrame) -> list[str]:
        (control, treated), classes = self.settled["arms"], self.settled["classes"]
        name = self.options["treatment"]
        lines = [f"Effect: {name} {treated} less {control}; control={treated!r} reverses it"]
        if classes:
            lines.append(f"Focus class: {classes[1]}; label={classes[0]!r} reverses it")
        return lines


def _exposure(weight: Array, gap: Array) -> Array:
    return np.asarray(np.square(gap) * (weight.sum() or 1) / (weight @ np.square(gap) or 1))


def _two_of(values: pl.Series, what: str) -> dict[str, str]:
    if len(spelled := keys_of(values, what)[1]) != 2:
        raise too_many(what, sorted(spelled.values()))
    return dict(sorted(spelled.items()))


def _place_among(two: list[str], values: pl.Series, what: str) -> pl.Series:
    places = {label_key(own): float(place) for place, own in enumerate(two)}
    return meanings_of(values, places, what, f"one of {listing(two)}")
