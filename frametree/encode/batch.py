"""Encode one batch of rows, knowing nothing of the others."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.encode.column_keys import WholeSpan, whole_span, write_keys
from frametree.encode.profile import (
    NOT_COUNTED,
    ValueCounts,
    as_numbers,
    count_levels,
    count_numbers,
)
from frametree.encode.roles import Roles
from frametree.encode.tags import Tags, source_tag
from frametree.encode.target import TargetProfile, encode_target
from frametree.features.feature import Feature
from frametree.features.keys import MISSING, Distinct, KeyStore, level_keys, value_hashes
from frametree.features.labels import as_labels
from frametree.features.periods import not_ordered, period_numbers
from frametree.features.reading import as_regressor, read
from frametree.options import Task
from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import Workers
from frametree.targets.amounts import read_weights
from frametree.targets.rows import Recorded
from frametree.text.levels import Matching, matching_for, merge_spellings

_T = TypeVar("_T")
_THREADED_ROWS = 100_000  # from so many rows, the features are encoded on several threads
_LIGHTEST = 1e-130  # the search multiplies two weights, and a smaller product could underflow


class RegressorProfile(NamedTuple):
    """The statistics of each regressor's finite values in one batch."""

    weight: Array
    mean: Array
    low: Array
    high: Array


@dataclass
class Profile:
    """What the other batches must learn of this one before they can share an encoding."""

    rows: int
    dropped_target: int  # the rows left out for a missing target
    dropped_weight: int  # and those left out for a weight of 0
    target: TargetProfile
    weight: float
    weight_range: tuple[float, float]
    missing: list[int]  # by feature, the number of missing values
    whole_spans: list[WholeSpan]  # by feature
    value_counts: list[ValueCounts]  # by feature
    # By feature: the sorted values that the keys index, where keys are not the values.
    vocabularies: dict[int, pl.Series]
    # For text: how its levels match, or in one batch of several, the rows of each spelling.
    matchers: dict[int, Matching]
    level_rows: dict[int, Array]
    fold_labels: pl.Series  # the sorted values of the user's fold column
    # As `missing` and `whole_spans`, for the roles' `fold_sources`.
    fold_missing: list[int]
    fold_whole_spans: list[WholeSpan]
    regressors: RegressorProfile


class KeptRows(NamedTuple):
    """The rows of a batch that have a target and a positive weight."""

    frame: pl.DataFrame  # the whole batch
    roles: Roles
    indices: Array | None  # in the frame, or None if every row is kept
    target: pl.Series
    weight: Array
    recorded: Recorded | None
    dropped_target: int
    dropped_weight: int

    @property
    def counts(self) -> Array | None:
        """The rows that each stands for, or None if each is one."""
        return self.weight if self.roles.max_count > 1 else None

    def values_of(self, column: Feature) -> pl.Series:
        """Return a feature's values in these rows, deriving a calendar part or a code."""
        values = self.frame.get_column(column.source).alias("")
        if column.part:
            values = read(column, values).cast(self.roles.dtype_of(column))
        elif column.as_code:
            values = as_labels(values, numeric=True).str.zfill(column.code_length or 0)
        return values if self.indices is None else values.gather(self.indices)


class _ColumnProfile(NamedTuple):
    """One column's entries in a `Profile`."""

    missing: int
    whole_span: WholeSpan
    value_counts: ValueCounts = NOT_COUNTED
    vocabulary: pl.Series | None = None
    matcher: Matching | None = None
    level_rows: Array | None = None


