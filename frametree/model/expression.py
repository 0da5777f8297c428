"""A tree as a native polars expression."""

import itertools
import math
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np
import polars as pl
import polars.selectors as cs

from frametree.compiled import Array
from frametree.data.columns import Column, as_regressor, col, if_type, read_lazily
from frametree.errors import FrametreeError
from frametree.model.leaves import Equations
from frametree.model.model import Model
from frametree.model.predict import class_names, shares_of
from frametree.model.reader import floor_int128
from frametree.model.split import Split, Test
from frametree.options import check_choice

MAX_DEPTH = 500
_DECIMAL_MAX = Decimal(10**38 - 1)


class _Inputs:
    """Each column is read once, into a field of a struct that the conditions then refer to."""

    def __init__(self, splits: Iterable[Split], regressors: Iterable[Column] = ()) -> None:
        tests = [test for split in splits for test in split.tests]
        columns = dict.fromkeys([*(test.column for test in tests), *regressors])
        self._field = {column: f"x{index}" for index, column in enumerate(columns)}
        self._exact = {t.column for t in tests if t.exact is not None and not t.column.is_temporal}

    def value(self, column: Column) -> pl.Expr:
        return pl.field(self._field[column])

    def evaluate(self, *stages: pl.Expr) -> pl.Expr:
        """The last stage. Each sees the one before as the field `found`."""
        fields = {name: read_lazily(column) for column, name in self._field.items()}
        for column in self._exact:
            raw, name = col(column.name), self._field[column]
            fields[name + "i"] = if_type(
                column.name, cs.integer(), raw.cast(pl.Int128, strict=False)
            )
            fields[name + "d"] = if_type(column.name, cs.decimal(), raw)
        struct = pl.struct([e.alias(name) for name, e in fields.items()] or pl.repeat(0, pl.len()))
        for stage in stages:
            struct = struct.struct.with_fields(found=stage)
        return struct.struct.field("found")

    def goes_left(self, split: Split) -> pl.Expr:
        sides = [self._matches(t) if t.match_left else ~self._matches(t) for t in split.tests]
        return (pl.coalesce(sides) if len(sides) > 1 else sides[0]).fill_null(split.missing_left)

    def _matches(self, test: Test) -> pl.Expr:
        value = self.value(test.column)
        if test.column.has_levels:
            matching = pl.Series(test.column.matching(test.levels), dtype=pl.String)
            return value.is_in(matching.implode())
        if test.column.is_temporal:
            return value <= pl.lit(floor_int128(test.cut), pl.Int128)
        by_float = value <= pl.lit(test.threshold, pl.Float64)
        if test.column not in self._exact or math.isinf(test.threshold):
            return by_float
        name = self._field[test.column]
        return pl.coalesce(
            pl.field(name + "i") <= pl.lit(floor_int128(test.cut), pl.Int128),
            pl.field(name + "d")
            <= pl.lit(min(max(test.cut, _DECIMAL_MAX.copy_negate()), _DECIMAL_MAX)),
            by_float,
        )


def where(model: Model, node: int) -> pl.Expr:
    model.check_node(node)
    path = model.shape.path_to(int(node))
    inputs = _Inputs(model.splits[parent] for parent in path[:-1])
    sides = [
        (inputs.goes_left(model.splits[parent]), child == parent + 1)
        for parent, child in itertools.pairwise(path)
    ]
    conditions = [left if is_left else ~left for left, is_left in sides] or [pl.lit(True)]
    while len(conditions) > 1:  # paired off, since polars recurses over a chain
        conditions = [
            pl.all_horizontal(conditions[i : i + 2]) for i in range(0, len(conditions), 2)
        ]
    return inputs.evaluate(conditions[0]).alias(f"node_{node}")


def expression(model: Model, output: str) -> pl.Expr:
    check_choice("output", output, ("prediction", "leaf", "proba"))
    if (depth := int(model.shape.depth.max())) > MAX_DEPTH:
        raise FrametreeError(
            f"This tree has depth {depth:,}, and the limit for expr() is {MAX_DEPTH}. "
            "Use predict(), which also takes a LazyFrame, or prune the tree."
        )
    inputs = _Inputs(
        model.splits.values(), model.regressors().values() if output == "prediction" else ()
    )
    stages = [_leaf(model, inputs)]
    if output == "proba":
        shares = zip(class_names(model), shares_of(model).probabilities.T, strict=True)
        stages.append(pl.struct(_lookup(model, share).alias(name) for name, share in shares))
    elif output == "prediction":
        stages.append(_prediction(model, inputs))
    result = inputs.evaluate(*stages)
    return (
        result.cast(model.classes.dtype)
        if output == "prediction" and model.header.classes
        else result
    ).alias(output)


def _leaf(model: Model, inputs: _Inputs) -> pl.Expr:
    built: list[pl.Expr] = []
    for node in reversed(range(model.table.height)):
        if node in model.splits:
            left, right = built.pop(), built.pop()
            built.append(pl.when(inputs.goes_left(model.splits[node])).then(left).otherwise(right))
        else:
            built.append(pl.lit(node, pl.Int32))
    return built[0].cast(pl.Int64)


def _lookup(model: Model, by_node: Array | pl.Series | Sequence[float]) -> pl.Expr:
    leaves = np.flatnonzero(model.shape.is_leaf)
    values = pl.Series(by_node).gather(leaves)
    return pl.field("found").replace_strict(pl.Series(leaves), values, return_dtype=values.dtype)


def _prediction(model: Model, inputs: _Inputs) -> pl.Expr:
    equations = model.leaves
    if not isinstance(equations, Equations):
        return _lookup(model, model.table["value"])
    total = _lookup(model, equations.intercept)
    for j, column in model.regressors().items():
        x = as_regressor(column, inputs.value(column))
        low, high = _lookup(model, equations.low[:, j]), _lookup(model, equations.high[:, j])
        held = x.fill_null(float(equations.fill[j])).clip(low, high)
        if equations.extrapolate:
            held = pl.when(x.is_finite()).then(x).otherwise(held)
        total += _lookup(model, equations.slopes[:, j]) * held
    if equations.extrapolate:
        return total
    return total.clip(_lookup(model, equations.output_low), _lookup(model, equations.output_high))
