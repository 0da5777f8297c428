"""Choose whether rows in memory are searched by histograms or sorted. The tree is the same."""

import math
from collections import Counter

from frametree.encode.block import Block
from frametree.encode.coded_block import CodedBlock, RankedBlock
from frametree.encode.codes import Coder, Ranked, Ranker, coarsened, codes_of, rank_columns
from frametree.runtime.workers import Workers
from frametree.search.criteria.base import Criterion
from frametree.search.criteria.sums import SumCriterion
from frametree.search.histogram.stack import bin_width
from frametree.search.layout import Layout
from frametree.search.steps import WITH_HISTOGRAMS

# For tests: every table uses histograms down to nodes of so many rows, or with 0 none does.
FORCED: int | None = None
SHARED_WORK = 600_000  # cells times the criterion's cost; below, threads cost more than they save
SUBTREE_WORK = 150_000  # the same for a whole subtree, in the cells of its root
_CODED_FROM = 4000  # rows, unless many columns have many values
ALWAYS_CODED_FROM = 250_000
# The heaviest row over the lightest. Past this, rounding in the bounds and in inherited quanta can
# decide a split, and the tree would depend on the threads.
WIDEST_WEIGHT_RATIO = 1e7
_FEW_WIDE_COLUMNS = 4  # these cost little to code, and may grow a chain, which sorting is slow for
# To search a column by its histogram takes as long as to scan so many rows, and some for each item.
_HISTOGRAM_ROWS = 300
_HISTOGRAM_ROWS_PER_ITEM = 0.1
_CACHED_ITEMS = 500_000  # of a node's histograms, which stay in the processor's cache
_UNCACHED_COST = 4  # times the cost of an item, past that
_HISTOGRAM_DEPTHS = 4  # with fewer depths of large nodes, they take more room than they save
_MOST_CLASSES = 20
_SUBTREES = 8  # about as many as a tree is grown in
_WORTH_COMPILING_ROWS = 100_000
WORTH_COMPILING_CELLS = 10**9  # to scan them takes about as long as to compile histograms
cells_scanned: Counter[type[Criterion]] = Counter()  # in this process, for want of histograms


def can_use_histograms(criterion: type[Criterion], surrogates: bool, monotone: bool) -> bool:
    """Tell whether the search by histograms supports this criterion and these options."""
    return issubclass(criterion, SumCriterion) and not (surrogates or monotone or FORCED == 0)


def is_worth_compiling(criterion: type[Criterion], rows: int) -> bool:
    """Tell whether the kernel with histograms is ready, or would repay compiling.

    It doubles the first wait, and saves one fit of a modest table a fraction of a second.
    """
    is_long = rows > _WORTH_COMPILING_ROWS or cells_scanned[criterion] > WORTH_COMPILING_CELLS
    return bool(is_long or FORCED or WITH_HISTOGRAMS.is_ready(criterion))


def in_fastest_form(
    block: Block | CodedBlock, layout: Layout, workers: Workers
) -> Block | CodedBlock:
    """Return the rows as codes if histograms would be faster, and else as keys.

    The caller has checked `can_use_histograms`.
    """
    if isinstance(block, CodedBlock):
        is_suited = _histograms_pay(block, layout) and _has_like_weights(block.stored, layout)
        return block if is_suited or FORCED else block.decoded()
    if not (FORCED or (len(block) >= _CODED_FROM and _has_like_weights(block, layout))):
        return block
    ranked = block.ranked if isinstance(block, RankedBlock) else _ranked(block, layout, workers)
    n_wide = ranked.columns.count(None)
    is_mostly_wide = n_wide > max(layout.n_features / 2, _FEW_WIDE_COLUMNS)
    if is_mostly_wide and len(block) < ALWAYS_CODED_FROM and not FORCED:
        return block
    coded = CodedBlock(block.with_tags(block.tags), codes_of(block.keys, ranked, workers))
    return coded if FORCED or _histograms_pay(coded, layout) else block


def store_for(rows: int) -> Ranker | None:
    """Return the store that does as much of a table's coding as is sure to be of use."""
    if rows >= ALWAYS_CODED_FROM:  # so that its keys are never all in memory
        return Coder()
    return Ranker() if rows >= _CODED_FROM else None


def _ranked(block: Block, layout: Layout, workers: Workers) -> Ranked:
    features = zip(layout.n_levels.tolist(), layout.is_category, strict=True)
    levels = [n_levels if is_category else None for n_levels, is_category in features]
    return rank_columns(block.keys, levels, workers)


def min_histogram_rows(block: CodedBlock, layout: Layout) -> int:
    """Return the number of rows from which a node is searched faster by histograms."""
    codes = block.codes
    bins = len(coarsened(codes, len(block) // _SUBTREES)[1] if codes.shifts.any() else codes.values)
    items = bins * bin_width(layout.n_classes)
    per_item = _HISTOGRAM_ROWS_PER_ITEM * (1 if items <= _CACHED_ITEMS else _UNCACHED_COST)
    return FORCED or _HISTOGRAM_ROWS + math.ceil(per_item * items / layout.n_features)


def _has_like_weights(block: Block, layout: Layout) -> bool:
    """Tell whether the rows' weights, with the priors, are within `WIDEST_WEIGHT_RATIO`."""
    if not layout.is_weighted:
        return True
    ratio = block.weight.max() / block.weight.min()
    if layout.n_classes:
        ratio *= layout.priors.max() / layout.priors.min()
    return bool(ratio <= WIDEST_WEIGHT_RATIO)


def _histograms_pay(block: CodedBlock, layout: Layout) -> bool:
    """Tell whether these codes suit histograms. No category may have wide bins."""
    return (
        len(block) >> _HISTOGRAM_DEPTHS >= min_histogram_rows(block, layout)
        and layout.n_classes <= _MOST_CLASSES
        and not block.codes.shifts[layout.is_category].any()
    )
