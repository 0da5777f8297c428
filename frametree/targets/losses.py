"""Losses: by row for the criteria of regression, and with derivatives for fitting equations."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from frametree.runtime.compiled import Array


def squared_error(target: Array, predicted: Array) -> Array:
    return np.asarray(np.square(target - predicted))


def absolute_error(target: Array, predicted: Array) -> Array:
    return np.asarray(np.abs(target - predicted))


def poisson_deviance(target: Array, mean: Array) -> Array:
    mean = np.maximum(mean, 1e-300)
    log_ratio = np.log(np.maximum(target, 1e-300)) - np.log(mean)
    return np.asarray(2 * (target * log_ratio - target + mean))


CRITERION_LOSSES: dict[str, Callable[[Array, Array], Array]] = {
    "squared_error": squared_error,
    "absolute_error": absolute_error,
    "poisson": poisson_deviance,
}


class Loss(ABC):
    """The loss of a generalised linear model with its canonical link (Nelder and Wedderburn, 1972).

    Scorecards and propensity models minimise it. It is not the split criterion, whose total at a
    node is called its *error*, nor the *validation loss* by which a tree is pruned.

    A *raw prediction* is an equation's value, which the inverse link turns into a mean. The
    gradient and the Hessian are those of half the deviance, with respect to the raw prediction.
    """

    has_identity_link: ClassVar = False  # then the loss is quadratic, and one Newton step solves it

    @abstractmethod
    def link(self, mean: float) -> float:
        """Return the raw prediction that gives this mean, kept finite."""

    @abstractmethod
    def inverse_link(self, raw_prediction: Array) -> Array:
        """Return the mean for each raw prediction."""

    @abstractmethod
    def deviance(self, response: Array, raw_prediction: Array) -> Array:
        """Return each row's deviance."""

    def gradient_hessian(self, response: Array, raw_prediction: Array) -> tuple[Array, Array]:
        """Return each row's gradient and Hessian, which a canonical link makes simple."""
        mean = self.inverse_link(raw_prediction)
        return mean - response, self._variance(mean)

    @abstractmethod
    def _variance(self, mean: Array) -> Array:
        """Return the variance of a row with each mean, up to the dispersion."""


class SquaredError(Loss):
    """The Gaussian deviance, with the identity link."""

    has_identity_link: ClassVar = True

    def link(self, mean: float) -> float:
        return float(mean)

    def inverse_link(self, raw_prediction: Array) -> Array:
        return raw_prediction

    def deviance(self, response: Array, raw_prediction: Array) -> Array:
        return squared_error(response, raw_prediction)

    def _variance(self, mean: Array) -> Array:
        return np.ones_like(mean)


class PoissonLoss(Loss):
    """The Poisson deviance, with the log link."""

    def link(self, mean: float) -> float:
        return _finite_log(mean)

    def inverse_link(self, raw_prediction: Array) -> Array:
        return np.asarray(np.exp(raw_prediction))

    def deviance(self, response: Array, raw_prediction: Array) -> Array:
        return poisson_deviance(response, np.exp(raw_prediction))

    def _variance(self, mean: Array) -> Array:
        return mean


class BinomialLoss(Loss):
    """The binomial deviance, which is twice the log loss, with the logit link."""

    def link(self, mean: float) -> float:
        return _finite_log(mean) - _finite_log(1 - mean)

    def inverse_link(self, raw_prediction: Array) -> Array:
        with np.errstate(over="ignore"):  # the probability is then 0
            return np.asarray(1 / (1 + np.exp(-raw_prediction)))

    def deviance(self, response: Array, raw_prediction: Array) -> Array:
        return np.asarray(2 * (np.log1p(np.exp(raw_prediction)) - response * raw_prediction))

    def _variance(self, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))


def _finite_log(value: float) -> float:
    return math.log(max(value, 1e-100))
