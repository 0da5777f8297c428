"""The first visible sheet of a workbook, as the cells that a text file would have."""

import functools
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree import ElementTree

import polars as pl

from frametree.runtime.errors import FrametreeError, require
from frametree.sources.cells import Cells, TextOptions
from frametree.sources.files import open_stream
from frametree.sources.layout import HEAD_ROWS
from frametree.sources.locations import Location
from frametree.text.parsing import with_true_numbers

_MIDNIGHT, _DAY_ZERO = " 00:00:00", "1899-12-31 "  # fastexcel gives any date or time both parts
_HOUR = 3600 * 10**9
_STAMP = r"^\d{4}-\d\d-\d\d \d\d:"
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"')
_NO_VALUE = re.compile(rb'r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^<]*(</f>)?(<v ?/>|<v></v>)?</c>')


class Sheet(Cells):
    def __init__(self, location: Location, options: TextOptions, is_fit: bool) -> None:
        with location.failing(as_what=" as a workbook"), open_stream(location) as stream:
            sheets = list(_visible_sheets(content := stream.read()))
            if not sheets:
                raise FrametreeError(f"{location} is empty.")
            (sheet, cells), *others = sheets
            xml = _xml_of(content, sheet.name)
        if found := _NO_VALUE.search(xml):
            raise FrametreeError(
                f"The formula in {found[1].decode()} of {location} has no stored value. "
                "Open the workbook in a spreadsheet program, and save it."
            )
        head = [[cell or "" for cell in row] for row in cells[:HEAD_ROWS].rows()]
        super().__init__(location, options, is_fit, head)
        blank, top = sheet.total_height - cells.height, self._top
        header = {*cells.row(top - 1), None} if options.header is not False else None
        for other, more in others:
            if any({*row, None} == header for row in more[:HEAD_ROWS].rows()):
                raise FrametreeError(
                    f"The sheets {sheet.name!r} and {other.name!r} of {location} have the same "
                    "columns. Read them with pl.read_excel(path, sheet_name=...), and pass a frame."
                )
        columns, left = cells.get_columns(), sheet.selected_columns[0].absolute_index
        for a, first, b, last in _MERGED.findall(xml):
            rows = range(int(first) - 1 - blank, min(int(last) - blank, cells.height))
            merged = columns[max(_place(a) - left, 0) : max(_place(b) - left + 1, 0)]
            # A merged cell that is alone in its row is a note.
            if rows and rows[0] >= top and sum(map(bool, cells.row(rows[0]))) > (a != b):
                for column in merged:
                    column.scatter(list(rows), merged[0][rows[0]])
        self._cells = pl.DataFrame({str(i): _tidied(c[top:]) for i, c in enumerate(columns)})

    def _blocks(self) -> Iterator[pl.DataFrame]:
        yield self._cells


def _tidied(values: pl.Series) -> pl.Series:
    values = values.str.strip_prefix(_DAY_ZERO)
    if values.str.ends_with(_MIDNIGHT).all():
        values = values.str.strip_suffix(_MIDNIGHT)
    return values.fill_null("")


def _visible_sheets(content: bytes) -> Iterator[tuple[Any, pl.DataFrame]]:
    """With their cells, from the first row that has any."""
    book = require("fastexcel", "excel").read_excel(content)
    for name in book.sheet_names:
        load = functools.partial(book.load_sheet, name, header_row=None, skip_rows=0)
        sheet = load(dtypes="string")
        if sheet.visible == "visible" and sheet.height:
            cells = _as_written(sheet.to_polars(), load)
            yield sheet, cells.filter(pl.any_horizontal(pl.all().is_not_null()).cum_max())


def _as_written(cells: pl.DataFrame, load: Callable[..., Any]) -> pl.DataFrame:
    """Mend what fastexcel's text loses, by loading the sheet as other types."""
    typed, columns = functools.cache(lambda kind: load(dtypes=kind).to_polars()), []
    for text in cells:
        numbers = typed("float")[text.name]
        was_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        text = numbers.cast(pl.String).zip_with(was_rounded, text)
        if (numbers != numbers.round()).any() and text.count() > numbers.count() + 1:
            # Text may load as a float, but never as a Boolean.
            text = with_true_numbers(text, typed("boolean")[text.name].is_not_null())
        if _are_durations(text.filter(text.str.contains(_STAMP))):
            text = _hours_text(typed("duration")[text.name]).fill_null(text)
        columns.append(text)
    return pl.DataFrame(columns)


def _are_durations(stamps: pl.Series) -> bool:
    """fastexcel gives a duration past a day as a date in 1900."""
    is_clock, is_date = stamps.str.starts_with(_DAY_ZERO), stamps.str.ends_with(_MIDNIGHT)
    return str(stamps.max()) < "1904" and not (is_clock.all() or (is_date & ~is_clock).all())


def _hours_text(durations: pl.Series) -> pl.Series:
    """As 36:00:00."""
    size = durations.dt.total_nanoseconds().abs()
    sign = (durations.to_physical() < 0).replace_strict({True: "-", False: ""}, default=None)
    within = (size % _HOUR).cast(pl.Time).dt.strftime(":%M:%S%.f")
    return sign + (size // _HOUR).cast(pl.String) + within


def _xml_of(content: bytes, name: str) -> bytes:
    """fastexcel tells nothing of merged cells or formulas. An .xls file has no XML."""
    if not content.startswith(b"PK"):
        return b""
    read = zipfile.ZipFile(io.BytesIO(content)).read
    book, links = (
        ElementTree.XML(read(f"xl/{part}")) for part in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    sheet = next(s for s in book.iterfind(".//{*}sheet") if s.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(found.attrib["Target"] for found in links if found.get("Id") == link)
    return read("xl/" + target.removeprefix("/xl/"))


def _place(letters: bytes) -> int:
    return int(sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))) - 1
