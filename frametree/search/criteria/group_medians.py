"""The medians of a category's groups, and of any subset of a few groups, from one pass.

The pass goes up the node's targets. At the end of each block of ranks it notes every group's sums
so far. A subset's median then takes a binary search of the blocks and a scan of one, however many
rows the subset has.
"""

from typing import NamedTuple

import numpy as np

from frametree.runtime.compiled import Array, helper, inline, passed_whole
from frametree.search.criteria.base import Node
from frametree.search.criteria.two_sided import Fit

WEIGHT, AMOUNT, RANK = range(3)  # the columns of the criterion's `cells`
FEW_GROUPS = 16  # whose subsets are fitted from the blocks
_BLOCK = 32  # ranks
_GROUP, _POSITION = range(2)


@passed_whole
class GroupMedians(NamedTuple):
    n_groups: Array  # as its one item
    by_rank: Array  # from 1: the row's group, or -1 for none, and its position
    totals: Array  # by group: weight and amount, in quanta
    so_far: Array  # the same, up to the rank that the pass has reached
    blocks: Array  # by block: `so_far` at its start, if the groups are few
    errors: Array  # by group, about its own median
    is_left: Array  # by group


def allocate_group_medians(rows: int, groups: int) -> GroupMedians:
    totals, so_far = np.empty((2, groups, 2), np.int64)
    return GroupMedians(
        n_groups=np.zeros(1, np.int64),
        by_rank=np.empty((rows + 1, 2), np.int64),
        totals=totals,
        so_far=so_far,
        blocks=np.empty((rows // _BLOCK + 1, min(groups, FEW_GROUPS), 2), np.int64),
        errors=np.empty(groups),
        is_left=np.empty(groups, np.int64),
    )


@inline
def clear_medians(medians: GroupMedians, node: Node, count: int) -> None:
    medians.n_groups[0] = count
    for rank in range(node.stop - node.start + 1):
        medians.by_rank[rank, _GROUP] = -1
    for group in range(count):
        for item in (WEIGHT, AMOUNT):
            medians.totals[group, item] = medians.so_far[group, item] = 0


@inline
def add_member(medians: GroupMedians, cells: Array, group: int, position: int) -> None:
    cell = cells[position]
    medians.by_rank[cell[RANK], _GROUP] = group
    medians.by_rank[cell[RANK], _POSITION] = position
    medians.totals[group, WEIGHT] += cell[WEIGHT]
    medians.totals[group, AMOUNT] += cell[AMOUNT]


@inline
def fit_about(node: Node, median: float, total: tuple[int, int], below: tuple[int, int]) -> Fit:
    """Return the fit of some rows, given the weight and amount of all, and of those below."""
    error = (total[AMOUNT] - 2 * below[AMOUNT]) * node.amount_quantum
    error += median * (2 * below[WEIGHT] - total[WEIGHT]) * node.weight_quantum
    return error, node.centre + median, total[WEIGHT] * node.weight_quantum


@helper
def find_medians(
    medians: GroupMedians, node: Node, cells: Array, ranked: Array, values: Array
) -> None:
    """Make the pass. Put each group's lower median in `values`, and fill `errors` and `blocks`."""
    count = medians.n_groups[0]
    so_far = medians.so_far
    for index in range(node.stop - node.start):
        if count <= FEW_GROUPS and index % _BLOCK == 0:
            for each in range(count):
                for item in (WEIGHT, AMOUNT):
                    medians.blocks[index // _BLOCK, each, item] = so_far[each, item]
        group = medians.by_rank[index + 1, _GROUP]
        if group < 0:
            continue
        cell = cells[medians.by_rank[index + 1, _POSITION]]
        total = medians.totals[group, WEIGHT], medians.totals[group, AMOUNT]
        below = so_far[group, WEIGHT], so_far[group, AMOUNT]
        so_far[group, WEIGHT] += cell[WEIGHT]
        so_far[group, AMOUNT] += cell[AMOUNT]
        if 2 * below[WEIGHT] < max(total[WEIGHT], 1) and 2 * so_far[group, WEIGHT] >= total[WEIGHT]:
            fit = fit_about(node, ranked[node.start + index], total, below)
            medians.errors[group], values[group], _ = fit


@inline
def _side_sums(medians: GroupMedians, by_group: Array, is_left: int) -> tuple[int, int]:
    weight = amount = 0
    for group in range(medians.n_groups[0]):
        is_member = medians.is_left[group] == is_left
        weight = weight + by_group[group, WEIGHT] * is_member
        amount = amount + by_group[group, AMOUNT] * is_member
    return weight, amount


@helper
def fit_subset(medians: GroupMedians, node: Node, cells: Array, ranked: Array, is_left: int) -> Fit:
    """Return the error, lower median and weight of the groups on one side."""
    n = node.stop - node.start
    total = _side_sums(medians, medians.totals, is_left)
    block = 0
    span = (n - 1) // _BLOCK + 1
    while span > 1:
        half = span // 2
        before = _side_sums(medians, medians.blocks[block + half], is_left)
        block = block + half * (2 * before[WEIGHT] < total[WEIGHT])
        span = span - half
    weight, amount = _side_sums(medians, medians.blocks[block], is_left)
    index = block * _BLOCK
    while index < n - 1:
        group = medians.by_rank[index + 1, _GROUP]
        if group >= 0 and medians.is_left[group] == is_left:
            cell = cells[medians.by_rank[index + 1, _POSITION]]
            if 2 * (weight + cell[WEIGHT]) >= total[WEIGHT]:
                break
            weight = weight + cell[WEIGHT]
            amount = amount + cell[AMOUNT]
        index = index + 1
    return fit_about(node, ranked[node.start + index], total, (weight, amount))
