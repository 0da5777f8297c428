"""The node table's columns."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.features.keys import MISSING
from frametree.model.arrow_columns import null_where
from frametree.model.figures import FIGURES
from frametree.model.grown import Grown
from frametree.model.leaves import LEAF_TYPES, Leaves
from frametree.model.shape import Shape, shape_from
from frametree.runtime.compiled import Array
from frametree.targets import Target
from frametree.targets.figures import figures_for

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
_PATH_STEP = {"alpha": pl.Float64, "leaves": pl.Int64}
_PATH_STEP |= dict.fromkeys(("error", "cv_error", "cv_se"), pl.Float64)
# What belongs to the whole tree, and is too large for the metadata, lies in the root's row.
TREE_COLUMNS = {
    "known_levels": pl.List(pl.Struct({"column": pl.String, "levels": pl.List(pl.String)})),
    "pruning_path": pl.List(pl.Struct(_PATH_STEP)),
}


def table_schema(
    value: pl.DataType, target_type: Target, leaves: type[Leaves]
) -> dict[str, pl.DataType]:
    """Return the node table's columns in order. `value` is the type of a prediction."""
    structure = dict.fromkeys(("node", "parent", "left", "right", "depth"), pl.Int64())
    estimates = {"rows": pl.Int64(), "weight": pl.Float64(), "value": value, "error": pl.Float64()}
    estimates |= dict.fromkeys(FIGURES, pl.Float64())
    for leaf_type in LEAF_TYPES:
        estimates |= leaf_type.table_columns
    # The columns that people read come first.
    front = [*structure, "feature", "threshold", "rows", "weight", "value", "observed", "error"]
    schema = {**structure, **SPLIT_COLUMNS, **estimates}
    schema |= figures_for(target_type).extra_columns | leaves.figure_columns
    return {name: schema[name] for name in front} | schema


def structure_columns(shape: Shape) -> dict[str, pl.Series]:
    """Return the columns that link the nodes, with null where there is no such node."""
    node = np.arange(len(shape.right))
    left = np.where(shape.is_leaf, -1, node + 1)
    links = {"parent": shape.parent, "left": left, "right": shape.right}
    columns = {name: null_where(linked < 0, linked) for name, linked in links.items()}
    return {"node": pl.Series(node), **columns, "depth": pl.Series(shape.depth)}


def missing_rows(grown: Grown, leaf: Array, block: Block) -> Array:
    """Count by node the block's rows that lack the value that the node's split tests."""
    counts = np.zeros(len(grown.nodes), np.int64)
    inner = np.flatnonzero(~grown.shape.is_leaf)
    tested = grown.tests["column"][grown.nodes["first_test"][inner]]
    for column in np.unique(tested):
        by_leaf = np.bincount(leaf[block.keys_of(column) == MISSING], minlength=len(counts))
        splits = inner[tested == column]
        counts[splits] = grown.shape.sum_up(by_leaf)[splits]
    return counts


def shape_of(table: pl.DataFrame) -> Shape:
    return shape_from(table["left"].is_not_null().to_numpy(), table["depth"].to_numpy())


def tests_of(table: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each split and surrogate, by node and then by rank."""
    is_inner = table["left"].is_not_null()
    columns = [table[name].filter(is_inner) for name in ("node", *TEST_COLUMNS)]
    splits = pl.DataFrame([*columns, pl.Series("agreement", np.ones(len(columns[0])))])
    if not table["surrogates"].count():
        return splits
    has_surrogates = is_inner & (table["surrogates"].list.len() > 0)
    by_node = table.filter(has_surrogates).select("node", "surrogates")
    surrogates = by_node.explode("surrogates", empty_as_null=False).unnest("surrogates")
    return pl.concat([splits, surrogates]).sort("node", maintain_order=True)


def with_tree_columns(
    table: pl.DataFrame, levels: Mapping[str, Sequence[str]], path: pl.DataFrame | None
) -> pl.DataFrame:
    """Add the `TREE_COLUMNS`, which hold each column's levels and the pruning path."""
    known = [{"column": name, "levels": list(labels)} for name, labels in levels.items() if labels]
    at_root = {
        "known_levels": pl.Series([known], dtype=TREE_COLUMNS["known_levels"]),
        "pruning_path": pl.Series([None]) if path is None else path.to_struct().implode(),
    }
    typed = (values.alias(name).cast(TREE_COLUMNS[name]) for name, values in at_root.items())
    return table.hstack([values.extend_constant(None, table.height - 1) for values in typed])


def tree_columns_of(table: pl.DataFrame) -> tuple[dict[str, list[str]], pl.DataFrame | None]:
    """Return the levels and the path that `with_tree_columns` added."""
    known, path = (table[name].head(1).cast(dtype)[0] for name, dtype in TREE_COLUMNS.items())
    levels = {entry["column"]: entry["levels"] for entry in known}
    return levels, None if path is None else path.struct.unnest()
