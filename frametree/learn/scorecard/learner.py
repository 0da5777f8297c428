"""The learner of scorecards."""

import functools
from dataclasses import replace

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.learn.learner import Fitted, Learner, Refitter
from frametree.learn.linear import MOST_EQUATIONS
from frametree.learn.scorecard.trainer import ScorecardTrainer
from frametree.learn.trainer import RowHolder, gather_rows
from frametree.learn.tuning import grow_and_prune
from frametree.model.figures import ByLeaves, routed
from frametree.model.grown import Grown
from frametree.model.header import Tuning
from frametree.model.summaries import NodeEquations
from frametree.model.table import missing_rows
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers
from frametree.search.grower import Problem
from frametree.targets import Target

# A larger table is fitted on a sample, which a memory limit may make smaller still.
_MOST_ROWS = 300_000
_FEWEST_SAMPLED_ROWS = 10_000
_BYTES_PER_ROW = 3000
_BYTES_PER_CELL = 40
_LEAF_ROWS = 30


class ScorecardLearner(Learner):
    """Fits one shared equation, and a small tree whose nodes each change a few of its terms."""

    def _fit(self, rows: RowHolder, is_branch: bool) -> Fitted:
        with Workers(self.options.threads) as workers:
            block = gather_rows(rows, self._sample_size(rows.encoding))
            trainer = ScorecardTrainer(block, rows.encoding, self.options, workers)
            leaf_sizes = self._leaf_sizes(trainer.encoding)
            grown, tuning = grow_and_prune(trainer, self.options, leaf_sizes, is_branch)
        router = grown.router(rows.encoding)
        grown, encoding = trainer.finished(grown, lambda: router.leaves(block.keys))
        if len(block) < encoding.rows:
            grown, tuning = _over_all_rows(grown, tuning, encoding, routed(rows.total, router))
        return Fitted(grown, replace(tuning, least_gain=trainer.least_gain), encoding, rows.total)

    def refitter(self, block: Block, encoding: Encoding, tuning: Tuning) -> Refitter:
        return _ScorecardRefitter(block, encoding, self.options, tuning)

    def _automatic_leaf_sizes(self, encoding: Encoding) -> list[int]:
        return [max(_LEAF_ROWS, min(encoding.rows, _MOST_ROWS) // MOST_EQUATIONS)]

    def _sample_size(self, encoding: Encoding) -> int:
        if not self.options.memory_bytes:
            return _MOST_ROWS
        row_bytes = _BYTES_PER_CELL * len(encoding.features) + _BYTES_PER_ROW
        return min(max(self.options.memory_bytes // row_bytes, _FEWEST_SAMPLED_ROWS), _MOST_ROWS)


class _ScorecardRefitter(Refitter):
    @functools.cached_property
    def _trainer(self) -> ScorecardTrainer:
        least_gain = self.tuning.least_gain
        return ScorecardTrainer(self.block, self.encoding, self.options, Workers(1), least_gain)

    @functools.cached_property
    def problem(self) -> Problem:
        return self._trainer.problem

    def estimate(self, grown: Grown, leaf: Array) -> tuple[Grown, Encoding]:
        return self._trainer.finished(self._trainer.with_equations(grown, leaf), lambda: leaf)


def _over_all_rows(
    grown: Grown, tuning: Tuning, encoding: Encoding, by_leaves: ByLeaves
) -> tuple[Grown, Tuning]:
    """Give a tree from a sample the whole table's counts and means, and scale its losses."""
    by_leaf = by_leaves(functools.partial(_sums_by_leaf, grown, encoding.target_type))
    leaf_rows, leaf_weight, leaf_response, missing = by_leaf
    weight = grown.shape.sum_up(leaf_weight)
    nodes = grown.nodes.copy()
    growth = weight[0] / nodes["weight"][0]
    nodes["start"] = leaf_rows.cumsum() - leaf_rows
    nodes["stop"] = nodes["start"] + grown.shape.sum_up(leaf_rows)
    nodes["missing_rows"] = missing
    nodes["weight"] = weight
    nodes["value"] = grown.shape.sum_up(leaf_response) / weight
    nodes["error"] *= growth
    equations = grown.summary
    assert isinstance(equations, NodeEquations)
    equations = equations._replace(
        fitted_loss=equations.fitted_loss * growth, constant_loss=equations.constant_loss * growth
    )
    if tuning.path is not None:
        tuning = replace(tuning, path=tuning.path.with_columns(pl.exclude("leaves") * growth))
    return replace(grown, nodes=nodes, summary=equations), tuning


def _sums_by_leaf(grown: Grown, target_type: Target, leaf: Array, block: Block) -> Array:
    """Return by node: a leaf's rows, weight and weighted response, and a split's missing rows."""
    amounts = None, block.weight, block.weight * target_type.response(block.target)
    sums = [np.bincount(leaf, amount, len(grown.nodes)) for amount in amounts]
    return np.array([*sums, missing_rows(grown, leaf, block)])
