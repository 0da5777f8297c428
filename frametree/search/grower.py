"""Grow trees on rows in memory, given a criterion, limits and the features that may be split."""

import functools
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.coded_block import CodedBlock
from frametree.encode.tags import Fold
from frametree.model.grown import Grown
from frametree.runtime.compiled import Array
from frametree.runtime.progress import Progress
from frametree.runtime.workers import A, R, Workers
from frametree.search import strategy
from frametree.search.budget import check_class_memory
from frametree.search.criteria.base import Criterion
from frametree.search.layout import Layout
from frametree.search.limits import Job, Limits, job_for
from frametree.search.sorted_block import SortedBlock, sort_block, unsorted_block
from frametree.search.step_runner import sorting_kernel
from frametree.search.sweep import Sweep, steps_for_tree

# Several trees take a thread each, unless they are so quick that the threads would only queue for
# the GIL, or so large that each can use them all. Work is cells times the criterion's cost.
_QUICK_WORK = 16_000
_LARGE_WORK = 3_000_000


class Problem(NamedTuple):
    """What a tree is grown on, and by which criterion."""

    block: Block | CodedBlock
    layout: Layout
    criterion: type[Criterion]
    is_allowed: Array | None = None  # by feature: whether a split may use it. None allows all


class Grower:
    """Grows any number of trees for one problem, which share the sorting or coding of its rows.

    `n_trees` is about how many will be wanted, which decides whether compiling pays.
    """

    def __init__(
        self,
        problem: Problem,
        limits: Limits,
        workers: Workers,
        progress: Progress | None = None,
        n_trees: int = 1,
    ) -> None:
        self._problem = problem
        self._limits = limits
        self._workers = workers
        self._progress = progress or Progress()
        self._n_trees = n_trees
        self._columns: _Columns | None = None
        block, layout, criterion, _ = problem
        self._work_per_row = layout.n_features * criterion.cost(stored_block(block))
        work = len(block) * self._work_per_row
        self.tree_workers = workers if work >= 2 * strategy.SUBTREE_WORK else workers.alone()
        most_nodes = 2 * len(block)  # with a leaf for each row
        most_bytes = workers.threads * most_nodes * layout.node_bytes
        has_room = limits.memory_limit is None or most_bytes <= limits.memory_limit
        self._grows_side_by_side = _QUICK_WORK <= work < _LARGE_WORK and has_room

    @property
    def block(self) -> Block | CodedBlock:
        """The rows, in the form that the search has given them."""
        return self._problem.block

    def grow(
        self,
        min_leaf: int,
        fold: Fold | None = None,
        share: float = 1.0,
        min_error_to_split: float = 0.0,
    ) -> Grown:
        """Grow a tree on all the rows, or on the `share` of their weight that is outside a fold.

        A node whose error is at most `min_error_to_split` is not split.
        """
        job = self._job(min_leaf, share, min_error_to_split)
        grown = self._prepared_columns().grow(job, fold, self.tree_workers)
        return with_inner_summaries(grown, job.criterion)

    def map(self, task: Callable[[A], R], items: Iterable[A]) -> list[R]:
        """Run tasks that each grow trees, side by side where that pays."""
        self._prepared_columns()
        items = list(items)
        if not self._grows_side_by_side or len(items) < 2:
            return self._workers.alone().map(task, items)
        tree_workers = self.tree_workers
        self.tree_workers = tree_workers.alone()  # a task on the pool cannot wait for the pool
        try:
            return self._workers.map(task, items)
        finally:
            self.tree_workers = tree_workers

    def _job(self, min_leaf: int, share: float = 1.0, min_error_to_split: float = 0.0) -> Job:
        _, layout, criterion, is_allowed = self._problem
        return job_for(
            layout, criterion, self._limits, is_allowed, min_leaf, share, min_error_to_split
        )

    def _prepared_columns(self) -> "_Columns":
        """Sort or code the rows, but not before the first tree: a caller may want only the rows."""
        if self._columns is None:
            job = self._job(min_leaf=1)
            steps = self._n_trees * steps_for_tree(len(self.block), self._work_per_row)
            sorting_kernel(job.criterion, job.limits).expect(job.criterion, steps)
            self._columns = _Columns(self.block, job, self._workers, self._progress)
            self._problem = self._problem._replace(block=self._columns.block)
        return self._columns


def grow_subtree(block: Block, job: Job, workers: Workers) -> Grown:
    """Grow one subtree of a streamed fit. Its inner nodes have no summaries yet."""
    return _Columns(block, job, workers, Progress()).grow(job, None, workers)


def with_inner_summaries(grown: Grown, criterion: type[Criterion]) -> Grown:
    return replace(grown, summary=criterion.roll_up(grown.shape, grown.summary))


def stored_block(block: Block | CodedBlock) -> Block:
    """Return the block that holds the targets, weights and folds, without decoding any keys."""
    return block.stored if isinstance(block, CodedBlock) else block


class _Columns:
    """The work that all trees on some rows share: each column's codes, or its sort."""

    def __init__(
        self, block: Block | CodedBlock, job: Job, workers: Workers, progress: Progress
    ) -> None:
        self.block = block
        self._progress = progress
        self._preparing = threading.Lock()
        is_monotone = any(job.layout.directions)
        self._may_use_histograms = strategy.can_use_histograms(
            job.criterion, job.limits.surrogates, is_monotone
        )
        self._choose_form(job, workers)
        self._shared: SortedBlock | None = self._prepare(job, workers)

    def grow(self, job: Job, fold: Fold | None, workers: Workers) -> Grown:
        with self._preparing:
            self._choose_form(job, workers)  # a chain can make histograms pay in mid-fit
            columns = self._shared or self._prepare(job, workers)
            # A tree reorders the sort, so it takes a copy if other trees are expected.
            is_shared = isinstance(self.block, CodedBlock) or bool(self.block.tags)
            self._shared = columns if is_shared else None
        if fold is None:
            is_kept = None
            self._progress.start("Growing", len(self.block))
        else:
            is_kept = ~self.block.is_in(fold)
            self._progress.start(f"Fold {fold.number + 1}", int(np.count_nonzero(is_kept)))
        sweep = Sweep(columns, job, workers, self._progress, is_kept, is_shared)
        check = functools.partial(check_class_memory, job.layout.node_bytes, job.memory_limit)
        grown = sweep.grow(job.max_leaves, job.depth, check)
        if self._may_use_histograms:
            rows = int((grown.nodes["stop"] - grown.nodes["start"]).sum())
            strategy.cells_scanned[job.criterion] += rows * job.layout.n_features
        return grown

    def _choose_form(self, job: Job, workers: Workers) -> None:
        is_worth = strategy.is_worth_compiling(job.criterion, job.layout.n_rows)
        if self._may_use_histograms and (is_worth or isinstance(self.block, CodedBlock)):
            self._may_use_histograms = False
            self._shared = None
            self.block = strategy.in_fastest_form(self.block, job.layout, workers)

    def _prepare(self, job: Job, workers: Workers) -> SortedBlock:
        if isinstance(self.block, CodedBlock):
            fewest = strategy.min_histogram_rows(self.block, job.layout)
            return unsorted_block(self.block, fewest, job.layout, job.criterion, workers)
        self._progress.start("Sorting")
        return sort_block(self.block, job.layout, job.criterion, workers)
