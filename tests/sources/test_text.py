"""CSV and TSV as people write them."""

import datetime
import gzip
import re

import polars as pl
import pytest
from tables import penguins, textbook

import frametree as ft

TABLE = penguins().with_columns(pl.col("island").replace("Dream", "Rêve, île"))
CLEAN = TABLE.write_csv()
LINES = CLEAN.splitlines()

SAME = {
    "clean.csv": CLEAN,
    "semicolons.csv": TABLE.write_csv(separator=";", decimal_comma=True),
    "semicolons and points.csv": TABLE.write_csv(separator=";"),
    "quoted commas.csv": TABLE.write_csv(decimal_comma=True),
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
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
} | {
    f"missing {i}.csv": TABLE.write_csv(null_value=na)
    for i, na in enumerate(["NA", "N/A", "NaN", "null", "#N/A"])
}

REFUSED = {
    "cp1252": (CLEAN.encode("cp1252"), "not utf-8 text, at line .*encoding"),
    "title": ("Penguin survey\n" + CLEAN, "title above the header"),
    "padded title": ("Penguin survey,,,,,,,\n" + CLEAN, "title above the header"),
    "thousands": (
        re.sub(r",(\d)(\d{3}),", r',"\1,\2",', CLEAN),
        "'body_mass_g'.*'3,750'.*thousands",
    ),
    "spaced thousands": (re.sub(r",(\d)(\d{3}),", r",\1 \2,", CLEAN), "'body_mass_g'.*'3 750'"),
    "points as thousands": ("x;y\n1.200;1\n900;2\n", "'x'.*'1.200'.*thousands"),
    "currency": (re.sub(r",(\d{4}),", r",$\1,", CLEAN), r"'body_mass_g'.*'\$3750'.*currency"),
    "units": (re.sub(r",(\d{4}),", r",\1 g,", CLEAN), "'body_mass_g'.*'3750 g'"),
    "day first": (TABLE.write_csv(date_format="%d/%m/%Y"), "'date_egg'.*day-first"),
    "month names": (TABLE.write_csv(date_format="%d %b %Y"), "'date_egg'.*year first"),
    "stray word": (CLEAN.replace(",3250,", ",heavy,", 1), "'body_mass_g'.*row 3 holds 'heavy'"),
    "mostly a placeholder": ("x,y\n" + "unknown,1\n" * 9 + "1.5,2\n2,3\n7,4\n", "'x'.*'unknown'"),
    "stray date": (CLEAN.replace("2007-11-16", "soon", 1), "'date_egg'.*'soon'"),
    "short row": ("\n".join([*LINES[:50], "Adelie,Dream", *LINES[50:]]), "row 51 has 2 fields"),
    "long row": ("\n".join([*LINES[:50], LINES[50] + ",1"]), "row 51 has 9 fields"),
    "open quote": ('x,y\n1,a\n2,"b\n3,c\n', "never closed"),
    "no header": ("\n".join(LINES[1:]), "first row .* looks like data"),
    "no header, all text": ("a,yes\nb,no\na,no\n", "looks like data"),
    "duplicate names": ("x,x,y\n1,2,3\n", "duplicate columns"),
    "totals": ("item,y\na,1.5\nb,2\nTotal,3.5\n", "holds totals"),
    "empty": ("\n", "is empty"),
}


