"""A target of treatment effects: what one arm adds to a number, or to a class's probability.

The search is the R-learner's (Nie and Wager, 2021). With r the outcome's residual and a the
treatment's, it splits on the pseudo-outcome r / a, weighted by a². `trial.py` estimates each
node's effect.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.targets.amounts import as_numbers
from frametree.targets.binary_columns import (
    not_two_values,
    null_where_missing,
    read_indicator,
    read_keys,
    read_spellings,
)
from frametree.targets.classes import Classes
from frametree.targets.labels import NO, class_index, label_key, rarer_class, yes_class
from frametree.targets.leaks import find_leak
from frametree.targets.metrics import Linearised, Metric
from frametree.targets.qini import linearised_qini, qini_score
from frametree.targets.rows import Outcomes, Recoded, Recorded
from frametree.targets.trial import Trial
from frametree.targets.two_column import TwoColumn

_CONTROL_KEYS = {*NO, "f", "control"}
_LEAST_PROPENSITY = 1e-6  # so that rows of one arm alone do not divide by zero


@dataclass(frozen=True)
class Effects(TwoColumn):
    """An outcome with a treatment of two arms. Its recorded rows are a `Trial`."""

    second_column_option: ClassVar = "treatment"
    metrics: ClassVar = {"qini": Metric(qini_score, is_loss=False)}
    n_strata: ClassVar = 4  # two arms, by two classes

    @property
    def arms(self) -> list[str]:
        """The control arm and the treated arm, as the table spells them."""
        return list(self.settled["arms"])

    @property
    def outcome_classes(self) -> list[str]:
        """The outcome's negative and positive classes. There are none if it is a number."""
        return list(self.settled["classes"] or ())

    @property
    def adjusts_rows(self) -> bool:
        return bool(self.options["adjust"])

    def settle(self, frame: pl.DataFrame) -> Self:
        settled = self.settled or {
            "arms": self._find_arms(frame),
            "classes": self._find_outcome_classes(frame),
        }
        outcome = replace(self, settled=settled).read(frame)
        least_share = Classes.leak_share if settled["classes"] else self.leak_share
        leak = find_leak(self._leak_candidates(frame), outcome, self.column.name, least_share)
        return replace(self, settled={**settled, "leak": leak})

    def _find_arms(self, frame: pl.DataFrame) -> list[str]:
        values = frame.get_column(self.options["treatment"])
        arms = read_spellings(values, self._treatment_description)
        named_control = self.options["control"]
        control_keys = _CONTROL_KEYS if named_control is None else [label_key(named_control)]
        controls = [key for key in arms if key in control_keys]
        if len(arms) > 2:
            raise _too_many_arms(values, arms, controls[0] if controls else next(iter(arms)))
        if len(arms) < 2:
            raise not_two_values(self._treatment_description, list(arms.values()))
        if len(controls) != 1:
            raise FrametreeError(
                f"Say which arm to compare with: control= must be one of {listing(arms.values())}."
            )
        control = arms.pop(controls[0])
        return [control, *arms.values()]

    def _find_outcome_classes(self, frame: pl.DataFrame) -> list[str] | None:
        values = super().read(frame)
        label = self.options.get("label")
        may_be_number = values.dtype.is_numeric() and label is None
        if may_be_number and not set(values.drop_nulls().unique()[:3]) <= {0, 1}:
            return None
        description = f"With treatment=, a target of classes, {self.column.name!r},"
        classes = list(read_spellings(values, f"The target {self.column.name!r}").values())
        if len(classes) != 2:
            raise not_two_values(description, classes)
        positive = yes_class(classes) if label is None else class_index(label, classes)
        if positive is None:
            keys = read_keys(values, description)
            class_rows = [keys.rows_with([label_key(name)]) for name in classes]
            positive = rarer_class(np.array(class_rows))
        return classes if positive == 1 else classes[::-1]

    @property
    def _treatment_description(self) -> str:
        return f"The treatment column {self.options['treatment']!r}"

    def _read_arm(self, frame: pl.DataFrame) -> pl.Series:
        """Return 1 for each treated row, and 0 for each control."""
        values = frame.get_column(self.options["treatment"])
        return _index_among(self.arms, values, self._treatment_description)

    def read(self, frame: pl.DataFrame) -> pl.Series:
        values = super().read(frame)
        name = self.column.name
        if self.outcome_classes:
            values = _index_among(self.outcome_classes, values, f"The target {name!r}")
        return null_where_missing(pl.Series(as_numbers(name, values)), self._read_arm(frame))

    def recode(self, frame: pl.DataFrame, values: pl.Series, weight: Array) -> Recoded:
        """Return pseudo-outcomes, with the overall means as the models of outcome and treatment.

        A fit replaces those means with cross-fitted models, in `learn/effects/`.
        """
        weight = np.where(values.is_not_null().to_numpy(), weight, 0)
        outcome = values.fill_null(0).to_numpy()
        arm = self._read_arm(frame).fill_null(0).to_numpy()
        total_weight = weight.sum() or 1
        mean_outcome = weight @ outcome / total_weight
        propensity = np.clip(weight @ arm / total_weight, _LEAST_PROPENSITY, 1 - _LEAST_PROPENSITY)
        trial = Trial(
            weight=weight,
            outcome=outcome,
            arm=arm,
            propensity=np.full(len(arm), propensity),
            if_treated=np.zeros(len(arm)),
            if_control=np.zeros(len(arm)),
            group=self._groups(frame),
        )
        pseudo_outcome, precision = pseudo_outcomes(trial, outcome - mean_outcome)
        return Recoded(pl.Series(pseudo_outcome).set(values.is_null(), None), precision, trial)

    def linearised(self, outputs: Array, decided: Array, rows: Outcomes) -> dict[str, Linearised]:
        assert isinstance(rows.recorded, Trial)
        return {"qini": linearised_qini(rows.recorded, decided, rows.weight)}

    def original_values(self, rows: Outcomes) -> Array:
        assert isinstance(rows.recorded, Trial)
        return rows.recorded.outcome

    def strata(self, target: Array, recorded: Recorded | None) -> Array:
        """Number each pair of an arm and a class."""
        assert isinstance(recorded, Trial)
        arm, outcome, _ = self.as_recorded(target, recorded.weight, recorded)
        return np.asarray(2 * arm + (outcome if self.outcome_classes else 0), np.int16)

    def as_recorded(self, target: Array, weight: Array, recorded: Recorded | None) -> list[Array]:
        """Number arms and classes by their names, so that control= and label= change no fold."""
        assert isinstance(recorded, Trial)
        arm, outcome = recorded.arm, recorded.outcome
        if self.arms != sorted(self.arms, key=label_key):
            arm = 1 - arm
        if self.outcome_classes != sorted(self.outcome_classes, key=label_key):
            outcome = 1 - outcome
        return [arm, outcome, recorded.weight]

    def fit_options(self, by_index: bool) -> dict[str, Any]:
        label = self.outcome_classes[1] if self.outcome_classes else None
        return super().fit_options(by_index) | {"label": label}

    def shown_output(self, label: object) -> int:
        if label is not None:
            raise FrametreeError("An effect tree counts one class. Give label= to the fit.")
        return 0


