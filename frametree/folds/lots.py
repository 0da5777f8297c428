"""Draw a lot for each row from its values and the seed, and make the random folds from the lots.

A lot follows from the row's features. Rows that share those are told apart by their targets,
weights and other folds, and then by how many such rows came before. Those are interchangeable, so
no order of the rows changes which rows a fold or a sample holds.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.tags import LOT, RANDOM, Tag, Tags
from frametree.folds.hashing import (
    feature_scales,
    hash_features,
    is_in_share,
    shuffled,
    with_values,
)
from frametree.folds.repeats import ByPart, Repeats, count_each, find_repeats, indices_of
from frametree.folds.rows import Division, OneBlock, Rows, places_among, summed
from frametree.runtime.compiled import Array, kernel

FEATURE_HASH = Tag("hash of the features")
ROW_HASH = Tag("hash of the row")
# A stratum of up to so many rows is dealt out evenly. A larger one fills the folds so by chance.
_MOST_DEALT = 10_000
_MOST_DEALT_IN_ALL = 1_000_000


def hash_rows(rows: Rows, left_out: Iterable[str] = ()) -> Repeats:
    """Tag each row with a hash of all but these features, and return the hashes that recur."""
    rows.tag(functools.partial(_feature_hash_tags, feature_scales(rows.encoding, left_out)))
    return find_repeats(rows.by_part, feature_hashes, rows.encoding.rows)


def draw_lots(rows: Rows, alike: Repeats, divisions: Sequence[Division] = ()) -> None:
    """Tag each row with its lot, given what `hash_rows` returned.

    `divisions` are those by columns that were not hashed, which may part rows that are alike.
    """
    encoding = rows.encoding
    if not len(alike.hashes):
        rows.tag(functools.partial(_lots_of_distinct_rows, encoding.seed))
        return
    row_hashes = functools.partial(_row_hash_tags, _Outcomes.of(encoding), divisions)
    rows.tag(row_hashes, itertools.repeat(alike.hashes))  # by part, so that they are indexed once
    identical = find_repeats(rows.by_part, _row_hashes, encoding.rows).hashes
    lots = functools.partial(_lots_of_any_rows, identical, encoding.seed)
    rows.tag(lots, _rows_before_each_part(rows.by_part, identical))


def lots_of(block: Block, encoding: Encoding) -> Array:
    """Return the lots of rows in memory, whether or not the fit has folds."""
    rows = OneBlock(block.with_tags({}), encoding)
    draw_lots(rows, hash_rows(rows))
    return rows.block.tags[LOT]


def sample_by_lot(lots: Array, n_rows: int) -> Array:
    """Return the indices of a random sample of about so many rows, or of all if they are fewer."""
    return np.flatnonzero(is_in_share(lots, n_rows / max(len(lots), 1)))


def rows_in_share(share: float, block: Block) -> Block:
    """Return a random share of a block's rows, which have drawn their lots."""
    return block.take(np.flatnonzero(is_in_share(block.tags[LOT], share)))


def feature_hashes(block: Block) -> Array:
    return block.tags[FEATURE_HASH]


def _row_hashes(block: Block) -> Array:
    return block.tags[ROW_HASH]


def _feature_hash_tags(scales: dict[int, float], block: Block) -> Tags:
    return {FEATURE_HASH: hash_features(scales, block)}


class _Outcomes(NamedTuple):
    """Reads what a block holds of each row beside its features."""

    encoding: Encoding

    @classmethod
    def of(cls, encoding: Encoding) -> "_Outcomes":
        return cls(encoding.only(np.empty(0, np.intp)))  # which is small enough to send with a task

    def values(self, block: Block) -> list[Array]:
        weight = block.weight
        if self.encoding.classes:
            weight = weight / self.encoding.classes.weights[block.target.astype(np.intp)]
        return self.encoding.target_type.as_recorded(block.target, weight, block.recorded)

    def strata(self, block: Block) -> Array:
        target_type = self.encoding.target_type
        if self.encoding.classes:
            return block.target.astype(np.intp)
        if target_type.stratifies_folds:
            return np.asarray(target_type.strata(block.target, block.recorded), np.intp)
        return np.zeros(len(block), np.intp)


