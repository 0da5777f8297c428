"""Scorecards against known truths, against scikit-learn's linear models, and by every route."""

import datetime
import io
import re

import numpy as np
import polars as pl
import pytest
from engines import DIALECTS, run_export, run_sql, storable
from sklearn.linear_model import LogisticRegression
from tables import friedman

import frametree as ft
from frametree.sklearn import CARTClassifier


def applicants(rows, seed=0):
    """The true score has a bend, a level, a gap, a date, and a slope that differs by job."""
    rng = np.random.default_rng(seed)
    income, age, debt = rng.uniform(0, 100, (3, rows))
    job, day = rng.choice(["clerk", "Owner", "it's"], rows), rng.integers(0, 900, rows)
    has_gap = rng.random(rows) < 0.1
    score = np.where(has_gap, 1, -0.04 * np.minimum(income, 50)) + 0.7 * (job == "it's") + day / 900
    score += np.where(job == "Owner", -0.03, 0.03) * (debt - 50)
    years = rng.uniform(0.5, 3, rows)
    return pl.DataFrame(
        {
            "income": np.where(has_gap, np.nan, income),
            "age": age,
            "debt": debt.round().astype(int),
            "job": job,
            "day": np.datetime64("2024-01-01") + day,
            "number": score + rng.normal(0, 0.5, rows),
            "bad": np.where(rng.random(rows) < 1 / (1 + np.exp(-score)), "bad", "good"),
            "claims": rng.poisson(np.exp(score) * years),
            "years": years,
            "score": score,
        }
    )


FEATURES = ["income", "age", "debt", "job", "day"]
TARGETS = {"number": {}, "bad": {"label": "bad"}, "claims": {"exposure": "years"}}


def card(table, target, **options):
    options = (
        {"features": FEATURES, "leaf": "scorecard", "time": None, "calendar": False}
        | TARGETS[target]
        | options
    )
    return ft.fit(table, target, **options)


def scores(tree, table):
    if tree.classes:
        p = tree.predict_proba(table)["bad"].to_numpy()
        return np.log(p / (1 - p))
    found = tree.predict(table).to_numpy()
    return np.log(found) if tree.options["exposure"] else found


@pytest.fixture(scope="module")
def table():
    return applicants(6000)


@pytest.fixture(scope="module", params=TARGETS)
def tree(request, table):
    return card(table, request.param)


def test_it_finds_the_true_score_in_few_leaves(tree):
    new = applicants(5000, 1)
    assert np.sqrt(np.mean((scores(tree, new) - new["score"].to_numpy()) ** 2)) < 0.25
    assert 2 <= tree.n_leaves <= 10
    assert tree.terms().group_by("node").len()["len"].max() <= 25


@pytest.mark.parametrize("route", ["python", *DIALECTS])
def test_every_route_gives_one_answer(tree, route):
    new = applicants(300, 2).select(FEATURES)
    new = storable(new.with_columns(pl.col("job").replace({"clerk": "new"})), route)
    if tree.classes:
        assert list(run_export(tree, new, route)) == tree.predict(new).to_list()
        assert new.select(tree.expr()).to_series().equals(tree.predict(new))
        for label in tree.classes if route != "python" else ():
            found = run_sql(tree, new, route, "proba", label)
            np.testing.assert_allclose(found, tree.predict_proba(new)[label], 1e-9)
        row = tree.predict_proba(new.row(0, named=True))
        assert row == pytest.approx(tree.predict_proba(new).row(0, named=True))
    else:
        np.testing.assert_allclose(run_export(tree, new, route), tree.predict(new), 1e-9, 1e-9)
        np.testing.assert_allclose(new.select(tree.expr()).to_series(), tree.predict(new), 1e-9)


