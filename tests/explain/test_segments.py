"""Segments against a plain group_by, and their intervals against SciPy."""

import html
from datetime import date, datetime

import duckdb
import matplotlib
import numpy as np
import polars as pl
import pytest
from scipy import stats

import frametree as ft
from frametree.model import labelled

matplotlib.use("agg")


def loans(seed, rows=3000):
    rng = np.random.default_rng(seed)
    grade, age = rng.choice(["a", "b", "c"], rows), rng.integers(18, 70, rows)
    risk = 0.03 + 0.2 * (grade == "c") + 0.1 * (age < 30)
    years = rng.uniform(0.2, 3, rows)
    return pl.DataFrame(
        {
            "grade": grade,
            "age": age,
            "w": rng.uniform(0.1, 3, rows),
            "years": years,
            "status": np.where(rng.random(rows) < risk, "bad", "good"),
            "amount": 1e9 + 100 * risk + age / 10 + rng.normal(size=rows),
            "claims": rng.poisson(5 * risk * years),
        }
    )


def fit(target, **options):
    return ft.fit(loans(0), target, features=["grade", "age"], max_depth=2, **options)


def by_leaf(tree, table, found, outcome, weight):
    """Plain sums, in the order of the segments."""
    table = table.with_columns(node=tree.apply(table), y=outcome, w=weight)
    y, w = pl.col("y").cast(float), pl.col("w")
    mean = (w * y).sum() / w.sum()
    sums = table.group_by("node").agg(
        rows=pl.len(),
        weight=w.sum(),
        events=(w * y).sum(),
        mean=mean,
        variance=(w * (y - mean) ** 2).sum() / w.sum(),
        effective=w.sum() ** 2 / (w**2).sum(),
    )
    ordered = found.select("node").join(sums, on="node", maintain_order="left")
    return {column.name: column.to_numpy() for column in ordered}


def close(found, expected, **tolerance):
    np.testing.assert_allclose(found, expected, **({"rtol": 1e-7} | tolerance))


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"class_weight": "balanced"}])
def test_two_classes_equal_a_group_by(options, is_new):
    tree, table = fit("status", **options), loans(int(is_new))
    found = tree.segments(table if is_new else None)
    weight = pl.col("w") if "weight" in options else pl.lit(1.0)
    plain = by_leaf(tree, table, found, pl.col("status") == "bad", weight)
    events, others = plain["events"], plain["weight"] - plain["events"]
    woe = np.log(others / others.sum() / (events / events.sum()))
    assert found.height > 2
    assert found["prediction"].is_sorted(descending=True)
    close(found["prediction"].max(), tree.predict_proba(table)["bad"].max())
    close(found["rows"], plain["rows"])
    close(found["share"], plain["weight"] / plain["weight"].sum())
    close(found["observed"], plain["mean"])
    close(found["lift"], plain["mean"] * plain["weight"].sum() / events.sum())
    close(found["captured"], events.cumsum() / events.sum())
    close(found["woe"], woe)
    close(found["iv"], (others / others.sum() - events / events.sum()) * woe)
    # Wilson's bounds are the rates from which the observed one lies 1.96 standard errors.
    for bound in (found["low"].to_numpy(), found["high"].to_numpy()):
        error = np.sqrt(bound * (1 - bound) / plain["effective"])
        close(np.abs(plain["mean"] - bound) / error, stats.norm.ppf(0.975))
    if is_new:
        close(found["train_observed"], tree.segments()["observed"])


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"criterion": "absolute_error"}, {"leaf": "linear"}]
)
def test_means_equal_a_group_by(options, is_new):
    tree, table = fit("amount", **options), loans(1, 30) if is_new else loans(0)
    found = tree.segments(table if is_new else None).filter(pl.col("low").is_not_null())
    weight = pl.col("w") if "weight" in options else pl.lit(1.0)
    plain = by_leaf(tree, table, found, pl.col("amount") - 1e9, weight)
    freedom = plain["effective"] - 1
    assert found.height > 1
    close(found["observed"] - 1e9, plain["mean"], rtol=1e-5)
    half = stats.t.ppf(0.975, freedom) * np.sqrt(plain["variance"] / freedom)
    close(found["high"] - found["observed"], half, rtol=1e-3)


