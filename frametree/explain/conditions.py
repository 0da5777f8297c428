"""What a path says about each column, merged and in words."""

import functools
import itertools
from dataclasses import dataclass

from frametree.features.feature import Feature
from frametree.features.wording import label_text
from frametree.model.model import Model
from frametree.model.split import Split, Test


@dataclass(frozen=True)
class Condition:
    """The values of one column that get through."""

    column: Feature
    missing: bool
    above: Test | None = None
    at_most: Test | None = None
    only: tuple[str, ...] | None = None  # () lets no present value through
    never: tuple[str, ...] = ()

    def __and__(self, later: "Condition") -> "Condition":
        above = [test for test in (self.above, later.above) if test]
        at_most = [test for test in (self.at_most, later.at_most) if test]
        never = tuple(dict.fromkeys(self.never + later.never))
        only = later.only if self.only is None else self.only
        if only is not None:
            allowed = set(only if later.only is None else later.only) - set(never)
            only, never = tuple(level for level in only if level in allowed), ()
        return Condition(
            self.column,
            self.missing and later.missing,
            max(above, key=lambda test: test.cut, default=None),
            min(at_most, key=lambda test: test.cut, default=None),
            only,
            never,
        )

    @property
    def named(self) -> tuple[str, ...]:
        """The levels that it lets through or else stops, in their order if they have one."""
        levels = self.only or self.never
        if self.column.kind == "ordered":
            return tuple(filter(set(levels).__contains__, self.column.levels))
        return levels

    def text(self) -> str:
        name = self.column.text
        if self.only == ():
            return f"{name} is null" if self.missing else "false"
        parts = [f"{name} > {self.above.cut_text}"] if self.above else []
        parts += [f"{name} <= {self.at_most.cut_text}"] if self.at_most else []
        if levels := self.named:
            labels = ", ".join(label_text(self.column, level) for level in levels)
            if len(levels) == 1:
                parts.append(f"{name} {'=' if self.only else '!='} {labels}")
            else:
                parts.append(f"{name} {'in' if self.only else 'not in'} ({labels})")
        if not parts:
            return "true" if self.missing else f"{name} is not null"
        present = " and ".join(parts)
        return f"({present} or {name} is null)" if self.missing else present


def condition_of(test: Test, left: bool, missing: bool) -> Condition:
    """What sends a row to one side of a test."""
    column, matches = test.column, left == test.match_left
    passing = functools.partial(Condition, column, missing)
    if column.part and column.has_levels:  # no other level can turn up
        return passing(only=tuple(own for own in column.levels if (own in test.levels) == matches))
    if column.has_levels:
        return passing(only=test.levels) if matches else passing(never=test.levels)
    if test.is_presence:
        return passing() if matches else passing(only=())
    return passing(at_most=test) if matches else passing(above=test)


def branch_condition(split: Split, left: bool) -> Condition:
    """For outlines and pictures, which name the missing side only where training saw any."""
    is_shown = split.missing_rows > 0 and len(split.tests) == 1
    return condition_of(split.tests[0], left, is_shown and split.missing_left == left)


def levels_reaching(model: Model, node: int, column: Feature) -> Condition:
    """The column's levels that the splits above a node let through."""
    is_complete = len(column.levels) == column.n_levels
    reaching = Condition(column, True, only=column.levels if is_complete else None)
    for above, below in itertools.pairwise(model.shape.path_to(node)):
        if model.splits[above].tests[0].column.name == column.name:
            reaching &= branch_condition(model.splits[above], below == above + 1)
    return reaching


def shown_condition(model: Model, node: int) -> tuple[Condition, Condition]:
    """The branch to a node, without the levels that cannot have come so far; and those that can."""
    parent = int(model.shape.parent[node])
    own = branch_condition(model.splits[parent], node == parent + 1)
    reaching = levels_reaching(model, parent, own.column)
    if own.column.kind == "ordered":  # any other split lists only the levels that it saw
        own = Condition(own.column, own.missing, only=(reaching & own).only)
    return own, reaching
