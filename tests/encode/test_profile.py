"""A column's profile is exact, and is the same however its rows are ordered or cut."""

import functools

import numpy as np
import pytest

from frametree.encode.profile import add_counts, count_numbers
from frametree.features.keys import MISSING, float_keys

RNG = np.random.default_rng(0)
COLUMNS = {
    "few": RNG.integers(-3, 40, 20_000),
    "just exact": RNG.permutation(20_000) % 4096,
    "just binned": RNG.permutation(20_000) % 4097,
    "skewed": np.exp(RNG.normal(8, 3, 20_000)).astype(np.int64),
    "normal": RNG.normal(size=20_000),
    "offset": 1e9 + RNG.normal(size=20_000),
    "every size": RNG.normal(size=20_000) * 10.0 ** RNG.integers(-300, 300, 20_000),
    "mostly zero": np.where(RNG.random(20_000) < 0.7, 0, RNG.exponential(size=20_000)),
}


def profile(values, counts=None):
    is_float = values.dtype == float
    keys = float_keys(values) if is_float else values
    gaps = np.full(7, MISSING)
    counts = None if counts is None else np.append(counts, np.ones(7))
    return count_numbers(np.append(keys, gaps), is_float, counts)


@pytest.mark.parametrize("name", COLUMNS)
def test_the_rows_up_to_each_key_are_exact(name):
    values = COLUMNS[name]
    counts = profile(values)
    assert counts.is_exact == (len(np.unique(values)) <= 4096)
    assert counts.is_exact or 128 < len(counts.keys) <= 512
    at_most = np.searchsorted(np.sort(values), counts.numbers, "right")
    np.testing.assert_array_equal(counts.rows.cumsum(), at_most)


@pytest.mark.parametrize("n_parts", [2, 3, 40])
@pytest.mark.parametrize("name", COLUMNS)
def test_parts_add_up_to_the_whole(name, n_parts):
    values = COLUMNS[name]
    for ordered in (values, np.sort(values)):
        parts = functools.reduce(add_counts, map(profile, np.array_split(ordered, n_parts)))
        np.testing.assert_equal(parts, profile(values))


@pytest.mark.parametrize("name", ["few", "normal"])
def test_a_counted_row_is_so_many_rows(name):
    values = COLUMNS[name]
    counts = np.arange(len(values)) % 3 + 1
    np.testing.assert_equal(profile(values, counts), profile(np.repeat(values, counts)))
