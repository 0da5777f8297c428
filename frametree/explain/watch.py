"""Check whether new rows differ from training by more than chance, and by enough to matter.

Training is a sample too, so every test compares two samples. docs/monitoring.md gives the rules.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.encode.counts import read_counts
from frametree.explain.drift import training_errors
from frametree.explain.findings import Finding
from frametree.features.feature import Feature
from frametree.features.keys import MISSING, UNSEEN, level_keys
from frametree.features.reading import as_regressor, read
from frametree.model.header import Baseline
from frametree.model.labelled import labelled_in, open_labelled
from frametree.model.model import Model
from frametree.model.predict import leaf_ids
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.wording import name_text, number_text, percent_text
from frametree.significance import (
    best_split_gain,
    critical_difference,
    histograms_differ,
    proportions_differ,
    stability_index_by_chance,
)
from frametree.sources.inputs import Data
from frametree.sources.source import ROWS_AT_ONCE

_TESTS_PER_INPUT = 3  # for a shift, for unseen levels and for missing values
_TESTS_PER_TREE = 2  # for a shift of the segments, and for a rise in the loss

# How large a change must be to matter.
_LEAST_SHIFT = 0.1  # the customary limit of a stable population's index
_LEAST_LOSS_RATIO = 1.05
_LEAST_SHARE_RATIO = 2  # a share of unseen or missing values must double,
_LEAST_SHARE_RISE = 0.1  # or else gain so much

_MOST_BINS = 20  # more are pooled, since small leaves were fitted to their training rows
_FEWEST_SCORED_ROWS = 30  # the test of the loss takes its mean to be normal
_LISTED_UNSEEN = 5

# A level that learn/inputs.py left out of the model had at most so many rows, or one in so many.
_RARE_LEVEL_ROWS = 4
_RARE_LEVEL_ONE_IN = 10_000


def of_new_rows(model: Model, data: Data) -> list[Finding]:
    """Read new rows in batches, and return what has changed in the segments, inputs and loss."""
    options = model.header.options
    inputs = [_InputWatcher(model, column) for column in model.inputs()]
    loss = _LossWatcher(model)
    leaf_rows = np.zeros(model.table.height)
    with open_labelled(model, data, model.inputs(), needs_target=False) as (source, names):
        has_target = model.header.target.name in names
        has_weights = options["weight"] is None or options["weight"] in names
        is_scored = model.target_type.has_comparable_loss and has_target and has_weights
        for frame in source.batches(names, ROWS_AT_ONCE):
            counts = read_counts(frame, options["count"]) if options["count"] in names else None
            leaf = leaf_ids(model, frame)
            leaf_rows += np.bincount(leaf, counts, len(leaf_rows))
            for watcher in inputs:
                watcher.add(frame, counts)
            if is_scored:
                loss.add(frame, names, leaf)
    if not leaf_rows.any():
        raise FrametreeError("There are no rows to compare with the training data.")

    n_tests = _TESTS_PER_INPUT * len(inputs) + _TESTS_PER_TREE
    findings = _segment_shift(model, leaf_rows, n_tests)
    for watcher in inputs:
        findings += watcher.findings(n_tests)
    return findings + loss.findings(n_tests)


def _segment_shift(model: Model, leaf_rows: Array, n_tests: int) -> list[Finding]:
    """Return a finding if the new rows fall into the leaves differently than training's did."""
    is_leaf = model.shape.is_leaf
    old_rows = model.array("rows")
    uncertain_rows = _dropped_rows(model) + sum(column.n_levels for column in model.inputs())
    index = _stability_index(old_rows[is_leaf], leaf_rows[is_leaf], uncertain_rows, n_tests)
    if not index:
        return []
    new_rows = model.shape.sum_up(leaf_rows)
    new_share = new_rows / new_rows[0]
    old_share = old_rows / old_rows[0]
    node = int(np.argmax(np.round(new_share - old_share, 9)))  # rounded, so that ties stay ties
    message = (
        f"The segments have shifted, by a stability index of {index:.2f}. Node {node} has "
        f"{_shares_text(new_share[node], old_share[node])}."
    )
    return [Finding("shift", None, index, message)]


