"""What a grower asks of a criterion.

A criterion is a named tuple of work arrays, one for each thread, whose compiled methods
score cuts. The growers call only the methods below.
"""

import math
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from frametree.encode.block import Block
from frametree.model.shape import Shape
from frametree.model.summaries import NoSummary, Summary
from frametree.runtime.compiled import Array, compiled_methods, helper, inline, passed_whole, signed
from frametree.runtime.tolerances import GAIN_TIE, WIDEST_GAIN_TIE

# An entry of a sorted column is a row's position, plus TIED if its key equals the one before.
TIED = 1 << 31
POSITION = TIED - 1
EVERY_COLUMN = 1 << 62


@passed_whole
class Rows(NamedTuple):
    """The training rows. A node owns a range of positions, and `at` gives each one's row."""

    at: Array
    target: Array
    weight: Array
    weighted: bool
    priors: Array
    regressors: Array


class Node(NamedTuple):
    """A node's range of positions, and the figures that `Criterion.prepare` computed for it."""

    start: int
    stop: int
    weight: float
    value: float
    error: float
    tolerance: float  # gains closer than this are equal
    # Sums are in fixed point: the search adds whole numbers of these quanta. A row's amount is its
    # weight times its target less `centre`, or for classes its weight. See docs/algorithms.md.
    centre: float
    weight_quantum: float
    amount_quantum: float
    square_quantum: float
    n_sums: int  # of amounts: one, or one for each class in the node


@inline
def node_without_quanta(
    start: int, stop: int, weight: float, value: float, error: float, tie: float
) -> Node:
    """Return a node for a search that keeps no fixed-point sums."""
    return Node(
        start=start, stop=stop, weight=weight, value=value, error=error, tolerance=tie,
        centre=0.0, weight_quantum=1.0, amount_quantum=1.0, square_quantum=1.0, n_sums=1,
    )  # fmt: skip


class Goal(NamedTuple):
    """What a cut must do to be chosen."""

    floor: float  # gain more than this
    margin: float  # and more than an earlier cut by this
    forced: bool  # the user named this split, so it is made whatever it gains
    final: bool  # the column has won, and its cut is being settled
    direction: int  # 1 or -1 if the column is monotone, and else 0
    lowest_value: float  # that either side may predict
    min_weight: float  # of either side


class Sides(NamedTuple):
    """The gain of a split, and the figures of its sides that the limits apply to."""

    gain: float
    left: float  # the values of the two sides
    right: float
    lighter: float  # the lesser of their weights


class Cut(NamedTuple):
    gain: float  # -inf if there is none
    rows: int  # on the left


@inline
def allows(goal: Goal, sides: Sides) -> bool:
    """Tell whether a split meets the goal's monotone direction, lowest value and least weight."""
    in_order = goal.direction * (sides.right - sides.left) >= 0
    in_range = sides.left >= goal.lowest_value and sides.right >= goal.lowest_value
    return in_order and in_range and sides.lighter >= goal.min_weight


@helper
def quantum_for(total: float) -> float:
    """Return the quantum for sums up to `total`: a power of two, about 2⁻⁶¹ of it.

    Whole numbers of quanta add exactly, so the order of adding cannot break a tie.
    """
    return math.ldexp(1.0, max(math.frexp(total)[1] - 61, -1000))


@inline
def in_quanta(amount: float, per_quantum: float) -> int:
    """Round an amount to whole quanta. A positive amount never rounds to zero."""
    quanta = signed(np.rint(amount * per_quantum))
    return int(quanta + ((quanta == 0) & (amount > 0)))


@helper
def tolerance(error: float, target_rounding: float) -> float:
    """Return the difference below which two gains tie, in a node with this error.

    `target_rounding` is how far rounding in the targets themselves can move a gain.
    """
    return GAIN_TIE * error + min(target_rounding, WIDEST_GAIN_TIE * error)


