"""The learner of effect trees."""

import math

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.learn.effects.residualise import residualise
from frametree.learn.effects.trainer import EffectTrainer
from frametree.learn.learner import Fitted, Learner, Refitter
from frametree.learn.trainer import RowHolder, gather_rows
from frametree.learn.tuning import grow_and_prune
from frametree.model.header import Tuning
from frametree.model.leaves.constants import Constants
from frametree.runtime.workers import Workers
from frametree.targets.trial import Trial

# What the rarer arm should have in a leaf of automatic size: rows, and rows of the rarer class.
_ARM_ROWS = 40
_ARM_EVENTS = 5


class EffectLearner(Learner):
    """Fits a regression tree to the R-learner's pseudo-outcomes."""

    def _fit(self, rows: RowHolder, is_branch: bool) -> Fitted:
        with Workers(self.options.threads) as workers:
            block = gather_rows(rows, rows.encoding.rows)
            # The whole trial was checked, and each further test of a branch could fail by chance.
            block, encoding = residualise(block, rows.encoding, workers, checks_trial=not is_branch)
            trainer = EffectTrainer(block, encoding, self.options, workers)
            if self.options.min_samples_leaf:
                leaf_sizes = self._leaf_sizes(encoding)
            else:
                leaf_sizes = _leaf_sizes_for(trainer.trial, encoding)
            grown, tuning = grow_and_prune(trainer, self.options, leaf_sizes, is_branch, Constants)
        return Fitted(grown, tuning, encoding, lambda measure, combine=None: measure(block))

    def refitter(self, block: Block, encoding: Encoding, tuning: Tuning) -> Refitter:
        with Workers(self.options.threads) as workers:
            block, encoding = residualise(block, encoding, workers)
        return super().refitter(block, encoding, tuning)


def _leaf_sizes_for(trial: Trial, encoding: Encoding) -> list[int]:
    """Return two leaf sizes, of which the smaller is expected to hold enough of the rarer arm."""
    rarer_class_share = 1.0
    if encoding.target_type.settled["classes"]:
        rate = trial.outcome.mean()
        rarer_class_share = min(rate, 1 - rate)
    rows_of_an_arm = max(_ARM_ROWS, _ARM_EVENTS / max(rarer_class_share, 1e-9))
    treated_share = trial.arm.mean()
    rows = rows_of_an_arm / max(min(treated_share, 1 - treated_share), 1e-9)
    return [math.ceil(5 * rows), math.ceil(rows)]
