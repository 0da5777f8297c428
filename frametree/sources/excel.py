"""Read a sheet of a workbook as the cells that a text file would have."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

import polars as pl

from frametree.runtime.errors import FrametreeError, listing, require, unknown
from frametree.sources.cells import Cells
from frametree.sources.files import open_stream
from frametree.sources.layout import HEAD_ROWS
from frametree.sources.locations import Location
from frametree.sources.source import Omission
from frametree.sources.text_options import TextOptions
from frametree.text.one_value import name_key
from frametree.text.parsing import with_true_numbers

_DAY_ZERO = datetime.datetime(1899, 12, 31)  # Excel counts 1 January 1900 as day 1
_HOUR = datetime.timedelta(hours=1)
# A formula's cell and its stored value. Some writers give every tag a prefix, as in <x:c>.
_FORMULA = re.compile(
    rb'\br="(?P<cell>[A-Z]+\d+)"(?![^>]*t="str")[^>]*>\s*<(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>)?\s*'
    rb"(?:<(?:\w+:)?v>(?P<value>[^<]*))?"
)


class Sheet(Cells):
    """The sheet that the user names, or else the first that is visible and has cells."""

    def __init__(self, location: Location, options: TextOptions, is_fit: bool) -> None:
        sheet, *others = _load(location, options.sheet)
        rows = _rows_of(sheet)
        skipped = options.skip_rows or 0
        super().__init__(location, options, is_fit, _as_head(rows[skipped:]))
        self._name = sheet.name
        self._other_heads = {other.name: _as_head(_rows_of(other, HEAD_ROWS)) for other in others}
        self._refuse_a_twin()
        if others:
            noun = "sheets" if len(others) > 1 else "sheet"
            what = f"the {noun} {listing(self._other_heads, 5)} of {location.name}"
            self.omissions.append(Omission(what, "sheet= chooses the one to read"))
        top = skipped + self._header_end
        _fill_merged_cells(sheet, rows, top)
        columns = {
            position: _as_text([row[index] for row in rows[top:]])
            for index, position in enumerate(self._positions)
        }
        self._cells = pl.DataFrame(columns)

    def _raw_blocks(self) -> Iterator[pl.DataFrame]:
        yield self._cells.with_columns(may_be_total=True)

    def _refuse_a_twin(self) -> None:
        """Raise if another sheet has the same columns, since it may hold the rest of the table."""
        if not self._header_end:
            return
        header = {*self._head[self._header_end - 1], ""}
        for name, head in self._other_heads.items():
            if any({*row, ""} == header for row in head):
                raise FrametreeError(
                    f"The sheets {self._name!r} and {name!r} of {self.location} have the same "
                    f"columns. Choose one with {self.options.remedy('sheet', self._name, name)}."
                )

    def where_else(self, name: str) -> str:
        """Say how to reach a column that the header lacks, if another sheet or row has its name."""
        for sheet, head in self._other_heads.items():
            if any(name_key(name) in map(name_key, row) for row in head):
                return (
                    f"The sheet {self._name!r} was read, and the sheet {sheet!r} has that column. "
                    f"Choose it with {self.options.remedy('sheet', sheet)}."
                )
        return super().where_else(name)


def _load(location: Location, chosen: str | None) -> list[Any]:
    """Load the sheet to read, followed by any others that could have been meant."""
    with location.failing(as_what=" as a workbook"), open_stream(location) as stream:
        content = stream.read()
        sheets = _sheets(content, chosen)
        if not sheets:
            raise FrametreeError(f"{location} is empty.")
        uncomputed = _uncomputed_formula(content, sheets[0].name)
    if uncomputed:
        raise FrametreeError(
            f"The formula in {uncomputed} of {location} has no stored value. "
            "Open the workbook in a spreadsheet program, and save it."
        )
    return sheets


def _sheets(content: bytes, chosen: str | None) -> list[Any]:
    """Load the chosen sheet, or else every visible one. Those with no cells are left out."""
    calamine = require("python_calamine", "excel")
    book = calamine.load_workbook(io.BytesIO(content))
    tables = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [table.name for table in tables if table.visible == calamine.SheetVisibleEnum.Visible]
    if chosen is not None:
        if chosen not in book.sheet_names:
            raise unknown("sheet", chosen, book.sheet_names)
        names = [chosen]
    sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names)
    return [sheet for sheet in sheets if sheet.height]


def _rows_of(sheet: Any, most: int | None = None) -> list[list[Any]]:
    """Return the values from the sheet's first row, and from the first column that has any."""
    left = sheet.start[1]
    return [row[left:] for row in sheet.to_python(skip_empty_area=False, nrows=most)]


