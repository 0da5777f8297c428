"""Short vector operations that numba does not find by itself. intrinsics.py compiles them."""

import numpy as np

from frametree.compiled import Array

LANES = 4


def aligned_zeros(rows: int, columns: int) -> Array:
    """An int64 matrix that starts on a cache line, so that fewer vectors straddle two."""
    room = np.zeros(rows * columns + 8, np.int64)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + rows * columns].reshape(rows, columns)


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
