"""A tree as a native polars expression."""

import functools
import itertools
import math
from decimal import Decimal

import numpy as np
import polars as pl
import polars.selectors as cs

from frametree.errors import FrametreeError
from frametree.features.feature import Feature, col
from frametree.features.reading import as_regressor, if_type, read_lazily
from frametree.model import formula as form
from frametree.model.formula import Formula
from frametree.model.key_encoder import floor_int128
from frametree.model.model import Model
from frametree.model.split import Test
from frametree.option_checks import check_choice

MAX_DEPTH = 500
_DECIMAL_MAX = Decimal(10**38 - 1)


class _Printer:
    """Each column is read once, into a field of a struct that the formulas then refer to."""

    def __init__(self, model: Model) -> None:
        self._leaves = np.flatnonzero(model.shape.is_leaf)
        self._fields: dict[tuple[Feature, str], pl.Expr] = {}
        self._exact = set(model.tests.drop_nulls("exact_threshold")["feature"])

    def evaluate(self, *stages: pl.Expr) -> pl.Expr:
        """The last stage. Each sees the one before as the field `found`."""
        struct = pl.struct(list(self._fields.values()) or pl.repeat(0, pl.len()))
        for stage in stages:
            struct = struct.struct.with_fields(found=stage)
        return struct.struct.field("found")

    def print(self, formula: Formula) -> pl.Expr:
        match formula:
            case form.Constant(value):
                return pl.lit(value)
            case form.ByLeaf(by_node):
                found, values = pl.field("found"), by_node.gather(self._leaves)
                return found.replace_strict(self._leaves, values, return_dtype=values.dtype)
            case form.Number(feature):
                return as_regressor(feature, self._field(feature))
            case form.Compare(test, at_most):
                return self._at_most(test) if at_most else ~self._at_most(test)
            case form.MemberOf(test, among):
                levels = pl.Series(test.column.matching(test.levels), dtype=pl.String)
                is_among = self._field(test.column).is_in(levels.implode())
                return is_among if among else ~is_among
            case form.IfPresent(feature, outcome):
                return pl.when(self._field(feature).is_not_null()).then(outcome)
            case form.Coalesce(parts):
                return functools.reduce(pl.Expr.fill_null, map(self.print, parts))
            case form.IfFinite(number, otherwise):
                x = self.print(number)
                return pl.when(x.is_finite()).then(x).otherwise(self.print(otherwise))
            case form.Clamp(number, low, high):
                return self.print(number).clip(self.print(low), self.print(high))
            case form.WeightedSum(intercept, terms):
                products = (self.print(slope) * self.print(x) for slope, x in terms)
                return sum(products, self.print(intercept))

    def _field(self, feature: Feature, way: str = "read") -> pl.Expr:
        if (feature, way) not in self._fields:
            raw = col(feature.source)
            values = {
                "read": read_lazily(feature),
                "integer": if_type(feature.source, cs.integer(), raw.cast(pl.Int128, strict=False)),
                "decimal": if_type(feature.source, cs.decimal(), raw),
            }
            self._fields[feature, way] = values[way].alias(f"x{len(self._fields)}")
        return pl.field(self._fields[feature, way].meta.output_name())

    def _at_most(self, test: Test) -> pl.Expr:
        feature = test.column
        if feature.is_temporal:
            return self._field(feature) <= pl.lit(floor_int128(test.cut), pl.Int128)
        by_float = self._field(feature) <= pl.lit(test.threshold, pl.Float64)
        if feature.name not in self._exact or math.isinf(test.threshold):
            return by_float
        decimal = min(max(test.cut, _DECIMAL_MAX.copy_negate()), _DECIMAL_MAX)
        by_integer = self._field(feature, "integer") <= pl.lit(floor_int128(test.cut), pl.Int128)
        return pl.coalesce(by_integer, self._field(feature, "decimal") <= pl.lit(decimal), by_float)


def where(model: Model, node: int) -> pl.Expr:
    model.check_node(node)
    path = model.shape.path_to(int(node))
    printer = _Printer(model)
    conditions = [
        printer.print(form.goes(model.splits[parent], left=child == parent + 1))
        for parent, child in itertools.pairwise(path)
    ] or [pl.lit(True)]
    while len(conditions) > 1:  # paired off, since polars recurses over a chain
        conditions = [
            pl.all_horizontal(conditions[i : i + 2]) for i in range(0, len(conditions), 2)
        ]
    return printer.evaluate(conditions[0]).alias(f"node_{node}")


def expression(model: Model, output: str) -> pl.Expr:
    check_choice("output", output, ("prediction", "leaf", "proba"))
    if (depth := int(model.shape.depth.max())) > MAX_DEPTH:
        raise FrametreeError(
            f"This tree has depth {depth:,}, and the limit for expr() is {MAX_DEPTH}. "
            "Use predict(), which also takes a LazyFrame, or prune the tree."
        )
    printer = _Printer(model)
    stages = [_leaf(model, printer)]
    if output == "proba":
        shares = model.leaves.probabilities_by_name().items()
        fields = (printer.print(form.ByLeaf(pl.Series(own))).alias(name) for name, own in shares)
        stages.append(pl.struct(fields))
    elif output == "prediction":
        stages.append(printer.print(model.leaves.formula(model.shape)))
    return printer.evaluate(*stages).alias(output)


def _leaf(model: Model, printer: _Printer) -> pl.Expr:
    built: list[pl.Expr] = []
    for node in reversed(range(model.table.height)):
        if node in model.splits:
            goes_left = printer.print(form.goes(model.splits[node], left=True))
            built.append(pl.when(goes_left).then(built.pop()).otherwise(built.pop()))
        else:
            built.append(pl.lit(node, pl.Int32))
    return built[0].cast(pl.Int64)
