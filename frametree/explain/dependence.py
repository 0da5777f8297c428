"""A tree's prediction as a function of a few columns, with the others averaged out."""

import numpy as np
import polars as pl

from frametree.model.model import Model
from frametree.model.predict import leaf_ids, regressors_of
from frametree.model.walk import ORDERED
from frametree.runtime.compiled import Array


def averaged_over_the_rest(model: Model, grid: pl.DataFrame, rows: pl.DataFrame) -> Array:
    """The leaves' outputs, a value or the classes' probabilities, at each row of the grid.

    A split on another column sends both ways, by its training weights. In an equation, another
    column takes its mean over those of `rows` that reach the leaf.
    """
    others = [column.name for column in model.inputs() if column.name not in grid.columns]
    frame = grid.with_columns(pl.lit(None).alias(name) for name in others)
    keys, regressors = model.encoder.keys(frame), regressors_of(model, frame)
    unknown = [j for j, column in model.regressors().items() if column.name in others]
    seen, seen_leaf = regressors_of(model, rows)[:, unknown], leaf_ids(model, rows)
    leaves, weight, router = model.leaves, model.array("weight"), model.encoder.router
    total = np.zeros((grid.height, max(len(model.kind.labels), 1)))
    waiting = [(0, np.arange(grid.height), 1.0)]
    while waiting:
        node, at, share = waiting.pop()
        children = node + 1, int(model.shape.right[node])
        if model.shape.is_leaf[node]:
            means = np.ma.masked_invalid(seen[seen_leaf == node]).mean(axis=0)
            regressors[at[:, None], unknown] = np.ma.filled(means, np.nan)
            total[at] += share * leaves.outputs(np.full(len(at), node), regressors, at)
        elif model.splits[node].tests[0].column.source in others:
            waiting += [
                (child, at, share * weight[child] / (weight[node] or 1)) for child in children
            ]
        else:
            left = _goes_left(
                router.tests[router.steps["first_test"][node]], router.levels, keys, at
            )
            sides = zip(children, (at[left], at[~left]), strict=True)
            waiting += [(child, part, share) for child, part in sides if len(part)]
    return total


def _goes_left(test: np.void, levels: Array, keys: Array, at: Array) -> Array:
    own, first, count = keys[test["column"], at], test["first_level"], test["n_levels"]
    passes = own <= test["cut"] if count == ORDERED else np.isin(own, levels[first : first + count])
    return np.asarray(passes == test["passes_left"])
