"""The steps that split a node, and the loop that takes a subtree through them.

Where the rows have codes, a large node is searched by its histograms, and a small one is sorted.
Otherwise every node has entries from the start.
"""

import math
from typing import Any

from frametree.runtime.compiled import helper, inline
from frametree.runtime.compiled.kernels import Kernel
from frametree.search.criteria.base import Criterion, Node
from frametree.search.histogram.chains import CHAIN_DEPTH, describe_by_histogram
from frametree.search.histogram.sorting_codes import sort_window
from frametree.search.histogram.stack import HistogramStack, in_histogram_quanta, take_histogram
from frametree.search.histogram.steps import (
    partition_histograms,
    search_edges,
    search_insides,
    settle_histograms,
)
from frametree.search.sorted.columns import is_shortlisting
from frametree.search.sorted.nodes import is_forced, may_split, next_record
from frametree.search.sorted.shortlist import shortlist_columns
from frametree.search.sorted.steps import partition_entries, search_entries, settle_entries
from frametree.search.state import (
    LEVELS,
    MAX_SURROGATES,
    NODES,
    TESTS,
    WAITING,
    NodeLimits,
    Output,
    Scratch,
    Table,
    in_window,
)

OPEN = 1  # take the next waiting node, and describe it
SEARCH = 2  # find each column's best gain; with histograms, only at the edges of bins
SEARCH_INSIDES = 4  # look inside the wide bins that could hold a better cut
SETTLE = 8  # choose the split, record it, and divide the rows
PARTITION = 16  # give the children their entries or histograms
EVERY_STEP = OPEN | SEARCH | SEARCH_INSIDES | SETTLE | PARTITION


def run_steps(
    criterion: Criterion,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    output: Output,
    stack: HistogramStack | None,
    surrogates: bool | None,
    steps: int,
    node: Node,
    columns: tuple[int, int],
    budget: int,
) -> tuple[Any, ...]:
    """Take waiting nodes through `steps` until `budget` rows are done or the output is full.

    Threads that share one node call this a step at a time, each with its own columns; one
    entry point compiles faster than five. `stack` or `surrogates` is None to leave their code out.
    Return the fields of the last node.
    """
    while True:
        if steps & OPEN:
            node = _open(criterion, table, limits, scratch, output, stack)
        record = output.nodes[output.counts[NODES] - 1]
        rows = node.stop - node.start
        if may_split(record["depth"], rows, limits) and node.error > limits.min_error_to_split:
            if stack is not None and rows >= stack.fewest_rows:
                _by_histograms(
                    criterion, node, record, table, limits, scratch, output, stack, steps, columns
                )
            else:
                _by_entries(
                    criterion,
                    node,
                    record,
                    table,
                    limits,
                    scratch,
                    output,
                    surrogates,
                    steps,
                    columns,
                )
        budget -= rows
        if budget <= 0 or not output.counts[WAITING] or _is_full(output, table):
            return node[:]


# The growers announce their work. With no stack there is half as much to compile.
WITHOUT_HISTOGRAMS = Kernel(run_steps, lambda *_: 0, compile_seconds=4)
WITH_HISTOGRAMS = Kernel(run_steps, lambda *_: 0, compile_seconds=4, edition="_with_histograms")


@helper
def _open(
    criterion: Any,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    output: Output,
    stack: HistogramStack | None,
) -> Node:
    """Describe the next node, and ready it for the search that suits its size."""
    record = next_record(output)
    start, stop = record["start"], record["stop"]
    if stack is None:
        entries = table.entries[-1, in_window(table, start, stop)]
        node: Node = criterion.prepare(start, stop, entries)
    elif not may_split(record["depth"], stop - start, limits):
        node = criterion.describe(start, stop)
    elif stop - start < stack.fewest_rows:
        node = criterion.prepare(start, stop, table.entries[-1, :0])  # sums need no entries
        if (
            node.error > limits.min_error_to_split
            and not table.window[0] <= start < table.window[1]
        ):
            sort_window(table, criterion.rows.at, scratch.bins, start, stop)
    else:
        is_counted = len(stack.class_slots) > 0 and not criterion.rows.weighted  # and so exact
        if take_histogram(stack, start, stop) and (is_counted or record["depth"] > CHAIN_DEPTH):
            node = describe_by_histogram(criterion, table.codes, scratch.bins, stack, start, stop)
        else:
            node = criterion.describe(start, stop)
        _record_figures(record, node)  # before its value gives way to an ancestor's
        return in_histogram_quanta(criterion, stack, node)
    _record_figures(record, node)
    return node


@inline
def _record_figures(record: Any, node: Node) -> None:
    record["weight"] = node.weight
    record["value"] = node.value
    record["error"] = node.error


@inline
def _by_histograms(
    criterion: Any,
    node: Node,
    record: Any,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    output: Output,
    stack: HistogramStack,
    steps: int,
    columns: tuple[int, int],
) -> None:
    """Take an open node through these steps, by its histograms."""
    if steps & SEARCH:
        search_edges(criterion, node, record, table, limits, scratch, stack, columns)
    if steps & SEARCH_INSIDES:
        search_insides(criterion, node, record, table, limits, scratch, stack, columns)
    if steps & SETTLE:
        settle_histograms(criterion, node, record, table, limits, scratch, output, stack)
    if steps & PARTITION and record["n_tests"]:
        partition_histograms(criterion, node, table, scratch, output, stack, columns)


@inline
def _by_entries(
    criterion: Criterion,
    node: Node,
    record: Any,
    table: Table,
    limits: NodeLimits,
    scratch: Scratch,
    output: Output,
    surrogates: bool | None,
    steps: int,
    columns: tuple[int, int],
) -> None:
    """Take an open node through these steps, by its sorted columns."""
    if steps & OPEN:
        scratch.best_gain[0] = -math.inf
    if steps & OPEN and is_shortlisting(criterion, node, table, is_forced(record, limits)):
        shortlist_columns(criterion, node, table, limits, scratch)
    if steps & (SEARCH | SETTLE):
        criterion.focus(node, table.entries[0, in_window(table, node.start, node.stop)])
    if steps & SEARCH:
        search_entries(criterion, node, record, table, limits, scratch, columns)
    if steps & SETTLE:
        settle_entries(criterion, node, record, table, limits, scratch, output, surrogates)
    if steps & PARTITION and record["n_tests"]:
        partition_entries(node, record, table, limits, scratch, output, columns)


@inline
def _is_full(output: Output, table: Table) -> bool:
    """Tell whether the output may lack the room for one more node."""
    tests = 1 + MAX_SURROGATES
    return bool(
        output.counts[NODES] == len(output.nodes)
        or output.counts[TESTS] + tests >= len(output.tests)
        or output.counts[LEVELS] + tests * table.max_levels > len(output.levels)
    )
