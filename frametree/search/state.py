"""The arrays that the compiled search works on."""

from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.codes import Codes
from frametree.model.grown import NODE, Piece
from frametree.model.walk import TEST
from frametree.runtime.compiled import Array, inline, passed_whole
from frametree.runtime.records import join_structured
from frametree.search.criteria.base import Rows
from frametree.search.layout import Layout

MAX_SURROGATES = 5
NODES, TESTS, LEVELS, WAITING = range(4)  # the items of `Output.counts`


def rows_of(block: Block, layout: Layout, at: Array) -> Rows:
    return Rows(at, block.target, block.weight, layout.is_weighted, layout.priors, block.regressors)


@passed_whole
class Table(NamedTuple):
    """The columns, which all threads share. A node owns one range of every array by position."""

    keys: Array
    codes: Codes
    entries: Array  # for each column, the positions in key order
    window: Array  # the first position that has entries, and the one after the last
    sides: Array  # by position: LEFT, RIGHT or UNDECIDED, in the split that is being made
    moved: Array  # by position: its position in the child
    is_allowed: Array  # by column: whether a split may use it
    is_category: Array
    has_missing: Array
    has_ties: Array
    directions: Array
    pools_rare: Array
    max_levels: int


@inline
def in_window(table: Table, start: int, stop: int) -> slice:
    """Return the slice of a column's entries that holds these positions."""
    return slice(start - table.window[0], stop - table.window[0])


@passed_whole
class NodeLimits(NamedTuple):
    """The `Limits` of one tree, in the form that the kernels take."""

    max_depth: int
    min_leaf: int
    min_split: int
    min_gain: float
    min_weight: float
    lowest_value: float
    guard: bool
    surrogates: bool
    first_column: int  # or -1
    min_error_to_split: float = 0.0  # a node with no more is not split


@passed_whole
class Groups(NamedTuple):
    """The levels of one column in one node. A group is a level, or the pool of rare levels."""

    level_start: Array  # each level's first entry, and then the number of entries
    level_group: Array
    rows: Array
    order: Array
    scores: Array
    is_left: Array


def allocate_groups(levels: int) -> Groups:
    start, group, rows, order = np.empty((4, levels + 1), np.int64)
    return Groups(start, group, rows, order, np.empty(levels), np.empty(levels, np.bool_))


@passed_whole
class BinScratch(NamedTuple):
    """The work arrays of a search by histograms.

    A bin is occupied if it holds some of the node's rows. Its rank is its index among those.
    """

    notes: Array
    before: Array  # by rank: the totals of the earlier bins
    bin_at: Array  # by rank
    live: Array  # the ranks of the bins that could hold the best cut
    marks: Array  # by bin
    totals: Array  # a few rows of totals to work in
    items: Array  # two for each row, to sort in
    digit_counts: Array


@passed_whole
class Scratch(NamedTuple):
    """One thread's work arrays. Threads that search the same node share its gains."""

    spare: Array
    gains: Array  # by column
    best_gain: Array  # so far, as its first item. If a race loses a write, it is only too low
    agreements: Array  # by column, for surrogates
    groups: Groups
    bins: BinScratch


@passed_whole
class Output(NamedTuple):
    """The buffers to which a kernel writes a tree."""

    nodes: Array
    tests: Array
    levels: Array
    waiting: Array  # a stack of nodes that have only their range and depth
    counts: Array  # of the items in use in each of the four arrays above

    def piece(self) -> Piece:
        """Return a copy of the nodes, tests and levels that have been written."""
        return Piece(
            join_structured([self.nodes[: self.counts[NODES]]]),
            join_structured([self.tests[: self.counts[TESTS]]]),
            self.levels[: self.counts[LEVELS]].copy(),
        )

    def unfinished(self) -> Array:
        """Return a copy of the nodes that are still waiting."""
        return self.waiting[: self.counts[WAITING]].copy()


def allocate_output(waiting: Array, nodes: int, max_levels: int) -> Output:
    """Return buffers with room for so many nodes, and with these nodes waiting."""
    tests = 1 + MAX_SURROGATES
    stack = np.empty(len(waiting) + nodes + 1, NODE)
    stack[: len(waiting)] = waiting
    return Output(
        np.empty(nodes, NODE),
        np.empty(nodes + tests, TEST),
        np.empty(2 * tests * max_levels + 4 * nodes, np.int64),
        stack,
        np.array([0, 0, 0, len(waiting)]),
    )
