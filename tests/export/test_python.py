"""The generated module gives predict's answers, in a process with only the standard library."""

import ast
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from engines import run_module
from tables import messy

import frametree as ft
from frametree.model import storage


def assert_same_answers(tree, table):
    found, expected = run_module(tree, table), tree.predict(table).to_list()
    assert found["apply"] == tree.apply(table).to_list()
    assert found["predict"] == (expected if tree.classes else pytest.approx(expected, rel=1e-9))
    if tree.classes:
        rows = tree.predict_proba(table).rows()
        assert found["predict_proba"] == [dict(zip(tree.classes, r, strict=True)) for r in rows]


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("number", {"calendar": True}),
        (3, {"missing": "surrogate"}),
        ("number", {"leaf": "linear", "max_depth": 2}),
        ("number", {"leaf": "linear", "max_depth": 2, "extrapolate": True}),
        (2, {"max_depth": 0}),
    ],
)
def test_messy_tables(target, options):
    tree = ft.fit(messy(0, 200, target), "y", prune=None, category_guard=False, **options)
    assert_same_answers(tree, pl.concat([messy(0, 200, target), messy(1, 200, target)]))


SPRING = [datetime(2024, 3, 29) + timedelta(hours=5 * step) for step in range(40)]
COLUMNS = {
    "wide": pl.Series([2**62 + step for step in range(40)]),
    "decimal": pl.Series([Decimal(10**20 + step).scaleb(-20) for step in range(40)]),
    "float": pl.Series([np.nan, np.inf, -np.inf, -0.0, *np.arange(36) / 10], dtype=pl.Float32),
    "text": pl.Series(['"""', "'\n", "\\", "NA", " a", "a", "", "\x1b[0m"] * 5),
    "number levels": pl.Series(["1", "2", "30", "4"] * 10).cast(pl.Categorical),
    "flag": pl.Series([True, False] * 20),
    "date": pl.Series([date(1969, 12, 1) + timedelta(3 * step) for step in range(40)]),
    "zoned": pl.Series(SPRING).dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris"),
    "time": pl.Series([time(1, 2, 3, step) for step in range(40)]),
    "duration": pl.Series([timedelta(microseconds=step - 20) for step in range(40)]),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_each_kind_of_column(kind):
    name = f'{kind}")\nraise SystemExit #'
    y = np.random.default_rng(0).normal(size=41)
    table = pl.DataFrame({name: COLUMNS[kind].extend_constant(None, 1), "y": y})
    tree = ft.fit(table, "y", prune=None, calendar=True, category_guard=False)
    assert tree.n_leaves > 2
    assert_same_answers(tree, table)


def test_any_depth():
    table = pl.DataFrame({"x": np.arange(300), "y": np.arange(300) % 2 == 0})
    tree = ft.fit(table, "y", prune=None)
    assert tree.depth > 200
    assert_same_answers(tree, table)


def test_values_as_json_gives_them_and_wrong_ones():
    table = pl.DataFrame({"day": [date(2024, 1, d) for d in (1, 2, 3, 4)], "y": [*"aabb"]})
    exec(ft.fit(table, "y", prune=None).to_python(), module := {})
    days = ("2024-01-02", "2024-01-02T23:59:59", "2024-01-03")
    assert [module["predict"]({"day": day}) for day in days] == [*"aab"]
    for row in ({}, {"day": 3}, {"day": "soon"}, {"day": "2024-01-02T00:00Z"}):
        with pytest.raises(ValueError, match="'day'"):
            module["predict"](row)


def test_a_dict_of_single_values_gives_a_single_value():
    table = messy(0, 60, 3)
    tree = ft.fit(table, "y", prune=None, max_depth=3)
    for ask in (tree.predict, tree.apply, tree.explain):
        assert [ask(row) for row in table.to_dicts()] == ask(table).to_list()
    assert tree.predict_proba(table.row(0, named=True)) == tree.predict_proba(table).to_dicts()[0]
    numbers = ft.fit(pl.DataFrame({"x": [1, 2, None], "y": [0.0, 1, 2]}), "y", prune=None)
    values = (np.int64(1), np.float32(2), "2", None, pd.NA, np.nan)
    assert [numbers.predict({"x": x, "tags": ["a"]}) for x in values] == [0, 1, 1, 2, 2, 2]
    with pytest.raises(ft.FrametreeError, match="no column 'x'"):
        numbers.predict({"z": 1})
    with pytest.raises(ft.FrametreeError, match="regression tree"):
        numbers.predict_proba({"x": 1})


@pytest.mark.parametrize("field", ["dates", "label_type", "zone"])
def test_text_in_a_forged_header_does_not_become_code(field):
    table = pl.DataFrame({"day": COLUMNS["date"], "y": np.random.default_rng(0).normal(size=40)})
    model = storage.from_arrow(ft.fit(table, "y", prune=None, calendar=True).to_arrow())
    columns = tuple(replace(column, **{field: "forged()"}) for column in model.header.columns)
    source = ft.Tree(replace(model, header=replace(model.header, columns=columns))).to_python()
    names = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    assert "_moment" in names
    assert not any("forged" in name for name in names)
