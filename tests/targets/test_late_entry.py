"""Rows that are watched only from some time on, against a count of each risk set."""

import numpy as np
import polars as pl
import pytest

import frametree as ft
from frametree.cli import main


def members(seed=0, rows=6000, late_median=13, is_whole=False):
    """Those of the old plan enter at 12 to 48 months, if they have lasted so long."""
    rng = np.random.default_rng(seed)
    is_old = rng.random(rows) < 0.7
    lasts = rng.exponential(np.where(is_old, late_median, 13) / np.log(2))
    entry = np.where(is_old, rng.uniform(12, 48, rows), 0)
    lasts, entry = (np.ceil(times) if is_whole else times for times in (lasts, entry))
    columns = {"plan": np.where(is_old, "old", "new"), "x": rng.random(rows), "since": entry}
    table = pl.DataFrame(
        columns | {"months": np.minimum(lasts, entry + 60), "left": lasts <= entry + 60}
    )
    return table.filter(pl.Series(lasts > entry))


def fit(table, **options):
    return ft.fit(table, "months", event="left", **{"entry": "since"} | options)


def product_limit(table, at):
    entry, time, event = (table[name].to_numpy() for name in ("since", "months", "left"))
    times = np.unique(time[event & (time <= at)])
    return np.prod([1 - event[time == t].sum() / ((entry < t) & (t <= time)).sum() for t in times])


@pytest.mark.parametrize("leaf", ["constant", "scorecard"])
def test_two_plans_with_one_median(leaf):
    table = members()
    assert fit(table.drop("since"), entry=None).segments()["median"].max() > 35
    tree = fit(table, leaf=leaf)
    assert tree.features == ["plan", "x"]
    assert tree.survival(table, 13)["median"].unique().to_list() == pytest.approx([13], abs=1)
    by_plan = tree.split(table, 0, "plan", at=["old"])
    assert by_plan.segments()["median"].to_list() == pytest.approx([13, 13], abs=1.2)
    assert by_plan.survival(table, 13)["survival_13"].to_numpy() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("leaf", ["constant", "scorecard"])
def test_a_plan_that_enters_late_and_is_riskier_stays_the_riskier(leaf):
    table = members(rows=40_000, late_median=7)
    medians = table.with_columns(fit(table, leaf=leaf).survival(table, 1))
    by_plan = medians.group_by("plan").agg(pl.col("median").mean()).sort("plan")
    assert by_plan["median"].to_list() == pytest.approx([13, 7], abs=1)


@pytest.mark.parametrize("is_whole", [False, True])
def test_curves_and_concordance_count_only_the_rows_at_risk(is_whole):
    table, new = members(0, 1500, 7, is_whole), members(1, 900, 7, is_whole)
    tree = fit(table, max_depth=0).split(table, 0, "x", at=0.5)
    for rows, segments in ((table, tree.segments(at=20)), (new, tree.segments(new, at=20))):
        expected = [product_limit(tree.rows(rows, node), 20) for node in segments["node"]]
        assert segments["survival_20"].to_list() == pytest.approx(expected)
    tree = fit(table, prune=None, max_depth=2)
    entry, time, event = (new[name].to_numpy() for name in ("since", "months", "left"))
    hazard = tree.predict(new).to_numpy()
    outlasts = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    is_pair = event[:, None] & outlasts & (entry < time[:, None])
    credit = (hazard[:, None] > hazard) + (hazard[:, None] == hazard) / 2
    assert tree.score(new) == pytest.approx(credit[is_pair].mean())


def test_durations_files_and_edits_keep_the_entry(tmp_path):
    table = members(rows=12_000, late_median=7, is_whole=True)
    tree = fit(table)
    expected = tree.segments(at=20)["survival_20"].to_list()
    days = table.with_columns(
        pl.duration(days=pl.col(n).cast(int)).alias(n) for n in ("since", "months")
    )
    table.write_csv(path := str(tmp_path / "members.csv"))
    flags = ["--target", "months", "--event", "left", "--entry", "since"]
    assert main(["fit", path, *flags, "-o", str(tmp_path / "tree.parquet")]) == 0
    saved = ft.load(tmp_path / "tree.parquet")
    for same in (
        fit(days),
        saved,
        saved.refit(path),
        tree.grow(table, 0),
        ft.fit(table, **tree.options),
    ):
        assert same.segments(at=20)["survival_20"].to_list() == pytest.approx(expected)
    assert fit(days).score(days) == saved.score(path) == tree.score(table)


def test_an_entry_at_0_is_no_entry_and_one_at_the_time_keeps_its_row():
    table = members(is_whole=True).with_columns(pl.col("months") - 1, since=0)
    plain = fit(table.drop("since"), entry=None)
    assert fit(table).segments(at=[0, 9]).equals(plain.segments(at=[0, 9]))
    tied = fit(table.with_columns(since=pl.col("months") * (pl.col("x") < 0.1)), max_depth=0)
    assert tied.nodes["events"][0] == table["left"].sum()


def test_a_first_entrant_who_dies_alone_does_not_end_the_curve():
    table = members().filter(plan="old")
    first = table[:1].with_columns(since=1.0, months=2.0, left=True)
    medians = [fit(rows, max_depth=0).nodes["median"][0] for rows in (table, table.vstack(first))]
    assert medians[0] == medians[1]


@pytest.mark.parametrize(
    ("since", "cause"),
    [
        (pl.col("months") + 1, "up to the row's time"),
        (pl.lit(-1), "holds -1"),
        (pl.when(pl.col("since") > 0).then("since"), "holds a gap"),
        (pl.date(2024, 1, 1), "same clock"),
    ],
)
def test_refusals(since, cause):
    with pytest.raises(ft.FrametreeError, match=cause):
        fit(members(rows=300).with_columns(since=since))
    with pytest.raises(ft.FrametreeError, match="needs event="):
        ft.fit(members(rows=300), "months", entry="since")
