"""The encoding that all batches of a table share, and the step that brings each batch into it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from frametree.encode import target as targets
from frametree.encode.batch import Profile, merge_levels
from frametree.encode.block import MAX_FOLDS, Block
from frametree.encode.folds import random_folds, shuffled
from frametree.encode.roles import Roles
from frametree.encode.target import TargetProfile
from frametree.features.feature import Feature
from frametree.features.keys import MISSING, level_keys
from frametree.features.terms import Indicator
from frametree.options import Options, Task
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets import Target
from frametree.targets.classes import Classes
from frametree.targets.labels import cost_matrix, refuse_ticks
from frametree.text.levels import Matching, matching_for, matching_for_all_classes, merge_spellings
from frametree.text.survey import are_measurements

Levels = dict[int, tuple[pl.Series, Array | None]]  # by feature, with the rows of each spelling
# Squares and products of these stay well inside float64.
_TARGET_RANGE = (1e-100, 1e100)
_WEIGHT_RANGE = (1e-50, 1e50)  # of the heaviest row


@dataclass(frozen=True)
class ClassWeights:
    labels: pl.Series
    weights: Array
    costs: tuple[tuple[int, int, float], ...]
    priors: Array
    search_weight: float
    focus: int | None


@dataclass(frozen=True)
class Regressors:
    """Blocks hold regressors with gaps filled, infinities clipped, and divided by `scale`."""

    fill: Array
    low: Array
    high: Array
    scale: Array


@dataclass(frozen=True)
class Encoding:
    roles: Roles
    features: tuple[Feature, ...]
    fold_sources: tuple[Feature, ...]
    vocabularies: dict[int, pl.Series]
    respelled: frozenset[int]  # the features whose batches hold spellings that were merged later
    has_float_keys: Array
    task: Task
    criterion: str
    target_centre: float  # the middle of its range, from which sums lose no digits to an offset
    classes: ClassWeights | None
    regressors: Regressors
    directions: Array  # by feature: 1 or -1 where it is monotone, else 0
    pools_rare: Array  # by feature: whether the guard moves its rare levels as one
    fold_labels: pl.Series
    units: tuple[tuple[str, str], ...]  # what the folds hold out whole: each kind, and its column
    n_folds: int
    seed: int
    rows: int
    sample_weight: float
    weight: float  # as the search counts it
    weighted: bool  # whether some row counts other than 1 in the search
    dropped_target: int
    dropped_weight: int
    flags: tuple[Indicator, ...] = ()  # by regressor, once a scorecard has made them of its terms

    @property
    def n_classes(self) -> int:
        return len(self.classes.labels) if self.classes else 0

    @cached_property
    def target_type(self) -> Target:
        """The roles' type of target, completed by what the values have shown."""
        target_type = self.roles.target_type
        options = {**target_type.options, "criterion": self.criterion}
        if self.classes is None:
            return replace(target_type, options=options)
        return Classes(
            target_type.column,
            options,
            settled={},
            classes=typed_labels(self.classes.labels, self.roles.label_dtype),
            class_weights=self.classes.weights,
            listed_costs=self.classes.costs,
            focus=self.classes.focus,
        )

    @property
    def counted_rows(self) -> int:
        """The rows that the table stands for."""
        return round(self.sample_weight) if self.roles.max_count > 1 else self.rows

    def only(self, features: Array, regressors: Array | slice = slice(None)) -> "Encoding":
        """For a block that keeps these of its columns."""
        own = enumerate(features.tolist())
        kept = np.arange(len(self.roles.regressors))[regressors].tolist()
        return replace(
            self,
            roles=replace(self.roles, regressors=tuple(self.roles.regressors[j] for j in kept)),
            features=tuple(self.features[index] for index in features),
            vocabularies={new: self.vocabularies[i] for new, i in own if i in self.vocabularies},
            has_float_keys=self.has_float_keys[features],
            directions=self.directions[features],
            pools_rare=self.pools_rare[features],
            flags=self.flags and tuple(self.flags[j] for j in kept),
            regressors=Regressors(*(part[regressors] for part in vars(self.regressors).values())),
        )


