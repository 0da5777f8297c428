"""The steps that split a node by its histograms."""

import math
from typing import Any

from frametree.runtime.compiled import inline, signed
from frametree.search.criteria.base import Node
from frametree.search.histogram.bin_search import EDGES, FIRST_WINNER, INSIDES, search_bins
from frametree.search.histogram.chains import (
    CHAIN_DEPTH,
    is_time_to_order,
    order_rows,
    pass_error_on,
)
from frametree.search.histogram.routing import route_by_bins
from frametree.search.histogram.stack import (
    IS_STALE,
    SLOT,
    HistogramStack,
    build_child_histograms,
    build_histogram,
    reserve_slot,
)
from frametree.search.rules import first_of_the_best, opening_floor
from frametree.search.sorted.nodes import (
    add_children,
    columns_to_search,
    is_forced,
    may_split,
    smaller_child,
)
from frametree.search.state import WAITING, NodeLimits, Output, Scratch, Table


@inline
def search_edges(
    criterion: Any,
    node: Node,
    record: Any,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    stack: HistogramStack,
    columns: tuple[int, int],
) -> None:
    """Build these columns' histograms if they are stale, and find the best gain at their edges."""
    if stack.state[IS_STALE]:
        build_histogram(criterion, node, table.codes, stack, scratch.bins.notes, columns)
    forced = is_forced(record, limits)
    wanted = columns_to_search(record, limits, scratch, columns)
    floor = opening_floor(node, forced)
    reach = signed(EDGES)
    search_bins(criterion, node, table, limits, scratch, stack, wanted, floor, forced, reach)


@inline
def search_insides(
    criterion: Any,
    node: Node,
    record: Any,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    stack: HistogramStack,
    columns: tuple[int, int],
) -> None:
    """Search inside the wide bins that could still win.

    It follows the search of every column's edges, whose best gain keeps most wide bins closed.
    """
    forced = is_forced(record, limits)
    wanted = columns_to_search(record, limits, scratch, columns)
    floor = max(first_of_the_best(scratch.gains, node.tolerance)[1], opening_floor(node, forced))
    reach = signed(INSIDES)
    search_bins(criterion, node, table, limits, scratch, stack, wanted, floor, forced, reach)


@inline
def settle_histograms(
    criterion: Any,
    node: Node,
    record: Any,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    output: Output,
    stack: HistogramStack,
) -> None:
    """Take the first column, and its lowest cut, whose gain is the best within rounding."""
    column, floor = first_of_the_best(scratch.gains, node.tolerance)
    if column < 0:
        return
    if is_time_to_order(record["depth"]):
        order_rows(criterion, node, table, scratch, stack, column)
    forced = is_forced(record, limits)
    wanted = (column, column + 1)
    floor = max(floor, opening_floor(node, forced))
    reach = signed(FIRST_WINNER)
    best, n_observed = search_bins(
        criterion, node, table, limits, scratch, stack, wanted, floor, forced, reach
    )
    if best.gain == -math.inf:
        return
    record["gain"] = best.gain
    middle = route_by_bins(
        criterion.rows, node, record, table, scratch, stack, output, column, best, n_observed
    )
    add_children(record, output, middle)
    owner = stack.owners[stack.state[SLOT]]  # which passes to the larger child
    rounding = owner["error_rounding"]
    for index in range(output.counts[WAITING] - 2, output.counts[WAITING]):
        child = output.waiting[index]
        rows = child["stop"] - child["start"]
        if rows >= stack.fewest_rows and may_split(child["depth"], rows, limits):
            reserve_slot(stack, node, child["start"], child["stop"])
    has_deviance = criterion.takes_logs() and not len(stack.class_slots)
    if has_deviance and record["depth"] > CHAIN_DEPTH and not table.is_category[column]:
        pass_error_on(criterion, record, smaller_child(output), owner, rounding)


@inline
def partition_histograms(
    criterion: Any,
    node: Node,
    table: Table,
    scratch: Scratch,
    output: Output,
    stack: HistogramStack,
    columns: tuple[int, int],
) -> None:
    """Give the children of the node that was just split their histograms of these columns."""
    smaller = smaller_child(output)
    at = criterion.rows.at[smaller["start"] : smaller["stop"]]
    build_child_histograms(criterion, node, table.codes, stack, scratch.bins.notes, columns, at)