@compiled_methods("scan", inlined=True)
@compiled_methods(
    "prepare", "focus", "clear_groups", "add_to_group", "order_groups", "clear_left",
    "move_group", "may_gain", "sides", "explained", "chance", "most_columns", "estimate_gain",
)  # fmt: skip
class Criterion:
    """The interface of a split criterion.

    The class methods run in Python, and the others are compiled. A cut is searched by `scan`. A
    subset of levels is searched by gathering rows into groups, and moving groups to the left side.
    """

    sorts_target: ClassVar = False  # whether `prepare` needs its rows in target order
    lowest_value: ClassVar = -math.inf

    if TYPE_CHECKING:  # a field of each criterion's tuple

        @property
        def rows(self) -> Rows: ...

    @classmethod
    def allocate(cls, rows: Rows, groups: int, threads: int) -> list[Self]:
        """Return one instance for each thread, with room for so many groups of levels."""
        raise NotImplementedError

    @classmethod
    def cost(cls, block: Block) -> int:
        """Return the work for one cell, as a multiple of that of squared error."""
        return 1

    @classmethod
    def summarise(cls, rows: Rows, nodes: Array) -> Summary:
        """Return what each leaf among the nodes needs beyond its `value`. They are in preorder."""
        return NoSummary()

    @classmethod
    def roll_up(cls, shape: Shape, summary: Any) -> Summary:
        """Complete the summary for the inner nodes."""
        return NoSummary()

    @classmethod
    def measure(cls, rows: Rows, nodes: Array) -> Any:
        """Return what one shard knows of each of these nodes, which may be empty."""
        return cls.summarise(rows, nodes)

    @classmethod
    def merge(cls, first: Any, second: Any) -> Any:
        """Return two shards' measures as one."""
        raise NotImplementedError

    @classmethod
    def from_measure(
        cls, rows: Rows, measured: Any, index: int, count: int
    ) -> tuple[Node, Summary]:
        """Return what `prepare` and `summarise` would for one measured node, of `count` rows."""
        raise NotImplementedError

    def prepare(self, start: int, stop: int, entries: Array) -> Node:
        """Describe a node and fill the per-position arrays, which all threads share."""
        raise NotImplementedError

    def most_columns(self, node: Node) -> int:
        """Return how many columns are worth a search. `estimate_gain` chooses among any more."""
        return EVERY_COLUMN

    def estimate_gain(
        self, node: Node, entries: Array, observed: int, min_leaf: int, min_weight: float
    ) -> float:
        """Estimate a column's best gain, or return -inf if it has no cut.

        It must be called straight after `prepare`.
        """
        return 0.0

    def focus(self, node: Node, entries: Array) -> None:
        """Make these entries the whole that the next searches divide."""
        raise NotImplementedError

    def scan(self, node: Node, entries: Array, first: int, last: int, goal: Goal) -> Cut:
        """Return the best cut that puts from `first` to `last` entries on the left."""
        raise NotImplementedError

    def clear_groups(self, node: Node, count: int) -> None:
        raise NotImplementedError

    def add_to_group(self, node: Node, group: int, entries: Array) -> None:
        raise NotImplementedError

    def order_groups(self, node: Node, count: int, scores: Array) -> bool:
        """Fill `scores`, and tell whether the best subset is sure to be a prefix in their order."""
        raise NotImplementedError

    def clear_left(self, node: Node) -> None:
        raise NotImplementedError

    def move_group(self, node: Node, group: int, sign: int) -> None:
        """Add a group to the left side, or with sign -1 take it back."""
        raise NotImplementedError

    def may_gain(self, node: Node, floor: float) -> bool:
        """Tell whether the left side may gain more than the floor, more cheaply than `sides`."""
        return True

    def sides(self, node: Node) -> Sides:
        """Evaluate the split that the present left side makes."""
        raise NotImplementedError

    def explained(self, node: Node, count: int) -> float:
        """Return the error that a constant for each group would remove."""
        raise NotImplementedError

    def chance(self, node: Node) -> float:
        """Return the gain that one degree of freedom earns by chance, over one row's error."""
        return 1.0
