"""Merge the profiles of a table's batches into the one encoding that they will share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.encode import target as targets
from frametree.encode.batch import Profile, RegressorProfile, merge_levels
from frametree.encode.column_keys import WholeSpan
from frametree.encode.encoding import ClassWeights, Encoding, Regressors, typed_labels
from frametree.encode.profile import ValueCounts, add_counts, count_levels
from frametree.encode.roles import Roles
from frametree.encode.tags import MAX_FOLDS
from frametree.features.feature import Feature
from frametree.features.keys import level_keys
from frametree.options import Options, Task
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets.labels import cost_matrix, refuse_ticks
from frametree.text.levels import Matching, matching_for, matching_for_all_classes, merge_spellings
from frametree.text.survey import are_measurements

# Squares and products of these stay well inside float64.
_TARGET_RANGE = (1e-100, 1e100)
_WEIGHT_RANGE = (1e-50, 1e50)  # of the heaviest row


class ColumnValues(NamedTuple):
    """One feature's values in some batches. Being large, they are merged where they lie."""

    counts: ValueCounts
    levels: pl.Series | None  # its vocabulary, if it has one
    spelling_rows: Array | None  # the rows of each level, where spellings may still be merged


def values_of(profile: Profile) -> list[ColumnValues]:
    return [
        ColumnValues(counts, profile.vocabularies.get(index), profile.level_rows.get(index))
        for index, counts in enumerate(profile.value_counts)
    ]


def add_values(first: ColumnValues, second: ColumnValues) -> ColumnValues:
    """Return one feature's values in the batches of both."""
    if first.levels is None or second.levels is None:
        return ColumnValues(add_counts(first.counts, second.counts), None, None)
    levels = targets.union([first.levels, second.levels])
    place = targets.indices_among(pl.concat([first.levels, second.levels]), levels)
    rows = np.bincount(place, np.append(first.counts.rows, second.counts.rows), len(levels))
    spelling_rows = None
    if first.spelling_rows is not None and second.spelling_rows is not None:
        both = np.append(first.spelling_rows, second.spelling_rows)
        spelling_rows = np.bincount(place, both, len(levels)).astype(np.int64)
    return ColumnValues(ValueCounts(np.arange(len(levels)), rows), levels, spelling_rows)


class _MergedLevels(NamedTuple):
    """The features' levels over all the batches, by the feature's index."""

    vocabularies: dict[int, pl.Series]
    matchers: dict[int, Matching]
    respelled: frozenset[int]  # the features that had spellings to merge
    value_counts: list[ValueCounts]
    missing: list[int]  # with the spellings that proved to mean a missing value


def merge_profiles(
    profiles: Sequence[Profile], roles: Roles, options: Options, values: Sequence[ColumnValues] = ()
) -> Encoding:
    """Settle the task, classes, levels and folds of a table, or refuse it.

    `values` are those of all the batches, if there are several.
    """
    dropped_target = sum(profile.dropped_target for profile in profiles)
    dropped_weight = sum(profile.dropped_weight for profile in profiles)
    profiles = [profile for profile in profiles if profile.rows]
    if not profiles:
        raise _no_rows(dropped_target, dropped_weight)
    rows = sum(profile.rows for profile in profiles)
    sample_weight = sum(profile.weight for profile in profiles)

    roles, profiles = _with_labels_merged(roles, profiles)
    labels = _class_labels(profiles, roles, options, rows, dropped_target)
    task: Task = "regression" if labels is None else "classification"
    _check_ranges(profiles, roles, options, task)
    merged = _merge_levels(profiles, values)
    _refuse_late_measurements(roles, merged.vocabularies)
    classes = None if labels is None else _weigh_classes(labels, profiles, roles, options)
    fold_labels = targets.union([profile.fold_labels for profile in profiles])
    low, high = _target_range(profiles)
    # Small levels that recur are all that a tree on one column has to go by.
    is_lookup = len(roles.listed) == 1 and 2 * len(merged.vocabularies.get(0, ())) <= rows
    return Encoding(
        roles=roles,
        features=_completed_features(profiles, roles, merged),
        fold_sources=_completed_fold_sources(profiles, roles),
        vocabularies=merged.vocabularies,
        respelled=merged.respelled,
        value_counts=tuple(merged.value_counts),
        has_float_keys=np.array([roles.dtype_of(c).is_float() for c in roles.features]),
        task=task,
        criterion=options.criterion_for(task),
        target_centre=low / 2 + high / 2,
        target_range=(low, high),
        classes=classes,
        regressors=_merge_regressors([profile.regressors for profile in profiles]),
        directions=_monotone_directions(roles, options, classes),
        pools_rare=np.full(len(roles.features), options.category_guard and not is_lookup),
        fold_labels=fold_labels,
        schemes=(),
        n_folds=_count_folds(options, len(fold_labels), rows),
        seed=options.seed,
        rows=rows,
        sample_weight=sample_weight,
        weight=classes.search_weight if classes else sample_weight,
        weighted=_is_weighted(profiles, classes),
        dropped_target=dropped_target,
        dropped_weight=dropped_weight,
    )


