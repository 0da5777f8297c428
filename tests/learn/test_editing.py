"""Edits, checked against fresh fits, plain polars queries and DuckDB."""

import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from engines import run_sql
from tables import friedman, leaves_of, messy, penguins, splits_of, textbook

import frametree as ft

ROWS = 120
COSTS = {("class 0", "class 1"): 4.0}
CASES = {
    "regression": ("number", {}),
    "classes": (3, {}),
    "entropy": (2, {"criterion": "entropy"}),
    "exposure": ("count", {"exposure": "w"}),
    "absolute": ("number", {"criterion": "absolute_error", "weight": "w"}),
    "equations": ("number", {"leaf": "linear", "regressors": ["smooth", "nan"], "shrinkage": 5}),
    "weights": ("number", {"weight": "w"}),
    "balanced": (3, {"class_weight": "balanced", "weight": "w"}),
    "class_weight": (2, {"class_weight": {"class 1": 3.0}}),
    "costs": (2, {"costs": COSTS}),
    "surrogates": ("number", {"missing": "surrogate"}),
    "shrinkage": (2, {"shrinkage": 10}),
    "monotone": ("number", {"monotone": {"smooth": 1, "grade": -1}, "shrinkage": 3}),
    "calendar": ("number", {"calendar": True, "features": ["day"]}),
    "guard": ("number", {"category_guard": True}),
}
every_case = pytest.mark.parametrize("case", CASES)


def fitted(case, **more):
    target, options = CASES[case]
    frame = messy(0, ROWS, target, weighted=True)
    return frame, textbook(frame, **{"max_depth": 3, "min_samples_leaf": 8} | options | more)


def reloaded(tree):
    return ft.Tree.from_arrow(tree.to_arrow())


@every_case
def test_refit_on_the_training_rows_changes_nothing(case):
    frame, tree = fitted(case)
    again = tree.refit(frame)
    assert again == tree == reloaded(again)
    assert again.nodes.schema == tree.nodes.schema
    for name in ("observed", "observed_variance", "effective_rows", "fitted_error"):
        assert again.nodes[name].to_list() == pytest.approx(tree.nodes[name].to_list())
    assert "Edited" in reloaded(again).describe()
    assert "Edited" not in tree.describe()


@every_case
def test_the_options_give_the_same_tree(case):
    frame, tree = fitted(case)
    assert ft.fit(frame, **reloaded(tree).options) == tree


@every_case
def test_splitting_the_best_competitor_equals_a_fit(case):
    frame, tree = fitted(case, max_depth=1)
    root, ranked = tree.prune(node=0), tree.competitors(frame)
    assert root.split(frame, 0, ranked["feature"][0]) == tree == root.split(frame, 0)
    assert ranked["gain"].is_sorted(descending=True)
    assert f"[1] {ranked['split'][0]}:" in tree.to_text()
    if case not in ("surrogates", "guard"):  # whose gains are not the plain fall in error
        error = tree.nodes["error"]
        assert ranked["gain"][0] == pytest.approx(error[0] - error[1] - error[2])
        assert ranked["rows_left"][0] == tree.nodes["rows"][1]


@every_case
def test_growing_a_pruned_node_restores_it(case):
    frame, tree = fitted(case)
    assert tree.prune(node=1).grow(frame, 1, max_depth=2) == tree


@every_case
def test_an_empty_node_predicts_as_its_parent(case):
    frame, tree = fitted(case)
    right = tree.nodes["right"][0]
    part = reloaded(tree.refit(tree.rows(frame, right)))
    assert splits_of(part) == splits_of(tree)
    empty = part.nodes[1:right]
    assert empty["rows"].sum() == empty["weight"].sum() == empty["observed"].count() == 0
    others, root = tree.rows(frame, 1), part.prune(node=0)
    assert part.predict(others).equals(root.predict(others))
    for smaller in (
        part.prune(leaves=2),
        part.prune(confidence=0.25),
        part.prune(validation=frame),
    ):
        reloaded(smaller)
    assert part.importance()["importance"].is_finite().all()
    assert part.drift(frame).height == part.nodes.height
    assert "nan%" not in part.to_text() + part.to_html()
    if case != "equations":
        assert np.isfinite(part.shap(frame, part.classes and part.classes[-1]).to_numpy()).all()


