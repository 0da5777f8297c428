"""Choose a fit's features, regressors and covariates by name, before any value is read."""

from typing import NamedTuple

import polars as pl

from frametree.encode.named_columns import NamedColumns, expand_names
from frametree.features.feature import kind_of
from frametree.options import Names, Options
from frametree.runtime.errors import FrametreeError, listing
from frametree.sources.source import ROW_LABELS, Source

MAX_COLUMNS = 100_000


class Selection(NamedTuple):
    features: tuple[str, ...]  # in the source's order
    skipped: dict[str, str]  # the columns that a tree cannot use, each with its type
    regressors: list[str]  # only those that `regressors=` names
    covariates: list[str]  # those that `adjust=` names, which need not be features
    time: str | None  # the column that `time=` names, or a date index


def select_columns(
    named: NamedColumns, options: Options, schema: pl.Schema, source: Source
) -> Selection:
    """Apply `features`, `exclude`, `regressors` and `adjust` to the table's columns."""
    reserved = named.reserved
    excluded = {*reserved, *expand_names("exclude", options.exclude, schema, source)}

    def expand(option: str, names: Names | None) -> list[str]:
        """Expand an option. A column that is left out comes back by name, not by a selector."""
        columns = expand_names(option, names, schema, source)
        if not isinstance(names, pl.Expr):
            return columns
        return [name for name in columns if name not in excluded and not source.is_index(name)]

    candidates = schema.names()
    if options.features is not None:
        candidates = expand_names("features", options.features, schema, source)
    candidates = [name for name in candidates if name not in excluded]
    is_chosen_by_name = options.features is not None and not isinstance(options.features, pl.Expr)
    skipped = {} if is_chosen_by_name else _unusable(candidates, schema, source)
    features = tuple(name for name in candidates if name not in skipped)

    time = named.time
    if options.time == "auto" and options.uses_folds and not (named.fold or named.groups):
        time = _date_index(source, schema, features, excluded)
    regressors = [name for name in expand("regressors", options.regressors) if name not in reserved]
    covariates = expand("adjust", options.adjust)
    _check_covariates(covariates, reserved)
    _check_feature_count(len(features), skipped)
    return Selection(features, dict(sorted(skipped.items())), regressors, sorted(covariates), time)


def _unusable(names: list[str], schema: pl.Schema, source: Source) -> dict[str, str]:
    """Return the columns that a tree cannot split on, each with what it holds."""
    unusable = {name: str(schema[name]) for name in names if kind_of(schema[name]) is None}
    unusable |= {name: source.unreadable[name] for name in names if source.has_foreign_type(name)}
    unusable |= {name: ROW_LABELS for name in names if source.is_index(name)}
    return unusable


def _date_index(
    source: Source, schema: pl.Schema, features: tuple[str, ...], excluded: set[str]
) -> str | None:
    """Return the index that gives the periods, where no feature is a date."""
    dates = [name for name, dtype in schema.items() if kind_of(dtype) in ("datetime", "instant")]
    indexes = [name for name in dates if source.is_index(name) and name not in excluded]
    return indexes[0] if indexes and set(dates).isdisjoint(features) else None


def _check_covariates(covariates: list[str], reserved: list[str]) -> None:
    for name in covariates:
        if name in reserved:
            raise FrametreeError(
                f"adjust names {name!r}, which gives the target, arms, weights, groups or ids. "
                "To adjust for groups too, copy their column under another name."
            )


def _check_feature_count(count: int, skipped: dict[str, str]) -> None:
    if not count:
        message = "There is no usable feature column besides the target."
        if skipped:
            message += f" Nested, binary and index columns are skipped: {listing(skipped)}."
        raise FrametreeError(message)
    if count > MAX_COLUMNS:
        raise FrametreeError(
            f"There are {count:,} features; the limit is {MAX_COLUMNS:,}. Choose with features=."
        )
