"""Grow an effect tree, without the splits that its rows cannot support."""

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.tags import Fold
from frametree.learn.path import no_worse_as_leaves
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers
from frametree.search.in_memory import InMemory
from frametree.significance import CUTS_PER_COLUMN, critical_gain
from frametree.targets.trial import Trial

_FEWEST_ROWS_OF_AN_ARM = 10  # in any node
_FEWEST_GROUPS = 5  # of each arm on each side, for a split to be tested among groups


class EffectTrainer(InMemory):
    """Prunes each split that leaves a side too little of an arm, or that is not significant.

    Pseudo-outcomes are so noisy that cross-validation alone would often keep a chance split.
    """

    def __init__(
        self, block: Block, encoding: Encoding, options: Options, workers: Workers
    ) -> None:
        super().__init__(block, encoding, options, workers)
        assert isinstance(block.recorded, Trial)
        self.trial = block.recorded
        self._block = block

    def grow(
        self,
        min_leaf: int,
        fold: Fold | None = None,
        share: float = 1.0,
        min_error_to_split: float = 0.0,
    ) -> Grown:
        is_training = np.ones(len(self._block), bool) if fold is None else ~self._block.is_in(fold)
        grown = super().grow(min_leaf, fold, share, min_error_to_split)
        if not self._options.prunes_on_folds:
            return self._prune_thin_arms(grown, is_training)
        # What fails now would fail without its thin splits too, and a small tree is quick to walk.
        grown = self._prune_insignificant(grown, design_effect=1.0)
        grown = self._prune_thin_arms(grown, is_training)
        grown = self._prune_insignificant(grown, design_effect=1.0)
        if len(grown.nodes) > 1 and self.trial.has_groups:  # which is slow, so it comes second
            grown = self._prune_insignificant(grown, self._design_effects(grown, is_training))
        return grown

    def _leaf_of_each_row(self, grown: Grown) -> Array:
        return grown.router(self.encoding).leaves(self._block.keys)

    def _prune_thin_arms(self, grown: Grown, is_training: Array) -> Grown:
        """Prune each split that leaves one of its sides with too few rows of either arm."""
        shape = grown.shape
        n_nodes = len(grown.nodes)
        leaf = self._leaf_of_each_row(grown)
        treated = shape.sum_up(np.bincount(leaf, self.trial.arm * is_training, n_nodes))
        control = shape.sum_up(np.bincount(leaf, (1 - self.trial.arm) * is_training, n_nodes))
        is_thin = np.minimum(treated, control) < _FEWEST_ROWS_OF_AN_ARM
        return grown.collapse(np.isin(np.arange(n_nodes), shape.parent[is_thin]))

    def _prune_insignificant(self, grown: Grown, design_effect: Array | float) -> Grown:
        """Prune each subtree whose splits gain no more, together, than chance would give them."""
        shape = grown.shape
        error = grown.nodes["error"]
        noise = design_effect * error / grown.node_rows
        split_penalty = critical_gain(CUTS_PER_COLUMN * len(self.encoding.features)) * noise
        # Each child carries half of the penalties above it, so a subtree's leaves carry them all.
        carried = np.zeros(len(error))
        for level in shape.by_depth()[1:]:
            carried[level] = (carried + split_penalty)[shape.parent[level]] / 2
        return grown.collapse(no_worse_as_leaves(shape, error + carried))

    def _design_effects(self, grown: Grown, is_training: Array) -> Array:
        """Return by node how many times noisier its split is, since a group's rows err together."""
        shape = grown.shape
        leaf = self._leaf_of_each_row(grown)
        group = self.trial.group_numbers()
        design_effects = np.ones(len(grown.nodes))
        for node in np.flatnonzero(~shape.is_leaf).tolist():
            rows = np.flatnonzero(is_training & shape.is_within(leaf, node))
            is_left = leaf[rows] < shape.right[node]
            design_effects[node] = self._design_effect_of_split(rows, is_left, group[rows])
        return design_effects

    def _design_effect_of_split(self, rows: Array, is_left: Array, group: Array) -> float:
        """Return the ratio of the cluster-robust variance of a split's score to the plain one."""
        arm = self.trial.arm[rows]
        fewest_groups = min(
            len(np.unique(group[(is_left == side) & (arm == value)]))
            for side in (False, True)
            for value in (0, 1)
        )
        if fewest_groups < _FEWEST_GROUPS:
            return len(rows)  # so large that no gain is enough
        # Residuals about the node's own mean, as they would be if the split were noise.
        weight = self._block.weight[rows]
        target = self._block.target[rows]
        residual = target - np.average(target, weights=weight)
        scores = weight * residual * (is_left - np.average(is_left, weights=weight))
        by_group = np.bincount(group, scores)
        return max(float(by_group @ by_group / (scores @ scores or 1)), 1.0)
