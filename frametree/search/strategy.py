"""Whether rows in memory are coded and tallied, or sorted. Either way the tree is the same."""

import math
from collections import Counter

from frametree.encode.block import Block
from frametree.encode.coded_block import CodedBlock
from frametree.encode.codes import coarsened, codes_of, has_few_values
from frametree.runtime.workers import Workers
from frametree.search.criteria.base import Criterion
from frametree.search.criteria.sums import SumCriterion
from frametree.search.histogram.stack import bin_width
from frametree.search.layout import Layout
from frametree.search.steps import WITH_HISTOGRAMS

# For tests: every table is tallied down to nodes of so many rows, or with 0 none is.
FORCED: int | None = None
SHARED_WORK = 300_000  # cells times the criterion's cost; below, threads cost more than they save
_CODED_FROM = 4000  # rows, unless many columns have many values
ALWAYS_CODED_FROM = 250_000
# The heaviest row over the lightest. Past this, rounding in the bounds and in inherited units can
# decide a split, and the tree would depend on the threads.
WIDEST_WEIGHT_RATIO = 1e7
_COLUMNS_TRIED = 24
_FEW_WIDE_COLUMNS = 4  # these cost little to code, and may grow a chain, which sorting is slow for
# To search a column by tallies takes as long as to scan so many rows, and some for each item.
_HISTOGRAM_ROWS, _HISTOGRAM_ROWS_PER_ITEM = 300, 0.1
_CACHED_ITEMS, _UNCACHED_COST = 500_000, 4
_HISTOGRAM_DEPTHS = (
    4  # with fewer levels of large nodes, tallies would take more room than they save
)
_MOST_CLASSES = 20
_SUBTREES = 8  # about as many as a tree is grown in
_WORTH_COMPILING_ROWS = 100_000
_WORTH_COMPILING_CELLS = 10**9  # to scan them takes about as long as to compile the tallies
cells_scanned: Counter[type[Criterion]] = Counter()  # in this process, for want of the tallies


def can_use_histograms(criterion: type[Criterion], surrogates: bool, monotone: bool) -> bool:
    return issubclass(criterion, SumCriterion) and not (surrogates or monotone or FORCED == 0)


def is_worth_compiling(criterion: type[Criterion], rows: int) -> bool:
    """Tallies double the first wait, and save one fit of a modest table a fraction of a second."""
    is_long = rows > _WORTH_COMPILING_ROWS or cells_scanned[criterion] > _WORTH_COMPILING_CELLS
    return bool(is_long or FORCED or WITH_HISTOGRAMS.is_ready(criterion))


def in_fastest_form(
    block: Block | CodedBlock, layout: Layout, workers: Workers
) -> Block | CodedBlock:
    """For a search that `can_use_histograms`."""
    if isinstance(block, CodedBlock):
        is_suited = _histograms_pay(block, layout) and _has_like_weights(block.stored, layout)
        return block if is_suited or FORCED else block.decoded()
    if not (FORCED or _is_worth_coding(block, layout)):
        return block
    features = zip(layout.n_levels.tolist(), layout.is_category, strict=True)
    levels = [n_levels if is_category else None for n_levels, is_category in features]
    coded = CodedBlock(block, codes_of(block.keys, levels, workers))
    return coded if FORCED or _histograms_pay(coded, layout) else block


def _is_worth_coding(block: Block, layout: Layout) -> bool:
    if len(block) < _CODED_FROM or not _has_like_weights(block, layout):
        return False
    if len(block) >= ALWAYS_CODED_FROM:
        return True
    tried = block.keys[:: math.ceil(len(block.keys) / _COLUMNS_TRIED)]
    wide = len(tried) - sum(map(has_few_values, tried))
    return wide <= max(len(tried) / 2, _FEW_WIDE_COLUMNS)


def min_histogram_rows(block: CodedBlock, layout: Layout) -> int:
    """The rows from which a node is searched faster by tallies."""
    codes = block.codes
    bins = len(coarsened(codes, len(block) // _SUBTREES)[1] if codes.shifts.any() else codes.values)
    items = bins * bin_width(layout.n_classes)
    per_item = _HISTOGRAM_ROWS_PER_ITEM * (1 if items <= _CACHED_ITEMS else _UNCACHED_COST)
    return FORCED or _HISTOGRAM_ROWS + math.ceil(per_item * items / layout.n_features)


def _has_like_weights(block: Block, layout: Layout) -> bool:
    if not layout.is_weighted:
        return True
    ratio = block.weight.max() / block.weight.min()
    if layout.n_classes:
        ratio *= layout.priors.max() / layout.priors.min()
    return bool(ratio <= WIDEST_WEIGHT_RATIO)


def _histograms_pay(block: CodedBlock, layout: Layout) -> bool:
    return (
        len(block) >> _HISTOGRAM_DEPTHS >= min_histogram_rows(block, layout)
        and layout.n_classes <= _MOST_CLASSES
        and not block.codes.shifts[layout.is_category].any()
    )
