"""Encode one batch of rows, knowing nothing of the others."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.encode.roles import Roles
from frametree.encode.target import TargetProfile, encode_target
from frametree.features.feature import NANOSECONDS, Feature, tick_nanoseconds
from frametree.features.keys import (
    MISSING,
    KeyStore,
    float_keys,
    integer_keys,
    level_keys,
    value_hashes,
)
from frametree.features.labels import as_labels
from frametree.features.reading import as_regressor, read
from frametree.options import Task
from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import Workers
from frametree.targets.amounts import read_weights
from frametree.text.levels import Matching, matching_for, merge_spellings

_THREADED_ROWS = 100_000
_RUN_ROWS = 32_768  # whose temporary arrays stay in the cache
_LIGHTEST = 1e-130  # the search multiplies two weights, and a smaller product could underflow


@dataclass
class Profile:
    """What the other batches must learn of this one before they can share an encoding."""

    rows: int
    dropped_target: int
    dropped_weight: int
    target: TargetProfile
    weight: float
    weight_range: tuple[float, float]
    missing: list[int]
    whole_spans: list[tuple[float, float] | None]
    # By feature: the sorted values that keys count through, where keys are not the values.
    vocabularies: dict[int, pl.Series]
    # For text: how its levels match, or in one batch of several, the rows of each spelling.
    matchers: dict[int, Matching] = field(default_factory=dict)
    level_rows: dict[int, Array] = field(default_factory=dict)
    fold_labels: pl.Series = field(default_factory=pl.Series)
    # As `missing` and `whole_spans`, for the roles' `fold_sources`.
    fold_missing: list[int] = field(default_factory=list)
    fold_whole_spans: list[tuple[float, float] | None] = field(default_factory=list)
    # For each regressor's finite values: their weight, mean, least and greatest.
    regressors: Array = field(default_factory=lambda: np.empty((4, 0)))


def encode_batch(
    frame: pl.DataFrame,
    roles: Roles,
    task: Task | None,
    workers: Workers,
    store: KeyStore | None = None,
    is_whole: bool = True,
) -> tuple[Block, Profile]:
    labels = roles.target_type.read(frame)
    labelled = labels.is_not_null().to_numpy() if labels.has_nulls() else np.ones(len(labels), bool)
    weight = read_weights(frame, roles.weight, labelled)
    if roles.count:
        weight *= frame.get_column(roles.count).to_numpy()
    recoded, exposure, recorded = roles.target_type.recode(frame, labels, weight)
    weight = weight if exposure is None else weight * exposure
    kept = labelled & (weight > 0)
    rows = None if kept.all() else np.flatnonzero(kept)
    if rows is not None:
        weight, recoded = weight[rows], recoded.gather(rows)
        recorded = None if recorded is None else records.take(recorded, rows)
    np.maximum(weight, _LIGHTEST, out=weight)

    def values_of(column: Feature) -> pl.Series:
        values = frame.get_column(column.source).alias("")
        if column.part:
            values = read(column, values).cast(roles.dtype_of(column))
        elif column.as_code:
            values = as_labels(values, numeric=True).str.zfill(column.code_length or 0)
        return values if rows is None else values.gather(rows)

    def encode_feature(index: int) -> tuple[pl.Series | None, int, tuple[float, float] | None]:
        values, keys = values_of(column := roles.features[index]), kept_in.room_for(index)
        vocabulary = _encode_feature(column, values, keys)
        if vocabulary is not None and column.has_text_levels and roles.has_spellings(column):
            count = functools.partial(_level_rows, keys, len(vocabulary))
            if is_whole:
                has_gaps = values.has_nulls()
                matchers[index], shown = merge_levels(vocabulary, count, has_gaps)
                vocabulary = respell(keys, vocabulary, shown)
            else:
                level_rows[index] = count()
        missing = int(np.count_nonzero(keys == MISSING))
        is_category = column.kind == "category"
        levels = len(vocabulary) if is_category and vocabulary is not None else None
        distinct = kept_in.keep(index, levels)
        return vocabulary, missing, _whole_span(values, distinct)

    target, target_profile = encode_target(roles.target.name, recoded, weight, task)
    matchers: dict[int, Matching] = {}
    level_rows: dict[int, Array] = {}
    kept_in = store or KeyStore()
    kept_in.start(len(roles.features), len(weight))
    pool = workers if len(weight) >= _THREADED_ROWS else workers.alone()
    found = pool.map(encode_feature, range(len(roles.features)))
    profile = Profile(
        rows=len(weight),
        dropped_target=labels.null_count(),
        dropped_weight=int(labelled.sum()) - len(weight),
        target=target_profile,
        weight=float(weight.sum()),
        weight_range=(weight.min(initial=np.inf), weight.max(initial=0)),
        missing=[missing for _, missing, _ in found],
        whole_spans=[span for _, _, span in found],
        vocabularies={i: levels for i, (levels, _, _) in enumerate(found) if levels is not None},
        matchers=matchers,
        level_rows=level_rows,
    )
    fold = np.empty(0, np.int32)
    if roles.fold:
        fold, profile.fold_labels = _encode_folds(roles.fold.name, values_of(roles.fold))
    regressors = regressor_matrix([(c, values_of(c)) for c in roles.regressors], len(weight))
    profile.regressors = _profile_regressors(regressors, weight)
    fold_keys = np.empty((len(roles.fold_sources), len(weight)), np.int64)
    for column, keys in zip(roles.fold_sources, fold_keys, strict=True):
        values = values_of(column)
        if column.name in (roles.groups, *roles.ids):  # whose values need only be told apart
            keys[:] = value_hashes(column, values)
        else:
            _encode_feature(column, values, keys)
        profile.fold_missing.append(int(np.count_nonzero(keys == MISSING)))
        profile.fold_whole_spans.append(_whole_span(values, None))
    return Block(kept_in.keys, target, weight, fold, regressors, recorded, fold_keys), profile


def _level_rows(keys: Array, levels: int) -> Array:
    return np.bincount(np.minimum(keys, levels), minlength=levels)[:levels]


def merge_levels(
    spellings: pl.Series, count_rows: Callable[[], Array], has_gaps: bool
) -> tuple[Matching, pl.Series]:
    return merge_spellings(
        matching_for(spellings, has_gaps, is_declared=False), spellings, count_rows
    )


def respell(keys: Array, spellings: pl.Series, shown: pl.Series) -> pl.Series:
    """Make keys among the spellings into keys among the levels that they show as, given back."""
    if shown.equals(spellings):
        return spellings
    levels = shown.drop_nulls().unique().sort()
    keys[:] = np.append(level_keys(shown, pl.Enum(levels)), MISSING)[np.minimum(keys, len(shown))]
    return levels


def _whole_span(values: pl.Series, distinct: Array | None) -> tuple[float, float] | None:
    """The least and greatest values, if all are whole numbers or, for datetimes, whole days."""
    is_naive = values.dtype == pl.Datetime and not getattr(values.dtype, "time_zone", None)
    if not (values.dtype.is_numeric() or is_naive) or values.dtype in (
        pl.Int128,
        pl.UInt128,
        pl.Decimal,
    ):
        return None
    physical = _physical(values) if distinct is None else _physical(values)[distinct]
    step = NANOSECONDS["day"] // tick_nanoseconds(values.dtype) if is_naive else 1
    if is_naive and any((some % step != 0).any() for some in (physical[:50], physical)):
        return None
    numbers = physical.to_numpy()
    if values.dtype.is_float() and any((np.floor(x) < x).any() for x in (numbers[:50], numbers)):
        return None
    present = numbers[~np.isnan(numbers)] if numbers.dtype.kind == "f" else numbers
    return (float(present.min()), float(present.max())) if len(present) else (np.inf, -np.inf)


def regressor_matrix(columns: list[tuple[Feature, pl.Series]], rows: int) -> Array:
    matrix = np.empty((rows, len(columns)))
    for index, (column, values) in enumerate(columns):
        matrix[:, index] = as_regressor(column, read(column, values)).to_numpy()
    return matrix


def _encode_feature(column: Feature, values: pl.Series, keys: Array) -> pl.Series | None:
    if values.dtype.is_float() or values.dtype == pl.Null:
        float_keys(values.cast(pl.Float64).to_numpy(), keys)
        return None
    if values.dtype == pl.Categorical:
        return _encode_categorical(values, keys)
    if column.kind == "category":
        labels = as_labels(values)
        levels = labels.drop_nulls().unique().sort()
        keys[:] = level_keys(labels, pl.Enum(levels))
        return levels
    whole = _physical(values)
    least, greatest = whole.min(), whole.max()
    if not isinstance(least, int) or not isinstance(greatest, int):
        keys[:] = MISSING
    elif least >= -MISSING and greatest < MISSING:
        keys[:] = integer_keys(whole)
    else:
        keys[:] = integer_keys(whole.rank("dense") - 1)
        return whole.drop_nulls().unique().sort()
    return None


def _encode_categorical(values: pl.Series, keys: Array) -> pl.Series:
    """Its codes spare us hashing every row's text."""
    physical = values.to_physical()
    absent = int(physical.max() or 0) + 1  # type: ignore[arg-type]
    keys[:] = (
        physical.cast(pl.Int64).fill_null(absent) if values.has_nulls() else physical
    ).to_numpy()
    a_row = np.full(absent + 1, -1)
    runs = [slice(start, start + _RUN_ROWS) for start in range(0, len(keys), _RUN_ROWS)]
    for run in runs:
        a_row[keys[run]] = np.arange(*run.indices(len(keys)))
    seen = np.flatnonzero(a_row[:absent] >= 0)
    labels = as_labels(values[a_row[seen]])
    places = np.full(absent + 1, MISSING)
    places[seen[labels.arg_sort().to_numpy()]] = np.arange(len(seen))
    for run in runs:
        keys[run] = places.take(keys[run])
    return labels.sort()


def _physical(values: pl.Series) -> pl.Series:
    """`to_physical` is slow, even where it changes nothing."""
    return values if values.dtype.is_integer() or values.dtype.is_float() else values.to_physical()


def _encode_folds(name: str, values: pl.Series) -> tuple[Array, pl.Series]:
    labels = as_labels(values, values.dtype.is_numeric()).str.strip_chars()
    if labels.has_nulls():
        raise FrametreeError(f"The fold column {name!r} has missing values. Give each row a fold.")
    levels = labels.unique().sort()
    return level_keys(labels, pl.Enum(levels)).astype(np.int32), levels


def _profile_regressors(regressors: Array, weight: Array) -> Array:
    profile = np.zeros((4, regressors.shape[1]))
    for index, values in enumerate(regressors.T):
        finite = np.isfinite(values)
        values, total = values[finite], weight[finite].sum()
        mean = (values * (weight[finite] / total)).sum()
        profile[:, index] = total, mean, values.min(initial=np.inf), values.max(initial=-np.inf)
    return profile
