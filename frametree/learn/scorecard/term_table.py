"""Terms as tables of values by slot. A hinge, an indicator and a group of levels are all alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frametree.runtime.compiled import Array, helper, inline, kernel_taking, passed_whole, unsigned

CONSTANT = 0  # the first term of every table, and the first column
TERM = np.dtype(
    [
        ("column", "i8"),
        ("first_slot", "i8"),  # of its column, among the slots of all the columns
        ("n_slots", "i8"),
        ("start", "i8"),  # of its values
        ("low", "f8"),  # a hinge's ends. Its values are measured from `low`, in units of `span`
        ("high", "f8"),
        ("span", "f8"),
        ("ridge", "f8"),
        ("hurdle", "f8"),  # the least gain that it may ever be taken for
        # -1 for a hinge from its column's low end, 1 for one to the high end, and 0 for both.
        ("side", "i8"),
        ("sign", "i8"),  # that its coefficient must have, or 0
        ("is_hinge", "?"),
    ],
    align=True,
)


@passed_whole
class TermTable(NamedTuple):
    terms: Array  # of TERM
    values: Array  # of each term in turn, by slot. One more follows, which is only ever given 0

    def take(self, indices: Array) -> "TermTable":
        return TermTable(self.terms[indices], self.values)

    def values_of(self, index: int) -> Array:
        term = self.terms[index]
        return self.values[term["start"] : term["start"] + term["n_slots"]]

    def curve(self, coefficients: Array, n_slots: int) -> Array:
        """Return by slot what the terms add with these coefficients."""
        curve = np.zeros(n_slots + 1)
        _add_terms(self, coefficients, curve)
        return curve


def indicators(values: Array) -> TermTable:
    """Return terms of one column from their values by term and slot. It is not yet placed."""
    n_terms, n_slots = values.shape
    terms = np.zeros(n_terms, TERM)
    terms["n_slots"] = n_slots
    terms["start"] = np.arange(n_terms) * n_slots
    terms["high"] = terms["span"] = 1
    return TermTable(terms, np.append(values, 0.0))


def placed(table: TermTable, column: int, first_slot: int) -> TermTable:
    """Tell one column's terms, in place, where that column lies."""
    table.terms["column"] = column
    table.terms["first_slot"] = first_slot
    return table


def joined(tables: Sequence[TermTable]) -> TermTable:
    terms = np.concatenate([table.terms for table in tables], dtype=TERM)
    sizes = np.array([len(table.values) for table in tables])
    terms["start"] += np.repeat(sizes.cumsum() - sizes, [len(table.terms) for table in tables])
    return TermTable(terms, np.concatenate([table.values for table in tables]))


@inline
def interpolated(values: Array, start: int, place: float) -> float:
    """Return the value at a place, which is a slot plus the share of the way to the next."""
    slot = unsigned(np.int32(place))
    share = np.float64(place) - np.float64(np.int32(place))
    at = unsigned(start) + slot
    return values[at] + share * (values[at + unsigned(1)] - values[at])  # type: ignore[no-any-return]


@helper
def sum_with(table: TermTable, index: int, by_slot: Array) -> float:
    """Return a term's sum over the rows, of whatever `by_slot` has shared out among the slots."""
    term = table.terms[index]
    total = 0.0
    for slot in range(term["n_slots"]):
        value = table.values[unsigned(term["start"] + slot)]
        total += value * by_slot[unsigned(term["first_slot"] + slot)]
    return total


@helper
def add_term(table: TermTable, index: int, coefficient: float, curve: Array) -> None:
    term = table.terms[index]
    for slot in range(term["n_slots"]):
        curve[term["first_slot"] + slot] += coefficient * table.values[term["start"] + slot]


@kernel_taking(lambda table, coefficients, _: 10 * len(coefficients))
def _add_terms(table: TermTable, coefficients: Array, curve: Array) -> None:
    for index in range(len(coefficients)):
        if coefficients[index]:
            add_term(table, index, coefficients[index], curve)