def by_hand(terms, row):
    """A leaf's score, from the words of its terms alone."""
    total = 0
    for column, term, coefficient in terms.select("column", "term", "coefficient").iter_rows():
        value = row.get(column)
        if ends := re.fullmatch(r"per (?:unit|day) from (.+) to (.+)", term):
            is_date = isinstance(value, datetime.date)
            low, high = (
                datetime.date.fromisoformat(end).toordinal() if is_date else float(end)
                for end in ends.groups()
            )
            if value is not None:
                total += coefficient * (
                    np.clip(value.toordinal() if is_date else value, low, high) - low
                )
        else:
            total += coefficient * (
                term in ("baseline", f"is {'missing' if value is None else value}")
            )
    return total


def test_terms_and_contributions_add_up_to_the_score(tree):
    new = applicants(200, 3).fill_nan(None)
    parts, expected = tree.contributions(new), scores(tree, new)
    np.testing.assert_allclose(parts.sum_horizontal(), expected, atol=1e-9)
    assert parts.columns == [*tree.inputs, "baseline", "clamp"]
    assert parts["baseline"].n_unique() == 1
    rows = zip(new.iter_rows(named=True), tree.apply(new), strict=True)
    found = [by_hand(tree.terms(leaf), row) for row, leaf in rows]
    np.testing.assert_allclose(found, expected - parts["clamp"].to_numpy(), atol=1e-9)


def test_it_saves_prunes_refits_and_edits(table, tree):
    tree.save(saved := io.BytesIO())
    assert (
        ft.load(saved.getvalue())
        == tree
        == ft.fit(table.select(table.columns[::-1]), **tree.options)
    )
    np.testing.assert_allclose(scores(tree.refit(table), table), scores(tree, table), atol=1e-6)
    root = tree.prune(leaves=1)
    assert root.terms().equals(tree.terms(0))
    assert ft.Tree.from_arrow(root.to_arrow()) == root
    assert (
        root.split(table, 0).nodes["feature"][0] == root.competitors(table)["feature"][0] == "job"
    )
    assert root.split(table, 0, "age", at=40).n_leaves == 2
    assert root.grow(table, 0).n_leaves > 1
    assert tree.prune(validation=applicants(3000, 4)).n_leaves > 1
    assert tree.prune(confidence=0.25).n_leaves > 1
    few = tree.refit(table.filter(job="clerk"))
    assert ft.Tree.from_arrow(few.to_arrow()).predict(table).null_count() == 0
    assert tree.segments(table)["rows"].sum() == tree.drift(table)["rows"][0] == table.height
    assert tree.importance(table)["feature"][0] in ("debt", "job", "income")
    assert tree.importance()["importance"].sum() == pytest.approx(1)


def test_it_reads_as_one_equation_and_its_changes(table, tree):
    import matplotlib.pyplot as plt

    text = str(tree)
    assert text.count("Shared equation") == tree.to_html().count("Shared equation") == 1
    assert re.search(r"\n  income: -[\d.]+ per 10 from \d+ to \d+", text)
    assert {panel.get_xlabel() for panel in tree.plot("terms").figure.axes} >= {"income", "debt"}
    for kind in ("tree", "fit", "pruning", "split"):
        tree.plot(kind, table)
    plt.close("all")


def test_the_picture_of_the_terms_marks_what_a_gap_adds():
    import matplotlib.pyplot as plt

    rng = np.random.default_rng(0)
    x, has_gap = rng.uniform(0, 10, 3000), rng.random(3000) < 0.2
    y = np.where(has_gap, 20, x) + rng.normal(size=3000)
    table = pl.DataFrame({"x": np.where(has_gap, np.nan, x), "y": y})
    (mark,) = ft.fit(table, "y", leaf="scorecard").plot("terms").texts
    assert (mark.get_text(), mark.xy[1]) == ("missing", pytest.approx(20, abs=0.5))
    plt.close("all")


