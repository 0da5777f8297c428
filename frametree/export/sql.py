"""A tree as one SQL expression."""

import functools
import sys
from typing import NamedTuple

from frametree.export.dialects import DIALECTS, Dialect
from frametree.features.feature import Feature
from frametree.model import formula as form
from frametree.model.model import Model
from frametree.options.checks import check_choice
from frametree.runtime.errors import FrametreeError

_MOST_NESTING = 8  # SQLite's parser stops at about 18, and conditions and callers need some


def to_sql(model: Model, dialect: str, output: str, label: object) -> str:
    """Return one of a tree's outputs as a SQL expression in this dialect."""
    check_choice("dialect", dialect, tuple(DIALECTS))
    check_choice("output", output, ("prediction", "leaf", "proba"))
    if label is not None and output != "proba":
        raise FrametreeError('label= names the class for output="proba".')
    printer = DIALECTS[dialect]()
    if printer.ignores_case:
        _check_case(model, printer.name)
    if output == "proba":
        model.target_type.class_names()  # which refuses if there are none
        shares = model.leaves.output_formulas(model.shape)
        result = shares[model.target_type.exported_output(label, 'output="proba"')]
    elif output == "leaf":
        result = form.ByLeaf(model.table["node"])
    else:
        result = model.leaves.formula(model.shape)
    sql = _Writer(model, printer, result).tree()
    if output == "proba" or (output == "prediction" and model.target_type.labels.is_empty()):
        sql = printer.as_double(sql)
    if (size := len(sql.encode())) > printer.longest_query:
        raise FrametreeError(
            f"This tree's SQL has {size:,} bytes, and {printer.name} takes a query of "
            f"{printer.longest_query:,}. Make the tree smaller with prune(leaves=)."
        )
    return sql


class _Clause(NamedTuple):
    """A WHEN of a CASE. The last clause has no conditions, and is the ELSE."""

    conditions: list[str]
    result: str


class _Writer:
    """A printer of a tree as nested CASE expressions, with the `result` formula at its leaves.

    Only the shallower child of a split nests, and the other continues the same CASE. So nesting
    grows with the logarithm of the leaves, whatever the depth.
    """

    def __init__(self, model: Model, dialect: Dialect, result: form.Formula) -> None:
        self._model = model
        self._dialect = dialect
        self._result = result
        self._nesting = model.shape.strahler_numbers()
        self._used: dict[str, Feature] = {}

    def tree(self) -> str:
        """Return the whole expression, which is null for a row with text that would be misread."""
        clauses = self._clauses(0, "  ")  # first, since printing finds the columns to guard
        guards = dict.fromkeys(map(self._dialect.unreadable, self._used.values()))
        guard_clauses = [_Clause([guard], "NULL") for guard in guards if guard]
        return _case(guard_clauses + clauses, "")

    def _clauses(self, node: int, indent: str) -> list[_Clause]:
        """Return the clauses of the CASE for the subtree at this node."""
        clauses = []
        while node in self._model.splits:
            left, right = node + 1, int(self._model.shape.right[node])
            inner, rest = sorted((left, right), key=self._nesting.__getitem__)
            goes_in = self._print(form.goes(self._model.splits[node], inner == left), node)
            if self._nesting[inner] < _MOST_NESTING:
                nested = _case(self._clauses(inner, indent + "  "), indent)
                clauses.append(_Clause([goes_in], nested))
            else:  # too deep to nest, so its clauses join this CASE, each with one more condition
                for clause in self._clauses(inner, indent):
                    clauses.append(_Clause([goes_in, *clause.conditions], clause.result))
            node = rest
        return [*clauses, _Clause([], self._print(self._result, node))]

    def _print(self, formula: form.Formula, leaf: int, if_null: object = None) -> str:
        """Return the formula as SQL, with this leaf's constants.

        `if_null` is the constant that will stand for a null result, if there is one.
        """
        dialect = self._dialect
        text = functools.partial(self._print, leaf=leaf)
        match formula:
            case form.Constant(value):
                return dialect.constant(value)
            case form.ByLeaf(by_node):
                return dialect.constant(by_node[leaf])
            case form.Number(feature):
                return dialect.number(self._use(feature))
            case form.Compare(test, at_most):
                self._use(test.column)
                return dialect.comparison(test, "<=" if at_most else ">")
            case form.MemberOf(test, among):
                self._use(test.column)
                lists_missing = None if if_null is None else if_null == among
                return dialect.membership(test, "IN" if among else "NOT IN", lists_missing)
            case form.IfPresent(feature, outcome):
                return dialect.if_present(self._use(feature), dialect.constant(outcome))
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
                raised = f"{dialect.greatest}({text(number)}, {text(low)})"
                return f"{dialect.least}({raised}, {text(high)})"
            case form.WeightedSum(intercept, terms):
                used = (f"{text(slope)} * {text(x)}" for slope, x in terms if slope.by_node[leaf])
                return self._sum([text(intercept), *used])
            case form.Negative(number):
                return f"(-{text(number)})"
            case form.Exp(number):
                return f"EXP({text(number)})"
            case form.Logistic(number):
                return f"(1 / (1 + EXP(-{text(number)})))"
            case form.Exceeds(number, cut):
                return f"{text(number)} > {dialect.double(cut)}"
            case form.EqualsAny(number, numbers):
                return f"{text(number)} IN ({', '.join(map(dialect.double, numbers))})"
            case form.Choice(condition, then, otherwise):
                return f"CASE WHEN {text(condition)} THEN {text(then)} ELSE {text(otherwise)} END"

    def _sum(self, terms: list[str]) -> str:
        """Add the terms in the order of `predict`, or in halves if the engine needs that."""
        if len(terms) <= self._dialect.longest_sum:
            return " + ".join(terms)
        half = len(terms) // 2
        return f"({self._sum(terms[:half])}) + ({self._sum(terms[half:])})"

    def _use(self, feature: Feature) -> Feature:
        """Note that the SQL reads this feature, and return it."""
        self._used[feature.name] = feature
        return feature


def _case(clauses: list[_Clause], indent: str) -> str:
    """Join the clauses into a CASE. A single clause needs none."""
    *whens, otherwise = clauses
    if not whens:
        return otherwise.result
    lines = [f"{indent}  WHEN {' AND '.join(when.conditions)} THEN {when.result}" for when in whens]
    return "\n".join(["CASE", *lines, f"{indent}  ELSE {otherwise.result}", f"{indent}END"])


def _check_case(model: Model, dialect: str) -> None:
    """Refuse a tree that reads a column whose name differs from another's only by ASCII case."""
    names = [*model.header.by_name, model.header.target.name]
    for column in model.inputs():
        for name in names:
            if name != column.source and name.encode().lower() == column.source.encode().lower():
                raise FrametreeError(
                    f"{dialect} takes the columns {column.source!r} and {name!r} for one. "
                    "Rename one and fit again."
                )
