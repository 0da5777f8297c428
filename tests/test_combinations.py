"""The table of what combines with what, against real fits and against its page."""

import itertools
import runpy

import numpy as np
import polars as pl
import pytest
from tables import ROOT

import frametree as ft

WRITER = runpy.run_path(str(ROOT / "docs" / "write_combinations.py"))
ROWS = {
    "Numbers": {"target": "amount"},
    '`criterion="absolute_error"`': {"target": "amount", "criterion": "absolute_error"},
    '`criterion="poisson"`': {"target": "amount", "criterion": "poisson"},
    "`exposure`": {"target": "amount", "exposure": "years"},
    "Two classes": {"target": "two"},
    "More classes": {"target": "three"},
    "`event`": {"target": "amount", "event": "two"},
    "`treatment`": {"target": "amount", "treatment": "arm"},
    "Surrogates": {"missing": "surrogate"},
    "`monotone`": {"monotone": {"x": 1}},
}
COLUMNS = {
    '`leaf="linear"`': {"target": "amount", "leaf": "linear"},
    '`leaf="scorecard"`': {"target": "amount", "leaf": "scorecard"},
    "`monotone`": {"target": "amount", "monotone": {"x": 1}},
    "`class_weight`, `costs`": {"target": "two", "class_weight": "balanced"},
    "Streaming and Dask": {"target": "amount", "memory_limit": 5000},
}


def trial(rows=300):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    return pl.DataFrame(
        {
            "x": x,
            "amount": np.exp(x + rng.normal(size=rows)),
            "years": rng.uniform(1, 2, rows),
            "two": x + rng.normal(size=rows) > 0,
            "three": rng.choice(["a", "b", "c"], rows),
            "arm": rng.random(rows) < 0.5,
        }
    )


def printed_answers():
    """Read the overview from the page itself, as a user would."""
    lines = [line for line in WRITER["PAGE"].read_text("utf-8").splitlines() if line[:1] == "|"]
    headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(headings, row, strict=True)) for row in rows[: len(ROWS)]}


def test_the_page_is_what_the_table_gives():
    assert WRITER["PAGE"].read_text("utf-8") == WRITER["page"]()


@pytest.mark.parametrize(("row", "column"), list(itertools.product(ROWS, COLUMNS)))
def test_a_fit_is_refused_just_where_the_page_says_no(row, column):
    options = COLUMNS[column] | ROWS[row] | {"features": "x", "max_depth": 1, "prune": None}
    if printed_answers()[row][column] == "no":
        with pytest.raises(ft.FrametreeError, match=r"cannot|is for|needs|takes"):
            ft.fit(trial(), **options)
    else:
        assert ft.fit(trial(), **options).inputs in ([], ["x"])
