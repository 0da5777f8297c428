"""predict, expr, where, the rules, the SQL and the module put every row in the same leaf."""

import datetime
import re
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pytest
from engines import DIALECTS, EXPORTS, run_export, run_sql, storable
from hypothesis import example, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from tables import friedman, leaves_of, messy, textbook

import frametree as ft

TREES = {
    "regression": ("number", {}),
    "classes": (4, {}),
    "linear": ("number", {"leaf": "linear", "min_samples_leaf": 12}),
    "extrapolating": ("number", {"leaf": "linear", "min_samples_leaf": 12, "extrapolate": True}),
    "surrogates": ("number", {"missing": "surrogate"}),
    "scorecard": ("number", {"leaf": "scorecard"}),
    "class scorecard": (2, {"leaf": "scorecard"}),
}


def probes(tree, seed):
    """New rows, with values on and beside each cut, infinities, NaN and levels never seen."""
    frame, rng = messy(seed + 100, 400).drop("y"), np.random.default_rng(seed)
    for name in ("smooth", "tied", "nan"):
        cuts = tree.nodes.filter(feature=name)["threshold"].to_numpy()
        near = [cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)]
        special = rng.choice(np.concatenate([*near, [np.inf, -np.inf, np.nan]]), 200)
        frame = frame.with_columns(
            frame[name].cast(float).scatter(rng.permutation(400)[:200], special)
        )
    return frame.with_columns(
        pl.col("level", "grade").cast(str).replace({"e": "new", "top": "new"})
    )


def fitted(name, seed):
    target, options = TREES[name]
    tree = textbook(messy(seed, 1500 if "scorecard" in name else 120, target), **options)
    return tree, probes(tree, seed)


def assert_same(found, expected):
    if expected.dtype.is_float():
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    else:
        assert list(found) == expected.to_list()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", TREES)
def test_expressions_and_rules(name, seed):
    tree, frame = fitted(name, seed)
    leaf = tree.apply(frame)
    assert frame.select(tree.expr("leaf"))["leaf"].equals(leaf)
    assert_same(frame.select(tree.expr())["prediction"], tree.predict(frame))
    if tree.classes:
        shares = frame.select(tree.expr("proba")).unnest("proba")
        rounding = 1e-12 * ("scorecard" in name)  # polars and numpy each have their own exp
        assert_frame_equal(shares, tree.predict_proba(frame), rel_tol=rounding, abs_tol=0)
    with duckdb.connect() as connection:
        connection.register("data", frame.fill_nan(None).to_arrow())
        for node, rule in tree.rules().select("node", "rule").iter_rows():
            assert frame.select(tree.where(node)).to_series().equals(leaf == node)
            as_doubles = re.sub(r"([<>]=? -?[\d.]+)(?![\d.e])", r"\1e0", rule)
            found = connection.execute(f"SELECT coalesce({as_doubles}, false) FROM data").fetchall()
            assert [row[0] for row in found] == (leaf == node).to_list()


@pytest.mark.parametrize("route", ["python", *DIALECTS])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", TREES)
def test_exports(name, seed, route):
    tree, frame = fitted(name, seed)
    frame = storable(frame, route)
    assert_same(run_export(tree, frame, route, "leaf"), tree.apply(frame))
    assert_same(run_export(tree, frame, route), tree.predict(frame))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_probabilities_in_sql(dialect):
    tree = textbook(messy(0, 200, 3), max_depth=4, shrinkage=5)
    frame = storable(probes(tree, 0), dialect)
    assert tree.n_leaves > 2
    for label, expected in tree.predict_proba(frame).to_dict().items():
        assert run_sql(tree, frame, dialect, "proba", label) == expected.to_list()


@pytest.mark.parametrize("route", EXPORTS)
def test_zeros_are_not_missing(route):
    frame = pl.DataFrame({"x": [-1.0, 0.0, -0.0, 1.0, None, np.nan], "y": [0.0, 1, 1, 2, 3, 3]})
    assert run_export(textbook(frame), frame, route) == frame["y"].to_list()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql_of_a_bushy_tree_and_of_a_deep_one(dialect):
    bushy = pl.DataFrame({"x": np.arange(2048.0), "y": np.arange(2048.0)})
    deep = bushy[:200].with_columns(pl.col("y") % 2)
    for frame in (bushy, deep):
        assert run_sql(textbook(frame), frame[::7], dialect) == frame["y"][::7].to_list()


@pytest.mark.parametrize("dialect", DIALECTS)
@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=12, unique=True))
@example([5e-324, 1e-323, 1.7e308, 1.797e308, -1e-200])
def test_cuts_are_exact_in_sql_and_in_rules(dialect, values):
    tree = textbook(pl.DataFrame({"x": values, "y": np.arange(len(values), dtype=float)}))
    cuts = tree.nodes["threshold"].drop_nulls().to_numpy()
    with np.errstate(over="ignore"):
        frame = pl.DataFrame({"x": np.concatenate([values, cuts, np.nextafter(cuts, np.inf)])})
    frame = storable(frame, dialect)
    assert run_sql(tree, frame, dialect, "leaf") == tree.apply(frame).to_list()
    printed = re.findall(r"x <= ([^ )]+)", " ".join(tree.rules()["rule"]))
    assert set(map(float, printed)) == set(cuts)


def steps(start, step):
    return [start + step * i for i in (0, 1, 2, 3, 5, 8, 9, 10)]


