"""`bands`, its plots and the ranking metrics, against brute force and scikit-learn."""

import functools

import matplotlib
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics
from tables import textbook, written

import frametree as ft
from frametree.explain import ranked_rows

matplotlib.use("agg")


def table(kind, seed=0, rows=3000):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    years, arm = rng.uniform(0.5, 2, rows), rng.integers(0, 2, rows)
    time = rng.exponential(np.exp(-x))
    targets = {
        "class": {"y": np.where(2 * x + z + rng.logistic(size=rows) > 2, "bad", "good")},
        "number": {"y": 9 + 2 * x + z + rng.normal(size=rows)},
        "rate": {"y": rng.poisson(years * np.exp(x / 2 + z / 4)), "years": years},
        "effect": {"y": z + arm * (1 + 2 * (x > 0) + (x > 1)) + rng.normal(size=rows), "arm": arm},
        "time": {"y": np.minimum(time, 2), "left": time < 2},
    }
    month = rng.choice([1, 2, 10], rows)
    return pl.DataFrame({"x": x, "z": z, "month": month, "w": rng.random(rows), **targets[kind]})


@functools.cache
def fitted(kind, leaf="constant", **options):
    options |= {
        "rate": {"exposure": "years"},
        "effect": {"treatment": "arm"},
        "time": {"event": "left"},
    }.get(kind, {})
    return ft.fit(table(kind), "y", features=["x", "z"], leaf=leaf, **options)


def scored(tree, rows):
    """The rows with their prediction, their events and their weight."""
    weight = rows["w"] if tree.options["weight"] else pl.Series([1.0] * rows.height)
    return rows.with_columns(
        p=tree.predict_proba(rows)["bad"] if tree.classes else tree.predict(rows),
        events=((rows["y"] == "bad") if tree.classes else rows["y"]) * weight,
        weight=weight * rows.get_column("years", default=1),
    )


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("kind", "leaf"),
    [(kind, leaf) for kind in ("class", "number", "rate") for leaf in ("constant", "scorecard")]
    + [("number", "linear")],
)
def test_each_band_is_the_rows_between_its_cut_offs(kind, leaf, weight):
    tree = fitted(kind, leaf, weight=weight)
    rows = scored(tree, table(kind, 1))
    bands = tree.bands(rows)
    assert bands["band"].to_list() == list(range(1, bands.height + 1))
    assert bands["rows"].sum() == rows.height
    overall = rows["events"].sum() / rows["weight"].sum()
    above = np.inf
    for band in bands.iter_rows(named=True):
        so_far = rows.filter(pl.col("p") >= band["least"])
        own = so_far.filter(pl.col("p") < above)
        above = band["least"]
        observed = own["events"].sum() / own["weight"].sum()
        expected = {
            "rows": own.height,
            "share": own["weight"].sum() / rows["weight"].sum(),
            "least": own["p"].min(),
            "prediction": (own["p"] * own["weight"]).sum() / own["weight"].sum(),
            "observed": observed,
            "lift": observed / overall,
            "captured": so_far["events"].sum() / rows["events"].sum(),
            "cumulative": so_far["events"].sum() / so_far["weight"].sum(),
        }
        assert {name: band[name] for name in expected} == pytest.approx(expected)
        assert band["low"] - 1e-12 <= band["observed"] <= band["high"]


def test_distinct_predictions_give_equal_bands_and_ties_stay_together():
    rows = table("number", 1)
    line = ft.fit(
        table("number"), "y", features=["x"], leaf="linear", max_depth=0, extrapolate=True
    )
    assert line.bands(rows)["rows"].to_list() == [300] * 10
    stump = textbook(table("number").select("x", "y"), max_depth=1)
    assert_frame_equal(
        stump.bands(rows, n=50).select("rows", "observed", "low", "high"),
        pl.DataFrame(stump.segments(rows)).select("rows", "observed", "low", "high"),
    )


def test_by_repeats_the_same_bands_for_a_frame_and_for_its_file(tmp_path):
    tree = fitted("class", "scorecard")
    rows = table("class", 1).remove((pl.col("month") == 10) & (pl.col("x") > 0))
    rows[0, "month"] = None
    overall, by_month = tree.bands(rows, 4), tree.bands(rows, 4, by="month")
    assert by_month.columns == ["month", *overall.columns]
    assert by_month["month"].to_list() == [m for m in (1, 2, 10, None) for _ in range(4)]
    assert by_month["least"].to_list() == overall["least"].to_list() * 4
    june = scored(tree, rows).filter(month=2).filter(pl.col("p") >= overall["least"][0])
    assert by_month.filter(month=2, band=1)["observed"][0] == pytest.approx(june["events"].mean())
    assert by_month.filter(month=2)["share"].sum() == pytest.approx(1)
    path = written(tmp_path, "rows.csv", rows.write_csv())
    assert_frame_equal(tree.bands(path, 4, by="month"), by_month)


def test_a_band_that_a_value_lacks_has_no_figures():
    rows = table("number", 1).with_columns(side=pl.col("x") > 0)
    stump = textbook(table("number").select("x", "y"), max_depth=2)
    empty = stump.bands(rows, by="side").filter(side=False, band=1).row(0, named=True)
    assert (empty["rows"], empty["observed"], empty["low"], empty["prediction"]) == (
        0,
        None,
        None,
        None,
    )


