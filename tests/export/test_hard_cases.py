"""Small inputs that tree libraries get wrong, through every way of predicting."""

import datetime
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from engines import EXPORTS, run_export, run_sql, storable
from tables import as_levels

import frametree as ft

S = [0, 0, 10, 10]
DAYS = pl.Series([datetime.datetime(2024, 1, day) for day in (1, 2, 3, 4)])
ABC = {"c": [*"abc"] * 6, "y": [0, 10, 0] * 6}
VEE = np.abs(np.arange(100) - 50.0)
LINEAR = {"leaf": "linear", "min_samples_leaf": 5}
ONE = np.float32(1)

# name: (training columns, options, rows to predict or None for the same, expected or None for y)
CASES = {
    "large floats": ({"x": 1.7e9 + np.arange(4), "y": S}, {}, None, None),
    "large integers": ({"x": [2**53, 2**53, 2**53 + 1, 2**53 + 1], "y": S}, {}, None, None),
    "tiny feature": ({"x": np.arange(1, 5) * 1e-9, "y": S}, {}, None, None),
    "tiny target": ({"x": [1, 2, 3, 4], "y": [0, 0, 1e-9, 1e-9]}, {}, None, None),
    "offset target": ({"x": [1, 2, 3, 4], "y": 1e9 + np.array([0, 0, 1, 1])}, {}, None, None),
    "neighbours": (
        {"x": np.array([ONE, np.nextafter(ONE, 2 * ONE)]), "y": [0, 10]},
        {},
        None,
        None,
    ),
    "adjacent doubles": ({"x": [0.1, np.nextafter(0.1, 1)], "y": [0, 10]}, {}, None, None),
    "infinity": ({"x": [1, 2, 3, np.inf], "y": [0, 0, 0, 10]}, {}, None, None),
    "minus infinity": ({"x": [-np.inf, 2, 3, 4], "y": [10, 0, 0, 0]}, {}, None, None),
    "missing is the signal": ({"x": [1, 2, 3, 4, None, None], "y": [0, 0, *S]}, {}, None, None),
    "null goes left": ({"x": [1, 2, 3, 4, None, None], "y": [*S, 0, 0]}, {}, None, None),
    "NaN goes left": ({"x": [1, 2, 3, 4, np.nan, np.nan], "y": [*S, 0, 0]}, {}, None, None),
    "missing only later": ({"x": [1, 2, 3, 4, 5], "y": [*S, 10]}, {}, {"x": [None]}, [10]),
    "missing target": ({"x": [1, 2, 3, 4], "y": [10, 10, 10, None]}, {}, None, [10] * 4),
    "column order": (
        {"a": [1, 2, 3, 4], "b": [4, 3, 2, 1], "y": S},
        {},
        {"b": [4, 3, 2, 1], "extra": [*"wxyz"], "a": [1, 2, 3, 4]},
        S,
    ),
    "zero weight": (
        {"x": [1, 2, 3, 9, 10], "y": [0, 0, 99, 10, 10], "w": [1, 1, 0, 1, 1]},
        {"weight": "w"},
        {"x": [4, 5.8]},
        [0, 10],
    ),
    "tiny weight": (
        {"x": [1, 2, 3, 4], "y": [0, 0, 0, 10], "w": [1, 1, 1, 1e-20]},
        {"weight": "w"},
        None,
        None,
    ),
    "unseen level": (ABC, {}, {"c": ["zz"]}, [0]),
    "category codes": (ABC, {}, {"c": pl.Series(["b", "c"], dtype=pl.Enum(["b", "c"]))}, [10, 0]),
    "time unit": ({"t": DAYS, "y": S}, {}, {"t": DAYS.cast(pl.Datetime("ms"))}, S),
    "linear": ({"x": np.arange(100), "y": VEE}, LINEAR, None, None),
    "linear, tiny": ({"x": np.arange(100), "y": VEE * 1e-6}, LINEAR, None, None),
    "linear, offset": ({"x": np.arange(100) + 1.7e9, "y": VEE}, LINEAR, None, None),
}


def grow(columns, library="polars", **options):
    frame = pl.DataFrame(columns, strict=False)
    options = {"task": "regression", "prune": None, "min_samples_leaf": 1} | options
    return (frame.to_pandas() if library == "pandas" else frame).cart.fit(target="y", **options)


