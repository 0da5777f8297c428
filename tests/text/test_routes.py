"""A table as people spell it gives one answer, by whichever route it is fitted and scored."""

import datetime
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from tables import ROOT, reference, textbook

import frametree as ft

ROUTES = {
    "path": str,
    "pandas": pd.read_csv,
    "polars": lambda path: pl.read_csv(path, infer_schema_length=None),
    "all text": lambda path: pl.read_csv(path, infer_schema=False),
    "read_text": ft.read_text,
}
AMOUNTS = ["{:.2f}", "£{:.2f}", " ${:,.2f} ", "{:,.2f}", "{:.2f} kg", "{:.2f} €", "EUR {:.2f}"]
DAYS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%b %d %Y", "%d-%b-%y", "%A, %d %B %Y"]
CLOCKS = ["", "", " %H:%M", " %I:%M:%S %p"]
GAPS = ["", "NA", "N/A", "null", "NaN", "None"]


def respelled(rng, word):
    return rng.choice([word, word, word, word.title(), word.upper(), f"{word} ", f" {word}"])


def spelled_table(seed, rows=150):
    """The table with its types, and the same as text."""
    rng, start = np.random.default_rng(seed), datetime.datetime(2023, 1, 1)
    clock, gap = rng.choice(CLOCKS), rng.choice(GAPS)
    hours = rng.integers(0, 400, rows) * 24 + rng.integers(0, 24, rows) * bool(clock)
    typed = pl.DataFrame(
        {
            "fee": rng.integers(100, 500_000, rows) / 100,
            "calls": rng.integers(0, 9, rows),
            "joined": [start + datetime.timedelta(hours=int(hour)) for hour in hours],
            "plan": rng.choice(["monthly", "two years", "café", "trial"], rows),
            "flag": rng.random(rows) < 0.5,
            "y": rng.choice(["stays", "leaves"], rows),
        }
    )
    amount, day = rng.choice(AMOUNTS), rng.choice(DAYS) + clock
    text = pl.DataFrame(
        {
            "fee": [amount.format(fee) for fee in typed["fee"]],
            "calls": typed["calls"].cast(str),
            "joined": [moment.strftime(day) for moment in typed["joined"]],
            "plan": [respelled(rng, plan) for plan in typed["plan"]],
            "flag": typed["flag"].cast(str),
            "y": [respelled(rng, label) for label in typed["y"]],
        }
    )
    for name in ("fee", "calls", "joined", "plan"):
        at = np.flatnonzero(rng.random(rows) < 0.1)
        typed = typed.with_columns(typed[name].clone().scatter(at, None))
        text = text.with_columns(text[name].clone().scatter(at, str(gap) or None))
    return typed, text


def leaves(tree, data):
    found = tree.apply(data)
    return list(found.collect()["leaf"] if isinstance(found, pl.LazyFrame) else found)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_every_pairing_of_routes_gives_the_leaves_of_the_typed_table(seed, tmp_path):
    typed, text = spelled_table(seed)
    text.write_csv(path := tmp_path / "table.csv")
    options = {"max_depth": 5, "calendar": True}
    expected, tables = leaves(textbook(typed, **options), typed), [r(path) for r in ROUTES.values()]
    for fitted_on in tables:
        tree = ft.Tree.from_arrow(textbook(fitted_on, **options).to_arrow())
        assert len(tree.classes) == 2
        for table in (*tables, typed):
            assert leaves(tree, table) == expected
    tree = textbook(path, **options)
    assert [tree.apply(row) for row in text.iter_rows(named=True)] == expected
    assert text.select(tree.expr("leaf"))["leaf"].to_list() == expected
    assert leaves(tree, pl.scan_csv(path, infer_schema=False)) == expected
    assert textbook(text.lazy(), memory_limit=9_000, **options) == tree
    assert tree.refit(text) == tree
    assert tree.score(text) == tree.score(typed)


@pytest.mark.parametrize(
    ("name", "target"),
    [("", "churned"), ("stocks.csv", "price"), ("financial-sample.csv", "Profit")],
)
def test_real_files(name, target):
    path = reference(f"files/{name}") if name else ROOT / "examples" / "customers.csv"
    expected = leaves(ft.fit(path, target), path)
    for fit_route, score_route in itertools.product(list(ROUTES.values())[:3], repeat=2):
        assert leaves(ft.fit(fit_route(path), target), score_route(path)) == expected


