"""Refuse a node table from outside unless it is one tree whose columns agree with each other.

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

_MOST_TESTS = 100  # of one node: its split and its surrogates


def check_model(model: Model) -> None:
    """Raise ValueError, naming the column at fault, unless the model is consistent."""
    _check_structure(model)
    _check_splits(model)
    _check_totals(model)
    _check_figures(model)
    model.leaves.check(model.table, model.shape)
    _check_path(model)


def _check_structure(model: Model) -> None:
    """Check that the links and depths are those of one binary tree in preorder."""
    table = model.table
    branches = open_branches(table["left"].is_not_null().to_numpy())
    require(branches[-1] == 0 and branches[:-1].all(), "left", "is not one tree in preorder")
    require(not table["depth"].has_nulls(), "depth", "has a null")
    shape = model.shape
    depth = np.append(0, shape.depth[shape.parent[1:]] + 1)
    for name, expected in structure_columns(shape._replace(depth=depth)).items():
        require(table[name].equals(expected), name, "has a cycle or a wrong index")


def _check_splits(model: Model) -> None:
    """Check that only inner nodes have splits, and that each test suits its feature."""
    table = model.table
    header = model.header
    is_leaf = model.shape.is_leaf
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
    is_complete = not tests["match_left"].has_nulls() and not tests["agreement"].has_nulls()
    is_few = tests["node"].unique_counts().le(_MOST_TESTS).all()
    require(is_complete and is_few, "surrogates", "has too many splits, or an incomplete one")
    for (name,), feature_tests in tests.partition_by("feature", as_dict=True).items():
        is_known = name in header.by_name and header.by_name[name].source in header.features
        require(is_known, "feature", f"names {name!r}")
        if header.by_name[name].has_levels:
            _check_levels(model, name, feature_tests)
        else:
            _check_cuts(model, name, feature_tests)


def _check_levels(model: Model, name: str, tests: pl.DataFrame) -> None:
    """Check that a feature's tests list only levels that it had, and hold no cut."""
    is_complete = tests["levels"].is_not_null() & ~tests["levels"].list.contains(None)
    require(is_complete.all(), "levels", f"is null in a split on {name!r}")
    for cut in ("threshold", "exact_threshold"):
        require(not tests[cut].count(), cut, f"is set for {name!r}, which splits by level")
    column = model.columns[name]
    named = set(flattened(tests["levels"]).to_pylist())
    possible = {"true", "false"} if column.label_type == "boolean" else set(column.levels)
    require(named <= possible, "levels", f"names a level that {name!r} never had")
    column.matching(named)  # raises unless the levels of a column of numbers are numbers


def _check_cuts(model: Model, name: str, tests: pl.DataFrame) -> None:
    """Check that each of a feature's tests has a cut, and that its two forms agree."""
    column = model.columns[name]
    threshold = tests["threshold"]
    exact = tests["exact_threshold"]
    is_cut = threshold.is_not_nan().fill_null(False) & tests["levels"].is_null()
    require(is_cut.all(), "threshold", f"gives a split on {name!r} no cut")
    pattern = r"^-?[0-9]{1,40}$" if column.is_temporal else r"^-?[0-9]{1,40}(\.[0-9]{1,40})?$"
    may_be_null = (threshold == np.inf) | (not column.is_temporal)
    is_valid = exact.str.contains(pattern).fill_null(may_be_null)
    require(is_valid.all(), "exact_threshold", f"gives a split on {name!r} no valid cut")
    pairs = zip(threshold.filter(exact.is_not_null()), exact.drop_nulls(), strict=True)
    agree = all(rounded == _as_threshold(column, text) for rounded, text in pairs)
    require(agree, "threshold", f"differs from 'exact_threshold' in a split on {name!r}")


def _as_threshold(column: Feature, exact: str) -> float:
    """Return the float that stands for an exact cut in the `threshold` column."""
    if column.is_temporal:
        return int(exact) / NANOSECONDS[column.unit]
    return float_at_most(Decimal(exact))


def _check_totals(model: Model) -> None:
    """Check that rows and weights add up, and that no total is negative."""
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
    path = model.header.tuning.path
    if path is None:
        return
    is_complete = path.height and not any(column.has_nulls() for column in path)
    is_path = is_complete and path["alpha"][0] == 0 and path["alpha"].is_sorted()
    require(is_path, "pruning_path", "is not a sequence of subtrees")
