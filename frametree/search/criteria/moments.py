"""The moments from which a node's equation is solved. model/leaves/ridge.py gives their layout."""

import numpy as np

from frametree.model.leaves.ridge import HIGH, LOW, MEAN, WEIGHT
from frametree.model.shape import Shape
from frametree.runtime.compiled import Array, kernel_taking
from frametree.search.criteria.base import Rows


def of_leaves(rows: Rows, nodes: Array) -> Array:
    size = rows.regressors.shape[1] + 1
    moments = np.zeros((len(nodes), size + 4, size))
    moments[:, LOW], moments[:, HIGH] = np.inf, -np.inf
    _measure_leaves(rows, nodes, moments, np.empty((3, size)))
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


@kernel_taking(lambda rows, nodes, moments, _: len(rows.at) * moments[0].size)
def _measure_leaves(rows: Rows, nodes: Array, moments: Array, work: Array) -> None:
    size = moments.shape[2]
    values, step, origin = work[0], work[1], work[2]
    for index in range(len(nodes)):
        node, moment = nodes[index], moments[index]
        weight = 0.0
        for position in range(node["start"], node["start"] if node["n_tests"] else node["stop"]):
            row = rows.at[position]
            before, weight = weight, weight + rows.weight[row]
            for j in range(size):
                values[j] = rows.regressors[row, j] if j < size - 1 else rows.target[row]
                if before == 0:  # measured from the first row, so that an offset costs no digits
                    origin[j] = values[j]
                moment[LOW, j] = min(moment[LOW, j], values[j])
                moment[HIGH, j] = max(moment[HIGH, j], values[j])
                step[j] = values[j] - origin[j] - moment[MEAN, j]
                moment[MEAN, j] += step[j] * (rows.weight[row] / weight)
            for i in range(size):
                factor = step[i] * rows.weight[row] * (before / weight)
                for j in range(size):
                    moment[i, j] += factor * step[j]
        for j in range(size):
            moment[MEAN, j] += origin[j] if weight else 0.0
            moment[WEIGHT, j] = weight
