"""The arrays of one growing scorecard, which its kernels share."""

from typing import NamedTuple

import numpy as np

from frametree.learn.scorecard.links import mean_at, variance_at
from frametree.learn.scorecard.rows import EVERY_ROW, FIRST_SAMPLE, CardRows
from frametree.runtime.compiled import Array, helper, inline, passed_whole, unsigned

NO_SPLIT = -1
CLEAR_GAIN = 50.0  # times the noise, at which a choice is unlikely to be one of chance
_SAMPLE_GROWTH = 3
_PRIOR_ROWS = 20  # that the overall noise counts for in a node's own

CARD_NODE = np.dtype(
    [
        ("start", "i8"),  # of its rows, in the tree's order
        ("stop", "i8"),
        ("depth", "i8"),
        ("parent", "i8"),
        ("left", "i8"),  # and the right child is the next. 0 for a leaf
        ("weight", "f8"),
        ("value", "f8"),
        ("error", "f8"),
        # Its best split, whether or not that has been made:
        ("feature", "i8"),
        ("middle", "i8"),  # the first of the rows that go right
        ("gain", "f8"),
        ("priority", "f8"),  # its gain beyond chance
        ("last_left", "i8"),  # for a cut, the bins on either side of it
        ("first_right", "i8"),
        ("missing_rows", "i8"),
        ("missing_left", "?"),
        ("others_left", "?"),  # the side of the levels that are not listed
    ],
    align=True,
)


@passed_whole
class Nodes(NamedTuple):
    """By node, in the order of their making."""

    records: Array  # of CARD_NODE
    coefficients: Array  # by term
    curves: Array  # the same equations, by slot
    goes_left: Array  # by bin, if its split is of levels

    def with_room_for(self, n_nodes: int) -> "Nodes":
        larger = [np.zeros((n_nodes, *array.shape[1:]), array.dtype) for array in self]
        for old, new in zip(self, larger, strict=True):
            new[: len(old)] = old
        return Nodes(*larger)


@passed_whole
class Sample(NamedTuple):
    """Some rows of one node, with their amounts divided by their chances."""

    rows: Array
    inverse_chance: Array
    descent: Array
    hessian: Array


@passed_whole
class TreeRows(NamedTuple):
    """The rows that one tree is fitted to."""

    rows: CardRows
    order: Array  # in which each node's rows are a run
    score: Array  # by row, under the equation of the deepest node that holds it
    sample: Sample
    noise: float  # what a term gains by chance
    slight_noise: float  # of a sample that hides only gains too small to keep a split for
    has_local_noise: bool  # whether a node's own residuals say what its noise is


def empty_sample(n_rows: int) -> Sample:
    """Return room for so many rows, of which those that are never written take no memory."""
    return Sample(np.empty(n_rows, np.uint32), np.empty(n_rows), np.empty(n_rows), np.empty(n_rows))


@inline
def first_share(n_rows: int) -> float:
    return FIRST_SAMPLE / n_rows if n_rows > 1.5 * FIRST_SAMPLE else EVERY_ROW


@inline
def larger_share(share: float) -> float:
    return _SAMPLE_GROWTH * share if _SAMPLE_GROWTH * share < 0.6 else EVERY_ROW


@inline
def is_enough(tree: TreeRows, share: float, noise: float, gain: float) -> bool:
    """Tell whether a sample will do: its best gain is clear, or it hides none that would matter."""
    return share == EVERY_ROW or gain > CLEAR_GAIN * noise or noise <= tree.slight_noise


@helper
def draw_sample(tree: TreeRows, start: int, stop: int, share: float) -> tuple[int, float]:
    """Fill the sample with a share of a node's rows. Return its size and its noise."""
    rows = tree.rows
    sample = tree.sample
    size = 0
    for i in range(start, stop):
        row = tree.order[unsigned(i)]
        sample.rows[unsigned(size)] = row
        size += share == EVERY_ROW or rows.least_share[row] < share
    squares = squares_of_all = total_hessian = 0.0
    for i in range(size):
        row = sample.rows[i]
        chance = 1.0 if share == EVERY_ROW else min(share * np.float64(rows.emphasis[row]), 1.0)
        mean = mean_at(rows.link, tree.score[row])
        sample.inverse_chance[i] = 1 / chance
        weight = rows.weight[row] * sample.inverse_chance[i]
        descent = weight * (rows.response[row] - mean)
        sample.descent[i] = descent
        sample.hessian[i] = weight * variance_at(rows.link, mean)
        squares += descent * descent
        squares_of_all += descent * descent * chance
        total_hessian += sample.hessian[i]
    if not squares_of_all > 0:
        return size, np.inf
    return size, node_noise(tree, squares_of_all / total_hessian, size) * (squares / squares_of_all)


@inline
def node_noise(tree: TreeRows, own_noise: float, n_rows: int) -> float:
    """Return what a term gains by chance in a node, which may be noisier than the rest."""
    if not tree.has_local_noise:
        return tree.noise
    return (n_rows * own_noise + _PRIOR_ROWS * tree.noise) / (n_rows + _PRIOR_ROWS)
