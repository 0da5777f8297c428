"""The best subset of a category's levels, and the guard against chance gains."""

import math

from frametree.runtime.compiled import Array, helper, signed
from frametree.search.criteria.base import TIED, Criterion, Goal, Node, allows
from frametree.search.rules import least_gain
from frametree.search.state import Groups, NodeLimits
from frametree.significance import best_subset_gain

EXHAUSTIVE_LEVELS = 12
POOLED_BELOW = 5
_READABLE_LEVELS = 50
_COST_OF_DOUBLING = 0.05


@helper
def list_levels(entries: Array, level_start: Array) -> int:
    count = 0
    for i in range(len(entries)):
        level_start[count] = i
        count += entries[i] < TIED
    level_start[count] = len(entries)
    return count


@helper
def group_levels(groups: Groups, n_levels: int, pools_rare: bool) -> int:
    """Under the guard, the rare levels of a node with many levels move as one."""
    count, pool = 0, -1
    for level in range(n_levels):
        rows = groups.level_start[level + 1] - groups.level_start[level]
        rare = pools_rare and n_levels > EXHAUSTIVE_LEVELS and rows < POOLED_BELOW
        group = pool
        if not rare or pool < 0:
            group, count = count, count + 1
            groups.rows[group] = 0
            pool = group if rare else pool
        groups.level_group[level] = group
        groups.rows[group] += rows
    return count


@helper
def best_subset(
    criterion: Criterion, node: Node, groups: Groups, count: int, limits: NodeLimits, goal: Goal
) -> float:
    """The best gain less the guard's discount, or -inf. The subset is left in `is_left`."""
    rows = 0
    for group in range(count):
        rows += groups.rows[group]
    is_sure = criterion.order_groups(node, count, groups.scores)
    discount, worth = 0.0, 1.0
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
        _sort_groups(groups.order, groups.scores, count)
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

    Returns the best allowed gain, and for prefixes the best regardless of the limits. Either may
    be too low if it is under the floor.
    """
    best = unlimited = -math.inf
    best_step = left_rows = 0
    criterion.clear_left(node)
    for step in range(1, 1 << (count - 1) if every else count):
        group, sign = 0, 1
        if every:
            while not step >> group & 1:
                group += 1
            sign = 1 if (step ^ step >> 1) >> group & 1 else -1
        else:
            group = groups.order[step - 1]
        criterion.move_group(node, group, sign)
        left_rows += sign * groups.rows[group]
        roomy = min(left_rows, rows - left_rows) >= limits.min_leaf
        if (roomy or not every) and criterion.may_gain(node, max(best, floor - node.tolerance)):
            sides = criterion.sides(node)
            unlimited = max(unlimited, sides.gain)
            if roomy and sides.gain > best + node.tolerance and allows(goal, sides):
                best, best_step = sides.gain, step
    for place in range(count):
        if every:
            groups.is_left[place] = (best_step ^ best_step >> 1) >> place & 1
        else:
            groups.is_left[groups.order[place]] = place < best_step
    if not groups.is_left[0]:  # the first level always goes left
        for group in range(count):
            groups.is_left[group] = not groups.is_left[group]
    return best, unlimited


@helper
def _sort_groups(order: Array, scores: Array, count: int) -> None:
    """A Shell sort: numba's own takes seconds to compile."""
    for group in range(count):
        order[group] = group
    gap = count
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for i in range(gap, count):
            group, j = order[i], signed(i)
            while j >= gap and scores[order[j - gap]] > scores[group]:
                order[j] = order[j - gap]
                j -= gap
            order[j] = group
