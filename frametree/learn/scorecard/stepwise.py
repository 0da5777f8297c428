"""Choose the shared equation's terms from a Gram matrix, as the least gain falls step by step."""

from typing import NamedTuple

import numpy as np

from frametree.learn.scorecard.gram import RESPONSE, products_by_slot
from frametree.learn.scorecard.selection import (
    TIE,
    Selection,
    empty_selection,
    gain_of,
    join,
    leave,
    loss_without,
    restart,
)
from frametree.learn.scorecard.term_table import CONSTANT, TermTable, sum_with
from frametree.runtime.compiled import Array, helper, kernel_taking, passed_whole, signed

_BEND = 1.5  # a further hinge in one line must gain this many times as much, or lines would zigzag
NOISE_FLOOR = 1e-12  # of the response's squares, which is all that a perfect fit leaves
_COMPILE_SECONDS = 2.0


@passed_whole
class Noise(NamedTuple):
    """What a term gains by chance: a share of the error that is left, up to a limit."""

    share: float
    most: float


@passed_whole
class _Lines(NamedTuple):
    """By column: how many hinges are chosen, and the sum of their sides."""

    hinges: Array
    sides: Array


class Stepwise:
    """One search, which may be taken further with a lower least gain or room for more terms."""

    def __init__(self, gram: Array, table: TermTable, noise: Noise, capacity: int) -> None:
        self.table = table
        self._gram = gram
        self._noise = noise
        self._selection = empty_selection(table, capacity + 2)
        self._lines = _Lines(*np.zeros((2, table.terms["column"].max() + 1), np.int64))
        self._bands = np.array([gram.diagonal(), np.append(gram.diagonal(1), 0)])
        self.noise = 0.0  # as the terms that are chosen leave it

    def select(self, least_gain: float, most: int) -> Array:
        """Return every term's coefficient, once none would gain so many times the noise."""
        selection = self._selection
        self.noise = _select(
            selection, self._gram, self._bands, self._noise, self._lines, float(least_gain), most
        )
        count = selection.size[0]
        coefficients = np.zeros(len(self.table.terms))
        coefficients[selection.chosen[:count]] = selection.coefficients[:count]
        return coefficients


@kernel_taking(
    lambda selection, *_: 3 * len(selection.chosen) * len(selection.table.values), _COMPILE_SECONDS
)
def _select(
    selection: Selection,
    gram: Array,
    bands: Array,
    noise_rule: Noise,
    lines: _Lines,
    least_gain: float,
    most: int,
) -> float:
    """Add the best term and drop the worst, until neither is called for. Return the noise."""
    joining = signed(-1)
    if not selection.size[0]:
        restart(selection, gram[RESPONSE], bands[0], bands[1])
        joining = CONSTANT
    by_slot = bands[0]  # which is needed no longer
    while True:
        if joining >= 0:
            products_by_slot(gram, selection.table, joining, by_slot)
            join(selection, joining, by_slot)
        noise = _noise_left(selection, gram, noise_rule)
        if not noise > 0:
            return 0.0
        _count_hinges(selection, lines)
        worst, loss = _worst_term(selection, lines, noise)
        is_full = selection.size[0] > most + 1
        if is_full and worst == selection.size[0] - 1:  # so no exchange helps
            leave(selection, worst)
            return _noise_left(selection, gram, noise_rule)
        joining = -1
        if is_full or loss < least_gain * (1 - TIE):
            leave(selection, worst)
            continue
        joining, gain = _best_term(selection, lines, noise)
        if gain <= least_gain:
            return noise


@helper
def _noise_left(selection: Selection, gram: Array, rule: Noise) -> float:
    squares = gram[RESPONSE, RESPONSE]
    error = squares
    for place in range(selection.size[0]):
        with_response = sum_with(selection.table, selection.chosen[place], gram[RESPONSE])
        error -= selection.coefficients[place] * with_response
    return max(min(rule.share * error, rule.most), rule.share * NOISE_FLOOR * squares)


@helper
def _count_hinges(selection: Selection, lines: _Lines) -> None:
    for column in range(len(lines.hinges)):
        lines.hinges[column] = lines.sides[column] = 0
    for place in range(selection.size[0]):
        term = selection.table.terms[selection.chosen[place]]
        lines.hinges[term["column"]] += term["is_hinge"]
        lines.sides[term["column"]] += term["side"]


@helper
def _worst_term(selection: Selection, lines: _Lines, noise: float) -> tuple[int, float]:
    """Return the place of the chosen term that is needed least, and its worth."""
    worst = 0
    least = np.inf
    for place in range(1, selection.size[0]):
        term = selection.table.terms[selection.chosen[place]]
        loss = loss_without(selection, place) / noise
        if selection.coefficients[place] * term["sign"] < 0 or loss < term["hurdle"] * (1 - TIE):
            loss = -1.0
        if term["is_hinge"] and lines.hinges[term["column"]] > 1:
            loss /= _BEND
        if loss + TIE * abs(loss) < least:
            worst = place
            least = loss
    return worst, least


@helper
def _best_term(selection: Selection, lines: _Lines, noise: float) -> tuple[int, float]:
    """Return the term that would gain most, and its worth.

    A column's hinges all start from one end, so that its line has no more pieces than terms.
    """
    best = -1
    most = 0.0
    for index in range(len(selection.descent)):
        term = selection.table.terms[index]
        is_clashing = lines.sides[term["column"]] * term["side"] < 0
        if (
            is_clashing
            or selection.descent[index] * term["sign"] < 0
            or not selection.is_open[index]
        ):
            continue
        gain = gain_of(selection, index) / noise
        if gain <= term["hurdle"]:
            continue
        if term["is_hinge"] and lines.hinges[term["column"]]:
            gain /= _BEND
        if gain > most * (1 + TIE):
            best = index
            most = gain
    return best, most
