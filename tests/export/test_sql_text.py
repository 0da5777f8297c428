"""A SELECT reads text as `predict` does, or else fails or gives null. No SQL gives another leaf."""

import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from engines import DIALECTS, run_query, run_select, run_sql
from tables import textbook, written
from warehouses import spark_session

import frametree as ft

CUSTOMERS = Path(__file__).parents[2] / "examples" / "customers.csv"
DATED = ["dates", "datetimes", "zoned"]
LENIENT = ["sqlite", "mysql", "mariadb", "spark", "clickhouse"]
STEPS = pl.Series(np.random.default_rng(0).permutation(60))
MOMENTS = pl.Series(
    [datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=7 * i) for i in STEPS]
)
ZONED = MOMENTS.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Kolkata")
AMOUNTS = STEPS * 100.25 - 1500


def spelled(form, marks=",."):
    swap = str.maketrans(",.", marks)
    return pl.Series([form.format(f"{amount:,.2f}".translate(swap)) for amount in AMOUNTS])


# name: (typed, as text)
COLUMNS = {
    "amounts": (STEPS / 4, None),
    "counts": (STEPS, None),
    "wide": (STEPS + 2**60, None),
    "dates": ((STEPS + 19_710).cast(pl.Date), None),
    "datetimes": (MOMENTS, None),
    "zoned": (ZONED, None),
    "times": (MOMENTS.dt.time(), None),
    "dollars": (AMOUNTS, spelled("${}").str.replace("$-", "-$", literal=True)),
    "euros": (AMOUNTS, spelled("{} €", ".,")),
    "shares": (AMOUNTS, spelled("{}%")),
}


def frames(kind):
    typed, text = COLUMNS[kind]
    text = (typed.cast(pl.String) if text is None else text).clone()
    both = typed.clone().scatter([3, 4, 5], None), text.scatter([3, 4, 5], ["?", " ", None])
    return [pl.DataFrame({"x": x, "y": np.sin(STEPS / 8)}) for x in both]


def selected(tree, frame, dialect, output="leaf"):
    return run_select(tree, frame, dialect, output)[output]


def leaf_or_none(tree, value):
    try:
        return tree.apply(pl.DataFrame({"x": [value]}))[0]
    except ft.FrametreeError:
        return None


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_select_parses_it_too(kind, dialect):
    typed, text = frames(kind)
    tree = textbook(text, max_depth=3)
    expected = tree.apply(text).to_list()
    assert run_sql(tree, typed, dialect, "leaf") == selected(tree, typed, dialect) == expected
    if (kind, dialect) in [("zoned", "mysql"), ("zoned", "mariadb"), ("times", "clickhouse")]:
        try:
            assert selected(tree, text[6:], dialect) == [None] * 54
        except RuntimeError:  # ClickHouse may fail instead
            assert dialect == "clickhouse"
    else:
        assert selected(tree, text, dialect) == expected


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("leaf", ["constant", "linear"])
@pytest.mark.parametrize("kind", ["euros", "shares", "day first"])
def test_the_bare_expression_on_text_is_null_or_fails(kind, leaf, dialect):
    if kind == "day first":
        text = frames("dates")[0].with_columns(pl.col("x").dt.to_string("%d/%m/%Y"))
        new = pl.DataFrame({"x": ["01/02/2024", "02/01/2024"]})  # which a cast would take
    else:
        text, new = frames(kind)[1], pl.DataFrame({"x": ["1.234", "20"]})
    tree = textbook(text, max_depth=int(leaf == "constant"), leaf=leaf)
    assert tree.inputs == ["x"]
    sql = tree.to_sql(dialect)
    try:
        found = run_query(new, dialect, sql)
    except Exception:  # each engine has its own
        found = [None, None]
    assert found == [None, None]


