"""Minimal cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984).

docs/algorithms.md derives this O(n log n) form of the weakest-link sequence.
"""

from typing import NamedTuple

import numpy as np

from frametree.model.shape import Shape
from frametree.runtime.compiled import Array, helper, kernel
from frametree.runtime.tolerances import ALPHA_TIE, SUM_TIE


class Path(NamedTuple):
    """The nested subtrees, from the whole tree down. The first three fields are by step."""

    alpha: Array  # the least cost of a leaf at which the subtree is the best
    leaves: Array
    error: Array
    node_alpha: Array  # by node: the least alpha at which it is not split
    splits: Array  # the inner nodes, in the order in which their splits are undone

    def collapsed(self, step: int) -> Array:
        """Tell which nodes are not split in the subtree at this step."""
        return np.asarray(self.node_alpha <= self.alpha[step])


def weakest_links(shape: Shape, error: Array, keeps_root: bool) -> Path:
    """Return a tree's pruning path. With `keeps_root`, it ends at two leaves and not one."""
    gain = np.maximum(shape.step_gains(np.ascontiguousarray(error)), 0)
    if keeps_root:
        gain[0] = np.inf
    node_alpha = np.zeros(len(gain))
    work = np.empty((3, len(gain)), np.int64)
    _critical_alphas(shape.parent, shape.right, gain.copy(), node_alpha, work)
    splits = np.flatnonzero(~shape.is_leaf & (node_alpha < np.inf))
    splits = splits[np.argsort(node_alpha[splits])]
    alpha = np.maximum(node_alpha[splits], np.finfo(float).tiny)
    # Links that are equally weak, within rounding, go in one step.
    starts_step = alpha > (1 + ALPHA_TIE) * np.concatenate([[0], alpha[:-1]])
    node_alpha[splits] = alpha[starts_step][starts_step.cumsum() - 1]
    n_undone = np.append(np.flatnonzero(starts_step), len(splits))
    lost_gain = np.concatenate([[0], gain[splits].cumsum()])[n_undone]
    return Path(
        alpha=np.concatenate([[0], alpha[starts_step]]),
        leaves=shape.is_leaf.sum() - n_undone,
        error=error[shape.is_leaf].sum() + lost_gain,
        node_alpha=node_alpha,
        splits=splits,
    )


@kernel
def _critical_alphas(parent: Array, right: Array, gain: Array, alpha: Array, work: Array) -> None:
    """Fill `alpha` with the cost of a leaf at which each node stops being split.

    Bottom up, a split absorbs the strongest links below it while they beat its own mean gain. The
    links that remain under a node are a skew heap with that node on top.
    """
    n_splits = work[0]
    heap_left = work[1]
    heap_right = work[2]
    for node in range(len(parent) - 1, -1, -1):
        if right[node] < 0:
            continue
        left_links = node + 1 if right[node + 1] >= 0 else -1
        right_links = right[node] if right[right[node]] >= 0 else -1
        strongest = _meld(alpha, heap_left, heap_right, left_links, right_links)
        n_splits[node] = 1
        while strongest >= 0 and alpha[strongest] > gain[node] / n_splits[node]:
            gain[node] += gain[strongest]
            n_splits[node] += n_splits[strongest]
            strongest = _meld(
                alpha, heap_left, heap_right, heap_left[strongest], heap_right[strongest]
            )
        alpha[node] = gain[node] / n_splits[node]
        heap_left[node] = strongest
        heap_right[node] = -1
    for node in range(1, len(parent)):  # no split outlives its ancestors
        alpha[node] = min(alpha[node], alpha[parent[node]])


@helper
def _meld(alpha: Array, heap_left: Array, heap_right: Array, a: int, b: int) -> int:
    """Merge two skew heaps, given by their tops or -1, and return the top of the result."""
    top = last = -1
    while max(a, b) >= 0:
        if a < 0 or (b >= 0 and alpha[b] > alpha[a]):
            a, b = b, a
        if last < 0:
            top = a
        else:
            heap_left[last] = a
        if b < 0:
            break
        last = a
        a = heap_right[last]
        heap_right[last] = heap_left[last]
    return top


def no_worse_as_leaves(shape: Shape, loss: Array) -> Array:
    """Tell which nodes have no more loss, as leaves, than the best subtree below them has."""
    is_collapsed = np.zeros(len(loss), bool)
    _collapse_upward(shape.right, np.array(loss, np.float64), is_collapsed)
    return is_collapsed


@kernel
def _collapse_upward(right: Array, least_loss: Array, is_collapsed: Array) -> None:
    for node in range(len(right) - 1, -1, -1):
        if right[node] >= 0:
            below = least_loss[node + 1] + least_loss[right[node]]
            is_collapsed[node] = least_loss[node] <= below * (1 + SUM_TIE)
            least_loss[node] = min(least_loss[node], below)
