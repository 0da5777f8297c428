"""A delimited file: its encoding, its separator, and its lines a block at a time."""

import codecs
import contextlib
import csv
import io
import itertools
import json
import re
from collections.abc import Iterator

import polars as pl

from frametree.runtime.errors import FrametreeError
from frametree.sources import total_names
from frametree.sources.cells import Cells
from frametree.sources.files import open_stream
from frametree.sources.layout import HEAD_ROWS, find_separator, single_spaced, split_head
from frametree.sources.locations import Location
from frametree.sources.splitting import LONGEST_ROW, OpenQuoteError, split_blocks
from frametree.sources.text_options import TextOptions

_BLOCK_BYTES = 1 << 22
_COLUMN_BYTES = 1000  # a wide file has larger blocks, since each costs time for every column


class TextFile(Cells):
    def __init__(self, location: Location, options: TextOptions, is_fit: bool) -> None:
        self.location, self.options = location, options
        if options.sheet is not None:
            raise FrametreeError(f"{location} is not a workbook, so it has no sheets.")
        with location.failing(), open_stream(location) as stream:
            self._encoding = options.encoding or json.detect_encoding(stream.read(4))
            is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
        self._encoding = "utf-8-sig" if is_utf8 else self._encoding
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
        with self._lines() as text:
            lines = list(itertools.islice(text, HEAD_ROWS))
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
        self.separator = options.separator or (declared[1] if declared else find_separator(lines))
        if len(self.separator) != 1 or not self.separator.isascii() or self.separator in '\r\n"':
            raise FrametreeError(f"separator must be one ASCII character, not {self.separator!r}.")
        with self._lines() as text:
            # Aligned columns have no cells of several lines, and are spaced all at once.
            head = lines if self.separator == " " else text
            rows = list(itertools.islice(split_head(head, self.separator), HEAD_ROWS))
        super().__init__(location, options, is_fit, [[], *rows[1:]] if declared else rows)
        breaks = sum(cell.count("\n") for row in rows[: self._top] for cell in row)
        if breaks > 20 * len(self.names):
            raise FrametreeError(f"{location} has a quote that is never closed, in its header.")

    @contextlib.contextmanager
    def _lines(self) -> Iterator[io.TextIOWrapper]:
        """Open the text below any lines that the user skips."""
        with self.failing(), open_stream(self.location) as stream:
            try:
                text = io.TextIOWrapper(stream, self._encoding, newline="")
                list(itertools.islice(text, self.options.skip_rows or 0))
                yield text
            except UnicodeError:
                raise FrametreeError(
                    f"{self.location} is not {self._encoding.removesuffix('-sig')} text. Name its "
                    "encoding: for Western Windows files, use "
                    f"{self.options.remedy('encoding', 'cp1252')}."
                ) from None
            except (csv.Error, OpenQuoteError) as error:
                raise FrametreeError(
                    f"{self.location} has a quote that is never closed: {error}. Close it."
                ) from None

    def _blocks(self) -> Iterator[pl.DataFrame]:
        with self._lines() as text:
            list(itertools.islice(csv.reader(text, delimiter=self.separator), self._top))
            blocks = split_blocks(self._whole_lines(text), self.separator, len(self.names))
            for lines, cells in blocks:
                yield cells.with_columns(may_be_total=total_names.is_mentioned(lines))

    def _whole_lines(self, text: io.TextIOWrapper) -> Iterator[str]:
        size = max(_BLOCK_BYTES, _COLUMN_BYTES * len(self.names))
        while block := text.read(size) + text.readline():
            yield single_spaced(block) if self.separator == " " else block
