"""`compare`: its scores are those of `score`, and its intervals those of a bootstrap."""

import datetime
import functools

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from tables import written
from test_bands import fitted, table

import frametree as ft

METRICS = {
    "class": ["accuracy", "auc", "ks", "average_precision", "log_loss", "brier"],
    "number": ["r2", "rmse", "mae"],
    "rate": ["r2", "rmse", "mae", "deviance", "d2"],
    "time": ["concordance"],
    "effect": ["qini"],
}
CASES = [(kind, "constant") for kind in METRICS] + [
    (kind, "scorecard") for kind in list(METRICS)[:4]
]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "leaf"), CASES)
def test_the_scores_and_the_interval_of_a_bootstrap(kind, leaf):
    tree = fitted(kind, leaf, weight="w")
    other = fitted(kind, weight="w", max_depth=1)
    rows = table(kind, 1, rows=1500)
    compared = tree.compare(other, rows)
    assert compared["metric"].to_list() == METRICS[kind]
    resamples = [rows.sample(fraction=1, with_replacement=True, seed=seed) for seed in range(120)]
    for metric, score, of_other, difference, low, high in compared.iter_rows():
        expected = tree.score(rows, metric), other.score(rows, metric)
        assert (score, of_other) == pytest.approx(expected)
        assert difference == pytest.approx((low + high) / 2) == score - of_other
        spread = np.std([tree.score(r, metric) - other.score(r, metric) for r in resamples])
        assert (high - low) / 2 == pytest.approx(1.96 * spread, rel=0.25), metric


def test_late_entry_and_adjusted_effects_have_the_interval_of_a_bootstrap():
    late = table("time", 1, 1000).with_columns(start=pl.col("y") * pl.col("w") / 2)
    tree = ft.fit(late, "y", event="left", entry="start", features=["x", "z"])
    other = tree.prune(leaves=2)
    resamples = (late.sample(fraction=1, with_replacement=True, seed=seed) for seed in range(150))
    spread = np.std([tree.score(rows) - other.score(rows) for rows in resamples])
    compared = tree.compare(other, late).row(0, named=True)
    assert compared["high"] - compared["difference"] == pytest.approx(1.96 * spread, rel=0.2)

    tree, rows = fitted("effect", adjust="z"), table("effect", 1)
    compared = tree.compare(tree.prune(leaves=1), rows).row(0, named=True)
    assert compared["score"] == pytest.approx(tree.score(rows, "qini"))
    assert 0 < compared["low"] < compared["difference"]


def test_a_mean_loss_has_the_interval_of_a_paired_t_test():
    tree, other, rows = fitted("number"), fitted("number", "linear"), table("number", 1, 40)
    errors = [(one.predict(rows) - rows["y"]).abs() for one in (tree, other)]
    mae = tree.compare(other, rows).filter(metric="mae").select("low", "high").row(0)
    assert mae == pytest.approx(tuple(stats.ttest_rel(*errors).confidence_interval()), rel=1e-3)


@pytest.mark.parametrize("kind", METRICS)
def test_a_tree_does_not_differ_from_itself(kind):
    compared = fitted(kind).compare(fitted(kind), table(kind, 1))
    assert compared.select("difference", "low", "high").to_numpy() == pytest.approx(0, abs=1e-9)


def panel(seed, is_class):
    """Sixty customers of 25 rows, each with a shock of its own."""
    rng = np.random.default_rng(seed)
    x, z, shock = rng.normal(size=(3, 60)).repeat(25, axis=1)
    y = x + z + 1.5 * shock + rng.normal(size=1500)
    noise = rng.normal(0, 0.05, (2, 1500))
    return pl.DataFrame(
        {
            "customer_id": np.arange(1500) // 25,
            "x": x + noise[0],
            "z": z + noise[1],
            "y": y > 0 if is_class else y,
        }
    )


@functools.cache
def by_customer(is_class, column):
    rows = pl.concat(
        [panel(seed, is_class).with_columns(pl.col("customer_id") + 60 * seed) for seed in range(5)]
    )
    return ft.fit(rows, "y", features=[column], groups="customer_id", max_depth=2)


