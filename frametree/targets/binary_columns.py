"""Read a column that should have two values, such as an event or an arm, however it is spelled.

A value's *key* is what its spellings have in common: `Yes`, `YES ` and `yes` have one.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from frametree.runtime.errors import FrametreeError, listing
from frametree.targets.amounts import without_nan
from frametree.targets.labels import label_key, refuse_ticks
from frametree.text.parsing import present_values

_MOST_SPELLINGS = 50


class Keys(NamedTuple):
    """The keys of a column's distinct values."""

    by_value: pl.DataFrame  # each `value`, its `key` or null, and its `rows`
    spellings: dict[str, str]  # by key, the commonest

    def rows_with(self, keys: Iterable[str]) -> int:
        return int(self.by_value.filter(pl.col("key").is_in(list(keys)))["rows"].sum())


def read_keys(values: pl.Series, description: str) -> Keys:
    """Read each distinct value once.

    A word such as `NA` is a value only if the column has no more than one other. `description`
    names the column in an error.
    """
    distinct = without_nan(values).alias("value").value_counts(name="rows")
    distinct = distinct.with_columns(
        text=pl.col("value").cast(pl.String).str.strip_chars().replace("", None)
    )
    counts = distinct.drop_nulls("text").group_by("text").agg(pl.sum("rows")).sort("rows", "text")
    spellings = counts["text"]  # the commonest is last, and so wins in the dictionary below
    if len(spellings) > _MOST_SPELLINGS:
        raise not_two_values(description, spellings.sort().to_list())
    keys = {spelling: label_key(spelling) for spelling in spellings}
    if len(set(keys.values())) > 2:
        is_present = present_values(spellings).is_not_null()
        keys = {spelling: keys[spelling] for spelling in spellings.filter(is_present)}
    distinct_keys = distinct["text"].replace_strict(keys, default=None, return_dtype=pl.String)
    by_value = distinct.select("value", "rows", key=distinct_keys)
    return Keys(by_value, {key: spelling for spelling, key in keys.items()})


def read_spellings(values: pl.Series, description: str) -> dict[str, str]:
    """Return each key's commonest spelling, and refuse a column whose second value is blank."""
    keys = read_keys(values, description)
    spellings = keys.spellings
    words = set(without_missing_words(spellings.values()))
    present = {key: spelling for key, spelling in spellings.items() if spelling in words}
    n_present = keys.rows_with(present)
    if "none" not in spellings:  # which is a likely value, and no blank
        refuse_ticks(description, list(present.values()), n_present, len(values) - n_present)
    return dict(sorted(spellings.items()))


def read_indicator(
    values: pl.Series, meanings: Mapping[str, float], description: str, expected: str
) -> pl.Series:
    """Return each row as the 0 or 1 that its key means, and refuse any other value."""
    by_value, spellings = read_keys(values, description)
    unknown = [spelling for key, spelling in spellings.items() if key not in meanings]
    if strays := without_missing_words(unknown):
        raise FrametreeError(f"{description} holds {listing(strays)}. It must be {expected}.")
    indicators = by_value["key"].replace_strict(meanings, default=None, return_dtype=pl.Float64)
    return values.replace_strict(by_value["value"], indicators, default=None)


def without_missing_words(spellings: Iterable[str]) -> list[str]:
    """Drop the spellings that stand for a missing value, such as `NA`."""
    return present_values(pl.Series(list(spellings), dtype=pl.String)).drop_nulls().to_list()


def null_where_missing(values: pl.Series, other: pl.Series) -> pl.Series:
    """Return the values, with null wherever they or the other column are missing."""
    return without_nan(values).set(other.is_null(), None)


def not_two_values(description: str, values: list[str]) -> FrametreeError:
    return FrametreeError(
        f"{description} must have two values, and has {len(values):,}: {listing(values)}. Keep the "
        "rows of two, or merge the others."
    )
