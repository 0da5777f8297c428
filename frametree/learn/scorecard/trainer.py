"""Split by a model tree on the shared equation's residuals, and adjust it at each node."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding, Regressors
from frametree.features.keys import MISSING
from frametree.learn.scorecard.offer import LARGE
from frametree.learn.scorecard.selection import WIDEST_SCORE, Rules, forward, newton
from frametree.learn.scorecard.shared import RIDGE, Shared
from frametree.model.figures import ByLeaves
from frametree.model.grown import Grown
from frametree.model.shape import Shape
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.progress import Progress
from frametree.runtime.workers import A, R, Workers
from frametree.search.criteria import criterion_for
from frametree.search.in_memory import InMemory
from frametree.targets import Target
from frametree.targets.links import IDENTITY

# In units of one row's noise.
_CHANGE_GAIN, _SPLIT_GAIN = 6.0, 25.0
_BY_CHANCE = 4.0  # what a change that is chosen among many gains if it is not real
_MOST_CHANGES, _TRIED_CHANGES = (3, 5), 8  # in a small table, and in a large one
_CURVES = 6  # that a split may rescale on their own
_ROWS_PER_LEAF = 400  # in a large table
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
        return self._shared.coefficients(
            None, self._shared.values, self._shared.response, self._block.weight
        )

    @functools.cached_property
    def working(self) -> tuple[Block, Encoding]:
        """The residuals as a target, with the curves that matter most as regressors."""
        encoding, found = self.encoding, self._whole_root
        score = found @ self._shared.values
        residual, weight = self._shared.working(self._shared.start + score)
        self._weight_scale = weight.sum() / self._block.weight.sum()
        names = np.array(["", *(column.name for column in encoding.roles.regressors)])
        curves = [
            found[names == name] @ self._shared.values[names == name]
            for name in dict.fromkeys(names[1:][(found != 0)[1:] & self._shared.may_change[1:]])
        ]
        curves.sort(key=lambda curve: -curve.std())
        curves = curves[:_CURVES] + [score] * (len(curves) > _CURVES)
        regressors = (
            np.array([c / c.std() for c in curves if c.std()]).reshape(-1, len(score)).T.copy()
        )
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
            weighted=encoding.weighted or self._shared.link is not IDENTITY,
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
        return self.with_equations(
            grown, grown.router(self.encoding).leaves(self._block.keys), fold
        )

    def total(
        self,
        measure: Callable[[Block], Array],
        fold: int | None = None,
        combine: Callable[[Array, Array], Array] = np.add,
    ) -> Array:
        """Only a fold's rows are scored, and so need the values of their terms."""
        if fold is None:
            return measure(self._block)
        rows = np.flatnonzero(self._block.is_in(fold))
        values = self._shared.values[1:, rows].T * self._shared.offer.span[self._shared.pool[1:]]
        regressors = np.ascontiguousarray(values + self.encoding.regressors.low)
        return measure(replace(self._block.take(rows), regressors=regressors))

    # Each node's equation

    def with_equations(self, grown: Grown, leaf: Array, fold: int | None = None) -> Grown:
        rows = np.arange(len(leaf)) if fold is None else np.flatnonzero(~self._block.is_in(fold))
        rows = rows[np.argsort(leaf[rows], kind="stable")]
        found, totals = self._down_the_tree(grown.shape, leaf[rows], rows, fold)
        slopes = found[:, 1:] / self._shared.offer.span[self._shared.pool[1:]]
        intercept = self._shared.start[0] + found[:, 0] - slopes @ self.encoding.regressors.low
        bounds = self._shared.start[0] - WIDEST_SCORE, self._shared.start[0] + WIDEST_SCORE
        if self._shared.link is IDENTITY:
            bounds = self._shared.response.min(), self._shared.response.max()
        nodes = grown.nodes.copy()
        nodes["weight"], nodes["value"], nodes["error"], *losses = totals.T
        summary = np.column_stack([*losses, np.tile(bounds, (len(nodes), 1)), intercept, slopes])
        return Grown(grown.shape, nodes, grown.tests, grown.levels, summary)

    def _down_the_tree(
        self, shape: Shape, leaf: Array, rows: Array, fold: int | None
    ) -> tuple[Array, Array]:
        """Each node's coefficients; and its weight, mean, deviance and two validation losses."""
        values = self._shared.values.take(rows, axis=1)
        response, weight = self._shared.response[rows], self._block.weight[rows]
        found, totals = np.zeros((len(shape.right), len(values))), np.zeros((len(shape.right), 5))
        found[0] = (
            self._whole_root
            if fold is None
            else self._shared.coefficients(fold, values, response, weight)
        )
        score, rules = (
            self._shared.start[0] + found[0] @ values,
            self._shared.rules.take(self._shared.pool),
        )
        for node in range(len(found)):
            run = slice(*np.searchsorted(leaf, [node, shape.subtree_end(node)]))
            if node:
                found[node], totals[node] = found[shape.parent[node]], totals[shape.parent[node]]
            if run.stop == run.start:
                continue
            own = response[run], weight[run], score[run]
            if node:
                terms, change = self._adjustment(found[node], rules, values[:, run], *own)
                found[node, terms] += change
                score[run] += change @ values[terms, run]
            total, deviance = (
                weight[run].sum(),
                self._shared.link.deviance(response[run], score[run]),
            )
            mean = weight[run] @ response[run] / total
            totals[node, :3] = total, mean, max(float(weight[run] @ deviance), 0)
            if fold is None:
                totals[node, 3:] = self._validation_losses(rows[run], score[run], mean)
        return found, totals

    def _validation_losses(self, rows: Array, score: Array, mean: float) -> tuple[float, float]:
        """That of the equation without class weights, and that of the mean with them."""
        kind, classes = self.encoding.kind, self.encoding.classes
        target, weight = self._block.target[rows], self._block.weight[rows]
        own = weight / classes.weights[target.astype(np.intp)] if classes else weight
        level = np.full(len(rows), self._shared.link.score(mean))
        fitted, by_mean = (kind.loss(kind.outputs_at(s), target) for s in (score, level))
        return max(float(own @ fitted), 0), max(float(weight @ by_mean), 0)

    def without_unused_terms(self, grown: Grown) -> tuple[Grown, Encoding]:
        used = np.flatnonzero(grown.summary[:, _SLOPES:].any(axis=0))
        summary = np.hstack([grown.summary[:, :_SLOPES], grown.summary[:, _SLOPES + used]])
        features = np.arange(len(self.encoding.features))
        return replace(grown, summary=summary), self.encoding.only(features, used)

    def _adjustment(
        self,
        parent: Array,
        rules: Rules,
        values: Array,
        response: Array,
        weight: Array,
        score: Array,
    ) -> tuple[Array, Array]:
        """An offset and a few changes, each shrunk by the share of its gain that is chance."""
        mean = self._shared.link.mean(score)
        variance = np.maximum(self._shared.link.variance(mean), 1e-12)
        pulls, curvature = weight * (response - mean), weight * variance
        noise, total = self._shared.noise, curvature.sum()
        if self._shared.link is IDENTITY:  # where one segment may be far noisier than another
            noise = (pulls @ pulls / total * len(pulls) + 20 * noise) / (len(pulls) + 20)
        centres = values @ curvature / total
        centres[0] = 0
        spread = np.einsum("ij,ij,j->i", values, values, curvature) - total * np.square(centres)
        ridge = rules.ridge * max(self._options.given_shrinkage / RIDGE, 1)
        gains = (
            np.square(values @ pulls - centres * pulls.sum()) / (spread + ridge) / (noise or np.inf)
        )
        used = np.flatnonzero(parent[1:]) + 1
        room = self._shared.most - len(used)
        is_open = self._shared.may_change & ~rules.clashing(used) & ((parent != 0) | (room > 0))
        is_open[0] = False
        tried = np.argsort(-np.round(gains * is_open, 6), kind="stable")[:_TRIED_CHANGES]
        terms = np.append(0, tried[gains[tried] * is_open[tried] > _CHANGE_GAIN])
        centred = values[terms] - centres[terms, None]
        chance = np.array([1.0])
        if len(terms) > 1:
            gram = ((centred * curvature) @ centred.T + np.diag(ridge[terms])) / noise
            most = min(_MOST_CHANGES[len(self._block) > LARGE], room or _TRIED_CHANGES)
            kept = forward(gram, centred @ pulls / noise, rules.take(terms), _CHANGE_GAIN, most)
            terms, centred = terms[kept], centred[kept]
            chance = np.append(chance, np.full(len(kept) - 1, _BY_CHANCE))
        ridge = ridge[terms] + spread[terms] * chance / np.maximum(gains[terms] - chance, 1e-3)
        change = newton(self._shared.link, centred, response, weight, score, ridge)
        change[0] -= change @ centres[terms]
        return terms, change


