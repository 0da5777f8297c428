"""The trainer for rows that fit in memory."""

import functools
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from frametree.encode.batch import MAX_FOLDS, Block
from frametree.encode.coded_block import CodedBlock
from frametree.encode.encoding import Encoding
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.progress import Progress
from frametree.runtime.workers import A, R, Workers
from frametree.search import strategy
from frametree.search.budget import check_classes, class_bytes
from frametree.search.criteria.base import Criterion
from frametree.search.grower import Sweep, steps_for_tree
from frametree.search.sorted_block import SortedBlock, sort_block, unsorted_block
from frametree.search.state import Job, limits_from
from frametree.search.step_runner import sorting_kernel
from frametree.search.units import Refold

_LEAF_SIZES = 3  # that the folds usually try
_QUICK_WORK, _LARGE_WORK = 16_000, 3_000_000
_CELLS_PER_CHUNK = 500_000


class InMemory:
    def __init__(
        self,
        block: Block | CodedBlock,
        encoding: Encoding,
        criterion: type[Criterion],
        options: Options,
        workers: Workers,
        progress: Progress,
    ) -> None:
        self.criterion, self._options = criterion, options
        self._workers, self._progress = workers, progress
        self._hold(block, encoding)

    def _hold(self, block: Block | CodedBlock, encoding: Encoding) -> None:
        self._block, self.encoding = block, encoding
        self._growth: _Growth | None = None
        criterion, options, workers = self.criterion, self._options, self._workers
        alone = workers.alone()
        work = len(block) * len(encoding.features) * criterion.cost(_stored(block))
        self._work_per_row = work // len(block)
        # Several trees take a thread each, unless they are so large that each can use them all,
        # or so quick that the threads would only queue for the GIL.
        self._within = workers if work >= strategy.SHARED_WORK else alone
        most = workers.threads * 2 * len(block) * class_bytes(encoding)  # with a leaf for each row
        has_room = most <= (options.memory_bytes or most)
        self._across = workers if _QUICK_WORK <= work < _LARGE_WORK and has_room else None

    def _started(self) -> "_Growth":
        """Not before the first tree, since a recoding may want only the rows."""
        if self._growth is None:
            options, encoding = self._options, self.encoding
            trees = 1 + encoding.n_folds * (1 if options.min_samples_leaf else _LEAF_SIZES)
            job = job_for(options, encoding, self.criterion, 1, 1.0)
            steps = trees * steps_for_tree(len(self._block), self._work_per_row)
            sorting_kernel(self.criterion, job.limits).weigh(self.criterion, steps)
            self._growth = _Growth(self._block, job, self._workers, self._progress)
            self._block = self._growth.block
        return self._growth

    def refold(self, refold: Refold, encoding: Encoding) -> None:
        block = self._block
        if refold.features is None and isinstance(block, CodedBlock):
            fold = self.total(refold.folds, None, lambda *both: np.vstack(both))
            block = replace(block, stored=replace(block.stored, fold=fold))
        else:
            block = refold(block.decoded() if isinstance(block, CodedBlock) else block)
        self._hold(block, encoding)

    def each(self, job: Callable[[A], R], items: Iterable[A]) -> list[R]:
        self._started()
        items, within = list(items), self._within
        if self._across is None or len(items) < 2:
            return self._workers.alone().map(job, items)
        self._within = within.alone()  # a job on the pool cannot wait for the pool
        try:
            return self._across.map(job, items)
        finally:
            self._within = within

    def grow(
        self, min_leaf: int, fold: int | None = None, share: float = 1.0, least_error: float = 0.0
    ) -> Grown:
        job = job_for(self._options, self.encoding, self.criterion, min_leaf, share)
        job = job._replace(limits=job.limits._replace(least_error=least_error))
        return rolled_up(self._started().grow(job, fold, self._within), self.criterion)

    def total(
        self,
        measure: Callable[[Block], Array],
        fold: int | None = None,
        combine: Callable[[Array, Array], Array] = np.add,
    ) -> Array:
        return measure_in_chunks(self._block, measure, fold, combine, self._within)