def pseudo_outcomes(trial: Trial, outcome_residual: Array) -> tuple[Array, Array]:
    """Return the R-learner's pseudo-outcomes, and factors for their weights that average 1."""
    treatment_residual = trial.arm - trial.propensity
    precision = np.square(treatment_residual)
    scale = (trial.weight.sum() or 1) / (trial.weight @ precision or 1)
    return outcome_residual / treatment_residual, precision * scale


def _too_many_arms(values: pl.Series, arms: dict[str, str], control_key: str) -> FrametreeError:
    """Return an error that shows the filter which keeps the control and one other arm."""
    treated_key = next(key for key in arms if key != control_key)
    as_literal = str if values.dtype.is_numeric() else repr
    treated = as_literal(arms[treated_key])
    control = as_literal(arms[control_key])
    name = repr(values.name)
    kept = f"[{treated}, {control}]"
    return FrametreeError(
        f"The treatment column {name} must have two values, and has {len(arms)}: "
        f"{listing(arms.values())}. Compare two at a time, with control={control} and "
        f"data.filter(pl.col({name}).is_in({kept})), or in pandas data[data[{name}].isin({kept})]."
    )


def _index_among(two_labels: list[str], values: pl.Series, description: str) -> pl.Series:
    indices = {label_key(label): float(index) for index, label in enumerate(two_labels)}
    return read_indicator(values, indices, description, f"one of {listing(two_labels)}")
