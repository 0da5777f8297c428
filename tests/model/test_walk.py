"""The shortcut for deep trees on one column, and the lists of sides for levels."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import textbook

from frametree.features.keys import MISSING, UNSEEN
from frametree.model.shape import shape_from
from frametree.model.walk import TEST, make_router


@pytest.mark.parametrize("missing", ["none", "alike", "apart"])
def test_a_deep_tree_on_one_column_routes_as_its_table_says(missing):
    x = np.arange(600.0)
    y = x % 2
    if missing != "none":
        x[::50] = np.nan
        y[::50] = 9 if missing == "apart" else y[::50]
    tree = textbook(pl.DataFrame({"x": x, "y": y + 0.5}))
    nodes = tree.nodes.to_dicts()

    def leaf_of(value):
        node = nodes[0]
        while node["left"] is not None:
            is_left = node["missing_left"] if np.isnan(value) else value <= node["threshold"]
            node = nodes[node["left" if is_left else "right"]]
        return node["node"]

    assert tree.depth > 200
    new = np.append(np.arange(-2, 602, 0.25), [np.nan, np.inf, -np.inf])
    assert list(tree.apply(pl.DataFrame({"x": new}))) == [leaf_of(value) for value in new]


LEVELS = st.integers(0, 70) | st.sampled_from([400, 100_000, MISSING])


@given(st.sets(LEVELS, max_size=6), st.booleans(), st.booleans())
def test_levels_take_their_sides_however_sparse_they_are(listed, passes_left, missing_left):
    tests = np.zeros(1, TEST)
    tests["n_levels"], tests["passes_left"] = len(listed), passes_left
    shape = shape_from(np.array([True, False, False]), np.array([0, 1, 1]))
    splits = {"first_test": 0, "n_tests": [1, 0, 0], "missing_left": missing_left}
    router = make_router(shape, splits, tests, np.array(sorted(listed), np.int64))
    keys = [UNSEEN, *range(72), 399, 400, 401, 100_000, MISSING]
    is_left = [missing_left if k == MISSING else (k in listed) == passes_left for k in keys]
    assert (router.leaves(np.array([keys])) == 1).tolist() == is_left