def written(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("name", SAME)
def test_the_same_tree_as_from_the_frame(name, tmp_path):
    path, expected = written(tmp_path, name, SAME[name]), textbook(TABLE, "body_mass_g")
    assert textbook(path, "body_mass_g") == expected
    scored = expected.predict(path).collect()
    assert scored.height == TABLE.height + (name == "blank rows.csv")  # its row of empty cells
    assert scored.drop_nulls("species")["prediction"].equals(expected.predict(TABLE))
    assert expected.score(path) == expected.score(TABLE)


@pytest.mark.parametrize("name", REFUSED)
def test_the_message_names_the_cause(name, tmp_path):
    content, message = REFUSED[name]
    with pytest.raises(ft.FrametreeError, match=message):
        ft.read_text(written(tmp_path, "data.csv", content))


def test_telling_the_reader(tmp_path):
    def read(content, **options):
        return ft.read_text(written(tmp_path, "data.csv", content), **options)

    assert read(CLEAN.encode("cp1252"), encoding="cp1252").equals(TABLE)
    assert read("0.5\t1\n0.25\t2\n", header=False).to_dict(as_series=False) == {
        "column_1": [0.5, 0.25],
        "column_2": [1, 2],
    }
    assert read("2023,2024\n1,2\n", header=True).columns == ["2023", "2024"]
    assert read("x;y\n1,200;1\n", decimal_comma=True).row(0) == (1.2, 1)
    assert read("x y\n1 2\n", separator=" ").row(0) == (1, 2)
    assert read("kids\n1\n2\n3+\n", categories="kids")["kids"].to_list() == ["1", "2", "3+"]


def test_types(tmp_path):
    content = (
        "late,wide,flag,day,when,zoned,clock,level,code\n"
        + "1,9007199254740993,TRUE,2024/01/31,2024-01-31 10:00,"
        "2024-01-31T10:00:00+01:00,10:30,None,007\n"
        * 50_000
        + "1.5,?,false,-,2024-01-31T10:00:01.25,2024-01-31 09:00:00Z,23:59:59.5,NA,A12\n"
    )
    table = ft.read_text(written(tmp_path, "data.csv", content))
    day, utc = (
        datetime.datetime(2024, 1, 31),
        datetime.datetime(2024, 1, 31, 9, tzinfo=datetime.UTC),
    )
    assert table.row(0) == (
        1,
        2**53 + 1,
        True,
        day.date(),
        day.replace(hour=10),
        utc,
        datetime.time(10, 30),
        "None",
        "007",
    )
    late = day.replace(hour=10, second=1, microsecond=250_000)
    assert table.row(-1) == (
        1.5,
        None,
        False,
        None,
        late,
        utc,
        datetime.time(23, 59, 59, 500_000),
        None,
        "A12",
    )


def test_an_unreadable_column_matters_only_if_used(tmp_path):
    path = written(tmp_path, "data.csv", REFUSED["day first"][0])
    assert ft.fit(path, "species", exclude="date_egg") == ft.fit(TABLE.drop("date_egg"), "species")
    with pytest.raises(ft.FrametreeError, match="'date_egg' cannot be read"):
        ft.fit(path, "species")


def test_prediction_reads_by_the_models_kinds_and_passes_text_through(tmp_path):
    tree = textbook(pl.DataFrame({"code": ["007", "7", "7", "NA", "x"], "y": [1.0, 2, 2, 3, 2]}))
    path = written(tmp_path, "new.csv", "code,price,when\n007,1.50,01/02/2024\n7,NA,\nNA,$3, x\n")
    assert tree.predict(path).collect().rows() == [
        ("007", "1.50", "01/02/2024", 1),
        ("7", "NA", None, 2),
        ("NA", "$3", " x", 3),
    ]
    by_number = textbook(pl.DataFrame({"price": [1, 2], "y": [0.0, 1.0]}))
    with pytest.raises(ft.FrametreeError, match=r"'price'.*'\$3'.*fitted on numbers"):
        by_number.predict(path)


def test_several_files_are_typed_together(tmp_path):
    written(tmp_path, "a.csv", "x,y\n1,a\n")
    written(tmp_path, "b.csv", "y,x\nb,2.5\n")
    assert ft.read_text(tmp_path).rows() == [(1.0, "a"), (2.5, "b")]
    TABLE.write_parquet(tmp_path / "c.parquet")
    with pytest.raises(ft.FrametreeError, match="mixes parquet and text"):
        ft.fit(tmp_path, "y")


@pytest.mark.parametrize(("columns", "rows"), [(["x"], 5), (["x", "note"], 4)])
def test_prediction_keeps_empty_rows_unless_they_pad_the_end(columns, rows, tmp_path):
    frame = pl.DataFrame({"x": [None, 1, None, 9, None], "note": [None, "a", None, "b", None]})
    tree = textbook(frame.with_columns(y=pl.Series([5.0, 1, 5, 9, 5])), features="x")
    for content in (frame[columns].write_csv(), frame[columns].to_pandas().to_csv(index=False)):
        scored = tree.predict(written(tmp_path, "new.csv", content)).collect()
        assert scored["prediction"].to_list() == [5, 1, 5, 9, 5][:rows]


def test_dates_and_times_without_their_zeros(tmp_path):
    content = "day,month,when,clock\n2020/1/3,2020-01,2020-1-3 9:05,9:30\n"
    day = datetime.date(2020, 1, 3)
    assert ft.read_text(written(tmp_path, "data.csv", content)).row(0) == (
        day,
        day.replace(day=1),
        datetime.datetime(2020, 1, 3, 9, 5),
        datetime.time(9, 30),
    )
