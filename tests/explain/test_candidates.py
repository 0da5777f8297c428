"""The gains of `split_candidates` are the same, to the last bit, on every call."""

import numpy as np
import polars as pl
import pytest

import frametree as ft


def table(n_rows):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "tied": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(0, 100, n_rows) / 7),
            "distinct": rng.normal(size=n_rows),
            "few_levels": rng.choice(list("abcdefghi"), n_rows),
            "many_levels": rng.choice(list("abcdefghijklmnopqrst"), n_rows),
            "amount": rng.exponential(size=n_rows),
            "label": rng.choice(list("abcdefg"), n_rows),
            "weight": rng.random(n_rows),
        }
    )


def assert_repeatable(frame, target, column, n_calls, **options):
    first, *later = (
        ft.split_candidates(frame, target, column, weight="weight", **options).collect()
        for _ in range(n_calls)
    )
    assert not first.is_empty()
    assert all(splits.equals(first) for splits in later)


@pytest.mark.parametrize("column", ["tied", "distinct", "few_levels", "many_levels"])
@pytest.mark.parametrize(
    ("target", "criterion"),
    [("amount", "squared_error"), ("amount", "poisson"), ("label", "gini"), ("label", "entropy")],
)
def test_every_call_gives_the_same_gains(target, criterion, column):
    assert_repeatable(table(2000), target, column, n_calls=5, criterion=criterion)


def test_the_gains_repeat_when_the_cuts_fill_several_batches():
    assert_repeatable(table(500_000), "label", "distinct", n_calls=3)
