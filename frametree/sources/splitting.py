"""Split delimited text into cells. pyarrow's reader decides where each cell and row ends."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.csv

from frametree.runtime.workers import Workers
from frametree.sources.rows import position_names

LONGEST_ROW = 1 << 24  # characters; a quote that is still open by then was never closed
_MOST_THREADS = 2  # these split blocks as fast as they can be used
_MARK = "\ufdd0"  # Unicode reserves this for a program's own use
_BLANK_LINE = re.compile(r"(?<![^\r\n])(?!(?<=\r)\n)(?=[\r\n])")


class OpenQuoteError(ValueError):
    """A quote is never closed. The message is the start of its row."""


class _Block(NamedTuple):
    """A text of whole lines, split into rows."""

    text: str
    has_blank_line: bool
    regular: pl.DataFrame  # the rows of the table's width
    ragged: list[Any]  # pyarrow's record of each other row
    unfinished: str  # the last row, if the text ends within a quoted cell


def split_blocks(
    texts: Iterable[str], separator: str, width: int
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Split texts of whole lines into rows, and yield each text with its cells.

    Columns are named by their positions. Rows are cut or padded to `width`, and `fields` has the
    length of each. Threads split each text as if it began a row. Where the one before ended within
    a cell, it is split again with that row.
    """
    split = functools.partial(_split_block, separator=separator, width=width)
    unfinished = ""
    with Workers(min(pl.thread_pool_size(), _MOST_THREADS)) as workers:
        for guess in workers.stream(split, texts):
            block = split(unfinished + guess.text) if unfinished else guess
            unfinished = block.unfinished
            if len(unfinished) > LONGEST_ROW:
                break
            cells = _with_ragged_rows(block.regular, block.ragged, separator)
            if block.has_blank_line:
                cells = cells.with_columns(pl.col(pl.String).str.replace_all(_MARK, ""))
            if len(cells):
                yield block.text, cells
    if unfinished:
        raise OpenQuoteError(repr(unfinished[:40]))


def _split_block(text: str, separator: str, width: int) -> _Block:
    """Split a text on the assumption that it starts at the start of a row."""
    lines = text if text.endswith(("\r", "\n")) else text + "\n"
    # pyarrow would take a blank line for a row of empty cells.
    has_blank_line = _has_blank_line(lines)
    marked = _BLANK_LINE.sub(_MARK, lines) if has_blank_line else lines
    # This line closes any open quote and is too long for the table, so pyarrow hands back its row.
    probe = f'{_MARK}"{separator * width}'
    regular, ragged = _split(marked.encode() + probe.encode(), separator, width)
    last = ragged.pop()
    unfinished = last.text.removesuffix(probe).replace(_MARK, "")
    return _Block(text, has_blank_line, regular, ragged, unfinished)


def _has_blank_line(text: str) -> bool:
    ends = ["\n\n", "\n\r", "\r\r"] if "\r" in text else ["\n\n"]
    return text[0] in "\r\n" or bool(pl.Series([text]).str.contains("|".join(ends)).item())


def _split(text: bytes, separator: str, width: int) -> tuple[pl.DataFrame, list[Any]]:
    """Return the rows of this width, and pyarrow's record of each other row."""
    content = pa.py_buffer(text)
    positions = position_names(width)
    ragged: list[Any] = []

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        content,
        # With threads, pyarrow does not number the rows that it sets aside.
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content), column_names=positions),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(positions, pa.string()), check_utf8=False
        ),
    )
    return pl.DataFrame(table).with_columns(fields=pl.lit(width, pl.UInt32)), ragged


def _with_ragged_rows(regular: pl.DataFrame, ragged: list[Any], separator: str) -> pl.DataFrame:
    """Split the ragged rows, a length at a time, and put them back in order among the others."""
    if not ragged:
        return regular
    positions = regular.columns[:-1]
    numbers = pl.int_range(1, len(regular) + len(ragged) + 1, eager=True)
    is_ragged = numbers.is_in([row.number for row in ragged])
    frames = [regular.with_columns(number=numbers.filter(~is_ragged))]
    by_length = sorted(ragged, key=lambda row: row.actual_columns)
    for length, group in itertools.groupby(by_length, lambda row: row.actual_columns):
        rows = list(group)
        cells, _ = _split("".join(f"{row.text}\n" for row in rows).encode(), separator, length)
        if length > len(positions):  # a run of separators, however long, is only an empty row
            is_empty = pl.concat_str(pl.col(pl.String)).str.strip_chars() == ""
            cells = cells.with_columns(fields=pl.when(is_empty).then(0).otherwise("fields"))
        padding = (pl.lit("").alias(position) for position in positions[length:])
        number = pl.Series([row.number for row in rows])
        frames.append(cells.select(*positions[:length], *padding, "fields", number=number))
    return pl.concat(frames).sort("number").drop("number")
