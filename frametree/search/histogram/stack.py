"""The histograms of large nodes. Of two children, only the smaller's are built from rows.

The larger child's are its parent's less the smaller's. That is histogram subtraction, as in
LightGBM (Ke et al., 2017). The smaller child is grown first, so the histograms that wait form a
stack no higher than the logarithm of the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from frametree.encode.codes import Codes
from frametree.runtime.compiled import Array, helper, inline, passed_whole, signed, unsigned
from frametree.runtime.compiled.vectors import LANES, aligned_empty, prefetch
from frametree.runtime.tolerances import INHERITED_ROWS
from frametree.search.criteria.base import Node
from frametree.search.criteria.sums import COUNT, SUMS, SumCriterion
from frametree.search.histogram_bins import add_note, note_row
from frametree.search.state import BinScratch

# The node that a histogram belongs to, and the quanta of the ancestor that it was first built for.
OWNER = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("n_sums", "i8"),
        ("ordered_by", "i8"),
        ("value", "f8"),
        ("centre", "f8"),
        ("weight_quantum", "f8"),
        ("amount_quantum", "f8"),
        ("square_quantum", "f8"),
        ("error", "f8"),  # in a chain, what is left of an ancestor's
        ("error_rounding", "f8"),  # infinite where that is not known
    ]
)
HEIGHT, SLOT, IS_STALE, ORDERED_BY = range(4)  # the items of `HistogramStack.state`
NO_COLUMN = -1
_COLUMNS_AT_ONCE = 24  # whose bins stay in the cache together
_COARSER = 4  # times a node's own quanta are always fine enough


class NodeHistogram(NamedTuple):
    """The histograms of one waiting node, outside any stack."""

    sums: Array
    owner: Array


@passed_whole
class HistogramStack(NamedTuple):
    """The histograms of the nodes that wait in one task. A slot holds all of one node's."""

    sums: Array  # by slot, bin and item
    owners: Array  # by slot
    # The slots in use. Then for the open node: its slot, whether it must be built afresh, and
    # the column that its rows are in the order of.
    state: Array
    class_slots: Array  # the open node's
    live_share: Array  # by column: of its bins, those in which a cut could win
    contenders: Array  # by column: the first and last ranks whose cuts could tie with its best
    fewest_rows: int  # a smaller node is sorted

    def histogram_of(self, node: Array) -> NodeHistogram | None:
        """Return a copy of a waiting node's histograms, if the stack holds them."""
        for slot, owner in enumerate(self.owners[: self.state[HEIGHT]]):
            if (owner["start"], owner["stop"]) == (node["start"], node["stop"]):
                return NodeHistogram(self.sums[slot].copy(), owner)
        return None


def bin_width(classes: int) -> int:
    """Return the items in a bin. The second of two classes needs none: it has what is left."""
    return SUMS + 1 + classes if classes > 2 else LANES


def allocate_stack(
    codes: Codes, classes: int, fewest_rows: int, slots: int, first: NodeHistogram | None
) -> HistogramStack:
    sums = aligned_empty(slots, len(codes.values), bin_width(classes))
    owners = np.empty(slots, OWNER)
    state = np.zeros(4, np.int64)
    if first is not None:
        sums[0] = first.sums
        owners[0] = first.owner
        state[HEIGHT] = 1
    class_slots = np.empty(classes, np.int64)
    live_share = np.empty(len(codes.shifts))
    contenders = np.empty((len(codes.shifts), 2), np.int64)
    return HistogramStack(sums, owners, state, class_slots, live_share, contenders, fewest_rows)


@helper
def take_histogram(stack: HistogramStack, start: int, stop: int) -> bool:
    """Open a node in the slot that holds its histograms, and tell whether there was one.

    If there was none, the node takes a free slot, which is marked stale.
    """
    state = stack.state
    owner = stack.owners[max(stack.state[HEIGHT] - 1, 0)]
    is_held = bool(state[HEIGHT] > 0 and owner["start"] == start and owner["stop"] == stop)
    state[SLOT] = state[HEIGHT] = state[HEIGHT] - is_held
    ordered_by = owner["ordered_by"] if is_held else NO_COLUMN
    state[IS_STALE] = not is_held
    state[ORDERED_BY] = ordered_by
    if not is_held:
        stack.owners[state[SLOT]]["error_rounding"] = 0.0
    return is_held


@helper
def in_held_quanta(stack: HistogramStack, node: Node) -> Node:
    """Return the node with the centre and quanta of the histograms in the open slot."""
    owner = stack.owners[stack.state[SLOT]]
    return Node(
        start=node.start, stop=node.stop, weight=node.weight, value=owner["value"],
        error=node.error, tolerance=node.tolerance, centre=owner["centre"],
        weight_quantum=owner["weight_quantum"], amount_quantum=owner["amount_quantum"],
        square_quantum=owner["square_quantum"], n_sums=owner["n_sums"],
    )  # fmt: skip


@helper
def in_histogram_quanta(criterion: SumCriterion, stack: HistogramStack, node: Node) -> Node:
    """Return the open node in the quanta that its search will use.

    It keeps its histograms, and so an ancestor's quanta, unless those are too coarse or it has lost
    a class. Then its slot is marked stale.
    """
    for k in range(len(stack.class_slots)):
        stack.class_slots[k] = criterion.class_slots[k]
    if not stack.state[IS_STALE]:
        held = in_held_quanta(stack, node)
        coarser = max(
            held.weight_quantum / node.weight_quantum, held.amount_quantum / node.amount_quantum
        )
        is_fine = coarser <= max(_COARSER, INHERITED_ROWS / (node.stop - node.start))
        if is_fine and held.n_sums == node.n_sums:
            return held
    stack.state[IS_STALE] = True
    return node


