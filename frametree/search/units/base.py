"""A kind of unit, and how many rows each of its units has."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.folds import shuffled
from frametree.features.feature import Feature
from frametree.features.keys import MISSING
from frametree.runtime.compiled import Array

Total = Callable[[Callable[[Block], Any], Callable[[Any, Any], Any]], Any]
SAMPLE_ROWS = 20_000
OUTSIZED = 10  # times the usual unit


class Unit(NamedTuple):
    """How to find each row's fold. Rows with no unit keep their random one."""

    kind: str
    column: str
    key: Callable[[Block], Array]
    listed: Array | None = None  # sorted keys, and the fold of each or -1; else keys are hashed
    folds: Array | None = None


class Column(NamedTuple):
    """A column that may give the folds: a feature, or one of the roles' `fold_sources`."""

    feature: Feature
    position: int  # among the features, or among the fold sources
    is_feature: bool

    def keys(self, block: Block) -> Array:
        if self.is_feature:
            return block.keys_of(self.position)
        assert block.fold_keys is not None
        return np.asarray(block.fold_keys[self.position])


def columns_of(encoding: Encoding) -> dict[str, Column]:
    columns = [Column(feature, i, True) for i, feature in enumerate(encoding.features)]
    columns += [Column(feature, i, False) for i, feature in enumerate(encoding.fold_sources)]
    return {column.feature.name: column for column in columns}


def stepped_keys(column: Column, step: int, block: Block) -> Array:
    keys = column.keys(block)
    return keys if step == 1 else np.where(keys == MISSING, MISSING, keys // step)


def counted(total: Total, key: Callable[[Block], Array], share: float = 1) -> tuple[Array, Array]:
    """The distinct keys and the rows of each: of all, or of a share chosen by their hashes."""
    keys, rows = _summed(total(functools.partial(_count, key, share), _add_counts))
    return keys[keys != MISSING], rows[keys != MISSING]


def _count(key: Callable[[Block], Array], share: float, block: Block) -> list[Array]:
    keys = key(block)
    if share < 1:
        keys = keys[shuffled(keys, 0) < np.uint64(share * 2**64)]
    return [np.array(np.unique(keys, return_counts=True))]


def _add_counts(first: list[Array], second: list[Array]) -> list[Array]:
    """Sorting can wait until the parts that have gathered outweigh the first."""
    parts = first + second
    return [_summed(parts)] if sum(part.size for part in parts[1:]) > parts[0].size else parts


def _summed(parts: list[Array]) -> Array:
    keys, rows = np.hstack(parts)
    distinct, place = np.unique(keys, return_inverse=True)
    return np.array([distinct, np.bincount(place, rows).astype(np.int64)])
