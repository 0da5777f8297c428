"""The search, stopped after one split of a node's rows."""

from dataclasses import replace

from frametree.compiled import Array
from frametree.learn.sample import Encoded
from frametree.model.grown import Grown
from frametree.search.in_memory import grow_block, job_for
from frametree.search.screening import screen
from frametree.workers import Workers


def at_node(whole: Encoded, rows: Array) -> Encoded:
    """Whether rare levels are pooled is judged on all rows, as in a fit."""
    encoding, _ = screen(whole.encoding, lambda measure, _: measure(whole.block))
    return whole._replace(encoding=encoding).take(rows)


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
    min_leaf = options.leaf_rows(node.encoding.rows)
    job = job_for(options, node.encoding, node.criterion, min_leaf, 1.0)
    with Workers(options.threads) as workers:
        return grow_block(node.block, job, workers)


def one_feature(node: Encoded, feature: int) -> Encoded:
    block, encoding, own = node.block, node.encoding, slice(feature, feature + 1)
    vocabulary = encoding.vocabularies.get(feature)
    encoding = replace(
        encoding,
        features=encoding.features[own],
        vocabularies={} if vocabulary is None else {0: vocabulary},
        has_float_keys=encoding.has_float_keys[own],
        directions=encoding.directions[own],
        pools_rare=encoding.pools_rare[own],
    )
    return Encoded(replace(block, keys=block.keys[own]), encoding, node.options)
