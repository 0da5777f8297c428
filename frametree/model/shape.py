"""The shape of a tree in preorder, and the passes up and down it."""

from typing import NamedTuple

import numpy as np

from frametree.runtime.compiled import Array, kernel, signed
from frametree.runtime.tolerances import CONSISTENT


class Shape(NamedTuple):
    """The links of a binary tree whose nodes are in preorder.

    A node's left child is the next node. The root's parent and a leaf's right are -1.
    """

    parent: Array
    right: Array
    depth: Array

    @property
    def is_leaf(self) -> Array:
        return self.right < 0

    def sum_up(self, amounts: Array) -> Array:
        """Return each node's total over its subtree, itself included."""
        totals = np.array(amounts, np.float64, order="C")
        _add_to_parents(self.parent, totals.reshape(len(totals), -1))
        return totals

    def sum_down(self, amounts: Array) -> Array:
        """Return each node's total along its path from the root, itself included."""
        totals = np.array(amounts, np.float64, order="C")
        _add_from_parents(self.parent, totals.reshape(len(totals), -1))
        return totals

    def collapse(self, collapsed: Array) -> tuple[Array, "Shape"]:
        """Return the nodes that remain when those of this mask become leaves, and their shape."""
        kept = np.flatnonzero(self.sum_down(collapsed) == collapsed)  # no ancestor is collapsed
        return kept, shape_from(~(self.is_leaf | collapsed)[kept], self.depth[kept])

    def step_gains(self, loss: Array) -> Array:
        """Return how much each split lowers a loss that is given by node, and 0 at the leaves."""
        inner = np.flatnonzero(self.right >= 0)
        gains = np.zeros_like(loss)
        gains[inner] = loss[inner] - loss[inner + 1] - loss[self.right[inner]]
        return gains

    def adds_up(self, amounts: Array) -> bool:
        """Tell whether each split's amount is the sum of its children's."""
        return bool((np.abs(self.step_gains(amounts)) <= CONSISTENT * amounts).all())

    def by_depth(self) -> list[Array]:
        """Return the nodes of each depth, from the root down."""
        order = np.argsort(self.depth, kind="stable")
        return np.split(order, np.bincount(self.depth).cumsum()[:-1])

    def nearest(self, is_wanted: Array) -> Array:
        """Return for each node itself if it is wanted, or else its nearest wanted ancestor."""
        nearest = np.arange(len(is_wanted))
        for node in np.flatnonzero(~is_wanted[1:]) + 1:  # a parent comes first
            nearest[node] = nearest[self.parent[node]]
        return nearest

    def subtree_end(self, node: int) -> int:
        """Return the first node after this one's subtree, which ends with its rightmost leaf."""
        while self.right[node] >= 0:
            node = self.right[node]
        return int(node) + 1

    def is_within(self, nodes: Array, ancestor: int) -> Array:
        """Tell which of these nodes lie in the subtree of one node."""
        return np.asarray((ancestor <= nodes) & (nodes < self.subtree_end(ancestor)))

    def strahler_numbers(self) -> list[int]:
        """Return each subtree's Strahler number, with 0 for a leaf."""
        numbers = [0] * len(self.right)
        for node in np.flatnonzero(self.right >= 0)[::-1]:
            left = numbers[node + 1]
            right = numbers[self.right[node]]
            numbers[node] = max(left, right) + (left == right)
        return numbers

    def path_to(self, node: int) -> list[int]:
        """Return the nodes from the root to this one."""
        path = [node]
        while path[-1]:
            path.append(int(self.parent[path[-1]]))
        return path[::-1]

    def ancestry(self, leaf: Array) -> tuple[Array, Array]:
        """Return the rows and nodes of every pair in which the row passes through the node.

        Each row's nodes run from its leaf up to the root.
        """
        lengths = self.depth[leaf] + 1
        nodes = np.empty(lengths.sum(), np.int64)
        _list_ancestors(self.parent, leaf.astype(np.int64, copy=False), nodes)
        return np.repeat(np.arange(len(leaf)), lengths), nodes


def open_branches(is_inner: Array) -> Array:
    """Count the subtrees that are still to come after each node. A tree ends at the first 0."""
    return np.asarray(1 + np.cumsum(2 * is_inner.astype(np.int64) - 1))


def shape_from(is_inner: Array, depth: Array) -> Shape:
    """Return the shape of a tree, from which of its nodes in preorder are splits."""
    # A node's right child is the next node that starts with as many branches open.
    before = open_branches(is_inner) - 2 * is_inner + 1
    order = np.argsort(before.astype(np.min_scalar_type(before.max())), kind="stable")  # by radix
    right, parent = np.full((2, len(order)), -1, np.int64)
    right[order[:-1]] = order[1:]
    right[~is_inner] = -1
    inner = np.flatnonzero(is_inner)
    parent[inner + 1] = parent[right[inner]] = inner
    return Shape(parent, right, depth.astype(np.int64))


@kernel
def _add_to_parents(parent: Array, totals: Array) -> None:
    for node in range(len(parent) - 1, 0, -1):
        for item in range(totals.shape[1]):
            totals[parent[node], item] += totals[node, item]


@kernel
def _add_from_parents(parent: Array, totals: Array) -> None:
    for node in range(1, len(parent)):
        for item in range(totals.shape[1]):
            totals[node, item] += totals[parent[node], item]


@kernel
def _list_ancestors(parent: Array, leaf: Array, nodes: Array) -> None:
    count = 0
    for row in range(len(leaf)):
        node = signed(leaf[row])
        while node >= 0:
            nodes[count] = node
            count += 1
            node = parent[node]
