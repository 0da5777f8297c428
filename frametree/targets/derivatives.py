"""The gradient of a smooth function of a few totals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frametree.runtime.compiled import Array

_STEP = 1e-30


def gradient(function: Callable[[Array], Any], totals: Array) -> Array:
    """Differentiate by the complex step (Squire and Trapp, 1998), which loses no digits.

    The function must be plain arithmetic, so that it takes complex numbers too.
    """
    slopes = np.empty(totals.shape)
    for index in np.ndindex(totals.shape):
        step = _STEP * (abs(totals[index]) or 1)
        moved = totals.astype(np.complex128)
        moved[index] += step * 1j
        slopes[index] = np.imag(function(moved)) / step
    return slopes
