"""Surrogate splits (Breiman et al., 1984): other columns' best imitations of a node's split."""

from typing import Any

from frametree.model.walk import LEFT, RIGHT, UNDECIDED, is_heavier, side_by_test
from frametree.runtime.compiled import Array, helper
from frametree.search.criteria.base import POSITION, TIED, Node, Rows
from frametree.search.sorted.columns import count_observed, key_of
from frametree.search.sorted.routing import new_test, write_levels
from frametree.search.state import (
    LEVELS,
    MAX_SURROGATES,
    TESTS,
    Groups,
    Output,
    Scratch,
    Table,
    in_window,
)
from frametree.search.subsets import group_levels, list_levels

_FEWEST_ROWS = 2  # on each side of a surrogate's cut


@helper
def add_surrogates(
    rows: Rows,
    node: Node,
    record: Any,
    table: Table,
    scratch: Scratch,
    output: Output,
    left: float,
    right: float,
) -> None:
    """Append the surrogates that beat the majority side, and route the missing rows by them.

    Agreement is the weight sent the right way, over all the weight that the split could route.
    """
    split = output.tests[record["first_test"]]
    agreed = scratch.agreements
    for column in range(len(agreed)):
        agreed[column] = 0.0
        # A monotone column that stood in for another could move a prediction the wrong way.
        if column != split["column"] and table.is_allowed[column] and not table.directions[column]:
            agreed[column] = _imitate(rows, node, record, table, scratch, output, column)
    for _ in range(MAX_SURROGATES):
        best = -1
        bar = max(left, right)
        for column in range(len(agreed)):
            if not is_heavier(bar, agreed[column]):
                best = column
                bar = agreed[column]
        if best < 0:
            break
        agreed[best] = 0.0
        _imitate(rows, node, record, table, scratch, output, best)
        test = output.tests[output.counts[TESTS]]
        test["agreement"] = bar / (left + right)
        output.counts[TESTS] += 1
        output.counts[LEVELS] += max(test["n_levels"], 0)
        record["n_tests"] += 1
    for position in range(node.start, node.stop):
        for index in range(record["first_test"] + 1, output.counts[TESTS]):
            if table.sides[position] == UNDECIDED:
                test = output.tests[index]
                key = key_of(table, rows, test["column"], position)
                table.sides[position] = side_by_test(test, output.levels, key)


@helper
def _imitate(
    rows: Rows, node: Node, record: Any, table: Table, scratch: Scratch, output: Output, column: int
) -> float:
    """Write a column's best imitation as the next test, and return the weight that agrees."""
    entries = table.entries[column, in_window(table, node.start, node.stop)]
    entries = entries[: count_observed(table, rows, column, entries)]
    test = new_test(output, column)
    if table.is_category[column]:
        groups = scratch.groups
        return _imitate_by_levels(rows, record, table, groups, output, entries, test)
    return _imitate_by_cut(rows, table, entries, test)


@helper
def _imitate_by_levels(
    rows: Rows, record: Any, table: Table, groups: Groups, output: Output, entries: Array, test: Any
) -> float:
    """Send each level the way that most of its weight went, and return the weight that agrees."""
    n_levels = list_levels(entries, groups.level_start)
    count = group_levels(groups, n_levels, table.pools_rare[test["column"]])
    for group in range(count):
        groups.scores[group] = 0.0
    agreed = 0.0
    for level in range(n_levels):
        members = entries[groups.level_start[level] : groups.level_start[level + 1]]
        left, right, _ = _side_weights(rows, table, members)
        groups.scores[groups.level_group[level]] += left - right
        agreed += right
    for group in range(count):
        lead = groups.scores[group]
        groups.is_left[group] = record["missing_left"] if lead == 0 else lead > 0
        agreed += max(lead, 0.0)
    write_levels(test, output, table, rows, entries, groups, not record["missing_left"])
    return agreed


@helper
def _imitate_by_cut(rows: Rows, table: Table, entries: Array, test: Any) -> float:
    """Write the cut that agrees best, in either direction, and return the weight that agrees."""
    all_left, all_right, routed = _side_weights(rows, table, entries)
    best = lead = 0.0
    below = previous = 0
    is_new = False
    for i in range(len(entries)):
        is_new |= entries[i] < TIED
        position = entries[i] & POSITION
        if table.sides[position] == UNDECIDED:
            continue
        same = all_right + lead
        mirrored = all_left - lead
        has_rows = min(below, routed - below) >= _FEWEST_ROWS
        if is_new and has_rows and not is_heavier(best, max(same, mirrored)):
            best = max(same, mirrored)
            test["passes_left"] = same >= mirrored
            cut = _middle_cut(entries, previous + 1, i)
            test["cut"] = key_of(table, rows, test["column"], entries[cut - 1])
            test["above"] = key_of(table, rows, test["column"], entries[cut])
        weight = rows.weight[rows.at[position]]
        lead += weight if table.sides[position] == LEFT else -weight
        below = below + 1
        previous = i
        is_new = False
    return best


@helper
def _middle_cut(entries: Array, first: int, last: int) -> int:
    """Return a cut between two distinct keys, near the middle of `first` and `last`.

    Undecided rows may lie between the two routed rows. None may fall between the keys on either
    side of the cut.
    """
    cut = (first + last) // 2
    while cut < last and entries[cut] >= TIED:
        cut += 1
    while entries[cut] >= TIED:
        cut -= 1
    return cut


@helper
def _side_weights(rows: Rows, table: Table, entries: Array) -> tuple[float, float, int]:
    """Return the weight that the split sent left and right, and how many rows it routed."""
    left = right = 0.0
    routed = 0
    for i in range(len(entries)):
        position = entries[i] & POSITION
        side = table.sides[position]
        weight = rows.weight[rows.at[position]]
        left += weight * (side == LEFT)
        right += weight * (side == RIGHT)
        routed += side != UNDECIDED
    return left, right, routed
