"""Run a function of polars frames on any data, and answer in the kind of frame that came in."""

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

# A LazyFrame keeps its own columns beside the answer, unless they would bear the same names.
Answer = Literal["series", "frame", "frame alone"]
Compute = Callable[[pl.DataFrame], pl.DataFrame]
_SAMPLE_ROWS = 1000


def answer(
    data: Data,
    columns: Sequence[Feature],
    compute: Compute,
    shape: Answer,
    categories: Sequence[str] = (),
) -> Any:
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
    source.require(column.source for column in columns)
    if source.stream is not None:
        rows = source.collect(source.stored_schema.names())
        source = replace(source, frame=rows, stream=None)
    frame, schema = source.frame.lazy(), source.schema()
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
    spare = "_" * (1 + max(map(len, [*schema, *added])))
    return (frame.with_columns if keep else frame.select)(result.alias(spare)).unnest(spare)


def check_nothing_overwritten(added: Iterable[str], present: Iterable[str]) -> None:
    for name in set(added) & set(present):
        raise FrametreeError(
            f"The data already has a column {name!r}, which would be overwritten. "
            "Rename or drop it."
        )
