"""What a model remembers of the options and the columns that it was fitted with."""

from typing import Any

from frametree.encode.named_columns import present
from frametree.features.feature import CODE
from frametree.model.labelled import amount_columns
from frametree.model.model import Model
from frametree.options import Options, options_from

# What turns off the folds, for work that must not choose the tree's size again.
WITHOUT_FOLDS: dict[str, Any] = {
    "prune": None,
    "folds": Options.folds,
    "groups": None,
    "time": None,
    "ids": None,
    "first_split": None,
}


def options_of(model: Model, by_index: bool = False) -> dict[str, Any]:
    """Return the arguments of `fit` that would fit this model again.

    With `by_index`, they name each class by its index, as a `Sample` holds the target.
    """
    header = model.header
    return {
        "target": header.target.name,
        "features": list(header.features),
        "task": header.task,
        "leaf": header.leaf,
        "regressors": list(header.regressors) if header.leaf == "linear" else None,
        **header.options,
        "monotone": dict(header.options["monotone"] or {}) or None,
        **model.target_type.fit_options(by_index),
    }


def fold_columns_of(options: Options) -> list[str]:
    """Return the columns that these options name to shape the folds."""
    groups = None if options.groups is None else str(options.groups)
    return present(options.fold_column, groups, options.time_column, *options.id_columns)


def reserved_columns(model: Model) -> set[str]:
    """Return the columns that have another role than a feature's."""
    options = options_from(**options_of(model) | {"time": None})  # which may be a feature too
    amounts = amount_columns(model, "weight", "count")
    columns = model.header.target, *amounts, *model.target_type.companion_columns
    return {column.source for column in columns} | set(fold_columns_of(options))


def date_index_of(model: Model) -> list[str]:
    """Return the index that gave the periods, if one did. Other frames of the rows may lack it."""
    header = model.header
    if header.options["time"] != "auto":
        return []
    return [
        name
        for held_out, name in header.tuning.units
        if held_out == "periods" and name not in model.columns
    ]


def names_a_calendar_part(model: Model, name: str | None) -> bool:
    """Tell whether a feature's name is that of a calendar part, and not of a column or its code."""
    columns = model.header.features
    return name not in (None, *columns, *(f"{CODE}({column})" for column in columns))