@pytest.mark.parametrize("missing", ["learn", "surrogate"])
@pytest.mark.parametrize("column", ["tied", "nan", "smooth"])
def test_the_searched_cut_given_by_hand_is_completed_alike(column, missing):
    frame, tree = fitted("weights", missing=missing)
    searched = tree.split(frame, 1, column)
    assert tree.split(frame, 1, column, searched.nodes["threshold"][1]) == searched


def test_a_cross_validated_tree():
    frame = penguins().drop_nulls("sex")[::2]
    tree = ft.fit(frame, "sex")
    assert ft.fit(frame, **tree.options) == tree == tree.refit(frame.to_pandas())
    assert "cv_error" in tree.pruning_path.columns
    assert "cv_error" not in tree.refit(frame).pruning_path.columns
    assert tree.prune(node=0).grow(frame, 0) == tree


def test_compiled_statistics_equal_those_of_a_fit():
    frame = friedman(20_000, columns=5)
    tree = textbook(frame, max_depth=6)
    assert tree.refit(frame) == tree


def test_refit_figures_equal_a_group_by():
    _, tree = fitted("weights")
    new = messy(2, 300, weighted=True).with_columns(
        y=pl.when(pl.col("smooth") < 2).then("y"), w=pl.col("w") * (pl.col("w") > 0.3)
    )
    y, w = pl.col("y"), pl.col("w")
    mean = (y * w).sum() / w.sum()
    counted = new.drop_nulls("y").filter(w > 0)
    expected = counted.group_by(tree.expr("leaf")).agg(
        rows=pl.len(), weight=w.sum(), value=mean, error=(w * (y - mean) ** 2).sum()
    )
    again = tree.refit(new.lazy())
    found = leaves_of(again).select("node", "rows", "weight", "value", "error")
    assert found.to_numpy() == pytest.approx(expected.sort("leaf").to_numpy())
    for node, name, missing in again.nodes.select("node", "feature", "missing_rows").rows():
        if name:
            assert tree.rows(counted, node).fill_nan(None)[name].null_count() == missing


def test_classes_and_the_focus_survive():
    frame = pl.DataFrame({"x": range(10), "y": ["a"] * 3 + ["b"] * 7})
    tree = textbook(frame)
    assert tree.refit(frame[:4]).nodes["observed"][0] == 0.75
    only_b = reloaded(tree.refit(frame[5:]))
    assert only_b.classes == ["a", "b"]
    assert only_b.predict(frame).to_list() == ["b"] * 10
    with pytest.raises(ft.FrametreeError, match="holds 'c', and the tree's classes"):
        tree.refit(frame.with_columns(y=pl.lit("c")))


@pytest.mark.parametrize("ordered", [False, True])
def test_pandas_categoricals_of_numbers(ordered):
    frame = pl.DataFrame({"x": [10, 2, 3] * 4, "y": [10, 2, 2] * 4}).to_pandas()
    frame = frame.apply(lambda c: c.astype("category").cat.reorder_categories(c.unique(), ordered))
    tree = textbook(frame)
    assert tree.refit(frame) == tree == tree.refit(frame.astype(int))
    assert reloaded(tree.split(frame, 0, "x", [2])).apply(frame).tolist() == [2, 1, 2] * 4


def test_columns_are_read_as_predict_reads_them():
    frame, tree = fitted("calendar", features=["day", "tied", "flag"])
    assert tree.refit(frame.with_columns(pl.col("day", "tied", "flag").cast(pl.String))) == tree
    assert tree.refit(frame.to_pandas()) == tree


