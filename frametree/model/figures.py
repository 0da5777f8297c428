"""What the training rows show at each node, whatever the node predicts."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding
from frametree.model.grown import Grown
from frametree.model.walk import Router
from frametree.runtime.compiled import Array

Total = Callable[..., Array]


class Figures(NamedTuple):
    """Columns of the node table. NaN stands for null. No class weight counts in them."""

    observed: Array  # the mean, or the focus class's rate
    observed_variance: Array
    effective_rows: Array  # (Σw)² / Σw²
    fitted_error: Array  # the total error of the node's own prediction; for classes, its label


def effective_rows(grown: Grown, encoding: Encoding, total: Total) -> Array:
    if encoding.roles.weight is None:
        return np.asarray(grown.nodes["stop"] - grown.nodes["start"], np.float64)
    factors = encoding.classes.weights if encoding.classes else None
    sums = grown.shape.sum_up(total(functools.partial(_weights, grown.router(encoding), factors)))
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.square(sums[:, 0]) / sums[:, 1])


def _weights(router: Router, factors: Array | None, block: Block) -> Array:
    weight = block.weight if factors is None else block.weight / factors[block.target.astype(int)]
    leaf = router.leaves(block.keys)
    return np.column_stack([np.bincount(leaf, w, len(router.steps)) for w in (weight, weight**2)])
