"""The steps that split a node whose columns are sorted."""

import math
from typing import Any

from frametree.features.keys import MISSING
from frametree.model.walk import LEFT, RIGHT, UNDECIDED
from frametree.runtime.compiled import boolean, helper, inline, signed
from frametree.search.criteria.base import Criterion, Node
from frametree.search.rules import first_of_the_best, opening_floor, settle_sides
from frametree.search.sorted.columns import count_observed, key_of, search_columns
from frametree.search.sorted.nodes import (
    add_children,
    columns_to_search,
    is_forced,
    may_split,
    smaller_child,
)
from frametree.search.sorted.partition import move_rows, partition_columns
from frametree.search.sorted.routing import new_test, send, write_levels
from frametree.search.sorted.surrogates import add_surrogates
from frametree.search.state import LEVELS, TESTS, NodeLimits, Output, Scratch, Table, in_window


@inline
def search_entries(
    criterion: Criterion,
    node: Node,
    record: Any,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    columns: tuple[int, int],
) -> None:
    """Put the best gain of each of these columns in `scratch.gains`."""
    forced = is_forced(record, limits)
    wanted = columns_to_search(record, limits, scratch, columns)
    floor = opening_floor(node, forced)
    final = boolean(False)
    search_columns(criterion, node, table, limits, scratch, wanted, floor, forced, final)


@inline
def settle_entries(
    criterion: Criterion,
    node: Node,
    record: Any,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    output: Output,
    surrogates: bool | None,
) -> None:
    """Take the first column, and its lowest cut, whose gain is the best within rounding."""
    column, floor = first_of_the_best(scratch.gains, node.tolerance)
    if column < 0:
        return
    forced = is_forced(record, limits)
    floor = max(floor, opening_floor(node, forced))
    cut, missing_left = search_columns(
        criterion, node, table, limits, scratch, (column, column + 1), floor, forced, boolean(True)
    )
    if scratch.gains[column] == -math.inf:
        return
    record["gain"] = scratch.gains[column]
    rows = criterion.rows
    left, right = _route(
        rows, node, record, table, limits, scratch, output, column, cut.rows, missing_left
    )
    if surrogates is not None:
        add_surrogates(rows, node, record, table, scratch, output, left, right)
    _make_children(rows, node, record, table, scratch, output)


@helper
def _route(
    rows: Any,
    node: Node,
    record: Any,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    output: Output,
    column: int,
    cut: int,
    missing_left: bool,
) -> tuple[float, float]:
    """Write the node's test and apply it. Return the weight on each side."""
    entries = table.entries[column, in_window(table, node.start, node.stop)]
    groups = scratch.groups
    observed = count_observed(table, rows, column, entries)
    learned = observed < len(entries) and not limits.surrogates
    test = new_test(output, column)
    if table.is_category[column]:
        levels = write_levels(test, output, table, rows, entries[:observed], groups, boolean(True))
        # Where the search saw missing values, they were the level after the observed ones.
        missing_left = learned and bool(groups.is_left[groups.level_group[levels]])
        left = right = 0.0
        for level in range(levels):
            members = entries[groups.level_start[level] : groups.level_start[level + 1]]
            side = signed(LEFT if groups.is_left[groups.level_group[level]] else RIGHT)
            weight = send(table, rows, members, side)
            left = left + weight * (side == LEFT)
            right = right + weight * (side == RIGHT)
    else:
        test["cut"] = key_of(table, rows, column, entries[cut - 1])
        test["above"] = key_of(table, rows, column, entries[cut]) if cut < observed else MISSING
        left = send(table, rows, entries[:cut], signed(LEFT))
        right = send(table, rows, entries[cut:observed], signed(RIGHT))
    missing = send(table, rows, entries[observed:], signed(UNDECIDED))
    record["missing_left"], lists_left = settle_sides(left, right, missing, learned, missing_left)
    if table.is_category[column] and not lists_left:
        write_levels(test, output, table, rows, entries[:observed], groups, boolean(False))
    record["missing_rows"] = len(entries) - observed
    record["n_tests"] = 1
    output.counts[TESTS] += 1
    output.counts[LEVELS] += max(test["n_levels"], 0)
    return left, right


@helper
def _make_children(
    rows: Any, node: Node, record: Any, table: Table, scratch: Scratch, output: Output
) -> None:
    """Send undecided rows where missing values go, then move all rows and push the children."""
    middle = node.start
    missing_side = LEFT if record["missing_left"] else RIGHT
    for position in range(node.start, node.stop):
        side = table.sides[position]
        table.sides[position] = side = missing_side if side == UNDECIDED else side
        middle += side == LEFT
    move_rows(table, rows.at, scratch.spare, node.start, middle, node.stop)
    add_children(record, output, middle)


@inline
def partition_entries(
    node: Node,
    record: Any,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    output: Output,
    columns: tuple[int, int],
) -> None:
    """Divide these columns' entries between the children of the node that was just split."""
    child = smaller_child(output)
    middle = child["stop"] if child["start"] == node.start else child["start"]
    first, last = columns
    if not may_split(record["depth"] + 1, max(middle - node.start, node.stop - middle), limits):
        first = max(first, len(table.entries) - 1)  # leaves need only the column for `prepare`
    partition_columns(table, scratch.spare, node.start, middle, node.stop, (first, last))
