"""Every grower gives the tree that sorted columns give on one thread."""

import functools

import numpy as np
import polars as pl
import pytest
from growers import by_histograms, by_sorting, searching
from tables import AWKWARD, TEXTBOOK, awkward, friedman, messy

import frametree as ft
from frametree.learn import held_out
from frametree.runtime.compiled.kernels import Kernel
from frametree.search import strategy, sweep


def on_one_thread(fewest_rows, most_values, frame, **options):
    return by_histograms(fewest_rows, frame, most_values, threads=1, **options)


def shared_among_three(fewest_rows, frame, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategy, "SHARED_WORK", 0)
        patch.setattr(strategy, "SUBTREE_WORK", 0)
        if fewest_rows:
            return by_histograms(fewest_rows, frame, most_values=10, threads=3, **options)
        return by_sorting(frame, threads=3, **options)


def streamed(frame, **options):
    limit = 30_000 if len(frame) < 1000 else 100 * len(frame)
    return ft.fit(frame.lazy(), "y", memory_limit=limit, **options)


def interpreted(fewest_rows, frame, **options):
    """Fit in plain Python, as a small fit runs, whatever has been compiled by now."""

    def call(kernel, *arguments):
        with np.errstate(all="ignore"):
            return kernel.__wrapped__(*arguments)

    with searching(fewest_rows) as patch:
        patch.setattr(Kernel, "__call__", call)
        patch.setattr(Kernel, "is_ready", lambda *_: False)
        return ft.fit(frame, "y", threads=1, **options)


GROWERS = {
    "histograms to the leaves, in wide bins": functools.partial(on_one_thread, 2, 1),
    "histograms to the leaves, by value": functools.partial(on_one_thread, 2, 4096),
    "histograms at the top": functools.partial(on_one_thread, 100, 20),
    "histograms to small nodes": functools.partial(on_one_thread, 30, 10),
    "histograms on three threads": functools.partial(shared_among_three, 30),
    "sorted on three threads": functools.partial(shared_among_three, 0),
    "streamed": streamed,
    "sorted in plain Python": functools.partial(interpreted, 0),
    "histograms in plain Python": functools.partial(interpreted, 30),
}
OPTIONS = {
    "default": ("number", {}),
    "1se": ("number", {"prune": "1se", "shrinkage": "cv", "min_samples_leaf": 5}),
    "given folds": ("number", {"folds": "part", "min_samples_leaf": 5}),
    "least weight": ("number", {"min_weight_fraction_leaf": 0.08, **TEXTBOOK}),
    "few leaves": ("number", {"max_leaf_nodes": 14, **TEXTBOOK}),
    "few leaves on folds": ("number", {"max_leaf_nodes": 40}),
    "least gain": ("number", {"min_gain": 15.0, "first_split": "day", **TEXTBOOK}),
    "counts": ("count", {"criterion": "poisson", "prune": None}),
    "costs": (2, {"costs": {("class 0", "class 1"): 5}, "first_split": "nan", "prune": None}),
    "balanced": (3, {"min_samples_leaf": 5, "class_weight": "balanced"}),
    "pessimistic": (
        3,
        {"prune": "pessimistic", "costs": {("class 0", "class 1"): 5}, "first_split": "flag"},
    ),
}


@functools.cache
def case(name, rows):
    """Return the table, the options and the expected tree."""
    if name in AWKWARD:
        frame = awkward(name, 2 * rows)
        options = {"prune": None, "max_depth": 8}
    else:
        target, options = OPTIONS[name]
        frame = messy(0, rows, target, weighted=True)
        frame = frame.with_columns(part=pl.int_range(rows) * 8 // (3 * rows)).sort("level")
        options = {"weight": "w", **options}
    return frame, options, by_sorting(frame, threads=1, **options)


def assert_same(actual, expected):
    assert actual == expected
    np.testing.assert_allclose(actual.pruning_path, expected.pruning_path, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("how", GROWERS)
@pytest.mark.parametrize("name", [*AWKWARD, *OPTIONS])
def test_every_grower_gives_the_same_tree(name, how):
    rows = 50 if "Python" in how else 800 if how == "streamed" and name in OPTIONS else 1500
    frame, options, expected = case(name, rows)
    assert_same(GROWERS[how](frame, **options), expected)


@pytest.mark.parametrize("how", ["histograms at the top", "sorted on three threads", "streamed"])
@pytest.mark.parametrize(("target", "leaves"), [("number", None), (2, None), ("number", 150)])
def test_trees_that_stop_early_are_the_same_too(target, leaves, how):
    frame = messy(0, 6000, target)
    options = {"max_leaf_nodes": leaves, "folds": 3}
    assert_same(GROWERS[how](frame, **options), by_sorting(frame, **options))


def two_scales():
    """Return a table with a step that is far too small to see until the large one is made."""
    frame = friedman(6000, 5)
    noise = np.random.default_rng(1).normal(0, 1e-6, 6000)
    return frame.with_columns(y=(pl.col("x0") > 0.5) * 1e3 + (pl.col("x1") > 0.5) * 1e-3 + noise)


@pytest.mark.parametrize(
    "frame",
    [
        friedman(8000, 5),
        friedman(8000, 5, noise=0),
        friedman(8000, 5).with_columns((pl.col("y") / 4).exp()),
        two_scales().with_columns(x0=pl.col("y") > 1),
        two_scales().with_columns(pl.col("y").round(3)),
    ],
    ids=["noisy", "smooth", "skewed", "two scales", "two scales with no noise"],
)
def test_stopping_early_costs_no_accuracy(frame, monkeypatch):
    early = ft.fit(frame, "y").pruning_path
    monkeypatch.setattr(held_out, "EARLY_STOP_ALPHA_SHARE", 0)
    whole = ft.fit(frame, "y").pruning_path
    assert early["leaves"][0] <= whole["leaves"][0]
    assert early["cv_error"].min() == pytest.approx(whole["cv_error"].min(), rel=0.005)


@pytest.mark.parametrize("target", ["number", 3])
def test_best_first_is_the_top_of_the_whole_tree(target, monkeypatch):
    frame = messy(0, 1500, target)
    trees = []
    for work in (0, np.inf):
        monkeypatch.setattr(sweep, "WORK_PER_SPLIT", work)
        trees += [
            by_sorting(frame, max_leaf_nodes=40),
            on_one_thread(30, 10, frame, max_leaf_nodes=40),
        ]
        trees += [shared_among_three(rows, frame, max_leaf_nodes=40) for rows in (0, 30)]
    for tree in trees:
        assert_same(tree, trees[0])