def encode_batch(
    frame: pl.DataFrame,
    roles: Roles,
    task: Task | None,
    workers: Workers,
    store: KeyStore | None = None,
    is_whole: bool = True,
) -> tuple[Block, Profile]:
    """Return a batch's rows as a block, with the profile that `merge_profiles` needs.

    Levels, classes and folds are numbered within the batch, until `recode` renumbers them.
    `is_whole` says that there is no other batch, so that spellings can be merged at once.
    """
    kept = kept_rows(frame, roles)
    weight = kept.weight
    target, target_profile = encode_target(roles.target.name, kept.target, weight, task)
    store = store or KeyStore()
    store.start(len(roles.features), len(weight))
    pool = workers if len(weight) >= _THREADED_ROWS else workers.alone()
    encode_feature = functools.partial(_encode_feature, kept, store, is_whole)
    features = pool.map(encode_feature, range(len(roles.features)))
    given_folds, fold_labels = _encode_fold_column(kept)
    regressors = regressor_matrix([(c, kept.values_of(c)) for c in roles.regressors], len(weight))
    fold_keys, fold_sources = _encode_fold_sources(kept)
    profile = Profile(
        rows=len(weight),
        dropped_target=kept.dropped_target,
        dropped_weight=kept.dropped_weight,
        target=target_profile,
        weight=float(weight.sum()),
        weight_range=(weight.min(initial=np.inf), weight.max(initial=0)),
        missing=[feature.missing for feature in features],
        whole_spans=[feature.whole_span for feature in features],
        value_counts=[feature.value_counts for feature in features],
        vocabularies=_by_index(feature.vocabulary for feature in features),
        matchers=_by_index(feature.matcher for feature in features),
        level_rows=_by_index(feature.level_rows for feature in features),
        fold_labels=fold_labels,
        fold_missing=[column.missing for column in fold_sources],
        fold_whole_spans=[column.whole_span for column in fold_sources],
        regressors=_profile_regressors(regressors, weight),
    )
    tags = given_folds | fold_keys
    return Block(store.keys, target, weight, regressors, kept.recorded, tags), profile


def _by_index(values: Iterable[_T | None]) -> dict[int, _T]:
    """Return the values that are not None, by their index."""
    return {index: value for index, value in enumerate(values) if value is not None}


def kept_rows(frame: pl.DataFrame, roles: Roles) -> KeptRows:
    """Read the target and the weights, and drop the rows that lack either."""
    labels = roles.target_type.read(frame)
    labelled = labels.is_not_null().to_numpy() if labels.has_nulls() else np.ones(len(labels), bool)
    weight = read_weights(frame, roles.weight, labelled)
    if roles.count:
        weight *= frame.get_column(roles.count).to_numpy()
    target, exposure, recorded = roles.target_type.recode(frame, labels, weight)
    if exposure is not None:
        weight = weight * exposure
    is_kept = labelled & (weight > 0)
    indices = None if is_kept.all() else np.flatnonzero(is_kept)
    if indices is not None:
        weight = weight[indices]
        target = target.gather(indices)
        recorded = None if recorded is None else records.take(recorded, indices)
    np.maximum(weight, _LIGHTEST, out=weight)
    dropped_target = labels.null_count()
    dropped_weight = int(labelled.sum()) - len(weight)
    return KeptRows(frame, roles, indices, target, weight, recorded, dropped_target, dropped_weight)


def _encode_feature(kept: KeptRows, store: KeyStore, is_whole: bool, index: int) -> _ColumnProfile:
    """Write the keys of the feature at this index into the store."""
    column = kept.roles.features[index]
    values = kept.values_of(column)
    keys = store.room_for(index)
    vocabulary = write_keys(column, values, keys)
    matcher = level_rows = None
    if vocabulary is not None and column.has_text_levels and kept.roles.has_spellings(column):
        count_rows = functools.partial(_level_rows, keys, len(vocabulary))
        if is_whole:
            matcher, shown = merge_levels(vocabulary, count_rows, values.has_nulls())
            vocabulary = respell(keys, vocabulary, shown)
        else:
            level_rows = count_rows()
    n_levels = len(vocabulary) if column.kind == "category" and vocabulary is not None else None
    if kept.counts is None:
        distinct = store.keep(index, n_levels)
        counts = _count_values(kept, column, keys, n_levels, distinct)
        missing = len(keys) - int(counts.rows.sum())
    else:  # which need the keys, whose room the store may then give away
        counts = _count_values(kept, column, keys, n_levels, None)
        missing = int(np.count_nonzero(keys == MISSING))
        distinct = store.keep(index, n_levels)
    span = whole_span(values.dtype, distinct.keys if distinct else keys, vocabulary)
    return _ColumnProfile(missing, span, counts, vocabulary, matcher, level_rows)


