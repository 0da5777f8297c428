"""A row's random fold follows from its values, so the same rows in any order give one tree."""

import numpy as np
import polars as pl
import pytest
from folding import folds_of
from tables import as_levels, friedman

import frametree as ft
from frametree.folds import repeats


def coarse(rows, seed=0):
    """Few different features, so that most rows have many that are identical."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, 6, (2, rows))
    y = rng.random(rows) < 0.1 + 0.1 * a + 0.2 * (b == 0)
    return pl.DataFrame({"a": a, "b": as_levels(b), "y": y})


def with_every_role(table):
    rng = np.random.default_rng(1)
    return table.with_columns(
        w=rng.integers(1, 4, len(table)) / 2, flag=rng.random(len(table)) < 0.5
    )


NUMBER = pl.col("y").cast(pl.Float64).abs() + 1
KINDS = {
    "numbers": (NUMBER, {"exclude": ["w", "flag"]}),
    "weighted classes": (NUMBER.mean() < NUMBER, {"weight": "w", "class_weight": "balanced"}),
    "counts": (NUMBER.round(), {"exposure": "w"}),
    "survival": (NUMBER.round(), {"event": "flag"}),
    "effects": (NUMBER * (1 + pl.col("flag")), {"treatment": "flag", "adjust": "w"}),
    "linear": (NUMBER, {"leaf": "linear"}),
    "scorecard": (NUMBER.mean() < NUMBER, {"leaf": "scorecard"}),
}


@pytest.mark.parametrize("table", [friedman(1500, 5), coarse(1500)], ids=["fine", "coarse"])
@pytest.mark.parametrize("kind", KINDS)
def test_shuffled_rows_give_the_same_tree(kind, table):
    target, options = KINDS[kind]
    table = with_every_role(table).with_columns(y=target)
    tree = ft.fit(table, "y", **options)
    for other in (table.sample(fraction=1, shuffle=True, seed=0), table.sort(table.columns)):
        again = ft.fit(other, "y", **options)
        assert again == tree
        np.testing.assert_allclose(again.pruning_path["cv_error"], tree.pruning_path["cv_error"])


def test_a_large_scorecard_samples_the_same_rows():
    table = friedman(24_000, 5).with_columns(pl.col("y") > 14)
    options = {"leaf": "scorecard", "max_leaf_nodes": 2, "max_terms": 8}
    assert ft.fit(table, "y", **options) == ft.fit(table.reverse(), "y", **options)


def test_folds_are_seeded_and_stratified():
    table = friedman(1000, 5).with_columns(
        y=as_levels(np.random.default_rng(0).choice(3, 1000, p=[0.9, 0.095, 0.005]))
    )
    folds = folds_of(table)
    for label in table["y"].unique():
        assert np.ptp(np.bincount(folds[table["y"] == label], minlength=5)) <= 1
    assert 0.7 < np.mean(folds_of(table, seed=1) != folds) < 0.9


def test_identical_rows_are_spread_over_the_folds():
    table = coarse(30_000)
    sizes = table.with_columns(fold=folds_of(table)).group_by(pl.all()).len()
    assert len(sizes) == 5 * table.n_unique()
    np.testing.assert_allclose(sizes.group_by("fold").agg(pl.sum("len"))["len"], 6000, rtol=0.05)


@pytest.mark.parametrize("most_kept", [2**17, 64])
@pytest.mark.parametrize("table", [friedman(3000, 5), coarse(3000)], ids=["fine", "coarse"])
def test_shards_give_each_row_the_fold_that_memory_does(table, most_kept, monkeypatch):
    monkeypatch.setattr(repeats, "MOST_KEPT", most_kept)
    streamed = folds_of(table.to_arrow().to_reader(200), memory_limit=30_000)
    np.testing.assert_array_equal(streamed, folds_of(table))


def test_folds_do_not_depend_on_the_types_that_hold_the_values(tmp_path):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "whole": rng.integers(-(10**9), 10**9, 500),
            "single": rng.normal(size=500).astype(np.float32),
            "wait": pl.Series(rng.integers(10**6, size=500)).cast(pl.Duration("ms")),
            "y": rng.normal(size=500),
        }
    )
    retyped = table.cast({"whole": pl.Float64, "wait": pl.Duration("ns")}).with_columns(
        pl.col("single").cast(pl.String).cast(pl.Float64), pl.col("y") * 1000 + 3
    )
    np.testing.assert_array_equal(folds_of(retyped), folds_of(table))


def test_a_counter_that_stays_a_feature_tells_rows_apart():
    table = coarse(600).with_row_index("k").with_columns(pl.col("y") | (pl.col("k") > 400))
    np.testing.assert_array_equal(folds_of(table), folds_of(table.reverse())[::-1])
