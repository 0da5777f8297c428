"""Held-out loss along a pruning path, and what the curves of several folds say together."""

import functools
from typing import NamedTuple

import numpy as np

from frametree.model.grown import Grown
from frametree.model.leaves.losses import CROSS, LOSS, SQUARES, WITH_ROOT
from frametree.runtime.compiled import Array
from frametree.runtime.tolerances import RESULT_FLOOR, RESULT_TIE

# A smaller tree may lose this share of the least loss, or of its gain over one leaf if less.
_TOLERANCE = 0.015


class LossSums(NamedTuple):
    """Sums over held-out rows of weight w, loss l, and loss at the root r. Each is by alpha."""

    loss: Array  # w·l
    cross: Array  # w²·l
    squares: Array  # w²·l²
    with_root: Array  # w²·l·r


class FoldTree(NamedTuple):
    """A fold's unpruned tree, kept to be scored once its size is chosen."""

    grown: Grown
    node_alpha: Array  # the least alpha at which each node is not split


class LossCurve(NamedTuple):
    """One fold's held-out loss as alpha rises, and the fold's tree is pruned split by split."""

    fold: int
    alpha: Array  # at which each split is undone, on the scale of the whole table
    sums: Array  # by strength of shrinkage, by how many splits are undone, and by field of LossSums
    root_sums: Array  # as `sums`, for the root alone, which `first_split` keeps off the path
    scale: float  # that each loss was divided by, so that its square stays in range
    fits_exactly: bool  # whether a few leaves left no training error
    tree: FoldTree | None

    def at_root(self) -> "LossCurve":
        return self._replace(alpha=np.empty(0), sums=self.root_sums)

    def steps_at(self, alpha: Array) -> Array:
        """Return how many splits are undone at each alpha."""
        return np.searchsorted(self.alpha, alpha, side="right")

    def losses_at(self, alpha: Array, scale: float) -> Array:
        """Return the loss over `scale`, by strength and alpha."""
        losses: Array = self.sums[:, :, LOSS].take(self.steps_at(alpha), axis=1)
        losses *= self.scale / scale
        return losses

    def sums_at(self, alpha: Array, scale: float, strength: int) -> LossSums:
        """Return the sums at one strength, with each loss over `scale`."""
        ratio = self.scale / scale
        sums = self.sums[strength].take(self.steps_at(alpha), axis=0)
        return LossSums(
            loss=sums[:, LOSS] * ratio,
            cross=sums[:, CROSS] * ratio,
            squares=sums[:, SQUARES] * (ratio * ratio),
            with_root=sums[:, WITH_ROOT] * (ratio * ratio),
        )


def summed_losses(curves: list[LossCurve], alpha: Array) -> Array:
    """Return the folds' total loss by strength and alpha, over the first curve's scale."""
    scale = curves[0].scale
    return functools.reduce(np.add, (curve.losses_at(alpha, scale) for curve in curves))


def summed_sums(curves: list[LossCurve], alpha: Array, strength: int) -> LossSums:
    """Return the folds' total sums at one strength, over the first curve's scale."""
    scale = curves[0].scale
    return LossSums(*np.sum([curve.sums_at(alpha, scale, strength) for curve in curves], axis=0))


def candidate_alphas(curves: list[LossCurve]) -> Array:
    """Return 0, and an alpha just past each step of each curve."""
    return np.concatenate([[0.0], *(curve.alpha * (1 + RESULT_TIE) for curve in curves)])


def least_loss(curves: list[LossCurve]) -> float:
    """Return the folds' total loss at the best strength and alpha."""
    return float(summed_losses(curves, candidate_alphas(curves)).min() * curves[0].scale)


def root_loss(curves: list[LossCurve]) -> float:
    """Return the folds' total loss with every split undone."""
    return float(sum(curve.sums[0, -1, LOSS] * curve.scale for curve in curves))


def relative_error_of_skill(curves: list[LossCurve]) -> float:
    """Return the standard error of the best subtree's skill, as a share of that skill.

    Skill is 1 less the ratio of its loss to the root's. A ratio's error is by the delta method.
    """
    alpha = candidate_alphas(curves)
    losses = summed_losses(curves, alpha)
    strength, best = np.unravel_index(losses.argmin(), losses.shape)
    sums = summed_sums(curves, np.array([alpha[best], np.inf]), int(strength))
    loss, loss_at_root = sums.loss
    if loss >= loss_at_root:
        return np.inf
    ratio = loss / loss_at_root
    squares, squares_at_root = sums.squares
    variance = squares - 2 * ratio * sums.with_root[0] + ratio**2 * squares_at_root
    return float(np.sqrt(max(variance, 0)) / (loss_at_root - loss))


def allowed_slack(least: float, at_root: float) -> float:
    """Return how much loss a simpler tree may add to the least, and still be preferred."""
    return _TOLERANCE * max(min(least, at_root - least), 0)


def first_least(losses: Array) -> int:
    """Return the index of the first loss that is the least, within rounding."""
    rounding = RESULT_TIE * abs(losses.min()) + RESULT_FLOOR * losses.max()
    return int(np.argmax(losses <= losses.min() + rounding))
