"""Each row's loss, for the criteria of regression."""

from collections.abc import Callable

import numpy as np

from frametree.compiled import Array


def _deviance(target: Array, mean: Array) -> Array:
    mean = np.maximum(mean, 1e-300)
    logs = np.log(np.where(target > 0, target, mean)) - np.log(mean)
    return np.asarray(2 * (target * logs - target + mean))


LOSSES: dict[str, Callable[[Array, Array], Array]] = {
    "squared_error": lambda target, predicted: np.square(target - predicted),
    "absolute_error": lambda target, predicted: np.abs(target - predicted),
    "poisson": _deviance,
}
