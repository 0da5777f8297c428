"""Which column does what in a fit."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from frametree.encode.counts import is_group_by, with_rows_repeated
from frametree.encode.descriptions import (
    as_target,
    column_of_type,
    has_leading_zero,
    may_be_a_code,
    with_possible_codes,
    with_reading,
)
from frametree.encode.named_columns import NamedColumns, named_columns, present, spelled_as_in_table
from frametree.encode.selection import Selection, select_columns
from frametree.features.feature import Feature
from frametree.options import Options
from frametree.runtime.errors import FrametreeError
from frametree.sources.source import Omission, Source
from frametree.sources.text import TextTable
from frametree.sources.text_columns import for_a_fit
from frametree.targets import Target, target_for
from frametree.targets.amounts import check_amounts
from frametree.text.one_value import name_key

MAX_REGRESSORS = 500


@dataclass(frozen=True)
class Roles:
    """The columns that a fit reads, and what each is for."""

    target_type: Target  # for classes it is still `Numbers`, which serves to read them
    label_dtype: pl.DataType  # the type that the target's classes had in the table
    weight: str | None
    count: str | None
    amounts: tuple[Feature, ...]  # the weight, exposure, count and entry, as they are read
    fold: Feature | None
    groups: str | None
    ids: tuple[str, ...]
    fold_sources: tuple[Feature, ...]  # the groups, ids and time, where they serve only the folds
    # In name order, then codes and calendar parts, which settles ties. Covariates come last, until
    # the nuisance models have been fitted.
    features: tuple[Feature, ...]
    listed: tuple[str, ...]  # the features' columns, in the source's order
    regressors: tuple[Feature, ...]
    dtypes: dict[str, pl.DataType]  # of every column that the fit reads, once any text is parsed
    skipped: dict[str, str]  # the columns that a tree cannot use, each with its type
    omissions: tuple[Omission, ...]  # the rows of a file that are not data, such as totals
    unsurveyed: tuple[str, ...] = ()  # text that was taken for levels by its first rows' words
    covariates: tuple[Feature, ...] = ()  # that effects were adjusted for, and no split may use
    weights_were_counts: bool = False  # whether `count` was given as `weight=`
    n_dropped_regressors: int = 0
    max_count: int = 1  # the most rows that one stands for

    @property
    def target(self) -> Feature:
        return self.target_type.column

    def has_spellings(self, column: Feature) -> bool:
        """Tell whether several values may be one level. A categorical declares its levels."""
        return self.dtypes[column.source] == pl.String

    def dtype_of(self, feature: Feature) -> pl.DataType:
        """Return the type of a feature's values, which for a derived one is not its column's."""
        if feature.as_code:
            return pl.String()
        if feature.part:
            return pl.Enum(feature.levels) if feature.has_levels else pl.Float64()
        return self.dtypes[feature.source]

    def with_ids(self, names: Sequence[str]) -> "Roles":
        """Return the roles in which these columns are ids, and no longer features."""
        return replace(
            self,
            ids=(*self.ids, *names),
            features=tuple(feature for feature in self.features if feature.title not in names),
            listed=tuple(name for name in self.listed if name not in names),
        )


def open_for_fit(source: Source, options: Options) -> tuple[Source, Roles, Options]:
    """Assign the roles, and return the options too, as the table settles them.

    Their names are then spelled as the table's are, and weights that prove to be counts are counts.
    """
    options = spelled_as_in_table(options, source)
    source, roles = assign_roles(source, options)
    names = list(roles.dtypes)
    if options.count is None and roles.weight and options.exposure is None:
        source, are_counts = is_group_by(source, names, options)
        if are_counts:
            options = replace(options, count=roles.weight, weight=None)
            roles = replace(roles, count=roles.weight, weight=None, weights_were_counts=True)
    if roles.count:
        source, max_count = with_rows_repeated(source, names, options)
        roles = replace(roles, max_count=max_count)
    return source, roles, options


def assign_roles(source: Source, options: Options) -> tuple[Source, Roles]:
    """Give each column its role. The source comes back ready to be read from its start."""
    source, schema = _with_every_type_known(source)
    named = named_columns(options, schema, source)
    selection = select_columns(named, options, schema, source)
    source, dtypes = _prepare_to_read(source, named, selection, options)
    describe = _describer(source, dtypes, schema)

    columns = tuple(map(describe, sorted(selection.features, key=_tie_order)))
    regressors = _regressors(
        columns, map(describe, sorted(selection.regressors, key=_tie_order)), options
    )
    _check_constraints(options, columns, source)
    features = _with_derived_features(columns, dtypes, source, options)
    features += tuple(
        describe(name) for name in selection.covariates if name not in selection.features
    )
    target_options = options.saved()
    target_options |= {"label": options.label, "adjust": selection.covariates or None}
    amounts = present(named.weight, named.exposure, named.count, named.entry)
    return source, Roles(
        fold_sources=tuple(map(describe, _fold_sources(named, selection, options))),
        target_type=target_for(as_target(describe(named.target), source), target_options, {}),
        label_dtype=source.label_dtypes.get(named.target, dtypes[named.target]),
        weight=named.weight,
        count=named.count,
        amounts=tuple(map(describe, amounts)),
        fold=None if named.fold is None else describe(named.fold),
        groups=named.groups,
        ids=named.ids,
        features=features,
        listed=selection.features,
        regressors=regressors,
        dtypes=dtypes,
        skipped=selection.skipped,
        omissions=source.omissions,
        unsurveyed=tuple(
            name
            for name in selection.features
            if name in source.surveys and source.surveys[name].saw_only_words
        ),
    )


def _with_every_type_known(source: Source) -> tuple[Source, pl.Schema]:
    """Survey all the columns of a text file in one pass, since a selector needs their types."""
    if not isinstance(source.files, TextTable):
        return source, source.schema()
    typed = for_a_fit(source, source.schema().names())
    source = replace(source, surveys=typed.surveys, rows=typed.rows, omissions=typed.omissions)
    return source, typed.schema()


def _prepare_to_read(
    source: Source, named: NamedColumns, selection: Selection, options: Options
) -> tuple[Source, dict[str, pl.DataType]]:
    """Settle how the text in the fit's columns is parsed, and return their types once it is."""
    names = [*named.reserved, *selection.features, *selection.regressors, *selection.covariates]
    names = list(dict.fromkeys(present(*names, selection.time)))
    # These only name things, and a frame's classes come back in the type that they had.
    unparsed = present(named.fold, named.groups, *named.ids, named.event_or_treatment)
    keeps_text = not isinstance(source.files, TextTable) or has_leading_zero(source, named.target)
    if options.task == "classification" and keeps_text:
        unparsed.append(named.target)
    source = for_a_fit(source, names, unparsed)
    source.require(names)
    source = with_possible_codes(source, selection.features, names, options)
    schema = source.schema()
    for role, name in (("weight", named.weight), ("exposure", named.exposure)):
        if name is not None:
            check_amounts(role, name, schema[name])
    return source, {name: schema[name] for name in names}


