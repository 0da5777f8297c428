"""The sufficient statistics of numbers and classes, which add up over batches and nodes."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from frametree.runtime.compiled import Array
from frametree.targets.figures.base import Figures, T, TreeShape
from frametree.targets.ratio import ratio
from frametree.targets.rows import Outcomes


class Sums(NamedTuple):
    """Sums over the rows of each node."""

    rows: Array
    weight: Array
    squared_weight: Array
    amounts: Array  # with a column for each moment of a number, or for each class

    @property
    def effective_rows(self) -> Array:
        """The effective sample size (Kish, 1965)."""
        return ratio(np.square(self.weight), self.squared_weight)

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(np.add, self, other))

    def over_subtrees(self, shape: TreeShape) -> "Sums":
        return Sums(*map(shape.sum_up, self))


class SummedFigures(Figures[T, Sums]):
    """Figures whose statistics are `Sums`."""

    def merge(self, batches: Iterable[Sums]) -> Sums:
        return functools.reduce(Sums.plus, batches)

    def regroup(self, statistics: Sums, new_node: Array, n_nodes: int) -> Sums:
        def summed(values: Array) -> Array:
            if values.ndim > 1:
                return np.column_stack([summed(column) for column in values.T])
            return np.bincount(new_node + 1, values, n_nodes + 1)[1:]

        return Sums(*map(summed, statistics))


def sums_by_leaf(leaf: Array, rows: Outcomes, amounts: Array) -> Sums:
    """Count and weigh the rows in each leaf. `amounts` have been summed by leaf already."""
    n_nodes = len(amounts)
    weight = rows.weight * rows.exposure
    return Sums(
        rows=np.bincount(leaf, rows.counts * (rows.weight > 0), n_nodes),
        weight=np.bincount(leaf, weight, n_nodes),
        squared_weight=np.bincount(leaf, weight * rows.weight / rows.counts.clip(1), n_nodes),
        amounts=amounts,
    )
