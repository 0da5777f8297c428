"""Find a column's distinct keys by hashing. Its profile and its codes both come from that pass."""

import numpy as np

from frametree.features.keys import MISSING, Distinct
from frametree.runtime.compiled import Array, inline, kernel, signed, unsigned

MOST_DISTINCT = 4096
_SLOTS = 4 * MOST_DISTINCT  # of the hash table
_HASH_MULTIPLIER = 0x1E3779B97F4A7C15
LAST_EDGE = 0x7F << 56  # a multiple of every bin's width, so that rounding up cannot overflow


def find_distinct(keys: Array, shift: int = 0, ranks: Array | None = None) -> Distinct | None:
    """Return the distinct keys, or None on finding over `MOST_DISTINCT`.

    With a `shift`, keys are first rounded up to multiples of 2^shift. `ranks` is filled with each
    row's index among the distinct keys, after which comes that of a missing key.
    """
    numbers = np.empty(len(keys), np.uint16) if ranks is None else ranks
    found, rows = np.zeros((2, MOST_DISTINCT + 1), np.int64)
    slots = np.zeros(_SLOTS, np.uint16)
    count = _number_keys(keys, shift, numbers, found, rows, slots)
    if count > MOST_DISTINCT:
        return None
    found[0] = MISSING
    order = found[: count + 1].argsort()
    if ranks is not None:
        rank_of_number = np.empty(count + 1, np.uint16)
        rank_of_number[order] = np.arange(count + 1)
        _renumber(ranks, rank_of_number)
    order = order[:-1]
    return Distinct(found[order], rows[order])


@inline
def _rounded_up(key: int, shift: int) -> int:
    return -(-min(key, LAST_EDGE) >> shift << shift) if shift else key


@kernel
def _number_keys(
    keys: Array, shift: int, numbers: Array, found: Array, rows: Array, slots: Array
) -> int:
    """Number the keys from 1 as they first appear, with 0 for missing, and return the last number.

    `found` and `rows` are by number, and `slots` is a hash table of numbers.
    """
    count = 0
    for row in range(len(keys)):
        if keys[row] == MISSING:
            numbers[row] = 0
            continue
        key = _rounded_up(keys[row], shift)
        slot = unsigned(((key ^ key >> 32) * _HASH_MULTIPLIER) >> 44 & _SLOTS - 1)
        while slots[slot] and found[slots[slot]] != key:
            slot = unsigned(signed(slot) + 1 & _SLOTS - 1)
        if not slots[slot]:
            count += 1
            if count > MOST_DISTINCT:
                break
            slots[slot] = count
            found[count] = key
        numbers[row] = slots[slot]
        rows[slots[slot]] += 1
    return count


@kernel
def _renumber(numbers: Array, new_numbers: Array) -> None:
    for row in range(len(numbers)):
        numbers[row] = new_numbers[numbers[row]]
