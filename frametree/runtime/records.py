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
