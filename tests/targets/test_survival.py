"""Survival trees against SciPy's Kaplan-Meier curve and a count of every pair."""

import datetime
import io

import numpy as np
import polars as pl
import pytest
from engines import DIALECTS, run_export
from scipy import stats
from tables import friedman

import frametree as ft
from frametree.cli import main


def customers(rows=1500, seed=0):
    """Whole months, so with ties and zeros."""
    rng = np.random.default_rng(seed)
    plan, fee = rng.choice(["monthly", "yearly"], rows), rng.uniform(0, 100, rows)
    hazard = np.where(plan == "monthly", 0.05 * (1 + 2 * (fee > 60)), 0.01)
    lasts, watched = np.floor(rng.exponential(1 / hazard)), rng.integers(0, 48, rows)
    return pl.DataFrame(
        {"plan": plan, "fee": fee, "tenure": np.minimum(lasts, watched), "left": lasts <= watched}
    )


def fit(table, **options):
    return ft.fit(table, "tenure", **{"event": "left"} | options)


@pytest.fixture(scope="module", params=["constant", "scorecard"])
def tree(request):
    return fit(customers(), leaf=request.param)


def kaplan_meier(rows):
    return stats.ecdf(stats.CensoredData.right_censored(rows["tenure"], ~rows["left"])).sf


def test_it_finds_the_segments_and_their_hazards():
    tree = fit(table := customers(6000), shrinkage=0)
    assert tree.features == ["plan", "fee"]
    assert tree.nodes["value"][0] == pytest.approx(1, abs=1e-3)
    assert tree.n_leaves == 3
    time, event = table["tenure"].to_numpy(), table["left"].to_numpy()
    hazard = np.cumsum([event[time == t].sum() / (time >= t).sum() for t in range(48)])
    for node, found in tree.segments().select("node", "prediction").iter_rows():
        rows = tree.rows(table, node)
        assert found == pytest.approx(rows["left"].sum() / hazard[rows["tenure"].cast(int)].sum())
    assert "median not reached" in str(tree)
    assert "× average" in str(tree)


@pytest.mark.parametrize("seed", [0, 1])
def test_each_segment_has_the_kaplan_meier_curve_of_its_rows(tree, seed):
    table, times = customers(seed=seed), [0, 5.5, 12, 24]
    segments = tree.segments(table if seed else None, at=times)
    for segment in segments.iter_rows(named=True):
        curve = kaplan_meier(rows := tree.rows(table, segment["node"]))
        found = [segment[f"survival_{time}"] for time in times]
        np.testing.assert_allclose(found, curve.evaluate(times))
        halved = curve.quantiles[curve.probabilities <= 0.5]
        assert segment["median"] == (halved[0] if len(halved) else None)
        assert (segment["rows"], segment["events"]) == (rows.height, rows["left"].sum())
        assert segment["low"] < segment["observed"] < segment["high"]


@pytest.mark.parametrize("leaf", ["constant", "scorecard"])
def test_survival_by_row(leaf):
    # On 1,500 rows the folds keep a scorecard's one split only two times in three.
    tree, table = fit(customers(4000), leaf=leaf), customers(4000, 2)
    found = tree.survival(table, [12])
    hazard = np.where(
        table["plan"] == "monthly", 0.05 * (1 + 2 * (table["fee"] > 60).to_numpy()), 0.01
    )
    assert np.abs(found["survival_12"].to_numpy() - np.exp(-13 * hazard)).mean() < 0.04
    assert ((found["median"].fill_null(99) <= 12) == (found["survival_12"] <= 0.5)).all()


def test_a_long_curve_is_saved_to_within_a_thousandth():
    rng = np.random.default_rng(0)
    table = customers(20_000).with_columns(pl.col("tenure") + rng.random(20_000))
    tree, times = fit(table, max_depth=0), np.arange(0, 48, 0.5)
    assert tree.nodes["curve"].list.len().max() <= 1001
    found = tree.survival(table.head(1), times).drop("median").row(0)
    np.testing.assert_allclose(found, kaplan_meier(table).evaluate(times), atol=1e-3)


def test_concordance_counts_every_pair(tree):
    table = customers(300, 3)
    time, event, hazard = (
        table["tenure"].to_numpy(),
        table["left"].to_numpy(),
        tree.predict(table).to_numpy(),
    )
    is_pair = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    credit = (hazard[:, None] > hazard) + (hazard[:, None] == hazard) / 2
    assert tree.score(table) == pytest.approx(credit[is_pair].mean())


