"""New data beside the training data, node by node."""

import numpy as np
import polars as pl

from frametree.compiled import Array
from frametree.criteria import criterion_for
from frametree.data.batch import Block
from frametree.data.columns import read
from frametree.data.inputs import Data, open_source
from frametree.data.keys import MISSING
from frametree.data.target import without_nan
from frametree.errors import FrametreeError
from frametree.model.labelled import target_codes
from frametree.model.leaves import Shares
from frametree.model.model import Model
from frametree.model.predict import regressors_of


def drift(model: Model, data: Data) -> pl.DataFrame:
    target, inputs = model.header.target, model.inputs()
    source = open_source(data, [*inputs, target])
    has_target = target.name in source.schema()
    frame = source.collect([column.name for column in inputs + [target] * has_target])
    if frame.is_empty():
        raise FrametreeError("There are no rows to compare with the training data.")
    keys, regressors = model.reader.keys(frame), regressors_of(model, frame)
    leaf = model.reader.router.leaves(keys)

    def totals(amounts: Array | None) -> Array:
        return model.shape.sum_up(np.bincount(leaf, amounts, model.table.height))

    unseen, newly_missing = np.zeros((2, model.table.height), np.int64)
    saw_none = model.table["missing_rows"].eq_missing(0).to_numpy()
    for column, own_keys in zip(model.reader.columns, keys, strict=True):
        at = model.table["feature"].eq_missing(column.name).to_numpy()
        newly_missing[at & saw_none] = totals(own_keys == MISSING)[at & saw_none]
        if column.has_levels:
            is_new = ~read(column, frame.get_column(column.name)).is_in(column.levels)
            unseen[at] = totals(is_new.fill_null(False).to_numpy())[at]
    complete = [j for j, column in model.regressors().items() if not column.missing]
    is_leaf = model.shape.is_leaf
    newly_missing[is_leaf] = totals(np.isnan(regressors[:, complete]).sum(axis=1) > 0)[is_leaf]

    rows, error = totals(None), np.full(len(unseen), np.nan)
    if has_target:
        labels = without_nan(frame.get_column(target.name))
        known = labels.is_not_null().to_numpy()
        block = Block(keys, target_codes(model, labels), known, np.empty(0), regressors)
        with np.errstate(invalid="ignore"):
            error = totals(np.where(known, _row_errors(model, block, leaf), 0)) / totals(known)
    return model.table.select(
        "node",
        "feature",
        train_rows="rows",
        rows=rows.astype(np.int64),
        train_share=pl.col("rows") / pl.col("rows").first(),
        share=rows / rows[0],
        train_error=training_errors(model),
        error=pl.Series(error, nan_to_null=True),
        unseen_levels=unseen,
        newly_missing=newly_missing,
    )


def training_errors(model: Model) -> Array:
    """By node, the mean error in its leaves: the share wrong, or the criterion's loss."""
    error, weight = model.array("error"), model.array("weight")
    if isinstance(model.leaves, Shares):
        error = weight - model.matrix("class_weights")[np.arange(len(weight)), model.leaves.label]
    return np.asarray(model.shape.sum_up(np.maximum(error, 0) * model.shape.is_leaf) / weight)


def _row_errors(model: Model, block: Block, leaf: Array) -> Array:
    if isinstance(model.leaves, Shares):
        return np.asarray(model.leaves.label[leaf] != block.target)
    criterion = criterion_for(model.header.criterion, model.header.leaf)
    return criterion.loss(model.leaves, leaf, block, np.arange(len(leaf)))