def merge_profiles(
    profiles: Sequence[Profile], roles: Roles, options: Options, levels: Levels | None = None
) -> Encoding:
    """`levels` are those of all the batches, if there are several."""
    dropped_target = sum(profile.dropped_target for profile in profiles)
    dropped_weight = sum(profile.dropped_weight for profile in profiles)
    profiles = [profile for profile in profiles if profile.rows]
    if not profiles:
        causes = f" {dropped_target:,} have a missing target and {dropped_weight:,} have weight 0."
        raise FrametreeError(
            "There are no rows to fit." + (causes if dropped_target + dropped_weight else "")
        )
    rows = sum(profile.rows for profile in profiles)
    roles, profiles = _with_labels_merged(roles, profiles)
    labels = targets.decide_classes(
        roles.target.name, [p.target for p in profiles], options.task, rows, dropped_target > 0
    )
    if labels is not None:
        refuse_ticks(f"The target {roles.target.name!r}", labels, rows, dropped_target)
    task: Task = "regression" if labels is None else "classification"
    targets.check_options_suit(options, labels)
    _check_ranges(profiles, roles, options, task)
    missing = np.sum([profile.missing for profile in profiles], axis=0).tolist()
    vocabularies, matchers, respelled = dict(profiles[0].vocabularies), profiles[0].matchers, set()
    for index, (spellings, counts) in (levels or {}).items():
        vocabularies[index] = spellings
        if counts is not None:
            matcher, shown = merge_levels(spellings, counts.copy, missing[index] > 0)
            matchers = matchers | {index: matcher}
            if not shown.equals(spellings):
                respelled.add(index)
                vocabularies[index] = shown.drop_nulls().unique().sort()
                missing[index] += int(counts[shown.is_null().to_numpy()].sum())
    _refuse_late_measurements(roles, vocabularies)
    fold_labels = targets.union([profile.fold_labels for profile in profiles])
    monotone = {str(name): direction for name, direction in (options.monotone or {}).items()}
    classes = None if labels is None else _classes(labels, profiles, roles, options)
    if classes and classes.focus == 0:  # the search orders nodes by the last class
        monotone = {name: -direction for name, direction in monotone.items()}
    reweighted = classes is not None and ((classes.weights != 1) | (classes.priors != 1)).any()
    # Small levels that recur are all that a tree on one column has to go by.
    is_lookup = len(roles.listed) == 1 and 2 * len(vocabularies.get(0, ())) <= rows
    return Encoding(
        roles=roles,
        features=_with_whole_days(
            _complete(
                column,
                vocabularies.get(index),
                matchers.get(index),
                missing[index],
                [p.whole_spans[index] for p in profiles],
            )
            for index, column in enumerate(roles.features)
        ),
        fold_sources=tuple(
            _complete(
                column,
                None,
                column.matcher,
                sum(profile.fold_missing[index] for profile in profiles),
                [profile.fold_whole_spans[index] for profile in profiles],
            )
            for index, column in enumerate(roles.fold_sources)
        ),
        vocabularies=vocabularies,
        respelled=frozenset(respelled),
        has_float_keys=np.array([roles.dtype_of(c).is_float() for c in roles.features]),
        task=task,
        criterion=options.criterion_for(task),
        target_centre=min(p.target.low for p in profiles) / 2
        + max(p.target.high for p in profiles) / 2,
        classes=classes,
        regressors=_regressors(np.array([profile.regressors for profile in profiles])),
        directions=np.array([monotone.get(column.name, 0) for column in roles.features], np.int64),
        pools_rare=np.full(len(roles.features), options.category_guard and not is_lookup),
        fold_labels=fold_labels,
        units=(),
        n_folds=_count_folds(options, len(fold_labels), rows),
        seed=options.seed,
        rows=rows,
        sample_weight=sum(profile.weight for profile in profiles),
        weight=classes.search_weight if classes else sum(profile.weight for profile in profiles),
        weighted=bool(reweighted) or any(p.weight_range != (1, 1) for p in profiles),
        dropped_target=dropped_target,
        dropped_weight=dropped_weight,
    )


def _refuse_late_measurements(roles: Roles, vocabularies: dict[int, pl.Series]) -> None:
    """Numbers that begin below many rows of words are refused, as they are among those rows."""
    unsurveyed = set(roles.unsurveyed)
    for index, levels in vocabularies.items():
        name = roles.features[index].name
        if name in unsurveyed and are_measurements(name, levels):
            raise FrametreeError(
                f"Column {name!r} looks like numbers or dates, but its first rows hold words. "
                "Make those gaps, cast it to a categorical to keep the text, or leave it out "
                f"with exclude={[name]}."
            )


