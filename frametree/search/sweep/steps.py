"""The four steps that split a node, and the loop that takes a subtree through them."""

import math
from typing import Any

from frametree.compiled import flag, helper, inline, kernel_taking
from frametree.encode.keys import MISSING
from frametree.model.walk import LEFT, RIGHT, UNDECIDED
from frametree.search.criteria.base import Criterion, Node
from frametree.search.rules import first_of_the_best, opening_floor, settle_sides
from frametree.search.state import (
    LEVELS,
    MAX_SURROGATES,
    NODES,
    TESTS,
    WAITING,
    Limits,
    Output,
    Scratch,
    Table,
)
from frametree.search.sweep.columns import count_observed, key_of, search_columns
from frametree.search.sweep.partition import move_rows, partition_columns
from frametree.search.sweep.routing import apply_test, new_test, write_levels
from frametree.search.sweep.surrogates import add_surrogates

OPEN, SEARCH, SETTLE, PARTITION = 1, 2, 4, 8
EVERY_STEP = OPEN | SEARCH | SETTLE | PARTITION


@kernel_taking(lambda *_: 0, compile_seconds=5)  # the growers announce their work
def run_steps(
    criterion: Criterion,
    table: Table,
    limits: Limits,
    scratch: Scratch,
    output: Output,
    surrogates: bool | None,
    steps: int,
    node: Node,
    columns: tuple[int, int],
    budget: int,
) -> tuple[Any, ...]:
    """Take waiting nodes through `steps` until `budget` rows are done or the output is full.

    Threads that share one node call this a step at a time, each with its own columns; one
    entry point compiles faster than five. `surrogates` is None to leave their code out.
    Returns the fields of the last node.
    """
    counts = output.counts
    while True:
        if steps & OPEN:
            node = _open(criterion, table, output)
        record = output.nodes[counts[NODES] - 1]
        if _may_split(record["depth"], node.stop - node.start, limits) and node.error > 0:
            if steps & (SEARCH | SETTLE):
                criterion.focus(node, table.entries[0, node.start : node.stop])
            if steps & SEARCH:
                _search(criterion, node, record, table, limits, scratch, columns)
            if steps & SETTLE:
                _settle(criterion, node, record, table, limits, scratch, output, surrogates)
        if steps & PARTITION and record["n_tests"]:
            _partition(node, record, table, limits, scratch, output, columns)
        budget -= node.stop - node.start
        if budget <= 0 or not counts[WAITING] or _is_full(output, table):
            return node[:]


@inline
def _may_split(depth: int, rows: int, limits: Limits) -> bool:
    return depth < limits.max_depth and rows >= limits.min_split


@inline
def _is_forced(record: Any, limits: Limits) -> bool:
    return bool(record["depth"] == 0 and limits.first_column >= 0)


@inline
def _is_full(output: Output, table: Table) -> bool:
    tests = 1 + MAX_SURROGATES
    return bool(
        output.counts[NODES] == len(output.nodes)
        or output.counts[TESTS] + tests >= len(output.tests)
        or output.counts[LEVELS] + tests * table.max_levels > len(output.levels)
    )


@helper
def _open(criterion: Criterion, table: Table, output: Output) -> Node:
    counts = output.counts
    counts[WAITING] -= 1
    output.nodes[counts[NODES]] = output.waiting[counts[WAITING]]
    record = output.nodes[counts[NODES]]
    counts[NODES] += 1
    start, stop = record["start"], record["stop"]
    node = criterion.prepare(start, stop, table.entries[-1, start:stop])
    record["weight"], record["value"], record["error"] = node.weight, node.value, node.error
    record["gain"], record["missing_rows"], record["missing_left"] = 0.0, 0, False
    record["first_test"], record["n_tests"] = counts[TESTS], 0
    return node


@inline
def _search(
    criterion: Criterion,
    node: Node,
    record: Any,
    table: Table,
    limits: Limits,
    scratch: Scratch,
    columns: tuple[int, int],
) -> None:
    first, last = columns[0], min(columns[1], len(scratch.gains))
    forced = _is_forced(record, limits)
    if forced:
        for column in range(first, last):
            scratch.gains[column] = -math.inf
        first, last = max(first, limits.first_column), min(last, limits.first_column + 1)
    floor, final = opening_floor(node, forced), flag(False)
    search_columns(criterion, node, table, limits, scratch, (first, last), floor, forced, final)


@inline
def _settle(
    criterion: Criterion,
    node: Node,
    record: Any,
    table: Table,
    limits: Limits,
    scratch: Scratch,
    output: Output,
    surrogates: bool | None,
) -> None:
    """Take the first column, and its lowest cut, whose gain is the best within rounding."""
    column, floor = first_of_the_best(scratch.gains, node.tolerance)
    if column < 0:
        return
    forced = _is_forced(record, limits)
    floor = max(floor, opening_floor(node, forced))
    cut, missing_left = search_columns(
        criterion, node, table, limits, scratch, (column, column + 1), floor, forced, flag(True)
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
    limits: Limits,
    scratch: Scratch,
    output: Output,
    column: int,
    cut: int,
    missing_left: bool,
) -> tuple[float, float]:
    """Write the node's test and apply it. Returns the weight on each side."""
    entries, groups = table.entries[column, node.start : node.stop], scratch.groups
    observed = count_observed(table, rows, column, entries)
    learned = observed < len(entries) and not limits.surrogates
    test = new_test(output, column)
    if table.is_category[column]:
        levels = write_levels(test, output, table, rows, entries[:observed], groups, flag(True))
        # Where the search saw missing values, they were the level after the observed ones.
        missing_left = learned and bool(groups.is_left[groups.level_group[levels]])
    else:
        test["cut"] = key_of(table, rows, column, entries[cut - 1])
        test["above"] = key_of(table, rows, column, entries[cut]) if cut < observed else MISSING
    left, right, missing = apply_test(test, output.levels, table, rows, node, flag(True))
    record["missing_left"], lists_left = settle_sides(left, right, missing, learned, missing_left)
    if table.is_category[column] and not lists_left:
        write_levels(test, output, table, rows, entries[:observed], groups, flag(False))
    record["missing_rows"], record["n_tests"] = len(entries) - observed, 1
    output.counts[TESTS] += 1
    output.counts[LEVELS] += max(test["n_levels"], 0)
    return left, right


@helper
def _make_children(
    rows: Any, node: Node, record: Any, table: Table, scratch: Scratch, output: Output
) -> None:
    middle, missing_side = node.start, LEFT if record["missing_left"] else RIGHT
    for position in range(node.start, node.stop):
        side = table.sides[position]
        table.sides[position] = side = missing_side if side == UNDECIDED else side
        middle += side == LEFT
    move_rows(table, rows.at, scratch.spare, node.start, middle, node.stop)
    waiting = output.counts[WAITING]
    output.waiting[waiting] = output.waiting[waiting + 1] = record
    right, left = output.waiting[waiting], output.waiting[waiting + 1]
    left["stop"] = right["start"] = middle
    left["depth"] = right["depth"] = record["depth"] + 1
    output.counts[WAITING] += 2


@inline
def _partition(
    node: Node,
    record: Any,
    table: Table,
    limits: Limits,
    scratch: Scratch,
    output: Output,
    columns: tuple[int, int],
) -> None:
    middle = output.waiting[output.counts[WAITING] - 1]["stop"]
    first, last = columns
    if not _may_split(record["depth"] + 1, max(middle - node.start, node.stop - middle), limits):
        first = max(first, len(table.entries) - 1)  # leaves need only the column for `prepare`
    partition_columns(table, scratch.spare, node.start, middle, node.stop, (first, last))
