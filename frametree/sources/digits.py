"""Digits held as text, which may be codes and not amounts."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from frametree.sources.source import Source

_FEWEST_CODES = 3  # a cut parts two values as well as their levels would
_MOST_CODES = 100_000


def with_codes(source: Source, names: Sequence[str], needed: Sequence[str]) -> Source:
    """Note which of these parsed columns may be codes. `needed` are all that the fit reads.

    They have leading zeros, or they are text in a table whose other numbers are typed, which no
    loader would have left so. Their values must also be whole, and recur.
    """
    has_typed_numbers = any(dtype.is_numeric() for dtype in source.stored_schema.values())
    is_meant_as_text = has_typed_numbers and not source.is_from_text_file
    distinct = {
        name: pl.Series(dtype=parser.dtype)
        for name in names
        if (parser := source.parsers.get(name)) and parser.dtype.is_numeric()
        if source.surveys[name].has_leading_zero or (is_meant_as_text and parser.is_plain)
    }
    if not distinct:
        return source
    rows = dict.fromkeys(distinct, 0)

    def look(frame: pl.DataFrame) -> bool:
        for name in list(distinct):
            values = frame.get_column(name).alias("").drop_nulls()
            rows[name] += len(values)
            distinct[name] = pl.concat([distinct[name], values.unique()]).unique()
            if len(distinct[name]) > _MOST_CODES or (distinct[name] % 1 != 0).any():
                del distinct[name]
        return bool(distinct)

    source = source.previewed(list(distinct), needed, look)
    codes = {
        name: _padded_length(source, name)
        for name, values in distinct.items()
        if _FEWEST_CODES <= len(values) <= rows[name] / 2
    }
    return replace(source, codes=source.codes | codes)


def _padded_length(source: Source, name: str) -> int:
    survey = source.surveys[name]
    return min(survey.lengths) if survey.has_leading_zero else 0
