"""CSV and TSV as people write them."""

import datetime
import re

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal
from tables import messy, needing_the_disk, penguins, reference, textbook, written

import frametree as ft
from frametree.cli import main
from frametree.model import storage
from frametree.sources import text_file
from frametree.text.one_value import rewritten
from frametree.text.parsing import plain_form

TABLE = penguins().with_columns(pl.col("island").replace("Dream", "Rêve, île"))
CLEAN = TABLE.write_csv()

SAME = (
    {
        "clean.csv": CLEAN,
        "semicolons.csv": TABLE.write_csv(separator=";", decimal_comma=True),
        "semicolons and points.csv": TABLE.write_csv(separator=";"),
        "quoted commas.csv": TABLE.write_csv(decimal_comma=True),
        "thousands.csv": re.sub(r",(\d)(\d{3}),", r',"\1,\2",', CLEAN),
        "spaced thousands.csv": re.sub(r",(\d)(\d{3}),", r",\1 \2,", CLEAN),
        "points as thousands.csv": re.sub(
            r";(\d)(\d{3});", r";\1.\2;", TABLE.write_csv(separator=";", decimal_comma=True)
        ),
        "currency.csv": re.sub(r",(\d{4}),", r",$\1,", CLEAN),
        "units.csv": re.sub(r",(\d{4}),", r",\1 g,", CLEAN),
    }
    | {
        f"dates {i}.csv": TABLE.write_csv(date_format=form)
        for i, form in enumerate(
            [
                "%d/%m/%Y",
                "%-m/%-d/%Y",
                "%d.%m.%Y",
                "%d %b %Y",
                "%-m/%-d/%y",
                "%B %-d %Y",
                "%d-%b-%y",
                "%Y/%m/%d",
            ]
        )
    }
    | {
        f"missing {i}.csv": TABLE.write_csv(null_value=na)
        for i, na in enumerate(["NA", "N/A", "NaN", "null", "#N/A"])
    }
)

