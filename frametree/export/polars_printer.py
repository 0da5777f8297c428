"""Formulas as polars expressions."""

import functools
import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import polars as pl
import polars.selectors as cs

from frametree.features.feature import Feature, col
from frametree.features.reading import as_regressor, if_type, read_lazily, whole_numbers
from frametree.model import formula as form
from frametree.model.formula import Formula
from frametree.model.key_encoder import floor_int128
from frametree.model.model import Model
from frametree.model.split import Test

PREVIOUS = pl.field("result")  # the result of the stage before, which is each row's node
_DECIMAL_MAX = Decimal(10**38 - 1)
# polars plans a chain in time about cubic in its length, so a long one is a chain of chains.
_STAGES_IN_A_CHAIN = 20


class Printer:
    """A printer of formulas as polars expressions.

    Each column is read once, into a field of a struct that the formulas then refer to.
    """

    def __init__(self, model: Model) -> None:
        self._leaves = np.flatnonzero(model.shape.is_leaf)
        self._fields: dict[tuple[Feature, str], pl.Expr] = {}
        self._added: dict[str, pl.Expr] = {}
        self._exact = model.exactly_cut

    def evaluate(self, *stages: pl.Expr) -> pl.Expr:
        """Chain the stages into one expression, which gives the result of the last.

        Each stage sees the result of the one before as `PREVIOUS`, and the first sees the root, 0.
        """
        fields = self._added | {
            values.meta.output_name(): values for values in self._fields.values()
        }
        if len(stages) > _STAGES_IN_A_CHAIN:
            inner = pl.struct([pl.field(name) for name in fields] + [PREVIOUS])
            starts = range(0, len(stages), _STAGES_IN_A_CHAIN)
            stages = tuple(_chain(inner, stages[i : i + _STAGES_IN_A_CHAIN]) for i in starts)
        start = pl.lit(0, pl.Int64) if fields else pl.repeat(0, pl.len())
        named = [values.alias(name) for name, values in fields.items()]
        return _chain(pl.struct(*named, result=start), stages)

    def add_field(self, name: str, values: pl.Expr) -> None:
        """Make these values available to every stage, as `pl.field(name)`."""
        self._added[name] = values

    def has_exact_cuts(self, feature: Feature) -> bool:
        """Tell whether some cut of this number is finer than a float can hold."""
        return feature.name in self._exact and not feature.is_temporal

    def print(self, formula: Formula) -> pl.Expr:
        """Return the formula as an expression, which is valid only in a stage of `evaluate`."""
        match formula:
            case form.Constant(value):
                return pl.lit(value)
            case form.ByLeaf(by_node):
                values = by_node.gather(self._leaves)
                if values.dtype == pl.Float64 and values.n_unique() == 1:
                    return pl.lit(values[0], pl.Float64)
                return PREVIOUS.replace_strict(self._leaves, values, return_dtype=values.dtype)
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
            case form.Coalesce(alternatives):
                return functools.reduce(pl.Expr.fill_null, map(self.print, alternatives))
            case form.IfFinite(number, otherwise):
                x = self.print(number)
                return pl.when(x.is_finite()).then(x).otherwise(self.print(otherwise))
            case form.Clamp(number, low, high):
                return self.print(number).clip(self.print(low), self.print(high))
            case form.WeightedSum(intercept, terms):
                products = (self.print(slope) * self.print(x) for slope, x in terms)
                return sum(products, self.print(intercept))
            case form.Negative(number):
                return -self.print(number)
            case form.Exp(number):
                return self.print(number).exp()
            case form.Logistic(number):
                return 1 / (1 + (-self.print(number)).exp())
            case form.Exceeds(number, cut):
                return self.print(number) > cut
            case form.EqualsAny(number, numbers):
                return self.print(number).is_in(numbers).fill_null(False)
            case form.Choice(condition, then, otherwise):
                return (
                    pl.when(self.print(condition))
                    .then(self.print(then))
                    .otherwise(self.print(otherwise))
                )

    def _field(self, feature: Feature, view: str = "read") -> pl.Expr:
        """Return the field that holds the feature: as it is read, or as an integer or a decimal."""
        if (feature, view) not in self._fields:
            if view == "decimal":
                values = if_type(feature.source, cs.decimal(), col(feature.source))
            elif view == "integer":
                values = whole_numbers(feature)
            else:
                values = read_lazily(feature)
            self._fields[feature, view] = values.alias(f"x{len(self._fields)}")
        return pl.field(self._fields[feature, view].meta.output_name())

    def _at_most(self, test: Test) -> pl.Expr:
        """Compare a feature with the test's cut, exactly if its column has integers or decimals."""
        feature = test.column
        if feature.is_temporal:
            return self._field(feature) <= pl.lit(floor_int128(test.cut), pl.Int128)
        by_float = self._field(feature) <= pl.lit(test.threshold, pl.Float64)
        if not self.has_exact_cuts(feature) or math.isinf(test.threshold):
            return by_float
        decimal = min(max(test.cut, _DECIMAL_MAX.copy_negate()), _DECIMAL_MAX)
        by_integer = self._field(feature, "integer") <= pl.lit(floor_int128(test.cut), pl.Int128)
        return pl.coalesce(by_integer, self._field(feature, "decimal") <= pl.lit(decimal), by_float)


def _chain(struct: pl.Expr, stages: Sequence[pl.Expr]) -> pl.Expr:
    for stage in stages:
        struct = struct.struct.with_fields(result=stage)
    return struct.struct.field("result")
