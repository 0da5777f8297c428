"""The compiled walk. Growing, cross-validation, streaming and prediction all route by it."""

from typing import Any, NamedTuple

import numpy as np

from frametree.features.keys import MISSING
from frametree.model.shape import Shape
from frametree.runtime.compiled import Array, helper, inline, kernel_taking, signed, unsigned
from frametree.runtime.tolerances import SUM_TIE

RIGHT, LEFT, UNDECIDED = 0, 1, 2
ORDERED = -1  # the `n_levels` of a test that is a cut
_ROWS_IN_FLIGHT = 256  # that are walked together
_SIDES_OF_A_CUT = np.array([True, False])
# A test has a list of sides only if that needs at most so many for each level, and a few more.
_SIDES_PER_LEVEL = 16
_SPARE_SIDES = 256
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
# The first test again, in a form that needs no branch: a key is held between `low` and `low` plus
# `span`, and then picks its side from the router's list, which for this test begins at `sides`.
# A span of 0 marks levels so sparse that they are searched instead.
STEP = np.dtype(
    [
        ("low", "i8"),
        ("span", "u4"),
        ("sides", "u4"),
        ("column", "i4"),
        ("right", "i4"),
        ("first_test", "i4"),
        ("n_tests", "i2"),
        ("missing_left", "?"),
    ],
    align=True,
)


class Router(NamedTuple):
    """A tree's splits on keys, laid out for the walk."""

    steps: Array  # of STEP, by node
    tests: Array  # of TEST
    levels: Array  # the keys that the tests list, sorted within each test
    sides: Array  # whether a key goes left: first for any cut, then for each test of levels
    depth: int

    def leaves(self, keys: Array, start: Array | None = None) -> Array:
        """Return the leaf of each row, from keys by feature and row.

        `start` gives a split that each row is known to reach, which spares the steps above.
        """
        rows = keys.shape[1]
        is_long_walk = rows * self.depth > _BISECTION_STEPS * (rows + len(self.steps))
        if is_long_walk and (leaf := self._bisected(keys)) is not None:
            return leaf
        return self._walked(keys, start)

    def _bisected(self, keys: Array) -> Array | None:
        """Find the leaves by binary search if the tree only cuts one column, or else return None.

        Such a tree is a row of intervals, however deep it is. A periodic target on a raw timestamp
        makes one that is thousands of levels deep.
        """
        is_leaf = self.steps["right"] < 0
        root = self.steps[0]
        splits = self.steps[~is_leaf]
        leaves = np.flatnonzero(is_leaf).astype(np.int32)
        if splits["sides"].any() or (splits["column"] != root["column"]).any():
            return None
        cuts = splits["low"][np.argsort(splits["right"])]  # from the left
        if (cuts[1:] < cuts[:-1]).any():  # as where a split sets missing values apart
            return None
        values = keys[root["column"]]
        leaf = leaves[np.searchsorted(cuts, values)]
        is_missing = values == MISSING
        leaf[is_missing] = self._walked(keys[:, is_missing])
        return np.asarray(leaf)

    def _walked(self, keys: Array, start: Array | None = None) -> Array:
        leaf = np.zeros(keys.shape[1], np.int32) if start is None else start.astype(np.int32)
        if len(self.steps) > 1:
            _walk(self, np.ascontiguousarray(keys), leaf, np.empty(_ROWS_IN_FLIGHT, np.int64))
        return leaf


def make_router(shape: Shape, splits: Any, tests: Array, levels: Array) -> Router:
    """Lay a tree out for the walk. `splits` gives first_test, n_tests and missing_left by node."""
    right = shape.right
    steps = np.zeros(len(right), STEP)
    steps["right"] = right
    for name in ("first_test", "n_tests", "missing_left"):
        steps[name] = splits[name]
    sides = _SIDES_OF_A_CUT
    if len(tests):
        first = np.where(right > 0, steps["first_test"], 0)
        steps["low"] = tests["cut"][first]
        steps["span"] = 1
        steps["column"] = tests["column"][first]
        listing = np.flatnonzero((tests["n_levels"][first] != ORDERED) & (right > 0))
        if len(listing):
            low, span, start, sides = _list_sides(tests.take(first[listing]), levels)
            steps["low"][listing] = low
            steps["span"][listing] = span
            steps["sides"][listing] = start
    return Router(steps, tests, levels, sides, int(shape.depth.max()))


