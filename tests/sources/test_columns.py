"""Column kinds, the target, and what goes in and comes out."""

import datetime
import gc
import inspect
import weakref
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.feather
import pytest
from tables import friedman, penguins, textbook

import frametree as ft

Y = [0.0, 0.0, 10.0, 10.0]


def both_ways(tree, frame):
    found = tree.predict(frame).to_list()
    assert frame.select(tree.expr())["prediction"].to_list() == found
    assert tree.predict(frame.lazy()).collect()["prediction"].to_list() == found
    return found


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([1, 2, 3, 4], dtype=pl.UInt8),
        pl.Series([2**64 - 4 + i for i in range(4)], dtype=pl.UInt64),
        pl.Series([2**100 + i for i in range(4)], dtype=pl.Int128),
        pl.Series([Decimal(f"0.1{'0' * 28}{i}") for i in range(4)]),
        pl.Series([Decimal(10**38 - 4 + i) for i in range(4)]),
        pl.Series([1_700_000_000 * 10**9 + i for i in range(4)]).cast(pl.Datetime("ns")),
        pl.Series([False, False, True, True]),
        pl.Series([*"aabb"], dtype=pl.Categorical),
    ],
    ids=lambda values: str(values.dtype),
)
def test_polars_types_compare_exactly(values):
    frame = pl.DataFrame({"x": values, "y": Y})
    tree = textbook(frame)
    assert both_ways(ft.Tree.from_arrow(tree.to_arrow()), frame) == Y


@pytest.mark.parametrize(
    "values",
    [
        pd.array([1, 2, None, None], "Int32"),
        np.array([1, 2, 3, 4], np.float16),
        pd.array([True, True, None, None], "boolean"),
        np.array(["a", "a", None, np.nan], object),
        pd.arrays.SparseArray([0.0, 0.0, 1.0, 2.0]),
        pd.period_range("2024-01", periods=4, freq="M"),
        pd.cut([1, 2, 8, 9], 3),
        pd.Categorical([7, 7, 3, 3]),
        pd.Categorical([True, True, False, False]),
        pd.date_range("2024-01-01", periods=4, tz="+05:30"),
        pd.date_range("2024-01-01", periods=4, unit="s"),
        pd.to_timedelta([1, 2, 3, 4], "h"),
        [datetime.date(2024, 1, day) for day in (1, 2, 3, 4)],
    ],
    ids=lambda values: str(pd.Series(values).dtype),
)
def test_pandas_types(values):
    frame = pd.DataFrame({"x": values, "y": Y})
    assert textbook(frame).predict(frame).to_list() == Y


@pytest.mark.parametrize(
    "values",
    [
        pd.period_range("2024-01", periods=4, freq="M"),
        pd.interval_range(0, 4),
        pd.date_range("2024-01-01", periods=4, tz="+05:30"),
        pd.Categorical(pd.date_range("2024-01-01", periods=4)),
    ],
    ids=lambda values: str(values.dtype),
)
def test_types_that_polars_refuses_survive_arrow_and_parquet(values, tmp_path):
    frame = pd.DataFrame({"x": values, "y": Y})
    frame.to_parquet(tmp_path / "table.parquet")
    tree = textbook(frame)
    assert tree == textbook(pa.table(frame)) == textbook(tmp_path / "table.parquet")
    assert tree.predict(tmp_path / "table.parquet").collect()["prediction"].to_list() == Y


def test_sql_intervals_are_durations():
    query = "SELECT to_days(i::int) x, (i // 2 * 10)::double y FROM range(4) t(i)"
    days = pl.DataFrame({"x": [datetime.timedelta(i) for i in range(4)], "y": Y})
    assert textbook(duckdb.sql(query)) == textbook(days)


def test_files_whose_types_differ(tmp_path):
    parts = [
        {"x": [1, 2], "c": [None, None], "y": Y[:2]},
        {"x": [3, None], "c": [*"ab"], "y": Y[2:]},
    ]
    for index, part in enumerate(parts):
        (tmp_path / f"part={index}").mkdir()
        pd.DataFrame(part).to_parquet(tmp_path / f"part={index}" / "rows.parquet")
    whole = pl.DataFrame(
        {"x": [1, 2, 3, None], "c": [None, None, *"ab"], "part": [0, 0, 1, 1], "y": Y}
    )
    assert textbook(tmp_path) == textbook(whole)
    pl.DataFrame({"x": ["5"], "y": [1.0]}).write_parquet(tmp_path / "text.parquet")
    with pytest.raises(ft.FrametreeError, match=r"'x' is Int64 in .* but String in .*text.parquet"):
        textbook(tmp_path)