def _no_rows(dropped_target: int, dropped_weight: int) -> FrametreeError:
    message = "There are no rows to fit."
    if dropped_target or dropped_weight:
        message += (
            f" {dropped_target:,} have a missing target and {dropped_weight:,} have weight 0."
        )
    return FrametreeError(message)


# The target and the weights


def _with_labels_merged(roles: Roles, profiles: list[Profile]) -> tuple[Roles, list[Profile]]:
    """Merge the spellings of each class, so that every batch calls it by the same label."""
    if not roles.target.matcher.trims or profiles[0].target.labels is None:
        return roles, profiles
    spellings = targets.union([p.target.labels for p in profiles if p.target.labels is not None])
    rows = sum(targets.sum_by_class(p.target.labels, spellings, p.target.rows) for p in profiles)
    matcher = matching_for_all_classes(roles.target.matcher, spellings)
    matcher, shown = merge_spellings(matcher, spellings, lambda: np.asarray(rows))
    target = replace(roles.target, matcher=replace(matcher, aliases=()))

    def respelled(profile: Profile) -> Profile:
        assert profile.target.labels is not None
        labels = profile.target.labels.replace_strict(spellings, shown)
        return replace(profile, target=replace(profile.target, labels=labels))

    roles = replace(roles, target_type=replace(roles.target_type, column=target))
    return roles, [respelled(profile) for profile in profiles]


def _class_labels(
    profiles: Sequence[Profile], roles: Roles, options: Options, rows: int, dropped_target: int
) -> pl.Series | None:
    """Return the sorted classes, or None for regression, and refuse options that do not suit."""
    name = roles.target.name
    by_batch = [profile.target for profile in profiles]
    labels = targets.decide_classes(name, by_batch, options.task, rows, dropped_target > 0)
    if labels is not None:
        refuse_ticks(f"The target {name!r}", labels, rows, dropped_target)
    targets.check_options_suit(options, labels)
    return labels


def _weigh_classes(
    labels: pl.Series, profiles: Sequence[Profile], roles: Roles, options: Options
) -> ClassWeights:
    """Work out how much each class counts, from its rows, `class_weight` and `costs`."""
    if labels.dtype == pl.String and roles.label_dtype.is_numeric():  # they sort as numbers do
        labels = labels.gather(typed_labels(labels, roles.label_dtype).arg_sort())
    by_batch = [targets.sum_by_class(p.target.labels, labels, p.target.weight) for p in profiles]
    totals = np.sum(by_batch, axis=0)
    names = typed_labels(labels, roles.label_dtype).to_list()
    costs = targets.cost_entries(options, names)
    matrix = cost_matrix(costs, len(names))
    weights = targets.class_weights(options, names, totals)
    priors = targets.altered_priors(matrix, names)
    return ClassWeights(
        labels=labels,
        weights=weights,
        costs=costs,
        priors=priors,
        search_weight=float(totals @ (weights * priors)),
        focus=targets.focus_class(options, names, totals),
    )


