"""The equation that all of a scorecard's leaves share, and the terms that they may change."""

import math

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.tags import Fold
from frametree.folds.lots import lots_of, sample_by_lot
from frametree.learn.scorecard.offer import LARGE, Offer
from frametree.learn.scorecard.selection import Rules, newton, stepwise
from frametree.runtime.compiled import Array

# Gains are in units of one row's noise, and ridges in rows.
_LEAST_GAINS = (1000, 200, 60, 25, 12, 7, 4.5, 3)  # of a term, for the folds to choose from
_USUAL_GAIN = 4.5
RIDGE, _FLAG_VARIANCE = 3.0, 2.0
_SHARED, _SPARE = 0.8, 8  # the share of a leaf's terms, and how many more it may choose among
_FLATTEST = 0.05  # of the mean Hessian, so that no row's working residual is huge


class Shared:
    """`pool` has the terms of the offer that are still wanted, and `values` theirs by row."""

    def __init__(
        self, block: Block, encoding: Encoding, most: int | None, least_gain: float | None
    ) -> None:
        self._block = block
        self.loss, self.response = (
            encoding.target_type.loss,
            encoding.target_type.response(block.target),
        )
        growth = math.sqrt(len(block) / LARGE)
        self.most = most or (24 if growth <= 1 else min(round(40 * growth), 100))
        self.offer = Offer(block, encoding, self.response)
        self.mean = float(np.average(self.response, weights=block.weight))
        self.start = np.full(len(block), self.loss.link(self.mean))
        self._by_fold = self._choose(encoding, least_gain)

    def working(self, score: Array) -> tuple[Array, Array]:
        """Return the working residuals and weights of iteratively reweighted least squares."""
        gradient, hessian = self.loss.gradient_hessian(self.response, score)
        hessian = np.maximum(hessian, _FLATTEST * hessian.mean() or 1.0)
        return -gradient / hessian, self._block.weight * hessian

    def _choose(self, encoding: Encoding, least_gain: float | None) -> dict[Fold | None, Array]:
        """The offer's terms that are chosen: for all rows, and for those outside each fold."""
        block, offer, everything = self._block, self.offer, np.arange(len(self._block))
        score, most = self.start, math.ceil(_SHARED * self.most)
        if not self.loss.has_identity_link:  # a first equation says how much each row should count
            residual, weight = self.working(score)
            rows = everything
            if len(block) > LARGE:
                rows = sample_by_lot(lots_of(block, encoding), LARGE)
            gram = offer.of_all_terms(offer.gram(rows, weight, residual))
            rules = self._rules_for(gram, len(rows))
            noise = _noise(weight[rows], residual[rows]) / (gram[-1, -1] or 1)
            ((terms, _),) = stepwise(gram, rules, noise, [12], most)
            values = offer.values(terms, len(block))
            some = values[rows].T, self.response[rows], block.weight[rows], score[rows]
            score = score + values @ newton(self.loss, *some, rules.ridge[terms])
        residual, weight = self.working(score)
        response = score - self.start + residual

        folds = [[Fold(scheme, k) for k in range(encoding.n_folds)] for scheme in encoding.schemes]
        members = {k: np.flatnonzero(block.is_in(k)) for scheme in folds for k in scheme}
        grams = {k: offer.gram(rows, weight, response) for k, rows in members.items()}
        parts = [grams[k] for k in folds[0]] if folds else []
        basic = np.sum(parts, axis=0) if parts else offer.gram(everything, weight, response)
        gram = offer.of_all_terms(basic)
        self.rules = rules = self._rules_for(gram, len(block))
        noise = _noise(weight, residual) / (weight @ np.square(residual) or 1)

        paths, losses = {}, {}
        for fold, own in grams.items():
            if 0 < len(members[fold]) < len(block):
                held, share = offer.of_all_terms(own), 1 - len(members[fold]) / len(block)
                paths[fold] = list(stepwise(gram - held, rules, noise / share, _LEAST_GAINS, most))
                losses[fold] = [held[-1, -1], *(_error(held, *step) for step in paths[fold])]
        if least_gain is None:
            by_scheme = [
                np.sum([losses[k] for k in scheme if k in losses], axis=0) for scheme in folds
            ]
            least_gain = _best_gain([own for own in by_scheme if np.any(own)], noise)
        self.least_gain, step = least_gain, _LEAST_GAINS.index(least_gain)
        *_, (terms, found) = stepwise(gram, rules, noise, _LEAST_GAINS[: step + 1], most)
        self.noise = noise * max(_error(gram, terms, found), 1e-12 * gram[-1, -1])

        # A node may also take up a term that was nearly chosen, or any whole line.
        ((spare, _),) = stepwise(gram, rules, noise, [1], self.most + _SPARE)
        lines = np.flatnonzero((offer.side == 0) & ~offer.is_flag)[: self.most]
        changing = np.unique(np.concatenate([terms, spare, lines]))
        by_fold: dict[Fold | None, Array] = {k: path[step][0] for k, path in paths.items()}
        self.pool = np.unique(np.concatenate([changing, *by_fold.values()]))
        self.may_change = np.isin(self.pool, changing) & (offer.sign[self.pool] == 0)
        self.values = offer.values(self.pool, len(block))
        return by_fold | {None: terms}

    def _rules_for(self, gram: Array, rows: int) -> Rules:
        offer, weight = self.offer, gram[0, 0]
        squares, means = gram.diagonal()[:-1] / weight, gram[0, :-1] / weight
        variance = np.maximum(squares - np.square(means), 1e-6)
        variance[offer.is_flag] = _FLAG_VARIANCE
        variance[0] = 1e-9
        return Rules(RIDGE * variance * weight / rows, offer.line, offer.side, offer.sign)

    def values_of(self, places: Array, rows: Array) -> Array:
        """A row for each of these terms of the pool."""
        return np.ascontiguousarray(self.values.take(rows[:, None] * len(self.pool) + places).T)

    def coefficients(self, fold: Fold | None, rows: Array) -> Array:
        """The coefficients of all the pool's terms."""
        terms, found = self._by_fold.get(fold, self._by_fold[None]), np.zeros(len(self.pool))
        some = self.response[rows], self._block.weight[rows], self.start[rows]
        while True:
            at = np.searchsorted(self.pool, terms)
            own = newton(self.loss, self.values_of(at, rows), *some, self.rules.ridge[terms])
            if (is_right := own * self.rules.sign[terms] >= 0).all():
                found[at] = own
                return found
            terms = terms[is_right]


def _noise(weight: Array, residual: Array) -> float:
    """What a term gains by chance."""
    return float(np.square(weight * residual).sum() / weight.sum())


def _error(gram: Array, terms: Array, found: Array) -> float:
    return float(gram[-1, -1] + found @ (gram[terms][:, terms] @ found - 2 * gram[-1, terms]))


def _best_gain(by_scheme: list[Array], noise: float) -> float:
    """The greatest that does nearly as well as the best, on the worst kind of folds."""
    if not by_scheme:
        return _USUAL_GAIN
    losses = np.max([own[1:] / own[0] for own in by_scheme], axis=0)
    slack = noise * abs(losses.min()) + 0.002 * max(min(losses.min(), 1 - losses.min()), 0)
    return float(_LEAST_GAINS[int(np.argmax(losses <= losses.min() + slack))])
