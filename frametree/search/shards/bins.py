"""Each column binned to a byte, for the first look at every node."""

import numpy as np

from frametree.compiled import Array, kernel, unsigned
from frametree.compiled.vectors import count_below
from frametree.encode.encoding import Encoding
from frametree.encode.keys import MISSING

N_BINS = 256
MISSING_BIN = N_BINS - 1
SAMPLE_ROWS = 8192
_ROWS_AT_ONCE = 1024


def sample_keys(keys: Array, rows: int) -> Array:
    return keys[:, np.linspace(0, keys.shape[1] - 1, min(rows, keys.shape[1])).astype(np.intp)]


def choose_edges(sample: Array, encoding: Encoding) -> Array:
    """By column, each bin's greatest key. They affect the time taken, and never the tree."""
    edges = np.full((len(sample), N_BINS), MISSING - 1)
    edges[:, MISSING_BIN] = MISSING
    for index, (column, keys) in enumerate(zip(encoding.features, sample, strict=True)):
        if column.has_levels and column.n_levels < MISSING_BIN:
            edges[index, : column.n_levels] = np.arange(column.n_levels)
        elif column.kind != "category" and len(keys := np.sort(keys[keys != MISSING])):
            picks = keys[np.arange(1, MISSING_BIN) * len(keys) // MISSING_BIN]
            # A value that fills several bins gets one to itself, which never needs opening.
            chosen = np.union1d(picks, picks[1:][picks[1:] == picks[:-1]] - 1)
            edges[index, : len(chosen)] = chosen
    return edges


def bin_keys(keys: Array, edges: Array, bins: Array) -> None:
    groups = edges.reshape(16, 16)
    _bin_keys(keys, groups[:, -1].copy(), groups, bins)


@kernel
def _bin_keys(keys: Array, group_ends: Array, groups: Array, bins: Array) -> None:
    # In two loops, neither waits for its own result: twice as fast as one.
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        some, found = keys[start : start + _ROWS_AT_ONCE], bins[start : start + _ROWS_AT_ONCE]
        for i in range(len(some)):
            found[i] = count_below(group_ends, some[i])
        for i in range(len(some)):
            found[i] = unsigned(16) * found[i] + count_below(groups[found[i]], some[i])
