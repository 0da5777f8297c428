"""A node table with its header, and the views of them that are worth keeping."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np
import polars as pl

from frametree.compiled import Array
from frametree.data.columns import Column
from frametree.data.target import cost_matrix
from frametree.errors import FrametreeError
from frametree.model.header import Header
from frametree.model.leaves import Constants, Equations, Leaves, Shares
from frametree.model.reader import Reader
from frametree.model.shape import Shape
from frametree.model.split import Split, splits_from
from frametree.model.table import SPLIT_COLUMNS, matrix_of, shape_of, structure_columns, tests_of


@dataclass(frozen=True, eq=False)
class Model:
    table: pl.DataFrame
    header: Header

    def array(self, name: str) -> Array:
        return self.table[name].to_numpy(writable=True)

    def matrix(self, name: str) -> Array:
        return matrix_of(self.table, name)

    @property
    def n_leaves(self) -> int:
        return (self.table.height + 1) // 2

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.table)

    @cached_property
    def tests(self) -> pl.DataFrame:
        return tests_of(self.table)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The header's, each with the rare levels that a split names as well."""
        columns = dict(self.header.by_name)
        for name, column in columns.items():
            is_partial = column.kind == "category" and len(column.levels) < column.n_levels
            if is_partial and name in self.split_features:
                lists = self.tests.filter(self.tests["feature"] == name)["levels"]
                named = lists.rechunk().to_arrow().flatten().to_pylist()
                levels = tuple(sorted({*column.levels, *named}))
                columns[name] = dataclasses.replace(column, levels=levels)
        return columns

    @cached_property
    def split_features(self) -> set[str]:
        return set(self.tests["feature"].unique())

    @cached_property
    def splits(self) -> dict[int, Split]:
        return splits_from(self.table, self.tests, self.columns)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.table, self.tests, self.shape.right, self.columns)

    @cached_property
    def classes(self) -> pl.Series:
        """In the type that predictions have."""
        header, dtype = self.header, self.table["value"].dtype
        labels = pl.Series(header.classes, dtype=dtype if dtype.is_integer() else None).cast(dtype)
        if header.categorical_target and dtype == pl.String:
            is_ordered = header.target.kind == "ordered"
            return labels.cast(pl.Enum(header.target.levels) if is_ordered else pl.Categorical)
        return labels

    @cached_property
    def categories(self) -> list[str]:
        """The levels that predictions declare in pandas, if they are an unordered categorical."""
        is_unordered = self.header.classes and self.classes.dtype == pl.Categorical
        return list(self.header.target.levels or self.classes) if is_unordered else []

    @cached_property
    def leaves(self) -> Leaves:
        header = self.header
        if header.task == "classification":
            return Shares(
                self.matrix("probabilities"), cost_matrix(header.costs, len(header.classes))
            )
        if header.leaf == "constant":
            return Constants(self.array("value"))
        return Equations(
            self.array("value"),
            self.array("intercept"),
            self.matrix("coefficients"),
            self.matrix("input_low"),
            self.matrix("input_high"),
            self.array("output_low"),
            self.array("output_high"),
            np.array(header.fill, np.float64),
            bool(header.options["extrapolate"]),
        )

    def regressors(self, inner: bool = False) -> dict[int, Column]:
        """By position, the regressors that some leaf uses; or, with `inner`, some node."""
        if not isinstance(self.leaves, Equations):
            return {}
        used = self.leaves.slopes[self.shape.is_leaf | inner].any(axis=0)
        return {
            int(i): self.header.by_name[self.header.regressors[i]] for i in np.flatnonzero(used)
        }

    def inputs(self, inner: bool = False) -> list[Column]:
        """The columns that a prediction needs."""
        return list(dict.fromkeys([*self.reader.columns, *self.regressors(inner).values()]))

    def check_node(self, node: object) -> None:
        is_whole = isinstance(node, Integral) and not isinstance(node, bool)
        if not is_whole or not 0 <= int(node) < self.table.height:  # type: ignore[call-overload]
            raise FrametreeError(
                f"There is no node {node!r}. This tree's nodes are 0 to {self.table.height - 1}."
            )

    def collapse(self, collapsed: Array, on_path: bool = False) -> "Model":
        """Make these nodes leaves. A cross-validated path describes only the trees along it."""
        kept, shape = self.shape.collapse(collapsed)
        table = self.table[kept].with_columns(**structure_columns(shape))
        is_inner = pl.col("left").is_not_null()
        table = table.with_columns(pl.when(is_inner).then(pl.col(*SPLIT_COLUMNS)))
        used = set(tests_of(table)["feature"])
        header = self.header
        columns = tuple(c if c.name in used else c.without_levels() for c in header.columns)
        tuning = header.tuning
        if not on_path and len(kept) < self.table.height:
            tuning = dataclasses.replace(tuning, path=None)
        return Model(table, dataclasses.replace(header, columns=columns, tuning=tuning))
