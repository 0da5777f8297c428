"""Convert what `predict` accepts for a column into a type that a fit takes for the same kind."""

from dataclasses import replace

import polars as pl

from frametree.features.feature import NANOSECONDS, Feature, kind_of
from frametree.features.labels import label_type_of
from frametree.features.reading import read, wrong_kind
from frametree.text.levels import merge_spellings


def as_trained_levels(column: Feature, values: pl.Series) -> tuple[Feature, pl.Series]:
    """Return the column with any new spellings, and its values as the levels that the tree shows.

    They are a categorical, whose levels a fit takes as they are.
    """
    read(column, values.unique())  # which refuses values of another kind
    if values.dtype.is_float():
        values = values.fill_nan(None)
    text = values.cast(pl.String).alias("")
    counts = text.value_counts()
    spellings = counts[""]
    matcher, shown = merge_spellings(
        column.matcher, spellings, counts["count"].to_numpy, column.levels
    )
    levels = text.replace_strict(spellings, shown, return_dtype=pl.String)
    return replace(column, matcher=matcher), levels.cast(pl.Categorical)


def in_trained_kind(column: Feature, values: pl.Series, label_dtype: pl.DataType) -> pl.Series:
    """Return the values of any column but a category of text, in the kind that training had."""
    if _has_trained_kind(column, values.dtype, label_dtype):
        return values
    parsed = read(column, values)
    if column.kind == "ordered":
        level_by_key = {key: level for level in column.levels for key in column.matching([level])}
        if not set(parsed.drop_nulls().unique()) <= set(level_by_key):
            raise wrong_kind(column, values.dtype)
        levels = parsed.replace_strict(level_by_key, return_dtype=pl.String)
        return levels.cast(pl.Enum(column.levels))
    if column.has_levels:
        return parsed.cast(pl.Categorical)
    return _as_times(column, parsed) if column.is_temporal else parsed


def _has_trained_kind(column: Feature, dtype: pl.DataType, label_dtype: pl.DataType) -> bool:
    if kind_of(dtype) != column.kind or (dtype == pl.Date) != column.dates:
        return False
    if column.has_levels and label_type_of(label_dtype) != column.label_type:
        return False
    return not isinstance(dtype, pl.Enum) or set(column.levels) <= set(dtype.categories)


def _as_times(column: Feature, nanoseconds: pl.Series) -> pl.Series:
    if column.dates:
        return (nanoseconds // NANOSECONDS["day"]).cast(pl.Int32).cast(pl.Date)
    if column.kind == "time":
        return nanoseconds.cast(pl.Int64).cast(pl.Time)
    microseconds = (nanoseconds // NANOSECONDS["us"]).cast(pl.Int64)
    if column.kind == "duration":
        return microseconds.cast(pl.Duration("us"))
    return microseconds.cast(pl.Datetime("us", "UTC" if column.kind == "instant" else None))
