"""Two trees are equal if their splits are identical and their values equal to rounding."""

import numpy as np

from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.tolerances import RESULT_FLOOR, RESULT_TIE

_EXACT_COLUMNS = ("left", "rows", "missing_left", "missing_rows")


def same_tree(a: Model, b: Model) -> bool:
    if a.header != b.header or a.header.target.name != b.header.target.name:
        return False
    if not all(a.table[name].equals(b.table[name]) for name in _EXACT_COLUMNS):
        return False
    if not a.tests.drop("agreement").equals(b.tests.drop("agreement")):
        return False
    return all(_close(x, y) for x, y in zip(_numbers(a), _numbers(b), strict=True))


def _numbers(model: Model) -> list[Array]:
    """Return the arrays that need agree only to rounding."""
    return [model.array("weight"), model.array("error"), *model.leaves.compared()]


def _close(a: Array, b: Array) -> bool:
    """Tell whether two arrays agree, within a share of the first one's range and size."""
    slack = RESULT_TIE * np.ptp(a) + RESULT_FLOOR * np.abs(a).max()
    return bool((np.abs(a - b) <= slack).all())
