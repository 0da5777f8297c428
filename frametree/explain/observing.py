"""What some rows show at each node: the training rows, or new ones in a single pass."""

import numpy as np
import polars as pl

from frametree.features.keys import MISSING
from frametree.features.reading import as_regressor, read
from frametree.model.labelled import Labelled, labelled_in, no_labelled_rows, open_labelled
from frametree.model.model import Model
from frametree.sources.inputs import Data
from frametree.targets.figures import Observed
from frametree.targets.wording.base import Cells, cell

_BATCH_ROWS = 250_000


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


def in_training(model: Model, label: object = None) -> Observed:
    return model.figures.from_table(model.table, model.shown(label))


def observed_in(
    model: Model, data: Data, label: object = None, novelty: Novelty | None = None
) -> Observed:
    """A model stands for the rows that it was refitted on."""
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
    """A picture's table."""
    held_out = None if data is None else observed_in(model, data, label)
    columns = model.wording.cells(training, held_out, label)
    columns["rows"] = cell(training.rows, "{:,.0f}".format)
    if held_out is not None:
        columns["held-out rows"] = cell(held_out.rows, "{:,.0f}".format)
    return columns
