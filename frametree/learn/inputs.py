"""What a model keeps of each input column: its common levels, and its distribution in training.

`check(data)` compares new rows with these. They are rounded and pooled, so that they give no row's
value away. `Model.trimmed` later drops the counts of the levels that the model does not list.
"""

import functools
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.folds import row_hashes
from frametree.features.feature import NANOSECONDS, tick_nanoseconds
from frametree.features.keys import MISSING, float_keys, key_floats
from frametree.model.figures import Total
from frametree.model.grown import Grown
from frametree.model.header import Baseline
from frametree.runtime.compiled import Array

_SAMPLE_ROWS = 500  # distinct ones, which place the deciles. Every row is then counted.
_MOST_COUNTED_LEVELS = 100
_MOST_COMMON_LEVELS = 10_000
_FEWEST_ROWS = 5  # of a level, or on each side of a cut, so that none gives a rare value away


class Inputs(NamedTuple):
    # By feature, a category's levels that recur. The others may be ids or free text, and a model
    # holds them only where a split names them.
    levels: dict[int, tuple[str, ...]]
    baselines: dict[str, Baseline]


class _Cuts(NamedTuple):
    values: Array  # with times in seconds
    keys: Array  # the greatest key that is at most each value


class _Counts(NamedTuple):
    """One feature's rows."""

    marked: Array  # of each level, or up to each cut
    present: float
    total: float


_NO_CUTS = _Cuts(np.empty(0), np.empty(0, np.int64))


def summarise_inputs(grown: Grown, encoding: Encoding, total: Total) -> Inputs:
    """Describe the columns that the tree's splits and equations use."""
    features = encoding.features
    sources = {features[index].source for index in grown.used_features}
    sources |= {regressor.source for regressor in encoding.roles.regressors}
    used = [index for index, feature in enumerate(features) if feature.title in sources]
    if not used:
        return Inputs({}, {})
    cuts = _decile_cuts(used, encoding, total)
    bins = {i: features[i].n_levels if features[i].has_levels else cuts[i].keys for i in used}
    class_weights = encoding.classes.weights if encoding.classes else None
    count = functools.partial(_count_block, bins, encoding.roles.max_count > 1, class_weights)
    inputs = Inputs({}, {})
    for index, counts in zip(used, total(count, combine=_add_counts), strict=True):
        feature = features[index]
        rows = np.rint(counts.marked).astype(int)
        present = round(counts.present)
        if feature.has_levels:
            levels = encoding.vocabularies.get(index, feature.levels)
            commonest = np.argsort(-counts.marked, stable=True)[:_MOST_COUNTED_LEVELS].tolist()
            marks = [(levels[level], int(rows[level])) for level in commonest]
        else:
            below = zip(cuts[index].values.tolist(), rows.tolist(), strict=True)
            marks = [(cut, n) for cut, n in below if min(n, present - n) >= _FEWEST_ROWS]
        if feature.kind == "category":
            is_common = rows >= _fewest_rows_of_a_level(encoding.counted_rows)
            inputs.levels[index] = tuple(encoding.vocabularies[index].filter(is_common))
        missing = round(counts.total) - present
        inputs.baselines[feature.name] = Baseline(tuple(marks), present, missing)
    return inputs


def _fewest_rows_of_a_level(table_rows: int) -> float:
    for_privacy = max(min(_FEWEST_ROWS, table_rows / 10), 2)  # in a tiny table, two will do
    return max(for_privacy, table_rows / _MOST_COMMON_LEVELS)


def _decile_cuts(used: list[int], encoding: Encoding, total: Total) -> dict[int, _Cuts]:
    """Return each feature's cuts. A date has none, since new rows always have later ones."""
    cuts = dict.fromkeys(used, _NO_CUTS)
    measured = [
        index
        for index in used
        if encoding.features[index].kind in ("number", "time", "duration")
        and index not in encoding.vocabularies  # whose keys are only ranks
    ]
    if measured:
        _, *samples = total(functools.partial(_sample_block, measured), combine=_merge_samples)
        for index, keys in zip(measured, samples, strict=True):
            cuts[index] = _rounded_deciles(keys, index, encoding)
    return cuts


