"""A target of classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array, kernel
from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.tolerances import SUM_TIE
from frametree.targets.base import Target
from frametree.targets.labels import (
    class_codes,
    class_index,
    cost_matrix,
    exact_codes,
    needs_label,
    yes_class,
)
from frametree.targets.losses import BinomialLoss
from frametree.targets.metrics import CLASSIFICATION_METRICS, Linearised, Metric, rankings_of
from frametree.targets.rows import Outcomes

# The Brier score's weight beside costs, so that a split which changes only probabilities counts.
_BRIER_WEIGHT = 0.1


@dataclass(frozen=True)
class Classes(Target):
    """Classification. A class is known by its index among the sorted `classes`."""

    metrics: ClassVar = CLASSIFICATION_METRICS
    loss: ClassVar = BinomialLoss()
    leak_share: ClassVar = 0.95
    validates_by_criterion: ClassVar = False

    classes: pl.Series
    class_weights: Array  # by class: what `class_weight` multiplied its rows' weights by
    listed_costs: tuple[tuple[int, int, float], ...]  # the true class, the predicted one, the cost
    focus: int | None  # the positive class, whose rate people want
    is_focus_named: bool = False  # by `label=`
    is_balanced: bool = False  # whether `class_weight` was "balanced"
    # These two are set only in models that were saved in an early format.
    is_validated_by_labels: bool = False  # its folds counted wrong labels, not the Brier score
    implied_class: int | None = None  # the class that shap and monotone mean, if not the focus

    @property
    def labels(self) -> pl.Series:
        return self.classes

    @cached_property
    def costs(self) -> Array | None:
        """The cost matrix, by true and then predicted class. None if every error costs 1."""
        return cost_matrix(self.listed_costs, len(self.classes))

    def read(self, frame: pl.DataFrame) -> pl.Series:
        labels = frame.get_column(self.column.name).alias("")
        has_only_classes = exact_codes(labels.drop_nulls(), self.classes) is not None
        return labels if has_only_classes else super().read(frame)

    def encode(self, values: pl.Series, strict: bool) -> Array:
        indices = class_codes(self.column, values, self.classes)
        is_unseen = indices < 0
        if strict and is_unseen.any():
            raise FrametreeError(
                f"The target {self.column.name!r} holds "
                f"{listing(values.filter(is_unseen).unique().sort())}, and the tree's classes are "
                f"{listing(self.classes)}. Drop those rows, or fit again."
            )
        return indices

    def fit_options(self, by_index: bool) -> dict[str, Any]:
        labels = range(len(self.classes)) if by_index else self.classes.to_list()
        weights = zip(labels, self.class_weights.tolist(), strict=True)
        class_weight = {label: weight for label, weight in weights if weight != 1}
        costs = {
            (labels[true], labels[predicted]): cost for true, predicted, cost in self.listed_costs
        }
        named_class = self.focus if self.is_focus_named else None
        if self.options["monotone"]:
            named_class = self.focus if self.implied_class is None else self.implied_class
        return {
            "label": None if named_class is None else labels[named_class],
            "class_weight": "balanced" if self.is_balanced else class_weight or None,
            "costs": costs or None,
        }

    def decide(self, outputs: Array) -> Array:
        """Return the class of least expected cost: the first, of those that tie within rounding."""
        if self.costs is None:
            risk = -outputs
        else:
            risk = outputs @ (self.costs / max(self.costs.max(), 1e-300))
        is_least = risk <= risk.min(axis=1, keepdims=True) + SUM_TIE
        return np.asarray(is_least.argmax(axis=1))

    def as_series(self, predictions: Array) -> pl.Series:
        return self.classes[predictions]

    def class_names(self) -> list[str]:
        return [str(label) for label in self.classes]

    def shown_output(self, label: object) -> int | None:
        if label is None:
            return self.focus
        return class_index(label, self.classes.to_list())

    def exported_output(self, label: object, caller: str) -> int:
        classes = self.classes.to_list()
        shown = self.shown_output(label)
        if label is None and caller == "shap":
            if self.implied_class is not None:
                return self.implied_class
            if shown is None and len(classes) != 2:
                return -1
        # A focus that was chosen for being the rarer class could be the other one after a retrain.
        is_stable = label is not None or self.is_focus_named or yes_class(classes) == shown
        if shown is None or not is_stable:
            raise needs_label(caller, classes)
        return shown

    def response(self, target: Array) -> Array:
        return np.asarray(target == self.focus, np.float64)

    def outputs_at(self, raw_prediction: Array) -> Array:
        """Return both classes' probabilities, given the log-odds of the focus class."""
        signs = [-1, 1] if self.focus == 1 else [1, -1]
        return self.loss.inverse_link(raw_prediction[:, None] * signs)

    def losses_by_class(self, outputs: Array) -> Array:
        """Return the validation loss of each row of outputs, for each class that may be true.

        It is the Brier score, or with costs mainly the cost of the predicted class. Both are proper
        scoring rules. A last column is for a class that the tree never saw, whose index is -1.
        """
        brier = _brier_by_class(outputs)
        if self.costs is None:
            return brier
        by_predicted_class = np.pad(self.costs.T, ((0, 0), (0, 1)), constant_values=1)
        return np.asarray(by_predicted_class[self.decide(outputs)] + _BRIER_WEIGHT * brier)

    def validation_loss(self, outputs: Array, target: Array) -> Array:
        return self.losses_by_class(outputs)[np.arange(len(target)), target.astype(np.intp)]

    def skill_loss(self, outputs: Array, place: Array, target: Array) -> Array:
        """Return each row's Brier score."""
        brier = _brier_by_class(outputs)
        return np.asarray(brier.take(place * brier.shape[1] + target.astype(np.intp)))

    def evaluate(self, metric: Metric, outputs: Array, rows: Outcomes) -> float:
        if metric.of_ranking:
            return metric.measure(*self._with_focus_last(rows.target, outputs), rows.weight)
        return super().evaluate(metric, outputs, rows)

    def linearised(self, outputs: Array, decided: Array, rows: Outcomes) -> dict[str, Linearised]:
        total_weight = rows.weight.sum()
        target, probabilities = self._with_focus_last(rows.target, outputs)
        has_two_classes = np.ptp(target[rows.weight > 0]) > 0
        rankings = list(rankings_of(target, probabilities, rows.weight)) if has_two_classes else []
        by_name = {}
        for name, metric in self.metrics.items():
            if metric.of_rows:
                values = metric.of_rows(
                    rows.target, outputs if metric.takes_probabilities else decided
                )
                mean = float(rows.weight @ values / total_weight)
                by_name[name] = Linearised(mean, (values - mean) / total_weight)
            elif metric.of_ranking and rankings:
                value = 0.0
                influence = np.zeros(len(target))
                for k, ranking in rankings:
                    ranked = metric.of_ranking(ranking)
                    value += ranked.value
                    by_class = ranked.by_positive[ranking.rank], ranked.by_negative[ranking.rank]
                    influence += np.where(target == k, *by_class)
                by_name[name] = Linearised(value / len(rankings), influence / len(rankings))
        return by_name

    def _with_focus_last(self, target: Array, outputs: Array) -> tuple[Array, Array]:
        """Of two classes, make the focus the last, which a ranking takes for the positive one."""
        is_first_of_two = len(self.classes) == 2 and self.focus == 0
        return (1 - target, outputs[:, ::-1]) if is_first_of_two else (target, outputs)

    @property
    def is_validated_by_skill(self) -> bool:
        return not (self.listed_costs or self.is_validated_by_labels)


def _brier_by_class(probabilities: Array) -> Array:
    scores = np.empty((len(probabilities), probabilities.shape[1] + 1))
    _brier_scores(np.ascontiguousarray(probabilities), scores)
    return scores


@kernel
def _brier_scores(probabilities: Array, scores: Array) -> None:
    n_classes = probabilities.shape[1]
    for row in range(len(probabilities)):
        squares = 0.0
        for k in range(n_classes):
            squares += probabilities[row, k] * probabilities[row, k]
        for k in range(n_classes):
            scores[row, k] = 1 - 2 * probabilities[row, k] + squares
        scores[row, n_classes] = 1 + squares
