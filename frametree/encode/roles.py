"""Which column does what in a fit."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
import polars.selectors as cs

from frametree.encode.counts import is_group_by, with_rows_repeated
from frametree.encode.target import MAX_CLASSES
from frametree.features.feature import Feature, kind_of
from frametree.features.labels import label_type_of
from frametree.options import COLUMN_OPTIONS, CRITERIA, Names, Options
from frametree.runtime.errors import FrametreeError, listing
from frametree.sources.digits import with_codes
from frametree.sources.source import ROW_LABELS, Omission, Source, reading
from frametree.sources.text import TextTable
from frametree.sources.text_columns import for_a_fit
from frametree.targets import Target, target_for
from frametree.targets.amounts import check_amounts
from frametree.text.levels import matching_for_classes
from frametree.text.names import found_names
from frametree.text.one_value import name_key

MAX_COLUMNS = 100_000
MAX_REGRESSORS = 500


@dataclass(frozen=True)
class Roles:
    kind: Target  # for classes, only as far as reading goes
    weight: str | None
    fold: Feature | None
    count: str | None
    amounts: tuple[Feature, ...]  # the weight, exposure, count and entry, as they are read
    groups: str | None
    ids: tuple[str, ...]
    hidden: tuple[str, ...]  # columns among the features only until the folds have been made
    features: tuple[
        Feature, ...
    ]  # in name order, then codes and calendar parts, which settles ties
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
        return self.kind.column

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
    keeps_text = not is_text_file or _has_leading_zero(source, target)
    labels += [target] * (options.task == "classification" and keeps_text)
    source = for_a_fit(source, read, labels)
    source.require(read)
    source = _with_codes(source, listed, read, options)
    schema, twins = source.schema(), Counter(map(name_key, schema))
    dtypes = {name: schema[name] for name in read}
    for role, name in (("weight", weight), ("exposure", exposure)):
        if name is not None:
            check_amounts(role, name, schema[name])

    def describe(name: str) -> Feature:
        feature = _describe(name, dtypes[name], source.label_dtypes.get(name, dtypes[name]))
        return _with_reading(replace(feature, has_twin=twins[name_key(name)] > 1), source)

    features = tuple(map(describe, sorted(listed, key=_by_name)))
    regressors = tuple(column for column in features if not column.has_levels)
    if options.regressors is not None:
        regressors = tuple(map(describe, sorted(chosen, key=_by_name)))
    regressors = regressors if options.leaf == "linear" else ()
    _check_regressors(regressors)
    _check_constraints(options, features, source)
    features += tuple(one.as_levels() for one in features if _may_be_a_code(one, dtypes, options))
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
        kind=target_for(
            _as_target(describe(target), source),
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
    for name in set(names) & set(reserved):
        raise FrametreeError(
            f"adjust names {name!r}, which gives the target, arms, weights, groups or ids. "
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


def _describe(name: str, dtype: pl.DataType, label_dtype: pl.DataType) -> Feature:
    kind = kind_of(dtype)
    if kind is None:
        raise FrametreeError(
            f"Column {name!r} is {dtype}, which a tree cannot use. "
            "Turn it into numbers, times or categories, or leave it out."
        )
    label_type = label_type_of(label_dtype) if kind in ("category", "ordered") else "text"
    levels = tuple(dtype.categories) if isinstance(dtype, pl.Enum) else ()
    return Feature(name, kind, label_type, levels, dates=dtype == pl.Date)


def _has_leading_zero(source: Source, name: str) -> bool:
    return name in source.surveys and source.surveys[name].has_leading_zero


def _with_codes(
    source: Source, features: Sequence[str], read: list[str], options: Options
) -> Source:
    """Find the features that may be codes, and ask for the task if the target may be."""
    target = str(options.target)
    names = [*features] if options.category_guard else []
    is_regression = options.leaf == "linear" or options.criterion in CRITERIA["regression"]
    if options.task is None and not is_regression and source.schema()[target].is_integer():
        names.append(target)
    source = with_codes(source, names, read)
    if target in source.codes:
        example = source.surveys[target].example
        raise FrametreeError(
            f"The target {target!r} holds digits as text, such as {example}, which could be class "
            'codes or amounts. Say which with task="classification" or task="regression".'
        )
    return source


def _may_be_a_code(column: Feature, dtypes: dict[str, pl.DataType], options: Options) -> bool:
    """A monotone column is no code, since a subset of its levels would break its order."""
    if column.code_length is None or not options.category_guard:
        return False
    is_monotone = column.source in map(str, options.monotone or ())
    return not is_monotone and column.as_levels().name not in dtypes


def _with_reading(column: Feature, source: Source) -> Feature:
    """Add how training spelled the column, by which new rows are then read."""
    name, is_text_file = column.source, isinstance(source.files, TextTable)
    column = replace(column, from_file=source.is_from_text_file)
    if column.has_levels:
        return column
    column = replace(column, code_length=source.codes.get(name))
    parser, origin = source.parsers.get(name), source.origins.get(name)
    spelling = parser.spelling if parser else origin.spelling if origin else None
    if spelling is None or spelling.kind != column.kind:
        # No loader has come between us and a file, to drop a unit.
        return replace(column, spelling=column.text_spelling) if source.files else column
    spelling = replace(
        spelling,
        needs_unit=spelling.unit == "%",  # new rows may leave off any that sets no scale
        may_pass_midnight=spelling.kind == "time",  # 05:10 may have been a duration
    )
    # Some loaders keep a leading zero, and so leave a code as text.
    is_typed_by_loaders = is_text_file and name not in source.codes
    from_text = parser is not None and not (is_typed_by_loaders and parser.is_plain)
    return replace(column, spelling=spelling, from_text=from_text)


def _as_target(target: Feature, source: Source) -> Feature:
    if source.schema()[target.name] == pl.String:
        survey, files = source.surveys.get(target.name), source.files
        has_own_words = isinstance(files, TextTable) and files.options.null_values is not None
        matcher = matching_for_classes(list(survey.sample if survey else ()), has_own_words)
        return replace(target, matcher=matcher)
    # pandas compares two categoricals only if they declare the same levels, used or not.
    levels = source.declared_levels.get(target.name)
    if levels is None or levels.dtype != pl.String or len(levels) > MAX_CLASSES:
        return target
    return replace(target, levels=tuple(levels))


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
