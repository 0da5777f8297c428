"""Write scored rows in the format that the file's name asks for."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from frametree.errors import FrametreeError
from frametree.sources.files import format_of
from frametree.sources.source import TextLayout
from frametree.sources.text_table import COMPRESSIONS

_ROWS_PER_GROUP = 250_000
# A sign alone, or before a number or plain words. A1 is a cell, and brackets call a function.
_HARMLESS_SIGN = re.compile(r"[+-]+|[+-][\d.,]+(e[+-]?\d+)?%?|[+-](?!.*[a-z]\d)[\w .,%]*", re.I)


def spreadsheet_text(text: str) -> str:
    """With an apostrophe before it, if a spreadsheet would run it as a formula.

    >>> [spreadsheet_text(label) for label in ("=1+1", "-1+1", "-1", "+", "-ve")]
    ["'=1+1", "'-1+1", '-1', '+', '-ve']
    """
    bare = text.strip()
    is_formula = bare.startswith(("=", "@", "+", "-")) and not _HARMLESS_SIGN.fullmatch(bare)
    return "'" + text if is_formula else text


def writer_for(path: Path, text: TextLayout | None) -> Callable[[pl.LazyFrame, Path], object]:
    """CSV that came in goes out with the same separator and decimal mark."""
    kind, suffix = format_of(path), path.suffix.lower()
    if kind is None or suffix in COMPRESSIONS:
        raise FrametreeError(
            f"Cannot tell how to write {path}. Use .parquet, .arrow, .csv or .tsv."
        )
    if kind != "text":
        return pl.LazyFrame.sink_parquet if kind == "parquet" else pl.LazyFrame.sink_ipc
    separator = text.separator if text and (text.separator != "\t" or suffix != ".csv") else ","
    separator = "\t" if suffix in (".tsv", ".tab") else separator
    commas = text is not None and text.decimal_comma
    return lambda frame, draft: frame.sink_csv(draft, separator=separator, decimal_comma=commas)


def copy_adding(file: Path, added: Callable[[pa.Table], pa.Table], draft: Path) -> None:
    """Copy a Parquet or IPC file through Arrow, which keeps types and notes that polars drops."""
    kind = format_of(file)
    stored = ds.dataset(file, format=kind)

    def extended(rows: pa.Table) -> pa.Table:
        new = added(rows)
        for name, values in zip(new.column_names, new.columns, strict=True):
            if pa.types.is_dictionary(values.type):  # each batch would have its own
                values = values.cast(values.type.value_type)
            rows = rows.append_column(name, values)
        return rows

    schema = extended(stored.schema.empty_table()).schema
    if kind == "parquet":
        writer = pq.ParquetWriter(draft, schema, compression="zstd")
    else:
        writer = pa.ipc.new_file(draft, schema, options=pa.ipc.IpcWriteOptions(compression="zstd"))
    with writer:
        for batch in _batches(file, kind):
            writer.write_table(extended(pa.Table.from_batches([batch], stored.schema)))


def _batches(file: Path, kind: str | None) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(file)) as stream:
        if kind == "parquet":
            yield from pq.ParquetFile(stream).iter_batches(_ROWS_PER_GROUP)
        else:
            reader = pa.ipc.open_file(stream)
            yield from map(reader.get_batch, range(reader.num_record_batches))
