"""`changes` names the cause of a change, and its parts sum to the whole."""

import datetime

import matplotlib
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from test_bands import fitted, table

import frametree as ft

matplotlib.use("agg")


def week(seed, ads=0.2, tablets=0.1, safari_factor=1.0, new_release=0.0, rows=40_000):
    """Visits from ads convert at 3% and the others at 10%. The device makes no difference."""
    rng = np.random.default_rng(seed)
    source = np.where(rng.random(rows) < ads, "ads", rng.choice(["search", "direct"], rows))
    browser = rng.choice(["chrome", "safari", "firefox"], rows, p=[0.6, 0.25, 0.15])
    release = np.where(rng.random(rows) < new_release, "v9", rng.choice(["v7", "v8"], rows))
    rate = np.where(source == "ads", 0.03, 0.1) * np.where(browser == "safari", safari_factor, 1)
    first_day = datetime.date(2025, 3, 3) + datetime.timedelta(7 * (seed % 2))
    return pl.DataFrame(
        {
            "day": [first_day + datetime.timedelta(int(day)) for day in rng.integers(0, 7, rows)],
            "source": source,
            "device": np.where(rng.random(rows) < tablets, "tablet", "phone"),
            "browser": browser,
            "release": release,
            "bought": rng.random(rows) < rate * np.where(release == "v9", 0.4, 1),
        }
    )


def explained(before, after, **options):
    tree = ft.fit(pl.concat([before, after]), "bought", exclude="day", **options)
    return tree, tree.changes(before, after)


@pytest.mark.parametrize("seed", [0, 2, 4])
@pytest.mark.parametrize(
    ("change", "cause", "part"),
    [
        ({"ads": 0.45}, "source is ads", "mix"),
        ({"ads": 0.45, "tablets": 0.5}, "source is ads", "mix"),
        ({"safari_factor": 0.3}, "browser is safari", "rate"),
        ({"new_release": 0.3}, "release is v9", "mix"),
    ],
)
def test_the_largest_part_names_the_cause(change, cause, part, seed):
    before, after = week(seed), week(seed + 1, **change)
    _, changes = explained(before, after)
    whole = after["bought"].mean() - before["bought"].mean()
    assert changes["mix"].sum() + changes["rate"].sum() == pytest.approx(whole)
    assert cause in changes["segment"][0]
    assert changes[part].sum() / whole > 0.75
    assert "device" not in changes["segment"][0]
    if part == "rate":
        assert changes["high"][0] < 0
    if "new_release" in change:
        assert changes.select("before", "rate", "low").row(0) == (None, 0, None)


def test_aggregated_counts_give_the_same_table():
    before, after = week(0), week(1, safari_factor=0.3)
    counted = [rows.group_by(pl.all()).len("visits") for rows in (before, after)]
    tree, changes = explained(*counted, count="visits")
    assert "browser is safari" in changes["segment"][0]
    assert_frame_equal(pl.DataFrame(changes), pl.DataFrame(tree.changes(before, after)))


def test_the_interval_of_a_rate_holds_zero_where_nothing_changed():
    tree, _ = explained(week(0), week(1, safari_factor=0.3))
    tables = [tree.changes(week(s, rows=2000), week(s + 1, rows=3000)) for s in range(0, 120, 2)]
    holds = pl.concat(tables).select((pl.col("low") <= 0) & (pl.col("high") >= 0))
    assert 0.9 < holds.to_series().mean() < 0.99


@pytest.mark.parametrize(("kind", "leaf"), [("number", "linear"), ("rate", "constant")])
def test_the_parts_sum_to_the_change_in_a_weighted_mean_or_rate(kind, leaf):
    before, after = table(kind, 1), table(kind, 2).filter(pl.col("x") > -0.5)
    changes = fitted(kind, leaf, weight="w").changes(before, after)
    old, new = (
        t["w"] @ t["y"] / (t["w"] * t.get_column("years", default=1)).sum() for t in (before, after)
    )
    assert changes["mix"].sum() + changes["rate"].sum() == pytest.approx(new - old)
    assert (changes["mix"] + changes["rate"]).abs().is_sorted(descending=True)


def test_the_waterfall_runs_from_one_mean_to_the_other():
    before, after = table("number", 1), table("number", 2).filter(pl.col("x") > -0.5)
    ax = fitted("number").plot("changes", (before, after))
    assert list(ax.lines[0].get_xdata()) == pytest.approx([before["y"].mean(), after["y"].mean()])
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(
        after["y"].mean() - before["y"].mean()
    )
    assert ax.get_yticklabels()[-2].get_text().startswith("the other")
    matplotlib.pyplot.close("all")


def test_refusals():
    with pytest.raises(ft.FrametreeError, match="not for survival trees"):
        fitted("time").changes(table("time"), table("time"))
    with pytest.raises(ft.FrametreeError, match="In after: There are no rows"):
        fitted("number").changes(table("number"), table("number").clear())
    with pytest.raises(ft.FrametreeError, match="two tables"):
        fitted("number").plot("changes", table("number"))
