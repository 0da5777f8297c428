"""What the searches in memory and over shards both do with a tally of rows.

A tally is the rows' count and squared deviations, their weight, and then their sums.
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
_SLOT, _SLOT_AMOUNT = LANES, LANES + 1


def allocate_notes() -> Array:
    return aligned_zeros(_ROWS_AT_ONCE, 2 * LANES)


@inline
def note_row(
    note: Array, criterion: SumCriterion, node: Node, class_slots: Array, row: int, sign: int
) -> None:
    """A row's tally as far as the first sum, then any later sum's place and amount."""
    squares, weight, k, amount = criterion.contribution(node, class_slots, row)
    first = amount * (k == 1)
    note[COUNT], note[SQUARES], note[SUMS] = sign, sign * squares, sign * weight
    note[SUMS + 1], note[_SLOT], note[_SLOT_AMOUNT] = (
        sign * first,
        SUMS + k,
        sign * (amount - first),
    )


@inline
def add_note(tally: Array, note: Array) -> None:
    """A tally with no room for a second sum leaves it out."""
    add_lanes(tally, note)
    if len(tally) > LANES:
        tally[unsigned(note[_SLOT])] += note[_SLOT_AMOUNT]


@inline
def most_gain(
    criterion: SumCriterion, node: Node, before: Array, inside: Array, whole: Array
) -> float:
    """The bound on the cuts in an interval, raised so that closing it cannot hide a tie."""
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
    """`before` has the tally of the rows before each level, and then that of them all."""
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
            own = before[level + 1, SUMS + k] - before[level, SUMS + k]
            criterion.groups[groups.level_group[level], k] += own
    return best_subset(criterion, node, groups, count, limits, goal)