def _sample_block(features: list[int], block: Block) -> Array:
    """Return the hashes, and then each feature's keys, of the distinct rows with the least hashes.

    Such a bottom-k sample is the same however the rows come in blocks.
    """
    columns = [block.keys_of(index) for index in features]
    hashes = row_hashes(columns, len(block)).view(np.int64)
    rows = _rows_of_least(hashes)
    return np.array([keys[rows] for keys in (hashes, *columns)])


def _merge_samples(first: Array, second: Array) -> Array:
    both = np.hstack([first, second])
    return np.asarray(both[:, _rows_of_least(both[0])])


def _rows_of_least(hashes: Array) -> Array:
    """Return one row for each of the least hashes, without sorting them all."""
    # Unless rows repeat a lot, the least lie in about twice their share of the range.
    share = min(2 * _SAMPLE_ROWS / max(len(hashes), 1), 1)
    low_rows = np.flatnonzero(hashes <= int(share * (2**64 - 2**12)) - 2**63)
    rows = low_rows[np.unique(hashes[low_rows], return_index=True)[1]]
    if len(rows) < _SAMPLE_ROWS and share < 1:
        rows = pl.Series(hashes).arg_unique().to_numpy()
        rows = rows[hashes[rows].argsort()]
    return np.asarray(rows[:_SAMPLE_ROWS])


def _rounded_deciles(keys: Array, index: int, encoding: Encoding) -> _Cuts:
    """Return cuts near a sample's deciles, halfway between round numbers, where few values tie."""
    feature = encoding.features[index]
    is_float = encoding.has_float_keys[index]
    dtype = encoding.roles.dtype_of(feature)
    if feature.is_temporal:
        keys_per_unit = NANOSECONDS["s"] / tick_nanoseconds(dtype)
    else:
        keys_per_unit = 10.0 ** (getattr(dtype, "scale", None) or 0)  # of a decimal
    keys = keys[keys != MISSING]
    values = key_floats(keys) if is_float else keys / keys_per_unit
    values = np.sort(values[np.abs(values) < 2**53 / keys_per_unit])
    deciles = np.unique(values[len(values) * np.arange(1, 10) // 10]) if len(values) else values
    spacing = np.diff(deciles).min() if len(deciles) > 1 else 1
    step = 10.0 ** np.floor(np.log10(max(spacing, 1e-100)))
    cuts = np.array([float(f"{cut:.15g}") for cut in (np.round(deciles / step) + 0.5) * step])
    cut_keys = float_keys(cuts) if is_float else np.floor(cuts * keys_per_unit).astype(np.int64)
    return _Cuts(cuts, cut_keys)


def _count_block(
    bins: dict[int, int | Array], is_counted: bool, class_weights: Array | None, block: Block
) -> list[_Counts]:
    """Count each feature's rows. Its `bins` are its number of levels, or the keys of its cuts."""
    weight = block.weight if is_counted else None
    if is_counted and class_weights is not None:
        weight = block.weight / class_weights[block.target.astype(int)]

    def count(is_included: Array) -> float:
        return float(np.count_nonzero(is_included) if weight is None else weight @ is_included)

    total = float(len(block) if weight is None else weight.sum())
    counts = []
    for index, feature_bins in bins.items():
        keys = block.keys_of(index)
        if isinstance(feature_bins, int):
            n_levels = feature_bins
            marked = np.bincount(np.minimum(keys, n_levels), weight, n_levels)[:n_levels]
        else:
            marked = np.array([count(keys <= cut) for cut in feature_bins])
        counts.append(_Counts(marked, count(keys != MISSING), total))
    return counts


def _add_counts(first: list[_Counts], second: list[_Counts]) -> list[_Counts]:
    return [
        _Counts(a.marked + b.marked, a.present + b.present, a.total + b.total)
        for a, b in zip(first, second, strict=True)
    ]