def _count_values(
    kept: KeptRows, column: Feature, keys: Array, n_levels: int | None, distinct: Distinct | None
) -> ValueCounts:
    """Return a feature's profile, from its distinct keys if those are known."""
    if column.has_levels:
        keys, counts = distinct or (keys, kept.counts)
        return count_levels(keys, len(column.levels) if n_levels is None else n_levels, counts)
    dtype = kept.roles.dtype_of(column)
    is_float = dtype.is_float() or dtype == pl.Null
    if distinct:
        return as_numbers(distinct, is_float)
    return count_numbers(keys, is_float, kept.counts)


def _level_rows(keys: Array, n_levels: int) -> Array:
    """Count the rows of each level, leaving out the missing values."""
    return np.bincount(np.minimum(keys, n_levels), minlength=n_levels)[:n_levels]


def merge_levels(
    spellings: pl.Series, count_rows: Callable[[], Array], has_missing: bool
) -> tuple[Matching, pl.Series]:
    """Return how a text column's spellings match, and the level that each is shown as."""
    return merge_spellings(
        matching_for(spellings, has_missing, is_declared=False), spellings, count_rows
    )


def respell(keys: Array, spellings: pl.Series, shown: pl.Series) -> pl.Series:
    """Change keys of spellings, in place, to keys of the levels that they are shown as.

    Return those levels. A spelling that is shown as null becomes a missing value.
    """
    if shown.equals(spellings):
        return spellings
    levels = shown.drop_nulls().unique().sort()
    new_keys = np.append(level_keys(shown, pl.Enum(levels)), MISSING)
    keys[:] = new_keys[np.minimum(keys, len(shown))]
    return levels


def regressor_matrix(columns: list[tuple[Feature, pl.Series]], rows: int) -> Array:
    """Return the regressors as floats, by row and regressor, with NaN for a missing value."""
    matrix = np.empty((rows, len(columns)))
    for index, (column, values) in enumerate(columns):
        matrix[:, index] = as_regressor(column, read(column, values)).to_numpy()
    return matrix


def _encode_fold_column(kept: KeptRows) -> tuple[Tags, pl.Series]:
    """Return each row's index among the labels of the user's fold column, and those labels."""
    column = kept.roles.fold
    if column is None:
        return {}, pl.Series()
    values = kept.values_of(column)
    labels = as_labels(values, values.dtype.is_numeric()).str.strip_chars()
    if labels.has_nulls():
        raise FrametreeError(
            f"The fold column {column.name!r} has missing values. Give each row a fold."
        )
    levels = labels.unique().sort()
    return {source_tag(column.name): level_keys(labels, pl.Enum(levels))}, levels


def _encode_fold_sources(kept: KeptRows) -> tuple[Tags, list[_ColumnProfile]]:
    """Return the keys and the profiles of the columns that serve only to make folds."""
    roles = kept.roles
    tags = {}
    profiles = []
    for column in roles.fold_sources:
        values = kept.values_of(column)
        if column.name in (roles.groups, *roles.ids):  # whose values need only be told apart
            keys = value_hashes(column, values)
            span = None
        else:
            keys = _time_keys(column, values)
            span = whole_span(values.dtype, keys)
        tags[source_tag(column.name)] = keys
        missing = int(np.count_nonzero(keys == MISSING))
        profiles.append(_ColumnProfile(missing, span))
    return tags, profiles


def _time_keys(column: Feature, values: pl.Series) -> Array:
    """Return keys that rise with time, and mean the same in every batch."""
    keys = np.empty(len(values), np.int64)
    levels = write_keys(column, values, keys)
    if column.kind != "category" or levels is None or not len(levels):
        return keys
    numbers = period_numbers(levels)
    if numbers is None:
        raise not_ordered(column.name)
    return np.asarray(np.append(numbers, MISSING)[np.minimum(keys, len(levels))])


def _profile_regressors(regressors: Array, weight: Array) -> RegressorProfile:
    total_weight, mean, low, high = np.zeros((4, regressors.shape[1]))
    for index, values in enumerate(regressors.T):
        is_finite = np.isfinite(values)
        values = values[is_finite]
        total_weight[index] = weight[is_finite].sum()
        mean[index] = (values * (weight[is_finite] / total_weight[index])).sum()
        low[index] = values.min(initial=np.inf)
        high[index] = values.max(initial=-np.inf)
    return RegressorProfile(total_weight, mean, low, high)
