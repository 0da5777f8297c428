"""Predictions for a polars frame, by the compiled walk."""

import numpy as np
import polars as pl

from frametree.compiled import Array
from frametree.data.batch import regressor_matrix
from frametree.errors import FrametreeError
from frametree.model.leaves import Shares
from frametree.model.model import Model
from frametree.workers import Workers

_ROWS_PER_BATCH = 30_000


def leaf_ids(model: Model, frame: pl.DataFrame) -> Array:
    reader = model.reader

    def walk(start: int) -> Array:
        return reader.router.leaves(reader.keys(frame.slice(start, _ROWS_PER_BATCH)))

    if frame.height <= _ROWS_PER_BATCH:
        return walk(0).astype(np.int64)
    with Workers() as workers:
        parts = workers.map(walk, range(0, frame.height, _ROWS_PER_BATCH))
    return np.concatenate(parts, dtype=np.int64)


def regressors_of(model: Model, frame: pl.DataFrame, inner: bool = False) -> Array:
    used = model.regressors(inner)
    matrix = np.zeros((frame.height, len(model.header.regressors)))
    columns = [(column, frame.get_column(column.name)) for column in used.values()]
    matrix[:, list(used)] = regressor_matrix(columns, frame.height)
    return matrix


def estimates(model: Model, frame: pl.DataFrame) -> Array:
    """Values, or for classification the classes' positions."""
    rows = np.arange(frame.height if model.header.regressors else 0)
    return model.leaves.predict(leaf_ids(model, frame), regressors_of(model, frame), rows)


def predictions(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    found = estimates(model, frame)
    values = model.classes.gather(found) if model.header.classes else pl.Series(found)
    return values.to_frame("prediction")


def leaves(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({"leaf": leaf_ids(model, frame)})


def probabilities(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    shares = shares_of(model).probabilities.T[:, leaf_ids(model, frame)]
    return pl.DataFrame(dict(zip(class_names(model), shares, strict=True)))


def shares_of(model: Model) -> Shares:
    if not isinstance(model.leaves, Shares):
        raise FrametreeError(
            f"This is a regression tree for {model.header.target.name!r}, so it has no class "
            'probabilities. Use predict, or fit with task="classification".'
        )
    return model.leaves


def class_names(model: Model) -> list[str]:
    return [str(label) for label in model.classes]
