"""The trainer for rows that fit in memory."""

import dataclasses
import functools
from collections.abc import Callable, Iterable

import numpy as np

from frametree.compiled import Array
from frametree.criteria.base import Criterion
from frametree.data.batch import Block
from frametree.data.encoding import Encoding
from frametree.grow.sorted_block import sort_block
from frametree.grow.state import limits_from
from frametree.grow.sweep import SHARED_WORK, Sweep
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.progress import Progress
from frametree.workers import A, R, Workers

_CELLS_PER_PASS = 500_000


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
        self.encoding, self.criterion = encoding, criterion
        self._block, self._options, self._progress = block, options, progress
        self._columns = sort_block(block, encoding, criterion, options.category_guard, workers)
        # A small table gives each thread whole trees; a large one gives each tree every thread.
        small = block.keys.size * criterion.cost(block) < SHARED_WORK
        self._across, self._within = (
            (workers, workers.alone()) if small else (workers.alone(), workers)
        )

    def each(self, job: Callable[[A], R], items: Iterable[A]) -> list[R]:
        return self._across.map(job, items)

    def grow(self, min_leaf: int, fold: int | None = None, share: float = 1.0) -> Grown:
        """The tree on all rows uses up the sort, so it comes last."""
        kept = None if fold is None else self._block.fold != fold
        stage = "Growing" if fold is None else f"Fold {fold + 1}"
        self._progress.start(stage, len(self._block) if kept is None else int(kept.sum()))
        limits = limits_from(self._options, self.encoding, min_leaf, share)
        sweep = Sweep(self._columns, limits, self._within, self._progress, kept)
        grown = sweep.grow(self._options.max_leaf_nodes)
        return dataclasses.replace(
            grown, summary=self.criterion.roll_up(grown.shape, grown.summary)
        )

    def total(
        self,
        measure: Callable[[Block], Array],
        fold: int | None = None,
        combine: Callable[[Array, Array], Array] = np.add,
    ) -> Array:
        block = self._block
        rows = np.arange(len(block)) if fold is None else np.flatnonzero(block.fold == fold)
        step = max(_CELLS_PER_PASS // len(block.keys), 1000)
        chunks = (rows[start : start + step] for start in range(0, len(rows), step))
        results = self._within.stream(lambda chunk: measure(block.take(chunk)), chunks)
        return functools.reduce(combine, results)
