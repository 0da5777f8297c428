"""A delimited file as rows of text below a header."""

import codecs
import contextlib
import csv
import functools
import io
import itertools
import json
import re
import shlex
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.csv

from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.wording import count_text
from frametree.sources import totals
from frametree.sources.files import open_stream
from frametree.sources.locations import Location
from frametree.sources.parts import Part, Span
from frametree.sources.totals import FIGURE
from frametree.text.one_value import MISSING_AMONG_VALUES

HEAD_ROWS = 200
_FOOT_ROWS = 500
_BLOCK_BYTES = 1 << 22
_ROWS_AS_LISTS = 1000  # Python's collector would keep visiting more
_CELL_BYTES = 1 << 24
_MOST_TITLE_LINES = 12
_SEPARATORS = "\t;|,"  # the comma last, since it also turns up inside names and numbers
_END = "\x1f\x1f"  # a line put after the last, which an unclosed quote swallows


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
    """Each cell is the text that was written, and an empty one is ""."""

    separator = ","
    levels: Collection[str] = ()  # a fitted tree's, in lower case, which never name a total
    _may_have_totals = True  # as far as the blocks so far show

    def __init__(self, location: Location, options: TextOptions, is_fit: bool) -> None:
        super().__init__(location)
        self.options, self._is_fit = options, is_fit
        self.names: list[str] = []
        self.notes: list[str] = []
        self._top = 0

    def _blocks(self) -> Iterator[pl.DataFrame]:
        """The rows below the header, with columns named by their places.

        If rows differ in length, `fields` has each one's, and the columns are cut or padded to fit.
        """
        raise NotImplementedError

    def batches(self, names: Sequence[str], rows: int, span: Span | None = None) -> Iterator[Any]:
        """A fit leaves totals and notes out. A prediction keeps them, so that positions hold."""
        places = {name: str(place) for place, name in reversed(list(enumerate(self.names)))}
        count, notes, labels = 0, 0, Counter[str]()
        for cells in self._rows():
            is_aside, notes = cells["note"], notes + int(cells["note"].sum())
            if len(named := self._named(cells)):
                named = named.filter(pl.col("label").is_in(self._totals))
                is_aside |= cells["row"].is_in(named["row"].implode())
                labels.update(named["label"])
            runs = [(len(cells) - int(is_aside.sum()), False)]
            if self._is_fit:
                cells = cells.filter(~is_aside)
            else:
                runs = is_aside.rle().struct.unnest().rows()
            table = cells.select(places[name] for name in dict.fromkeys(names)).to_arrow(
                compat_level=pl.CompatLevel.oldest()
            )
            table = table.select([places[name] for name in names]).rename_columns(names)
            for length, aside in runs:
                yield table[:length].replace_schema_metadata({"totals": ""} if aside else None)
                table, count = table[length:], count + length
        if self.rows is None and labels:
            total = f"{count_text(labels.total(), 'row')} of totals in {self.location.name}"
            self.notes.append(f"{total} ({listing(labels, 5)})")
        if self.rows is None and notes:
            self.notes.append(f"{count_text(notes, 'row')} below the table of {self.location.name}")
        self.rows = count

    def _named(self, cells: pl.DataFrame) -> pl.DataFrame:
        kept = self.options.categories
        places = [str(place) for place, name in enumerate(self.names) if name not in kept]
        if not (places and self._may_have_totals):
            return pl.DataFrame()
        return totals.named_total(cells.filter(~pl.col("note")), places, self.levels)

    @functools.cached_property
    def _totals(self) -> list[str]:
        """This takes a pass of its own, so it waits for a row that has a total's name."""
        places, found, gaps, ends = list(map(str, range(len(self.names)))), [], [], []
        for cells in self._rows():
            cells = cells.filter("filled", ~pl.col("note"))
            ends += [*cells["row"].head(1), *cells["row"].tail(1)]
            if len(named := self._named(cells)):
                found.append(named)
                cells = cells.join(named, "row", how="anti")
            gaps.append(cells.select(pl.col(places).str.strip_chars().eq("").sum(), pl.len()))
        *counts, height = pl.concat(gaps).sum().row(0)
        full = [place for place, count in zip(places, counts, strict=True) if 20 * count < height]
        sure, doubtful = totals.judge(named := pl.concat(found), full, [ends[0], ends[-1]])
        if doubtful and self._is_fit:
            rows = named.filter(label=doubtful[0])
            name = next(n for n, c in zip(self.names, rows, strict=False) if doubtful[0] in c[0])
            raise FrametreeError(
                f"{self.location}: rows {listing(rows['row'], 5)} are named {doubtful[0]!r}, and "
                "may be totals. Delete them, or keep them as data with "
                f"{self.options.remedy('categories', [name])}."
            )
        return sure

    def _rows(self) -> Iterator[pl.DataFrame]:
        """The blocks, with each `row`'s number, and whether it is `filled` or a `note`."""
        width = len(self.names)
        places = list(map(str, range(width)))
        unnamed = [place for place in places[1:] if not self.names[int(place)]]
        fields = pl.col("fields")
        short: list[pl.DataFrame] = []  # the two shortest rows
        for cells in self._with_notes(places):
            data = cells.filter("filled", ~pl.col("note"))
            if unnamed and data.select(_is_filled(unnamed).any()).item():
                raise FrametreeError(
                    f"A column of {self.location} has values but no name. Name it."
                )
            odd = data.filter(fields != width)
            # Between spaces, a cell that is left out moves those after it.
            self._refuse(odd if self.separator == " " else odd.filter(fields > width))
            if len(odd):
                usual = data.select(pl.col(places).ne_missing("").mean() > 0.5).row(0)
                last = max(place + 1 for place in range(width) if usual[place] or not place)
                short = [pl.concat([*short, odd.with_columns(last=last)]).bottom_k(2, by="fields")]
            is_row = (fields == width) | (width == 1) | (pl.col("filled") & ~pl.col("note"))
            yield cells.filter("filled" if self._is_fit else is_row)
        # Leaving out empty fields is a writer's habit. One row alone has lost some.
        for two in short:
            self._refuse(
                two.filter(fields == fields.min(), fields.is_unique(), fields < pl.col("last"))
            )

    def _with_notes(self, places: list[str]) -> Iterator[pl.DataFrame]:
        """The last rows are held back, since only the end shows which are notes or padding."""
        held, start, width = pl.DataFrame(), self._top + 1, len(places)
        end = pl.col("filled").cum_max(reverse=True).sum()
        for cells in self._blocks():
            fields = pl.col("fields") if "fields" in cells else pl.lit(width)
            is_full = cells.select(_is_filled(places[:1]).all()).item()  # which spares the others
            filled = pl.lit(True) if is_full else _is_filled(places) | (fields > width)
            cells = cells.with_row_index("row", start).select(
                *places, "row", fields=fields, filled=filled, note=False
            )
            start, held = start + len(cells), pl.concat([held, cells]) if len(held) else cells
            if (count := held.select(end).item() - _FOOT_ROWS) > 0:
                yield held[:count]
                held = held[count:]
        if width > 1 and len(held):
            held = held[: held.select(end).item()]
            rows = held.select(*places, "fields").rows()
            notes = totals.foot([[*row[:-1], ""][: row[-1]] for row in rows], width, self.levels)
            held = held.with_columns(note=pl.int_range(pl.len()).is_in(notes))
        yield from [held] if len(held) else []

    def _refuse(self, ragged: pl.DataFrame) -> None:
        for row in ragged.head(1).iter_rows(named=True):
            cells = list(row.values())[: min(row["fields"], len(self.names))]
            text = self.separator.join(cells)
            raise FrametreeError(
                f"{self.location}: row {row['row']:,} has {row['fields']} fields, and the header "
                f"has {len(self.names)}: {text[:60]!r}. Mend that ragged row."
            )

    def _find_header(self, rows: list[list[str]]) -> int:
        """Set the names, and return the first row below them."""
        rows = [[cell.strip() for cell in row] for row in rows]
        filled = [place for place, row in enumerate(rows) if any(row)]
        if not filled:
            raise FrametreeError(f"{self.location} is empty.")
        lengths = [len(rows[place]) for place in filled]
        width = _usual(lengths)
        top = filled[0] if self.options.header is False else _below_titles(rows, filled, width)
        names, body = rows[top], [row for row in rows[top + 1 :] if len(row) >= width]
        if self.options.header is False:
            width = max(n for n in lengths if n == width or lengths.count(n) > 1)
            names, top = [f"column_{place + 1}" for place in range(width)], -1
        elif _is_data(names, body):
            if above := _header_above(rows[top - 1] if top else [], [names, *body], width):
                names, top, body = above, top - 1, [names, *body]
            elif self.options.header is None:
                raise FrametreeError(
                    f"The first row of {self.location} looks like data and not a header: "
                    f"{listing(names, 5)}. Say which with "
                    f"{self.options.remedy('header', False, True)}."
                )
        elif not any(names[width:]) and lengths.count(len(names)) == 1:
            names = names[:width]
        if titles := sum(place < top for place in filled):
            self.notes.append(
                f"{count_text(titles, 'line')} above the header of {self.location.name}"
            )
        used = {place for row in body for place, cell in enumerate(row) if cell}
        for place, name in enumerate(names):
            name = name or (f"column_{place + 1}" if place and place in used else "")
            if name and name in self.names:  # as pandas names it
                others = (f"{name}.{count}" for count in itertools.count(1))
                name = next(n for n in others if n not in names and n not in self.names)
            self.names.append(name)
        named = [name for place, name in enumerate(self.names) if name or place in used]
        self.schema, self._top = pa.schema(dict.fromkeys(named, pa.large_string())), top + 1
        return self._top


