"""The weakest-link sequence of cost-complexity pruning. docs/algorithms.md derives it."""

from typing import NamedTuple

import numpy as np

from frametree.model.shape import Shape
from frametree.runtime.compiled import Array, helper, kernel
from frametree.runtime.tolerances import ALPHA_TIE, SUM_TIE


class Path(NamedTuple):
    """The nested subtrees, from the whole tree down."""

    alpha: Array
    leaves: Array
    error: Array
    node_alpha: Array  # by node: the least alpha at which it is not split
    splits: Array  # the nodes, in the order in which their splits are undone

    def collapsed(self, step: int) -> Array:
        return np.asarray(self.node_alpha <= self.alpha[step])


def weakest_links(shape: Shape, error: Array, keep_root: bool) -> Path:
    """With `keep_root` the first split is never pruned, and the path ends at two leaves."""
    gain = np.maximum(shape.step_gains(np.ascontiguousarray(error)), 0)
    gain[0] = np.inf if keep_root else gain[0]
    node_alpha = np.zeros(len(gain))
    _critical_alphas(
        shape.parent, shape.right, gain.copy(), node_alpha, np.empty((3, len(gain)), np.int64)
    )
    inner = np.flatnonzero(~shape.is_leaf & (node_alpha < np.inf))
    inner = inner[np.argsort(node_alpha[inner])]
    alpha = np.maximum(node_alpha[inner], np.finfo(float).tiny)
    # Links that are equally weak, within rounding, go in one step.
    is_first = alpha > (1 + ALPHA_TIE) * np.concatenate([[0], alpha[:-1]])
    node_alpha[inner] = alpha[is_first][is_first.cumsum() - 1]
    removed = np.append(np.flatnonzero(is_first), len(inner))
    lost = np.concatenate([[0], gain[inner].cumsum()])[removed]
    return Path(
        np.concatenate([[0], alpha[is_first]]),
        shape.is_leaf.sum() - removed,
        error[shape.is_leaf].sum() + lost,
        node_alpha,
        inner,
    )


@kernel
def _critical_alphas(parent: Array, right: Array, gain: Array, alpha: Array, work: Array) -> None:
    """Bottom up, a split absorbs the strongest links below it while they beat its own mean gain.

    The links that remain under a node are a skew heap with that node on top.
    """
    splits, first, second = work[0], work[1], work[2]
    for node in range(len(parent) - 1, -1, -1):
        if right[node] < 0:
            continue
        below = node + 1 if right[node + 1] >= 0 else -1
        heap = _meld(alpha, first, second, below, right[node] if right[right[node]] >= 0 else -1)
        splits[node] = 1
        while heap >= 0 and alpha[heap] > gain[node] / splits[node]:
            gain[node] += gain[heap]
            splits[node] += splits[heap]
            heap = _meld(alpha, first, second, first[heap], second[heap])
        alpha[node], first[node], second[node] = gain[node] / splits[node], heap, -1
    for node in range(1, len(parent)):
        alpha[node] = min(alpha[node], alpha[parent[node]])


@helper
def _meld(alpha: Array, first: Array, second: Array, a: int, b: int) -> int:
    top = last = -1
    while max(a, b) >= 0:
        if a < 0 or (b >= 0 and alpha[b] > alpha[a]):
            a, b = b, a
        if last < 0:
            top = a
        else:
            first[last] = a
        if b < 0:
            break
        last, a = a, second[a]
        second[last] = first[last]
    return top


def no_worse_as_leaves(shape: Shape, loss: Array) -> Array:
    """Bottom up, the nodes whose own loss is no more than that of the best tree below them."""
    collapsed = np.zeros(len(loss), bool)
    _collapse_upward(shape.right, np.array(loss, np.float64), collapsed)
    return collapsed


@kernel
def _collapse_upward(right: Array, best: Array, collapsed: Array) -> None:
    for node in range(len(right) - 1, -1, -1):
        if right[node] >= 0:
            below = best[node + 1] + best[right[node]]
            collapsed[node] = best[node] <= below * (1 + SUM_TIE)
            best[node] = min(best[node], below)