def _as_head(rows: list[list[Any]]) -> list[list[str]]:
    """Return the first rows as text, in which to look for a header."""
    return [[_cell_text(value) for value in row] for row in rows[:HEAD_ROWS]]


def _fill_merged_cells(sheet: Any, rows: list[list[Any]], top: int) -> None:
    """Copy each merged range's value to all its cells, in the `rows` from `top` down."""
    left = sheet.start[1]
    for (first_row, first_column), (last_row, last_column) in sheet.merged_cell_ranges or ():
        if top <= first_row < len(rows) and first_column >= left:
            _fill_range(rows[first_row : last_row + 1], first_column - left, last_column - left)


def _fill_range(rows: list[list[Any]], first: int, last: int) -> None:
    """Fill the columns from `first` to `last`, unless the range is a note across an empty row."""
    n_filled = sum(cell != "" for cell in rows[0])
    is_note = n_filled == 1 and first != last
    if not n_filled or is_note:
        return
    for row in rows:
        for index in range(first, min(last + 1, len(row))):
            row[index] = rows[0][first]


def _as_text(values: Sequence[Any]) -> pl.Series:
    """Return a column's values as text."""
    types = set(map(type, values))
    if datetime.time in types and types & {datetime.date, datetime.datetime}:
        values = [_past_midnight(value) for value in values]
    text = pl.Series([_cell_text(value) for value in values], dtype=pl.String)
    if float in types and any(isinstance(value, str) and value for value in values):
        return with_true_numbers(text, pl.Series([isinstance(value, float) for value in values]))
    return text


def _past_midnight(value: Any) -> Any:
    """Turn a date in 1900 into a duration. Among times of day, it is a time of 24 hours or more."""
    if isinstance(value, datetime.date) and value.year == 1900:
        return datetime.datetime.fromisoformat(value.isoformat()) - _DAY_ZERO
    return value


def _cell_text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.timedelta):  # as 36:00:00
        hours, rest = divmod(abs(value), _HOUR)
        sign = "-" if value.days < 0 else ""
        return f"{sign}{hours}{str(rest).removeprefix('0')}"
    return str(value)


def _uncomputed_formula(content: bytes, name: str) -> str | None:
    """Return the cell of a formula that no program has worked out, which calamine does not tell."""
    if not content.startswith(b"PK"):  # an .xls file is no zip archive, and has no XML
        return None
    archive = zipfile.ZipFile(io.BytesIO(content))
    book = ElementTree.XML(archive.read("xl/workbook.xml"))
    xml = _sheet_xml(archive, book, name)
    formulas = _FORMULA.findall(xml) if re.search(rb"[<:]f\b", xml) else []
    # XlsxWriter stores 0 for every formula, and asks the next program to work them out.
    awaits_a_program = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    are_placeholders = awaits_a_program and all(value in (b"0", b"") for _, value in formulas)
    return next((cell.decode() for cell, value in formulas if are_placeholders or not value), None)


def _sheet_xml(archive: zipfile.ZipFile, book: ElementTree.Element, name: str) -> bytes:
    """Return the XML of a named sheet, by following the workbook's link to it."""
    links = ElementTree.XML(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
    return archive.read("xl/" + target.removeprefix("/xl/"))
