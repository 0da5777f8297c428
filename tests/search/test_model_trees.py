"""Linear leaves."""

import numpy as np
import polars as pl
import pytest
from oracle import assert_optimal
from tables import as_levels, friedman, leaves_of, messy, partition_of, splits_of, textbook

import frametree as ft
from frametree.search.criteria import gram, score_test
from frametree.search.criteria.base import Rows


def linear(data, **options):
    return textbook(data, leaf="linear", **options)


@pytest.mark.parametrize("seed", range(6))
def test_every_split_is_the_best(seed):
    frame = messy(seed, 70, weighted=seed > 2).with_columns(other=pl.int_range(70) % 9)
    options = {"regressors": ["smooth", "other"], "min_samples_leaf": 6}
    tree = linear(frame, weight="w" if seed > 2 else None, **options)
    assert tree.n_leaves > 2
    assert_optimal(tree, frame, "linear", 6, regressors=options["regressors"])


def test_one_levels_offset_does_not_blind_the_subset_search():
    level = np.arange(160) % 4
    x = np.random.default_rng(0).normal(size=160)
    frame = pl.DataFrame(
        {
            "g": as_levels(level),
            "x": x + 1e6 * (level == 0),
            "y": np.array([3, 3, -3, 0])[level] * x,
        }
    )
    tree = linear(frame, features="g", regressors="x", max_depth=1, min_samples_leaf=10)
    assert_optimal(tree, frame, "linear", 10, max_depth=1, regressors=["x"])


@pytest.mark.parametrize("levels", [30, 100])
def test_many_levels_split_by_their_offsets(levels):
    level = np.arange(2000) % levels
    x = np.random.default_rng(0).normal(size=2000)
    frame = pl.DataFrame({"g": as_levels(level), "x": x, "y": x + 5 * (level % 3 == 0)})
    tree = linear(frame)
    assert (tree.n_leaves, tree.score(frame)) == (2, pytest.approx(1))


def best_error(frame, column, min_leaf):
    """Return the least total error over every cut, from numpy's solver on cumulative sums."""
    frame = frame.sort(column)
    z = frame.select(pl.lit(1.0), pl.all()).to_numpy()
    left = np.cumsum(z[:, :, None] * z[:, None, :], axis=0)
    total = 0
    for sums in (left[min_leaf - 1 : -min_leaf], (left[-1] - left)[min_leaf - 1 : -min_leaf]):
        slopes = np.linalg.solve(sums[:, :-1, :-1], sums[:, :-1, -1:])
        total += sums[:, -1, -1] - (slopes * sums[:, :-1, -1:]).sum(axis=(1, 2))
    return total.min()


@pytest.mark.parametrize("noise", [1, 100])
def test_exact_on_5000_rows_with_8_regressors(noise):
    frame = friedman(5000, 8, noise=noise)
    tree = linear(frame, max_depth=1, min_samples_leaf=20)
    best = min(best_error(frame, name, 20) for name in tree.features)
    assert leaves_of(tree)["error"].sum() == pytest.approx(best, rel=1e-9)


def test_past_the_budget_a_jump_is_still_found_to_the_row():
    frame = friedman(30_000, 8).with_columns(
        y=pl.col("x1") + (pl.col("x0") > 0.377) * (1 + pl.col("x2"))
    )
    tree = linear(frame)
    assert (tree.n_leaves, tree.nodes["rows"][1]) == (2, (frame["x0"] <= 0.377).sum())


def wide(change, rows=1000, regressors=40):
    """Return a table whose target is linear in every column, with noise, plus `change`."""
    slopes = np.random.default_rng(1).normal(size=regressors)
    frame = friedman(rows, regressors).drop("y")
    noise = np.random.default_rng(2).normal(0, 0.3, rows)
    return frame.with_columns(y=pl.Series(frame.to_numpy() @ slopes + noise) + change)


SLOPES = pl.sum_horizontal(pl.col(f"x{i}") - 0.5 for i in range(10, 30))
CHANGES = {
    "jump": 2 * (pl.col("x7") > 0.3),
    "kink": 8 * (pl.col("x7") - 0.6).abs(),
    "slopes alone": SLOPES * (pl.col("x7") > 0.7),
}


@pytest.mark.parametrize("change", CHANGES)
def test_with_many_regressors_the_shortlist_holds_the_best_split(change):
    frame = wide(CHANGES[change])
    tree = linear(frame, max_depth=1, min_samples_leaf=200)
    best = min(best_error(frame, name, 200) for name in tree.features)
    assert leaves_of(tree)["error"].sum() == pytest.approx(best, rel=1e-9)