@pytest.mark.parametrize("is_new", [False, True])
def test_rates_equal_events_over_exposure(is_new):
    tree, table = fit("claims", exposure="years"), loans(int(is_new))
    found = tree.segments(table if is_new else None)
    plain = by_leaf(tree, table, found, pl.col("claims") / pl.col("years"), pl.col("years"))
    close(found["events"], plain["events"])
    close(found["exposure"], plain["weight"])
    expected = found["high"].to_numpy() * plain["weight"]
    close((expected - plain["events"]) / np.sqrt(expected), stats.norm.ppf(0.975))
    assert f"events {loans(0)['claims'].sum():,}, exposure " in str(tree)


def test_a_path_and_a_lazy_frame_stream_to_the_same_segments(tmp_path, monkeypatch):
    tree, table = fit("status"), loans(1)
    expected = tree.segments(table)
    table.write_parquet(tmp_path / "rows.parquet")
    monkeypatch.setattr(labelled, "BATCH_ROWS", 700)
    for data in (tmp_path / "rows.parquet", table.lazy(), table.to_pandas()):
        assert tree.segments(data).equals(expected)


def test_pure_and_empty_segments_have_a_finite_woe():
    table = pl.DataFrame({"x": [1] * 6 + [2] * 6 + [3] * 6, "y": [0] * 6 + [1] * 9 + [0] * 3})
    tree = ft.fit(table, "y", prune=None, task="classification")
    found = tree.segments(table.filter(pl.col("x") < 3))
    assert found["rows"].to_list() == [6, 0, 6]
    assert found["observed"].to_list() == [1, None, 0]
    close(found["woe"], [np.log(0.5 / 6), 0, np.log(6 / 0.5)])


def test_label_names_the_class_that_is_shown():
    tree = fit("status")
    good, bad = (tree.segments(label=label).sort("node") for label in ("good", None))
    close(good["observed"], 1 - bad["observed"])
    close(tree.rules()["probability"], bad["prediction"])
    close(tree.rules("good")["probability"], good["prediction"])
    with pytest.raises(ft.FrametreeError, match="no class 'fair'"):
        tree.segments(label="fair")
    with pytest.raises(ft.FrametreeError, match="regression tree"):
        fit("amount").segments(label="good")
    with pytest.raises(ft.FrametreeError, match="no rows with a value"):
        tree.segments(loans(1).head(0))


def test_many_classes_show_each_leafs_own():
    table = pl.DataFrame({"x": [1] * 4 + [2] * 4, "y": [*"aaabcccc"]})
    found = ft.fit(table, "y", prune=None).segments()
    assert found.select("class", "observed", "lift").rows() == [("c", 1, 2), ("a", 0.75, 2)]


def test_a_class_weighted_tree_shows_the_rates_that_were_observed():
    tree, rate = fit("status", class_weight="balanced"), (loans(0)["status"] == "bad").mean()
    assert f"all rows: 3,000 rows, {rate:.1%} bad" in str(tree)
    picture = tree.to_html(data=loans(1))
    drawn = " ".join(text.get_text() for text in tree.plot(data=loans(1)).texts)
    for shown in (picture, drawn):
        assert "class-weighted" in shown
        assert "cross-validated" in shown
        for figure in (rate, *tree.segments()["observed"], *tree.segments(loans(1))["observed"]):
            assert f"{figure:.1%}" in shown


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([4, 5, 6, 7], {"x ≤ 5", "x > 5"}),
        ([0, 0, 1, 1], {"x is 0", "x is 1"}),
        ([0.1, 0.1, 0.2, 0.2], {"x ≤ 0.15", "x > 0.15"}),
        ([4, 5, None, None], {"x is present", "x is missing"}),
        (["a", "a", "b", "b"], {"x is a", "x is b"}),
        (["a", "a", "b", "c"], {"x is a", "x is not a"}),
        (["a", "a", "b", None], {"x is a", "x is b or missing"}),
        ([date(2020, 1, d) for d in (1, 2, 3, 4)], {"x up to 2020-01-02", "x after 2020-01-02"}),
        (
            [datetime(2020, 1, d) for d in (1, 2, 3, 4)],
            {"x up to 2020-01-02", "x after 2020-01-02"},
        ),
    ],
)
def test_plain_words(values, expected):
    table = pl.DataFrame({"x": values, "y": [0.0, 0, 1, 1]})
    tree = ft.fit(table, "y", prune=None, category_guard=False)
    assert set(tree.segments()["segment"]) == expected
    assert all(f"] {words}: " in tree.to_text() for words in expected)