DAYS = pl.Series([datetime.datetime(1999, 11, 1) + datetime.timedelta(hours=59 * i) for i in STEPS])


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%y", "%m-%d-%Y %H:%M:%S", "%-d/%-m/%y %-H:%M:%S"]
)
def test_a_select_reads_days_and_months_in_the_order_of_training(form, dialect):
    text = pl.DataFrame({"x": DAYS.dt.to_string(form), "y": STEPS * 1.0})
    tree = textbook(text)
    new = pl.DataFrame({"x": [*text["x"], "2000-01-05", "n/a", None]})
    assert tree.n_leaves == 60
    assert selected(tree, new, dialect) == tree.apply(new).to_list()
    strays = pl.DataFrame({"x": ["5/1", "1/2/3/2000", "001/02/2000", "01/02/200", "1//2000"]})
    assert selected(tree, strays, dialect) == [None] * 5


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("form", ["%d-%b-%y", "%b %-d, %Y", "%-d %B %Y", "%b-%Y", "%B %Y", "%b-%y"])
def test_a_select_reads_the_names_of_months(form, dialect):
    days = (10_200 + 31 * STEPS).cast(pl.Date)
    text = pl.DataFrame({"x": days.dt.to_string(form), "y": STEPS * 1.0})
    tree = textbook(text)
    new = pl.DataFrame({"x": [*text["x"], text["x"][0].upper(), "2000-01-05", "n/a", None]})
    assert tree.n_leaves == 60
    assert selected(tree, new, dialect) == tree.apply(new).to_list()
    strays = ["Mar 18", "marble 2000", "123 Mar 2000", "5 Mar 200", "5 Mar 2000 9:30", "3/4/2000"]
    assert selected(tree, pl.DataFrame({"x": strays}), dialect) == [None] * 6


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "form",
    [
        "%m/%d/%Y %I:%M:%S %p",
        "%-d/%-m/%y %-I:%M%P",
        "%b %-d, %Y, %-I:%M\u202f%p",
        "%d-%b-%Y %H:%M",
        "%Y-%m-%d %-I:%M %p",
    ],
)
def test_a_select_reads_clocks_beside_words(form, dialect):
    written = DAYS.dt.to_string(form)
    tree = textbook(
        pl.DataFrame({"x": written, "y": DAYS.dt.hour() * 100.0 + STEPS}), calendar=True
    )
    assert DAYS.dt.hour().n_unique() == 24
    assert tree.n_leaves == 60
    new = pl.DataFrame({"x": [*written, "2000-01-05 17:00:00", "2000-01-05T17:00:00", "n/a", None]})
    assert selected(tree, new, dialect) == tree.apply(new).to_list()
    clocks = ["13:00 PM", "0:30 AM", "13:00 AM", "123:00 PM", "3 PM", "3:5 PM", "3:00 XM", ":"]
    strays = pl.DataFrame({"x": [":", "PM", *(f"2000-01-05 {clock}" for clock in clocks)]})
    assert selected(tree, strays, dialect) == [None] * 10


@pytest.mark.parametrize("dialect", [name for name in DIALECTS if name != "clickhouse"])
def test_a_select_reads_times_of_day_with_am_and_pm(dialect):
    text = pl.DataFrame({"x": DAYS.dt.to_string("%-I:%M %p"), "y": DAYS.dt.hour() * 1.0})
    assert selected(textbook(text), text, dialect, "prediction") == text["y"].to_list()


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("positive", "negative", "zero", "marks"),
    [
        ("{}", "({})", "0", ",."),
        ("${}", "$({})", "$-", ",."),
        ("$ {}", "$ ({})", "$ -", ",."),
        ("£{}", "(£{})", "£0", ",."),
        ("${}", "$-{}", "$0", ",."),
        ("R$ {}", "-R$ {}", "R$ 0,00", ".,"),
        ("{}\xa0€", "−{}\xa0€", "- €", "\u202f,"),
        ("{}", "-{}", "0", "’."),
    ],
)
def test_a_select_reads_formatted_amounts(positive, negative, zero, marks, dialect):
    def written(amount):
        digits = f"{abs(amount):,.2f}".translate(str.maketrans(",.", marks))
        return (positive if amount > 0 else negative).format(digits) if amount else zero

    amounts = [(step - 30) ** 3 * 50.25 for step in range(60)]
    text = pl.DataFrame({"x": map(written, amounts), "y": amounts})
    tree = textbook(text)
    assert selected(tree, text, dialect, "prediction") == pytest.approx(amounts)
    strays = pl.DataFrame({"x": ["(5", "5)", "(-5)", "(5))", "()", "1 2", "(5) 6"]})
    assert selected(tree, strays, dialect) == [None] * 7


