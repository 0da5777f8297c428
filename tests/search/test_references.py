"""Published trees: rpart's, and those of Harrington's Machine Learning in Action, chapter 9."""

import json

import numpy as np
import polars as pl
import pytest
from tables import book_table, leaves_of, reference, textbook

TABLES = ["penguins", "kyphosis", "stagec", "credit_data", "car90", "concrete", "ames", "diamonds"]
CONSTANT = ["ex00", "ex0", "ex2_10000_4", "ex2_1_4", "bike_regression", "sine_regression"]
LINEAR = ["exp2_model", "bike_model", "bike_ols", "sine_model"]


def book_case(name):
    case = json.loads(reference("book/expected.json").read_text())["cases"][name]
    options = {"min_gain": case["tolS"], "min_samples_leaf": case["tolN"], "leaf": case["leaf"]}
    return case, textbook(book_table(case["file"]), **options)


@pytest.mark.parametrize("name", TABLES)
def test_rpart_depth_4(name):
    expected = json.loads(reference("tables/rpart_depth4.json").read_text())["tables"][name]
    target = json.loads(reference("tables/tables.json").read_text())[name]["target"]
    frame = pl.read_parquet(reference(f"tables/{name}.parquet")).drop("fold").drop_nulls()
    tree = textbook(frame, target, max_depth=4, min_samples_split=20, min_samples_leaf=7)
    assert sorted(leaves_of(tree)["rows"]) == expected["leaf_sizes"]
    assert leaves_of(tree)["error"].sum() == pytest.approx(expected["impurity_total"], rel=1e-11)
    root = tree.nodes.row(0, named=True)
    assert root["feature"] == expected["root"]["column"]
    assert root["threshold"] == expected["root"].get("threshold")


@pytest.mark.parametrize("name", CONSTANT + LINEAR)
def test_book_tree(name):
    case, tree = book_case(name)
    leaves = leaves_of(tree)
    cuts = tree.nodes["threshold"].drop_nulls()
    np.testing.assert_allclose(cuts, [split["midpoint"] for split in case["splits"]], rtol=1e-12)
    assert leaves["rows"].to_list() == [leaf["rows"] for leaf in case["leaves"]]
    assert leaves["error"].sum() == pytest.approx(case["train_sse"])
    for ours, theirs in zip(leaves.to_dicts(), case["leaves"], strict=True):
        if name in CONSTANT:
            assert ours["value"] == pytest.approx(theirs["value"])
        else:
            assert ours["intercept"] == pytest.approx(theirs["intercept"])
            assert [term["value"] for term in ours["coefficients"]] == pytest.approx(
                theirs["slopes"]
            )


@pytest.mark.parametrize(
    ("name", "correlation"),
    [("bike_regression", 0.9641), ("bike_model", 0.9760), ("bike_ols", 0.9435)],
)
def test_bike_correlations(name, correlation):
    case, tree = book_case(name)
    test = book_table(case["test_file"])
    assert round(np.corrcoef(tree.predict(test), test["y"])[0, 1], 4) == correlation


def test_ex2_pruned_against_its_test_file():
    tree = book_case("ex2_1_4")[1]
    test = book_table("ex2test.txt")
    pruned = tree.prune(validation=test)
    assert (tree.n_leaves, pruned.n_leaves) == (42, 2)
    assert ((pruned.predict(test) - test["y"]) ** 2).sum() == pytest.approx(70_698.95, abs=0.01)
