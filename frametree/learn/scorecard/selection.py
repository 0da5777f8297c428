"""A ridge regression that terms can join and leave, and that knows what each other would gain.

The shared equation and each node's changes are both chosen with it (Efroymson, 1960).
"""

from typing import NamedTuple

import numpy as np

from frametree.learn.scorecard.term_table import TermTable, sum_with
from frametree.runtime.compiled import Array, helper, inline, passed_whole, unsigned

TIE = 1e-7  # gains within this share of each other go to the first term


@passed_whole
class Selection(NamedTuple):
    """The chosen terms, in the order that they joined. They are the first `size[0]`."""

    table: TermTable
    size: Array
    chosen: Array
    coefficients: Array
    inverse: Array  # of their Gram matrix, with its ridge
    products: Array  # of each with every term
    # By term, once the chosen ones have explained what they can:
    descent: Array  # its product with the residuals, which is the negative gradient
    variation: Array  # its sum of squares that is left, with its ridge
    is_open: Array  # whether it may join
    # Scratch space:
    on_chosen: Array
    remainder: Array


def empty_selection(table: TermTable, most: int) -> Selection:
    n_terms = len(table.terms)
    return Selection(
        table=table,
        size=np.zeros(1, np.int64),
        chosen=np.zeros(most, np.int64),
        coefficients=np.zeros(most),
        inverse=np.zeros((most, most)),
        products=np.empty((most, n_terms)),
        descent=np.empty(n_terms),
        variation=np.empty(n_terms),
        is_open=np.ones(n_terms, bool),
        on_chosen=np.empty(most),
        remainder=np.empty(n_terms),
    )


@helper
def sum_of_squares(values: Array, squares: Array, with_next: Array) -> float:
    """Return the weighted squares of one column's curve, from its slots' products."""
    total = 0.0
    for slot in range(len(values)):
        total += values[slot] * values[slot] * squares[slot]
    for slot in range(len(values) - 1):
        total += 2 * values[slot] * values[slot + 1] * with_next[slot]
    return total


@helper
def restart(selection: Selection, descent: Array, squares: Array, with_next: Array) -> None:
    """Choose no terms, given by slot the descent, and the products with itself and the next."""
    table = selection.table
    selection.size[0] = 0
    for index in range(len(table.terms)):
        term = table.terms[index]
        values = table.values[term["start"] : term["start"] + term["n_slots"]]
        first = term["first_slot"]
        own_squares = sum_of_squares(values, squares[first:], with_next[first:])
        selection.variation[index] = own_squares + term["ridge"]
        selection.descent[index] = sum_with(table, index, descent)


@inline
def _variation_of(selection: Selection, index: int) -> float:
    """Return a term's variation, which rounding must not take far below its ridge."""
    return max(selection.variation[index], selection.table.terms[index]["ridge"] / 2)  # type: ignore[no-any-return]


@inline
def gain_of(selection: Selection, index: int) -> float:
    """Return how much the error would fall if this term joined."""
    descent = selection.descent[index]
    return descent * (descent / _variation_of(selection, index))  # type: ignore[no-any-return]


@inline
def loss_without(selection: Selection, place: int) -> float:
    """Return how much the error would rise if the term at this place of the chosen ones left."""
    coefficient = selection.coefficients[place]
    return coefficient * (coefficient / selection.inverse[place, place])  # type: ignore[no-any-return]


@helper
def join(selection: Selection, index: int, products_by_slot: Array) -> None:
    """Add a term to the chosen ones, given its product with each slot."""
    count = selection.size[0]
    inverse = selection.inverse
    on_chosen = selection.on_chosen  # the coefficients of its regression on the chosen terms
    products = selection.products[count]
    for other in range(len(products)):
        products[other] = sum_with(selection.table, other, products_by_slot)
        selection.remainder[other] = products[other]
    for place in range(count):
        on_chosen[place] = 0
        for other in range(count):
            on_chosen[place] += inverse[place, other] * selection.products[other, index]
        _add_multiple(selection.remainder, -on_chosen[place], selection.products[place])

    variation = _variation_of(selection, index)
    coefficient = selection.descent[index] / variation
    _account_for(selection, -coefficient, -1 / variation)
    on_chosen[count] = -1
    selection.coefficients[count] = 0
    for place in range(count + 1):
        inverse[place, count] = inverse[count, place] = 0
    for place in range(count + 1):
        selection.coefficients[place] -= coefficient * on_chosen[place]
        _add_multiple(inverse[place, : count + 1], on_chosen[place] / variation, on_chosen)
    selection.chosen[count] = index
    selection.is_open[index] = False  # and it stays so if it leaves, so that a search ends
    selection.size[0] += 1


@helper
def leave(selection: Selection, leaving: int) -> None:
    """Remove the term at this place of the chosen ones."""
    count = selection.size[0]
    inverse = selection.inverse
    pivots = selection.on_chosen
    for other in range(len(selection.remainder)):
        selection.remainder[other] = 0
    for place in range(count):
        pivots[place] = inverse[leaving, place]
        _add_multiple(selection.remainder, pivots[place], selection.products[place])
    step = selection.coefficients[leaving] / pivots[leaving]
    _account_for(selection, step, 1 / pivots[leaving])
    for place in range(count):
        selection.coefficients[place] -= step * pivots[place]
        _add_multiple(inverse[place, :count], -pivots[place] / pivots[leaving], pivots)

    for place in range(count - 1):
        source = place + (place >= leaving)
        selection.chosen[place] = selection.chosen[source]
        selection.coefficients[place] = selection.coefficients[source]
        for other in range(count - 1):
            inverse[place, other] = inverse[source, other + (other >= leaving)]
        for other in range(len(selection.remainder)):
            selection.products[place, other] = selection.products[source, other]
    selection.size[0] -= 1


@helper
def _account_for(selection: Selection, on_descent: float, on_variation: float) -> None:
    """Update every term by its product with the direction that has joined or left."""
    for index in range(len(selection.remainder)):
        product = selection.remainder[index]
        selection.descent[index] += on_descent * product
        selection.variation[index] += on_variation * product * product


@helper
def _add_multiple(result: Array, factor: float, values: Array) -> None:
    for index in range(unsigned(len(result))):
        result[index] += factor * values[index]