def test_the_printed_score_comes_true(table):
    tree, new = card(table, "number"), applicants(20_000, 5)
    assert float(re.search(r"R² ([\d.]+)", str(tree))[1]) == pytest.approx(
        tree.score(new), abs=0.015
    )


def test_flags_alone_are_logistic_regression():
    rng = np.random.default_rng(0)
    x, weight = rng.random((20_000, 3)) < 0.4, rng.uniform(0.2, 3, 20_000)
    y = rng.random(20_000) < 1 / (1 + np.exp(2 - x @ [1, -1, 2]))
    table = pl.DataFrame(x).with_columns(y=y, w=weight)
    tree = ft.fit(table, "y", weight="w", leaf="scorecard", max_depth=0)
    expected = (
        LogisticRegression(C=1e6, solver="newton-cholesky").fit(x, y, weight).predict_proba(x)[:, 1]
    )
    np.testing.assert_allclose(tree.predict_proba(table)["True"], expected, atol=0.005)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("direction", [1, -1])
def test_monotone_holds_everywhere(table, target, direction):
    tree = card(table, target, monotone={"debt": direction, "income": direction})
    for name in ("debt", "income"):
        grid = table.head(60).drop(name).join(pl.DataFrame({name: range(-20, 130, 5)}), how="cross")
        assert (direction * np.diff(scores(tree, grid).reshape(60, -1)) >= -1e-12).all()
    assert direction == 1 or "income" in tree.inputs
    with pytest.raises(ft.FrametreeError, match="'debt' is monotone"):
        tree.split(table, 0, "debt", at=50)


@pytest.mark.parametrize("most", [1, 3, 6])
def test_max_terms(table, most):
    for tree in (
        card(table, "number", max_terms=most),
        ft.fit(friedman(2000), "y", leaf="linear", max_terms=most),
    ):
        assert tree.terms().drop_nulls("column").group_by("node").len()["len"].max() <= most


@pytest.mark.parametrize("y", ["separable", "rare", "noise", "constant", "line"])
@pytest.mark.parametrize("rows", [3, 40, 2000])
def test_hard_tables_give_finite_and_sensible_answers(y, rows):
    rng = np.random.default_rng(0)
    x = np.linspace(-1, 1, rows)
    targets = {
        "separable": x > 0.1,
        "rare": np.arange(rows) % 400 == 1,
        "noise": rng.normal(size=rows),
        "constant": np.full(rows, 2.5),
        "line": 1e9 + x,
    }
    table = pl.DataFrame({"x": x, "twin": 2 * x, "flat": 1.0, "gone": None, "y": targets[y]})
    tree = ft.fit(table, "y", leaf="scorecard")
    far = table.head(3).with_columns(pl.Series("x", [1e300, -np.inf, None]), twin=pl.col("x") * 1e9)
    found = (tree.predict_proba if tree.classes else tree.predict)(far).to_numpy()
    low, high = (0, 1) if tree.classes else (targets[y].min(), targets[y].max())
    assert ((low <= found) & (found <= high)).all()
    assert "nan" not in str(ft.Tree.from_arrow(tree.to_arrow()))
    if y in ("separable", "line") and rows == 2000:
        assert tree.score(table) > 0.99


def test_a_straight_line_does_not_zigzag_on_noise():
    turns = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        table = pl.DataFrame(rng.random((1500, 4))).with_columns(
            y=2 * pl.first() + rng.normal(size=1500)
        )
        slopes = ft.fit(table, "y", leaf="scorecard").terms(0).drop_nulls("column")
        turns += (
            slopes.group_by("column")
            .agg(pl.col("coefficient").sign().n_unique())["coefficient"]
            .max()
            > 1
        )
    assert turns <= 2


