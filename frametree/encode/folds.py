"""Folds that depend only on the seed and the rows, and not on how they come in batches."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import polars as pl

from frametree.compiled import Array
from frametree.features.feature import Feature
from frametree.features.labels import as_labels
from frametree.features.reading import read

NO_GROUP = -1
MOST_LISTED_GROUPS = 10_000  # more than this fill the folds evenly by chance


def random_folds(classes: Array, earlier: Array, n_folds: int, seed: int) -> Array:
    """Deal each run of `n_folds` rows of a class to different folds, from a random first one.

    `earlier` counts each class's rows in the batches before this one.
    """
    order = np.argsort(classes, kind="stable")
    counts = np.bincount(classes, minlength=len(earlier))
    position = np.empty(len(classes), np.int64)
    position[order] = np.arange(len(classes)) + np.repeat(
        earlier - counts.cumsum() + counts, counts
    )
    stream = _scramble(
        np.arange(len(earlier), dtype=np.uint64) + _scramble(np.array([seed % 2**64], np.uint64))
    )
    first = _scramble(stream[classes] + (position // n_folds).astype(np.uint64)) % np.uint64(
        n_folds
    )
    return ((position + first.astype(np.int64)) % n_folds).astype(np.int32)


def group_hashes(column: Feature, groups: pl.Series) -> tuple[Array, Array | None]:
    """Each row's hash in 31 bits, and the distinct ones if they are few."""
    # Times are hashed in one unit, since frame libraries choose different ones.
    groups = read(column, groups) if column.is_temporal else groups
    labels = as_labels(groups, groups.dtype.is_numeric())
    # The hash of pandas, unlike that of polars, is the same in every release.
    hashes = (pd.util.hash_array(labels.fill_null("").to_numpy()) >> np.uint64(33)).astype(np.int32)
    hashes[labels.is_null().to_numpy()] = NO_GROUP
    distinct = np.unique(hashes[hashes != NO_GROUP])
    return hashes, distinct if len(distinct) <= MOST_LISTED_GROUPS else None


def hashed_folds(hashes: Array, listed: Array | None, n_folds: int, seed: int) -> Array:
    """Rows with one hash share a fold. Listed hashes are dealt out in turn, in a random order."""

    def shuffled(values: Array) -> Array:
        return _scramble(values.astype(np.uint64) + _scramble(np.array([seed % 2**64], np.uint64)))

    if listed is None:
        return (shuffled(hashes) % np.uint64(n_folds)).astype(np.int32)
    return (np.searchsorted(np.sort(shuffled(listed)), shuffled(hashes)) % n_folds).astype(np.int32)


def row_hashes(columns: Iterable[Array], rows: int) -> Array:
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        hashes ^= column.view(np.uint64)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return _scramble(hashes)


def _scramble(values: Array) -> Array:
    """The SplitMix64 mixing function, which unlike a generator can start at any position."""
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> np.uint64(31)))
