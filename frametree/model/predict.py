"""Predictions for a polars frame, by the compiled walk."""

import functools
from collections.abc import Callable

import numpy as np
import polars as pl

from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers

_ROWS_PER_BATCH = 30_000


def in_batches(compute: Callable[[pl.DataFrame], Array], frame: pl.DataFrame) -> Array:
    """Apply a function to a frame: a large one in slices, on several threads."""
    if frame.height <= _ROWS_PER_BATCH:
        return compute(frame)
    with Workers() as workers:
        return np.concatenate(workers.map(compute, frame.iter_slices(_ROWS_PER_BATCH)))


def _walk(model: Model, frame: pl.DataFrame) -> Array:
    return model.encoder.router.leaves(model.encoder.keys(frame))


def leaf_ids(model: Model, frame: pl.DataFrame) -> Array:
    """Return the node number of each row's leaf."""
    return in_batches(functools.partial(_walk, model), frame).astype(np.int64)


def regressors_of(model: Model, frame: pl.DataFrame, inner: bool = False) -> Array:
    """Return the regressors' matrix. Only those that a leaf uses are read; with `inner`, a node."""
    return model.leaves.regressor_values(frame, list(model.regressors(inner)))


def predictions(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    predicted = _at_leaves(model.leaves.predict, model, frame)
    return model.target_type.as_series(predicted).to_frame("prediction")


def leaves(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({"leaf": leaf_ids(model, frame)})


def probabilities(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    names = model.target_type.class_names()
    return pl.DataFrame(_at_leaves(model.leaves.outputs, model, frame), names, orient="row")


def _at_leaves(
    compute: Callable[[Array, Array, Array], Array], model: Model, frame: pl.DataFrame
) -> Array:
    """Route the rows, and call a method of `Leaves` on their leaves and regressors."""

    def of_batch(batch: pl.DataFrame) -> Array:
        rows = np.arange(batch.height if model.header.regressors else 0)
        return compute(_walk(model, batch), regressors_of(model, batch), rows)

    return in_batches(of_batch, frame)