def test_counts_costs_and_a_table_past_memory(table, tmp_path):
    counted = table.head(2000).with_columns(n=pl.int_range(2000) % 3)
    repeated = counted[np.repeat(np.arange(2000), counted["n"])]
    options = {"prune": None, "max_depth": 1}
    by_count, by_rows = card(counted, "bad", count="n", **options), card(repeated, "bad", **options)
    np.testing.assert_allclose(scores(by_count, table), scores(by_rows, table), atol=1e-9)

    costly = card(table, "bad", costs={("bad", "good"): 4})
    expected = costly.predict_proba(table)["bad"] > 0.2
    assert (table.select(costly.expr()).to_series() == "bad").equals(expected)
    assert (costly.predict(table) == "bad").equals(expected)

    (large := applicants(30_000, 6)).write_parquet(path := tmp_path / "large.parquet")
    streamed = ft.Tree.from_arrow(card(path, "number", memory_limit="1MB").to_arrow())
    assert streamed.segments()["rows"].equals(streamed.segments(large)["rows"])
    assert np.std(scores(streamed, table) - table["score"].to_numpy()) < 0.15


def test_a_fit_on_a_sample_gives_its_held_out_loss_for_the_whole_table(tmp_path):
    (large := applicants(30_000, 6)).write_parquet(path := tmp_path / "large.parquet")
    sampled, new = card(path, "number", memory_limit="1MB"), applicants(5000, 7)
    printed = float(re.search(r"Cross-validated R² (\S+)", str(sampled))[1])
    assert printed == pytest.approx(sampled.score(new), abs=0.02)
    assert sampled.check(new).is_empty()
    step = sampled.pruning_path.filter(leaves=sampled.n_leaves)
    assert step["error"][0] / large.height == pytest.approx(0.25, rel=0.1)


def test_what_does_not_combine_is_refused_by_name(table):
    for target, options, cause in [
        ("job", {}, "two classes, and the target has 3"),
        ("number", {"criterion": "absolute_error"}, "absolute_error"),
        ("number", {"regressors": ["age"]}, 'regressors= and extrapolate= need leaf="linear"'),
        ("number", {"leaf": "constant", "max_terms": 3}, "max_terms= needs"),
    ]:
        with pytest.raises(ft.FrametreeError, match=cause):
            ft.fit(table, target, **{"leaf": "scorecard", **options})
    with pytest.raises(ft.FrametreeError, match="this tree has none"):
        ft.fit(table, "number", max_depth=1).terms()


def test_a_model_tree_drops_idle_regressors_and_keeps_those_that_matter_only_by_segment():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.uniform(-1, 1, (3000, 30)), [f"x{i}" for i in range(30)])
    table = table.with_columns(
        y=pl.col("x0") + pl.col("x1") * pl.col("x2").sign() + rng.normal(0, 0.2, 3000),
        twin=pl.col("x0"),
    )
    tree = ft.fit(table, "y", leaf="linear")
    kept = set(tree.options["regressors"])
    assert "x1" in kept
    assert len(kept & {"x0", "twin"}) == 1
    assert len(kept) <= 5
    assert "regressors= keeps any" in tree.describe()
    assert ft.fit(table, **tree.options) == tree
    np.testing.assert_allclose(
        tree.contributions(table).sum_horizontal(), tree.predict(table), atol=1e-9
    )
    named = ft.fit(table, "y", leaf="linear", regressors=["x0", "x7", "x8"], max_depth=1)
    assert named.options["regressors"] == ["x0", "x7", "x8"]
    assert len(ft.fit(table, "y", leaf="linear", prune=None, max_depth=0).inputs) == 31


def test_stability_is_that_of_the_splits_of_the_residuals(table, tree):
    assert tree.stability(table, repeats=5)["same_column"][0] == 1


@pytest.mark.parametrize(("hours", "step"), [(10, "minutes?|hour"), (4000, "days?")])
def test_a_line_in_time_has_a_step_that_suits_it(hours, step):
    minutes = np.linspace(0, 60 * hours, 2000).astype("timedelta64[m]")
    for times in (np.datetime64("2024-01-01T06:00", "us") + minutes, minutes.astype("m8[us]")):
        rows = pl.DataFrame({"t": times, "y": np.linspace(0, 1, 2000)})
        tree = ft.fit(rows, "y", leaf="scorecard", prune=None, max_depth=0)
        assert tree.score(rows) > 0.99
        assert re.search(rf"per (\d+ )?({step}) from", str(tree))


