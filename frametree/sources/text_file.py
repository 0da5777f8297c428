"""A delimited file, split into cells a block at a time."""

import codecs
import contextlib
import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator

import polars as pl
import pyarrow as pa
import pyarrow.csv

from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import Workers
from frametree.sources import totals
from frametree.sources.cells import Cells, TextOptions
from frametree.sources.files import open_stream
from frametree.sources.layout import HEAD_ROWS, find_separator, split_rows
from frametree.sources.locations import Location

_BLOCK_BYTES = 1 << 22
_COLUMN_BYTES = 1000  # a wide file has larger blocks, since each costs time for every column
_MOST_THREADS = 2  # split blocks as fast as they can be used
_ROWS_AS_LISTS = 1000  # Python's collector would keep visiting more
_CELL_BYTES = 1 << 24


class TextFile(Cells):
    _may_have_totals = False

    def __init__(self, location: Location, options: TextOptions, is_fit: bool) -> None:
        self.location, self.options = location, options
        with location.failing(), open_stream(location) as stream:
            self._encoding = options.encoding or json.detect_encoding(stream.read(4))
            is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
        self._encoding = "utf-8-sig" if is_utf8 else self._encoding
        csv.field_size_limit(max(csv.field_size_limit(), _CELL_BYTES))
        with self._lines() as text:
            lines = list(itertools.islice(text, HEAD_ROWS))
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
        self.separator = options.separator or (declared[1] if declared else find_separator(lines))
        if len(self.separator) != 1 or not self.separator.isascii() or self.separator in '\r\n"':
            raise FrametreeError(f"separator must be one ASCII character, not {self.separator!r}.")
        with self._lines() as text:
            rows = list(itertools.islice(split_rows(text, self.separator), HEAD_ROWS))
        super().__init__(location, options, is_fit, [[], *rows[1:]] if declared else rows)
        breaks = sum(cell.count("\n") for row in rows[: self._top] for cell in row)
        if breaks > 20 * len(self.names):
            raise FrametreeError(f"{location} has a quote that is never closed, in its header.")

    @contextlib.contextmanager
    def _lines(self) -> Iterator[io.TextIOWrapper]:
        with self.failing(), open_stream(self.location) as stream:
            try:
                yield io.TextIOWrapper(stream, self._encoding, newline="")
            except UnicodeError:
                raise FrametreeError(
                    f"{self.location} is not {self._encoding.removesuffix('-sig')} text. Name its "
                    "encoding: for Western Windows files, use "
                    f"{self.options.remedy('encoding', 'cp1252')}."
                ) from None
            except csv.Error as error:
                raise FrametreeError(
                    f"{self.location} has a quote that is never closed: {error}. Close it."
                ) from None

    def _blocks(self) -> Iterator[pl.DataFrame]:
        """pyarrow splits a block of whole rows. It has no way to keep any other."""
        size, threads = max(_BLOCK_BYTES, _COLUMN_BYTES * len(self.names)), pl.thread_pool_size()
        with self._lines() as text, Workers(min(threads, _MOST_THREADS)) as workers:
            list(itertools.islice(csv.reader(text, delimiter=self.separator), self._top))
            rest = io.StringIO(newline="")

            def closed_blocks() -> Iterator[str]:
                while block := text.read(size) + text.readline():
                    if '"' in block and block.count('"') % 2:  # it may end within a cell
                        rest.write(block)
                        return
                    yield block

            for cells in workers.stream(self._split, closed_blocks()):
                yield from cells
            if rest.tell():
                self._may_have_totals = True
                rest.seek(0)
                yield from self._uneven(itertools.chain(rest, text))

    def _split(self, block: str) -> Iterable[pl.DataFrame]:
        if totals.is_mentioned(block):
            self._may_have_totals = True
        with contextlib.suppress(pa.ArrowInvalid):
            if self.separator != " ":
                cells = self._even(block)
                # pyarrow pads a blank line, so only an empty first cell can hide one.
                if not ((cells["0"] == "").any() and _has_blank_line(block)):
                    return [cells]
        return self._uneven(io.StringIO(block, ""))

    def _even(self, block: str) -> pl.DataFrame:
        """In one piece, since pyarrow's own pieces cost more to join than its threads save."""
        content, places = pa.py_buffer(block.encode()), self._places
        table = pyarrow.csv.read_csv(
            content,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=places
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, newlines_in_values='"' in block, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string()), check_utf8=False
            ),
        )
        return pl.DataFrame(table).with_columns(fields=pl.lit(len(places), pl.UInt32))

    def _uneven(self, lines: Iterable[str]) -> Iterator[pl.DataFrame]:
        places, row, rows = self._places, pl.col("cells").list, split_rows(lines, self.separator)
        columns = {place: row.get(int(place), null_on_oob=True).fill_null("") for place in places}
        is_long = row.len() > len(places)  # but a run of separators is only an empty row
        is_empty = pl.when(is_long).then("cells").list.join("").str.strip_chars() == ""
        few = iter(lambda: list(itertools.islice(rows, _ROWS_AS_LISTS)), [])
        arrays = (pa.array(some, pa.large_list(pa.large_string())) for some in few)
        while block := list(itertools.islice(arrays, max(_BLOCK_BYTES // 8000 // len(places), 1))):
            cells = pl.DataFrame({"cells": pa.concat_arrays(block)})
            yield cells.select(**columns, fields=pl.when(is_empty).then(0).otherwise(row.len()))


def _has_blank_line(block: str) -> bool:
    return block[0] in "\r\n" or any(ends in block for ends in ("\n\n", "\n\r", "\r\r"))
