"""A node table from outside is refused unless it is one tree whose columns agree with each other.

Compiled code walks it with no check of bounds, and each export reads different columns of it.
"""

from decimal import Decimal

import numpy as np
import polars as pl

from frametree.features.feature import NANOSECONDS, Feature
from frametree.model.arrow_columns import flattened, numbers_of, require
from frametree.model.cuts import float_at_most
from frametree.model.figures import FIGURES
from frametree.model.model import Model
from frametree.model.shape import open_branches
from frametree.model.table import SPLIT_COLUMNS, structure_columns

_MOST_TESTS = 100


def check_model(model: Model) -> None:
    """Raise ValueError, naming the column at fault."""
    _check_structure(model)
    _check_splits(model)
    _check_totals(model)
    _check_figures(model)
    model.leaves.check(model.table, model.shape)
    _check_path(model)


def _check_structure(model: Model) -> None:
    table = model.table
    branches = open_branches(table["left"].is_not_null().to_numpy())
    require(branches[-1] == 0 and branches[:-1].all(), "left", "is not one tree in preorder")
    require(not table["depth"].has_nulls(), "depth", "has a null")
    shape = model.shape
    depth = np.append(0, shape.depth[shape.parent[1:]] + 1)
    for name, expected in structure_columns(shape._replace(depth=depth)).items():
        require(table[name].equals(expected), name, "has a cycle or a wrong index")


def _check_splits(model: Model) -> None:
    table, header, is_leaf = model.table, model.header, model.shape.is_leaf
    for name in SPLIT_COLUMNS:
        require(not table[name].filter(is_leaf).count(), name, "is not null in a leaf")
    inner = table.filter(~is_leaf)
    for name in ("missing_left", "missing_rows", "feature", "match_left"):
        require(not inner[name].has_nulls(), name, "is null in a split")
    is_possible = inner["missing_rows"].is_between(0, inner["rows"])
    require(is_possible.all(), "missing_rows", "is not between 0 and the node's rows")
    is_plain = inner["match_left"] | inner["levels"].is_not_null()
    require(is_plain.all(), "match_left", "is false for a split at a cut")
    tests = model.tests
    is_whole = not tests["match_left"].has_nulls() and not tests["agreement"].has_nulls()
    is_few = tests["node"].unique_counts().le(_MOST_TESTS).all()
    require(is_whole and is_few, "surrogates", "has too many splits, or an incomplete one")
    for (name,), part in tests.partition_by("feature", as_dict=True).items():
        is_known = name in header.by_name and header.by_name[name].source in header.features
        require(is_known, "feature", f"names {name!r}")
        (_check_levels if header.by_name[name].has_levels else _check_cuts)(model, name, part)


def _check_levels(model: Model, name: str, tests: pl.DataFrame) -> None:
    is_whole = tests["levels"].is_not_null() & ~tests["levels"].list.contains(None)
    require(is_whole.all(), "levels", f"is null in a split on {name!r}")
    for cut in ("threshold", "exact_threshold"):
        require(not tests[cut].count(), cut, f"is set for {name!r}, which splits by level")
    column = model.columns[name]
    named = set(flattened(tests["levels"]).to_pylist())
    possible = {"true", "false"} if column.label_type == "boolean" else set(column.levels)
    require(named <= possible, "levels", f"names a level that {name!r} never had")
    column.matching(named)  # raises unless the levels of a column of numbers are numbers


def _check_cuts(model: Model, name: str, tests: pl.DataFrame) -> None:
    column, threshold, exact = model.columns[name], tests["threshold"], tests["exact_threshold"]
    is_cut = threshold.is_not_nan().fill_null(False) & tests["levels"].is_null()
    require(is_cut.all(), "threshold", f"gives a split on {name!r} no cut")
    pattern = r"^-?[0-9]{1,40}$" if column.is_temporal else r"^-?[0-9]{1,40}(\.[0-9]{1,40})?$"
    needs_none = (threshold == np.inf) | (not column.is_temporal)
    is_valid = exact.str.contains(pattern).fill_null(needs_none)
    require(is_valid.all(), "exact_threshold", f"gives a split on {name!r} no valid cut")
    pairs = zip(threshold.filter(exact.is_not_null()), exact.drop_nulls(), strict=True)
    agree = all(rounded == _as_threshold(column, text) for rounded, text in pairs)
    require(agree, "threshold", f"differs from 'exact_threshold' in a split on {name!r}")


def _as_threshold(column: Feature, exact: str) -> float:
    if column.is_temporal:
        return int(exact) / NANOSECONDS[column.unit]
    return float_at_most(Decimal(exact))


def _check_totals(model: Model) -> None:
    for name in ("rows", "weight"):
        amounts = numbers_of(model.table, name)
        require((amounts >= 0).all() and amounts[0] > 0, name, "is negative")
        require(model.shape.adds_up(amounts), name, "is not the sum of a node's children")
    require((numbers_of(model.table, "error") >= 0).all(), "error", "is negative")


def _check_figures(model: Model) -> None:
    for name in FIGURES:
        figure = model.table[name].drop_nulls()
        is_valid = figure.is_finite().all() and (name == "observed" or (figure >= 0).all())
        require(is_valid, name, "is negative or not finite")


def _check_path(model: Model) -> None:
    if (path := model.header.tuning.path) is not None:
        is_whole = path.height and not any(column.has_nulls() for column in path)
        is_path = is_whole and path["alpha"][0] == 0 and path["alpha"].is_sorted()
        require(is_path, "pruning_path", "is not a sequence of subtrees")
