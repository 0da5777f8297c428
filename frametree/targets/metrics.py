"""Each row's loss for the criteria of regression, and the metrics that `score` takes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.tolerances import EPSILON


def _deviance(target: Array, mean: Array) -> Array:
    mean = np.maximum(mean, 1e-300)
    logs = np.log(np.maximum(target, 1e-300)) - np.log(mean)
    return np.asarray(2 * (target * logs - target + mean))


LOSSES: dict[str, Callable[[Array, Array], Array]] = {
    "squared_error": lambda target, predicted: np.square(target - predicted),
    "absolute_error": lambda target, predicted: np.abs(target - predicted),
    "poisson": _deviance,
}


class Metric(NamedTuple):
    """A function of the targets, the predictions and the weights. Classes are their places."""

    measure: Callable[[Array, Array, Array], float]
    is_loss: bool
    takes_shares: bool = False  # a row of probabilities for each row, in place of the predictions
    takes_rates: bool = False  # weighted by their exposures, in place of the counts


def _mean(values: Array, weight: Array) -> float:
    return float(np.average(values, weights=weight))


def _mean_square(values: Array, weight: Array) -> tuple[float, float]:
    """That of values / unit, and the unit: a power of two that keeps the squares in range."""
    values = np.where(weight > 0, values, 0)
    unit = math.ldexp(0.5, math.frexp(np.abs(values).max())[1])
    return _mean(np.square(values / unit), weight), unit


def _rmse(target: Array, predicted: Array, weight: Array) -> float:
    residual, unit = _mean_square(target - predicted, weight)
    return math.sqrt(residual) * unit


def _r2(target: Array, predicted: Array, weight: Array) -> float:
    residual, residual_unit = _mean_square(target - predicted, weight)
    if np.ptp(target[weight > 0]) == 0:
        return float(residual == 0)
    variance, unit = _mean_square(target - _mean(target, weight), weight)
    ratio = residual_unit / unit
    return 1 - residual / variance * ratio * ratio


def _mean_deviance(target: Array, predicted: Array, weight: Array) -> float:
    if target.min() < 0 or predicted.min() < 0:
        raise FrametreeError("The Poisson deviance needs targets and predictions of 0 or more.")
    return _mean(_deviance(target, predicted), weight)


def _deviance_explained(target: Array, predicted: Array, weight: Array) -> float:
    left = _mean_deviance(target, predicted, weight)
    if np.ptp(target[weight > 0]) == 0:
        return float(left == 0)
    return 1 - left / _mean_deviance(target, np.full(len(target), _mean(target, weight)), weight)


def _share_of_truth(target: Array, shares: Array) -> Array:
    return np.asarray(shares[np.arange(len(target)), target.astype(np.intp)])


def _log_loss(target: Array, shares: Array, weight: Array) -> float:
    return _mean(-np.log(np.maximum(_share_of_truth(target, shares), EPSILON)), weight)


def _brier(target: Array, shares: Array, weight: Array) -> float:
    """Halved for two classes, so that it is the squared error of one probability."""
    total = _mean(1 - 2 * _share_of_truth(target, shares) + np.square(shares).sum(axis=1), weight)
    return total / 2 if shares.shape[1] == 2 else total


def area_under_curve(score: Array, events: Array, others: Array) -> float:
    """The chance that an event outranks another row, with ties counting half."""
    rank = np.unique(score, return_inverse=True)[1]
    events, others = np.bincount(rank, events), np.bincount(rank, others)
    return float(events @ (others.cumsum() - others / 2) / events.sum() / others.sum())


def _auc(target: Array, shares: Array, weight: Array) -> float:
    """For more than two classes, the mean over those present of each against the rest."""
    present = np.unique(target[weight > 0]).astype(int)
    if len(present) < 2:
        raise FrametreeError("auc needs rows of two classes or more.")
    areas = [
        area_under_curve(shares[:, k], weight * (target == k), weight * (target != k))
        for k in present
    ]
    return areas[-1] if shares.shape[1] == 2 else float(np.mean(areas))


# The first of each is what `score` gives by default, but for a tree with an exposure.
FOR_NUMBERS = {
    "r2": Metric(_r2, is_loss=False),
    "rmse": Metric(_rmse, is_loss=True),
    "mae": Metric(lambda y, found, w: _mean(np.abs(y - found), w), is_loss=True),
    "deviance": Metric(_mean_deviance, is_loss=True),
    "d2": Metric(_deviance_explained, is_loss=False, takes_rates=True),
}
FOR_CLASSES = {
    "accuracy": Metric(lambda y, found, w: _mean(y == found, w), is_loss=False),
    "auc": Metric(_auc, is_loss=False, takes_shares=True),
    "log_loss": Metric(_log_loss, is_loss=True, takes_shares=True),
    "brier": Metric(_brier, is_loss=True, takes_shares=True),
}
