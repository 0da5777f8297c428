"""Choose an equation's terms from their weighted products, and fit it by Newton's method."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from frametree.runtime.compiled import Array
from frametree.targets.losses import Loss

_BEND = 1.5  # a further term in one line must gain this many times as much, or lines would zigzag
_FEW_TERMS = 10
_TIE = 1e-7
_NOISE_FLOOR = 1e-12  # of the response's squares, which is all that a perfect fit leaves
_MOST_STEPS, _MOST_HALVINGS = 25, 12
_CONVERGED = 1e-5  # of the deviance
WIDEST_SCORE = 30.0  # on either side of the average, for a link that is not the identity


class Rules(NamedTuple):
    """By term. Term 0 is the constant, which is always kept."""

    ridge: Array
    line: Array  # the same for all terms of one broken line
    side: Array  # a line with terms from one end only has no more ranges than terms
    sign: Array  # that its coefficient must have, or 0

    def take(self, terms: Array) -> "Rules":
        return Rules(*(part[terms] for part in self))

    def clashing(self, chosen: Sequence[int] | Array) -> Array:
        sides = np.bincount(self.line[chosen], self.side[chosen], self.line.max() + 1)
        return np.asarray(sides[self.line] * self.side < 0)


def stepwise(
    gram: Array, rules: Rules, noise: float, least_gains: Sequence[float], most: int
) -> Iterator[tuple[Array, Array]]:
    """The terms and their coefficients at each least gain, which is in units of the noise.

    The response is last in `gram`. The noise is `noise` times the error that is left.
    """
    products, sums, squares = gram[:-1, :-1], gram[-1, :-1], gram[-1, -1]
    own_squares, chosen = products.diagonal() + rules.ridge, [0]
    is_open, gains = np.ones(len(sums), bool), np.empty(0)
    is_open[0] = False
    for least in least_gains:
        while True:
            if not len(gains):
                at = np.array(chosen)
                across = products[at]
                inverse = np.linalg.inv(across[:, at] + np.diag(rules.ridge[at]))
                found = inverse @ sums[at]
                unit = noise * max(squares - found @ sums[at], _NOISE_FLOOR * squares) or np.inf
                in_line = np.bincount(rules.line[at], minlength=rules.line.max() + 1)[rules.line]
                losses = np.square(found) / inverse.diagonal() / unit
                losses[in_line[at] > 1] /= _BEND
                losses[found * rules.sign[at] < 0] = -1
                losses[0] = np.inf
                descent = sums - found @ across
                room = own_squares - np.einsum("ij,ij->j", inverse @ across, across)
                gains = np.square(descent) / np.maximum(room, rules.ridge / 2) / unit
                gains[in_line > 0] /= _BEND
                gains *= is_open & (descent * rules.sign >= 0) & ~rules.clashing(at)
            worst = int(np.argmax(losses <= losses.min() + _TIE * abs(losses.min())))
            if losses[worst] < least * (1 - _TIE) or len(chosen) > most + 1:
                is_full = len(chosen) > most + 1
                if is_full and worst == len(chosen) - 1:  # no exchange helps
                    is_open[:] = False
                chosen.pop(worst)  # and it stays closed, so that the search ends
            elif gains.max() > least:
                chosen.append(best := int(np.argmax(gains >= gains.max() * (1 - _TIE))))
                is_open[best] = False
            else:
                break
            gains = np.empty(0)
        yield at, found


def forward(gram: Array, descent: Array, rules: Rules, least: float, most: int) -> list[int]:
    """Select a node's few changes forward, where `stepwise` would take most of the fit's time.

    `descent` is the negative gradient of each term.
    """
    chosen, is_open = [0], np.arange(len(descent)) > 0
    while len(chosen) <= most:
        gains = np.square(descent) / np.where(is_open, gram.diagonal(), np.inf)
        if gains[best := int(np.argmax(gains >= gains.max() * (1 - _TIE)))] <= least:
            break
        chosen.append(best)
        is_open &= (rules.line != rules.line[best]) | (rules.side * rules.side[best] >= 0)
        is_open[best], along = False, gram[best] / gram[best, best]
        gram, descent = gram - along[:, None] * gram[best], descent - along * descent[best]
    return chosen


def over_rows(first: Array, second: Array) -> Any:
    """`first @ second.T`. For a few terms BLAS's threads save nothing, and then go on spinning."""
    if first.ndim == 2 and len(first) > _FEW_TERMS:
        return first @ second.T
    return np.einsum("ir,jr->ij" if second.ndim == 2 else "...r,r", first, second)


def newton(
    loss: Loss, terms: Array, response: Array, weight: Array, offset: Array, ridge: Array
) -> Array:
    """Return the coefficients of least penalised deviance, by Newton's method.

    A step is halved until it helps, since for a rare class a whole one overshoots.
    """
    coefficients = np.zeros(len(terms))
    raw_prediction = offset
    is_quadratic = loss.has_identity_link
    objective = np.inf if is_quadratic else over_rows(weight, loss.deviance(response, offset))
    for _ in range(_MOST_STEPS):
        row_gradient, row_hessian = loss.gradient_hessian(response, raw_prediction)
        gradient = over_rows(terms, weight * row_gradient) + ridge * coefficients
        hessian = over_rows(terms * (weight * row_hessian), terms) + np.diag(ridge)
        step = np.linalg.solve(hessian, -gradient)
        if is_quadratic:
            return np.asarray(coefficients + step)
        if -step @ gradient <= _CONVERGED * objective:
            return np.asarray(coefficients + step) if np.abs(step).max() < 1 else coefficients
        change = np.einsum("i,ir", step, terms)
        for _ in range(_MOST_HALVINGS):
            with np.errstate(all="ignore"):
                deviance = over_rows(weight, loss.deviance(response, raw_prediction + change))
            new_objective = deviance + ridge @ np.square(coefficients + step)
            if new_objective < objective:
                break
            step = step / 2
            change = change / 2
        else:
            break
        coefficients = coefficients + step
        raw_prediction = raw_prediction + change
        objective = new_objective
    return coefficients
