"""Read a column of targets, weights or exposures."""

import numpy as np
import polars as pl

from frametree.features.feature import Feature
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.text.parsing import by_distinct


def without_nan(values: pl.Series) -> pl.Series:
    """Return the values with null in place of NaN, and with no name."""
    values = values.alias("")
    has_nan = values.dtype.is_float() and np.isnan(values.to_numpy()).any()
    return values.fill_nan(None) if has_nan else values


def as_numbers(name: str, values: pl.Series) -> Array:
    """Return a regression target as floats, and refuse other types and infinite values."""
    if not (values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)):
        raise FrametreeError(
            f"The target {name!r} is {values.dtype}, and regression needs numbers. "
            'Convert it, or fit with task="classification".'
        )
    numbers = values.cast(pl.Float64).to_numpy(writable=True)
    if np.isinf(numbers).any():
        raise FrametreeError(
            f"The target {name!r} holds an infinite value. Drop those rows or make them null."
        )
    return numbers


def known_labels(target: Feature, values: pl.Series) -> pl.Series:
    """Return the target with null wherever it is missing, as NaN or as blank text."""
    if values.dtype != pl.String or not (target.has_text_levels and target.matcher.trims):
        return without_nan(values)
    is_missing = by_distinct(values, target.matcher.keys).is_null()
    return values.alias("").set(is_missing, None)


def check_amounts(role: str, name: str, dtype: pl.DataType) -> None:
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise FrametreeError(f"The {role} column {name!r} is {dtype}, not numbers.")


def read_weights(
    frame: pl.DataFrame, name: str | None, has_target: Array, role: str = "weight"
) -> Array:
    """Return a column of weights or exposures, or ones. Only rows with a target are checked."""
    if name is None:
        return np.ones(frame.height)
    values = frame.get_column(name).alias("")
    check_amounts(role, name, values.dtype)
    weight = values.cast(pl.Float64).to_numpy(writable=True)
    is_invalid = has_target & ~(np.isfinite(weight) & (weight >= 0))
    if is_invalid.any():
        value = weight[is_invalid][0]
        raise FrametreeError(
            f"The {role} column {name!r} holds {'a null' if np.isnan(value) else value}. "
            "It must be finite and not negative; 0 drops a row."
        )
    return weight
