"""A delimited file as a table of text. Libraries decode, find the separator and parse."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.csv

from frametree.errors import FrametreeError
from frametree.sources.source import reading

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_SEPARATORS = "\t;|,"  # the comma last, since it also turns up inside names and numbers
_BLOCK_BYTES = 1 << 24


@dataclass(frozen=True)
class TextOptions:
    """None leaves the choice to the reader, which refuses a file that it cannot be sure of."""

    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    decimal_comma: bool | None = None
    categories: tuple[str, ...] = ()


def read_cells(path: Path, options: TextOptions) -> tuple[pl.DataFrame, str]:
    """Every row, the header too, and the separator. Empty cells are null.

    A blank line is a row only in a file of one column.
    """
    text = _decode(path, options.encoding)
    first = next((line for line in io.StringIO(text[:1_000_000], None) if line.strip()), None)
    if first is None:
        raise FrametreeError(f"{path} is empty.")
    separator = options.separator or _sniff(first)
    if len(separator) != 1 or not separator.isascii() or separator in '\r\n"':
        raise FrametreeError(f"separator must be one ASCII character, not {separator!r}.")
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        ragged.extend([row] if row.text.strip(separator + " \t") else [])
        return "error" if ragged else "skip"

    content = text[text.index(first.rstrip("\n")) :].removesuffix("\n").encode() + b"\n"
    width = len(
        next(
            csv.reader(
                io.StringIO(content[:1_000_000].decode(errors="ignore"), None), delimiter=separator
            )
        )
    )
    names = [str(index) for index in range(width)]
    with reading(str(path)):
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=_BLOCK_BYTES
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=width > 1,
                    invalid_row_handler=on_ragged_row,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise _ragged_error(path, ragged[0], first, separator) from None
    cells = pl.DataFrame(table)
    # An unclosed quote in the last column swallows the rest of the file without a ragged row.
    if (cells.item(-1, -1) or "").endswith("\n") and not content.rstrip().endswith(b'\n"'):
        raise FrametreeError(f"{path} has a quote that is never closed, in row {cells.height:,}.")
    return cells, separator


def _decode(path: Path, encoding: str | None) -> str:
    with reading(str(path)), pa.input_stream(path, COMPRESSIONS.get(path.suffix.lower())) as stream:
        content: bytes = stream.read()
    try:
        return content.decode(encoding or json.detect_encoding(content)).removeprefix("\ufeff")
    except LookupError:
        raise FrametreeError(f"There is no encoding {encoding!r}.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FrametreeError(
            f"{path} is not {error.encoding} text, at line {line:,}. Name its encoding: "
            'read_text(path, encoding="cp1252"), or --encoding cp1252, suits Western Windows files.'
        ) from None


def _sniff(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(line[:5000], _SEPARATORS).delimiter
    except csv.Error:  # one column
        return ","


def _ragged_error(path: Path, row: Any, first: str, separator: str) -> FrametreeError:
    remedy = "Mend that ragged row."
    if row.number <= 3:
        remedy = (
            f"If {first.strip()[:40]!r} is a title above the header, remove it; if the separator "
            f"is not {separator!r}, give it; or else mend the ragged row."
        )
    return FrametreeError(
        f"{path}: row {row.number:,} has {row.actual_columns} fields, and the first has "
        f"{row.expected_columns}: {row.text[:60]!r}. {remedy}"
    )