def _with_labels_merged(roles: Roles, profiles: list[Profile]) -> tuple[Roles, list[Profile]]:
    """Each batch's labels as the spellings that the classes show."""
    if not roles.target.matcher.trims or profiles[0].target.labels is None:
        return roles, profiles
    spellings = targets.union([p.target.labels for p in profiles if p.target.labels is not None])
    rows = sum(_by_class(p.target.labels, spellings, p.target.rows) for p in profiles)
    matcher = matching_for_all_classes(roles.target.matcher, spellings)
    matcher, shown = merge_spellings(matcher, spellings, lambda: np.asarray(rows))
    target = replace(roles.target, matcher=replace(matcher, aliases=()))

    def respelled(own: TargetProfile) -> TargetProfile:
        assert own.labels is not None
        return replace(own, labels=own.labels.replace_strict(spellings, shown))

    return replace(roles, target_type=replace(roles.target_type, column=target)), [
        replace(p, target=respelled(p.target)) for p in profiles
    ]


def class_rows(profile: Profile, encoding: Encoding) -> Array:
    """A batch's rows in each class. Regression counts as one class."""
    if encoding.classes is None:
        return np.array([profile.rows])
    own = _shown_labels(profile, encoding)
    return _by_class(own, encoding.classes.labels, profile.target.rows).astype(np.int64)


def recode(block: Block, profile: Profile, encoding: Encoding, earlier: Array) -> Block:
    """Change the block, in place. `earlier` sums `class_rows` over the batches before it."""
    for index, local in profile.vocabularies.items():
        levels, matcher = encoding.vocabularies[index], encoding.features[index].matcher
        if index in encoding.respelled:
            places = level_keys(matcher.keys(local), pl.Enum(matcher.keys(levels)))
        elif len(local) < len(levels):
            places = _places(local, levels)
        else:
            continue
        block.keys[index] = np.append(places, MISSING)[np.minimum(block.keys[index], len(local))]
    classes = np.zeros(len(block), np.int16)
    if (labels := _shown_labels(profile, encoding)) is not None:
        codes = block.target.astype(np.intp)
        if encoding.classes is None:
            block.target[:] = labels.cast(pl.Float64).to_numpy()[codes]
        else:
            classes = _places(labels, encoding.classes.labels).astype(np.int16)[codes]
            block.target[:] = classes
            if (encoding.classes.weights != 1).any():
                block.weight[:] *= encoding.classes.weights[classes]
    regressors = encoding.regressors
    np.copyto(block.regressors, regressors.fill, where=np.isnan(block.regressors))
    np.clip(block.regressors, regressors.low, regressors.high, out=block.regressors)
    block.regressors[:] /= regressors.scale
    fold = block.fold
    if encoding.roles.fold:
        fold = _places(profile.fold_labels, encoding.fold_labels).astype(np.int32)[fold]
    elif encoding.n_folds and encoding.roles.count:  # dealing in turn would make all folds alike
        places = shuffled(np.arange(len(block)) + earlier.sum(), encoding.seed)
        fold = places % np.uint64(encoding.n_folds)
    elif encoding.n_folds and encoding.target_type.stratifies_folds:  # such rows are one batch
        target_type = encoding.target_type
        strata = np.asarray(target_type.strata(block.target, block.recorded), np.int16)
        fold = random_folds(strata, np.zeros(target_type.n_strata), encoding.n_folds, encoding.seed)
    elif encoding.n_folds:
        fold = random_folds(classes, earlier, encoding.n_folds, encoding.seed)
    return replace(block, fold=fold.astype(np.int8)[:, None])


def _places(values: pl.Series, among: pl.Series) -> Array:
    if values.equals(among, check_dtypes=True):
        return np.arange(len(among))
    found = among.alias("value").to_frame().with_row_index("place")
    wanted = values.cast(among.dtype).alias("value").to_frame()
    joined = wanted.join(found, "value", how="left", maintain_order="left")
    return joined["place"].to_numpy().astype(np.int64)


def _shown_labels(profile: Profile, encoding: Encoding) -> pl.Series | None:
    labels, matcher = profile.target.labels, encoding.roles.target.matcher
    if labels is None or encoding.classes is None or not matcher.trims:
        return labels
    classes = encoding.classes.labels
    return matcher.keys(labels).replace_strict(matcher.keys(classes), classes)


def _by_class(own: pl.Series | None, labels: pl.Series, amounts: Array | None) -> Array:
    if own is None:
        return np.zeros(len(labels))
    return np.bincount(_places(own, labels), amounts, len(labels))


