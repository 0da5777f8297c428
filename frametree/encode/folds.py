"""Random folds that depend only on the seed and on a row's position within its class."""

import numpy as np

from frametree.compiled import Array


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


def _scramble(values: Array) -> Array:
    """The SplitMix64 mixing function, which unlike a generator can start at any position."""
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> np.uint64(31)))