@pytest.mark.parametrize("route", ["predict", "pandas", "lazy", *EXPORTS])
@pytest.mark.parametrize("name", CASES)
def test_right_answer(name, route):
    columns, options, new, expected = CASES[name]
    tree = grow(columns, **options)
    assert grow(columns, "pandas", **options) == tree
    frame = pl.DataFrame(new or columns, strict=False)
    expected = np.array(expected or columns["y"], float)
    tolerance = 1e-7 * np.ptp(expected)
    if route in EXPORTS:
        frame = storable(frame.with_columns(expected=expected), route)
        found, expected = run_export(tree, frame, route), frame["expected"]
    elif route == "lazy":
        found = tree.predict(frame.lazy()).collect()["prediction"]
    else:
        found = tree.predict(frame.to_pandas() if route == "pandas" else frame)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
    assert tree.n_leaves == (1 if name == "missing target" else 2)


def test_printed_cut_is_the_stored_one():
    tree = grow({"x": [0.001, 0.002, 0.003, 0.004], "y": S})
    assert "x ≤ 0.0025:" in str(tree)
    assert tree.nodes["threshold"][0] == 0.0025
    assert "x ≤ 0.3:" in str(grow({"x": np.array([0.2, 0.4], np.float32), "y": [0, 1]}))


def test_wording_of_missing_values_and_dates():
    assert grow(CASES["missing is the signal"][0]).rules()["rule"].to_list() == [
        "x is not null",
        "x is null",
    ]
    assert "1 row with a missing target" in grow(CASES["missing target"][0]).describe()
    by_day = grow({"t": DAYS, "y": S})
    assert by_day.rules()["rule"][0] == "(t <= '2024-01-02' or t is null)"
    assert "t up to 2024-01-02:" in str(by_day)
    assert "t up to 2024-01-02:" in str(grow({"t": DAYS.cast(pl.Date), "y": S}))


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_ties_go_to_the_first_name(order):
    columns = {"a": [1, 2, 3, 4], "b": [4, 3, 2, 1]}
    assert grow({name: columns[name] for name in order} | {"y": S}).nodes["feature"][0] == "a"


def test_rare_class():
    frame = pl.DataFrame({"x": [0] * 50 + [1] * 50, "y": [1] + [0] * 49 + [1] * 20 + [0] * 30})
    for data in (frame, frame.to_pandas()):
        shares = data.cart.fit(target="y").predict_proba(pl.DataFrame({"x": [0, 1]}))
        # A shrinkage of three rows moves each rate 3/103 of the way to the overall 21%.
        step = 0.19 * 3 / 103
        assert shares["1"].to_list() == pytest.approx([0.02 + step, 0.40 - step])


@pytest.mark.parametrize("seed", range(5))
def test_many_levels(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2, 1000)
    columns = {"id": as_levels(np.arange(1000) % 200), "x": x, "y": 0.5 * x + rng.normal(size=1000)}
    assert ft.fit(pl.DataFrame(columns), "y").nodes["feature"][0] == "x"
    assert grow(columns, category_guard=False, max_depth=1).nodes["feature"][0] == "id"


def test_median_leaves():
    columns = {"c": [*"aaabbbccc"], "y": [1, 1, 10, 0, 1, 30, 10, 10, 10]}
    nodes = grow(columns, criterion="absolute_error", max_depth=1, category_guard=False).nodes
    assert nodes["levels"][0].to_list() == ["c"]
    assert nodes["error"][1:].sum() == 39


def test_deep_tree(tmp_path):
    frame = pl.DataFrame({"x": np.arange(3000), "y": np.arange(3000) % 2})
    tree = grow(frame)
    assert tree.depth == 2999
    tree.save(tmp_path / "deep.parquet")
    loaded = ft.load(tmp_path / "deep.parquet")
    assert loaded == tree == pickle.loads(pickle.dumps(tree))
    assert loaded.predict(frame).to_list() == frame["y"].to_list()
    assert "3,000 leaves" in str(tree)
    assert len(tree.to_html()) < 50_000
    assert tree.rules().height == 3000
    assert frame.filter(tree.where(tree.nodes.height - 1))["x"].to_list() == [2999]
    for dialect in ("duckdb", "sqlite"):
        assert run_sql(tree, frame[-40:], dialect) == frame["y"][-40:].to_list()
    with pytest.raises(ft.FrametreeError, match="depth 2,999, and the limit"):
        tree.expr()
    shallower = grow(frame[:501])
    assert (
        frame[:501].select(shallower.expr())["prediction"].to_list() == frame["y"][:501].to_list()
    )


