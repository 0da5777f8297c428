"""Turn one column of a batch into keys, and find whether its values are whole."""

import numpy as np
import polars as pl

from frametree.features.feature import NANOSECONDS, Feature, tick_nanoseconds
from frametree.features.keys import MISSING, float_keys, integer_keys, key_floats, level_keys
from frametree.features.labels import as_labels
from frametree.runtime.compiled import Array, kernel

WholeSpan = tuple[float, float] | None
_WIDE_NUMBERS = pl.Int128, pl.UInt128, pl.Decimal
_FEW_LABELS = 100
_FIRST_ROWS = 50  # a look at these settles most columns that are not whole


def write_keys(column: Feature, values: pl.Series, keys: Array) -> pl.Series | None:
    """Write a column's keys into `keys`, and return its vocabulary if it needs one.

    A vocabulary is the sorted distinct values, which the keys then index. Categories have one, as
    do integers that are too large for a key.
    """
    if values.dtype.is_float() or values.dtype == pl.Null:
        float_keys(values.cast(pl.Float64).to_numpy(), keys)
        return None
    if values.dtype in (pl.Categorical, pl.Boolean):
        return _write_categorical_keys(values, keys)
    if column.kind == "category":
        labels = as_labels(values)
        levels = labels.drop_nulls().unique().sort()
        keys[:] = level_keys(labels, pl.Enum(levels))
        return levels
    integers = _physical(values)
    least, greatest = integers.min(), integers.max()
    if not isinstance(least, int) or not isinstance(greatest, int):
        keys[:] = MISSING
    elif least >= -MISSING and greatest < MISSING:
        keys[:] = integer_keys(integers)
    else:
        keys[:] = integer_keys(integers.rank("dense") - 1)
        return integers.drop_nulls().unique().sort()
    return None


def _write_categorical_keys(values: pl.Series, keys: Array) -> pl.Series:
    """Write the keys of a Categorical or of Booleans, and return the levels.

    Their codes spare hashing every row.
    """
    physical = values.to_physical().cast(pl.UInt32)
    missing_code = int(physical.max() or 0) + 1  # type: ignore[arg-type]
    codes = (physical.fill_null(missing_code) if values.has_nulls() else physical).to_numpy()
    codes.flags.writeable = False  # as a view of polars' is, so that the kernels compile once
    example_row = np.full(missing_code + 1, -1)
    _find_example_rows(codes, example_row)
    used_codes = np.flatnonzero(example_row[:missing_code] >= 0)
    labels = as_labels(values[example_row[used_codes]])
    order = _sorting_order(labels)
    key_of_code = np.full(missing_code + 1, MISSING)
    key_of_code[used_codes[order]] = np.arange(len(used_codes))
    _look_up(codes, key_of_code, keys)
    return labels[order]


@kernel
def _find_example_rows(codes: Array, example_row: Array) -> None:
    for row in range(len(codes)):
        example_row[codes[row]] = row


@kernel
def _look_up(codes: Array, key_of_code: Array, keys: Array) -> None:
    for row in range(len(codes)):
        keys[row] = key_of_code[codes[row]]


def _sorting_order(labels: pl.Series) -> Array:
    """Python sorts text as polars does, and a few labels in less time than a call of polars."""
    if len(labels) > _FEW_LABELS:
        return labels.arg_sort().to_numpy()
    return np.argsort(np.array(labels.to_list(), object))


def whole_span(dtype: pl.DataType, keys: Array, vocabulary: pl.Series | None = None) -> WholeSpan:
    """Return the least and greatest values, if all are whole numbers or, for datetimes, whole days.

    `keys` are those that `write_keys` gave with this vocabulary, or only the distinct ones.
    """
    is_naive_datetime = isinstance(dtype, pl.Datetime) and not dtype.time_zone
    is_plain_number = dtype.is_numeric() and not isinstance(dtype, _WIDE_NUMBERS)
    if not (is_plain_number or is_naive_datetime):
        return None
    if vocabulary is not None:
        keys = vocabulary.to_numpy()
    if not _are_whole(dtype, keys[:_FIRST_ROWS]):
        return None
    present = keys if vocabulary is not None else keys[keys != MISSING]
    if not len(present):
        return np.inf, -np.inf
    if len(keys) > _FIRST_ROWS and not _are_whole(dtype, present):
        return None
    ends = np.array([present.min(), present.max()])
    low, high = (key_floats(ends) if dtype.is_float() else ends).tolist()
    return float(low), float(high)


def _are_whole(dtype: pl.DataType, keys: Array) -> bool:
    if dtype.is_float():
        numbers = key_floats(keys)  # with NaN for a missing value
        return not (np.floor(numbers) < numbers).any()
    if isinstance(dtype, pl.Datetime):
        day = NANOSECONDS["day"] // tick_nanoseconds(dtype)
        return not (keys[keys != MISSING] % day).any()
    return True


def _physical(values: pl.Series) -> pl.Series:
    """Return the underlying numbers. `to_physical` is slow, even where it changes nothing."""
    return values if values.dtype.is_integer() or values.dtype.is_float() else values.to_physical()