REFUSED = {
    "points as thousands": ("x;y\n1.200;1\n900;2\n", "'x'.*'1.200'.*decimal_comma=True or False"),
    "either order": ("x,y\n1/2/2024,1\n3/4/2024,2\n", "'x'.*'1/2/2024'.*day_first=True or False"),
    "two currencies": ("x,y\n" + "".join(f"{'$€'[i % 2]}{i},1\n" for i in range(20)), "'x'.*'€1'"),
    "stray word": (CLEAN.replace(",3250,", ",heavy,", 1), "'body_mass_g'.*row 3 holds 'heavy'"),
    "mostly a placeholder": ("x,y\n" + "unknown,1\n" * 9 + "1.5,2\n2,3\n7,4\n", "'x'.*'unknown'"),
    "stray date": (CLEAN.replace("2007-11-16", "soon", 1), "'date_egg'.*'soon'"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_tree_as_from_the_frame(name, tmp_path):
    path, expected = written(tmp_path, name, SAME[name]), textbook(TABLE, "body_mass_g")
    assert textbook(path, "body_mass_g") == expected
    if name in ("currency.csv", "units.csv"):  # which a tree fitted on a frame cannot check
        expected = textbook(written(tmp_path, "train.csv", CLEAN), "body_mass_g")
    scored = expected.predict(path).collect()
    assert scored.height == TABLE.height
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
        "NA",
        "A12",
    )


def test_an_unreadable_column_matters_only_if_used(tmp_path):
    path = written(tmp_path, "data.csv", REFUSED["stray date"][0])
    assert ft.fit(path, "species", exclude="date_egg") == ft.fit(TABLE.drop("date_egg"), "species")
    with pytest.raises(ft.FrametreeError, match="'date_egg' cannot be read"):
        ft.fit(path, "species")


def test_prediction_reads_by_the_models_kinds_and_passes_text_through(tmp_path):
    tree = textbook(pl.DataFrame({"code": ["007", "7", "7", "NA", "x"], "y": [1.0, 2, 2, 3, 2]}))
    path = written(
        tmp_path, "new.csv", "code,price,when\n007,1.50,01/02/2024\n7,NA,\nNA,about 3, x\n"
    )
    assert tree.predict(path).collect().rows() == [
        ("007", "1.50", "01/02/2024", 1),
        ("7", "NA", None, 2),
        ("NA", "about 3", " x", 3),
    ]
    by_number = textbook(pl.DataFrame({"price": [1, 2], "y": [0.0, 1.0]}))
    with pytest.raises(ft.FrametreeError, match=r"'price'.*'about 3'.*fitted on numbers"):
        by_number.predict(path)


def test_several_files_are_typed_together(tmp_path):
    written(tmp_path, "a.csv", "x,y\n1,a\n")
    written(tmp_path, "b.csv", "y,x\nb,2.5\n")
    assert ft.read_text(tmp_path).rows() == [(1.0, "a"), (2.5, "b")]
    TABLE.write_parquet(tmp_path / "c.parquet")
    with pytest.raises(ft.FrametreeError, match="mixes parquet and text"):
        ft.fit(tmp_path, "y")


def test_dates_and_times_without_their_zeros(tmp_path):
    content = "day,month,when,clock\n2020/1/3,2020-01,2020-1-3 9:05,9:30\n"
    day = datetime.date(2020, 1, 3)
    assert ft.read_text(written(tmp_path, "data.csv", content)).row(0) == (
        day,
        day.replace(day=1),
        datetime.datetime(2020, 1, 3, 9, 5),
        datetime.time(9, 30),
    )


def column(folder, values, name="x", separator=",", **options):
    frame = pl.DataFrame({name: values, "y": range(len(values))})
    path = written(folder, "column.csv", frame.write_csv(separator=separator))
    return ft.read_text(path, **options)[name].to_list()


MANY = range(310_400, 310_470)


@pytest.mark.parametrize(
    "values",
    [
        ["0", "1", "2", "3+"],
        [*map(str, MANY), *(f"B/{i} 2209" for i in range(30))],
        [*map(str, MANY), "C310499"],
        [f"{512 + i}-40-7731" for i in range(40)],
        [*map(str, range(20, 90)), "1-268", "1-242"],
        ["007", "7", "8"],
        ["36 months", "60 months"],
        [f"{row}{seat}" for row in range(30) for seat in "AB"],
        [f"1.{minor}.{patch}" for minor in range(1, 9) for patch in range(8, 14)],
        [f"{year}-{year - 1999:02}" for year in range(2000, 2024)],
        [f"10.0.{i}.{i + 1}" for i in range(40)],
        [f"192.168.100.{i}" for i in range(90, 150)],
        [f"192.168.100.{i}" for i in range(100, 160)],
        [*map(str, range(200, 260)), "207a"],
        [f"{250 + i}.1" for i in range(40)] + ["V57"],
        [f"{i % 28 + 1:02}-{i % 12 + 1:02}-{i + 10}" for i in range(60)] + ["40-47-84"],
        ["March", "May", "June"],
        [f"{250 + i}.1" for i in range(40)] + ["V57", "V45", "E909"],
    ],
    ids=lambda values: values[-1],
)
def test_levels_ids_and_codes_stay_text(values, tmp_path):
    assert column(tmp_path, values) == values


DAY = datetime.datetime(2024, 4, 16)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2,284.95", 2284.95),
        ("2.284,95", 2284.95),
        ("12,34,567", 1234567),
        ("1'234.5", 1234.5),
        ("$2284.95", 2284.95),
        ("-$2,284.95", -2284.95),
        ("($5.00)", -5),
        ("2.284,95 €", 2284.95),
        ("USD 12", 12),
        ("12.5%", 12.5),
        ("−3", -3),
        ("4/16/2024 9:05", DAY.replace(hour=9, minute=5)),
        ("16.04.2024 14:30:15", DAY.replace(hour=14, minute=30, second=15)),
        ("4/16/24 2:30 PM", DAY.replace(hour=14, minute=30)),
        ("16 Apr 2024, 14:30", DAY.replace(hour=14, minute=30)),
        ("Tuesday, April 16th, 2024", DAY.date()),
        ("2024年4月16日", DAY.date()),
        ("Apr-24", DAY.date().replace(day=1)),
        ("Apr 2024", DAY.date().replace(day=1)),
        ("2024-04-16 05:30:00+05:30", DAY.replace(tzinfo=datetime.UTC)),
        ("2024-04-15T20:30-0330", DAY.replace(tzinfo=datetime.UTC)),
        ("2024/04/16 02:00:00+02", DAY.replace(tzinfo=datetime.UTC)),
        ("Tue, 16 Apr 2024 00:00:00 GMT", DAY.replace(tzinfo=datetime.UTC)),
        ("Mon Apr 15 20:30:00 -0330 2024", DAY.replace(tzinfo=datetime.UTC)),
        ("16/Apr/2024:01:00:00 +0100", DAY.replace(tzinfo=datetime.UTC)),
        ("Sat Apr  6 09:05:00 2024", DAY.replace(day=6, hour=9, minute=5)),
        ("Rs. 1,101", 1101),
        ("2:30 pm", datetime.time(14, 30)),
        ("3 days 01:00:00", datetime.timedelta(days=3, hours=1)),
    ],
)
def test_local_spellings(text, value, tmp_path):
    assert column(tmp_path, [text, "?", None]) == [value, None, None]
    tree = textbook(pl.DataFrame({"x": [text, "?"], "y": [1.0, 2.0]}))
    frame = pl.DataFrame({"x": [text, "?"]})
    assert frame.select(tree.expr())[:, 0].to_list() == [1, 2]
    assert [tree.predict({"x": cell}) for cell in frame["x"]] == [1, 2]
    spelling = storage.from_arrow(tree.to_arrow()).inputs()[0].spelling
    plain = rewritten(text if spelling.kind == "number" else text.lower(), spelling.rewrites)
    assert plain == frame.select(plain_form(pl.first(), spelling))[0, 0]


