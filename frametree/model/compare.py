"""Two trees are equal if their splits are identical and their values equal to rounding."""

import numpy as np

from frametree.compiled import Array
from frametree.model.leaves import Equations
from frametree.model.model import Model

_ROUNDING = 1e-9
_EXACT_COLUMNS = ("left", "rows", "missing_left", "missing_rows")


def same_tree(a: Model, b: Model) -> bool:
    if a.header != b.header or a.header.target.name != b.header.target.name:
        return False
    if not all(a.table[n].equals(b.table[n]) for n in _EXACT_COLUMNS):
        return False
    if not a.tests.drop("agreement").equals(b.tests.drop("agreement")):
        return False
    return all(_close(x, y) for x, y in zip(_numbers(a), _numbers(b), strict=True))


def _numbers(model: Model) -> list[Array]:
    numbers = [model.array("weight"), model.array("error")]
    if model.header.classes:
        return [*numbers, model.matrix("probabilities"), model.matrix("class_weights")]
    equations = model.leaves
    if not isinstance(equations, Equations):
        return [*numbers, model.array("value")]
    # Equations are compared by what they do over each node's range.
    swing = equations.slopes * (equations.high - equations.low)
    middle = equations.intercept + (
        equations.slopes * (equations.low / 2 + equations.high / 2)
    ).sum(axis=1)
    outputs = [equations.value, equations.output_low, equations.output_high, middle]
    return [*numbers, *equations.low.T, *equations.high.T, np.column_stack([*outputs, swing])]


def _close(a: Array, b: Array) -> bool:
    slack = _ROUNDING * np.ptp(a) + 1e-13 * np.abs(a).max()
    return bool((np.abs(a - b) <= slack).all())
