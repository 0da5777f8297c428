"""Which lines of a text file are its header and its data, and how they split into cells."""

import gzip

import polars as pl
import pytest
import xlsxwriter
from tables import penguins, textbook

import frametree as ft
from frametree.sources import text_file

TABLE = penguins().with_columns(pl.col("island").replace("Dream", "Rêve, île"))
CLEAN = TABLE.write_csv()
LINES = CLEAN.splitlines()

SAME = {
    "tabs.tsv": TABLE.write_csv(separator="\t"),
    "pipes.txt": TABLE.write_csv(separator="|"),
    "all quoted.csv": TABLE.write_csv(quote_style="always"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": TABLE.write_csv(separator="\t").encode("utf-16"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "blank rows.csv": "\n".join(
        ["", ",,,,,,,", *LINES[:9], "", "  ", ",,,,,,,", ",,", *LINES[9:], "", ""]
    ),
    "spaces.csv": "\n".join([LINES[0].replace(",", " , "), *LINES[1:]]),
    "trailing commas.csv": CLEAN.replace("\n", ",\n"),
    "pandas index.csv": TABLE.to_pandas().to_csv(),
    "UPPER.CSV": CLEAN,
    "unknown.data": CLEAN,
    "title.csv": "Penguin survey\n" + CLEAN,
    "title with commas.csv": "Penguins, Palmer, 2009\n\n" + TABLE.write_csv(separator=";"),
    "padded title.csv": "Penguin survey,,,,,,,\n,,,,,,,\nExported,2024-01-31,,,,,,\n" + CLEAN,
    "comments.csv": "# one\n# a,b,c,d,e,f,g,h\n" + CLEAN,
    "psql.csv": CLEAN + "(344 rows)\n",
    "sqlcmd.csv": CLEAN + "\n(344 rows affected)\n",
    "footers.csv": CLEAN + "\n,,\nSource: Palmer, 2009\n\n# end\n",
    "sep line.csv": "sep=;\n" + TABLE.write_csv(separator=";"),
    "row labels of R.csv": "\n".join([LINES[0], *(f"{i},{x}" for i, x in enumerate(LINES[1:]))]),
    "commas after the data.csv": "\n".join([LINES[0], *(f"{line}," for line in LINES[1:])]),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
}

REFUSED = {
    "cp1252": (CLEAN.encode("cp1252"), "not utf-8 text.*encoding='cp1252'"),
    "unquoted commas": (TABLE.write_csv(date_format="%B %-d, %Y"), "looks like data"),
    "stray quote": ('"' + CLEAN.replace('"', "") * 9, "quote that is never closed"),
    "short row": ("\n".join([*LINES[:50], "Adelie,Dream", *LINES[50:]]), "row 51 has 2 fields"),
    "cut short": (CLEAN + "Adelie", "has 1 fields"),
    "note among rows": ("\n".join([*LINES[:-1], "", "Note: x", LINES[-1]]), "'Note: x'"),
    "long row": ("\n".join([*LINES[:50], LINES[50] + ",1"]), "row 51 has 9 fields"),
    "open quote": ('x,y\n1,a\n2,"b\n3,c\n', "never closed"),
    "no header": ("\n".join(LINES[1:]), "first row .* looks like data"),
    "no header, all text": ("a,yes\nb,no\na,no\n", "looks like data"),
    "empty": ("\n", "is empty"),
    "long row of small table": ("x,y\n1,2\n3,4,5\n6,7\n", "row 3 has 3 fields"),
    "long last row": ("x,y\na,2\nb,4\n\nc,6,7\n", "row 5 has 3 fields"),
    "values beyond the header": ("x,y\n1,2\n3,4\n,,5\n6,7\n", "row 4 has 3 fields"),
    "shorter than the rest": ("a,b,c,d\n1,2,3\n4,5,6,7\n8,9\n1,2,3\n", "row 4 has 2 fields"),
    "gap between spaces": ("a  b  c\n1  2  3\n4     6\n7     9\n1  2  3\n4  5  6\n", "row 3 has 2"),
    "title and no header": ("Sizes,,\n1,2,3\n4,5,6\n", "looks like data"),
    "totals or a level": (
        "g,y\na,1\nb,2\nTotal,3\nc,1\nd,3\nTotal,4\n",
        r"rows 4, 7 are named 'Total'.*categories=\['g'\]",
    ),
}


