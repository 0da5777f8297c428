"""Look up short strings in a hash table, without decoding them.

Arrow gives each string a view of 16 bytes: 4 for its length, and then the string itself if it has
at most 12. So a short string is two int64 words, its head and its tail.
"""

import functools
from collections.abc import Callable

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array, kernel, signed, unsigned

_INLINE_BYTES = 12
_SLOTS = 1 << 14  # at most half are filled, so that probes stay short
_HEAD, _TAIL, _KEY = range(3)  # the columns of a slot
_FEWEST_ROWS = 20_000  # fewer would not repay compiling
_EMPTY = -2  # the key of a free slot, and of a value that is not in the table
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


class Remembered:
    """A function from text to keys of -1 and up, with a hash table of its answers."""

    def __init__(self, convert: Callable[[pl.Series], Array]) -> None:
        self._convert = convert
        self._slots = np.full((1, 3), _EMPTY)  # the full table waits for its first use

    def __call__(self, texts: pl.Series) -> Array:
        if len(texts) < _FEWEST_ROWS or texts.dtype != pl.String:
            return self._convert(texts)
        keys = np.empty(len(texts), np.int64)
        _probe(_views(texts), self._slots, keys, False)
        if texts.has_nulls():
            keys[texts.is_null().to_numpy()] = self._key_of_missing
        rows = np.flatnonzero(keys == _EMPTY)
        if len(rows):
            texts = texts if len(rows) == len(texts) else texts[rows]
            keys[rows] = self._convert(texts)
            # A copy, since other threads are reading the table.
            slots = self._slots.copy() if len(self._slots) > 1 else np.full((_SLOTS, 3), _EMPTY)
            room = _SLOTS // 2 - np.count_nonzero(slots[:, _KEY] != _EMPTY)
            _probe(_views(texts), slots, keys[rows[:room]], True)
            self._slots = slots
        return keys

    @functools.cached_property
    def _key_of_missing(self) -> int:
        return int(self._convert(pl.Series([None], dtype=pl.String))[0])


def _views(texts: pl.Series) -> Array:
    """Return Arrow's views of the strings, as a head and a tail for each."""
    array = texts.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    views = np.frombuffer(array.buffers()[1] or b"", np.int64, 2 * len(array), 16 * array.offset)
    views.flags.writeable = False  # so that one signature is compiled
    return views


@kernel
def _probe(views: Array, slots: Array, keys: Array, insert: bool) -> None:
    """Look up the values' keys by linear probing; or with `insert`, put the keys in the table."""
    mask = len(slots) - 1
    for row in range(len(keys)):
        head, tail = views[2 * row], views[2 * row + 1]
        if head & 0xFFFFFFFF > _INLINE_BYTES:  # the low half is the length
            keys[row] = _EMPTY
            continue
        mixed = (unsigned(head) ^ (unsigned(tail) * _GOLDEN)) * _GOLDEN
        slot = signed(((mixed ^ (mixed >> np.uint64(32))) * _GOLDEN) >> np.uint64(32)) & mask
        while slots[slot, _KEY] != _EMPTY and (
            slots[slot, _HEAD] != head or slots[slot, _TAIL] != tail
        ):
            slot = (slot + 1) & mask
        if insert:
            slots[slot, _HEAD] = head
            slots[slot, _TAIL] = tail
            slots[slot, _KEY] = keys[row]
        keys[row] = slots[slot, _KEY]
