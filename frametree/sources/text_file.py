"""Read a delimited file: find its encoding and separator, and split it a block at a time."""

import codecs
import contextlib
import csv
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator

import polars as pl

from frametree.runtime.errors import FrametreeError
from frametree.sources import total_names
from frametree.sources.cells import Cells
from frametree.sources.files import open_stream
from frametree.sources.layout import HEAD_ROWS, find_separator, single_spaced, split_head
from frametree.sources.locations import Location
from frametree.sources.splitting import LONGEST_ROW, OpenQuoteError, split_blocks
from frametree.sources.text_options import TextOptions

BLOCK_BYTES = 1 << 22
COLUMN_BYTES = 1000  # a wide file has larger blocks, since each costs time for every column
_MOST_BREAKS_IN_A_NAME = 20  # on average; a header with more has swallowed rows of data
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\s*')  # a first line that Excel understands


class TextFile(Cells):
    """A CSV, TSV or other delimited file, or one whose columns are aligned with spaces."""

    def __init__(self, location: Location, options: TextOptions, is_fit: bool) -> None:
        # `_lines` needs these two, and reads the head that the base class is given.
        self.location = location
        self.options = options
        if options.sheet is not None:
            raise FrametreeError(f"{location} is not a workbook, so it has no sheets.")
        self._encoding = _encoding_of(location, options)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
        with self._lines() as text:
            lines = list(itertools.islice(text, HEAD_ROWS))
        declared = _DECLARED_SEPARATOR.fullmatch(lines[0]) if lines else None
        self.separator = options.separator or (declared[1] if declared else find_separator(lines))
        if len(self.separator) != 1 or not self.separator.isascii() or self.separator in '\r\n"':
            raise FrametreeError(f"separator must be one ASCII character, not {self.separator!r}.")
        with self._lines() as text:
            # Aligned columns have no cells of several lines, and are spaced all at once.
            head = lines if self.separator == " " else text
            rows = list(itertools.islice(split_head(head, self.separator), HEAD_ROWS))
        # A declaration of the separator counts as a blank line.
        super().__init__(location, options, is_fit, [[], *rows[1:]] if declared else rows)
        breaks = sum(cell.count("\n") for row in rows[: self._header_end] for cell in row)
        if breaks > _MOST_BREAKS_IN_A_NAME * len(self.names):
            raise FrametreeError(f"{location} has a quote that is never closed, in its header.")

    @contextlib.contextmanager
    def _lines(self) -> Iterator[io.TextIOWrapper]:
        """Open the text below any lines that the user skips."""
        with self.failing(), open_stream(self.location) as stream:
            try:
                text = io.TextIOWrapper(stream, self._encoding, newline="")
                _skip(text, self.options.skip_rows or 0)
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

    def _raw_blocks(self) -> Iterator[pl.DataFrame]:
        with self._lines() as text:
            _skip(csv.reader(text, delimiter=self.separator), self._header_end)
            blocks = split_blocks(self._whole_lines(text), self.separator, len(self.names))
            for lines, cells in blocks:
                yield cells.with_columns(may_be_total=total_names.is_mentioned(lines))

    def _whole_lines(self, text: io.TextIOWrapper) -> Iterator[str]:
        """Yield the rest of the text in blocks that end at the ends of lines."""
        size = max(BLOCK_BYTES, COLUMN_BYTES * len(self.names))
        while block := text.read(size) + text.readline():
            yield single_spaced(block) if self.separator == " " else block


def _encoding_of(location: Location, options: TextOptions) -> str:
    """Return the encoding that the user names, or else the UTF that the first bytes show."""
    with location.failing(), open_stream(location) as stream:
        encoding = options.encoding or json.detect_encoding(stream.read(4))
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
    return "utf-8-sig" if is_utf8 else encoding  # which drops any byte order mark


def _skip(items: Iterable[object], count: int) -> None:
    """Advance an iterator past its next `count` items."""
    for _ in itertools.islice(items, count):
        pass
