"""Held-out loss along a pruning path, and what the curves of several folds say together."""

import functools
from typing import NamedTuple

import numpy as np

from frametree.model.grown import Grown
from frametree.model.leaves.losses import LOSS, SQUARES, WITH_ROOT
from frametree.runtime.compiled import Array
from frametree.runtime.tolerances import RESULT_FLOOR, RESULT_TIE

# A smaller tree may lose this share of the least loss, or of its gain over one leaf if less.
TOLERANCE = 0.015


class Curve(NamedTuple):
    """One fold's held-out sums as alpha rises, with alpha on the scale of the whole table."""

    alpha: Array
    sums: Array  # by strength, step and kind of sum
    unit: float
    is_exact: bool  # few leaves left no error
    fold: int
    tree: tuple[Grown, Array] | None  # and each node's alpha, if its residuals will be wanted

    def steps_at(self, alpha: Array) -> Array:
        return np.searchsorted(self.alpha, alpha, side="right")

    def losses_at(self, alpha: Array, unit: float) -> Array:
        """By strength and alpha."""
        losses: Array = self.sums[:, :, LOSS].take(self.steps_at(alpha), axis=1)
        losses *= self.unit / unit
        return losses

    def sums_at(self, alpha: Array, unit: float, strength: int) -> Array:
        """By kind of sum and alpha."""
        ratio = self.unit / unit
        sums = self.sums[strength].take(self.steps_at(alpha), axis=0).T
        return np.asarray(sums * np.array([[ratio], [ratio], [ratio * ratio], [ratio * ratio]]))


def relative_error(curves: list[Curve]) -> float:
    """The standard error of the best subtree's skill, as a share of that skill."""
    alpha, unit = alphas_of(curves), curves[0].unit
    losses = summed_losses(curves, alpha)
    strength, best = np.unravel_index(losses.argmin(), losses.shape)
    both = np.array([alpha[best], np.inf])
    own, root = np.sum([curve.sums_at(both, unit, int(strength)) for curve in curves], axis=0).T
    if own[LOSS] >= root[LOSS]:
        return np.inf
    ratio = own[LOSS] / root[LOSS]
    variance = own[SQUARES] - 2 * ratio * own[WITH_ROOT] + ratio**2 * root[SQUARES]
    return float(np.sqrt(max(variance, 0)) / (root[LOSS] - own[LOSS]))


def allowed_slack(least: float, at_root: float) -> float:
    return TOLERANCE * max(min(least, at_root - least), 0)


def root_loss(curves: list[Curve]) -> float:
    return float(sum(curve.sums[0, -1, LOSS] * curve.unit for curve in curves))


def alphas_of(curves: list[Curve]) -> Array:
    """One just past each step."""
    return np.concatenate([[0.0], *(curve.alpha * (1 + RESULT_TIE) for curve in curves)])


def least_loss(curves: list[Curve]) -> float:
    return float(summed_losses(curves, alphas_of(curves)).min() * curves[0].unit)


def summed_losses(curves: list[Curve], alpha: Array) -> Array:
    """By strength and alpha, in the first curve's unit."""
    return functools.reduce(np.add, (curve.losses_at(alpha, curves[0].unit) for curve in curves))


def first_least(losses: Array) -> int:
    slack = RESULT_TIE * abs(losses.min()) + RESULT_FLOOR * losses.max()
    return int(np.argmax(losses <= losses.min() + slack))
