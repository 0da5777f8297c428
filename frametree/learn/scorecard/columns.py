"""Read each feature once, into the places that terms need and the bins that splits need."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.features.terms import Term
from frametree.folds.rows import OneBlock
from frametree.learn.scorecard.bins import Bins, cut_bins, level_bins
from frametree.learn.scorecard.hurdles import hurdles_of
from frametree.learn.scorecard.knots import LARGE
from frametree.learn.scorecard.rows import CardRows, card_rows
from frametree.learn.scorecard.slots import Slots, level_slots, number_slots
from frametree.learn.scorecard.term_table import CONSTANT, TermTable, indicators, joined, placed
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers

_MOST_SLOTS = 1500  # since their Gram matrix is held for each fold
_THREADED_ROWS = 20_000
_COLUMNS_AT_ONCE = 4
Writer = Callable[[Array, Array], None]  # of keys, into an array of the same length


class Columns(NamedTuple):
    """A block's features, as a scorecard sees them."""

    rows: CardRows
    features: Array  # by column of the places: its feature, and -1 for the constant's
    slots: list[Slots]  # by column, after the constant's
    candidates: TermTable  # without the groups of levels, which each fold makes for itself
    bins: list[Bins]  # by feature
    binned: Array  # uint16, by row and feature

    def described(self, table: TermTable) -> list[Term]:
        """Return what each term but the constant means."""
        return [
            self.slots[term["column"] - 1].term(term, table.values_of(index))
            for index, term in enumerate(table.terms)
            if index != CONSTANT
        ]


def read_columns(
    block: Block, encoding: Encoding, units: Sequence[tuple[str, str]], workers: Workers
) -> Columns:
    """Read the block. `units` has the kind and the column of each scheme that tuned the fit."""
    rows = card_rows(block, encoding)
    pool = workers if len(block) >= _THREADED_ROWS else workers.alone()
    sample = np.flatnonzero(
        rows.least_share * rows.emphasis < LARGE / len(block)
    )  # with no emphasis
    indices = range(len(encoding.features))
    divided = pool.map(lambda index: _divide(block, encoding, sample, index), indices)
    slots = [column_slots for column_slots, _ in divided]
    bins = [column_bins for _, column_bins in divided]
    directions = signs_of(encoding)
    offered = {index: slots[index].candidates(directions[index]) for index in indices}
    kept = [i for i in indices if len(offered[i].terms) or slots[i].is_grouped]
    if sum(slots[index].size for index in kept) > _MOST_SLOTS:
        kept = _screened(kept, slots, block, rows)

    places = np.zeros((len(block), 1 + len(kept)), np.float32)
    _fill(places[:, 1:], [(index, slots[index].place) for index in kept], block, pool)
    binned = np.empty((len(block), len(bins)), np.uint16)
    _fill(binned, [(index, bins[index].fill) for index in indices], block, pool)
    first_slot = np.cumsum([0, 1, *(slots[index].size for index in kept)])
    hurdles = hurdles_of(OneBlock(block, encoding), units)
    tables = [indicators(np.ones((1, 1)))]
    for column, index in enumerate(kept, start=1):
        offered[index].terms["hurdle"] = hurdles[index]
        tables.append(placed(offered[index], column, first_slot[column]))
    rows = rows._replace(places=places, first_slot=first_slot)
    return Columns(
        rows, np.array([-1, *kept]), [slots[index] for index in kept], joined(tables), bins, binned
    )


def signs_of(encoding: Encoding) -> Array:
    """Return by feature the sign that its terms must have, or 0."""
    # The search orders nodes by the last class, and an equation is of the focus class.
    is_turned = encoding.classes is not None and encoding.classes.focus == 0
    return -encoding.directions if is_turned else encoding.directions


def _divide(block: Block, encoding: Encoding, sample: Array, index: int) -> tuple[Slots, Bins]:
    feature = encoding.features[index]
    keys = block.keys_of(index)
    if not feature.has_levels:
        ordered = np.sort(keys[sample])
        return number_slots(index, encoding, ordered, len(block)), cut_bins(ordered)
    n_levels = len(encoding.value_counts[index].keys)
    level_rows = np.bincount(np.minimum(keys, n_levels), minlength=n_levels + 1)
    slots = level_slots(index, encoding, level_rows)
    if feature.kind == "ordered":
        return slots, cut_bins(np.flatnonzero(level_rows[:-1]))
    return slots, level_bins(level_rows)


def _screened(indices: list[int], slots: list[Slots], block: Block, rows: CardRows) -> list[int]:
    """Return those features of a wide table that alone explain most beyond chance."""
    sample, chances = rows.sample(LARGE)
    weight = rows.weight[sample] / chances
    gradient = weight * (rows.response[sample] - rows.mean)
    noise = gradient @ gradient / weight.sum()
    places = np.empty(len(sample), np.float32)
    gains = {}
    for index in indices:
        slots[index].place(block.keys_of(index)[sample], places)
        nearest = np.rint(places).astype(np.intp)
        weights = np.bincount(nearest, weight)
        sums = np.bincount(nearest, gradient)[weights > 0]
        gains[index] = (np.square(sums) / weights[weights > 0] - noise).sum()
    best_first = np.array(sorted(indices, key=lambda index: -gains[index]))
    sizes = np.cumsum([slots[index].size for index in best_first])
    return sorted(best_first[sizes <= _MOST_SLOTS].tolist())


def _fill(
    by_row: Array, writers: Sequence[tuple[int, Writer]], block: Block, pool: Workers
) -> None:
    """Fill each column of a matrix from one feature's keys, by way of a few contiguous columns."""
    by_column = np.empty((min(len(writers), _COLUMNS_AT_ONCE), len(block)), by_row.dtype)

    def write(place: int) -> None:
        index, writer = writers[place]
        writer(block.keys_of(index), by_column[place % _COLUMNS_AT_ONCE])

    for start in range(0, len(writers), _COLUMNS_AT_ONCE):
        stop = min(start + _COLUMNS_AT_ONCE, len(writers))
        pool.map(write, range(start, stop))
        by_row[:, start:stop] = by_column[: stop - start].T
