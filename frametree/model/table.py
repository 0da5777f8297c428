"""The node table's columns, and the checks that a table is a tree."""

import numpy as np
import polars as pl
import pyarrow as pa

from frametree.compiled import Array
from frametree.model.header import Header
from frametree.model.shape import Shape, open_branches, shape_from

_FLOATS = pl.List(pl.Float64)
TEST_COLUMNS: dict[str, pl.DataType] = {
    "feature": pl.String(),
    "threshold": pl.Float64(),
    "exact_threshold": pl.String(),
    "levels": pl.List(pl.String),
    "match_left": pl.Boolean(),
}
SPLIT_COLUMNS = TEST_COLUMNS | {
    "missing_left": pl.Boolean(),
    "missing_rows": pl.Int64(),
    "surrogates": pl.List(pl.Struct(TEST_COLUMNS | {"agreement": pl.Float64()})),
}


def table_schema(value: pl.DataType) -> dict[str, pl.DataType]:
    structure = dict.fromkeys(("node", "parent", "left", "right", "depth"), pl.Int64())
    estimates = {
        "rows": pl.Int64(),
        "weight": pl.Float64(),
        "value": value,
        "error": pl.Float64(),
        "class_weights": _FLOATS,
        "probabilities": _FLOATS,
        "intercept": pl.Float64(),
        "coefficients": pl.List(pl.Struct({"column": pl.String, "value": pl.Float64})),
        "input_low": _FLOATS,
        "input_high": _FLOATS,
        "output_low": pl.Float64(),
        "output_high": pl.Float64(),
    }
    # The columns that people read come first.
    front = [*structure, "feature", "threshold", "rows", "weight", "value", "error"]
    schema = {**structure, **SPLIT_COLUMNS, **estimates}
    return {name: schema[name] for name in front} | schema


def null_where(is_null: Array, values: Array) -> pl.Series:
    return pl.Series(pa.array(values, mask=is_null))


def structure_columns(shape: Shape) -> dict[str, pl.Series]:
    node = np.arange(len(shape.right))
    links = {
        "parent": shape.parent,
        "left": np.where(shape.is_leaf, -1, node + 1),
        "right": shape.right,
    }
    columns = {name: null_where(to < 0, to) for name, to in links.items()}
    return {"node": pl.Series(node), **columns, "depth": pl.Series(shape.depth)}


def shape_of(table: pl.DataFrame) -> Shape:
    return shape_from(table["left"].is_not_null().to_numpy(), table["depth"].to_numpy())


def matrix_of(table: pl.DataFrame, name: str) -> Array:
    """A column of lists, with a row for each node."""
    flat = table[name].rechunk().to_arrow().flatten()
    numbers = flat.field("value") if name == "coefficients" else flat
    return np.array(numbers, np.float64).reshape(table.height, len(flat) // table.height)


def tests_of(table: pl.DataFrame) -> pl.DataFrame:
    """A row for each split and surrogate, by node and then by rank."""
    inner = table.filter(table["left"].is_not_null())
    splits = inner.select("node", *TEST_COLUMNS, agreement=pl.lit(1.0, pl.Float64))
    backed = inner.filter(inner["surrogates"].list.len() > 0).select("node", "surrogates")
    if backed.is_empty():
        return splits
    surrogates = backed.explode("surrogates", empty_as_null=False).unnest("surrogates")
    return pl.concat([splits, surrogates]).sort("node", maintain_order=True)


def check_table(table: pl.DataFrame, header: Header) -> None:
    """Raise ValueError unless compiled code can walk the table safely."""
    _require(table.height > 0, "it has no nodes")
    is_inner = table["left"].is_not_null().to_numpy()
    branches = open_branches(is_inner)
    _require(branches[-1] == 0 and branches[:-1].all(), "its nodes are not one tree in preorder")
    _require(not table["depth"].has_nulls(), "a node has no depth")
    shape = shape_of(table)
    depth = np.append(0, shape.depth[shape.parent[1:]] + 1)
    for name, expected in structure_columns(shape._replace(depth=depth)).items():
        _require(table[name].equals(expected), f"column {name!r} has a cycle or a wrong index")
    _require(
        table["missing_left"].filter(is_inner).null_count() == 0, "a split has no missing side"
    )
    _check_tests(tests_of(table), header)
    _check_estimates(table, header)


def _check_tests(tests: pl.DataFrame, header: Header) -> None:
    _require(not tests["match_left"].has_nulls(), "a split has no direction")
    _require(tests["node"].unique_counts().le(100).all(), "a split has too many surrogates")
    for (name,), part in tests.partition_by("feature", as_dict=True).items():
        _require(name in header.features and name in header.by_name, f"it splits on {name!r}")
        column = header.by_name[name]
        if column.has_levels:
            whole = part["levels"].is_not_null() & ~part["levels"].list.contains(None)
        else:
            whole = part["threshold"].is_not_nan().fill_null(False) & part["levels"].is_null()
            pattern = (
                r"^-?[0-9]{1,40}$" if column.is_temporal else r"^-?[0-9]{1,40}(\.[0-9]{1,40})?$"
            )
            exact = part["exact_threshold"].str.contains(pattern)
            whole &= exact.fill_null(part["threshold"].is_infinite() | (not column.is_temporal))
        _require(whole.all(), f"a split on {name!r} has no valid cut")


def _check_estimates(table: pl.DataFrame, header: Header) -> None:
    numbers, widths = ["rows", "weight", "error"], {}
    if header.task == "classification":
        _require(len(header.classes) > 0, "it has no classes")
        widths = dict.fromkeys(("class_weights", "probabilities"), len(header.classes))
    else:
        _require(table["value"].dtype == pl.Float64, "its values are not numbers")
        numbers.append("value")
    if header.leaf == "linear":
        numbers += ["intercept", "output_low", "output_high"]
        widths = dict.fromkeys(("coefficients", "input_low", "input_high"), len(header.regressors))
        known = set(header.regressors) <= header.by_name.keys()
        _require(known and len(header.fill) == len(header.regressors), "its regressors are unknown")
    for name in numbers:
        _require(np.isfinite(table[name].to_numpy()).all(), f"column {name!r} is not all finite")
    for name, width in widths.items():
        right = table[name].list.len().eq_missing(width).all()
        _require(right, f"column {name!r} does not hold {width} values for each node")
        _require(np.isfinite(matrix_of(table, name)).all(), f"column {name!r} is not all finite")


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
