"""A target of numbers."""

from dataclasses import dataclass
from typing import ClassVar

import polars as pl

from frametree.features.reading import read
from frametree.runtime.compiled import Array
from frametree.targets.amounts import as_numbers
from frametree.targets.base import Target
from frametree.targets.losses import CRITERION_LOSSES
from frametree.targets.metrics import REGRESSION_METRICS


@dataclass(frozen=True)
class Numbers(Target):
    """Plain regression. Counts, survival and effects recode their rows into it."""

    metrics: ClassVar = REGRESSION_METRICS
    has_intervals: ClassVar[bool] = True
    has_summed_metrics: ClassVar[bool] = True

    def parse_text(self, text: pl.Series) -> pl.Series:
        values = read(self.column, text)
        # The only levels that can be a target of numbers are those of a Boolean.
        return values == "true" if self.column.has_levels else values

    def encode(self, values: pl.Series, strict: bool) -> Array:
        return as_numbers(self.column.name, values)

    def decide(self, outputs: Array) -> Array:
        return outputs[:, 0]

    def as_series(self, predictions: Array) -> pl.Series:
        return pl.Series(predictions)

    def validation_loss(self, outputs: Array, target: Array) -> Array:
        loss = CRITERION_LOSSES[self.options["criterion"]]
        return loss(target, outputs[:, 0])

    def skill_loss(self, outputs: Array, place: Array, target: Array) -> Array:
        criterion = self.options["criterion"] if self.is_validated_by_skill else "squared_error"
        return CRITERION_LOSSES[criterion](target, outputs[:, 0].take(place))
