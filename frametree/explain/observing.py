"""Gather what rows show at each node: the training rows, or new ones in a single pass."""

from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.features.keys import MISSING
from frametree.features.reading import as_regressor, read
from frametree.model.labelled import Labelled, labelled_in, no_labelled_rows, open_labelled
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.sources.inputs import Data
from frametree.targets.figures import Observed
from frametree.targets.wording.base import Cells, cell

_BATCH_ROWS = 250_000


class NovelValues(NamedTuple):
    """What one feature holds in the new rows of each leaf. Every field is a mask over the nodes."""

    has_missing: Array
    has_unseen: Array  # a level that the model lacks, or a number beyond training's whole span
    has_fractions: Array  # where training had only whole numbers


class Novelty:
    """What new rows hold that words chosen for the training rows may not cover."""

    def __init__(self, model: Model) -> None:
        self._encoder = model.encoder
        n_nodes = model.table.height
        self.by_feature = {
            column.name: NovelValues(
                has_missing=np.zeros(n_nodes, bool),
                has_unseen=np.zeros(n_nodes, bool),
                has_fractions=np.zeros(n_nodes, bool),
            )
            for column in model.encoder.columns
        }

    def add(self, frame: pl.DataFrame, batch: Labelled) -> None:
        """Mark the leaves that the novel values in a batch of rows reach."""
        leaf = self._encoder.router.leaves(batch.block.keys)
        for column, keys in zip(self._encoder.columns, batch.block.keys, strict=True):
            values = read(column, frame.get_column(column.source)).filter(batch.is_known)
            novel = self.by_feature[column.name]
            novel.has_missing[leaf[keys == MISSING]] = True
            if column.has_levels and not column.part:
                is_seen = values.is_in(column.matching(column.levels)).fill_null(True)
                novel.has_unseen[leaf[~is_seen.to_numpy()]] = True
            elif column.kind == "number" and column.whole_span:
                low, high = column.whole_span
                numbers = as_regressor(column, values).to_numpy()
                novel.has_unseen[leaf[(numbers < low) | (numbers > high)]] = True
                novel.has_fractions[leaf[numbers > np.floor(numbers)]] = True


def in_training(model: Model, label: object = None) -> Observed:
    """Return each node's figures for the training rows, from the node table."""
    return model.figures.from_table(model.table, model.shown(label))


def observed_in(
    model: Model, data: Data, label: object = None, novelty: Novelty | None = None
) -> Observed:
    """Return each node's figures for new rows, and add those rows to any `novelty`.

    A model may be given as `data`. It stands for the rows that it was refitted on.
    """
    if isinstance(data, Model):
        return in_training(data, label)
    figures = model.figures
    shown = model.shown(label)
    statistics = None
    has_rows = False
    # Sums about the root's value keep their digits when the target is far from zero.
    centre = model.leaves.averages()[0, 0]
    with open_labelled(model, data, model.inputs()) as (source, names):
        for frame in source.batches(names, _BATCH_ROWS):
            batch = labelled_in(model, frame, names)
            leaf = model.encoder.router.leaves(batch.block.keys)
            collected = figures.collect(leaf, model.table.height, batch.outcomes, centre)
            statistics = collected if statistics is None else figures.merge(statistics, collected)
            has_rows |= bool(batch.weight.any())
            if novelty:
                novelty.add(frame, batch)
    if not has_rows:
        raise no_labelled_rows(model)
    return figures.observe(model.shape, statistics, shown, centre)


def leaf_columns(model: Model, training: Observed, data: Data, label: object) -> Cells:
    """Return the columns of a picture's table, with held-out figures if there is `data`."""
    held_out = None if data is None else observed_in(model, data, label)
    columns = model.wording.cells(training, held_out, label)
    columns["rows"] = cell(training.rows, "{:,.0f}".format)
    if held_out is not None:
        columns["held-out rows"] = cell(held_out.rows, "{:,.0f}".format)
    return columns
