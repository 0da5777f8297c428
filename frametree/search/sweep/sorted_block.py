"""A block with each column sorted once, for the main tree and for every fold."""

from dataclasses import dataclass

import numpy as np

from frametree.compiled import Array
from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding
from frametree.encode.keys import float_keys
from frametree.errors import FrametreeError
from frametree.search.criteria.base import TIED, Criterion
from frametree.search.subsets import EXHAUSTIVE_LEVELS, POOLED_BELOW
from frametree.search.sweep.sorting import sort_column
from frametree.workers import Workers

MAX_LEVEL_SUMS = 200_000_000
_THREADED_ROWS = 10_000


@dataclass(frozen=True)
class SortedBlock:
    block: Block
    encoding: Encoding
    criterion: type[Criterion]
    entries: Array
    is_category: Array
    has_missing: Array
    has_ties: Array
    max_levels: int
    max_groups: int


def sort_block(
    block: Block, encoding: Encoding, criterion: type[Criterion], workers: Workers
) -> SortedBlock:
    columns = [*block.keys, *([float_keys(block.target)] if criterion.sorts_target else [])]
    entries = np.empty((len(columns), len(block)), np.uint32)

    def sort(index: int) -> tuple[bool, bool]:
        return sort_column(columns[index], entries[index])

    pool = workers if len(block) >= _THREADED_ROWS else workers.alone()
    has_missing, has_ties = map(np.array, zip(*pool.map(sort, range(len(columns))), strict=True))
    is_category = np.array([column.kind == "category" for column in encoding.features])
    max_levels = max_groups = 1
    for index in np.flatnonzero(is_category).tolist():
        rows = np.diff(np.flatnonzero(entries[index] < TIED), append=len(block))
        groups = (
            max(EXHAUSTIVE_LEVELS, (rows >= POOLED_BELOW).sum() + 1)
            if encoding.pools_rare[index]
            else len(rows)
        )
        check_level_count(encoding, index, groups)
        max_levels, max_groups = max(max_levels, len(rows)), max(max_groups, int(groups))
    return SortedBlock(
        block,
        encoding,
        criterion,
        entries,
        is_category,
        has_missing,
        has_ties,
        max_levels,
        max_groups,
    )


def check_level_count(encoding: Encoding, feature: int, levels: int) -> None:
    sums = max(encoding.n_classes, (len(encoding.roles.regressors) + 2) ** 2)
    if levels * sums > MAX_LEVEL_SUMS:
        raise FrametreeError(
            f"Column {encoding.features[feature].name!r} has {levels:,} levels, and with this many "
            f"classes or regressors the limit is {MAX_LEVEL_SUMS // sums:,}. "
            "Exclude it or merge levels."
        )
