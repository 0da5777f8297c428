"""Tell a column's values apart while its rows stream by, and put them in order at the end."""

import numpy as np
import polars as pl

from frametree.features.periods import period_numbers
from frametree.runtime.compiled import Array
from frametree.sources.source import Source
from frametree.sources.text_columns import for_a_fit


def comparable(values: pl.Series) -> pl.Series:
    """Return values in a form in which those that are the same are equal, in any batch."""
    if values.dtype.is_float():
        return values.fill_nan(None)
    return values.cast(pl.String) if values.dtype == pl.Categorical else values


def keys_of(table: pl.DataFrame) -> Array:
    """Return a hash of each row. It holds only within this process."""
    return table.hash_rows().to_numpy().view(np.int64)


def as_typed(distinct: pl.Series) -> pl.Series:
    """Read text as a fit would, so that a file's numbers and dates are what a frame's are."""
    source = for_a_fit(Source("polars", distinct.to_frame("values")), ["values"])
    if "values" in source.unreadable or "values" not in source.parsers:
        return distinct
    if source.surveys["values"].has_leading_zero and source.schema()["values"].is_integer():
        return distinct  # codes, such as 01251
    return source.collect(["values"]).to_series().alias(distinct.name)


def sort_key(values: pl.Series) -> pl.Series:
    """Return what values sort by: themselves, or the order in time of weeks and quarters."""
    if values.dtype != pl.String:
        return values
    levels = values.drop_nulls().unique()
    numbers = period_numbers(levels)
    return values if numbers is None else values.replace_strict(levels, pl.Series(numbers))