def test_counted_rows_give_the_bands_of_the_rows_themselves():
    rows = table("class").with_columns(pl.col("x", "z").round()).select("x", "z", "y")
    counted = rows.group_by(pl.all()).len("n")
    tree = ft.fit(counted, "y", count="n")
    assert_frame_equal(tree.bands(counted), tree.bands(rows))


@pytest.mark.parametrize("options", [{}, {"adjust": "z"}])
def test_the_bands_of_an_effect_tree_are_effects(options):
    tree, rows = fitted("effect", **options), table("effect", 1)
    bands = tree.bands(rows, n=100)
    assert bands["observed"].to_list() == pytest.approx(
        tree.segments(rows)["observed"].to_list(), abs=1e-9
    )
    if not options:
        top = rows.filter(tree.predict(rows) >= bands["least"][1])
        effect = top.filter(arm=1)["y"].mean() - top.filter(arm=0)["y"].mean()
        assert bands["cumulative"][1] == pytest.approx(effect)
    assert bands["captured"][-1] == pytest.approx(1)
    assert tree.bands(rows, by="month").height == 3 * tree.bands(rows).height


def test_the_bands_of_a_survival_tree_capture_its_events():
    tree, rows = fitted("time", "scorecard"), table("time", 1)
    bands = tree.bands(rows, n=3)
    top = rows.filter(tree.predict(rows) >= bands["least"][0])
    assert bands["captured"][0] == pytest.approx(top["left"].sum() / rows["left"].sum())
    assert bands["observed"][0] > 1 > bands["observed"][2]


def test_a_total_near_zero_gives_no_lift():
    rows = table("number", 1).with_columns(pl.col("y") - pl.col("y").mean() + 0.001)
    bands = fitted("number").bands(rows)
    assert bands["lift"].count() == bands["captured"].count() == 0


def test_many_predictions_are_pooled_alike_in_any_order():
    tree, rows = fitted("number", "linear"), table("number", 1, rows=400_000)
    assert tree.predict(rows).n_unique() > ranked_rows.MOST_PREDICTIONS
    bands = tree.bands(rows)
    assert_frame_equal(tree.bands(rows.sort("x").iter_slices(30_000)), bands)
    assert np.abs(bands["share"] - 0.1).max() < 0.001
    assert (tree.predict(rows) >= bands["least"][2]).sum() == bands["rows"][:3].sum()


@pytest.mark.parametrize("leaf", ["constant", "scorecard"])
@pytest.mark.parametrize("label", ["bad", "good"])
def test_ks_and_average_precision(leaf, label):
    tree, rows = fitted("class", leaf, label=label), table("class", 1)
    chance, is_label = tree.predict_proba(rows)[label].to_numpy(), (rows["y"] == label).to_numpy()
    assert tree.score(rows, "ks") == pytest.approx(
        stats.ks_2samp(chance[is_label], chance[~is_label]).statistic
    )
    expected = metrics.average_precision_score(is_label, chance)
    assert tree.score(rows, "average_precision") == pytest.approx(expected)


def test_average_precision_of_many_weighted_classes():
    rows = table("number").with_columns(y=(pl.col("y") // 3).clip(1, 4).cast(pl.String) + "th")
    tree = ft.fit(rows, "y", weight="w", max_depth=3)
    expected = metrics.average_precision_score(
        rows["y"], tree.predict_proba(rows), sample_weight=rows["w"]
    )
    assert tree.score(rows, "average_precision") == pytest.approx(expected)
    with pytest.raises(ft.FrametreeError, match="Name it with label="):
        tree.bands(rows)
    assert tree.bands(rows, label="4.0th")["lift"][0] > 2


def test_the_gains_of_a_card_of_one_leaf_rank_its_rows():
    tree, rows = fitted("class", "scorecard", max_depth=0), table("class", 1)
    x, y = tree.plot("gains", rows).lines[-1].get_data()
    best = scored(tree, rows).sort("p", descending=True)["events"]
    assert np.interp(0.2, x, y) == pytest.approx(best[:600].sum() / best.sum(), abs=0.01)
    with pytest.raises(ft.FrametreeError, match="Pass data="):
        tree.plot("gains")


@pytest.mark.parametrize("kind", ["class", "number", "rate", "effect", "time"])
def test_calibration_draws_the_bands(kind):
    tree, rows = fitted(kind), table(kind, 1)
    ax = tree.plot("calibration", rows)
    drawn = np.array(ax.lines[1].get_data(), float).T
    np.testing.assert_allclose(drawn, tree.bands(rows).select("prediction", "observed"))
    matplotlib.pyplot.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be a whole number"),
        ({"n": 1001}, "at most 1,000"),
        ({"by": "w"}, "over 1,000 values"),
        ({"by": "moth"}, "Did you mean 'month'"),
        ({"by": "rows"}, "of its own"),
        ({"by": ["month", "w"]}, "one column's name"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ft.FrametreeError, match=message):
        fitted("number").bands(table("number"), **options)
