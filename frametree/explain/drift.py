"""New data beside the training data, node by node."""

import numpy as np
import polars as pl

from frametree.compiled import Array
from frametree.encode.batch import Block, read_weights
from frametree.encode.keys import MISSING
from frametree.encode.target import without_nan
from frametree.errors import FrametreeError
from frametree.features.feature import Feature
from frametree.features.reading import read
from frametree.model.model import Model
from frametree.model.predict import regressors_of
from frametree.sources.inputs import Data, open_source


def drift(model: Model, data: Data) -> pl.DataFrame:
    target, inputs = model.header.target, model.inputs()
    weight_name = model.header.options["weight"]
    optional = [target, *([Feature(weight_name, "number")] if weight_name else [])]
    source = open_source(data, inputs + optional)
    given = [column.name for column in optional if column.name in source.schema()]
    frame = source.collect([column.source for column in inputs] + given)
    if frame.is_empty():
        raise FrametreeError("There are no rows to compare with the training data.")
    keys, regressors = model.encoder.keys(frame), regressors_of(model, frame)
    leaf = model.encoder.router.leaves(keys)

    def totals(amounts: Array | None) -> Array:
        return model.shape.sum_up(np.bincount(leaf, amounts, model.table.height))

    unseen, newly_missing = np.zeros((2, model.table.height), np.int64)
    saw_none = model.table["missing_rows"].eq_missing(0).to_numpy()
    for column, own_keys in zip(model.encoder.columns, keys, strict=True):
        at = model.table["feature"].eq_missing(column.name).to_numpy()
        newly_missing[at & saw_none] = totals(own_keys == MISSING)[at & saw_none]
        if column.has_levels:
            is_new = ~read(column, frame.get_column(column.source)).is_in(
                column.matching(column.levels)
            )
            unseen[at] = totals(is_new.fill_null(False).to_numpy())[at]
    complete = [j for j, column in model.regressors().items() if not column.missing]
    is_leaf = model.shape.is_leaf
    newly_missing[is_leaf] = totals(np.isnan(regressors[:, complete]).sum(axis=1) > 0)[is_leaf]

    rows, error = totals(None), np.full(len(unseen), np.nan)
    train_error = training_errors(model)
    if target.name in given:
        labels = without_nan(frame.get_column(target.name))
        known = labels.is_not_null().to_numpy()
        weight = read_weights(frame, weight_name if weight_name in given else None, known)
        weight[~known] = 0
        block = Block(
            keys, model.leaves.targets(target.name, labels), weight, np.empty(0), regressors
        )
        with np.errstate(invalid="ignore"):
            losses = np.where(
                known, weight * model.leaves.row_errors(leaf, block, np.arange(len(leaf))), 0
            )
            error = totals(losses) / totals(weight)
        if weight_name and weight_name not in given:  # the tree holds no unweighted error
            train_error[:] = np.nan
    return model.table.select(
        "node",
        "feature",
        train_rows="rows",
        rows=rows.astype(np.int64),
        train_share=pl.col("rows") / pl.col("rows").first(),
        share=rows / rows[0],
        train_error=pl.Series(train_error, nan_to_null=True),
        error=pl.Series(error, nan_to_null=True),
        unseen_levels=unseen,
        newly_missing=newly_missing,
    )


def training_errors(model: Model) -> Array:
    """By node, the mean error in its leaves: the share wrong, or the criterion's loss.

    Rows count by their own weights, and not by their class's.
    """
    error, weight = model.leaves.training_errors(model.array("error"), model.array("weight"))
    return np.asarray(model.shape.sum_up(np.maximum(error, 0) * model.shape.is_leaf) / weight)