def over_all_rows(grown: Grown, encoding: Encoding, by_leaves: ByLeaves) -> Grown:
    """A tree from a sample, with the counts and means of the whole table."""
    shape, nodes, summary = grown.shape, grown.nodes.copy(), grown.summary.copy()
    inner = np.flatnonzero(~shape.is_leaf)
    columns, place = np.unique(
        grown.tests["column"][nodes["first_test"][inner]], return_inverse=True
    )
    by_leaf = by_leaves(functools.partial(_sums_by_leaf, len(nodes), encoding.kind, columns))
    sums = shape.sum_up(by_leaf)
    growth = sums[0, 1] / nodes["weight"][0]
    nodes["start"] = by_leaf[:, 0].cumsum() - by_leaf[:, 0]
    nodes["stop"], nodes["weight"] = nodes["start"] + sums[:, 0], sums[:, 1]
    nodes["value"], nodes["missing_rows"][inner] = sums[:, 2] / sums[:, 1], sums[inner, 3 + place]
    nodes["error"] *= growth
    summary[:, :2] *= growth
    return replace(grown, nodes=nodes, summary=summary)


def _sums_by_leaf(nodes: int, kind: Target, columns: Array, leaf: Array, block: Block) -> Array:
    amounts = [None, block.weight, block.weight * kind.response(block.target)]
    amounts += [block.keys_of(column) == MISSING for column in columns]
    return np.column_stack([np.bincount(leaf, amount, nodes) for amount in amounts]).astype(float)
