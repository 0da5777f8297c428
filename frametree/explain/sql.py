"""A tree as one SQL expression."""

import numpy as np

from frametree.compiled import Array
from frametree.errors import FrametreeError
from frametree.explain.sql_dialects import DIALECTS, LARGEST, Postgres
from frametree.model.leaves import Equations
from frametree.model.model import Model
from frametree.options import check_choice

_MOST_NESTING = 8  # SQLite's parser stops at about 18, and conditions and callers need some


def to_sql(model: Model, dialect: str, output: str) -> str:
    check_choice("dialect", dialect, tuple(DIALECTS))
    check_choice("output", output, ("prediction", "leaf"))
    writer = _Writer(model, DIALECTS[dialect](), output)
    sql = writer.subtree(0, "")
    # PostgreSQL would take the literals for decimals.
    is_double = output == "prediction" and model.header.task == "regression"
    return (
        f"CAST({sql} AS DOUBLE PRECISION)" if is_double and dialect.startswith("postgres") else sql
    )


class _Writer:
    """Only the shallower child of a split nests; the other continues the same CASE.

    So nesting grows with the logarithm of the leaves, whatever the depth.
    """

    def __init__(self, model: Model, dialect: Postgres, output: str) -> None:
        self._model, self._dialect = model, dialect
        self._values = model.table["node" if output == "leaf" else "value"].to_list()
        self._equations = model.leaves if output == "prediction" else None
        self._nesting = _nesting(model.shape.right)
        self._regressors = {j: dialect.number(column) for j, column in model.regressors().items()}
        if dialect.ignores_case:
            _check_case(model, dialect.name)

    def subtree(self, node: int, indent: str) -> str:
        if node not in self._model.splits:
            return self._leaf(node)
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
            guard = self._goes(node, inner == left)
            if self._nesting[inner] < _MOST_NESTING:
                clauses.append(([guard], self.subtree(inner, indent)))
            else:
                clauses += [([guard, *when], then) for when, then in self._clauses(inner, indent)]
            node = rest
        return [*clauses, ([], self._leaf(node))]

    def _goes(self, node: int, left: bool) -> str:
        split = self._model.splits[node]
        parts = [self._dialect.condition(test, left == test.match_left) for test in split.tests]
        parts += [self._dialect.constant(True)] * (split.missing_left == left)
        return f"COALESCE({', '.join(parts)})" if len(parts) > 1 else parts[0]

    def _leaf(self, node: int) -> str:
        equations, double = self._equations, self._dialect.double
        if not isinstance(equations, Equations):
            return self._dialect.constant(self._values[node])
        terms = [double(equations.intercept[node])]
        for j, value in self._regressors.items():
            if slope := equations.slopes[node, j]:
                filled = f"COALESCE({value}, {double(equations.fill[j])})"
                held = self._clip(filled, equations.low[node, j], equations.high[node, j])
                if equations.extrapolate:
                    held = (
                        f"CASE WHEN ABS({value}) <= {double(LARGEST)} THEN {value} ELSE {held} END"
                    )
                terms.append(f"{double(slope)} * {held}")
        total = " + ".join(terms)
        if equations.extrapolate:
            return total
        return self._clip(total, equations.output_low[node], equations.output_high[node])

    def _clip(self, value: str, low: float, high: float) -> str:
        dialect = self._dialect
        raised = f"{dialect.greatest}({value}, {dialect.double(low)})"
        return f"{dialect.least}({raised}, {dialect.double(high)})"


def _nesting(right: Array) -> list[int]:
    """Each subtree's Strahler number, with 0 for a leaf."""
    nesting = [0] * len(right)
    for node in np.flatnonzero(right >= 0)[::-1]:
        a, b = nesting[node + 1], nesting[right[node]]
        nesting[node] = max(a, b) + (a == b)
    return nesting


def _check_case(model: Model, dialect: str) -> None:
    names = [*model.header.by_name, model.header.target.name]
    for column in model.inputs():
        for name in names:
            if name != column.name and name.encode().lower() == column.name.encode().lower():
                raise FrametreeError(
                    f"{dialect} takes the columns {column.name!r} and {name!r} for one. "
                    "Rename one and fit again."
                )
