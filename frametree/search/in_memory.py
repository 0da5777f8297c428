"""The trainer for rows that fit in memory."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from frametree.encode.block import Block
from frametree.encode.coded_block import CodedBlock
from frametree.encode.encoding import Encoding
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.runtime.progress import Progress
from frametree.runtime.workers import A, R, Workers
from frametree.search.criteria import criterion_for
from frametree.search.grower import Grower, Problem, stored_block
from frametree.search.layout import layout_of
from frametree.search.limits import limits_of
from frametree.search.units import Refold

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

    def refold(self, refold: Refold, encoding: Encoding) -> None:
        block = self._grower.block
        if refold.features is None and isinstance(block, CodedBlock):  # the codes can stay
            fold = self.total(refold.folds, None, lambda *both: np.vstack(both))
            recorded = refold.recorded(block.slice(0, len(block)))
            stored = replace(block.stored, fold=fold, recorded=recorded, fold_keys=None)
            block = replace(block, stored=stored)
        else:
            block = refold(block.decoded() if isinstance(block, CodedBlock) else block)
        self._hold(block, encoding)

    def map(self, task: Callable[[A], R], items: Iterable[A]) -> list[R]:
        return self._grower.map(task, items)

    def grow(
        self,
        min_leaf: int,
        fold: int | None = None,
        share: float = 1.0,
        min_error_to_split: float = 0.0,
    ) -> Grown:
        return self._grower.grow(min_leaf, fold, share, min_error_to_split)

    def total(
        self,
        measure: Callable[[Block], R],
        fold: int | None = None,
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
    fold: int | None,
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
