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

# Applies `measure(block)` to every block of a fit, and combines the results, by default by adding.
Total = Callable[..., Any]
# The same for `measure(leaf, block)`, where `leaf` holds the leaf of each of the block's rows.
ByLeaves = Callable[..., Any]

# Columns that every node table has. NaN stands for null, and no class weight counts in them.
FIGURES = (
    "observed",  # the mean, or the focus class's rate
    "observed_variance",
    "effective_rows",  # (Σw)² / Σw²
    "fitted_error",  # the total error of the node's own prediction; for classes, its label
)


def routed(total: Total, router: Router) -> ByLeaves:
    """Return a total that routes each block's rows to their leaves before it measures them."""

    def by_leaves(measure: Callable[[Array, Block], Array], combine: object = np.add) -> Any:
        return total(functools.partial(_measure_at_leaves, router, measure), combine=combine)

    return by_leaves


def _measure_at_leaves(
    router: Router, measure: Callable[[Array, Block], Array], block: Block
) -> Array:
    return measure(router.leaves(block.keys), block)


def effective_rows(grown: Grown, encoding: Encoding, by_leaves: ByLeaves) -> Array:
    """Return each node's effective sample size, without class weights."""
    if encoding.roles.weight is None:
        return np.asarray(grown.nodes["stop"] - grown.nodes["start"], np.float64)
    factors = encoding.classes.weights if encoding.classes else None
    by_leaf = by_leaves(functools.partial(_weight_sums, len(grown.nodes), factors))
    weight, squared_weight = grown.shape.sum_up(by_leaf).T
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nan_to_num(np.square(weight) / squared_weight))


def _weight_sums(n_nodes: int, factors: Array | None, leaf: Array, block: Block) -> Array:
    """Sum the weights and their squares by leaf, once the class `factors` are divided out."""
    weight = block.weight if factors is None else block.weight / factors[block.target.astype(int)]
    return np.column_stack([np.bincount(leaf, w, n_nodes) for w in (weight, weight**2)])
