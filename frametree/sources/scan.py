"""Parquet and Arrow IPC files as a lazy source."""

import functools
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from frametree.errors import FrametreeError
from frametree.features.feature import col, kind_of
from frametree.features.labels import as_labels
from frametree.sources.arrays import Converted, from_array, needs_conversion
from frametree.sources.arrow_input import convert, index_columns, pandas_notes
from frametree.sources.source import DeferredFrame, Source, collect_slice, reading, select

_NAMES = {"parquet": "Parquet", "ipc": "Arrow IPC"}


def scan(files: list[Path], kind: str, partitioned: bool, text: Collection[str]) -> Source:
    """Partitions named in `text` are read as text, so that a folder k=007 stays 007."""
    schemas = []
    for file in files:
        with reading(f"{file} as {_NAMES[kind]}"):
            schemas.append(ds.dataset(file, format=kind).schema)
    stored = schemas[0]
    with reading(str(files[0])):
        if any(map(needs_conversion, stored.types)) or not all(map(stored.equals, schemas)):
            return _scan_each(files, kind, partitioned, index_columns(stored))
        scanner = pl.scan_parquet if kind == "parquet" else pl.scan_ipc
        frame = scanner(files, glob=False, hive_partitioning=partitioned)
        partitions = {
            name: pl.String() if name in text else dtype
            for name, dtype in frame.collect_schema().items()
            if name not in stored.names
        }
        if partitions.keys() & text:
            frame = scanner(files, glob=False, hive_partitioning=True, hive_schema=partitions)
        schema = frame.collect_schema()
        restore, label_dtypes = _categoricals(files, kind, stored, schema)

    def pieces(names: Sequence[str], rows: int) -> list[DeferredFrame]:
        read = functools.partial(_read_piece, schema, partitions, restore, names)
        with reading():
            return [functools.partial(read, f, *span) for f in files for span in _spans(f, rows)]

    return Source(
        "lazy",
        frame.with_columns(restore),
        label_dtypes,
        index_columns=index_columns(stored),
        pieces=pieces if kind == "parquet" else None,
    )


def _scan_each(files: list[Path], kind: str, partitioned: bool, index: tuple[str, ...]) -> Source:
    """A file at a time through Arrow, for types that polars refuses or that differ by file."""
    frames, found = [], Converted(0)
    kinds: dict[str, tuple[Path, pl.DataType]] = {}
    for file in files:
        dataset = ds.dataset([str(file)], format=kind, partitioning="hive" if partitioned else None)
        sample = convert(dataset.head(1))
        found.levels |= sample.levels
        found.unreadable |= sample.unreadable
        schema = pl.DataFrame(sample.columns).schema
        for name, dtype in schema.items():
            first, seen = (
                kinds.setdefault(name, (file, dtype)) if dtype != pl.Null else (file, dtype)
            )
            if kind_of(seen) != kind_of(dtype):
                raise FrametreeError(
                    f"Column {name!r} is {seen} in {first} but {dtype} in {file}. Give it one kind."
                )
        frames.append(pl.defer(functools.partial(_read_whole, dataset), schema=schema))
    frame = pl.concat(frames, how="diagonal_relaxed", parallel=False)
    return Source("lazy", frame, found.label_dtypes, found.unreadable, index)


def _read_whole(dataset: ds.Dataset) -> pl.DataFrame:
    return pl.DataFrame(convert(dataset.to_table()).columns)


def _categoricals(
    files: list[Path], kind: str, stored: pa.Schema, schema: pl.Schema
) -> tuple[list[pl.Expr], dict[str, pl.DataType]]:
    """Expressions that give categoricals back what polars drops as it reads them."""
    notes = {note["field_name"]: note for note in pandas_notes(stored, "columns")}
    restore, label_dtypes = [], {}
    for field in stored:
        name, dtype, note = field.name, schema[field.name], notes.get(field.name, {})
        is_dictionary = pa.types.is_dictionary(field.type)
        was_unordered = note.get("pandas_type") == "categorical" and not note["metadata"]["ordered"]
        if is_dictionary and field.type.ordered and dtype == pl.Categorical:
            restore.append(col(name).cast(pl.String).cast(_declared_order(files, kind, name)))
        elif was_unordered and (dtype.is_numeric() or dtype == pl.Boolean):
            # Parquet keeps only a text dictionary. Other ordered levels split as their values do.
            restore.append(as_labels(col(name), dtype.is_numeric()).cast(pl.Categorical))
            label_dtypes[name] = dtype
    return restore, label_dtypes


def _declared_order(files: list[Path], kind: str, name: str) -> pl.Enum:
    levels: dict[str, None] = {}
    for file in files:
        for batch in ds.dataset(file, format=kind).to_batches(columns=[name]):
            levels |= dict.fromkeys(from_array(batch[name].dictionary)[0])
    return pl.Enum(list(levels))


def _spans(file: Path, rows: int) -> list[tuple[int, int]]:
    """Offsets and lengths that keep to the edges of row groups where they can."""
    metadata = pq.read_metadata(file)
    spans: list[tuple[int, int]] = []
    offset = 0
    for group in range(metadata.num_row_groups):
        height = metadata.row_group(group).num_rows
        if spans and spans[-1][1] + height <= rows:
            spans[-1] = (spans[-1][0], spans[-1][1] + height)
        else:
            spans += [(offset + at, min(rows, height - at)) for at in range(0, height, rows)]
        offset += height
    return spans


def _read_piece(
    schema: pl.Schema,
    partitions: dict[str, pl.DataType],
    restore: list[pl.Expr],
    names: Sequence[str],
    file: Path,
    offset: int,
    length: int,
) -> pl.DataFrame:
    with reading(str(file)):
        scan = pl.scan_parquet(
            file,
            glob=False,
            schema={name: dtype for name, dtype in schema.items() if name not in partitions},
            hive_partitioning=bool(partitions),
            hive_schema=partitions or None,
        )
        return collect_slice(select(scan.with_columns(restore), names), offset, length)
