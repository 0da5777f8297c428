"""The compiled walk. Growing, cross-validation, streaming and prediction all route by it."""

from typing import Any, NamedTuple

import numpy as np

from frametree.features.keys import MISSING
from frametree.model.shape import Shape
from frametree.runtime.compiled import Array, helper, inline, kernel_taking, signed, unsigned
from frametree.runtime.tolerances import SUM_TIE

RIGHT, LEFT, UNDECIDED = 0, 1, 2
ORDERED = -1
_ROWS_IN_FLIGHT = 256
_BISECTION_STEPS = 64  # of the walk, which cost about as much as bisecting does for a row or a node

# A test passes if the key is at most `cut`, or, unless n_levels is ORDERED, among the levels.
# A node's first test is its split; any further ones are surrogates.
TEST = np.dtype(
    [
        ("cut", "i8"),
        ("above", "i8"),  # the least training key above the cut
        ("first_level", "i8"),
        ("agreement", "f8"),
        ("n_levels", "i4"),
        ("column", "i4"),
        ("passes_left", "?"),
    ],
    align=True,
)
# The first test is repeated here, so that the usual step reads one record. Unless the test is
# plain, `cut` holds its mask of levels.
STEP = np.dtype(
    [
        ("cut", "i8"),
        ("column", "i4"),
        ("right", "i4"),
        ("first_test", "i4"),
        ("n_tests", "i2"),
        ("plain", "?"),
        ("missing_left", "?"),
    ],
    align=True,
)


class Router(NamedTuple):
    steps: Array
    tests: Array
    levels: Array  # each test's are sorted
    depth: int

    def leaves(self, keys: Array, start: Array | None = None) -> Array:
        """`start` gives a split that each row is known to reach, which spares the steps above."""
        rows = keys.shape[1]
        is_long_walk = rows * self.depth > _BISECTION_STEPS * (rows + len(self.steps))
        if is_long_walk and (found := self._bisected(keys)) is not None:
            return found
        return self._walked(keys, start)

    def _bisected(self, keys: Array) -> Array | None:
        """A tree that only cuts one column is a row of intervals, however deep it is.

        A periodic target on a raw timestamp makes such trees thousands of levels deep.
        """
        is_leaf, root = self.steps["right"] < 0, self.steps[0]
        splits, leaves = self.steps[~is_leaf], np.flatnonzero(is_leaf).astype(np.int32)
        if not (splits["plain"] & (splits["column"] == root["column"])).all():
            return None
        cuts = splits["cut"][np.argsort(splits["right"])]  # from the left
        if (cuts[1:] < cuts[:-1]).any():  # as where a split sets missing values apart
            return None
        values = keys[root["column"]]
        leaf, is_missing = leaves[np.searchsorted(cuts, values)], values == MISSING
        leaf[is_missing] = self._walked(keys[:, is_missing])
        return np.asarray(leaf)

    def _walked(self, keys: Array, start: Array | None = None) -> Array:
        leaf = np.zeros(keys.shape[1], np.int32) if start is None else start.astype(np.int32)
        if len(self.steps) > 1:
            _walk(self, np.ascontiguousarray(keys), leaf, np.empty(_ROWS_IN_FLIGHT, np.int64))
        return leaf


def make_router(shape: Shape, splits: Any, tests: Array, levels: Array) -> Router:
    """`splits` gives first_test, n_tests and missing_left for each node."""
    right = shape.right
    steps = np.zeros(len(right), STEP)
    steps["right"] = right
    for name in ("first_test", "n_tests", "missing_left"):
        steps[name] = splits[name]
    if len(tests):
        first = np.where(right > 0, steps["first_test"], 0)
        steps["cut"], steps["column"] = tests["cut"][first], tests["column"][first]
        steps["plain"] = tests["n_levels"][first] == ORDERED
        listing = np.flatnonzero(~steps["plain"] & (right > 0))
        steps["cut"][listing] = _masks(tests[first[listing]], levels)
    return Router(steps, tests, levels, int(shape.depth.max()))


def _masks(tests: Array, levels: Array) -> Array:
    """Bit k + 1 says whether level k goes left. It is 0 for a test with levels beyond the bits."""
    sums = np.zeros((2, len(levels) + 1), np.int64)
    sums[:, 1:] = np.cumsum([1 << (levels.clip(0, 61).astype(np.int64) + 1), levels > 61], axis=1)
    first = tests["first_level"]
    bits, beyond = sums[:, first + tests["n_levels"]] - sums[:, first]
    return np.where(beyond, 0, np.where(tests["passes_left"], bits, ~bits))


@inline
def is_heavier(first: Any, second: Any) -> Any:
    """The first wins a tie within rounding."""
    return first * (1 + SUM_TIE) >= second


@inline
def side_by_test(test: Any, levels: Array, key: int) -> int:
    if key == MISSING:
        return UNDECIDED
    if test["n_levels"] == ORDERED:
        passes = key <= test["cut"]
    else:
        low = test["first_level"]
        span = signed(test["n_levels"])
        while span > 1:
            half = span >> 1
            low += half * (levels[low + half] <= key)
            span -= half
        passes = span == 1 and levels[low] == key
    return int(passes == test["passes_left"])


@helper
def goes_left(router: Router, node: int, keys: Array, row: int) -> bool:
    step = router.steps[node]
    for index in range(step["first_test"], step["first_test"] + step["n_tests"]):
        test = router.tests[index]
        side = side_by_test(test, router.levels, keys[test["column"], row])
        if side != UNDECIDED:
            return side == LEFT
    return bool(step["missing_left"])


@kernel_taking(lambda router, keys, leaf, _: 4 * len(leaf) * router.depth)
def _walk(router: Router, keys: Array, leaf: Array, moving: Array) -> None:
    # Many rows take one step each in turn, so that their loads overlap and no branch is guessed.
    steps = router.steps
    for start in range(0, len(leaf), len(moving)):
        count = min(len(moving), len(leaf) - start)
        for slot in range(count):
            moving[slot] = start + slot
        while count:
            kept = 0
            for slot in range(count):
                row = unsigned(moving[slot])
                node = signed(leaf[row])
                step = steps[unsigned(node)]
                key = keys[np.uint32(step["column"]), row]
                left = key <= step["cut"]
                if key == MISSING or not step["plain"]:
                    if key != MISSING and step["cut"]:
                        left = (step["cut"] >> (min(key, 62) + 1)) & 1 == 1
                    else:
                        left = goes_left(router, node, keys, signed(row))
                node = step["right"] + ((node + 1 - step["right"]) & -signed(left))
                leaf[row] = node
                moving[unsigned(kept)] = row
                kept += steps[unsigned(node)]["right"] > 0
            count = kept
