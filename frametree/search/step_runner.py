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
from frametree.search.criteria.base import Criterion, Node, node_without_units
from frametree.search.criteria.sums import SumCriterion
from frametree.search.sorted.partition import set_aside
from frametree.search.sorted_block import SortedBlock
from frametree.search.state import Limits, Output, Scratch, Table, allocate_groups, rows_of
from frametree.search.tallied.bin_search import allocate_bin_scratch
from frametree.search.tallied.tally_stack import NodeTally, TallyStack, allocate_stack

_UNOPENED = node_without_units(0, 0, 0.0, 0.0, 0.0, 0.0)


class _Workspace(NamedTuple):
    """The arrays that one thread writes."""

    criterion: Criterion
    scratch: Scratch


class Task(NamedTuple):
    """The arrays of one node or subtree, which the threads that work on it share."""

    table: Table
    stack: TallyStack | None
    output: Output


def sorting_kernel(criterion: type[Criterion], limits: Limits) -> Kernel:
    """Once the kernel with tallies is compiled, it serves sorted rows too, with an empty stack."""
    could_serve = issubclass(criterion, SumCriterion) and not limits.surrogates
    is_ready = could_serve and steps.WITH_TALLIES.is_ready(criterion)
    return steps.WITH_TALLIES if is_ready else steps.WITHOUT_TALLIES


class StepRunner:
    """It reorders the sorted entries, unless `copies_entries`."""

    def __init__(
        self, columns: SortedBlock, limits: Limits, workers: Workers, copies_entries: bool
    ) -> None:
        block, encoding, kind = columns.block, columns.encoding, columns.criterion
        self._limits, self._workers = limits, workers
        self._fewest_tallied = columns.fewest_tallied
        self._is_coded = bool(columns.codes.by_row.size)
        self.kernel = steps.WITH_TALLIES if self._is_coded else sorting_kernel(kind, limits)
        self.rows = rows_of(block, encoding, np.arange(len(block), dtype=np.uint32))
        self.table = Table(
            block.keys,
            columns.codes,
            columns.entries.copy() if copies_entries else columns.entries,
            np.array([0, len(block)]),
            np.empty(len(block), np.uint8),
            np.empty(len(block), np.uint32),
            columns.is_category,
            columns.has_missing,
            columns.has_ties,
            encoding.directions,
            encoding.pools_rare,
            columns.max_levels,
        )
        self._idle: queue.SimpleQueue[_Workspace] = queue.SimpleQueue()
        for criterion in kind.allocate(self.rows, columns.max_groups, self._workers.threads):
            spare = np.empty(len(block), np.uint32)
            own, agreements = np.empty((2, len(block.keys) + 1))
            bins = allocate_bin_scratch(columns.codes, encoding.n_classes)
            scratch = Scratch(
                spare,
                own[:-1],
                own[-1:],
                agreements[:-1],
                allocate_groups(columns.max_levels),
                bins,
            )
            self._idle.put(_Workspace(criterion, scratch))

    def arrays_for(
        self, codes: Codes, tally: NodeTally | None, slots: int
    ) -> tuple[Table, TallyStack | None]:
        """With codes, each task has a stack of tallies and room to sort one small node."""
        table, classes = self.table._replace(codes=codes), len(self.rows.priors)
        if self.kernel is steps.WITHOUT_TALLIES:
            return table, None
        stack = allocate_stack(codes, classes, self._fewest_tallied, slots, tally)
        if not self._is_coded:
            return table, stack
        has_missing, has_ties = np.empty((2, len(table.entries)), np.bool_)
        table = table._replace(
            entries=np.empty((len(table.entries), self._fewest_tallied), np.uint32),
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
        """Threads that share a node pass the same `gains`: one for each column, then the best."""
        with self._workspace() as (criterion, scratch):
            fields = self.kernel(
                criterion,
                task.table,
                self._limits,
                scratch
                if gains is None
                else scratch._replace(gains=gains[:-1], best_gain=gains[-1:]),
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
        """Move these rows to the front, as if a split had sent them left. Returns how many."""
        inside, table = np.flatnonzero(kept), self.table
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
        self._workers.check()
        workspace = self._idle.get()
        try:
            yield workspace
        finally:
            self._idle.put(workspace)
