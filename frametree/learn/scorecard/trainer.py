"""Grow a scorecard's trees for cross-validation, as far as the first folds show to be useful."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.tags import Fold
from frametree.folds.rows import OneBlock
from frametree.learn.curves import allowed_slack
from frametree.learn.scorecard.card_tree import CardTree, NodeFitter
from frametree.learn.scorecard.columns import read_columns
from frametree.learn.scorecard.curve_estimates import as_regressors, curves_of
from frametree.learn.scorecard.exact_search import residual_problem
from frametree.learn.scorecard.finishing import finished
from frametree.learn.scorecard.knots import LARGE
from frametree.learn.scorecard.shared import SharedEquations
from frametree.learn.scorecard.term_table import CONSTANT, TermTable
from frametree.learn.tuning import units_of
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.workers import A, R, Workers
from frametree.search.criteria import criterion_for
from frametree.search.grower import Grower
from frametree.search.layout import layout_of
from frametree.search.limits import job_for, limits_of
from frametree.significance import BEST_CUT_GAIN, SCORECARD_SPLIT_GAIN

MOST_LEAVES = 1000  # unless `max_leaf_nodes` allows more
_FIRST_SIZE = 3  # leaves, which are then doubled
_FEWEST_TRIED = 6
_LEAST_AT_ROOT = 1.1  # times the held-out loss, so that some slack is always allowed
_PLAIN_GAIN = 50  # times the noise, for each leaf
_PLAIN_SHARE = 0.03  # of the training error
_MARGIN = 1.3  # times the last size that helped, to which later folds are grown
# With no folds to choose the size: so many leaves, and in a large table one for so many rows.
_UNTESTED_LEAVES = 10
_UNTESTED_ROWS_PER_LEAF = 400
_MOST_UNTESTED_LEAVES = 256
_THREADED_CELLS = 5000
_ROWS_AT_ONCE = 20_000


class ScorecardTrainer(OneBlock):
    """A trainer for rows in memory. A fold's terms, equations and splits are found without it."""

    def __init__(
        self,
        block: Block,
        encoding: Encoding,
        options: Options,
        workers: Workers,
        node_workers: Workers,
    ) -> None:
        super().__init__(block, encoding)
        self._options = options
        self._node_workers = node_workers  # a tree on one pool cannot wait for the same pool
        self._workers = workers if block.keys.size >= _THREADED_CELLS else workers.alone()
        self._columns = read_columns(block, encoding, units_of(encoding), workers)
        self._shared = SharedEquations(
            self._columns, block, encoding, options.max_terms, None, self._workers
        )
        self.least_gain = self._shared.least_gain
        self._max_leaves = options.max_leaf_nodes or _default_leaves(len(block), options)
        self._ready: dict[Fold | None, Grown] = {}
        self._table: TermTable | None = None  # of the tree on all the rows

    def find_size(self, min_leaf: int, folds: Sequence[Fold]) -> None:
        """Grow the trees of all the rows and of these folds, until their loss stops falling."""
        trees = self.map(lambda fold: self._new_tree(min_leaf, fold, 0.0), [None, *folds])
        held_out = [np.empty(0, np.intp), *(np.flatnonzero(self.block.is_in(f)) for f in folds)]

        def deviance_at(n_leaves: int) -> float:
            def grow_and_score(index: int) -> float:
                trees[index].grow_to(n_leaves)
                return trees[index].deviance_on(held_out[index])

            return sum(self.map(grow_and_score, range(len(trees))))

        useful = size = 1
        least = at_root = deviance_at(size)
        while size < self._max_leaves and any(tree.n_leaves == size for tree in trees):
            size = min(max(2 * size, _FIRST_SIZE), self._max_leaves)
            error_before = trees[0].error
            deviance = deviance_at(size)
            root_deviance = max(at_root, _LEAST_AT_ROOT * deviance)
            slack = allowed_slack(deviance, root_deviance) / (deviance or 1)
            # A few wild rows can hide from the folds a gain that is plainly more than chance.
            least_fall = max(_PLAIN_GAIN * size * trees[0].noise, _PLAIN_SHARE * error_before)
            gains_plainly = error_before - trees[0].error > least_fall
            if deviance < (1 - slack) * least or gains_plainly:
                useful = size
            elif size >= _FEWEST_TRIED:
                break
            least = min(least, deviance)
        self._max_leaves = min(size, max(round(_MARGIN * useful), _FIRST_SIZE))
        self._ready = {
            fold: self._with_constant_loss(tree.grown())
            for fold, tree in zip([None, *folds], trees, strict=True)
        }

    def map(self, task: Callable[[A], R], items: Iterable[A]) -> list[R]:
        return self._workers.map(task, items)

    def grow(
        self,
        min_leaf: int,
        fold: Fold | None = None,
        share: float = 1.0,
        min_error_to_split: float = 0.0,
    ) -> Grown:
        if fold in self._ready:
            return self._ready[fold]
        if self._options.missing == "surrogate":
            return self._grow_with_surrogates(min_leaf, fold, share)
        tree = self._new_tree(min_leaf, fold, min_error_to_split)
        size = 1
        tree.grow_to(size)
        while tree.n_leaves == size < self._max_leaves:  # in steps, to heed Ctrl-C and spare memory
            self._workers.check()
            size = min(4 * size, self._max_leaves)
            tree.grow_to(size)
        return self._with_constant_loss(tree.grown())

    def total(
        self,
        measure: Callable[[Block], R],
        fold: Fold | None = None,
        combine: Callable[[Any, Any], Any] = np.add,
    ) -> R:
        """Combine a measure over rows. A fold's are to be scored, so they get their places."""
        if fold is None:
            return measure(self.block)

        def of_run(rows: Array) -> R:
            places = as_regressors(self._columns.rows, rows)
            return measure(replace(self.block.take(rows), regressors=places))

        rows = np.flatnonzero(self.block.is_in(fold))
        runs = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        return functools.reduce(combine, map(of_run, runs))

    def term_shares(self, grown: Grown) -> dict[int, float]:
        """Return for each feature with a term its share of the variance of the root's terms."""
        rows = self._columns.rows
        curves = curves_of(grown).curves
        sample, chances = rows.sample(LARGE)
        weight = rows.weight[sample] / chances
        nearest_slots = np.rint(as_regressors(rows, sample)).astype(np.intp)
        points = curves[0][nearest_slots]
        variances = weight @ np.square(points - np.average(points, axis=0, weights=weight))
        shares = variances / (variances.sum() or 1)
        columns = rows.columns_in(np.abs(curves).max(axis=0)).tolist()
        features = self._columns.features.tolist()
        return {features[c]: float(shares[c]) for c in columns if c != CONSTANT}

    def finished(self, grown: Grown) -> tuple[Grown, Encoding]:
        """Return the pruned tree of all the rows with its equations, and their encoding."""
        assert self._table is not None
        leaf = grown.router(self.encoding).leaves(self.block.keys)
        terms = self._columns.described(self._table)
        return finished(
            grown, leaf, self._table, terms, self._columns.rows, self.block, self.encoding
        )

    def _node_fitter(self, fold: Fold | None) -> tuple[NodeFitter, Array]:
        """Find the shared equation of the rows outside a fold. Return their fitter, and them."""
        block = self.block
        training = np.arange(len(block)) if fold is None else np.flatnonzero(~block.is_in(fold))
        equation = self._shared.without(fold, training)
        if fold is None:
            self._table = equation.table
        max_terms = self._shared.max_terms
        shrinkage = self._options.given_shrinkage
        fitter = NodeFitter(self._columns.rows, self.encoding, equation, max_terms, shrinkage)
        return fitter, training

    def _grow_with_surrogates(self, min_leaf: int, fold: Fold | None, share: float) -> Grown:
        """Split the shared equation's residuals by the exact grower, which alone has surrogates."""
        fitter, training = self._node_fitter(fold)
        problem = residual_problem(self._columns.rows, fitter.equation, self.block, self.encoding)
        least_gain = max(self._options.min_gain, SCORECARD_SPLIT_GAIN * fitter.equation.noise)
        limits = replace(limits_of(self._options), max_leaves=self._max_leaves, min_gain=least_gain)
        grown = Grower(problem, limits, self._workers.alone()).grow(min_leaf, fold, share)
        leaf = grown.router(self.encoding).leaves(self.block.keys)[training]
        return self._with_constant_loss(fitter.fit_given(grown, leaf, training=training))

    def _new_tree(self, min_leaf: int, fold: Fold | None, min_error_to_split: float) -> CardTree:
        block = self.block
        options = self._options
        fitter, training = self._node_fitter(fold)
        # A split that gains so much less than alpha is as sure to be pruned as such a node.
        job = job_for(
            layout_of(self.encoding),
            criterion_for("squared_error", has_regressors=True),
            replace(limits_of(options), min_gain=max(options.min_gain, min_error_to_split / 2)),
            self.encoding.directions == 0,  # since equations on two sides of a cut could cross
            min_leaf,
            block.weight[training].sum() / self.encoding.weight,
            min_error_to_split,
        )
        least_gain = BEST_CUT_GAIN if options.prunes_on_folds else SCORECARD_SPLIT_GAIN
        return CardTree(self._columns, fitter, training, job, least_gain, self._node_workers)

    def _with_constant_loss(self, grown: Grown) -> Grown:
        curves_of(grown).constant_loss[0] = self._constant_loss
        return grown

    @functools.cached_property
    def _constant_loss(self) -> float:
        """The validation loss of the mean of all the rows."""
        target_type = self.encoding.target_type
        score = np.full(len(self.block), target_type.loss.link(self._columns.rows.mean))
        loss = target_type.validation_loss(target_type.outputs_at(score), self.block.target)
        return float(np.einsum("i,i", self.block.weight, loss))


def folds_find_the_size(options: Options) -> bool:
    return options.prunes_on_folds and options.missing != "surrogate"


def _default_leaves(n_rows: int, options: Options) -> int:
    if folds_find_the_size(options):
        return MOST_LEAVES
    if n_rows <= LARGE:
        return _UNTESTED_LEAVES
    return min(n_rows // _UNTESTED_ROWS_PER_LEAF, _MOST_UNTESTED_LEAVES)
