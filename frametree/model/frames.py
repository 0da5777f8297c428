"""Run a function of polars frames on any data, and answer in the kind of frame that came in."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import polars as pl

from frametree.errors import FrametreeError
from frametree.features.feature import Feature, col
from frametree.features.reading import accepts, read
from frametree.sources.inputs import Data, open_source
from frametree.sources.source import Source, reading

# A LazyFrame keeps its own columns beside the answer, unless they would bear the same names.
Answer = Literal["series", "frame", "frame alone"]
Compute = Callable[[pl.DataFrame], pl.DataFrame]


def collect(data: Data, columns: Sequence[Feature]) -> pl.DataFrame:
    return open_source(data, columns).collect([column.source for column in columns])


def answer(
    data: Data,
    columns: Sequence[Feature],
    compute: Compute,
    shape: Answer,
    categories: Sequence[str] = (),
) -> Any:
    source, as_series = open_source(data, columns), shape == "series"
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
    source.require(column.source for column in columns)
    if keep and not source.text:  # they would come out as nulls
        source.require(source.unreadable)
    frame, schema = source.frame.lazy(), source.schema()
    for column in columns:
        if not accepts(column, schema[column.source]):  # refuse now, unless it is all missing
            with reading():
                sample = frame.select(col(column.source).drop_nulls().unique().head(2)).collect()
            read(column, sample.to_series())
    added = compute(pl.DataFrame(schema=schema)).schema
    for name in added.keys() & schema.keys() if keep else ():
        raise FrametreeError(
            f"The data already has a column {name!r}, which would be overwritten. "
            "Rename or drop it."
        )
    names = [column.source for column in columns] or schema.names()[:1]

    def run(batch: pl.Series) -> pl.Series:
        return compute(
            pl.DataFrame(dict(zip(names, batch.struct.unnest(), strict=True)))
        ).to_struct()

    inputs = pl.struct(col(name).alias(str(index)) for index, name in enumerate(names))
    result = inputs.map_batches(run, pl.Struct(added), is_elementwise=True)
    spare = "_" * (1 + max(map(len, [*schema, *added])))
    if keep and source.text:
        found = frame.select(result.alias(spare)).collect().unnest(spare)
        return source.text.cells.hstack(found).lazy()
    return (frame.with_columns if keep else frame.select)(result.alias(spare)).unnest(spare)
