"""The steps through which blocks of cells pass: number the rows, mark notes, check lengths.

A block is a frame of text, whose columns are named by their `positions`: "0", "1" and so on.
Beside those, `numbered` gives it these:

- `row`: the row's number in the file, from 1.
- `fields`: how many cells the row had, before it was cut or padded to the header's width.
- `filled`: whether any of its cells has something in it.
- `note`: whether it is a note below the table. It is false until `with_notes` sets it.
- `may_be_total`: false if the row surely has no total's name.
"""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

from frametree.runtime.errors import FrametreeError
from frametree.sources.locations import Location

_FOOT_ROWS = 500  # at the end of a file, among which notes are looked for
_PADDING = " \t\xa0`\x1a"  # blanks, the backticks of a code fence, and DOS's end-of-file mark


def position_names(width: int) -> list[str]:
    """Return the names that a block gives to its columns of cells."""
    return [str(index) for index in range(width)]


def data_rows(cells: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of a block that are neither blank nor notes."""
    is_data = cells["filled"] & ~cells["note"]
    return cells if is_data.all() else cells.filter(is_data)


def numbered(blocks: Iterable[pl.DataFrame], width: int, first_row: int) -> Iterator[pl.DataFrame]:
    """Yield the blocks with the columns that the later steps need."""
    positions = position_names(width)
    start = first_row
    for cells in blocks:
        fields = pl.col("fields") if "fields" in cells else pl.lit(width)
        # If the first column is full, the others need not be looked at.
        is_full = cells.select(_is_filled(positions[:1]).all()).item()
        filled = pl.lit(True) if is_full else _is_filled(positions) | (fields > width)
        row = pl.int_range(start, start + len(cells), dtype=pl.get_index_type())
        cells = cells.with_columns(row=row, fields=fields, filled=filled, note=False)
        start += len(cells)
        yield cells


def with_notes(
    blocks: Iterable[pl.DataFrame], width: int, find_notes: Callable[[pl.DataFrame], list[int]]
) -> Iterator[pl.DataFrame]:
    """Yield the blocks with `note` set, and without the blank rows at the end of the file.

    The last rows are held back, since only the end shows which they are. `find_notes` is given
    them, and returns the indices of the notes. A table of one column keeps all its rows.
    """
    held = pl.DataFrame()
    for cells in blocks:
        n_earlier = len(held)
        held = pl.concat([held, cells]) if n_earlier else cells
        # The new block waits whole, since slices of two blocks would have to be copied into one.
        n_ready = min(_filled_height(held) - _FOOT_ROWS, n_earlier)
        if n_ready > 0:
            yield held[:n_ready]
            held = held[n_ready:]
    if not len(held):
        return
    n_ready = _filled_height(held) - _FOOT_ROWS
    if n_ready > 0:
        yield held[:n_ready]
        held = held[n_ready:]
    if width > 1:
        held = held[: _filled_height(held)]
        held = held.with_columns(note=pl.int_range(pl.len()).is_in(find_notes(held)))
    if len(held):
        yield held


def as_lists(cells: pl.DataFrame, width: int) -> list[list[str]]:
    """Return each row's cells without padding. A row that was cut ends in one extra, empty cell."""
    rows = zip(cells.iter_rows(), cells["fields"], strict=True)
    return [[*row[:width], ""][:n_fields] for row, n_fields in rows]


def checked(
    blocks: Iterable[pl.DataFrame], location: Location, names: list[str], separator: str
) -> Iterator[pl.DataFrame]:
    """Yield the blocks, and raise at a row of data that does not fit the header's `names`."""
    width = len(names)
    unnamed = [str(index) for index in range(1, width) if not names[index]]
    fields = pl.col("fields")
    shortest = None  # the two shortest rows so far

    def refuse_any(ragged: pl.DataFrame) -> None:
        if len(ragged):
            raise _ragged_error(ragged.head(1), location, width, separator)

    for cells in blocks:
        data = data_rows(cells)
        if unnamed and data.select(_is_filled(unnamed).any()).item():
            raise FrametreeError(f"A column of {location} has values but no name. Name it.")
        ragged = data.filter(fields != width)
        # Between spaces, a cell that is left out moves those after it, so a short row is wrong too.
        refuse_any(ragged if separator == " " else ragged.filter(fields > width))
        if len(ragged):
            ragged = ragged.with_columns(usual_fields=_usual_fields(data, width))
            candidates = ragged if shortest is None else pl.concat([shortest, ragged])
            shortest = candidates.bottom_k(2, by="fields")
        yield cells
    # Leaving out empty fields is a writer's habit. One row alone has lost some.
    if shortest is not None:
        is_alone = (fields == fields.min()) & fields.is_unique()
        refuse_any(shortest.filter(is_alone, fields < pl.col("usual_fields")))


def _usual_fields(data: pl.DataFrame, width: int) -> int:
    """Count the columns up to the last that most rows fill."""
    is_usual = data.select(pl.col(position_names(width)).ne_missing("").mean() > 0.5).row(0)
    return max((index + 1 for index in range(width) if is_usual[index]), default=1)


def _ragged_error(
    row: pl.DataFrame, location: Location, width: int, separator: str
) -> FrametreeError:
    n_fields = row["fields"].item()
    cells = list(row.row(0)[: min(n_fields, width)])
    if n_fields > width:
        cells.append("…")
    return FrametreeError(
        f"{location}: row {row['row'].item():,} has {n_fields} fields, and the header "
        f"has {width}: {separator.join(cells)[:60]!r}. Mend that ragged row."
    )


def _filled_height(cells: pl.DataFrame) -> int:
    """Count the rows up to the last that is filled."""
    return int(cells.select(pl.col("filled").cum_max(reverse=True).sum()).item())


def _is_filled(positions: list[str]) -> pl.Expr:
    return pl.any_horizontal(pl.col(positions).str.strip_chars(_PADDING).ne_missing(""))
