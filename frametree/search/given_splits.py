"""What a search would have recorded of splits that were chosen elsewhere, as an edit's are."""

from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.features.keys import MISSING
from frametree.model.grown import NODE
from frametree.model.shape import Shape
from frametree.model.summaries import Summary
from frametree.model.walk import LEFT, RIGHT, UNDECIDED, is_heavier
from frametree.runtime.compiled import Array, kernel_taking
from frametree.runtime.workers import Workers
from frametree.search.criteria.base import Criterion, Rows, node_without_quanta
from frametree.search.layout import Layout
from frametree.search.sorted.routing import new_test
from frametree.search.sorted.surrogates import add_surrogates
from frametree.search.sorted_block import sort_block
from frametree.search.state import NODES, TESTS, Output, Scratch, Table, allocate_output, rows_of
from frametree.search.step_runner import allocate_scratch, allocate_table


def nodes_with_ranges(shape: Shape, leaf: Array) -> Array:
    """Return a tree's nodes, each with its run of the rows in leaf order and no figures yet."""
    rows_in_leaf = np.bincount(leaf, minlength=len(shape.right))
    nodes = np.zeros(len(rows_in_leaf), NODE)
    nodes["start"] = rows_in_leaf.cumsum() - rows_in_leaf
    nodes["stop"] = nodes["start"] + shape.sum_up(rows_in_leaf).astype(np.int64)
    nodes["depth"] = shape.depth
    nodes["n_tests"] = ~shape.is_leaf
    return nodes


def measure_nodes(
    block: Block, layout: Layout, criterion_type: type[Criterion], shape: Shape, leaf: Array
) -> tuple[Array, Summary]:
    """Return the nodes and summary of a tree, from each row's leaf. An empty node stays at 0."""
    nodes = nodes_with_ranges(shape, leaf)
    rows = rows_of(block, layout, np.argsort(leaf, kind="stable").astype(np.uint32))
    (criterion,) = criterion_type.allocate(rows, 1, 1)
    cost = criterion_type.cost(block)
    for node in nodes:
        start, stop = int(node["start"]), int(node["stop"])
        if start == stop:
            continue
        entries = np.arange(start, stop, dtype=np.uint32)
        if criterion_type.sorts_target:
            entries = entries[np.argsort(block.target[rows.at[start:stop]], kind="stable")]
        figures = _measure_node(criterion, start, stop, entries, cost)
        node["weight"], node["value"], node["error"] = figures
    return nodes, criterion_type.roll_up(shape, criterion_type.summarise(rows, nodes))


@kernel_taking(lambda criterion, start, stop, entries, cost: 4 * cost * len(entries))
def _measure_node(
    criterion: Criterion, start: int, stop: int, entries: Array, cost: int
) -> tuple[float, float, float]:
    node = criterion.prepare(start, stop, entries)
    return node.weight, node.value, node.error


class Surrogates(NamedTuple):
    tests: Array  # from the best down
    levels: Array  # the keys that they list
    left_is_heavier: bool  # once they have routed the rows that lack the split's own feature


def find_surrogates(
    block: Block,
    layout: Layout,
    criterion: type[Criterion],
    is_allowed: Array | None,
    feature: int,
    goes_left: Array,
) -> Surrogates:
    """Return the surrogates for a split of all these rows by one feature."""
    columns = sort_block(block, layout, criterion, Workers(1))
    if is_allowed is None:
        is_allowed = np.ones(layout.n_features, bool)
    table = allocate_table(columns, is_allowed, copies_entries=False)
    is_missing = block.keys_of(feature) == MISSING
    table.sides[:] = np.where(is_missing, UNDECIDED, np.where(goes_left, LEFT, RIGHT))
    left_weight = float(block.weight[table.sides == LEFT].sum())
    right_weight = float(block.weight[table.sides == RIGHT].sum())
    output = allocate_output(np.empty(0, NODE), 1, table.max_levels)
    output.nodes[:] = np.zeros(1, NODE)
    missing_left = is_heavier(left_weight, right_weight)
    output.nodes["missing_left"] = missing_left
    new_test(output, feature)
    output.counts[NODES] = output.counts[TESTS] = 1
    rows = rows_of(block, layout, np.arange(len(block), dtype=np.uint32))
    _add_surrogates(rows, table, allocate_scratch(columns), output, left_weight, right_weight)
    is_left = np.where(table.sides == UNDECIDED, missing_left, table.sides == LEFT)
    left_is_heavier = is_heavier(block.weight[is_left].sum(), block.weight[~is_left].sum())
    _, tests, levels = output.piece()
    return Surrogates(tests[1:], levels, bool(left_is_heavier))


@kernel_taking(lambda rows, table, *_: 10 * table.entries.size, compile_seconds=1.5)
def _add_surrogates(
    rows: Rows, table: Table, scratch: Scratch, output: Output, left: float, right: float
) -> None:
    node = node_without_quanta(0, len(rows.at), 0.0, 0.0, 0.0, 0.0)
    add_surrogates(rows, node, output.nodes[0], table, scratch, output, left, right)
