"""How a split is chosen among its rivals and completed. Both searches call these."""

import math

from frametree.model.walk import is_heavier
from frametree.runtime.compiled import Array, helper, inline
from frametree.search.criteria.base import Goal, Node
from frametree.search.state import NodeLimits


@inline
def opening_floor(node: Node, forced: bool) -> float:
    """Return the gain to beat before any cut is known: rounding, or less than zero if forced."""
    return -node.error if forced else node.tolerance


@inline
def least_gain(floor: float, forced: bool, limits: NodeLimits, node: Node) -> float:
    """Raise the floor to the limit `min_gain`, unless the split is forced."""
    return floor if forced else max(floor, limits.min_gain - node.tolerance)


@inline
def goal_for(
    node: Node, limits: NodeLimits, floor: float, forced: bool, final: bool, direction: int
) -> Goal:
    return Goal(
        floor=floor, margin=node.tolerance if final else 0.0, forced=forced, final=final,
        direction=direction, lowest_value=limits.lowest_value, min_weight=limits.min_weight,
    )  # fmt: skip


@helper
def first_of_the_best(gains: Array, tolerance: float) -> tuple[int, float]:
    """Return the first index that ties with the best gain, and the floor that a tie must beat.

    The index is -1 if every gain is -inf.
    """
    floor = -math.inf
    for index in range(len(gains)):
        floor = max(floor, gains[index] - tolerance)
    for index in range(len(gains)):
        if gains[index] > floor:
            return index, floor
    return -1, floor


@inline
def settle_sides(
    left: float, right: float, missing: float, learned: bool, missing_left: bool
) -> tuple[bool, bool]:
    """Return whether missing values go left and whether levels are listed left, from the weights.

    Missing values take the side that was `learned`, or else the heavier. The lighter side's levels
    are listed, so that every level that the node never saw takes the heavier too.
    """
    if learned:
        left, right = (left + missing, right) if missing_left else (left, right + missing)
    left_is_heavier = is_heavier(left, right)
    return (missing_left if learned else left_is_heavier), not left_is_heavier
