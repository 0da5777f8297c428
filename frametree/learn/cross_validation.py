"""Choose the leaf size, then the shrinkage and the subtree, by cross-validation.

Shrinkage moves each node's estimate toward its parent's. A fit may have several *fold schemes*,
such as periods and customers. It then takes the largest leaf size that any prefers, and judges
each shrinkage and subtree by its worst scheme.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from frametree.encode.tags import RANDOM
from frametree.folds.clocks import columns_of_clock
from frametree.learn.census import take_census
from frametree.learn.curves import LossCurve, allowed_slack, candidate_alphas, first_least
from frametree.learn.held_out import FoldScheme, Settings, fits_exactly, pruning_path_of
from frametree.learn.path import Path
from frametree.learn.trainer import Trainer
from frametree.learn.validation import HeldOut
from frametree.model.grown import Grown
from frametree.model.leaves.estimates import Estimates
from frametree.model.validation import Score
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.search.budget import TooManyNodesError

# Dates are worth a remark if they explain this share of the target within the table, unless the
# tree explains over `_GOOD_SKILL` in other periods anyway.
_NOTABLE_SKILL = 0.05
_GOOD_SKILL = 0.5
_SLIGHT_GAIN = 0.02  # of the loss. Splits that gain less must also gain a standard error
_MOST_EXCESS = 1.05  # of a tree's loss on rows that it has seen, over their held-out loss


@dataclass(frozen=True)
class Choice:
    """What cross-validation chose."""

    leaf_type: type[Estimates]
    grown: Grown  # on all the rows, and not yet pruned
    min_leaf: int
    strength: float  # of shrinkage
    path: Path
    step: int  # the chosen subtree's index in the path
    cv_error: Array  # by step of the path
    cv_se: Array
    n_folds: int  # that were run
    skill_by_dates: tuple[float, float] | None  # on random folds and on periods, if far apart
    residual_quantiles: tuple[float, ...]
    settings: Settings
    scores: tuple[Score, ...]  # of each scheme, or none if the folds chose only the shrinkage


class _Trial(NamedTuple):
    """The leaf size that one scheme prefers, and its first folds' curves at that size."""

    min_leaf: int
    curves: list[LossCurve]


