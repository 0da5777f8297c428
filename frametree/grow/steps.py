"""The four steps that split a node, and the loop that takes a subtree through them."""

import math
from typing import Any

import numpy as np

from frametree.compiled import Array, flag, helper, inline, kernel
from frametree.criteria.base import Criterion, Node
from frametree.data.keys import MISSING
from frametree.grow.partition import move_rows, partition_columns
from frametree.grow.routing import apply_test, new_test, write_levels
from frametree.grow.search import count_observed, is_forced, key_of, search_columns
from frametree.grow.state import (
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
from frametree.grow.surrogates import add_surrogates
from frametree.model.walk import HEAVIER, LEFT, UNDECIDED

OPEN, SEARCH, SETTLE, PARTITION = 1, 2, 4, 8
EVERY_STEP = OPEN | SEARCH | SETTLE | PARTITION


@kernel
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
    first, last, floor = columns[0], min(columns[1], len(scratch.gains)), node.tolerance
    if is_forced(record, limits):
        for column in range(first, last):
            scratch.gains[column] = -math.inf
        first, last = max(first, limits.first_column), min(last, limits.first_column + 1)
        floor = -node.error
    search_columns(criterion, node, table, limits, scratch, (first, last), floor, flag(False))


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
    floor = -node.error if is_forced(record, limits) else max(floor, node.tolerance)
    cut, missing_left = search_columns(
        criterion, node, table, limits, scratch, (column, column + 1), floor, flag(True)
    )
    if scratch.gains[column] == -math.inf:
        return
    record["gain"] = scratch.gains[column]
    rows = criterion.rows
    left, right = _route(
        rows, node, record, table, limits, scratch, output, column, cut.rows, missing_left
    )
    if surrogates is not None:
        add_surrogates(rows, node, record, table, limits, scratch, output, left, right)
    _make_children(rows, node, record, table, scratch, output)


@helper
def first_of_the_best(gains: Array, tolerance: float) -> tuple[int, float]:
    floor = -math.inf
    for column in range(len(gains)):
        floor = max(floor, gains[column] - tolerance)
    for column in range(len(gains)):
        if gains[column] > floor:
            return column, floor
    return -1, floor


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
        missing_left = write_levels(
            test, output, table, rows, entries[:observed], groups, flag(True)
        )
    else:
        test["cut"] = key_of(table, rows, column, entries[cut - 1])
        test["above"] = key_of(table, rows, column, entries[cut]) if cut < observed else MISSING
    left, right, missing = apply_test(test, output.levels, table, rows, node, flag(True))
    if learned:
        left, right = (left + missing, right) if missing_left else (left, right + missing)
    left_is_heavier = left * HEAVIER >= right
    if table.is_category[column] and left_is_heavier:
        write_levels(test, output, table, rows, entries[:observed], groups, flag(False))
    record["missing_left"] = missing_left if learned else left_is_heavier
    record["missing_rows"], record["n_tests"] = len(entries) - observed, 1
    output.counts[TESTS] += 1
    output.counts[LEVELS] += max(test["n_levels"], 0)
    return left, right


@helper
def _make_children(
    rows: Any, node: Node, record: Any, table: Table, scratch: Scratch, output: Output
) -> None:
    middle = node.start
    for position in range(node.start, node.stop):
        side = table.moved[position]
        side = np.uint32(record["missing_left"]) if side == UNDECIDED else side
        table.moved[position] = side
        middle += side == LEFT
    move_rows(rows.at, table.moved, scratch.spare, node.start, middle, node.stop)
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
