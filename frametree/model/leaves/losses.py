"""The sums of held-out losses by node, from which a subtree's loss and its spread follow.

Over the rows that reach a node they are w·l, w²·l, w²·l² and w²·l·r. Here w is a row's weight, l is
its loss at the node over `scale`, which keeps the squares in range, and r is l at the root.
"""

from collections.abc import Callable, Sequence

import numpy as np

from frametree.encode.block import Block
from frametree.model.shape import Shape
from frametree.model.walk import Router
from frametree.runtime.compiled import Array, kernel

N_SUMS = 4
LOSS, CROSS, SQUARES, WITH_ROOT = range(N_SUMS)
Loss = Callable[[Array, Block, Array], Array]  # as `Leaves.loss`
_PAIRS_PER_STEP = 200_000  # of a row and a node on its path, that are in memory at once


def sums_along_paths(
    shape: Shape, router: Router, losses: Sequence[Loss], scale: float, block: Block
) -> Array:
    """Return the sums by loss and node, scoring each row at every node on its path.

    This suits any loss, but is the slowest way.
    """
    leaf = router.leaves(block.keys)
    sums = np.zeros((len(losses), len(shape.right), N_SUMS))
    path_length = int(shape.depth[leaf].mean() + 1) if len(leaf) else 1
    step = max(_PAIRS_PER_STEP // path_length, 1)
    for start in range(0, len(leaf), step):
        rows, nodes = shape.ancestry(leaf[start : start + step])
        rows += start
        for loss, node_sums in zip(losses, sums, strict=True):
            _add_losses(nodes, rows, block.weight, loss(nodes, block, rows) / scale, node_sums)
    return sums


@kernel
def _add_losses(nodes: Array, rows: Array, weight: Array, loss: Array, sums: Array) -> None:
    at_root = 0.0
    for i in range(len(nodes) - 1, -1, -1):  # backward, each row's path starts at the root
        weighted = weight[rows[i]] * loss[i]
        at_root = weighted if nodes[i] == 0 else at_root
        sums[nodes[i], WITH_ROOT] += weighted * at_root
        sums[nodes[i], LOSS] += weighted
        sums[nodes[i], CROSS] += weighted * weight[rows[i]]
        sums[nodes[i], SQUARES] += weighted * weighted


def class_weights_by_leaf(router: Router, n_classes: int, block: Block) -> Array:
    """Return by node and class the sums of w and of w² over the rows that end there."""
    cell = router.leaves(block.keys).astype(np.intp) * n_classes + block.target.astype(np.intp)
    weights = np.zeros((len(router.steps) * n_classes, 2))
    _add_weights(cell, block.weight, weights)
    return weights.reshape(-1, n_classes, 2)


@kernel
def _add_weights(cell: Array, weight: Array, weights: Array) -> None:
    for row in range(len(cell)):
        weights[cell[row], 0] += weight[row]
        weights[cell[row], 1] += weight[row] * weight[row]


def sums_from_classes(weights: Array, loss: Array) -> Array:
    """Return each node's sums, from its classes' sums of w and w² and its loss for each class."""
    sums = np.empty((len(loss), N_SUMS))
    _weigh_classes(weights, loss, sums)
    return sums


@kernel
def _weigh_classes(weights: Array, loss: Array, sums: Array) -> None:
    for node in range(len(loss)):
        total = cross = squares = with_root = 0.0
        for label in range(loss.shape[1]):
            total += weights[node, label, 0] * loss[node, label]
            weighted = weights[node, label, 1] * loss[node, label]
            cross += weighted
            squares += weighted * loss[node, label]
            with_root += weighted * loss[0, label]
        sums[node, LOSS] = total
        sums[node, CROSS] = cross
        sums[node, SQUARES] = squares
        sums[node, WITH_ROOT] = with_root