def by_every_route(tree, values, name="c"):
    frame = pl.DataFrame({name: values})
    found = tree.predict(frame).to_list()
    assert frame.select(tree.expr())[:, 0].to_list() == found
    assert [tree.predict({name: value}) for value in values] == found
    return found


def fitted(levels, dtype=pl.String):
    y = [float(place) for place in range(len(levels))]
    return ft.Tree.from_arrow(
        textbook(pl.DataFrame({"c": pl.Series(levels, dtype=dtype), "y": y})).to_arrow()
    )


def test_a_level_matches_whatever_its_case_spaces_and_unicode_form():
    tree = fitted(["monthly", "two years", "café", "Straße"])
    assert by_every_route(tree, ["Monthly. ", "two\xa0years", "CAFE\u0301", "STRASSE"]) == [
        0,
        1,
        2,
        3,
    ]


def test_a_level_shows_its_commonest_spelling():
    frame = pl.DataFrame(
        {"c": ["gold ", "gold ", "Gold", "tin", "tin"], "y": ["Yes", "yes ", "yes", "no", "no"]}
    )
    tree = textbook(frame)
    assert (tree.classes, tree.nodes["known_levels"][0][0]["levels"]) == (
        ["no", "yes"],
        ["gold", "tin"],
    )
    assert ft.split_candidates(frame, "y", "c").collect()["rows_left"].to_list() == [3]


def test_where_case_counts():
    assert by_every_route(fitted(["AA", "Aa", "aa"]), ["aa ", "Aa", "AA"]) == [2, 1, 0]
    assert by_every_route(fitted(["Gold", "gold"], pl.Categorical), ["gold", " Gold"]) == [1, 0]
    assert fitted(["Y", "y", "n", "N"]).n_leaves == 2
    assert textbook(pl.DataFrame({"x": [1, 2, 3], "y": ["AA", "Aa", "aa"]})).n_leaves == 3


@pytest.mark.parametrize("word", ["None", "NA", "none", "n/a"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, "ordered"])
def test_a_word_for_missing_and_a_gap_go_one_way_unless_training_had_both(word, dtype):
    dtype = pl.Enum([word, "low", "high"]) if dtype == "ordered" else dtype
    for first in (word, None):
        tree = fitted([first, "low", "high", "high"], dtype)
        if first or dtype == pl.String:
            assert by_every_route(tree, [word, None, "", "NULL", "low"]) == [0, 0, 0, 0, 1]
    assert by_every_route(fitted([word, None, "low"], dtype), [word, None, "NULL"]) == [0, 1, 1]


def test_words_for_missing_in_a_target():
    def classes(labels):
        return textbook(pl.DataFrame({"x": range(len(labels)), "y": labels})).classes

    assert classes(["yes", "no", "NA", "", "N/A"]) == ["no", "yes"]
    assert classes(["None", "Mild", "NA"]) == ["Mild", "None"]
    assert classes(["EU", "NA", "APAC"]) == ["APAC", "EU", "NA"]


def test_levels_that_a_loader_turned_into_numbers(tmp_path):
    tree = fitted(["10", "20", "0.5", "30+", "other"])
    for values in (["10.0", "20.00", "0.50"], [10.0, 20.0, 0.5]):
        assert by_every_route(tree, values) == [0, 1, 2]
    assert by_every_route(fitted(["1.1", "1.10", "x"]), ["1.10", "1.1"]) == [1, 0]
    with pytest.raises(ft.FrametreeError, match="'c' is Int64"):
        fitted(["007", "7", "x"]).predict(pl.DataFrame({"c": [7]}))


def test_a_column_is_found_whatever_its_case_and_spaces(tmp_path):
    frame = pl.DataFrame({"Fee": ["£1", "£5"], "y": [1.0, 2.0]})
    tree, new = textbook(frame, " Y", features="fee"), frame.rename({"Fee": " FEE ", "y": "Y"})
    new.write_csv(tmp_path / "new.csv")
    new.write_parquet(tmp_path / "new.parquet")
    for data in (new, new.to_pandas(), new.to_arrow().to_reader(), tmp_path / "new.csv"):
        assert tree.score(data) == 1
    for data in (new.lazy(), tmp_path / "new.parquet"):
        assert tree.predict(data).collect().equals(new.with_columns(prediction="Y"))
    assert (tree.predict({"fee": "£5"}), tree.rows(new, 2).equals(new[1:])) == (2, True)
    with pytest.raises(ft.FrametreeError, match="no column 'Fee'"):
        tree.predict(new.with_columns(fee=1))
    twins = textbook(frame.with_columns(fee=0))
    with pytest.raises(ft.FrametreeError, match="no column 'Fee'"):
        twins.predict(pl.DataFrame({"fee": [0]}))


