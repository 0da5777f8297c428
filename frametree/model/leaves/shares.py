"""A share for each class in each leaf, and the label of least expected cost."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.model.arrow_columns import matrix_of, require, rows_as_lists
from frametree.model.figures import ByLeaves, Total
from frametree.model.formula import ByLeaf, Formula
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.leaves.base import Leaves
from frametree.model.leaves.losses import class_weights_by_leaf, sums_from_classes
from frametree.model.leaves.pessimistic import cost_bound
from frametree.model.leaves.shrinkage import keep_monotone, shrink
from frametree.model.shape import Shape
from frametree.model.summaries import ClassTotals
from frametree.model.walk import Router
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.tolerances import CONSISTENT, SUM_TIE
from frametree.runtime.wording import percent_text, shorten
from frametree.targets import Target
from frametree.targets.classes import Classes
from frametree.targets.ranking import Ranking

# The widths of a node's lines in a picture.
_LABEL_EMS = 14
_REASON_EMS = 22


@dataclass(frozen=True)
class Shares(Leaves):
    """The class probabilities of a classification tree at each node."""

    strengths: ClassVar = Leaves.strengths[1:]  # some shrinkage keeps probabilities off 0 and 1
    table_columns: ClassVar = dict.fromkeys(("class_weights", "probabilities"), pl.List(pl.Float64))

    target_type: Classes
    weights: Array  # by node and class
    probabilities: Array

    @classmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        assert isinstance(grown.summary, ClassTotals)
        target_type = encoding.target_type
        weights = grown.summary.weights
        estimates = []
        assert isinstance(target_type, Classes)
        for shares in shrink(grown, weights / weights.sum(axis=1, keepdims=True), strengths):
            if encoding.directions.any() and encoding.n_classes == 2:
                last = keep_monotone(grown, encoding, shares[:, 1])
                shares = np.column_stack([1 - last, last])
            estimates.append(cls(target_type, weights, shares))
        return estimates

    @cached_property
    def label(self) -> Array:
        """The index of the class that each node predicts."""
        return self.target_type.decide(self.probabilities)

    @cached_property
    def observed(self) -> Array:
        """The rows' weight by node and class, without class weights."""
        return np.asarray(self.weights / self.target_type.class_weights)

    def figures(self, grown: Grown, by_leaves: ByLeaves) -> dict[str, Array]:
        weight = self.observed.sum(axis=1)
        focus = self.target_type.focus
        wrong = np.maximum(weight - self.observed[np.arange(len(weight)), self.label], 0)
        figures = {"fitted_error": wrong}
        if focus is not None:
            figures["observed"] = self.observed[:, focus] / weight
        return figures

    @cached_property
    def _losses(self) -> Array:
        """A row's loss by node and true class. The last column is for a class never seen."""
        return self.target_type.losses_by_class(self.probabilities)

    def loss(self, nodes: Array, block: Block, rows: Array) -> Array:
        return np.asarray(self._losses[nodes, block.target[rows].astype(np.intp)])

    @classmethod
    def loss_sums(
        cls, estimates: Sequence[Self], shape: Shape, router: Router, scale: float, total: Total
    ) -> Iterator[Array]:
        target_type = estimates[0].target_type
        measure = functools.partial(class_weights_by_leaf, router, len(target_type.classes))
        weights = shape.sum_up(total(measure))
        losses = (target_type.losses_by_class(leaves.probabilities)[:, :-1] for leaves in estimates)
        return (sums_from_classes(weights, loss / scale) for loss in losses)

    def loss_bound(self, shape: Shape, rows: Array, error: Array, confidence: float) -> Array:
        return cost_bound(rows, self.weights, self.label, self.target_type.costs, confidence)

    def to_columns(self, encoding: Encoding) -> dict[str, pl.Series]:
        return {
            "value": self.target_type.as_series(self.label),
            "class_weights": rows_as_lists(self.weights),
            "probabilities": rows_as_lists(self.probabilities),
        }

    @classmethod
    def from_table(cls, table: pl.DataFrame, header: Header, target_type: Target) -> Self:
        n_classes = len(header.classes)
        has_classes = n_classes > 0 and header.focus in (None, *range(n_classes))
        require(has_classes, "value", "has no classes")
        assert isinstance(target_type, Classes)
        weights = matrix_of(table, "class_weights", n_classes)
        return cls(target_type, weights, matrix_of(table, "probabilities", n_classes))

    def check(self, table: pl.DataFrame, shape: Shape) -> None:
        is_weight = np.allclose(self.weights.sum(axis=1), table["weight"], CONSISTENT, 0)
        require(is_weight and shape.adds_up(self.weights), "class_weights", "does not add up")
        shares = self.probabilities
        is_share = (shares >= 0).all() and np.allclose(shares.sum(axis=1), 1, CONSISTENT)
        require(is_share, "probabilities", "does not hold shares that sum to 1")
        labels = self.target_type.as_series(self.label).cast(table["value"].dtype)
        agrees = table["value"].equals(labels)
        require(agrees, "value", "is not the class that 'probabilities' gives")

    def compared(self) -> list[Array]:
        return [self.probabilities, self.weights]

    def averages(self) -> Array:
        return self.probabilities

    def predict(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return np.asarray(self.label[nodes])

    def formula(self, shape: Shape) -> Formula:
        return ByLeaf(self.target_type.as_series(self.label))

    def output_formulas(self, shape: Shape) -> list[Formula]:
        return [ByLeaf(pl.Series(shares)) for shares in self.probabilities.T]

    def training_losses(self, table: pl.DataFrame) -> Array:
        return np.asarray((self.observed * self._losses[:, :-1]).sum(axis=1))

    def root_loss(self, table: pl.DataFrame) -> float:
        if self.target_type.is_validated_by_labels:
            return 0.0
        return float(self.weights[0] @ self._losses[0, :-1])

    def _label_text(self, node: int) -> str:
        return str(self.target_type.classes[int(self.label[node])])

    def text(self, node: int, digits: int = 6) -> str:
        share = percent_text(self.probabilities[node, self.label[node]], 0)
        return f"{self._label_text(node)} ({share})"

    def _deciding_text(self, node: int, label: object) -> str:
        """Word the figure behind a label that is not the commonest class of the node's rows."""
        totals = self.observed[node]
        shown = self.target_type.shown_output(label)
        if shown is None or totals[self.label[node]] >= totals.max() * (1 - SUM_TIE):
            return ""
        share = percent_text(self.probabilities[node, shown])
        text = f"predicted {share} {self.wording.class_name(label)}"
        return f"{text}, by costs" if self.target_type.listed_costs else text

    def outline_text(self, node: int, label: object) -> str:
        if self.target_type.shown_output(label) is None or not self.weights[node].any():
            return self.text(node)
        reason = self._deciding_text(node, label)
        return f"{self._label_text(node)} ({reason})" if reason else self._label_text(node)

    def picture_lines(self, node: int, label: object) -> list[tuple[str, bool]]:
        reason = shorten(self._deciding_text(node, label), _REASON_EMS)
        lines = [(shorten(self._label_text(node), _LABEL_EMS), True)]
        if reason:
            lines.append((reason, False))
        return lines

    def gauge_title(self) -> str:
        return "class mix"

    def rule_columns(self, leaves: Array, label: object) -> list[pl.Series]:
        shown = self.target_figures.shown_outputs(self.probabilities[leaves], label)
        probability = pl.Series("probability", self.probabilities[leaves, shown])
        return [probability, *self.target_figures.class_column(shown)]

    def training_text(self, table: pl.DataFrame, shape: Shape, training: str) -> list[str]:
        totals = self.observed[shape.is_leaf]
        if totals.shape[1] == 2 and totals.any(axis=0).all():
            negatives, positives = totals.T
            ranking = Ranking(self.probabilities[shape.is_leaf, 1], positives, negatives)
            area = ranking.area_under_curve().value
            return [f"{training} AUC {area:.3f}"]
        right = totals[np.arange(len(totals)), self.label[shape.is_leaf]].sum()
        return [f"{training} accuracy {right / self.observed[0].sum():.1%}"]
