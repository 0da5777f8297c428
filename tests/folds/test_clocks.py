"""Time is found in whatever columns hold it, and not in those that only look like it."""

import numpy as np
import polars as pl
import pytest
from folding import folds_of

import frametree as ft

DAY = pl.col("day")


def sales(rows=3000, days=1100):
    """Each month has a level of its own, which tells nothing of another's."""
    rng = np.random.default_rng(0)
    day = pl.Series(18_300 + rng.integers(days, size=rows)).cast(pl.Date)
    month = (day.dt.year() * 12 + day.dt.month()).rank("dense")
    x = rng.normal(size=rows)
    y = 2 * rng.normal(size=days)[month] + (x > 0) + rng.normal(0, 0.3, rows)
    return pl.DataFrame({"day": day, "x": x, "y": y})


def tuned_for(tree):
    return tree.validation.filter("tuned").select("kind", "column").rows()


QUARTER = "Q" + DAY.dt.quarter().cast(pl.String)
FORMS = {
    "Year + Month + Day": {"Year": DAY.dt.year(), "Month": DAY.dt.month(), "Day": DAY.dt.day()},
    "YrSold + MoSold": {"YrSold": DAY.dt.year(), "MoSold": DAY.dt.month().cast(pl.Float64)},
    "arrival_year + arrival_month": {
        "arrival_year": DAY.dt.year(),
        "arrival_month": DAY.dt.strftime("%B"),
    },
    "year + week": {"year": DAY.dt.iso_year(), "week": DAY.dt.week()},
    "year + qtr": {"year": DAY.dt.year(), "qtr": QUARTER},
    "week": {"week": DAY.dt.strftime("%G-W%V")},
    "period": {"period": DAY.dt.strftime("%Y") + QUARTER},
    "quarter": {"quarter": QUARTER + DAY.dt.strftime(" %Y")},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_a_date_gives_consecutive_periods(name):
    dated = sales().sort("day")
    table = dated.with_columns(**FORMS[name]).drop("day")
    folds = folds_of(table)
    assert (np.diff(folds) >= 0).all()
    assert set(folds) == set(range(5))
    tree = ft.fit(table, "y")
    assert tuned_for(tree) == [("later", name)]
    assert f"5 periods of {name}" in str(tree)
    assert ft.fit(table.lazy(), "y", memory_limit=100_000) == tree
    assert tree.grow(table, 0) == tree.refit(table)
    assert tree.split(table, 0, "x", at=0).stability(table, 3)["same_column"][0] >= 0


def test_parts_of_different_dates_are_not_joined():
    table = sales().with_columns(year_built=DAY.dt.year(), month_sold=DAY.dt.month()).drop("day")
    assert tuned_for(ft.fit(table, "y")) == [("random", None)]


ORDERED = {
    "year": DAY.dt.year(),
    "counter": DAY.cast(pl.Int32) - 18_000,
    "float": DAY.cast(pl.Int32) / 365.25,
    "duration": DAY - DAY.min(),
    "enum": DAY.dt.strftime("%Y").cast(pl.Enum(["2020", "2021", "2022", "2023"])),
    "quarter": QUARTER + DAY.dt.strftime(" %Y"),
}


@pytest.mark.parametrize("exclude", [None, "t"])
@pytest.mark.parametrize("name", ORDERED)
def test_time_takes_any_ordered_column(name, exclude):
    table = sales().sort("day").with_columns(t=ORDERED[name]).drop("day")
    folds = folds_of(table, time="t", exclude=exclude)
    assert (np.diff(folds) >= 0).all()
    assert len(set(folds)) >= 3
    streamed = folds_of(table.lazy(), time="t", exclude=exclude, memory_limit=60_000)
    np.testing.assert_array_equal(streamed, folds)
    tree = ft.fit(table, "y", time="t", exclude=exclude)
    assert tuned_for(tree) == [("later", "t")]
    assert tree.split(table, 0, "x", at=0).stability(table, 3).height >= 1


@pytest.mark.parametrize("exclude", [None, "t"])
def test_time_refuses_categories(exclude):
    table = sales().with_columns(t=DAY.dt.strftime("%A"))
    with pytest.raises(ft.FrametreeError, match="time='t' holds categories"):
        ft.fit(table, "y", time="t", exclude=exclude)


def test_a_year_with_shocks_gets_a_second_score():
    table = sales(days=4000).with_columns(year=DAY.dt.year()).drop("day")
    shocks = np.random.default_rng(0).normal(size=12) + (-1) ** np.arange(12)
    table = table.with_columns(y=table["x"] / 3 + shocks[table["year"] - 2020])
    tree = ft.fit(table, "y")
    random, later = tree.validation["skill"]
    assert (random > 0.8, later < 0.3) == (True, True)
    assert "time='year'" in tree.check().filter(kind="new_rows")["message"].item()


@pytest.mark.parametrize("name", ["birth_date", "DOB", "DateOfBirth"])
def test_a_date_of_birth_is_not_the_time(name):
    born = pl.Series(np.random.default_rng(1).integers(-5000, 9000, 3000)).cast(pl.Date)
    table = sales().with_columns(born.alias(name), pl.col("y") + born.cast(pl.Int32) / 500)
    assert tuned_for(ft.fit(table, "y")) == [("later", "day")]
    assert tuned_for(ft.fit(table.drop("day"), "y")) == [("random", None)]


def test_the_score_flatters_under_neither_of_two_dates():
    joined = pl.Series(np.random.default_rng(1).integers(9000, 18_000, 3000)).cast(pl.Date)
    table = sales().with_columns(joined=joined, y=pl.col("y") + joined.cast(pl.Int32) / 700)
    tree = ft.fit(table.with_columns(shipped=DAY + pl.duration(days=2)), "y")
    assert len(tuned_for(tree)) == 2  # of which the two that go together are one
    for name in ("day", "joined"):
        alone = ft.fit(table, "y", time=name).validation["skill"][0]
        assert tree.validation.filter("tuned")["skill"].min() <= alone + 0.02


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("monthly_income", 2e7, 9e7), ("day_rate", 2e5, 2.09e5), ("lifetime_value", 7e8, 2e9)],
)
def test_amounts_in_the_range_of_dates_are_numbers(name, low, high):
    amount = np.random.default_rng(0).integers(low, high, 1000)
    table = pl.DataFrame({name: amount, "y": amount > (low + high) / 2})
    assert tuned_for(ft.fit(table, "y")) == [("random", None)]


def test_a_duration_named_time_is_not_tested_as_periods():
    rng = np.random.default_rng(0)
    minutes = rng.geometric(0.1, 1000)
    table = pl.DataFrame({"time": minutes, "y": minutes + rng.normal(size=1000)})
    assert ft.fit(table, "y").validation["kind"].to_list() == ["random"]
    waves = table.with_columns(time=pl.int_range(1000) % 8, x="time")
    assert ft.fit(waves, "y").validation["kind"].to_list() == ["random", "later"]