@pytest.mark.parametrize(
    "values", [[1, 2], [2**60, 2**60 + 1], ["a", "b"], [datetime.date(2024, 1, d) for d in (1, 2)]]
)
def test_an_expression_can_split_on_the_key_of_a_group(values):
    frame = pl.DataFrame({"x": values * 2, "y": [0.0, 10.0] * 2})
    tree = textbook(frame)
    found = frame.group_by("x").agg(tree.expr().mean(), tree.where(1).sum()).sort("x")
    assert found.drop("x").rows() == [(0, 2), (10, 0)]


def test_numeric_types_are_one_kind():
    whole = textbook(pl.DataFrame({"x": [1, 2, 3, 4], "y": Y}))
    assert both_ways(whole, pl.DataFrame({"x": [2.5, 2.51]})) == [0, 10]
    decimal = textbook(pl.DataFrame({"x": [Decimal("0.1")] * 2 + [Decimal("0.2")] * 2, "y": Y}))
    assert both_ways(decimal, pl.DataFrame({"x": [0.15, 0.1500001, np.nan]})) == [0, 10, 0]
    assert both_ways(decimal, pl.DataFrame({"x": [0, 1]})) == [0, 10]
    wide = textbook(pl.DataFrame({"x": [2**53 + i for i in range(4)], "y": Y}))
    assert both_ways(wide, pl.DataFrame({"x": [2.0**53, 2.0**53 + 2]})) == [0, 10]


def test_time_zones():
    naive = pl.DataFrame({"t": [datetime.datetime(2024, 1, 1, h) for h in range(4)], "y": Y})
    zoned = naive.with_columns(pl.col("t").dt.replace_time_zone("UTC"))
    tokyo = zoned.with_columns(
        pl.col("t").dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns")
    )
    assert both_ways(textbook(zoned), tokyo) == Y
    for train, new in ((naive, zoned), (zoned, naive)):
        with pytest.raises(ft.FrametreeError, match=r"'t'.*time zone"):
            textbook(train).predict(new)
        with pytest.raises(pl.exceptions.PolarsError):
            new.select(textbook(train).expr())


def test_an_order_places_levels_that_the_node_never_saw(tmp_path):
    order = ["xs", "s", "m", "l", "xl", "xxl"]
    pandas = pd.DataFrame(
        {"c": pd.Categorical(["xs", "xl", "xl"], order, ordered=True), "y": Y[1:]}
    )
    pandas.to_parquet(tmp_path / "c.parquet")
    pyarrow.feather.write_feather(pandas, tmp_path / "c.arrow")
    polars = pl.DataFrame({"c": pl.Series(["xs", "xl", "xl"], dtype=pl.Enum(order)), "y": Y[1:]})
    for data in (pandas, polars, pa.table(pandas), tmp_path / "c.parquet", tmp_path / "c.arrow"):
        new = pl.DataFrame({"c": [*order, "undeclared"]})
        assert both_ways(textbook(data), new) == [0, 0, 0, 10, 10, 10, 10]
    zigzag = pl.DataFrame({"c": pl.Series(order[:3], dtype=pl.Enum(order)), "y": [0.0, 9.0, 0.0]})
    assert textbook(zigzag).n_leaves == 3


@pytest.mark.parametrize("name", ["*", "^a.*$", "", "a b", "found", "x0", "价格"])
def test_names_are_literal(name):
    frame = pl.DataFrame({"ab": [0] * 4, name: [1.0, 2.0, 3.0, None], "^y$": Y})
    tree = textbook(frame, "^y$")
    assert both_ways(tree, frame) == Y
    assert textbook(frame.lazy(), "^y$") == tree
    assert tree.score(frame.lazy()) == 1
    assert ft.split_candidates(frame, "^y$", name).collect()["gain"].max() == 100


def test_pandas_integer_names_and_index(tmp_path):
    frame = pd.DataFrame(
        {0: [1, 1, 1, 2], 1: Y, 2: pd.Categorical([1, 3, 2, 2])}, index=[5, 5, 7, 9]
    )
    tree = frame.cart.fit(target=1, prune=None)
    pd.testing.assert_series_equal(frame.cart.predict(tree), frame[1].rename("prediction"))
    frame.rename(columns=str).to_parquet(tmp_path / "indexed.parquet")
    assert ft.fit(tmp_path / "indexed.parquet", 1, prune=None) == tree


def test_answers_come_in_kind(tmp_path):
    frame = penguins()
    tree = ft.fit(frame, "species")
    labels, shares = tree.predict(frame), tree.predict_proba(frame)
    assert shares.columns == tree.classes == ["Adelie", "Chinstrap", "Gentoo"]
    assert tree.predict(frame.to_arrow()).to_pylist() == labels.to_list()
    assert pl.DataFrame(tree.predict_proba(frame.to_arrow())).equals(shares)
    assert pl.from_pandas(frame.to_pandas().cart.predict_proba(tree)).equals(shares)
    assert frame.lazy().cart.predict_proba(tree).collect().equals(frame.hstack(shares))
    frame.write_parquet(tmp_path / "p[1].parquet")
    assert (
        tree.apply(tmp_path / "p[1].parquet")
        .collect()
        .equals(frame.with_columns(tree.apply(frame)))
    )
    assert frame.cart.score(tree) == (labels == frame["species"]).mean()
    assert tree.predict(frame.clear()).dtype == pl.String
    with pytest.raises(ft.FrametreeError, match="already has a column 'prediction'"):
        tree.predict(frame.with_columns(prediction=1).lazy())