@helper
def reserve_slot(stack: HistogramStack, node: Node, start: int, stop: int) -> None:
    """Give a child of this node the next slot."""
    owner = stack.owners[stack.state[HEIGHT]]
    stack.state[HEIGHT] += 1
    owner["start"] = start
    owner["stop"] = stop
    owner["n_sums"] = node.n_sums
    owner["ordered_by"] = stack.state[ORDERED_BY]
    owner["value"] = node.value
    owner["centre"] = node.centre
    owner["square_quantum"] = node.square_quantum
    owner["error_rounding"] = math.inf
    owner["weight_quantum"] = node.weight_quantum
    owner["amount_quantum"] = node.amount_quantum


@inline
def build_histogram(
    criterion: SumCriterion,
    node: Node,
    codes: Codes,
    stack: HistogramStack,
    notes: Array,
    columns: tuple[int, int],
) -> None:
    """Fill the open node's slot from its rows."""
    sums = stack.sums[stack.state[SLOT]]
    at = criterion.rows.at[node.start : node.stop]
    _clear(sums[_bins_of(codes, columns)].reshape(-1))
    _add_rows(criterion, node, codes, stack, notes, columns, sums, at, signed(1))


@inline
def build_child_histograms(
    criterion: SumCriterion,
    node: Node,
    codes: Codes,
    stack: HistogramStack,
    notes: Array,
    columns: tuple[int, int],
    smaller_rows: Array,
) -> None:
    """Fill the slots that were reserved: none, the larger child's, or both children's."""
    slot = stack.state[SLOT]
    reserved = stack.state[HEIGHT] - slot
    larger = stack.sums[slot]
    if reserved == 1:
        _add_rows(criterion, node, codes, stack, notes, columns, larger, smaller_rows, signed(-1))
    elif reserved == 2:
        smaller = stack.sums[slot + 1]
        bins = _bins_of(codes, columns)
        taken = smaller[bins].reshape(-1)
        kept = larger[bins].reshape(-1)
        _clear(taken)
        _add_rows(criterion, node, codes, stack, notes, columns, smaller, smaller_rows, signed(1))
        for i in range(len(kept)):
            kept[i] -= taken[i]


@inline
def _bins_of(codes: Codes, columns: tuple[int, int]) -> slice:
    return slice(codes.first_bin[columns[0]], codes.first_bin[columns[1]])


@inline
def _clear(items: Array) -> None:
    for i in range(len(items)):
        items[i] = 0


@helper
def _add_rows(
    criterion: SumCriterion,
    node: Node,
    codes: Codes,
    stack: HistogramStack,
    notes: Array,
    columns: tuple[int, int],
    sums: Array,
    at: Array,
    sign: int,
) -> None:
    """Add the rows `at` to these columns' histograms, or with sign -1 take them out."""
    for start in range(0, len(at), len(notes)):
        rows = at[start : start + len(notes)]
        for i in range(len(rows)):
            prefetch(codes.by_row[rows[i], columns[0] : columns[1]])
            note_row(notes[i], criterion, node, stack.class_slots, rows[i], sign)
        for column in range(columns[0], columns[1], _COLUMNS_AT_ONCE):
            _add_notes(sums, codes, rows, notes, column, min(column + _COLUMNS_AT_ONCE, columns[1]))


@inline
def _add_notes(sums: Array, codes: Codes, rows: Array, notes: Array, first: int, last: int) -> None:
    # Row by row, since neighbouring rows often share a bin, and each would wait for the last.
    first_bin = codes.first_bin[first:last]
    shifts = codes.shifts[first:last]
    for i in range(len(rows)):
        row_codes = codes.by_row[rows[i], first:last]
        note = notes[i]
        for column in range(len(row_codes)):
            bin_index = first_bin[column] + (row_codes[column] >> (shifts[column] & 15))
            add_note(sums[unsigned(bin_index)], note)


@helper
def accumulate_bins(node: Node, sums: Array, bins: BinScratch) -> int:
    """Fill `before` and `bin_at` from a column's histogram, and count the occupied bins.

    There is no branch on whether a bin is empty.
    """
    before = bins.before
    bin_at = bins.bin_at
    n_occupied = rows = squares = weight = amount = 0
    for index in range(len(sums)):
        totals = sums[index]
        after = before[unsigned(n_occupied + 1)]
        rows = rows + totals[0]
        squares = squares + totals[1]
        weight = weight + totals[2]
        amount = amount + totals[3]
        bin_at[unsigned(n_occupied)] = index
        n_occupied += totals[COUNT] > 0
        after[0] = rows
        after[1] = squares
        after[2] = weight
        after[3] = amount
    for k in range(LANES, SUMS + 1 + node.n_sums):
        for rank in range(n_occupied):
            if k < sums.shape[1]:
                before[rank + 1, k] = before[rank, k] + sums[unsigned(bin_at[rank]), k]
            else:
                before[rank + 1, k] = before[rank + 1, SUMS] - before[rank + 1, SUMS + 1]
    return n_occupied
