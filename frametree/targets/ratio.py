"""Division that gives NaN, and no warning, for an empty node."""

import numpy as np

from frametree.runtime.compiled import Array


def ratio(numerator: Array, denominator: Array) -> Array:
    """Divide, and give NaN where the denominator is 0."""
    return np.asarray(numerator / np.where(denominator == 0, np.nan, denominator))