def test_every_measurement_with_a_stray_word_is_named_at_once_in_the_callers_terms(
    tmp_path, capsys
):
    amounts = [*map(str, range(500)), "about 12"]
    frame = pl.DataFrame({"a": amounts, "b c": amounts[::-1], "ok": 1, "y": 0.5})
    path = written(tmp_path, "data.csv", frame.write_csv())
    with pytest.raises(ft.FrametreeError, match=r"'a'.*501.*'b c'.*row 1 .*exclude=\['a', 'b c'\]"):
        ft.fit(path, "y")
    with pytest.raises(ft.FrametreeError, match=r"null_values=.*with categories=\['a', 'b c'\]\.$"):
        ft.read_text(path)
    command = ["fit", str(path), "--target", "y", "-o", str(tmp_path / "tree.parquet")]
    assert main(command) == 1
    assert "--exclude a 'b c'" in capsys.readouterr().err
    for remedy in (
        ["--exclude", "a", "b c"],
        ["--categories", "a", "b c"],
        ["--null-values", "about 12"],
    ):
        assert main(command + remedy) == 0
    assert ft.read_text(path, null_values="about 12")["a"].to_list() == [*range(500), None]


def test_the_order_of_days_and_months(tmp_path):
    assert column(tmp_path, ["1/2/2024"], day_first=True) == [datetime.date(2024, 2, 1)]
    assert column(tmp_path, ["1/2/2024"], day_first=False) == [datetime.date(2024, 1, 2)]
    quarters = ["9/1/2023", "12/1/2023", "3/1/2024", "6/1/2024"]
    assert column(tmp_path, quarters)[3] == datetime.date(2024, 6, 1)
    with pytest.raises(ft.FrametreeError, match="two ways"):  # as two days of January may be
        column(tmp_path, quarters[1:3])
    both = ft.read_text(written(tmp_path, "both.csv", "a,b\n1/2/2024,13/2/2024\n"))
    assert both["a"][0] == datetime.date(2024, 2, 1)
    for form, expected in (("{}/{}/2024", 1), ("{1}/{0}/2024", 0)):
        content = f"t,y\n{form.format(13, 1)},0.0\n{form.format(13, 3)},1.0\n"
        textbook(written(tmp_path, "train.csv", content)).save(tmp_path / "tree.parquet")
        new = written(tmp_path, "new.csv", "t\n1/4/2024\n")
        assert (
            ft.load(tmp_path / "tree.parquet").predict(new).collect()["prediction"][0] == expected
        )


def test_a_missing_word_can_be_a_level(tmp_path):
    def read(content, **options):
        return ft.read_text(written(tmp_path, "data.csv", content), **options)["c"].to_list()

    assert read("c,y\nNA,1\nEU,2\n") == ["NA", "EU"]
    assert read("c,y\nNA,1\nred,2\n") == [None, "red"]
    assert read("c,y\nNA,1\nred,2\n,3\n") == ["NA", "red", None]
    assert read("c,y\nNA,1\nEU,2\n,3\n", categories="c") == ["NA", "EU", None]
    assert read("c,y\nNA,1\nEU,2\n-,3\n", null_values=["-"]) == ["NA", "EU", None]
    assert read('c,y\n"NA",1\n"2",2\n') == [None, 2]


