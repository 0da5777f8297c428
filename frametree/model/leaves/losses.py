"""The sums of held-out losses by node, from which a subtree's loss and its spread follow.

Over the rows that reach a node they are w·l, w²·l, w²·l² and w²·l·r. l is a row's loss there over
`unit`, which keeps the squares in range, and r is l at the root.
"""

from collections.abc import Callable, Sequence

import numpy as np

from frametree.encode.block import Block
from frametree.model.shape import Shape
from frametree.model.walk import Router
from frametree.runtime.compiled import Array, kernel

LOSS, CROSS, SQUARES, WITH_ROOT = range(4)
Loss = Callable[[Array, Block, Array], Array]
_PAIRS_PER_STEP = 200_000


def sums_along_paths(
    shape: Shape, router: Router, losses: Sequence[Loss], unit: float, block: Block
) -> Array:
    """By loss and node. It suits any loss, but scores each row at every node on its path."""
    leaf = router.leaves(block.keys)
    sums = np.zeros((len(losses), len(shape.right), 4))
    step = max(_PAIRS_PER_STEP // int(shape.depth[leaf].mean() + 1), 1) if len(leaf) else 1
    for start in range(0, len(leaf), step):
        rows, nodes = shape.ancestry(leaf[start : start + step])
        rows += start
        for loss, own in zip(losses, sums, strict=True):
            _add_losses(nodes, rows, block.weight, loss(nodes, block, rows) / unit, own)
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
    """By node and class: the sums of w and of w² over the rows that end there."""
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
    """From the class weights that reach each node, and the loss by node and class."""
    sums = np.empty((len(loss), 4))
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
        sums[node, LOSS], sums[node, CROSS] = total, cross
        sums[node, SQUARES], sums[node, WITH_ROOT] = squares, with_root
