"""Costs, surrogates, monotone constraints, a named first split and Poisson rates."""

import numpy as np
import polars as pl
import pytest
from oracle import best_gains
from sklearn.tree import DecisionTreeRegressor
from tables import friedman, leaves_of, messy, splits_of, textbook

import frametree as ft

# x = 0: 8 well and 2 ill. x = 1: 19 well and 1 ill.
CLINIC = pl.DataFrame({"x": [0] * 10 + [1] * 20, "y": ["well"] * 8 + ["ill"] * 3 + ["well"] * 19})
MISSED = {("ill", "well"): 5}


def test_costs_set_the_label_and_alter_the_priors():
    tree = textbook(CLINIC, costs=MISSED)
    # At x = 0, "well" costs 2 * 5 and "ill" costs 8. At x = 1, they cost 5 and 19.
    assert tree.nodes["value"].to_list() == ["well", "ill", "well"]
    assert tree.predict_proba(CLINIC).row(0) == pytest.approx((0.2, 0.8))
    # Gini on the altered weights: 15 and 27, 10 and 8, 5 and 19.
    assert tree.nodes["error"].to_list() == pytest.approx([2 * 15 * 27 / 42, 160 / 18, 190 / 24])


def test_two_class_costs_split_as_class_weights_do():
    frame = messy(0, 200, 2)
    costly = textbook(frame, costs={("class 0", "class 1"): 4}, max_depth=3)
    weighted = textbook(frame, class_weight={"class 0": 4}, max_depth=3)
    assert costly.nodes.select("feature", "threshold").equals(
        weighted.nodes.select("feature", "threshold")
    )
    assert splits_of(costly) != splits_of(textbook(frame, max_depth=3))


def test_costs_act_on_pruning():
    tree = textbook(CLINIC, costs=MISSED)
    # Calling x = 0 ill gets 7 wrong and saves 3 misses: worth it only at a cost of 5 each.
    held = pl.DataFrame({"x": [0] * 10, "y": ["well"] * 7 + ["ill"] * 3})
    assert tree.prune(validation=held).n_leaves == 2
    assert tree.prune(validation=held[:8]).n_leaves == 1
    many = pl.concat([CLINIC] * 20)
    assert ft.fit(many, "y", prune="pessimistic").n_leaves == 1
    assert ft.fit(many, "y", prune="pessimistic", costs=MISSED).n_leaves == 2


def test_surrogates_worked_by_hand():
    frame = pl.DataFrame(
        {
            "a": [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, None, None],
            "b": [9, 8, 7, 1, 4, 3, 2, 2, 1, 0, 9, 0],  # falls as a rises: 9 of 10 agree
            "c": [*"uuvvvvvvv", "v", "v", "u"],  # 8 of 10
            "d": [1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2],  # no better than the majority's 6
            "y": [0.0] * 4 + [10.0] * 6 + [5.0, 5.0],
        }
    )
    tree = textbook(frame, missing="surrogate", max_depth=1)
    root = tree.nodes.row(0, named=True)
    assert (root["feature"], root["threshold"]) == ("a", 4.5)
    surrogates = [
        (s["feature"], s["threshold"], s["levels"], s["match_left"], s["agreement"])
        for s in root["surrogates"]
    ]
    assert surrogates == [("b", 5.5, None, False, 0.9), ("c", None, ["u"], True, 0.8)]
    assert tree.nodes["rows"].to_list() == [12, 5, 7]
    new = pl.DataFrame(
        {"a": [9, None, None, None], "b": [9, 9, None, None], "c": ["u", "v", "u", None]}
    )
    assert tree.apply(new).to_list() == [2, 1, 1, 2]
    assert "90.0%  b > 5.5" in tree.describe()


@pytest.mark.parametrize(
    ("criterion", "target"),
    [("squared_error", "number"), ("entropy", 3), ("absolute_error", "number")],
)
@pytest.mark.parametrize("seed", range(3))
def test_surrogate_splits_are_chosen_on_the_rows_that_have_the_column(criterion, target, seed):
    frame = messy(seed, 60, target, weighted=True).fill_nan(None).drop("smooth")
    tree = textbook(frame, missing="surrogate", criterion=criterion, weight="w", max_depth=3)
    for node in tree.nodes.drop_nulls("left").to_dicts():
        rows = frame.filter(tree.where(node["node"]))
        assert rows.height == node["rows"]
        present = {name: rows.drop_nulls(name) for name in tree.features}
        gains = {
            n: best_gains(observed, [n], criterion)[1][n]
            for n, observed in present.items()
            if observed.height
        }
        assert gains[node["feature"]] == pytest.approx(max(gains.values()))
        agreements = [surrogate["agreement"] for surrogate in node["surrogates"] or []]
        assert len(agreements) <= 5
        assert agreements == pytest.approx(sorted(agreements, reverse=True))