@pytest.mark.parametrize("route", ["python", *DIALECTS])
def test_terms_of_calendar_parts_and_of_levels_that_are_not_text(route):
    rng = np.random.default_rng(0)
    hours, is_member, shop = (
        rng.integers(0, 9000, 1500),
        rng.random(1500) < 0.3,
        rng.integers(1, 4, 1500),
    )
    table = pl.DataFrame({"t": np.datetime64("2024-01-01", "us") + hours.astype("m8[h]")})
    table = table.with_columns(
        member=is_member,
        shop=shop,
        y=(pl.col("t").dt.weekday() > 5)
        + pl.col("t").dt.hour() / 10
        + pl.Series(1.0 * is_member + (shop == 2)),
    )
    tree = ft.fit(
        table.to_pandas().astype({"shop": "category"}), "y", leaf="scorecard", max_depth=0
    )
    assert {"weekday(t)", "hour(t)", "member", "shop"} <= set(tree.terms()["column"])
    assert "if Sat or Sun" in str(tree)
    np.testing.assert_allclose(tree.predict(table), table["y"], atol=0.05)
    np.testing.assert_allclose(run_export(tree, table, route), tree.predict(table), 1e-9, 1e-9)
    np.testing.assert_allclose(
        table.select(tree.expr()).to_series(), tree.predict(table), 1e-9, 1e-9
    )


def test_the_estimators_take_scorecards(table):
    x = table.select(FEATURES)
    found = CARTClassifier(leaf="scorecard", max_terms=5).fit(x, table["bad"]).predict_proba(x)
    tree = ft.fit(table, "bad", features=FEATURES, leaf="scorecard", max_terms=5)
    np.testing.assert_allclose(found, tree.predict_proba(table))


@pytest.mark.parametrize("is_class", [False, True])
def test_a_gap_follows_a_surrogate(is_class):
    rng = np.random.default_rng(0)
    x, z, blur, noise = rng.normal(size=(4, 4000))
    y = np.sign(x) * z + z / 3 + noise / 3
    gappy = np.where(rng.random(4000) < 0.2, np.nan, x)
    table = pl.DataFrame({"x": gappy, "near": x + blur / 2, "z": z, "y": y > 0 if is_class else y})
    tree = ft.fit(table, "y", leaf="scorecard", missing="surrogate", first_split="x", max_depth=1)
    assert tree.nodes["surrogates"][0][0]["feature"] == "near"
    gaps = pl.DataFrame({"x": None, "near": [-2.0, 2.0], "z": 0.0})
    assert tree.apply(gaps).to_list() == [1, 2]
    assert tree.segments()["rows"].equals(tree.segments(table)["rows"])
    assert tree.validation["skill"][0] > 0.5


@pytest.mark.parametrize("base_log_odds", [0, -7])
def test_the_equation_of_a_large_table_is_fitted_to_all_its_rows(base_log_odds):
    rng = np.random.default_rng(0)
    flags = rng.random((150_000, 3)) < 0.3
    y = rng.logistic(size=len(flags)) < base_log_odds + flags @ [2, 1.5, 1]
    table = pl.DataFrame(flags, schema=["a", "b", "c"]).with_columns(y=y)
    card = ft.fit(table, "y", leaf="scorecard", max_depth=0, prune=None)
    peer = LogisticRegression(C=1e9, tol=1e-10, solver="newton-cholesky").fit(flags, y)
    ours = card.predict_proba(table).to_numpy()
    np.testing.assert_allclose(ours, peer.predict_proba(flags), rtol=0.03)
