"""The wording of survival times."""

from typing import ClassVar

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.runtime.wording import amount_text, number_text, percent_text
from frametree.targets.figures import Observed
from frametree.targets.figures.survival import curves_in_column
from frametree.targets.lifetimes import Lifetimes
from frametree.targets.rows import Outcomes
from frametree.targets.survival import Survival
from frametree.targets.wording.base import Cells, Wording, cell, share_text


class SurvivalWording(Wording[Survival]):
    title: ClassVar = "Survival"

    def value_text(self, value: float, digits: int) -> str:
        return f"hazard {number_text(value, 3)} × average"

    def node_text(self, observed: Observed, node: int, label: object, is_leaf: bool) -> str:
        if not observed.rows[node]:
            return ""
        events = amount_text(observed.extra["events"][node])
        median = observed.extra["median"][node]
        median_text = "not reached" if median is None else self._time_text(median)
        surviving = self._surviving(observed, node)
        time = self._time_text(self.target_type.reference_time)
        if np.isnan(surviving):
            outlook = f"none watched to {time}"
        else:
            outlook = f"{percent_text(surviving)} surviving at {time}"
        return f", events {events}, median {median_text}, {outlook}"

    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        time = self._time_text(self.target_type.reference_time)
        cells = {"median": cell(training.extra["median"].to_numpy(), amount_text)}
        cells[f"at {time}"] = lambda node: percent_text(self._surviving(training, node))
        if held_out is not None:
            cells["held out"] = lambda node: percent_text(self._surviving(held_out, node))
        cells["events"] = cell(training.extra["events"].to_numpy(), amount_text)
        return cells

    def score_text(
        self, loss: float, constant_loss: float, weight: float, error: float = 0.0
    ) -> str:
        return f"deviance {share_text(loss, constant_loss, error)} of one hazard's,"

    def description(self, table: pl.DataFrame) -> list[str]:
        survival = self.target_type
        line = f"Events: {amount_text(table['events'][0])} in {survival.options['event']}"
        if "label" in survival.settled:
            line += f" = {survival.settled['label']}"
        if survival.unit:
            line += f"; times are in {survival.unit}"
        return [line]

    def row_sets(self, rows: Outcomes) -> dict[str, Array]:
        assert isinstance(rows.recorded, Lifetimes)
        return {"censored": rows.recorded.event == 0, "event": rows.recorded.event > 0}

    def prediction_name(self, label: object) -> str:
        return "hazard, relative to all rows"

    def raw_prediction_name(self) -> str:
        return "log of the hazard"

    def gains_axes(self, label: object) -> tuple[str, str]:
        return "rows", "share of events captured"

    def _time_text(self, time: float) -> str:
        return f"{amount_text(time)} {self.target_type.unit or ''}".rstrip()

    def _surviving(self, observed: Observed, node: int) -> float:
        """Return the share of a node's rows that outlast the reference time."""
        (curve,) = curves_in_column(observed.extra["curve"][node : node + 1])
        return curve.at(self.target_type.reference_time)
