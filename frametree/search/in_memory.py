"""The trainer for rows that fit in memory."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from frametree.encode.block import Block
from frametree.encode.coded_block import CodedBlock
from frametree.encode.encoding import Encoding
from frametree.encode.tags import Fold
from frametree.folds.rows import TagsOf
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.progress import Progress
from frametree.runtime.workers import A, R, Workers
from frametree.search.criteria import criterion_for
from frametree.search.grower import Grower, Problem, stored_block
from frametree.search.layout import layout_of
from frametree.search.limits import limits_of

_LEAF_SIZES = 3  # that the folds usually try
_CELLS_PER_CHUNK = 500_000


class InMemory:
    """The trainer that holds a fit's rows in one block, and grows trees on them by its options."""

    def __init__(
        self,
        block: Block | CodedBlock,
        encoding: Encoding,
        options: Options,
        workers: Workers,
        progress: Progress | None = None,
    ) -> None:
        self._options = options
        self._workers = workers
        self._progress = progress
        self._hold(block, encoding)

    def _hold(self, block: Block | CodedBlock, encoding: Encoding) -> None:
        self.encoding = encoding
        options = self._options
        self._grower = Grower(
            problem_of(block, encoding, options),
            limits_of(options),
            self._workers,
            self._progress,
            expected_trees(encoding, options),
        )

    def keep_columns(self, features: Array, regressors: Array) -> None:
        block = self._grower.block.with_columns(features, regressors)
        self._hold(block, self.encoding.only(features, regressors))

    def by_part(self, measure: Callable[[Block], R]) -> list[R]:
        block = self._grower.block
        return [measure(block if isinstance(block, Block) else block.slice(0, len(block)))]

    def tag(self, tags_of: TagsOf, arguments: Iterable[Any] | None = None) -> None:
        if arguments is None:
            runs = self.total(lambda block: [tags_of(block)], None, operator.add)
        else:
            runs = self.by_part(lambda block: tags_of(block, next(iter(arguments))))
        changes = dict(runs[0])
        for tag, first in changes.items():
            if first is not None and len(runs) > 1:
                changes[tag] = np.concatenate([np.asarray(run[tag]) for run in runs])
        stored_block(self._grower.block).retag(changes)

    def map(self, task: Callable[[A], R], items: Iterable[A]) -> list[R]:
        return self._grower.map(task, items)

    def grow(
        self,
        min_leaf: int,
        fold: Fold | None = None,
        share: float = 1.0,
        min_error_to_split: float = 0.0,
    ) -> Grown:
        return self._grower.grow(min_leaf, fold, share, min_error_to_split)

    def total(
        self,
        measure: Callable[[Block], R],
        fold: Fold | None = None,
        combine: Callable[[Any, Any], Any] = np.add,
    ) -> R:
        grower = self._grower
        result: R = measure_in_chunks(grower.block, measure, fold, combine, grower.tree_workers)
        return result


def problem_of(block: Block | CodedBlock, encoding: Encoding, options: Options) -> Problem:
    """Return the problem of predicting a block's own target from all its features."""
    criterion = criterion_for(encoding.criterion, options.has_regressors)
    return Problem(block, layout_of(encoding), criterion)


def expected_trees(encoding: Encoding, options: Options) -> int:
    """Return about how many trees a fit will grow."""
    n_leaf_sizes = 1 if options.min_samples_leaf else _LEAF_SIZES
    return 1 + encoding.n_folds * n_leaf_sizes


def measure_in_chunks(
    block: Block | CodedBlock,
    measure: Callable[[Block], R],
    fold: Fold | None,
    combine: Callable[[R, R], R],
    workers: Workers,
) -> R:
    """Combine a measure over chunks of all the rows, or of one fold's."""
    step = max(_CELLS_PER_CHUNK // len(stored_block(block).keys), 1000)
    rows = None if fold is None else np.flatnonzero(block.is_in(fold))

    def measure_from(start: int) -> R:
        stop = start + step
        return measure(block.slice(start, stop) if rows is None else block.take(rows[start:stop]))

    starts = range(0, len(block if rows is None else rows) or 1, step)
    return functools.reduce(combine, workers.stream(measure_from, starts))
