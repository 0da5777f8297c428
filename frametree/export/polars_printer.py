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
        # Values that are worked out once the leaf is known. A step uses only those before it.
        self._steps: list[dict[str, pl.Expr]] = []
        self._step_of: dict[str, int] = {}
        self._steps_needed = 0  # by the value that is being printed
        self._exact = model.exactly_cut

    def evaluate(self, result: pl.Expr, walk: Sequence[pl.Expr] = ()) -> pl.Expr:
        """Return the whole expression for something that has been printed.

        The stages of `walk` find each row's leaf. Each sees the node that the one before gave as
        `PREVIOUS`, and the first sees the root, 0.
        """
        fields = self._added | {
            values.meta.output_name(): values for values in self._fields.values()
        }
        if len(walk) > _STAGES_IN_A_CHAIN:
            inner = pl.struct([pl.field(name) for name in fields] + [PREVIOUS])
            starts = range(0, len(walk), _STAGES_IN_A_CHAIN)
            chains = (_chain(inner, walk[i : i + _STAGES_IN_A_CHAIN]) for i in starts)
            walk = [chain.struct.field("result") for chain in chains]
        start = pl.lit(0, pl.Int64) if fields else pl.repeat(0, pl.len())
        named = [values.alias(name) for name, values in fields.items()]
        struct = _chain(pl.struct(*named, result=start), walk)
        for step in self._steps:
            struct = struct.struct.with_fields(**step)
        return _chain(struct, [result]).struct.field("result")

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
                return pl.lit(value, pl.Float64 if isinstance(value, float) else None)
            case form.Leaf():
                return PREVIOUS
            case form.ByLeaf(by_node):
                values = by_node.gather(self._leaves)
                return PREVIOUS.replace_strict(self._leaves, values, return_dtype=values.dtype)
            case form.AtLeaf(value) | form.AlongPath(value):
                return self.print(value)
            case form.Named():
                return self._named(formula)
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
                bounds = (None if end is None else self.print(end) for end in (low, high))
                return self.print(number).clip(*bounds)
            case form.WeightedSum(intercept, terms):
                products = (self.print(slope) * self.print(x) for slope, x in terms)
                return sum(products, self.print(intercept))
            case form.Sum(terms):
                return functools.reduce(pl.Expr.add, map(self.print, terms))
            case form.Product(factors):
                return functools.reduce(pl.Expr.mul, map(self.print, factors))
            case form.Power(number, exponent):
                return self.print(number).pow(exponent)
            case form.ArgMax():
                return self._arg_max(formula)
            case form.TextAt(position, texts):
                by_position = dict(enumerate(texts, start=1))
                return self.print(position).replace_strict(by_position, default=None)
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

    def _named(self, named: form.Named) -> pl.Expr:
        """Return the field that holds a value, in the first step after those that it uses."""
        field = repr((named.stage, named.words))
        if field not in self._step_of:
            outer_needs = self._steps_needed
            self._steps_needed = 0
            values = self.print(named.value)
            step = self._step_of[field] = self._steps_needed
            if step == len(self._steps):
                self._steps.append({})
            self._steps[step][field] = values
            self._steps_needed = outer_needs
        self._steps_needed = max(self._steps_needed, self._step_of[field] + 1)
        return pl.field(field)

    def _arg_max(self, formula: form.ArgMax) -> pl.Expr:
        taken = [self.print(position) for position in formula.taken]
        candidates = [pl.lit(formula.floor, pl.Float64)]
        for position, value in enumerate(formula.values, start=1):
            candidate = self.print(value)
            for other in taken:
                candidate = candidate * (other != position)
            candidates.append(candidate)
        return pl.concat_arr(candidates).arr.arg_max()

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
    return struct
