"""Records are named tuples of arrays that share their first axis, such as the rows or the nodes."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from frametree.runtime.compiled import Array

Record = TypeVar("Record", bound=tuple[Array, ...])


def take(record: Record, index: Array | slice) -> Record:
    """Return the record of the items that an index, a mask or a slice selects."""
    return type(record)(*(field[index] for field in record))


def concatenate(records: Sequence[Record]) -> Record:
    """Return one record of the items of several, which have one type."""
    return type(records[0])(*(np.concatenate(fields) for fields in zip(*records, strict=True)))


def join_structured(arrays: Sequence[Array]) -> Array:
    """Return structured arrays of one type as a new one. Of a single array, that is a copy.

    numpy would copy them field by field, which takes ten times as long as copying their bytes.
    """
    dtype = arrays[0].dtype
    as_bytes = np.dtype((np.void, dtype.itemsize))
    return np.concatenate([array.view(as_bytes) for array in arrays]).view(dtype)
