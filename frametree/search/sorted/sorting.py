"""Sort a column once, by packing each key's high bits and its row into one integer.

docs/algorithms.md describes the entries and their tie bits.
"""

import numpy as np

from frametree.features.keys import MISSING
from frametree.runtime.compiled import Array, kernel, signed, unsigned
from frametree.search.criteria.base import TIED

_SHORT_RUN = 48  # entries, which are sorted by insertion


def sort_column(keys: Array, entries: Array) -> tuple[bool, bool]:
    """Fill `entries`, and return whether the column has missing values and whether it has ties."""
    packed = np.empty(len(keys), np.int64)
    row_bits = len(keys).bit_length()
    low, high, varying, missing = map(int, _span(keys))
    # Drop the low bits that no key uses, and then as many as are needed to fit.
    unused = max((varying & -varying).bit_length() - 1, 0)
    shift = max(max(high - low, 0).bit_length() + row_bits - 62, unused)
    _pack(keys, low, shift, row_bits, packed)
    packed.sort()
    has_ties = _unpack(packed, row_bits, entries)
    if has_ties and shift > unused:
        start = stop = 0
        while start < len(keys):
            start, stop = _order_runs(keys, low, shift, row_bits, packed, entries, start, stop)
            packed[start:stop].sort()
        has_ties = bool(entries.max() >= TIED)
    return bool(missing), bool(has_ties)


@kernel
def _span(keys: Array) -> tuple[int, int, int, bool]:
    """Return the least and greatest observed keys, their bitwise OR, and whether any is missing."""
    low = MISSING
    high = -MISSING
    varying = 0
    missing = False
    for i in range(len(keys)):
        key = keys[i]
        present = key != MISSING
        low = min(low, key)
        high = max(high, key if present else -MISSING)
        varying |= key if present else 0
        missing |= not present
    return low, high, varying, missing


@kernel
def _pack(keys: Array, low: int, shift: int, row_bits: int, packed: Array) -> None:
    """Pack each key's high bits above its row. Missing keys sort last."""
    for row in range(len(keys)):
        top = signed((unsigned(keys[row]) - unsigned(signed(low))) >> unsigned(shift)) << row_bits
        packed[row] = (1 << 62 if keys[row] == MISSING else top) | row


@kernel
def _unpack(packed: Array, row_bits: int, entries: Array) -> bool:
    """Write the entries, as far as the packed bits tell them apart. Tell whether any are tied."""
    row_mask = (1 << row_bits) - 1
    ties = 0
    entries[0] = packed[0] & row_mask
    later = packed[1:]
    written = entries[1:]
    for i in range(len(later)):
        tied = TIED if later[i] ^ packed[i] <= row_mask else 0
        written[i] = later[i] & row_mask | tied
        ties |= tied
    return ties != 0


@kernel
def _order_runs(
    keys: Array,
    low: int,
    lost_bits: int,
    row_bits: int,
    packed: Array,
    entries: Array,
    start: int,
    sorted_stop: int,
) -> tuple[int, int]:
    """From `start`, order each run of tied entries by the bits that packing lost.

    A long run that is out of order is returned for numpy to sort; it ends at `sorted_stop`
    on the next call.
    """
    n = len(keys)
    row_mask = (1 << row_bits) - 1
    lost_mask = (1 << lost_bits) - 1
    while start < n:
        while start + 1 < n and entries[unsigned(start + 1)] < TIED:
            start += 1
        stop = start + 1
        while stop < n and entries[unsigned(stop)] >= TIED:
            stop += 1
        if start >= sorted_stop:
            in_order = True
            for i in range(start, stop):
                row = packed[i] & row_mask
                packed[i] = ((keys[row] - low) & lost_mask) << row_bits | row
                in_order &= i == start or packed[i - 1] < packed[i]
            if not in_order and stop - start > _SHORT_RUN:
                return start, stop
            for i in range(start + 1, start if in_order else stop):
                while i > start and packed[i - 1] > packed[i]:
                    packed[i - 1], packed[i] = packed[i], packed[i - 1]
                    i -= 1
        entries[start] = packed[start] & row_mask
        for i in range(start + 1, stop):
            entries[i] = packed[i] & row_mask | (
                TIED if packed[i] ^ packed[i - 1] <= row_mask else 0
            )
        start = stop
    return n, n