def written(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture
def read(tmp_path):
    return lambda text, **options: ft.read_text(written(tmp_path, "data.csv", text), **options)


@pytest.mark.parametrize("name", SAME)
def test_the_same_tree_as_from_the_frame(name, tmp_path):
    path, expected = written(tmp_path, name, SAME[name]), textbook(TABLE, "body_mass_g")
    assert textbook(path, "body_mass_g") == expected
    scored = expected.predict(path).collect()
    assert scored.height == TABLE.height + (name == "blank rows.csv")  # its row of empty cells
    assert scored.drop_nulls("species")["prediction"].equals(expected.predict(TABLE))
    assert expected.score(path) == expected.score(TABLE)


@pytest.mark.parametrize("name", REFUSED)
def test_the_message_names_the_cause(name, read):
    content, message = REFUSED[name]
    with pytest.raises(ft.FrametreeError, match=message):
        read(content)


@pytest.mark.parametrize(("columns", "rows"), [(["x"], 5), (["x", "note"], 4)])
def test_prediction_keeps_empty_rows_unless_they_pad_the_end(columns, rows, tmp_path):
    frame = pl.DataFrame({"x": [None, 1, None, 9, None], "note": [None, "a", None, "b", None]})
    tree = textbook(frame.with_columns(y=pl.Series([5.0, 1, 5, 9, 5])), features="x")
    for content in (frame[columns].write_csv(), frame[columns].to_pandas().to_csv(index=False)):
        scored = tree.predict(written(tmp_path, "new.csv", content)).collect()
        assert scored["prediction"].to_list() == [5, 1, 5, 9, 5][:rows]


@pytest.mark.parametrize(
    ("last", "rows"),
    [("total loss,1,3", 4), ("Total,1,9", 3), ("Grand total:,,9", 3), ("Total,0,4", 3)],
)
def test_a_last_row_named_total_is_left_out(last, rows, tmp_path):
    path = written(tmp_path, "data.csv", f"item,flag,y\na,0,2.0\nb,1,3\nc,0,4\n{last}\n")
    tree = textbook(path)
    assert tree.nodes["rows"][0] == rows
    assert ("1 row of totals" in tree.describe()) == (rows == 3)
    assert (tree.score(path), tree.predict(path).collect().height) == (1, 4)


def test_headers_of_years_details_above_a_narrow_table_and_many_columns(read):
    years = '"Source","Bank",\n\n"name","1990","1991",\n"a","1.5","",\n"b","2","3",\n'
    assert read(years).to_dict(as_series=False) == {
        "name": ["a", "b"],
        "1990": [1.5, 2],
        "1991": [None, 3],
    }
    assert read("Exported,2024-01-31\nBy,us\n\nx,y\n1,2\n3,4\n").rows() == [(1, 2), (3, 4)]
    names = ",".join(f"column number {i}" for i in range(9000))
    assert read(f"{names}\n{','.join('1' * 9000)}\n").shape == (1, 9000)


@pytest.mark.parametrize("rows", [60, 6000])
@pytest.mark.parametrize(
    "layout",
    [
        "{rows}Total,{x},{y}\nSource: ONS,,\n",
        "{rows}Total,{x},{y}\n,,\nAverage,{mean},\n",
        "{rows}Average,{mean},\nTotal,{x},{y}\n",
        "{rows}Average,{mean},\n",
        "{rows},{x},{y}\n",
        "{rows}All,{x},{y}\n",
        "{rows}Total sales,{x},{y}\n",
        "{rows}Summe,,{y}\n",
        "{rows},,\nSource: ONS,,\nCrown copyright,,\n",
        "Total,{x},{y}\n{rows}",
        "{rows}Grand Total,1,2\nAll figures are rounded,,\n",
    ],
)
def test_totals_and_statistics_around_the_table(layout, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "_BLOCK_BYTES", 2_000)
    frame = pl.DataFrame({"g": list("abc") * (rows // 3), "x": range(rows)})
    frame = frame.with_columns(y=pl.col("x") + 0.5)
    body = frame.write_csv(include_header=False)
    content = layout.format(rows=body, x=frame["x"].sum(), y=frame["y"].sum(), mean=rows / 2 - 0.5)
    path = written(tmp_path, "data.csv", "g,x,y\n" + content)
    assert ft.read_text(path).equals(frame)
    tree = textbook(path, max_depth=2)
    assert tree == textbook(frame, max_depth=2)
    assert tree.predict(path).collect().height == content.count("\n")


@pytest.mark.parametrize(
    "values", [[1, 2, 3], [3, 2, 1], [2**i for i in range(20)], [0] * 30, [1, -1] * 15 + [0]]
)
def test_a_row_that_is_a_sum_by_chance_stays(values, tmp_path):
    frame = pl.DataFrame({"x": values, "y": values})
    assert ft.read_text(written(tmp_path, "data.csv", frame.write_csv())).equals(frame)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Total,,3", "Total,,7"),
        ("East total,x,3", "West Total,x,7"),
        ("Subtotal,x,3", "Subtotal,x,7"),
        ("Total: East,--,3", "Total: West,--,7"),
        ("East,Subtotal,3", "West,Subtotal,7"),
        (",TOTAL,3", ",TOTAL,7"),
        ("Total for East,x,3", "Grand total,x,10"),
    ],
)
def test_totals_within_the_table(first, second, read, tmp_path):
    frame = read(f"g,item,y\nEast,a,1.5\nEast,b,2\n{first}\nWest,a,3\nWest,b,4\n{second}\n")
    assert frame["y"].to_list() == [1.5, 2, 3, 4]
    tree = textbook(path := tmp_path / "data.csv")
    assert "Skipped: 2 rows of totals in data.csv (" in tree.describe()
    assert tree.predict(path).collect()["prediction"].gather([0, 1, 3, 4]).equals(frame["y"])
    assert tree.score(path) == 1


@pytest.mark.parametrize(
    "labels",
    [
        ["Shell", "Total", "BP", "Total", "Esso"],
        ["Total", "Total", "BP", "Shell", "Total"],
        ["Alien", "Heat", "Up"] * 4 + ["Total Recall"],
        ["Total loss", "Dent", "Total loss", "Dent", "Total loss"],
        ["Good", "Average", "Poor"] * 5 + ["Average"],
    ],
)
def test_a_level_is_no_total(labels, read):
    frame = pl.DataFrame({"g": labels, "y": range(len(labels))})
    assert read(frame.write_csv()).equals(frame)


def test_a_level_of_the_tree_or_of_a_named_column_is_no_total(read, tmp_path):
    frame = read("g,y\nBP,1.5\nTotal,2.5\n", categories="g")
    assert frame.height == 2
    scored = textbook(frame).predict(tmp_path / "data.csv").collect()
    assert scored["prediction"].to_list() == [1.5, 2.5]


def test_totals_in_a_workbook_and_above_a_header(read, tmp_path):
    frame = pl.DataFrame({"g": ["a", "a total", "b"], "y": [1, 1, 2]})
    with xlsxwriter.Workbook(tmp_path / "data.xlsx") as book:
        frame.write_excel(book)
    assert ft.read_text(tmp_path / "data.xlsx").rows() == [("a", 1), ("b", 2)]
    assert read("Total,3\ng,y\na,1\nb,2\n").rows() == [("a", 1), ("b", 2)]


@pytest.mark.parametrize("header", [None, True])
def test_empty_and_repeated_names(header, read):
    def columns(content):
        return read(content, header=header).to_dict(as_series=False)

    assert columns("zip\t\n1\t2\n3\t4\n".encode("utf-16")) == {"zip": [1, 3], "column_2": [2, 4]}
    assert columns("a,b,\n1,2,3\n") == {"a": [1], "b": [2], "column_3": [3]}
    assert columns("a,b,,\n1,2,3,4\n") == {"a": [1], "b": [2], "column_3": [3], "column_4": [4]}
    assert columns("a,,c\n1,2,3\n") == {"a": [1], "column_2": [2], "c": [3]}
    assert columns("Sizes,\na,b\n1,2\n") == {"a": [1], "b": [2]}
    assert columns("x,x,x.1,x\n1,2,3,4\n") == {"x": [1], "x.2": [2], "x.1": [3], "x.3": [4]}


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("filled", [(), (3,), (0, 1, 2), range(18), range(2, 20)])
def test_rows_that_omit_empty_last_fields(filled, separator, read):
    rows = [(f"n{i}", i, "seen" if i in filled else None) for i in range(20)]
    lines = [[str(cell) for cell in row if cell is not None] for row in [("a", "b", "c"), *rows]]
    assert read("\n".join(map(separator.join, lines))).rows() == rows


def test_columns_aligned_by_spaces(read):
    rows = [(18.0, 8, "ford  pinto"), (9.5, 12, "vw"), (7.0, 4, "fiat 128")]
    body = '18.0    8\t"ford  pinto"\n 9.5   12\t"vw"\n 7.0    4\t"fiat 128"  \n'
    assert read(body, header=False).rows() == rows
    assert read("mpg cylinders\tname\n" + body).rows() == rows
    assert read(body.replace("\t", "  "), header=False).rows() == rows
    assert read("a b c\n1 2 3\n4 5 6\n").rows() == [(1, 2, 3), (4, 5, 6)]
    assert read("a  b\n1  2\n3  4\n\nSource: a survey of 2020\n").rows() == [(1, 2), (3, 4)]
    assert read("full name\nAnn Lee\nBo Ek\n").rows() == [("Ann Lee",), ("Bo Ek",)]


@pytest.mark.parametrize("rows", [4, 3000])
@pytest.mark.parametrize(
    "notes",
    [
        "\nProvisional\n",
        "Figures are provisional, and may change, up or down, in May.\n",
        "\nNotes\n" + "1. Counts are rounded\n" * 30,
        ",,\n" + "The survey did not cover the islands,,\n" * 30,
        '"' + "A long note, with commas.\n" * 9000 + '",,\n',
        "Source: ONS, 2020, table 4\nAll rights reserved\n",
    ],
    ids=lambda notes: notes[:20],
)
def test_notes_at_the_foot(notes, rows, read, tmp_path):
    frame = pl.DataFrame({"g": "a", "x": pl.int_range(rows, eager=True), "y": 0.5})
    assert read(frame.write_csv() + notes).equals(frame)
    assert "below the table of data.csv" in textbook(tmp_path / "data.csv").describe()


def test_last_rows_with_only_a_text_are_data(read):
    rows = [("It was a fine film", "good"), ("Too long by far", "bad"), ("I would go again", None)]
    assert read(pl.DataFrame(rows, ["text", "y"], orient="row").write_csv()).rows() == rows


def test_padded_cells_are_not_prose(read):
    assert read("g,y\na,10\nb, 2\n\nc, 3\n").rows() == [("a", 10), ("b", 2), ("c", 3)]


def test_a_firm_called_total_is_data(tmp_path):
    content = "firm,country,y\nShell,UK,1.5\nTotal,France,2.5\nEni,Italy,3.5\n"
    assert ft.read_text(written(tmp_path, "firms.csv", content)).height == 3


def test_a_row_that_looks_like_a_total_is_scored_by_its_cells(tmp_path):
    tree = textbook(pl.DataFrame({"x": [1, 2, 3, 4], "y": [0.0, 0, 9, 9]}))
    path = written(tmp_path, "new.csv", "x,c\n1,ok\n4,Total: a waste\n1,ok\nmany,Grand total\n")
    assert tree.predict(path).collect()["prediction"].to_list() == [0, 9, 0, 0]