def test_a_text_file_streams(tmp_path, monkeypatch):
    frame = messy(0, 3000).drop("grade").with_columns(late=pl.int_range(3000) // 2900 * 0.5)
    path = written(
        tmp_path, "data.csv", frame.write_csv(date_format="%Y/%m/%d").replace(",0.0\n", ",0\n")
    )
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 20_000)
    assert textbook(path, max_depth=4, memory_limit="300kB") == textbook(frame, max_depth=4)
    with needing_the_disk():
        textbook(path, max_depth=4, memory_limit="300kB")


def test_a_workbook(tmp_path):
    path, frame = tmp_path / "data.xlsx", TABLE.with_columns(tiny=pl.col("bill_depth_mm") / 7e12)
    with xlsxwriter.Workbook(path) as book:
        frame.write_excel(book, "data", position="B3")
        book.get_worksheet_by_name("data").write("B1", "Penguin survey")
        book.add_worksheet("notes").write("A1", "Measured at Palmer Station")
    assert_frame_equal(ft.read_text(path), frame, rel_tol=1e-14, abs_tol=0)
    tree = textbook(path, "species")
    assert tree.predict(path).collect()["prediction"].equals(frame["species"])
    with xlsxwriter.Workbook(path) as book:
        for name in ("2007", "2008"):
            frame.write_excel(book, name)
    with pytest.raises(ft.FrametreeError, match=r"'2007' and '2008' .* same columns"):
        ft.fit(path, "species")


@pytest.mark.parametrize(
    ("name", "target", "rows"),
    [
        ("loan.csv", "Loan_Status", 614),
        ("SeoulBikeData.csv", "Rented Bike Count", 8760),
        ("worldbank.csv", "2010", None),
        ("Auto.csv", "mpg", 397),
        ("bike-daily.csv", "cnt", 731),
    ],
)
def test_public_files_fit_with_no_option(name, target, rows):
    path = reference(f"files/{name}")
    tree = ft.fit(path, target, max_depth=4)
    assert tree.nodes["rows"][0] == (rows or pd.read_csv(path, skiprows=4)[target].count())
    assert tree.score(path) > 0.6
    if name in ("Auto.csv", "bike-daily.csv"):
        assert ft.fit(pd.read_csv(path), target, max_depth=4) == tree


@pytest.mark.parametrize("odd", ["1.5M", "3B", "2 million", "50%", "1h", "$2M"])
def test_a_unit_on_only_some_numbers_is_refused(odd, tmp_path):
    with pytest.raises(ft.FrametreeError, match=f"row 61 holds '{re.escape(odd)}'"):
        column(tmp_path, [*map(str, range(100, 160)), odd])


def test_a_zero_needs_no_unit_and_a_price_no_currency(tmp_path):
    assert column(tmp_path, ["0", "$1.99", "5"]) == [0, 1.99, 5]
    assert column(tmp_path, ["0", "1.5%", "0.0"]) == [0, 1.5, 0]
    with pytest.raises(ft.FrametreeError, match="looks like numbers"):
        column(tmp_path, ["900", "1.2kg", "901", "2.2kg"])


def test_thousands_and_millions(tmp_path):
    assert column(tmp_path, ["66.5K", "1.2M"]) == [66_500, 1_200_000]
    assert column(tmp_path, ["$900", "$1.2k", "$0"]) == [900, 1200, 0]
    assert column(tmp_path, ["€1.5B", "€30M"]) == [1.5e9, 3e7]
    assert column(tmp_path, ["5K", "10K"]) == ["5K", "10K"]


def test_an_accountants_zero_and_stars_for_a_gap(tmp_path):
    assert column(tmp_path, [" $1,200.00 ", " $-   ", " $(4.50)"]) == [1200, 0, -4.5]
    assert column(tmp_path, ["-.30", "***"]) == [-0.3, None]