def _complete(
    column: Feature,
    vocabulary: pl.Series | None,
    matcher: Matching | None,
    missing: int,
    spans: list[tuple[float, float] | None],
) -> Feature:
    whole = [span for span in spans if span]
    if len(whole) == len(spans):
        span = min(low for low, _ in whole), max(high for _, high in whole)
        is_finite = all(map(math.isfinite, span))
        column = replace(column, whole_span=span if is_finite else None)
    n_levels = len(column.levels)
    if column.kind == "category" and vocabulary is not None:
        n_levels = len(vocabulary)
    if matcher is None and column.has_text_levels:
        declared = pl.Series(column.levels, dtype=pl.String) if vocabulary is None else vocabulary
        matcher = matching_for(declared, missing > 0, is_declared=True)
    return replace(column, n_levels=n_levels, missing=missing, matcher=matcher or column.matcher)


def _with_whole_days(columns: Iterable[Feature]) -> tuple[Feature, ...]:
    """Datetimes that are all at midnight are dates, since that is how pandas holds them."""
    columns = tuple(columns)
    days = {c.source for c in columns if c.kind == "datetime" and c.whole_span}
    return tuple(replace(c, dates=True) if c.source in days else c for c in columns)


def _classes(
    labels: pl.Series, profiles: Sequence[Profile], roles: Roles, options: Options
) -> ClassWeights:
    if labels.dtype == pl.String and roles.label_dtype.is_numeric():  # they sort as numbers do
        labels = labels.gather(typed_labels(labels, roles.label_dtype).arg_sort())
    weight = np.sum([_by_class(p.target.labels, labels, p.target.weight) for p in profiles], axis=0)
    names = typed_labels(labels, roles.label_dtype).to_list()
    costs = targets.cost_entries(options, names)
    matrix = cost_matrix(costs, len(names))
    weights = targets.class_weights(options, names, weight)
    priors = targets.altered_priors(matrix, names)
    return ClassWeights(
        labels,
        weights,
        costs,
        priors,
        float(weight @ (weights * priors)),
        targets.focus_class(options, names, weight),
    )


def typed_labels(labels: pl.Series, label_dtype: pl.DataType) -> pl.Series:
    """Categoricals are read as text. Give their labels the type that they had."""
    if labels.dtype not in (pl.String, pl.Enum):
        return labels
    text = labels.cast(pl.String)
    if label_dtype == pl.Boolean:
        return text == "true"
    return text.cast(label_dtype) if label_dtype.is_numeric() else text


def _regressors(profiles: Array) -> Regressors:
    weight, mean, low, high = profiles.transpose(1, 0, 2)
    total = weight.sum(axis=0)
    seen = total > 0
    low, high = np.where(seen, low.min(axis=0), 0), np.where(seen, high.max(axis=0), 0)
    fill = (mean * (weight / np.where(seen, total, 1))).sum(axis=0).clip(low, high)
    exponent = np.frexp(np.maximum(-low, high))[1]
    return Regressors(fill, low, high, np.ldexp(0.5, exponent))


def _count_folds(options: Options, in_column: int, rows: int) -> int:
    if not options.uses_folds:
        return 0
    if isinstance(options.folds, int):
        return min(options.folds, max(rows, 2), MAX_FOLDS)
    if not 2 <= in_column <= MAX_FOLDS:
        raise FrametreeError(
            f"The fold column {options.folds!r} has {in_column:,} distinct values, and each is a "
            f"fold. It needs 2 to {MAX_FOLDS}; for many groups, use a hash of the group modulo 5."
        )
    return in_column


def _check_ranges(profiles: Sequence[Profile], roles: Roles, options: Options, task: Task) -> None:
    heaviest = max(profile.weight_range[1] for profile in profiles)
    _check_size(f"The weight column {roles.weight!r}", heaviest, _WEIGHT_RANGE)
    if isinstance(options.class_weight, Mapping):
        for weight in options.class_weight.values():
            _check_size("class_weight", weight, _WEIGHT_RANGE)
    if task == "classification":
        return
    low = min(profile.target.low for profile in profiles)
    high = max(profile.target.high for profile in profiles)
    _check_size(f"The target {roles.target.name!r}", max(-low, high), _TARGET_RANGE)
    if options.criterion == "poisson" and (low < 0 or high == 0):
        problem = f"holds the negative value {low:g}" if low < 0 else "is zero in every row"
        raise FrametreeError(
            f'criterion="poisson" needs counts or rates, and {roles.target.name!r} {problem}.'
        )


def _check_size(what: str, size: float, allowed: tuple[float, float]) -> None:
    if size and not allowed[0] <= size <= allowed[1]:
        raise FrametreeError(
            f"{what} has values of size {size:.3g}, outside the limits of {allowed[0]:g} "
            f"to {allowed[1]:g}. Rescale it."
        )
