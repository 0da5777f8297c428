"""Score held-out rows at every node, and prune by what they show."""

from collections.abc import Sequence

import numpy as np

from frametree.compiled import Array, kernel
from frametree.encode.batch import Block
from frametree.model.leaves import Leaves
from frametree.model.shape import Shape
from frametree.model.walk import Router
from frametree.tolerances import SUM_TIE

LOSS, CROSS, SQUARES, WITH_ROOT = range(4)
_PAIRS_PER_STEP = 200_000


def node_losses(
    shape: Shape, router: Router, estimates: Sequence[Leaves], unit: float, block: Block
) -> Array:
    """By node and estimate, over the rows that reach the node: sums of w·l, w²·l, w²·l², w²·l·r.

    l is a row's loss there over `unit`, which keeps the squares in range. r is l at the root.
    """
    leaf = router.leaves(block.keys)
    sums = np.zeros((len(shape.right), len(estimates), 4))
    step = max(_PAIRS_PER_STEP // int(shape.depth[leaf].mean() + 1), 1) if len(leaf) else 1
    for start in range(0, len(leaf), step):
        rows, nodes = shape.ancestry(leaf[start : start + step])
        rows += start
        for index, leaves in enumerate(estimates):
            loss = leaves.loss(nodes, block, rows) / unit
            _add_losses(nodes, rows, block.weight, loss, sums, index)
    return sums


@kernel
def _add_losses(
    nodes: Array, rows: Array, weight: Array, loss: Array, sums: Array, estimate: int
) -> None:
    at_root = 0.0
    for i in range(len(nodes) - 1, -1, -1):  # backward, each row's path starts at the root
        weighted = weight[rows[i]] * loss[i]
        at_root = weighted if nodes[i] == 0 else at_root
        sums[nodes[i], estimate, WITH_ROOT] += weighted * at_root
        sums[nodes[i], estimate, LOSS] += weighted
        sums[nodes[i], estimate, CROSS] += weighted * weight[rows[i]]
        sums[nodes[i], estimate, SQUARES] += weighted * weighted


def no_worse_as_leaves(shape: Shape, loss: Array) -> Array:
    """Bottom up, the nodes whose own loss is no more than that of the best tree below them."""
    best, collapsed = loss.copy(), np.zeros(len(loss), bool)
    for level in reversed(shape.by_depth()):
        inner = level[~shape.is_leaf[level]]
        below = best[inner + 1] + best[shape.right[inner]]
        collapsed[inner] = loss[inner] <= below * (1 + SUM_TIE)
        best[inner] = np.minimum(loss[inner], below)
    return collapsed
