"""A quick bound on what a split gains in absolute error. docs/algorithms.md derives it.

The node's targets are divided into sixteen bands, half on each side of its median. For some rows,
a band's lead is their weight above its inner edge, less their weight below it.
"""

import math
from typing import NamedTuple

import numpy as np

from frametree.runtime.compiled import Array, helper, inline, passed_whole
from frametree.runtime.compiled.vectors import WIDE, sum_of_positive
from frametree.runtime.tolerances import EPSILON
from frametree.search.criteria.base import Node

_EACH_SIDE = WIDE // 2
_BEFORE_TAIL = 0.9  # of a side's ranks; the last band is wide, so few medians must reach it
_MOST_MOVES = 2**11  # of groups, while every subset is tried


@passed_whole
class Bands(NamedTuple):
    """The bands of one node, and the leads of several sets of its rows."""

    edges: Array  # the rank just below each inner edge
    widths: Array  # negative below the median
    opposite: Array  # the widths, negated
    # The leads of no rows, of those in focus, of the left side, and of each group.
    none: Array
    whole: Array
    left: Array
    groups: Array


def allocate_bands(groups: int) -> Bands:
    edges, widths, opposite, none, whole, left = np.zeros((6, WIDE))
    return Bands(edges, widths, opposite, none, whole, left, np.empty((groups, WIDE)))


@helper
def lay_out(bands: Bands, ranked: Array) -> None:
    """Set the bands' edges and widths from the node's centred targets, which are in order.

    The bands widen away from the median, starting at about the distance that chance moves it.
    """
    # A binary search finds the median's rank, since the targets are centred on it.
    median = 0
    span = len(ranked)
    while span > 1:
        half = span // 2
        median = median + half * (ranked[median + half] <= 0)
        span = span - half
    for band in range(0, WIDE, _EACH_SIDE):
        direction, room = (1, len(ranked) - 1 - median) if band else (-1, median)
        least = math.sqrt(room) / 2
        inner = 0
        for step in range(_EACH_SIDE):
            reach = least + (_BEFORE_TAIL * room - least) * (step / (_EACH_SIDE - 2)) ** 2
            outer = room if step == _EACH_SIDE - 1 else min(max(int(reach), inner + 1), room)
            width = ranked[median + direction * outer] - ranked[median + direction * inner]
            bands.edges[band + step] = median + direction * inner - (direction < 0)
            bands.widths[band + step] = width
            bands.opposite[band + step] = -width
            inner = outer


@inline
def most_gain(bands: Bands, node: Node, leads: Array, undecided: float) -> float:
    """Bound the gain of a left side with these leads, give or take the `undecided` weight."""
    slack = undecided + 4 * EPSILON * (node.stop - node.start + _MOST_MOVES) * node.weight
    left = sum_of_positive(leads, bands.none, bands.widths, slack)
    return left + sum_of_positive(leads, bands.whole, bands.opposite, slack) + node.tolerance
