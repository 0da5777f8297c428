"""The first sheet of a workbook, as the cells that a text file would have."""

from collections.abc import Iterator

import polars as pl

from frametree.errors import FrametreeError
from frametree.extras import require
from frametree.sources.files import open_stream
from frametree.sources.locations import Location
from frametree.sources.text_file import HEAD_ROWS, Cells, TextOptions

_MIDNIGHT = " 00:00:00"


class Sheet(Cells):
    def __init__(self, location: Location, options: TextOptions, is_fit: bool) -> None:
        super().__init__(location, options, is_fit)
        (name, cells), *others = _sheets(location).items()
        rows = [[cell or "" for cell in row] for row in cells.head(HEAD_ROWS).rows()]
        top = self._find_header(rows)
        for other, more in others:
            if options.header is not False and cells.row(top - 1) in more.head(HEAD_ROWS).rows():
                raise FrametreeError(
                    f"The sheets {name!r} and {other!r} of {location} have the same columns. Read "
                    "those you want with pl.read_excel(path, sheet_name=...), and pass the frame."
                )
        self._cells = pl.DataFrame(
            {str(place): self._tidied(place, values) for place, values in enumerate(cells[top:])}
        )

    def _tidied(self, place: int, values: pl.Series) -> pl.Series:
        if values.str.ends_with(_MIDNIGHT).all():
            values = values.str.strip_suffix(_MIDNIGHT)
        return values.fill_null("")

    def _blocks(self) -> Iterator[pl.DataFrame]:
        yield self._cells


def _sheets(location: Location) -> dict[str, pl.DataFrame]:
    fastexcel, sheets = require("fastexcel", "excel"), {}
    with location.failing(as_what=" as a workbook"), open_stream(location) as stream:
        book = fastexcel.read_excel(stream.read())
        for name in book.sheet_names:
            text, numbers = (
                book.load_sheet(name, header_row=None, dtypes=kind).to_polars()
                for kind in ("string", "float")
            )
            if text.height:
                sheets[name] = pl.DataFrame(list(map(_with_all_digits, text, numbers)))
    if not sheets:
        raise FrametreeError(f"{location} is empty.")
    return sheets


def _with_all_digits(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds a number that it gives as text."""
    was_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(was_rounded, text)