class CrossValidation:
    def __init__(self, trainer: Trainer, options: Options, leaf_type: type[Estimates]) -> None:
        self._trainer = trainer
        self._options = options
        encoding = trainer.encoding
        self._leaf_type = leaf_type
        censuses = [take_census(trainer, scheme) for scheme in encoding.schemes]
        censuses = [census for census in censuses if census.usable_folds]
        self.strengths = [options.given_shrinkage]
        if options.shrinks_on_folds:  # the strengths are given in rows, and applied to weights
            weight = censuses[0].weight.sum() if censuses else encoding.sample_weight
            row_weight = weight / encoding.counted_rows
            self.strengths = [float(rows * row_weight) for rows in self._leaf_type.strengths]
        self._schemes = [
            FoldScheme(trainer, options, leaf_type, census, self.strengths) for census in censuses
        ]

    @property
    def has_folds(self) -> bool:
        return bool(self._schemes)

    @property
    def lacks_events(self) -> bool:
        return any(scheme.lacks_events for scheme in self._schemes)

    def choose(self, leaf_sizes: list[int]) -> Choice:
        """Choose among these leaf sizes, largest first, and then the shrinkage and the subtree."""
        trials = [_Trial(*scheme.choose_leaf_size(leaf_sizes)) for scheme in self._schemes]
        min_leaf = max(trial.min_leaf for trial in trials)
        try:
            return self._choose_subtree(min_leaf, trials)
        except TooManyNodesError:
            larger_sizes = [size for size in leaf_sizes if size > min_leaf]
            if not larger_sizes:
                raise
        return self.choose(larger_sizes)  # outside the handler, which holds the failed tree

    def _choose_subtree(self, min_leaf: int, trials: list[_Trial]) -> Choice:
        first_curves = [
            trial.curves
            if trial.min_leaf == min_leaf
            else scheme.curves(min_leaf, scheme.first_folds)
            for scheme, trial in zip(self._schemes, trials, strict=True)
        ]
        grown, curves = self._grow_remaining_trees(min_leaf, first_curves)
        path = pruning_path_of(grown, self._options)
        # Each subtree is judged at the geometric mean of the alphas between which it is best.
        alphas = np.append(np.sqrt(path.alpha[:-1]) * np.sqrt(path.alpha[1:]), np.inf)
        # These have the axes scheme, strength and step.
        losses = np.array(
            [
                scheme.held_out_losses(scheme_curves, alphas)
                for scheme, scheme_curves in zip(self._schemes, curves, strict=True)
            ]
        )
        comparable_losses = losses * _scales(losses)[:, None, None]
        worst_losses = comparable_losses.max(axis=0)

        last_step = len(alphas) - 1 if self._options.prunes_on_folds else 0
        is_noiseless = self._is_noiseless(path, worst_losses[0])
        strength = 0 if is_noiseless else first_least(worst_losses[:, : last_step + 1].min(axis=1))
        cv_error = worst_losses[strength].copy()
        best_step = last_step - first_least(cv_error[last_step::-1])  # of ties, the smallest tree
        worst = int(comparable_losses[:, strength, best_step].argmax())
        scheme = self._schemes[worst]
        shrinkage = self.strengths[strength]

        def settings_at(step: int) -> Settings:
            return Settings(min_leaf, alphas[step], shrinkage, curves[worst][0].scale)

        @functools.cache
        def held_out(index: int, step: int) -> HeldOut:
            return self._schemes[index].held_out(curves[index], settings_at(step))

        # The rows of a unit err together, which the errors by row must be scaled up for.
        cv_se, gain_se = scheme.standard_errors(curves[worst], alphas, strength)

        def error_factor(step: int) -> float:
            finds_units = scheme.scheme.finds_units
            design_effect = held_out(worst, step).design_effect() if finds_units else 1
            return float(_scales(losses)[worst] * math.sqrt(design_effect))

        slack = 0.0 if is_noiseless else allowed_slack(cv_error[best_step], cv_error[-1])
        slack = max(slack, self._leaf_type.least_slack * cv_error[best_step])
        by_one_error = self._options.prune == "1se"
        if by_one_error:
            one_error = self._one_standard_error(cv_se[best_step], gain_se[best_step])
            slack = max(slack, one_error * error_factor(best_step))
        step = int(np.flatnonzero(cv_error[: last_step + 1] <= cv_error[best_step] + slack)[-1])
        if self._leaf_type.has_useful_root and last_step and path.leaves[-1] == 1:
            doubt = min(gain_se[best_step], _SLIGHT_GAIN * cv_error[best_step])
            step = last_step if cv_error[-1] <= cv_error[best_step] + doubt else step
        # A tree that began with another split than the folds' may need more leaves to match them.
        if self._leaf_type.has_unsteady_splits and 0 < step < last_step:
            excess = scheme.training_excess(grown, curves[worst], alphas[: step + 1])
            step = int(np.flatnonzero(excess <= max(excess.min(), _MOST_EXCESS))[-1])
        scored = range(len(self._schemes) if self._options.prunes_on_folds else 0)
        scores = [held_out(index, step).score(is_tuned=True) for index in scored]
        return Choice(
            leaf_type=self._leaf_type,
            grown=grown,
            min_leaf=min_leaf,
            strength=shrinkage,
            path=path,
            step=step,
            cv_error=cv_error,
            cv_se=cv_se * error_factor(best_step if by_one_error else step),
            n_folds=len(curves[worst]),
            skill_by_dates=self._skill_by_dates(grown, min_leaf, losses[0, strength]),
            residual_quantiles=held_out(worst, step).residual_quantiles(),
            settings=settings_at(step),
            scores=tuple(filter(None, scores)),
        )

    def _grow_remaining_trees(
        self, min_leaf: int, first_curves: list[list[LossCurve]]
    ) -> tuple[Grown, list[list[LossCurve]]]:
        """Grow the tree on all the rows, beside the trees of the folds that are still needed.

        Returns that tree, and all the curves of each scheme.
        """
        started = list(zip(self._schemes, first_curves, strict=True))
        min_error_to_split = min(scheme.early_stopping_error(curves) for scheme, curves in started)
        remaining_folds = [scheme.remaining_folds(curves) for scheme, curves in started]
        tasks: list[Callable[[], Any]] = [
            functools.partial(self._trainer.grow, min_leaf, min_error_to_split=min_error_to_split)
        ]
        for scheme, folds in zip(self._schemes, remaining_folds, strict=True):
            tasks += [
                functools.partial(scheme.curve, min_leaf, fold, min_error_to_split)
                for fold in folds
            ]
        results = iter(self._trainer.map(operator.call, tasks))
        grown = next(results)
        all_curves = [
            [*curves, *itertools.islice(results, len(folds))]
            for curves, folds in zip(first_curves, remaining_folds, strict=True)
        ]
        return grown, all_curves

    def _one_standard_error(self, loss_se: float, gain_se: float) -> float:
        """Return the slack of the one-standard-error rule."""
        # A rare class's loss varies mostly with its count, which every subtree shares.
        return min(loss_se, gain_se) if self._trainer.encoding.classes else loss_se

    def _is_noiseless(self, path: Path, unshrunk_losses: Array) -> bool:
        """Tell whether a few leaves fit exactly, and by no accident, so need no shrinking."""
        can_leave_unshrunk = self._options.shrinks_on_folds and self.strengths[0] == 0
        if not can_leave_unshrunk or path.error[0] > 0:
            return False
        rows = self._trainer.encoding.rows
        is_one_split = path.leaves[0] == 2 and rows >= 4
        generalises = unshrunk_losses[0] < unshrunk_losses[-1] / 2
        return bool(is_one_split or (fits_exactly(path, rows) and generalises))

    def _skill_by_dates(
        self, grown: Grown, min_leaf: int, period_losses: Array
    ) -> tuple[float, float] | None:
        """Return the skill on random folds and on periods, if dates explain only their own rows."""
        encoding = self._trainer.encoding
        # With ids too, random folds would gain by those, and the dates would get the blame.
        if {scheme.kind for scheme in encoding.schemes} != {"periods"} or not period_losses[-1]:
            return None
        date_columns = columns_of_clock(encoding.schemes[0].column)
        constant_loss = self._leaf_type.constant_loss(grown)
        skill_on_periods = 1 - period_losses.min() / (constant_loss or period_losses[-1])
        is_dated = [feature.source in date_columns for feature in encoding.features]
        gain_by_dates = grown.gain_by_feature(len(is_dated)) @ is_dated
        if (
            skill_on_periods > _GOOD_SKILL
            or gain_by_dates < _NOTABLE_SKILL * grown.nodes["error"][0]
        ):
            return None
        census = take_census(self._trainer, RANDOM)
        scheme = FoldScheme(self._trainer, self._options, self._leaf_type, census, self.strengths)
        curves = scheme.curves(min_leaf, scheme.largest_folds())
        losses = scheme.held_out_losses(curves, np.append(candidate_alphas(curves), np.inf))
        skill_at_random = float(1 - losses.min() / (constant_loss or losses[0, -1] or np.inf))
        notable = max(2 * skill_on_periods, skill_on_periods + _NOTABLE_SKILL, _NOTABLE_SKILL)
        return (skill_at_random, float(skill_on_periods)) if skill_at_random > notable else None


def _scales(losses: Array) -> Array:
    """Return by scheme the factor that gives its unshrunk root the greatest such loss."""
    root_losses = losses[:, 0, -1]
    if len(losses) == 1:
        return np.ones(1)
    return np.asarray(root_losses.max() / np.where(root_losses > 0, root_losses, 1))