@pytest.mark.parametrize("seed", range(12))
def test_surrogates_route_training_rows_as_prediction_does(seed):
    frame = messy(seed, 200)
    tree = textbook(frame, missing="surrogate")
    assert tree.apply(frame).value_counts().sort("leaf")["count"].equals(leaves_of(tree)["rows"])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("number", {"prune": None}),
        ("number", {"prune": None, "shrinkage": 20}),
        ("number", {"shrinkage": "cv"}),
        ("number", {"prune": None, "missing": "surrogate"}),
        ("number", {"prune": None, "criterion": "absolute_error"}),
        ("count", {"prune": None, "criterion": "poisson"}),
        (
            2,
            {
                "prune": None,
                "shrinkage": 5,
                "label": "class 1",
                "costs": {("class 0", "class 1"): 3},
            },
        ),
    ],
)
def test_monotone_over_the_whole_tree(target, options, seed):
    directions = {"smooth": 1, "nan": -1, "grade": 1}
    frame = messy(seed, 300, target, weighted=True)
    grown = ft.fit(frame, "y", weight="w", monotone=directions, **options)
    assert grown.n_leaves > 3
    rows = messy(seed + 9, 100)
    for tree in (grown, grown.prune(leaves=max(grown.n_leaves // 2, 1))):
        for name, direction in directions.items():
            sweep = frame[name].drop_nulls().unique().sort()
            sweep = sweep.drop_nans() if sweep.dtype.is_float() else sweep
            grid = rows.drop(name).join(sweep.to_frame(), how="cross", maintain_order="left_right")
            predicted = tree.predict_proba(grid)["class 1"] if tree.classes else tree.predict(grid)
            assert (direction * np.diff(predicted.to_numpy().reshape(100, -1))).min() >= 0


def test_monotone_is_as_accurate_as_scikit_learns():
    train, test = friedman(5000, 5), friedman(5000, 5, seed=1)
    peer = DecisionTreeRegressor(max_depth=8, min_samples_leaf=10, monotonic_cst=[0, 0, 0, 1, 1])
    expected = peer.fit(train.drop("y"), train["y"]).score(test.drop("y"), test["y"])
    tree = textbook(train, max_depth=8, min_samples_leaf=10, monotone={"x3": 1, "x4": 1})
    assert tree.score(test) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("missing_value", [-5.0, 5.0])
def test_missing_values_of_a_monotone_column_are_free(missing_value):
    frame = pl.DataFrame({"x": [1, 2, None, None], "y": [0.0, 0.0, missing_value, missing_value]})
    assert textbook(frame, monotone={"x": 1}).predict(frame).equals(frame["y"])


@pytest.mark.parametrize("prune", [None, "cv", "1se", "pessimistic"])
@pytest.mark.parametrize("column", ["tied", "flag", "grade"])
def test_first_split_survives_the_fits_pruning(column, prune):
    frame = messy(0, 200).with_columns(y=np.random.default_rng(0).normal(size=200))
    nodes = ft.fit(frame, "y", first_split=column, prune=prune, min_samples_leaf=3).nodes
    gain = nodes["error"][0] - nodes["error"][1] - nodes["error"][nodes["right"][0]]
    assert nodes["feature"][0] == column
    assert gain == pytest.approx(best_gains(frame, [column], "squared_error", 3)[1][column])


@pytest.mark.parametrize(("rows", "leaf"), [(30, "constant"), (60, "linear")])
def test_the_automatic_leaf_size_leaves_room_for_a_first_split(rows, leaf):
    for seed in range(8):
        frame = pl.DataFrame(np.random.default_rng(seed).random((rows, 3)), ["a", "x", "y"])
        assert ft.fit(frame, "y", first_split="a", leaf=leaf).nodes["feature"][0] == "a"


def test_noise_below_a_first_split_is_pruned():
    for seed in range(5):
        frame = messy(seed, 600).with_columns(y=np.random.default_rng(seed + 9).normal(size=600))
        tree = ft.fit(frame, "y", first_split="flag", prune="1se", min_samples_leaf=5)
        assert tree.n_leaves == tree.pruning_path["leaves"][-1] == 2
    assert tree.prune(leaves=1).n_leaves == 1


def test_first_split_is_made_though_it_gains_nothing():
    xor = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0.0, 1.0, 1.0, 0.0]})
    assert textbook(xor).n_leaves == 1
    assert textbook(xor, first_split="b", min_gain=0.1).score(xor) == 1


def test_poisson_rates_with_exposure():
    claims = np.array([0, 0, 1, 0, 6, 2])
    years = np.array([1, 2, 0.5, 0.5, 3, 1])
    frame = pl.DataFrame({"x": range(6), "y": claims / years, "years": years})
    tree = textbook(frame, criterion="poisson", weight="years")
    assert leaves_of(tree)["value"].min() > 0
    assert tree.predict(frame).to_numpy() @ years == pytest.approx(claims.sum())