def test_within_the_budget_every_column_is_searched_however_many_regressors():
    frame = wide(0, rows=180, regressors=30)
    tree = linear(frame, max_depth=1, min_samples_leaf=40)
    best = min(best_error(frame, name, 40) for name in tree.features)
    assert leaves_of(tree)["error"].sum() == pytest.approx(best, rel=1e-9)


def test_the_estimate_is_the_gain_where_the_sides_share_a_covariance():
    rng = np.random.default_rng(0)
    half = rng.normal(size=(31, 6)) @ rng.normal(size=(6, 6))
    weight = rng.uniform(1, 2, 31)
    x = np.column_stack([np.ones(62), np.vstack([half, half + rng.normal(size=6)])])
    y = rng.normal(size=62)
    weight = np.concatenate([weight, 3 * weight])

    def residuals(side):
        root = np.sqrt(weight[side])
        return y[side] - x[side] @ np.linalg.lstsq(x[side] * root[:, None], y[side] * root)[0]

    whole = residuals(slice(62))
    apart = np.r_[residuals(slice(31)), residuals(slice(31, 62))]
    design = np.column_stack([x, whole])
    triangle = np.empty((8, 8))
    sums = np.zeros((4, 8))
    products = design.T * weight @ design
    gram.eliminate(products, products, triangle)
    rows = Rows(np.arange(62), y, weight, True, np.empty(0), x[:, 1:])
    score_test.add_entries(sums, rows, design, 7, np.arange(31))
    estimate = score_test.gain_at(sums, triangle, np.zeros(8), 0.0)
    assert estimate == pytest.approx(weight @ (whole**2 - apart**2))


X7 = pl.col("x7")
IS_HIGH = pl.col("x7") > 0.6
TELLING = {
    "category": IS_HIGH.cast(pl.String),
    "two values": IS_HIGH.cast(pl.Int8),
    "missing or not": pl.when(~IS_HIGH).then("x0"),
    "missing with the high": pl.when(X7 < 0.8).then(X7),
    "missing with the low": pl.when(X7 > 0.3).then(X7),
    "offset": X7 + 1e9,
}


@pytest.mark.parametrize("case", TELLING)
def test_any_kind_of_column_reaches_the_shortlist(case):
    frame = wide(SLOPES * IS_HIGH).with_columns(z=TELLING[case])
    high = frame.select(IS_HIGH).to_series()
    tree = linear(frame.drop("x7"), max_depth=1, min_samples_leaf=200)
    leaf = tree.apply(frame)
    assert max(((leaf == node) == high).mean() for node in (1, 2)) > 0.99


def test_a_named_column_needs_no_place_on_the_shortlist():
    frame = wide(CHANGES["jump"])
    for name in ("x0", "x1", "x2"):
        tree = linear(frame, first_split=name, max_depth=1, min_samples_leaf=200)
        assert tree.nodes["feature"][0] == name


@pytest.mark.parametrize("missing", ["learn", "surrogate"])
def test_the_shortlist_is_the_same_for_any_threads_and_column_order(missing):
    frame = wide(CHANGES["kink"], rows=3000).with_columns(x3=pl.when(X7 > 0.1).then("x3"))
    tree = linear(frame, missing=missing, threads=1)
    assert tree.n_leaves > 8  # so most splits are on noise, where columns are close
    backward = frame.select(reversed(frame.columns))
    assert linear(backward, missing=missing, threads=3).nodes.equals(tree.nodes)


def test_leaves_are_plain_least_squares_on_their_training_rows():
    frame = friedman(400, 5).with_columns(w=np.random.default_rng(0).uniform(0.01, 5, 400) ** 3)
    tree = linear(frame, weight="w", min_samples_leaf=8)
    for node in leaves_of(tree)["node"]:
        rows = frame.filter(tree.where(node))
        x = rows.select(pl.lit(1.0), pl.col("^x.$")).to_numpy()
        root = np.sqrt(rows["w"].to_numpy())
        fit = np.linalg.lstsq(x * root[:, None], rows["y"] * root)[0]
        np.testing.assert_allclose(tree.predict(rows), x @ fit, rtol=1e-6)


def test_smoothing_is_a_ridge_toward_the_parent():
    frame = friedman(300, 5)
    tree = linear(frame, max_depth=2, shrinkage=7, min_samples_leaf=30)
    slopes = [np.array([term["value"] for term in terms]) for terms in tree.nodes["coefficients"]]
    for node, parent in tree.nodes.select("node", "parent").iter_rows():
        rows = frame.filter(tree.where(node)).to_numpy()
        x, y = (rows - rows.mean(axis=0))[:, :-1], rows[:, -1]
        penalty = 7 * np.diag(x.var(axis=0))
        prior = np.zeros(5) if parent is None else slopes[parent]
        np.testing.assert_allclose(
            slopes[node], np.linalg.solve(x.T @ x + penalty, x.T @ y + penalty @ prior)
        )