def job_for(
    options: Options, encoding: Encoding, criterion: type[Criterion], min_leaf: int, share: float
) -> Job:
    limits = limits_from(options, encoding, criterion, min_leaf, share)
    return Job(encoding, criterion, limits, options.max_leaf_nodes, options.memory_bytes)


def rolled_up(grown: Grown, criterion: type[Criterion]) -> Grown:
    summary = criterion.roll_up(grown.shape, grown.summary)
    return Grown(grown.shape, grown.nodes, grown.tests, grown.levels, summary)


def measure_in_chunks(
    block: Block | CodedBlock,
    measure: Callable[[Block], Array],
    fold: int | None,
    combine: Callable[[Array, Array], Array],
    workers: Workers,
) -> Array:
    step = max(_CELLS_PER_CHUNK // len(_stored(block).keys), 1000)
    rows = None if fold is None else np.flatnonzero(block.is_in(fold))

    def measure_from(start: int) -> Array:
        stop = start + step
        return measure(block.slice(start, stop) if rows is None else block.take(rows[start:stop]))

    starts = range(0, len(block if rows is None else rows) or 1, step)
    return functools.reduce(combine, workers.stream(measure_from, starts))


def grow_block(block: Block | CodedBlock, job: Job, workers: Workers) -> Grown:
    """One tree or subtree."""
    return _Growth(block, job, workers, Progress()).grow(job, None, workers)


class _Growth:
    """Holds the work that all trees on these rows share: the codes, or the sort."""

    def __init__(
        self, block: Block | CodedBlock, job: Job, workers: Workers, progress: Progress
    ) -> None:
        self._progress, self._preparing = progress, threading.Lock()
        self.block, directions = block, job.encoding.directions
        self._may_tally = strategy.can_tally(job.criterion, job.limits.surrogates, any(directions))
        self._choose_form(job, workers)
        self._shared: SortedBlock | None = self._prepare(job, workers)

    def _choose_form(self, job: Job, workers: Workers) -> None:
        is_worth = strategy.is_worth_compiling(job.criterion, job.encoding.rows)
        if self._may_tally and (is_worth or isinstance(self.block, CodedBlock)):
            self._may_tally, self._shared = False, None
            self.block = strategy.in_fastest_form(self.block, job.encoding, workers)

    def grow(self, job: Job, fold: int | None, workers: Workers) -> Grown:
        with self._preparing:
            self._choose_form(job, workers)  # a chain can make tallies pay in mid-fit
            columns = self._shared or self._prepare(job, workers)
            # A tree reorders the sort, so it takes a copy if other trees are expected.
            is_shared = len(_stored(self.block).fold) > 0
            self._shared = columns if is_shared else None
        kept = None if fold is None else ~self.block.is_in(fold)
        stage = "Growing" if fold is None else f"Fold {fold % MAX_FOLDS + 1}"
        self._progress.start(
            stage, len(self.block) if kept is None else int(np.count_nonzero(kept))
        )
        sweep = Sweep(columns, job.limits, workers, self._progress, kept, is_shared)
        check = functools.partial(check_classes, job.encoding, job.memory_limit)
        grown = sweep.grow(job.max_leaves, job.depth, check)
        if self._may_tally:
            rows = int((grown.nodes["stop"] - grown.nodes["start"]).sum())
            strategy.cells_scanned[job.criterion] += rows * len(job.encoding.features)
        return grown

    def _prepare(self, job: Job, workers: Workers) -> SortedBlock:
        if isinstance(self.block, CodedBlock):
            fewest = strategy.fewest_tallied(self.block, job.encoding)
            return unsorted_block(self.block, fewest, job.encoding, job.criterion)
        self._progress.start("Sorting")
        return sort_block(self.block, job.encoding, job.criterion, workers)


def _stored(block: Block | CodedBlock) -> Block:
    return block.stored if isinstance(block, CodedBlock) else block