NOON = dt.datetime(2024, 1, 4, 12)
CUTS = [
    ("smooth", 0.25, pl.col("smooth") <= 0.25),
    ("tied", 2, pl.col("tied") <= 2),
    ("price", Decimal("0.10"), pl.col("price") <= Decimal("0.10")),
    ("big", 2**60 + 1, pl.col("big") <= 2**60 + 1),
    ("day", dt.date(2024, 1, 4), pl.col("day") <= dt.date(2024, 1, 4)),
    ("day", "2024-01-04", pl.col("day") <= dt.date(2024, 1, 4)),
    ("moment", NOON, pl.col("moment") <= NOON),
    ("level", ["e", "a"], pl.col("level").is_in(["a", "e"])),
    ("level", "c", pl.col("level") == "c"),
    ("flag", True, pl.col("flag")),
    ("grade", ["low", "top"], pl.col("grade").is_in(["low", "top"])),
    ("weekday(day)", ["Sat", "Mon"], pl.col("day").dt.weekday().is_in([1, 6])),
    ("day(day)", 3, pl.col("day").dt.day() <= 3),
]


@pytest.mark.parametrize("missing", ["learn", "surrogate"])
@pytest.mark.parametrize(("column", "at", "goes_left"), CUTS)
def test_a_hand_split_holds_everywhere(column, at, goes_left, missing, tmp_path):
    frame = messy(0, ROWS).with_columns(
        price=(pl.col("tied") / 10).cast(pl.Decimal(6, 2)),
        big=pl.col("tied") + 2**60,
        moment=pl.col("day").cast(pl.Datetime) + dt.timedelta(hours=12),
    )
    tree = textbook(frame, max_depth=1, missing=missing).split(frame, 1, column, at)
    tree.save(tmp_path / "tree.parquet")
    assert ft.load(tmp_path / "tree.parquet") == tree
    present = tree.rows(frame, 1).filter(goes_left.is_not_null())
    assert (tree.apply(present) == 2).to_list() == present.select(goes_left).to_series().to_list()
    expected = tree.predict(frame).to_list()
    assert frame.select(tree.expr()).to_series().to_list() == expected
    if "(" not in column:
        assert list(run_sql(tree, frame, "duckdb")) == pytest.approx(expected)
    assert column in tree.to_text()
    assert tree.prune(leaves=2).n_leaves == 2


def test_a_cut_is_stored_as_given():
    frame, tree = fitted("regression")
    assert tree.split(frame, 0, "smooth", 0.1).nodes["threshold"][0] == 0.1
    assert tree.split(frame, 0, "level", ["d", "a"]).nodes["levels"][0].to_list() == ["a", "d"]
    day = tree.split(frame, 0, "day", dt.date(2024, 1, 4)).nodes["threshold"][0]
    assert day == (dt.date(2024, 1, 4) - dt.date(1970, 1, 1)).days


@pytest.mark.parametrize("more", [{"max_depth": None}, {"prune": "cv"}, {"features": ["level"]}])
def test_grow_equals_a_fit_on_the_rows_of_the_node(more):
    frame, tree = fitted("weights", max_depth=1)
    rows = tree.rows(frame, 2)
    expected, grown = ft.fit(rows, **tree.options | more), tree.grow(frame, 2, **more)
    assert splits_of(grown)[2:] == splits_of(expected)
    assert grown.predict(rows).to_list() == pytest.approx(expected.predict(rows).to_list())


def test_grow_takes_folds_and_parts_that_the_fit_had_not():
    frame = messy(0, ROWS).with_columns(
        y=pl.col("day").dt.weekday() / 2, shop=pl.int_range(ROWS) % 7
    )
    tree = textbook(frame, features=["day"], max_depth=0)
    more = {"calendar": True, "prune": "cv", "groups": "shop", "max_depth": 2}
    grown = reloaded(tree.grow(frame, 0, **more))
    assert splits_of(grown) == splits_of(ft.fit(frame, **tree.options | more))
    assert "weekday(day)" in grown.nodes["feature"]


def test_calendar_parts_keep_their_zone():
    moments = pl.datetime_range(
        NOON, NOON + dt.timedelta(3), "1h", time_zone="Asia/Tokyo", eager=True
    )
    frame = pl.DataFrame({"t": moments, "y": (moments.dt.hour() > 8) * 2.5})
    tree = textbook(frame, calendar=True)
    in_utc = frame.with_columns(pl.col("t").dt.convert_time_zone("UTC"))
    assert tree.refit(in_utc) == tree == tree.split(in_utc, 0)


