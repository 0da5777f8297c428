"""A scorecard's terms in words, each for a step of its column that is easy to reckon with."""

import math
from typing import NamedTuple

from frametree.features.feature import NANOSECONDS, Feature
from frametree.features.terms import unit_text
from frametree.model.leaves.equations import ShownTerm
from frametree.runtime.wording import number_text, shorten, width_of

_LEAST_NAME_EMS = 8
_SECONDS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def amount_text(amount: float, signed: bool = True) -> str:
    """Word an amount to three significant digits."""
    rounded = float(f"{amount:.2e}")
    text = f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e15 else number_text(rounded, 3)
    return f"+{text}" if signed and rounded >= 0 else text


class TermWords(NamedTuple):
    """A term in its three parts."""

    column: str
    amount: str
    condition: str  # such as "per 10 from 20 to 60", or "is monthly"

    @property
    def is_flag(self) -> bool:
        return self.condition.startswith("is ")

    def phrase(self, with_name: bool = True) -> str:
        """Word the term, as in "+2 if plan is monthly" or "age +0.5 per 10 from 20 to 60"."""
        if not self.is_flag:
            return f"{self.column} " * with_name + f"{self.amount} {self.condition}"
        if with_name:
            return f"{self.amount} if {self.column} {self.condition}"
        return f"{self.amount} if {self.condition.removeprefix('is ')}"

    def shortened(self, ems: float) -> "TermWords":
        """Cut the name, and a flag's levels, so that the phrase is about so wide."""
        condition = shorten(self.condition, ems / 2) if self.is_flag else self.condition
        room = ems - width_of(f"{self.amount} if  {condition}")
        return TermWords(shorten(self.column, max(room, _LEAST_NAME_EMS)), self.amount, condition)


def term_words(term: ShownTerm) -> TermWords:
    assert term.column is not None
    name = term.column.name
    if not term.span:
        return TermWords(name, amount_text(term.coefficient - term.at_median), term.term)
    unit, unit_size = _unit_for(term.column, term.span)
    # A slope is given for a power of ten that fits at least twice between any two knots.
    step = 10.0 ** math.floor(math.log10(term.span / unit_size / 2))
    if term.column.whole_span or term.column.is_temporal:
        step = max(step, 1)
    if step == 1:
        per = unit
    elif unit == "unit":
        per = f"{step:,.12g}"
    else:
        per = f"{step:,.12g} {unit}s"
    return TermWords(
        name, amount_text(term.coefficient * step * unit_size), f"per {per} {term.term}"
    )


def _unit_for(column: Feature, span: float) -> tuple[str, float]:
    """Return the name and size of a slope's unit: for a time, the largest that fits in the span."""
    if not column.is_temporal:
        return unit_text(column), 1.0
    second = NANOSECONDS["s"] / NANOSECONDS[column.unit]
    for unit, seconds in _SECONDS.items():
        if seconds * second <= span:
            return unit, seconds * second
    return "second", second
