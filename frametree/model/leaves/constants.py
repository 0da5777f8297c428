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

_LINE_EMS = 16  # the width of a value in a picture


@dataclass(frozen=True)
class Constants(Leaves):
    """The prediction of a regression tree at each node: its mean or median, perhaps shrunk."""

    target_type: Numbers
    value: Array

    @classmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        shrunk = shrink(grown, grown.nodes["value"][:, None], strengths)
        target_type = encoding.target_type
        assert isinstance(target_type, Numbers)
        return [
            cls(target_type, keep_monotone(grown, encoding, value)) for value in shrunk[:, :, 0]
        ]

    @property
    def _criterion(self) -> str:
        return str(self.target_type.options["criterion"])

    def figures(self, grown: Grown, by_leaves: ByLeaves) -> dict[str, Array]:
        weight = grown.nodes["weight"]
        if self._criterion == "absolute_error":  # whose value and error are about the median
            sums = by_leaves(functools.partial(self._residual_sums, grown.shape))
            mean_residual, mean_square, mean_size = sums / weight
            return {
                "observed": self.value + mean_residual,
                "observed_variance": np.maximum(mean_square - np.square(mean_residual), 0),
                "fitted_error": mean_size * weight,
            }
        mean = grown.nodes["value"]
        error = grown.nodes["error"]
        # The loss about any other value is that about the mean, plus the loss of the mean itself.
        excess = np.maximum(self.target_type.validation_loss(self.averages(), mean), 0)
        figures = {"observed": mean.copy(), "fitted_error": error + weight * excess}
        if self._criterion != "poisson":
            figures["observed_variance"] = error / weight
        elif not self.target_figures.needs_recorded_rows:  # a deviance does not give the variance
            squares = grown.shape.sum_up(by_leaves(functools.partial(_squares_by_leaf, len(mean))))
            figures["observed_variance"] = np.maximum(squares / weight - np.square(mean), 0)
        return figures

    def _residual_sums(self, shape: Shape, nodes: Array, block: Block) -> Array:
        """Return by node the weighted sums of the residuals, of their squares and their sizes."""
        sums = np.zeros((3, len(self.value)))
        weight = block.weight
        target = block.target
        while len(nodes):
            residual = target - self.value[nodes]
            powers = residual, np.square(residual), np.abs(residual)
            sums += [np.bincount(nodes, weight * amounts, len(self.value)) for amounts in powers]
            below = nodes > 0
            nodes = shape.parent[nodes[below]]
            weight = weight[below]
            target = target[below]
        return sums

    @classmethod
    def loss_sums(
        cls, estimates: Sequence[Self], shape: Shape, router: Router, scale: float, total: Total
    ) -> Iterator[Array]:
        criterion = estimates[0]._criterion
        if criterion == "absolute_error":
            return super().loss_sums(estimates, shape, router, scale, total)
        centres = residuals.Centres(estimates[0].value, scale**-0.5, criterion == "poisson")
        by_leaf = total(functools.partial(residuals.moments_by_leaf, router, centres))
        moments = residuals.moments_by_node(shape, centres, by_leaf)
        return (residuals.sums_from_moments(moments, centres, leaves.value) for leaves in estimates)

    def loss_bound(self, shape: Shape, rows: Array, error: Array, confidence: float) -> Array:
        return error_bound(shape, rows, error, np.ones_like(rows), confidence)

    def to_columns(self, encoding: Encoding) -> dict[str, pl.Series]:
        return {"value": pl.Series(self.value)}

    @classmethod
    def from_table(cls, table: pl.DataFrame, header: Header, target_type: Target) -> Self:
        assert isinstance(target_type, Numbers)
        return cls(target_type, numbers_of(table, "value").astype(np.float64))

    def compared(self) -> list[Array]:
        return [self.value]

    def averages(self) -> Array:
        return self.value[:, None]

    def formula(self, shape: Shape) -> Formula:
        return ByLeaf(pl.Series(self.value))

    @cached_property
    def _shared_digits(self) -> int:
        """The leading digits that all the values share, which do not tell them apart."""
        return lost_digits(np.abs(self.value).max(), np.ptp(self.value))

    def text(self, node: int, digits: int = 6) -> str:
        return self.wording.value_text(self.value[node], digits + self._shared_digits)

    def picture_lines(self, node: int, label: object) -> list[tuple[str, bool]]:
        text = self.text(node, PICTURE_DIGITS)
        if re.fullmatch(r"-?\d{5,}", text):
            text = f"{int(text):,}"
        return [(shorten(text, _LINE_EMS), True)]

    def training_text(self, table: pl.DataFrame, shape: Shape, training: str) -> list[str]:
        error = table["error"].to_numpy()
        if not error[0]:
            return []
        fitted = table["fitted_error"].fill_null(table["error"]).filter(shape.is_leaf).sum()
        return self.wording.training_text(fitted / error[0], training)


def _squares_by_leaf(n_nodes: int, leaf: Array, block: Block) -> Array:
    return np.bincount(leaf, block.weight * np.square(block.target), n_nodes)
