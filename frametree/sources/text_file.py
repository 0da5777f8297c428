"""A delimited file as rows of text below a header."""

import codecs
import contextlib
import csv
import io
import itertools
import json
import re
import shlex
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.csv

from frametree.errors import FrametreeError, listing
from frametree.features.parsing import MISSING_AMONG_VALUES, MISSING_WORDS
from frametree.sources.files import open_stream
from frametree.sources.locations import Location
from frametree.sources.parts import Part, Span
from frametree.sources.source import check_unique
from frametree.wording import count_text

HEAD_ROWS = 200
_HEAD_BYTES = 1 << 22
_BLOCK_BYTES = 1 << 20  # small, since pyarrow reads many blocks ahead
_BLOCKS_AT_ONCE = 8
_MOST_TITLE_LINES = 12
_SEPARATORS = "\t;|,"  # the comma last, since it also turns up inside names and numbers
FOOTER = re.compile(
    r"(?i)\s*(#( |$)|©|\(\d+ rows?\b|\d+ rows? (selected|in set)"
    r"|(data )?(sources?|notes?):|(last updated|generated|exported|completion time)\b.*\d)"
)
_FIGURE = re.compile(r"[^A-Za-z]*\d([^A-Za-z]|[eETZ])*")


@dataclass(frozen=True)
class TextOptions:
    """None leaves the choice to the reader, which refuses a file that it cannot be sure of."""

    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    decimal_comma: bool | None = None
    categories: tuple[str, ...] = ()
    day_first: bool | None = None
    null_values: tuple[str, ...] | None = None
    caller: str = "fit"  # or "read_text", or "command": whose terms a remedy is given in

    def remedy(self, option: str, *values: Any) -> str:
        """How this caller gives the option one of these values."""
        if self.caller != "command":
            given = f"{option}={' or '.join(map(repr, values))}"
            is_own = self.caller == "read_text" or option == "exclude"
            return given if is_own else f"ft.read_text(path, {given}) as the data"
        flag = option.replace("_", "-")
        if isinstance(values[0], bool):
            return " or ".join(f"--{flag}" if value else f"--no-{flag}" for value in values)
        listed = values[0] if isinstance(values[0], list) else values[:1]
        return f"--{flag} {shlex.join(listed)}"


class Cells(Part):
    """For a fit, a missing word is null here unless it was quoted. An empty cell is ""."""

    separator = ","

    def __init__(self, location: Location, options: TextOptions, is_fit: bool) -> None:
        super().__init__(location)
        self.options, self._is_fit = options, is_fit
        padded = [f"{a}{word}{b}" for word in MISSING_WORDS for a in ("", " ") for b in ("", " ")]
        self._null_words = padded if is_fit and options.null_values is None else []
        self.names: list[str] = []
        self.notes: list[str] = []
        self.data_rows: range | None = None  # those between any totals and notes, once known

    def _blocks(self) -> Iterator[pl.DataFrame]:
        """The rows below the header, with columns named by their places."""
        raise NotImplementedError

    def batches(self, names: Sequence[str], rows: int, span: Span | None = None) -> Iterator[Any]:
        """A prediction keeps an empty row, so that positions hold, unless it pads the end."""
        places = {name: str(place) for place, name in reversed(list(enumerate(self.names)))}
        unnamed = [str(place) for place, name in enumerate(self.names) if place and not name]
        is_filled = pl.any_horizontal(pl.all().str.strip_chars().ne_missing(""))
        waiting = None
        for cells in self._blocks():
            if unnamed and cells.select(unnamed).select(is_filled.any()).item():
                raise FrametreeError(
                    f"A column of {self.location} has values but no name. Name it."
                )
            if self._is_fit:
                cells = cells.filter(is_filled)
            elif cells.width > 1:
                cells = cells if waiting is None else pl.concat([waiting, cells])
                end = cells.select(is_filled.cum_max(reverse=True).sum()).item()
                cells, waiting = cells[:end], cells[end:]
            table = cells.to_arrow(compat_level=pl.CompatLevel.oldest())
            yield table.select([places[name] for name in names]).rename_columns(names)

    def _find_header(self, rows: list[list[str]]) -> int:
        """Set the names, and return the first row below them."""
        rows = [[cell.strip() for cell in row] for row in rows]
        filled = [place for place, row in enumerate(rows) if any(row)]
        if not filled:
            raise FrametreeError(f"{self.location} is empty.")
        width = statistics.mode(len(rows[place]) for place in reversed(filled))
        top = filled[0] if self.options.header is False else _below_titles(rows, filled, width)
        names, body = rows[top], [row for row in rows[top + 1 :] if len(row) == width]
        if self.options.header is False:
            self.names, top = [f"column_{place + 1}" for place in range(width)], -1
        elif self.options.header is None and _is_data(names, body):
            names = rows[top - 1] if top else []
            # R gives its row labels no header cell, and other writers end only the data rows.
            has_labels = len({row[0] for row in [rows[top], *body]}) > len(body)
            ends_empty = not any(row[-1] for row in body)
            is_short = len(names) == max(width - 1, 2) and (has_labels or ends_empty)
            if not all(names) or not (len(names) == width or is_short):
                raise FrametreeError(
                    f"The first row of {self.location} looks like data and not a header: "
                    f"{listing(rows[top], 5)}. Say which with "
                    f"{self.options.remedy('header', False, True)}."
                )
            gap, top = [""] * (width - len(names)), top - 1
            self.names = names + gap if ends_empty else gap + names
        else:
            self.names = names[:width]
        if titles := sum(place < top for place in filled):
            self.notes.append(
                f"{count_text(titles, 'line')} above the header of {self.location.name}"
            )
        named = [
            name
            for place, name in enumerate(self.names)
            if name or (not place and any(row[0] for row in body))
        ]
        check_unique(named)
        self.schema = pa.schema(dict.fromkeys(named, pa.large_string()))
        return top + 1