def test_weights_and_counts_are_repeated_rows():
    table = customers(600).with_columns(n=pl.int_range(600) % 3)
    options = {"prune": None, "max_depth": 2, "min_weight_fraction_leaf": 0.1}
    repeated = fit(table[np.repeat(np.arange(600), table["n"])].drop("n"), **options)
    figures = pl.col("share", "prediction", "observed", "events", "median", "survival_9")
    for role in ("weight", "count"):
        tree = fit(table, **{role: "n"}, **options)
        for data in (None, table):
            found, expected = (
                t.select(figures) for t in (tree.segments(data, at=9), repeated.segments(at=9))
            )
            np.testing.assert_allclose(found.to_numpy(), expected.to_numpy(), 1e-6)


def test_durations_words_and_files_give_the_same_tree(tmp_path):
    table = customers()
    expected = fit(table).predict(table)
    lasting = table.with_columns(tenure=pl.duration(days=pl.col("tenure").cast(int)))
    tree = fit(lasting.to_pandas())
    np.testing.assert_allclose(tree.predict(table), expected)
    by_duration = tree.segments(lasting, at=datetime.timedelta(days=12))
    assert by_duration.drop("train_observed").equals(tree.segments(at=12))
    assert " days" in str(tree)
    words = table.with_columns(left=pl.when("left").then(pl.lit("Yes ")).otherwise(pl.lit("no")))
    words.write_csv(path := tmp_path / "customers.csv")
    for same in (words, path, table.cast({"left": pl.Float64})):
        np.testing.assert_allclose(fit(same).predict(table), expected)
        assert fit(same).score(same) == fit(table).score(table)
    model = str(tmp_path / "tree.parquet")
    assert not main(["fit", str(path), "--target", "tenure", "--event", "left", "-o", model])
    assert not main(["segments", model, str(path), "--at", "12", "24"])
    assert ft.load(model) == fit(path)


@pytest.mark.parametrize("route", ["python", *DIALECTS])
def test_exports(tree, route):
    table = customers(200, 4)
    np.testing.assert_allclose(run_export(tree, table, route), tree.predict(table), 1e-9)


def test_it_saves_edits_and_draws(tree):
    import matplotlib.pyplot as plt

    table, new = customers(), customers(seed=5)
    tree.save(saved := io.BytesIO())
    assert ft.load(saved.getvalue()).segments(at=7).equals(tree.segments(at=7))
    assert ft.fit(table, **tree.options) == tree
    np.testing.assert_allclose(tree.refit(table).predict(new), tree.predict(new), 1e-6)
    cut = tree.prune(leaves=1).split(table, 0, "fee", at=50)
    dear = kaplan_meier(table.filter(pl.col("fee") > 50)).evaluate(6)
    assert cut.segments(at=6).filter(node=2)["survival_6"][0] == pytest.approx(dear)
    assert "plan" in cut.grow(table, 1).inputs
    assert tree.prune(validation=new).score(new) > 0.7
    assert (
        cut.refit(table.filter(pl.col("fee") < 40)).survival(new, 6)["survival_6"].null_count() == 0
    )
    assert tree.importance(new)["feature"][0] == "plan"
    assert tree.drift(new)["rows"][0] == new.height
    assert "held out" in tree.to_html(data=new)
    assert len(cut.plot("survival", new).lines) == 3
    for kind in ("tree", "gains", "pruning", "fit"):
        tree.plot(kind, new)
    plt.close("all")


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (
            {"tenure": pl.col("tenure") - 1},
            {},
            "'tenure' holds -1. It must be finite and not negative",
        ),
        ({"left": False}, {}, "No row with a time has an event in 'left'"),
        ({"left": pl.col("left") + 1}, {}, "holds '1', '2'. Say which value .* label="),
        ({"tenure": pl.date(2024, 1, 1)}, {}, "must be a number or a duration"),
        ({}, {"leaf": "linear"}, 'event= cannot be combined with leaf="linear"'),
        ({}, {"exposure": "fee"}, "exposure= and event= cannot be combined"),
        ({}, {"criterion": "gini"}, "event= is for times"),
        ({}, {"event": "tenure"}, "cannot also give"),
        ({}, {"memory_limit": "20KB"}, "event= cannot stream"),
    ],
)
def test_refusals(change, options, cause):
    with pytest.raises(ft.FrametreeError, match=cause):
        fit(customers().with_columns(**change), **options)


