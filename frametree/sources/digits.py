"""Find the columns of digits, held as text, that may be codes and not amounts."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from frametree.sources.source import Source

_FEWEST_CODES = 3  # a cut separates two values as well as their levels would
_MOST_CODES = 100_000  # bounds the distinct values that are kept while counting


def with_codes(source: Source, names: Sequence[str], needed: Sequence[str]) -> Source:
    """Return the source with those of these parsed columns that may be codes in its `codes`.

    Such a column has leading zeros, or is text in a table whose other numbers are typed, which no
    loader would have left so. Its values must also be whole, and recur. `needed` lists all the
    columns that the fit reads.
    """
    has_typed_numbers = any(dtype.is_numeric() for dtype in source.stored_schema.values())
    is_meant_as_text = has_typed_numbers and not source.is_from_text_file
    distinct: dict[str, pl.Series] = {}
    for name in names:
        parser = source.parsers.get(name)
        if not (parser and parser.dtype.is_numeric()):
            continue
        if source.surveys[name].has_leading_zero or (is_meant_as_text and parser.is_plain):
            distinct[name] = pl.Series(dtype=parser.dtype)
    if not distinct:
        return source
    rows = dict.fromkeys(distinct, 0)

    def count_distinct(frame: pl.DataFrame) -> bool:
        """Add a batch, and tell whether any column may still hold codes."""
        for name in list(distinct):
            values = frame.get_column(name).alias("").drop_nulls()
            rows[name] += len(values)
            distinct[name] = pl.concat([distinct[name], values.unique()]).unique()
            if len(distinct[name]) > _MOST_CODES or (distinct[name] % 1 != 0).any():
                del distinct[name]
        return bool(distinct)

    source = source.previewed(list(distinct), needed, count_distinct)
    codes = {
        name: _padded_length(source, name)
        for name, values in distinct.items()
        if _FEWEST_CODES <= len(values) <= rows[name] / 2
    }
    return replace(source, codes=source.codes | codes)


def _padded_length(source: Source, name: str) -> int:
    """Return the length to which leading zeros pad a column's codes, or 0 if they have none."""
    survey = source.surveys[name]
    return min(survey.lengths) if survey.has_leading_zero else 0
