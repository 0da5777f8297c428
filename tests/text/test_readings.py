"""A model's reading holds by every route, and whatever the other rows are."""

import datetime
import io

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from engines import DIALECTS, run_sql
from tables import ROOT, textbook, written

import frametree as ft

REFUSED = "refused"


def by_route(tree, values, folder):
    """The prediction for the first of these cells by each route, or that it was refused."""
    frame = pl.DataFrame({"x": values, "other": "a"})

    def by_file(separator):
        path = written(folder, "new.csv", frame.write_csv(separator=separator))
        return tree.predict(path).collect()["prediction"][0]

    routes = {
        "commas": lambda: by_file(","),
        "semicolons": lambda: by_file(";"),
        "tabs": lambda: by_file("\t"),
        "polars": lambda: tree.predict(frame)[0],
        "pandas": lambda: tree.predict(frame.to_pandas())[0],
        "lazy": lambda: tree.predict(frame.lazy()).collect()["prediction"][0],
        "expr": lambda: frame.select(tree.expr())[0, 0],
        "dict": lambda: tree.predict({"x": values[0]}),
    }
    answers = {}
    for name, route in routes.items():
        try:
            answers[name] = route()
        except (ft.FrametreeError, pl.exceptions.PolarsError):
            answers[name] = REFUSED
    return answers


def saved(tree):
    tree.save(file := io.BytesIO())
    return ft.load(file.getvalue())


@pytest.mark.parametrize("load", [str, ft.read_text])
@pytest.mark.parametrize("neighbours", [[], ["2.25"], ["2,25"], ["1.000,5"], ["1,000.5"]])
@pytest.mark.parametrize(
    ("training", "cell"),
    [
        ("x;y\n1,5;0,0\n2000,5;1,0\n", "1.500"),
        ("x;y\n2;0,5\n2000;1,0\n", "1.500"),  # only the other column shows the mark
        ("x,y\n1.5,0.0\n2000.5,1.0\n", "1,500"),
    ],
)
def test_a_decimal_mark_never_depends_on_the_route_or_the_other_rows(
    training, cell, neighbours, load, tmp_path
):
    tree = saved(textbook(load(written(tmp_path, "train.csv", training))))
    answers = by_route(tree, [cell, *neighbours], tmp_path)
    assert set(answers.values()) <= {1, REFUSED}
    assert answers["dict"] == 1
    if not neighbours:
        assert answers["polars"] == answers["semicolons"] == answers["lazy"] == 1


def test_the_other_mark_is_read_where_it_changes_no_value_or_the_user_names_it(tmp_path):
    tree = textbook(written(tmp_path, "train.csv", "x;y\n1,5;0,0\n2000,5;1,0\n"))
    answers = by_route(tree, ["1500.25", "2.25"], tmp_path)
    assert answers["commas"] == answers["polars"] == 1
    new = written(tmp_path, "new.csv", "x,n\n1.500,1\n2.25,1\n")
    with pytest.raises(ft.FrametreeError, match=r"row 1 holds '1.500'.*decimal_comma="):
        tree.predict(new)
    assert tree.predict(ft.read_text(new, decimal_comma=False)).to_list() == [0, 0]
    alone = written(tmp_path, "new.csv", "x,n\n1.500,1\n")
    with pytest.raises(ft.FrametreeError, match=r"two ways.*decimal_comma="):
        tree.predict(ft.read_text(alone))
    assert tree.predict(ft.read_text(alone, decimal_comma=True)).to_list() == [1]


def test_an_exposure_keeps_its_reading_too(tmp_path):
    path = written(tmp_path, "train.csv", "x;days;y\n1;1.500;3\n2;2,5;4\n")
    tree = saved(textbook(path, exposure="days"))
    text = pl.DataFrame({"x": [1], "days": ["1.500"], "y": [3]})
    assert tree.segments(text)["exposure"].sum() == 1500


def test_a_model_of_format_3_reads_new_rows_as_it_did(tmp_path):
    tree = ft.load(ROOT / "tests" / "saved" / "comma_v3.parquet")  # fitted on 1,5 and 2000,5
    answers = by_route(tree, ["1.500", "2.25"], tmp_path)
    assert (answers["commas"], answers["polars"], answers["dict"]) == (0, 0, 1)  # as 0.3.0 gave
    tree = saved(ft.load(ROOT / "tests" / "saved" / "v3" / "regression.parquet"))
    plain = pl.read_parquet(ROOT / "examples" / "penguins.parquet")
    with_unit = plain.with_columns(pl.col("flipper_length_mm").cast(str) + " mm")
    assert tree.predict(with_unit).equals(tree.predict(plain))


