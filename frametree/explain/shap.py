"""Compute exact path-dependent TreeSHAP values (Lundberg et al., 2020).

An absent column follows the training weights. The values are found by quadrature, and not by that
paper's recursion.
"""

import numpy as np
import polars as pl

from frametree.model.model import Model
from frametree.model.walk import Router, goes_left
from frametree.runtime.compiled import Array, kernel_taking
from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import Workers

_STEPS_PER_CALL = 20_000_000
_MOST_ROWS_PER_CALL = 20_000
_EMPTY_SHARE = 1e-150  # stands for a node with no rows, whose share is divided by


class Shap:
    """Gives a frame's SHAP values: a column for each feature, and the baseline."""

    def __init__(self, model: Model, label: object) -> None:
        if "baseline" in model.header.features:
            raise FrametreeError("shap adds a column 'baseline', which is a feature. Rename it.")
        self._model = model
        self._value = model.leaves.explained_by_shap(label)
        shape = model.shape
        weight = model.array("weight")
        weight = np.maximum(weight, _EMPTY_SHARE * weight[0])
        # A calendar part is present or absent with its column.
        self._sources = [column.source for column in model.split_inputs]
        places = [self._sources.index(feature.source) for feature in model.encoder.columns]
        self._column = np.array([*places, 0])[model.encoder.router.steps["column"]]
        self._previous = _previous_on_column(self._column.tolist(), shape.parent.tolist())
        # By node: the share of weight that the splits on its parent's column let through to it.
        self._cover = np.append(weight / weight[shape.parent], 1.0)
        for level in shape.by_depth()[1:]:
            self._cover[level] *= self._cover[self._previous[level]]
        # Shapley's weights are integrals of polynomials, which Gauss's rule gives exactly.
        degree = min(int(shape.depth.max()), len(self._sources))
        points, weights = np.polynomial.legendre.leggauss(degree // 2 + 1)
        self._quadrature = np.array([(points + 1) / 2, weights / 2])
        self._baseline = (self._value * weight / weight[0])[shape.is_leaf].sum()

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame:
        model, encoder = self._model, self._model.encoder
        values = np.zeros((frame.height, len(self._sources)))
        n_points = self._quadrature.shape[1]
        step = min(max(_STEPS_PER_CALL // (len(self._value) * n_points), 1), _MOST_ROWS_PER_CALL)

        def explain(start: int) -> None:
            work = np.empty((3, len(self._cover), n_points))
            _shap(
                encoder.router, encoder.keys(frame.slice(start, step)), model.shape.parent,
                self._column, self._previous, self._cover, self._value, self._quadrature, work,
                np.ones(len(self._cover), bool), values[start : start + step],
            )  # fmt: skip

        with Workers() as workers:
            workers.map(explain, range(0, frame.height, step))
        used = dict(zip(self._sources, values.T, strict=True))
        columns = {name: used.get(name, np.zeros(frame.height)) for name in model.header.features}
        return pl.DataFrame(columns | {"baseline": np.full(frame.height, self._baseline)})


def _previous_on_column(column: list[int], parent: list[int]) -> Array:
    """Return for each node the nearest ancestor whose parent split on the same column; or -1."""
    previous = [-1] * len(parent)
    for node in range(1, len(parent)):
        above = parent[node]
        while above and column[parent[above]] != column[parent[node]]:
            above = parent[above]
        previous[node] = above or -1
    return np.array(previous)


@kernel_taking(lambda router, keys, *_: 20 * keys.shape[1] * len(router.steps))
def _shap(
    router: Router,
    keys: Array,
    parent: Array,
    column: Array,
    previous: Array,
    cover: Array,
    value: Array,
    quadrature: Array,
    work: Array,
    follows: Array,
    values: Array,
) -> None:
    """Add each row's SHAP values to `values`, integrating over t at the quadrature's points.

    A column is present with probability t, and then scales a path by `follows`, else by `cover`.
    `reach` is the product of those factors down to a node, and `slope` a factor's log-derivative.
    """
    factor, slope, reach = work[0], work[1], work[2]
    n_nodes, n_points = len(parent), quadrature.shape[1]
    for row in range(keys.shape[1]):
        for q in range(n_points):
            factor[-1, q], slope[-1, q], reach[0, q] = 1, 0, 1
        for node in range(1, n_nodes):
            above, earlier = parent[node], previous[node]
            is_taken = goes_left(router, above, keys, row) == (node == above + 1)
            follows[node] = follows[earlier] and is_taken
            for q in range(n_points):
                factor[node, q] = cover[node] + quadrature[0, q] * (follows[node] - cover[node])
                slope[node, q] = (follows[node] - cover[node]) / factor[node, q]
                reach[node, q] = reach[above, q] * factor[node, q] / factor[earlier, q]
        # On the way up, `reach` becomes the sum of reach * value over the leaves below.
        for node in range(n_nodes):
            is_leaf = router.steps[node]["right"] < 0
            for q in range(n_points):
                reach[node, q] *= value[node] - value[0] if is_leaf else 0.0
        for node in range(n_nodes - 1, 0, -1):
            share = 0.0
            for q in range(n_points):
                share += (
                    quadrature[1, q] * reach[node, q] * (slope[node, q] - slope[previous[node], q])
                )
                reach[parent[node], q] += reach[node, q]
            values[row, column[parent[node]]] += share
