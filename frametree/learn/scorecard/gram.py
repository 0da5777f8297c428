"""The Gram matrix of the slots, from which that of any terms follows.

Its last row is for the response. Like any sum over rows, it adds up over folds.
"""

import numpy as np

from frametree.learn.scorecard.rows import CardRows
from frametree.learn.scorecard.term_table import TermTable, sum_with
from frametree.runtime.compiled import Array, helper, kernel_taking, unsigned

RESPONSE = -1


def slot_gram(rows: CardRows, chosen: Array, weight: Array, response: Array) -> Array:
    """Return the weighted products over some rows, with a weight and a response for each."""
    gram = np.zeros((rows.n_slots + 1,) * 2)
    most_entries = 2 * rows.places.shape[1] + 1
    entries = np.empty(most_entries, np.uint32), np.empty(most_entries)
    _add_products(rows, chosen, weight, response, *entries, gram)
    return gram


def term_gram(gram: Array, table: TermTable) -> Array:
    """Return the products of these terms with each other."""
    products = np.empty((len(table.terms),) * 2)
    _multiply_terms(gram, table, np.empty(len(gram)), products)
    return products


@kernel_taking(lambda rows, chosen, *_: 2 * len(chosen) * rows.places.shape[1] ** 2)
def _add_products(
    rows: CardRows,
    chosen: Array,
    weight: Array,
    response: Array,
    slots: Array,
    values: Array,
    gram: Array,
) -> None:
    """Multiply each row's few nonzero entries with each other, and then mirror the result."""
    for i in range(len(chosen)):
        places = rows.places[chosen[i]]
        count = 0
        for column in range(len(places)):
            whole = np.int32(places[column])
            share = np.float64(places[column]) - np.float64(whole)
            slots[count] = rows.first_slot[column] + whole
            values[count] = 1 - share
            slots[count + 1] = slots[count] + 1
            values[count + 1] = share
            count += 2 if share > 0 else 1
        slots[count] = len(gram) - 1
        values[count] = response[i]
        for first in range(count + 1):
            products = gram[slots[first]]
            weighted = weight[i] * values[first]
            for second in range(unsigned(first), unsigned(count + 1)):
                products[slots[second]] += weighted * values[second]
    for first in range(len(gram)):
        for second in range(first):
            gram[first, second] = gram[second, first]


@helper
def products_by_slot(gram: Array, table: TermTable, index: int, by_slot: Array) -> None:
    """Fill `by_slot` with one term's product with each slot."""
    term = table.terms[index]
    for slot in range(len(by_slot)):
        by_slot[slot] = 0
    for own_slot in range(term["n_slots"]):
        value = table.values[term["start"] + own_slot]
        if value:
            products = gram[term["first_slot"] + own_slot]
            for slot in range(len(by_slot)):
                by_slot[slot] += value * products[slot]


@kernel_taking(lambda gram, table, *_: 10 * len(table.terms) * (len(gram) + len(table.terms)))
def _multiply_terms(gram: Array, table: TermTable, by_slot: Array, products: Array) -> None:
    for first in range(len(products)):
        products_by_slot(gram, table, first, by_slot)
        for second in range(len(products)):
            products[first, second] = sum_with(table, second, by_slot)


@kernel_taking(lambda gram, curve: len(gram) * int(np.count_nonzero(curve)))
def squared_error(gram: Array, curve: Array) -> float:
    """Return the error of a curve on the rows of a Gram matrix."""
    error = gram[RESPONSE, RESPONSE]
    for first in range(len(gram) - 1):
        if curve[first]:
            total = -2 * gram[first, RESPONSE]
            for second in range(len(gram) - 1):
                total += gram[first, second] * curve[second]
            error += curve[first] * total
    return error  # type: ignore[no-any-return]
