"""The passes: pure functions from a shard, and the tree so far, to statistics that add up."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from frametree.encode.bins import N_BINS, bin_keys
from frametree.encode.block import Block
from frametree.encode.tags import Fold
from frametree.features.keys import MISSING
from frametree.model.grown import NODE, Piece
from frametree.model.walk import UNDECIDED, side_by_test
from frametree.runtime.compiled import Array, kernel, signed, unsigned
from frametree.runtime.compiled.vectors import aligned_zeros
from frametree.search.criteria.base import Criterion, Node, Rows
from frametree.search.criteria.sums import SUMS, SumCriterion
from frametree.search.histogram_bins import add_note, allocate_notes, note_row

# Keys from low to high are counted in cells of 2^shift keys, starting at the cell `first`.
RANGE = np.dtype([("low", "i8"), ("high", "i8"), ("shift", "i8"), ("first", "i8")])


class Shard(NamedTuple):
    """Some of a fit's rows, and the bin of each of their keys."""

    block: Block
    bins: Array


class Placed(NamedTuple):
    """A shard's training rows, grouped by the leaves of the tree so far."""

    at: Array
    bounds: Array  # where each leaf's rows start in `at`, and then its length

    def rows_of(self, leaf: int) -> Array:
        return self.at[self.bounds[leaf] : self.bounds[leaf + 1]]


class Method(NamedTuple):
    """What a pass must know of the fit."""

    criterion: type[Criterion]
    weighted: bool
    priors: Array

    def rows(self, block: Block, at: Array) -> Rows:
        return Rows(at, block.target, block.weight, self.weighted, self.priors, block.regressors)

    def for_histograms(self, rows: Rows, groups: int = 0) -> SumCriterion:
        return cast(type[SumCriterion], self.criterion).blank(rows, groups)

    def blank_rows(self) -> Rows:
        none = np.empty(0)
        return Rows(
            np.empty(0, np.uint32), none, none, self.weighted, self.priors, np.empty((0, 0))
        )


class Request(NamedTuple):
    """A request for one leaf's histogram: of some columns by bin, or of one in ranges of keys."""

    leaf: int
    node: Node
    class_slots: Array  # by class: its sum
    columns: Array
    cells: int
    ranges: Array | None = None
    first_range: Array | None = None  # by bin; its ranges end where the next bin's begin


class Histogram(NamedTuple):
    sums: Array  # by cell: its rows' totals
    extremes: Array  # by cell: the greatest key, and the negative of the least


def binned(block: Block, edges: Array) -> Shard:
    bins = np.empty(block.keys.shape, np.uint8)
    for column in zip(block.keys, edges, bins, strict=True):
        bin_keys(*column)
    return Shard(block, bins)


def place_at_root(shard: Shard, fold: Fold | None) -> Placed:
    """Put all the shard's rows in one leaf, except those of the fold."""
    at = np.arange(len(shard.block), dtype=np.uint32)
    at = at if fold is None else at[~shard.block.is_in(fold)]
    return Placed(at, np.array([0, len(at)]))


def divide(shard: Shard, placed: Placed, splits: dict[int, Piece]) -> Placed:
    """Replace each of these leaves by its two children."""
    at = placed.at.copy()
    spare = np.empty_like(placed.at)
    middles = []
    for leaf, (nodes, tests, levels) in splits.items():
        start, stop = placed.bounds[leaf : leaf + 2]
        keys = shard.block.keys[tests["column"][0]]
        missing_left = bool(nodes["missing_left"][0])
        middles.append(start + _divide(at[start:stop], spare, keys, tests, levels, missing_left))
    return Placed(at, np.sort(np.append(placed.bounds, middles)))


def measure(
    shard: Shard, placed: Placed, method: Method, leaves: Sequence[int]
) -> tuple[Array, Any]:
    """Return each leaf's number of rows, and the criterion's measure of the leaves."""
    leaf_rows = [placed.rows_of(leaf) for leaf in leaves]
    counts = np.array([len(at) for at in leaf_rows])
    nodes = np.zeros(len(leaves), NODE)
    nodes["stop"] = counts.cumsum()
    nodes["start"] = nodes["stop"] - counts
    return counts, method.criterion.measure(
        method.rows(shard.block, np.concatenate(leaf_rows)), nodes
    )


