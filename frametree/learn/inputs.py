"""What a model keeps of each input: its common levels, and how it was spread in training."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding
from frametree.encode.folds import row_hashes
from frametree.features.feature import NANOSECONDS, tick_nanoseconds
from frametree.features.keys import MISSING, float_keys, key_floats
from frametree.model.figures import Total
from frametree.model.grown import Grown
from frametree.model.header import Baseline
from frametree.runtime.compiled import Array

_SAMPLE_ROWS = 500  # distinct ones, which place the cuts. Every row is then counted.
_MOST_COUNTED_LEVELS, _MOST_COMMON_LEVELS = 100, 10_000
_FEWEST_ROWS = 5  # of a level, or on each side of a cut, so that none gives a rare value away


class Inputs(NamedTuple):
    # For each category, the levels that recur. The others may be ids or free text, and a model
    # holds them only where a split names them.
    levels: dict[int, tuple[str, ...]]
    baselines: dict[str, Baseline]


def summarise_inputs(grown: Grown, encoding: Encoding, total: Total) -> Inputs:
    features = encoding.features
    sources = {c.source for c in (*encoding.roles.regressors, *(features[i] for i in grown.used))}
    used = [index for index, column in enumerate(features) if column.title in sources]
    cuts = {index: (np.empty(0), np.empty(0, np.int64)) for index in used}
    # Dates always move on. A column with a vocabulary has ranks for keys.
    amounts = [i for i in used if features[i].kind in ("number", "time", "duration")]
    if amounts := [index for index in amounts if index not in encoding.vocabularies]:
        sample = total(functools.partial(_sampled, amounts), combine=_least)
        cuts |= {i: _cuts(keys, i, encoding) for i, keys in zip(amounts, sample[1:], strict=True)}
    bins = {i: features[i].n_levels if features[i].has_levels else cuts[i][1] for i in used}
    factors = encoding.classes.weights if encoding.classes else None
    count = functools.partial(_counts, bins, encoding.roles.part > 1, factors)
    counts: Iterable[Array] = total(count, combine=_added) if bins else []
    # In a table of a few rows, two are enough.
    table_rows = encoding.counted_rows
    fewest = max(min(_FEWEST_ROWS, table_rows / 10), 2, table_rows / _MOST_COMMON_LEVELS)
    found = Inputs({}, {})
    for index, own in zip(bins, counts, strict=True):
        column, rows = features[index], np.rint(own[:-2]).astype(int)
        present, everything = map(round, own[-2:].tolist())
        if column.has_levels:
            levels = encoding.vocabularies.get(index, column.levels)
            commonest = np.argsort(-own[:-2], stable=True)[:_MOST_COUNTED_LEVELS].tolist()
            marks = [(levels[level], int(rows[level])) for level in commonest]
            if column.kind == "category":
                found.levels[index] = tuple(encoding.vocabularies[index].filter(rows >= fewest))
        else:
            pairs = zip(cuts[index][0].tolist(), rows.tolist(), strict=True)
            marks = [(cut, n) for cut, n in pairs if min(n, present - n) >= _FEWEST_ROWS]
        found.baselines[column.name] = Baseline(tuple(marks), present, everything - present)
    return found


def _sampled(features: list[int], block: Block) -> Array:
    """Chosen by their hashes, and so the same however the rows come in blocks."""
    columns = [block.keys_of(index) for index in features]
    hashes = row_hashes(columns, len(block)).view(np.int64)
    rows = _rows_of_least(hashes)
    return np.array([keys[rows] for keys in (hashes, *columns)])


def _rows_of_least(hashes: Array) -> Array:
    # Unless rows repeat a lot, the least lie in about twice their share of the range.
    share = min(2 * _SAMPLE_ROWS / max(len(hashes), 1), 1)
    low = np.flatnonzero(hashes <= int(share * (2**64 - 2**12)) - 2**63)
    first = low[np.unique(hashes[low], return_index=True)[1]]
    if len(first) < _SAMPLE_ROWS and share < 1:
        first = pl.Series(hashes).arg_unique().to_numpy()
        first = first[hashes[first].argsort()]
    return np.asarray(first[:_SAMPLE_ROWS])


def _least(first: Array, second: Array) -> Array:
    both = np.hstack([first, second])
    return np.asarray(both[:, _rows_of_least(both[0])])


def _added(first: list[Array], second: list[Array]) -> list[Array]:
    return [*map(np.add, first, second)]


def _cuts(keys: Array, feature: int, encoding: Encoding) -> tuple[Array, Array]:
    """Rounded deciles, with times in seconds, and the greatest key that is at most each."""
    column, is_float = encoding.features[feature], encoding.has_float_keys[feature]
    dtype, keys = encoding.roles.dtype_of(column), keys[keys != MISSING]
    per_unit = 10.0 ** (getattr(dtype, "scale", None) or 0)
    if column.is_temporal:
        per_unit = NANOSECONDS["s"] / tick_nanoseconds(dtype)
    values = key_floats(keys) if is_float else keys / per_unit
    values = np.sort(values[np.abs(values) < 2**53 / per_unit])
    deciles = np.unique(values[len(values) * np.arange(1, 10) // 10]) if len(values) else values
    gap = np.diff(deciles).min() if len(deciles) > 1 else 1
    step = 10.0 ** np.floor(np.log10(max(gap, 1e-100)))
    # Between round numbers, where few values tie.
    cuts = np.array([float(f"{cut:.15g}") for cut in (np.round(deciles / step) + 0.5) * step])
    return cuts, float_keys(cuts) if is_float else np.floor(cuts * per_unit).astype(np.int64)


def _counts(
    bins: dict[int, int | Array], is_counted: bool, factors: Array | None, block: Block
) -> list[Array]:
    """By feature: the rows of each level or up to each cut, those with a value, and all."""
    weight = block.weight if is_counted else None
    if is_counted and factors is not None:
        weight = block.weight / factors[block.target.astype(int)]

    def rows(are: Array) -> float:
        return float(np.count_nonzero(are) if weight is None else weight @ are)

    found, everything = [], len(block) if weight is None else weight.sum()
    for index, own in bins.items():
        keys = block.keys_of(index)
        if isinstance(own, int):
            each = np.bincount(np.minimum(keys, own), weight, own)[:own]
        else:
            each = np.array([rows(keys <= cut) for cut in own])
        found.append(np.append(each, [rows(keys != MISSING), everything]))
    return found
