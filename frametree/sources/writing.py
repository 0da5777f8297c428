"""Write scored rows in the format that the file's name asks for."""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.wording import either
from frametree.sources.file_table import FileTable
from frametree.sources.files import COMPRESSIONS, compression_of, format_of, format_suffix
from frametree.sources.fragments import IpcFragment, JsonLinesFragment, ParquetFragment
from frametree.sources.schemas import empty_table
from frametree.sources.source import ROWS_AT_ONCE
from frametree.sources.text import TextTable

# A sign alone, or before a number or plain words. A1 is a cell, and brackets call a function.
_HARMLESS_SIGN = re.compile(r"[+-]+|[+-][\d.,]+(e[+-]?\d+)?%?|[+-](?!.*[a-z]\d)[\w .,%]*", re.I)
# In a Parquet footer, the Thrift before a column's name: its repetition, and the name's length.
_BEFORE_A_NAME = rb"(?s)[\x15\x25][\0\2\4]\x18..??"
_INTERVAL = 21  # in Parquet's enum ConvertedType


class _Batch(NamedTuple):
    """Rows as their files store them, and the columns to add to them."""

    stored: pa.Table
    added: pl.DataFrame


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before a text, if a spreadsheet would run it as a formula.

    >>> [spreadsheet_text(label) for label in ("=1+1", "-1+1", "-1", "+", "-ve")]
    ["'=1+1", "'-1+1", '-1', '+', '-ve']
    """
    bare = text.strip()
    is_formula = bare.startswith(("=", "@", "+", "-")) and not _HARMLESS_SIGN.fullmatch(bare)
    return "'" + text if is_formula else text


def output_format(name: str) -> str:
    """Return the format that a file's name asks for, and raise if it cannot be written."""
    file_format = format_of(name)
    is_compressed = compression_of(name) is not None
    if file_format in ("text", "jsonl"):
        return file_format
    if file_format in ("parquet", "ipc") and not is_compressed:
        return file_format
    raise FrametreeError(
        f"Cannot tell how to write {name}. Use .parquet, .arrow, .csv, .tsv or .jsonl. "
        f"The last three may end in {either(list(COMPRESSIONS))}."
    )


def write_adding(
    files: FileTable,
    inputs: list[str],
    added: Callable[[pl.DataFrame], pl.DataFrame],
    name: str,
    stream: IO[bytes],
) -> None:
    """Copy the files' rows as they are stored, with the columns that `added` makes of `inputs`."""
    names = files.schema.names
    # An empty batch comes first, to give the output its header or schema even if it has no rows.
    tables = itertools.chain([empty_table(files.schema)], files.stored(names, ROWS_AT_ONCE))
    batches = (_Batch(table, added(files.typed(table, inputs or names[:1]))) for table in tables)
    file_format = output_format(name)
    if file_format == "text":
        _write_text(files, batches, format_suffix(name), stream)
    elif file_format == "jsonl":
        _write_json_lines(files, batches, stream)
    elif file_format == "ipc":
        _write_ipc(files, batches, stream)
    else:
        _write_parquet(files, batches, stream)


def _as_frame(files: FileTable, batch: _Batch) -> pl.DataFrame:
    """Join a batch's stored and added columns in polars."""
    stored = files.typed(batch.stored, batch.stored.column_names, as_stored=True)
    return stored.hstack(batch.added)


def _write_text(
    files: FileTable, batches: Iterator[_Batch], suffix: str, stream: IO[bytes]
) -> None:
    """Write delimited text. Text that came in goes out with the same decimal mark."""
    separator = _output_separator(files, suffix)
    has_comma = isinstance(files, TextTable) and files.has_decimal_comma
    for index, batch in enumerate(batches):
        rows = _as_frame(files, batch)
        try:
            rows.write_csv(
                stream, include_header=index == 0, separator=separator, decimal_comma=has_comma
            )
        except pl.exceptions.PolarsError:
            _refuse_unfit(rows, _fits_in_text, "A text file cannot hold the")
            raise


def _output_separator(files: FileTable, suffix: str) -> str:
    """Return the input's separator, unless the output's suffix asks for another."""
    if suffix in (".tsv", ".tab"):
        return "\t"
    if not isinstance(files, TextTable):
        return ","
    separator = files.fragments[0].separator
    return "," if separator == "\t" and suffix == ".csv" else separator


def _refuse_unfit(rows: pl.DataFrame, fits: Callable[[pl.Series], bool], lead: str) -> None:
    """Raise an error that starts with `lead`, if any column fails the test `fits`."""
    if unfit := [column.name for column in rows if not fits(column.alias(""))]:
        raise FrametreeError(f"{lead} values of {listing(unfit)}. Write .parquet or .arrow.")


def _fits_in_text(column: pl.Series) -> bool:
    try:
        column.to_frame().write_csv()
    except pl.exceptions.PolarsError:
        return False
    return True


def _as_table(files: FileTable, batch: _Batch, keeps_dictionaries: bool) -> pa.Table:
    """Join a batch's columns in Arrow, which keeps types and metadata that polars would drop."""
    table = batch.stored
    if isinstance(files, TextTable):
        text = files.typed(table, table.column_names, as_stored=True)
        table = text.to_arrow(compat_level=pl.CompatLevel.oldest())
    if not keeps_dictionaries:
        table = _decoded(table)
    added = _decoded(batch.added.to_arrow(compat_level=pl.CompatLevel.oldest()))
    for name, values in zip(added.column_names, added.columns, strict=True):
        table = table.append_column(name, values)
    return table


