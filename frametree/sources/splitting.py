"""Delimited text as cells. pyarrow's reader decides where each cell and row ends."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.csv

LONGEST_ROW = 1 << 24  # characters; a quote that is still open by then was never closed
_MARK = "\ufdd0"  # Unicode reserves this for a program's own use
_BLANK_LINE = re.compile(r"(?<![^\r\n])(?!(?<=\r)\n)(?=[\r\n])")


class OpenQuoteError(ValueError):
    """It holds the start of the row in which a quote is never closed."""


def split_blocks(blocks: Iterable[str], separator: str, width: int) -> Iterator[pl.DataFrame]:
    """Split blocks of whole lines into rows, with columns named by their places.

    Rows are cut or padded to `width`, and `fields` has the length of each. A block may end within
    a quoted cell, and that row is then split again with the next block.
    """
    # This line closes any open quote and is too long for the table, so pyarrow hands back its row.
    probe = f'{_MARK}"{separator * width}'
    unfinished = ""
    for block in blocks:
        text = unfinished + block + ("" if block.endswith(("\r", "\n")) else "\n")
        # pyarrow would take a blank line for a row of empty cells.
        has_blank_line = _has_blank_line(text)
        marked = _BLANK_LINE.sub(_MARK, text) if has_blank_line else text
        even, (*ragged, last) = _split(marked + probe, separator, width)
        unfinished = last.text.removesuffix(probe).replace(_MARK, "")
        if len(unfinished) > LONGEST_ROW:
            break
        cells = _with_ragged_rows(even, ragged, separator) if ragged else even
        if has_blank_line:
            cells = cells.with_columns(pl.col(pl.String).str.replace_all(_MARK, "", literal=True))
        if len(cells):
            yield cells
    if unfinished:
        raise OpenQuoteError(repr(unfinished[:40]))


def _has_blank_line(text: str) -> bool:
    ends = ["\n\n", "\n\r", "\r\r"]
    return text[0] in "\r\n" or bool(pl.Series([text]).str.contains_any(ends).item())


def _split(text: str, separator: str, width: int) -> tuple[pl.DataFrame, list[Any]]:
    """Return the rows of this width, and pyarrow's record of each other row."""
    content = pa.py_buffer(text.encode())
    places = [str(place) for place in range(width)]
    ragged: list[Any] = []

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        content,
        # With threads, pyarrow does not number the rows that it sets aside.
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content), column_names=places),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(places, pa.string()), check_utf8=False
        ),
    )
    return pl.DataFrame(table).with_columns(fields=pl.lit(width, pl.UInt32)), ragged


def _with_ragged_rows(even: pl.DataFrame, ragged: list[Any], separator: str) -> pl.DataFrame:
    """Split the ragged rows, a length at a time, and put them back in their places."""
    places = even.columns[:-1]
    numbers = pl.int_range(1, len(even) + len(ragged) + 1, eager=True)
    is_ragged = numbers.is_in([row.number for row in ragged])
    parts = [even.with_columns(number=numbers.filter(~is_ragged))]
    by_length = sorted(ragged, key=lambda row: row.actual_columns)
    for length, group in itertools.groupby(by_length, lambda row: row.actual_columns):
        rows = list(group)
        cells, _ = _split("".join(f"{row.text}\n" for row in rows), separator, length)
        if length > len(places):  # a run of separators, however long, is only an empty row
            is_empty = pl.concat_str(pl.col(pl.String)).str.strip_chars() == ""
            cells = cells.with_columns(fields=pl.when(is_empty).then(0).otherwise("fields"))
        padding = (pl.lit("").alias(place) for place in places[length:])
        number = pl.Series([row.number for row in rows])
        parts.append(cells.select(*places[:length], *padding, "fields", number=number))
    return pl.concat(parts).sort("number").drop("number")
