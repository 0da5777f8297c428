"""Folds that keep together the identical rows that a join or oversampling made."""

import functools

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.tags import Scheme
from frametree.folds.groups import place_hashes
from frametree.folds.hashing import feature_scales, is_in_share, with_values
from frametree.folds.ids import is_unnamed_counter
from frametree.folds.lots import feature_hashes, hash_rows
from frametree.folds.periods import OUTSIZED
from frametree.folds.repeats import Repeats, indices_of
from frametree.folds.rows import Division, Rows, columns_of
from frametree.runtime.compiled import Array

_SAMPLE_ROWS = 20_000
_SEGMENT_ROWS = 20  # so many identical rows are a segment, unless such blocks are the rule
_FEWEST_DISTINCT = 50  # with fewer rows that differ, the folds would have too little to go on
_FEWEST_COPIED = 5  # of the distinct rows, and of those in a class that is judged
_LEAST_COPIED_SHARE = 0.05
_OVERSAMPLED = 5  # times as many copies of a row in one class as in another


def find_copies(rows: Rows, repeats: Repeats, ids: list[str]) -> Division | None:
    """Return folds that keep identical rows together, if those are copies.

    Rows that are alike by chance differ in their targets, and those that a join copied never do.
    `repeats` is what `hash_rows` gave without the `ids`.
    """
    encoding = rows.encoding
    # A counter would hide the copies, even where it stays a feature.
    columns = columns_of(encoding).items()
    counters = [name for name, c in columns if name not in ids and is_unnamed_counter(rows, c)]
    left_out = ids
    if counters and len(ids + counters) < len(encoding.roles.listed):
        left_out = ids + counters
        repeats = hash_rows(rows, left_out)
    share = min(_SAMPLE_ROWS / encoding.rows, 1)
    if share == 1 and len(repeats.hashes) < _FEWEST_COPIED:
        return None
    parts = list(rows.by_part(functools.partial(_sample, share)))
    hashes, target = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    distinct, sizes = np.unique(hashes, return_counts=True)
    copied = sizes[sizes > 1]
    is_rare = len(copied) < _FEWEST_COPIED or copied.sum() < _LEAST_COPIED_SHARE * len(hashes)
    if len(distinct) < _FEWEST_DISTINCT or is_rare:
        return None

    _, examples, n_copies = np.unique(
        with_values(hashes, [target]), return_index=True, return_counts=True
    )
    n_targets = np.bincount(np.searchsorted(distinct, hashes[examples]))
    _, label, label_rows = np.unique(target[examples], return_inverse=True, return_counts=True)
    agree_by_chance = np.square(label_rows / len(examples)).sum()
    do_targets_agree = (n_targets[sizes > 1] == 1).mean() >= (1 + agree_by_chance) / 2
    features = list(feature_scales(encoding, left_out))
    is_lookup = len(features) == 1  # whose values recur as any column's do
    multiple = int(np.gcd.reduce(n_copies))
    if multiple == 1 and (is_lookup or not do_targets_agree):
        return None

    # Nature repeats rows of coarse columns, in every class alike.
    by_class = (np.bincount(label, n_copies) / label_rows)[label_rows >= _FEWEST_COPIED]
    is_oversampled = bool(encoding.classes) and len(by_class) > 1
    is_oversampled = is_oversampled and max(by_class) > _OVERSAMPLED * min(by_class)
    is_made = is_oversampled or _has_a_fine_column(encoding, features, len(distinct))
    segment_rows = max(OUTSIZED * np.median(copied) * is_made, _SEGMENT_ROWS * multiple)
    segments = repeats.hashes[repeats.rows >= segment_rows]
    place = functools.partial(_place, segments, encoding.n_folds, encoding.seed)
    return Division(Scheme("copies"), place)


def _sample(share: float, block: Block) -> tuple[Array, Array]:
    """Return the hashes and targets of some rows, with every row that has the same features."""
    hashes = feature_hashes(block)
    is_kept = is_in_share(hashes, share)
    return hashes[is_kept], block.target[is_kept]


def _has_a_fine_column(encoding: Encoding, features: list[int], distinct_rows: int) -> bool:
    """Tell whether some column by itself tells most of the distinct rows apart."""
    profiles = [encoding.value_counts[index] for index in features]
    return any(not counts.is_exact or 2 * len(counts.keys) > distinct_rows for counts in profiles)


def _place(segments: Array, n_folds: int, seed: int, block: Block) -> tuple[Array, Array]:
    hashes = feature_hashes(block)
    return place_hashes(hashes, indices_of(segments, hashes) >= 0, n_folds, seed)