DATED = "x,y\n" + "".join(f"20/{month:02}/2024,{float(month > 5)}\n" for month in range(1, 13))
PRICED = "x,y\n£10.50,0.0\n£90.00,1.0\n"
DERIVED = {
    "filtered": lambda path: ft.read_text(path).filter(pl.col("y") >= 0),
    "pandas": lambda path: ft.read_text(path).to_pandas(),
}
JANUARY = ["09/01/2024", "03/01/2024", "06/01/2025", "12/01/2025"]


def test_a_tree_fitted_on_the_frame_of_read_text_reads_as_one_fitted_by_path(tmp_path):
    for training, cells, expected in (
        (DATED, JANUARY, 0),
        (PRICED, ["£80"], 1),
        (PRICED, ["¥6000"], REFUSED),
    ):
        path = written(tmp_path, "train.csv", training)
        for tree in (textbook(path), saved(textbook(ft.read_text(path)))):
            answers = by_route(tree, cells, tmp_path)
            assert set(answers.values()) == {expected}
    with pytest.raises(ft.FrametreeError, match=r"in '¥'.*fitted on '£'"):
        tree.predict(ft.read_text(tmp_path / "new.csv"))


@pytest.mark.parametrize("way", DERIVED)
def test_a_tree_that_cannot_know_the_reading_refuses(way, tmp_path):
    for training, cells in ((DATED, JANUARY), (PRICED, ["¥6000"])):
        tree = textbook(DERIVED[way](written(tmp_path, "train.csv", training)))
        assert set(by_route(tree, cells, tmp_path).values()) == {REFUSED}
    new = written(tmp_path, "new.csv", PRICED)
    with pytest.raises(ft.FrametreeError, match=r"in '£'.*cannot know.*ft.read_text"):
        tree.predict(new)
    assert tree.predict(ft.read_text(new)).to_list() == [0, 1]


def test_the_frame_of_read_text_says_what_its_file_lost(tmp_path):
    path = written(tmp_path, "data.csv", "g,y\na,1.5\nb,2.5\nTotal,4\n")
    assert str(textbook(ft.read_text(path))) == str(textbook(path))
    assert "1 row of totals" in str(textbook(path))


DAYS = [datetime.date(2023, 1, 1) + datetime.timedelta(days=day) for day in range(365)]


@pytest.mark.parametrize("days", [DAYS, DAYS[162:175], DAYS[150:260], DAYS[::7], DAYS[20:70:3]])
def test_days_with_no_year_are_not_years(days, read, tmp_path):
    cells = [day.strftime("%b-%d") for day in days]
    assert read(pl.DataFrame({"x": cells, "y": 1}).write_csv())["x"].to_list() == cells
    tree = textbook(pl.DataFrame({"x": DAYS[::200], "y": [0.0, 1.0]}))
    assert set(by_route(tree, cells, tmp_path).values()) == {REFUSED}


