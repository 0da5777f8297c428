"""Grow chains, in which each split takes a few rows off one end, without reading every row.

Far down a tree, a large node is described by its histograms. And its rows are put in the order of
the column that splits it, so that a bin's rows, and each child's, lie together already.
"""

from typing import Any

from frametree.encode.codes import Codes, code_at
from frametree.runtime.compiled import helper, inline
from frametree.runtime.tolerances import EPSILON, GAIN_TIE, SUM_TIE
from frametree.search.criteria.base import POSITION, Node, node_without_quanta
from frametree.search.criteria.sums import COUNT, SUMS, SumCriterion
from frametree.search.histogram.sorting_codes import item_for, sort_items
from frametree.search.histogram.stack import (
    ORDERED_BY,
    SLOT,
    HistogramStack,
    accumulate_bins,
    in_held_quanta,
)
from frametree.search.state import BinScratch, Scratch, Table

CHAIN_DEPTH = 48  # no balanced tree has large nodes this far down


@inline
def is_time_to_order(depth: int) -> bool:
    """Tell whether to order the rows here: seldom, since splits may alternate between columns."""
    return depth > 0 and depth % CHAIN_DEPTH == 0


@inline
def describe_by_histogram(
    criterion: SumCriterion,
    codes: Codes,
    bins: BinScratch,
    stack: HistogramStack,
    start: int,
    stop: int,
) -> Node:
    """Describe a node from its first column's histogram, or its rows if that is too coarse."""
    owner = stack.owners[stack.state[SLOT]]
    error = -1.0
    if owner["error_rounding"] < GAIN_TIE * owner["error"]:
        error = owner["error"]
    else:
        owner["error_rounding"] = 0.0
    held = in_held_quanta(stack, node_without_quanta(start, stop, 0.0, 0.0, error, 0.0))
    n_occupied = accumulate_bins(held, stack.sums[stack.state[SLOT], : codes.first_bin[1]], bins)
    whole = bins.before[n_occupied]
    if criterion.rows.weighted:
        least = whole[SUMS]  # of the weights that the node will report
        for k in range(held.n_sums if len(stack.class_slots) else 0):
            least = min(least, whole[SUMS + 1 + k])
        if least * GAIN_TIE < whole[COUNT]:  # each row's was rounded
            return criterion.describe(start, stop)
    return criterion.describe_totals(held, whole)


@inline
def pass_error_on(
    criterion: SumCriterion, record: Any, smaller: Any, owner: Any, rounding: float
) -> None:
    """Note the larger child's deviance: its parent's, less the gain and the smaller child's.

    A histogram does not give a deviance. The rounding that builds up in this one is noted beside
    it.
    """
    lost = record["gain"] + criterion.describe(smaller["start"], smaller["stop"]).error
    owner["error"] = record["error"] - lost
    owner["error_rounding"] = rounding + 2 * EPSILON * record["error"] + SUM_TIE * lost


@helper
def order_rows(
    criterion: SumCriterion,
    node: Node,
    table: Table,
    scratch: Scratch,
    stack: HistogramStack,
    column: int,
) -> None:
    """Put the node's rows in the order of this column, unless it is a category."""
    if table.is_category[column] or stack.state[ORDERED_BY] == column:
        return
    at = criterion.rows.at
    entries = scratch.spare[: node.stop - node.start]
    for i in range(len(entries)):
        position = node.start + i
        scratch.bins.items[i] = item_for(code_at(table.codes, column, at[position]), position)
    sort_items(table, at, scratch.bins, column, entries)
    for i in range(len(entries)):
        entries[i] = at[entries[i] & POSITION]
    for i in range(len(entries)):
        at[node.start + i] = entries[i]
    stack.state[ORDERED_BY] = column