class _InputWatcher:
    """A histogram of one input's new rows, to compare with its `Baseline` from training.

    Each of the baseline's marks has a bin. Three more bins hold the other known levels or the
    numbers above the last cut, the levels that the model lacks, and the missing values.
    """

    def __init__(self, model: Model, column: Feature) -> None:
        self._column = column
        self._dropped_rows = _dropped_rows(model)
        present = int(model.table["rows"][0]) - column.missing
        unmarked = Baseline((), present, column.missing)
        self._baseline = model.header.baselines.get(column.name, unmarked)
        # Only a feature's missing values are counted in training.
        self._knows_missing = column.name in model.header.features
        self._marks = [mark for mark, _ in self._baseline.marks]
        self._other_bin = len(self._marks)
        self._unseen_bin = self._other_bin + 1
        self._missing_bin = self._other_bin + 2
        self._histogram = np.zeros(self._missing_bin + 1)
        self._unseen_levels: dict[str, None] = {}  # a set that keeps its order
        if column.has_levels:
            bin_of_level = {level: index for index, level in enumerate(self._marks)}
            bin_of_text = {
                text: bin_of_level.get(level, self._other_bin)
                for level in column.levels
                for text in column.matching([level])
            }
            self._known_texts = pl.Enum(list(bin_of_text))
            self._bin_of_key = np.array(list(bin_of_text.values()), np.int64)

    def add(self, frame: pl.DataFrame, counts: Array | None) -> None:
        """Count a batch of rows, each of which stands for `counts` rows if those are given."""
        raw = frame.get_column(self._column.source).alias("")
        values = read(self._column, raw)
        if self._column.has_levels:
            keys = level_keys(values, self._known_texts)
            bins = self._level_bins(keys)
            self._note_unseen(raw, keys)
        else:
            numbers = as_regressor(self._column, values).to_numpy()
            bins = np.searchsorted(self._marks, numbers)
            bins[np.isnan(numbers)] = self._missing_bin
        self._histogram += np.bincount(bins, counts, len(self._histogram))

    def _level_bins(self, keys: Array) -> Array:
        bins = np.where(keys == MISSING, self._missing_bin, self._unseen_bin)
        is_known = (keys != MISSING) & (keys != UNSEEN)
        bins[is_known] = self._bin_of_key[keys[is_known]]
        return bins

    def _note_unseen(self, raw: pl.Series, keys: Array) -> None:
        """Keep the first few unseen levels, as they were written, for the message."""
        if len(self._unseen_levels) < _LISTED_UNSEEN and self._column.lists_its_levels:
            levels = raw.filter(keys == UNSEEN).unique(maintain_order=True).head(_LISTED_UNSEEN)
            self._unseen_levels |= dict.fromkeys(str(level) for level in levels)

    def findings(self, n_tests: int) -> list[Finding]:
        return self._shift(n_tests) + self._unseen(n_tests) + self._missing(n_tests)

    def _shift(self, n_tests: int) -> list[Finding]:
        """Return a finding if the values that are present fall into the bins differently."""
        column = self._column
        new_rows = self._histogram[: self._unseen_bin].copy()
        new_rows[self._other_bin] += self._histogram[self._unseen_bin]
        # A level's mark counts its rows, and a cut's mark counts all the rows up to it.
        marked_rows = [rows for _, rows in self._baseline.marks]
        cumulative_rows = np.cumsum(marked_rows) if column.has_levels else marked_rows
        old_rows = np.diff([0, *cumulative_rows, self._baseline.present])
        uncertain_rows = self._dropped_rows + column.n_levels
        index = _stability_index(old_rows, new_rows, uncertain_rows, n_tests)
        if not index:
            return []

        new_share = self._shares_by_mark(new_rows)
        old_share = self._shares_by_mark(old_rows)
        most_changed = int(np.abs(new_share - old_share).argmax())
        mark = self._marks[most_changed]
        value_text = repr(mark) if isinstance(mark, str) else f"at most {number_text(mark)}"
        if column.is_temporal:
            value_text += " seconds"
        message = (
            f"{name_text(column.name)} has shifted, by a stability index of {index:.2f}. It is "
            f"{value_text} in {_shares_text(new_share[most_changed], old_share[most_changed])}."
        )
        return [Finding("shift", column.name, index, message)]

    def _shares_by_mark(self, histogram: Array) -> Array:
        """Return the share of the rows that have each marked level, or lie up to each cut."""
        rows = histogram if self._column.has_levels else histogram.cumsum()
        return np.asarray(rows[: self._other_bin] / histogram.sum())

    def _unseen(self, n_tests: int) -> list[Finding]:
        """Return a finding if more rows have an unknown level than rare levels account for."""
        column = self._column
        if not column.lists_its_levels:
            return []
        present = self._baseline.present
        rows_per_rare_level = max(_RARE_LEVEL_ROWS, present / _RARE_LEVEL_ONE_IN)
        rare_rows = min((column.n_levels - len(column.levels)) * rows_per_rare_level, present)
        unseen_rows = self._histogram[self._unseen_bin]
        if not self._has_grown(rare_rows, unseen_rows, n_tests):
            return []
        share = unseen_rows / self._histogram.sum()
        examples = list(self._unseen_levels)[:_LISTED_UNSEEN]
        message = (
            f"{name_text(column.name)} has a level that the tree does not know in "
            f"{percent_text(share)} of the rows: {listing(examples, _LISTED_UNSEEN)}."
        )
        return [Finding("unseen", column.name, share, message)]

    def _missing(self, n_tests: int) -> list[Finding]:
        """Return a finding if the share of missing values has grown."""
        baseline = self._baseline
        missing_rows = self._histogram[self._missing_bin]
        if not (self._knows_missing and self._has_grown(baseline.missing, missing_rows, n_tests)):
            return []
        name = self._column.name
        new_share = missing_rows / self._histogram.sum()
        old_share = baseline.missing / (baseline.present + baseline.missing)
        message = f"{name_text(name)} is missing in {_shares_text(new_share, old_share)}."
        return [Finding("missing", name, new_share, message)]

    def _has_grown(self, old_count: float, new_count: float, n_tests: int) -> bool:
        """Return whether a count's share of the rows has grown by much, and not by chance."""
        # Any row that the fit dropped may have been one of those that are counted.
        old_count += self._dropped_rows
        old_rows = self._baseline.present + self._baseline.missing + self._dropped_rows
        new_rows = self._histogram.sum()
        old_share = old_count / old_rows
        least_share = min(_LEAST_SHARE_RATIO * old_share, old_share + _LEAST_SHARE_RISE)
        if new_count / new_rows <= least_share:
            return False
        return proportions_differ(old_count, old_rows, new_count, new_rows, n_tests)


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