@pytest.mark.parametrize("is_class", [False, True])
def test_the_interval_counts_whole_units(is_class):
    tree, other = by_customer(is_class, "x"), by_customer(is_class, "z")
    tables = pl.concat([tree.compare(other, panel(seed, is_class)) for seed in range(10, 110)])
    truth = pl.col("difference").mean().over("metric")
    held = tables.with_columns(holds=truth.is_between("low", "high")).group_by("metric").mean()
    assert held["holds"].min() >= 0.88
    assert held["holds"].mean() < 0.99


def test_the_column_of_units_is_needed_and_one_unit_gives_no_interval():
    tree, other, rows = by_customer(False, "x"), by_customer(False, "z"), panel(9, False)
    with pytest.raises(ft.FrametreeError, match="held out whole values of 'customer_id'"):
        tree.compare(other, rows.drop("customer_id"))
    assert tree.compare(other, rows[:25])["low"].count() == 0
    assert tree.compare(other, rows[:60])["low"].count() == 3


def test_periods_are_counted_from_a_frame_and_from_its_file(tmp_path):
    rng = np.random.default_rng(0)
    day = np.arange(8000) // 20
    x = rng.normal(size=8000)
    y = x * (1 + rng.normal(size=20).repeat(400)) + rng.normal(size=8000)  # a slope for each period
    rows = pl.DataFrame(
        {
            "day": [datetime.date(2024, 1, 1) + datetime.timedelta(int(d)) for d in day],
            "x": x,
            "y": y,
        }
    )
    tree = ft.fit(rows, "y", features=["x"], time="day", max_depth=2, leaf="linear")
    other = ft.fit(rows, "y", features=["x"], max_depth=0)
    compared = tree.compare(other, rows)
    saved = ((other.predict(rows) - y).abs() - (tree.predict(rows) - y).abs()).to_numpy()
    expected = stats.ttest_1samp(-saved.reshape(20, -1).mean(axis=1), 0).confidence_interval()
    assert compared.filter(metric="mae").select("low", "high").row(0) == pytest.approx(
        tuple(expected), rel=1e-3
    )
    path = written(tmp_path, "rows.csv", rows.reverse().write_csv(date_format="%d/%m/%Y"))
    assert_frame_equal(tree.compare(other, path), compared)
    three_days = rows[:60].with_columns(
        pl.col("day").cast(pl.Datetime) + pl.duration(minutes=pl.int_range(60))
    )
    as_text = three_days.with_columns(pl.col("day").dt.to_string("%F %T")).lazy()
    assert_frame_equal(tree.compare(other, as_text), tree.compare(other, three_days))
    assert tree.compare(other, rows[:20])["low"].count() == 3  # one day, and so by rows


@pytest.mark.parametrize("kind", ["class", "number"])
def test_counted_rows_and_many_batches_change_nothing(kind):
    rows = table(kind, rows=1_200_000).select(pl.col("x", "z").round(), "y")
    rows = rows.with_columns(pl.col(pl.Float64).round())
    counted = rows.group_by(pl.all()).len("n")
    tree = ft.fit(
        counted,
        "y",
        count="n",
        max_depth=3,
        task="classification" if kind == "class" else "regression",
    )
    other = tree.prune(leaves=2)
    assert_frame_equal(tree.compare(other, counted), tree.compare(other, rows))


def test_metrics_that_the_rows_do_not_allow_are_left_out():
    tree, rows = fitted("class"), table("class", 1).filter(y="good")
    assert tree.compare(tree, rows)["metric"].to_list() == ["accuracy", "log_loss", "brier"]
    tree, rows = fitted("number"), table("number", 1).with_columns(y=7.3)
    assert tree.compare(tree, rows)["metric"].to_list() == ["rmse", "mae"]


def test_trees_of_different_targets_are_refused():
    for first, second in [("class", "number"), ("number", "rate"), ("time", "effect")]:
        with pytest.raises(ft.FrametreeError, match="two trees of one target"):
            fitted(first).compare(fitted(second), table(first))
    with pytest.raises(ft.FrametreeError, match="another Tree and then the data"):
        fitted("class").compare(table("class"), fitted("class"))


def test_the_same_classes_in_another_order():
    rows = table("class")
    other = ft.fit(rows.cast({"y": pl.Enum(["good", "bad"])}), "y", features=["x"], max_depth=2)
    for metric, _, of_other, *_ in fitted("class").compare(other, rows).iter_rows():
        assert of_other == pytest.approx(other.score(rows, metric))
