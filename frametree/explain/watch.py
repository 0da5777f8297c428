"""Whether new rows differ from training by more than chance, and by enough to matter.

Both sides are samples, so every test is of two samples. docs/monitoring.md gives the rules.
"""

import math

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
from frametree.significance import critical_log_ratio, two_proportion_log_ratio
from frametree.sources.inputs import Data
from frametree.sources.source import ROWS_AT_ONCE

_LEAST_SHIFT = 0.1  # the customary limit of a stable population
_LEAST_RISE = 1.05  # of the loss
_MOST_BINS = 20
_FEWEST_SCORED = 30


def of_new_rows(model: Model, data: Data) -> list[Finding]:
    header, options = model.header, model.header.options
    inputs, loss = [_Input(model, column) for column in model.inputs()], _Loss(model)
    reached = np.zeros(model.table.height)
    with open_labelled(model, data, model.inputs(), needs_target=False) as (source, names):
        has_target = header.target.name in names and options["weight"] in (None, *names)
        is_scored = model.target_type.has_comparable_loss and has_target
        for frame in source.batches(names, ROWS_AT_ONCE):
            counts = read_counts(frame, options["count"]) if options["count"] in names else None
            leaf = leaf_ids(model, frame)
            reached += np.bincount(leaf, counts, len(reached))
            for own in inputs:
                own.add(frame, counts)
            if is_scored:
                loss.add(frame, names, leaf)
    if not reached.any():
        raise FrametreeError("There are no rows to compare with the training data.")
    limit = critical_log_ratio(3 * len(inputs) + 2)
    leaves, found = model.shape.is_leaf, []
    unknown = _dropped(model) + sum(column.n_levels for column in model.inputs())
    if index := _shift(model.array("rows")[leaves], reached[leaves], unknown, limit):
        change = model.shape.sum_up(reached), model.array("rows")
        new, old = (rows / rows[0] for rows in change)
        node = int(np.argmax(np.round(new - old, 9)))
        message = (
            f"The segments have shifted, by a stability index of {index:.2f}. Node {node} has "
            f"{_beside(new[node], old[node])}."
        )
        found.append(Finding("shift", None, index, message))
    return [*found, *(f for own in inputs for f in own.findings(limit)), *loss.findings(limit)]


class _Input:
    """Counts a column's rows: by bin, then those of a level that the model lacks, then the gaps."""

    def __init__(self, model: Model, column: Feature) -> None:
        self._column, self._dropped, rows = column, _dropped(model), int(model.table["rows"][0])
        unmarked = Baseline((), rows - column.missing, column.missing)
        self._trained = model.header.baselines.get(column.name, unmarked)
        # Only a feature's gaps are counted in training.
        self._knows_gaps = column.name in model.header.features
        self._marks = [mark for mark, _ in self._trained.marks]
        self._rows, self._strangers = np.zeros(len(self._marks) + 3), dict[str, None]()
        if column.has_levels:
            places = {level: place for place, level in enumerate(self._marks)}
            by_key = {
                key: places.get(level, len(places))
                for level in column.levels
                for key in column.matching([level])
            }
            self._keys = pl.Enum(list(by_key))
            self._bins = np.array([*by_key.values(), len(places) + 2, len(places) + 1])

    def add(self, frame: pl.DataFrame, counts: Array | None) -> None:
        column, given = self._column, frame.get_column(self._column.source).alias("")
        values = read(column, given)
        if column.has_levels:
            keys = level_keys(values, self._keys)
            bins = self._bins[np.where(keys == MISSING, -2, keys)]
            if len(self._strangers) < 5 and column.lists_its_levels:
                new = given.filter(keys == UNSEEN).unique(maintain_order=True).head(5)
                self._strangers |= dict.fromkeys(map(str, new))
        else:
            numbers = as_regressor(column, values).to_numpy()
            bins = np.searchsorted(self._marks, numbers)
            bins[np.isnan(numbers)] = len(self._rows) - 1
        self._rows += np.bincount(bins, counts, len(self._rows))

    def findings(self, limit: float) -> list[Finding]:
        column, (marks, present, missing) = self._column, self._trained
        name, total, found = name_text(column.name), self._rows.sum(), []
        *marked, others, unseen, gaps = self._rows
        new, counts = np.array([*marked, others + unseen]), [rows for _, rows in marks]
        # A level's count is its own, and a number's is of the rows up to it.
        old = np.diff([0, *(np.cumsum(counts) if column.has_levels else counts), present])
        if index := _shift(old, new, self._dropped + column.n_levels, limit):
            new, old = ((n if column.has_levels else n.cumsum()) / n.sum() for n in (new, old))
            at = int(np.abs(new - old)[:-1].argmax())
            mark = marks[at][0]
            where = repr(mark) if isinstance(mark, str) else f"at most {number_text(mark)}"
            message = (
                f"{name} has shifted, by a stability index of {index:.2f}. It is {where}"
                f"{' seconds' * column.is_temporal} in {_beside(new[at], old[at])}."
            )
            found.append(Finding("shift", column.name, index, message))
        # A model leaves out the levels that have fewer rows than this.
        rare = (column.n_levels - len(column.levels)) * max(4, present / 10_000)
        if column.lists_its_levels and self._has_grown(min(rare, present), unseen, limit):
            message = (
                f"{name} has a level that the tree does not know in {percent_text(unseen / total)} "
                f"of the rows: {listing([*self._strangers][:5], 5)}."
            )
            found.append(Finding("unseen", column.name, unseen / total, message))
        if self._knows_gaps and self._has_grown(missing, gaps, limit):
            before = missing / (present + missing)
            message = f"{name} is missing in {_beside(gaps / total, before)}."
            found.append(Finding("missing", column.name, gaps / total, message))
        return found

    def _has_grown(self, before: float, now: float, limit: float) -> bool:
        """Any row that the fit dropped may have been such a row."""
        before, total = before + self._dropped, self._rows.sum()
        trained = self._trained.present + self._trained.missing + self._dropped
        is_large = now / total > min(2 * before / trained, before / trained + 0.1)
        return bool(is_large and two_proportion_log_ratio(before, trained, now, total) > limit)


