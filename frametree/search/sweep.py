"""Grow a tree from rows in memory. Threads take columns at the top, and subtrees below."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from frametree.encode.codes import coarsened
from frametree.model.grown import NODE, Grown, Piece, join, preorder
from frametree.model.summaries import NoSummary
from frametree.runtime.compiled import Array
from frametree.runtime.progress import Progress
from frametree.runtime.workers import Workers
from frametree.search import steps, strategy
from frametree.search.best_first import keep_best_first, split_best_first
from frametree.search.histogram.stack import NodeHistogram
from frametree.search.limits import Job
from frametree.search.sorted_block import SortedBlock
from frametree.search.state import Output, allocate_output
from frametree.search.step_runner import StepRunner, Task

# Work is counted in cells times the criterion's cost.
_EVEN_ENOUGH = 1.4  # times a fair share; a larger node takes all the threads
_WORK_PER_CALL = 100_000_000  # a fraction of a second, so that Ctrl-C is heard
WORK_PER_SPLIT = 100_000  # takes as long as the Python around one split
_FEEDING_DEPTH = 8
_NODES_PER_CALL = 20_000
_KEPT_HISTOGRAM_FACTOR = 8  # times `min_histogram_rows`; a smaller node waits without one
_STEPS_PER_CELL = 4  # at each level


class _Waiting(NamedTuple):
    """A node that is yet to be split."""

    nodes: Array  # of one node, with only its range and depth
    histogram: NodeHistogram | None = None

    @property
    def rows(self) -> int:
        return int(self.nodes["stop"][0] - self.nodes["start"][0])


class _Split(NamedTuple):
    """A node whose split has been searched for."""

    piece: Piece
    children: Callable[
        [], list[_Waiting]
    ]  # partitions the rows, so only call it if they are wanted


class Sweep:
    """The growth of one tree, which decides which thread splits which node."""

    def __init__(
        self,
        columns: SortedBlock,
        job: Job,
        workers: Workers,
        progress: Progress,
        kept: Array | None,
        copies_entries: bool,
    ) -> None:
        block = columns.block
        self._criterion = columns.criterion
        self._limits = job.limits
        self._workers = workers
        self._progress = progress
        self._min_histogram_rows = columns.min_histogram_rows
        self._row_work = len(block.keys) * self._criterion.cost(block)
        if len(block) * self._row_work < 2 * strategy.SUBTREE_WORK:
            self._workers = workers.alone()
        self._runner = StepRunner(columns, job, self._workers, copies_entries)
        self._n_rows = len(block)
        if kept is not None:
            self._n_rows = self._runner.keep_only(kept, self._column_spans(block.keys.size))

    def grow(self, max_leaves: int | None, depth: int, check_count: Callable[[int], None]) -> Grown:
        """Grow the tree. Inner nodes' summaries are left for the criterion to roll up."""
        self._runner.kernel.expect(self._criterion, steps_for_tree(self._n_rows, self._row_work))
        root = _Waiting(np.zeros(1, NODE))
        root.nodes["stop"] = self._n_rows
        root.nodes["depth"] = depth
        # Best first, each split is a call from Python. Many cost more than the whole tree.
        depths = (self._n_rows // self._limits.min_leaf).bit_length()
        whole_work = self._row_work * self._n_rows * depths
        if max_leaves and max_leaves * WORK_PER_SPLIT < whole_work:
            pieces = self._grow_best(root, max_leaves)
            leaves_to_keep = None
        else:
            pieces = self._grow_all(root)
            leaves_to_keep = max_leaves
        nodes, tests, levels = join(pieces)
        order, shape = preorder(nodes)
        grown = Grown(shape, nodes.take(order), tests, levels, NoSummary())
        if leaves_to_keep:
            grown = keep_best_first(grown, leaves_to_keep)
        check_count(len(grown.nodes))  # before their summaries take any room
        return replace(grown, summary=self._criterion.summarise(self._runner.rows, grown.nodes))

    def _grow_all(self, root: _Waiting) -> list[Piece]:
        """Split the large nodes one by one, and then give each remaining subtree to a thread."""
        pieces: list[Piece] = []
        large: list[_Waiting] = []
        subtrees: list[_Waiting] = []
        fresh = [root]
        threads = self._workers.threads
        while True:
            for node in fresh:
                if self._is_large(node):
                    large.append(node)
                else:
                    subtrees.append(node)
            if not large:
                break
            large.sort(key=lambda node: node.rows)
            most = large[-1].rows
            is_even = threads * most <= _EVEN_ENOUGH * sum(node.rows for node in large)
            if is_even and most * self._row_work <= _WORK_PER_CALL:
                splits = self._workers.map(lambda node: self._split(node, alone=True), large[::-1])
                large = []
            else:
                splits = [self._split(large.pop())]
            pieces += [split.piece for split in splits]
            fresh = [child for split in splits for child in split.children()]
        subtrees.sort(key=lambda node: node.rows, reverse=True)
        for subtree_pieces in self._workers.map(self._finish, subtrees):
            pieces += subtree_pieces
        return pieces

    def _is_large(self, node: _Waiting) -> bool:
        """Tell whether a node is too large for one call, or to leave the other threads enough."""
        threads = self._workers.threads
        # Dividing a modest node serves only to feed other threads, which a chain never would.
        feeds_threads = threads > 1 and node.nodes["depth"][0] < _FEEDING_DEPTH
        least_work = strategy.SUBTREE_WORK if feeds_threads else strategy.SHARED_WORK
        work = node.rows * self._row_work
        crowds_out = work > least_work and 3 * max(threads, 2) * node.rows > self._n_rows
        return crowds_out or work > _WORK_PER_CALL

    def _grow_best(self, root: _Waiting, leaves: int) -> list[Piece]:
        """Grow best first. Each new node is searched, but it stays a leaf until it is accepted."""
        pieces = []

        def look_at(node: _Waiting) -> _Split:
            split = self._split(node)
            pieces.append(split.piece)
            split.piece.nodes["n_tests"] = 0
            return split

        def rank(split: _Split) -> tuple[float, int]:
            node = split.piece.nodes[0]
            return node["gain"] if len(split.piece.tests) else -np.inf, node["start"]

        def accept(split: _Split) -> list[_Split]:
            split.piece.nodes["n_tests"] = len(split.piece.tests)
            return list(map(look_at, split.children()))

        split_best_first(look_at(root), leaves, rank, accept)
        return pieces

    def _finish(self, root: _Waiting) -> list[Piece]:
        """Grow a whole subtree on this thread."""
        pieces = []
        waiting = root.nodes
        room = min(2 * root.rows // self._limits.min_leaf + 1, _NODES_PER_CALL)
        codes = self._runner.table.codes
        histogram = root.histogram
        if codes.shifts.any():
            codes, starts = coarsened(codes, root.rows)
            if histogram is not None:
                histogram = histogram._replace(sums=np.add.reduceat(histogram.sums, starts))
        slots = (root.rows // self._min_histogram_rows).bit_length() + 1
        table, stack = self._runner.arrays_for(codes, histogram, slots)
        # A chain outlasts the work that was expected, and then the kernel must be weighed again.
        budget = min(_WORK_PER_CALL // self._row_work, 2 * root.rows * root.rows.bit_length())
        while len(waiting):
            task = Task(table, stack, allocate_output(waiting, room, table.max_levels))
            self._runner.run(task, steps.EVERY_STEP, budget=budget)
            pieces.append(self._report(task.output))
            waiting = task.output.unfinished()
        return pieces

    def _split(self, waiting: _Waiting, alone: bool = False) -> _Split:
        """Split one node, on all threads if it is large."""
        output = allocate_output(waiting.nodes, 1, self._runner.table.max_levels)
        table, stack = self._runner.arrays_for(self._runner.table.codes, waiting.histogram, 2)
        task = Task(table, stack, output)
        work = waiting.rows * self._row_work
        if alone or work <= strategy.SHARED_WORK:
            self._runner.run(task, steps.EVERY_STEP)
            children = self._children(task)
            return _Split(self._report(output), lambda: children)
        gains = np.empty(len(self._runner.table.keys) + 1)
        spans = self._column_spans(work)
        node = self._workers.aside(lambda: self._runner.run(task, steps.OPEN, gains=gains))

        def by_columns(step: int) -> None:
            self._workers.map(lambda span: self._runner.run(task, step, node, span, gains), spans)

        def partitioned() -> list[_Waiting]:
            by_columns(steps.PARTITION)
            return self._children(task)

        by_columns(steps.SEARCH)
        if self._runner.table.codes.shifts.any():
            by_columns(steps.SEARCH_INSIDES)
        self._workers.aside(lambda: self._runner.run(task, steps.SETTLE, node, gains=gains))
        return _Split(self._report(output), partitioned)

    def _children(self, task: Task) -> list[_Waiting]:
        """Return the children of the node that a task has split.

        A small one's histogram is dropped, since those of many would outweigh their rows.
        """
        children = []
        for nodes in task.output.unfinished()[:, None]:
            child = _Waiting(nodes)
            if task.stack and child.rows >= _KEPT_HISTOGRAM_FACTOR * self._min_histogram_rows:
                child = child._replace(histogram=task.stack.histogram_of(nodes[0]))
            children.append(child)
        return children

    def _column_spans(self, work: int) -> list[tuple[int, int]]:
        """Divide the columns into a range for each thread, or more if the work is long."""
        columns = len(self._runner.table.entries)
        count = min(max(self._workers.threads, work // _WORK_PER_CALL + 1), columns)
        return [(columns * i // count, columns * (i + 1) // count) for i in range(count)]

    def _report(self, output: Output) -> Piece:
        """Return the output's nodes, and count the rows of their leaves as progress."""
        piece = output.piece()
        nodes = piece.nodes
        self._progress.advance(int((nodes["stop"] - nodes["start"]) @ (nodes["n_tests"] == 0)))
        return piece


def steps_for_tree(rows: int, row_work: int) -> int:
    """Estimate the steps that a tree would take in plain Python."""
    return _STEPS_PER_CELL * rows * row_work * rows.bit_length()
