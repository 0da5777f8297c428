"""`tree.validation` says which new rows each score is for, and how sure it is."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from tables import friedman
from traps import independent, skill, units_with_marks

import frametree as ft

FOLD = pl.int_range(pl.len()) % 4


def refitted_by_fold(table, **options):
    """Each fold's rows, with the predictions of a tree that was fitted without them."""
    for fold in range(4):
        train, held = table.filter(pl.col("fold") != fold), table.filter(fold=fold)
        tree = ft.fit(train, "y", exclude="fold", prune=None, **options)
        predicted = tree.predict_proba(held)[:, 1] if tree.classes else tree.predict(held)
        yield held["y"].cast(float).to_numpy(), predicted.to_numpy(), train["y"].mean()


STUMP = {"max_depth": 1, "min_samples_leaf": 5, "shrinkage": 0}


@pytest.mark.parametrize(
    ("target", "criterion"),
    [(pl.col("y"), "squared_error"), (pl.col("y"), "absolute_error"), (pl.col("y") > 14, "gini")],
)
def test_skill_is_that_of_trees_fitted_without_each_fold(target, criterion):
    table = friedman(600, 5).with_columns(target, fold=FOLD)
    tree = ft.fit(table, "y", folds="fold", criterion=criterion, **STUMP)
    folds = list(refitted_by_fold(table, criterion=criterion, **STUMP))
    loss = sum(np.square(y - predicted).sum() for y, predicted, _ in folds)
    constant_loss = sum(np.square(y - mean).sum() for y, _, mean in folds)
    kind, column, found, low, high, tuned = tree.validation.row(0)
    assert (kind, column, tuned) == ("new", "fold", True)
    assert low < found == pytest.approx(1 - loss / constant_loss)
    assert high - found == pytest.approx(found - low)
    if criterion == "gini":
        pairs = [y.sum() * (1 - y).sum() for y, *_ in folds]
        auc = np.average([roc_auc_score(y, predicted) for y, predicted, _ in folds], weights=pairs)
        assert f"AUC {auc:.3f}" in str(tree)


def test_the_outline_and_the_picture_give_both_scores():
    tree = ft.fit(units_with_marks(np.random.default_rng(0), "country"), "y")
    random, new = tree.validation.rows(named=True)
    assert (random["kind"], new["kind"], new["column"]) == ("random", "new", "country")
    error = (random["skill"] - random["low"]) / 1.96
    for text in (str(tree), tree.to_html()):
        assert f"R² {random['skill']:.3f} ± {error:.3f} on random folds" in text
        assert f"to {new['skill']:.2f} on new values of country" in text
    assert "groups='country'" in tree.check().filter(column="country")["message"].item()
    assert ft.Tree.from_arrow(tree.to_arrow()).validation.equals(tree.validation)


