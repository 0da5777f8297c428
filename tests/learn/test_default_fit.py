"""The default fit on tables that mislead plain cross-validation or plain leaf means."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss, roc_auc_score
from tables import as_levels

import frametree as ft


def uniform(rng, rows=1000):
    return pl.DataFrame({name: rng.random(rows) for name in "abcde"})


def step_table(rng, rows=1000):
    table = uniform(rng, rows)
    return table.with_columns(y=(table["a"] > 0.5).to_numpy() + rng.normal(size=rows))


def event_table(rng, rows, cut, high, low):
    table = uniform(rng, rows)
    return table.with_columns(k=rng.random(rows) < np.where(table["a"] > cut, high, low))


def test_a_table_given_twice_grows_the_tree_of_one_copy():
    rng = np.random.default_rng(0)
    table, fresh = step_table(rng), step_table(rng, 5000)
    tree = ft.fit(pl.concat([table, table]), "y")
    assert tree.n_leaves <= 4
    assert tree.score(fresh) > 0.17


def test_rows_resampled_to_balance_the_classes_are_not_learned_by_heart():
    rng = np.random.default_rng(1)
    table, fresh = (event_table(rng, rows, 0.7, 0.3, 0.05) for rows in (1000, 5000))
    zeros = table.filter(~pl.col("k"))
    ones = table.filter("k").sample(zeros.height, with_replacement=True, seed=0)
    tree = ft.fit(pl.concat([zeros, ones]), "k")
    assert tree.n_leaves <= 5
    assert roc_auc_score(fresh["k"], tree.predict_proba(fresh).to_numpy()[:, 1]) > 0.7


def test_a_lookup_is_learned_if_its_names_are_not_taken_for_ids():
    rng = np.random.default_rng(2)
    code = rng.integers(300, size=5000)
    table = pl.DataFrame(
        {
            "x": rng.random(5000),
            "name": [f"n{one}" for one in code],
            "y": rng.normal(size=300)[code],
        }
    )
    assert ft.fit(table, "y").score(table) > 0.99
    people = table.rename({"name": "customer"})
    assert ft.fit(people, "y").n_leaves == 1
    assert ft.fit(people, "y", ids=None).score(people) > 0.99


def test_two_coarse_columns_still_give_their_cells():
    rng = np.random.default_rng(3)
    a, b = rng.integers(3, size=(2, 5000))
    chance = np.array([[0.1, 0.9, 0.5], [0.9, 0.3, 0.1], [0.5, 0.7, 0.9]])[a, b]
    table = pl.DataFrame({"a": a, "b": b, "k": rng.random(5000) < chance})
    found = ft.fit(table, "k").predict_proba(table).to_numpy()[:, 1]
    assert np.abs(found - chance).mean() < 0.04


def test_no_class_is_called_impossible():
    features, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    table = pl.from_pandas(features).with_columns(k=labels.to_numpy() == 1)
    table = table.sample(fraction=1, shuffle=True, seed=0)
    train, test = table[143:], table[:143]
    shares = ft.fit(train, "k").predict_proba(test).to_numpy()
    assert shares.min() > 0
    assert shares.max() < 1
    assert log_loss(test["k"], shares) < 0.3


def test_many_small_levels_with_real_effects_are_learned():
    rng = np.random.default_rng(4)
    effects = rng.normal(size=5000)

    def draw(rows):
        level = rng.integers(5000, size=rows)
        noise = rng.normal(0, 0.3, rows)
        return pl.DataFrame({"level": as_levels(level), "y": effects[level] + noise})

    assert ft.fit(draw(20_000), "y").score(draw(5000)) > 0.8


def test_junk_ids_cost_nothing():
    rng = np.random.default_rng(5)
    table, fresh = (
        step_table(rng, 4000).with_columns(junk=as_levels(rng.integers(1000, size=4000)))
        for _ in range(2)
    )
    assert ft.fit(table, "y").score(fresh) > ft.fit(table, "y", exclude="junk").score(fresh) - 0.005


def test_a_daily_cycle_gives_about_a_leaf_an_hour():
    start, rows = datetime(2020, 1, 1), 8760
    times = pl.datetime_range(start, start + timedelta(hours=rows - 1), "1h", eager=True)
    cycle = 10 * np.sin(2 * np.pi * (np.arange(rows) % 24) / 24)
    table = pl.DataFrame({"at": times, "y": cycle + np.random.default_rng(6).normal(size=rows)})
    tree = ft.fit(table, "y")
    assert tree.n_leaves <= 30
    assert np.abs(tree.predict(table).to_numpy() - cycle).mean() < 0.25


def test_importance_on_data_sees_what_moves_a_rare_event():
    table = event_table(np.random.default_rng(7), 10_000, 0.8, 0.05, 0.005)
    first = ft.fit(table, "k").importance(table).row(0)
    assert first[0] == "a"
    assert first[1] > 0


def test_one_standard_error_keeps_a_clear_signal_for_a_rare_class():
    table = event_table(np.random.default_rng(8), 10_000, 0.8, 0.05, 0.005)
    assert ft.fit(table, "k", prune="1se").n_leaves > 1


def test_regression_without_noise_gives_exact_means():
    table = uniform(np.random.default_rng(9)).with_columns(
        y=3.0 * (pl.col("a") > 0.5) + (pl.col("b") > 0.3)
    )
    assert ft.fit(table, "y").predict(table).to_list() == table["y"].to_list()


def test_the_node_table_keeps_the_observed_mean_beside_a_shrunk_prediction():
    table = step_table(np.random.default_rng(10))
    tree = ft.fit(table, "y", shrinkage=200)
    means = table.group_by(node=tree.apply(table)).agg(mean=pl.col("y").mean())
    leaves = pl.DataFrame(tree.nodes).join(means, on="node")
    assert leaves["observed"].to_list() == pytest.approx(leaves["mean"].to_list())
    assert leaves["value"].to_list() != pytest.approx(leaves["mean"].to_list())


@pytest.mark.parametrize("target", ["y", "k"])
def test_drift_finds_the_same_error_on_the_training_rows(target):
    table = step_table(np.random.default_rng(11))
    if target == "k":
        table = table.select(pl.exclude("y"), k=pl.col("y") > 0.5)
    drift = ft.fit(table, target, shrinkage=50).drift(table)
    assert drift["error"].to_list() == pytest.approx(drift["train_error"].to_list())


def test_a_model_tree_with_more_columns_than_rows_keeps_few():
    def rows(count, seed):
        columns = np.random.default_rng(seed).normal(size=(count, 201))
        return pl.DataFrame(columns[:, 1:]).with_columns(y=2 * columns[:, 1] + columns[:, 0])

    tree = ft.fit(rows(150, 0), "y", leaf="linear")
    assert tree.terms().height < 8
    assert tree.score(rows(3000, 1)) > 0.7  # of a possible 0.8
