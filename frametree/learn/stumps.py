"""The search, stopped after one split of a node's rows."""

from dataclasses import replace

import numpy as np

from frametree.learn.sample import Encoded
from frametree.model.grown import Grown
from frametree.search.in_memory import grow_block, job_for
from frametree.workers import Workers


def stump(node: Encoded, forced: str | None = None) -> Grown:
    """A split was asked for, so of the limits only those on a leaf's size hold."""
    options = replace(
        node.options,
        max_depth=1,
        max_leaf_nodes=None,
        min_samples_split=2,
        min_gain=0.0,
        first_split=forced,
    )
    min_leaf = options.leaf_rows(node.encoding.counted_rows)
    job = job_for(options, node.encoding, node.criterion, min_leaf, 1.0)
    with Workers(options.threads) as workers:
        return grow_block(node.block, job, workers)


def one_feature(node: Encoded, feature: int) -> Encoded:
    block = replace(node.block, keys=node.block.keys[feature : feature + 1])
    return Encoded(block, node.encoding.only(np.array([feature])), node.options)
