"""The equation that all of a scorecard's leaves share, and the terms that they may change."""

import functools
import math
from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.tags import Fold
from frametree.learn.scorecard.columns import Columns
from frametree.learn.scorecard.gram import RESPONSE, squared_error, term_gram
from frametree.learn.scorecard.knots import LARGE
from frametree.learn.scorecard.level_groups import group_levels
from frametree.learn.scorecard.newton import Weighted, minimise
from frametree.learn.scorecard.rows import CardRows
from frametree.learn.scorecard.slots import NumberSlots
from frametree.learn.scorecard.stepwise import Stepwise
from frametree.learn.scorecard.term_table import CONSTANT, TermTable, joined, placed
from frametree.learn.scorecard.working import Working
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers

# Gains are in units of one row's noise.
_LEAST_GAINS = (1000, 200, 60, 25, 12, 7, 4.5, 3)  # of a term, for the folds to choose from
_USUAL_GAIN = 4.5
_PLAIN_GAIN = 12  # of the terms in a first equation, which only says how much each row counts
_SPARE_GAIN = 1
_SHARED = 0.8  # the share of a leaf's terms
_SPARE = 8  # terms, beyond those that a leaf may have, that it may choose among
_EVENTS_PER_TERM = 4  # with fewer, a term can fit one event
_FIRST_ROWS = 5000
GRAM_ROWS = 50_000


class Equation(NamedTuple):
    """A shared equation, among the terms that the nodes of its tree may take up."""

    table: TermTable
    coefficients: Array
    may_change: Array  # by term
    noise: float  # what a term gains by chance
    explained: float = 0.0  # of the error of the least squares


class _Path(NamedTuple):
    """One search for terms, and their coefficients at each of the least gains in turn."""

    table: TermTable
    steps: list[Array]
    noises: list[float]


