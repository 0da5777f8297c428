"""Estimate a node's offset and its chosen changes from all its rows, by Newton's method.

A ridge shrinks each by the factor 1 - chance / gain, as James and Stein's estimator does.
"""

from typing import NamedTuple

import numpy as np

from frametree.learn.scorecard.links import IDENTITY, deviance_at, mean_at, variance_at
from frametree.learn.scorecard.rows import score_of
from frametree.learn.scorecard.term_table import TermTable, add_term, interpolated
from frametree.learn.scorecard.tree_state import Nodes, TreeRows, node_noise
from frametree.runtime.compiled import Array, boolean, helper, passed_whole, unsigned
from frametree.runtime.compiled.vectors import LANES, add_multiples

_CHANCE = 2.0  # what a change that was chosen among many gains, if it is not real
_OFFSET_CHANCE = 1.0
_MOST_SHRINKAGE = 20.0  # times a change's own sum of squares
_MOST_STEPS = 40  # with those that are halved
_CONVERGED = 0.5  # what a step would gain, in units of the noise
_NEARLY_ALL = 0.01  # or as a share of what the first step should gain
_FAR = 0.25  # the mean square of a step in the scores, past which the Hessian is taken again


@passed_whole
class Newton(NamedTuple):
    """Scratch space, by place among a node's changes. The first is its offset."""

    values: Array  # of one row
    descent: Array
    hessian: Array
    inverse: Array
    ridge: Array
    centres: Array  # the offset is shrunk as that of the node's average row
    total: Array  # of the steps so far
    best: Array  # the total that has done best
    step: Array


def newton_for(most_terms: int) -> Newton:
    values, descent, ridge, centres, total, best, step = np.zeros((7, most_terms + LANES))
    hessian, inverse = np.zeros((2, most_terms, most_terms + LANES))
    return Newton(values, descent, hessian, inverse, ridge, centres, total, best, step)


@helper
def measure_root(tree: TreeRows, nodes: Nodes, columns: Array) -> None:
    """Score every row by the shared equation, which has terms in these columns."""
    rows = tree.rows
    weight = response = error = 0.0
    for i in range(len(tree.order)):
        row = tree.order[i]
        score = score_of(rows, nodes.curves[0], columns, row)
        tree.score[row] = score
        mean = mean_at(rows.link, score)
        weight += rows.weight[row]
        response += rows.weight[row] * rows.response[row]
        error += rows.weight[row] * deviance_at(rows.link, rows.response[row], score, mean)
    root = nodes.records[0]
    root["weight"] = weight
    root["value"] = response / weight
    root["error"] = max(error, 0.0)


@helper
def inherit(nodes: Nodes, node: int) -> None:
    """Give a node its parent's equation and figures."""
    record = nodes.records[node]
    parent = record["parent"]
    record["weight"] = nodes.records[parent]["weight"]
    record["value"] = nodes.records[parent]["value"]
    record["error"] = nodes.records[parent]["error"]
    for index in range(nodes.coefficients.shape[1]):
        nodes.coefficients[node, index] = nodes.coefficients[parent, index]
    for slot in range(nodes.curves.shape[1]):
        nodes.curves[node, slot] = nodes.curves[parent, slot]


@helper
def fit_changes(
    tree: TreeRows, nodes: Nodes, node: int, table: TermTable, chosen: Array, newton: Newton
) -> None:
    """Change the chosen terms of a node's inherited equation, and its rows' scores with them."""
    record = nodes.records[node]
    count = len(chosen)
    noise = objective = np.inf
    least_gain = 0.0
    is_far = boolean(True)  # from where the Hessian was last taken
    for place in range(count):
        newton.total[place] = newton.best[place] = newton.step[place] = 0
    for number in range(_MOST_STEPS):
        is_solved = number > 0 and tree.rows.link == IDENTITY
        own_noise = _take_step(tree, record, table, chosen, newton, not is_solved, is_far)
        if is_solved:
            break
        if not number:
            noise = own_noise
            _set_ridges(table, chosen, newton, noise)
        new_objective = record["error"] + _penalise(newton, count)
        if not new_objective <= objective:  # so go half way back
            for place in range(count):
                newton.step[place] = (newton.best[place] - newton.total[place]) / 2
            continue
        objective = new_objective
        for place in range(count):
            newton.best[place] = newton.total[place]
        gain = _solve(newton, count)
        if number and gain <= least_gain:
            break
        least_gain = least_gain or max(_CONVERGED * noise, _NEARLY_ALL * gain)
        is_far = gain > _FAR * newton.hessian[0, 0]
    for place in range(count):
        nodes.coefficients[node, chosen[place]] += newton.total[place]
        add_term(table, chosen[place], newton.total[place], nodes.curves[node])


