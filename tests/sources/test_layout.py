"""Which lines of a text file are its header and its data, and how they split into cells."""

import gzip
import io
import sys

import numpy as np
import polars as pl
import psutil
import pyarrow.csv
import pytest
from tables import penguins, textbook, written

import frametree as ft
from frametree.cli import main
from frametree.sources import scanning, text_file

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
        "g,sex,y\na,m,1\na,f,2\na,Total,1.5\nb,m,1\nb,f,4\nb,Total,2.5\n",
        r"rows 4, 7 are named 'Total'.*categories=\['sex'\]",
    ),
}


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


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block", [7, 60, 1 << 22])
def test_cells_are_those_that_pyarrow_finds_wherever_a_block_ends(block, ending, read, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", block)
    monkeypatch.setattr(text_file, "COLUMN_BYTES", 0)
    cells = ['5" disk', '"two\nlines"', '"a ""b"",\n\n1,2,3\nc"', "plain", '"x"y', '""""']
    picks = np.random.default_rng(0).integers(0, len(cells), (80, 2))
    rows = (f"{cells[a]},{i},{cells[b]}\n" for i, (a, b) in enumerate(picks))
    content = ("first,n,last\n" + "".join(rows)).replace("\n", ending).encode()
    options = pyarrow.csv.ParseOptions(newlines_in_values=True)
    expected = pyarrow.csv.read_csv(io.BytesIO(content), parse_options=options)
    assert read(content).equals(pl.DataFrame(expected))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts the bytes that are read")
def test_a_file_that_fits_in_memory_is_read_once(tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "MOST_HELD_BYTES", 0)  # a copy in memory would hide any reads
    content = CLEAN + TABLE.write_csv(include_header=False) * 99 + "Total,,,,,,143700000,\n"
    path = written(tmp_path, "data.csv", content)
    tree = ft.fit(path, "species", max_depth=1)
    for call in (
        lambda path: ft.fit(path, "species", max_depth=1),
        ft.read_text,
        tree.score,
        lambda path: tree.predict(path).collect(),
    ):
        call(path)  # which may import modules, and load compiled code
        before = psutil.Process().io_counters().read_chars
        call(path)
        assert 1 <= (psutil.Process().io_counters().read_chars - before) / len(content) < 1.5


@pytest.mark.parametrize("body", ["a,b,c\n1,2,x\n3,4,y\n", "a,b,c\nu,v,x\nw,z,y\n"])
def test_comments_as_wide_as_the_table(body, read):
    comments = "#site,north,2024\n#units,m,s\n#by,us,now\n#rev,2,final\n"
    assert read(comments + body).equals(read(body))


def test_a_header_or_data_may_start_with_a_hash(read):
    assert read("#,name\n1,a\n2,b\n").columns == ["#", "name"]
    assert read("#made,today\n#id,x\n1,5\n2,6\n").columns == ["#id", "x"]
    assert read("#tag,n\n#a,1\nb,2\nc,3\n").height == 3
    assert read("#tag,word\na,one\nb,two\n").columns == ["#tag", "word"]


def test_skip_rows_says_where_the_header_is(read, tmp_path, capsys):
    content = 'site,"north\nunits,metres\nx,y\n1,2.5\n3,4.5\n'
    assert read(content, skip_rows=2).rows() == [(1, 2.5), (3, 4.5)]
    assert read(content, skip_rows=3, header=False).rows() == [(1, 2.5), (3, 4.5)]
    assert read("junk\na,b\nr1,1,2\nr2,3,4\n", skip_rows=1).columns == ["", "a", "b"]
    assert read("junk\na,,\nr1,1,2\nr2,3,4\n", skip_rows=1).columns == ["a", "column_2", "column_3"]
    for bad, message in ((9, "empty below its first 9 lines"), (-1, "skip_rows")):
        with pytest.raises(ft.FrametreeError, match=message):
            read(content, skip_rows=bad)
    path = written(tmp_path, "data.csv", "site,north\n" + "x,y\n1,2.5\n3,4.5\n")
    command = ["fit", str(path), "--target", "y", "-o", str(tmp_path / "tree.parquet")]
    assert main(command) == 1
    assert "Row 2 has that name. If it is the header, use --skip-rows 1." in capsys.readouterr().err
    assert main([*command, "--skip-rows", "1"]) == 0