def _below_titles(rows: list[list[str]], filled: list[int], width: int) -> int:
    """A title has other separators than the table, or fills few of its cells, or is a comment."""
    fullest = max(sum(map(bool, rows[place])) for place in filled)

    def is_title(row: list[str]) -> bool:
        is_sparse = 2 * sum(map(bool, row)) <= fullest and not all(row[1:width] or [""])
        is_comment = row[0].startswith(("# ", "##", "```"))
        return len(row) < width or any(row[width:]) or is_comment or is_sparse

    top = next((place for place in filled if not is_title(rows[place])), filled[0])
    # Details such as "Exported,2024-01-31" can fill a narrow table, but a gap then follows them.
    for place in filled:
        if (
            top < place <= _MOST_TITLE_LINES
            and not any(rows[place - 1])
            and not is_title(rows[place])
        ):
            words = _words_above_figures(rows[place], rows[place + 1 :])
            return place if words and all(words) else top
    return top


def _words_above_figures(row: list[str], body: list[list[str]]) -> list[bool]:
    """For each column that is mostly numbers or dates: whether the row has a word there."""
    columns = zip(*(other for other in body if len(other) == len(row)), strict=True)
    return [
        not (_FIGURE.fullmatch(cell) or cell.lower() in MISSING_AMONG_VALUES)
        for cell, below in zip(row, columns, strict=False)
        if 2 * sum(bool(_FIGURE.fullmatch(value)) for value in below) > sum(map(bool, below))
    ]


def _is_data(row: list[str], body: list[list[str]]) -> bool:
    """A header is a word above figures, or a run of years, or words that never recur."""
    figures = [cell for cell in row if _FIGURE.fullmatch(cell)]
    years = [int(cell) for cell in figures if re.fullmatch(r"(1[89]|20)\d\d", cell)]
    steps = {later - earlier for earlier, later in itertools.pairwise(years)}
    recurs = any(
        cell and cell == other for below in body for cell, other in zip(row, below, strict=False)
    )
    is_years = len(years) == len(figures) and len(steps) == 1 and not recurs
    return not (is_years or any(_words_above_figures(row, body))) and bool(figures or recurs)


