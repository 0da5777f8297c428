"""With an exposure the target is a count, and the tree predicts its rate."""

import numpy as np
import polars as pl
import pytest
from engines import run_sql
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.tree import DecisionTreeRegressor
from tables import partition_of, textbook

import frametree as ft

FIRST = pl.int_range(pl.len()) == 0


def policies(rows=800, seed=0):
    """The rate depends on `age` alone. `region` changes only how long a policy runs."""
    rng = np.random.default_rng(seed)
    age, region = rng.integers(18, 80, rows), rng.integers(0, 2, rows)
    years = rng.uniform(0.1, 1, rows) * (1 + 9 * region)
    claims = rng.poisson(years * np.where(age < 30, 2.0, 0.5))
    return pl.DataFrame({"age": age, "region": region, "years": years, "y": claims})


@pytest.mark.parametrize("options", [{}, {"prune": None, "max_depth": 3}, {"weight": "w"}])
def test_a_leaf_predicts_its_events_over_its_exposure(options):
    frame = policies()
    w = np.random.default_rng(1).uniform(0.2, 3, frame.height) if "weight" in options else 1.0
    frame = frame.with_columns(w=w)
    tree = ft.fit(frame, "y", exposure="years", shrinkage=0, **options)
    assert tree.n_leaves > 1
    events, years = (
        (pl.col(n) * pl.col("w")).sum().over(tree.apply(frame)) for n in ("y", "years")
    )
    np.testing.assert_allclose(tree.predict(frame), frame.select(events / years).to_series())


def test_splits_are_those_of_scikit_learn_on_weighted_rates():
    frame = policies()
    tree = textbook(frame, exposure="years", max_depth=3, min_samples_leaf=20)
    x = frame.select("age", "region").to_numpy()
    peer = DecisionTreeRegressor(criterion="poisson", max_depth=3, min_samples_leaf=20)
    peer.fit(x, frame["y"] / frame["years"], sample_weight=frame["years"].to_numpy())
    np.testing.assert_allclose(tree.predict(frame), peer.predict(x))


def test_the_rate_is_found_and_needs_no_exposure_to_predict():
    frame = policies()
    tree = ft.fit(frame, "y", exposure="years")
    assert tree.features == ["age", "region"]
    assert tree.nodes["feature"].drop_nulls().to_list() == ["age"]
    new = pl.DataFrame({"age": [20, 60]})
    np.testing.assert_allclose(tree.predict(new), [2, 0.5], rtol=0.1)
    assert run_sql(tree, new, "duckdb") == tree.predict(new).to_list()
    assert "poisson" in tree.describe()
    assert "exposure='years'" in tree.describe()
    assert ft.Tree.from_arrow(tree.to_arrow()).score(frame) == tree.score(frame)


def test_the_unit_of_exposure_only_scales_the_rates():
    frame = policies()
    in_days = frame.with_columns(pl.col("years") * 365)
    by_year, by_day = (ft.fit(rows, "y", exposure="years") for rows in (frame, in_days))
    assert partition_of(by_year, frame) == partition_of(by_day, frame)
    np.testing.assert_allclose(by_year.predict(frame), by_day.predict(frame) * 365)


@pytest.mark.parametrize("dtype", [pl.Int8, pl.Boolean])
def test_events_of_0_and_1_are_counts(dtype):
    frame = policies().with_columns((pl.col("y") > 0).cast(dtype))
    tree = ft.fit(frame, "y", exposure="years", max_depth=0)
    assert tree.task == "regression"
    assert tree.nodes["value"][0] == pytest.approx(frame["y"].sum() / frame["years"].sum())


def test_rows_with_no_exposure_or_no_target_are_left_out():
    frame = policies()
    more = pl.DataFrame({"age": 20, "region": 0, "years": [0.0, None], "y": [0, None]})
    longer = pl.concat([frame, more], how="vertical_relaxed")
    tree = ft.fit(longer, "y", exposure="years")
    assert tree == ft.fit(frame, "y", exposure="years")
    assert "1 row with a missing target" in tree.describe()
    with pytest.raises(ft.FrametreeError, match="exposure 0"):
        tree.importance(more)
    assert np.isfinite(tree.score(longer, "deviance"))
    assert np.isfinite(tree.importance(longer)["importance"].to_numpy()).all()


def test_scores_compare_counts():
    tree, new = ft.fit(policies(), "y", exposure="years"), policies(seed=1)
    counts = tree.predict(new) * new["years"]
    assert tree.score(new, "r2") == pytest.approx(metrics.r2_score(new["y"], counts))
    assert tree.score(new, "mae") == pytest.approx(metrics.mean_absolute_error(new["y"], counts))
    assert tree.score(new, "deviance") == pytest.approx(
        metrics.mean_poisson_deviance(new["y"], counts)
    )
    for use in (tree.score, tree.importance):
        with pytest.raises(ft.FrametreeError, match="years"):
            use(new.drop("years"))
        with pytest.raises(ft.FrametreeError, match=r"'years'.*'long'"):
            use(new.with_columns(years=pl.lit("long")))


