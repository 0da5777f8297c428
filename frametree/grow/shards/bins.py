"""Each column binned to a byte, for the first look at every node."""

import numpy as np

from frametree.compiled import Array, kernel
from frametree.data.encoding import Encoding
from frametree.data.keys import MISSING

N_BINS = 256
MISSING_BIN = N_BINS - 1
SAMPLE_ROWS = 8192


def sample_keys(keys: Array, rows: int) -> Array:
    return keys[:, np.linspace(0, keys.shape[1] - 1, min(rows, keys.shape[1])).astype(np.intp)]


def choose_edges(sample: Array, encoding: Encoding) -> Array:
    """By column, each bin's greatest key. They affect the time taken, and never the tree."""
    edges = np.full((len(sample), N_BINS), MISSING - 1)
    edges[:, MISSING_BIN] = MISSING
    for index, (column, keys) in enumerate(zip(encoding.features, sample, strict=True)):
        if column.has_levels and column.n_levels < MISSING_BIN:
            edges[index, : column.n_levels] = np.arange(column.n_levels)
        elif len(keys := np.sort(keys[keys != MISSING])):
            picks = keys[np.arange(1, MISSING_BIN) * len(keys) // MISSING_BIN]
            # A value that fills several bins gets one to itself, which never needs opening.
            chosen = np.union1d(picks, picks[1:][picks[1:] == picks[:-1]] - 1)
            edges[index, : len(chosen)] = chosen
    return edges


@kernel
def bin_keys(keys: Array, edges: Array, bins: Array) -> None:
    for row in range(len(keys)):
        place = np.uint64(0)
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            place += np.uint64(step) * np.uint64(edges[place + np.uint64(step - 1)] < keys[row])
        bins[row] = place
