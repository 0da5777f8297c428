"""How a sum of terms, the score, becomes a mean."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from frametree.runtime.compiled import Array
from frametree.targets.metrics import LOSSES


class Link(NamedTuple):
    mean: Callable[[Array], Array]
    score: Callable[[float], float]  # the inverse, kept finite
    variance: Callable[[Array], Array]  # of a row with this mean, up to a factor
    deviance: Callable[[Array, Array], Array]  # from the response and the score


def _logistic(score: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-score)))


def _log(mean: float) -> float:
    return math.log(max(mean, 1e-100))


def _log_loss(response: Array, score: Array) -> Array:
    return np.asarray(2 * (np.log1p(np.exp(score)) - response * score))


IDENTITY = Link(np.asarray, float, np.ones_like, LOSSES["squared_error"])
LOG = Link(np.exp, _log, np.asarray, lambda rate, score: LOSSES["poisson"](rate, np.exp(score)))
LOGIT = Link(_logistic, lambda p: _log(p) - _log(1 - p), lambda p: p * (1 - p), _log_loss)
