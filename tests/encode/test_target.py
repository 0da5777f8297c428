"""Classes are numbered in the order of their labels, whatever their type."""

import datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from frametree.encode.target import encode_target


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series([False, True]),
        pl.Series([True]),
        pl.Series([0, 3, 200], dtype=pl.UInt8),
        pl.Series([-4, 0, 1]),
        pl.Series([1, 2**60, 2**60 + 1]),
        pl.Series([0.0, 2.0], dtype=pl.Float32),
        pl.Series([0.5, 2.0]),
        pl.Series([Decimal("0.1"), Decimal("2.0")]),
        pl.Series(["", "B", "a"]),
        pl.Series(["target z", "target m", "target a"], dtype=pl.Categorical).reverse(),
        pl.Series(["low", "high"], dtype=pl.Enum(["none", "low", "middle", "high"])),
        pl.Series([datetime.date(1960, 1, 1), datetime.date(2020, 1, 1)]),
    ],
)
def test_places_labels_and_totals(labels):
    rng = np.random.default_rng(0)
    indices, weight = rng.integers(0, len(labels), 100), rng.random(100)
    codes, profile = encode_target("y", labels.gather(indices), weight, "classification")
    assert codes.tolist() == indices.tolist()
    assert profile.labels.to_list() == labels.to_list()
    assert profile.labels.dtype == (pl.String if labels.dtype == pl.Categorical else labels.dtype)
    assert profile.rows.tolist() == np.bincount(indices).tolist()
    np.testing.assert_allclose(profile.weight, np.bincount(indices, weight))
