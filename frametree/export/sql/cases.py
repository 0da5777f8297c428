"""Lay a tree out as CASE expressions, which nest as its outline does wherever they may."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from frametree.model.model import Model
from frametree.runtime.compiled import Array

INDENT = "  "
# Words what a node adds to an ancestor, or "" if nothing. Above the root, the ancestor is None.
Gives = Callable[[int, int | None], str]


class Clause(NamedTuple):
    """A WHEN of a CASE, or with no conditions its ELSE."""

    conditions: Sequence[str]
    result: str


def case(clauses: Sequence[Clause], indent: str, subject: str = "") -> str:
    """Join the clauses into a CASE, with a line for each. An ELSE alone needs none."""
    if not clauses[0].conditions:
        return clauses[0].result
    lines = [f"CASE {subject}".rstrip()]
    for conditions, result in clauses:
        start = f"WHEN {' AND '.join(conditions)} THEN" if conditions else "ELSE"
        lines.append(f"{indent}{INDENT}{start} {result}")
    return "\n".join([*lines, f"{indent}END"])


class TreeCase:
    """The CASE that follows a row down the tree, and sums what the nodes on its way give.

    `goes(node, left)` is a branch's condition. The walk stops at the nodes in `is_end`.

    A parser allows only so much nesting. Where that runs short, the shallower child of a split
    nests, and the other continues the same CASE. That needs only the logarithm of the leaves.
    """

    def __init__(
        self, model: Model, goes: Callable[[int, bool], str], gives: Gives, is_end: Array
    ) -> None:
        self._splits = model.splits
        self._right = model.shape.right.tolist()
        self._least_nesting = model.shape.strahler_numbers()
        self._goes = goes
        self._gives = gives
        self._is_end = is_end

    def sql(self, most_nesting: int, indent: str, first: Sequence[Clause] = ()) -> str:
        """Return the whole expression. Clauses in `first` come before the tree's own."""
        if first:
            return case([*first, *self._clauses(0, None, most_nesting - 1, indent)], indent)
        return self._subtree(0, None, most_nesting, indent)

    def _subtree(self, node: int, since: int | None, levels: int, indent: str) -> str:
        """Return what a node gives, plus a CASE of at most so many levels for those below it."""
        given = self._gives(node, since)
        if self._is_end[node]:
            return given or "0"
        below = case(self._clauses(node, node, levels - 1, indent), indent)
        return f"{given} + {below}" if given else below

    def _clauses(self, node: int, since: int | None, room: int, indent: str) -> list[Clause]:
        """Return the clauses for the subtree at a node, whose results may nest `room` levels."""
        clauses = []
        deeper = indent + INDENT
        while not self._ends_the_case(node, since, room):
            inner, rest = self._children(node, room)
            goes_in = self._goes(node, inner == node + 1)
            if self._least_nesting[inner] <= room:
                clauses.append(Clause([goes_in], self._subtree(inner, since, room, deeper)))
            else:  # too deep to nest, so its clauses join this CASE, each with one more condition
                for clause in self._clauses(inner, since, room, indent):
                    clauses.append(Clause([goes_in, *clause.conditions], clause.result))
            node = rest
        return [*clauses, Clause([], self._subtree(node, since, room, deeper))]

    def _ends_the_case(self, node: int, since: int | None, room: int) -> bool:
        """Tell whether a node is the ELSE. One that adds something nests, to say that only once."""
        if self._is_end[node]:
            return True
        return self._least_nesting[node] <= room and bool(self._gives(node, since))

    def _children(self, node: int, room: int) -> tuple[int, int]:
        """Return the child that gets a WHEN, and the other.

        A WHEN takes null for false, so the side that missing values do not take is the simpler.
        """
        left, right = node + 1, self._right[node]
        simpler, other = (right, left) if self._splits[node].missing_left else (left, right)
        if self._least_nesting[simpler] <= max(room, self._least_nesting[other]):
            return simpler, other
        return other, simpler
