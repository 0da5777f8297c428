"""The metrics that `score` takes, for numbers and for classes."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.tolerances import EPSILON
from frametree.targets.losses import absolute_error, poisson_deviance
from frametree.targets.ranking import Ranked, Ranking


class Metric(NamedTuple):
    """A function of the targets, the predictions and the weights. A class is its index.

    For survival and effects, the targets are the recorded rows.
    """

    measure: Callable[[Any, Array, Array], float]
    is_loss: bool
    takes_probabilities: bool = False  # in place of the predicted classes
    takes_rates: bool = False  # weighted by their exposures, in place of the counts
    # A metric of classes is the mean of one of these.
    of_rows: Callable[[Array, Array], Array] | None = None
    of_ranking: Callable[[Ranking], Ranked] | None = None


class Linearised(NamedTuple):
    """A metric's value, with its derivative by each row's weight: the influence function."""

    value: float
    influence: Array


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


def _is_right(target: Array, predicted: Array) -> Array:
    return np.asarray(target == predicted, np.float64)


def _true_class_probability(target: Array, probabilities: Array) -> Array:
    return np.asarray(probabilities[np.arange(len(target)), target.astype(np.intp)])


def _log_losses(target: Array, probabilities: Array) -> Array:
    return np.asarray(-np.log(np.maximum(_true_class_probability(target, probabilities), EPSILON)))


def _brier_scores(target: Array, probabilities: Array) -> Array:
    """Return each row's Brier score. For two classes it is halved, to one probability's error."""
    squares = np.einsum("ij,ij->i", probabilities, probabilities)
    scores = 1 - 2 * _true_class_probability(target, probabilities) + squares
    return np.asarray(scores / 2 if probabilities.shape[1] == 2 else scores)


def _mean_over_rows(
    of_rows: Callable[[Array, Array], Array], target: Array, predicted: Array, weight: Array
) -> float:
    return _mean(of_rows(target, predicted), weight)


def rankings_of(
    target: Array, probabilities: Array, weight: Array
) -> Iterator[tuple[int, Ranking]]:
    """Rank the last of two classes against the first, or each of more against the rest."""
    present = np.flatnonzero(np.bincount(target.astype(np.intp), weight)).tolist()
    if len(present) < 2:
        raise FrametreeError("auc, ks and average_precision need rows of two classes or more.")
    for k in present[-1:] if probabilities.shape[1] == 2 else present:
        yield k, Ranking(probabilities[:, k], weight * (target == k), weight * (target != k))


def _mean_over_rankings(
    of_ranking: Callable[[Ranking], Ranked], target: Array, probabilities: Array, weight: Array
) -> float:
    rankings = rankings_of(target, probabilities, weight)
    return float(np.mean([of_ranking(ranking).value for _, ranking in rankings]))


def _of_rows(
    of_rows: Callable[[Array, Array], Array], is_loss: bool, takes_probabilities: bool
) -> Metric:
    return Metric(partial(_mean_over_rows, of_rows), is_loss, takes_probabilities, of_rows=of_rows)


def _of_ranking(of_ranking: Callable[[Ranking], Ranked]) -> Metric:
    measure = partial(_mean_over_rankings, of_ranking)
    return Metric(measure, is_loss=False, takes_probabilities=True, of_ranking=of_ranking)


# The first of each is what `score` gives by default, but for a tree with an exposure.
REGRESSION_METRICS = {
    "r2": Metric(_r2, is_loss=False),
    "rmse": Metric(_rmse, is_loss=True),
    "mae": Metric(_mae, is_loss=True),
    "deviance": Metric(_mean_deviance, is_loss=True),
    "d2": Metric(_deviance_explained, is_loss=False, takes_rates=True),
}
CLASSIFICATION_METRICS = {
    "accuracy": _of_rows(_is_right, is_loss=False, takes_probabilities=False),
    "auc": _of_ranking(Ranking.area_under_curve),
    "ks": _of_ranking(Ranking.kolmogorov_smirnov),
    "average_precision": _of_ranking(Ranking.average_precision),
    "log_loss": _of_rows(_log_losses, is_loss=True, takes_probabilities=True),
    "brier": _of_rows(_brier_scores, is_loss=True, takes_probabilities=True),
}
