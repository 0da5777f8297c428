"""The one expression form that a tree renders to. Each export is a printer of it.

A tree is a CASE over the conditions from `goes`. `model/outputs.py` gives each output's formula.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from frametree.features.feature import Feature
from frametree.model.split import Split, Test
from frametree.runtime.compiled import Array


class Constant(NamedTuple):
    """The same value for every row."""

    value: bool | float | None


class Leaf(NamedTuple):
    """The number of the leaf that the row has reached."""


class ByLeaf(NamedTuple):
    """A constant that depends on the leaf that the row has reached."""

    by_node: pl.Series


Coefficient = Constant | ByLeaf
Stage = Literal["terms", "sums", "reasons"]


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
    """The value, clipped at each end that is given."""

    value: "Formula"
    low: Coefficient | None
    high: Coefficient | None


class WeightedSum(NamedTuple):
    """The intercept, plus each term's coefficient times its value."""

    intercept: Coefficient
    terms: tuple[tuple[Coefficient, "Formula"], ...]


class AtLeaf(NamedTuple):
    """A formula that is best written out for each leaf, with that leaf's constants."""

    value: "Formula"


class AlongPath(NamedTuple):
    """A sum that each node changes only a little, and so is best written as those changes."""

    value: WeightedSum


class Named(NamedTuple):
    """A value that is worked out once for a row, however many formulas use it."""

    stage: Stage
    words: tuple[str, ...]  # which tell it from the others of its stage
    value: "Formula"


class Sum(NamedTuple):
    terms: tuple["Formula", ...]


class Product(NamedTuple):
    factors: tuple["Formula", ...]


class Power(NamedTuple):
    value: "Formula"
    exponent: float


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


class ArgMax(NamedTuple):
    """The position, from 1, of the first greatest value, or 0 if none exceeds the floor.

    The values at the positions that are `taken` count as 0, and the floor is not negative.
    """

    values: tuple["Formula", ...]
    floor: float
    taken: tuple["Formula", ...]


class TextAt(NamedTuple):
    """The text at a position from 1, or null at 0."""

    position: "Formula"
    texts: tuple[str, ...]


Formula = (
    Constant | Leaf | ByLeaf | Number | Compare | MemberOf | IfPresent | Coalesce | IfFinite
    | Clamp | WeightedSum | AtLeaf | AlongPath | Named | Sum | Product | Power | Negative | Exp
    | Logistic | Exceeds | EqualsAny | Choice | ArgMax | TextAt
)  # fmt: skip


def coefficient(by_node: Array) -> Coefficient:
    """Return a number for each node, or one for all if they agree. NaN is null."""
    if (by_node == by_node[0]).all():
        return Constant(float(by_node[0]))
    return ByLeaf(pl.Series(np.asarray(by_node, np.float64), nan_to_null=True))


def value_at(constant: Coefficient, node: int) -> Any:
    return constant.value if isinstance(constant, Constant) else constant.by_node[node]


def values_by_node(constant: Coefficient, n_nodes: int) -> Array:
    if isinstance(constant, Constant):
        return np.full(n_nodes, constant.value, np.float64)
    return constant.by_node.to_numpy()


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