class _LossWatcher:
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


def _dropped_rows(model: Model) -> int:
    return model.header.dropped_target + model.header.dropped_weight


def _shares_text(new_share: float, old_share: float) -> str:
    return f"{percent_text(new_share)} of the rows, against {percent_text(old_share)} in training"


def _stability_index(old: Array, new: Array, uncertain_rows: int, n_tests: int) -> float:
    """Return two histograms' population stability index, or 0 if it is small or may be chance.

    So many `uncertain_rows` of training are first moved to where they agree best with the new.
    They stand for the rows that the fit dropped, and for levels that a sample has or lacks by luck.
    """
    if not (old.sum() and new.sum()):
        return 0.0
    if len(old) > _MOST_BINS:
        # Neighbours are pooled into bins with about equal numbers of training rows.
        middles = old.cumsum() - old / 2
        pooled_bin = ((_MOST_BINS - 1) * middles / old.sum()).astype(int)
        old = np.bincount(pooled_bin, old)
        new = np.bincount(pooled_bin, new)
    is_filled = old + new > 0
    old = old[is_filled]
    new = new[is_filled]

    # A row that moves changes two bins.
    change = new / new.sum() * old.sum() - old
    old = old + change * min(2 * uncertain_rows / (np.abs(change).sum() or 1), 1)

    old_share = _smoothed_shares(old)
    new_share = _smoothed_shares(new)
    index = float((new_share - old_share) @ np.log(new_share / old_share))
    by_chance = stability_index_by_chance(len(old), old.sum(), new.sum())
    is_large = index - by_chance >= _LEAST_SHIFT
    return index if is_large and histograms_differ(old, new, n_tests) else 0.0


def _smoothed_shares(histogram: Array) -> Array:
    """Return the bins' shares with half a row added to each, so that none has a log of zero."""
    smoothed = histogram + 0.5
    return np.asarray(smoothed / smoothed.sum())
