"""A text file or a sheet as a fragment: its header, and its rows without totals and notes."""

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.wording import count_text
from frametree.sources.block_cache import Allowance, BlockCache
from frametree.sources.footnotes import find_footnotes
from frametree.sources.fragments import Fragment, set_aside
from frametree.sources.layout import find_header
from frametree.sources.locations import Location
from frametree.sources.rows import (
    as_lists,
    checked,
    data_rows,
    numbered,
    position_names,
    with_notes,
)
from frametree.sources.source import Omission
from frametree.sources.text_options import TextOptions
from frametree.sources.total_names import labels_of
from frametree.sources.totals import Totals, find_totals
from frametree.text.one_value import name_key


class Cells(Fragment):
    """A fragment whose cells are the text that was written. A subclass supplies `_raw_blocks`.

    `head` has the first rows, below any that the user skips, in which the header is found.
    An empty cell is "" in a block, and null in `batches`.
    """

    separator = ","
    levels: Collection[str] = ()  # a fitted tree's, in lower case, which never name a total

    def __init__(
        self, location: Location, options: TextOptions, is_fit: bool, head: list[list[str]]
    ) -> None:
        super().__init__(location)
        if not any(cell.strip() for row in head for cell in row):
            skipped = options.skip_rows
            below = f" below its first {count_text(skipped, 'line')}" if skipped else ""
            raise FrametreeError(f"{location} is empty{below}.")
        header = find_header(head, options.header, may_have_titles=options.skip_rows is None)
        if header.like_data and options.header is None:
            raise FrametreeError(
                f"The first row of {location} looks like data and not a header: "
                f"{listing(header.like_data, 5)}. Say which with "
                f"{options.remedy('header', False, True)}."
            )
        self.options = options
        self.names = header.names
        self.schema = pa.schema(dict.fromkeys(header.columns, pa.string_view()))
        self.omissions: list[Omission] = []
        if header.titles:
            lines = f"{count_text(header.titles, 'line')} above the header of {location.name}"
            self.omissions.append(Omission(lines, "skip_rows= says how many lie above it"))
        self._is_fit = is_fit
        self._head = head
        self._header_end = header.end
        self._first_row = (options.skip_rows or 0) + header.end + 1  # its number in the file
        self._positions = position_names(len(self.names))
        self._has_totals = False
        self._cache = BlockCache(Allowance())

    def hold(self, allowance: Allowance) -> None:
        """Keep the cells of the next pass if they fit, and drop any that are kept now."""
        self._cache = BlockCache(allowance)

    @property
    def is_held(self) -> bool:
        return self._cache.is_filled

    def where_else(self, name: str) -> str:
        """Say how to reach a column that the header lacks, if another row has its name."""
        for index, row in enumerate(self._head):
            if index != self._header_end - 1 and name_key(name) in map(name_key, row):
                above = index + (self.options.skip_rows or 0)
                remedy = self.options.remedy("skip_rows", above)
                return f"Row {above + 1} has that name. If it is the header, use {remedy}."
        return ""

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        """Yield these columns as text. The first whole pass also settles `rows` and `omissions`.

        A fit leaves totals and notes out. A prediction keeps them, so that its rows match the
        file's, but in batches that are marked by `set_aside`.
        """
        n_rows = 0
        n_notes = 0
        all_totals: list[pl.DataFrame] = []
        for cells in self._blocks():
            is_aside = cells["note"]
            n_notes += int(is_aside.sum())
            totals = self._totals_among(cells)
            if len(totals):
                is_aside |= cells["row"].is_in(totals["row"].implode())
                all_totals.append(totals)
            if self._is_fit:
                cells = cells.filter(~is_aside)
                yield self._as_arrow(cells, names)
            else:
                yield from _in_runs(self._as_arrow(cells, names), is_aside)
            n_rows += len(cells)
        if self.rows is None:
            self._has_totals = bool(all_totals)
            self._note_omissions(all_totals, n_notes)
        self.rows = n_rows

    def _as_arrow(self, cells: pl.DataFrame, names: Sequence[str]) -> pa.Table:
        """Return the named columns of a block, with null for an empty cell."""
        # Only the empty name can repeat, and then it means the first such column.
        position_of: dict[str, str] = {}
        for name, position in zip(self.names, self._positions, strict=True):
            position_of.setdefault(name, position)
        positions = [position_of[name] for name in names]
        text = cells.select(pl.col(list(set(positions))).replace("", None))
        # Text stays in the form that polars holds, so that it comes back with no copy.
        table = text.to_arrow(compat_level=pl.CompatLevel.newest())
        return table.select(positions).rename_columns(names)

    def _raw_blocks(self) -> Iterator[pl.DataFrame]:
        """Yield the rows below the header, in blocks as `rows.py` describes them.

        Each must have `may_be_total`, and also `fields` if rows can differ in length.
        """
        raise NotImplementedError

    def _blocks(self) -> Iterator[pl.DataFrame]:
        """Make a pass over the blocks, from memory if they are held."""
        return self._cache.blocks(self._read_blocks)

    def _read_blocks(self) -> Iterator[pl.DataFrame]:
        """Yield the file's blocks, with their rows numbered, marked and checked."""
        width = len(self.names)
        blocks = numbered(self._raw_blocks(), width, self._first_row)
        blocks = with_notes(blocks, width, self._notes_among)
        # A prediction also keeps each blank row or note that has the table's width.
        is_data = pl.col("filled") & ~pl.col("note")
        is_scored = (pl.col("fields") == width) | (width == 1) | is_data
        for cells in checked(blocks, self.location, self.names, self.separator):
            yield cells.filter("filled" if self._is_fit else is_scored)

    def _notes_among(self, foot: pl.DataFrame) -> list[int]:
        """Return the indices of the notes among the file's last rows."""
        width = len(self.names)
        rows = as_lists(foot, width)
        is_whole = foot["row"].first() == self._first_row
        levels = self.levels
        if self._positions[0] not in self._searched:  # the user has said that it holds levels
            levels = {row[0].strip().lower() for row in rows if len(row) == width}
        return find_footnotes(rows, width, levels, is_whole, self._has_comma)

    def _totals_among(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return the rows of a block that are totals, each with its `label`."""
        if not (self._searched and cells["may_be_total"].any()):
            return pl.DataFrame()
        if self.rows is not None and not self._has_totals:  # as the first pass has shown
            return pl.DataFrame()
        named = cells.with_columns(labels_of(cells, self._searched, ()))
        named = named.filter(~pl.col("note"), pl.col("label").is_not_null())
        if named.is_empty():
            return named
        has_label = pl.col("label").is_in(self._totals.labels)
        return named.filter(has_label | pl.col("row").eq_missing(self._totals.last_row))

    @functools.cached_property
    def _totals(self) -> Totals:
        """The file's totals. Finding them takes more passes, so it waits for a row named as one."""

        def data() -> Iterator[pl.DataFrame]:
            return (data_rows(cells) for cells in self._blocks())

        totals = find_totals(data, self._positions, self._searched, self.levels, self._has_comma)
        rows = totals.doubtful
        if len(rows) and self._is_fit:
            raise FrametreeError(
                f"{self.location}: rows {listing(rows['row'], 5)} are named {rows['label'][0]!r} "
                "and stand where totals would, but do not add up. Delete them, or keep them as "
                f"data with {self.options.remedy('categories', [self._column_with_label(rows)])}."
            )
        return totals

    @functools.cached_property
    def _searched(self) -> list[str]:
        """The positions of the columns in which a row may be named as a total or a note."""
        kept = set(map(name_key, self.options.categories))
        return [str(index) for index, name in enumerate(self.names) if name_key(name) not in kept]

    @property
    def _has_comma(self) -> bool:
        """Whether a figure that reads with either decimal mark is summed as having a comma."""
        stated = self.options.decimal_comma
        return self.separator == ";" if stated is None else stated

    def _note_omissions(self, totals: list[pl.DataFrame], n_notes: int) -> None:
        """Record the totals and notes of a pass, so that the user is told of them."""
        file = self.location.name
        if totals:
            labels = Counter(label for block in totals for label in block["label"])
            rows = f"{count_text(labels.total(), 'row')} of totals in {file} ({listing(labels, 5)})"
            remedy = f"categories={[self._column_with_label(totals[0])]} keeps them as data"
            self.omissions.append(Omission(rows, remedy))
        if n_notes:
            rows = f"{count_text(n_notes, 'row')} below the table of {file}"
            self.omissions.append(Omission(rows, f"categories={self.names[:1]} keeps them as data"))

    def _column_with_label(self, named: pl.DataFrame) -> str:
        """Return the name of the column in which the first of these rows has its label."""
        cells = zip(self.names, named.row(0), strict=False)
        return next(name for name, cell in cells if cell.strip() == named["label"][0])


def _in_runs(table: pa.Table, is_aside: pl.Series) -> Iterator[pa.Table]:
    """Cut a table into runs of data and runs of rows that are set aside, and mark the latter."""
    start = 0
    for length, is_run_aside in is_aside.rle().struct.unnest().rows():
        run = table.slice(start, length)
        yield set_aside(run) if is_run_aside else run
        start += length
