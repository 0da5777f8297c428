"""Run a function of polars frames on any data, and answer in the kind of frame that came in."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from frametree.features.feature import Feature, col
from frametree.features.reading import accepts, read
from frametree.runtime.errors import FrametreeError
from frametree.sources.file_table import FileTable
from frametree.sources.inputs import Data, open_source
from frametree.sources.locations import OneFile
from frametree.sources.parts import Part
from frametree.sources.schemas import empty_table
from frametree.sources.source import ROWS_AT_ONCE, Source

# A LazyFrame keeps its own columns beside the answer, unless they would bear the same names.
Answer = Literal["series", "frame", "frame alone"]
Compute = Callable[[pl.DataFrame], pl.DataFrame]
_SAMPLE_ROWS = 1000
_MOST_HELD_BYTES = 64 * 10**6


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
        return _scan_files(source, names, compute_stored, added, keep)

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


def _scan_files(
    source: Source, inputs: list[str], compute: Compute, added: pl.Schema, keep: bool
) -> pl.LazyFrame:
    """Only the columns that a query asks for are read, so an unreadable one stops nothing else."""
    files = source.files
    assert isinstance(files, FileTable)
    own = files.schema.names if keep else []
    schema = pl.DataFrame(
        files.converted(empty_table(files.schema), own, as_stored=True).columns
    ).schema

    def scan(
        selected: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        selected = selected or [*own, *added]
        passing, seen = [name for name in selected if name not in added], 0
        for stored in files.stored(list(dict.fromkeys(passing + inputs)), ROWS_AT_ONCE):
            stored = stored if most is None else stored[: most - seen]
            found = compute(files.typed(stored, inputs))
            both = files.typed(stored, passing, as_stored=True).to_dict() | found.to_dict()
            rows = pl.DataFrame({name: both[name] for name in selected})
            yield rows if predicate is None else rows.filter(predicate)
            if (seen := seen + stored.num_rows) == most:
                return

    return _safe_to_sink(register_io_source(scan, schema={**schema, **added}), files.parts)


def _safe_to_sink(query: pl.LazyFrame, parts: Sequence[Part]) -> pl.LazyFrame:
    """A sink empties its file before the query runs, and polars cannot see what ours reads.

    Small inputs are read now, so no sink can harm them. Larger ones are named in a scan of no rows,
    which makes polars refuse them as a sink. It would drop a scan with `head(0)` from the plan.
    """
    local = [p for p in parts if not p.location.store and os.path.isfile(p.location.path)]
    paths = [part.location.path for part in local]
    # The files of a pyarrow Dataset are opened by pyarrow itself.
    is_ours = all(part.location.filesystem for part in local)
    if is_ours and sum(map(os.path.getsize, paths)) <= _MOST_HELD_BYTES:
        for part, path in zip(local, paths, strict=True):
            with part.failing():
                held = OneFile(pa.py_buffer(Path(path).read_bytes()))
            part.location = replace(part.location, filesystem=held)
        return query
    names = sorted({*paths, *map(os.path.realpath, paths)})
    schema = query.collect_schema()
    named = pl.scan_parquet(names, schema=schema, n_rows=0, glob=False, hive_partitioning=False)
    return pl.concat([query, named])