def _is_weighted(profiles: Sequence[Profile], classes: ClassWeights | None) -> bool:
    """Tell whether some row counts other than 1 in the search."""
    if classes is not None and ((classes.weights != 1) | (classes.priors != 1)).any():
        return True
    return any(profile.weight_range != (1, 1) for profile in profiles)


def _target_range(profiles: Sequence[Profile]) -> tuple[float, float]:
    low = min(profile.target.low for profile in profiles)
    high = max(profile.target.high for profile in profiles)
    return low, high


def _check_ranges(profiles: Sequence[Profile], roles: Roles, options: Options, task: Task) -> None:
    """Refuse weights or a target that the arithmetic, or the criterion, cannot take."""
    heaviest = max(profile.weight_range[1] for profile in profiles)
    _check_size(f"The weight column {roles.weight!r}", heaviest, _WEIGHT_RANGE)
    if isinstance(options.class_weight, Mapping):
        for weight in options.class_weight.values():
            _check_size("class_weight", weight, _WEIGHT_RANGE)
    if task == "classification":
        return
    low, high = _target_range(profiles)
    _check_size(f"The target {roles.target.name!r}", max(-low, high), _TARGET_RANGE)
    if options.criterion == "poisson" and (low < 0 or high == 0):
        problem = f"holds the negative value {low:g}" if low < 0 else "is zero in every row"
        raise FrametreeError(
            f'criterion="poisson" needs counts or rates, and {roles.target.name!r} {problem}.'
        )


def _check_size(what: str, size: float, allowed: tuple[float, float]) -> None:
    low, high = allowed
    if size and not low <= size <= high:
        raise FrametreeError(
            f"{what} has values of size {size:.3g}, outside the limits of {low:g} "
            f"to {high:g}. Rescale it."
        )


# The features


def _merge_levels(profiles: Sequence[Profile], values: Sequence[ColumnValues]) -> _MergedLevels:
    """Merge the spellings of each level, which no batch of several could do by itself."""
    missing = np.sum([profile.missing for profile in profiles], axis=0).tolist()
    vocabularies = dict(profiles[0].vocabularies)
    matchers = dict(profiles[0].matchers)
    value_counts = [column.counts for column in values] or profiles[0].value_counts
    respelled = set()
    for index, (counts, spellings, rows) in enumerate(values):
        if spellings is not None:
            vocabularies[index] = spellings
        if spellings is None or rows is None:
            continue
        matchers[index], shown = merge_levels(spellings, rows.copy, missing[index] > 0)
        if not shown.equals(spellings):
            respelled.add(index)
            vocabularies[index] = levels = shown.drop_nulls().unique().sort()
            missing[index] += int(rows[shown.is_null().to_numpy()].sum())
            new_keys = level_keys(shown, pl.Enum(levels))
            value_counts[index] = count_levels(new_keys, len(levels), counts.rows)
    return _MergedLevels(vocabularies, matchers, frozenset(respelled), value_counts, missing)


def _refuse_late_measurements(roles: Roles, vocabularies: dict[int, pl.Series]) -> None:
    """Refuse a column of numbers or dates that was taken for levels, since it opens with words."""
    unsurveyed = set(roles.unsurveyed)
    for index, levels in vocabularies.items():
        name = roles.features[index].name
        if name in unsurveyed and are_measurements(name, levels):
            raise FrametreeError(
                f"Column {name!r} looks like numbers or dates, but its first rows hold words. "
                "Make those gaps, cast it to a categorical to keep the text, or leave it out "
                f"with exclude={[name]}."
            )


