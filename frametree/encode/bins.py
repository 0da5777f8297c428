"""Keys in 256 bins of about equal size. The edges affect the time taken, and never the tree."""

import numpy as np

from frametree.features.keys import MISSING
from frametree.runtime.compiled import Array, kernel, unsigned
from frametree.runtime.compiled.vectors import EDGES, count_below

N_BINS = 256
MISSING_BIN = N_BINS - 1
SAMPLE_ROWS = 8192
_ROWS_AT_ONCE = 1024
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # whose multiples have evenly spread fractions


def sample_keys(keys: Array, rows: int) -> Array:
    """Return one key from each stretch of rows, at uneven steps: even ones can miss a cycle."""
    height = keys.shape[-1]
    bounds = np.linspace(0, height, min(rows, height) + 1).astype(np.intp)
    shares = np.arange(len(bounds) - 1) ** 2 * _GOLDEN_RATIO % 1
    return keys[..., bounds[:-1] + (shares * np.diff(bounds)).astype(np.intp)]


def quantile_edges(observed: Array) -> Array:
    """Return each bin's greatest key, from a sorted sample of the keys that are not missing."""
    edges = np.full(N_BINS, MISSING - 1)
    edges[MISSING_BIN] = MISSING
    if len(observed):
        picks = observed[np.arange(1, MISSING_BIN) * len(observed) // MISSING_BIN]
        # A value that fills several bins gets one to itself, which never needs opening.
        chosen = np.sort(np.append(picks, picks[1:][picks[1:] == picks[:-1]] - 1))
        chosen = chosen[np.append(True, chosen[1:] != chosen[:-1])]
        edges[: len(chosen)] = chosen
    return edges


def bin_keys(keys: Array, edges: Array, bins: Array) -> None:
    """Fill `bins` with each key's bin: first find its group of `EDGES` bins, and then the bin."""
    groups = edges.reshape(EDGES, EDGES)
    _bin_keys(keys, groups[:, -1].copy(), groups, bins)


@kernel
def _bin_keys(keys: Array, group_ends: Array, groups: Array, bins: Array) -> None:
    # In two loops, neither waits for its own result: twice as fast as one.
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        chunk = keys[start : start + _ROWS_AT_ONCE]
        chunk_bins = bins[start : start + _ROWS_AT_ONCE]
        for i in range(len(chunk)):
            chunk_bins[i] = count_below(group_ends, chunk[i])
        for i in range(len(chunk)):
            chunk_bins[i] = unsigned(EDGES) * chunk_bins[i] + count_below(
                groups[chunk_bins[i]], chunk[i]
            )
