"""A node table with its header, and the views of them that are worth keeping."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import polars as pl
import pyarrow as pa

from frametree.features.feature import Feature
from frametree.model.header import Header
from frametree.model.key_encoder import KeyEncoder
from frametree.model.leaves import Leaves, leaves_for
from frametree.model.shape import Shape
from frametree.model.split import Split, splits_from
from frametree.model.table import SPLIT_COLUMNS, shape_of, structure_columns, tests_of
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets import Target
from frametree.targets.figures import Figures, figures_for
from frametree.targets.wording import Wording, wording_for

_MOST_MARKS = 30  # levels or cuts that a model keeps of an input's baseline


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted tree: a table with a row for each node, in preorder, and its header."""

    table: pl.DataFrame
    header: Header

    def array(self, name: str) -> Array:
        """Return a column of the node table as a writable array."""
        return self.table[name].to_numpy(writable=True)

    @property
    def n_leaves(self) -> int:
        return (self.table.height + 1) // 2

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.table)

    @cached_property
    def tests(self) -> pl.DataFrame:
        """A table with a row for each split and surrogate."""
        return tests_of(self.table)

    @cached_property
    def columns(self) -> dict[str, Feature]:
        """The header's columns by name, each with the rare levels that a split names as well."""
        columns = dict(self.header.by_name)
        for name, column in columns.items():
            is_partial = column.kind == "category" and len(column.levels) < column.n_levels
            if is_partial and name in self.split_features:
                levels = tuple(sorted({*column.levels, *self.named_levels(name)}))
                columns[name] = dataclasses.replace(column, levels=levels)
        return columns

    def named_levels(self, feature: str) -> set[str]:
        """Return the levels of a feature that some split, surrogate or indicator lists."""
        levels = set(self._listed.get(feature, ()))
        for name, indicator in zip(self.header.regressors, self.header.flags, strict=False):
            if name == feature:
                levels.update(indicator or ())
        return levels

    @cached_property
    def _listed(self) -> dict[str, set[str]]:
        """For each feature that is tested, the levels that its tests list."""
        features = self.tests["feature"].rechunk().to_arrow()
        lists = self.tests["levels"].rechunk().to_arrow()
        pairs = pa.table(
            {"feature": features.take(lists.value_parent_indices()), "level": lists.flatten()}
        )
        distinct = pairs.group_by(pairs.column_names, use_threads=False).aggregate([]).to_pydict()
        listed: dict[str, set[str]] = {name: set() for name in features.unique().to_pylist()}
        for feature, level in zip(distinct["feature"], distinct["level"], strict=True):
            listed[feature].add(level)
        return listed

    @cached_property
    def split_features(self) -> set[str]:
        """The features that some split or surrogate tests."""
        return set(self._listed)

    @cached_property
    def exactly_cut(self) -> set[str]:
        """The features with some cut that is stored as text, since a float will not do."""
        return set(self.tests.drop_nulls("exact_threshold")["feature"])

    @cached_property
    def splits(self) -> dict[int, Split]:
        """The split of each inner node."""
        return splits_from(self.table, self.tests, self.columns)

    @cached_property
    def encoder(self) -> KeyEncoder:
        return KeyEncoder(self.table, self.tests, self.shape, self.columns)

    @cached_property
    def target_type(self) -> Target:
        return self.header.target_type(self.table["value"].dtype)

    @cached_property
    def figures(self) -> Figures[Any, Any]:
        return figures_for(self.target_type)

    @cached_property
    def wording(self) -> Wording[Any]:
        return wording_for(self.target_type)

    @property
    def companion_columns(self) -> list[Feature]:
        """The target's other columns, each with the reading that it had in training."""
        amounts = {column.source: column for column in self.header.amounts}
        return [amounts.get(column.source, column) for column in self.target_type.companion_columns]

    @cached_property
    def categories(self) -> list[str]:
        """The levels that predictions declare in pandas, if they are an unordered categorical."""
        is_unordered = self.target_type.labels.dtype == pl.Categorical
        return list(self.header.target.levels or self.target_type.labels) if is_unordered else []

    @cached_property
    def leaves(self) -> Leaves:
        leaf_type = leaves_for(self.header.task, self.header.leaf)
        return leaf_type.from_table(self.table, self.header, self.target_type)

    def shown(self, label: object) -> Array:
        """Return by node the index of the output whose figure is shown."""
        return self.figures.shown_outputs(self.leaves.averages(), label)

    def regressors(self, inner: bool = False) -> dict[int, Feature]:
        """Return by position the regressors that some leaf uses or, with `inner`, some node."""
        if not self.header.regressors:  # and then a fit need not read its leaves back
            return {}
        return self.leaves.regressors_at(self.shape.is_leaf | inner)

    def inputs(self, inner: bool = False) -> list[Feature]:
        """Return the columns that a prediction needs, each once."""
        used = [*self.encoder.columns, *self.regressors(inner).values()]
        return [self.columns[name] for name in dict.fromkeys(feature.source for feature in used)]

    @property
    def split_inputs(self) -> list[Feature]:
        """The columns that are needed to find a row's leaf."""
        return [
            self.columns[name] for name in dict.fromkeys(f.source for f in self.encoder.columns)
        ]

    def check_node(self, node: object) -> None:
        """Refuse anything but the number of one of the tree's nodes."""
        is_whole = isinstance(node, Integral) and not isinstance(node, bool)
        if not is_whole or not 0 <= int(node) < self.table.height:  # type: ignore[call-overload]
            raise FrametreeError(
                f"There is no node {node!r}. This tree's nodes are 0 to {self.table.height - 1}."
            )

    def collapse(self, collapsed: Array, on_path: bool = False) -> "Model":
        """Return the tree in which the nodes of this mask are leaves.

        A pruning path describes only the trees along it, so it is dropped unless `on_path`.
        """
        kept, shape = self.shape.collapse(collapsed)
        table = self.table[kept].with_columns(**structure_columns(shape))
        is_inner = pl.col("left").is_not_null()
        table = table.with_columns(pl.when(is_inner).then(pl.col(*SPLIT_COLUMNS)))
        tuning = self.header.tuning
        if not on_path and len(kept) < self.table.height:
            tuning = dataclasses.replace(tuning, path=None)
        return Model(table, dataclasses.replace(self.header, tuning=tuning)).trimmed()

    def trimmed(self) -> "Model":
        """Drop from the header every training value that the splits and equations do not need."""
        used = {f.name for f in self.regressors(inner=True).values()} | self.split_features
        sources = {self.header.by_name[name].source for name in used}
        columns = []
        baselines = {}
        for column in self.header.columns:
            kept_levels = set(column.levels)
            if column.name not in used:
                column = dataclasses.replace(column.with_levels(()), whole_span=None)
            elif column.kind == "category":
                named = self.named_levels(column.name)
                levels = tuple(x for x in column.levels if column.lists_its_levels or x in named)
                kept_levels = {*levels, *named}
                column = dataclasses.replace(column.with_levels(kept_levels), levels=levels)
            if column.name in (*used, *self.header.regressors) or not column.is_derived:
                columns.append(column)
            baseline = self.header.baselines.get(column.name)
            if baseline and column.name in sources:
                marks = baseline.marks
                if column.has_levels:
                    marks = tuple(mark for mark in marks if mark[0] in kept_levels)
                baselines[column.name] = baseline._replace(marks=marks[:_MOST_MARKS])
        header = dataclasses.replace(self.header, columns=tuple(columns), baselines=baselines)
        return Model(self.table, header)
