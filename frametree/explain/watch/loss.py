"""Check whether the tree predicts new rows worse than it should."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.explain.drift import training_errors
from frametree.explain.findings import Finding
from frametree.model.labelled import labelled_in
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.wording import name_text, number_text
from frametree.significance import best_split_gain, critical_difference

_LEAST_LOSS_RATIO = 1.05  # of a rise that matters
_FEWEST_SCORED_ROWS = 30  # the test of the loss takes its mean to be normal


@dataclass
class _LossSums:
    """Sufficient statistics for a weighted mean of the loss, and for that mean's variance."""

    rows: float = 0.0
    weight: float = 0.0
    loss: float = 0.0  # the sum of weight * loss
    weight_squares: float = 0.0  # of weight²
    cross_products: float = 0.0  # of weight² * loss
    loss_squares: float = 0.0  # of weight² * loss²

    def add(self, loss: Array, weight: Array, counts: Array) -> None:
        """Add a batch. Each row stands for `counts` rows, which share its weight equally."""
        self.rows += float(counts.sum())
        self.weight += float(weight.sum())
        self.loss += float(weight @ loss)
        with np.errstate(over="ignore"):
            weight_squares = np.square(weight) / counts
            self.weight_squares += float(weight_squares.sum())
            self.cross_products += float(weight_squares @ loss)
            self.loss_squares += float(weight_squares @ np.square(loss))

    @property
    def mean(self) -> float:
        return self.loss / self.weight

    @property
    def variance_of_mean(self) -> float:
        """The sum of weight² * (loss - mean)², over the square of the total weight."""
        mean = self.mean
        squares = self.loss_squares - mean * (2 * self.cross_products - mean * self.weight_squares)
        return max(squares, 0) / self.weight / self.weight


class _ReferenceLoss(NamedTuple):
    """The mean loss in the fit, with which that of the new rows is compared."""

    measured: float
    expected: float  # on new rows from the source of training
    variance: float  # of `measured`
    measured_in: str


class LossWatcher:
    """The loss on the new rows, to compare with that of cross-validation or else of training."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._validated = _validated_step(model)
        self._sums = _LossSums()

    def add(self, frame: pl.DataFrame, names: list[str], leaf: Array) -> None:
        """Add the losses of those rows of a batch that have a target and some weight."""
        model = self._model
        labelled = labelled_in(model, frame, names, strict=False)
        # Cross-validation counts class weights, and the training figures do not.
        weight = labelled.as_in_the_fit(model).weight if self._validated else labelled.weight
        rows = np.flatnonzero(weight > 0)
        loss = model.leaves.loss(leaf[labelled.is_known][rows], labelled.block, rows)
        self._sums.add(loss, weight[rows], labelled.counts[rows])

    def findings(self, n_tests: int) -> list[Finding]:
        """Return a finding if the mean loss has risen by much, and not by chance."""
        sums = self._sums
        if sums.rows < _FEWEST_SCORED_ROWS or not sums.loss > 0:
            return []
        reference = self._reference()
        if reference is None:
            return []
        chance = critical_difference(sums.variance_of_mean + reference.variance, n_tests)
        if not sums.mean > max(reference.expected + chance, reference.expected * _LEAST_LOSS_RATIO):
            return []
        name = self._model.header.target.name
        ratio = sums.mean / reference.measured if reference.measured else math.inf
        message = (
            f"The tree predicts {name_text(name)} worse than it did: its mean loss is "
            f"{number_text(sums.mean, 4)}, against {number_text(reference.measured, 4)} in "
            f"{reference.measured_in}."
        )
        return [Finding("score", name, ratio, message)]

    def _reference(self) -> _ReferenceLoss | None:
        """Return the fit's loss, or None if the tree is too large for its rows to tell."""
        model = self._model
        sums = self._sums
        training_rows = model.table["rows"][0]
        # A training row's loss is taken to vary as a new row's does.
        row_variance = sums.variance_of_mean * sums.rows
        variance = row_variance / training_rows
        if self._validated:
            training_weight = model.table["weight"][0]
            loss = self._validated["cv_error"] / training_weight
            standard_error = self._validated["cv_se"] / training_weight
            variance = max(variance, standard_error * standard_error)
            return _ReferenceLoss(loss, loss, variance, "cross-validation")

        # Where a few rows carry the loss, only those count. The squares of normal errors have a
        # variance of twice their squared mean, and so a factor of 1.
        tail_factor = max(row_variance / sums.mean / sums.mean / 2, 1)
        freedom = _degrees_of_freedom(model) * tail_factor
        if freedom >= training_rows:
            return None
        loss = training_errors(model)[0]
        # The final prediction error (Akaike, 1970).
        expected = loss * (training_rows + freedom) / (training_rows - freedom)
        return _ReferenceLoss(loss, expected, variance, "training")


def _validated_step(model: Model) -> dict[str, Any] | None:
    """Return this tree's row of the pruning path, if cross-validation measured its loss."""
    tuning = model.header.tuning
    if tuning.path is None or tuning.is_by_labels:
        return None
    steps = tuning.path.filter(leaves=model.n_leaves).to_dicts()
    return steps[0] if steps else None


def _degrees_of_freedom(model: Model) -> float:
    """Return how many constants would fit as much noise as the search and the leaves may have."""
    splits = model.table.select("feature", "rows").drop_nulls().iter_rows()
    by_levels = sum(min(model.columns[name].n_levels, rows) for name, rows in splits) / 2
    by_search = (model.n_leaves - 1) * best_split_gain(len(model.header.features))
    by_leaves = model.n_leaves * (1 + len(model.regressors()))
    return float(by_levels + by_search + by_leaves)
