"""The rows of a trial, and the one estimator of a mean treatment effect.

It is the doubly robust estimator (Robins, Rotnitzky and Zhao, 1994), with each arm's inverse
propensity weights scaled to sum to 1. Given a constant propensity and no outcome model, that is the
plain difference between the arms' means.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frametree.runtime.compiled import Array
from frametree.targets.ratio import ratio


class Trial(NamedTuple):
    """An effect tree's recorded rows, randomised or not, with its nuisance models' predictions."""

    weight: Array
    outcome: Array
    arm: Array  # 1 if treated, and 0 for a control
    propensity: Array
    if_treated: Array  # the outcome that the covariates predict in each arm; 0 without covariates
    if_control: Array
    group: Array  # NaN for a row that shares none

    @property
    def has_groups(self) -> bool:
        return not np.isnan(self.group).all()

    def group_numbers(self) -> Array:
        """Number the groups from 0. A row without one is a group of its own."""
        labels = np.where(np.isnan(self.group), -1 - np.arange(len(self.group)), self.group)
        return np.asarray(np.unique(labels, return_inverse=True)[1])

    @property
    def inverse_propensity_weights(self) -> tuple[Array, Array]:
        """Each row's weight among the treated, and among the controls."""
        return (
            self.weight * self.arm / self.propensity,
            self.weight * (1 - self.arm) / (1 - self.propensity),
        )

    @property
    def modelled_effect(self) -> Array:
        """The difference between the arms that the outcome models predict."""
        return np.asarray(self.if_treated - self.if_control)

    @property
    def residual(self) -> Array:
        """The outcome, less what the model of the row's own arm predicts."""
        return np.asarray(self.outcome - np.where(self.arm > 0, self.if_treated, self.if_control))


class Effect(NamedTuple):
    estimate: float
    variance: float  # of the estimate
    effective_groups: float  # the independent rows or groups of the arm that has fewer


def effect_terms(trial: Trial) -> list[Array]:
    """Return each row's part of the six sums from which `effects_from` estimates an effect."""
    treated, control = trial.inverse_propensity_weights
    modelled = trial.weight * trial.modelled_effect
    residual = trial.residual
    return [modelled, trial.weight, treated * residual, treated, control * residual, control]


def effects_from(sums: Sequence[Array]) -> Array:
    """Estimate the mean effect in each segment. It is NaN where an arm is absent."""
    modelled, treated, control = map(ratio, sums[::2], sums[1::2])
    return np.asarray(modelled + treated - control)


def mean_effect(trial: Trial, counts: Array) -> Effect:
    """Estimate the mean effect over rows of both arms, each of which stands for `counts` rows.

    Its variance is the cluster-robust sandwich estimate, in which a group's rows may err together.
    """
    estimate = float(effects_from([term.sum() for term in effect_terms(trial)]))
    treated, control = trial.inverse_propensity_weights
    residual = trial.residual
    influence = _influence_on_mean(trial.modelled_effect, trial.weight)
    influence += _influence_on_mean(residual, treated) - _influence_on_mean(residual, control)
    is_alone = np.isnan(trial.group)
    _, group = np.unique(trial.group[~is_alone], return_inverse=True)

    def sum_of_squares(values: Array) -> float:
        """Sum the values within each group, and return the sum of those sums' squares."""
        by_group = np.bincount(group, values[~is_alone])
        return float((np.square(values) / counts)[is_alone].sum() + by_group @ by_group)

    # Kish's effective size, since a few large groups or weights leave the variance itself in doubt.
    groups = min(weight.sum() ** 2 / sum_of_squares(weight) for weight in (treated, control))
    return Effect(estimate, sum_of_squares(influence) * groups / max(groups - 1, 1), groups)


def _influence_on_mean(values: Array, weight: Array) -> Array:
    share = weight / weight.sum()
    return np.asarray(share * (values - share @ values))
