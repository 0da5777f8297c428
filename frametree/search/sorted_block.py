"""The work that the main tree and every fold share: each column sorted, or else coded."""

from dataclasses import dataclass

import numpy as np

from frametree.encode.block import Block
from frametree.encode.coded_block import CodedBlock
from frametree.encode.codes import Codes, no_codes, with_rows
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
    """A block that is ready to search: it has sorted entries, or else codes and no entries."""

    block: Block
    codes: Codes
    min_histogram_rows: int  # the rows from which a node is searched by histograms
    layout: Layout
    criterion: type[Criterion]
    entries: Array
    is_category: Array
    has_missing: Array
    has_ties: Array
    max_levels: int
    max_groups: int


def unsorted_block(
    coded: CodedBlock,
    min_histogram_rows: int,
    layout: Layout,
    criterion: type[Criterion],
    workers: Workers,
) -> SortedBlock:
    """Return a coded block for the search, which sorts only its small nodes."""
    is_category = layout.is_category
    levels = int(np.diff(coded.codes.first_bin)[is_category].max(initial=1))
    unknown = np.ones_like(is_category)  # until a small node is sorted
    return SortedBlock(
        block=coded.stored,
        codes=with_rows(coded.codes, workers),
        min_histogram_rows=min_histogram_rows,
        layout=layout,
        criterion=criterion,
        entries=np.empty((len(is_category), 0), np.uint32),
        is_category=is_category,
        has_missing=unknown,
        has_ties=unknown,
        max_levels=levels,
        max_groups=levels,
    )


def sort_block(
    block: Block, layout: Layout, criterion: type[Criterion], workers: Workers
) -> SortedBlock:
    """Sort every column, and after them the target if the criterion needs its order."""
    columns = list(block.keys)
    if criterion.sorts_target:
        columns.append(float_keys(block.target))
    entries = np.empty((len(columns), len(block)), np.uint32)

    def sort(index: int) -> tuple[bool, bool]:
        return sort_column(columns[index], entries[index])

    pool = workers if len(block) >= _THREADED_ROWS else workers.alone()
    has_missing, has_ties = zip(*pool.map(sort, range(len(columns))), strict=True)
    is_category = layout.is_category
    max_levels = max_groups = 1
    for index in np.flatnonzero(is_category).tolist():
        rows = np.diff(np.flatnonzero(entries[index] < TIED), append=len(block))
        groups = len(rows)
        if layout.pools_rare[index]:
            groups = max(EXHAUSTIVE_LEVELS, (rows >= POOLED_BELOW).sum() + 1)
        _check_level_count(block, layout, index, groups)
        max_levels = max(max_levels, len(rows))
        max_groups = max(max_groups, int(groups))
    return SortedBlock(
        block=block,
        codes=no_codes(len(block.keys)),
        min_histogram_rows=len(block) + 1,  # which no node reaches
        layout=layout,
        criterion=criterion,
        entries=entries,
        is_category=is_category,
        has_missing=np.array(has_missing),
        has_ties=np.array(has_ties),
        max_levels=max_levels,
        max_groups=max_groups,
    )


def _check_level_count(block: Block, layout: Layout, feature: int, levels: int) -> None:
    """Refuse a category whose levels would need more than `MAX_LEVEL_SUMS` sums."""
    sums = max(layout.n_classes, (block.regressors.shape[1] + 2) ** 2)
    if levels * sums > MAX_LEVEL_SUMS:
        raise FrametreeError(
            f"Column {layout.names[feature]!r} has {levels:,} levels, and with this many "
            f"classes or regressors the limit is {MAX_LEVEL_SUMS // sums:,}. "
            "Exclude it or merge levels."
        )
