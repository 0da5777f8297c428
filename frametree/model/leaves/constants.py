"""A number in each leaf."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.model.arrow_columns import numbers_of
from frametree.model.figures import ByLeaves, Total
from frametree.model.formula import ByLeaf, Formula
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.leaves import residuals
from frametree.model.leaves.base import Leaves
from frametree.model.leaves.pessimistic import error_bound
from frametree.model.leaves.shrinkage import keep_monotone, shrink
from frametree.model.shape import Shape
from frametree.model.walk import Router
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.wording import PICTURE_DIGITS, lost_digits, shorten
from frametree.targets import Target
from frametree.targets.numbers import Numbers


@dataclass(frozen=True)
class Constants(Leaves):
    target_type: Numbers
    value: Array

    @classmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        shrunk, kind = shrink(grown, grown.nodes["value"][:, None], strengths), encoding.target_type
        assert isinstance(kind, Numbers)
        return [cls(kind, keep_monotone(grown, encoding, value)) for value in shrunk[:, :, 0]]

    @property
    def _criterion(self) -> str:
        return str(self.target_type.options["criterion"])

    def figures(self, grown: Grown, by_leaves: ByLeaves) -> dict[str, Array]:
        weight, mean, error = (grown.nodes[name] for name in ("weight", "value", "error"))
        if self._criterion == "absolute_error":  # whose own figures are about the median
            sums = by_leaves(functools.partial(self._sums, grown.shape)) / weight
            return {
                "observed": self.value + sums[0],
                "observed_variance": np.maximum(sums[1] - np.square(sums[0]), 0),
                "fitted_error": sums[2] * weight,
            }
        # About any other value, these losses are that about the mean plus the mean's own.
        fitted = error + weight * np.maximum(
            self.target_type.validation_loss(self.averages(), mean), 0
        )
        variance = {"observed_variance": error / weight} if self._criterion != "poisson" else {}
        return {"observed": mean.copy(), "fitted_error": fitted, **variance}

    def _sums(self, shape: Shape, nodes: Array, block: Block) -> Array:
        """By node: the weighted sums of the residuals, of their squares and of their sizes."""
        sums, weight, target = np.zeros((3, len(self.value))), block.weight, block.target
        while len(nodes):
            residual = target - self.value[nodes]
            powers = residual, np.square(residual), np.abs(residual)
            sums += [np.bincount(nodes, weight * amounts, len(self.value)) for amounts in powers]
            below = nodes > 0
            nodes, weight, target = shape.parent[nodes[below]], weight[below], target[below]
        return sums

    @classmethod
    def loss_sums(
        cls, estimates: Sequence[Self], shape: Shape, router: Router, unit: float, total: Total
    ) -> Iterator[Array]:
        criterion = estimates[0]._criterion
        if criterion == "absolute_error":
            return super().loss_sums(estimates, shape, router, unit, total)
        centres = residuals.Centres(estimates[0].value, unit**-0.5, criterion == "poisson")
        by_leaf = total(functools.partial(residuals.moments_by_leaf, router, centres))
        moments = residuals.moments_by_node(shape, centres, by_leaf)
        return (residuals.sums_from_moments(moments, centres, e.value) for e in estimates)

    def loss_bound(self, shape: Shape, rows: Array, error: Array, confidence: float) -> Array:
        return error_bound(shape, rows, error, np.ones_like(rows), confidence)

    def to_columns(self, encoding: Encoding) -> dict[str, pl.Series]:
        return {"value": pl.Series(self.value)}

    @classmethod
    def from_table(cls, table: pl.DataFrame, header: Header, kind: Target) -> Self:
        assert isinstance(kind, Numbers)
        return cls(kind, numbers_of(table, "value").astype(np.float64))

    def compared(self) -> list[Array]:
        return [self.value]

    def averages(self) -> Array:
        return self.value[:, None]

    def formula(self, shape: Shape) -> Formula:
        return ByLeaf(pl.Series(self.value))

    @cached_property
    def _shared_digits(self) -> int:
        return lost_digits(np.abs(self.value).max(), np.ptp(self.value))

    def text(self, node: int, digits: int = 6) -> str:
        return self.wording.value_text(self.value[node], digits + self._shared_digits)

    def picture_lines(self, node: int, label: object) -> list[tuple[str, bool]]:
        text = self.text(node, PICTURE_DIGITS)
        return [(shorten(f"{int(text):,}" if re.fullmatch(r"-?\d{5,}", text) else text, 16), True)]

    def training_text(self, table: pl.DataFrame, shape: Shape, training: str) -> list[str]:
        if not (error := table["error"].to_numpy())[0]:
            return []
        fitted = table["fitted_error"].fill_null(table["error"]).filter(shape.is_leaf).sum()
        return self.wording.training_text(fitted / error[0], training)
