"""Identical rows that a join or oversampling made."""

import functools

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.folds import row_hashes
from frametree.runtime.compiled import Array
from frametree.search.units.base import OUTSIZED, SAMPLE_ROWS, Total, Unit, counted

_SEGMENT_ROWS = 20  # so many identical rows are a segment, unless such blocks are the rule
_FEWEST_DISTINCT = 50  # with fewer rows that differ, the folds would have too little to go on


def _columns(block: Block) -> list[Array]:
    return [*block.keys, *(() if block.fold_keys is None else block.fold_keys)]


def _row_keys(block: Block) -> Array:
    return row_hashes(_columns(block), len(block)).view(np.int64)


def _sampled_rows(share: float, block: Block) -> list[Array]:
    """With every row that has the same features."""
    keys = _row_keys(block)
    kept = np.flatnonzero(keys.view(np.uint64) <= np.uint64(min(int(share * 2**64), 2**64 - 1)))
    target = (block.target[kept] + 0.0).view(np.int64)
    return [np.vstack([keys[kept], target, *(column[kept] for column in _columns(block))])]


def find_copies(encoding: Encoding, total: Total) -> list[Unit]:
    """Rows that are alike by chance differ in their targets. Those that a join copied never do."""
    sample = functools.partial(_sampled_rows, min(SAMPLE_ROWS / encoding.rows, 1))
    keys, target, *features = np.hstack(total(sample, list.__add__))
    _, first, rows = np.unique(keys, return_index=True, return_counts=True)
    repeated = rows[rows > 1]
    if len(rows) < _FEWEST_DISTINCT or len(repeated) < 5 or repeated.sum() < 0.05 * rows.sum():
        return []
    pairs = row_hashes([keys, target], len(keys))
    _, own, alike = np.unique(pairs, return_index=True, return_counts=True)
    _, label, labels = np.unique(target[own], return_inverse=True, return_counts=True)
    is_pure = np.isin(
        keys[first], keys[own][alike == rows[np.searchsorted(keys[first], keys[own])]]
    )
    by_chance, multiple = np.square(labels / len(own)).sum(), int(np.gcd.reduce(alike))
    is_lookup = len(features) == 1  # whose values recur as any column's do
    if multiple == 1 and (is_lookup or is_pure[rows > 1].mean() < (1 + by_chance) / 2):
        return []
    # Nature repeats rows of coarse columns, in every class alike.
    is_fine = any(2 * len(np.unique(column[first])) > len(first) for column in features)
    by_class = (np.bincount(label, alike) / labels)[labels >= 5]
    is_oversampled = encoding.classes and len(by_class) > 1 and max(by_class) > 5 * min(by_class)
    usual = np.median(repeated) * OUTSIZED if is_fine or is_oversampled else 0
    distinct, rows = counted(total, _row_keys)
    segments = distinct[rows >= max(usual, _SEGMENT_ROWS * multiple)]
    return [Unit("copies", "", _row_keys, segments, np.full(len(segments), -1))]