def _completed_features(
    profiles: Sequence[Profile], roles: Roles, merged: _MergedLevels
) -> tuple[Feature, ...]:
    features = []
    for index, column in enumerate(roles.features):
        vocabulary = merged.vocabularies.get(index)
        matcher = merged.matchers.get(index)
        spans = [profile.whole_spans[index] for profile in profiles]
        features.append(_completed(column, vocabulary, matcher, merged.missing[index], spans))
    return _with_whole_days(features)


def _completed_fold_sources(profiles: Sequence[Profile], roles: Roles) -> tuple[Feature, ...]:
    columns = []
    for index, column in enumerate(roles.fold_sources):
        missing = sum(profile.fold_missing[index] for profile in profiles)
        spans = [profile.fold_whole_spans[index] for profile in profiles]
        columns.append(_completed(column, None, column.matcher, missing, spans))
    return tuple(columns)


def _completed(
    column: Feature,
    vocabulary: pl.Series | None,
    matcher: Matching | None,
    missing: int,
    spans: list[WholeSpan],
) -> Feature:
    """Add to a column's description what its values have shown. `spans` is by batch."""
    whole = [span for span in spans if span]
    span = column.whole_span
    if len(whole) == len(spans):
        ends = min(low for low, _ in whole), max(high for _, high in whole)
        span = ends if all(map(math.isfinite, ends)) else None
    n_levels = len(column.levels)
    if column.kind == "category" and vocabulary is not None:
        n_levels = len(vocabulary)
    if matcher is None and column.has_text_levels:
        declared = pl.Series(column.levels, dtype=pl.String) if vocabulary is None else vocabulary
        matcher = matching_for(declared, missing > 0, is_declared=True)
    matcher = matcher or column.matcher
    return replace(column, whole_span=span, n_levels=n_levels, missing=missing, matcher=matcher)


def _with_whole_days(columns: Sequence[Feature]) -> tuple[Feature, ...]:
    """Mark datetimes that are all at midnight as dates, since that is how pandas holds dates."""
    days = {c.source for c in columns if c.kind == "datetime" and c.whole_span}
    return tuple(replace(c, dates=True) if c.source in days else c for c in columns)


def _monotone_directions(roles: Roles, options: Options, classes: ClassWeights | None) -> Array:
    """Return by feature 1 or -1 where it is monotone, and else 0."""
    monotone = {str(name): direction for name, direction in (options.monotone or {}).items()}
    directions = np.array([monotone.get(column.name, 0) for column in roles.features], np.int64)
    # The search orders nodes by the last class.
    return -directions if classes and classes.focus == 0 else directions


# The regressors and the folds


def _merge_regressors(profiles: Sequence[RegressorProfile]) -> Regressors:
    """Return each regressor's mean, range and scale. One with no finite value is held at 0."""
    weight = np.array([profile.weight for profile in profiles])
    mean = np.array([profile.mean for profile in profiles])
    total = weight.sum(axis=0)
    has_values = total > 0
    low = np.where(has_values, np.min([profile.low for profile in profiles], axis=0), 0)
    high = np.where(has_values, np.max([profile.high for profile in profiles], axis=0), 0)
    fill = (mean * (weight / np.where(has_values, total, 1))).sum(axis=0).clip(low, high)
    _, exponent = np.frexp(np.maximum(-low, high))
    return Regressors(fill, low, high, scale=np.ldexp(0.5, exponent))


def _count_folds(options: Options, n_labels: int, rows: int) -> int:
    """Return the number of folds, which is 0 if the fit does not cross-validate."""
    if not options.uses_folds:
        return 0
    if isinstance(options.folds, int):
        return min(options.folds, max(rows, 2), MAX_FOLDS)
    if not 2 <= n_labels <= MAX_FOLDS:
        raise FrametreeError(
            f"The fold column {options.folds!r} has {n_labels:,} distinct values, and each is a "
            f"fold. It needs 2 to {MAX_FOLDS}; for many groups, use a hash of the group modulo 5."
        )
    return n_labels