LEVEL = pl.col("y")
KINDS = {
    "classes": (LEVEL > 0, {}),
    "many classes": (LEVEL.round().cast(pl.String), {}),
    "counts": (LEVEL.exp().round(), {"criterion": "poisson"}),
    "survival": ((LEVEL * 3).exp(), {"event": "seen"}),
    "linear": (LEVEL, {"leaf": "linear"}),
    "scorecard": (LEVEL, {"leaf": "scorecard"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_tree_is_tested_on_new_units(kind):
    target, options = KINDS[kind]
    table = units_with_marks(np.random.default_rng(0), "country", units=30, each=100)
    table = (
        table.drop("mark")
        .with_columns(target, seen=FOLD > 0)
        .sample(fraction=1, shuffle=True, seed=0)
    )
    findings = ft.fit(table, "y", **options).check()
    assert ("new_rows", "country") in findings.select("kind", "column").rows()


def test_a_column_that_only_the_shared_equation_uses_is_tested_too():
    table = units_with_marks(np.random.default_rng(0), "country", units=30, each=100).drop("mark")
    card = ft.fit(
        table.sample(fraction=1, shuffle=True, seed=0), "y", leaf="scorecard", max_depth=0
    )
    assert ("new_rows", "country") in card.check().select("kind", "column").rows()


def test_an_effect_tree_is_tested_on_new_units():
    table = units_with_marks(np.random.default_rng(0), "store", units=30, each=200)
    table = table.drop("mark").with_columns(arm=FOLD < 2, y=3 * LEVEL * ((FOLD < 2) - 0.5))
    findings = ft.fit(table, "y", treatment="arm").check()
    assert ("new_rows", "store") in findings.select("kind", "column").rows()


def test_a_number_that_marks_units_is_tested_as_they_would_be():
    table = units_with_marks(np.random.default_rng(0), "country").drop("country")
    tree = ft.fit(table.sample(fraction=1, shuffle=True, seed=0), "y")
    assert tree.check().select("kind", "column").rows() == [("new_rows", "mark")]


def drifting(rows=3000):
    """A target and a feature that each wander, and have nothing to do with each other."""
    x, z, y = np.random.default_rng(0).normal(size=(3, rows)).cumsum(axis=1)
    return pl.DataFrame({"x": x, "z": z, "y": y})


def test_neighbours_that_are_alike_are_held_out_together():
    table = drifting()
    tree = ft.fit(table, "y")
    assert tree.validation["kind"].to_list() == ["random", "order"]
    assert tree.check().select("kind", "column").rows() == [("new_rows", None)]
    for other in (table.sample(fraction=1, shuffle=True, seed=0), table.sort("y", descending=True)):
        assert ft.fit(other, "y").validation["kind"].to_list() == ["random"]
    counted = ft.fit(table.with_row_index("step"), "y").validation
    assert counted.select("kind", "column").row(1) == ("later", "step")


@pytest.mark.parametrize("table", [drifting(), units_with_marks(np.random.default_rng(0), "town")])
def test_streamed_scores_equal_those_in_memory(table):
    streamed = ft.fit(table.lazy(), "y", memory_limit=100_000, max_depth=5).validation
    expected = ft.fit(table, "y", max_depth=5).validation
    assert streamed.height > 1
    assert streamed.select("kind", "column").equals(expected.select("kind", "column"))
    np.testing.assert_allclose(streamed[:, 2:5], expected[:, 2:5], rtol=1e-7)


def test_independent_rows_raise_no_finding():
    rng = np.random.default_rng(0)
    tables = (independent(rng, 300, has_classes) for has_classes in [False, True] * 10)
    assert sum(not ft.fit(table, "y").check().is_empty() for table in tables) <= 1


def test_the_error_counts_units():
    rng = np.random.default_rng(0)
    new = units_with_marks(rng, "who", units=20_000, each=1)
    within_interval = within_two_errors = 0
    for _ in range(40):
        train = units_with_marks(rng, "who", units=60)
        tree = ft.fit(train, "y", ids="who", min_samples_leaf=50)
        predicted = tree.predict(new).to_numpy()
        low, high = tree.validation.select("low", "high").row(0)
        within_interval += low <= skill(predicted, new, train) <= high
        path = tree.pruning_path.filter(leaves=tree.n_leaves)
        loss = np.square(new["y"].to_numpy() - predicted).mean() * len(train)
        within_two_errors += abs(loss - path["cv_error"][0]) <= 2 * path["cv_se"][0]
    assert within_interval >= 33
    assert within_two_errors >= 34


def test_a_tree_has_only_the_scores_that_were_measured_for_it():
    table = friedman(500, 5)
    tree = ft.fit(table, "y")
    assert ft.fit(table, "y", prune=None).validation.is_empty()
    assert ft.fit(table, "y", prune=None).validation.schema == tree.validation.schema
    assert tree.refit(table).validation.is_empty()
    path = tree.pruning_path
    small = tree.prune(leaves=2)
    expected = 1 - path["cv_error"][-2] / path["cv_error"][-1]
    assert small.validation.rows() == [("random", None, pytest.approx(expected), None, None, True)]


def test_the_advice_is_only_what_can_be_followed():
    table = units_with_marks(np.random.default_rng(0), "shop").drop("mark")
    for tree in (ft.fit(table, "y", first_split="shop"), ft.fit(table.drop("x"), "y")):
        assert "groups=" not in tree.check().filter(kind="new_rows")["message"].item()


def seasonal(days, phase=0, trend=0.0):
    """Four rows a day for so many days, and the half year that follows."""
    rng = np.random.default_rng(0)
    day = np.repeat(np.arange(days + 180), 4)
    price = rng.normal(size=len(day))
    level = trend * day if trend else 10 * np.cos(2 * np.pi * (day - phase) / 365)
    y = level - 3 * price + rng.normal(size=len(day))
    table = pl.DataFrame({"sold": np.datetime64("2022-01-01") + day, "price": price, "y": y})
    return table.filter(day < days), table.filter(day >= days)


@pytest.mark.parametrize("leaf", ["constant", "linear", "scorecard"])
@pytest.mark.parametrize("phase", [0, 90, 135])
def test_one_year_of_a_season_is_not_promised_for_the_next_half(leaf, phase):
    train, new = seasonal(365, phase)
    tree = ft.fit(train, "y", leaf=leaf)
    later, ahead = tree.validation.iter_rows(named=True)
    assert skill(tree.predict(new).to_numpy(), new, train) < later["skill"] - 0.3
    assert f"to {ahead['skill']:.2f} on rows further ahead in sold" in " ".join(str(tree).split())
    assert "time='sold', exclude='sold'" in tree.check().filter(kind="new_rows")["message"].item()


@pytest.mark.parametrize("leaf", ["constant", "linear", "scorecard"])
def test_a_season_that_has_recurred_raises_no_finding(leaf):
    assert "new_rows" not in ft.fit(seasonal(1100)[0], "y", leaf=leaf).check()["kind"]


def test_the_score_ahead_is_that_of_trees_fitted_on_the_first_periods_alone():
    train, _ = seasonal(500, trend=0.06)
    tree = ft.fit(train, "y", calendar=False, **STUMP)
    errors = np.zeros(2)
    for origin in (800, 1200):
        first, rest = train[:origin], train[origin:]
        stump = ft.fit(first, "y", prune=None, **STUMP)
        errors += [((rest["y"] - p) ** 2).sum() for p in (stump.predict(rest), first["y"].mean())]
    ahead = tree.validation.filter(kind="ahead")["skill"].item()
    assert ahead == pytest.approx(1 - errors[0] / errors[1])


def test_the_score_ahead_is_the_same_when_streamed():
    train, _ = seasonal(365)
    scores = [ft.fit(train, "y", memory_limit=limit).validation for limit in (None, "200KB")]
    assert scores[1]["kind"].to_list() == ["later", "ahead"]
    np.testing.assert_allclose(scores[0]["skill"], scores[1]["skill"])
