"""Edits that keep the branches below, and edits that bring in a column."""

import polars as pl
import pyarrow as pa
import pytest
from tables import ROOT, messy, textbook

import frametree as ft

CUSTOMERS = ROOT / "examples/customers.csv"
SPLITS = "depth", "feature", "threshold", "levels", "missing_left"


def reloaded(tree):
    return ft.Tree.from_arrow(tree.to_arrow())


@pytest.mark.parametrize("node", [0, 1])
@pytest.mark.parametrize(
    "options", [{}, {"missing": "surrogate"}, {"leaf": "linear", "regressors": ["smooth"]}]
)
def test_keep_changes_one_split_and_refits_those_below(node, options):
    frame = messy(0, 300)
    tree = textbook(frame, max_depth=3, min_samples_leaf=10, **options)
    moved = tree.split(frame, node, "nan", at=0.2, keep=True)
    before, after = (own.nodes.select(SPLITS).rows() for own in (tree, moved))
    assert after.pop(node)[1:3] == ("nan", 0.2)
    assert after == before[:node] + before[node + 1 :]
    assert moved.nodes["rows"].to_list() == [len(moved.rows(frame, n)) for n in moved.nodes["node"]]
    assert moved == moved.refit(frame) == reloaded(moved)


def test_keep_at_a_leaf_is_a_plain_split():
    tree = textbook(frame := messy(0, 100), max_depth=1)
    assert tree.split(frame, 1, "tied", keep=True) == tree.split(frame, 1, "tied")


@pytest.mark.parametrize("column", ["tied", "nan", "level", "flag", "grade", "day"])
@pytest.mark.parametrize("target", ["number", 3])
def test_a_new_column_splits_as_if_the_fit_had_had_it(column, target):
    frame = messy(0, 200, target)
    narrow = textbook(frame, max_depth=1, features=["smooth"])
    wide = textbook(frame, max_depth=1, features=["smooth", column], first_split="smooth")
    for edit in (
        lambda tree: tree.split(frame, 1, column),
        lambda tree: tree.grow(frame, 1, features=[column]),
        lambda tree: tree.grow(frame, 1, first_split=column),
    ):
        edited = reloaded(edit(narrow))
        assert edited.nodes.equals(edit(wide).nodes)
        assert (edited.features, edited.nodes["feature"][1]) == (["smooth", column], column)


@pytest.mark.parametrize("column", ["monthly_fee", "signed_up", "region", "month(signed_up)"])
@pytest.mark.parametrize("route", ["path", "polars", "pandas", "stream"])
def test_a_new_column_of_text_is_read_as_in_a_fit(column, route):
    text = pl.read_csv(CUSTOMERS, infer_schema=False)
    text = text.with_columns(
        region=pl.when(pl.int_range(1000) % 9 == 0)
        .then(pl.col("region").str.to_uppercase())
        .otherwise("region")
    )
    table = text.to_arrow()
    stream = pa.RecordBatchReader.from_batches(table.schema, table.to_batches())
    data = {"path": CUSTOMERS, "polars": text, "pandas": text.to_pandas(), "stream": stream}[route]
    source = column.removeprefix("month(").removesuffix(")")
    edited = reloaded(textbook(text, "churned", features=["contract"]).split(data, 0, column))
    fitted = CUSTOMERS if route == "path" else text
    wide = textbook(fitted, "churned", features=["contract", source]).split(fitted, 0, column)
    assert edited.nodes.equals(wide.nodes)
    assert edited.apply(text).equals(wide.apply(text))
    assert edited.to_sql() == wide.to_sql()
    assert edited.apply(text.row(0, named=True)) == wide.apply(text)[0]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("y", "cannot be a feature"),
        ("w", "cannot be a feature"),
        ("levels", "no column 'levels'. Did you mean 'level'"),
        ("nested", "which a tree cannot use"),
        ("month(tied)", "no feature 'month"),
    ],
)
def test_a_column_that_cannot_be_a_feature_is_refused(column, message):
    frame = messy(0, 60, weighted=True).with_columns(nested=pl.concat_list("smooth"))
    tree = textbook(frame, features=["smooth"], weight="w", max_depth=1)
    with pytest.raises(ft.FrametreeError, match=message):
        tree.split(frame, 0, column)
    with pytest.raises(ft.FrametreeError, match=message):
        tree.grow(frame, 0, features=[column])
