"""Take a leaf's rows out of each shard, so that it can be finished in one place."""

import numpy as np

from frametree.encode.block import Block, concatenate
from frametree.runtime.compiled import Array
from frametree.search.shards.passes import Placed, Shard, binned


def cut_leaf(shard: Shard, placed: Placed, leaf: int, stride: int) -> Block:
    """Return the leaf's rows, or one from each run of `stride`.

    The one is drawn at random, since the rows may be periodic.
    """
    rows = placed.rows_of(leaf)
    if stride > 1:
        picks = np.arange(0, len(rows), stride)
        picks += np.random.default_rng([len(rows), int(rows.sum())]).integers(0, stride, len(picks))
        rows = rows[picks[picks < len(rows)]]
    return shard.block.take(rows)


def runs_within(rows: Array, most: int) -> list[list[int]]:
    """Group the shards that have some rows into runs of at most so many rows."""
    runs: list[list[int]] = []
    room = 0
    for shard in np.flatnonzero(rows).tolist():
        if rows[shard] > room:
            runs.append([])
            room = most
        runs[-1].append(shard)
        room -= rows[shard]
    return runs


def join_pieces(edges: Array, *pieces: Block) -> Shard:
    return binned(concatenate(pieces, sum(map(len, pieces))), edges)


def regroup(shard: Shard, placed: Placed) -> Block:
    """Return the rows in leaf order, so that a leaf's rows can be read in one run."""
    return shard.block.take(placed.at)


def bounds_of(placed: Placed) -> Array:
    return placed.bounds.copy()
