"""A scorecard's rows as its kernels read them, and the samples that it draws of them.

A choice among terms or cuts needs only a sample, in which each row's weight is divided by its
chance of being drawn (Horvitz and Thompson, 1952). The chance follows from the row's lot, and is
higher where it lies far from the mean, so that a rare class keeps its rows.
"""

from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.tags import LOT
from frametree.folds.lots import lots_of
from frametree.learn.scorecard.links import link_of
from frametree.learn.scorecard.term_table import interpolated
from frametree.runtime.compiled import Array, inline, kernel_taking, passed_whole, unsigned

FIRST_SAMPLE = 700  # rows. No fewer are ever drawn
EVERY_ROW = 2.0  # the share at which every chance is 1


@passed_whole
class CardRows(NamedTuple):
    places: Array  # float32, by row and column. The first column is the constant's
    first_slot: Array  # by column, and then the number of slots
    link: int
    response: Array
    weight: Array
    emphasis: Array  # from 1/2 up: what a sample's share is multiplied by to give the row's chance
    least_share: Array  # that a sample must exceed to hold the row

    @property
    def n_slots(self) -> int:
        return int(self.first_slot[-1])

    @property
    def mean(self) -> float:
        return float(np.average(self.response, weights=self.weight))

    def sample(self, size: int) -> tuple[Array, Array]:
        """Return about so many rows, and each one's chance of being among them."""
        share = size / len(self.weight) if size < len(self.weight) else EVERY_ROW
        rows = np.flatnonzero(self.least_share < share)
        return rows, np.minimum(share * self.emphasis[rows].astype(np.float64), 1)

    def scores(self, curve: Array, rows: Array) -> Array:
        """Return for each of these rows the sum of the curve over its columns."""
        scores = np.empty(len(rows))
        _score_rows(self, curve, self.columns_in(curve), rows, scores)
        return scores

    def columns_in(self, curve: Array) -> Array:
        """Return the columns to which a curve gives any value."""
        return np.flatnonzero(np.add.reduceat(curve != 0, self.first_slot[:-1]))


def card_rows(block: Block, encoding: Encoding) -> CardRows:
    """Return a block's targets and lots, with no columns yet."""
    target_type = encoding.target_type
    response = target_type.response(block.target)
    distance = block.weight * np.abs(response - np.average(response, weights=block.weight))
    emphasis = (0.5 + 0.5 * distance / (distance.mean() or 1)).astype(np.float32)
    least_share = np.zeros(len(block), np.float32)
    if len(block) > FIRST_SAMPLE:
        lots = block.tags[LOT] if LOT in block.tags else lots_of(block, encoding)
        least_share = lots.astype(np.float32) / np.float32(2**32 + 2**10) / emphasis
    return CardRows(
        places=np.empty((len(block), 0), np.float32),
        first_slot=np.zeros(1, np.int64),
        link=link_of(target_type.loss),
        response=np.ascontiguousarray(response),
        weight=np.ascontiguousarray(block.weight),
        emphasis=emphasis,
        least_share=least_share,
    )


@inline
def score_of(rows: CardRows, curve: Array, columns: Array, row: int) -> float:
    places = rows.places[unsigned(row)]
    score = 0.0
    for index in range(len(columns)):
        column = unsigned(columns[index])
        score += interpolated(curve, rows.first_slot[column], places[column])
    return score


@inline
def share_out(rows: CardRows, columns: Array, row: int, amount: float, by_slot: Array) -> None:
    """Add an amount to a row's slot in each column, or share it between the two that it lies in."""
    places = rows.places[unsigned(row)]
    for index in range(len(columns)):
        column = unsigned(columns[index])
        whole = np.int32(places[column])
        above = amount * (np.float64(places[column]) - np.float64(whole))
        slot = unsigned(rows.first_slot[column] + whole)
        by_slot[slot] += amount - above
        by_slot[slot + unsigned(1)] += above


@kernel_taking(lambda rows, curve, columns, chosen, _: 5 * len(chosen) * len(columns))
def _score_rows(rows: CardRows, curve: Array, columns: Array, chosen: Array, scores: Array) -> None:
    for i in range(len(chosen)):
        scores[i] = score_of(rows, curve, columns, chosen[i])
