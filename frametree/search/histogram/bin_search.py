"""The best cut of a column, from its histogram.

Runs of bins whose bound cannot reach the best gain are passed over. Only where a wide bin is left
are its rows fetched and sorted. docs/algorithms.md derives the bounds.

Bins go by their rank among those that hold some of the node's rows. The first `n_observed` hold
observed keys, and the bin for missing values may follow. A bin is live if a cut in it may win.
"""

import math
from typing import NamedTuple

import numpy as np

from frametree.encode.codes import Codes, code_at, key_at
from frametree.features.keys import MISSING
from frametree.runtime.compiled import Array, boolean, helper, inline, signed, unsigned
from frametree.search.criteria.base import POSITION, TIED, Goal, Node
from frametree.search.criteria.sums import (
    COUNT,
    SUMS,
    QuickTest,
    SumCriterion,
    balance,
    has_one_free_sum,
    squared_excess,
)
from frametree.search.histogram.sorting_codes import item_for, sort_items
from frametree.search.histogram.stack import ORDERED_BY, SLOT, HistogramStack, accumulate_bins
from frametree.search.histogram_bins import allocate_notes, best_subset_of_bins, most_gain
from frametree.search.rules import goal_for, least_gain
from frametree.search.state import BinScratch, NodeLimits, Scratch, Table

# How far a search goes: the edges of the bins, their insides too, or to the first cut that wins.
EDGES, INSIDES, FIRST_WINNER = range(3)
# The rows of `BinScratch.totals`. After a search they describe the cut that it found.
LEFT_OF_CUT, OF_MISSING, _EARLIER, _INSIDE = range(4)
_FIRST_TRIES = 10  # evenly spaced edges, which are tried before any bound
_FLAT_SHARE = 0.25  # with more bins live, the edges gain little, and the ends may gain most
_ROWS_IN_TURN = 1024  # that are read from one end of a node, before the other end
_FEW_BINS = 8  # their edges are tried as fast as they are bounded


class BinCut(NamedTuple):
    gain: float
    rank: int  # of the bin that holds the greatest key on the left
    key: int  # that greatest key
    above: int  # the least key on the right, or MISSING
    missing_left: bool


def allocate_bin_scratch(codes: Codes, classes: int) -> BinScratch:
    bins = int(np.diff(codes.first_bin).max(initial=0))
    width = SUMS + 1 + max(classes, 1)
    bin_at, live = np.empty((2, bins + 1), np.int64)
    return BinScratch(
        notes=allocate_notes(),
        before=np.zeros((bins + 2, width), np.int64),
        bin_at=bin_at,
        live=live,
        marks=np.empty(bins, np.uint8),
        totals=np.empty((4, width + 8), np.int64),
        items=np.empty(2 * len(codes.by_row), np.int64),
        digit_counts=np.empty(256, np.int64),
    )


@helper
def search_bins(
    criterion: SumCriterion,
    node: Node,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    stack: HistogramStack,
    columns: tuple[int, int],
    floor: float,
    forced: bool,
    reach: int,
) -> tuple[BinCut, int]:
    """Put each column's best gain in `scratch.gains`, or -inf if it cannot tie with the best.

    Return the last column's cut, and how many bins hold its observed keys.
    """
    codes = table.codes
    bins = scratch.bins
    best = BinCut(-math.inf, 0, 0, 0, False)
    n_observed = 0
    for column in range(columns[0], columns[1]):
        if not table.is_allowed[column]:
            scratch.gains[column] = -math.inf
            continue
        if reach == INSIDES and not stack.live_share[column]:
            continue
        sums = stack.sums[stack.state[SLOT], codes.first_bin[column] : codes.first_bin[column + 1]]
        n_occupied = accumulate_bins(node, sums, bins)
        n_observed = n_occupied - (bins.bin_at[n_occupied - 1] == len(sums) - 1)
        for k in range(SUMS + 1 + node.n_sums):
            bins.totals[OF_MISSING, k] = bins.before[n_occupied, k] - bins.before[n_observed, k]
        before = bins.before[: n_occupied + 1]
        live_share = 0.0
        least = floor if table.is_category[column] else least_gain(floor, forced, limits, node)
        goal = goal_for(node, limits, least, forced, reach == FIRST_WINNER, signed(0))
        if table.is_category[column]:
            gain = best_subset_of_bins(
                criterion, node, scratch.groups, before, limits, goal, table.pools_rare[column]
            )
            best = BinCut(gain, 0, 0, 0, False)
        else:
            best, live_share = _search_cuts(
                criterion,
                node,
                table,
                limits,
                scratch,
                stack,
                column,
                before,
                n_observed,
                goal,
                reach,
            )
        scratch.gains[column] = best.gain
        stack.live_share[column] = live_share
        floor = max(floor, best.gain - node.tolerance)
    return best, n_observed


