"""Skeletons: models with splits and no estimates. They route rows, and a refit completes them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from frametree.encode.encoding import Encoding
from frametree.features.feature import Feature
from frametree.learn.split_columns import split_columns
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.model import Model
from frametree.model.shape import Shape, shape_from
from frametree.model.table import SPLIT_COLUMNS, structure_columns


def skeleton(
    shape: Shape, splits: Mapping[str, pl.Series], columns: Iterable[Feature], header: Header
) -> Model:
    """Return the skeleton with these columns of splits, which test these features."""
    nulls = pl.Series(dtype=pl.Null).extend_constant(None, len(shape.right))
    table = pl.DataFrame({name: splits.get(name, nulls) for name in SPLIT_COLUMNS}, SPLIT_COLUMNS)
    table = table.with_columns(**structure_columns(shape))
    return Model(table, replace(header, columns=tuple(columns)))


def with_levels(encoding: Encoding, index: int) -> Feature:
    """Return a feature with every level that these rows have, if it is a category."""
    feature = encoding.features[index]
    if feature.kind != "category":
        return feature
    return replace(feature, levels=tuple(encoding.vocabularies[index]))


def skeleton_of(grown: Grown, encoding: Encoding, header: Header) -> Model:
    columns = [with_levels(encoding, index) for index in sorted(grown.used_features)]
    return skeleton(grown.shape, split_columns(grown, encoding), columns, header)


def spliced(model: Model, node: int, branch: Model, keep: bool = False) -> Model:
    """Return the skeleton with `branch` in place of a node's subtree, or with `keep`, its split."""
    old_nodes = model.table.select("left", *SPLIT_COLUMNS)
    new_nodes = branch.table.select("left", *SPLIT_COLUMNS)
    end = model.shape.subtree_end(node)
    if keep and not model.shape.is_leaf[node]:
        new_nodes = new_nodes[:1]
        end = node + 1
    table = pl.concat([old_nodes[:node], new_nodes, old_nodes[end:]])
    old_depth = model.shape.depth
    new_depth = branch.shape.depth[: new_nodes.height] + old_depth[node]
    depth = np.concatenate([old_depth[:node], new_depth, old_depth[end:]])
    shape = shape_from(table["left"].is_not_null().to_numpy(), depth)
    return skeleton(shape, table.to_dict(), _columns_of_both(model, branch), model.header)


def _columns_of_both(model: Model, branch: Model) -> list[Feature]:
    """Return the features of both, with the levels of both and the model's reading."""
    columns = dict(model.columns)
    for name, column in branch.columns.items():
        if column.kind == "category" and name in columns:
            column = replace(column, levels=tuple(sorted({*column.levels, *columns[name].levels})))
        columns[name] = column.read_as(model.columns[column.source])
    return list(columns.values())