class TextFile(Cells):
    def __init__(self, location: Location, options: TextOptions, is_fit: bool) -> None:
        super().__init__(location, options, is_fit)
        with location.failing(), open_stream(location) as stream:
            start = stream.read(_HEAD_BYTES)
        self._encoding = (options.encoding or json.detect_encoding(start)).removesuffix("-sig")
        with self._decoding(), self._open() as stream:
            text = codecs.getincrementaldecoder("utf-8")().decode(stream.read(_HEAD_BYTES))
        lines = list(itertools.islice(io.StringIO(text.removeprefix("\ufeff"), ""), 5 * HEAD_ROWS))
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
        self.separator = options.separator or (declared[1] if declared else _separator(lines))
        if len(self.separator) != 1 or not self.separator.isascii() or self.separator in '\r\n"':
            raise FrametreeError(f"separator must be one ASCII character, not {self.separator!r}.")
        found = list(_rows(["\n", *lines[1:]] if declared else lines, self.separator))
        rows, ends = [row for row, _ in found], [0, *(end for _, end in found)]
        top = self._find_header(rows) if rows or not lines else 0
        if not rows or ends[top] - top > _MOST_TITLE_LINES or top == len(rows) < len(lines):
            raise FrametreeError(
                f"{location} has a quote that is never closed, in or above its header."
            )
        self._lines_above = ends[top]
        self._bytes_above = len("".join(lines[: ends[top]]).encode()) + 3 * text.startswith(
            "\ufeff"
        )
        self._block_bytes = max(_BLOCK_BYTES, 16 * max(map(len, lines)))

    def _open(self) -> Any:
        return pa.transcoding_input_stream(open_stream(self.location), self._encoding, "utf-8")

    @contextlib.contextmanager
    def _decoding(self) -> Iterator[None]:
        with self.failing():
            try:
                yield
            except (UnicodeDecodeError, pa.ArrowInvalid) as error:
                if isinstance(error, pa.ArrowInvalid) and "UTF8" not in str(error):
                    raise
                remedy = self.options.remedy("encoding", "cp1252")
                raise FrametreeError(
                    f"{self.location} is not {self._encoding} text. Name its encoding: for "
                    f"Western Windows files, use {remedy}."
                ) from None

    def _blocks(self) -> Iterator[pl.DataFrame]:
        kept = [
            str(place) for place, name in enumerate(self.names) if name in self.options.categories
        ]
        as_written, last = self._parsed([]), ""
        for cells in self._parsed(self._null_words):
            last = (cells.item(-1, -1) if cells.height else last) or ""
            yield cells.with_columns(next(as_written).select(kept)) if kept else cells
        # An unclosed quote in the last column swallows the rest of the file without a ragged row.
        if "\n" in last and not self._tail().endswith(b'"'):
            raise FrametreeError(
                f"{self.location} has a quote that is never closed, at {last[:40]!r}."
            )

    def _tail(self) -> bytes:
        with self._open() as stream:
            tail = b""
            while block := stream.read(_BLOCK_BYTES):
                tail = block.rstrip() or tail
        return tail

    def _parsed(self, null_words: list[str]) -> Iterator[pl.DataFrame]:
        places = [str(place) for place in range(len(self.names))]
        ragged: list[Any] = []
        footers: list[tuple[Any, int]] = []  # each with the number of whole rows above it
        skipped = whole = 0

        def on_ragged_row(row: Any) -> str:
            nonlocal skipped
            skipped += 1
            if FOOTER.match(row.text.lstrip('"')):
                footers.append((row, row.number - skipped))
            elif row.text.strip(self.separator + " \t`\x1a"):
                ragged.append(row)
            return "error" if ragged else "skip"

        with self._decoding(), self._open() as stream:
            stream.read(self._bytes_above)
            try:
                with pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        column_names=places, use_threads=False, block_size=self._block_bytes
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.separator,
                        newlines_in_values=True,
                        ignore_empty_lines=len(places) > 1,
                        invalid_row_handler=on_ragged_row,
                    ),
                    pyarrow.csv.ConvertOptions(
                        column_types=dict.fromkeys(places, pa.string()),
                        null_values=null_words,
                        strings_can_be_null=True,
                        quoted_strings_can_be_null=False,
                    ),
                ) as batches:
                    while some := list(itertools.islice(batches, _BLOCKS_AT_ONCE)):
                        whole += sum(map(len, some))
                        yield pl.DataFrame(pa.Table.from_batches(some))
            except pa.ArrowInvalid as error:
                if not ragged and "Empty CSV" not in str(error):
                    raise
        for row in ragged or [row for row, above in footers if above < whole]:
            raise FrametreeError(
                f"{self.location}: row {row.number + self._lines_above:,} has "
                f"{row.actual_columns} fields, and the header has {row.expected_columns}: "
                f"{row.text[:60]!r}. Mend that ragged row."
            )
        note = f"{count_text(len(footers), 'line')} below the table of {self.location.name}"
        if footers and note not in self.notes:
            self.notes.append(note)


def _rows(lines: list[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Each row, and the line that it ends on."""
    reader = csv.reader(lines, delimiter=separator)
    with contextlib.suppress(csv.Error):  # a cell past its size limit, which pyarrow can read
        yield from ((row, reader.line_num) for row in itertools.islice(reader, HEAD_ROWS))


def _separator(lines: list[str]) -> str:
    """The one that gives most rows the same number of cells.

    DuckDB's sniffer and Python's each go wrong on a title, a ragged row or decimal commas.
    """

    def agreeing_rows(separator: str) -> int:
        widths = [len(row) for row, _ in _rows(lines, separator) if row]
        usual = statistics.mode(reversed(widths or [1]))
        return widths.count(usual) if usual > 1 else 0

    return best if agreeing_rows(best := max(_SEPARATORS, key=agreeing_rows)) else ","
