"""A target of numbers."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from frametree.features.reading import read
from frametree.runtime.compiled import Array
from frametree.runtime.wording import amount_text, number_text
from frametree.targets import intervals
from frametree.targets.amounts import as_numbers
from frametree.targets.base import Cells, Observed, Outcomes, Subtrees, Target, cell, ratio
from frametree.targets.metrics import FOR_NUMBERS, LOSSES


@dataclass(frozen=True)
class Numbers(Target):
    title: ClassVar = "Regression"
    metrics: ClassVar = FOR_NUMBERS
    has_intervals: ClassVar[bool] = True

    def parsed(self, text: pl.Series) -> pl.Series:
        found = read(self.column, text)
        return found == "true" if self.column.has_levels else found

    def encoded(self, values: pl.Series, strict: bool) -> Array:
        return as_numbers(self.column.name, values)

    def decide(self, outputs: Array) -> Array:
        return outputs[:, 0]

    def as_series(self, decided: Array) -> pl.Series:
        return pl.Series(decided)

    def loss(self, outputs: Array, target: Array) -> Array:
        return LOSSES[self.options["criterion"]](target, outputs[:, 0])

    def summarise(self, leaf: Array, nodes: int, rows: Outcomes, centre: float) -> Array:
        weight = rows.weight * rows.exposure
        residual = (rows.target - centre) * (weight > 0)
        sums = (np.bincount(leaf, weight * residual**power, nodes) for power in (1, 2))
        return np.column_stack([*rows.sizes_by_leaf(leaf, nodes), *sums])

    def observe(self, shape: Subtrees, summary: Array, shown: Array, centre: float) -> Observed:
        rows, weight, squared_weight, total, squares = shape.sum_up(summary).T
        offset, effective = ratio(total, weight), ratio(np.square(weight), squared_weight)
        mean, variance = centre + offset, np.maximum(ratio(squares, weight) - np.square(offset), 0)
        return Observed(rows, weight, effective, mean, variance, np.full(len(rows), mean[0]))

    def in_training(self, table: pl.DataFrame, shown: Array) -> Observed:
        names = "rows", "weight", "effective_rows", "observed", "observed_variance"
        rows, weight, effective, mean, variance = (table[name].to_numpy() for name in names)
        return Observed(rows, weight, effective, mean, variance, np.full(len(rows), mean[0]))

    def spread(self, table: pl.DataFrame) -> Array:
        return (table["observed_variance"] * table["weight"]).fill_null(0).to_numpy()

    def interval(self, seen: Observed) -> tuple[Array, Array]:
        return intervals.for_mean(seen.mean, seen.variance, seen.effective)

    def value_text(self, value: float, digits: int) -> str:
        return number_text(value, digits)

    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        if held_out is None:
            return {}
        return {
            "observed": cell(training.mean, amount_text),
            "held out": cell(held_out.mean, amount_text),
        }

    def score_text(self, loss: float, root: float, weight: float) -> str:
        if self.options["criterion"] == "squared_error":
            return f"R² {1 - loss / root:.3f}"
        return f"loss {loss / root:.0%} of the root's,"

    def training_text(self, share: float, training: str) -> list[str]:
        """From the share of the root's error that is left."""
        if self.options["criterion"] == "squared_error":
            return [f"{training} R² {1 - share:.3f}"]
        return [f"{share:.0%} of the root's {training} error"]
