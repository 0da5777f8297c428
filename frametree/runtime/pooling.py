"""Gather rows that have the same keys."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from frametree.runtime.compiled import Array

_ODD = 0x1E3779B97F4A7C15  # a product with it loses no bits


class Pools(NamedTuple):
    """Sets of rows, numbered from 0."""

    of_row: Array
    member: Array  # by pool: one of its rows

    def sum(self, values: Array) -> Array:
        return np.bincount(self.of_row, values, len(self.member))


def pools_of(keys: Sequence[Array]) -> Pools:
    """Pool the rows that agree in every key. Of several keys, all but one must be hashes."""
    mixed = keys[0]
    for key in keys[1:]:
        mixed = mixed.astype(np.int64, copy=False) * _ODD + key
    pool, distinct = pd.factorize(mixed)
    member = np.empty(len(distinct), np.intp)
    member[pool] = np.arange(len(pool))
    return Pools(pool, member)