def _list_sides(tests: Array, levels: Array) -> tuple[Array, Array, Array, Array]:
    """Return the `low`, `span` and `sides` of these tests' steps, and the router's list of sides.

    Each test has a side for every level, from one before its least to one after its greatest.
    """
    first = tests["first_level"]
    counts = tests["n_levels"].astype(np.int64)
    padded = np.append(levels, 0)  # for a test that lists none
    low = padded[first] - 1
    reach = padded[first + counts - 1] - padded[first]
    is_dense = (counts > 0) & (reach < _SIDES_PER_LEVEL * counts + _SPARE_SIDES)
    span = np.where(is_dense, reach + 2, 0)
    counts = counts * is_dense
    start = len(_SIDES_OF_A_CUT) + (span + 1).cumsum() - (span + 1)
    sides = np.append(_SIDES_OF_A_CUT, np.repeat(~tests["passes_left"], span + 1))
    listed = levels[ranges(first, counts)] + np.repeat(start - low, counts)
    sides[listed] ^= True
    return low, span, start, sides


def ranges(starts: Array, lengths: Array) -> Array:
    """Return all the indices of these ranges, in turn.

    >>> ranges(np.array([5, 0]), np.array([2, 3]))
    array([5, 6, 0, 1, 2])
    """
    shifts = starts - lengths.cumsum() + lengths
    return np.asarray(np.arange(lengths.sum()) + np.repeat(shifts, lengths))


@inline
def is_heavier(first: Any, second: Any) -> Any:
    """Tell whether the first weight is the greater. It wins a tie within rounding."""
    return first * (1 + SUM_TIE) >= second


@inline
def side_by_test(test: Any, levels: Array, key: int) -> int:
    """Return LEFT or RIGHT for a key, or UNDECIDED if it is missing."""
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
    """Tell whether a row goes left at a node, by the first test whose key is present."""
    step = router.steps[node]
    for index in range(step["first_test"], step["first_test"] + step["n_tests"]):
        test = router.tests[index]
        side = side_by_test(test, router.levels, keys[test["column"], row])
        if side != UNDECIDED:
            return side == LEFT
    return bool(step["missing_left"])


@kernel_taking(lambda router, keys, leaf, _: 4 * len(leaf) * router.depth)
def _walk(router: Router, keys: Array, leaf: Array, moving: Array) -> None:
    """Move each row down from the node in `leaf` to its leaf. `moving` is scratch space.

    Many rows take one step each in turn, so that their loads overlap. Masks stand in for branches,
    which the processor would guess wrong: `x & -flag` is `x` if the flag is set, and else 0.
    """
    steps = router.steps
    has_lists = len(router.sides) > 2
    for start in range(0, len(leaf), len(moving)):
        count = min(len(moving), len(leaf) - start)
        for slot in range(count):
            moving[slot] = start + slot
        while count:
            still_moving = 0
            for slot in range(count):
                row = unsigned(moving[slot])
                node = signed(leaf[row])
                step = steps[unsigned(node)]
                key = keys[np.uint32(step["column"]), row]
                if key == MISSING or not step["span"]:
                    left = goes_left(router, node, keys, signed(row))
                elif has_lists:
                    beyond = unsigned(key - step["low"]) & unsigned(-signed(key > step["low"]))
                    left = router.sides[step["sides"] + min(beyond, unsigned(step["span"]))]
                else:
                    left = key <= step["low"]
                node = step["right"] + ((node + 1 - step["right"]) & -signed(left))
                leaf[row] = node
                moving[unsigned(still_moving)] = row
                still_moving += steps[unsigned(node)]["right"] > 0
            count = still_moving