@pytest.mark.parametrize("options", [{}, {"leaf": "linear"}, {"memory_limit": 30_000}])
@pytest.mark.parametrize("rows", [400, 1200])
def test_weights_that_decay_to_nothing(rows, options):
    x = np.arange(rows)
    frame = pl.DataFrame({"x": x % 8, "y": 10.0 * (x % 8 > 3), "w": 0.5**x})
    tree = ft.fit(frame.lazy(), "y", weight="w", **options)
    assert tree.nodes["rows"][0] == np.count_nonzero(frame["w"])
    assert ft.Tree.from_arrow(tree.to_arrow()) == tree
    lookup = frame.with_columns(x=x, y=np.sin(x))[:400]
    np.testing.assert_allclose(grow(lookup, weight="w").predict(lookup), lookup["y"], atol=1e-12)


def test_an_ordered_branch_lists_only_the_levels_that_reach_it():
    dose = pd.Categorical([3, 8, 20, 40], ordered=True)
    tree = ft.fit(pd.DataFrame({"dose": dose, "y": [0.0, 1, 10, 11]}), "y", prune=None)
    shown = re.findall(r"\] (dose.*):", str(tree))
    assert shown == [
        f"dose is {levels}" for levels in ("8 or lower", "3", "8", "20 or higher", "20", "40")
    ]


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize(
    "words", [("Yes", "No"), ("t", "f"), ("Y", "N", "?!"), ("True", "False", "Unknown")]
)
def test_booleans_match_the_words_that_a_loader_made_them_of(words, declared):
    answers = pl.Series("member", words * 4, pl.Categorical if declared else pl.String)
    table = answers.to_frame().with_columns(y=pl.Series([9.0, 1.0, 5.0][: len(words)] * 4))
    tree = ft.Tree.from_arrow(ft.fit(table, "y", prune=None).to_arrow())
    loaded = pl.DataFrame({"member": [True, False]})
    assert tree.predict(loaded).to_list() == [9, 1]
    assert tree.predict(loaded.to_pandas().astype("category")).tolist() == [9, 1]
    assert [tree.predict(row) for row in loaded.to_dicts()] == [9, 1]
    assert loaded.select(tree.expr()).to_series().to_list() == [9, 1]
    assert tree.predict(loaded.cast(int).cast(str)).to_list() == [9, 1]
    for dialect in ("duckdb", "sqlite"):
        assert list(run_sql(tree, loaded, dialect)) == [9, 1]
    assert tree.refit(loaded.with_columns(y=pl.Series([7.0, 2.0]))).predict(table)[0] == 7


def test_booleans_are_scored_against_classes_of_yes_and_no():
    tree = ft.fit(pl.DataFrame({"x": [1, 2, 3, 4], "y": ["No", "No", "Yes", "Yes"]}), "y")
    assert tree.score(pl.DataFrame({"x": [1, 2, 4, 4], "y": [False, True, True, True]})) == 0.75


@pytest.mark.parametrize(
    "column", [pd.period_range("2024-01", periods=4, freq="M"), pd.cut([1, 2, 3, 4], 4)]
)
def test_a_pandas_row_of_periods_or_intervals(column):
    table = pd.DataFrame({"x": column, "y": [0.0, 0.0, 8.0, 8.0]})
    tree = ft.fit(table, "y", prune=None)
    assert [tree.predict(row) for row in table.to_dict("records")] == [0, 0, 8, 8]


def test_a_tree_that_was_fitted_on_booleans_reads_their_words():
    tree = ft.fit(pl.DataFrame({"x": [True, False], "y": [True, False]}), "y", prune=None)
    words = pl.DataFrame({"x": ["Yes", "no", "Y", "f"], "y": ["yes", "No", "yes", "yes"]})
    expected = [True, False, True, False]
    assert tree.predict(words).to_list() == words.select(tree.expr())[:, 0].to_list() == expected
    assert [tree.predict(row) for row in words.to_dicts()] == expected
    assert tree.score(words) == 0.75


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
@pytest.mark.parametrize(
    ("levels", "loaded", "expected"),
    [
        (["007", "A12"], 7, None),
        (["007", "A12"], "007", 9),
        (["yes", "unknown"], True, 9),
        (["yes", "no", *"abcd"], 1.0, 9),
    ],
)
def test_sql_on_levels_that_the_loader_gave_a_type(dialect, levels, loaded, expected):
    table = pl.DataFrame({"x": levels, "y": [9.0] + [0.0] * (len(levels) - 1)})
    tree = ft.fit(pl.concat([table] * 3 + [table[1:]]), "y", prune=None)
    assert list(run_sql(tree, pl.DataFrame({"x": [loaded]}), dialect)) == [expected]
