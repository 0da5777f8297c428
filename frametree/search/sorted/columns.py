"""The best cut of each column in a node."""

import math

from frametree.encode.codes import key_at
from frametree.features.keys import MISSING
from frametree.runtime.compiled import Array, helper, inline
from frametree.search.criteria.base import POSITION, TIED, Criterion, Cut, Goal, Node, Rows
from frametree.search.rules import goal_for, least_gain
from frametree.search.sorted.partition import is_constant
from frametree.search.state import Groups, NodeLimits, Scratch, Table, in_window
from frametree.search.subsets import best_subset, group_levels, list_levels


@inline
def key_of(table: Table, rows: Rows, column: int, entry: int) -> int:
    return key_at(table.codes, table.keys, column, rows.at[entry & POSITION])


@inline
def count_observed(table: Table, rows: Rows, column: int, entries: Array) -> int:
    """Count the entries that are not missing. Missing values sort last, as one run."""
    observed = len(entries)
    if table.has_missing[column] and key_of(table, rows, column, entries[-1]) == MISSING:
        observed -= 1
        while entries[observed] >= TIED:
            observed -= 1
    return observed


@inline
def is_shortlisting(criterion: Criterion, node: Node, table: Table, forced: bool) -> bool:
    """Tell whether only some of this node's columns are to be searched."""
    return criterion.most_columns(node) < len(table.keys) and not forced


@helper
def search_columns(
    criterion: Criterion,
    node: Node,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    columns: tuple[int, int],
    floor: float,
    forced: bool,
    final: bool,
) -> tuple[Cut, bool]:
    """Put each column's best gain in `scratch.gains`, or -inf if it cannot tie with the best.

    Return the last column's cut, counted in observed rows, and whether missing values go left.
    """
    rows = criterion.rows
    cut = Cut(-math.inf, 0)
    missing_left = False
    for column in range(columns[0], columns[1]):
        if is_shortlisting(criterion, node, table, forced) and scratch.gains[column] == -math.inf:
            continue
        entries = table.entries[column, in_window(table, node.start, node.stop)]
        if not table.is_allowed[column] or is_constant(entries, node.start):
            scratch.gains[column] = -math.inf
            continue
        observed = count_observed(table, rows, column, entries)
        partial = limits.surrogates and observed < len(entries)
        considered = entries[:observed] if partial else entries
        gain = -math.inf
        floor = floor if final else max(floor, scratch.best_gain[0] - node.tolerance)
        if observed and len(considered) >= 2 * limits.min_leaf:
            if partial:
                criterion.focus(node, considered)
            least = floor if table.is_category[column] else least_gain(floor, forced, limits, node)
            goal = goal_for(node, limits, least, forced, final, table.directions[column])
            if table.is_category[column]:
                gain = _search_levels(
                    criterion,
                    node,
                    considered,
                    limits,
                    scratch.groups,
                    goal,
                    table.pools_rare[column],
                )
            else:
                cut, missing_left = _search_cuts(
                    criterion, node, considered, observed, limits, scratch.spare, goal
                )
                gain = cut.gain
            if partial:
                criterion.focus(node, entries)
        scratch.gains[column] = gain
        scratch.best_gain[0] = max(scratch.best_gain[0], gain)
    return cut, missing_left


@helper
def _search_levels(
    criterion: Criterion,
    node: Node,
    entries: Array,
    limits: NodeLimits,
    groups: Groups,
    goal: Goal,
    pools_rare: bool,
) -> float:
    """Gather a category's entries into groups, and return the gain of their best subset."""
    n_levels = list_levels(entries, groups.level_start)
    count = group_levels(groups, n_levels, pools_rare)
    if count < 2:
        return -math.inf
    criterion.clear_groups(node, count)
    for level in range(n_levels):
        members = entries[groups.level_start[level] : groups.level_start[level + 1]]
        criterion.add_to_group(node, groups.level_group[level], members)
    return best_subset(criterion, node, groups, count, limits, goal)


@inline
def _search_cuts(
    criterion: Criterion,
    node: Node,
    entries: Array,
    observed: int,
    limits: NodeLimits,
    spare: Array,
    goal: Goal,
) -> tuple[Cut, bool]:
    """Return an ordered column's best cut, and whether missing values go left.

    It scans with the missing values last, which also tries "missing or not", and then with them
    first.
    """
    n = len(entries)
    missing = len(entries) - observed
    best = Cut(-math.inf, 0)
    missing_left = False
    for attempt in range(2 if missing else 1):
        missing_ahead = attempt * missing
        if missing_ahead:
            for i in range(n):
                spare[i] = entries[i + observed if i < missing else i - missing]
            entries = spare[:n]
        # Missing values have no order, so under a monotone constraint they may lie on either side.
        first = max(limits.min_leaf, missing_ahead + (goal.direction == 0))
        gain, cut = criterion.scan(node, entries, first, n - limits.min_leaf, goal)
        cut = cut - missing_ahead if cut > missing_ahead else observed
        lower_tie = goal.final and gain >= best.gain - node.tolerance and cut < best.rows
        if gain > best.gain + goal.margin or lower_tie:
            best = Cut(gain, cut)
            missing_left = missing_ahead > 0 and cut < observed
    return best, missing_left