def _describer(
    source: Source, dtypes: dict[str, pl.DataType], schema: pl.Schema
) -> Callable[[str], Feature]:
    """Return a function that describes a column of the source by its name."""
    similar_names = Counter(map(name_key, schema))

    def describe(name: str) -> Feature:
        feature = column_of_type(name, dtypes[name], source.label_dtypes.get(name, dtypes[name]))
        if similar_names[name_key(name)] > 1:
            feature = replace(feature, has_twin=True)
        return with_reading(feature, source)

    return describe


def _tie_order(name: str) -> tuple[str, str]:
    """Sort names so that ties are settled alike, whether or not a loader has stripped them."""
    return name.strip(), name


def _regressors(
    columns: tuple[Feature, ...], named: Iterable[Feature], options: Options
) -> tuple[Feature, ...]:
    """Return the regressors of linear leaves: those that are named, or every number and time."""
    if not options.has_regressors:
        return ()
    if options.regressors is None:
        regressors = tuple(column for column in columns if not column.has_levels)
    else:
        regressors = tuple(named)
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
    return regressors


def _check_constraints(options: Options, columns: tuple[Feature, ...], source: Source) -> None:
    """Refuse `monotone` or `first_split` on a column that is no feature, or that has no order."""
    kinds = {column.name: column.kind for column in columns}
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


def _with_derived_features(
    columns: tuple[Feature, ...], dtypes: dict[str, pl.DataType], source: Source, options: Options
) -> tuple[Feature, ...]:
    """Return the columns, then digits that may be codes as levels, then calendar parts."""
    features = list(columns)
    features += [column.as_levels() for column in columns if may_be_a_code(column, dtypes, options)]
    if not options.uses_calendar:
        return tuple(features)
    monotone = set(map(str, options.monotone or ()))
    for column in columns:
        if column.source in monotone:  # a part that recurs would break its order
            continue
        zone = source.offsets.get(column.source) or getattr(dtypes[column.source], "time_zone", "")
        features += [part for part in column.calendar_parts(zone or "") if part.name not in dtypes]
    return tuple(features)


def _fold_sources(named: NamedColumns, selection: Selection, options: Options) -> list[str]:
    """Return the columns that shape the folds and are not features."""
    if not options.uses_folds:
        return []
    features = {*selection.features, *selection.covariates}
    names = dict.fromkeys(present(named.groups, *named.ids, selection.time))
    return [name for name in names if name not in features]
