"""Gather what rows show at each node: the training rows, or new ones in a single pass."""

from typing import Any, NamedTuple

import numpy as np

from frametree.features.keys import MISSING
from frametree.features.reading import as_regressor, read
from frametree.model.labelled import Batch, for_each_batch
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.sources.inputs import Data
from frametree.targets.figures import Observed
from frametree.targets.wording.base import Cells, cell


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

    def add(self, batch: Batch, leaf: Array) -> None:
        """Mark the leaves that the novel values in a batch of rows reach."""
        for column, keys in zip(self._encoder.columns, batch.labelled.block.keys, strict=True):
            novel = self.by_feature[column.name]
            novel.has_missing[leaf[keys == MISSING]] = True
            if column.has_levels and not column.part:
                raw = batch.column(column.source)
                distinct = raw.unique()
                is_seen = read(column, distinct).is_in(column.matching(column.levels))
                if len(unseen := distinct.filter(~is_seen.fill_null(True))):
                    is_unseen = raw.is_in(unseen.implode(), nulls_equal=True)
                    novel.has_unseen[leaf[is_unseen.to_numpy()]] = True
            elif column.kind == "number" and column.whole_span:
                values = read(column, batch.column(column.source))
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
    centre = centre_of(model)

    def collect(batch: Batch) -> Any:
        leaf = model.encoder.router.leaves(batch.labelled.block.keys)
        if novelty:
            novelty.add(batch, leaf)
        return figures.collect(leaf, model.table.height, batch.labelled.outcomes, centre)

    statistics = figures.merge(for_each_batch(model, data, collect))
    return figures.observe(model.shape, statistics, shown, centre)


def centre_of(model: Model) -> float:
    """Return the root's value. Sums about it keep their digits when the target is far from zero."""
    return float(model.leaves.averages()[0, 0])


def confidence_interval(model: Model, observed: Observed) -> tuple[Array, Array]:
    """Return the 95% interval of each node's figure. A node that no row reaches has none."""
    effective_rows = np.where(observed.effective_rows > 0, observed.effective_rows, np.nan)
    return model.figures.confidence_interval(observed._replace(effective_rows=effective_rows))


def leaf_columns(model: Model, training: Observed, data: Data, label: object) -> Cells:
    """Return the columns of a picture's table, with held-out figures if there is `data`."""
    held_out = None if data is None else observed_in(model, data, label)
    columns = model.wording.cells(training, held_out, label)
    columns["rows"] = cell(training.rows, "{:,.0f}".format)
    if held_out is not None:
        columns["held-out rows"] = cell(held_out.rows, "{:,.0f}".format)
    return columns