class SharedEquations:
    """Finds the shared equation of all the rows, or of those outside any fold.

    The folds choose how much a term must gain, unless `least_gain` is given.
    """

    def __init__(
        self,
        columns: Columns,
        block: Block,
        encoding: Encoding,
        max_terms: int | None,
        least_gain: float | None,
        workers: Workers,
    ) -> None:
        self._columns = columns
        self._rows = columns.rows
        self._block = block
        self._encoding = encoding
        self._start = encoding.target_type.loss.link(self._rows.mean)
        self.max_terms = max_terms or _default_terms(self._rows, encoding)
        self._most = math.ceil(_SHARED * self.max_terms)
        self._working = Working.near(self._first_curve(), GRAM_ROWS, self._rows, block, encoding)

        schemes = [
            [Fold(scheme, k) for k in range(encoding.n_folds)] for scheme in encoding.schemes
        ]
        folds = [fold for scheme in schemes for fold in scheme]
        self._grams = dict(zip(folds, workers.map(self._gram_of, folds), strict=True))
        parts = [self._grams[fold] for fold in schemes[0]] if schemes else [self._working.gram()]
        self._gram = functools.reduce(np.add, parts)
        self._candidates = self._working.with_ridges(columns.candidates, self._gram)
        self._paths: dict[Fold | None, _Path] = {}
        self.least_gain = least_gain or self._best_gain(schemes, workers)

    def without(self, fold: Fold | None, training: Array) -> Equation:
        """Return the equation of the rows outside a fold, which are `training`."""
        gram, share = self._training_gram(fold)
        path = self._paths.get(fold) or self._search(gram, share, self.least_gain)
        step = _LEAST_GAINS.index(self.least_gain)
        start = path.steps[step]
        may_change = self._changeable(path.table, start, gram, share)
        pool = np.flatnonzero(may_change | (start != 0) | self._is_always_kept(path.table))
        table = path.table.take(pool)
        noise = path.noises[step] / self._working.inflation
        explained = gram[RESPONSE, RESPONSE] - squared_error(
            gram, path.table.curve(start, self._rows.n_slots)
        )
        weighted = Weighted(self._rows, training, self._rows.weight)
        coefficients = self._fitted(weighted, table, start[pool], gram, noise)
        return Equation(table, coefficients, may_change[pool], noise, explained)

    # The least squares

    def _first_curve(self) -> Array:
        """Return a rough equation, near which the loss is taken to be quadratic."""
        rows = self._rows
        curve = np.zeros(rows.n_slots + 1)
        curve[CONSTANT] = self._start
        if self._encoding.target_type.loss.has_identity_link:
            return curve
        working = Working.near(curve, _FIRST_ROWS, rows, self._block, self._encoding)
        gram = working.gram()
        table = working.with_ridges(self._columns.candidates, gram)
        search = Stepwise(gram, table, working.noise, self._most)
        chosen = np.union1d(CONSTANT, np.flatnonzero(search.select(_PLAIN_GAIN, self._most)))
        table = table.take(chosen)
        start = np.where(chosen == CONSTANT, self._start, 0)
        products = term_gram(gram, table)
        fitted = minimise(working.weighted_sample(), table, start, products, 2 * search.noise)
        return table.curve(fitted, rows.n_slots)

    def _gram_of(self, fold: Fold) -> Array:
        return self._working.gram(self._block.is_in(fold)[self._working.sample])

    def _training_gram(self, fold: Fold | None) -> tuple[Array, float]:
        """Return the Gram matrix of the rows outside a fold, and their share of the sample."""
        if fold is None:
            return self._gram, 1.0
        held_out = self._grams[fold] if fold in self._grams else self._gram_of(fold)
        share = 1 - self._block.is_in(fold)[self._working.sample].mean()
        return (self._gram - held_out, float(share)) if share else (self._gram, 1.0)

    # The terms

    def _stepwise(self, gram: Array, share: float, table: TermTable) -> Stepwise:
        noise = self._working.noise
        noise = noise._replace(share=noise.share / share)
        return Stepwise(gram, table, noise, min(self.max_terms + _SPARE, len(table.terms)))

    def _search(self, gram: Array, share: float, down_to: float) -> _Path:
        search = self._stepwise(gram, share, self._with_groups(gram, share))
        path = _Path(search.table, [], [])
        for least_gain in _LEAST_GAINS[: _LEAST_GAINS.index(down_to) + 1]:
            path.steps.append(search.select(least_gain, self._most))
            path.noises.append(search.noise)
        return path

    def _with_groups(self, gram: Array, share: float) -> TermTable:
        """Return the candidates, with groups of levels by what the others leave unexplained."""
        grouped = [i for i, slots in enumerate(self._columns.slots, start=1) if slots.is_grouped]
        if not grouped:
            return self._candidates
        search = self._stepwise(gram, share, self._candidates)
        curve = search.table.curve(search.select(_PLAIN_GAIN, self._most), self._rows.n_slots)
        is_quadratic = self._encoding.target_type.loss.has_identity_link
        tables = [self._candidates]
        for column in grouped:
            slots = slice(*self._rows.first_slot[column : column + 2])
            descent = gram[slots, RESPONSE] - np.einsum("ij,j", gram[slots], curve)
            weight = gram[CONSTANT, slots]
            noise = _noise_within_levels(
                descent, weight, search.noise, self._working.noise.share / share
            )
            groups = group_levels(descent, weight, noise, 0 if is_quadratic else noise)
            groups.terms["ridge"] += self._working.flag_ridge
            tables.append(placed(groups, column, slots.start))
        return joined(tables)

    def _changeable(self, table: TermTable, shared: Array, gram: Array, share: float) -> Array:
        """Tell which terms a node may change: the shared, those nearly chosen, and whole lines."""
        terms = table.terms
        spare = self._stepwise(gram, share, table).select(_SPARE_GAIN, self.max_terms + _SPARE)
        may_change = (shared != 0) | (spare != 0)
        lines = np.flatnonzero(terms["is_hinge"] & (terms["side"] == 0))
        is_idle = ~np.isin(terms["column"][lines], terms["column"][may_change])
        may_change[lines[np.argsort(is_idle, stable=True)[: self.max_terms]]] = True
        may_change[CONSTANT] = False
        return np.asarray(may_change & (terms["sign"] == 0))

    def _is_always_kept(self, table: TermTable) -> Array:
        """Tell the constant, and the indicators by which a model knows its columns' codes."""
        has_codes = [isinstance(s, NumberSlots) and len(s.codes) > 0 for s in self._columns.slots]
        is_kept = np.array([True, *has_codes])[table.terms["column"]]
        return np.asarray(is_kept & ~table.terms["is_hinge"])

    def _fitted(
        self, training: Weighted, table: TermTable, start: Array, gram: Array, noise: float
    ) -> Array:
        start = start.copy()
        chosen = np.union1d(CONSTANT, np.flatnonzero(start))
        start[CONSTANT] += self._start
        return fit_terms(training, table, chosen, start, gram, noise)

    # The least gain

    def _best_gain(self, schemes: list[list[Fold]], workers: Workers) -> float:
        """Return the greatest that does nearly as well as the best, on the worst kind of folds."""
        folds = [fold for fold, gram in self._grams.items() if gram[CONSTANT, CONSTANT]]
        folds = [fold for fold in folds if not self._block.is_in(fold).all()]
        errors = dict(zip(folds, workers.map(self._held_out_errors, folds), strict=True))
        totals = [sum(errors[fold] for fold in scheme if fold in errors) for scheme in schemes]
        ratios = [total[1:] / total[0] for total in map(np.atleast_1d, totals) if total[0]]
        if not ratios:
            return _USUAL_GAIN
        losses = np.max(ratios, axis=0)
        least = losses.min()
        slack = self._working.noise.share * abs(least) + 0.002 * max(min(least, 1 - least), 0)
        return float(_LEAST_GAINS[int(np.argmax(losses <= least + slack))])

    def _held_out_errors(self, fold: Fold) -> Array:
        """Return a fold's error about the mean, and then at each least gain."""
        path = self._paths[fold] = self._search(*self._training_gram(fold), _LEAST_GAINS[-1])
        gram = self._grams[fold]
        curves = [path.table.curve(step, self._rows.n_slots) for step in path.steps]
        return np.array([gram[RESPONSE, RESPONSE], *(squared_error(gram, c) for c in curves)])


