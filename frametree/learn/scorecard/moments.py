"""Histograms of the moments from which a small regression on either side of a split follows.

Its variables are a constant and the few columns that move the node's equation most. So a split is
found wherever the residuals, or their slopes in those columns, differ between its sides.
"""

from typing import NamedTuple

import numpy as np

from frametree.learn.scorecard.changes import Changes
from frametree.learn.scorecard.selection import TIE, sum_of_squares
from frametree.learn.scorecard.term_table import CONSTANT, interpolated
from frametree.learn.scorecard.tree_state import TreeRows
from frametree.runtime.compiled import Array, helper, inline, passed_whole, signed, unsigned
from frametree.runtime.compiled.vectors import LANES, add_multiples

N_REGRESSORS = 4
N_VARIABLES = 1 + N_REGRESSORS
# The moments are the rows, their weight, each variable's descent, and the lower triangle of the
# variables' Hessian.
ROWS, WEIGHT, DESCENT = range(3)
HESSIAN = DESCENT + N_VARIABLES
N_MOMENTS = -(-(HESSIAN + N_VARIABLES * (N_VARIABLES + 1) // 2) // LANES) * LANES


@passed_whole
class Regressors(NamedTuple):
    """One node's regressors, each as values by slot with a mean of 0 and a variance of 1."""

    columns: Array  # or the constant's, where there are too few
    values: Array  # each at its own column's slots
    lines: Array  # by slot: the whole line of each column of numbers, and else 0
    spreads: Array  # scratch space, by column


@passed_whole
class Histograms(NamedTuple):
    """Each feature's bins, gathered into cells. Its first cell is for missing values."""

    binned: Array  # by row and feature
    first_cell: Array  # by feature, and then the number of cells
    lowest: Array  # by feature: the last bin that is surely in its second cell
    shifts: Array  # by feature: a cell holds 2^shift bins
    moments: Array  # by cell
    of_row: Array  # scratch space
    variables: Array


@helper
def choose_regressors(
    first_slot: Array, changes: Changes, curve: Array, chosen: Regressors
) -> None:
    """Take the columns whose curves vary most in a node, given its sums by slot."""
    for index in range(1, len(changes.columns)):
        column = changes.columns[index]
        _, variance = _mean_and_variance(first_slot, changes, curve, column)
        _, of_line = _mean_and_variance(first_slot, changes, chosen.lines, column)
        chosen.spreads[column] = variance if variance or not of_line else 1e-300
    for place in range(N_REGRESSORS):
        widest = signed(CONSTANT)
        for index in range(1, len(changes.columns)):
            if chosen.spreads[changes.columns[index]] > chosen.spreads[widest] * (1 + TIE):
                widest = changes.columns[index]
        chosen.spreads[widest] = 0
        set_regressor(first_slot, changes, curve, chosen, place, widest)


@helper
def set_regressor(
    first_slot: Array, changes: Changes, curve: Array, chosen: Regressors, place: int, column: int
) -> bool:
    """Make a column a regressor, and tell whether it varies: a number's line, or else its curve."""
    values = chosen.lines
    mean, variance = _mean_and_variance(first_slot, changes, values, column)
    if not variance:
        values = curve
        mean, variance = _mean_and_variance(first_slot, changes, values, column)
    chosen.columns[place] = column if variance else CONSTANT
    if variance:
        for slot in range(first_slot[column], first_slot[column + 1]):
            chosen.values[slot] = (values[slot] - mean) / np.sqrt(variance)
    return variance > 0


@helper
def _mean_and_variance(
    first_slot: Array, changes: Changes, curve: Array, column: int
) -> tuple[float, float]:
    """Return those of one column's part of a curve. A variance that is only rounding is 0."""
    sums = changes.sums
    start = first_slot[column]
    values = curve[start : first_slot[column + 1]]
    weight = sums.weight[CONSTANT]
    mean = 0.0
    for slot in range(len(values)):
        mean += values[slot] * (sums.weight[start + slot] / weight)
    mean_square = sum_of_squares(values, sums.squares[start:], sums.with_next[start:]) / weight
    variance = mean_square - mean * mean
    return mean, variance if variance > 1e-9 * mean_square else 0.0


@helper
def fill_histograms(
    tree: TreeRows, size: int, regressors: Regressors, histograms: Histograms, features: Array
) -> None:
    """Add up the sample's moments by cell, for these features."""
    first_cell = histograms.first_cell
    moments = histograms.moments
    of_row = histograms.of_row
    variables = histograms.variables
    for index in range(len(features)):
        for cell in range(first_cell[features[index]], first_cell[features[index] + 1]):
            for moment in range(N_MOMENTS):
                moments[cell, moment] = 0
    variables[0] = 1
    for i in range(size):
        row = tree.sample.rows[i]
        for place in range(N_REGRESSORS):
            column = unsigned(regressors.columns[place])
            start = tree.rows.first_slot[column]
            variables[1 + place] = interpolated(
                regressors.values, start, tree.rows.places[row, column]
            )
        of_row[ROWS] = tree.sample.inverse_chance[i]
        of_row[WEIGHT] = tree.sample.inverse_chance[i] * tree.rows.weight[row]
        for place in range(N_VARIABLES):
            of_row[DESCENT + place] = tree.sample.descent[i] * variables[place]
            weighted = tree.sample.hessian[i] * variables[place]
            for other in range(place + 1):
                of_row[product_at(place, other)] = weighted * variables[other]
        bins = histograms.binned[row]
        for index in range(len(features)):
            feature = unsigned(features[index])
            number = signed(bins[feature])
            above = max(number - histograms.lowest[feature], 0) >> (histograms.shifts[feature] & 7)
            cell = min(first_cell[feature] + 1 + above, first_cell[feature + unsigned(1)] - 1)
            add_moments(moments[unsigned(cell if number else first_cell[feature])], 1.0, of_row)


@inline
def product_at(place: int, other: int) -> int:
    """Return the moment that holds the product of a variable with an earlier one."""
    return HESSIAN + place * (place + 1) // 2 + other


@inline
def add_moments(result: Array, factor: float, moments: Array) -> None:
    for start in range(0, N_MOMENTS, LANES):
        add_multiples(result, result, start, (factor,), (moments,))


@inline
def set_moments(result: Array, base: Array, factor: float, moments: Array) -> None:
    for start in range(0, N_MOMENTS, LANES):
        add_multiples(result, base, start, (factor,), (moments,))


@helper
def explained(moments: Array, ridge: float) -> float:
    """Return the error that the ridge regression removes. Elimination uses the moments up."""
    total = 0.0
    for pivot in range(N_VARIABLES):
        reciprocal = 1 / (moments[product_at(pivot, pivot)] + ridge)
        descent = moments[DESCENT + pivot]
        total += descent * (descent * reciprocal)
        for place in range(pivot + 1, N_VARIABLES):
            factor = moments[product_at(place, pivot)] * reciprocal
            moments[DESCENT + place] -= factor * descent
            for other in range(pivot + 1, place + 1):
                moments[product_at(place, other)] -= factor * moments[product_at(other, pivot)]
    return total
