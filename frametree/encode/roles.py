"""Which column does what in a fit."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
import polars.selectors as cs

from frametree.encode.counts import is_group_by, with_rows_repeated
from frametree.encode.descriptions import (
    as_target,
    column_of_type,
    has_leading_zero,
    may_be_a_code,
    with_possible_codes,
    with_reading,
)
from frametree.features.feature import Feature, kind_of
from frametree.options import COLUMN_OPTIONS, Names, Options
from frametree.runtime.errors import FrametreeError, listing
from frametree.sources.source import ROW_LABELS, Omission, Source, reading
from frametree.sources.text import TextTable
from frametree.sources.text_columns import for_a_fit
from frametree.targets import Target, target_for
from frametree.targets.amounts import check_amounts
from frametree.text.names import found_names
from frametree.text.one_value import name_key

MAX_COLUMNS = 100_000
MAX_REGRESSORS = 500


@dataclass(frozen=True)
class Roles:
    target_type: Target  # for classes, only as far as reading goes
    weight: str | None
    fold: Feature | None
    count: str | None
    amounts: tuple[Feature, ...]  # the weight, exposure, count and entry, as they are read
    groups: str | None
    ids: tuple[str, ...]
    hidden: tuple[str, ...]  # columns among the features only until the folds have been made
    # In name order, then codes and calendar parts, which settles ties.
    features: tuple[Feature, ...]
    regressors: tuple[Feature, ...]
    listed: tuple[str, ...]  # the features in the source's order
    skipped: dict[str, str]
    dtypes: dict[str, pl.DataType]  # of every column that the fit reads, once any text is parsed
    label_dtype: pl.DataType
    omissions: tuple[Omission, ...]
    unsurveyed: tuple[str, ...] = ()  # text that was taken for levels by its first rows' words
    covariates: tuple[Feature, ...] = ()  # that effects were adjusted for, and no split may use
    took_counts: bool = False  # from weights, unasked
    idle_regressors: int = 0  # that the fit dropped
    part: int = 1  # with counts: the most rows that one stands for

    @property
    def target(self) -> Feature:
        return self.target_type.column

    def has_spellings(self, column: Feature) -> bool:
        """Whether several values may be one level. A categorical declares its own."""
        return self.dtypes[column.source] == pl.String

    def dtype_of(self, feature: Feature) -> pl.DataType:
        if feature.as_code:
            return pl.String()
        if feature.part:
            return pl.Enum(feature.levels) if feature.has_levels else pl.Float64()
        return self.dtypes[feature.source]


def with_own_names(options: Options, source: Source) -> Options:
    """The options, with each column named as the table spells it."""
    names = set(source.stored_schema)

    def own(given: Any) -> Any:
        if isinstance(given, str):
            if given == "auto":
                return given
            return found_names([given], names).get(given, given)
        if isinstance(given, Mapping):
            return {own(name): value for name, value in given.items()}
        return [*map(own, given)] if isinstance(given, Iterable) else given

    return replace(options, **{name: own(getattr(options, name)) for name in COLUMN_OPTIONS})


def open_for_fit(source: Source, options: Options) -> tuple[Source, Roles, Options]:
    """With the options as the table settles them: its own names, and weights that are counts."""
    options = with_own_names(options, source)
    source, roles = assign_roles(source, options)
    names = list(roles.dtypes)
    if options.count is None and roles.weight and options.exposure is None:
        source, are_counts = is_group_by(source, names, options)
        if are_counts:
            options = replace(options, count=roles.weight, weight=None)
            roles = replace(roles, count=roles.weight, weight=None, took_counts=True)
    if roles.count:
        source, part = with_rows_repeated(source, names, options)
        roles = replace(roles, part=part)
    return source, roles, options


def assign_roles(source: Source, options: Options) -> tuple[Source, Roles]:
    """The source comes back ready to be read from its start."""
    schema, is_text_file = source.schema(), isinstance(source.files, TextTable)
    if is_text_file:  # a selector needs every column's type, and the one pass finds them all
        typed = for_a_fit(source, schema.names())
        source = replace(source, surveys=typed.surveys, rows=typed.rows, omissions=typed.omissions)
        schema = typed.schema()
    target, fold = str(options.target), options.fold_column
    weight, exposure, groups = (
        None if name is None else str(name)
        for name in (options.weight, options.exposure, options.groups)
    )
    count = None if options.count is None or options.count is False else str(options.count)
    time, ids = options.time_column, _expand("ids", options.id_columns, schema, source)
    paired = [str(name) for name in (options.event, options.treatment) if name is not None]
    reserved = [n for n in (target, weight, exposure, count, fold, groups, *ids) if n is not None]
    entry = None if options.entry is None else str(options.entry)
    reserved += [*paired, *filter(None, [entry])]
    source.require(name for name in (*reserved, time) if name is not None and name not in schema)
    if target in (*reserved[1:], time):
        raise FrametreeError(
            f"The target {target!r} cannot also give "
            "weights, counts, exposures, events, entries, arms, ids or folds."
        )
    if count is not None and count in (weight, exposure):
        raise FrametreeError(f"{count!r} cannot be both the count and an amount. Drop one option.")
    if exposure is not None and exposure == weight:
        raise FrametreeError(
            f"{exposure!r} cannot be both the weight and the exposure, which weights each rate "
            "already. Drop weight=."
        )

    excluded = {*reserved, *_expand("exclude", options.exclude, schema, source)}
    named = _expand("features", options.features, schema, source)
    candidates = [n for n in (schema if options.features is None else named) if n not in excluded]
    skipped = {}
    if options.features is None or isinstance(options.features, pl.Expr):
        skipped = {n: str(schema[n]) for n in candidates if kind_of(schema[n]) is None}
        skipped |= {n: source.unreadable[n] for n in candidates if source.has_foreign_type(n)}
        skipped |= {n: ROW_LABELS for n in candidates if source.is_index(n)}
    listed = tuple(name for name in candidates if name not in skipped)
    if options.time == "auto" and options.uses_folds and not (fold or groups):
        time = _date_index(source, schema, listed, excluded)
    chosen = _expand("regressors", options.regressors, schema, source)
    if isinstance(options.regressors, pl.Expr):  # only its name brings back what is left out
        chosen = [name for name in chosen if name not in excluded and not source.is_index(name)]
    chosen = [name for name in chosen if name not in reserved]
    adjust = _covariates(options, schema, source, reserved)
    read = [*reserved, *listed, *chosen, *adjust, *([] if time is None else [time])]
    read = list(dict.fromkeys(read))
    _check_feature_count(len(listed), skipped)
    # These only name things, and a frame's classes come back in the type that they had.
    labels = [name for name in (fold, groups, *ids, *paired) if name is not None]
    keeps_text = not is_text_file or has_leading_zero(source, target)
    labels += [target] * (options.task == "classification" and keeps_text)
    source = for_a_fit(source, read, labels)
    source.require(read)
    source = with_possible_codes(source, listed, read, options)
    schema, twins = source.schema(), Counter(map(name_key, schema))
    dtypes = {name: schema[name] for name in read}
    for role, name in (("weight", weight), ("exposure", exposure)):
        if name is not None:
            check_amounts(role, name, schema[name])

    def describe(name: str) -> Feature:
        feature = column_of_type(name, dtypes[name], source.label_dtypes.get(name, dtypes[name]))
        return with_reading(replace(feature, has_twin=twins[name_key(name)] > 1), source)

    features = tuple(map(describe, sorted(listed, key=_by_name)))
    regressors = tuple(column for column in features if not column.has_levels)
    if options.regressors is not None:
        regressors = tuple(map(describe, sorted(chosen, key=_by_name)))
    regressors = regressors if options.leaf == "linear" else ()
    _check_regressors(regressors)
    _check_constraints(options, features, source)
    features += tuple(one.as_levels() for one in features if may_be_a_code(one, dtypes, options))
    if options.uses_calendar:
        features += _calendar_parts(features, dtypes, source, options)
    features += tuple(describe(name) for name in adjust if name not in listed)
    if time is not None and kind_of(dtypes[time]) not in ("datetime", "instant", "number"):
        raise not_dates(time, dtypes[time])
    hidden = [
        name for name in dict.fromkeys([groups, *ids, time]) if name not in (None, *listed, *adjust)
    ]
    hidden = hidden if options.uses_folds else []
    # Only their hashes or days are encoded, so a name needs no levels.
    units = (describe(str(name)) for name in hidden)
    features += tuple(c if c.is_temporal else Feature(c.source, "number") for c in units)
    return source, Roles(
        target_type=target_for(
            as_target(describe(target), source),
            options.saved() | {"label": options.label, "adjust": adjust or None},
            {},
        ),
        weight=weight,
        count=count,
        amounts=tuple(
            describe(name) for name in (weight, exposure, count, entry) if name is not None
        ),
        groups=groups,
        ids=tuple(ids),
        hidden=tuple(map(str, hidden)),
        fold=describe(fold) if fold is not None else None,
        features=features,
        regressors=regressors,
        listed=listed,
        skipped=dict(sorted(skipped.items())),
        dtypes=dtypes,
        unsurveyed=tuple(
            n for n in listed if n in source.surveys and source.surveys[n].saw_only_words
        ),
        omissions=source.omissions,
        label_dtype=source.label_dtypes.get(target, schema[target]),
    )


def _covariates(
    options: Options, schema: pl.Schema, source: Source, reserved: list[str]
) -> list[str]:
    """Return the columns that `adjust` names, which need not be features."""
    names = _expand("adjust", options.adjust, schema, source)
    if isinstance(options.adjust, pl.Expr):  # only its name brings back what is left out
        left_out = {*reserved, *_expand("exclude", options.exclude, schema, source)}
        names = [name for name in names if name not in left_out and not source.is_index(name)]
    if taken := [name for name in names if name in reserved]:
        raise FrametreeError(
            f"adjust names {taken[0]!r}, which gives the target, arms, weights, groups or ids. "
            "To adjust for groups too, copy their column under another name."
        )
    return sorted(names)


def _date_index(
    source: Source, schema: pl.Schema, features: Iterable[str], excluded: set[str]
) -> str | None:
    """The index that gives the periods, where no feature is a date."""
    dates = [name for name, dtype in schema.items() if kind_of(dtype) in ("datetime", "instant")]
    indexes = [name for name in dates if source.is_index(name) and name not in excluded]
    return indexes[0] if indexes and set(dates).isdisjoint(features) else None


def not_dates(time: str, dtype: pl.DataType) -> FrametreeError:
    return FrametreeError(
        f"time={time!r} is {dtype}, not dates. To make a fold of each value, use folds=."
    )


def _by_name(name: str) -> tuple[str, str]:
    """Ties are settled alike whether or not a loader has stripped the names."""
    return name.strip(), name


def _calendar_parts(
    features: tuple[Feature, ...], dtypes: dict[str, pl.DataType], source: Source, options: Options
) -> tuple[Feature, ...]:
    """A monotone column has none, since a part that recurs would break its order."""
    monotone = set(map(str, options.monotone or ()))
    return tuple(
        part
        for feature in features
        for part in feature.calendar_parts(
            source.offsets.get(feature.source)
            or getattr(dtypes[feature.source], "time_zone", None)
            or ""
        )
        if feature.source not in monotone and part.name not in dtypes
    )


def _expand(option: str, names: Names | None, schema: pl.Schema, source: Source) -> list[str]:
    if names is None:
        return []
    if isinstance(names, pl.Expr):
        if not cs.is_selector(names):
            raise FrametreeError(f"{option} takes names or a polars selector, not an expression.")
        with reading(f"the columns of {option}="):
            return list(cs.expand_selector(schema, names))
    many = isinstance(names, Iterable) and not isinstance(names, str)
    chosen = [str(name) for name in (names if many else [names])]  # type: ignore[union-attr]
    source.require(name for name in chosen if name not in schema)
    return list(dict.fromkeys(chosen))


def _check_feature_count(count: int, skipped: dict[str, str]) -> None:
    if not count:
        note = (
            f" Nested, binary and index columns are skipped: {listing(skipped)}." if skipped else ""
        )
        raise FrametreeError(f"There is no usable feature column besides the target.{note}")
    if count > MAX_COLUMNS:
        raise FrametreeError(
            f"There are {count:,} features; the limit is {MAX_COLUMNS:,}. Choose with features=."
        )


def _check_regressors(regressors: tuple[Feature, ...]) -> None:
    for column in regressors:
        if column.has_levels:
            raise FrametreeError(
                f"The regressor {column.name!r} holds categories. Regressors are numbers or times; "
                "a category takes part as a split feature."
            )
    if len(regressors) > MAX_REGRESSORS:
        raise FrametreeError(
            f"There are {len(regressors):,} regressors; the limit is {MAX_REGRESSORS}. "
            "Choose with regressors=."
        )


def _check_constraints(options: Options, features: tuple[Feature, ...], source: Source) -> None:
    kinds = {column.name: column.kind for column in features}
    constrained = [("monotone", str(name)) for name in options.monotone or ()]
    if options.first_split is not None:
        constrained.append(("first_split", str(options.first_split)))
    for option, name in constrained:
        source.require([name])
        if name not in kinds:
            raise FrametreeError(f"{option} names {name!r}, which is not among the features.")
        if option == "monotone" and kinds[name] == "category":
            raise FrametreeError(
                f"monotone names {name!r}, whose categories have no order. "
                "Make it an ordered categorical, an Enum or a number."
            )