@helper
def _take_step(
    tree: TreeRows,
    record: np.void,
    table: TermTable,
    chosen: Array,
    newton: Newton,
    with_descent: bool,
    with_hessian: bool,
) -> float:
    """Add the step to a node's scores, measure the node, and return its noise."""
    rows = tree.rows
    count = len(chosen)
    values = newton.values
    for place in range(count):
        newton.total[place] += newton.step[place]
        newton.descent[place] = 0
        for other in range(count if with_descent and with_hessian else 0):
            newton.hessian[place, other] = 0
    values[0] = 1
    weight = response = error = squares = 0.0
    for i in range(record["start"], record["stop"]):
        row = tree.order[unsigned(i)]
        places = rows.places[row]
        score = tree.score[row] + newton.step[0]
        for place in range(1, count):
            term = table.terms[unsigned(chosen[place])]
            values[place] = interpolated(
                table.values, term["start"], places[unsigned(term["column"])]
            )
            score += newton.step[place] * values[place]
        tree.score[row] = score
        mean = mean_at(rows.link, score)
        row_weight = rows.weight[row]
        weight += row_weight
        response += row_weight * rows.response[row]
        error += row_weight * deviance_at(rows.link, rows.response[row], score, mean)
        if with_descent:
            descent = row_weight * (rows.response[row] - mean)
            squares += descent * descent
            for place in range(count):
                newton.descent[place] += descent * values[place]
        if with_descent and with_hessian:
            hessian = row_weight * variance_at(rows.link, mean)
            for place in range(count):
                for start in range(0, place + 1, LANES):
                    products = newton.hessian[place]
                    add_multiples(products, products, start, (hessian * values[place],), (values,))
    record["weight"] = weight
    record["value"] = response / weight
    record["error"] = max(error, 0.0)
    return node_noise(tree, squares / weight, record["stop"] - record["start"])


@helper
def _set_ridges(table: TermTable, chosen: Array, newton: Newton, noise: float) -> None:
    """Add to each term's usual ridge one that shrinks it by its own evidence."""
    count = len(chosen)
    weight = newton.hessian[0, 0]
    for place in range(count):
        newton.ridge[place] = table.terms[chosen[place]]["ridge"] if place else 0.0
        newton.centres[place] = newton.hessian[place, 0] / weight
    _solve(newton, count)
    offset_gain = newton.descent[0] * (newton.descent[0] / weight) / noise
    newton.ridge[0] = weight * _shrinkage(offset_gain, _OFFSET_CHANCE)
    for place in range(1, count):
        variation = 1 / newton.inverse[place, place]
        gain = newton.step[place] * (newton.step[place] * variation) / noise
        newton.ridge[place] += variation * _shrinkage(gain, _CHANCE)


@helper
def _shrinkage(gain: float, chance: float) -> float:
    """Return the ridge that leaves 1 - chance / gain of a coefficient, over its sum of squares."""
    least_excess = chance / _MOST_SHRINKAGE
    return chance / (gain - chance if gain - chance > least_excess else least_excess)


@helper
def _penalise(newton: Newton, count: int) -> float:
    """Add the ridges to the descent, and return their penalty."""
    offset = 0.0
    for place in range(count):
        offset += newton.centres[place] * newton.total[place]
    penalty = 0.0
    for place in range(count):
        gradient = newton.ridge[0] * offset * newton.centres[place]
        if place:
            gradient += newton.ridge[place] * newton.total[place]
        newton.descent[place] -= gradient
        penalty += gradient * newton.total[place]
    return penalty


@helper
def _solve(newton: Newton, count: int) -> float:
    """Find the step by Gauss and Jordan's inversion, and return what it should gain."""
    inverse = newton.inverse
    for place in range(count):
        for other in range(place + 1):
            on_offset = newton.ridge[0] * newton.centres[place] * newton.centres[other]
            inverse[place, other] = inverse[other, place] = newton.hessian[place, other] + on_offset
        inverse[place, place] += newton.ridge[place] if place else 0.0
    for pivot in range(count):
        reciprocal = 1 / inverse[pivot, pivot]
        inverse[pivot, pivot] = 1
        for other in range(count):
            inverse[pivot, other] *= reciprocal
        for place in range(count):
            if place != pivot:
                factor = inverse[place, pivot]
                inverse[place, pivot] = 0
                for other in range(count):
                    inverse[place, other] -= factor * inverse[pivot, other]
    gain = 0.0
    for place in range(count):
        newton.step[place] = 0
        for other in range(count):
            newton.step[place] += inverse[place, other] * newton.descent[other]
        gain += newton.step[place] * newton.descent[place]
    return gain
