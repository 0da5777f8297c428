"""The work on a histogram's bins that the searches in memory and over shards share.

A bin holds the totals of its rows: their count and squared deviations, their weight, and then their
sums. A note is what one row adds to its bin, worked out once for all the columns.
"""

import math

from frametree.runtime.compiled import Array, helper, inline, unsigned
from frametree.runtime.compiled.vectors import LANES, add_lanes, aligned_zeros
from frametree.runtime.tolerances import BOUND_SLACK
from frametree.search.criteria.base import Goal, Node
from frametree.search.criteria.sums import COUNT, SQUARES, SUMS, SumCriterion
from frametree.search.state import Groups, NodeLimits
from frametree.search.subsets import best_subset, group_levels

_ROWS_AT_ONCE = 256
# A note's first vector is the totals as far as the first sum. Then come these two items.
_SLOT = LANES  # the index, among the totals, of the sum that the row adds to
_SLOT_AMOUNT = LANES + 1  # what it adds, or 0 if that is the first sum


def allocate_notes() -> Array:
    return aligned_zeros(_ROWS_AT_ONCE, 2 * LANES)


@inline
def note_row(
    note: Array, criterion: SumCriterion, node: Node, class_slots: Array, row: int, sign: int
) -> None:
    """Write a row's note. With sign -1, the note takes the row out of a bin."""
    squares, weight, k, amount = criterion.contribution(node, class_slots, row)
    first = amount * (k == 1)
    note[COUNT] = sign
    note[SQUARES] = sign * squares
    note[SUMS] = sign * weight
    note[SUMS + 1] = sign * first
    note[_SLOT] = SUMS + k
    note[_SLOT_AMOUNT] = sign * (amount - first)


@inline
def add_note(totals: Array, note: Array) -> None:
    """Add a note to a bin's totals. Totals with no room for a second sum leave it out."""
    add_lanes(totals, note)
    if len(totals) > LANES:
        totals[unsigned(note[_SLOT])] += note[_SLOT_AMOUNT]


@inline
def most_gain(
    criterion: SumCriterion, node: Node, before: Array, inside: Array, whole: Array
) -> float:
    """Bound the gains in an interval, with a margin so that closing it cannot hide a tie."""
    return criterion.bound(node, before, inside, whole) * (1 + BOUND_SLACK) + node.tolerance / 4


@helper
def best_subset_of_bins(
    criterion: SumCriterion,
    node: Node,
    groups: Groups,
    before: Array,
    limits: NodeLimits,
    goal: Goal,
    pools_rare: bool,
) -> float:
    """Return `best_subset` for a category that has a bin for each level.

    `before` has the totals of the rows before each level, and then those of all the rows.
    """
    levels = len(before) - 1
    for level in range(levels + 1):
        groups.level_start[level] = before[level, COUNT]
    count = group_levels(groups, levels, pools_rare)
    if count < 2:
        return -math.inf
    criterion.clear_groups(node, count)
    for k in range(node.n_sums + 1):
        criterion.total[k] = before[levels, SUMS + k]
        for level in range(levels):
            level_sum = before[level + 1, SUMS + k] - before[level, SUMS + k]
            criterion.groups[groups.level_group[level], k] += level_sum
    return best_subset(criterion, node, groups, count, limits, goal)
