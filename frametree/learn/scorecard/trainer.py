"""Split by a model tree on the shared equation's residuals, and adjust it at each node."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding, Regressors
from frametree.learn.scorecard.offer import LARGE
from frametree.learn.scorecard.selection import WIDEST_SCORE, Rules, forward, newton, over_rows
from frametree.learn.scorecard.shared import RIDGE, Shared
from frametree.model.figures import ByLeaves
from frametree.model.grown import Grown
from frametree.model.header import Tuning
from frametree.model.shape import Shape
from frametree.model.table import missing_rows
from frametree.options import Options
from frametree.runtime.compiled import Array, kernel_taking, unsigned
from frametree.runtime.compiled.vectors import prefetch
from frametree.runtime.progress import Progress
from frametree.runtime.workers import A, R, Workers
from frametree.search.criteria import criterion_for
from frametree.search.in_memory import InMemory
from frametree.targets import Target
from frametree.targets.links import IDENTITY

# In units of one row's noise.
_CHANGE_GAIN, _SPLIT_GAIN = 6.0, 25.0
_BY_CHANCE = 4.0  # what a change that is chosen among many gains if it is not real
_MOST_CHANGES = 3, 5  # at one node: in a small table, and in a large one
_TRIED_CHANGES = 8  # the best on their own, among which those are chosen
_CURVES = 6  # that a split may rescale on their own
_ROWS_PER_LEAF = 400  # in a large table
_ROWS_AT_ONCE = 5000
_ROWS_AHEAD, _TERMS_PER_LINE = 6, 8  # to fetch, since a node's rows lie far apart
_SLOPES = 5  # where they begin in a summary


class Scorecard:
    """A trainer for rows in memory. Its trees hold each node's equation as their summary."""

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
            flags=tuple(term.flag for term in terms),
        )

    # The splits

    @functools.cached_property
    def _whole_root(self) -> Array:
        return self._shared.coefficients(None, np.arange(len(self._block)))

    @functools.cached_property
    def working(self) -> tuple[Block, Encoding]:
        """The residuals as a target, with the curves that matter most as regressors."""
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
        keys = self._block.keys
        if encoding.directions.any():  # equations on two sides of a cut could cross
            keys = np.where(encoding.directions[:, None], 0, keys)
        block = Block(keys, residual, weight / self._weight_scale, self._block.fold, regressors)
        return block, replace(
            encoding,
            criterion="squared_error",
            classes=None,
            target_centre=0.0,
            directions=0 * encoding.directions,
            rows=len(block),
            weight=float(block.weight.sum()),
            weighted=encoding.weighted or shared.link is not IDENTITY,
        )

    @functools.cached_property
    def _search(self) -> InMemory:
        options, (block, encoding) = self._options, self.working
        most = 10 if len(block) <= LARGE else min(len(block) // _ROWS_PER_LEAF, 256)
        options = replace(
            options,
            max_leaf_nodes=options.max_leaf_nodes or most,
            min_gain=max(options.min_gain, _SPLIT_GAIN * self._shared.noise) / self._weight_scale,
        )
        criterion = criterion_for("squared_error", "linear")
        return InMemory(block, encoding, criterion, options, self._workers, Progress())

    def each(self, job: Callable[[A], R], items: Iterable[A]) -> list[R]:
        return self._search.each(job, items)

    def grow(
        self, min_leaf: int, fold: int | None = None, share: float = 1.0, least_error: float = 0.0
    ) -> Grown:
        grown = self._search.grow(min_leaf, fold, share)
        leaf = grown.router(self.encoding).leaves(self._block.keys)
        return self.with_equations(grown, leaf, fold)

    def total(
        self,
        measure: Callable[[Block], Array],
        fold: int | None = None,
        combine: Callable[[Array, Array], Array] = np.add,
    ) -> Array:
        """Only a fold's rows are scored, and so need the values of their terms."""
        if fold is None:
            return measure(self._block)

        def of_run(rows: Array) -> Array:
            regressors = self._shared.values[rows, 1:] * self._spans + self.encoding.regressors.low
            return measure(replace(self._block.take(rows), regressors=regressors))

        rows = np.flatnonzero(self._block.is_in(fold))
        runs = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        return functools.reduce(combine, map(of_run, runs))

    # Each node's equation

    def with_equations(self, grown: Grown, leaf: Array, fold: int | None = None) -> Grown:
        rows = np.arange(len(leaf)) if fold is None else np.flatnonzero(~self._block.is_in(fold))
        rows = rows[np.argsort(leaf[rows], kind="stable")]
        found, totals = self._down_the_tree(grown.shape, leaf[rows], rows, fold)
        shared, slopes = self._shared, found[:, 1:] / self._spans
        intercept = shared.start[0] + found[:, 0] - slopes @ self.encoding.regressors.low
        bounds = shared.start[0] - WIDEST_SCORE, shared.start[0] + WIDEST_SCORE
        if shared.link is IDENTITY:
            bounds = shared.response.min(), shared.response.max()
        nodes = grown.nodes.copy()
        nodes["weight"], nodes["value"], nodes["error"], *losses = totals.T
        summary = np.column_stack([*losses, np.tile(bounds, (len(nodes), 1)), intercept, slopes])
        return Grown(grown.shape, nodes, grown.tests, grown.levels, summary)

    def _down_the_tree(
        self, shape: Shape, leaf: Array, rows: Array, fold: int | None
    ) -> tuple[Array, Array]:
        """Each node's coefficients; and its weight, mean, deviance and two validation losses."""
        shared, rules = self._shared, self._shared.rules.take(self._shared.pool)
        response, weight = shared.response[rows], self._block.weight[rows]
        found = np.zeros((len(shape.right), len(shared.pool)))
        totals = np.zeros((len(shape.right), 5))
        found[0] = self._whole_root if fold is None else shared.coefficients(fold, rows)
        score = shared.start[0] + (shared.values @ found[0])[rows]
        starts = np.searchsorted(leaf, np.arange(len(found) + 1))
        for node in range(len(found)):
            run = slice(starts[node], starts[shape.subtree_end(node)])
            if node:
                found[node], totals[node] = found[shape.parent[node]], totals[shape.parent[node]]
            if run.stop == run.start:
                continue
            if node:
                own = rows[run], response[run], weight[run], score[run]
                terms, change, moved = self._adjustment(found[node], rules, *own)
                found[node, terms] += change
                score[run] += moved
            total, deviance = weight[run].sum(), shared.link.deviance(response[run], score[run])
            mean = over_rows(weight[run], response[run]) / total
            totals[node, :3] = total, mean, max(over_rows(weight[run], deviance), 0)
            if fold is None:
                totals[node, 3:] = self._validation_losses(rows[run], score[run], mean)
        return found, totals

    def _validation_losses(self, rows: Array, score: Array, mean: float) -> tuple[float, float]:
        """That of the equation without class weights, and that of the mean with them."""
        kind, classes = self.encoding.target_type, self.encoding.classes
        target, weight = self._block.target[rows], self._block.weight[rows]
        own = weight / classes.weights[target.astype(np.intp)] if classes else weight
        level = np.full(len(rows), self._shared.link.score(mean))
        fitted, by_mean = (kind.loss(kind.outputs_at(s), target) for s in (score, level))
        return max(over_rows(own, fitted), 0), max(over_rows(weight, by_mean), 0)

    def finished(self, grown: Grown, leaf: Callable[[], Array]) -> tuple[Grown, Encoding]:
        """Without the unused terms. `leaf` gives each row's, which few targets need."""
        used = np.flatnonzero(grown.summary[:, _SLOPES:].any(axis=0))
        summary = np.hstack([grown.summary[:, :_SLOPES], grown.summary[:, _SLOPES + used]])
        encoding = self.encoding.only(np.arange(len(self.encoding.features)), used)

        def predict() -> Array:
            own = summary[leaf()]
            values = self._shared.values[:, 1 + used] * self._spans[used] + encoding.regressors.low
            score = own[:, _SLOPES - 1] + np.einsum("ij,ij->i", own[:, _SLOPES:], values)
            return self._shared.link.mean(score.clip(own[:, 2], own[:, 3]))

        kind = encoding.roles.target_type.calibrated(self._block.recorded, predict, len(summary))
        roles = replace(encoding.roles, target_type=kind)
        return replace(grown, summary=summary), replace(encoding, roles=roles)

    def _adjustment(
        self, parent: Array, rules: Rules, rows: Array, response: Array, weight: Array, score: Array
    ) -> tuple[Array, Array, Array]:
        """An offset and a few changes, each shrunk by the share of its gain that is chance.

        It gives their terms, their sizes and what they add to each row's score.
        """
        shared = self._shared
        mean = shared.link.mean(score)
        variance = np.maximum(shared.link.variance(mean), 1e-12)
        pulls, curvature = weight * (response - mean), weight * variance
        noise, total = shared.noise, curvature.sum()
        if shared.link is IDENTITY:  # where one segment may be far noisier than another
            noise = (over_rows(pulls, pulls) / total * len(pulls) + 20 * noise) / (len(pulls) + 20)
        sums, squares, pulled = np.zeros((3, len(parent)))
        _add_moments(shared.values, rows, curvature, pulls, sums, squares, pulled)
        centres = np.append(0, sums[1:] / total)
        spread = squares - total * np.square(centres)
        ridge = rules.ridge * max(self._options.given_shrinkage / RIDGE, 1)
        gains = np.square(pulled - centres * pulls.sum()) / (spread + ridge) / (noise or np.inf)
        used = np.flatnonzero(parent[1:]) + 1
        room = shared.most - len(used)
        is_open = shared.may_change & ~rules.clashing(used) & ((parent != 0) | (room > 0))
        is_open[0] = False
        tried = np.argsort(-np.round(gains * is_open, 6), kind="stable")[:_TRIED_CHANGES]
        terms = np.append(0, tried[gains[tried] * is_open[tried] > _CHANGE_GAIN])
        centred = np.ones((len(terms), len(rows)))
        if len(terms) > 1:
            centred[1:] = shared.values_of(terms[1:], rows) - centres[terms[1:], None]
            gram = (over_rows(centred * curvature, centred) + np.diag(ridge[terms])) / noise
            most = min(_MOST_CHANGES[len(self._block) > LARGE], room or _TRIED_CHANGES)
            pull = over_rows(centred, pulls) / noise
            kept = forward(gram, pull, rules.take(terms), _CHANGE_GAIN, most)
            terms, centred = terms[kept], centred[kept]
        chance = np.where(terms, _BY_CHANCE, 1.0)
        ridge = ridge[terms] + spread[terms] * chance / np.maximum(gains[terms] - chance, 1e-3)
        change = newton(shared.link, centred, response, weight, score, ridge)
        moved = np.einsum("i,ir", change, centred)
        change[0] -= change @ centres[terms]
        return terms, change, moved


@kernel_taking(lambda values, rows, *_: 3 * len(rows) * values.shape[1])
def _add_moments(
    values: Array,
    rows: Array,
    curvature: Array,
    pulls: Array,
    sums: Array,
    squares: Array,
    pulled: Array,
) -> None:
    """By term, in one pass and with no copy, since the values far outgrow the cache."""
    for i in range(len(rows)):
        ahead = values[rows[min(i + _ROWS_AHEAD, len(rows) - 1)]]
        for term in range(0, len(ahead), 2 * _TERMS_PER_LINE):
            prefetch(ahead[term : term + _TERMS_PER_LINE + 1])
        row, weight, pull = unsigned(rows[i]), curvature[i], pulls[i]
        for term in range(values.shape[1]):
            value = values[row, term]
            sums[term] += weight * value
            squares[term] += weight * value * value
            pulled[term] += pull * value


def over_all_rows(
    grown: Grown, tuning: Tuning, encoding: Encoding, by_leaves: ByLeaves
) -> tuple[Grown, Tuning]:
    """A tree from a sample, with the counts and means of the whole table, and losses to scale."""
    nodes, summary = grown.nodes.copy(), grown.summary.copy()
    by_leaf = by_leaves(functools.partial(_sums_by_leaf, grown, encoding.target_type))
    rows, weight, total = grown.shape.sum_up(by_leaf[:, :3]).T
    growth = weight[0] / nodes["weight"][0]
    nodes["start"] = by_leaf[:, 0].cumsum() - by_leaf[:, 0]
    nodes["stop"], nodes["missing_rows"] = nodes["start"] + rows, by_leaf[:, 3]
    nodes["weight"], nodes["value"] = weight, total / weight
    nodes["error"] *= growth
    summary[:, :2] *= growth
    if tuning.path is not None:
        tuning = replace(tuning, path=tuning.path.with_columns(pl.exclude("leaves") * growth))
    return replace(grown, nodes=nodes, summary=summary), tuning


def _sums_by_leaf(grown: Grown, kind: Target, leaf: Array, block: Block) -> Array:
    """The last column is of each split's missing rows."""
    amounts = None, block.weight, block.weight * kind.response(block.target)
    sums = [np.bincount(leaf, amount, len(grown.nodes)) for amount in amounts]
    return np.column_stack([*sums, missing_rows(grown, leaf, block)])