def test_other_trees_have_no_curves():
    tree = ft.fit(table := customers(), "fee", max_depth=1)
    for ask in (
        lambda: tree.survival(table, 1),
        lambda: tree.segments(at=1),
        lambda: tree.plot("survival"),
    ):
        with pytest.raises(ft.FrametreeError, match="event="):
            ask()


def test_a_refit_settles_the_round_time_again_and_needs_events(tree):
    table = customers()
    shorter = tree.refit(table.with_columns(pl.col("tenure") / 100))
    assert (tree.segments().columns[-1], shorter.segments().columns[-1]) == (
        "survival_10",
        "survival_0.1",
    )
    with pytest.raises(ft.FrametreeError, match="No row with a time has an event"):
        tree.refit(table.with_columns(left=False))


def test_a_scorecards_shares_average_to_the_share_that_survived():
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    lasts = rng.exponential(10 / np.exp(1.2 * x))
    table = pl.DataFrame({"x": x, "tenure": np.minimum(lasts, 30), "left": lasts < 30})
    tree = ft.Tree.from_arrow(fit(table, leaf="scorecard").to_arrow())
    for own in (tree, tree.refit(table[:4000])):
        typical = own.survival(pl.DataFrame({"x": [0.0]}), 2).row(0)
        assert typical == pytest.approx([np.exp(-0.2), 10 * np.log(2)], rel=0.05)
        found = own.survival(table, [2, 10])
        assert found.mean().row(0)[:2] == pytest.approx(
            [(lasts > t).mean() for t in (2, 10)], abs=0.02
        )
        assert np.mean(
            lasts > found["median"].fill_null(np.inf).to_numpy(), where=x > -0.5
        ) == pytest.approx(0.5, abs=0.05)


def test_drift_gives_no_error_and_the_split_is_drawn_over_the_times(tree):
    table = customers()
    assert tree.drift(table).select("train_error", "error").count().row(0) == (0, 0)
    ax = tree.split(table, 0, "fee", at=50).plot("split", table)
    drawn = np.vstack([points.get_offsets() for points in ax.collections])
    assert sorted(drawn[:, 1]) == sorted(table["tenure"])


def test_a_scorecard_allows_for_tied_times_and_follows_a_small_risky_group():
    rng = np.random.default_rng(0)
    is_risky = rng.random(10_000) < 0.5
    years = rng.geometric(np.where(is_risky, 0.6, 0.2))
    table = pl.DataFrame({"risky": is_risky, "tenure": np.minimum(years, 6), "left": years <= 6})
    found = fit(table, leaf="scorecard").survival(pl.DataFrame({"risky": [True, False]}), 1)
    assert found["survival_1"].to_list() == pytest.approx([0.4, 0.8], abs=0.02)
    is_risky = rng.random(20_000) < 0.01
    lasts = rng.exponential(np.where(is_risky, 1, 100))
    table = pl.DataFrame({"risky": is_risky, "tenure": lasts, "left": True})
    found = fit(table, leaf="scorecard").survival(pl.DataFrame({"risky": [True]}), [0.1, 0.3])
    assert found.row(0)[:2] == pytest.approx(np.exp([-0.1, -0.3]), abs=0.06)


def test_a_pruned_scorecard_needs_a_new_baseline():
    tree = fit(table := customers(), leaf="scorecard").split(table, 0, "fee", at=60).prune(node=0)
    with pytest.raises(ft.FrametreeError, match="refit"):
        tree.survival(table, 10)
    found = tree.refit(table).survival(table, 10)["survival_10"].mean()
    assert found == pytest.approx(kaplan_meier(table).evaluate(10), abs=0.01)


@pytest.mark.parametrize("label", [None, "yes"])
@pytest.mark.parametrize("blank", [None, "", "NA"])
def test_an_event_column_of_yes_or_blank_is_refused(blank, label):
    table = customers().with_columns(
        left=pl.when("left").then(pl.lit("yes")).otherwise(pl.lit(blank))
    )
    with pytest.raises(ft.FrametreeError, match=r"'left' holds only 'yes', and is missing in"):
        fit(table, label=label)


