"""New data beside the training data, node by node."""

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
    with open_labelled(model, data, model.inputs(), needs_target=False) as (source, names):
        frame = source.collect(names)
    count = model.header.options["count"]
    counts = read_counts(frame, count) if count in names else np.ones(frame.height)
    if not counts.any():
        raise FrametreeError("There are no rows to compare with the training data.")
    keys, regressors = model.encoder.keys(frame), regressors_of(model, frame)
    leaf = model.encoder.router.leaves(keys)

    def by_node(leaf: Array, amounts: Array) -> Array:
        return model.shape.sum_up(np.bincount(leaf, amounts, model.table.height))

    def totals(are: Array | bool) -> Array:
        return by_node(leaf, counts * are)

    unseen, newly_missing = np.zeros((2, model.table.height), np.int64)
    saw_none = model.table["missing_rows"].eq_missing(0).to_numpy()
    for column, own_keys in zip(model.encoder.columns, keys, strict=True):
        at = model.table["feature"].eq_missing(column.name).to_numpy()
        newly_missing[at & saw_none] = totals(own_keys == MISSING)[at & saw_none]
        if column.has_levels and not column.lists_its_levels:
            unseen[at] = -1
        elif column.has_levels:
            values = read(column, frame.get_column(column.source))
            is_new = ~values.is_in(column.matching(column.levels))
            unseen[at] = totals(is_new.fill_null(False).to_numpy())[at]
    complete = [j for j, column in model.regressors().items() if not column.missing]
    is_leaf = model.shape.is_leaf
    newly_missing[is_leaf] = totals(np.isnan(regressors[:, complete]).sum(axis=1) > 0)[is_leaf]

    rows, error = totals(True), np.full(len(unseen), np.nan)
    train_error = training_errors(model)
    if not model.target_type.has_comparable_loss:
        train_error[:] = np.nan
    elif model.header.target.name in names:
        known = labelled_in(model, frame, names, strict=False)
        reached = leaf[known.is_known]
        losses = known.weight * model.leaves.loss(reached, known.block, np.arange(len(reached)))
        with np.errstate(invalid="ignore"):
            error = by_node(reached, losses) / by_node(reached, known.weight)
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
        unseen_levels=null_where(unseen < 0, unseen),
        newly_missing=newly_missing,
        held=totals(model.leaves.is_held(leaf, regressors)).astype(np.int64),
    )


def training_errors(model: Model) -> Array:
    """By node, the mean validation loss in its leaves, with no class weights."""
    error = np.where(model.shape.is_leaf, model.leaves.training_losses(model.table), 0)
    with np.errstate(invalid="ignore"):
        return np.asarray(model.shape.sum_up(error) / model.figures.sample_weights(model.table))
