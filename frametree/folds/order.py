"""Find whether neighbouring rows resemble each other, and make folds of consecutive rows."""

import functools
import math

import numpy as np

from frametree.encode.block import Block
from frametree.encode.tags import POSITION, Scheme
from frametree.features.keys import MISSING
from frametree.folds.periods import UNITS_PER_FOLD
from frametree.folds.rows import Column, Division, Rows, columns_of
from frametree.runtime.compiled import Array

_SAMPLE_ROWS = 4096  # taken in runs, from all over the table
_RUN_ROWS = 32
_LEAST_CORRELATION = 0.05
_CRITICAL_Z_SCORE = 4
_MOST_SORTED_PARTS = 2  # as when a training and a test table, each sorted, are joined
_FEWEST_STEPS = 20  # of a counter that the rows follow


def neighbour_division(rows: Rows) -> Division | None:
    """Return folds of consecutive rows, if neighbours have like targets without being sorted so."""
    encoding = rows.encoding
    position, target = _sample(rows, None)
    if _is_sorted(target, encoding.n_classes):
        return None
    first = np.flatnonzero(np.diff(position) == 1)
    least = max(_LEAST_CORRELATION, _CRITICAL_Z_SCORE / math.sqrt(len(first) or 1))
    correlation = _agreement if encoding.classes else _rank_correlation
    if least >= 1 or correlation(target, first) < least:
        return None
    place = functools.partial(_place, encoding.n_folds * UNITS_PER_FOLD / encoding.rows)
    return Division(Scheme("order"), place)


def followed_counter(rows: Rows) -> Column | None:
    """Return a whole number that never falls from one row to the next, and often rises."""
    for column in columns_of(rows.encoding).values():
        if column.feature.kind == "number" and column.feature.whole_span:
            keys = _sample(rows, column)[1]
            keys = keys[keys != MISSING]
            is_rising = np.count_nonzero(keys[1:] > keys[:-1]) >= _FEWEST_STEPS
            if is_rising and (keys[1:] >= keys[:-1]).all():
                return column
    return None


def _sample(rows: Rows, column: Column | None) -> tuple[Array, Array]:
    """Return the positions of some runs of rows, and their keys of a column, or their targets."""
    stride = _RUN_ROWS * math.ceil(rows.encoding.rows / _SAMPLE_ROWS)
    positions, values = zip(*rows.by_part(functools.partial(_runs, stride, column)), strict=True)
    return np.concatenate(positions), np.concatenate(values)


def _runs(stride: int, column: Column | None, block: Block) -> tuple[Array, Array]:
    position = block.tags[POSITION]
    # Its rows are consecutive, unless the block is itself a sample.
    rows = np.flatnonzero(position % stride < _RUN_ROWS)
    values = block.target if column is None else column.keys(block)
    return position[rows].astype(np.int64), values[rows]


def _is_sorted(target: Array, n_classes: int) -> bool:
    steps = np.diff(target)
    if n_classes:  # which may be sorted in any order of their own
        return bool(np.count_nonzero(steps) < _MOST_SORTED_PARTS * n_classes)
    return bool(min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)) < _MOST_SORTED_PARTS)


def _agreement(classes: Array, first: Array) -> float:
    """Return how much more often than by chance neighbours share a class, as Cohen's kappa."""
    by_chance = np.square(np.bincount(classes.astype(np.intp)) / len(classes)).sum()
    return float(((classes[first] == classes[first + 1]).mean() - by_chance) / (1 - by_chance))


def _rank_correlation(target: Array, first: Array) -> float:
    _, place, sizes = np.unique(target, return_inverse=True, return_counts=True)
    ranks = (sizes.cumsum() - sizes / 2)[place] / len(target) - 0.5
    return float((ranks[first] @ ranks[first + 1]) / len(first) / ranks.var())


def _place(units_per_row: float, block: Block) -> tuple[Array, Array]:
    unit = (block.tags[POSITION] * units_per_row).astype(np.int16)
    return unit // UNITS_PER_FOLD, unit
