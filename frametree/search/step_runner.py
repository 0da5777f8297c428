"""The arrays of one tree's growth, and the call that takes them through the compiled steps."""

import contextlib
import queue
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from frametree.encode.codes import Codes
from frametree.runtime.compiled import Array
from frametree.runtime.compiled.kernels import Kernel
from frametree.runtime.workers import Workers
from frametree.search import steps
from frametree.search.criteria.base import Criterion, Node, node_without_quanta
from frametree.search.criteria.sums import SumCriterion
from frametree.search.histogram.bin_search import allocate_bin_scratch
from frametree.search.histogram.stack import HistogramStack, NodeHistogram, allocate_stack
from frametree.search.limits import Job
from frametree.search.sorted.partition import set_aside
from frametree.search.sorted_block import SortedBlock
from frametree.search.state import NodeLimits, Output, Scratch, Table, allocate_groups, rows_of

_UNOPENED = node_without_quanta(0, 0, 0.0, 0.0, 0.0, 0.0)


class _Workspace(NamedTuple):
    """The arrays that one thread writes."""

    criterion: Criterion
    scratch: Scratch


class Task(NamedTuple):
    """The arrays of one node or subtree, which the threads that work on it share."""

    table: Table
    stack: HistogramStack | None
    output: Output


def sorting_kernel(criterion: type[Criterion], limits: NodeLimits) -> Kernel:
    """Return the kernel that searches sorted rows.

    Once the kernel with histograms is compiled, it serves sorted rows too, with an empty stack.
    """
    could_serve = issubclass(criterion, SumCriterion) and not limits.surrogates
    is_ready = could_serve and steps.WITH_HISTOGRAMS.is_ready(criterion)
    return steps.WITH_HISTOGRAMS if is_ready else steps.WITHOUT_HISTOGRAMS


def allocate_table(columns: SortedBlock, is_allowed: Array, copies_entries: bool) -> Table:
    n_rows = len(columns.block)
    return Table(
        keys=columns.block.keys,
        codes=columns.codes,
        entries=columns.entries.copy() if copies_entries else columns.entries,
        window=np.array([0, n_rows]),
        sides=np.empty(n_rows, np.uint8),
        moved=np.empty(n_rows, np.uint32),
        is_allowed=is_allowed,
        is_category=columns.is_category,
        has_missing=columns.has_missing,
        has_ties=columns.has_ties,
        directions=columns.layout.directions,
        pools_rare=columns.layout.pools_rare,
        max_levels=columns.max_levels,
    )


def allocate_scratch(columns: SortedBlock) -> Scratch:
    gains, agreements = np.empty((2, len(columns.block.keys) + 1))
    return Scratch(
        spare=np.empty(len(columns.block), np.uint32),
        gains=gains[:-1],
        best_gain=gains[-1:],
        agreements=agreements[:-1],
        groups=allocate_groups(columns.max_levels),
        bins=allocate_bin_scratch(columns.codes, columns.layout.n_classes),
    )


class StepRunner:
    """The caller of the compiled steps for one tree, which holds a workspace for each thread.

    It reorders the block's sorted entries, unless `copies_entries`.
    """

    def __init__(
        self, columns: SortedBlock, job: Job, workers: Workers, copies_entries: bool
    ) -> None:
        self._limits = job.limits
        self._workers = workers
        self._min_histogram_rows = columns.min_histogram_rows
        self._is_coded = bool(columns.codes.by_row.size)
        self.kernel = (
            steps.WITH_HISTOGRAMS if self._is_coded else sorting_kernel(job.criterion, job.limits)
        )
        positions = np.arange(len(columns.block), dtype=np.uint32)
        self.rows = rows_of(columns.block, job.layout, positions)
        self.table = allocate_table(columns, job.is_allowed, copies_entries)
        self._idle: queue.SimpleQueue[_Workspace] = queue.SimpleQueue()
        for criterion in job.criterion.allocate(self.rows, columns.max_groups, workers.threads):
            self._idle.put(_Workspace(criterion, allocate_scratch(columns)))

    def arrays_for(
        self, codes: Codes, histogram: NodeHistogram | None, slots: int
    ) -> tuple[Table, HistogramStack | None]:
        """Return the table and the stack of histograms for a new task.

        With codes, each task has a stack of so many slots, and room to sort one small node.
        """
        table = self.table._replace(codes=codes)
        classes = len(self.rows.priors)
        if self.kernel is steps.WITHOUT_HISTOGRAMS:
            return table, None
        stack = allocate_stack(codes, classes, self._min_histogram_rows, slots, histogram)
        if not self._is_coded:
            return table, stack
        has_missing, has_ties = np.empty((2, len(table.entries)), np.bool_)
        table = table._replace(
            entries=np.empty((len(table.entries), self._min_histogram_rows), np.uint32),
            window=np.zeros(2, np.int64),
            has_missing=has_missing,
            has_ties=has_ties,
        )
        return table, stack

    def run(
        self,
        task: Task,
        step: int,
        node: Node = _UNOPENED,
        columns: tuple[int, int] | None = None,
        gains: Array | None = None,
        budget: int = 0,
    ) -> Node:
        """Run the steps whose bits are set in `step`, and return the last node that they worked on.

        Threads that share a node pass the same `gains`: one for each column, then the best.
        """
        with self._workspace() as (criterion, scratch):
            if gains is not None:
                scratch = scratch._replace(gains=gains[:-1], best_gain=gains[-1:])
            fields = self.kernel(
                criterion,
                task.table,
                self._limits,
                scratch,
                task.output,
                task.stack,
                self._limits.surrogates or None,
                step,
                node,
                columns or (0, len(self.table.entries)),
                budget,
            )
        return Node(*fields)

    def keep_only(self, kept: Array, column_spans: list[tuple[int, int]]) -> int:
        """Move these rows to the front, as if a split had sent them left, and return how many."""
        inside = np.flatnonzero(kept)
        table = self.table
        self.rows.at[: len(inside)] = inside
        if self._is_coded:
            return len(inside)
        self.rows.at[len(inside) :] = np.flatnonzero(~kept)
        table.moved[self.rows.at] = np.arange(len(kept))

        def move(columns: tuple[int, int]) -> None:
            with self._workspace() as (_, scratch):
                set_aside(table, scratch.spare, len(inside), columns)

        self._workers.map(move, column_spans)
        return len(inside)

    @contextlib.contextmanager
    def _workspace(self) -> Iterator[_Workspace]:
        """Lend the calling thread a workspace that no other is using."""
        self._workers.check()
        workspace = self._idle.get()
        try:
            yield workspace
        finally:
            self._idle.put(workspace)
