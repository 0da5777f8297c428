"""Short vector operations that numba does not find by itself. intrinsics.py compiles them."""

import math

import numpy as np

from frametree.runtime.compiled import Array

LANES, WIDE = 4, 16


def aligned_empty(*shape: int) -> Array:
    """An int64 array that starts on a cache line, so that fewer vectors straddle two."""
    room = np.empty(math.prod(shape) + 8, np.int64)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + math.prod(shape)].reshape(shape)


def aligned_zeros(*shape: int) -> Array:
    zeros = aligned_empty(*shape)
    zeros.fill(0)
    return zeros


def add_lanes(target: Array, source: Array) -> None:
    target[:LANES] += source[:LANES]


def count_below(edges: Array, key: int) -> int:
    return int(np.count_nonzero(edges[:16] < key))


def add_multiples(
    result: Array, base: Array, at: int, factors: tuple[float, ...], rows: tuple[Array, ...]
) -> None:
    total = base[at : at + LANES]
    for factor, row in zip(factors, rows, strict=True):
        total = total + factor * row[at : at + LANES]
    result[at : at + LANES] = total


def prefetch(items: Array) -> None:
    """Start to load the first and last items into the cache."""


# A wide vector is sixteen floats that compiled code keeps in registers, and can only pass to these.


def wide(items: Array) -> Array:
    return items[:WIDE].copy()


def store_wide(vector: Array, items: Array) -> None:
    items[:WIDE] = vector


def add_by_side(vector: Array, edges: Array, key: float, amount: float) -> Array:
    """Add the amount where the key is above the edge, and take it away elsewhere."""
    return np.asarray(vector + np.where(key > edges[:WIDE], amount, -amount))


def sum_of_positive(vector: Array, origin: Array, factors: Array, slack: float) -> float:
    """The most that the positive items of (vector - origin) * factors add up to, where each item
    of the vector may be off by the slack."""
    own = factors[:WIDE]
    return float(np.maximum((vector - origin[:WIDE]) * own + slack * np.abs(own), 0).sum())
