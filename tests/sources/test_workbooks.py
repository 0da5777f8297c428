"""Workbooks as people and programs make them."""

import datetime
import re
import zipfile

import pytest
import xlsxwriter
import xlwt

import frametree as ft
from frametree.cli import main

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


def rewritten(book, change):
    """Close the book, and change the XML of its first sheet as another writer would have it."""
    book.close()
    with zipfile.ZipFile(book.filename) as before:
        parts = {name: before.read(name).decode() for name in before.namelist()}
    with zipfile.ZipFile(book.filename, "w") as after:
        for name, xml in parts.items():
            after.writestr(name, change(xml) if name.endswith("sheet1.xml") else xml)
    return book.filename


@pytest.mark.parametrize("value", ["", 60])
def test_formulas_in_xml_whose_tags_have_a_prefix(book, value):
    sheet_of(book).write_formula("C3", "=B3*30", None, value)
    path = rewritten(
        book, lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x=")
    )
    if value:
        assert ft.read_text(path)["y"].to_list() == [5, 60, 7, 8]
    else:
        with pytest.raises(ft.FrametreeError, match=r"formula in C3 .* no stored value"):
            ft.read_text(path)


def test_the_zeros_that_stand_for_formulas_never_worked_out_are_refused(book):
    sheet_of(book).write_column("C2", [f"=B{row}*30" for row in range(2, 6)])
    with pytest.raises(ft.FrametreeError, match=r"formula in C2 .* no stored value"):
        read(book)


@pytest.mark.parametrize("error", ["#DIV/0!", "#SPILL!", "#CALC!", "#BLOCKED!"])
def test_a_cell_with_an_error_is_missing(book, error):
    sheet_of(book).write_formula("C3", "=1/0", None, "#DIV/0!")
    path = rewritten(book, lambda xml: xml.replace("#DIV/0!", error))
    assert ft.read_text(path)["y"].to_list() == [5, None, 7, 8]


def test_a_workbook_whose_dates_count_from_1904(tmp_path):
    book = xlsxwriter.Workbook(tmp_path / "mac.xlsx", {"date_1904": True})
    row = datetime.time(9, 30), datetime.date(2024, 1, 2), datetime.timedelta(hours=36)
    sheet = sheet_of(book, [("clock", "day", "wait")])
    for place, form in enumerate(("hh:mm", "yyyy-mm-dd", "[h]:mm")):
        sheet.write(1, place, row[place], book.add_format({"num_format": form}))
    assert read(book).rows() == [row]


def test_an_xls_file_with_merged_cells(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("old")
    for place, row in enumerate([("x", "y"), (1, 0.5), (2, 1 / 3), (3, 2.5)]):
        for column, value in enumerate(row):
            sheet.write(place, column, value)
    sheet.write(0, 2, "group")
    sheet.write_merge(1, 3, 2, 2, "a")
    book.save(tmp_path / "old.xls")
    rows = [(1, 0.5, "a"), (2, 1 / 3, "a"), (3, 2.5, "a")]
    assert ft.read_text(tmp_path / "old.xls").rows() == rows


def test_the_error_names_the_sheet_that_has_the_column(book, tmp_path, capsys):
    sheet_of(book, [("About",), ("Made for the board",)])
    sheet_of(book, [("Survey",), *ROWS], top=1)
    book.close()
    path = str(book.filename)
    with pytest.raises(ft.FrametreeError, match=r"no column 'y'.*sheet 'Sheet2'.*sheet='Sheet2'"):
        ft.fit(path, "y")
    assert ft.read_text(path, sheet="Sheet2").rows() == ROWS[1:]
    assert ft.read_text(path, sheet="Sheet2", skip_rows=2).rows() == ROWS[1:]
    with pytest.raises(ft.FrametreeError, match=r"no sheet 'Data'.*'Sheet1', 'Sheet2'"):
        ft.read_text(path, sheet="Data")
    command = ["fit", path, "--target", "y", "-o", str(tmp_path / "tree.parquet")]
    assert main(command) == 1
    assert "--sheet Sheet2" in capsys.readouterr().err
    assert main([*command, "--sheet", "Sheet2"]) == 0


def test_a_sheet_that_was_not_read_is_said(book):
    sheet_of(book)
    sheet_of(book, [("About",)])
    book.close()
    assert "Left out: the sheet 'Sheet2' of book.xlsx." in str(ft.fit(book.filename, "y"))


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


def test_a_clock_format_past_a_day_gives_durations(book):
    style = book.add_format({"num_format": "hh:mm"})
    sheet_of(book, [("open", "y")]).write_column(1, 0, [0.25, 1.5], style)
    assert read(book)["open"].dt.total_hours().to_list() == [6, 36]