def add_measures(
    criterion: type[Criterion], first: tuple[Array, Any], second: tuple[Array, Any]
) -> tuple[Array, Any]:
    return first[0] + second[0], criterion.merge(first[1], second[1])


def build_histograms(
    shard: Shard, placed: Placed, method: Method, requests: Sequence[Request]
) -> list[Histogram]:
    """Build this shard's histogram for each request."""
    criterion = method.for_histograms(method.rows(shard.block, placed.at))
    notes = allocate_notes()
    histograms = []
    for leaf, node, class_slots, columns, cells, ranges, first_range in requests:
        at = placed.rows_of(leaf)
        sums = aligned_zeros(cells, SUMS + 1 + node.n_sums)
        extremes = np.full((0 if ranges is None else cells, 2), -MISSING)
        if ranges is None or first_range is None:
            _histogram_by_bins(criterion, node, class_slots, at, shard.bins, columns, sums, notes)
        else:
            keys = shard.block.keys[columns[0]]
            bins = shard.bins[columns[0]]
            _histogram_by_ranges(
                criterion,
                node,
                class_slots,
                at,
                keys,
                bins,
                first_range,
                ranges,
                sums,
                extremes,
                notes[0],
            )
        histograms.append(Histogram(sums, extremes))
    return histograms


def add_histograms(first: list[Histogram], second: list[Histogram]) -> list[Histogram]:
    pairs = zip(first, second, strict=True)
    return [Histogram(a.sums + b.sums, np.maximum(a.extremes, b.extremes)) for a, b in pairs]


@kernel
def _divide(
    at: Array, spare: Array, keys: Array, tests: Array, levels: Array, missing_left: bool
) -> int:
    """Partition `at` stably by the first test, and return the number of rows on the left."""
    test = tests[0]
    right = 0
    for i in range(len(at)):
        row = at[i]
        side = side_by_test(test, levels, keys[row])
        at[unsigned(i - right)] = spare[unsigned(right)] = row
        right += 1 - (signed(missing_left) if side == UNDECIDED else side)
    tail = at[len(at) - right :]
    for i in range(right):
        tail[i] = spare[i]
    return len(at) - right


@kernel
def _histogram_by_bins(
    criterion: SumCriterion,
    node: Node,
    class_slots: Array,
    at: Array,
    bins: Array,
    columns: Array,
    sums: Array,
    notes: Array,
) -> None:
    for start in range(0, len(at), len(notes)):
        rows = at[start : start + len(notes)]
        for i in range(len(rows)):
            note_row(notes[i], criterion, node, class_slots, rows[i], signed(1))
        for index in range(len(columns)):
            column_bins = bins[columns[index]]
            column_sums = sums[index * N_BINS :]
            for i in range(len(rows)):
                add_note(column_sums[column_bins[rows[i]]], notes[i])


@kernel
def _histogram_by_ranges(
    criterion: SumCriterion,
    node: Node,
    class_slots: Array,
    at: Array,
    keys: Array,
    bins: Array,
    first_range: Array,
    ranges: Any,
    sums: Array,
    extremes: Array,
    note: Array,
) -> None:
    """Add each row whose key is in a range to its cell. A binary search finds the range."""
    for i in range(len(at)):
        row = at[i]
        index = first_range[bins[row]]
        span = first_range[unsigned(bins[row]) + unsigned(1)] - index
        if span:
            key = keys[row]
            while span > 1:
                half = span >> 1
                index += half * (ranges[index + half]["low"] <= key)
                span -= half
            key_range = ranges[index]
            if key_range["low"] <= key <= key_range["high"]:
                offset = (unsigned(key) - unsigned(key_range["low"])) >> unsigned(
                    key_range["shift"]
                )
                cell = unsigned(key_range["first"]) + offset
                note_row(note, criterion, node, class_slots, row, signed(1))
                add_note(sums[cell], note)
                extremes[cell, 0] = max(extremes[cell, 0], key)
                extremes[cell, 1] = max(extremes[cell, 1], -key)
