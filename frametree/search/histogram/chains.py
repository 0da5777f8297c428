"""In a chain each split takes a few rows off one end, so no step may read all of a node's rows.

Far down a tree, a large node is therefore described by its tally. And its rows are put in the
order of the column that splits it, so that a bin's rows, and each child's, lie together already.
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
    """Seldom, since the splits might take turns between two columns."""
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
    owner, error = stack.owners[stack.state[SLOT]], -1.0
    if owner["error_rounding"] < GAIN_TIE * owner["error"]:
        error = owner["error"]
    else:
        owner["error_rounding"] = 0.0
    units = in_held_quanta(stack, node_without_quanta(start, stop, 0.0, 0.0, error, 0.0))
    places = accumulate_bins(units, stack.sums[stack.state[SLOT], : codes.first_bin[1]], bins)
    whole = bins.before[places]
    if criterion.rows.weighted:
        least = whole[SUMS]  # of the weights that the node will report
        for k in range(units.n_sums if len(stack.class_slots) else 0):
            least = min(least, whole[SUMS + 1 + k])
        if least * GAIN_TIE < whole[COUNT]:  # each row's was rounded
            return criterion.describe(start, stop)
    return criterion.describe_totals(units, whole)


@inline
def pass_error_on(
    criterion: SumCriterion, record: Any, smaller: Any, owner: Any, rounding: float
) -> None:
    """A deviance cannot be had from a tally, but the larger child has what a cut leaves of it."""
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
    if table.is_category[column] or stack.state[ORDERED_BY] == column:
        return
    at, entries = criterion.rows.at, scratch.spare[: node.stop - node.start]
    for i in range(len(entries)):
        position = node.start + i
        scratch.bins.items[i] = item_for(code_at(table.codes, column, at[position]), position)
    sort_items(table, at, scratch.bins, column, entries)
    for i in range(len(entries)):
        entries[i] = at[entries[i] & POSITION]
    for i in range(len(entries)):
        at[node.start + i] = entries[i]
    stack.state[ORDERED_BY] = column
