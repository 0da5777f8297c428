"""Bad input gets a FrametreeError that names the cause."""

import datetime
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from tables import as_levels, textbook

import frametree as ft
from frametree.runtime.errors import require

TABLE = pl.DataFrame({"x": [1, 2, 3, 4], "c": [*"aabc"], "y": [0.0, 0.0, 1.0, 1.0]})


def changed(**columns):
    return TABLE.with_columns(
        **{name: pl.Series(values, strict=False) for name, values in columns.items()}
    )


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TABLE.clear(), {}, "no rows"),
        (TABLE.clear().lazy(), {}, "no rows"),
        (changed(y=[None] * 4), {}, "4 have a missing target"),
        (TABLE.select("y"), {}, "no usable feature"),
        (TABLE.select("y", z=pl.lit([1])), {}, "no usable feature.*'z'"),
        (TABLE, {"target": "yy"}, "no column 'yy'. Did you mean 'y'"),
        (TABLE, {"target": ["y"]}, "one column's name"),
        (TABLE, {"exclude": ["q"]}, "no column 'q'.*'x', 'c', 'y'"),
        (TABLE, {"features": pl.col("x") + 1}, "not an expression"),
        (changed(z=[[1]] * 4), {"features": ["z"]}, "'z' is List"),
        (pd.DataFrame([[1, 2, 3]], columns=[*"xxy"]), {}, "duplicate columns named 'x'"),
        (pa.table([[1], [2], [3]], [*"xxy"]), {}, "duplicate columns named 'x'"),
        (pd.DataFrame({"x": [1, object()], "y": [0.0, 1.0]}), {}, "'x' cannot be read"),
        (np.zeros((2, 2)), {}, "Cannot read a ndarray"),
        ("nowhere/*.parquet", {}, "No file found"),
        ({"x": [1], "y": [1, 2]}, {}, "lists of one length"),
        (TABLE.lazy().with_columns(pl.col("c").cast(int)), {}, "Cannot read the data"),
        (changed(y=[0, 1, 2, np.inf]), {}, "'y' holds an infinite value"),
        (changed(y=[0, 1, 2, 1e200]), {}, "'y' has values of size 1e.200"),
        (changed(y=[datetime.date(2024, 1, 1)] * 4), {}, "'y' is Date"),
        (TABLE, {"target": "c", "task": "regression"}, "'c' is String"),
        (pl.DataFrame({"x": 1, "y": as_levels(range(10**6))}), {}, "more than 5,000 classes"),
        (changed(w=[1, 1, -1, 1]), {"weight": "w"}, "'w' holds -1"),
        (changed(w=[1, 1, None, 1]), {"weight": "w"}, "'w' holds a null"),
        (changed(w=[1, 1, np.inf, 1]), {"weight": "w"}, "'w' holds inf"),
        (changed(w=[0] * 4), {"weight": "w"}, "4 have weight 0"),
        (TABLE, {"weight": "c"}, "'c' is String"),
        (TABLE, {"weight": "y"}, "cannot also give"),
        (TABLE, {"max_dept": 2}, "no option 'max_dept'. Did you mean 'max_depth'"),
        (TABLE, {"max_depth": -1}, "max_depth must be"),
        (TABLE, {"min_samples_leaf": 1.5}, "min_samples_leaf.* must be a whole number"),
        (TABLE, {"min_gain": np.nan}, "min_gain must be"),
        (TABLE, {"prune": True}, "prune must be one of"),
        (TABLE, {"category_guard": "no"}, "True or False"),
        (TABLE, {"shrinkage": "lots"}, "shrinkage"),
        (TABLE, {"memory_limit": "plenty"}, "memory_limit must be"),
        (TABLE, {"client": "tcp://x"}, "client must be a dask"),
        (TABLE, {"folds": 1}, "folds must be"),
        (changed(f=[1] * 4), {"folds": "f"}, "'f' has 1 distinct"),
        (changed(f=[1, 2, 1, None]), {"folds": "f"}, "'f' has missing values"),
        (TABLE, {"criterion": "gini"}, "is for classification"),
        (TABLE, {"target": "c", "criterion": "poisson"}, "is for regression"),
        (changed(y=[-1.0, 0, 0, 1]), {"criterion": "poisson"}, "negative value -1"),
        (TABLE, {"target": "c", "leaf": "linear"}, 'leaf="linear" is for regression'),
        (TABLE, {"leaf": "linear", "regressors": "c"}, "'c' holds categories"),
        (TABLE, {"leaf": "linear", "criterion": "poisson"}, "cannot use criterion"),
        (TABLE, {"leaf": "linear", "monotone": {"x": 1}}, "cannot be combined"),
        (TABLE, {"regressors": "x"}, 'need leaf="linear"'),
        (TABLE, {"class_weight": "balanced"}, "class_weight= is for classification"),
        (TABLE, {"target": "c", "class_weight": {"z": 2}}, "names 'z', but the classes"),
        (TABLE, {"target": "c", "class_weight": {"a": 0}}, "no weight"),
        (TABLE, {"target": "c", "costs": {"a": 2}}, "costs must be"),
        (TABLE, {"target": "c", "costs": {("a", "a"): 2}}, "rightly predicting"),
        (TABLE, {"target": "c", "costs": {("a", "b"): 0, ("a", "c"): 0}}, "'a' free"),
        (TABLE, {"monotone": {"x": 2}}, "1 or -1"),
        (TABLE, {"monotone": {"c": 1}}, "no order"),
        (TABLE, {"target": "c", "monotone": {"x": 1}}, "two classes"),
        (TABLE, {"first_split": "y"}, "not among the features"),
        (changed(x=[1] * 4), {"first_split": "x"}, "cannot split the root"),
    ],
    ids=lambda value: value if isinstance(value, str) and "/" not in value else "",
)
def test_fit(data, options, message):
    with pytest.raises(ft.FrametreeError, match=message):
        ft.fit(data, **{"target": "y"} | options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: tree.predict(TABLE.drop("x")), "no column 'x'.*'c', 'y'"),
        (lambda tree: tree.predict(TABLE.drop("x").to_pandas()), "no column 'x'.*'c', 'y'"),
        (lambda tree: tree.predict(TABLE.drop("x").lazy()), "no column 'x'"),
        (lambda tree: tree.predict(changed(x=[*"12c4"])), "'x'.*row 3 holds 'c'.*numbers"),
        (lambda tree: tree.predict(changed(x=[*"12c4"]).lazy()), "'x' is String"),
        (lambda tree: tree.predict(TABLE.cast({"x": pl.Date})), "'x' is Date"),
        (lambda tree: tree.predict_proba(TABLE), "regression tree"),
        (lambda tree: tree.expr("proba"), "regression tree"),
        (lambda tree: tree.expr("value"), "output must be"),
        (lambda tree: tree.score(TABLE.drop("y")), "no column 'y'"),
        (lambda tree: tree.score(TABLE.clear()), "no rows"),
        (lambda tree: tree.where(3), "nodes are 0 to 2"),
        (lambda tree: tree.prune(), "exactly one"),
        (lambda tree: tree.prune(alpha=1, leaves=2), "exactly one"),
        (lambda tree: tree.prune(confidence=0.9), "confidence must be"),
        (lambda tree: tree.grow(TABLE, 0, max_dept=1), "Did you mean 'max_depth'"),
        (lambda tree: tree.grow(TABLE, 0, weight="x"), "belongs to the whole tree"),
        (lambda tree: ft.split_candidates(TABLE, "y", "x", wieght="x"), "Did you mean 'weight'"),
        (lambda tree: tree.plot("fit"), "Pass data="),
        (lambda tree: tree.plot("fit", TABLE.clear()), "no rows"),
        (lambda tree: tree.save(None), "saved to a path"),
        (lambda tree: tree.save("nowhere/tree.parquet"), "Cannot write"),
        (lambda tree: TABLE.cart.predict("tree.parquet"), "Expected a Tree"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_tree(call, message):
    with pytest.raises(ft.FrametreeError, match=message):
        call(textbook(TABLE.drop("c")))


@pytest.mark.parametrize("fit", [partial(ft.fit, TABLE), TABLE.cart.fit], ids=["fit", "accessor"])
def test_a_call_that_does_not_fit_the_signature(fit):
    with pytest.raises(ft.FrametreeError, match=r"no option 'max_dept'\. Did you mean 'max_depth'"):
        fit("y", max_dept=2)
    with pytest.raises(ft.FrametreeError, match="missing a required argument: 'target'"):
        fit()
    with pytest.raises(ft.FrametreeError, match="too many positional arguments"):
        fit("y", ["x"])


def test_an_unconvertible_column_matters_only_if_used():
    frame = TABLE.to_pandas().assign(mixed=[1, object(), 2.5, None])
    assert textbook(frame, exclude="mixed").score(frame) == 1


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(ImportError, match=r"pip install ..\[plot\]"):
        require("no_such_library.pyplot", "plot")
