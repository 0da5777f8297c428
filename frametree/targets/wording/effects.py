"""The wording of treatment effects."""

import math
from typing import ClassVar

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.runtime.wording import amount_text, name_text, number_text, percent_text, shorten
from frametree.targets.effects import Effects
from frametree.targets.figures import Observed, intervals
from frametree.targets.labels import NO, YES, label_key, yes_class
from frametree.targets.rows import Outcomes
from frametree.targets.trial import Trial
from frametree.targets.wording.base import Cells, Wording, cell

_BARE_ANSWERS = {*YES, *NO, "t", "f"}


class EffectWording(Wording[Effects]):
    title: ClassVar = "Effect"

    def value_text(self, value: float, digits: int) -> str:
        sign = "+" if value >= 0 else ""
        unit = " points" if self._is_in_points(value) else ""
        return sign + self._effect_text(value) + unit

    def node_text(self, observed: Observed, node: int, label: object, is_leaf: bool) -> str:
        if np.isnan(observed.mean[node]):
            return ", not of both arms" if observed.rows[node] else ""
        names = self._arm_names()
        treated = f"{names['treated']} {self._outcome_text(observed.extra['treated'][node])}"
        control = f"{names['control']} {self._outcome_text(observed.extra['control'][node])}"
        classes = self.target_type.outcome_classes
        if classes and yes_class(classes) != 1:
            treated += f" {classes[1]}"
        effect = self.value_text(observed.mean[node], 3)
        return f", {treated}, {control}: {effect} ({self._interval_text(observed, node)})"

    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        headings = {arm: shorten(name, 14) for arm, name in self._arm_names().items()}
        if len({*headings.values(), "rows", "held out"}) < 4:  # each heading must be its own
            headings = {arm: f"{arm}: {name}" for arm, name in headings.items()}
        cells = {
            heading: cell(training.extra[arm].to_numpy(), self._outcome_text)
            for arm, heading in headings.items()
        }
        cells["95% interval"] = lambda node: self._interval_text(training, node)
        if held_out is not None:
            cells["held out"] = cell(held_out.mean, self._effect_text)
        return cells

    def score_text(
        self, loss: float, constant_loss: float, weight: float, error: float = 0.0
    ) -> str:
        """Word the fall in the pseudo-outcomes' loss, which estimates the effects' variance."""
        deviation = math.sqrt(max(constant_loss - loss, 0) / weight)
        spread = self.value_text(deviation, 3).removeprefix("+")
        if error and deviation:
            most = math.sqrt((constant_loss - loss + error) / weight)
            spread += f" ± {self.value_text(most - deviation, 2).removeprefix('+')}"
        return f"spread of the effect between segments {spread},"

    def training_text(self, error_share: float, training: str) -> list[str]:
        return []  # the pseudo-outcomes are nearly all noise, so their R² would mislead

    def description(self, table: pl.DataFrame) -> list[str]:
        options = self.target_type.options
        control, treated = self.target_type.arms
        lines = [
            f"Effect: {options['treatment']} {treated} less {control}; "
            f"control={treated!r} reverses it"
        ]
        if options["adjust"]:
            lines.append(f"Adjusted for: {', '.join(map(name_text, options['adjust']))}")
        if classes := self.target_type.outcome_classes:
            lines.append(f"Focus class: {classes[1]}; label={classes[0]!r} reverses it")
        return lines

    def row_sets(self, rows: Outcomes) -> dict[str, Array]:
        assert isinstance(rows.recorded, Trial)
        names = self._arm_names()
        return {names["control"]: rows.recorded.arm == 0, names["treated"]: rows.recorded.arm == 1}

    def prediction_name(self, label: object) -> str:
        return f"effect on {self.target_type.column.name}"

    def gains_axes(self, label: object) -> tuple[str, str]:
        treated = self._arm_names()["treated"]
        return "rows", f"{self.target_type.column.name} gained for each row of {treated}"

    def _arm_names(self) -> dict[str, str]:
        """Name each arm by its value, with the column's name if that is a bare yes or a number."""
        control, treated = self.target_type.arms
        keys = label_key(treated), label_key(control)
        are_words = all(any(map(str.isalpha, key)) and key not in _BARE_ANSWERS for key in keys)
        prefix = "" if are_words else f"{self.target_type.options['treatment']}="
        return {"treated": prefix + treated, "control": prefix + control}

    def _is_in_points(self, effect: float) -> bool:
        return bool(self.target_type.outcome_classes) and not np.isnan(effect)

    def _outcome_text(self, mean: float) -> str:
        return percent_text(mean) if self.target_type.outcome_classes else amount_text(mean)

    def _effect_text(self, effect: float) -> str:
        """Word an effect's size: in percentage points for classes, and else to three digits."""
        if self._is_in_points(effect):
            return f"{100 * effect:.1f}" if abs(effect) >= 0.001 else number_text(100 * effect, 1)
        return amount_text(effect if abs(effect) >= 1000 else float(f"{effect:.2e}"))

    def _interval_text(self, observed: Observed, node: int) -> str:
        ends = intervals.for_mean(
            observed.mean[node], observed.variance[node], observed.effective_rows[node]
        )
        return " to ".join(self._effect_text(float(end)) for end in ends)
