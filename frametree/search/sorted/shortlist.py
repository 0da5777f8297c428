"""Where a criterion cannot afford to search every column of a node, choose those that it does."""

import math

from frametree.runtime.compiled import helper
from frametree.search.criteria.base import Criterion, Node
from frametree.search.rules import first_of_the_best
from frametree.search.sorted.columns import count_observed
from frametree.search.state import NodeLimits, Scratch, Table, in_window


@helper
def shortlist_columns(
    criterion: Criterion, node: Node, table: Table, limits: NodeLimits, scratch: Scratch
) -> None:
    """Leave -inf in `scratch.gains` for just the columns that are not worth a search.

    One thread ranks them all, so the choice cannot depend on how threads share the columns.
    """
    gains = scratch.gains
    estimates = scratch.agreements  # which surrogates need only later
    for column in range(len(gains)):
        gains[column] = estimates[column] = -math.inf
        if not table.is_allowed[column]:
            continue
        entries = table.entries[column, in_window(table, node.start, node.stop)]
        observed = count_observed(table, criterion.rows, column, entries)
        if table.is_category[column] or (limits.surrogates and observed < len(entries)):
            gains[column] = 0.0  # an estimate covers only cuts, and of all the node's rows
        else:
            estimates[column] = criterion.estimate_gain(
                node, entries, observed, limits.min_leaf, limits.min_weight
            )
    for _ in range(criterion.most_columns(node)):
        column = first_of_the_best(estimates, node.tolerance)[0]
        if column >= 0:
            gains[column] = 0.0
            estimates[column] = -math.inf
