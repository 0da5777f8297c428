"""Predictions for a polars frame, by the compiled walk."""

import numpy as np
import polars as pl

from frametree.encode.batch import regressor_matrix
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers

_ROWS_PER_BATCH = 30_000


def leaf_ids(model: Model, frame: pl.DataFrame) -> Array:
    encoder = model.encoder

    def walk(start: int) -> Array:
        return encoder.router.leaves(encoder.keys(frame.slice(start, _ROWS_PER_BATCH)))

    if frame.height <= _ROWS_PER_BATCH:
        return walk(0).astype(np.int64)
    with Workers() as workers:
        parts = workers.map(walk, range(0, frame.height, _ROWS_PER_BATCH))
    return np.concatenate(parts, dtype=np.int64)


def regressors_of(model: Model, frame: pl.DataFrame, inner: bool = False) -> Array:
    used = model.regressors(inner)
    matrix = np.zeros((frame.height, len(model.header.regressors)))
    columns = [(column, frame.get_column(column.source)) for column in used.values()]
    matrix[:, list(used)] = regressor_matrix(columns, frame.height)
    return matrix


def predictions(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    rows = np.arange(frame.height if model.header.regressors else 0)
    found = model.leaves.predict(leaf_ids(model, frame), regressors_of(model, frame), rows)
    return model.leaves.as_series(found).to_frame("prediction")


def leaves(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({"leaf": leaf_ids(model, frame)})


def probabilities(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    by_name, leaf = model.leaves.probabilities_by_name(), leaf_ids(model, frame)
    return pl.DataFrame({name: by_node[leaf] for name, by_node in by_name.items()})