def _is_filled(places: list[str]) -> pl.Expr:
    return pl.any_horizontal(pl.col(places).str.strip_chars(" \t\xa0`\x1a").ne_missing(""))


def _usual(lengths: list[int]) -> int:
    """The commonest length of a row, but for a run of notes at the foot."""
    table = list(itertools.dropwhile(lambda length: length == 1, reversed(lengths)))
    return statistics.mode(table if len(table) > 2 else reversed(lengths or [1]))


def _header_above(names: list[str], body: list[list[str]], width: int) -> list[str]:
    """The names in a row that was taken for a title, if they fit the data right below it."""
    if len(names) >= width:
        is_title = names[1:].count("") > 1 and (not names[1] or FIGURE.fullmatch(names[1]))
        return [] if is_title or not any(names) else names
    # R gives its row labels no header cell, and other writers end only the data rows.
    if len(names) != max(width - 1, 2) or not all(names):
        return []
    if not any(row[-1] for row in body):
        return [*names, ""]
    return ["", *names] if len({row[0] for row in body}) == len(body) else []


def _below_titles(rows: list[list[str]], filled: list[int], width: int) -> int:
    """A title has other separators than the table, or fills few of its cells, or is a comment."""
    fullest = max(sum(map(bool, rows[place])) for place in filled)

    def is_title(row: list[str]) -> bool:
        is_sparse = 2 * sum(map(bool, row)) <= fullest and not all(row[1:width] or [""])
        is_comment = row[0].startswith(("# ", "##", "```"))
        is_total = totals.TOTAL.match(row[0]) and any(map(FIGURE.fullmatch, row))
        is_wide = any(row[width:]) and sum(len(other) == len(row) for other in rows) == 1
        return bool(len(row) < width or is_wide or is_comment or is_sparse or is_total)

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
    columns = itertools.zip_longest(*body, fillvalue="")
    return [
        not (FIGURE.fullmatch(cell) or cell.lower() in MISSING_AMONG_VALUES)
        for cell, below in zip(row, columns, strict=False)
        if 2 * sum(bool(FIGURE.fullmatch(value)) for value in below) > sum(map(bool, below))
    ]


