"""What a model keeps of each input column: its common levels, and its distribution in training.

`check(data)` compares new rows with these. They are rounded and pooled, so that they give no row's
value away. `Model.trimmed` later drops the counts of the levels that the model does not list.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.encode.encoding import Encoding
from frametree.encode.profile import ValueCounts
from frametree.features.feature import NANOSECONDS, Feature, tick_nanoseconds
from frametree.model.grown import Grown
from frametree.model.header import Baseline, fingerprint
from frametree.runtime.compiled import Array

_DECILES = np.arange(1, 10) / 10
_MOST_COUNTED_LEVELS = 100
_MOST_COMMON_LEVELS = 10_000
_STEPS_TO_COME = 4
_MOST_FINGERPRINTS = 1000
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
        present = round(counts.rows.sum())
        baseline = Baseline((), present, missing=encoding.counted_rows - present)
        if feature.has_levels:
            marks = _commonest_levels(encoding.vocabularies.get(index), feature.levels, rows)
            baseline = baseline._replace(marks=tuple(marks))
        elif numbers := _numbers_in_profile(index, encoding):
            marks = _rows_below_deciles(numbers, counts)
            baseline = baseline._replace(marks=tuple(marks), fences=_fences(numbers, counts))
        if feature.kind == "category":
            vocabulary = encoding.vocabularies[index]
            common = np.flatnonzero(rows >= _fewest_rows_of_a_level(encoding.counted_rows))
            inputs.levels[index] = tuple(vocabulary[common].to_list())
            if not feature.lists_its_levels and feature.has_text_levels:
                baseline = _with_fingerprints(baseline, feature, vocabulary, rows, common)
        inputs.baselines[feature.name] = baseline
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


def _with_fingerprints(
    baseline: Baseline, feature: Feature, vocabulary: pl.Series, rows: Array, common: Array
) -> Baseline:
    kept = common[np.argsort(-rows[common], stable=True)[:_MOST_FINGERPRINTS]]
    fingerprints = map(fingerprint, feature.matching(vocabulary[kept]))
    most_rare_rows = int(np.delete(rows, kept).max(initial=0))
    # A level may be rare by luck. So those of r rows should get as many new rows as those of r + 1
    # had in training (Good, 1953).
    rare_rows = int(rows[rows <= most_rare_rows + 1].sum())
    return baseline._replace(
        fingerprints=tuple(sorted(zip(fingerprints, rows[kept].tolist(), strict=True))),
        rare_rows=rare_rows,
        most_rare_rows=most_rare_rows,
    )


class _Numbers(NamedTuple):
    """A profile's values, with times in seconds."""

    values: Array  # or the upper edges of its bins
    least: float  # the lower edge of the first
    largest: float  # past this size, a float cannot tell the values apart


def _numbers_in_profile(index: int, encoding: Encoding) -> _Numbers | None:
    """Return None for a date, since new rows have later ones, and where the keys are ranks."""
    feature = encoding.features[index]
    counts = encoding.value_counts[index]
    is_number = feature.kind in ("number", "time", "duration")
    if not (is_number and len(counts.keys)) or index in encoding.vocabularies:
        return None
    dtype = encoding.roles.dtype_of(feature)
    if feature.is_temporal:
        keys_per_unit = NANOSECONDS["s"] / tick_nanoseconds(dtype)
    else:
        keys_per_unit = 10.0 ** (getattr(dtype, "scale", None) or 0)  # of a decimal
    least = counts.least_number / keys_per_unit
    return _Numbers(counts.numbers / keys_per_unit, least, 2**53 / keys_per_unit)


def _fences(numbers: _Numbers, counts: ValueCounts) -> tuple[float, float] | None:
    """Return the round values that lie as far beyond each end of the range as the median is within.

    Where the median is at one end, as in a count that is mostly 0, the next value stands for it.
    """
    values = numbers.values
    ends = numbers.least, values[-1]
    if len(values) < 2 or not all(abs(end) < numbers.largest for end in ends):
        return None
    running = counts.rows.cumsum()
    middle = int(running.searchsorted(running[-1] / 2))
    greatest = float(values[-1])
    below = float(values[max(middle, 1)]) - numbers.least
    above = greatest - float(values[min(middle, len(values) - 2)])
    # A year or a counter will take its next few steps.
    above = max(above, _STEPS_TO_COME * float((values[1:] - values[:-1]).min()))
    return -_rounded_up(below - numbers.least, below), _rounded_up(greatest + above, above)


def _rounded_up(value: float, distance: float) -> float:
    """Round to the second digit of a distance, so that the value gives no row's away."""
    step = 10.0 ** math.floor(math.log10(max(distance, 1e-100)) - 1)
    return float(f"{math.ceil(round(value / step, 6)) * step:.15g}") + 0.0


def _rows_below_deciles(numbers: _Numbers, counts: ValueCounts) -> list[tuple[float, int]]:
    """Return cuts near a feature's deciles, and the rows up to each."""
    values = numbers.values
    cuts = _deciles(values, counts, numbers.largest)
    if counts.is_exact:  # or else they are the edges of bins, and the rows are known only there
        cuts = _between_round_numbers(cuts)
    below = np.zeros(len(values) + 1, int)
    below[1:] = counts.rows.cumsum().round()
    marks = zip(cuts.tolist(), below[values.searchsorted(cuts, "right")].tolist(), strict=True)
    n_rows = int(below[-1])
    return [(cut, rows) for cut, rows in marks if min(rows, n_rows - rows) >= _FEWEST_ROWS]


def _deciles(values: Array, counts: ValueCounts, largest: float) -> Array:
    is_usable = np.abs(values) < largest
    running = counts.rows[is_usable].cumsum()
    if not len(running):
        return np.empty(0)
    deciles = values[is_usable][running.searchsorted(_DECILES * running[-1], "right")]
    return np.array(sorted(set(deciles.tolist())))


def _between_round_numbers(cuts: Array) -> Array:
    """Move each cut to halfway between round numbers, where few values tie."""
    spacing = (cuts[1:] - cuts[:-1]).min() if len(cuts) > 1 else 1
    step = 10.0 ** math.floor(math.log10(max(spacing, 1e-100)))
    halfway = (np.rint(cuts / step) + 0.5) * step
    return np.array([float(f"{cut:.15g}") for cut in halfway.tolist()])
