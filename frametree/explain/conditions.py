"""The condition that a path through the tree puts on each column, and its exact text."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

from frametree.features.feature import Feature
from frametree.features.wording import label_text
from frametree.model.model import Model
from frametree.model.split import Split, Test


@dataclass(frozen=True)
class Condition:
    """The values of one column that pass some tests."""

    column: Feature
    missing: bool  # whether a missing value passes
    above: Test | None = None
    at_most: Test | None = None
    only: tuple[str, ...] | None = None  # the levels that pass; () stops every present value
    never: tuple[str, ...] = ()  # the levels that are stopped

    def __and__(self, later: "Condition") -> "Condition":
        """Return the condition for the values that pass both."""
        lower_bounds = [test for test in (self.above, later.above) if test]
        upper_bounds = [test for test in (self.at_most, later.at_most) if test]
        never = tuple(dict.fromkeys(self.never + later.never))
        only = later.only if self.only is None else self.only
        if only is not None:
            allowed = set(only if later.only is None else later.only) - set(never)
            only = tuple(level for level in only if level in allowed)
            never = ()
        return Condition(
            self.column,
            missing=self.missing and later.missing,
            above=max(lower_bounds, key=lambda test: test.cut, default=None),
            at_most=min(upper_bounds, key=lambda test: test.cut, default=None),
            only=only,
            never=never,
        )

    @property
    def stops_every_value(self) -> bool:
        """Whether no value that is present passes, as after an edit above the test."""
        if not (self.above and self.at_most):
            return self.only == ()
        if self.column.whole_span and not self.column.is_temporal:
            return math.floor(self.above.cut) >= math.floor(self.at_most.cut)
        return self.above.cut >= self.at_most.cut

    @property
    def named(self) -> tuple[str, ...]:
        """The levels that pass or else those that are stopped, in their order if they have one."""
        levels = self.only or self.never
        if self.column.kind == "ordered":
            is_named = set(levels)
            return tuple(level for level in self.column.levels if level in is_named)
        return levels

    def text(self) -> str:
        """Return the exact condition, in which a comparison with null is false, as in SQL."""
        name = self.column.text
        if self.only == ():
            return f"{name} is null" if self.missing else "false"
        comparisons = []
        if self.above:
            comparisons.append(f"{name} > {self.above.cut_text}")
        if self.at_most:
            comparisons.append(f"{name} <= {self.at_most.cut_text}")
        if levels := self.named:
            labels = ", ".join(label_text(self.column, level) for level in levels)
            if len(levels) == 1:
                comparisons.append(f"{name} {'=' if self.only else '!='} {labels}")
            else:
                comparisons.append(f"{name} {'in' if self.only else 'not in'} ({labels})")
        if not comparisons:
            return "true" if self.missing else f"{name} is not null"
        present = " and ".join(comparisons)
        return f"({present} or {name} is null)" if self.missing else present


class Branch(NamedTuple):
    """The branch from a split to one of its children, as outlines and pictures show it."""

    condition: Condition
    reaching: Condition  # the levels of that column which can reach the split


def condition_of(test: Test, left: bool, missing: bool) -> Condition:
    """Return the condition that sends a row to one side of a test.

    `missing` says whether the condition lets missing values pass too.
    """
    column = test.column
    matches = left == test.match_left
    passing = functools.partial(Condition, column, missing)
    if column.part and column.has_levels:  # no other level can turn up
        levels = tuple(level for level in column.levels if (level in test.levels) == matches)
        return passing(only=levels)
    if column.has_levels:
        return passing(only=test.levels) if matches else passing(never=test.levels)
    if test.is_presence:
        return passing() if matches else passing(only=())
    return passing(at_most=test) if matches else passing(above=test)


def _shown_condition(split: Split, left: bool) -> Condition:
    """Return one side's condition, which names missing values only if training had some here."""
    names_missing = split.missing_rows > 0 and len(split.tests) == 1
    return condition_of(split.tests[0], left, missing=names_missing and split.missing_left == left)


def levels_reaching(model: Model, node: int, column: Feature) -> Condition:
    """Return the condition that the splits above a node put on a column's levels."""
    has_every_level = len(column.levels) == column.n_levels
    reaching = Condition(column, missing=True, only=column.levels if has_every_level else None)
    for parent, child in itertools.pairwise(model.shape.path_to(node)):
        split = model.splits[parent]
        if split.tests[0].column.name == column.name:
            reaching &= _shown_condition(split, left=child == parent + 1)
    return reaching


def branch_to(model: Model, node: int) -> Branch:
    """Return the branch that leads to a node, without the levels that cannot have come so far."""
    parent = int(model.shape.parent[node])
    condition = _shown_condition(model.splits[parent], left=node == parent + 1)
    column = condition.column
    reaching = levels_reaching(model, parent, column)
    divides_levels = (reaching & condition).only not in ((), reaching.only)
    if not (divides_levels or model.splits[parent].missing_rows):
        reaching = levels_reaching(model, 0, column)  # an edit above took one side's levels away
    if column.kind == "ordered":  # any other split lists only the levels that it saw
        condition = Condition(column, condition.missing, only=(reaching & condition).only)
    return Branch(condition, reaching)
