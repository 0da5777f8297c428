"""Compare new rows with the training rows, node by node."""

import numpy as np
import polars as pl

from frametree.encode.counts import read_counts
from frametree.features.keys import MISSING
from frametree.features.reading import read
from frametree.model.arrow_columns import null_where
from frametree.model.labelled import labelled_in, open_labelled
from frametree.model.model import Model
from frametree.model.predict import regressors_of
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.sources.inputs import Data


def drift(model: Model, data: Data) -> pl.DataFrame:
    """Return a row for each node, with the figures of the new rows beside those of training."""
    with open_labelled(model, data, model.inputs(), needs_target=False) as (source, names):
        frame = source.collect(names)
    new = _NewRows(model, frame, names)
    unseen_levels = new.unseen_levels()
    newly_missing = new.newly_missing()
    rows = new.count(True)

    error = np.full(model.table.height, np.nan)
    train_error = training_errors(model)
    if not model.target_type.has_comparable_loss:
        train_error[:] = np.nan
    elif model.header.target.name in names:
        error = new.mean_losses()
        if model.header.options["weight"] not in (None, *names):
            train_error[:] = np.nan  # the tree holds no unweighted error
    return model.table.select(
        "node",
        "feature",
        train_rows="rows",
        rows=rows.astype(np.int64),
        train_share=pl.col("rows") / pl.col("rows").first(),
        share=rows / rows[0],
        train_error=pl.Series(train_error, nan_to_null=True),
        error=pl.Series(error, nan_to_null=True),
        unseen_levels=unseen_levels,
        newly_missing=newly_missing,
        held=new.held(),
    )


def training_errors(model: Model) -> Array:
    """Return the mean validation loss of each node's training rows, with no class weights.

    Each row is predicted by its leaf, and not by the node.
    """
    error = np.where(model.shape.is_leaf, model.leaves.training_losses(model.table), 0)
    with np.errstate(invalid="ignore"):
        return np.asarray(model.shape.sum_up(error) / model.figures.sample_weights(model.table))


class _NewRows:
    """New rows routed to their leaves. Each public method returns a figure for every node."""

    def __init__(self, model: Model, frame: pl.DataFrame, names: list[str]) -> None:
        self._model = model
        self._frame = frame
        self._names = names
        count = model.header.options["count"]
        self._counts = read_counts(frame, count) if count in names else np.ones(frame.height)
        if not self._counts.any():
            raise FrametreeError("There are no rows to compare with the training data.")
        self._keys = model.encoder.keys(frame)
        self._regressors = regressors_of(model, frame)
        self._leaf = model.encoder.router.leaves(self._keys)

    def count(self, is_counted: Array | bool) -> Array:
        """Count the rows for which a mask is true."""
        return self._sum_by_node(self._leaf, self._counts * is_counted)

    def unseen_levels(self) -> pl.Series:
        """Count the rows with an unknown level of the split's column, or give null if unsure."""
        model = self._model
        rows = np.zeros(model.table.height, np.int64)
        is_unknowable = np.zeros(model.table.height, bool)
        for column in model.encoder.columns:
            if not column.has_levels:
                continue
            splits_on_it = self._splits_on(column.name)
            if column.lists_its_levels:
                values = read(column, self._frame.get_column(column.source))
                is_unseen = ~values.is_in(column.matching(column.levels))
                rows[splits_on_it] = self.count(is_unseen.fill_null(False).to_numpy())[splits_on_it]
            else:
                is_unknowable |= splits_on_it
        return null_where(is_unknowable, rows)

    def newly_missing(self) -> Array:
        """Count the rows that lack a value which a split or an equation always had in training."""
        model = self._model
        rows = np.zeros(model.table.height, np.int64)
        had_no_missing = model.table["missing_rows"].eq_missing(0).to_numpy()
        for column, keys in zip(model.encoder.columns, self._keys, strict=True):
            is_affected = self._splits_on(column.name) & had_no_missing
            rows[is_affected] = self.count(keys == MISSING)[is_affected]
        complete = [index for index, column in model.regressors().items() if not column.missing]
        lacks_regressor = np.isnan(self._regressors[:, complete]).sum(axis=1) > 0
        is_leaf = model.shape.is_leaf
        rows[is_leaf] = self.count(lacks_regressor)[is_leaf]
        return rows

    def held(self) -> Array:
        """Count the rows that an equation holds to its training range."""
        is_held = self._model.leaves.is_held(self._leaf, self._regressors)
        return self.count(is_held).astype(np.int64)

    def mean_losses(self) -> Array:
        """Return the mean validation loss of the rows that have a target."""
        labelled = labelled_in(self._model, self._frame, self._names, strict=False)
        leaf = self._leaf[labelled.is_known]
        loss = self._model.leaves.loss(leaf, labelled.block, np.arange(len(leaf)))
        weighted_loss = labelled.weight * loss
        with np.errstate(invalid="ignore"):
            total_loss = self._sum_by_node(leaf, weighted_loss)
            return np.asarray(total_loss / self._sum_by_node(leaf, labelled.weight))

    def _splits_on(self, name: str) -> Array:
        return self._model.table["feature"].eq_missing(name).to_numpy()

    def _sum_by_node(self, leaf: Array, amounts: Array) -> Array:
        return self._model.shape.sum_up(np.bincount(leaf, amounts, self._model.table.height))
