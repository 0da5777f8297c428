"""A number in each leaf."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import polars as pl

from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding
from frametree.encode.target import as_numbers
from frametree.features.feature import Feature
from frametree.model.arrow_columns import numbers_of
from frametree.model.figures import Figures, Total, effective_rows
from frametree.model.formula import ByLeaf, Formula
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.leaves import residuals
from frametree.model.leaves.base import Leaves
from frametree.model.leaves.pessimistic import error_bound
from frametree.model.leaves.shrinkage import keep_monotone, shrink
from frametree.model.metrics import FOR_NUMBERS, LOSSES
from frametree.model.shape import Shape
from frametree.model.walk import Router
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.wording import lost_digits, number_text


@dataclass(frozen=True)
class Constants(Leaves):
    title: ClassVar = "Regression tree"
    metrics: ClassVar = FOR_NUMBERS

    value: Array
    criterion: str

    @classmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        shrunk = shrink(grown, grown.nodes["value"][:, None], strengths)[:, :, 0]
        return [cls(keep_monotone(grown, encoding, value), encoding.criterion) for value in shrunk]

    def figures(self, grown: Grown, encoding: Encoding, total: Total) -> Figures:
        weight, mean, error = (grown.nodes[name] for name in ("weight", "value", "error"))
        rows = effective_rows(grown, encoding, total)
        if self.criterion == "absolute_error":  # whose own figures are about the median
            sums = (
                total(functools.partial(self._sums, grown.shape, grown.router(encoding))) / weight
            )
            variance = np.maximum(sums[1] - np.square(sums[0]), 0)
            return Figures(self.value + sums[0], variance, rows, sums[2] * weight)
        # About any other value, these losses are that about the mean plus the mean's own.
        fitted = error + weight * np.maximum(LOSSES[self.criterion](mean, self.value), 0)
        variance = (
            error / weight if self.criterion == "squared_error" else np.full(len(mean), np.nan)
        )
        return Figures(mean.copy(), variance, rows, fitted)

    def _sums(self, shape: Shape, router: Router, block: Block) -> Array:
        """By node: the weighted sums of the residuals, of their squares and of their sizes."""
        sums = np.zeros((3, len(self.value)))
        nodes, weight, target = router.leaves(block.keys), block.weight, block.target
        while len(nodes):
            residual = target - self.value[nodes]
            for total, amounts in zip(
                sums, (residual, np.square(residual), np.abs(residual)), strict=True
            ):
                total += np.bincount(nodes, weight * amounts, len(total))
            below = nodes > 0
            nodes, weight, target = shape.parent[nodes[below]], weight[below], target[below]
        return sums

    def loss(self, nodes: Array, block: Block, rows: Array) -> Array:
        predicted = self.predict(nodes, block.regressors, rows)
        return LOSSES[self.criterion](block.target[rows], predicted)

    @classmethod
    def loss_sums(
        cls, estimates: Sequence[Self], shape: Shape, router: Router, unit: float, total: Total
    ) -> Iterator[Array]:
        if cls.has_equations or estimates[0].criterion != "squared_error":
            return super().loss_sums(estimates, shape, router, unit, total)
        centre, scale = estimates[0].value, unit**0.5
        by_leaf = total(functools.partial(residuals.moments_by_leaf, router, centre, scale))
        moments = residuals.moments_by_node(shape, centre, scale, by_leaf)
        return (residuals.sums_from_moments(moments, centre, scale, e.value) for e in estimates)

    def loss_bound(self, shape: Shape, rows: Array, error: Array, confidence: float) -> Array:
        return error_bound(shape, rows, error, np.ones_like(rows), confidence)

    def to_columns(self, encoding: Encoding) -> dict[str, pl.Series]:
        return {"value": pl.Series(self.value)}

    @classmethod
    def from_table(cls, table: pl.DataFrame, header: Header) -> Self:
        return cls(numbers_of(table, "value").astype(np.float64), header.criterion)

    def compared(self) -> list[Array]:
        return [self.value]

    def outputs(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return np.asarray(self.value[nodes][:, None])

    def decide(self, outputs: Array) -> Array:
        return outputs[:, 0]

    def as_series(self, predicted: Array) -> pl.Series:
        return pl.Series(predicted)

    def formula(self, shape: Shape) -> Formula:
        return ByLeaf(pl.Series(self.value))

    def explained_by_shap(self, label: object) -> Array:
        self.shown_classes(label)  # which refuses any label
        return self.value

    def targets(self, target: Feature, values: pl.Series) -> Array:
        return as_numbers(target.name, values)

    @cached_property
    def _shared_digits(self) -> int:
        return lost_digits(np.abs(self.value).max(), np.ptp(self.value))

    def value_text(self, node: int, digits: int) -> str:
        return number_text(self.value[node], digits + self._shared_digits)

    def training_text(self, shape: Shape, error: Array, training: str) -> list[str]:
        return (
            [self._left_text(error[shape.is_leaf].sum() / error[0], training)] if error[0] else []
        )

    def _left_text(self, share: float, training: str) -> str:
        if self.criterion == "squared_error":
            return f"{training} R² {1 - share:.3f}"
        return f"{share:.0%} of the root's {training} error"

    def shades(self) -> Array:
        return self.value
