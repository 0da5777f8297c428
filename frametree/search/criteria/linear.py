"""Least squares with an equation on each side."""

import math
from typing import NamedTuple, Self

import numpy as np

from frametree.encode.block import Block
from frametree.model.shape import Shape
from frametree.model.summaries import Moments
from frametree.runtime import records
from frametree.runtime.compiled import Array, compiled_methods, signed
from frametree.runtime.tolerances import ELIMINATION_NOISE, EPSILON, EQUATION_TIE_FACTOR
from frametree.search.criteria import gram, moments, score_test
from frametree.search.criteria.base import (
    EVERY_COLUMN,
    POSITION,
    TIED,
    Node,
    Rows,
    Sides,
    node_without_quanta,
    tolerance,
)
from frametree.search.criteria.two_sided import Cuts, Fit, TwoSided, allocate_cuts, sides_of

EXACT_BUDGET = 6_000_000  # rows * (regressors + 2)³ in a node, up to which its search is exact
_SHORTLIST = 16  # about as many cuts of a column are tried first, past that budget
_FEW_REGRESSORS = 20  # with no more than these, every column is searched
_COLUMNS_TIMES_REGRESSORS = 400  # with more, this sets how many columns are
_LEAST_COLUMNS = 4
_BATCHES = 16  # of `gram.BATCH` rows, which are fetched together
_UNCANCELLED = 1e-3  # the share of the residuals' rounding that is taken to reach a gain
_FEW_GROUPS = 40  # with no more than these, each side is summed afresh for each subset
_PADDING = 16  # spare items, which keep two threads off one cache line
_FIRST, _IS_LEFT = 0, 1  # the columns of `members`
_SIDE, _WHOLE, _OTHER, _WORK = 0, 1, 2, 3  # the matrices in `grams`


class LinearArrays(NamedTuple):
    rows: Rows
    design: Array  # by position: 1, the regressors, and the residual of the node's own equation
    cuts: Cuts
    grams: Array
    groups: Array
    members: Array  # by group: its first row's position, and whether it is on the left
    n_groups: Array  # of one item
    # Regressors are measured from one of the side's own rows: a constant one is then exactly
    # zero, and an outlier on the other side costs no digits.
    origin: Array
    vector: Array  # holds nothing from one method to the next
    batch: Array
    batch_weights: Array
    score_sums: Array


