"""The sums of `losses.py` for squared error, in one step for each row and one for each node.

They are polynomials in a node's value, so a few moments of its rows give them for any value. Each
node's moments are about a centre of its own, near its rows, so that an offset costs no digits.
With d = (target - centre) / scale, they are the sums of w·d^k up to k = 2, and of w²·d^k up to 4.
"""

import numpy as np

from frametree.encode.batch import Block
from frametree.model.leaves.losses import CROSS, LOSS, SQUARES, WITH_ROOT
from frametree.model.shape import Shape
from frametree.model.walk import Router
from frametree.runtime.compiled import Array, inline, kernel

_BY_SQUARE = 3  # where the moments that are weighted by w² begin
_MOMENTS = 8


def moments_by_leaf(router: Router, centre: Array, scale: float, block: Block) -> Array:
    """A row for each leaf, from the left."""
    leaf, place = router.leaves(block.keys), np.cumsum(router.steps["right"] < 0) - 1
    moments = np.zeros((place[-1] + 1, _MOMENTS))
    _add_rows(place[leaf], (block.target - centre[leaf]) / scale, block.weight, moments)
    return moments


def moments_by_node(shape: Shape, centre: Array, scale: float, by_leaf: Array) -> Array:
    moments = np.zeros((len(centre), _MOMENTS))
    moments[shape.is_leaf] = by_leaf
    _add_to_parents(shape.parent, (centre - centre[shape.parent]) / scale, moments)
    return moments


def sums_from_moments(moments: Array, centre: Array, scale: float, value: Array) -> Array:
    sums = np.empty((len(value), 4))
    _evaluate(moments, centre, scale, value, sums)
    return sums


@kernel
def _add_rows(leaf: Array, residual: Array, weight: Array, moments: Array) -> None:
    for row in range(len(leaf)):
        term = weight[row]
        for k in range(_MOMENTS):
            if k == _BY_SQUARE:
                term = weight[row] * weight[row]
            moments[leaf[row], k] += term
            term *= residual[row]


@inline
def _shifted(moments: Array, node: int, by: float) -> tuple[float, ...]:
    """A node's moments, were `by` added to every d: the binomial expansion, in Horner's form."""
    a0, a1, a2 = moments[node, 0], moments[node, 1], moments[node, 2]
    b0, b1, b2 = moments[node, 3], moments[node, 4], moments[node, 5]
    b3, b4 = moments[node, 6], moments[node, 7]
    return (
        a0,
        a1 + by * a0,
        a2 + by * (2 * a1 + by * a0),
        b0,
        b1 + by * b0,
        b2 + by * (2 * b1 + by * b0),
        b3 + by * (3 * b2 + by * (3 * b1 + by * b0)),
        b4 + by * (4 * b3 + by * (6 * b2 + by * (4 * b1 + by * b0))),
    )


@kernel
def _add_to_parents(parent: Array, above_parent: Array, moments: Array) -> None:
    for node in range(len(parent) - 1, 0, -1):
        shifted = _shifted(moments, node, above_parent[node])
        for k in range(_MOMENTS):
            moments[parent[node], k] += shifted[k]


@kernel
def _evaluate(moments: Array, centre: Array, scale: float, value: Array, sums: Array) -> None:
    for node in range(len(value)):
        shifted = _shifted(moments, node, (centre[node] - value[node]) / scale)
        _, _, loss, _, _, squares, cubes, fourths = shifted
        sums[node, LOSS], sums[node, CROSS], sums[node, SQUARES] = loss, squares, fourths
        gap = (value[node] - value[0]) / scale  # a row's residual at the root is d + gap
        sums[node, WITH_ROOT] = fourths + gap * (2 * cubes + gap * squares)
