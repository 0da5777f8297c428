"""Look up short text without reading it: Arrow holds up to 12 bytes within a value's own 16."""

import functools
from collections.abc import Callable

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array, kernel, signed, unsigned

_INLINE_BYTES = 12
_SLOTS = 1 << 14
_FEWEST_ROWS = 20_000  # fewer would not repay compiling
_EMPTY = -2
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Remembered:
    """A function from text to keys of -1 and up, with a hash table of its answers."""

    def __init__(self, convert: Callable[[pl.Series], Array]) -> None:
        self._convert, self._slots = convert, np.full((1, 3), _EMPTY)

    def __call__(self, texts: pl.Series) -> Array:
        if len(texts) < _FEWEST_ROWS or texts.dtype != pl.String:
            return self._convert(texts)
        keys = np.empty(len(texts), np.int64)
        _probe(_views(texts), self._slots, keys, False)
        if texts.has_nulls():
            keys[texts.is_null().to_numpy()] = self._key_of_gap
        if len(rows := np.flatnonzero(keys == _EMPTY)):
            texts = texts if len(rows) == len(texts) else texts[rows]
            keys[rows] = self._convert(texts)
            # A copy, since other threads are reading the table.
            slots = self._slots.copy() if len(self._slots) > 1 else np.full((_SLOTS, 3), _EMPTY)
            room = _SLOTS // 2 - np.count_nonzero(slots[:, 2] != _EMPTY)
            _probe(_views(texts), slots, keys[rows[:room]], True)
            self._slots = slots
        return keys

    @functools.cached_property
    def _key_of_gap(self) -> int:
        return int(self._convert(pl.Series([None], dtype=pl.String))[0])


def _views(texts: pl.Series) -> Array:
    array = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    views = np.frombuffer(array.buffers()[1] or b"", np.int64, 2 * len(array), 16 * array.offset)
    views.flags.writeable = False  # so that one signature is compiled
    return views


@kernel
def _probe(views: Array, slots: Array, keys: Array, insert: bool) -> None:
    """Fill in the keys of the values; or with `insert`, put them in the table."""
    mask = len(slots) - 1
    for row in range(len(keys)):
        head, tail = views[2 * row], views[2 * row + 1]
        if head & 0xFFFFFFFF > _INLINE_BYTES:
            keys[row] = _EMPTY
            continue
        mixed = (unsigned(head) ^ (unsigned(tail) * _GOLDEN)) * _GOLDEN
        at = signed(((mixed ^ (mixed >> np.uint64(32))) * _GOLDEN) >> np.uint64(32)) & mask
        while slots[at, 2] != _EMPTY and (slots[at, 0] != head or slots[at, 1] != tail):
            at = (at + 1) & mask
        if insert:
            slots[at, 0], slots[at, 1], slots[at, 2] = head, tail, keys[row]
        keys[row] = slots[at, 2]
