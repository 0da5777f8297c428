"""Spend a budget of leaves on the splits that gain most."""

import heapq
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from frametree.model.grown import Grown

T = TypeVar("T")


def split_best_first(
    root: T, leaves: int, rank: Callable[[T], tuple[float, int]], split: Callable[[T], Iterable[T]]
) -> None:
    """Split the node that gains most, again and again, until there are so many leaves.

    `rank` gives a node's gain, or -inf if it has no split, and its position from the left. `split`
    gives its children.
    """
    frontier: list[tuple[float, int, T]] = []
    fresh: Iterable[T] = [root]
    for _ in range(leaves - 1):
        for node in fresh:
            gain, position = rank(node)
            if gain > -np.inf:
                # Rounded to ten digits, so that gains equal within rounding go to the leftmost.
                heapq.heappush(frontier, (-float(f"{gain:.9e}"), position, node))
        if not frontier:
            return
        fresh = split(heapq.heappop(frontier)[2])


def keep_best_first(grown: Grown, leaves: int) -> Grown:
    """Prune a tree to the splits that best-first growth would have made."""
    gain = np.where(grown.shape.is_leaf, -np.inf, grown.nodes["gain"])
    collapsed = np.ones(len(gain), bool)

    def split(node: int) -> tuple[int, int]:
        collapsed[node] = False
        return node + 1, int(grown.shape.right[node])

    split_best_first(0, leaves, lambda node: (gain[node], node), split)
    return grown.collapse(collapsed)
