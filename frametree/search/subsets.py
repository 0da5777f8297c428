"""The best subset of a category's levels, and the guard against chance gains."""

import math

from frametree.runtime.compiled import Array, helper, signed
from frametree.search.criteria.base import TIED, Criterion, Goal, Node, allows
from frametree.search.rules import least_gain
from frametree.search.state import Groups, NodeLimits
from frametree.significance import best_subset_gain

EXHAUSTIVE_LEVELS = 12  # with no more groups than these, every subset can be tried
POOLED_BELOW = 5  # rows; a level with fewer is rare
# Under the guard, a gain is marked down by this share for each doubling past so many levels.
_READABLE_LEVELS = 50
_COST_OF_DOUBLING = 0.05


@helper
def list_levels(entries: Array, level_start: Array) -> int:
    """Fill `level_start` from a sorted column, and return the number of levels."""
    count = 0
    for i in range(len(entries)):
        level_start[count] = i
        count += entries[i] < TIED
    level_start[count] = len(entries)
    return count


@helper
def group_levels(groups: Groups, n_levels: int, pools_rare: bool) -> int:
    """Give each level a group, and return the number of groups.

    Each level is a group, except that the guard pools the rare levels of a node that has many.
    """
    count = 0
    pool = -1
    for level in range(n_levels):
        rows = groups.level_start[level + 1] - groups.level_start[level]
        rare = pools_rare and n_levels > EXHAUSTIVE_LEVELS and rows < POOLED_BELOW
        group = pool
        if not rare or pool < 0:
            group = count
            count = count + 1
            groups.rows[group] = 0
            pool = group if rare else pool
        groups.level_group[level] = group
        groups.rows[group] += rows
    return count


@helper
def best_subset(
    criterion: Criterion, node: Node, groups: Groups, count: int, limits: NodeLimits, goal: Goal
) -> float:
    """Return the best gain less the guard's discount, or -inf. Leave the subset in `is_left`."""
    rows = 0
    for group in range(count):
        rows += groups.rows[group]
    is_sure = criterion.order_groups(node, count, groups.scores)
    discount = 0.0
    worth = 1.0
    if limits.guard and count > 2 and not goal.forced:
        # One imagined row with the node's own error keeps this defined when every level is one row.
        within = max(node.error - criterion.explained(node, count), 0.0) + node.error / rows
        noise = criterion.chance(node) * within / (rows - count + 1)
        discount = noise * best_subset_gain(count)
        # Nobody can read a long list, so it must clearly beat a column of few levels.
        worth = 1 / (1 + _COST_OF_DOUBLING * math.log2(max(count / _READABLE_LEVELS, 1.0)))
    floor = least_gain(goal.floor / worth + discount, goal.forced, limits, node)
    best = -math.inf
    if is_sure or count > EXHAUSTIVE_LEVELS:
        sort_groups(groups.order, groups.scores, count)
        best, unlimited = _try_subsets(
            criterion, node, groups, count, rows, limits, goal, floor, False
        )
        is_sure = count > EXHAUSTIVE_LEVELS or unlimited <= max(best + node.tolerance, floor)
    if not is_sure:
        best, _ = _try_subsets(criterion, node, groups, count, rows, limits, goal, floor, True)
    return (best - discount) * worth if best > floor else -math.inf


@helper
def _try_subsets(
    criterion: Criterion,
    node: Node,
    groups: Groups,
    count: int,
    rows: int,
    limits: NodeLimits,
    goal: Goal,
    floor: float,
    every: bool,
) -> tuple[float, float]:
    """Try the prefixes of `order`, or every subset in Gray code, which moves one group a step.

    Return the best allowed gain, and for prefixes the best regardless of the limits. Either may
    be too low if it is under the floor.
    """
    best = unlimited = -math.inf
    best_step = left_rows = 0
    criterion.clear_left(node)
    for step in range(1, 1 << (count - 1) if every else count):
        group = 0
        sign = 1
        if every:
            while not step >> group & 1:
                group += 1
            sign = 1 if (step ^ step >> 1) >> group & 1 else -1
        else:
            group = groups.order[step - 1]
        criterion.move_group(node, group, sign)
        left_rows += sign * groups.rows[group]
        has_rows = min(left_rows, rows - left_rows) >= limits.min_leaf
        if (has_rows or not every) and criterion.may_gain(node, max(best, floor - node.tolerance)):
            sides = criterion.sides(node)
            unlimited = max(unlimited, sides.gain)
            if has_rows and sides.gain > best + node.tolerance and allows(goal, sides):
                best = sides.gain
                best_step = step
    for index in range(count):
        if every:
            groups.is_left[index] = (best_step ^ best_step >> 1) >> index & 1
        else:
            groups.is_left[groups.order[index]] = index < best_step
    if not groups.is_left[0]:  # the first level always goes left
        for group in range(count):
            groups.is_left[group] = not groups.is_left[group]
    return best, unlimited


@helper
def sort_groups(order: Array, scores: Array, count: int) -> None:
    """Fill `order` by a Shell sort of the scores, since numba's sort takes seconds to compile."""
    for group in range(count):
        order[group] = group
    spacing = count
    while spacing > 1:
        spacing = max(spacing * 5 // 11, 1)
        for i in range(spacing, count):
            group = order[i]
            j = signed(i)
            while j >= spacing and scores[order[j - spacing]] > scores[group]:
                order[j] = order[j - spacing]
                j -= spacing
            order[j] = group
