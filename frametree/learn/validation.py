"""Score the chosen tree on held-out units: its skill, the error of that, and for two classes AUC.

Rows of one unit err together, so a standard error is taken over the units' sums, as a
cluster-robust one is.
"""

import functools
from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.tags import N_UNITS, Scheme
from frametree.model.intervals import count_residuals, quantiles_of
from frametree.model.leaves.estimates import Estimates
from frametree.model.validation import KIND_OF_SCHEME, Score
from frametree.model.walk import Router
from frametree.runtime.compiled import Array, kernel
from frametree.targets.figures.intervals import for_mean

# Probabilities are ranked in bins of their log-odds, so that the ranks add up over shards.
_RANKS = 2048
_WIDEST_LOG_ODDS = 12
# The folds' trees share most of their rows, so their errors are correlated (Bengio and Grandvalet,
# 2004). No unbiased estimate of that exists, and this factor on the variance is a rule of thumb.
_FOR_SHARED_TRAINING = 1.5


class FoldSums(NamedTuple):
    """Sums over one fold's rows, of weight w, with the tree's loss l and the constant's c."""

    by_unit: Array  # w, w·l and w·c, each by unit
    by_row: Array  # the sums of w², w²·l and w²·l²
    by_rank: Array  # of two classes, each one's weight by rank of the prediction; else empty
    residuals: Array  # their histogram, if the target has prediction intervals; else empty


class FoldModel(NamedTuple):
    """A fold's tree, pruned and shrunk as the chosen tree is."""

    leaves: Estimates
    router: Router
    constant: Array  # the outputs that the mean of its training rows gives
    scale: float  # that each loss is divided by, so that its square stays in range
    errors: Array | None  # by node, that scale the residuals, if those are wanted


def sum_fold(scheme: Scheme, model: FoldModel, block: Block) -> FoldSums:
    """Return the sums over a block of a fold's rows."""
    leaves = model.leaves
    skill_loss = leaves.target_type.skill_loss
    leaf = model.router.leaves(block.keys)
    if block.regressors.shape[1]:
        place = np.arange(len(block))
        outputs = leaves.outputs(leaf, block.regressors, place)
    else:  # which is quicker, since all the rows of a leaf have the same outputs
        place = leaf.astype(np.intp)
        outputs = leaves.averages()
    loss = skill_loss(outputs, place, block.target)
    constant_loss = skill_loss(model.constant[None], np.zeros_like(place), block.target)
    by_unit = np.zeros((3, N_UNITS))
    by_row = np.zeros(3)
    unit = block.tags[scheme.unit_tag]
    _add_rows(unit, block.weight, loss, constant_loss, 1 / model.scale, by_unit, by_row)
    by_rank = residuals = np.empty(0)
    if len(model.constant) == 2:
        by_rank = _weights_by_rank(outputs, place, block)
    if model.errors is not None:
        residuals = count_residuals(leaves, model.errors, leaf, block)
    return FoldSums(by_unit, by_row, by_rank, residuals)


@kernel
def _add_rows(
    unit: Array,
    weight: Array,
    loss: Array,
    constant_loss: Array,
    factor: float,
    by_unit: Array,
    by_row: Array,
) -> None:
    for row in range(len(unit)):
        weighted_loss = weight[row] * (loss[row] * factor)
        by_unit[0, unit[row]] += weight[row]
        by_unit[1, unit[row]] += weighted_loss
        by_unit[2, unit[row]] += weight[row] * (constant_loss[row] * factor)
        by_row[0] += weight[row] * weight[row]
        by_row[1] += weight[row] * weighted_loss
        by_row[2] += weighted_loss * weighted_loss


def add_sums(first: FoldSums, second: FoldSums) -> FoldSums:
    return FoldSums(*map(np.add, first, second))


def _weights_by_rank(probabilities: Array, place: Array, block: Block) -> Array:
    logs = np.log(np.maximum(probabilities, 1e-300))
    log_odds = (logs[:, 1] - logs[:, 0]).clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS)
    rank = np.rint(log_odds * (_RANKS / (2 * _WIDEST_LOG_ODDS))).astype(np.intp) + _RANKS // 2
    cell = block.target.astype(np.intp) * (_RANKS + 1) + rank.take(place)
    return np.bincount(cell, block.weight, 2 * (_RANKS + 1)).reshape(2, -1)


class HeldOut:
    """What the folds of one scheme say of the chosen tree."""

    def __init__(self, scheme: Scheme, folds: list[FoldSums]) -> None:
        self._scheme = scheme
        self._folds = folds
        # Units that share a number lie in different folds only by chance, so they stay apart.
        by_unit = np.hstack([fold.by_unit for fold in folds])
        self._weight, self._loss, self._constant_loss = by_unit[:, by_unit[0] > 0]

    def score(self, is_tuned: bool) -> Score | None:
        """Return the skill with its interval, or None if a constant leaves nothing to remove."""
        constant_loss = self._constant_loss.sum()
        ratio = self._loss.sum() / (constant_loss or np.nan)
        if not np.isfinite(ratio):
            return None
        # A ratio's error is by the delta method.
        variance = np.square((self._loss - ratio * self._constant_loss) / constant_loss).sum()
        if self._scheme.is_consecutive:
            variance *= 1 + len(self._folds)  # new rows are one more period, and no mean of many
        else:
            variance *= _FOR_SHARED_TRAINING
        skill = 1 - ratio
        low, high = for_mean(skill, variance * self._n_units, np.array(self._n_units))
        has_interval = np.isfinite(low)
        return Score(
            kind=KIND_OF_SCHEME[self._scheme.kind],
            column=self._scheme.column or None,
            skill=float(skill),
            low=float(low) if has_interval else None,
            high=min(float(high), 1.0) if has_interval else None,
            tuned=is_tuned,
            auc=self._auc(),
        )

    def residual_quantiles(self) -> tuple[float, ...]:
        """Return the quantiles of the held-out residuals, from which prediction intervals come."""
        histogram = np.sum([fold.residuals for fold in self._folds], axis=0)
        return quantiles_of(histogram) if len(histogram) else ()

    @functools.cached_property
    def _n_units(self) -> float:
        """The effective number of units, which is less where a few hold most of the weight."""
        shares = self._weight / self._weight.sum()
        return max(float(1 / (shares @ shares)), min(len(shares), 2))

    def design_effect(self) -> float:
        """Return how many times the loss's variance is what it would be for independent rows."""
        weight = self._weight.sum()
        mean = self._loss.sum() / weight
        squared_weight, cross, squares = np.sum([fold.by_row for fold in self._folds], axis=0)
        by_rows = squares - 2 * mean * cross + mean**2 * squared_weight
        if self._n_units < 2 or not 0 < by_rows < np.inf:
            return 1.0
        by_units = np.square(self._loss - mean * self._weight).sum()
        return max(float(by_units * self._n_units / (self._n_units - 1) / by_rows), 1.0)

    def _auc(self) -> float | None:
        """Return the AUC over pairs from the same fold, since each fold has its own tree."""
        concordant = pairs = 0.0
        for fold in self._folds:
            if len(fold.by_rank):
                first, second = fold.by_rank / self._weight.sum()
                concordant += second @ (first.cumsum() - first / 2)
                pairs += first.sum() * second.sum()
        return float(concordant / pairs) if pairs else None
