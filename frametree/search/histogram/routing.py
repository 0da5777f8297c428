"""Record a split that was found by histograms, and divide the node's rows by their codes."""

from typing import Any

from frametree.encode.codes import code_at
from frametree.model.walk import LEFT, RIGHT, UNDECIDED
from frametree.runtime.compiled import Array, helper, inline, signed, unsigned
from frametree.search.criteria.base import Node, Rows
from frametree.search.criteria.sums import COUNT, SUMS
from frametree.search.histogram.bin_search import LEFT_OF_CUT, OF_MISSING, BinCut
from frametree.search.histogram.stack import ORDERED_BY, HistogramStack
from frametree.search.rules import settle_sides
from frametree.search.sorted.routing import new_test
from frametree.search.state import LEVELS, TESTS, BinScratch, Groups, Output, Scratch, Table


@helper
def route_by_bins(
    rows: Rows,
    node: Node,
    record: Any,
    table: Table,
    scratch: Scratch,
    stack: HistogramStack,
    output: Output,
    column: int,
    best: BinCut,
    n_observed: int,
) -> int:
    """Write the node's test, divide its rows, and return the right child's first position.

    It reads what the search for `best` left in `scratch`, so it must follow that search.
    """
    bins = scratch.bins
    codes = table.codes
    test = new_test(output, column)
    first_bin = codes.first_bin[column]
    missing_bin = codes.first_bin[column + 1] - 1
    left = bins.totals[LEFT_OF_CUT]
    missing = bins.totals[OF_MISSING]
    missing_left = best.missing_left
    if table.is_category[column]:
        missing_left = _mark_subset(node, bins, scratch.groups, n_observed)
    else:
        _mark_cut(bins, codes.is_wide[first_bin:], best.rank, n_observed)
        test["cut"] = best.key
        test["above"] = best.above
    left_weight = _unaltered_weight(rows, stack.class_slots, left)
    right_weight = _unaltered_weight(rows, stack.class_slots, bins.before[n_observed]) - left_weight
    missing_weight = _unaltered_weight(rows, stack.class_slots, missing)
    record["missing_left"], lists_left = settle_sides(
        left_weight, right_weight, missing_weight, missing[COUNT] > 0, missing_left
    )
    record["missing_rows"] = missing[COUNT]
    record["n_tests"] = 1
    bins.marks[missing_bin - first_bin] = LEFT if record["missing_left"] else RIGHT
    if table.is_category[column]:
        _write_levels(test, output, bins, codes.values[first_bin:], n_observed, lists_left)
    output.counts[TESTS] += 1
    if stack.state[ORDERED_BY] == column and not (missing[COUNT] and record["missing_left"]):
        return int(node.start + left[COUNT])
    at = rows.at[node.start : node.stop]
    return node.start + _divide(table, at, scratch.spare, bins.marks, column, best.key)


@inline
def _mark_cut(bins: BinScratch, is_wide: Array, last_left: int, n_observed: int) -> None:
    """Give each bin its side. A wide one that holds the cut leaves it to the keys."""
    for rank in range(n_observed):
        bins.marks[bins.bin_at[rank]] = LEFT if rank <= last_left else RIGHT
    if is_wide[bins.bin_at[last_left]]:
        bins.marks[bins.bin_at[last_left]] = UNDECIDED


@inline
def _mark_subset(node: Node, bins: BinScratch, groups: Groups, n_observed: int) -> bool:
    """Give each level's bin its side, total the left, and tell whether missing values go left."""
    left = bins.totals[LEFT_OF_CUT]
    for k in range(len(left)):
        left[k] = 0
    for rank in range(n_observed):
        is_left = groups.is_left[groups.level_group[rank]]
        bins.marks[bins.bin_at[rank]] = LEFT if is_left else RIGHT
        for k in range(SUMS + 1 + node.n_sums):
            left[k] += (bins.before[rank + 1, k] - bins.before[rank, k]) * is_left
    # Where the search saw missing values, they were the level after the observed ones.
    return bool(
        bins.totals[OF_MISSING, COUNT] > 0 and groups.is_left[groups.level_group[n_observed]]
    )


@inline
def _write_levels(
    test: Any, output: Output, bins: BinScratch, levels: Array, n_observed: int, lists_left: bool
) -> None:
    """List one side's levels in the test."""
    test["first_level"] = output.counts[LEVELS]
    test["passes_left"] = lists_left
    for rank in range(n_observed):
        if (bins.marks[bins.bin_at[rank]] == LEFT) == lists_left:
            output.levels[output.counts[LEVELS]] = levels[bins.bin_at[rank]]
            output.counts[LEVELS] += 1
    test["n_levels"] = output.counts[LEVELS] - test["first_level"]


@inline
def _unaltered_weight(rows: Rows, class_slots: Array, totals: Array) -> float:
    """Return the weight of these totals' rows in quanta, without the priors.

    With costs a class's sum is in altered weight, but the heavier side goes by the rows' own.
    """
    weight = 0.0
    slot = 0
    for k in range(len(class_slots)):
        if class_slots[k] > slot:
            slot = class_slots[k]
            weight += totals[SUMS + slot] / rows.priors[k]
    return weight if len(class_slots) else float(totals[SUMS])


@inline
def _divide(table: Table, at: Array, spare: Array, sides: Array, column: int, cut: int) -> int:
    """Partition `at` stably by each bin's side, and return the number of rows on the left.

    Each row is written to both sides and only one side advances, so there is no branch.
    """
    codes = table.codes
    shift = table.codes.shifts[column] & 15
    right = 0
    for i in range(len(at)):
        row = at[i]
        side = signed(sides[unsigned(code_at(codes, column, row) >> shift)])
        if side == UNDECIDED:
            side = signed(table.keys[table.codes.key_rows[column], row] <= cut)
        at[unsigned(i - right)] = spare[unsigned(right)] = row
        right += 1 - side
    tail = at[len(at) - right :]
    for i in range(right):
        tail[i] = spare[i]
    return len(at) - right
