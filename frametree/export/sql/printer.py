"""A formula as one SQL expression."""

import functools
import sys
import zlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from frametree.export.dialects import Dialect
from frametree.export.sql.cases import INDENT, Clause, Gives, TreeCase, case
from frametree.export.sql.stages import plain_name
from frametree.model import formula as form
from frametree.model.model import Model
from frametree.runtime.compiled import Array


class Printer:
    """A printer of a formula as one expression, in which each named value is written out."""

    def __init__(self, model: Model, dialect: Dialect) -> None:
        self._model = model
        self._dialect = dialect
        self._conditions: dict[tuple[int, bool], str] = {}

    def result(
        self, formula: form.Formula, dtype: pl.DataType, guards: Sequence[str], indent: str
    ) -> str:
        """Return an output, which is null for a row that meets any of the guards."""
        first = [Clause([guard], "NULL") for guard in guards]
        if isinstance(formula, form.ByLeaf | form.Leaf):
            sql = self._by_leaf(formula, indent, first)
        else:
            inner = indent + INDENT if first else indent
            sql = case([*first, Clause([], self._operand(formula, inner, None))], indent)
        return self._dialect.as_double(sql) if dtype == pl.Float64 else sql

    def _print(
        self, formula: form.Formula, indent: str, leaf: int | None = None, if_null: object = None
    ) -> str:
        """Return the formula as SQL, with the constants of `leaf` if one is given.

        `if_null` is the constant that will stand for a null result, if there is one.
        """
        dialect = self._dialect
        text = functools.partial(self._print, indent=indent, leaf=leaf)
        operand = functools.partial(self._operand, indent=indent, leaf=leaf)
        match formula:
            case form.Constant(value):
                return self._constant(value)
            case form.Leaf():
                return self._by_leaf(formula, indent) if leaf is None else str(leaf)
            case form.ByLeaf(by_node):
                if leaf is None:
                    return self._by_leaf(formula, indent)
                return self._constant(by_node[leaf])
            case form.AtLeaf(value):
                return self._by_leaf(value, indent)
            case form.AlongPath(value):
                return self._along_path(value, indent)
            case form.Named():
                return self._named(formula, indent)
            case form.Number(feature):
                return dialect.number(feature)
            case form.Compare(test, at_most):
                return dialect.comparison(test, "<=" if at_most else ">", if_null is False)
            case form.MemberOf(test, among):
                lists_missing = None if if_null is None else if_null == among
                return dialect.membership(test, "IN" if among else "NOT IN", lists_missing)
            case form.IfPresent(feature, outcome):
                return dialect.if_present(feature, dialect.constant(outcome))
            case form.Coalesce((form.IfPresent(feature, outcome), form.Constant(otherwise))) if (
                outcome != otherwise
            ):
                return dialect.is_present(feature) if outcome else dialect.is_missing(feature)
            case form.Coalesce(alternatives):
                *first, before, last = alternatives
                if_null = last.value if isinstance(last, form.Constant) else None
                kept = [text(alternative) for alternative in first]
                kept.append(text(before, if_null=if_null))
                if if_null is not False:  # WHEN takes null for false anyway
                    kept.append(text(last))
                return f"COALESCE({', '.join(kept)})" if len(kept) > 1 else kept[0]
            case form.IfFinite(number, otherwise):
                x = text(number)
                largest = dialect.double(sys.float_info.max)
                return f"CASE WHEN ABS({x}) <= {largest} THEN {x} ELSE {text(otherwise)} END"
            case form.Clamp(number, low, high):
                sql = text(number)
                sql = sql if low is None else f"{dialect.greatest}({sql}, {text(low)})"
                return sql if high is None else f"{dialect.least}({sql}, {text(high)})"
            case form.WeightedSum(intercept, terms):
                used = [(slope, x) for slope, x in terms if form.value_at(slope, leaf or 0)]
                products = [f"{text(slope)} * {operand(x)}" for slope, x in used]
                space = f"\n{indent}{INDENT}" if leaf is None else " "
                return self._sum([text(intercept), *products], space)
            case form.Sum(terms):
                return " + ".join(map(operand, terms))
            case form.Product(factors):
                return " * ".join(map(operand, factors))
            case form.Power(number, exponent):
                return f"POWER({text(number)}, {dialect.double(exponent)})"
            case form.Negative(number):
                return f"(0 - {operand(number)})"  # two minus signs would start a comment
            case form.Exp(number):
                return f"EXP({text(number)})"
            case form.Logistic(number):
                return f"(1 / (1 + EXP(-{operand(number)})))"
            case form.Exceeds(number, cut):
                return f"{text(number)} > {dialect.double(cut)}"
            case form.EqualsAny(number, numbers):
                return f"{text(number)} IN ({', '.join(map(dialect.double, numbers))})"
            case form.Choice(condition, then, otherwise):
                return f"CASE WHEN {text(condition)} THEN {text(then)} ELSE {text(otherwise)} END"
            case form.ArgMax():
                return self._arg_max(formula, indent)
            case form.TextAt(position, texts):
                clauses = [Clause([str(i)], dialect.text(t)) for i, t in enumerate(texts, start=1)]
                return case(clauses, indent, subject=text(position))

    def _constant(self, value: object) -> str:
        return "NULL" if value is None else self._dialect.constant(value)

    def _operand(self, formula: form.Formula, indent: str, leaf: int | None) -> str:
        """Return a formula for a sum or a product, in brackets if it may be a sum itself."""
        sql = self._print(formula, indent, leaf)
        return f"({sql})" if self._may_be_a_sum(formula) else sql

    def _may_be_a_sum(self, formula: form.Formula) -> bool:
        if isinstance(formula, form.Named | form.AtLeaf):
            return self._may_be_a_sum(formula.value)
        return isinstance(formula, form.Sum | form.WeightedSum | form.AlongPath)

    def _named(self, named: form.Named, indent: str) -> str:
        return self._print(named.value, indent)

    def _arg_max(self, formula: form.ArgMax, indent: str) -> str:
        raise AssertionError("only a SELECT gives reasons")

    def _sum(self, terms: list[str], space: str) -> str:
        """Add the terms in order, or in halves if the engine needs that."""
        if len(terms) > self._dialect.longest_sum:
            half = len(terms) // 2
            terms = [f"({self._sum(part, space)})" for part in (terms[:half], terms[half:])]
        first, *others = terms
        signed = (f"- {term[1:]}" if term.startswith("-") else f"+ {term}" for term in others)
        return space.join([first, *signed])

    # What depends on the row's way down the tree

    def _goes(self, node: int, left: bool) -> str:
        if (node, left) not in self._conditions:
            condition = form.goes(self._model.splits[node], left)
            self._conditions[node, left] = self._print(condition, indent="")
        return self._conditions[node, left]

    def _by_leaf(self, formula: form.Formula, indent: str, first: Sequence[Clause] = ()) -> str:
        """Write the formula out at each leaf of the tree's CASE, after any `first` clauses."""
        if isinstance(formula, form.ByLeaf) and formula.by_node.n_unique() == 1:
            return case([*first, Clause([], self._constant(formula.by_node[0]))], indent)
        is_leaf = self._model.shape.is_leaf

        def at_leaf(node: int, since: int | None) -> str:
            return self._print(formula, indent, node) if is_leaf[node] else ""

        tree = TreeCase(self._model, self._goes, at_leaf, is_leaf)
        return tree.sql(self._dialect.most_nesting, indent, first)

    def _along_path(self, total: form.WeightedSum, indent: str) -> str:
        """Write a sum as what each node changes. A branch that changes nothing is left out."""
        change, has_change = self._changes(total, indent)
        is_end = self._model.shape.sum_up(has_change) == has_change
        tree = TreeCase(self._model, self._goes, change, is_end)
        return tree.sql(self._dialect.most_nesting, indent)

    def _changes(self, total: form.WeightedSum, indent: str) -> tuple[Gives, Array]:
        """Return a writer of what a node adds to an ancestor's sum, and which nodes add any."""
        parent = self._model.shape.parent
        coefficients = [total.intercept, *(slope for slope, _ in total.terms)]
        by_node = np.column_stack([form.values_by_node(c, len(parent)) for c in coefficients])
        factors = ["", *(f" * {self._operand(x, indent, None)}" for _, x in total.terms)]

        def change(node: int, since: int | None) -> str:
            steps = by_node[node] if since is None else by_node[node] - by_node[since]
            terms = [self._dialect.double(steps[j]) + factors[j] for j in np.flatnonzero(steps)]
            return self._sum(terms, " ") if terms else ""

        return change, np.append(False, (by_node[1:] != by_node[parent[1:]]).any(axis=1))


class AliasingPrinter(Printer):
    """A printer that writes each term of a scorecard out once, and then uses its alias.

    An alias holds throughout the user's query. So it ends in a hash, and means one thing only.
    """

    def __init__(self, model: Model, dialect: Dialect) -> None:
        super().__init__(model, dialect)
        self._terms: dict[str, str] = {}

    def result(
        self, formula: form.Formula, dtype: pl.DataType, guards: Sequence[str], indent: str
    ) -> str:
        sql = super().result(formula, dtype, guards, indent)
        for alias, term in self._terms.items():
            sql = sql.replace(alias, f"({term} AS {alias})", 1)
        return sql

    def _named(self, named: form.Named, indent: str) -> str:
        sql = super()._named(named, indent)
        if named.stage != "terms":
            return sql
        alias = f"__{plain_name(named.words)}_{zlib.crc32(sql.encode()):08x}"
        self._terms[alias] = sql
        return alias
