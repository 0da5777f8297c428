"""The compiled search against brute force and against scikit-learn."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_optimal, best_gains
from scipy.special import kl_div
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tables import as_levels, friedman, leaves_of, messy, textbook

from frametree.features.keys import MISSING, float_keys
from frametree.search.criteria.base import POSITION, TIED
from frametree.search.criteria.sums import deviance_bound
from frametree.search.sorted.sorting import sort_column

CASES = [
    ("squared_error", "number"),
    ("absolute_error", "number"),
    ("poisson", "count"),
    ("gini", 2),
    ("gini", 4),
    ("entropy", 2),
    ("entropy", 4),
    ("entropy", 12),
]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("criterion", "target"), CASES)
def test_every_split_is_the_best(criterion, target, seed):
    weighted = seed % 3 == 0
    min_leaf = (1, 2, 5)[seed // 2]
    frame = messy(seed, target=target, weighted=weighted)
    weight = "w" if weighted else None
    tree = textbook(frame, criterion=criterion, min_samples_leaf=min_leaf, weight=weight)
    assert tree.n_leaves > 2
    assert_optimal(tree, frame, criterion, min_leaf)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("criterion", "target"),
    [("squared_error", "number"), ("poisson", "count"), ("gini", 2), ("entropy", 2)],
)
def test_a_long_scan_passes_over_no_better_cut(criterion, target, seed):
    frame = messy(seed, 300, target, weighted=seed > 1).drop("level", "flag", "grade", "day")
    frame = frame.with_columns(rival=pl.col("smooth") + pl.col("smooth").shuffle(seed) / 8)
    tree = textbook(frame, criterion=criterion, max_depth=2, weight="w" if seed > 1 else None)
    assert_optimal(tree, frame, criterion, max_depth=2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", ["noise", "a long tail", "mostly zero", "two humps"])
def test_the_bound_on_absolute_error_hides_no_better_split(shape, seed):
    frame = messy(seed, 450, weighted=seed > 1).drop("flag", "grade", "day")
    y = frame["y"].to_numpy()
    noise = np.random.default_rng(seed).normal(size=450)
    targets = {
        "noise": noise,
        "a long tail": np.exp(y / y.std() + 2 * noise),
        "mostly zero": np.maximum(y - np.quantile(y, 0.6), 0),
        "two humps": 50 * (y / y.std() + 2 * noise > 0) + noise,
    }
    frame = frame.with_columns(y=targets[shape], rival=pl.col("smooth") + noise[::-1] / 8)
    weight = "w" if seed > 1 else None
    tree = textbook(frame, criterion="absolute_error", max_depth=2, weight=weight)
    assert_optimal(tree, frame, "absolute_error", max_depth=2)


@given(st.floats(0, 1e3), st.floats(1e-3, 1e3))
def test_the_bound_on_a_deviance_is_above_it_and_close(amount, expected):
    excess = amount - expected
    deviance = kl_div(amount, amount - excess)  # the expected amount, as rounding has left it
    bound = deviance_bound(amount, excess)
    rounding = 1e-9 * (amount + expected)
    assert deviance - rounding <= bound <= 1.2 * deviance + rounding


ROW = st.tuples(
    st.sampled_from([None, -np.inf, -1.0, -0.0, 0.0, 1e-300, 2.0, np.inf, np.nan]),
    st.sampled_from([None, -(2**63), 0, 2**53, 2**53 + 1, 2**63 - 1]),
    st.sampled_from([None, "a", "b", "c", "d"]),
    st.sampled_from([0.5, 1.0, 3.0]),
    st.sampled_from([0.0, 1.0, 2.0]),
)


@given(
    st.lists(ROW, min_size=1, max_size=14),
    st.sampled_from(["squared_error", "gini", "absolute_error"]),
    st.integers(1, 3),
)
def test_awkward_values_split_as_brute_force_does(rows, criterion, min_leaf):
    schema = {"a": pl.Float64, "b": pl.Int64, "c": pl.String, "w": pl.Float64, "y": pl.Float64}
    frame = pl.DataFrame(rows, schema=schema, orient="row")
    task = "classification" if criterion == "gini" else "regression"
    tree = textbook(frame, weight="w", task=task, criterion=criterion, min_samples_leaf=min_leaf)
    assert_optimal(tree, frame, criterion, min_leaf)
    assert tree.apply(frame).equals(frame.select(tree.expr("leaf")).to_series())


@pytest.mark.parametrize(("criterion", "target"), [("gini", 4), ("absolute_error", "number")])
def test_twelve_levels_are_searched_exhaustively(criterion, target):
    levels = as_levels(np.random.default_rng(1).integers(0, 12, 60))
    frame = messy(2, 60, target).select("y", level=pl.Series(levels))
    assert_optimal(textbook(frame, criterion=criterion, max_depth=1), frame, criterion, max_depth=1)


def test_a_leaf_limit_that_excludes_the_ordered_cuts_tries_every_subset():
    frame = pl.DataFrame({"c": [*"aa", *"bbbbbb", *"cc"], "y": [0.0] * 2 + [5.0] * 6 + [20.0] * 2})
    tree = textbook(frame, min_samples_leaf=4)
    assert tree.nodes["levels"][0].to_list() == ["a", "c"]


def test_many_levels_and_classes_find_a_planted_grouping():
    level = np.arange(3000) % 60
    frame = pl.DataFrame({"c": as_levels(level), "y": as_levels(level * 7 % 5)})
    tree = textbook(frame)
    assert (tree.n_leaves, tree.score(frame)) == (5, 1.0)


def test_absolute_error_is_exact_on_a_long_column():
    frame = friedman(400).select("x3", "y")
    whole, gains = best_gains(frame, ["x3"], "absolute_error")
    tree = textbook(frame, criterion="absolute_error", max_depth=1)
    assert leaves_of(tree)["error"].sum() == pytest.approx(whole - gains["x3"])


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize(
    "limit", [{"max_depth": 3}, {"max_leaf_nodes": 9}, {"min_weight_fraction_leaf": 0.07}]
)
def test_regression_equals_scikit_learn(criterion, limit):
    if criterion == "absolute_error":
        pytest.importorskip("sklearn", "1.8")  # before that, with weights, it misses the best split
    frame = friedman(800).cast(pl.Float32).with_columns(pl.col("y").abs().cast(pl.Float64))
    w = np.random.default_rng(0).uniform(0.5, 2, 800)
    options = {"criterion": criterion, "min_samples_leaf": 5, **limit}
    x = frame.drop("y").to_numpy()
    peer = DecisionTreeRegressor(**options, random_state=0).fit(x, frame["y"], sample_weight=w)
    tree = textbook(frame.with_columns(w=w), weight="w", **options)
    np.testing.assert_allclose(tree.predict(frame), peer.predict(x))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0, 2: 0.5}])
def test_classification_equals_scikit_learn(criterion, class_weight):
    frame = friedman(2000).cast(pl.Float32).with_columns((pl.col("y") // 9).cast(int).clip(0, 2))
    options = {"criterion": criterion, "max_depth": 3, "class_weight": class_weight}
    x = frame.drop("y").to_numpy()
    peer = DecisionTreeClassifier(**options, random_state=0).fit(x, frame["y"])
    tree = textbook(frame, task="classification", **options)
    np.testing.assert_allclose(tree.predict_proba(frame), peer.predict_proba(x), atol=1e-12)


def test_pre_pruning_limits():
    frame = friedman(500)
    assert textbook(frame, max_depth=0).n_leaves == textbook(frame, max_leaf_nodes=1).n_leaves == 1
    assert textbook(frame, max_depth=4).depth == 4
    assert textbook(frame, max_leaf_nodes=13).n_leaves == 13
    assert leaves_of(textbook(frame, min_samples_leaf=17))["rows"].min() == 17
    inner = textbook(frame, min_samples_split=40).nodes.drop_nulls("left")
    assert inner["rows"].min() in range(40, 46)


def test_min_gain_admits_an_equal_gain():
    frame = pl.DataFrame({"x": [1, 2, 3, 4], "y": [0.0, 0.0, 0.1, 0.1]})
    assert textbook(frame, min_gain=0.01).n_leaves == 2
    assert textbook(frame, min_gain=0.0100001).n_leaves == 1


def test_a_tie_goes_to_the_lowest_cut():
    frame = pl.DataFrame({"x": [1, 2, 3, 4], "y": [0.1, 0.7, 0.7, 0.1]})
    assert textbook(frame).nodes["threshold"][0] == 1.5


def test_a_mirrored_column_ties_on_a_large_table():
    rng = np.random.default_rng(0)
    x = rng.random(300_000)
    y = np.where(rng.random(len(x)) < x, 0.1, 0.7)
    for a, b in ((x, -x), (-x, x)):
        tree = textbook(pl.DataFrame({"a": a, "b": b, "y": y}), max_depth=5)
        assert set(tree.nodes["feature"].drop_nulls()) == {"a"}


@pytest.mark.parametrize("case", ["floats", "crowded", "integers", "constant", "absent"])
def test_the_packed_sort_is_a_stable_sort(case):
    rng = np.random.default_rng(0)
    keys = {
        "floats": float_keys(rng.normal(size=5000).round(3)),
        "crowded": np.append(rng.integers(0, 30_000, 4998), [-MISSING, MISSING - 1]),
        "integers": rng.integers(-40, 40, 5000) * 1024,
        "constant": np.full(5000, 7),
        "absent": np.full(5000, MISSING),
    }[case]
    keys[rng.integers(0, 4000, 50)] = MISSING
    entries = np.empty(5000, np.uint32)
    assert sort_column(keys, entries) == (True, True)
    order = np.argsort(keys, kind="stable")
    np.testing.assert_array_equal(entries & POSITION, order)
    np.testing.assert_array_equal(entries[1:] >= TIED, keys[order][1:] == keys[order][:-1])
