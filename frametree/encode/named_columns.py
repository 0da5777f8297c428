"""The columns that the options name, checked against the table and against each other."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
import polars.selectors as cs

from frametree.options import COLUMN_OPTIONS, Names, Options
from frametree.runtime.errors import FrametreeError
from frametree.sources.source import Source, reading
from frametree.text.names import match_names


def spelled_as_in_table(options: Options, source: Source) -> Options:
    """Return the options with each column's name as the table spells it."""
    table_names = set(source.stored_schema)

    def respell(value: Any) -> Any:
        if isinstance(value, str):
            return value if value == "auto" else match_names([value], table_names).get(value, value)
        if isinstance(value, Mapping):
            return {respell(name): setting for name, setting in value.items()}
        if isinstance(value, Iterable):
            return [respell(name) for name in value]
        return value

    return replace(options, **{name: respell(getattr(options, name)) for name in COLUMN_OPTIONS})


def expand_names(option: str, names: Names | None, schema: pl.Schema, source: Source) -> list[str]:
    """Return the columns that an option gives as one name, several, or a selector."""
    if names is None:
        return []
    if isinstance(names, pl.Expr):
        if not cs.is_selector(names):
            raise FrametreeError(f"{option} takes names or a polars selector, not an expression.")
        with reading(f"the columns of {option}="):
            return list(cs.expand_selector(schema, names))
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = [names]
    columns = [str(name) for name in names]
    source.require(name for name in columns if name not in schema)
    return list(dict.fromkeys(columns))


@dataclass(frozen=True)
class NamedColumns:
    """The columns that have a role of their own."""

    target: str
    weight: str | None
    exposure: str | None
    count: str | None
    entry: str | None
    event_or_treatment: str | None
    fold: str | None
    groups: str | None
    ids: tuple[str, ...]
    time: str | None  # which alone may be a feature too

    @property
    def reserved(self) -> list[str]:
        """The columns that are never features, with the target first."""
        amounts = self.weight, self.exposure, self.count
        return present(
            self.target,
            *amounts,
            self.fold,
            self.groups,
            *self.ids,
            self.event_or_treatment,
            self.entry,
        )


def present(*names: str | None) -> list[str]:
    """Return the names that are not None."""
    return [name for name in names if name is not None]


def named_columns(options: Options, schema: pl.Schema, source: Source) -> NamedColumns:
    """Return the columns that the options name, and refuse any that is absent or has two roles."""
    named = NamedColumns(
        target=str(options.target),
        weight=_text(options.weight),
        exposure=_text(options.exposure),
        count=None if options.count is False else _text(options.count),
        entry=_text(options.entry),
        event_or_treatment=_text(options.treatment if options.event is None else options.event),
        fold=options.fold_column,
        groups=_text(options.groups),
        ids=tuple(expand_names("ids", options.id_columns, schema, source)),
        time=options.time_column,
    )
    target, *others = present(*named.reserved, named.time)
    source.require(name for name in (target, *others) if name not in schema)
    if target in others:
        raise FrametreeError(
            f"The target {target!r} cannot also give "
            "weights, counts, exposures, events, entries, arms, ids or folds."
        )
    if named.count is not None and named.count in (named.weight, named.exposure):
        raise FrametreeError(
            f"{named.count!r} cannot be both the count and an amount. Drop one option."
        )
    if named.exposure is not None and named.exposure == named.weight:
        raise FrametreeError(
            f"{named.exposure!r} cannot be both the weight and the exposure, which weights each "
            "rate already. Drop weight=."
        )
    return named


def _text(name: object) -> str | None:
    return None if name is None else str(name)
