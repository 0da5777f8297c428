"""Move each node's estimate toward its ancestors', and hold it to the monotone constraints."""

import numpy as np

from frametree.compiled import Array
from frametree.encode.encoding import Encoding
from frametree.encode.keys import MISSING
from frametree.model.grown import Grown


def shrink(grown: Grown, values: Array, strength: float) -> Array:
    """Each step from parent to child is divided by 1 + strength / the parent's weight."""
    if not strength:
        return values.copy()
    parent = grown.shape.parent
    steps = (values - values[parent]) / (1 + strength / grown.nodes["weight"][parent, None])
    steps[0] = 0
    shrunk = values[0] + grown.shape.sum_down(steps)
    return np.asarray(shrunk.clip(values.min(axis=0), values.max(axis=0)))


def keep_monotone(grown: Grown, encoding: Encoding, value: Array) -> Array:
    """Hold each monotone split's subtrees to their own side of one value.

    The search puts the two children in order. Their descendants may still cross each other.
    """
    shape = grown.shape
    if not encoding.directions.any() or len(value) == 1:
        return value
    value = value.copy()
    low, high = np.full(len(value), -np.inf), np.full(len(value), np.inf)
    for level in shape.by_depth():
        inner = level[~shape.is_leaf[level]]
        left, right = inner + 1, shape.right[inner]
        for child in (left, right):
            low[child], high[child] = low[inner], high[inner]
            value[child] = value[child].clip(low[child], high[child])
        test = grown.tests[grown.nodes["first_test"][inner]]
        direction = encoding.directions[test["column"]] * (test["above"] != MISSING)
        lower = np.where(direction > 0, left, right)[direction != 0]
        upper = np.where(direction > 0, right, left)[direction != 0]
        high[lower] = low[upper] = between = (value[lower] + value[upper]) / 2
        value[lower], value[upper] = (
            np.minimum(value[lower], between),
            np.maximum(value[upper], between),
        )
    return value
