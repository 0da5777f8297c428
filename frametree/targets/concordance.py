"""The concordance index (Harrell et al., 1982), with weights and late entry."""

from typing import NamedTuple

import numpy as np

from frametree.runtime.compiled import Array, kernel_taking
from frametree.runtime.errors import FrametreeError
from frametree.runtime.tolerances import SUM_TIE
from frametree.targets.lifetimes import FROM_THE_START, Lifetimes
from frametree.targets.metrics import Linearised


class _Rows(NamedTuple):
    """One side of the pairs. A row is paired with the other side's rows of later turns."""

    turn: Array
    rank: Array  # of its hazard, from 1
    weight: Array


class _Pairs:
    """The comparable pairs: an event, and a row that was then at risk and outlasted it."""

    def __init__(self, rows: Lifetimes, hazard: Array, weight: Array) -> None:
        rank = np.unique(hazard, return_inverse=True)[1] + 1
        self._n_ranks = int(rank.max())
        # Seen from the last time back, a late entry is a censored row of negative weight.
        late = np.flatnonzero(rows.entry > FROM_THE_START)
        time = np.append(rows.time, rows.entry[late])
        is_censored = np.append(rows.event == 0, np.ones(len(late), bool))
        # At one time, censoring counts as later than an event.
        turn = 2 * np.unique(time, return_inverse=True)[1] + is_censored
        order = np.argsort(-turn, kind="stable")
        self._row = np.append(np.arange(len(weight)), late)[order]
        self._sign = np.append(np.ones(len(weight)), -np.ones(len(late)))[order]
        self._is_event = ~is_censored[order]
        self._all = _Rows(turn[order], rank[self._row], self._sign * weight[self._row])
        self._events = _Rows(*(values[self._is_event] for values in self._all))

        self._of_events = self._partners(self._events, self._all)
        concordant, self._comparable = self._of_events @ self._events.weight
        if self._comparable <= SUM_TIE * weight.max() ** 2:
            raise FrametreeError(
                "Concordance needs an event, and a row that was watched for longer."
            )
        self.concordance = float(concordant / self._comparable)

    def influence(self) -> Array:
        """Return the derivative by each row's weight, from its pairs on both sides."""
        partners = self._partners(self._mirrored(self._all), self._mirrored(self._events))[:, ::-1]
        partners[:, self._is_event] += self._of_events
        concordant, comparable = partners
        excess = self._sign * (concordant - self.concordance * comparable)
        return np.asarray(np.bincount(self._row, excess) / self._comparable)

    def _mirrored(self, rows: _Rows) -> _Rows:
        """Reverse time and hazard, so that a row's partners are the earlier events."""
        return _Rows(
            -rows.turn[::-1], self._n_ranks + 1 - rows.rank[::-1], rows.weight[::-1].copy()
        )

    def _partners(self, rows: _Rows, others: _Rows) -> Array:
        partners = np.empty((2, len(rows.turn)))
        weight_at_rank, fenwick_tree = np.zeros((2, self._n_ranks + 1))
        _weigh_partners(rows, others, weight_at_rank, fenwick_tree, partners)
        return partners


def concordance(rows: Lifetimes, hazard: Array, weight: Array) -> float:
    """Return the share of comparable pairs in which the earlier event has the higher hazard.

    Tied hazards count half.
    """
    return _Pairs(rows, hazard, weight).concordance


def linearised_concordance(rows: Lifetimes, hazard: Array, weight: Array) -> Linearised:
    pairs = _Pairs(rows, hazard, weight)
    return Linearised(pairs.concordance, pairs.influence())


@kernel_taking(lambda rows, others, *_: 10 * (len(rows.turn) + len(others.turn)))
def _weigh_partners(
    rows: _Rows, others: _Rows, weight_at_rank: Array, fenwick_tree: Array, partners: Array
) -> None:
    """Write for each row the weight of the later others that have a lower rank, and of them all.

    Both sides run from the last turn back. The two work arrays hold the later others, by rank.
    """
    later_weight = 0.0
    n_later = 0
    for row in range(len(rows.turn)):
        while n_later < len(others.turn) and others.turn[n_later] > rows.turn[row]:
            weight = others.weight[n_later]
            later_weight += weight
            index = others.rank[n_later]
            weight_at_rank[index] += weight
            while index < len(fenwick_tree):
                fenwick_tree[index] += weight
                index += index & -index
            n_later += 1
        lower_weight = weight_at_rank[rows.rank[row]] / 2
        index = rows.rank[row] - 1
        while index:
            lower_weight += fenwick_tree[index]
            index -= index & -index
        partners[0, row] = lower_weight
        partners[1, row] = later_weight
