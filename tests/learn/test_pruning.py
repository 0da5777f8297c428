"""The pruning path, cross-validation, held-out and pessimistic pruning, and shrinkage."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.tree import DecisionTreeRegressor
from tables import as_levels, friedman, leaves_of, messy, penguins, splits_of, textbook

import frametree as ft
from frametree.learn import held_out
from frametree.model.leaves.pessimistic import error_rate_bound


def subtrees(nodes, node=0):
    """Every pruned subtree, as its list of leaves."""
    found = [[node]]
    if nodes[node]["left"] is not None:
        sides = (subtrees(nodes, nodes[node][side]) for side in ("left", "right"))
        found += [left + right for left, right in itertools.product(*sides)]
    return found


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("target", ["number", 3])
def test_each_alpha_gives_the_smallest_best_subtree(target, seed):
    tree = textbook(messy(seed, 60, target), max_depth=4)
    nodes, path = tree.nodes.to_dicts(), tree.pruning_path
    every = [(sum(nodes[n]["error"] for n in leaves), len(leaves)) for leaves in subtrees(nodes)]
    edges = [*path["alpha"], 2 * path["alpha"][-1]]
    for step, (low, high) in enumerate(itertools.pairwise(edges)):
        for alpha in (low * (1 + 1e-7), high * (1 - 1e-7)):
            error, leaves = min(every, key=lambda found: found[0] + alpha * found[1])
            assert path.row(step)[1:] == (leaves, pytest.approx(error, abs=1e-9))
            assert tree.prune(alpha=alpha).n_leaves == leaves
        assert tree.prune(alpha=low) == tree.prune(leaves=leaves)


def test_path_equals_scikit_learn():
    frame = friedman(600).cast(pl.Float32)
    peer = DecisionTreeRegressor(min_samples_leaf=4).cost_complexity_pruning_path(
        frame.drop("y"), frame["y"]
    )
    path = textbook(frame, min_samples_leaf=4).pruning_path
    np.testing.assert_allclose(path["alpha"] / 600, peer.ccp_alphas, rtol=1e-7)
    np.testing.assert_allclose(path["error"] / 600, peer.impurities, rtol=1e-7)


@pytest.mark.parametrize(
    ("target", "options"),
    [("number", {}), ("number", {"shrinkage": 4.0}), (3, {}), ("count", {"criterion": "poisson"})],
)
def test_cross_validation_equals_refitting(target, options):
    frame = messy(0, 150, target, weighted=True).with_columns(f=pl.int_range(150) % 7 // 3)
    options = {"weight": "w", "min_samples_leaf": 4, "shrinkage": 0, "calendar": False} | options
    path = ft.fit(frame, "y", folds="f", min_gain=0.8, category_guard=False, **options).pruning_path
    middles = [*np.sqrt(path["alpha"][:-1] * path["alpha"][1:]), 1e300]
    losses, weights = [[] for _ in middles], []
    for (fold,), held in frame.group_by("f"):
        train = frame.filter(pl.col("f") != fold)
        share = train["w"].sum() / frame["w"].sum()
        tree, y = (
            textbook(train, exclude="f", min_gain=0.8 * share, **options),
            held["y"].to_numpy(),
        )
        weights += held["w"].to_list()
        for found, alpha in zip(losses, middles, strict=True):
            pruned = tree.prune(alpha=alpha * share)
            guess = pruned.predict(held).to_numpy()
            if tree.classes:
                brier = (
                    (pruned.predict_proba(held).to_numpy() - (y[:, None] == tree.classes)) ** 2
                ).sum(1)
                found += list(brier)
            elif target == "count":
                found += list(2 * (y * np.log(np.maximum(y, 1) / guess) - y + guess))
            else:
                found += list((y - guess) ** 2)
    losses, weights = np.array(losses), np.array(weights)
    np.testing.assert_allclose(path["cv_error"], losses @ weights)
    deviations = (losses - np.average(losses, axis=1, weights=weights)[:, None]) * weights
    np.testing.assert_allclose(path["cv_se"], np.linalg.norm(deviations, axis=1))


def test_the_chosen_size_and_the_whole_path():
    frame = friedman(600)
    best, modest = ft.fit(frame, "y"), ft.fit(frame, "y", prune="1se")
    path = best.pruning_path
    lowest = path.sort("cv_error", "leaves").row(0, named=True)
    near = path.filter(pl.col("cv_error") <= lowest["cv_error"] + lowest["cv_se"])
    close = path.filter(pl.col("cv_error") <= 1.015 * lowest["cv_error"])
    assert (best.n_leaves, modest.n_leaves) == (close["leaves"].min(), near["leaves"].min())
    assert path["leaves"][0] > best.n_leaves > modest.n_leaves
    assert best.prune(leaves=3).pruning_path.equals(path)
    assert splits_of(best.prune(leaves=modest.n_leaves)) == splits_of(modest)
    for larger in ({"leaves": best.n_leaves + 1}, {"alpha": 0}):
        with pytest.raises(ft.FrametreeError, match=r"prune=None, min_samples_leaf=\d+"):
            best.prune(**larger)


def test_noise_is_pruned_and_a_clean_signal_is_not():
    rng = np.random.default_rng(0)
    assert ft.fit(friedman(2000).with_columns(y=rng.normal(size=2000)), "y").n_leaves <= 2
    x = rng.integers(0, 150, 1200)
    clean = pl.DataFrame({"x": x, "y": as_levels(x * 7 % 150)})
    assert ft.fit(clean, "y").score(clean) == 1


@pytest.mark.parametrize(
    "y", [["a"], ["a", "b"], ["a", "b", "c"], ["a"] * 6 + ["b"], [1.5], [1.5, 2.5]]
)
@pytest.mark.parametrize(
    "options", [{}, {"prune": "1se", "shrinkage": "cv"}, {"prune": "pessimistic"}]
)
def test_tiny_tables(y, options):
    frame = pl.DataFrame({"x": range(len(y)), "y": y})
    tree = ft.fit(frame, "y", **options)
    assert tree.nodes["rows"][0] == len(y)
    assert min(y) <= tree.predict(frame).min() <= tree.predict(frame).max() <= max(y)


def test_the_name_of_a_small_fold_does_not_choose_the_leaf_size():
    frame = friedman(21_000, 5, noise=0)
    trees = [
        ft.fit(
            frame.with_columns(f=(pl.int_range(21_000) % 3 + 1).shift(fill_value=name)),
            "y",
            folds="f",
        )
        for name in (0, 9)
    ]
    assert trees[0] == trees[1]


def test_random_folds_stop_early_but_a_fold_column_does_not(monkeypatch):
    monkeypatch.setattr(held_out, "ENOUGH_HELD_OUT", 2000)
    frame = friedman(5000).with_columns(f=pl.int_range(5000) % 5)
    early, whole = (ft.fit(frame, "y", exclude="f", max_depth=3, folds=folds) for folds in (5, "f"))
    assert "on 2 folds" in early.describe()
    assert "on 5 folds" in whole.describe()
    np.testing.assert_allclose(
        early.pruning_path["cv_error"], whole.pruning_path["cv_error"], rtol=0.1
    )
    rare = frame.with_columns(y=pl.int_range(5000) < 50)
    assert "on 5 folds" in ft.fit(rare, "y", max_depth=2).describe()


def test_a_level_too_rare_for_the_largest_leaves_gets_a_leaf():
    rng = np.random.default_rng(0)
    is_rare = np.arange(10_000) < 30
    frame = pl.DataFrame({"is_rare": is_rare, "y": 10 * is_rare + rng.normal(size=10_000)})
    assert ft.fit(frame, "y").segments()["rows"].to_list() == [30, 9970]


def test_random_folds_stop_once_the_score_is_precise():
    clear, fresh = friedman(60_000, 5), friedman(60_000, 5, seed=1)
    tree = ft.fit(clear, "y", max_depth=4)
    assert "on 1 fold" in tree.describe()
    printed = 1 - tree.pruning_path["cv_error"].min() / tree.pruning_path["cv_error"][-1]
    assert printed == pytest.approx(tree.score(fresh), rel=0.02)
    assert "on 5 folds" in ft.fit(friedman(60_000, 5, noise=15), "y", max_depth=4).describe()


@pytest.mark.parametrize("seed", range(5))
def test_validation_gives_the_smallest_best_subtree(seed):
    tree, held = textbook(messy(seed, 60), max_depth=4), messy(seed + 50, 40)
    nodes = tree.nodes.to_dicts()
    loss = [((held.filter(tree.where(n["node"]))["y"] - n["value"]) ** 2).sum() for n in nodes]
    best = min(
        subtrees(nodes), key=lambda leaves: (round(sum(loss[n] for n in leaves), 9), len(leaves))
    )
    assert leaves_of(tree.prune(validation=held))["value"].to_list() == [
        nodes[n]["value"] for n in best
    ]


def test_validation_uses_weights_and_keeps_a_split_that_changes_only_probabilities():
    frame = pl.DataFrame({"x": [0] * 50 + [1] * 50, "y": [1] + [0] * 49 + [1] * 20 + [0] * 30})
    assert textbook(frame).prune(validation=frame).n_leaves == 2
    tree = textbook(pl.DataFrame({"x": [0, 1], "y": [0.0, 2.0], "w": [1, 1]}), weight="w")
    held = pl.DataFrame({"x": [0, 0], "y": [0.0, 2.0]})
    assert tree.prune(validation=held).n_leaves == 1
    assert tree.prune(validation=held.with_columns(w=pl.Series([9, 1]))).n_leaves == 2


def test_pruning_one_node():
    frame = friedman(300)
    tree = textbook(frame, max_depth=3)
    pruned, inside = tree.prune(node=1), frame.select(tree.where(1)).to_series()
    assert (pruned.n_leaves, tree.n_leaves) == (5, 8)
    assert pruned.predict(frame.filter(inside)).unique().to_list() == [tree.nodes["value"][1]]
    assert pruned.predict(frame.filter(~inside)).equals(tree.predict(frame.filter(~inside)))
    assert ft.Tree.from_arrow(pruned.to_arrow()) == pruned


def test_pessimistic_bound_is_near_the_binomial_one():
    errors, rows = np.array([0, 1, 2, 5, 30]), np.array([6, 16, 6, 14, 400])
    exact = stats.beta.ppf(0.75, errors + 1, rows - errors)
    np.testing.assert_allclose(error_rate_bound(errors, rows, 0.25), exact, atol=0.006)


def test_pessimistic_pruning_of_quinlans_example():
    """Pure leaves of 6, 9 and 1 rows expect more errors than their parent, with 1 in 16."""
    frame = pl.DataFrame({"x": [0] * 6 + [1] + [2] * 9, "y": ["d"] * 6 + ["r"] + ["d"] * 9})
    assert textbook(frame).n_leaves == 3
    assert textbook(frame).prune(confidence=0.25).n_leaves == 1


@pytest.mark.parametrize("target", ["species", "body_mass_g"])
def test_pessimistic_option_and_confidence(target):
    grown = ft.fit(penguins(), target, prune=None, min_samples_leaf=1)
    direct = ft.fit(penguins(), target, prune="pessimistic", min_samples_leaf=1)
    assert direct.nodes.equals(grown.prune(confidence=0.25).nodes)
    assert 1 < grown.prune(confidence=0.001).n_leaves < direct.n_leaves <= grown.n_leaves


@pytest.mark.parametrize("target", ["number", 3])
def test_shrinkage_divides_each_step(target):
    frame = messy(0, 200, target, weighted=True)
    plain, shrunk = (textbook(frame, weight="w", shrinkage=s, max_depth=5).nodes for s in (0, 12))
    raw, found = (
        np.array(n["probabilities" if target == 3 else "value"].to_list()) for n in (plain, shrunk)
    )
    expected = raw.copy()
    for node, parent in plain.select("node", "parent")[1:].iter_rows():
        expected[node] = expected[parent] + (raw[node] - raw[parent]) / (
            1 + 12 / plain["weight"][parent]
        )
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_cross_validated_shrinkage_helps():
    train, test = friedman(800, noise=3), friedman(5000, seed=1, noise=3)
    for prune in ("cv", None):
        plain, shrunk = (
            ft.fit(train, "y", prune=prune, shrinkage=s).score(test) for s in (0, "cv")
        )
        assert shrunk > plain + 0.01


def test_the_guard_ignores_noise_and_ids_and_uses_real_levels():
    rng = np.random.default_rng(0)
    frame, level = friedman(6000), rng.integers(0, 200, 6000)
    frame = frame.with_columns(
        pl.col("y") + rng.normal(0, 3, 200)[level],
        real=as_levels(level),
        noise=as_levels(rng.integers(0, 1000, 6000)),
        id=np.char.add("secret-", np.arange(6000).astype(str)),
    )
    train, test = frame[:4000], frame[4000:]
    tree = ft.fit(train, "y", ids=None)
    clean = ft.fit(train, "y", ids=None, exclude=["noise", "id"])
    shares = dict(tree.importance().iter_rows())
    assert shares["id"] == 0
    assert shares["real"] > 0.1 > 0.01 > shares["noise"]
    assert tree.score(test) > clean.score(test) - 0.01
    assert "secret" not in f"{tree.to_arrow().schema.metadata}{tree.nodes.rows()}"


def test_validation_rows_with_none_of_the_classes_are_refused():
    frame = pl.DataFrame({"x": [1, 2], "y": ["Yes", "No"]})
    with pytest.raises(ft.FrametreeError, match="No validation row has one of the tree's classes"):
        textbook(frame).prune(validation=frame.with_columns(pl.col("y").str.head(1)))
