"""The cells of a text file or a sheet, as rows below a header."""

import functools
import itertools
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.wording import count_text
from frametree.sources.footnotes import find_footnotes
from frametree.sources.fragments import Fragment
from frametree.sources.layout import find_header
from frametree.sources.locations import Location
from frametree.sources.source import Omission
from frametree.sources.text_options import TextOptions
from frametree.sources.total_names import labels_of
from frametree.sources.totals import Totals, find_totals
from frametree.text.one_value import name_key

_FOOT_ROWS = 500
_CELL_BYTES = 16  # that polars takes for each cell, besides its text


@dataclass
class Room:
    """The bytes that a table's files may still take, to keep their cells from pass to pass."""

    size: float = 0


class Cells(Fragment):
    """Each cell is the text that was written, and an empty one is "" until `batches`."""

    separator = ","
    levels: Collection[str] = ()  # a fitted tree's, in lower case, which never name a total

    def __init__(
        self, location: Location, options: TextOptions, is_fit: bool, head: list[list[str]]
    ) -> None:
        """`head` has the first rows, below any that the user skips."""
        super().__init__(location)
        if not any(cell.strip() for row in head for cell in row):
            below = f" below its first {count_text(options.skip_rows or 0, 'line')}"
            raise FrametreeError(f"{location} is empty{below * bool(options.skip_rows)}.")
        header = find_header(head, options.header, may_have_titles=options.skip_rows is None)
        if header.like_data and options.header is None:
            raise FrametreeError(
                f"The first row of {location} looks like data and not a header: "
                f"{listing(header.like_data, 5)}. Say which with "
                f"{options.remedy('header', False, True)}."
            )
        self.options, self._is_fit = options, is_fit
        self.names, self._top = header.names, header.end
        self._head = head
        self._places = [str(place) for place in range(len(self.names))]
        self.schema = pa.schema(dict.fromkeys(header.columns, pa.string_view()))
        self.omissions: list[Omission] = []
        if header.titles:
            lines = f"{count_text(header.titles, 'line')} above the header of {location.name}"
            self.omissions.append(Omission(lines, "skip_rows= says how many lie above it"))
        self._has_totals = False
        self._room = Room()
        self._held: list[pl.DataFrame] | None = None

    def hold(self, room: Room) -> None:
        """Keep the cells of the next pass if they fit, and drop any that are kept now."""
        self._room, self._held = room, None

    @property
    def is_held(self) -> bool:
        return self._held is not None

    def where_else(self, name: str) -> str:
        """Say how to reach a column that the header lacks, if another row has its name."""
        for place, row in enumerate(self._head):
            if place != self._top - 1 and name_key(name) in map(name_key, row):
                above = place + (self.options.skip_rows or 0)
                remedy = self.options.remedy("skip_rows", above)
                return f"Row {above + 1} has that name. If it is the header, use {remedy}."
        return ""

    def _blocks(self) -> Iterator[pl.DataFrame]:
        """The rows below the header, with columns named by their places.

        If rows differ in length, `fields` has each one's, and the columns are cut or padded to fit.
        `may_be_total` is false for rows that surely have no total's name.
        """
        raise NotImplementedError

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        """A fit leaves totals and notes out. A prediction keeps them, so that positions hold."""
        places = {name: str(place) for place, name in reversed(list(enumerate(self.names)))}
        text = pl.col(list({places[name] for name in names}))
        count, notes, totals = 0, 0, list[pl.DataFrame]()
        for cells in self._rows():
            is_aside, notes = cells["note"], notes + int(cells["note"].sum())
            if len(named := self._totals_among(cells)):
                is_aside |= cells["row"].is_in(named["row"].implode())
                totals.append(named)
            runs = [(len(cells) - int(is_aside.sum()), False)]
            if self._is_fit:
                cells = cells.filter(~is_aside)
            else:
                runs = is_aside.rle().struct.unnest().rows()
            # Text stays in the form that polars holds, so that it comes back with no copy.
            table = cells.select(text.replace("", None)).to_arrow(
                compat_level=pl.CompatLevel.newest()
            )
            table = table.select([places[name] for name in names]).rename_columns(names)
            for length, aside in runs:
                yield table[:length].replace_schema_metadata({"totals": ""} if aside else None)
                table, count = table[length:], count + length
        if self.rows is None:
            self._has_totals = bool(totals)
            self._note_omissions(totals, notes)
        self.rows = count

    def _note_omissions(self, totals: list[pl.DataFrame], notes: int) -> None:
        file = self.location.name
        if totals:
            labels = Counter(label for some in totals for label in some["label"])
            rows = f"{count_text(labels.total(), 'row')} of totals in {file} ({listing(labels, 5)})"
            remedy = f"categories={[self._column_with_label(totals[0])]} keeps them as data"
            self.omissions.append(Omission(rows, remedy))
        if notes:
            rows = f"{count_text(notes, 'row')} below the table of {file}"
            self.omissions.append(Omission(rows, f"categories={self.names[:1]} keeps them as data"))

    def _column_with_label(self, named: pl.DataFrame) -> str:
        cells = zip(self.names, named.row(0), strict=False)
        return next(name for name, cell in cells if cell.strip() == named["label"][0])

    @functools.cached_property
    def _searched(self) -> list[str]:
        """The places of the columns in which a row may be named as a total or a note."""
        kept = set(map(name_key, self.options.categories))
        return [str(place) for place, name in enumerate(self.names) if name_key(name) not in kept]

    def _totals_among(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return the rows that are totals, each with its `label`."""
        if not (self._searched and cells["may_be_total"].any()):
            return pl.DataFrame()
        if self.rows is not None and not self._has_totals:  # as the first pass has shown
            return pl.DataFrame()
        named = cells.with_columns(labels_of(cells, self._searched, ()))
        named = named.filter(~pl.col("note"), pl.col("label").is_not_null())
        if named.is_empty():
            return named
        labels, last_row, _ = self._totals
        return named.filter(pl.col("label").is_in(labels) | pl.col("row").eq_missing(last_row))

    @functools.cached_property
    def _totals(self) -> Totals:
        """This takes a pass of its own, so it waits for a row that has a total's name."""

        def data() -> Iterator[pl.DataFrame]:
            return (cells.filter("filled", ~pl.col("note")) for cells in self._rows())

        totals = find_totals(data, self._places, self._searched, self.levels, self._has_comma)
        if len(rows := totals.doubtful) and self._is_fit:
            raise FrametreeError(
                f"{self.location}: rows {listing(rows['row'], 5)} are named {rows['label'][0]!r} "
                "and stand where totals would, but do not add up. Delete them, or keep them as "
                f"data with {self.options.remedy('categories', [self._column_with_label(rows)])}."
            )
        return totals

    @property
    def _has_comma(self) -> bool:
        """Whether a figure that reads both ways is taken to have a decimal comma, in a sum."""
        given = self.options.decimal_comma
        return self.separator == ";" if given is None else given

    def _rows(self) -> Iterator[pl.DataFrame]:
        """Give the blocks of `_checked_rows`, which are split only once if they fit in memory."""
        if self._held is not None:
            return iter(self._held)
        blocks, read = self._checked_rows(), deque[pl.DataFrame]()
        while self._room.size > 0:
            if (cells := next(blocks, None)) is None:
                self._held = list(read)
                return iter(self._held)
            read.append(cells)
            self._room.size -= cells.estimated_size() + _CELL_BYTES * cells.height * cells.width
        return itertools.chain((read.popleft() for _ in range(len(read))), blocks)

    def _checked_rows(self) -> Iterator[pl.DataFrame]:
        """Give the blocks, with each `row`'s number, and whether it is `filled` or a `note`."""
        places, width = self._places, len(self._places)
        unnamed = [place for place in places[1:] if not self.names[int(place)]]
        fields = pl.col("fields")
        short: list[pl.DataFrame] = []  # the two shortest rows
        for cells in self._with_notes():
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

    def _with_notes(self) -> Iterator[pl.DataFrame]:
        """The last rows are held back, since only the end shows which are notes or padding."""
        places, width = self._places, len(self._places)
        first_row = (self.options.skip_rows or 0) + self._top + 1
        held, start = pl.DataFrame(), first_row
        end = pl.col("filled").cum_max(reverse=True).sum()
        for cells in self._blocks():
            fields = pl.col("fields") if "fields" in cells else pl.lit(width)
            is_full = cells.select(_is_filled(places[:1]).all()).item()  # which spares the others
            filled = pl.lit(True) if is_full else _is_filled(places) | (fields > width)
            cells = cells.with_row_index("row", start).select(
                *places, "row", "may_be_total", fields=fields, filled=filled, note=False
            )
            start, earlier = start + len(cells), len(held)
            held = pl.concat([held, cells]) if earlier else cells
            # A block goes whole if it can, since parts of two would have to be copied into one.
            if (count := min(held.select(end).item() - _FOOT_ROWS, earlier)) > 0:
                yield held[:count]
                held = held[count:]
        if len(held) and (count := held.select(end).item() - _FOOT_ROWS) > 0:
            yield held[:count]
            held = held[count:]
        if width > 1 and len(held):
            held = held[: held.select(end).item()]
            rows = [[*row[:-1], ""][: row[-1]] for row in held.select(*places, "fields").rows()]
            is_whole = held["row"].first() == first_row
            levels = self.levels
            if "0" not in self._searched:  # the user has said that this column holds levels
                levels = {row[0].strip().lower() for row in rows if len(row) == width}
            notes = find_footnotes(rows, width, levels, is_whole, self._has_comma)
            held = held.with_columns(note=pl.int_range(pl.len()).is_in(notes))
        yield from [held] if len(held) else []

    def _refuse(self, ragged: pl.DataFrame) -> None:
        for row in ragged.head(1).iter_rows(named=True):
            cells = list(row.values())[: min(row["fields"], len(self.names))]
            text = self.separator.join(cells + ["…"] * (row["fields"] > len(cells)))
            raise FrametreeError(
                f"{self.location}: row {row['row']:,} has {row['fields']} fields, and the header "
                f"has {len(self.names)}: {text[:60]!r}. Mend that ragged row."
            )


def _is_filled(places: list[str]) -> pl.Expr:
    return pl.any_horizontal(pl.col(places).str.strip_chars(" \t\xa0`\x1a").ne_missing(""))
