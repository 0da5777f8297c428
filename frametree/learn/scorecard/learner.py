"""The learner of scorecards."""

import functools
from dataclasses import replace

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.tags import Fold
from frametree.learn.census import take_census
from frametree.learn.held_out import FoldScheme
from frametree.learn.learner import Fitted, Learner, Refitter
from frametree.learn.scorecard.curve_estimates import CurveEstimates
from frametree.learn.scorecard.refitter import ScorecardRefitter
from frametree.learn.scorecard.trainer import MOST_LEAVES, ScorecardTrainer, folds_find_the_size
from frametree.learn.trainer import RowHolder, gather_rows
from frametree.learn.tuning import grow_and_prune
from frametree.model.figures import ByLeaves, routed
from frametree.model.grown import Grown
from frametree.model.header import Tuning
from frametree.model.summaries import NodeEquations
from frametree.model.table import missing_rows
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.memory import default_limit
from frametree.runtime.workers import Workers
from frametree.targets import Target

_LEAF_ROWS = 10
# Rows that are not in memory already are sampled, to as many as the memory limit allows.
_FEWEST_SAMPLED_ROWS = 10_000
_BYTES_PER_ROW = 200
_BYTES_PER_CELL = 24


class ScorecardLearner(Learner):
    """Fits one shared equation, and a tree whose nodes each change a few of its terms."""

    def _fit(self, rows: RowHolder, is_branch: bool) -> Fitted:
        options = self.options
        with Workers(options.threads) as workers, Workers(options.threads) as node_workers:
            block = gather_rows(rows, self._sample_size(rows.encoding))
            trainer = ScorecardTrainer(block, rows.encoding, options, workers, node_workers)
            leaf_sizes = self._leaf_sizes(trainer.encoding)
            if folds_find_the_size(options) and (folds := _first_folds(trainer, options)):
                trainer.find_size(leaf_sizes[0], folds)
            grown, tuning = grow_and_prune(
                trainer, options, leaf_sizes, is_branch, CurveEstimates, trainer.term_shares
            )
        router = grown.router(rows.encoding)
        grown, encoding = trainer.finished(grown)
        if len(block) < encoding.rows:
            grown, tuning = _over_all_rows(grown, tuning, encoding, routed(rows.total, router))
        return Fitted(grown, replace(tuning, least_gain=trainer.least_gain), encoding, rows.total)

    def refitter(self, block: Block, encoding: Encoding, tuning: Tuning) -> Refitter:
        return ScorecardRefitter(block, encoding, self.options, tuning)

    def _automatic_leaf_sizes(self, encoding: Encoding) -> list[int]:
        return [max(_LEAF_ROWS, min(encoding.rows, self._sample_size(encoding)) // MOST_LEAVES)]

    def _sample_size(self, encoding: Encoding) -> int:
        if not (self.options.memory_bytes or self.options.client):
            return encoding.rows
        row_bytes = _BYTES_PER_CELL * len(encoding.features) + _BYTES_PER_ROW
        limit = self.options.memory_bytes or default_limit()
        return max(limit // row_bytes, _FEWEST_SAMPLED_ROWS)


def _first_folds(trainer: ScorecardTrainer, options: Options) -> list[Fold]:
    """Return the folds that cross-validation will run first."""
    censuses = [take_census(trainer, scheme) for scheme in trainer.encoding.schemes]
    return [
        Fold(census.scheme, number)
        for census in censuses
        if census.usable_folds
        for number in FoldScheme(trainer, options, CurveEstimates, census, [0]).first_folds
    ]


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
