"""A share for each class in each leaf, and the label of least expected cost."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import polars as pl

from frametree.encode.batch import Block
from frametree.encode.classes import class_codes
from frametree.encode.encoding import Encoding, own_labels
from frametree.encode.target import class_place, cost_matrix, needs_label, yes_class
from frametree.features.feature import Feature
from frametree.model.arrow_columns import matrix_of, require, rows_as_lists
from frametree.model.figures import Figures, Total, effective_rows
from frametree.model.formula import ByLeaf, Formula
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.leaves.base import Leaves
from frametree.model.leaves.losses import class_weights_by_leaf, sums_from_classes
from frametree.model.leaves.pessimistic import cost_bound
from frametree.model.leaves.shrinkage import keep_monotone, shrink
from frametree.model.metrics import FOR_CLASSES
from frametree.model.shape import Shape
from frametree.model.walk import Router
from frametree.options import Options
from frametree.runtime.compiled import Array, kernel
from frametree.runtime.tolerances import CONSISTENT, SUM_TIE
from frametree.runtime.wording import number_text, percent_text

if TYPE_CHECKING:
    from frametree.model.model import Model

_BRIER_SHARE = 0.1  # beside costs, so that a split which changes only probabilities still counts
_LISTED_CLASSES = 20


@dataclass(frozen=True)
class Shares(Leaves):
    title: ClassVar = "Classification tree"
    strengths: ClassVar = Leaves.strengths[1:]  # some shrinkage keeps probabilities off 0 and 1
    metrics: ClassVar = FOR_CLASSES
    table_columns: ClassVar = dict.fromkeys(("class_weights", "probabilities"), pl.List(pl.Float64))

    classes: pl.Series
    factors: Array  # by class: what `class_weight` multiplied its rows' weights by
    costs: Array | None
    focus: int | None  # the class whose rate people want
    weights: Array  # by node and class
    probabilities: Array
    is_focus_named: bool = False
    is_legacy: bool = False

    @classmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        classes, weights, found = encoding.classes, grown.summary, []
        assert classes is not None
        labels = own_labels(classes.labels, encoding.roles.label_dtype)
        for shares in shrink(grown, weights / weights.sum(axis=1, keepdims=True), strengths):
            if encoding.directions.any() and encoding.n_classes == 2:
                last = keep_monotone(grown, encoding, shares[:, 1])
                shares = np.column_stack([1 - last, last])
            found.append(
                cls(labels, classes.weights, classes.cost_matrix, classes.focus, weights, shares)
            )
        return found

    @cached_property
    def label(self) -> Array:
        return self.decide(self.probabilities)

    @cached_property
    def observed(self) -> Array:
        """By node and class: the rows' own weight."""
        return np.asarray(self.weights / self.factors)

    def figures(self, grown: Grown, encoding: Encoding, total: Total) -> Figures:
        weight, blank = self.observed.sum(axis=1), np.full(len(self.label), np.nan)
        rate = blank if self.focus is None else self.observed[:, self.focus] / weight
        wrong = np.maximum(weight - self.observed[np.arange(len(weight)), self.label], 0)
        return Figures(rate, blank, effective_rows(grown, encoding, total), wrong)

    def _class_losses(self) -> Array:
        """By node and true class: the Brier score, or with costs the label's. Both are proper."""
        brier = np.empty(self.probabilities.shape)
        _brier_scores(self.probabilities, brier)
        return brier if self.costs is None else self.costs.T[self.label] + _BRIER_SHARE * brier

    @cached_property
    def _losses(self) -> Array:
        """With a last column for a class that the tree never saw, whose place is -1."""
        brier = 1 + np.square(self.probabilities).sum(axis=1)
        unseen = brier if self.costs is None else 1 + _BRIER_SHARE * brier
        return np.column_stack([self._class_losses(), unseen])

    def loss(self, nodes: Array, block: Block, rows: Array) -> Array:
        return np.asarray(self._losses[nodes, block.target[rows].astype(np.intp)])

    @classmethod
    def loss_sums(
        cls, estimates: Sequence[Self], shape: Shape, router: Router, unit: float, total: Total
    ) -> Iterator[Array]:
        measure = functools.partial(class_weights_by_leaf, router, len(estimates[0].classes))
        weights = shape.sum_up(total(measure))
        return (sums_from_classes(weights, e._class_losses() / unit) for e in estimates)

    def loss_bound(self, shape: Shape, rows: Array, error: Array, confidence: float) -> Array:
        return cost_bound(rows, self.weights, self.label, self.costs, confidence)

    def to_columns(self, encoding: Encoding) -> dict[str, pl.Series]:
        return {
            "value": self.as_series(self.label),
            "class_weights": rows_as_lists(self.weights),
            "probabilities": rows_as_lists(self.probabilities),
        }

    @classmethod
    def from_table(cls, table: pl.DataFrame, header: Header) -> Self:
        count = len(header.classes)
        require(count > 0 and header.focus in (None, *range(count)), "value", "has no classes")
        return cls(
            header.labels(table["value"].dtype),
            np.array(header.class_weights, np.float64).reshape(count),
            cost_matrix(header.costs, count),
            header.focus,
            matrix_of(table, "class_weights", count),
            matrix_of(table, "probabilities", count),
            header.is_focus_named,
            header.target.is_legacy,
        )

    def check(self, table: pl.DataFrame, shape: Shape) -> None:
        is_weight = np.allclose(self.weights.sum(axis=1), table["weight"], CONSISTENT, 0)
        require(is_weight and shape.adds_up(self.weights), "class_weights", "does not add up")
        shares = self.probabilities
        is_share = (shares >= 0).all() and np.allclose(shares.sum(axis=1), 1, CONSISTENT)
        require(is_share, "probabilities", "does not hold shares that sum to 1")
        agrees = table["value"].equals(self.as_series(self.label).cast(table["value"].dtype))
        require(agrees, "value", "is not the class that 'probabilities' gives")

    def compared(self) -> list[Array]:
        return [self.probabilities, self.weights]

    def outputs(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return np.asarray(self.probabilities[nodes])

    def decide(self, outputs: Array) -> Array:
        """The class of least expected cost; the first of those that tie within rounding."""
        costs = self.costs
        risk = -outputs if costs is None else outputs @ (costs / max(costs.max(), 1e-300))
        return np.asarray((risk <= risk.min(axis=1, keepdims=True) + SUM_TIE).argmax(axis=1))

    def predict(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return np.asarray(self.label[nodes])

    def as_series(self, predicted: Array) -> pl.Series:
        return self.classes[predicted]

    def formula(self, shape: Shape) -> Formula:
        return ByLeaf(self.as_series(self.label))

    def probabilities_by_name(self) -> dict[str, Array]:
        return dict(zip(map(str, self.classes), self.probabilities.T, strict=True))

    def explained_by_shap(self, label: object) -> Array:
        takes_last = self.is_legacy or (self.focus is None and len(self.classes) != 2)
        place = -1 if label is None and takes_last else self.meant_class(label, "shap")
        return self.probabilities[:, place].copy()

    def meant_class(self, label: object, what: str) -> int:
        classes = self.classes.to_list()
        if label is not None:
            return self.place_of(label)
        is_yes = classes == [0, 1] if self.is_legacy else yes_class(classes) is not None
        if self.focus is None or not (is_yes or self.is_focus_named):
            raise needs_label(what, classes)
        return self.focus

    def place_of(self, label: object) -> int:
        return class_place(label, self.classes.to_list(), loosely=not self.is_legacy)

    def targets(self, target: Feature, values: pl.Series) -> Array:
        return class_codes(target, values, self.classes)

    def training_losses(self, model: "Model") -> Array:
        return np.asarray((self.observed * self._class_losses()).sum(axis=1))

    def root_loss(self, model: "Model") -> float:
        return float(self.weights[0] @ self._class_losses()[0])

    def own_weights(self, weight: Array) -> Array:
        return np.asarray(self.observed.sum(axis=1))

    def shown_classes(self, label: object) -> Array:
        place = self.focus if label is None else self.place_of(label)
        return self.label if place is None else np.full(len(self.label), place)

    def class_totals(self) -> Array:
        return self.observed

    def value_text(self, node: int, digits: int) -> str:
        return str(self.classes[int(self.label[node])])

    def text(self, node: int, digits: int = 6) -> str:
        share = percent_text(self.probabilities[node, self.label[node]], 0)
        return f"{self.value_text(node, digits)} ({share})"

    def training_text(self, shape: Shape, error: Array, training: str) -> list[str]:
        right = self.observed[shape.is_leaf, self.label[shape.is_leaf]].sum()
        return [f"{training} accuracy {right / self.observed[0].sum():.1%}"]

    def description(self) -> list[str]:
        pairs = zip(self.classes[:_LISTED_CLASSES], self.observed[0], strict=False)
        listed = ", ".join(f"{label} ({number_text(weight)})" for label, weight in pairs)
        more = len(self.classes) - _LISTED_CLASSES
        lines = [f"Classes: {listed}" + (f" and {more:,} more" if more > 0 else "")]
        if self.focus is None:
            return lines
        classes, why = self.classes.to_list(), "as label= asks"
        if not self.is_focus_named:
            other = classes[1 - self.focus]
            why = "which means yes" if yes_class(classes) == self.focus else "the rarer"
            why += (
                f"; label={other if isinstance(other, int | float) else str(other)!r} reverses it"
            )
        return [*lines, f"Focus class: {classes[self.focus]}, {why}"]

    def shades(self) -> Array:
        return self.probabilities


@kernel
def _brier_scores(shares: Array, scores: Array) -> None:
    for node in range(len(shares)):
        squares = 0.0
        for label in range(shares.shape[1]):
            squares += shares[node, label] * shares[node, label]
        for label in range(shares.shape[1]):
            scores[node, label] = 1 - 2 * shares[node, label] + squares
