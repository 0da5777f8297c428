"""Paths, globs and folders."""

import functools
import glob
import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from frametree.data.arrow_input import from_array, index_columns, pandas_notes
from frametree.data.columns import as_labels, col
from frametree.data.source import Reader, Source, collect_slice, reading, select
from frametree.data.text_table import COMPRESSIONS
from frametree.errors import FrametreeError

_FORMATS = (
    dict.fromkeys((".parquet", ".parq", ".pq"), "parquet")
    | dict.fromkeys((".arrow", ".feather", ".ipc"), "ipc")
    | dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "text")
)


def find_files(path: str | os.PathLike[str]) -> list[Path]:
    """The files that a path stands for, in name order. A name that exists is never a pattern."""
    root = Path(path).expanduser().absolute()
    if root.is_file():
        return [root]
    if root.is_dir():
        # Writers leave markers and checksums, such as _SUCCESS, beside the data.
        found = [
            file
            for file in root.rglob("*")
            if not any(part[0] in "._" and "=" not in part for part in file.relative_to(root).parts)
        ]
    else:
        found = [Path(name) for name in glob.glob(str(root), recursive=True)]
    files = sorted(file for file in found if file.is_file())
    if any(map(format_of, files)):  # then a note or a picture beside them is not data
        files = [file for file in files if format_of(file) or not file.suffix]
    if not files:
        raise FrametreeError(f"No file found at {os.fspath(path)}. Check the path.")
    if len(kinds := {format_of(file) or "parquet" for file in files}) > 1:
        raise FrametreeError(
            f"{os.fspath(path)} mixes {' and '.join(sorted(kinds))} files. Choose with a pattern, "
            "such as *.parquet."
        )
    return files


def format_of(file: Path) -> str | None:
    name = file.with_suffix("") if file.suffix.lower() in COMPRESSIONS else file
    return _FORMATS.get(name.suffix.lower())


def scan(files: list[Path], kind: str, partitioned: bool) -> Source:
    """Parquet or Arrow IPC."""
    with reading(f"{files[0]} as {'Parquet' if kind == 'parquet' else 'Arrow IPC'}"):
        stored = ds.dataset(files[0], format=kind).schema
        scanner = pl.scan_parquet if kind == "parquet" else pl.scan_ipc
        frame = scanner(files, glob=False, hive_partitioning=partitioned)
        schema = frame.collect_schema()
        restore, label_dtypes = _categoricals(files, kind, stored, schema)
    partitions = {name: schema[name] for name in schema if name not in stored.names}

    def pieces(names: Sequence[str], rows: int) -> list[Reader]:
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
        elif was_unordered and dtype != pl.Categorical and not dtype.is_nested():
            # Parquet keeps only a text dictionary. Other ordered levels split as their values do.
            restore.append(as_labels(col(name), dtype.is_numeric()).cast(pl.Categorical))
            label_dtypes[name] = dtype
    return restore, label_dtypes


def _declared_order(files: list[Path], kind: str, name: str) -> pl.Enum:
    levels: dict[str, None] = {}
    for file in files:
        for batch in ds.dataset(file, format=kind).to_batches(columns=[name]):
            levels |= dict.fromkeys(from_array(batch[name].dictionary))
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
