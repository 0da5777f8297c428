"""Formulas as the outputs and helper columns of a SELECT."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from frametree.export.dialects import Dialect
from frametree.export.sql.cases import INDENT, Clause, case
from frametree.export.sql.printer import Printer
from frametree.export.sql.stages import Stages
from frametree.model import formula as form
from frametree.model.model import Model

_MOST_ARGUMENTS = 100  # of a function. SQLite takes 127


class StagedPrinter(Printer):
    """A printer for a SELECT, in which each named value is a helper column.

    So is the leaf. With `shares_leaf`, outputs look their constants up by it, and so the tree is
    written only once.
    """

    def __init__(self, model: Model, dialect: Dialect, stages: Stages, shares_leaf: bool) -> None:
        super().__init__(model, dialect)
        self._stages = stages
        self._names: dict[tuple[str, ...], str] = {}
        self._shares_leaf = shares_leaf and model.n_leaves > 1
        tree = super()._by_leaf(form.Leaf(), INDENT)
        self._leaf = stages.add("terms", ["leaf"], tree, dialect.integer_type)

    def _named(self, named: form.Named, indent: str) -> str:
        if isinstance(named.value, form.Named):
            return self._named(named.value, indent)
        key = named.stage, *named.words
        if key not in self._names:
            is_position = isinstance(named.value, form.ArgMax)
            sql_type = self._dialect.integer_type if is_position else self._dialect.double_type
            if named.stage == "reasons" and isinstance(named.value, form.AlongPath):
                sql = self._by_ranges(named.value.value)
            else:
                sql = self._print(named.value, INDENT)
            self._names[key] = self._stages.add(named.stage, named.words, sql, sql_type)
        return self._names[key]

    def _may_be_a_sum(self, formula: form.Formula) -> bool:
        return not isinstance(formula, form.Named) and super()._may_be_a_sum(formula)

    def _by_leaf(self, formula: form.Formula, indent: str, first: Sequence[Clause] = ()) -> str:
        is_uniform = isinstance(formula, form.ByLeaf) and formula.by_node.n_unique() == 1
        if is_uniform or not self._shares_leaf:
            return super()._by_leaf(formula, indent, first)
        if isinstance(formula, form.Leaf):
            return case([*first, Clause([], self._leaf)], indent)
        inner = indent + INDENT if first else indent
        leaves = np.flatnonzero(self._model.shape.is_leaf).tolist()
        clauses = [Clause([str(leaf)], self._print(formula, inner, leaf)) for leaf in leaves]
        return case([*first, Clause([], case(clauses, inner, subject=self._leaf))], indent)

    def _by_ranges(self, total: form.WeightedSum) -> str:
        """Write a sum that few nodes change, without the way to them. A subtree is a run of leaves.

        Nodes that have as many changes above them share no leaf, and so share a CASE.
        """
        shape = self._model.shape
        change, has_change = self._changes(total, INDENT)
        changes_above = shape.sum_down(has_change)
        clauses: dict[float, list[Clause]] = defaultdict(list)
        for node in np.flatnonzero(has_change).tolist():
            last = shape.subtree_end(node) - 1
            leaves = f"= {node}" if last == node else f"BETWEEN {node} AND {last}"
            step = change(node, shape.parent[node])
            clauses[changes_above[node]].append(Clause([f"{self._leaf} {leaves}"], step))
        cases = [case([*group, Clause([], "0")], INDENT) for group in clauses.values()]
        return self._sum([change(0, None) or "0", *cases], " ")

    def _arg_max(self, formula: form.ArgMax, indent: str) -> str:
        """Find the greatest value in a helper of its own, and then the first that reaches it."""
        dialect = self._dialect
        taken = [self._print(position, indent) for position in formula.taken]
        values = [self._print(value, indent) for value in formula.values]
        free = [[f"{other} <> {i + 1}" for other in taken] for i in range(len(values))]
        left = [
            f"CASE WHEN {' AND '.join(is_free)} THEN {value} ELSE 0 END" if taken else value
            for value, is_free in zip(values, free, strict=True)
        ]
        floor = dialect.double(formula.floor)
        greatest = floor
        space = f",\n{indent}{INDENT}"
        for start in range(0, len(left), _MOST_ARGUMENTS):
            arguments = [greatest, *left[start : start + _MOST_ARGUMENTS]]
            greatest = f"{dialect.greatest}({space.join(arguments)})"
        words = ["greatest", str(len(taken) + 1)]
        greatest = self._stages.add("reasons", words, greatest, dialect.double_type)
        clauses = [Clause([f"{greatest} <= {floor}"], "0")]
        for i, (value, is_free) in enumerate(zip(values, free, strict=True), start=1):
            clauses.append(Clause([f"{value} = {greatest}", *is_free], str(i)))
        return case(clauses, indent)
