"""Find the hashes that recur, exactly and in bounded memory.

A summary that keeps k hashes (Misra and Gries, 1982) loses none that has over 1/k of the rows. If
it had to drop any, a second pass counts those that it kept.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from frametree.encode.block import Block
from frametree.runtime.compiled import Array

MOST_KEPT = 2**17

ByPart = Callable[[Callable[[Block], Any]], Iterable[Any]]
Hashes = Callable[[Block], Array]


class Repeats(NamedTuple):
    hashes: Array  # sorted
    rows: Array  # of each


class _Summary(NamedTuple):
    hashes: Array
    rows: Array
    undercount: int  # the most rows that any hash has lost


def find_repeats(by_part: ByPart, hashes_of: Hashes, n_rows: int) -> Repeats:
    """Return the hashes that have two rows or more, and over one in `MOST_KEPT` of the rows."""
    fewest = max(n_rows // MOST_KEPT + 1, 2)
    summaries = iter(by_part(functools.partial(_summarise, hashes_of)))
    summary = next(summaries)
    for other in summaries:
        summary = _merged(_trimmed(summary), _trimmed(other))
    hashes, rows, undercount = summary
    if undercount:
        hashes = hashes[rows + undercount >= fewest]
        rows = np.zeros(len(hashes), np.int64)
        if len(hashes):
            rows = sum(by_part(functools.partial(count_each, hashes, hashes_of)))
    return Repeats(hashes[rows >= fewest], rows[rows >= fewest])


def indices_of(listed: Array, hashes: Array) -> Array:
    """Return each hash's index among distinct ones, or -1 if it is not there."""
    if not len(listed):
        return np.full(len(hashes), -1)
    return np.asarray(pd.Index(listed).get_indexer(pd.Index(hashes, copy=False)))


def count_each(listed: Array, hashes_of: Hashes, block: Block) -> Array:
    """Count a block's rows that have each of the listed hashes."""
    return np.bincount(indices_of(listed, hashes_of(block)) + 1, minlength=len(listed) + 1)[1:]


def _summarise(hashes_of: Hashes, block: Block) -> _Summary:
    return _Summary(*np.unique(hashes_of(block), return_counts=True), undercount=0)


def _merged(first: _Summary, second: _Summary) -> _Summary:
    hashes, place = np.unique(np.append(first.hashes, second.hashes), return_inverse=True)
    rows = np.bincount(place, np.append(first.rows, second.rows), len(hashes)).astype(np.int64)
    return _Summary(hashes, rows, first.undercount + second.undercount)


def _trimmed(summary: _Summary) -> _Summary:
    """Take as many rows from every hash as leaves at most `MOST_KEPT` with any."""
    if len(summary.hashes) <= MOST_KEPT:
        return summary
    taken = int(np.partition(summary.rows, -MOST_KEPT - 1)[-MOST_KEPT - 1])
    is_kept = summary.rows > taken
    rows = summary.rows[is_kept] - taken
    return _Summary(summary.hashes[is_kept], rows, summary.undercount + taken)
