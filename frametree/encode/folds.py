"""Folds that depend only on the seed and the rows, and not on how they come in batches."""

from collections.abc import Iterable

import numpy as np

from frametree.runtime.compiled import Array, helper, kernel, signed, unsigned

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


def random_folds(classes: Array, earlier: Array, n_folds: int, seed: int) -> Array:
    """Deal each run of `n_folds` rows of a class to different folds, from a random first one.

    `earlier` counts each class's rows in the batches before this one.
    """
    streams = shuffled(np.arange(len(earlier)), seed)
    folds = np.empty(len(classes), np.int32)
    state = np.zeros((2, len(earlier)), np.int64)
    _deal(classes, streams, int(n_folds), earlier.astype(np.int64), state, folds)
    return folds


@kernel
def _deal(
    classes: Array, streams: Array, n_folds: int, dealt: Array, state: Array, folds: Array
) -> None:
    """Write each row's fold. `streams`, `dealt` and the two rows of `state` are by class."""
    run_end = state[0]
    next_fold = state[1]
    for row, label in enumerate(classes):
        if dealt[label] >= run_end[label]:
            run = dealt[label] // n_folds
            first = signed(_scramble(streams[label] + unsigned(run)) % unsigned(n_folds))
            run_end[label] = (run + 1) * n_folds
            next_fold[label] = (dealt[label] + first) % n_folds
        folds[row] = fold = next_fold[label]
        next_fold[label] = fold + 1 if fold + 1 < n_folds else 0
        dealt[label] += 1


def shuffled(keys: Array, seed: int) -> Array:
    """Return a pseudo-random 64-bit number for each key, which depends only on it and the seed."""
    return _scramble(keys.astype(np.uint64) + _scramble(np.array([seed % 2**64], np.uint64)))


def row_hashes(columns: Iterable[Array], rows: int) -> Array:
    """Return a hash of each row, from columns of 64-bit values."""
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        _mix_in(hashes, np.ascontiguousarray(column).view(np.uint64))
    return _scramble(hashes)


@kernel
def _mix_in(hashes: Array, column: Array) -> None:
    for row in range(len(hashes)):
        mixed = (hashes[row] ^ column[row]) * _GOLDEN
        hashes[row] = mixed ^ (mixed >> np.uint64(29))


@helper
def _scramble(values: Array) -> Array:
    """Return the output of SplitMix64 (Steele et al., 2014) at these positions of its stream."""
    values = (values + np.uint64(1)) * _GOLDEN
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = values ^ (values >> np.uint64(31))
    return mixed
