"""For mypy, and never run. Under --strict, an ignore that is not needed is an error."""

from pathlib import Path
from typing import Any, assert_type

import pandas as pd
import polars as pl

import frametree as ft
from frametree.sklearn import CARTClassifier


def answers(tree: ft.Tree, polars: pl.DataFrame, pandas: pd.DataFrame) -> None:
    assert_type(tree.predict(polars), pl.Series)
    assert_type(tree.apply(pandas), pd.Series[Any])
    assert_type(tree.explain(data=polars.lazy()), pl.LazyFrame)
    assert_type(tree.predict([Path("a.csv")]), pl.LazyFrame)
    assert_type(tree.predict("s3://a/b", storage_options={}), pl.LazyFrame)
    assert_type(tree.predict_proba(pandas), pd.DataFrame)
    assert_type(tree.shap(polars, label="yes"), pl.DataFrame)
    assert_type(tree.rows("a.csv", 2), pl.LazyFrame)
    assert_type(tree.score("s3://a/b", "auc", storage_options={}), float)
    assert_type(tree.grow(polars, 2, max_depth=3, criterion="gini"), ft.Tree)
    assert_type(tree.grow(polars, 2, **tree.options), ft.Tree)
    assert_type(ft.fit(pandas, "y", max_depth=3), ft.Tree)


def mistakes(tree: ft.Tree, table: pl.DataFrame) -> None:
    ft.fit(table, "y", criterion="mse")  # type: ignore[arg-type]
    ft.fit(table, "y", max_dept=3)  # type: ignore[call-arg]
    CARTClassifier(max_dept=3)  # type: ignore[call-arg]
    tree.to_sql("oracle")  # type: ignore[arg-type]
    tree.grow(table, 2, max_depth="3")  # type: ignore[arg-type]
    tree.grow(table, 2, depth=3)  # type: ignore[arg-type]
    tree.rows(table)  # type: ignore[call-overload]
