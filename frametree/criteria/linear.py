"""Least squares with an equation on each side."""

import math
from typing import NamedTuple, Self

import numpy as np

from frametree.compiled import Array, compiled_methods
from frametree.criteria import gram, moments
from frametree.criteria.base import EPSILON, POSITION, Node, Rows, tolerance
from frametree.criteria.two_sided import Cuts, TwoSided, allocate_cuts
from frametree.data.batch import Block
from frametree.model.shape import Shape

EXACT_BUDGET = 6_000_000  # rows * (regressors + 2)³ in a node
_SHORTLIST = 16
_SIDE, _WHOLE, _OTHER, _WORK = 0, 1, 2, 3


class LinearArrays(NamedTuple):
    rows: Rows
    residual: Array  # by position: what the node's own equation leaves unexplained
    cuts: Cuts
    grams: Array
    groups: Array
    # Regressors are measured from one of the side's own rows: a constant one is then exactly
    # zero, and an outlier on the other side costs no digits.
    origin: Array
    batch: Array
    batch_weights: Array


@compiled_methods("add_entries", "subtract_fit")
class Linear(LinearArrays, TwoSided):
    @classmethod
    def allocate(cls, rows: Rows, groups: int, threads: int) -> list[Self]:
        n, size = len(rows.at), rows.regressors.shape[1] + 2
        residual = np.empty(n)

        def own() -> tuple[Array, Array, Array, Array, Array]:
            grams, by_group = np.zeros((5, size, size)), np.empty((groups, size, size))
            batch = np.ones((gram.BATCH + 2, size))
            return grams, by_group, np.empty(size + 16), batch, np.empty(gram.BATCH + 16)

        return [cls(rows, residual, allocate_cuts(n), *own()) for _ in range(threads)]

    @classmethod
    def cost(cls, block: Block) -> int:
        return 10 + (int(block.regressors.shape[1]) + 2) ** 2 // 4

    @classmethod
    def summarise(cls, rows: Rows, nodes: Array) -> Array:
        return moments.of_leaves(rows, nodes)

    @classmethod
    def roll_up(cls, shape: Shape, summary: Array) -> Array:
        return moments.roll_up(shape, summary)

    @classmethod
    def merge(cls, first: Array, second: Array) -> Array:
        return moments.merge(first, second)

    @classmethod
    def from_measure(cls, rows: Rows, measured: Array, count: int) -> tuple[Node, Array]:
        products = measured[: moments.MEAN].copy()
        error = gram.eliminate(products, products, np.empty_like(products))
        weight, mean = measured[moments.WEIGHT, 0], measured[moments.MEAN, -1]
        return Node(0, count, weight, mean, error, 0.0, 0.0, 1.0, 1.0, 1.0, 1), measured

    def add_entries(self, matrix: Array, entries: Array) -> None:
        rows, batch = self.rows, self.batch
        for start in range(0, len(entries), gram.BATCH):
            for slot in range(gram.BATCH):
                position = entries[min(start + slot, len(entries) - 1)] & POSITION
                row = rows.at[position]
                self.batch_weights[slot] = rows.weight[row] if start + slot < len(entries) else 0.0
                for j in range(rows.regressors.shape[1]):
                    batch[slot, j + 1] = rows.regressors[row, j] - self.origin[j]
                batch[slot, -1] = self.residual[position]
            gram.add_rows(matrix, batch, self.batch_weights)

    def prepare(self, start: int, stop: int, entries: Array) -> Node:
        rows, side, slopes = self.rows, self.grams[_SIDE], self.grams[_OTHER, 0]
        first = rows.target[rows.at[start]]
        for position in range(start, stop):
            self.residual[position] = rows.target[rows.at[position]] - first
        blank = Node(start, stop, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0)
        self.open_side(blank, np.uint32(start))
        error = mean = blur = 0.0
        for attempt in range(
            2
        ):  # the second fit, to the residuals, removes the first one's rounding
            gram.clear(side)
            self.extend_side(blank, entries)
            error = self.fit_side(blank)[0]
            if attempt == 0:
                mean = first + side[0, -1] / side[0, 0]
                gram.back_substitute(self.grams[_WORK], slopes)
                blur = self.subtract_fit(start, stop, slopes)
        noise = (8 * EPSILON) ** 2 * blur + 1e-12 * side[-1, -1]
        error = error if error > noise else 0.0
        ties = noise + 10 * tolerance(error, math.sqrt(noise) * math.sqrt(error) * 1e-3)
        return Node(start, stop, side[0, 0], mean, error, ties, 0.0, 1.0, 1.0, 1.0, 1)

    def subtract_fit(self, start: int, stop: int, slopes: Array) -> float:
        """Returns the summed squares of the terms' sizes, which set the rounding in a residual."""
        rows, squares = self.rows, 0.0
        for position in range(start, stop):
            row = rows.at[position]
            fitted, size = slopes[0], abs(rows.target[row])
            for j in range(rows.regressors.shape[1]):
                fitted += slopes[j + 1] * (rows.regressors[row, j] - self.origin[j])
                size += abs(slopes[j + 1] * rows.regressors[row, j])
            self.residual[position] -= fitted
            squares += rows.weight[row] * size * size
        return squares

    def first_stride(self, rows: int) -> tuple[int, bool]:
        if rows * self.batch.shape[1] ** 3 <= EXACT_BUDGET:
            return 8, True
        return max(rows // _SHORTLIST, 1), False

    def open_side(self, node: Node, entry: int) -> None:
        row = self.rows.at[entry & POSITION]
        for j in range(self.rows.regressors.shape[1]):
            self.origin[j] = self.rows.regressors[row, j]
        gram.clear(self.grams[_SIDE])

    def extend_side(self, node: Node, entries: Array) -> None:
        self.add_entries(self.grams[_SIDE], entries)

    def fit_side(self, node: Node) -> tuple[float, float]:
        return gram.eliminate(self.grams[_SIDE], self.grams[_SIDE], self.grams[_WORK]), 0.0

    def focus(self, node: Node, entries: Array) -> None:
        self.open_side(node, entries[0])
        self.extend_side(node, entries)
        self.cuts.whole_error[0] = self.fit_side(node)[0]

    def clear_groups(self, node: Node, count: int) -> None:
        self.open_side(node, np.uint32(node.start))
        for group in range(count):
            gram.clear(self.groups[group])

    def add_to_group(self, node: Node, group: int, entries: Array) -> None:
        self.add_entries(self.groups[group], entries)

    def order_groups(self, node: Node, count: int, scores: Array) -> bool:
        """By mean residual."""
        whole = self.grams[_WHOLE]
        gram.clear(whole)
        for group in range(count):
            gram.combine(whole, whole, self.groups[group], 1.0)
            scores[group] = self.groups[group, 0, -1] / self.groups[group, 0, 0]
        return False

    def clear_left(self, node: Node) -> None:
        gram.clear(self.grams[_SIDE])

    def move_group(self, node: Node, group: int, sign: int) -> None:
        gram.combine(self.grams[_SIDE], self.grams[_SIDE], self.groups[group], float(sign))

    def sides(self, node: Node) -> tuple[float, float, float]:
        side, whole, other, work = (
            self.grams[_SIDE],
            self.grams[_WHOLE],
            self.grams[_OTHER],
            self.grams[_WORK],
        )
        gram.combine(other, whole, side, -1.0)
        errors = gram.eliminate(side, whole, work) + gram.eliminate(other, whole, work)
        return self.cuts.whole_error[0] - errors, 0.0, 0.0

    def explained(self, node: Node, count: int) -> float:
        gain = 0.0
        for group in range(count):
            gain += self.groups[group, 0, -1] ** 2 / self.groups[group, 0, 0]
        return gain