@pytest.mark.parametrize(
    "months", [range(276, 279), range(228, 288), range(12, 300), range(-60, 40, 7)]
)
def test_months_with_short_years(months, read, tmp_path):
    firsts = [datetime.date(2000 + month // 12, month % 12 + 1, 1) for month in months]
    cells = [day.strftime("%b-%y") for day in firsts]
    frame = pl.DataFrame({"x": cells, "y": np.arange(len(cells)) / 1})
    assert read(frame.write_csv())["x"].to_list() == firsts
    assert set(by_route(textbook(frame), cells[1:3], tmp_path).values()) == {1}


@pytest.mark.parametrize(
    ("name", "cells", "seconds"),
    [
        ("x", ["01:46.70", "1:05.5"], [106.7, 65.5]),
        ("x", [f"{minute}:10" for minute in range(15, 40)], [60 * m + 10 for m in range(15, 40)]),
        ("x", [*(f"{m}:10" for m in range(8, 23)), "1:02:33"], [*range(490, 1380, 60), 3753]),
        ("pace", ["05:10", "04:55"], [310, 295]),
    ],
)
def test_minutes_and_seconds_are_durations(name, cells, seconds, read):
    found = read(pl.DataFrame({name: cells, "y": 1}).write_csv())[name]
    assert found.dt.total_milliseconds().to_list() == [round(1000 * one) for one in seconds]


@pytest.mark.parametrize("fraction", ["", ".70"])
def test_a_time_past_any_clock_is_no_error(fraction, tmp_path):
    cells = [f"0{minute}:10{fraction}" for minute in range(4, 9)]
    tree = saved(textbook(pl.DataFrame({"x": cells, "y": np.arange(5.0)})))
    assert set(by_route(tree, ["25:10", "05:10"], tmp_path).values()) == {4}
    assert set(by_route(tree, [cells[1], "25:10"], tmp_path).values()) == {1}
    assert tree.refit(pl.DataFrame({"x": ["25:10"], "y": [7.0]})).predict({"x": "30:00"}) == 7


def test_the_frame_of_read_text_is_scored_as_the_kind_that_training_had(read):
    finishes = textbook(pl.DataFrame({"x": [f"{m}:10" for m in range(15, 40)], "y": range(25)}))
    new = read("x,n\n16:10,1\n22:10,2\n")
    assert finishes.predict(new).to_list() == [1, 7]
    assert finishes.rows(new, 0).equals(new)
    laps = pl.Series(["01:46.70", "01:50.10"], dtype=pl.Categorical)
    by_level = textbook(pl.DataFrame({"x": laps, "y": [1.0, 2.0]}))
    assert by_level.predict(read("x,n\n01:50.10,1\n01:46.70,2\n")).to_list() == [2, 1]
    assert read("lap_start,n\n09:10,1\n14:30,2\n")["lap_start"].dtype == pl.Time


def test_a_few_ratios_are_levels(read):
    assert read("x,y\n50:50,1\n70:30,2\n")["x"].to_list() == ["50:50", "70:30"]


@pytest.mark.parametrize(
    ("spellings", "levels"),
    [
        (["Won", "WON", "won", "Tie"], 2),
        (["UK", "uk", "US", "Us"], 2),
        (["AA", "Aa", "aa", "BB"], 4),
        (["AB", "Ab", "aB", "ab"], 4),
    ],
)
def test_a_short_word_in_any_case_is_one_level(spellings, levels):
    assert textbook(pl.DataFrame({"x": spellings, "y": np.arange(4.0)})).n_leaves == levels


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("words", [("yes", "no"), ("Y", "N"), ("true", "false", "maybe")])
def test_a_tree_of_yes_and_no_takes_1_and_0(words, dialect, tmp_path):
    tree = textbook(pl.DataFrame({"x": words, "y": np.arange(len(words)) + 1.5}))
    for cells in ([0, 1], [0.0, 1.0]):
        assert set(by_route(tree, cells, tmp_path).values()) == {2.5}
    assert tree.predict(pd.DataFrame({"x": pd.Categorical([1, 0])})).tolist() == [1.5, 2.5]
    assert run_sql(tree, pl.DataFrame({"x": [1, 0]}), dialect) == [1.5, 2.5]
    answers = by_route(tree, [2], tmp_path)
    assert {answers[route] for route in ("polars", "pandas", "lazy", "expr", "dict")} == {REFUSED}


def test_a_target_of_yes_and_no_takes_1_and_0():
    tree = textbook(pl.DataFrame({"x": [1, 2], "y": ["no", "yes"]}))
    assert tree.score(pl.DataFrame({"x": [1, 2, 2, 2], "y": [0, 1, 1, 0]})) == 0.75


LOADERS = {"path": str, "pandas": pd.read_csv, "polars": pl.read_csv, "read_text": ft.read_text}


@pytest.mark.parametrize("header", ["n,a,,c,y", ",a,,c,y", "n,,a,,y", "n,a,a,a,y", "n,a,b,,y"])
@pytest.mark.parametrize("fitted_by", LOADERS)
def test_unnamed_and_repeated_columns_are_found_through_any_loader(fitted_by, header, tmp_path):
    rows = [(i, i % 2, i // 2 % 2, i // 4 % 2, i % 8 + 0.5) for i in range(16)]
    content = header + "\n" + pl.DataFrame(rows, orient="row").write_csv(include_header=False)
    path = written(tmp_path, "data.csv", content)
    tree = textbook(LOADERS[fitted_by](path), exclude=["n"] * header.startswith("n"))
    assert len(tree.features) == len(tree.inputs) == 3  # so the row labels are not among them
    for load in LOADERS.values():
        assert tree.score(load(path)) == 1
    if header in ("n,a,,c,y", ",a,,c,y"):
        assert tree.score(duckdb.read_csv(str(path), header=True)) == 1
        assert "column0" not in textbook(duckdb.read_csv(str(path), header=True)).features
    if fitted_by == "path":
        assert tree.predict(pd.read_csv(path).iloc[5].to_dict()) == 5.5


def test_pandas_may_not_hide_a_word_that_the_tree_tells_from_a_gap(tmp_path):
    path = written(tmp_path, "data.csv", "x,y\nNone,1.0\n,2.0\nbrick,3.0\n")
    tree = saved(textbook(path))
    with pytest.raises(ft.FrametreeError, match=r"tells 'None' from a gap.*keep_default_na"):
        tree.predict(pd.read_csv(path))
    assert tree.predict(pd.read_csv(path, keep_default_na=False)).tolist() == [1, 2, 3]
    assert tree.predict(duckdb.read_csv(str(path)).df()).tolist() == [1, 2, 3]
