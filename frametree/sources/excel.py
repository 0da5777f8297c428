"""A sheet of a workbook, as the cells that a text file would have."""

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

_DAY_ZERO = datetime.datetime(1899, 12, 31)
_HOUR = datetime.timedelta(hours=1)
# A formula's cell and its stored value. Some writers give every tag a prefix, as in <x:c>.
_FORMULA = re.compile(
    rb'\br="(?P<cell>[A-Z]+\d+)"(?![^>]*t="str")[^>]*>\s*<(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>)?\s*'
    rb"(?:<(?:\w+:)?v>(?P<value>[^<]*))?"
)


class Sheet(Cells):
    """The sheet that the user names, or else the first that is visible and has cells."""

    def __init__(self, location: Location, options: TextOptions, is_fit: bool) -> None:
        with location.failing(as_what=" as a workbook"), open_stream(location) as stream:
            sheets = _sheets(content := stream.read(), options.sheet)
            if not sheets:
                raise FrametreeError(f"{location} is empty.")
            sheet, *others = sheets
            uncomputed = _uncomputed_formula(content, sheet.name)
        if uncomputed:
            raise FrametreeError(
                f"The formula in {uncomputed} of {location} has no stored value. "
                "Open the workbook in a spreadsheet program, and save it."
            )
        rows, left = _rows_of(sheet), sheet.start[1]
        skipped = options.skip_rows or 0
        super().__init__(location, options, is_fit, _as_head(rows[skipped:]))
        self._name = sheet.name
        self._other_heads = {other.name: _as_head(_rows_of(other, HEAD_ROWS)) for other in others}
        self._refuse_a_twin()
        if others:
            unread = f"{listing(self._other_heads, 5)} of {location.name}"
            what = f"the sheet{'s' * (len(others) > 1)} {unread}"
            self.omissions.append(Omission(what, "sheet= chooses the one to read"))
        top = skipped + self._top
        for (first_row, first), (last_row, last) in sheet.merged_cell_ranges or ():
            if top <= first_row < len(rows) and first >= left:
                _fill_merged(rows[first_row : last_row + 1], first - left, last - left)
        columns = [[row[place] for row in rows[top:]] for place in range(len(self.names))]
        self._cells = pl.DataFrame(dict(zip(self._places, map(_as_text, columns), strict=True)))

    def _blocks(self) -> Iterator[pl.DataFrame]:
        yield self._cells.with_columns(may_be_total=True)

    def _refuse_a_twin(self) -> None:
        """Another sheet with the same columns may hold the rest of the table."""
        header = {*self._head[self._top - 1], ""}
        for name, head in self._other_heads.items() if self._top else ():
            if any({*row, ""} == header for row in head):
                raise FrametreeError(
                    f"The sheets {self._name!r} and {name!r} of {self.location} have the same "
                    f"columns. Choose one with {self.options.remedy('sheet', self._name, name)}."
                )

    def where_else(self, name: str) -> str:
        for sheet, head in self._other_heads.items():
            if any(name_key(name) in map(name_key, row) for row in head):
                return (
                    f"The sheet {self._name!r} was read, and the sheet {sheet!r} has that column. "
                    f"Choose it with {self.options.remedy('sheet', sheet)}."
                )
        return super().where_else(name)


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
    return [[*map(_cell_text, row)] for row in rows[:HEAD_ROWS]]


def _fill_merged(rows: list[list[Any]], first: int, last: int) -> None:
    """Give each cell of a merged range its value, unless it is a note across an empty row."""
    if sum(cell != "" for cell in rows[0]) > (first != last):
        for row in rows:
            for place in range(first, min(last + 1, len(row))):
                row[place] = rows[0][first]


def _as_text(values: Sequence[Any]) -> pl.Series:
    kinds = set(map(type, values))
    if datetime.time in kinds and kinds & {datetime.date, datetime.datetime}:
        values = [*map(_past_midnight, values)]
    text = pl.Series([*map(_cell_text, values)], dtype=pl.String)
    if float in kinds and any(isinstance(value, str) and value for value in values):
        return with_true_numbers(text, pl.Series([isinstance(value, float) for value in values]))
    return text


def _past_midnight(value: Any) -> Any:
    """Among times of day, a date in 1900 is a time of 24 hours or more."""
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
        return f"{'-' * (value.days < 0)}{hours}{str(rest).removeprefix('0')}"
    return str(value)


def _uncomputed_formula(content: bytes, name: str) -> str | None:
    """Return the cell of a formula that no program has worked out, which calamine does not tell."""
    if not content.startswith(b"PK"):  # an .xls file has no XML
        return None
    read = zipfile.ZipFile(io.BytesIO(content)).read
    book = ElementTree.XML(read("xl/workbook.xml"))
    links = ElementTree.XML(read("xl/_rels/workbook.xml.rels"))
    sheet = next(s for s in book.iterfind(".//{*}sheet") if s.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(entry.attrib["Target"] for entry in links if entry.get("Id") == link)
    xml = read("xl/" + target.removeprefix("/xl/"))
    formulas = _FORMULA.findall(xml) if re.search(rb"[<:]f\b", xml) else []
    # XlsxWriter stores 0 for every formula, and asks the next program to work them out.
    awaits_a_program = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    are_placeholders = awaits_a_program and all(value in (b"0", b"") for _, value in formulas)
    return next((cell.decode() for cell, value in formulas if are_placeholders or not value), None)
