"""Criteria that fit each side afresh, and so try as few cuts as can be proved enough.

A side's error never falls as rows join it. So the left error at one cut plus the right error
at a later one bounds every cut between them. See docs/algorithms.md.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from frametree.model.walk import LEFT, RIGHT
from frametree.runtime.compiled import Array, compiled_methods, helper, inline, passed_whole, signed
from frametree.search.criteria.base import TIED, Criterion, Cut, Goal, Node, Sides, allows

_NARROWING = 8  # each round of a scan divides its stride by this
_SKIPPED, WANTED, _KNOWN = 0, 1, 2  # the states of a cut
_ERROR, _VALUE, _WEIGHT = range(3)  # the items of a `Fit`
Fit = tuple[float, float, float]
Span = tuple[int, int]  # a first and a last cut


@passed_whole
class Cuts(NamedTuple):
    """What a scan knows of each cut of a column. A cut is numbered by the rows on its left."""

    state: Array
    fits: Array  # by cut and side: what `fit_side` gave
    bounds: Array  # by cut, for `narrow`
    whole_error: Array  # of the rows in focus, as its one item


def allocate_cuts(rows: int) -> Cuts:
    return Cuts(
        np.empty(rows + 1, np.int8), np.empty((rows + 1, 2, 3)), np.empty(rows), np.empty(1)
    )


@compiled_methods("first_stride", "narrow", "open_side", "extend_side", "fit_side", "fit_wanted")
class TwoSided(Criterion):
    """A criterion that scans in rounds, and fits closer cuts only where one could still win."""

    if TYPE_CHECKING:

        @property
        def cuts(self) -> Cuts: ...

    def first_stride(self, rows: int) -> tuple[int, bool]:
        """Return the rows between the cuts that are tried first, and whether the scan is exact."""
        raise NotImplementedError

    def narrow(self, node: Node, entries: Array, first: int, last: int, goal: Goal) -> Span:
        """Return the first and last of these cuts that may be the best."""
        return first, last

    def open_side(self, node: Node, entry: int) -> None:
        """Start an empty side, which this entry will join."""
        raise NotImplementedError

    def extend_side(self, node: Node, entries: Array) -> None:
        raise NotImplementedError

    def fit_side(self, node: Node) -> Fit:
        """Return the side's error, value and weight."""
        raise NotImplementedError

    def fit_wanted(self, node: Node, entries: Array, first: int, last: int) -> None:
        """Grow each side from its end of the column, and fit it at each wanted cut."""
        cuts = self.cuts
        n = len(entries)
        for side in (LEFT, RIGHT):
            done = n if side == RIGHT else 0
            self.open_side(node, signed(entries[n - 1 if side == RIGHT else 0]))
            for step in range(last - first + 1):
                cut = last - step if side == RIGHT else first + step
                if cuts.state[cut] == WANTED:
                    self.extend_side(node, entries[min(done, cut) : max(done, cut)])
                    note_fit(cuts.fits[cut, side], self.fit_side(node))
                    done = cut

    def scan(self, node: Node, entries: Array, first: int, last: int, goal: Goal) -> Cut:
        cuts = self.cuts
        first, last = self.narrow(node, entries, first, last, goal)
        while last >= first and entries[last] >= TIED:
            last -= 1
        if last < first:
            return Cut(-math.inf, 0)
        for cut in range(first, last + 1):
            cuts.state[cut] = _SKIPPED
        stride, exact = self.first_stride(len(entries))
        _want(cuts.state, entries, first, last, stride)
        cuts.state[last] = WANTED
        while True:
            self.fit_wanted(node, entries, first, last)
            best = _best_known(cuts, first, last, goal)
            if stride == 1 or not (exact or goal.final):
                return best
            stride = max(stride // _NARROWING, 1)
            floor = max(goal.floor, best.gain - node.tolerance)
            near = 0 if exact else best.rows
            if not _want_open_intervals(cuts, entries, first, last, stride, floor, near):
                return best


@inline
def note_fit(note: Array, fit: Fit) -> None:
    note[_ERROR], note[_VALUE], note[_WEIGHT] = fit


@inline
def sides_of(whole_error: float, left: Fit, right: Fit) -> Sides:
    """Return the split that two fitted sides make of rows with this error."""
    gain = whole_error - (left[_ERROR] + right[_ERROR])
    return Sides(gain, left[_VALUE], right[_VALUE], min(left[_WEIGHT], right[_WEIGHT]))


@helper
def _want(state: Array, entries: Array, start: int, stop: int, stride: int) -> int:
    """Mark the first cut of the range, and then cuts about a stride apart. Return how many."""
    count = 0
    due = start
    for cut in range(start, stop):
        if cut >= due and entries[cut] < TIED:
            state[cut] = WANTED
            count = count + 1
            due = cut + stride
    return count


@helper
def _best_known(cuts: Cuts, first: int, last: int, goal: Goal) -> Cut:
    """Mark the cuts that were just fitted as known, and return the best of all that are."""
    best = Cut(-math.inf, 0)
    floor = goal.floor
    for cut in range(first, last + 1):
        if cuts.state[cut] != _SKIPPED:
            cuts.state[cut] = _KNOWN
            sides = sides_of(cuts.whole_error[0], cuts.fits[cut, LEFT], cuts.fits[cut, RIGHT])
            if sides.gain > floor and allows(goal, sides):
                best = Cut(sides.gain, cut)
                floor = sides.gain + goal.margin
    return best


@helper
def _want_open_intervals(
    cuts: Cuts, entries: Array, first: int, last: int, stride: int, floor: float, near: int
) -> bool:
    """Mark more cuts between known ones where one could still win, and tell whether any were.

    Unless `near` is 0, only the intervals beside that cut are considered.
    """
    count = before = 0
    for cut in range(first, last + 1):
        if cuts.state[cut] == _KNOWN:
            if before and (near == 0 or (near >= before and near <= cut)):
                least = cuts.fits[before, LEFT, _ERROR] + cuts.fits[cut, RIGHT, _ERROR]
                if cuts.whole_error[0] - least > floor:
                    count += _want(cuts.state, entries, before + 1, cut, stride)
            before = cut
    return count > 0
