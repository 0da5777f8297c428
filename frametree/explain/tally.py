"""What some rows show at each node: the training rows, or new ones in a single pass."""

from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.encode.keys import MISSING
from frametree.features.reading import as_regressor, read
from frametree.model.labelled import Labelled, labelled_in, open_labelled
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.sources.inputs import Data

_BATCH_ROWS = 250_000


class Tally(NamedTuple):
    """By node. Rows count by their own weights and exposures, and not by their class's weight."""

    rows: Array
    weight: Array
    effective: Array  # the rows, or the exposure, that would give this precision without weights
    observed: Array  # the mean, or the rate of the class that is shown
    variance: Array
    overall: Array  # `observed` over all the rows

    @property
    def share(self) -> Array:
        return _ratio(self.weight, self.weight[0])

    @property
    def lift(self) -> Array:
        return _ratio(self.observed, self.overall)

    @property
    def events(self) -> Array:
        return np.asarray(np.nan_to_num(self.observed) * self.weight)


class Novelty:
    """What new rows hold that words chosen for the training rows may not cover."""

    def __init__(self, model: Model) -> None:
        self._encoder = model.encoder
        # By feature and leaf: gaps, unseen levels or values beyond the span, and fractions.
        self.found = {
            column.name: np.zeros((model.table.height, 3), bool) for column in model.encoder.columns
        }

    def add(self, frame: pl.DataFrame, batch: Labelled) -> None:
        leaf = self._encoder.router.leaves(batch.block.keys)
        for column, keys in zip(self._encoder.columns, batch.block.keys, strict=True):
            values = read(column, frame.get_column(column.source)).filter(batch.is_known)
            found = self.found[column.name]
            found[leaf[keys == MISSING], 0] = True
            if column.has_levels and not column.part:
                is_seen = values.is_in(column.matching(column.levels)).fill_null(True)
                found[leaf[~is_seen.to_numpy()], 1] = True
            elif column.kind == "number" and (span := column.whole_span):
                numbers = as_regressor(column, values).to_numpy()
                found[leaf[(numbers < span[0]) | (numbers > span[1])], 1] = True
                found[leaf[numbers > np.floor(numbers)], 2] = True


def training_tally(model: Model, label: object = None) -> Tally:
    shown, options = model.leaves.shown_classes(label), model.header.options
    rows, effective = model.array("rows"), model.array("effective_rows")
    if shown is not None:
        return _of_classes(rows, effective, model.leaves.class_totals(), shown)
    weight, mean = model.array("weight"), model.array("observed")
    if options["exposure"]:  # the node table cannot part the weights from the exposures
        effective = np.full(len(rows), np.nan) if options["weight"] else weight
    overall = np.full(len(rows), mean[0])
    return Tally(rows, weight, effective, mean, model.array("observed_variance"), overall)


def tally_of(
    model: Model, data: Data, label: object = None, novelty: Novelty | None = None
) -> Tally:
    shown = model.leaves.shown_classes(label)
    source, names = open_labelled(model, data, model.inputs())
    # Sums about the root's value keep their digits when the target is far from zero.
    centre = model.array("value")[0] if shown is None else 0.0
    by_leaf: Array | int = 0
    for frame in source.batches(names, _BATCH_ROWS):
        batch = labelled_in(model, frame, names)
        by_leaf = by_leaf + _sums(model, batch, centre)
        if novelty:
            novelty.add(frame, batch)
    if not np.any(by_leaf):
        raise FrametreeError(
            f"There are no rows with a value for the target {model.header.target.name!r}."
        )
    sums = model.shape.sum_up(np.asarray(by_leaf))
    rows, weight, squared_weight = sums[:, :3].T
    effective = _ratio(np.square(weight), squared_weight)
    if shown is not None:
        return _of_classes(rows, effective, sums[:, 3:], shown)
    offset, squares = _ratio(sums[:, 3], weight), _ratio(sums[:, 4], weight)
    mean, variance = centre + offset, np.maximum(squares - np.square(offset), 0)
    return Tally(rows, weight, effective, mean, variance, np.full(len(rows), mean[0]))


def _sums(model: Model, batch: Labelled, centre: float) -> Array:
    """By leaf: rows, weight, squared weight, and each class's weight or the target's two sums."""
    block, weight, nodes = batch.block, batch.weight, model.table.height
    leaf = model.encoder.router.leaves(block.keys)
    amounts = [
        batch.counts * (block.weight > 0),
        weight,
        weight * block.weight / np.maximum(batch.counts, 1),
    ]
    if not model.header.classes:
        residual = (block.target - centre) * (weight > 0)
        amounts += [weight * residual, weight * np.square(residual)]
        return np.column_stack([np.bincount(leaf, amount, nodes) for amount in amounts])
    width = len(model.header.classes)
    cell = leaf.astype(np.int64) * width + block.target.astype(np.int64)
    by_class = np.bincount(cell, weight, nodes * width).reshape(nodes, width)
    return np.column_stack([*(np.bincount(leaf, amount, nodes) for amount in amounts), by_class])


def _of_classes(rows: Array, effective: Array, totals: Array, shown: Array) -> Tally:
    weight = totals.sum(axis=1)
    rate = _ratio(totals[np.arange(len(shown)), shown], weight)
    overall = _ratio(totals[0, shown], weight[0])
    return Tally(rows, weight, effective, rate, rate * (1 - rate), overall)


def _ratio(top: Array, bottom: Array) -> Array:
    """NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))
