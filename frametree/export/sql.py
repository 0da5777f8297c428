"""A tree as one SQL expression."""

import functools
import sys

import polars as pl

from frametree.errors import FrametreeError, listing
from frametree.export.dialects import DIALECTS, Dialect
from frametree.model import formula as form
from frametree.model.model import Model
from frametree.option_checks import check_choice

_MOST_NESTING = 8  # SQLite's parser stops at about 18, and conditions and callers need some


def to_sql(model: Model, dialect: str, output: str, label: object) -> str:
    check_choice("dialect", dialect, tuple(DIALECTS))
    check_choice("output", output, ("prediction", "leaf", "proba"))
    if label is not None and output != "proba":
        raise FrametreeError('label= names the class for output="proba".')
    printer = DIALECTS[dialect]()
    if printer.ignores_case:
        _check_case(model, printer.name)
    if output == "proba":
        return printer.as_double(_Writer(model, printer, _probability(model, label)).subtree(0, ""))
    is_leaf = output == "leaf"
    result = form.ByLeaf(model.table["node"]) if is_leaf else model.leaves.formula(model.shape)
    sql = _Writer(model, printer, result).subtree(0, "")
    return sql if is_leaf or model.header.classes else printer.as_double(sql)


def _probability(model: Model, label: object) -> form.Formula:
    shares = list(model.leaves.probabilities_by_name().values())
    # The rarer class may change with a retrain, which must not flip a score in the warehouse.
    if label is None and model.classes.to_list() != [0, 1]:
        raise FrametreeError(
            f'output="proba" needs label=, one of {listing(model.classes.to_list())}.'
        )
    shown = model.leaves.shown_classes(1 if label is None else label)
    assert shown is not None
    return form.ByLeaf(pl.Series(shares[shown[0]]))


class _Writer:
    """Only the shallower child of a split nests; the other continues the same CASE.

    So nesting grows with the logarithm of the leaves, whatever the depth.
    """

    def __init__(self, model: Model, dialect: Dialect, result: form.Formula) -> None:
        self._model, self._dialect, self._result = model, dialect, result
        self._nesting = model.shape.nesting()

    def subtree(self, node: int, indent: str) -> str:
        if node not in self._model.splits:
            return self._print(self._result, node)
        *clauses, (_, last) = self._clauses(node, indent + "  ")
        lines = [f"{indent}  WHEN {' AND '.join(when)} THEN {then}" for when, then in clauses]
        return "\n".join(["CASE", *lines, f"{indent}  ELSE {last}", f"{indent}END"])

    def _clauses(self, node: int, indent: str) -> list[tuple[list[str], str]]:
        clauses = []
        while node in self._model.splits:
            left, right = node + 1, int(self._model.shape.right[node])
            inner, rest = (
                (left, right) if self._nesting[left] <= self._nesting[right] else (right, left)
            )
            guard = self._print(form.goes(self._model.splits[node], inner == left), node)
            if self._nesting[inner] < _MOST_NESTING:
                clauses.append(([guard], self.subtree(inner, indent)))
            else:
                clauses += [([guard, *when], then) for when, then in self._clauses(inner, indent)]
            node = rest
        return [*clauses, ([], self._print(self._result, node))]

    def _print(self, formula: form.Formula, leaf: int) -> str:
        dialect, text = self._dialect, functools.partial(self._print, leaf=leaf)
        match formula:
            case form.Constant(value):
                return dialect.constant(value)
            case form.ByLeaf(by_node):
                return dialect.constant(by_node[leaf])
            case form.Number(feature):
                return dialect.number(feature)
            case form.Compare(test, at_most):
                return dialect.comparison(test, "<=" if at_most else ">")
            case form.MemberOf(test, among):
                return dialect.membership(test, "IN" if among else "NOT IN")
            case form.IfPresent(feature, outcome):
                return dialect.if_present(feature, dialect.constant(outcome))
            case form.Coalesce(parts):
                # To WHEN, a null is as good as false.
                *first, last = parts
                kept = first if isinstance(last, form.Constant) and last.value is False else parts
                return f"COALESCE({', '.join(map(text, kept))})" if kept[1:] else text(kept[0])
            case form.IfFinite(number, otherwise):
                x, largest = text(number), dialect.double(sys.float_info.max)
                return f"CASE WHEN ABS({x}) <= {largest} THEN {x} ELSE {text(otherwise)} END"
            case form.Clamp(number, low, high):
                raised = f"{dialect.greatest}({text(number)}, {text(low)})"
                return f"{dialect.least}({raised}, {text(high)})"
            case form.WeightedSum(intercept, terms):
                used = (f"{text(slope)} * {text(x)}" for slope, x in terms if slope.by_node[leaf])
                return " + ".join([text(intercept), *used])


def _check_case(model: Model, dialect: str) -> None:
    names = [*model.header.by_name, model.header.target.name]
    for column in model.inputs():
        for name in names:
            if name != column.source and name.encode().lower() == column.source.encode().lower():
                raise FrametreeError(
                    f"{dialect} takes the columns {column.source!r} and {name!r} for one. "
                    "Rename one and fit again."
                )