@inline
def _search_cuts(
    criterion: SumCriterion,
    node: Node,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    stack: HistogramStack,
    column: int,
    before: Array,
    n_observed: int,
    goal: Goal,
    reach: int,
) -> tuple[BinCut, float]:
    """Return an ordered column's best cut, and the share of its bins that may hide a better."""
    bins = scratch.bins
    floor = goal.floor
    opens = reach != EDGES and table.codes.shifts[column] > 0
    for k in range(node.n_sums + 1):
        criterion.total[k] = before[-1, SUMS + k]
    # A few bins are tried first, so that their best gain rules most others out.
    is_quick = reach == EDGES and has_one_free_sum(node) and not table.codes.shifts[column]
    tries = _FIRST_TRIES if reach == EDGES and n_observed > 2 * _FIRST_TRIES and not is_quick else 0
    for index in range(tries):
        bins.live[index] = (n_observed - 2) * index // (tries - 1)
    if is_quick:
        tries = _list_likely(criterion, node, limits, bins, n_observed, floor, boolean(True))
        if not tries:
            return BinCut(-math.inf, 0, 0, MISSING, False), 0.0
    if reach == INSIDES and stack.live_share[column] > _FLAT_SHARE:
        bins.live[0] = 0
        bins.live[1] = n_observed - 1
        tries = min(n_observed, 2)
    while True:
        if reach == FIRST_WINNER:  # with the next bin, for the key above the cut
            first = stack.contenders[column, 0]
            last = stack.contenders[column, 1]
            count = min(last + 2, n_observed) - first
            for index in range(count):
                bins.live[index] = first + index
        elif tries:
            count = tries
        elif is_quick:
            count = _list_likely(criterion, node, limits, bins, n_observed, floor, boolean(False))
        else:
            count = _list_live(criterion, node, limits, bins, before, n_observed, floor, opens)
        best = _try_live_bins(
            criterion, node, table, limits, scratch, stack, column, count, goal, floor, opens
        )
        if not tries:
            return best, count / max(n_observed, 1) if table.codes.shifts[column] else 0.0
        floor = max(floor, best.gain - node.tolerance)
        tries = 0