def test_a_column_that_is_not_used_decides_nothing(tmp_path):
    path = written(tmp_path, "fuel.csv", "price,pumps,y\n" + '1.459,"1,2",a\n1.810,2,b\n' * 50)
    for options in ({"exclude": "pumps"}, {"first_split": "price"}):
        tree = textbook(path, **options)
        assert (tree.nodes["threshold"][0], tree.score(path)) == (1.6345, 1)
    path = written(tmp_path, "days.csv", "a,b,y\n1/2/2024,13/2/2024,1.5\n")
    with pytest.raises(ft.FrametreeError, match=r"'a'.*two ways"):
        textbook(path, exclude="b")


def test_a_share_is_not_a_percentage(tmp_path):
    shares = written(tmp_path, "shares.csv", "x,y\n0.2,a\n0.6,b\n")
    percentages = written(tmp_path, "percentages.csv", "x,y\n20%,a\n60%,b\n")
    for train, new, cell in ((shares, percentages, "20%"), (percentages, shares, "0.2")):
        tree, text = textbook(train), pl.DataFrame({"x": [cell]})
        for rows in (new, text, text.lazy(), {"x": cell}):
            with pytest.raises(ft.FrametreeError, match=f"'x'.*{cell[-1]}"):
                tree.predict(rows)
        with pytest.raises(pl.exceptions.PolarsError):
            text.select(tree.expr())


def test_prediction_keeps_the_decimal_mark_of_training(tmp_path):
    tree = textbook(written(tmp_path, "train.tsv", "x\ty\n0,500\t1,5\n5,900\t2,5\n"))
    for content in ("x\tz\n1,100\ta\n", 'x,z\n"1,100",a\n', "x,z\n1.1,a\n"):
        assert tree.predict(written(tmp_path, "new.txt", content)).collect()["prediction"][0] == 1.5


def test_prediction_refuses_another_unit(tmp_path):
    content = "x,y\n" + "".join(f"{i}.5 kg,{i}.5\n" for i in range(20))
    textbook(written(tmp_path, "train.csv", content)).save(tmp_path / "tree.parquet")
    tree = ft.load(tmp_path / "tree.parquet")
    for cell in ("3.5 kg", "3.5kg", "3.5"):
        new = written(tmp_path, "new.csv", f"x\n{cell}\n")
        assert tree.predict(new).collect()["prediction"][0] == 3.5
    with pytest.raises(ft.FrametreeError, match=r"'x'.*in 'g'.*fitted on 'kg'"):
        tree.predict(written(tmp_path, "new.csv", "x\n500 g\n"))


def test_two_digit_years(tmp_path):
    days = column(tmp_path, [f"25/11/{year % 100:02}" for year in range(1940, 2029)])
    assert days == [datetime.date(year, 11, 25) for year in range(1940, 2029)]
    with pytest.raises(ft.FrametreeError, match="years 39 and 40 leave the century in doubt"):
        column(tmp_path, [f"25/11/{year}" for year in range(30, 99)])


def test_units_of_two_words(tmp_path):
    assert column(tmp_path, [f"{i} sq ft" for i in range(500, 520)]) == [*range(500, 520)]


def test_a_zone_with_no_offset_is_refused(tmp_path):
    with pytest.raises(ft.FrametreeError, match=r"looks like dates.*CST"):
        column(tmp_path, [f"2023-01-06 02:{minute}:03 CST" for minute in range(10, 50)])


def test_placeholders_and_plurals(tmp_path):
    assert column(tmp_path, ["1.5", "#DIV/0!", "#VALUE!", ".."]) == [1.5, None, None, None]
    assert column(tmp_path, ["2024-04-16", "0000-00-00"]) == [DAY.date(), None]
    years = ["1 year", *(f"{i} years" for i in range(2, 30))]
    assert column(tmp_path, years) == [*range(1, 30)]
    with pytest.raises(ft.FrametreeError, match="'1 m'"):
        column(tmp_path, ["1 m", *(f"{i} ms" for i in range(2, 30))])


def test_a_unit_outlasts_saving_and_a_refit(tmp_path):
    for unit in ("kg", "g"):
        rows = "".join(f"{i} {unit},{i // 20}.5\n" for i in range(1, 41))
        (tmp_path / f"{unit}.csv").write_text("x,y\n" + rows)
    tree = ft.fit(tmp_path / "kg.csv", "y", prune=None)
    tree.refit(ft.read_text(tmp_path / "kg.csv")).save(tmp_path / "tree.parquet")
    with pytest.raises(ft.FrametreeError, match=r"in 'g'.*fitted on 'kg'"):
        ft.load(tmp_path / "tree.parquet").score(tmp_path / "g.csv")