def test_drift_and_pruning_on_the_training_rows():
    frame = policies()
    tree = textbook(frame, exposure="years", max_depth=3, min_samples_leaf=20)
    found = tree.drift(frame)
    np.testing.assert_allclose(found["error"], found["train_error"])
    assert tree.drift(frame.drop("y", "years"))["rows"].equals(found["rows"])
    assert tree.prune(validation=frame).n_leaves == tree.n_leaves
    assert 2 <= tree.prune(validation=policies(seed=1)).n_leaves < tree.n_leaves


def test_a_plot_names_the_rate():
    frame = policies()
    ax = ft.fit(frame, "y", exposure="years").plot("fit", frame, ax=Figure().subplots())
    assert ax.get_ylabel() == "y / years"
    np.testing.assert_allclose(
        np.sort(ax.collections[0].get_offsets()[:, 1]), (frame["y"] / frame["years"]).sort()
    )


def test_streamed_pandas_and_files_equal_memory(tmp_path):
    frame, options = policies(), {"exposure": "years", "max_depth": 4}
    frame.write_csv(tmp_path / "policies.csv")
    expected = ft.fit(frame, "y", **options)
    streamed = ft.fit(frame.lazy(), "y", memory_limit=30_000, **options)
    assert streamed == expected
    np.testing.assert_allclose(streamed.pruning_path, expected.pruning_path, rtol=1e-7, atol=1e-9)
    assert ft.fit(frame.to_pandas(), "y", **options) == expected
    assert ft.fit(tmp_path / "policies.csv", "y", **options) == expected
    assert expected.score(tmp_path / "policies.csv") == pytest.approx(expected.score(frame))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"years": pl.when(FIRST).then(-1).otherwise("years")}, "exposure column 'years' holds -1"),
        ({"years": pl.when(~FIRST).then("years")}, "exposure column 'years' holds a null"),
        ({"years": pl.lit(np.inf)}, "exposure column 'years' holds inf"),
        ({"years": pl.lit("long")}, "exposure column 'years' is String"),
        ({"years": pl.duration(days=1)}, "exposure column 'years' is Duration"),
        ({"years": pl.lit(0)}, "events in 'y' but 0 in 'years'"),
        ({"y": pl.when(FIRST).then(-1).otherwise("y")}, r"'y' holds the negative value -1\."),
        ({"y": pl.lit("many")}, "'y'"),
    ],
)
def test_bad_columns(change, message):
    with pytest.raises(ft.FrametreeError, match=message):
        ft.fit(policies().with_columns(**change), "y", exposure="years")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": "year"}, "year.*years"),
        ({"exposure": "y"}, "target 'y' cannot also"),
        ({"criterion": "squared_error"}, "exposure= is for counts"),
        ({"task": "classification"}, "exposure= is for counts"),
        ({"leaf": "linear"}, 'leaf="linear"'),
        ({"weight": "years"}, "'years' cannot be both"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ft.FrametreeError, match=message):
        ft.fit(policies(), "y", **{"exposure": "years"} | options)


@pytest.mark.parametrize("leaf", ["constant", "scorecard"])
@pytest.mark.parametrize("events", [1, 30])
@pytest.mark.parametrize("role", ["exposure", "event", "count"])
def test_events_that_one_fold_holds_give_one_leaf_and_no_score(role, events, leaf):
    rng, row = np.random.default_rng(0), np.arange(600)
    columns = {"x": rng.normal(size=600), "t": rng.exponential(10, 600), "n": 1 * (row < events)}
    frame = pl.DataFrame(columns).with_columns(day=pl.Series(19_000 + row).cast(pl.Date))
    target, options = {
        "exposure": ("n", {"exposure": "t"}),
        "event": ("t", {"event": "n"}),
        "count": ("n", {"criterion": "poisson", "task": "regression"}),
    }[role]
    tree = ft.fit(frame, target, leaf=leaf, **options)
    assert tree.n_leaves == 1
    assert "Cross-validated" not in str(tree)
    leak = [("leak", "day")] * (role == "event" and events > 1)  # the day does tell who left
    assert tree.check().select("kind", "column").rows() == [*leak, ("events", "day")]
    if role == "exposure" and leaf == "constant":
        assert tree.predict(frame)[0] == pytest.approx(events / frame["t"].sum())


@pytest.mark.parametrize("leaf", ["constant", "scorecard"])
def test_a_column_that_gives_the_count_away_is_a_leak(leaf):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    claims = 1 + rng.poisson(np.exp(x).clip(0, 0.5)).clip(0, 2)
    table = pl.DataFrame({"x": x, "paid": 500.0 * claims, "claims": claims})
    options = {"task": "regression", "criterion": "poisson", "leaf": leaf}
    assert ft.fit(table, "claims", **options).check()["column"].to_list() == ["paid"]
    assert ft.fit(table, "claims", exclude="paid", **options).check().is_empty()
