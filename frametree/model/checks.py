"""A node table from outside is refused unless it is one tree whose columns agree with each other.

Compiled code walks it with no check of bounds, and each export reads different columns of it.
"""

from decimal import Decimal

import numpy as np
import polars as pl

from frametree.compiled import Array
from frametree.data.columns import NANOSECONDS, Column
from frametree.model.cuts import float_at_most
from frametree.model.leaves import Equations, Shares
from frametree.model.model import Model
from frametree.model.shape import open_branches
from frametree.model.table import SPLIT_COLUMNS, structure_columns

_ROUNDING = 1e-6  # far above what a sum of floats loses, and far below any edit that matters
_MOST_TESTS = 100


def check_model(model: Model) -> None:
    """Raise ValueError, naming the column at fault."""
    _check_structure(model)
    _check_splits(model)
    _check_numbers(model)
    _check_totals(model)
    if isinstance(model.leaves, Shares):
        _check_shares(model, model.leaves)
    if isinstance(model.leaves, Equations):
        _check_equations(model, model.leaves)
    _check_path(model)


def _check_structure(model: Model) -> None:
    table = model.table
    branches = open_branches(table["left"].is_not_null().to_numpy())
    _require(branches[-1] == 0 and branches[:-1].all(), "left", "is not one tree in preorder")
    _require(not table["depth"].has_nulls(), "depth", "has a null")
    shape = model.shape
    depth = np.append(0, shape.depth[shape.parent[1:]] + 1)
    for name, expected in structure_columns(shape._replace(depth=depth)).items():
        _require(table[name].equals(expected), name, "has a cycle or a wrong index")


def _check_splits(model: Model) -> None:
    table, header, is_leaf = model.table, model.header, model.shape.is_leaf
    for name in SPLIT_COLUMNS:
        _require(not table[name].filter(is_leaf).count(), name, "is not null in a leaf")
    inner = table.filter(~is_leaf)
    for name in ("missing_left", "missing_rows", "feature", "match_left"):
        _require(not inner[name].has_nulls(), name, "is null in a split")
    is_possible = inner["missing_rows"].is_between(0, inner["rows"])
    _require(is_possible.all(), "missing_rows", "is not between 0 and the node's rows")
    is_plain = inner["match_left"] | inner["levels"].is_not_null()
    _require(is_plain.all(), "match_left", "is false for a split at a cut")
    tests = model.tests
    is_whole = not tests["match_left"].has_nulls() and not tests["agreement"].has_nulls()
    is_few = tests["node"].unique_counts().le(_MOST_TESTS).all()
    _require(is_whole and is_few, "surrogates", "has too many splits, or an incomplete one")
    for (name,), part in tests.partition_by("feature", as_dict=True).items():
        _require(name in header.features and name in header.by_name, "feature", f"names {name!r}")
        (_check_levels if header.by_name[name].has_levels else _check_cuts)(model, name, part)


def _check_levels(model: Model, name: str, tests: pl.DataFrame) -> None:
    is_whole = tests["levels"].is_not_null() & ~tests["levels"].list.contains(None)
    _require(is_whole.all(), "levels", f"is null in a split on {name!r}")
    for cut in ("threshold", "exact_threshold"):
        _require(not tests[cut].count(), cut, f"is set for {name!r}, which splits by level")
    column = model.columns[name]
    named = set(tests["levels"].rechunk().to_arrow().flatten().to_pylist())
    possible = {"true", "false"} if column.label_type == "boolean" else set(column.levels)
    _require(named <= possible, "levels", f"names a level that {name!r} never had")
    column.matching(named)  # raises unless the levels of a column of numbers are numbers


