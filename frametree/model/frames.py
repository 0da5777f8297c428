"""Run a function of polars frames on any data, and answer in the frame library that it came in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from frametree.features.feature import Feature, col
from frametree.features.reading import accepts, read
from frametree.runtime.errors import FrametreeError
from frametree.sources.inputs import Data, open_source
from frametree.sources.scanning import scan_adding
from frametree.sources.source import Source

# The form of a result. A LazyFrame keeps its columns beside it, except for "frame alone", whose
# columns would bear the same names.
Answer = Literal["series", "frame", "frame alone"]
Compute = Callable[[pl.DataFrame], pl.DataFrame]
_SAMPLE_ROWS = 1000  # of a LazyFrame, read at once where a column's type looks wrong


def answer(
    data: Data,
    columns: Sequence[Feature],
    compute: Compute,
    shape: Answer,
    categories: Sequence[str] = (),
) -> Any:
    """Compute a result from these columns of the data, in the data's own frame library.

    `categories` are the levels that a categorical result is to declare in pandas.
    """
    as_series = shape == "series"
    with open_source(data, columns) as source:
        if source.flavour == "lazy":
            return _add_lazily(source, columns, compute, keep=shape != "frame alone")
        result = compute(source.collect([column.source for column in columns]))
    if source.flavour == "polars":
        return result.to_series() if as_series else result
    if source.flavour == "arrow":
        table = result.to_arrow(compat_level=pl.CompatLevel.oldest())
        return table.column(0).combine_chunks() if as_series else table
    frame = result.to_pandas(date_as_object=True).set_axis(source.pandas_index)
    if categories:
        return frame.iloc[:, 0].cat.set_categories(categories)
    return frame.iloc[:, 0] if as_series else frame


def _add_lazily(
    source: Source, columns: Sequence[Feature], compute: Compute, keep: bool
) -> pl.LazyFrame:
    """Return a query that computes the result by batch, beside the data's columns if `keep`."""
    source.require(column.source for column in columns)
    if source.stream is not None:
        rows = source.collect(source.stored_schema.names())
        source = replace(source, frame=rows, stream=None)
    frame = source.frame.lazy()
    schema = source.schema()
    for column in columns:
        if not accepts(column, schema[column.source]):  # refuse now, unless it is all missing
            for sample in source.head([column.source], _SAMPLE_ROWS):
                read(column, sample.get_column(column.source))
    added = compute(pl.DataFrame(schema=schema)).schema
    check_nothing_overwritten(added if keep else (), source.stored_schema)
    inputs = [column.source for column in columns]
    names = source.stored_names(inputs) or schema.names()[:1]

    def compute_stored(stored: pl.DataFrame) -> pl.DataFrame:
        return compute(source.prepared(stored, inputs))

    if source.files:
        return scan_adding(source, names, compute_stored, added, keep)

    def run(batch: pl.Series) -> pl.Series:
        stored = pl.DataFrame(dict(zip(names, batch.struct.unnest(), strict=True)))
        return compute_stored(stored).to_struct()

    packed = pl.struct(col(name).alias(str(index)) for index, name in enumerate(names))
    result = packed.map_batches(run, pl.Struct(added), is_elementwise=True)
    unused_name = "_" * (1 + max(len(name) for name in [*schema, *added]))
    result = result.alias(unused_name)
    frame = frame.with_columns(result) if keep else frame.select(result)
    return frame.unnest(unused_name)


def check_nothing_overwritten(added: Iterable[str], present: Iterable[str]) -> None:
    for name in set(added) & set(present):
        raise FrametreeError(
            f"The data already has a column {name!r}, which would be overwritten. "
            "Rename or drop it."
        )