def test_monotone_holds():
    frame = pl.DataFrame({"x": range(8), "y": [0.0, 1, 3, 2, 6, 7, 9, 8]})
    tree = textbook(frame, monotone={"x": 1})
    pair = tree.apply(frame)[2]
    with pytest.raises(ft.FrametreeError, match="would break monotone"):
        tree.split(frame, pair, "x", 2)
    with pytest.raises(ft.FrametreeError, match="and monotone"):
        tree.split(frame, pair, "x")
    assert tree.refit(frame.with_columns(-pl.col("y"))).predict(frame).is_sorted()


def test_a_poisson_leaf_with_no_events():
    frame = pl.DataFrame({"x": range(6), "y": [0.0, 0, 1, 2, 3, 4]})
    tree = reloaded(textbook(frame, criterion="poisson").split(frame, 0, "x", 1))
    assert tree.predict(frame).to_list() == [0, 0, 2.5, 2.5, 2.5, 2.5]
    assert tree.grow(frame, 1) == tree


def test_rows_come_back_in_their_own_kind(tmp_path):
    frame, tree = fitted("regression")
    expected = frame.with_row_index().filter(tree.where(1))
    index, expected = expected["index"].to_list(), expected.drop("index")
    frame.write_parquet(path := tmp_path / "rows.parquet")
    assert tree.rows(frame, 1).equals(expected)
    assert tree.rows(frame.lazy(), 1).collect().equals(expected)
    assert tree.rows(path, 1).collect()["y"].equals(expected["y"])
    assert tree.rows(frame.to_pandas(), 1).index.tolist() == index
    assert tree.rows(frame.to_arrow(), 1)["y"].to_pylist() == expected["y"].to_list()
    assert tree.prune(node=0).rows(frame, 0).equals(frame)
    assert tree.predict(frame.select(tree.inputs)).equals(tree.predict(frame))
    assert tree.refit(path) == tree


def test_prune_takes_several_nodes():
    _, tree = fitted("regression")
    right = tree.nodes["right"][0]
    assert tree.prune(node=[1, right]) == tree.prune(node=right).prune(node=1)
    assert tree.prune(node=[]) == tree


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t, f: t.prune(node=[1, 99]), "no node 99"),
        (lambda t, f: t.rows(f, -1), "no node -1"),
        (lambda t, f: t.competitors(f, 99), "no node 99"),
        (lambda t, f: t.split(f, 0, "smoth"), "Did you mean 'smooth'"),
        (lambda t, f: t.split(f, 0, at=1), "needs the column"),
        (lambda t, f: t.split(f, 0, "smooth", "a"), "one finite number"),
        (lambda t, f: t.split(f, 0, "smooth", float("nan")), "one finite number"),
        (lambda t, f: t.split(f, 0, "smooth", 99), "to the right"),
        (lambda t, f: t.split(f, 0, "level", []), "to the left"),
        (lambda t, f: t.split(f, 0, "level", ["z"]), "no level of 'level' called 'z'"),
        (lambda t, f: t.split(f, 0, "day", 3), "holds dates"),
        (lambda t, f: t.split(t.rows(f, 1), t.nodes["right"][0]), "No row"),
        (lambda t, f: t.split(f[:5], 0), "min_samples_leaf=8"),
        (lambda t, f: t.grow(f, 1, max_dept=1), "Did you mean 'max_depth'"),
        (lambda t, f: t.grow(f, 1, weight=None), "belongs to the whole tree"),
        (lambda t, f: t.grow(f, 1, memory_limit="1GB"), "in memory"),
        (lambda t, f: t.grow(f, 1, features=["z"]), "no column 'z'"),
        (lambda t, f: t.refit(f.drop("y")), "no column 'y'"),
        (lambda t, f: t.refit(f.drop("w")), "no column 'w'"),
        (lambda t, f: t.refit(f.clear()), "no rows"),
        (lambda t, f: t.refit(f.with_columns(smooth=pl.lit("a"))), "fitted on numbers"),
    ],
)
def test_bad_input(edit, message):
    frame, tree = fitted("weights", max_depth=1)
    with pytest.raises(ft.FrametreeError, match=message):
        edit(tree, frame)