def _is_data(row: list[str], body: list[list[str]]) -> bool:
    """A header is a word above figures, or a run of years, or words that never recur."""
    figures = [cell for cell in row if FIGURE.fullmatch(cell)]
    years = [int(cell) for cell in figures if re.fullmatch(r"(1[89]|20)\d\d", cell)]
    steps = {later - earlier for earlier, later in itertools.pairwise(years)}
    recurs = any(
        cell and cell == other for below in body for cell, other in zip(row, below, strict=False)
    )
    is_years = len(years) == len(figures) and len(steps) == 1 and not recurs
    return not (is_years or any(_words_above_figures(row, body))) and bool(figures or recurs)


class TextFile(Cells):
    _may_have_totals = False

    def __init__(self, location: Location, options: TextOptions, is_fit: bool) -> None:
        super().__init__(location, options, is_fit)
        with location.failing(), open_stream(location) as stream:
            self._encoding = options.encoding or json.detect_encoding(stream.read(4))
            is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
        self._encoding = "utf-8-sig" if is_utf8 else self._encoding
        csv.field_size_limit(max(csv.field_size_limit(), _CELL_BYTES))
        with self._lines() as text:
            lines = list(itertools.islice(text, HEAD_ROWS))
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
        self.separator = options.separator or (declared[1] if declared else _separator(lines))
        if len(self.separator) != 1 or not self.separator.isascii() or self.separator in '\r\n"':
            raise FrametreeError(f"separator must be one ASCII character, not {self.separator!r}.")
        with self._lines() as text:
            rows = list(itertools.islice(_split(text, self.separator), HEAD_ROWS))
        top = self._find_header([[], *rows[1:]] if declared else rows)
        if sum(cell.count("\n") for row in rows[:top] for cell in row) > 20 * len(self.names):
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
        places = list(map(str, range(len(self.names))))
        with self._lines() as text:
            list(itertools.islice(csv.reader(text, delimiter=self.separator), self._top))
            while block := text.read(_BLOCK_BYTES) + text.readline():
                is_open = '"' in block and block.count('"') % 2 == 1  # it may end within a cell
                self._may_have_totals |= is_open or totals.is_mentioned(block)
                if is_open:
                    yield from self._uneven(itertools.chain(io.StringIO(block, ""), text), places)
                elif (cells := self._even(block, places)) is not None:
                    yield cells
                else:
                    yield from self._uneven(io.StringIO(block, ""), places)

    def _even(self, block: str, places: list[str]) -> pl.DataFrame | None:
        with contextlib.suppress(pa.ArrowInvalid):
            if self.separator != " ":
                table = pyarrow.csv.read_csv(
                    pa.py_buffer(block.encode()),
                    pyarrow.csv.ReadOptions(column_names=places),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.separator,
                        newlines_in_values='"' in block,
                        ignore_empty_lines=False,
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
                )
                cells = pl.DataFrame(table)
                # pyarrow pads a blank line, so only an empty first cell can hide one.
                if not ((cells["0"] == "").any() and _has_blank_line(block)):
                    return cells.with_columns(fields=pl.lit(len(places), pl.UInt32))
        return None

    def _uneven(self, lines: Iterable[str], places: list[str]) -> Iterator[pl.DataFrame]:
        row, rows = pl.col("cells").list, _split(lines, self.separator)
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


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Unlike the readers of pyarrow, polars and pandas, this keeps a short row and its length."""
    if is_aligned := separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    rows = csv.reader(
        itertools.chain(lines, [_END]), delimiter=separator, skipinitialspace=is_aligned
    )
    last = next(rows)
    for row in rows:
        yield last
        last = row
    if last != [_END]:
        raise csv.Error(repr(last[-1].removesuffix(_END)[:40]))


def _separator(lines: list[str]) -> str:
    """The one that gives most rows the same number of cells.

    DuckDB's sniffer and Python's each go wrong on a title, a ragged row or decimal commas.
    """

    def agreeing_rows(separator: str) -> int:
        widths: list[int] = []
        with contextlib.suppress(csv.Error):  # the lines may end within quotes
            widths.extend(len(row) for row in _split(lines, separator) if row)
        return widths.count(usual) if (usual := _usual(widths)) > 1 else 0

    def most_have(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)

    best = max(_SEPARATORS, key=agreeing_rows)
    count, spaced = agreeing_rows(best), agreeing_rows(" ")
    if best == "\t" and spaced >= count and most_have(r"\d\.?  +[-.\d]"):
        return " "
    is_bare = 2 * count < spaced and most_have(r"\S  +\S|(^| )[-.\d]+ [-.\d]+\s+\S|\.\d+ [-.\d]+\s")
    return " " if is_bare and len(lines[0].split()) != 1 else best if count else ","
