"""Split by a model tree on the shared equation's residuals, and adjust it at each node."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding, Regressors
from frametree.encode.tags import Fold
from frametree.folds.rows import OneBlock, TagsOf
from frametree.learn.scorecard.offer import LARGE
from frametree.learn.scorecard.selection import WIDEST_SCORE, Rules, forward, newton, over_rows
from frametree.learn.scorecard.shared import RIDGE, Shared
from frametree.model.grown import Grown
from frametree.model.shape import Shape
from frametree.model.summaries import NodeEquations
from frametree.options import Options
from frametree.runtime.compiled import Array, kernel_taking, unsigned
from frametree.runtime.compiled.vectors import prefetch
from frametree.runtime.workers import A, R, Workers
from frametree.search.criteria import criterion_for
from frametree.search.grower import Grower, Problem
from frametree.search.in_memory import expected_trees
from frametree.search.layout import layout_of
from frametree.search.limits import limits_of
from frametree.significance import BEST_TERM_GAIN, SCORECARD_CHANGE_GAIN, SCORECARD_SPLIT_GAIN

_MOST_CHANGES = 3, 5  # at one node: in a small table, and in a large one
_TRIED_CHANGES = 8  # the best on their own, among which those are chosen
_CURVES = 6  # that a split may rescale on their own
_ROWS_PER_LEAF = 400  # in a large table
_ROWS_AT_ONCE = 5000
_ROWS_AHEAD, _TERMS_PER_LINE = 6, 8  # to fetch, since a node's rows lie far apart


class _NodeTotals(NamedTuple):
    """By node."""

    weight: Array
    mean: Array
    deviance: Array
    fitted_loss: Array  # these two are as in `NodeEquations`
    constant_loss: Array


class ScorecardTrainer:
    """A trainer for rows in memory, whose trees hold each node's equation as their summary.

    A fold's equations are fitted without it. To save time, the residuals and curves that choose
    its splits are those of all the rows.
    """

    def __init__(
        self,
        block: Block,
        encoding: Encoding,
        options: Options,
        workers: Workers,
        least_gain: float | None = None,
    ) -> None:
        self._block, self._options, self._workers = block, options, workers
        self._shared = Shared(block, encoding, options.max_terms, least_gain)
        self.least_gain = self._shared.least_gain
        terms = [self._shared.offer.terms[index] for index in self._shared.pool[1:]]
        self._spans = self._shared.offer.span[self._shared.pool[1:]]
        bounds = np.array([(t.fill, t.low, t.high, 1) for t in terms]).reshape(-1, 4).T.copy()
        self.encoding = replace(
            encoding,
            roles=replace(encoding.roles, regressors=tuple(term.column for term in terms)),
            regressors=Regressors(*bounds),
            indicators=tuple(term.indicator for term in terms),
        )

    # The splits

    @functools.cached_property
    def _whole_root(self) -> Array:
        return self._shared.coefficients(None, np.arange(len(self._block)))

    @functools.cached_property
    def problem(self) -> Problem:
        """The search for splits: a regression of the working residuals on the main curves."""
        shared, encoding, found = self._shared, self.encoding, self._whole_root
        score = shared.values @ found
        residual, weight = shared.working(shared.start + score)
        self._weight_scale = weight.sum() / self._block.weight.sum()
        names = np.array(["", *(column.name for column in encoding.roles.regressors)])
        curves = [
            shared.values[:, names == name] @ found[names == name]
            for name in dict.fromkeys(names[1:][(found != 0)[1:] & shared.may_change[1:]])
        ]
        curves.sort(key=lambda curve: -curve.std())
        curves = curves[:_CURVES] + [score] * (len(curves) > _CURVES)
        scaled = [curve / curve.std() for curve in curves if curve.std()]
        regressors = np.array(scaled).reshape(-1, len(score)).T.copy()
        weight = weight / self._weight_scale
        block = Block(self._block.keys, residual, weight, regressors, tags=self._block.tags)
        is_weighted = encoding.weighted or not shared.loss.has_identity_link
        return Problem(
            block,
            layout_of(encoding).for_regression_on(block, is_weighted),
            criterion_for("squared_error", has_regressors=True),
            is_allowed=encoding.directions == 0,  # equations on two sides of a cut could cross
        )

    @functools.cached_property
    def _grower(self) -> Grower:
        options = self._options
        problem = self.problem
        n_rows = len(self._block)
        max_leaves = 10 if n_rows <= LARGE else min(n_rows // _ROWS_PER_LEAF, 256)
        min_gain = max(options.min_gain, SCORECARD_SPLIT_GAIN * self._shared.noise)
        limits = replace(
            limits_of(options),
            max_leaves=options.max_leaf_nodes or max_leaves,
            min_gain=min_gain / self._weight_scale,
        )
        return Grower(
            problem, limits, self._workers, n_trees=expected_trees(self.encoding, options)
        )

    def by_part(self, measure: Callable[[Block], R]) -> Iterable[R]:
        return OneBlock(self._block, self.encoding).by_part(measure)

    def tag(self, tags_of: TagsOf, arguments: Iterable[Any] | None = None) -> None:
        OneBlock(self._block, self.encoding).tag(tags_of, arguments)

    def map(self, task: Callable[[A], R], items: Iterable[A]) -> list[R]:
        return self._grower.map(task, items)

    def grow(
        self,
        min_leaf: int,
        fold: Fold | None = None,
        share: float = 1.0,
        min_error_to_split: float = 0.0,
    ) -> Grown:
        grown = self._grower.grow(min_leaf, fold, share)
        leaf = grown.router(self.encoding).leaves(self._block.keys)
        return self.with_equations(grown, leaf, fold)

    def total(
        self,
        measure: Callable[[Block], R],
        fold: Fold | None = None,
        combine: Callable[[Any, Any], Any] = np.add,
    ) -> R:
        """Combine a measure over rows. A fold's are to be scored, so they get the terms' values."""
        if fold is None:
            return measure(self._block)

        def of_run(rows: Array) -> R:
            regressors = self._shared.values[rows, 1:] * self._spans + self.encoding.regressors.low
            return measure(replace(self._block.take(rows), regressors=regressors))

        rows = np.flatnonzero(self._block.is_in(fold))
        runs = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        return functools.reduce(combine, map(of_run, runs))

    # Each node's equation

    def with_equations(self, grown: Grown, leaf: Array, fold: Fold | None = None) -> Grown:
        rows = np.arange(len(leaf)) if fold is None else np.flatnonzero(~self._block.is_in(fold))
        rows = rows[np.argsort(leaf[rows], kind="stable")]
        found, totals = self._down_the_tree(grown.shape, leaf[rows], rows, fold)
        shared, slopes = self._shared, found[:, 1:] / self._spans
        intercept = shared.start[0] + found[:, 0] - slopes @ self.encoding.regressors.low
        bounds = shared.start[0] - WIDEST_SCORE, shared.start[0] + WIDEST_SCORE
        if shared.loss.has_identity_link:
            bounds = shared.response.min(), shared.response.max()
        nodes = grown.nodes.copy()
        nodes["weight"] = totals.weight
        nodes["value"] = totals.mean
        nodes["error"] = totals.deviance
        equations = NodeEquations(
            intercept=intercept,
            slopes=slopes,
            output_low=np.full(len(nodes), bounds[0]),
            output_high=np.full(len(nodes), bounds[1]),
            fitted_loss=totals.fitted_loss,
            constant_loss=totals.constant_loss,
        )
        return replace(grown, nodes=nodes, summary=equations)

    def _down_the_tree(
        self, shape: Shape, leaf: Array, rows: Array, fold: Fold | None
    ) -> tuple[Array, _NodeTotals]:
        """Return each node's coefficients and totals. An empty node has its parent's."""
        shared, rules = self._shared, self._shared.rules.take(self._shared.pool)
        response, weight = shared.response[rows], self._block.weight[rows]
        found = np.zeros((len(shape.right), len(shared.pool)))
        totals = _NodeTotals(*np.zeros((len(_NodeTotals._fields), len(shape.right))))
        found[0] = self._whole_root if fold is None else shared.coefficients(fold, rows)
        score = shared.start[0] + (shared.values @ found[0])[rows]
        starts = np.searchsorted(leaf, np.arange(len(found) + 1))
        for node in range(len(found)):
            run = slice(starts[node], starts[shape.subtree_end(node)])
            if node:
                for values in (found, *totals):
                    values[node] = values[shape.parent[node]]
            if run.stop == run.start:
                continue
            if node:
                own = rows[run], response[run], weight[run], score[run]
                terms, change, moved = self._adjustment(found[node], rules, *own)
                found[node, terms] += change
                score[run] += moved
            total, deviance = weight[run].sum(), shared.loss.deviance(response[run], score[run])
            mean = over_rows(weight[run], response[run]) / total
            totals.weight[node] = total
            totals.mean[node] = mean
            totals.deviance[node] = max(over_rows(weight[run], deviance), 0)
            if fold is None:
                losses = self._validation_losses(rows[run], score[run], mean)
                totals.fitted_loss[node], totals.constant_loss[node] = losses
        return found, totals

    def _validation_losses(self, rows: Array, score: Array, mean: float) -> tuple[float, float]:
        """Return the validation loss, on these training rows, of their equation and of their mean.

        The first is compared with new rows', which have no class weights. The second is compared
        with the folds', which do.
        """
        target_type, classes = self.encoding.target_type, self.encoding.classes
        target, weight = self._block.target[rows], self._block.weight[rows]
        own = weight / classes.weights[target.astype(np.intp)] if classes else weight
        level = np.full(len(rows), self._shared.loss.link(mean))
        fitted, by_mean = (
            target_type.validation_loss(target_type.outputs_at(s), target) for s in (score, level)
        )
        return max(over_rows(own, fitted), 0), max(over_rows(weight, by_mean), 0)

    def finished(self, grown: Grown, leaf: Callable[[], Array]) -> tuple[Grown, Encoding]:
        """Drop the terms that no node uses, and calibrate the target. `leaf` routes the rows."""
        assert isinstance(grown.summary, NodeEquations)
        used = np.flatnonzero(grown.summary.slopes.any(axis=0))
        equations = grown.summary._replace(slopes=grown.summary.slopes.take(used, axis=1))
        encoding = self.encoding.only(np.arange(len(self.encoding.features)), used)

        def predict() -> Array:
            node = leaf()
            values = self._shared.values[:, 1 + used] * self._spans[used] + encoding.regressors.low
            score = equations.intercept[node] + np.einsum(
                "ij,ij->i", equations.slopes[node], values
            )
            score = score.clip(equations.output_low[node], equations.output_high[node])
            return self._shared.loss.inverse_link(score)

        target_type = encoding.roles.target_type
        target_type = target_type.calibrate(self._block.recorded, predict, len(grown.nodes))
        roles = replace(encoding.roles, target_type=target_type)
        return replace(grown, summary=equations), replace(encoding, roles=roles)

    def _adjustment(
        self, parent: Array, rules: Rules, rows: Array, response: Array, weight: Array, score: Array
    ) -> tuple[Array, Array, Array]:
        """Choose a node's offset and a few changes to its parent's equation, by score tests.

        A ridge shrinks each by the factor 1 - chance / gain. Returns their terms, their sizes, and
        what they add to each row's score.
        """
        shared = self._shared
        gradient, hessian = shared.loss.gradient_hessian(response, score)
        gradient = weight * gradient
        hessian = weight * np.maximum(hessian, 1e-12)
        noise, total = shared.noise, hessian.sum()
        if shared.loss.has_identity_link:
            # A segment may be noisier than the rest. The overall noise counts for 20 of its rows.
            noise = (over_rows(gradient, gradient) / total * len(gradient) + 20 * noise) / (
                len(gradient) + 20
            )
        sums, squares, term_gradients = np.zeros((3, len(parent)))
        _add_moments(shared.values, rows, hessian, gradient, sums, squares, term_gradients)
        centres = np.append(0, sums[1:] / total)
        spread = squares - total * np.square(centres)
        ridge = rules.ridge * max(self._options.given_shrinkage / RIDGE, 1)
        gains = (
            np.square(term_gradients - centres * gradient.sum())
            / (spread + ridge)
            / (noise or np.inf)
        )
        used = np.flatnonzero(parent[1:]) + 1
        room = shared.most - len(used)
        is_open = shared.may_change & ~rules.clashing(used) & ((parent != 0) | (room > 0))
        is_open[0] = False
        tried = np.argsort(-np.round(gains * is_open, 6), kind="stable")[:_TRIED_CHANGES]
        terms = np.append(0, tried[gains[tried] * is_open[tried] > SCORECARD_CHANGE_GAIN])
        centred = np.ones((len(terms), len(rows)))
        if len(terms) > 1:
            centred[1:] = shared.values_of(terms[1:], rows) - centres[terms[1:], None]
            gram = (over_rows(centred * hessian, centred) + np.diag(ridge[terms])) / noise
            most = min(_MOST_CHANGES[len(self._block) > LARGE], room or _TRIED_CHANGES)
            descent = -over_rows(centred, gradient) / noise
            kept = forward(gram, descent, rules.take(terms), SCORECARD_CHANGE_GAIN, most)
            terms, centred = terms[kept], centred[kept]
        chance = np.where(terms, BEST_TERM_GAIN, 1.0)
        ridge = ridge[terms] + spread[terms] * chance / np.maximum(gains[terms] - chance, 1e-3)
        change = newton(shared.loss, centred, response, weight, score, ridge)
        moved = np.einsum("i,ir", change, centred)
        change[0] -= change @ centres[terms]
        return terms, change, moved


@kernel_taking(lambda values, rows, *_: 3 * len(rows) * values.shape[1])
def _add_moments(
    values: Array,
    rows: Array,
    hessian: Array,
    gradient: Array,
    sums: Array,
    squares: Array,
    term_gradients: Array,
) -> None:
    """By term, in one pass and with no copy, since the values far outgrow the cache."""
    for i in range(len(rows)):
        ahead = values[rows[min(i + _ROWS_AHEAD, len(rows) - 1)]]
        for term in range(0, len(ahead), 2 * _TERMS_PER_LINE):
            prefetch(ahead[term : term + _TERMS_PER_LINE + 1])
        row, weight, row_gradient = unsigned(rows[i]), hessian[i], gradient[i]
        for term in range(values.shape[1]):
            value = values[row, term]
            sums[term] += weight * value
            squares[term] += weight * value * value
            term_gradients[term] += row_gradient * value
