"""The metrics that `score` takes, for numbers and for classes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.tolerances import EPSILON
from frametree.targets.losses import absolute_error, poisson_deviance


class Metric(NamedTuple):
    """A function of the targets, the predictions and the weights. A class is its index.

    For survival and effects, the targets are the recorded rows.
    """

    measure: Callable[[Any, Array, Array], float]
    is_loss: bool
    takes_probabilities: bool = False  # in place of the predicted classes
    takes_rates: bool = False  # weighted by their exposures, in place of the counts


def _mean(values: Array, weight: Array) -> float:
    return float(np.average(values, weights=weight))


def _scaled_mean_square(values: Array, weight: Array) -> tuple[float, float]:
    """Return the mean square of values / scale, and the scale.

    The scale is a power of two that keeps the squares from overflowing.
    """
    values = np.where(weight > 0, values, 0)
    _, exponent = math.frexp(np.abs(values).max())
    scale = math.ldexp(0.5, exponent)
    return _mean(np.square(values / scale), weight), scale


def _is_constant(target: Array, weight: Array) -> bool:
    return bool(np.ptp(target[weight > 0]) == 0)


def _rmse(target: Array, predicted: Array, weight: Array) -> float:
    mean_square, scale = _scaled_mean_square(target - predicted, weight)
    return math.sqrt(mean_square) * scale


def _mae(target: Array, predicted: Array, weight: Array) -> float:
    return _mean(absolute_error(target, predicted), weight)


def _r2(target: Array, predicted: Array, weight: Array) -> float:
    error, error_scale = _scaled_mean_square(target - predicted, weight)
    if _is_constant(target, weight):
        return float(error == 0)
    variance, variance_scale = _scaled_mean_square(target - _mean(target, weight), weight)
    scale_ratio = error_scale / variance_scale
    return 1 - error / variance * scale_ratio * scale_ratio


def _mean_deviance(target: Array, predicted: Array, weight: Array) -> float:
    if target.min() < 0 or predicted.min() < 0:
        raise FrametreeError("The Poisson deviance needs targets and predictions of 0 or more.")
    return _mean(poisson_deviance(target, predicted), weight)


def _deviance_explained(target: Array, predicted: Array, weight: Array) -> float:
    deviance = _mean_deviance(target, predicted, weight)
    if _is_constant(target, weight):
        return float(deviance == 0)
    overall_rate = np.full(len(target), _mean(target, weight))
    return 1 - deviance / _mean_deviance(target, overall_rate, weight)


def _accuracy(target: Array, predicted: Array, weight: Array) -> float:
    return _mean(target == predicted, weight)


def _true_class_probability(target: Array, probabilities: Array) -> Array:
    return np.asarray(probabilities[np.arange(len(target)), target.astype(np.intp)])


def _log_loss(target: Array, probabilities: Array, weight: Array) -> float:
    likelihood = np.maximum(_true_class_probability(target, probabilities), EPSILON)
    return _mean(-np.log(likelihood), weight)


def _brier(target: Array, probabilities: Array, weight: Array) -> float:
    """Return the Brier score. For two classes it is halved, to one probability's squared error."""
    squares = np.square(probabilities).sum(axis=1)
    score = _mean(1 - 2 * _true_class_probability(target, probabilities) + squares, weight)
    return score / 2 if probabilities.shape[1] == 2 else score


def area_under_curve(score: Array, positive_weight: Array, negative_weight: Array) -> float:
    """Return the ROC AUC: how often a positive outranks a negative, with ties counting half."""
    _, rank = np.unique(score, return_inverse=True)
    positives = np.bincount(rank, positive_weight)
    negatives = np.bincount(rank, negative_weight)
    outranked = negatives.cumsum() - negatives / 2
    return float(positives @ outranked / positives.sum() / negatives.sum())


def _auc(target: Array, probabilities: Array, weight: Array) -> float:
    """Return the AUC. For more than two classes it is the macro average of one against the rest."""
    present = np.unique(target[weight > 0]).astype(int)
    if len(present) < 2:
        raise FrametreeError("auc needs rows of two classes or more.")
    areas = [
        area_under_curve(probabilities[:, k], weight * (target == k), weight * (target != k))
        for k in present
    ]
    return areas[-1] if probabilities.shape[1] == 2 else float(np.mean(areas))


# The first of each is what `score` gives by default, but for a tree with an exposure.
REGRESSION_METRICS = {
    "r2": Metric(_r2, is_loss=False),
    "rmse": Metric(_rmse, is_loss=True),
    "mae": Metric(_mae, is_loss=True),
    "deviance": Metric(_mean_deviance, is_loss=True),
    "d2": Metric(_deviance_explained, is_loss=False, takes_rates=True),
}
CLASSIFICATION_METRICS = {
    "accuracy": Metric(_accuracy, is_loss=False),
    "auc": Metric(_auc, is_loss=False, takes_probabilities=True),
    "log_loss": Metric(_log_loss, is_loss=True, takes_probabilities=True),
    "brier": Metric(_brier, is_loss=True, takes_probabilities=True),
}
