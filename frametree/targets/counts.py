"""A target of counts, each with an exposure or without."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from frametree.features.feature import Feature
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.wording import amount_text
from frametree.targets import intervals
from frametree.targets.amounts import as_numbers, read_weights
from frametree.targets.base import Cells, Observed, Outcomes, Recoded, cell
from frametree.targets.links import LOG, Link
from frametree.targets.metrics import Metric
from frametree.targets.numbers import Numbers


@dataclass(frozen=True)
class Counts(Numbers):
    """A row's count over its exposure is its target, and the exposure is its weight."""

    least_value: ClassVar = 0.0
    n_strata: ClassVar = 2

    @property
    def further(self) -> list[Feature]:
        name = self.options["exposure"]
        return [Feature(name, "number")] if name else []

    def strata(self, target: Array, recorded: Array) -> Array:
        return (target > 0).astype(np.int16)

    def recode(self, frame: pl.DataFrame, known: pl.Series, weight: Array) -> Recoded:
        counts, exposures = self.column.name, self.options["exposure"]
        if exposures is None:
            return Recoded(known)
        count = as_numbers(counts, known)
        exposure = read_weights(frame, exposures, ~np.isnan(count), "exposure")
        if (count < 0).any():
            raise FrametreeError(
                f"exposure= needs counts, and {counts!r} holds the negative value "
                f"{np.nanmin(count):g}."
            )
        if ((exposure == 0) & (count > 0)).any():
            raise FrametreeError(
                f"Some rows have events in {counts!r} but 0 in {exposures!r}. Mend or drop them."
            )
        rates = count / np.where(exposure > 0, exposure, 1)
        return Recoded(pl.Series(rates, nan_to_null=True), exposure, exposure)

    @property
    def link(self) -> Link:
        return LOG

    def score_name(self) -> str:
        return f"log of {self.quantity(None)}"

    @property
    def default_metric(self) -> str:
        return "d2" if self.further else super().default_metric

    def measure(self, metric: Metric, outputs: Array, rows: Outcomes) -> float:
        """Counts are compared with the counts that the rates predict."""
        if metric.takes_rates:
            return metric.measure(rows.target, outputs[:, 0], rows.weight * rows.exposure)
        counts, predicted = rows.target * rows.exposure, outputs[:, 0] * rows.exposure
        return metric.measure(counts, predicted, rows.weight)

    def noise(self, mean_error: Array, predicted: Array, exposure: Array | int) -> Array:
        return np.asarray(np.sqrt(predicted * (1 if self.further else mean_error) / exposure))

    def in_training(self, table: pl.DataFrame, shown: Array) -> Observed:
        seen = super().in_training(table, shown)
        if not self.further:
            return seen
        # The node table cannot part the weights from the exposures.
        return seen._replace(effective=seen.weight * (np.nan if self.options["weight"] else 1))

    def interval(self, seen: Observed) -> tuple[Array, Array]:
        return intervals.for_rate(seen.mean, seen.effective)

    def segment_figures(
        self, seen: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        own = {"events": seen.events[leaves], "exposure": seen.weight[leaves]}
        return super().segment_figures(seen, leaves, label, at) | own

    def node_text(self, seen: Observed, node: int, label: object, is_leaf: bool) -> str:
        events = np.nan_to_num(seen.mean[node]) * seen.weight[node]
        return f", events {amount_text(events)}, exposure {amount_text(seen.weight[node])}"

    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        return super().cells(training, held_out, label) | {
            "events": cell(training.events, amount_text),
            "exposure": cell(training.weight, amount_text),
        }

    def quantity(self, label: object) -> str:
        return " / ".join(column.name for column in (self.column, *self.further))

    def gains_axes(self, label: object) -> tuple[str, str]:
        return "exposure" if self.further else "rows", super().gains_axes(label)[1]
