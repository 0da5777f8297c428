"""Workbooks as people and programs make them."""

import datetime
import struct

import polars as pl
import pytest
import xlsxwriter

import frametree as ft

ROWS = [("group", "x", "y"), ("a", 1, 5), ("a", 2, 6), ("b", 3, 7), ("b", 4, 8)]


@pytest.fixture
def book(tmp_path):
    return xlsxwriter.Workbook(tmp_path / "book.xlsx")


def sheet_of(book, rows=ROWS, top=0, left=0):
    sheet = book.add_worksheet()
    for place, row in enumerate(rows):
        sheet.write_row(top + place, left, row)
    return sheet


def read(book):
    book.close()
    return ft.read_text(book.filename)


def test_hidden_sheets_are_passed_over(book):
    hidden = sheet_of(book, ROWS[:2])
    sheet_of(book).activate()
    hidden.hide()
    assert read(book).rows() == ROWS[1:]


def test_a_second_sheet_with_the_columns_in_another_order(book):
    sheet_of(book)
    sheet_of(book, [row[::-1] for row in ROWS], 2, 1)
    with pytest.raises(ft.FrametreeError, match="same columns"):
        read(book)


@pytest.mark.parametrize(("top", "left"), [(1, 0), (4, 25)])
def test_merged_cells_have_their_value_in_each_place(book, top, left):
    sheet = sheet_of(book, ROWS, top, left)
    sheet.merge_range(top - 1, left, top - 1, left + 2, "Survey")
    sheet.merge_range(top + 1, left, top + 2, left, "c")
    sheet.merge_range(top + 3, left + 1, top + 4, left + 2, 9)
    sheet.merge_range(top + 6, left, top + 6, left + 2, "Source: a survey")
    assert read(book).rows() == [("c", 1, 5), ("c", 2, 6), ("b", 9, 9), ("b", 9, 9)]


def test_times_of_day_read_as_they_do_in_text(book, tmp_path):
    times = [datetime.time(*parts) for parts in ((0,), (9, 30), (12,), (23, 59, 59))]
    sheet = sheet_of(book)
    sheet.write_column(1, 1, times, book.add_format({"num_format": "hh:mm:ss"}))
    text = "".join(f"{time},{row[2]}\n" for time, row in zip(times, ROWS[1:], strict=True))
    (tmp_path / "same.csv").write_text("x,y\n" + text)
    assert read(book).drop("group").equals(ft.read_text(tmp_path / "same.csv"))


def test_a_formula_gives_its_stored_value(book):
    sheet_of(book).write_formula("C3", "=B3*30", None, 60)
    assert read(book)["y"].to_list() == [5, 60, 7, 8]


def test_a_formula_with_no_stored_value_is_named(book):
    sheet_of(book).write_formula("C3", "=B3*30", None, "")
    with pytest.raises(ft.FrametreeError, match=r"formula in C3 .* no stored value"):
        read(book)


def xls(names, rows):
    """The least that is an Excel 97 file: one sheet's records in a compound document."""

    def record(kind, layout="", *values):
        return struct.pack(f"<HH{layout}", kind, struct.calcsize(f"<{layout}"), *values)

    def entry(name, kind, child, start, size):
        label = f"{name}\0".encode("utf-16-le")
        return struct.pack(
            "<64sHBBiii36xiQ", label, len(label), kind, 1, -1, -1, child, start, size
        )

    records = [record(0x809, "HH12x", 0x600, 5), record(0x85, "IHBBc", 37, 0, 1, 0, b"s")]
    records += [record(0xA), record(0x809, "HH12x", 0x600, 0x10)]
    records += [
        record(0x204, "HHHHBc", 0, i, 0, 1, 0, name.encode()) for i, name in enumerate(names)
    ]
    for place, row in enumerate(rows, 1):
        records += [record(0x203, "HHHd", place, i, 0, value) for i, value in enumerate(row)]
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9i", 0x3E, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, -2, 0, -2, 0, 0
    )
    chains = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    entries = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    stream = b"".join([*records, record(0xA)])
    sectors = header.ljust(512, b"\xff"), chains.ljust(512, b"\xff"), entries.ljust(512, b"\0")
    return b"".join(sectors) + stream.ljust(4096, b"\0")


def test_an_xls_file(tmp_path):
    expected = pl.DataFrame({"x": [1, 2, 3], "y": [0.5, 1 / 3, 2.5]})
    (tmp_path / "old.xls").write_bytes(xls(expected.columns, expected.rows()))
    assert ft.read_text(tmp_path / "old.xls").equals(expected)


def test_true_numbers_are_not_taken_for_thousands_beside_decimal_commas(book):
    sheet_of(book, [("kg", "y"), *((n + 0.125, 1) for n in range(20)), ("24,5", 2)])
    book.close()
    with pytest.raises(ft.FrametreeError, match="holds '24,5'"):
        ft.read_text(book.filename)


@pytest.mark.parametrize("hours", [[5.5, 36, 60 * 24 + 1, 2000], [30, 50], [-2.5, 30], [0, 48]])
def test_durations_past_a_day(book, hours):
    style = book.add_format({"num_format": "[h]:mm:ss"})
    sheet_of(book, [("open", "y")]).write_column(1, 0, [h / 24 for h in hours], style)
    book.close()
    found = ft.read_text(book.filename)["open"]
    assert found.to_list() == [datetime.timedelta(hours=h) for h in hours]
