"""What one arm of an experiment adds to a number, or to a class's share, beside the other arm.

The search is the R-learner's (Nie and Wager, 2021). With r the outcome's residual and a the
treatment's, it splits on the pseudo-outcome r / a, weighted by a². `trial.py` has a node's figures.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.wording import amount_text, name_text, number_text, percent_text, shorten
from frametree.targets import qini
from frametree.targets.amounts import as_numbers
from frametree.targets.base import Cells, Observed, Recoded, cell, ratio
from frametree.targets.classes import Classes
from frametree.targets.intervals import for_mean
from frametree.targets.labels import NO, YES, class_place, label_key, rarer_class, yes_class
from frametree.targets.leaks import find_leak
from frametree.targets.metrics import Metric
from frametree.targets.recorded import (
    Recorded,
    keys_of,
    known_where,
    meanings_of,
    spellings_of,
    too_many,
)
from frametree.targets.trial import Trial, mean_effect

_CONTROLS = {*NO, "f", "control"}
_BY_CHANCE = 10  # the squared z that the best of many cuts reaches with no true difference
_OF_ARMS: dict[str, pl.DataType] = dict.fromkeys(("treated", "control"), pl.Float64())
_OF_ARMS |= dict.fromkeys(("treated_rows", "control_rows"), pl.Int64())


@dataclass(frozen=True)
class Effects(Recorded):
    """Its recorded rows are a `Trial`."""

    title: ClassVar = "Effect"
    role: ClassVar = "treatment"
    metrics: ClassVar = {"qini": Metric(qini.qini_score, is_loss=False)}
    figure_columns: ClassVar = {"own_weight": pl.Float64()} | _OF_ARMS
    n_strata: ClassVar = 4

    def settle(self, frame: pl.DataFrame) -> Self:
        settled = self.settled or {"arms": self._arms(frame), "classes": self._classes(frame)}
        outcome = replace(self, settled=settled).known(frame)
        least_share = Classes.leak_share if settled["classes"] else self.leak_share
        features = self._candidates_for_a_leak(frame)
        leak = find_leak(features, outcome, self.column.name, least_share)
        return replace(self, settled={**settled, "leak": leak})

    @property
    def adjusts_rows(self) -> bool:
        return bool(self.options["adjust"])

    def _arms(self, frame: pl.DataFrame) -> list[str]:
        """Return the control and the treated arm, as the table spells them."""
        name, asked = self.options["treatment"], self.options["control"]
        values, what = frame.get_column(name), f"The treatment column {name!r}"
        arms = spellings_of(values, what)
        wanted = _CONTROLS if asked is None else [label_key(asked)]
        controls = [key for key in arms if key in wanted]
        if len(arms) > 2:
            raise _too_many_arms(values, arms, controls[0] if controls else next(iter(arms)))
        if len(arms) < 2:
            raise too_many(what, list(arms.values()))
        if len(controls) != 1:
            raise FrametreeError(
                f"Say which arm to compare with: control= must be one of {listing(arms.values())}."
            )
        control = arms.pop(controls[0])
        return [control, *arms.values()]

    def _classes(self, frame: pl.DataFrame) -> list[str] | None:
        """The other class and the focus, unless the target is a number."""
        values, label = super().known(frame), self.options.get("label")
        may_be_number = values.dtype.is_numeric() and label is None
        if may_be_number and not set(values.drop_nulls().unique()[:3]) <= {0, 1}:
            return None
        what = f"With treatment=, a target of classes, {self.column.name!r},"
        classes = list(spellings_of(values, f"The target {self.column.name!r}").values())
        if len(classes) != 2:
            raise too_many(what, classes)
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
        """Take the overall means for the models of the outcome and of the arm."""
        weight = np.where(known.is_not_null().to_numpy(), weight, 0)
        outcome, arm = (values.fill_null(0).to_numpy() for values in (known, self._arm(frame)))
        mean, share = (weight @ values / (weight.sum() or 1) for values in (outcome, arm))
        propensity = np.full(len(arm), np.clip(share, 1e-6, 1 - 1e-6))
        nothing = np.zeros(len(arm))
        trial = Trial(weight, outcome, arm, propensity, nothing, nothing, self._units(frame))
        values, precision = pseudo_outcomes(trial, outcome - mean)
        return Recoded(
            pl.Series(values).set(known.is_null(), None), precision, np.column_stack(trial)
        )

    def strata(self, target: Array, recorded: Array) -> Array:
        trial = Trial(*recorded.T)
        cells = 2 * trial.arm + (trial.outcome if self.settled["classes"] else 0)
        # Numbered as they first appear, so that control= and label= change only the sign.
        _, first_rows, places = np.unique(cells, return_index=True, return_inverse=True)
        return np.asarray(first_rows.argsort().argsort()[places])

    def _figures(
        self, runs: list[slice], counts: Array, *recorded: Array
    ) -> tuple[Array, Array, Array, dict[str, pl.Series]]:
        figures = [self._of_rows(Trial(*recorded).take(run), counts[run]) for run in runs]
        effective, effect, error, *of_arms = np.array(figures).T
        columns = {
            name: pl.Series(values, nan_to_null=True).cast(dtype)
            for (name, dtype), values in zip(_OF_ARMS.items(), of_arms, strict=True)
        }
        # So that the interval is that of a mean of as many rows as the smaller arm has.
        return effective, effect, error * np.maximum(effective - 1, 0), columns

    def _of_rows(self, trial: Trial, counts: Array) -> list[float]:
        """Return the effective groups, the effect, its variance, and each arm's mean and rows."""
        arms = trial.arm, 1 - trial.arm
        means = [
            float(ratio(trial.weight * arm @ trial.outcome, trial.weight @ arm)) for arm in arms
        ]
        rows = [float(counts @ arm) for arm in arms]
        if not min(rows):
            return [0, np.nan, np.nan, *means, *rows]
        effect = mean_effect(trial, counts)
        variance = effect.variance
        if self.settled["classes"]:  # an arm with no event is still in doubt
            variance += sum(1 / (count + 2) ** 2 for count in rows)
        return [effect.groups, effect.estimate, variance, *means, *rows]

    def stored(self, seen: Observed, parent: Array) -> dict[str, pl.Series]:
        """The rows that chose a split overstate it, the more so the nearer it is to chance."""
        error = ratio(seen.variance, seen.effective - 1)
        strength = ratio(np.square(seen.mean - seen.mean[parent]), np.abs(error - error[parent]))
        is_chosen = (parent >= 0) & (self.options["prune"] in ("cv", "1se"))
        widened = 1 + is_chosen * _BY_CHANCE / np.fmax(strength, _BY_CHANCE)
        return super().stored(seen._replace(variance=seen.variance * widened), parent)

    def estimates(self, seen: Observed) -> Array:
        return seen.mean

    def segment_figures(
        self, seen: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        super().segment_figures(seen, leaves, label, at)  # which refuses at=
        figures = {name: seen.own[name][leaves].to_numpy() for name in _OF_ARMS}
        control, treated = (np.full(len(leaves), arm) for arm in self.settled["arms"])
        return figures | {"treated_arm": treated, "control_arm": control}

    def gains(self, seen: Observed, leaves: Array, label: object) -> tuple[Array, Array]:
        own = {name: np.nan_to_num(seen.own[name][leaves].to_numpy()) for name in _OF_ARMS}
        # Each segment's weight is shared between its arms as its rows are.
        per_row = np.nan_to_num(ratio(seen.weight, seen.rows))[leaves]
        arms = "treated", "control"
        sums = [per_row * own[f"{arm}_rows"] * y for arm in arms for y in (1, own[arm])]
        if self.adjusts_rows:
            return seen.share[leaves].cumsum(), qini.adjusted_curve(sums[0], seen.mean[leaves])
        return seen.share[leaves].cumsum(), qini.plain_curve(*sums)

    def followed(self, label: object) -> int:
        if label is not None:
            raise FrametreeError("An effect tree counts one class. Give label= to the fit.")
        return 0

    def _arm_names(self) -> dict[str, str]:
        """Name each arm by its value, with the column's name if that is a bare yes or a number."""
        control, treated = self.settled["arms"]
        keys = [label_key(treated), label_key(control)]
        are_words = all(
            any(map(str.isalpha, key)) and key not in {*YES, *NO, "t", "f"} for key in keys
        )
        prefix = "" if are_words else f"{self.options['treatment']}="
        return {"treated": prefix + treated, "control": prefix + control}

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
        names = self._arm_names()
        return (
            f", {names['treated']} {treated}, {names['control']} {control}: {effect} ({interval})"
        )

    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        names = {arm: shorten(name, 14) for arm, name in self._arm_names().items()}
        if len({*names.values(), "rows", "held out"}) < 4:  # each heading must be its own
            names = {arm: f"{arm}: {name}" for arm, name in names.items()}
        cells = {
            name: cell(training.own[arm].to_numpy(), self._level_text)
            for arm, name in names.items()
        }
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
        return "rows", f"{self.column.name} gained for each row of {self._arm_names()['treated']}"

    def description(self, table: pl.DataFrame) -> list[str]:
        (control, treated), classes = self.settled["arms"], self.settled["classes"]
        name = self.options["treatment"]
        lines = [f"Effect: {name} {treated} less {control}; control={treated!r} reverses it"]
        if adjust := self.options["adjust"]:
            lines.append(f"Adjusted for: {', '.join(map(name_text, adjust))}")
        if classes:
            lines.append(f"Focus class: {classes[1]}; label={classes[0]!r} reverses it")
        return lines


def pseudo_outcomes(trial: Trial, outcome_residual: Array) -> tuple[Array, Array]:
    """Return the R-learner's pseudo-outcomes, and factors for their weights that average 1."""
    treatment_residual = trial.arm - trial.propensity
    precision = np.square(treatment_residual)
    scale = (trial.weight.sum() or 1) / (trial.weight @ precision or 1)
    return outcome_residual / treatment_residual, precision * scale


def _too_many_arms(values: pl.Series, arms: dict[str, str], control: str) -> FrametreeError:
    """Show the filter that keeps the control and one other arm."""
    treated = next(key for key in arms if key != control)
    pair = [
        arms[key] if values.dtype.is_numeric() else repr(arms[key]) for key in (treated, control)
    ]
    name, kept = repr(values.name), f"[{', '.join(pair)}]"
    return FrametreeError(
        f"The treatment column {name} must have two values, and has {len(arms)}: "
        f"{listing(arms.values())}. Compare two at a time, with control={pair[1]} and "
        f"data.filter(pl.col({name}).is_in({kept})), or in pandas data[data[{name}].isin({kept})]."
    )


def _place_among(two: list[str], values: pl.Series, what: str) -> pl.Series:
    places = {label_key(own): float(place) for place, own in enumerate(two)}
    return meanings_of(values, places, what, f"one of {listing(two)}")
