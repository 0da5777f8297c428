"""The walk's lists of sides, against a plain look-up."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from frametree.features.keys import MISSING, UNSEEN
from frametree.model.shape import shape_from
from frametree.model.walk import TEST, make_router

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