@compiled_methods("add_entries", "subtract_fit", "set_origin", "add_group", "fit_groups")
class Linear(LinearArrays, TwoSided):
    """Squared error about a least-squares fit, computed from each side's Gram matrix."""

    @classmethod
    def allocate(cls, rows: Rows, groups: int, threads: int) -> list[Self]:
        n = len(rows.at)
        size = rows.regressors.shape[1] + 2
        width = gram.padded(size)
        design = np.zeros((n, width))
        criteria = []
        for _ in range(threads):
            batch_rows = gram.BATCH * (_BATCHES + 1)
            criterion = cls(
                rows=rows,
                design=design,
                cuts=allocate_cuts(n),
                grams=np.zeros((5, size, width)),
                groups=np.empty((groups, size, width)),
                members=np.empty((groups, 2), np.int64),
                n_groups=np.zeros(1, np.int64),
                origin=np.zeros(width + _PADDING),
                vector=np.zeros(width + _PADDING)[:width],
                batch=np.zeros((batch_rows, width)),
                batch_weights=np.empty(batch_rows + _PADDING),
                score_sums=np.zeros((score_test.SUMS, width)),
            )
            criteria.append(criterion)
        return criteria

    @classmethod
    def cost(cls, block: Block) -> int:
        return 10 + (int(block.regressors.shape[1]) + 2) ** 2 // 4

    @classmethod
    def summarise(cls, rows: Rows, nodes: Array) -> Moments:
        return moments.of_leaves(rows, nodes)

    @classmethod
    def roll_up(cls, shape: Shape, summary: Moments) -> Moments:
        return moments.roll_up(shape, summary)

    @classmethod
    def merge(cls, first: Moments, second: Moments) -> Moments:
        return moments.merge(first, second)

    @classmethod
    def from_measure(
        cls, rows: Rows, measured: Moments, index: int, count: int
    ) -> tuple[Node, Moments]:
        size = measured.mean.shape[1]
        products = np.pad(measured.products[index], ((0, 0), (0, gram.padded(size) - size)))
        error = gram.error_of(products, np.empty_like(products))
        mean = measured.mean[index, -1]
        node = node_without_quanta(0, count, measured.weight[index], mean, error, 0.0)
        return node, records.take(measured, slice(index, index + 1))

    def add_entries(self, matrix: Array, entries: Array) -> None:
        """Add these entries' rows, measured from `origin`, to a Gram matrix."""
        batch = self.batch
        weights = self.batch_weights
        for start in range(0, len(entries), gram.BATCH * _BATCHES):
            chunk = entries[start : start + gram.BATCH * _BATCHES]
            # Fetched in a loop of their own, so that the cache misses overlap.
            for slot in range(len(chunk)):
                position = chunk[slot] & POSITION
                gram.combine_row(batch[slot], self.design[position], 0, -1.0, self.origin)
                weights[slot] = (
                    self.rows.weight[self.rows.at[position]] if self.rows.weighted else 1
                )
            for slot in range(gram.BATCH):
                weights[len(chunk) + slot] = 0
            for slot in range(0, len(chunk), gram.BATCH):
                gram.add_rows(matrix, batch[slot:], weights[slot:])

    def prepare(self, start: int, stop: int, entries: Array) -> Node:
        """Fit the node's equation, and fill `design` with the regressors and its residuals."""
        rows = self.rows
        side = self.grams[_SIDE]
        slopes = self.vector
        first_target = rows.target[rows.at[start]]
        last = len(side) - 1
        for position in range(start, stop):
            row = rows.at[position]
            design = self.design[position]
            shifted_target = rows.target[row] - first_target
            design[0] = 1
            design[last] = shifted_target
            for j in range(1, last):
                design[j] = rows.regressors[row, j - 1]
        blank = node_without_quanta(start, stop, 0.0, 0.0, 0.0, 0.0)
        error = mean = target_rounding = 0.0
        for attempt in range(2):  # a second fit, to the residuals, removes the first one's rounding
            self.open_side(blank, signed(start))
            self.extend_side(blank, entries)
            error = self.fit_side(blank)[0]
            if attempt == 0:
                mean = first_target + side[0, last] / side[0, 0]
                gram.back_substitute(self.grams[_WORK], slopes)
                target_rounding = self.subtract_fit(start, stop, slopes)
        noise = (8 * EPSILON) ** 2 * target_rounding + ELIMINATION_NOISE * side[last, last]
        error = error if error > noise else 0.0
        # Noise of unrelated sign in each residual mostly cancels in their product with the errors.
        in_gain = math.sqrt(noise) * math.sqrt(error) * _UNCANCELLED
        ties = noise + EQUATION_TIE_FACTOR * tolerance(error, in_gain)
        return node_without_quanta(start, stop, side[0, 0], mean, error, ties)

    def subtract_fit(self, start: int, stop: int, slopes: Array) -> float:
        """Replace the design's last column by its residuals from these slopes.

        Return the summed squares of the terms' sizes, which set the rounding in a residual.
        """
        rows = self.rows
        last = self.grams.shape[1] - 1
        squares = 0.0
        for position in range(start, stop):
            row = rows.at[position]
            design = self.design[position]
            fitted = slopes[0]
            size = abs(rows.target[row])
            for j in range(1, last):
                fitted += slopes[j] * (design[j] - self.origin[j])
                size += abs(slopes[j] * design[j])
            design[last] -= fitted
            squares += rows.weight[row] * size * size
        return squares

    def first_stride(self, rows: int) -> tuple[int, bool]:
        if rows * self.grams.shape[1] ** 3 <= EXACT_BUDGET:
            return 8, True
        return max(rows // _SHORTLIST, 1), False

    def most_columns(self, node: Node) -> int:
        regressors = self.grams.shape[1] - 2
        if regressors <= _FEW_REGRESSORS or self.first_stride(node.stop - node.start)[1]:
            return EVERY_COLUMN
        return int(max(_COLUMNS_TIMES_REGRESSORS // regressors, _LEAST_COLUMNS))

    def estimate_gain(
        self, node: Node, entries: Array, observed: int, min_leaf: int, min_weight: float
    ) -> float:
        """Estimate at the cuts that `scan` tries first, with missing values right and then left."""
        sums = self.score_sums
        triangle = self.grams[_WORK]
        n = len(entries)
        best = -math.inf
        stride = self.first_stride(n)[0]
        residual = len(triangle) - 1
        for attempt in range(2 if 0 < observed < n else 1):
            ahead = attempt * (n - observed)
            gram.clear(sums)
            score_test.add_entries(sums, self.rows, self.design, residual, entries[n - ahead :])
            done = 0
            due = max(min_leaf - ahead, 1)
            last = min(n - min_leaf - ahead, observed - attempt)
            while last >= due and entries[last] >= TIED:
                last -= 1
            for cut in range(due, last + 1):
                if (cut >= due and entries[cut] < TIED) or cut == last:
                    score_test.add_entries(
                        sums, self.rows, self.design, residual, entries[done:cut]
                    )
                    best = max(best, score_test.gain_at(sums, triangle, self.origin, min_weight))
                    done = cut
                    due = cut + stride
        return best

    def set_origin(self, position: int) -> None:
        """Measure the regressors from this row's, from now on."""
        for j in range(1, self.grams.shape[1] - 1):
            self.origin[j] = self.design[position, j]

    def open_side(self, node: Node, entry: int) -> None:
        self.set_origin(entry & POSITION)
        gram.clear(self.grams[_SIDE])

    def extend_side(self, node: Node, entries: Array) -> None:
        self.add_entries(self.grams[_SIDE], entries)

    def fit_side(self, node: Node) -> Fit:
        side = self.grams[_SIDE]
        return gram.eliminate(side, side, self.grams[_WORK]), 0.0, side[0, 0]

    def focus(self, node: Node, entries: Array) -> None:
        if len(entries) == node.stop - node.start and self.most_columns(node) < EVERY_COLUMN:
            # Fitting the node again for each span of columns would cost more than searching few.
            self.cuts.whole_error[0] = node.error
            return
        self.open_side(node, signed(entries[0]))
        self.extend_side(node, entries)
        self.cuts.whole_error[0] = self.fit_side(node)[0]

    # Each group is measured from its own first row, which `members` notes beside its side.

    def clear_groups(self, node: Node, count: int) -> None:
        self.n_groups[0] = count
        for group in range(count):
            gram.clear(self.groups[group])
            self.members[group, _FIRST] = -1

    def add_to_group(self, node: Node, group: int, entries: Array) -> None:
        if self.members[group, _FIRST] < 0:
            self.members[group, _FIRST] = entries[0] & POSITION
        self.set_origin(self.members[group, _FIRST])
        self.add_entries(self.groups[group], entries)

    def add_group(self, matrix: Array, group: int, sign: float) -> None:
        """Add `sign` times a group's Gram matrix to one that is measured from `origin`."""
        shift = self.vector
        first = self.design[self.members[group, _FIRST]]
        gram.combine_row(shift, first, 0, -1.0, self.origin)
        shift[0] = shift[len(matrix) - 1] = 0
        gram.add_shifted(matrix, self.groups[group], shift, sign)

    def order_groups(self, node: Node, count: int, scores: Array) -> bool:
        """Score the groups by their mean residuals."""
        for group in range(count):
            sums = self.groups[group]
            scores[group] = sums[0, len(sums) - 1] / sums[0, 0]
        return False

    def clear_left(self, node: Node) -> None:
        self.open_side(node, node.start)
        gram.clear(self.grams[_WHOLE])
        for group in range(self.n_groups[0]):
            self.members[group, _IS_LEFT] = 0
            self.add_group(self.grams[_WHOLE], group, 1.0)

    def move_group(self, node: Node, group: int, sign: int) -> None:
        self.members[group, _IS_LEFT] += sign
        if self.n_groups[0] > _FEW_GROUPS:
            self.add_group(self.grams[_SIDE], group, float(sign))

    def fit_groups(self, node: Node, is_left: int) -> Fit:
        """Sum the groups of one side afresh, and return its fit."""
        is_empty = True
        for group in range(self.n_groups[0]):
            if self.members[group, _IS_LEFT] == is_left:
                if is_empty:
                    self.open_side(node, self.members[group, _FIRST])
                is_empty = False
                self.add_group(self.grams[_SIDE], group, 1.0)
        return self.fit_side(node)

    def sides(self, node: Node) -> Sides:
        """Fit both sides. Few groups are summed afresh, since subtraction loses digits."""
        if self.n_groups[0] <= _FEW_GROUPS:
            left = self.fit_groups(node, signed(1))
            right = self.fit_groups(node, signed(0))
        else:
            side = self.grams[_SIDE]
            other = self.grams[_OTHER]
            whole = self.grams[_WHOLE]
            work = self.grams[_WORK]
            gram.combine(other, whole, side, -1.0)
            left = gram.eliminate(side, whole, work), 0.0, side[0, 0]
            right = gram.eliminate(other, whole, work), 0.0, other[0, 0]
        return sides_of(self.cuts.whole_error[0], left, right)

    def explained(self, node: Node, count: int) -> float:
        gain = 0.0
        for group in range(count):
            sums = self.groups[group]
            gain += sums[0, len(sums) - 1] ** 2 / sums[0, 0]
        return gain
