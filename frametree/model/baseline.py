"""How each input was spread in training, so that new rows can be compared with it."""

import functools
from collections.abc import Iterable
from dataclasses import replace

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
from frametree.model.model import Model
from frametree.runtime.compiled import Array

_SAMPLE_ROWS = 500  # distinct ones, which place the cuts. Every row is then counted.
_MOST_LEVELS = 30
_FEWEST_ROWS = 5  # on each side of a cut, so that none gives an extreme value away


def baselines_of(grown: Grown, encoding: Encoding, total: Total) -> dict[str, Baseline]:
    """For each feature that may be an input."""
    features = encoding.features
    tested = grown.tests["column"][grown.nodes["first_test"][~grown.shape.is_leaf]]
    if grown.nodes["n_tests"].max() > 1:
        tested = grown.tests["column"]
    sources = {c.source for c in (*encoding.roles.regressors, *(features[i] for i in set(tested)))}
    used = [index for index, column in enumerate(features) if column.name in sources]
    cuts = {index: (np.empty(0), np.empty(0, np.int64)) for index in used}
    # Dates always move on. A column with a vocabulary has ranks for keys.
    amounts = [i for i in used if features[i].kind in ("number", "time", "duration")]
    if amounts := [index for index in amounts if index not in encoding.vocabularies]:
        sample = total(functools.partial(_sampled, amounts), combine=_least)
        cuts |= {i: _cuts(keys, i, encoding) for i, keys in zip(amounts, sample[1:], strict=True)}
    bins = {i: features[i].n_levels if features[i].has_levels else cuts[i][1] for i in used}
    factors = encoding.classes.weights if encoding.classes else None
    count = functools.partial(_counts, bins, encoding.roles.part > 1, factors)
    counts: Iterable[Array] = total(count, combine=_added) if used else []
    found = {}
    for index, own in zip(used, counts, strict=True):
        column, (*rows, present, everything) = features[index], np.rint(own).astype(int).tolist()
        if column.has_levels:
            levels = encoding.vocabularies.get(index, column.levels)
            marks = [(levels[int(i)], rows[i]) for i in np.argsort(-own[:-2], stable=True)[:100]]
        else:
            pairs = zip(cuts[index][0].tolist(), rows, strict=True)
            marks = [(cut, n) for cut, n in pairs if min(n, present - n) >= _FEWEST_ROWS]
        found[column.name] = Baseline(tuple(marks), present, everything - present)
    return found


def with_baselines(model: Model, baselines: dict[str, Baseline]) -> Model:
    """Only those of its inputs, and with no level that it does not hold already."""
    kept: dict[str, Baseline] = {}
    for column in model.inputs(inner=True):
        if (own := baselines.get(column.name)) and column.has_levels:
            held = set(column.levels)
            own = own._replace(marks=tuple(m for m in own.marks if m[0] in held)[:_MOST_LEVELS])
        kept |= {column.name: own} if own else {}
    return Model(model.table, replace(model.header, baselines=kept))


def _sampled(features: list[int], block: Block) -> Array:
    """Chosen by their hashes, and so the same however the rows come in blocks."""
    columns = [block.keys_of(index) for index in features]
    hashes = row_hashes(columns, len(block)).view(np.int64)
    rows = _rows_of_least(hashes)
    return np.array([keys[rows] for keys in (hashes, *columns)])


def _rows_of_least(hashes: Array) -> Array:
    # Unless rows repeat a lot, the least are all in the lowest sixteenth of the range.
    low = np.flatnonzero(hashes < -7 * 2**60)
    first = low[pl.Series(hashes[low]).arg_unique().to_numpy()]
    if len(first) < _SAMPLE_ROWS:
        first = pl.Series(hashes).arg_unique().to_numpy()
    return np.asarray(first[hashes[first].argsort()[:_SAMPLE_ROWS]])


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
