"""The wording of classes."""

from typing import ClassVar

import numpy as np
import polars as pl

from frametree.runtime.wording import lift_text, number_text, percent_text, printable, shorten
from frametree.targets.classes import Classes
from frametree.targets.figures import Observed
from frametree.targets.figures.classes import ClassFigures
from frametree.targets.labels import yes_class
from frametree.targets.wording.base import Cells, Wording, cell, error_text

_LISTED_CLASSES = 20
_LONGEST_HEADING = 16


class ClassWording(Wording[Classes]):
    title: ClassVar = "Classification"

    def class_name(self, label: object) -> str | None:
        """Name the class by its label, with the column's name if the label is no word."""
        index = self.target_type.shown_output(label)
        if index is None:
            return None
        classes = self.target_type.classes
        value = classes[index]
        if not isinstance(value, bool) and any(map(str.isalpha, str(value))):
            return str(value)
        column_name = self.target_type.column.name
        if value == 1 and classes.to_list() == [0, 1]:
            return column_name
        return f"{column_name} = {value}"

    def node_text(self, observed: Observed, node: int, label: object, is_leaf: bool) -> str:
        name = self.class_name(label)
        if name is None or not observed.rows[node]:
            return ""
        rate = f", {percent_text(observed.mean[node])} {name}"
        if not is_leaf:
            return rate
        share = percent_text(observed.weight[node] / observed.weight[0])
        lift = lift_text(observed.mean[node] / (observed.overall[node] or np.nan))
        return f"{rate} ({share} of rows, lift {lift})"

    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        name = self.class_name(label)
        if name and len(name) > _LONGEST_HEADING:
            name = f"{name[:9]}…{name[-6:]}"
        heading = "right" if name is None else f"% {printable(name)}"
        cells = {heading: cell(training.mean, percent_text)}
        if held_out is not None:
            cells["held out"] = cell(held_out.mean, percent_text)
        if name is not None:
            cells["lift"] = cell(training.lift, lift_text)
            cells["share"] = cell(training.share, percent_text)
        return cells

    def score_text(
        self, loss: float, constant_loss: float, weight: float, error: float = 0.0
    ) -> str:
        if self.target_type.listed_costs or self.target_type.is_validated_by_labels:
            return super().score_text(loss, constant_loss, weight, error)
        if len(self.target_type.classes) == 2:  # as the metric is halved
            weight *= 2
        name = " ".join([*self.adjustments(), "Brier score"])
        score = f"{loss / weight:.3g}{error_text(error / weight, '.2g')}"
        return f"{name} {score}, from {constant_loss / weight:.3g},"

    def description(self, table: pl.DataFrame) -> list[str]:
        classes = self.target_type.classes
        totals = ClassFigures(self.target_type).class_totals(table[:1])[0]
        listed = zip(classes[:_LISTED_CLASSES], totals, strict=False)
        line = "Classes: " + ", ".join(f"{name} ({number_text(total)})" for name, total in listed)
        if len(classes) > _LISTED_CLASSES:
            line += f" and {len(classes) - _LISTED_CLASSES:,} more"
        focus = self.target_type.focus
        if focus is None:
            return [line]
        return [line, f"Focus class: {classes[focus]}, {self._reason_for_focus(focus)}"]

    def _reason_for_focus(self, focus: int) -> str:
        if self.target_type.is_focus_named:
            return "as label= asks"
        classes = self.target_type.classes.to_list()
        other = classes[1 - focus]
        if not isinstance(other, int | float):
            other = str(other)
        reason = "the positive answer" if yes_class(classes) == focus else "the rarer"
        return f"{reason}; label={other!r} reverses it"

    def adjustments(self) -> list[str]:
        return ["class-weighted"] if np.ptp(self.target_type.class_weights) else []

    def prediction_name(self, label: object) -> str:
        name = self.class_name(label)
        if name is None:
            return self.target_type.column.name
        return f"probability of {shorten(name, 20)}"

    def raw_prediction_name(self) -> str:
        return f"log-odds of {self.class_name(None)}"

    def gains_axes(self, label: object) -> tuple[str, str]:
        value = self.target_type.classes[self.target_type.shown_output(label) or 0]
        name = f"{self.target_type.column.name} = {value}"
        return "rows", f"share of {shorten(name, 25)} captured"