class _Loss:
    def __init__(self, model: Model) -> None:
        self._model, path = model, model.header.tuning.path
        is_validated = path is not None and not model.header.tuning.is_by_labels
        self._step = path.filter(leaves=model.n_leaves).to_dicts() if is_validated else []  # type: ignore[union-attr]
        self._sums = np.zeros(6)

    def add(self, frame: pl.DataFrame, names: list[str], leaf: Array) -> None:
        model, known = self._model, labelled_in(self._model, frame, names, strict=False)
        # Cross-validation counts class weights, and the training figures do not.
        weight = known.as_in_the_fit(model).weight if self._step else known.weight
        rows = np.flatnonzero(weight > 0)
        loss = model.leaves.loss(leaf[known.is_known][rows], known.block, rows)
        weight, counts = weight[rows], known.counts[rows]
        with np.errstate(over="ignore"):
            squares = [np.square(weight) / counts @ loss**power for power in range(3)]
        self._sums += [counts.sum(), weight.sum(), weight @ loss, *squares]

    def findings(self, limit: float) -> list[Finding]:
        model, table = self._model, self._model.table
        rows, weight, total, squares, cross, loss_squares = self._sums.tolist()
        if rows < _FEWEST_SCORED or not total > 0:
            return []
        mean, trained = total / weight, table["rows"][0]
        variance = max(loss_squares - mean * (2 * cross - mean * squares), 0) / weight / weight
        own_variance = variance * rows / trained  # of the figure that this is compared with
        if self._step:
            before, se = (self._step[0][n] / table["weight"][0] for n in ("cv_error", "cv_se"))
            expected, own_variance, where = before, max(own_variance, se * se), "cross-validation"
        else:
            before, where = training_errors(model)[0], "training"
            # Akaike's final prediction error. Where a few rows carry the loss, only those count.
            freedom = _freedom(model) * max(variance * rows / mean / mean / 2, 1)
            if freedom >= trained:
                return []
            expected = before * (trained + freedom) / (trained - freedom)
        chance = math.sqrt(2 * limit * (variance + own_variance))
        if not mean > max(expected + chance, expected * _LEAST_RISE):
            return []
        name, rise = model.header.target.name, mean / before if before else math.inf
        message = (
            f"The tree predicts {name_text(name)} worse than it did: its mean loss is "
            f"{number_text(mean, 4)}, against {number_text(before, 4)} in {where}."
        )
        return [Finding("score", name, rise, message)]


def _freedom(model: Model) -> float:
    """How many constants would fit as much noise as the search and the leaves may have."""
    splits = model.table.select("feature", "rows").drop_nulls().iter_rows()
    by_levels = sum(min(model.columns[name].n_levels, rows) for name, rows in splits) / 2
    by_search = (model.n_leaves - 1) * (8 + 2 * math.log(len(model.header.features)))
    return float(by_levels + by_search + model.n_leaves * (1 + len(model.regressors())))


def _dropped(model: Model) -> int:
    return model.header.dropped_target + model.header.dropped_weight


def _beside(new: float, old: float) -> str:
    return f"{percent_text(new)} of the rows, against {percent_text(old)} in training"


def _shift(old: Array, new: Array, unknown: int, limit: float) -> float:
    """The population stability index, or 0 if it is small or may be chance.

    So many `unknown` rows of training are first moved to where they agree best with the new. They
    stand for the rows that the fit dropped, and for levels that a sample has or lacks by luck.
    """
    if not (old.sum() and new.sum()):
        return 0.0
    if len(old) > _MOST_BINS:  # neighbours are pooled, since small leaves were fitted to their rows
        bins = ((_MOST_BINS - 1) * (old.cumsum() - old / 2) / old.sum()).astype(int)
        old, new = np.bincount(bins, old), np.bincount(bins, new)
    old, new = old[old + new > 0], new[old + new > 0]
    change = new / new.sum() * old.sum() - old
    old = old + change * min(2 * unknown / (np.abs(change).sum() or 1), 1)
    p, q = ((rows + 0.5) / (rows + 0.5).sum() for rows in (old, new))
    index = float((q - p) @ np.log(q / p))
    by_chance = (len(old) - 1) * (1 / old.sum() + 1 / new.sum())
    # Each bin is tested, and each run of bins from the first, which shows a slow slide.
    before, now = (np.append(rows, rows.cumsum()[1:-2]) for rows in (old, new))
    is_sure = two_proportion_log_ratio(before, old.sum(), now, new.sum()).max() > limit + math.log(
        len(now)
    )
    return index if is_sure and index - by_chance >= _LEAST_SHIFT else 0.0
