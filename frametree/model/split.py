"""A split as a value. The formula and the rules are both made from this."""

import math
from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from frametree.features.feature import Feature
from frametree.features.labels import number_of
from frametree.features.wording import time_text
from frametree.model.cuts import WIDE


@dataclass(frozen=True)
class Test:
    """The test `column <= threshold` or `column in levels`. It says nothing of a missing value."""

    column: Feature
    threshold: float
    exact: Decimal | None  # the cut, where a float will not do; for times, in nanoseconds
    levels: tuple[str, ...]
    match_left: bool  # whether a row that matches goes left
    agreement: float  # of a surrogate with its split, which itself has 1

    @property
    def is_presence(self) -> bool:
        """Whether every value that is present matches."""
        return self.threshold == math.inf

    @property
    def cut(self) -> Decimal:
        """The cut that integers, decimals and times are compared with."""
        return exact_cut(self.threshold) if self.exact is None else self.exact

    @property
    def level_values(self) -> list[object]:
        """The levels as another system holds them. Monday and January are 1."""
        column = self.column
        if column.part:
            return [column.levels.index(level) + 1 for level in self.levels]
        if column.label_type == "boolean":
            return [level == "true" for level in self.levels]
        matching = column.matching(self.levels)
        return [number_of(text) if column.label_type == "number" else text for text in matching]

    @property
    def cut_text(self) -> str:
        """The stored cut, in full."""
        if self.column.is_temporal:
            return f"'{time_text(self.column, int(self.cut))}'"
        return repr(self.threshold).removesuffix(".0") if self.exact is None else f"{self.exact:f}"


@dataclass(frozen=True)
class Split:
    """A node's test with its surrogates, and the side for a row that none of them decides."""

    tests: tuple[Test, ...]  # the first whose column is present decides
    missing_left: bool
    missing_rows: int


def exact_cut(threshold: float) -> Decimal:
    """Return the decimal that a threshold stands for, as `float_at_most` defines it."""
    return Decimal.from_float(threshold) if abs(threshold) >= WIDE else Decimal(repr(threshold))


def splits_from(
    table: pl.DataFrame, tests: pl.DataFrame, columns: dict[str, Feature]
) -> dict[int, Split]:
    """Return the split of each inner node, from the node table and its `tests_of`."""
    by_node: dict[int, list[Test]] = {}
    for node, name, threshold, exact, levels, match_left, agreement in tests.iter_rows():
        cut = None if exact is None else Decimal(exact)
        test = Test(columns[name], threshold, cut, tuple(levels or ()), match_left, agreement)
        by_node.setdefault(node, []).append(test)
    missing_left = table["missing_left"].to_list()
    missing_rows = table["missing_rows"].to_list()
    return {
        node: Split(tuple(node_tests), missing_left[node], missing_rows[node])
        for node, node_tests in by_node.items()
    }