@inline
def _try_live_bins(
    criterion: SumCriterion,
    node: Node,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    stack: HistogramStack,
    column: int,
    count: int,
    goal: Goal,
    floor: float,
    opens: bool,
) -> BinCut:
    """Return the best cut after one of the first `count` live bins, or if it `opens` inside one.

    For a final goal, return the first cut that beats the floor.
    """
    bins = scratch.bins
    codes = table.codes
    first_bin = table.codes.first_bin[column]
    before = bins.before
    left = bins.totals[LEFT_OF_CUT]
    missing = bins.totals[OF_MISSING]
    is_ordered = stack.state[ORDERED_BY] == column
    live = bins.live[:count]
    opened = (
        _sort_wide_bins(criterion, node, table, scratch, column, live, is_ordered) if opens else 0
    )
    best = BinCut(-math.inf, 0, 0, MISSING, False)
    entries = scratch.spare[:opened]
    done = 0
    test = criterion.quick_test(node)
    for index in range(count):
        rank = live[index]
        is_first = True
        is_opened = opens and codes.is_wide[first_bin + bins.bin_at[rank]]
        while is_first or left[COUNT] < before[rank + 1, COUNT]:
            key = codes.values[first_bin + bins.bin_at[rank]]
            if is_opened and goal.final:
                key = key_at(codes, table.keys, column, criterion.rows.at[entries[done] & POSITION])
            if goal.final and best.gain > -math.inf:
                return BinCut(best.gain, best.rank, best.key, key, best.missing_left)
            if is_first:
                _copy(node, before[rank if is_opened else rank + 1], left)
            if is_opened:
                done = _add_run(criterion, node, stack.class_slots, entries, done, left)
            gain, missing_left = _gain_of(criterion, node, limits, goal, test, left, missing, floor)
            if gain > floor:
                if gain > best.gain + node.tolerance:
                    stack.contenders[column, 0] = rank
                stack.contenders[column, 1] = rank
                best = BinCut(gain, rank, key, MISSING, missing_left)
                floor = gain
            is_first = False
    return best


@inline
def _copy(node: Node, totals: Array, copy: Array) -> None:
    for k in range(SUMS + 1 + node.n_sums):
        copy[k] = totals[k]


@inline
def _add_run(
    criterion: SumCriterion, node: Node, class_slots: Array, entries: Array, start: int, left: Array
) -> int:
    """Move the rows of the next key to the left, and return where the key after it starts."""
    stop = start
    while stop == start or (stop < len(entries) and entries[stop] >= TIED):
        row = criterion.rows.at[entries[stop] & POSITION]
        _, weight, k, amount = criterion.contribution(node, class_slots, row)
        left[COUNT] += 1
        left[SUMS] += weight
        left[SUMS + k] += amount
        stop += 1
    return stop


@inline
def _gain_of(
    criterion: SumCriterion,
    node: Node,
    limits: NodeLimits,
    goal: Goal,
    test: QuickTest,
    left: Array,
    missing: Array,
    floor: float,
) -> tuple[float, bool]:
    """Return a cut's gain, or -inf if it is not above the floor, and whether missing go left.

    On a tie, missing values go right.
    """
    best = -math.inf
    is_left = False
    for missing_left in range(2 if missing[COUNT] else 1):
        rows = left[COUNT] + missing_left * missing[COUNT]
        weight = left[SUMS] + missing_left * missing[SUMS]
        squared = squared_excess(test, weight, left[SUMS + 1] + missing_left * missing[SUMS + 1])
        is_ruled_out = has_one_free_sum(node) and (
            squared <= floor * test.per_gain * balance(test, weight)
        )
        if not is_ruled_out and min(rows, node.stop - node.start - rows) >= limits.min_leaf:
            for k in range(node.n_sums + 1):
                criterion.left[k] = left[SUMS + k] + missing_left * missing[SUMS + k]
            gain = criterion.try_cut(node, goal, max(floor, best + goal.margin))
            if gain > best:
                best = gain
                is_left = missing_left == 1
    return best, is_left


@helper
def _list_likely(
    criterion: SumCriterion,
    node: Node,
    limits: NodeLimits,
    bins: BinScratch,
    n_observed: int,
    floor: float,
    only_best: bool,
) -> int:
    """List the bins whose edges pass the quick test, or only the best, and return how many."""
    test = criterion.quick_test(node)
    missing = bins.totals[OF_MISSING]
    bar = floor * test.per_gain
    most_rows = node.stop - node.start - limits.min_leaf
    count = 0
    for rank in range(n_observed):
        left = bins.before[unsigned(rank + 1)]
        rows = left[COUNT]
        weight = left[SUMS]
        amount = left[SUMS + 1]
        for _ in range(2 if missing[COUNT] else 1):
            squared = squared_excess(test, weight, amount)
            needed = balance(test, weight)
            if squared > bar * needed and limits.min_leaf <= rows <= most_rows:
                if only_best:
                    bar = squared / needed
                    count = 0
                if not count or bins.live[count - 1] != rank:
                    bins.live[count] = rank
                    count += 1
            rows = rows + missing[COUNT]
            weight = weight + missing[SUMS]
            amount += missing[SUMS + 1]
    return count