def _row_hash_tags(
    outcomes: _Outcomes, divisions: Sequence[Division], block: Block, alike: Array
) -> Tags:
    hashes = feature_hashes(block)
    is_alike = indices_of(alike, hashes) >= 0
    places = [place.astype(float) for division in divisions for place in division.place(block)]
    row_hashes = with_values(hashes, [*outcomes.values(block), *places])
    return {ROW_HASH: np.where(is_alike, row_hashes, hashes)}


def _as_lots(hashes: Array, seed: int) -> Array:
    return (shuffled(hashes, seed) >> np.uint64(32)).astype(np.uint32)


def _lots_of_distinct_rows(seed: int, block: Block) -> Tags:
    return {LOT: _as_lots(feature_hashes(block), seed)}


def _rows_before_each_part(by_part: ByPart, identical: Array) -> Iterator[Array]:
    """Yield for each part how many rows of each of these hashes the parts before it have."""
    before = np.zeros(len(identical), np.int64)
    yield before
    for rows in by_part(functools.partial(count_each, identical, _row_hashes)):
        before = before + rows
        yield before


def _lots_of_any_rows(
    identical: Array, seed: int, block: Block, before: Array
) -> dict[Tag, Array | None]:
    hashes = _row_hashes(block).copy()
    _add_occurrences(hashes, indices_of(identical, hashes), before.copy())
    return {LOT: _as_lots(hashes, seed), ROW_HASH: None}


@kernel
def _add_occurrences(hashes: Array, indices: Array, seen: Array) -> None:
    """Add to each listed row's hash the number of such rows that were seen before it."""
    for row, index in enumerate(indices):
        if index >= 0:
            hashes[row] += np.uint64(seen[index])
            seen[index] += 1


# The random folds


def random_division(rows: Rows) -> Division:
    """Return folds that follow from the lots, with an even share of each small stratum."""
    encoding = rows.encoding
    outcomes = _Outcomes.of(encoding)
    n_strata = encoding.n_classes or encoding.target_type.n_strata
    sizes = summed(rows, functools.partial(_stratum_sizes, outcomes, n_strata))
    is_small = (sizes > 0) & (sizes <= min(_MOST_DEALT, _MOST_DEALT_IN_ALL // n_strata))
    lots = folds = np.empty(0, np.uint32)
    if is_small.any():
        parts = rows.by_part(functools.partial(_lots_in_strata, outcomes, is_small))
        lots, strata = np.hstack(list(parts))
        lots, folds = _dealt(lots, strata, encoding.n_folds)
    place = functools.partial(_place, outcomes, is_small, lots, folds, encoding.n_folds)
    return Division(RANDOM, place)


def _stratum_sizes(outcomes: _Outcomes, n_strata: int, block: Block) -> Array:
    return np.bincount(outcomes.strata(block), minlength=n_strata)


def _lots_in_strata(outcomes: _Outcomes, is_wanted: Array, block: Block) -> Array:
    strata = outcomes.strata(block)
    rows = np.flatnonzero(is_wanted[strata])
    return np.array([block.tags[LOT][rows], strata[rows]], np.int64)


def _dealt(lots: Array, strata: Array, n_folds: int) -> tuple[Array, Array]:
    """Deal the rows out in turn, by stratum and then by lot. Return sorted lots and their folds."""
    order = np.lexsort((strata, lots))
    lots, strata = lots[order], strata[order]
    # Strata go in the order of their least lots, so that their names play no part.
    _, first_rows, place = np.unique(strata, return_index=True, return_inverse=True)
    folds = np.empty(len(lots), np.int8)
    folds[np.argsort(first_rows[place], stable=True)] = np.arange(len(lots)) % n_folds
    return lots, folds


def _place(
    outcomes: _Outcomes, is_small: Array, listed: Array, folds: Array, n_folds: int, block: Block
) -> tuple[Array, Array]:
    lots = block.tags[LOT]
    fold = (lots % np.uint32(n_folds)).astype(np.int8)
    if len(listed):
        rows = np.flatnonzero(is_small[outcomes.strata(block)])
        fold[rows] = folds[places_among(listed, lots[rows])]
    return fold, lots