def test_a_single_leaf_needs_no_columns():
    tree, other = (
        textbook(pl.DataFrame({"x": [1, 1], "y": [2.0, 4.0]})),
        pl.DataFrame({"z": [*"abc"]}),
    )
    assert both_ways(tree, other) == tree.predict(other.to_pandas()).to_list() == [3, 3, 3]
    assert other.filter(tree.where(0)).height == 3


def test_globs_and_hive_folders(tmp_path):
    frame = penguins().sort("island", maintain_order=True)
    frame.write_parquet(tmp_path / "hive", partition_by="island")
    (tmp_path / "hive" / "_SUCCESS").touch()
    for index, part in enumerate(frame.iter_slices(100)):
        part.write_parquet(tmp_path / f"part{index}.parquet")
    expected = ft.fit(frame, "species")
    assert ft.fit(tmp_path / "hive", "species") == expected
    assert ft.fit(f"{tmp_path}/part*.parquet", "species") == expected


@pytest.mark.parametrize("options", [{}, {"leaf": "linear", "regressors": "x3"}])
def test_scoring_streams_and_reads_only_what_it_needs(options, tmp_path):
    frame = friedman(2000)
    frame.write_parquet(tmp_path / "in.parquet")
    tree, scan = textbook(frame, max_depth=1, **options), pl.scan_parquet(tmp_path / "in.parquet")
    for scored in (scan.with_columns(tree.expr()), tree.predict(scan)):
        query = scored.select("prediction")
        assert f"PROJECT {1 + bool(options)}/11 COLUMNS" in query.explain()
        plan = query.show_graph(plan_stage="physical", engine="streaming", raw_output=True)
        assert "in-memory-map" not in plan
        query.sink_parquet(tmp_path / "out.parquet")
        np.testing.assert_allclose(
            pl.read_parquet(tmp_path / "out.parquet")["prediction"], tree.predict(frame)
        )
    assert "python" not in scan.select(tree.expr()).explain().lower()


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([0.0, 1.0] * 10, "regression"),
        ([Decimal(0), Decimal(1)] * 10, "regression"),
        ([0, 1] * 10, "classification"),
        ([0.0, 1.0, None] * 10, "classification"),
        ([1, 2, 3, 4, 5] * 4, "regression"),
        (list(range(11)) * 10, "regression"),
        ([7] * 20, "regression"),
        ([1, 2, 3, 4] * 5, None),
        ([1.0, 2.0, np.nan] * 10, None),
    ],
)
def test_task_from_the_target(values, task):
    frame = pl.DataFrame({"x": range(len(values)), "y": values})
    if task is None:
        with pytest.raises(ft.FrametreeError, match="class codes or counts"):
            ft.fit(frame, "y")
    else:
        assert ft.fit(frame, "y").task == task
        assert str(ft.fit(frame, "y")).startswith(task.capitalize())


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series([True, False]),
        pl.Series([2**60 + 1, 2**60]),
        pl.Series([3, 1], dtype=pl.UInt8),
        pl.Series([0.5, 0.25], dtype=pl.Float32),
        pl.Series([Decimal("1.50"), Decimal("0.25")]),
        pl.Series([datetime.date(2024, 1, 2), datetime.date(2024, 1, 1)]),
        pl.Series([datetime.datetime(2024, 1, day) for day in (2, 1)]).dt.replace_time_zone("CET"),
        pl.Series([datetime.time(2), datetime.time(1)]),
        pl.Series([2, 1], dtype=pl.Duration("ms")),
        pl.Series(["b", "a"], dtype=pl.Categorical),
        pl.Series(["high", "low"], dtype=pl.Enum(["low", "mid", "high"])),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_in_their_own_type(labels, tmp_path):
    frame = pl.DataFrame({"x": [1, 2], "y": labels})
    textbook(frame, task="classification").save(tmp_path / "tree.parquet")
    tree = ft.load(tmp_path / "tree.parquet")
    assert tree.classes == labels.reverse().to_list()
    assert both_ways(tree, frame) == labels.to_list()
    assert tree.predict(frame).dtype == frame.select(tree.expr()).dtypes[0] == labels.dtype
    assert tree.score(frame) == 1