@helper
def _list_live(
    criterion: SumCriterion,
    node: Node,
    limits: NodeLimits,
    bins: BinScratch,
    before: Array,
    n_observed: int,
    floor: float,
    singly: bool,
) -> int:
    """List the bins that may beat the floor, and return how many.

    Bins are bounded in runs. A run that may win is halved, and after one that cannot the next is
    doubled.
    """
    missing = bins.totals[OF_MISSING]
    earlier = bins.totals[_EARLIER]
    inside = bins.totals[_INSIDE]
    count = start = 0
    span = n_observed
    most_rows = node.stop - node.start - limits.min_leaf
    while start < n_observed:
        stop = min(start + span, n_observed)
        may_win = False
        for missing_left in range(2 if missing[COUNT] else 1):
            for k in range(SUMS + 1 + node.n_sums):
                earlier[k] = before[start, k] + missing_left * missing[k]
                inside[k] = before[stop, k] - before[start, k]
            if earlier[COUNT] + inside[COUNT] >= limits.min_leaf and earlier[COUNT] < most_rows:
                may_win = may_win or most_gain(criterion, node, earlier, inside, before[-1]) > floor
        if not may_win:
            start = stop
            span = 2 * span
        elif stop - start > (1 if singly else _FEW_BINS):
            span = (stop - start + 1) // 2
        else:
            for rank in range(start, stop):
                bins.live[count] = rank
                count += 1
            start = stop
    return count


@helper
def _sort_wide_bins(
    criterion: SumCriterion,
    node: Node,
    table: Table,
    scratch: Scratch,
    column: int,
    live: Array,
    is_ordered: bool,
) -> int:
    """Sort the rows of the live bins that are wide into `spare`, and return how many there are."""
    bins = scratch.bins
    codes = table.codes
    at = criterion.rows.at
    is_wide = codes.is_wide[codes.first_bin[column] : codes.first_bin[column + 1]]
    marks = bins.marks
    wanted = 0
    for index in range(len(marks) if len(live) else 0):
        marks[index] = 0
    for index in range(len(live)):
        rank = live[index]
        if is_wide[bins.bin_at[rank]]:
            marks[bins.bin_at[rank]] = 1
            wanted += bins.before[rank + 1, COUNT] - bins.before[rank, COUNT]
    items = bins.items
    shift = codes.shifts[column] & 15
    count = 0
    for index in range(len(live) if is_ordered else 0):
        rank = live[index]
        if marks[bins.bin_at[rank]]:
            for offset in range(bins.before[rank, COUNT], bins.before[rank + 1, COUNT]):
                position = node.start + offset
                items[count] = item_for(code_at(codes, column, at[position]), position)
                count += 1
    # From both ends in turn, since in a chain the rows lie near them, if not in this order.
    low = node.start
    high = node.stop
    from_top = False
    while count < wanted:
        start = max(high - _ROWS_IN_TURN, low) if from_top else low
        stop = high if from_top else min(low + _ROWS_IN_TURN, high)
        for position in range(start, stop):
            code = code_at(codes, column, at[unsigned(position)])
            if marks[unsigned(code >> shift)]:
                items[unsigned(count)] = item_for(code, position)
                count += 1
        low = low if from_top else stop
        high = start if from_top else high
        from_top = not from_top
    if wanted:
        sort_items(table, at, bins, column, scratch.spare[:wanted])
    return wanted