AWKWARD = {
    "duplicate": {"z": pl.col("x3")},
    "collinear": {"z": 3 * pl.col("x3") - pl.col("x4")},
    "constant": {"z": pl.lit(0.1)},
    "all missing": {"z": pl.lit(None, pl.Float64)},
    "some missing": {"x4": pl.when(pl.col("x0") > 0.1).then("x4")},
    "infinite": {"x4": pl.when(pl.col("x0") > 0.02).then("x4").otherwise(np.inf)},
    "outlier": {"x4": pl.when(pl.int_range(pl.len()) != 5).then("x4").otherwise(1e14)},
    "huge": {"x3": pl.col("x3") * 1e300, "x4": pl.col("x4") * 1e-300},
    "offset": {"x3": pl.col("x3") + 1e11, "y": pl.col("y") + 1e10},
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("prune", ["cv", None])
def test_awkward_regressors(case, prune):
    train, test = (friedman(1000, 5, seed).with_columns(**AWKWARD[case]) for seed in (0, 1))
    tree = ft.fit(train, "y", leaf="linear", prune=prune)
    assert tree.score(test) > 0.88
    assert ft.Tree.from_arrow(tree.to_arrow()).predict(test).equals(tree.predict(test))


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_regressors_do_not_blind_the_shortlist(case):
    frame = wide(CHANGES["slopes alone"]).with_columns(**AWKWARD[case])
    assert linear(frame, max_depth=1, min_samples_leaf=200).nodes["feature"][0] == "x7"


def test_fewer_rows_than_regressors():
    frame = friedman(8, 30)
    np.testing.assert_allclose(linear(frame, min_samples_leaf=1).predict(frame), frame["y"])
    guesses = ft.fit(frame, "y", leaf="linear").predict(friedman(500, 30, seed=1))
    assert 0 < guesses.min() <= guesses.max() < 30


def test_predictions_stay_near_training_unless_extrapolating():
    frame = pl.DataFrame({"x": np.arange(21.0), "y": 3 + 2 * np.arange(21.0)})
    new = pl.DataFrame({"x": [-1e6, 5.5, 1e6, np.inf, None]})
    assert linear(frame).predict(new).to_list() == pytest.approx([-1, 14, 47, 47, 23])
    free = linear(frame, extrapolate=True)
    assert free.predict(new).to_list() == pytest.approx([3 - 2e6, 14, 3 + 2e6, 47, 23])
    assert str(free).endswith("→ 3 + 2 * x\nTraining R² 1.000.")


def test_regressors_need_not_be_features():
    frame = friedman(400, 5).with_columns(y=pl.col("x4") * (pl.col("x0") > 0.5))
    tree = linear(frame, features=["x0", "x1"], regressors=["x4"])
    assert (tree.n_leaves, tree.features) == (2, ["x0", "x1"])
    np.testing.assert_allclose(tree.predict(frame.select("x0", "x4")), frame["y"], atol=1e-12)


def test_invariants():
    frame = friedman(200, 5)
    counts = np.random.default_rng(0).integers(1, 4, 200)
    options = {"regressors": ["x0", "x3"], "max_depth": 2, "min_samples_leaf": 1}
    weighted = linear(frame.with_columns(w=counts), weight="w", **options)
    repeated = linear(frame[np.repeat(np.arange(200), counts)], **options)
    assert splits_of(weighted) == splits_of(repeated)
    np.testing.assert_allclose(weighted.predict(frame), repeated.predict(frame))
    moved = frame.select(pl.all() * 1e-5 + 3)
    assert partition_of(linear(moved), moved) == partition_of(linear(frame), frame)
    large = friedman(8000, 5)
    assert linear(large, threads=1).nodes.equals(linear(large, threads=3).nodes)


def test_every_way_of_pruning():
    train, held, test = (friedman(600, 5, seed, noise=3) for seed in range(3))
    grown = linear(train, min_samples_leaf=8)
    default = ft.fit(train, "y", leaf="linear")
    for pruned in (
        grown.prune(validation=held),
        grown.prune(confidence=0.01),
        grown.prune(leaves=5),
        default,
    ):
        assert pruned.n_leaves < grown.n_leaves
        assert pruned.score(test) > grown.score(test)
    assert default.score(test) > ft.fit(train, "y").score(test) + 0.05
