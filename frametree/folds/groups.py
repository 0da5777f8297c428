"""Folds that hold out whole values of a column."""

import functools

import numpy as np
import pandas as pd
import polars as pl

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.tags import Scheme
from frametree.features.keys import MISSING, key_floats, value_hashes
from frametree.folds.hashing import shuffled
from frametree.folds.rows import NO_FOLD, Column, Division, Keys, places_among
from frametree.folds.value_sums import MOST_LISTED, Values
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError


def group_division(scheme: Scheme, column: Column, values: Values, encoding: Encoding) -> Division:
    """Return folds of whole values. A few values are dealt out in turn, in a random order."""
    if values.n_values > MOST_LISTED or values.share < 1:
        hashes = GroupHashes(column, encoding)
        place = functools.partial(_place_by_hash, hashes, encoding.n_folds, encoding.seed)
        return Division(scheme, place)
    if len(values.keys) < 2:
        raise FrametreeError(f"{scheme.column!r} needs two groups or more to make folds of.")
    hashes_of_values = GroupHashes(column, encoding).of(values.keys)
    ranks = shuffled(hashes_of_values, encoding.seed).argsort().argsort()
    return Division(
        scheme, functools.partial(_place_by_rank, column.keys, values.keys, ranks, encoding.n_folds)
    )


class GroupHashes:
    """Gives the hashes of a column's values, which are the same whether it was found or named."""

    def __init__(self, column: Column, encoding: Encoding) -> None:
        self._column = column
        position = column.position
        self._levels = None if position is None else encoding.vocabularies.get(position)
        self._is_float = position is not None and encoding.has_float_keys[position]

    def __call__(self, block: Block) -> Array:
        place, keys = pd.factorize(self._column.keys(block))
        hashes = np.full(len(keys), MISSING)
        hashes[keys != MISSING] = self.of(keys[keys != MISSING])
        return np.asarray(hashes[place])

    def of(self, keys: Array) -> Array:
        """Return the hashes of the values that have these keys."""
        if self._column.position is None:  # whose keys are hashes already
            return keys
        if self._levels is not None:
            return value_hashes(self._column.feature, self._levels.gather(keys))
        values = pl.Series(key_floats(keys) if self._is_float else keys)
        return value_hashes(self._column.feature, values)


def _place_by_hash(hashes_of: Keys, n_folds: int, seed: int, block: Block) -> tuple[Array, Array]:
    hashes = hashes_of(block)
    return place_hashes(hashes, hashes == MISSING, n_folds, seed)


def place_hashes(hashes: Array, is_loose: Array, n_folds: int, seed: int) -> tuple[Array, Array]:
    """Give the rows of each hash one random fold and unit. A loose row gets `NO_FOLD`."""
    lots = (shuffled(hashes, seed) >> np.uint64(1)).astype(np.int64)
    return np.where(is_loose, NO_FOLD, lots % n_folds), lots


def _place_by_rank(
    keys_of: Keys, listed: Array, ranks: Array, n_folds: int, block: Block
) -> tuple[Array, Array]:
    place = places_among(listed, keys_of(block))
    return np.where(place < 0, NO_FOLD, ranks[place] % n_folds), ranks[place]
