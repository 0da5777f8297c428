"""No tree is affected by another, or by the state of the process that it is in."""

import datetime
import decimal
import io
import multiprocessing
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from engines import run_select
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import ROOT, as_levels, messy, penguins, python, textbook

import frametree as ft

STEPS = pl.Series(range(12))
START = datetime.datetime(2024, 1, 1)
HOURS = pl.Series([START + datetime.timedelta(hours=hour) for hour in range(12)])
DAYS = pl.Series([START + datetime.timedelta(days=day) for day in range(12)])
# For each kind: a column to fit on, and columns of the same values to predict from.
KINDS = {
    "date": (DAYS.dt.date(), [DAYS, DAYS + datetime.timedelta(hours=23)]),
    "datetime": (HOURS, [HOURS.dt.cast_time_unit("ns")]),
    "zoned": (HOURS.dt.replace_time_zone("UTC"), []),
    "time": (HOURS.dt.time(), []),
    "duration": (HOURS - START, []),
    "integer": (STEPS, [STEPS.cast(pl.Float32), STEPS.cast(pl.Decimal(10, 2))]),
    "wide": (STEPS + 2**60, []),
    "text": (as_levels(STEPS), [as_levels(STEPS).cast(pl.Categorical)]),
    "decimal text": ((STEPS / 1).cast(str), [STEPS]),
    "number levels": (pd.Categorical(range(12)), [STEPS, STEPS / 1, STEPS.cast(pl.Decimal(9, 2))]),
    "boolean": (STEPS > 5, [(STEPS > 5).cast(str).cast(pl.Categorical)]),
}


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.sampled_from(list(KINDS)), min_size=3, unique=True), st.randoms())
def test_unrelated_trees_on_the_same_names_take_turns(kinds, random):
    calls = []
    for kind in kinds:
        column, others = KINDS[kind]
        y = [0.0] * 6 + [1.0] * 6 if kind == "boolean" else random.sample(range(100), 12)
        library = pl if isinstance(column, pl.Series) else pd
        tree = textbook(library.DataFrame({"x": column, "y": y}), task="regression")
        for values in [column] * (library is pl) + others:
            calls += [(tree, values.to_frame("x"), y, way) for way in ("predict", "expr", "sql")]
    random.shuffle(calls)
    for tree, frame, y, way in calls:
        if way == "sql":
            assert run_select(tree, frame, "duckdb", "prediction") == {"prediction": y}
        else:
            found = tree.predict(frame) if way == "predict" else frame.select(tree.expr())[:, 0]
            assert found.to_list() == y


def test_a_date_tree_does_not_round_another_trees_times():
    code = """
import datetime as dt, polars as pl, frametree as ft
t = pl.datetime_range(dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 23, 54), "6m", eager=True)
frame = pl.DataFrame({"t": t, "y": 100.0 * (t.dt.hour() >= 12)})
by_time = ft.fit(frame, "y")
days = pl.DataFrame({"t": [dt.date(2024, 1, 1), dt.date(2024, 1, 2)], "y": [0.0, 1.0]})
ft.fit(days, "y", prune=None).predict(frame)
print(by_time.score(frame))
"""
    assert python(code).stdout == "1.0\n"


def test_settings_of_other_libraries_change_nothing(tmp_path):
    def results():
        wide = pl.int_range(60).shuffle(0) + 2**60
        frame = messy(0, 60).with_columns(wide=wide, exact=pl.col("smooth").cast(pl.Decimal(9, 4)))
        ft.fit(frame.lazy(), "y", prune=None).save(tmp_path / "tree.parquet")
        tree = ft.load(tmp_path / "tree.parquet")
        predicted = tree.predict(frame).to_list(), frame.select(tree.expr()).rows()
        return str(tree), predicted, tree.to_sql("sqlite"), tree.to_sql("postgres")

    expected = results()
    with (
        decimal.localcontext(prec=2, traps=[decimal.FloatOperation, decimal.Inexact]),
        pl.Config(float_precision=1, decimal_separator=",", trim_decimal_zeros=False),
        np.printoptions(precision=1, legacy="1.13"),
    ):
        assert results() == expected


def test_pandas_periods_in_arrow_are_read_alike_in_a_new_process(tmp_path):
    frame = pd.DataFrame({"x": pd.period_range("2024-01", periods=2, freq="M"), "y": [0.0, 1.0]})
    frame.to_feather(tmp_path / "table.arrow")
    code = f"""
import frametree as ft, pyarrow.feather
print(ft.fit(pyarrow.feather.read_table({str(tmp_path / "table.arrow")!r}), "y", prune=None))
"""
    assert python(code).stdout == f"{textbook(frame)}\n"


FORKED = """
import multiprocessing, time, pandas as pd, polars as pl, frametree as ft
from frametree.sklearn import CARTRegressor
frame = pd.DataFrame({{"x": range(40), "y": [0.0] * 20 + [1.0] * 20}})
model, argument = {model!r}, None

def job(tree):
    return {child}

{parent}
time.sleep(0.3)  # a thread of polars is known by its name, which it takes only once it has run
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        print(pool.apply_async(job, [argument]).get(100))
    except ft.FrametreeError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, workers are not forked")
@pytest.mark.parametrize(
    ("parent", "child", "printed"),
    [
        ("held = ft.load(model)", "held.predict(frame)", "spawn"),
        ("argument = ft.load(model)", "tree.predict(frame)", "spawn"),
        ("ft.fit(frame, 'y')", "CARTRegressor().fit(frame[['x']].to_numpy(), frame.y)", "spawn"),
        ("pl.DataFrame(frame).sort('y')", "ft.fit(frame, 'y')", "spawn"),
        ("pl.read_parquet_schema(model)", "ft.load(model).predict(frame)", "spawn"),
        ("", "ft.fit(frame, 'y').n_leaves, ft.load(model).task", "(2, 'regression')"),
    ],
)
def test_a_forked_child_works_or_says_why_not(parent, child, printed):
    model = str(ROOT / "tests" / "saved" / "v1" / "regression.parquet")
    assert printed in python(FORKED.format(model=model, parent=parent, child=child)).stdout


@pytest.mark.slow
def test_the_documented_recipe_for_workers(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "using.md").read_text("utf-8")
    recipe = page[page.index("# workers.py") :].partition("```")[0]
    monkeypatch.chdir(tmp_path)
    tree = ft.fit(penguins(), "species")
    tree.save("species.parquet")
    Path("workers.py").write_text(recipe)
    Path("examples").symlink_to(ROOT / "examples")
    done = python("import runpy; runpy.run_path('workers.py', run_name='__main__')")
    assert done.stdout == f"{dict(sorted(tree.predict(penguins()).value_counts().rows()))}\n"


@pytest.mark.slow
def test_a_tree_travels_to_a_spawned_worker():
    tree = ft.fit(penguins(), "species")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(tree.score, [penguins()]) == tree.score(penguins())


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_tree_prints_on_any_stdout(encoding, monkeypatch):
    tree = textbook(pl.DataFrame({"价": [1, 2], "é": ["中", "b"]}), "é")
    monkeypatch.setattr(sys, "stdout", stdout := io.TextIOWrapper(io.BytesIO(), encoding))
    print(tree, repr(tree), tree.to_text(), tree.describe(), flush=True)
    line = rb"`- [2] \u4ef7 is 2: 1 row, 0.0% \u4e2d (50.0% of rows, lift 0.00) -> b"
    assert stdout.buffer.getvalue().count(line) == 2
    assert "└─ [2] 价" in tree.to_text()
