"""Convert between arrays and the node table's columns, and check the columns as they are read."""

import numpy as np
import polars as pl
import pyarrow as pa

from frametree.runtime.compiled import Array


def require(holds: object, column: str, problem: str) -> None:
    """Raise ValueError, naming the column and its problem, unless the condition holds."""
    if not holds:
        raise ValueError(f"column {column!r} {problem}")


def null_where(is_null: Array, values: Array) -> pl.Series:
    """Return the values as a series, with nulls where the mask is set."""
    return pl.Series(pa.array(values, mask=is_null))


def as_lists(values: pl.Series, lengths: Array, null: Array | None = None) -> pl.Series:
    """Cut the values into consecutive lists of these lengths. `null` marks the null lists."""
    offsets = pa.array(np.append(0, lengths.cumsum()))
    mask = None if null is None else pa.array(null)
    return pl.Series(pa.LargeListArray.from_arrays(offsets, values.rechunk().to_arrow(), mask=mask))


def rows_as_lists(matrix: Array) -> pl.Series:
    """Return a series that holds each row of a matrix as a list."""
    return as_lists(pl.Series(matrix.ravel()), np.full(len(matrix), matrix.shape[1]))


def flattened(lists: pl.Series) -> pa.Array:
    """Return the items of all the lists, in turn."""
    return lists.rechunk().to_arrow().flatten()


def numbers_of(table: pl.DataFrame, name: str) -> Array:
    """Return a column as an array, and require finite numbers."""
    is_finite = table[name].dtype.is_numeric() and np.isfinite(table[name].to_numpy()).all()
    require(is_finite, name, "is not all finite numbers")
    return table[name].to_numpy(writable=True)


def matrix_of(table: pl.DataFrame, name: str, width: int, field: str | None = None) -> Array:
    """Return a column of lists, or one field of their items, as a matrix with a row per node."""
    is_full = table[name].list.len().eq_missing(width).all()
    require(is_full, name, f"does not hold {width} values for each node")
    items = flattened(table[name])
    matrix = np.array(items.field(field) if field else items, np.float64)
    require(np.isfinite(matrix).all(), name, "is not all finite")
    return matrix.reshape(table.height, width)