def _check_cuts(model: Model, name: str, tests: pl.DataFrame) -> None:
    column, threshold, exact = model.columns[name], tests["threshold"], tests["exact_threshold"]
    is_cut = threshold.is_not_nan().fill_null(False) & tests["levels"].is_null()
    _require(is_cut.all(), "threshold", f"gives a split on {name!r} no cut")
    pattern = r"^-?[0-9]{1,40}$" if column.is_temporal else r"^-?[0-9]{1,40}(\.[0-9]{1,40})?$"
    is_valid = exact.str.contains(pattern).fill_null(
        (threshold == np.inf) | (not column.is_temporal)
    )
    _require(is_valid.all(), "exact_threshold", f"gives a split on {name!r} no valid cut")
    pairs = zip(threshold.filter(exact.is_not_null()), exact.drop_nulls(), strict=True)
    agree = all(rounded == _as_threshold(column, text) for rounded, text in pairs)
    _require(agree, "threshold", f"differs from 'exact_threshold' in a split on {name!r}")


def _as_threshold(column: Column, exact: str) -> float:
    if column.is_temporal:
        return int(exact) / NANOSECONDS[column.unit]
    return float_at_most(Decimal(exact))


def _check_numbers(model: Model) -> None:
    table, header = model.table, model.header
    numbers, widths = ["rows", "weight", "error"], {}
    if header.task == "classification":
        _require(len(header.classes) == len(header.class_weights) > 0, "value", "has no classes")
        widths = dict.fromkeys(("class_weights", "probabilities"), len(header.classes))
    else:
        _require(table["value"].dtype == pl.Float64, "value", "does not hold numbers")
        numbers.append("value")
    if header.leaf == "linear":
        numbers += ["intercept", "output_low", "output_high"]
        widths = dict.fromkeys(("coefficients", "input_low", "input_high"), len(header.regressors))
    for name in numbers:
        _require(np.isfinite(table[name].to_numpy()).all(), name, "is not all finite")
    for name, width in widths.items():
        is_full = table[name].list.len().eq_missing(width).all()
        _require(is_full, name, f"does not hold {width} values for each node")
        _require(np.isfinite(model.matrix(name)).all(), name, "is not all finite")


def _check_totals(model: Model) -> None:
    for name in ("rows", "weight"):
        amounts = model.array(name)
        _require((amounts > 0).all(), name, "is not positive")
        _require(_adds_up(model, amounts), name, "is not the sum of a node's children")
    _require((model.array("error") >= 0).all(), "error", "is negative")


def _adds_up(model: Model, amounts: Array) -> bool:
    return bool((np.abs(model.shape.step_gains(amounts)) <= _ROUNDING * amounts).all())


def _check_shares(model: Model, shares: Shares) -> None:
    weights, probabilities = model.matrix("class_weights"), shares.probabilities
    is_weight = np.allclose(weights.sum(axis=1), model.array("weight"), _ROUNDING, 0)
    _require(is_weight and _adds_up(model, weights), "class_weights", "does not add up")
    is_share = (probabilities >= 0).all() and np.allclose(probabilities.sum(axis=1), 1, _ROUNDING)
    _require(is_share, "probabilities", "does not hold shares that sum to 1")
    value = model.table["value"]
    agrees = value.equals(model.classes.gather(shares.label).cast(value.dtype))
    _require(agrees, "value", "is not the class that 'probabilities' gives")


def _check_equations(model: Model, equations: Equations) -> None:
    header = model.header
    names = model.table["coefficients"].rechunk().to_arrow().flatten().field("column")
    is_known = set(header.regressors) <= header.by_name.keys()
    is_known &= len(header.fill) == len(header.regressors)
    in_order = names.to_pylist() == list(header.regressors) * model.table.height
    _require(is_known and in_order, "coefficients", "does not list the regressors in order")
    _require((equations.low <= equations.high).all(), "input_low", "is above 'input_high'")
    is_range = (equations.output_low <= equations.output_high).all()
    _require(is_range, "output_low", "is above 'output_high'")


def _check_path(model: Model) -> None:
    if (path := model.header.tuning.path) is not None:
        is_whole = path.height and not any(column.has_nulls() for column in path)
        is_path = is_whole and path["alpha"][0] == 0 and path["alpha"].is_sorted()
        _require(is_path, "pruning_path", "is not a sequence of subtrees")


def _require(holds: object, column: str, problem: str) -> None:
    if not holds:
        raise ValueError(f"column {column!r} {problem}")
