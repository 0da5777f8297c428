"""Record a chosen cut as a test, and give each row of the node its side."""

from typing import Any

from frametree.model.walk import ORDERED
from frametree.runtime.compiled import Array, helper
from frametree.search.criteria.base import POSITION, Rows
from frametree.search.sorted.columns import key_of
from frametree.search.state import LEVELS, TESTS, Groups, Output, Table


@helper
def new_test(output: Output, column: int) -> Any:
    """Reset and return the next free test. It is kept only if the caller counts it."""
    test = output.tests[output.counts[TESTS]]
    test["column"] = column
    test["n_levels"] = ORDERED
    test["passes_left"] = True
    test["cut"] = test["above"] = test["first_level"] = 0
    test["agreement"] = 1.0
    return test


@helper
def write_levels(
    test: Any, output: Output, table: Table, rows: Rows, entries: Array, groups: Groups, left: bool
) -> int:
    """List one side's levels in the test, and return the number of levels in these entries."""
    test["first_level"] = output.counts[LEVELS]
    test["n_levels"] = 0
    test["passes_left"] = left
    level = 0
    while groups.level_start[level] < len(entries):
        key = key_of(table, rows, test["column"], entries[groups.level_start[level]])
        if groups.is_left[groups.level_group[level]] == left:
            output.levels[test["first_level"] + test["n_levels"]] = key
            test["n_levels"] += 1
        level += 1
    return level


@helper
def send(table: Table, rows: Rows, entries: Array, side: int) -> float:
    """Give these rows a side, and return their weight."""
    sides = table.sides
    weight = 0.0 if rows.weighted else float(len(entries))
    for i in range(len(entries)):
        sides[entries[i] & POSITION] = side
    for i in range(len(entries) if rows.weighted else 0):
        weight += rows.weight[rows.at[entries[i] & POSITION]]
    return weight
