"""Write scored rows in the format that the file's name asks for."""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import IO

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
_Pairs = Iterator[tuple[pa.Table, pl.DataFrame]]  # stored rows, and the columns to add to them


def spreadsheet_text(text: str) -> str:
    """With an apostrophe before it, if a spreadsheet would run it as a formula.

    >>> [spreadsheet_text(label) for label in ("=1+1", "-1+1", "-1", "+", "-ve")]
    ["'=1+1", "'-1+1", '-1', '+', '-ve']
    """
    bare = text.strip()
    is_formula = bare.startswith(("=", "@", "+", "-")) and not _HARMLESS_SIGN.fullmatch(bare)
    return "'" + text if is_formula else text


def output_format(name: str) -> str:
    kind, is_compressed = format_of(name), compression_of(name) is not None
    if kind in ("text", "jsonl") or (kind in ("parquet", "ipc") and not is_compressed):
        return kind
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
    batches = itertools.chain([empty_table(files.schema)], files.stored(names, ROWS_AT_ONCE))
    pairs = ((batch, added(files.typed(batch, inputs or names[:1]))) for batch in batches)
    if (kind := output_format(name)) == "text":
        _write_text(files, pairs, format_suffix(name), stream)
    elif kind == "jsonl":
        _write_json_lines(files, pairs, stream)
    else:
        _write_arrow(files, pairs, kind, stream)


def _write_text(files: FileTable, pairs: _Pairs, suffix: str, stream: IO[bytes]) -> None:
    """Text that came in goes out with the same separator and decimal mark."""
    separator, commas = ",", False
    if isinstance(files, TextTable):
        own = files.parts[0].separator
        separator = "," if own == "\t" and suffix == ".csv" else own
        commas = files.has_decimal_comma
    separator = "\t" if suffix in (".tsv", ".tab") else separator
    for index, (stored, new) in enumerate(pairs):
        rows = files.typed(stored, stored.column_names, as_stored=True).hstack(new)
        try:
            rows.write_csv(
                stream, include_header=not index, separator=separator, decimal_comma=commas
            )
        except pl.exceptions.PolarsError:
            _refuse_unfit(rows, _fits_in_text, "A text file cannot hold the")
            raise


def _refuse_unfit(rows: pl.DataFrame, fits: Callable[[pl.Series], bool], lead: str) -> None:
    if unfit := [column.name for column in rows if not fits(column.alias(""))]:
        raise FrametreeError(f"{lead} values of {listing(unfit)}. Write .parquet or .arrow.")


def _fits_in_text(column: pl.Series) -> bool:
    try:
        column.to_frame().write_csv()
    except pl.exceptions.PolarsError:
        return False
    return True


def _write_arrow(files: FileTable, pairs: _Pairs, kind: str, stream: IO[bytes]) -> None:
    """Through Arrow, which keeps the types and notes that polars would drop."""
    # An IPC file has one dictionary for a column, and batches from elsewhere each have their own.
    keeps_dictionaries = kind == "parquet" or [type(fragment) for fragment in files.parts] == [
        IpcFragment
    ]

    def joined(stored: pa.Table, new: pl.DataFrame) -> pa.Table:
        if isinstance(files, TextTable):
            text = files.typed(stored, stored.column_names, as_stored=True)
            stored = text.to_arrow(compat_level=pl.CompatLevel.oldest())
        stored = stored if keeps_dictionaries else _decoded(stored)
        more = _decoded(new.to_arrow(compat_level=pl.CompatLevel.oldest()))
        for name, values in zip(more.column_names, more.columns, strict=True):
            stored = stored.append_column(name, values)
        return stored

    tables = itertools.starmap(joined, pairs)
    schema = next(tables).schema
    if kind == "ipc":
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_file(stream, schema, options=options) as writer:
            for table in tables:
                writer.write_table(table)
        return
    types = first.logical_types if isinstance(first := files.parts[0], ParquetFragment) else []
    has_order = "Interval" not in types
    content = io.BytesIO()
    with pq.ParquetWriter(
        content, schema, compression="zstd", write_statistics=has_order
    ) as writer:
        for table in tables:
            writer.write_table(table)
            stream.write(content.getvalue())
            content.truncate(content.seek(0))
    stream.write(_with_types(content.getvalue(), types))


def _with_types(end: bytes, types: list[str]) -> bytes:
    """Restore INTERVAL and TIMETZ, which pyarrow cannot write, in the Thrift of a file's footer."""
    start = at = len(end) - 8 - int.from_bytes(end[-8:-4], "little")
    edited = bytearray(end[:-8])
    for logical, column in zip(types, pq.read_metadata(io.BytesIO(end)).schema, strict=False):
        name = re.compile(rb"(?s)[\x15\x25][\0\2\4]\x18..??" + re.escape(column.name.encode()))
        at = next(name.finditer(edited, at)).end()
        if logical == "Interval":  # field 6 is 21, and any next field counts on from it
            edited[at : at + 1] = 0x25, 2 * 21, max(edited[at] - 0x20, 0)
        elif logical.startswith("Time("):  # pyarrow marks all times as UTC or none, by its version
            edited[edited.index(b"\x7c", at) + 1] = 0x11 if "UTC=true" in logical else 0x12
    return bytes(edited) + (len(edited) - start).to_bytes(4, "little") + b"PAR1"


def _decoded(table: pa.Table) -> pa.Table:
    fields = (
        pa.field(f.name, f.type.value_type) if pa.types.is_dictionary(f.type) else f
        for f in table.schema
    )
    return table.cast(pa.schema(fields, table.schema.metadata))


def _write_json_lines(files: FileTable, pairs: _Pairs, stream: IO[bytes]) -> None:
    fragments = [fragment for fragment in files.parts if isinstance(fragment, JsonLinesFragment)]
    if not fragments:
        for stored, new in pairs:
            stream.write(_as_json(files.typed(stored, stored.column_names, True).hstack(new)))
        return
    # A table gives a key one type in every row, so the lines themselves are extended.
    lines = (line for fragment in fragments for line in fragment.lines())
    own = {name for fragment in fragments for name in fragment.schema.names}
    partitions = [name for name in files.schema.names if name not in own]
    for stored, new in pairs:
        added = pl.DataFrame([*files.typed(stored, partitions, True), *new])
        for more in _as_json(added).splitlines():
            start = next(lines).removesuffix(b"}").rstrip()
            stream.write(start + (b"" if start == b"{" else b",") + more[1:] + b"\n")


def _as_json(rows: pl.DataFrame) -> bytes:
    _refuse_unfit(rows, _fits_in_json, "JSON cannot hold the NaN, infinite or binary")
    return rows.write_ndjson().encode()


def _fits_in_json(values: pl.Series) -> bool:
    """polars would write null for a float that is not finite."""
    if isinstance(values.dtype, pl.List | pl.Array):
        return _fits_in_json(values.explode(empty_as_null=False))
    if isinstance(values.dtype, pl.Struct):
        return all(_fits_in_json(field.alias("")) for field in values.struct.unnest())
    return values.is_finite().all() if values.dtype.is_float() else values.dtype != pl.Binary