def _write_ipc(files: FileTable, batches: Iterator[_Batch], stream: IO[bytes]) -> None:
    # An IPC file has one dictionary for a column, and batches from elsewhere each have their own.
    is_one_ipc_file = len(files.fragments) == 1 and isinstance(files.fragments[0], IpcFragment)
    tables = (_as_table(files, batch, keeps_dictionaries=is_one_ipc_file) for batch in batches)
    schema = next(tables).schema
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(stream, schema, options=options) as writer:
        for table in tables:
            writer.write_table(table)


def _write_parquet(files: FileTable, batches: Iterator[_Batch], stream: IO[bytes]) -> None:
    """Write Parquet through a buffer, so that its footer can be edited before it goes out."""
    tables = (_as_table(files, batch, keeps_dictionaries=True) for batch in batches)
    schema = next(tables).schema
    first = files.fragments[0]
    logical_types = first.logical_types if isinstance(first, ParquetFragment) else []
    has_order = "Interval" not in logical_types  # an interval has no minimum or maximum
    buffer = io.BytesIO()
    with pq.ParquetWriter(buffer, schema, compression="zstd", write_statistics=has_order) as writer:
        for table in tables:
            writer.write_table(table)
            stream.write(buffer.getvalue())
            buffer.seek(0)
            buffer.truncate()
    stream.write(_with_logical_types(buffer.getvalue(), logical_types))


def _with_logical_types(end: bytes, logical_types: list[str]) -> bytes:
    """Restore INTERVAL and TIMETZ, which pyarrow cannot write, in the end of a Parquet file.

    A file ends with its footer, the footer's length in four bytes, and "PAR1". The footer is in
    Thrift's compact protocol. There a field starts with one byte: the high half is the step from
    the previous field's number, and the low half is its type.
    """
    footer_start = len(end) - 8 - int.from_bytes(end[-8:-4], "little")
    edited = bytearray(end[:-8])
    columns = pq.read_metadata(io.BytesIO(end)).schema
    position = footer_start
    for logical_type, column in zip(logical_types, columns, strict=False):
        name = re.compile(_BEFORE_A_NAME + re.escape(column.name.encode()))
        position = next(name.finditer(edited, position)).end()
        if logical_type == "Interval":
            # After the name, field 4, insert converted_type, field 6, as a zigzag integer.
            # The next field's step shrinks by two. A 0 ends the struct, and stays 0.
            next_field = max(edited[position] - 0x20, 0)
            edited[position : position + 1] = bytes([0x25, 2 * _INTERVAL, next_field])
        elif logical_type.startswith("Time("):
            # pyarrow marks all times as UTC or none, by its version. 0x7c opens the struct TIME,
            # whose first field is isAdjustedToUTC: 0x11 for true, and 0x12 for false.
            flag = edited.index(b"\x7c", position) + 1
            edited[flag] = 0x11 if "UTC=true" in logical_type else 0x12
    return bytes(edited) + (len(edited) - footer_start).to_bytes(4, "little") + b"PAR1"


def _decoded(table: pa.Table) -> pa.Table:
    """Replace each dictionary column with its values."""
    fields = (
        pa.field(field.name, field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    )
    return table.cast(pa.schema(fields, table.schema.metadata))


def _write_json_lines(files: FileTable, batches: Iterator[_Batch], stream: IO[bytes]) -> None:
    """Write JSON Lines. Lines that came in as such are copied, with the new keys at their ends."""
    fragments = [
        fragment for fragment in files.fragments if isinstance(fragment, JsonLinesFragment)
    ]
    if not fragments:
        for batch in batches:
            stream.write(_as_json(_as_frame(files, batch)))
        return
    # A table gives a key one type in every row, so the lines themselves are extended.
    lines = (line for fragment in fragments for line in fragment.lines())
    in_files = {name for fragment in fragments for name in fragment.schema.names}
    partitions = [name for name in files.schema.names if name not in in_files]
    for batch in batches:
        partition_columns = files.typed(batch.stored, partitions, as_stored=True)
        added = pl.DataFrame([*partition_columns, *batch.added])
        for added_object in _as_json(added).splitlines():
            start = next(lines).removesuffix(b"}").rstrip()
            comma = b"" if start == b"{" else b","
            stream.write(start + comma + added_object.removeprefix(b"{") + b"\n")


def _as_json(rows: pl.DataFrame) -> bytes:
    _refuse_unfit(rows, _fits_in_json, "JSON cannot hold the NaN, infinite or binary")
    return rows.write_ndjson().encode()


def _fits_in_json(values: pl.Series) -> bool:
    """Tell whether JSON can hold a column. polars would write null for NaN or an infinity."""
    if isinstance(values.dtype, pl.List | pl.Array):
        return _fits_in_json(values.explode(empty_as_null=False))
    if isinstance(values.dtype, pl.Struct):
        return all(_fits_in_json(field.alias("")) for field in values.struct.unnest())
    return values.is_finite().all() if values.dtype.is_float() else values.dtype != pl.Binary