@pytest.mark.parametrize(
    ("name", "event", "other"),
    [("censored", False, True), ("is_alive", 0, 1), ("status", 2, 1), ("status", "dead", "alive")],
)
def test_label_names_the_value_that_is_an_event(name, event, other):
    table, expected = customers(), fit(customers())
    table = table.with_columns(
        table["left"].replace_strict({True: event, False: other}).alias(name)
    )
    table = table.drop("left")
    with pytest.raises(ft.FrametreeError, match="label="):
        fit(table, event=name)
    tree = ft.Tree.from_arrow(fit(table, event=name, label=event).to_arrow())
    for same in (tree, tree.refit(table), tree.grow(table, 0), ft.fit(table, **tree.options)):
        assert same.segments(at=9)["survival_9"].equals(expected.segments(at=9)["survival_9"])
    assert tree.score(table) == expected.score(customers())
    with pytest.raises(ft.FrametreeError, match=r"holds 'moved'.*as in training"):
        tree.score(table.with_columns(pl.lit("moved").alias(name)))


@pytest.mark.parametrize("leaf", ["constant", "scorecard"])
def test_a_curve_is_null_past_its_last_time(leaf):
    rng = np.random.default_rng(0)
    is_new = rng.random(4000) < 0.5
    lasts, watched = rng.exponential(np.where(is_new, 10, 30)), np.where(is_new, 3, 60)
    table = pl.DataFrame(
        {"new": is_new, "tenure": np.minimum(lasts, watched), "left": lasts < watched}
    )
    tree = fit(table, leaf=leaf).split(table, 0, "new", at=[True])
    segments = tree.segments(at=[2, 24]).sort("node")
    assert segments["survival_2"].to_list() == pytest.approx(np.exp([-0.2, -2 / 30]), abs=0.02)
    assert segments["survival_24"].to_list() == [None, pytest.approx(np.exp(-0.8), abs=0.03)]
    assert segments["mean_24"].to_list() == [None, pytest.approx(30 - 30 * np.exp(-0.8), abs=0.5)]
    by_row = tree.survival(table, 24)
    assert by_row["survival_24"].is_null().equals(table["new"])
    assert by_row["median"].is_null().equals(table["new"])
    assert tree.survival(table, 61)["survival_61"].count() == 0


def test_a_curve_that_has_reached_zero_stays_there_and_its_mean_is_that_of_the_times():
    table = customers().with_columns(left=True)
    (root,) = fit(table, max_depth=0).segments(at=[12, 500]).iter_rows(named=True)
    assert root["survival_500"] == 0
    assert root["mean_500"] == pytest.approx(table["tenure"].mean())
    assert root["mean_12"] == pytest.approx(table["tenure"].clip(0, 12).mean())


@pytest.mark.parametrize("leaf", ["constant", "scorecard"])
@pytest.mark.parametrize("leak", ["reason", "last_seen", "ended"])
def test_a_column_that_is_known_only_afterwards_is_a_leak(leak, leaf):
    table, day = customers(), pl.Series(np.random.default_rng(0).integers(0, 30, 1500))
    column = {
        "reason": pl.when("left").then(pl.lit("reason ") + (day % 5).cast(str)),
        "last_seen": (20_000 - pl.col("left") * (1 + 20 * day)).cast(pl.Date),
        "ended": (19_000 + 30 * pl.col("tenure") + day).cast(pl.Int32).cast(pl.Date),
    }[leak]
    findings = fit(table.with_columns(column.alias(leak)), leaf=leaf).check()
    assert findings.filter(kind="leak")["column"].to_list() == [leak]
    assert fit(table, leaf=leaf).check().is_empty()


def test_a_few_events_are_dealt_to_different_folds():
    table = customers(600).with_columns(left=pl.int_range(600).is_in([5, 10]))
    for seed in range(10):
        assert "Cross-validated" in str(fit(table, seed=seed))


def test_a_table_of_several_chunks_has_the_curve_of_all_its_rows():
    table = friedman(12_000, 50).with_columns(pl.col("y").abs(), left=True)
    tree = ft.fit(table, "y", event="left", max_depth=1, prune=None)
    assert tree.nodes["events"][0] == 12_000
    assert tree.nodes["median"][0] == table["y"].sort()[5999]
