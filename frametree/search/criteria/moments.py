"""Measure the moments from which each node's equation is solved."""

import numpy as np

from frametree.model.shape import Shape
from frametree.model.summaries import Moments
from frametree.runtime import records
from frametree.runtime.compiled import Array, kernel_taking
from frametree.search.criteria.base import Rows


def of_leaves(rows: Rows, nodes: Array) -> Moments:
    """Return the moments of each leaf among the nodes. An inner node's are those of no rows."""
    shape = len(nodes), rows.regressors.shape[1] + 1
    moments = Moments(
        products=np.zeros((*shape, shape[1])),
        mean=np.zeros(shape),
        low=np.full(shape, np.inf),
        high=np.full(shape, -np.inf),
        weight=np.zeros(len(nodes)),
    )
    _measure_leaves(rows, nodes, moments, np.empty((2, shape[1])))
    return moments


def roll_up(shape: Shape, moments: Moments) -> Moments:
    """Give each inner node the moments of its two children together, in place."""
    for level in reversed(shape.by_depth()):
        inner = level[~shape.is_leaf[level]]
        merged = merge(records.take(moments, inner + 1), records.take(moments, shape.right[inner]))
        for field, values in zip(moments, merged, strict=True):
            field[inner] = values
    return moments


def merge(first: Moments, second: Moments) -> Moments:
    """Return the moments of two sets of rows together (Chan, Golub and LeVeque, 1979)."""
    weight = first.weight + second.weight
    difference = second.mean - first.mean
    shift = difference * (second.weight / np.where(weight > 0, weight, 1))[:, None]
    between = (difference * first.weight[:, None])[:, :, None] * shift[:, None, :]
    return Moments(
        products=first.products + second.products + between,
        mean=first.mean + shift,
        low=np.minimum(first.low, second.low),
        high=np.maximum(first.high, second.high),
        weight=weight,
    )


@kernel_taking(lambda rows, nodes, moments, _: len(rows.at) * moments.products[0].size)
def _measure_leaves(rows: Rows, nodes: Array, moments: Moments, work: Array) -> None:
    """Add each leaf's rows to its moments, by a running update (Welford, 1962)."""
    size = moments.mean.shape[1]
    deviation = work[0]
    origin = work[1]  # the first row's values, so that an offset costs no digits
    for index in range(len(nodes)):
        node = nodes[index]
        if node["n_tests"]:
            continue
        products = moments.products[index]
        mean = moments.mean[index]
        weight = 0.0
        for position in range(node["start"], node["stop"]):
            row = rows.at[position]
            weight_before = weight
            weight += rows.weight[row]
            for j in range(size):
                value = rows.regressors[row, j] if j < size - 1 else rows.target[row]
                if weight_before == 0:
                    origin[j] = value
                moments.low[index, j] = min(moments.low[index, j], value)
                moments.high[index, j] = max(moments.high[index, j], value)
                deviation[j] = value - origin[j] - mean[j]
                mean[j] += deviation[j] * (rows.weight[row] / weight)
            for i in range(size):
                factor = deviation[i] * rows.weight[row] * (weight_before / weight)
                for j in range(size):
                    products[i, j] += factor * deviation[j]
        for j in range(size):
            mean[j] += origin[j] if weight else 0.0
        moments.weight[index] = weight