def _default_terms(rows: CardRows, encoding: Encoding) -> int:
    """Return the most terms in a leaf: more for a large table, and fewer where events are few."""
    growth = math.sqrt(len(rows.response) / LARGE)
    by_rows = 24 if growth <= 1 else min(round(40 * growth), 100)
    if encoding.target_type.loss.has_identity_link or encoding.roles.max_count > 1:
        return by_rows
    n_events = float(np.count_nonzero(rows.response))
    if encoding.classes:
        n_events = min(n_events, len(rows.response) - n_events)
    elif not encoding.target_type.options["event"]:  # a row may hold many
        n_events = max(n_events, float(rows.response @ rows.weight))
    return int(min(by_rows, n_events // _EVENTS_PER_TERM))


def fit_terms(
    training: Weighted, table: TermTable, chosen: Array, start: Array, gram: Array, noise: float
) -> Array:
    """Return every term's coefficient when only the chosen ones are fitted, with their signs."""
    while True:
        terms = table.take(chosen)
        fitted = minimise(training, terms, start[chosen], term_gram(gram, terms), noise)
        is_right = fitted * terms.terms["sign"] >= 0
        if is_right.all():
            coefficients = np.zeros(len(start))
            coefficients[chosen] = fitted
            return coefficients
        chosen = chosen[is_right]


def _noise_within_levels(descent: Array, weight: Array, noise: float, share: float) -> float:
    """Take from the noise what the levels themselves explain, and allow for their number."""
    has_rows = weight > 0
    explained = share * (descent[has_rows] * (descent[has_rows] / weight[has_rows])).sum()
    left = 1 - share * np.count_nonzero(has_rows)
    if left < 0.5:
        return noise
    return float(np.clip((noise - explained) / left, noise / 100, noise))
