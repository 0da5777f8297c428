"""Choose a node's few changes to its parent's equation, from histograms of its residuals."""

from typing import NamedTuple

import numpy as np

from frametree.learn.scorecard.rows import share_out
from frametree.learn.scorecard.selection import (
    TIE,
    Selection,
    empty_selection,
    gain_of,
    join,
    restart,
)
from frametree.learn.scorecard.term_table import CONSTANT, TermTable, interpolated
from frametree.learn.scorecard.tree_state import (
    TreeRows,
    draw_sample,
    first_share,
    is_enough,
    larger_share,
)
from frametree.runtime.compiled import Array, helper, passed_whole, signed, unsigned
from frametree.runtime.compiled.vectors import LANES, add_multiples, aligned_empty
from frametree.significance import SCORECARD_CHANGE_GAIN

MOST_CHANGES = 5  # at one node
# The sums over the rows between a slot and the next, and the part of each that is the next's.
_DESCENT, _WEIGHT, _DESCENT_ABOVE, _WEIGHT_ABOVE = range(4)


@passed_whole
class SlotSums(NamedTuple):
    """Sums over a node's rows, by slot."""

    descent: Array
    weight: Array  # the Hessian
    squares: Array  # the Hessian, by the slot's products with itself and with the next
    with_next: Array


@passed_whole
class Changes(NamedTuple):
    """What choosing them needs. The choice is left in `selection`."""

    selection: Selection
    may_change: Array  # by term
    columns: Array  # of those terms, and the constant's
    max_terms: int
    sums: SlotSums
    # Scratch space:
    by_slot: Array
    segments: Array
    of_row: Array
    sides: Array  # by column: the sum of the sides of the hinges in use


def changes_for(table: TermTable, may_change: Array, max_terms: int, first_slot: Array) -> Changes:
    sums = np.zeros((5, first_slot[-1] + 1))
    return Changes(
        selection=empty_selection(table, MOST_CHANGES + 1),
        may_change=may_change,
        columns=np.union1d(CONSTANT, table.terms["column"][may_change]),
        max_terms=max_terms,
        sums=SlotSums(*sums[:4]),
        by_slot=sums[4],
        segments=aligned_empty(first_slot[-1] + 1, LANES).view(np.float64),
        of_row=np.zeros((2, LANES)),
        sides=np.zeros(len(first_slot), np.int64),
    )


@helper
def sum_slots(tree: TreeRows, changes: Changes, size: int) -> None:
    """Fill the sums by slot from the sample."""
    sums = changes.sums
    segments = changes.segments
    at_knot = changes.of_row[0]
    per_share = changes.of_row[1]
    for slot in range(len(segments)):
        sums.with_next[slot] = 0
        for lane in range(LANES):
            segments[slot, lane] = 0
    for i in range(size):
        places = tree.rows.places[tree.sample.rows[i]]
        hessian = tree.sample.hessian[i]
        at_knot[_DESCENT] = per_share[_DESCENT_ABOVE] = tree.sample.descent[i]
        at_knot[_WEIGHT] = per_share[_WEIGHT_ABOVE] = hessian
        for index in range(len(changes.columns)):
            column = unsigned(changes.columns[index])
            whole = np.int32(places[column])
            share = np.float64(places[column]) - np.float64(whole)
            at = unsigned(tree.rows.first_slot[column] + whole)
            add_multiples(segments[at], segments[at], 0, (1.0, share), (at_knot, per_share))
            sums.with_next[at] += (hessian - share * hessian) * share
    descent = weight = with_last = 0.0  # which the segment below hands up
    for slot in range(len(segments)):
        segment = segments[slot]
        sums.descent[slot] = descent + segment[_DESCENT] - segment[_DESCENT_ABOVE]
        sums.weight[slot] = weight + segment[_WEIGHT] - segment[_WEIGHT_ABOVE]
        # The two hats of a row add up to 1.
        sums.squares[slot] = sums.weight[slot] - sums.with_next[slot] - with_last
        descent = segment[_DESCENT_ABOVE]
        weight = segment[_WEIGHT_ABOVE]
        with_last = sums.with_next[slot]


@helper
def choose_changes(tree: TreeRows, changes: Changes, start: int, stop: int, parent: Array) -> None:
    """Select the constant, and then forward each term that would gain more than chance."""
    selection = changes.selection
    share = first_share(stop - start)
    while True:
        size, noise = draw_sample(tree, start, stop, share)
        sum_slots(tree, changes, size)
        restart(selection, changes.sums.descent, changes.sums.squares, changes.sums.with_next)
        room = _open_terms(changes, parent)
        join(selection, signed(CONSTANT), changes.sums.weight)
        best, gain = _best_change(changes, parent, room, noise)
        if is_enough(tree, share, noise, gain * noise):
            break
        share = larger_share(share)
    while gain > SCORECARD_CHANGE_GAIN:
        if selection.size[0] == MOST_CHANGES:  # the last needs no products with the others
            selection.chosen[MOST_CHANGES] = best
            selection.size[0] += 1
            return
        _multiply_by_slot(tree, changes, size, best)
        join(selection, best, changes.by_slot)
        term = selection.table.terms[best]
        changes.sides[term["column"]] += term["side"]
        room -= not parent[best]
        best, gain = _best_change(changes, parent, room, noise)


@helper
def _open_terms(changes: Changes, parent: Array) -> int:
    """Open the terms that may change, and return how many more the equation has room for."""
    for column in range(len(changes.sides)):
        changes.sides[column] = 0
    room = changes.max_terms
    for index in range(1, len(parent)):
        changes.selection.is_open[index] = changes.may_change[index]
        if parent[index]:
            term = changes.selection.table.terms[index]
            changes.sides[term["column"]] += term["side"]
            room -= 1
    return room


@helper
def _best_change(changes: Changes, parent: Array, room: int, noise: float) -> tuple[int, float]:
    selection = changes.selection
    best = -1
    most = 0.0
    for index in range(1, len(parent)):
        term = selection.table.terms[index]
        is_clashing = changes.sides[term["column"]] * term["side"] < 0
        if is_clashing or not selection.is_open[index] or (room <= 0 and not parent[index]):
            continue
        gain = gain_of(selection, index) / noise
        if gain > max(most * (1 + TIE), term["hurdle"]):
            best = index
            most = gain
    return best, most


@helper
def _multiply_by_slot(tree: TreeRows, changes: Changes, size: int, index: int) -> None:
    """Fill `by_slot` with one term's product with each slot, over the sample."""
    table = changes.selection.table
    term = table.terms[index]
    for slot in range(len(changes.by_slot)):
        changes.by_slot[slot] = 0
    for i in range(size):
        row = tree.sample.rows[i]
        value = interpolated(table.values, term["start"], tree.rows.places[row, term["column"]])
        if value:
            share_out(
                tree.rows, changes.columns, row, value * tree.sample.hessian[i], changes.by_slot
            )
