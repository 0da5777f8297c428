"""A skeleton is a model with splits and no estimates. It routes rows, and `refit` completes it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from frametree.encode.encoding import Encoding
from frametree.features.feature import Feature
from frametree.learn.build import split_columns
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.model import Model
from frametree.model.shape import Shape, shape_from
from frametree.model.table import SPLIT_COLUMNS, structure_columns, tests_of


def skeleton(
    shape: Shape, splits: Mapping[str, pl.Series], columns: Iterable[Feature], header: Header
) -> Model:
    blank = pl.Series(dtype=pl.Null).extend_constant(None, len(shape.right))
    table = pl.DataFrame({name: splits.get(name, blank) for name in SPLIT_COLUMNS}, SPLIT_COLUMNS)
    table = table.with_columns(**structure_columns(shape))
    return Model(table, replace(header, columns=tuple(columns)))


def with_levels(encoding: Encoding, feature: int) -> Feature:
    column = encoding.features[feature]
    if column.kind != "category":
        return column
    return replace(column, levels=tuple(encoding.vocabularies[feature]))


def skeleton_of(grown: Grown, encoding: Encoding, header: Header) -> Model:
    bare = skeleton(grown.shape, split_columns(grown, encoding), (), header)
    used = set(tests_of(bare.table)["feature"])
    columns = (with_levels(encoding, i) for i, c in enumerate(encoding.features) if c.name in used)
    return Model(bare.table, replace(header, columns=tuple(columns)))


def spliced(model: Model, node: int, branch: Model, keep: bool = False) -> Model:
    """The skeleton with `branch` in place of the node's subtree, or with `keep`, of its split."""
    end, depth = model.shape.subtree_end(node), model.shape.depth
    own, new = (part.table.select("left", *SPLIT_COLUMNS) for part in (model, branch))
    if keep and not model.shape.is_leaf[node]:
        end, new = node + 1, new[:1]
    table = pl.concat([own[:node], new, own[end:]])
    new_depth = branch.shape.depth[: new.height] + depth[node]
    depth = np.concatenate([depth[:node], new_depth, depth[end:]])
    columns = dict(model.columns)
    for name, column in branch.columns.items():
        if column.kind == "category" and name in columns:
            column = replace(column, levels=tuple(sorted({*column.levels, *columns[name].levels})))
        columns[name] = column.read_as(model.columns[column.source])
    shape = shape_from(table["left"].is_not_null().to_numpy(), depth)
    return skeleton(shape, table.to_dict(), columns.values(), model.header)