def test_gains_follow_the_segments():
    tree = fit("status")
    _, training, held_out = tree.plot("gains", loans(1)).lines
    for line, found in ((training, tree.segments()), (held_out, tree.segments(loans(1)))):
        close(line.get_xdata()[1:], found["share"].cum_sum())
        close(line.get_ydata()[1:], found["captured"])


@pytest.mark.parametrize("target", ["status", "amount"])
def test_a_split_is_drawn_over_the_rows_of_its_node(target):
    tree, table = fit(target), loans(1, 500)
    for node, cut in tree.nodes.drop_nulls("left").select("node", "threshold").iter_rows():
        ax = tree.plot("split", table, node=node)
        drawn = sum(bar.get_height() for bar in ax.patches) or len(ax.collections[0].get_offsets())
        assert drawn == table.filter(tree.where(node)).height
        assert cut is None or ax.lines[0].get_xdata()[0] == cut
    with pytest.raises(ft.FrametreeError, match="is a leaf"):
        tree.plot("split", table, node=tree.nodes.height - 1)


def test_a_model_tree_says_where_its_forecast_goes_flat():
    table = pl.DataFrame({"x": np.arange(101.0), "y": 2 * np.arange(101.0)})
    tree, later = ft.fit(table, "y", leaf="linear"), pl.DataFrame({"x": [50.0, 105, 200, 300]})
    assert tree.predict(later).to_list() == pytest.approx([100, 210, 220, 220])
    assert tree.rules()["held"].to_list() == ["x within -10 to 110, the result within -20 to 220"]
    assert "x within -10 to 110" in tree.explain(later)[0]
    assert tree.drift(later)["held"].to_list() == [2]
    assert ft.fit(table, "y", leaf="linear", extrapolate=True).drift(later)["held"].to_list() == [0]


def test_the_rate_in_sql_is_the_probability():
    table, tree = loans(1), fit("status")
    query = "SELECT {} FROM rows".format
    rows = table.to_arrow()  # noqa: F841
    found = duckdb.sql(query(tree.to_sql(output="proba", label="bad"))).pl().to_series()
    assert found.to_list() == tree.predict_proba(table)["bad"].to_list()
    with pytest.raises(ft.FrametreeError, match="needs label="):
        tree.to_sql(output="proba")
    flags = ft.fit(table.select("grade", is_good=pl.col("status") == "good"), "is_good")
    found = duckdb.sql(query(flags.to_sql(output="proba"))).pl().to_series()
    assert found.to_list() == flags.predict_proba(table).to_series(1).to_list()


def test_levels_picked_by_hand_are_not_worded_as_a_range():
    levels = ["low", "mid", "high", "top", "peak"]
    table = pl.DataFrame({"x": pl.Series(levels * 2, dtype=pl.Enum(levels)), "y": np.arange(10.0)})
    tree = ft.fit(table, "y", prune=None).split(table, 0, "x", ["low", "top"])
    assert set(tree.segments()["segment"]) == {"x is low or top", "x is not low or top"}


def test_long_rules_show_in_full_and_leave_the_config_alone():
    table, config = (
        loans(0).rename({"age": "age_of_the_first_applicant_in_years"}),
        pl.Config.state(),
    )
    found = ft.fit(table, "amount", features=table.columns[1], prune=None, max_depth=2).segments()
    for rule in found["segment"]:
        assert html.escape(rule) in found._repr_html_().replace("&nbsp;", " ")
    with pl.Config(tbl_width_chars=400):
        assert all(rule in repr(found) for rule in found["segment"])
    assert pl.Config.state() == config
