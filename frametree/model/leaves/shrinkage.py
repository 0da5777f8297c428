"""Move each node's estimate toward its ancestors', and hold it to the monotone constraints."""

from collections.abc import Sequence

import numpy as np

from frametree.encode.encoding import Encoding
from frametree.features.keys import MISSING
from frametree.model.grown import Grown
from frametree.runtime.compiled import Array, kernel


def shrink(grown: Grown, values: Array, strengths: Sequence[float]) -> Array:
    """Return the values by strength, node and output, after hierarchical shrinkage.

    Each step to a child is divided by 1 + strength / the parent's weight (Agarwal et al., 2022).
    """
    values = np.array(values, order="C")
    weight = grown.nodes["weight"].copy()
    by_item = values.T.copy()  # numpy is slow to reduce down a narrow array
    low, high = by_item.min(axis=1), by_item.max(axis=1)
    shrunk = np.empty((len(strengths), *values.shape))
    for strength, at_strength in zip(strengths, shrunk, strict=True):
        if strength:
            _shrink(grown.shape.parent, weight, values, float(strength), low, high, at_strength)
        else:
            at_strength[:] = values
    return shrunk


@kernel
def _shrink(
    parent: Array,
    weight: Array,
    values: Array,
    strength: float,
    low: Array,
    high: Array,
    shrunk: Array,
) -> None:
    # The steps are summed apart from the root's value, whose size would round them.
    for item in range(values.shape[1]):
        shrunk[0, item] = 0
    for node in range(1, len(parent)):
        parent_node = parent[node]
        divisor = 1 + strength / weight[parent_node]
        for item in range(values.shape[1]):
            step = (values[node, item] - values[parent_node, item]) / divisor
            shrunk[node, item] = shrunk[parent_node, item] + step
    for node in range(len(parent)):
        for item in range(values.shape[1]):
            value = values[0, item] + shrunk[node, item]
            shrunk[node, item] = min(max(value, low[item]), high[item])


def keep_monotone(grown: Grown, encoding: Encoding, value: Array) -> Array:
    """Hold each monotone split's subtrees to their own side of one value.

    The search puts the two children in order. Their descendants may still cross each other.
    """
    shape = grown.shape
    if not encoding.directions.any() or len(value) == 1:
        return value
    value = value.copy()
    inner = ~shape.is_leaf
    test = grown.tests[grown.nodes["first_test"][inner]]
    direction = np.zeros(len(value), np.int64)
    direction[inner] = encoding.directions[test["column"]] * (test["above"] != MISSING)
    low, high = np.full(len(value), -np.inf), np.full(len(value), np.inf)
    _hold_to_sides(shape.right, direction, low, high, value)
    return value


@kernel
def _hold_to_sides(right: Array, direction: Array, low: Array, high: Array, value: Array) -> None:
    """Clip each value to the range that its ancestors allow, from the root down."""
    for node in range(len(right)):
        if right[node] < 0:
            continue
        lower, upper = (node + 1, right[node]) if direction[node] > 0 else (right[node], node + 1)
        for child in (lower, upper):
            low[child], high[child] = low[node], high[node]
            value[child] = min(max(value[child], low[node]), high[node])
        if direction[node]:
            between = (value[lower] + value[upper]) / 2
            high[lower] = low[upper] = between
            value[lower], value[upper] = min(value[lower], between), max(value[upper], between)