def test_a_class_that_the_tree_lacks_is_an_error():
    tree = textbook(pl.DataFrame({"x": [1, 2], "y": ["no", "yes"]}))
    for method in (tree.score, tree.segments, tree.refit, tree.importance):
        with pytest.raises(ft.FrametreeError, match="holds 'Y', and the tree's classes are 'no'"):
            method(pl.DataFrame({"x": [1, 2], "y": ["no", "Y"]}))


def test_an_hour_needs_a_clock():
    hours = pl.datetime_range(
        datetime.date(2024, 1, 1), datetime.date(2024, 1, 9), "3h", eager=True
    )
    tree = textbook(pl.DataFrame({"t": hours, "y": hours.dt.hour() > 12}), calendar=True)
    for day in (datetime.date(2024, 2, 1), "2024-02-01"):
        frame = pl.DataFrame({"t": [day]})
        for data in (frame, frame.lazy(), {"t": day}):
            with pytest.raises(ft.FrametreeError, match="'t'"):
                leaves(tree, data)
        with pytest.raises(pl.exceptions.PolarsError):
            frame.select(tree.expr())


def test_datetimes_at_midnight_are_dates():
    frame = pd.DataFrame({"c": pd.date_range("2024-01-01", periods=4), "y": [0.0, 0, 1, 1]})
    tree = textbook(frame)
    assert "up to 2024-01-02" in tree.to_text()
    afternoons = [datetime.datetime(2024, 1, day, 15) for day in (2, 3)]
    assert by_every_route(tree, afternoons) == [0, 1]


def test_one_row_is_read_as_a_frame_is():
    wide = [2**60 + 10, 2**60 + 15, 2**60 + 20]
    assert by_every_route(fitted(wide, pl.Int64), list(map(str, wide))) == [0, 1, 2]
    dates = fitted([datetime.date(2024, 1, 1), datetime.date(2025, 1, 1)], pl.Date)
    numbers = fitted([1, 2], pl.Int64)
    for tree, cell in (
        (numbers, "1_500"),
        (numbers, "١٢"),
        (dates, "2024-W47-3"),
        (dates, "20240105"),
    ):
        for data in ({"c": cell}, pl.DataFrame({"c": [cell]})):
            with pytest.raises(ft.FrametreeError, match=cell):
                tree.predict(data)


def test_a_model_of_format_2_takes_a_point_for_a_decimal_outside_a_file():
    tree = ft.load(ROOT / "tests" / "saved" / "comma_v2.parquet")  # fitted on 1,5 2,5 and 2000,5
    assert by_every_route(tree, ["2.500", "1.250"], "x") == [1, 0]  # as 0.2.0 gave
    assert by_every_route(tree, ["1.5"], "x") == [0]
    lazy = tree.predict(pl.LazyFrame({"x": ["2.500", "1.250"]}))
    assert lazy.collect()["prediction"].to_list() == [1, 0]


def test_a_model_of_format_2_keeps_a_padded_level_that_looks_like_a_gap(tmp_path):
    tree = ft.load(ROOT / "tests" / "saved" / "spaces_v2.parquet")
    (path := tmp_path / "new.csv").write_text("x,n\n ,1\n NA,1\na,1\n,1\nNA,1\n")
    assert tree.predict(path).collect()["prediction"].to_list() == [0, 1, 2, 3, 3]  # as 0.2.0 gave


@pytest.mark.parametrize("level", ["Total", "Max"])
def test_a_level_in_another_case_is_not_a_total(level, tmp_path):
    tree = fitted([level, "Shell", "Esso", None])
    (path := tmp_path / "new.csv").write_text("c,n\n" + "Shell,1\n" * 12 + f"{level.upper()},1\n")
    assert tree.predict(path).collect()["prediction"].to_list() == [1] * 12 + [0]
