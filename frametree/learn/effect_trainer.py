"""Grow an effect tree, without the splits that its rows cannot support."""

import math

import numpy as np

from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding
from frametree.learn.path import no_worse_as_leaves
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.progress import Progress
from frametree.runtime.workers import Workers
from frametree.search.criteria import criterion_for
from frametree.search.in_memory import InMemory
from frametree.targets.trial import Trial

_ARM_ROWS, _ARM_EVENTS = 40, 5  # that the rarer arm should have in a leaf of automatic size
_FEWEST_IN_AN_ARM = 10
_FEWEST_GROUPS = 5  # of each arm on each side, for a split to be tested among groups
_CHANCE_ODDS = 200  # a column's cuts are like 10 tests, and 1 in 20 may pass


class EffectTrainer(InMemory):
    """Its trees have no split that leaves a side too thin, or that chance could give."""

    def __init__(self, rows: Block, encoding: Encoding, options: Options, workers: Workers) -> None:
        self.rows, self._trial = rows, Trial(*rows.recorded.T)
        criterion = criterion_for(encoding.criterion, options.leaf)
        super().__init__(rows, encoding, criterion, options, workers, Progress())

    def leaf_sizes(self) -> list[int]:
        """Return the sizes to choose among, largest first."""
        treated, rate = self._trial.arm.mean(), self._trial.outcome.mean()
        rarer_class = min(rate, 1 - rate) if self.encoding.target_type.settled["classes"] else 1
        in_an_arm = max(_ARM_ROWS, _ARM_EVENTS / max(rarer_class, 1e-9))
        rows = in_an_arm / max(min(treated, 1 - treated), 1e-9)
        return [math.ceil(5 * rows), math.ceil(rows)]

    def grow(
        self, min_leaf: int, fold: int | None = None, share: float = 1.0, least_error: float = 0.0
    ) -> Grown:
        is_kept = np.ones(len(self.rows), bool) if fold is None else ~self.rows.is_in(fold)
        grown = self._with_both_arms(super().grow(min_leaf, fold, share, least_error), is_kept)
        if not self._options.prunes_on_folds:
            return grown
        grown = self._beyond_chance(grown, 1.0)
        if len(grown.nodes) > 1 and not np.isnan(self._trial.group).all():
            grown = self._beyond_chance(grown, self._design_effects(grown, is_kept))
        return grown

    def _leaves(self, grown: Grown) -> Array:
        return grown.router(self.encoding).leaves(self.rows.keys)

    def _with_both_arms(self, grown: Grown, is_kept: Array) -> Grown:
        shape, leaf, arm = grown.shape, self._leaves(grown), self._trial.arm
        treated, control = (
            shape.sum_up(np.bincount(leaf, in_arm * is_kept, len(shape.right)))
            for in_arm in (arm, 1 - arm)
        )
        is_thin = np.minimum(treated, control) < _FEWEST_IN_AN_ARM
        return grown.collapse(np.isin(np.arange(len(is_thin)), shape.parent[is_thin]))

    def _beyond_chance(self, grown: Grown, design_effect: Array | float) -> Grown:
        """Prune the splits that gain no more than the best of many cuts would by chance."""
        shape, error = grown.shape, grown.nodes["error"]
        noise = design_effect * error / (grown.nodes["stop"] - grown.nodes["start"])
        penalty = self._critical_value * noise
        carried = np.zeros(len(error))  # each child takes half of the penalties above it
        for level in shape.by_depth()[1:]:
            carried[level] = (carried + penalty)[shape.parent[level]] / 2
        return grown.collapse(no_worse_as_leaves(shape, error + carried))

    @property
    def _critical_value(self) -> float:
        """The squared z that a split must reach."""
        return 2 * math.log(_CHANCE_ODDS * len(self.encoding.features))

    def _design_effects(self, grown: Grown, is_kept: Array) -> Array:
        """Return by node how many times noisier its split is, since a group's rows err together."""
        trial, shape, leaf = self._trial, grown.shape, self._leaves(grown)
        group = trial.group_numbers()
        effects = np.ones(len(shape.right))
        for node in np.flatnonzero(~shape.is_leaf).tolist():
            rows = np.flatnonzero(is_kept & (node <= leaf) & (leaf < shape.subtree_end(node)))
            is_left = leaf[rows] < shape.right[node]
            groups = min(
                len(np.unique(group[rows][(is_left == side) & (trial.arm[rows] == arm)]))
                for side in (False, True)
                for arm in (0, 1)
            )
            # Residuals about the node's own mean, as they would be if the split were noise.
            weight = self.rows.weight[rows]
            residual = self.rows.target[rows] - np.average(self.rows.target[rows], weights=weight)
            scores = weight * residual * (is_left - np.average(is_left, weights=weight))
            by_group = np.bincount(group[rows], scores)
            effects[node] = max(float(by_group @ by_group / (scores @ scores or 1)), 1.0)
            if groups < _FEWEST_GROUPS:  # so large that no gain is enough
                effects[node] = len(rows)
        return effects