def test_classes_that_arrow_cannot_hold_are_refused_when_saved(tmp_path):
    frame = pl.DataFrame({"x": [1, 2], "y": pl.Series([2**100, 1], dtype=pl.Int128)})
    with pytest.raises(ft.FrametreeError, match="128-bit"):
        textbook(frame, task="classification").save(tmp_path / "tree.parquet")


def test_a_pandas_categorical_target_keeps_its_labels():
    frame = pd.DataFrame({"x": [1, 2], "y": pd.Categorical([10, 9])})
    tree = textbook(frame)
    assert (tree.classes, tree.predict(frame).to_list(), tree.score(frame)) == ([9, 10], [10, 9], 1)


def test_predictions_compare_with_a_pandas_categorical_target(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": pd.Categorical(["b", "a", "unused"])})
    textbook(frame[:2]).save(tmp_path / "tree.parquet")
    tree = ft.load(tmp_path / "tree.parquet")
    assert (tree.predict(frame) == frame["y"]).to_list() == [True, True, False]
    assert tree.predict(frame[:1]).dtype == frame["y"].dtype
    from_polars = textbook(pl.from_pandas(frame))
    assert (from_polars.predict(frame[:1]) == frame["y"][:1]).all()


def test_a_stored_index_is_no_feature_whoever_reads_the_file(tmp_path):
    path, frame = tmp_path / "table.parquet", penguins().to_pandas().dropna()
    frame.to_parquet(path)
    for source in (
        path,
        pl.scan_parquet(path),
        pl.read_parquet(path),
        duckdb.read_parquet(str(path)),
    ):
        tree = textbook(source, "species", features=cs.numeric())
        assert tree == textbook(frame, "species", features=cs.numeric())
        assert "Skipped: column __index_level_0__ (row labels)" in tree.describe()


def test_exclude_overrides_a_selector_of_regressors_but_not_a_name():
    def regressors(chosen):
        tree = textbook(friedman(200, 5), leaf="linear", regressors=chosen, exclude="x1")
        return [term["column"] for term in tree.nodes["coefficients"][0]]

    assert regressors(cs.matches("x[01]")) == ["x0"]
    assert regressors(["x0", "x1"]) == ["x0", "x1"]


@pytest.mark.parametrize("digits", [(38, 30), (76, 38)])
def test_256_bit_decimals(digits, tmp_path):
    values = pa.array([Decimal("0.1"), Decimal("0.2"), None], pa.decimal256(*digits))
    table = pa.table({"x": values, "y": [1.0, 2.0, 2.0]})
    pyarrow.feather.write_feather(table, tmp_path / "table.arrow")
    tree = textbook(table)
    assert (tree.nodes["threshold"][0], tree.predict(table).to_pylist()) == (0.15, [1, 2, 2])
    assert textbook(tmp_path / "table.arrow") == tree


def test_a_partition_is_read_as_text_if_the_tree_was_fitted_on_text(tmp_path):
    frame = pl.DataFrame({"k": ["007", "7", "7"], "y": [1.0, 2.0, 2.0]})
    for (k,), rows in frame.partition_by("k", include_key=False, as_dict=True).items():
        rows.write_parquet(tmp_path / f"k={k}" / "part.parquet", mkdir=True)
    scored = textbook(frame).predict(tmp_path).collect()
    assert scored.select("k", "prediction").rows() == frame.rows()


def test_choosing_features():
    frame = penguins().with_columns(nested=pl.lit([1]), raw=pl.lit(b"x"), empty=None)
    assert ft.fit(frame, "species", features=cs.starts_with("bill")).features == [
        "bill_length_mm",
        "bill_depth_mm",
    ]
    assert ft.fit(frame, "species", features=cs.string(), exclude="sex").features == ["island"]
    report = ft.fit(frame, "species").describe()
    assert "Skipped: column nested" in report
    assert "Skipped: column raw" in report


def test_an_all_null_column_is_missing_values():
    tree = textbook(pl.DataFrame({"x": [1, 2, 3], "y": Y[1:]}))
    for dtype in (pl.Null, pl.String, pl.Date):
        assert both_ways(tree, pl.DataFrame({"x": pl.Series([None], dtype=dtype)})) == [10]
    by_level = textbook(pl.DataFrame({"x": [*"abb"], "y": Y[1:]}))
    assert both_ways(by_level, pl.DataFrame({"x": [np.nan]})) == [10]


def test_the_accessor_shows_its_options_and_holds_no_frame():
    frame = penguins()
    for function in (ft.fit, frame.cart.fit, frame.to_pandas().cart.fit):
        assert (
            inspect.signature(function).parameters["max_depth"].kind
            == inspect.Parameter.KEYWORD_ONLY
        )
    gc.disable()
    try:
        frame.cart.fit(target="species")
        alive = weakref.ref(frame)
        del frame
        assert alive() is None
    finally:
        gc.enable()
