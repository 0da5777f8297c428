"""Short vector operations that numba does not find by itself. intrinsics.py compiles them."""

import math

import numpy as np

from frametree.runtime.compiled import Array

LANES = 4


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
