"""The work that the main tree and every fold share: each column sorted, or else coded."""

from dataclasses import dataclass

import numpy as np

from frametree.encode.block import Block
from frametree.encode.coded_block import CodedBlock
from frametree.encode.codes import Codes, no_codes
from frametree.features.keys import float_keys
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import Workers
from frametree.search.criteria.base import TIED, Criterion
from frametree.search.layout import Layout
from frametree.search.sorted.sorting import sort_column
from frametree.search.subsets import EXHAUSTIVE_LEVELS, POOLED_BELOW

MAX_LEVEL_SUMS = 200_000_000
_THREADED_ROWS = 10_000


@dataclass(frozen=True)
class SortedBlock:
    block: Block
    codes: Codes
    min_histogram_rows: int  # the rows from which a node is searched by tallies
    layout: Layout
    criterion: type[Criterion]
    entries: Array
    is_category: Array
    has_missing: Array
    has_ties: Array
    max_levels: int
    max_groups: int


def unsorted_block(
    coded: CodedBlock, min_histogram_rows: int, layout: Layout, criterion: type[Criterion]
) -> SortedBlock:
    is_category = layout.is_category
    levels = int(np.diff(coded.codes.first_bin)[is_category].max(initial=1))
    entries, unknown = np.empty((len(is_category), 0), np.uint32), np.ones_like(is_category)
    return SortedBlock(
        coded.stored, coded.codes, min_histogram_rows, layout, criterion, entries, is_category,
        unknown, unknown, levels, levels,
    )  # fmt: skip


def sort_block(
    block: Block, layout: Layout, criterion: type[Criterion], workers: Workers
) -> SortedBlock:
    columns = [*block.keys, *([float_keys(block.target)] if criterion.sorts_target else [])]
    entries = np.empty((len(columns), len(block)), np.uint32)

    def sort(index: int) -> tuple[bool, bool]:
        return sort_column(columns[index], entries[index])

    pool = workers if len(block) >= _THREADED_ROWS else workers.alone()
    has_missing, has_ties = map(np.array, zip(*pool.map(sort, range(len(columns))), strict=True))
    is_category = layout.is_category
    max_levels = max_groups = 1
    for index in np.flatnonzero(is_category).tolist():
        rows = np.diff(np.flatnonzero(entries[index] < TIED), append=len(block))
        groups = (
            max(EXHAUSTIVE_LEVELS, (rows >= POOLED_BELOW).sum() + 1)
            if layout.pools_rare[index]
            else len(rows)
        )
        _check_level_count(block, layout, index, groups)
        max_levels, max_groups = max(max_levels, len(rows)), max(max_groups, int(groups))
    return SortedBlock(
        block,
        no_codes(len(block.keys)),
        len(block) + 1,
        layout,
        criterion,
        entries,
        is_category,
        has_missing,
        has_ties,
        max_levels,
        max_groups,
    )


def _check_level_count(block: Block, layout: Layout, feature: int, levels: int) -> None:
    sums = max(layout.n_classes, (block.regressors.shape[1] + 2) ** 2)
    if levels * sums > MAX_LEVEL_SUMS:
        raise FrametreeError(
            f"Column {layout.names[feature]!r} has {levels:,} levels, and with this many "
            f"classes or regressors the limit is {MAX_LEVEL_SUMS // sums:,}. "
            "Exclude it or merge levels."
        )
