"""A target of counts, each with an exposure or without."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from frametree.features.feature import Feature
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets.amounts import as_numbers, read_weights
from frametree.targets.losses import PoissonLoss
from frametree.targets.metrics import Metric
from frametree.targets.numbers import Numbers
from frametree.targets.rows import Exposures, Outcomes, Recoded, Recorded


@dataclass(frozen=True)
class Counts(Numbers):
    """Poisson regression. A row is recoded as its rate, weighted by its exposure."""

    loss: ClassVar = PoissonLoss()
    least_value: ClassVar = 0.0
    n_strata: ClassVar = 2

    @property
    def has_exposure(self) -> bool:
        return bool(self.options["exposure"])

    @property
    def companion_columns(self) -> list[Feature]:
        return [Feature(self.options["exposure"], "number")] if self.has_exposure else []

    def strata(self, target: Array, recorded: Recorded | None) -> Array:
        """Number the rows with no event 0, and the others 1."""
        return (target > 0).astype(np.int16)

    def recode(self, frame: pl.DataFrame, values: pl.Series, weight: Array) -> Recoded:
        count_name = self.column.name
        exposure_name = self.options["exposure"]
        if exposure_name is None:
            return Recoded(values)
        counts = as_numbers(count_name, values)
        exposure = read_weights(frame, exposure_name, ~np.isnan(counts), "exposure")
        if (counts < 0).any():
            raise FrametreeError(
                f"exposure= needs counts, and {count_name!r} holds the negative value "
                f"{np.nanmin(counts):g}."
            )
        if ((exposure == 0) & (counts > 0)).any():
            raise FrametreeError(
                f"Some rows have events in {count_name!r} but 0 in {exposure_name!r}. "
                "Mend or drop them."
            )
        rates = counts / np.where(exposure > 0, exposure, 1)
        return Recoded(pl.Series(rates, nan_to_null=True), exposure, Exposures(exposure))

    @property
    def default_metric(self) -> str:
        return "d2" if self.has_exposure else super().default_metric

    def evaluate(self, metric: Metric, outputs: Array, rows: Outcomes) -> float:
        """Compare each count with the count that the predicted rate gives over its exposure."""
        rates = outputs[:, 0]
        if metric.takes_rates:
            return metric.measure(rows.target, rates, rows.weight * rows.exposure)
        return metric.measure(self.original_values(rows), rates * rows.exposure, rows.weight)

    def residual_scale(self, mean_error: Array, predicted: Array, exposure: Array | int) -> Array:
        """Return the standard deviation of a Poisson rate.

        Without exposures, the leaf's mean deviance estimates the dispersion.
        """
        dispersion = 1 if self.has_exposure else mean_error
        return np.asarray(np.sqrt(predicted * dispersion / exposure))
