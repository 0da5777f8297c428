"""The trainer for rows that fit in memory."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from frametree.compiled import Array
from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.progress import Progress
from frametree.search.criteria.base import Criterion
from frametree.search.criteria.sums import SumCriterion
from frametree.search.screening import screen
from frametree.search.shards import bins
from frametree.search.shards.driver import BetterBySweep, Driver, Job, Shards
from frametree.search.shards.passes import Shard
from frametree.search.shards.runner import Runner
from frametree.search.state import limits_from
from frametree.search.sweep.grower import SHARED_WORK, Sweep, expect_trees
from frametree.search.sweep.sorted_block import SortedBlock, sort_block
from frametree.workers import A, R, Workers

BRACKETS_FROM = 500_000  # rows; the sweep's random reads then miss the cache
SWEEP_ROWS = 80_000
SPARSE_SHARE = 1 / 24  # a node with less of the rows is read faster from a copy of its own
_LEAF_SIZES = 3  # that the folds usually try
_QUICK_WORK = 16_000
_BRACKET_CLASSES = 20
_BRACKET_LEVELS = 20_000
_NUMBERS_PER_PASS = 2_000_000
_CELLS_PER_CHUNK = 500_000


class InMemory:
    def __init__(
        self,
        block: Block,
        encoding: Encoding,
        criterion: type[Criterion],
        options: Options,
        workers: Workers,
        progress: Progress,
    ) -> None:
        pool = workers if block.keys.size > _CELLS_PER_CHUNK else workers.alone()
        encoding, copy_folds = screen(
            encoding,
            lambda measure, combine: measure_in_chunks(block, measure, None, combine, pool),
        )
        block = copy_folds(block) if copy_folds else block
        self.encoding, self.criterion = encoding, criterion
        self._block, self._options, self._progress = block, options, progress
        job = job_for(options, encoding, criterion, 1, 1.0)
        work, alone = block.keys.size * criterion.cost(block), workers.alone()
        trees = 1 + encoding.n_folds * (1 if options.min_samples_leaf else _LEAF_SIZES)
        expect_trees(trees, len(block), work // len(block), criterion)
        brackets = _brackets_pay(block, job)
        self._growth = _Growth(block, job, workers, progress, brackets)
        # A large table gives each tree every thread, and a smaller one gives each thread whole
        # trees, unless they are so quick that the threads would only queue for the GIL.
        # Brackets always use the pool, so a pool full of their trees would wait for itself.
        is_shared = brackets or work >= SHARED_WORK
        self._within = workers if is_shared else alone
        self._across = workers if work >= _QUICK_WORK and not is_shared else alone

    def each(self, job: Callable[[A], R], items: Iterable[A]) -> list[R]:
        return self._across.map(job, items)

    def grow(self, min_leaf: int, fold: int | None = None, share: float = 1.0) -> Grown:
        job = job_for(self._options, self.encoding, self.criterion, min_leaf, share)
        return rolled_up(self._growth.grow(job, fold), self.criterion)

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
    return Job(encoding, criterion, limits, options.max_leaf_nodes)


def rolled_up(grown: Grown, criterion: type[Criterion]) -> Grown:
    summary = criterion.roll_up(grown.shape, grown.summary)
    return Grown(grown.shape, grown.nodes, grown.tests, grown.levels, summary)


def measure_in_chunks(
    block: Block,
    measure: Callable[[Block], Array],
    fold: int | None,
    combine: Callable[[Array, Array], Array],
    workers: Workers,
) -> Array:
    step = max(_CELLS_PER_CHUNK // len(block.keys), 1000)
    rows = None if fold is None else np.flatnonzero(block.fold == fold)

    def measure_from(start: int) -> Array:
        stop = start + step
        return measure(block.slice(start, stop) if rows is None else block.take(rows[start:stop]))

    starts = range(0, len(block if rows is None else rows) or 1, step)
    return functools.reduce(combine, workers.stream(measure_from, starts))


def grow_block(block: Block, job: Job, workers: Workers, given_up_past: float = np.inf) -> Grown:
    """One subtree, by whichever search is faster, unless brackets have given up on it."""
    brackets = len(block) <= given_up_past and _brackets_pay(block, job)
    return _Growth(block, job, workers, Progress(), brackets).grow(job, None)


class _Growth:
    """Holds the work that all trees on these rows share: the binning, or the sort."""

    def __init__(
        self, block: Block, job: Job, workers: Workers, progress: Progress, brackets: bool
    ) -> None:
        self._block, self._workers, self._progress = block, workers, progress
        self._shared: Shards | SortedBlock | None
        self._shared = _bin(block, job.encoding, workers, progress) if brackets else self._sort(job)

    def grow(self, job: Job, fold: int | None) -> Grown:
        if isinstance(self._shared, Shards):
            try:
                return Driver(self._shared, job, fold).grow()
            except BetterBySweep:
                self._shared = None
        columns = self._shared or self._sort(job)
        # A tree on all rows reorders the sort in place, so the next tree must sort afresh.
        self._shared = None if fold is None else columns
        kept = None if fold is None else self._block.fold != fold
        stage = "Growing" if fold is None else f"Fold {fold + 1}"
        self._progress.start(stage, len(self._block) if kept is None else int(kept.sum()))
        sweep = Sweep(columns, job.limits, self._workers, self._progress, kept)
        return sweep.grow(job.max_leaves, job.depth)

    def _sort(self, job: Job) -> SortedBlock:
        self._progress.start("Sorting")
        return sort_block(self._block, job.encoding, job.criterion, self._workers)


def _brackets_pay(block: Block, job: Job) -> bool:
    encoding = job.encoding
    return (
        len(block) >= BRACKETS_FROM
        and issubclass(job.criterion, SumCriterion)
        and not (job.limits.surrogates or encoding.directions.any() or job.max_leaves)
        and encoding.n_classes <= _BRACKET_CLASSES
        and all(column.n_levels <= _BRACKET_LEVELS for column in encoding.features)
    )


def _bin(block: Block, encoding: Encoding, workers: Workers, progress: Progress) -> Shards:
    edges = bins.choose_edges(bins.sample_keys(block.keys, bins.SAMPLE_ROWS), encoding)
    shard = Shard(block, np.empty(block.keys.shape, np.uint8))
    workers.map(lambda i: bins.bin_keys(block.keys[i], edges[i], shard.bins[i]), range(len(edges)))
    # The count depends on the rows alone, so that sums round alike for any number of threads.
    count = 2 * -(-len(block) // 1_000_000)
    spans = [slice(len(block) * i // count, len(block) * (i + 1) // count) for i in range(count)]
    capacity = max(SWEEP_ROWS, int(SPARSE_SHARE * len(block)))
    return Shards(
        Runner(workers, progress),
        [shard] * count,
        spans,
        edges,
        capacity,
        _NUMBERS_PER_PASS,
        functools.partial(grow_block, given_up_past=capacity),
        in_memory=True,
    )
