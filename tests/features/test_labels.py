"""Levels and classes of one type at fit, and of another at prediction."""

import os
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import psycopg
import pytest
from engines import DIALECTS, run_sql
from tables import textbook

import frametree as ft

Y = [5.0, 0.0, 0.0]


def categorical(values, dtype=None):
    return pd.Series(values, dtype=dtype).astype("category")


# Each holds the values 1, 0 and 0, in its own way.
SPELLINGS = {
    "text": pd.Series(["1", "0", "0"]),
    "float text": pd.Series(["1.0", "0.0", "0.0"]),
    "Python's words": pd.Series(["True", "False", "False"]),
    "polars' words": pd.Series(["true", "false", "false"]),
    "Booleans": pd.Series([True, False, False]),
    "integers": pd.Series([1, 0, 0]),
    "floats": pd.Series([1.0, -0.0, -0.0]),
    "Float32": pd.Series([1, 0, 0], dtype="float32"),
    "decimals": pd.Series([Decimal("1.00"), Decimal("0.00"), Decimal("0.00")]),
}
NUMBERS = ["integers", "floats", "Float32", "decimals"]
TEXTS = list(SPELLINGS)[:4]


@pytest.mark.parametrize("role", ["feature", "target"])
@pytest.mark.parametrize("fitted", SPELLINGS)
def test_every_pair_of_types_gives_the_training_answer_or_an_error(fitted, role):
    frame = pd.DataFrame({"c": categorical(SPELLINGS[fitted]), "y": Y})
    tree = textbook(frame, "y" if role == "feature" else "c")
    for name, values in SPELLINGS.items():
        if fitted in TEXTS and name in TEXTS:  # other text is simply another level
            continue
        for new in (frame.assign(c=values), frame.assign(c=categorical(values))):
            try:
                assert tree.score(new) == 1, name
            except ft.FrametreeError as error:
                assert "'c'" in str(error)  # noqa: PT017
                assert not (fitted in NUMBERS and name in NUMBERS), name


def test_a_categorical_of_numbers_matches_text_that_spells_them_plainly():
    tree = textbook(pd.DataFrame({"c": ["1", "2", "3+"], "y": Y}))
    assert tree.predict(pd.DataFrame({"c": categorical([1, 2])})).to_list() == [5, 0]


TENTHS = [0.1, 0.2, 0.3]
CASES = {
    "decimal": ([1, 2, 3], None, pl.Series([1, 2, 3], dtype=pl.Decimal(10, 2))),
    "large": ([10**17, 2 * 10**17, 3 * 10**17], None, pl.Series([1e17, 2e17, 3e17])),
    "large floats": ([1e17, 2e17, 3e17], None, pl.Series([10**17, 2 * 10**17, 3 * 10**17])),
    "Float32": (TENTHS, "float32", pl.Series(TENTHS, dtype=pl.Float32)),
    "widened": (TENTHS, "float32", pl.Series(TENTHS, dtype=pl.Float32).cast(pl.Float64)),
    "narrowed": (TENTHS, None, pl.Series(TENTHS, dtype=pl.Float32)),
    "as printed": (TENTHS, "float32", pl.Series(TENTHS)),
    "tiny": ([1e-7, 2e-7, 3e-7], None, pl.Series([Decimal(f"0.000000{d}0") for d in "123"])),
    "neighbours": ([2**53 + 1, 2**53, 2**53 + 2], None, pl.Series([2**53 + 1, 2**53, 2**53 + 2])),
}


@pytest.mark.parametrize("route", ["predict", "expr", *DIALECTS])
@pytest.mark.parametrize("name", CASES)
def test_numbers_as_levels_match_by_value(name, route):
    levels, dtype, new = CASES[name]
    tree = textbook(pd.DataFrame({"c": categorical(levels, dtype), "y": Y}))
    frame = new.to_frame("c")
    if route in DIALECTS:
        assert run_sql(tree, frame, route) == Y
    else:
        found = tree.predict(frame) if route == "predict" else frame.select(tree.expr())[:, 0]
        assert found.to_list() == Y


@pytest.mark.parametrize(
    ("levels", "new"),
    [
        ([10**17 + 1, 10**17 + 2, 10**17 + 3], pl.Series([1e17])),
        ([2**24 + 1, 2**24 + 3, 2**24 + 5], pl.Series([2**24], dtype=pl.Float32)),
        ([1, 2, 3], pl.Series(["one"], dtype=pl.Categorical)),
        ([True, False, False], pl.Series(["yes"], dtype=pl.Categorical)),
    ],
)
def test_values_that_cannot_name_a_level_are_refused(levels, new):
    tree = textbook(pd.DataFrame({"c": categorical(levels), "y": Y}))
    with pytest.raises(ft.FrametreeError, match="Column 'c' is"):
        tree.predict(new.to_frame("c"))
    with pytest.raises(pl.exceptions.PolarsError):
        new.to_frame("c").select(tree.expr())


def on_postgres(query):
    if not (address := os.environ.get("FRAMETREE_TEST_POSTGRES")):
        pytest.skip("FRAMETREE_TEST_POSTGRES names no server")
    with psycopg.connect(address) as connection:
        return [value for (value,) in connection.execute(query)]


@pytest.mark.parametrize("width", [0, 5])
def test_postgres_char_levels_as_fetched_or_as_loaded(width):
    tree = textbook(pl.DataFrame({"c": [level.ljust(width) for level in "abb"], "y": Y}))
    table = "(VALUES ('a'::char(5)), ('b'), (NULL)) t(c)"
    assert on_postgres(f"SELECT {tree.to_sql('postgres')} FROM {table}") == Y


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_intervals_of_years_as_regressors(dialect):
    table = "(VALUES {}) t(x, y)".format(
        ", ".join(f"(INTERVAL '{months} months', {months}.0e0)" for months in range(-70, 500, 35))
    )
    rows = duckdb.sql(f"FROM {table}").to_arrow_table()
    query = f"SELECT {textbook(rows, leaf='linear').to_sql(dialect)} FROM {table}"
    found = on_postgres(query) if dialect == "postgres" else duckdb.sql(query).pl()[:, 0]
    np.testing.assert_allclose(found, rows["y"], atol=1e-9)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_columns_named_true_and_false(dialect):
    frame = pl.DataFrame({"x": [1, None, 3], "b": [True, False, False], "y": [True, True, False]})
    for feature, target in (("x", "y"), ("b", "b2")):
        rows = frame.with_columns(true=0, false=1, b2="b")
        tree = textbook(rows, target, features=feature)
        assert run_sql(tree, rows, dialect) == rows[target].to_list()
