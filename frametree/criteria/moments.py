"""The means, cross-products and ranges from which a node's equation is solved.

For each node there is one array: the centred cross-products of the regressors and the target,
and below them a row each of means, least values, greatest values and the weight.
"""

import numpy as np

from frametree.compiled import Array, kernel
from frametree.criteria.base import Rows
from frametree.model.shape import Shape

MEAN, LOW, HIGH, WEIGHT = -4, -3, -2, -1


def of_leaves(rows: Rows, nodes: Array) -> Array:
    size = rows.regressors.shape[1] + 1
    moments = np.zeros((len(nodes), size + 4, size))
    moments[:, LOW], moments[:, HIGH] = np.inf, -np.inf
    _measure_leaves(rows, nodes, moments, np.empty((2, size)))
    return moments


def roll_up(shape: Shape, moments: Array) -> Array:
    for level in reversed(shape.by_depth()):
        inner = level[~shape.is_leaf[level]]
        moments[inner] = merge(moments[inner + 1], moments[shape.right[inner]])
    return moments


def merge(first: Array, second: Array) -> Array:
    merged: Array = first + second
    step = second[:, MEAN] - first[:, MEAN]
    shift = step * (second[:, WEIGHT] / np.where(merged[:, WEIGHT] > 0, merged[:, WEIGHT], 1))
    merged[:, :MEAN] += (step * first[:, WEIGHT])[:, :, None] * shift[:, None, :]
    merged[:, MEAN] = first[:, MEAN] + shift
    merged[:, LOW] = np.minimum(first[:, LOW], second[:, LOW])
    merged[:, HIGH] = np.maximum(first[:, HIGH], second[:, HIGH])
    return merged


@kernel
def _measure_leaves(rows: Rows, nodes: Array, moments: Array, work: Array) -> None:
    size = moments.shape[2]
    values, step = work[0], work[1]
    for index in range(len(nodes)):
        node, moment = nodes[index], moments[index]
        weight = 0.0
        for position in range(node["start"], node["start"] if node["n_tests"] else node["stop"]):
            row = rows.at[position]
            before, weight = weight, weight + rows.weight[row]
            for j in range(size):
                values[j] = rows.regressors[row, j] if j < size - 1 else rows.target[row]
                if before == 0:  # measured from the first row, so that an offset costs no digits
                    moment[WEIGHT, j] = values[j]
                moment[LOW, j] = min(moment[LOW, j], values[j])
                moment[HIGH, j] = max(moment[HIGH, j], values[j])
                step[j] = values[j] - moment[WEIGHT, j] - moment[MEAN, j]
                moment[MEAN, j] += step[j] * (rows.weight[row] / weight)
            for i in range(size):
                factor = step[i] * rows.weight[row] * (before / weight)
                for j in range(size):
                    moment[i, j] += factor * step[j]
        for j in range(size):
            moment[MEAN, j] += moment[WEIGHT, j]
            moment[WEIGHT, j] = weight
