"""What the training rows show at each node, whatever the node predicts."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.model.grown import Grown
from frametree.model.walk import Router
from frametree.runtime.compiled import Array

# Each combines a measure over all blocks: a measure of the block, or of its rows' leaves and it.
Total = Callable[..., Any]
ByLeaves = Callable[..., Any]

# Columns that every node table has. NaN stands for null, and no class weight counts in them.
FIGURES = (
    "observed",  # the mean, or the focus class's rate
    "observed_variance",
    "effective_rows",  # (Σw)² / Σw²
    "fitted_error",  # the total error of the node's own prediction; for classes, its label
)


def routed(total: Total, router: Router) -> ByLeaves:
    def by_leaves(measure: Callable[[Array, Block], Array], combine: object = np.add) -> Any:
        return total(functools.partial(_measure_at_leaves, router, measure), combine=combine)

    return by_leaves


def _measure_at_leaves(
    router: Router, measure: Callable[[Array, Block], Array], block: Block
) -> Array:
    return measure(router.leaves(block.keys), block)


def effective_rows(grown: Grown, encoding: Encoding, by_leaves: ByLeaves) -> Array:
    if encoding.roles.weight is None:
        return np.asarray(grown.nodes["stop"] - grown.nodes["start"], np.float64)
    factors = encoding.classes.weights if encoding.classes else None
    sums = grown.shape.sum_up(by_leaves(functools.partial(_weights, len(grown.nodes), factors)))
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.square(sums[:, 0]) / sums[:, 1])


def _weights(nodes: int, factors: Array | None, leaf: Array, block: Block) -> Array:
    weight = block.weight if factors is None else block.weight / factors[block.target.astype(int)]
    return np.column_stack([np.bincount(leaf, w, nodes) for w in (weight, weight**2)])
