"""What a model keeps of each input column: its common levels, and its distribution in training.

`check(data)` compares new rows with these. They are rounded and pooled, so that they give no row's
value away. `Model.trimmed` later drops the counts of the levels that the model does not list.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.encode.encoding import Encoding
from frametree.encode.profile import ValueCounts
from frametree.features.feature import NANOSECONDS, tick_nanoseconds
from frametree.model.grown import Grown
from frametree.model.header import Baseline
from frametree.runtime.compiled import Array

_DECILES = np.arange(1, 10) / 10
_MOST_COUNTED_LEVELS = 100
_MOST_COMMON_LEVELS = 10_000
_FEWEST_ROWS = 5  # of a level, or on each side of a cut, so that none gives a rare value away


class Inputs(NamedTuple):
    # By feature, a category's levels that recur. The others may be ids or free text, and a model
    # holds them only where a split names them.
    levels: dict[int, tuple[str, ...]]
    baselines: dict[str, Baseline]


def summarise_inputs(grown: Grown, encoding: Encoding) -> Inputs:
    """Describe, from their profiles, the columns that the tree's splits and equations use."""
    features = encoding.features
    sources = {features[index].source for index in grown.used_features}
    sources |= {regressor.source for regressor in encoding.roles.regressors}
    inputs = Inputs({}, {})
    for index, feature in enumerate(features):
        if feature.title not in sources:
            continue
        counts = encoding.value_counts[index]
        rows = np.rint(counts.rows).astype(int)
        if feature.has_levels:
            marks = _commonest_levels(encoding.vocabularies.get(index), feature.levels, rows)
        else:
            marks = _rows_below_deciles(index, encoding)
        if feature.kind == "category":
            is_common = rows >= _fewest_rows_of_a_level(encoding.counted_rows)
            inputs.levels[index] = tuple(
                encoding.vocabularies[index][np.flatnonzero(is_common)].to_list()
            )
        present = round(counts.rows.sum())
        missing = encoding.counted_rows - present
        inputs.baselines[feature.name] = Baseline(tuple(marks), present, missing)
    return inputs


def _commonest_levels(
    vocabulary: pl.Series | None, declared: tuple[str, ...], rows: Array
) -> list[tuple[Any, int]]:
    commonest = np.argsort(-rows, stable=True)[:_MOST_COUNTED_LEVELS]
    if vocabulary is None:
        levels = [declared[level] for level in commonest]
    else:
        levels = vocabulary[commonest].to_list()
    return list(zip(levels, rows[commonest].tolist(), strict=True))


def _fewest_rows_of_a_level(table_rows: int) -> float:
    for_privacy = max(min(_FEWEST_ROWS, table_rows / 10), 2)  # in a tiny table, two will do
    return max(for_privacy, table_rows / _MOST_COMMON_LEVELS)


def _rows_below_deciles(index: int, encoding: Encoding) -> list[tuple[float, int]]:
    """Return cuts near a feature's deciles, with times in seconds, and the rows up to each.

    A date has none, since new rows always have later ones. Nor has a number whose keys are ranks.
    """
    feature = encoding.features[index]
    counts = encoding.value_counts[index]
    if feature.kind not in ("number", "time", "duration") or index in encoding.vocabularies:
        return []
    dtype = encoding.roles.dtype_of(feature)
    if feature.is_temporal:
        keys_per_unit = NANOSECONDS["s"] / tick_nanoseconds(dtype)
    else:
        keys_per_unit = 10.0 ** (getattr(dtype, "scale", None) or 0)  # of a decimal
    values = counts.numbers / keys_per_unit
    cuts = _deciles(values, counts, largest=2**53 / keys_per_unit)
    if counts.is_exact:  # or else they are the edges of bins, and the rows are known only there
        cuts = _between_round_numbers(cuts)
    below = np.rint(np.append(0, counts.rows.cumsum())).astype(int)
    marks = zip(cuts.tolist(), below[np.searchsorted(values, cuts, "right")].tolist(), strict=True)
    return [(cut, rows) for cut, rows in marks if min(rows, below[-1] - rows) >= _FEWEST_ROWS]


def _deciles(values: Array, counts: ValueCounts, largest: float) -> Array:
    is_usable = np.abs(values) < largest
    running = counts.rows[is_usable].cumsum()
    if not len(running):
        return np.empty(0)
    deciles = values[is_usable][np.searchsorted(running, _DECILES * running[-1], "right")]
    return np.array(sorted(set(deciles.tolist())))


def _between_round_numbers(cuts: Array) -> Array:
    """Move each cut to halfway between round numbers, where few values tie."""
    spacing = np.diff(cuts).min() if len(cuts) > 1 else 1
    step = 10.0 ** np.floor(np.log10(max(spacing, 1e-100)))
    return np.array([float(f"{cut:.15g}") for cut in (np.round(cuts / step) + 0.5) * step])
