"""Intervals cover new rows as often as they say."""

import numpy as np
import polars as pl
import pytest

import frametree as ft


def rents(rows, seed):
    """Skewed noise, five times as large in town."""
    rng = np.random.default_rng(seed)
    area, is_town, years = rng.random(rows), rng.random(rows) < 0.4, rng.uniform(5, 50, rows)
    mean = 10 + 8 * area + 20 * is_town
    y = mean + np.where(is_town, 5, 1) * (rng.exponential(size=rows) - 1)
    counts = rng.poisson(mean * years / 10)
    return pl.DataFrame({"area": area, "town": is_town, "y": y, "calls": counts, "years": years})


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("y", {}),
        ("y", {"leaf": "linear"}),
        ("y", {"leaf": "scorecard"}),
        ("y", {"criterion": "absolute_error"}),
        ("y", {"memory_limit": "100KB"}),
        ("calls", {"exposure": "years"}),
        ("calls", {"criterion": "poisson"}),
    ],
)
def test_they_cover(target, options):
    tree, new = (
        ft.fit(rents(3000, 0), target, features=["area", "town"], **options),
        rents(20_000, 1),
    )
    tree = ft.Tree.from_arrow(tree.to_arrow())
    for level in (0.5, 0.9, 0.98):
        low, high = tree.interval(new, level)
        assert new[target].is_between(low, high).mean() == pytest.approx(
            level, abs=0.09 * np.sqrt(level * (1 - level))
        )


def test_they_are_wider_where_the_leaf_is_noisier():
    # A slope that the steps miss would change the shape of the quiet leaves' residuals too.
    level = pl.col("y") - 8 * pl.col("area")
    train, new = rents(3000, 0).with_columns(level), rents(20_000, 1).with_columns(level)
    tree = ft.fit(train, "y", features=["area", "town"])
    by_town = new.hstack(tree.interval(new)).group_by("town")
    covered, width = pl.col("y").is_between("low", "high"), pl.col("high") - pl.col("low")
    (_, rural, narrow), (_, urban, wide) = (
        by_town.agg(covered.mean(), width.mean()).sort("town").rows()
    )
    assert (rural, urban) == pytest.approx((0.9, 0.9), abs=0.04)
    assert 3 < wide / narrow < 6
    assert tree.interval(new.lazy()).collect().columns[-2:] == ["low", "high"]


def test_refusals():
    table = rents(200, 0)
    for tree, level, cause in [
        (ft.fit(table, "y"), 90, "level must be above 0"),
        (ft.fit(table, "y", prune=None), 0.9, "needs held-out residuals"),
        (ft.fit(table, "town"), 0.9, "not for classification trees"),
        (ft.fit(table, "y", event="town"), 0.9, "not for survival trees"),
    ]:
        with pytest.raises(ft.FrametreeError, match=cause):
            tree.interval(table, level)


def test_a_strong_split_does_not_widen_a_small_leaf_and_pruning_keeps_the_level():
    def steps(rows, seed):
        rng = np.random.default_rng(seed)
        is_high = rng.random(rows) < 0.15
        return pl.DataFrame({"high": is_high, "y": 10 * is_high + rng.normal(size=rows)})

    tree, new = ft.fit(steps(600, 0), "y"), steps(20_000, 1)
    is_inside = new["y"].is_between(*tree.interval(new))
    for side in (new["high"], ~new["high"]):
        assert is_inside.filter(side).mean() == pytest.approx(0.9, abs=0.05)
    assert new["y"].is_between(*tree.prune(leaves=1).interval(new)).mean() > 0.83


def test_an_edit_keeps_its_intervals_only_while_they_hold():
    table, new = rents(3000, 0), rents(20_000, 1)
    tree = ft.Tree.from_arrow(ft.fit(table, "y", features=["area", "town"]).to_arrow())
    edits = tree.refit(rents(3000, 2)), tree.grow(table, 0), tree.split(table, 1, "area", at=0.3)
    for edited in edits:
        low, high = edited.interval(new)
        assert new["y"].is_between(low, high).mean() == pytest.approx(0.9, abs=0.025)
    for edited in (tree.grow(table, 0, prune=None), tree.refit(table[:30])):
        with pytest.raises(ft.FrametreeError, match="too narrow"):
            edited.interval(new)


@pytest.mark.parametrize("leaves", [1, 2, 4])
@pytest.mark.parametrize(("target", "options"), [("y", {}), ("calls", {"exposure": "years"})])
def test_pruning_keeps_the_level(target, options, leaves):
    tree = ft.fit(rents(5000, 0), target, features=["area", "town"], **options).prune(leaves=leaves)
    low, high = tree.interval(new := rents(20_000, 1))
    assert 0.87 < new[target].is_between(low, high).mean() < 0.98


def test_a_refit_on_another_scale_keeps_the_skew():
    tree = ft.fit(table := rents(3000, 0), "y", features=["area", "town"])
    doubled = tree.refit(table.with_columns(pl.col("y") * 2))
    assert doubled.interval(table).to_numpy() == pytest.approx(2 * tree.interval(table).to_numpy())


@pytest.mark.parametrize(("rows", "level"), [(15, 0.9), (60, 0.99), (198, 0.99)])
def test_a_level_that_the_rows_cannot_support_is_refused(rows, level):
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), ["x", "y"])
    tree = ft.fit(table, "y")
    with pytest.raises(ft.FrametreeError, match=f"this tree was fitted on {rows}"):
        tree.interval(table, level=level)
    assert tree.interval(table, level=1 - 2 / (rows + 1)).height == rows


@pytest.mark.parametrize("leaf", ["constant", "linear", "scorecard"])
@pytest.mark.parametrize(("low", "high"), [(0, None), (None, 0), (0, 1), (0, 100)])
def test_an_interval_stays_within_the_bounds_of_its_target(leaf, low, high):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = ((high or 1) * (0.5 + 0.3 * x + rng.normal(0, 0.4, 2000))).clip(low, high)
    table = pl.DataFrame({"x": x, "y": y})
    ends = ft.Tree.from_arrow(ft.fit(table, "y", leaf=leaf).to_arrow()).interval(table, level=0.99)
    assert low is None or ends["low"].min() == low
    assert high is None or ends["high"].max() == high
    assert table["y"].is_between(ends["low"], ends["high"]).mean() > 0.98


@pytest.mark.parametrize("unit", [1, 1e6])
def test_the_interval_of_a_cost_allows_for_its_dispersion(unit):
    covered = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        years = rng.uniform(0.2, 1, 2000)
        cost = rng.gamma(2 * rng.poisson(0.2 * years), 1000) / unit
        book = pl.DataFrame({"x": 0.0, "years": years, "cost": cost})
        tree = ft.fit(book, "cost", exposure="years", prune=None)
        ((low, high),) = tree.segments().select("low", "high").rows()
        covered += low < 400 / unit < high
        assert 60 < (high - low) * unit < 200
    assert covered >= 89
