"""Record a chosen cut as a test, and give each row of the node its side."""

from typing import Any

from frametree.compiled import Array, helper
from frametree.criteria.base import Node, Rows
from frametree.data.keys import MISSING
from frametree.grow.search import key_of
from frametree.grow.state import LEVELS, TESTS, Groups, Output, Table
from frametree.model.walk import LEFT, ORDERED, UNDECIDED, side_by_test


@helper
def new_test(output: Output, column: int) -> Any:
    """The next free test. It is kept only if the caller counts it."""
    test = output.tests[output.counts[TESTS]]
    test["column"], test["n_levels"], test["passes_left"] = column, ORDERED, True
    test["cut"] = test["above"] = test["first_level"] = 0
    test["agreement"] = 1.0
    return test


@helper
def write_levels(
    test: Any,
    output: Output,
    table: Table,
    rows: Rows,
    entries: Array,
    groups: Groups | None,
    left: bool,
) -> bool:
    """List one side's levels. Every other level, seen or not, takes the other side.

    Returns whether the search put missing values on the left.
    """
    if groups is None:
        return False
    test["first_level"], test["n_levels"], test["passes_left"] = output.counts[LEVELS], 0, left
    level = 0
    while groups.level_start[level] < len(entries):
        key = key_of(table, rows, test["column"], entries[groups.level_start[level]])
        if groups.is_left[groups.level_group[level]] == left and key != MISSING:
            output.levels[test["first_level"] + test["n_levels"]] = key
            test["n_levels"] += 1
        level += 1
    has_missing = groups.level_start[level] < groups.level_start[-1]
    return bool(has_missing and groups.is_left[groups.level_group[level]])


@helper
def apply_test(
    test: Any, levels: Array, table: Table, rows: Rows, node: Node, first: bool
) -> tuple[float, float, float]:
    """Decide the rows that no earlier test has. Returns the left, right and undecided weight."""
    keys = table.keys[test["column"]]
    left = right = undecided = 0.0
    for position in range(node.start, node.stop):
        row = rows.at[position]
        if first or table.moved[position] == UNDECIDED:
            table.moved[position] = side_by_test(test, levels, keys[row])
        side = table.moved[position]
        weight = rows.weight[row] if rows.weighted else 1.0
        left += weight * (side & LEFT)
        undecided += weight * (side >> 1)
        right += weight * (side == 0)
    return left, right, undecided