MICRO, NOON = datetime.timedelta(microseconds=1), datetime.datetime(2024, 3, 31, 12)
KINDS = {
    "wide": pl.Series(steps(2**63 - 11, 1)),
    "negative wide": pl.Series(steps(-(2**63), 1)),
    "decimal": pl.Series(steps(Decimal("0.10"), Decimal("0.01"))),
    "long decimal": pl.Series([Decimal(f"-{10**30}.000000{d}") for d in (9, 8, 7, 5, 3, 2, 1, 0)]),
    "date": pl.Series(steps(datetime.date(1969, 12, 28), datetime.timedelta(1))),
    "far dates": pl.Series(steps(datetime.date(9000, 1, 1), datetime.timedelta(1))),
    "datetime": pl.Series(steps(NOON - 3 * MICRO, MICRO)),
    "zoned": pl.Series(steps(NOON - 3 * MICRO, MICRO)).dt.replace_time_zone("Asia/Kolkata"),
    "time": pl.Series(steps(NOON - 3 * MICRO, MICRO)).dt.time(),
    "duration": pl.Series(steps(-3 * MICRO, MICRO)),
    "long duration": pl.Series(steps(datetime.timedelta(-40), datetime.timedelta(days=9, hours=5))),
    "text": pl.Series(["it's", '"', "\\", "'); DROP TABLE data; --", "%s ?", "a\nb", "<b>", "中"]),
    "alike text": pl.Series(["a", "A", "a ", " a", "á", "", " ", "a\xa0"], dtype=pl.Categorical),
    "escapes": pl.Series(["${env:HOME}", "$x", "\\n", "\\'", "\x1b[0m", "a\rb", "😀", "😁"]),
}


@pytest.mark.parametrize("route", EXPORTS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_column(kind, route):
    if (kind, route) == ("long decimal", "sqlite"):
        pytest.skip("SQLite holds a decimal as a double")
    name = "a \"b` \\ c'; %s"
    frame = pl.DataFrame({name: KINDS[kind].extend_constant(None, 1), "y": np.arange(9.0) ** 2})
    tree = textbook(frame)
    assert tree.predict(frame).equals(frame["y"])
    frame = storable(frame, route)
    assert run_export(tree, frame, route) == frame["y"].to_list()


@pytest.mark.parametrize("route", EXPORTS)
@pytest.mark.parametrize("kind", ["date", "zoned", "time", "long duration"])
def test_times_as_regressors(kind, route):
    x = KINDS[kind]
    if kind in ("zoned", "time"):
        x = (x.to_physical()[0] // 10**6 * 10**6 + pl.Series(steps(0, 10**9))).cast(x.dtype)
    frame = pl.DataFrame({"x": x, "y": np.array(steps(3.0, 2.0))})
    tree = textbook(frame, leaf="linear")
    frame = storable(frame, route)
    np.testing.assert_allclose(run_export(tree, frame, route), frame["y"], atol=1e-3)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("labels", [[True, False], [7, -2], [0.5, 1.5], ["it's", "\\"], ["a", "é"]])
def test_class_labels_in_sql(labels, dialect):
    frame = pl.DataFrame({"x": [1, 2], "y": labels})
    assert run_sql(textbook(frame, task="classification"), frame, dialect) == labels


@pytest.mark.parametrize("dialect", DIALECTS)
def test_numbers_as_levels(dialect):
    frame = pl.DataFrame({"c": [1, 2, 3, 3], "y": [0.0, 5.0, 0.0, 0.0]})
    tree = textbook(frame.to_pandas().astype({"c": "category"}))
    new = pl.DataFrame({"c": [2.0, 3.0, 9.0, float("nan")]})
    assert tree.n_leaves == 2
    assert run_sql(tree, new, dialect) == tree.predict(new).to_list() == [5, 0, 0, 0]
    assert new.select(tree.expr())["prediction"].to_list() == [5, 0, 0, 0]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("year", [1960, 2020, 3000])
def test_the_ends_of_time_beside_a_cut_between_microseconds(dialect, year):
    near = [datetime.datetime(year, 1, 1, microsecond=step) for step in (0, 1)]
    moments = [datetime.datetime.min, *near, datetime.datetime.max, None]
    frame = pl.DataFrame({"x": moments, "y": [0.0, 0.0, 1.0, 1.0, 1.0]})
    assert run_sql(textbook(frame), frame, dialect) == frame["y"].to_list()


def test_sql_refusals():
    frame = pl.DataFrame({"a": [1, 2], "A": [0, 0], "y": [0.0, 1.0]})
    with pytest.raises(ft.FrametreeError, match="'a' and 'A' for one"):
        textbook(frame).to_sql("duckdb")
    with pytest.raises(ft.FrametreeError, match="dialect must be one of"):
        textbook(frame).to_sql("oracle")
    with pytest.raises(Exception, match="no such column"):
        run_sql(textbook(frame.drop("A")), frame.select("y"), "sqlite")


def test_where_of_an_inner_node_is_the_union_of_its_leaves():
    frame = friedman(300)
    tree = textbook(frame, max_depth=4)
    counts = frame.select(tree.where(node).sum() for node in tree.nodes["node"]).row(0)
    assert list(counts) == tree.nodes["rows"].to_list()
    assert tree.explain(frame).value_counts()["count"].sort().equals(leaves_of(tree)["rows"].sort())
