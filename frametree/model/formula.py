"""The one expression form that a tree renders to. Each export is a printer of it.

A tree is a CASE over the conditions from `goes`, and at each leaf `Leaves.formula`.
"""

from typing import NamedTuple

import polars as pl

from frametree.features.feature import Feature
from frametree.model.split import Split, Test


class Constant(NamedTuple):
    """The same value for every row."""

    value: bool | float


class ByLeaf(NamedTuple):
    """A constant that depends on the leaf that the row has reached."""

    by_node: pl.Series


class Number(NamedTuple):
    """The feature cast to a double in the unit of equations. Null where it is missing."""

    feature: Feature


class Compare(NamedTuple):
    """Whether the feature is at most the test's cut, or else above it. Null if missing."""

    test: Test
    at_most: bool


class MemberOf(NamedTuple):
    """Whether the feature is among the test's levels, or else not. Null if missing."""

    test: Test
    among: bool


class IfPresent(NamedTuple):
    """This outcome for every value of the feature. Null where it is missing."""

    feature: Feature
    outcome: bool


class Coalesce(NamedTuple):
    """The first alternative that is not null."""

    alternatives: tuple["Formula", ...]


class IfFinite(NamedTuple):
    """The value if it is a finite number, and else the other."""

    value: "Formula"
    otherwise: "Formula"


class Clamp(NamedTuple):
    """The value, clipped to a range."""

    value: "Formula"
    low: ByLeaf
    high: ByLeaf


class WeightedSum(NamedTuple):
    """The intercept, plus each term's coefficient times its value."""

    intercept: ByLeaf
    terms: tuple[tuple[ByLeaf, "Formula"], ...]


class Negative(NamedTuple):
    value: "Formula"


class Exp(NamedTuple):
    value: "Formula"


class Logistic(NamedTuple):
    """The probability that has this log-odds."""

    value: "Formula"


class Exceeds(NamedTuple):
    """Whether the value is strictly above the cut."""

    value: "Formula"
    cut: float


class EqualsAny(NamedTuple):
    """Whether the value is one of these numbers. It is not, if it is missing."""

    value: "Formula"
    numbers: tuple[float, ...]


class Choice(NamedTuple):
    condition: "Formula"
    then: "Formula"
    otherwise: "Formula"


Formula = (
    Constant | ByLeaf | Number | Compare | MemberOf | IfPresent | Coalesce | IfFinite | Clamp
    | WeightedSum | Negative | Exp | Logistic | Exceeds | EqualsAny | Choice
)  # fmt: skip


def goes(split: Split, left: bool) -> Coalesce:
    """Return the condition that a row takes this side of a split.

    The first test whose feature is present decides.
    """
    tests = (_outcome(test, left == test.match_left) for test in split.tests)
    return Coalesce((*tests, Constant(split.missing_left == left)))


def _outcome(test: Test, matches: bool) -> Formula:
    """Return the condition that a row matches a test, or else that it does not."""
    if test.is_presence or (test.column.has_levels and not test.levels):
        return IfPresent(test.column, matches == test.is_presence)
    return MemberOf(test, matches) if test.column.has_levels else Compare(test, matches)