@pytest.mark.parametrize("dialect", ["duckdb"])
def test_one_late_bracket_is_enough_for_a_select_to_read_it(dialect):
    text = pl.DataFrame({"x": [*(f"${x:,}" for x in range(3000)), "($7)"], "y": [0.0] * 3000 + [1]})
    assert selected(textbook(text), text[-2:], dialect, "prediction") == [0, 1]
    assert "'('" not in textbook(text[:-1].with_columns(y=pl.int_range(3000) // 1500)).to_sql(
        dialect, table="data"
    )


NUMBERS = ["20", "20%", "$20", "1.234", "1,234", "1,2", "0,500", "1.234,5", "1,234.5", "2$0", "1e3"]
NUMBERS += ["(1,200)", "1.5K", "inf", "-inf", "many", "12 kg", "", "N/A", "#DIV/0!", "-", "1 200"]
TIMES = ["09/05/2024", "13/01/2024", "today", "", "20240109", "2024"]
TIMES += ["2024-01-09", "2024-01-09 25:00:00", "2024-01-09 3:00 PM", "Jan 9, 2024", "N/A"]
TIMES += [
    f"2024-01-{day}{clock}{zone}"
    for day in ("04 ", "09T")
    for clock in ("00:30", "23:30:00", "11:30:00.25")
    for zone in ("", "Z", "+11", "-1100", "+11:00", " UTC")
]
IMPOSSIBLE_DAYS = ["2024-02-30", "2024-13-01", "2023-02-29 10:00:00Z"]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("kind", ["amounts", "dollars", "euros", "shares", *DATED])
def test_other_text_gives_the_right_leaf_or_null(kind, dialect):
    tree = textbook(frames(kind)[1], max_depth=4)
    assert_right_or_null(tree, TIMES if kind in DATED else NUMBERS, dialect)


@pytest.mark.parametrize("dialect", LENIENT)
@pytest.mark.parametrize("kind", ["amounts", *DATED])
def test_text_in_a_column_that_was_typed(kind, dialect):
    tree = textbook(frames(kind)[0], max_depth=4)
    if kind in ("datetimes", "zoned") and dialect == "clickhouse":  # it fails on most other text
        assert selected(tree, frames(kind)[1][6:], dialect) == [None] * 54
    else:
        assert_right_or_null(tree, TIMES if kind in DATED else NUMBERS, dialect)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_day_has_no_hour(dialect):
    frame = pl.DataFrame({"x": MOMENTS.cast(pl.String), "y": MOMENTS.dt.hour() // 12 * 1.0})
    new = pl.DataFrame({"x": ["2024-01-09", "2024-01-09 03:00:00", "2024-01-09T15:00:00"]})
    assert selected(textbook(frame, calendar=True), new, dialect, "prediction") == [None, 0, 1]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres"])
def test_durations_that_were_text_are_read_only_when_typed(dialect):
    typed = pl.DataFrame({"x": [datetime.timedelta(days=day, hours=1) for day in range(20)]})
    text = pl.DataFrame({"x": [f"{day} days 01:00:00" for day in range(20)], "y": np.arange(20.0)})
    tree = textbook(text)
    assert run_sql(tree, typed, dialect) == text["y"].to_list()
    if dialect == "sqlite":
        assert run_sql(tree, text, dialect) == [None] * 20


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_a_bushy_tree_checks_each_column_once(dialect):
    x = [f"{x:,},50 €".replace(",", ".", x > 999) for x in range(2048)]
    frame = pl.DataFrame({"x": x, "y": np.arange(2048.0)})
    tree = textbook(frame)
    assert tree.to_sql(dialect, table="data").count("'n/a'") == 1
    assert selected(tree, frame[::97], dialect, "prediction") == frame["y"][::97].to_list()


@pytest.mark.parametrize("dialect", ["spark"])
def test_spark_outside_ansi_mode(dialect):
    spark_session().conf.set("spark.sql.ansi.enabled", "false")
    try:
        for kind, values in (("amounts", NUMBERS), ("zoned", TIMES)):
            for frame in frames(kind):
                assert_right_or_null(textbook(frame, max_depth=3), values, dialect)
    finally:
        spark_session().conf.unset("spark.sql.ansi.enabled")


def assert_right_or_null(tree, values, dialect):
    if dialect == "bigquery":  # it fails on a clock with no seconds
        values = [value for value in values if not value.endswith("00:30")]
    is_lenient = dialect in LENIENT  # the others fail on a day that the calendar lacks
    values = [*values, *IMPOSSIBLE_DAYS * is_lenient, None]
    found = selected(tree, pl.DataFrame({"x": values}), dialect)
    given = {value: leaf for value, leaf in zip(values, found, strict=True) if leaf is not None}
    assert None in given
    assert given == {value: leaf_or_none(tree, value) for value in given}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_tree_from_a_file_on_its_typed_table_and_on_its_raw_text(dialect):
    tree = ft.fit(CUSTOMERS, "churned").prune(leaves=5)
    typed, raw = ft.read_text(CUSTOMERS)[:80], pl.read_csv(CUSTOMERS, infer_schema=False)[:80]
    expected = tree.apply(typed).to_list()
    assert run_sql(tree, typed, dialect, "leaf") == expected
    assert selected(tree, typed, dialect) == selected(tree, raw, dialect) == expected


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_the_expression_for_the_tree_of_the_readme_reads_like_its_outline(dialect):
    sql = ft.fit(CUSTOMERS, "churned", min_samples_leaf=0.05).to_sql(dialect, "proba")
    assert len(sql) < 900
    assert sql.count("WHEN") == 4
    assert 'WHEN "support_calls" > 2.5' in sql
    assert """WHEN "signed_up" >= DATE '2024-01-22' THEN""" in sql


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_select_reads_the_booleans_and_codes_of_a_file(dialect, tmp_path):
    rows = [
        f"{flag},0{code},{(flag == 'True') * 10 + code % 2}\n"
        for flag in ("True", "False")
        for code in range(1251, 1255)
    ]
    path = written(tmp_path, "data.csv", "flag,zip,y\n" + "".join(rows * 30))
    tree = ft.fit(path, "y", task="regression")
    raw = pl.read_csv(path, infer_schema=False)[:8]
    assert tree.n_leaves == 4
    assert selected(tree, raw, dialect) == tree.apply(raw).to_list()
    typed = raw.with_columns(pl.col("flag") == "True")  # where a code is still text
    assert run_sql(tree, typed, dialect, "leaf") == tree.apply(raw).to_list()


@pytest.mark.parametrize("dialect", ["sqlite", "mysql", "mariadb"])
def test_text_is_not_taken_for_false(dialect):
    tree = textbook(pl.DataFrame({"x": [True, False], "y": [1.0, 0.0]}))
    assert run_sql(tree, pl.DataFrame({"x": ["true", "false"]}), dialect) == [None, None]


# name: (training's spellings, and others that SQL must match)
LEVELS = {
    "words": (["Gold", "gold\xa0", "Basic", "x'y"], [" GOLD\t", "basic\r\n", "X'Y"]),
    "accents": (["Élan", "élan", "E\u0301lan", "Straße", "STRASSE", "İzmir", "Izmir"], ["ÉLAN "]),
    "codes": (["AA", "Aa", "aa"], [" Aa", "aA"]),
    "gaps": (["a", "b", "c", None], ["A"]),
    "a word for the gaps": (["low", "high", "None"], ["NONE"]),
    "a word and gaps": (["low", "high", "None", None], ["none "]),
    "numbers": (["10", "20.0", "1.50", "100", "low", "v1"], ["10.00", "20", "1.5", "1", "v1.0"]),
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", LEVELS)
def test_levels(name, dialect):
    seen, others = LEVELS[name]
    new = pl.DataFrame({"c": [*seen, *others, "new", "", " ", "N/A", "null", "\\N", None]})
    new = new.join(pl.DataFrame({"n": [0.0, 99.0, None]}), how="cross")
    trees = []
    for step in range(2):
        rank = np.roll(np.arange(len(seen), dtype=float), step).repeat(3)
        frame = pl.DataFrame({"c": [c for c in seen for _ in range(3)], "y": rank**2})
        trees.append(textbook(frame))
    trees.append(textbook(frame.with_columns(n=rank.clip(1, 3)), missing="surrogate"))
    for tree in trees:
        assert tree.n_leaves > 1
        found = run_sql(tree, new, dialect, "leaf")
        assert found == selected(tree, new, dialect) == tree.apply(new).to_list()


def test_words_for_missing_are_listed_only_where_they_change_the_side():
    frame = pl.DataFrame({"c": ["a", "b", "b"], "y": [0.0, 1.0, 1.0]})
    assert "n/a" not in textbook(frame).to_sql("postgres")
