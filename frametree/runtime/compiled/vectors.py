"""Short vector operations that numba does not find by itself. intrinsics.py compiles them."""

import math

import numpy as np

from frametree.runtime.compiled import Array

LANES = 4  # the items of a short vector, which fill a 256-bit register
WIDE = 16  # the items of a wide vector
EDGES = 16  # the edges that `count_below` compares at once
_LINE_ITEMS = 8  # the int64 items of a 64-byte cache line


def aligned_empty(*shape: int) -> Array:
    """Return an int64 array that starts on a cache line, so that fewer vectors straddle two."""
    room = np.empty(math.prod(shape) + _LINE_ITEMS, np.int64)
    start = -room.ctypes.data % (_LINE_ITEMS * room.itemsize) // room.itemsize
    return room[start : start + math.prod(shape)].reshape(shape)


def aligned_zeros(*shape: int) -> Array:
    zeros = aligned_empty(*shape)
    zeros.fill(0)
    return zeros


def add_lanes(target: Array, source: Array) -> None:
    """Add the first `LANES` integers of the source to those of the target."""
    target[:LANES] += source[:LANES]


def count_below(edges: Array, key: int) -> int:
    """Count the edges, among the first `EDGES`, that are below the key."""
    return int(np.count_nonzero(edges[:EDGES] < key))


def add_multiples(
    result: Array, base: Array, start: int, factors: tuple[float, ...], rows: tuple[Array, ...]
) -> None:
    """Set `LANES` items of the result, from `start`, to the base plus each factor times its row."""
    total = base[start : start + LANES]
    for factor, row in zip(factors, rows, strict=True):
        total = total + factor * row[start : start + LANES]
    result[start : start + LANES] = total


def prefetch(items: Array) -> None:
    """Start to load the first and last items into the cache."""


# A wide vector is sixteen floats that compiled code keeps in registers, and can only pass to these.


def wide(items: Array) -> Array:
    """Load a wide vector from the first items."""
    return items[:WIDE].copy()


def store_wide(vector: Array, items: Array) -> None:
    items[:WIDE] = vector


def add_by_side(vector: Array, edges: Array, key: float, amount: float) -> Array:
    """Add the amount where the key is above the edge, and take it away elsewhere."""
    return np.asarray(vector + np.where(key > edges[:WIDE], amount, -amount))


def sum_of_positive(vector: Array, origin: Array, factors: Array, slack: float) -> float:
    """Return an upper bound on the sum of the positive items of (vector - origin) * factors.

    The bound holds if each item of the vector is off by at most the slack.
    """
    wide_factors = factors[:WIDE]
    return float(
        np.maximum((vector - origin[:WIDE]) * wide_factors + slack * np.abs(wide_factors), 0).sum()
    )
