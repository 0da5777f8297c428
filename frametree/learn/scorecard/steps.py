"""The kernels that grow a scorecard, and that fit one whose splits are given.

A tree grows in rounds, each of which splits the best of its leaves. Their children have no rows in
common, so threads can share them out.
"""

from typing import NamedTuple

import numpy as np

from frametree.learn.scorecard.changes import Changes, choose_changes, sum_slots
from frametree.learn.scorecard.links import deviance_at, mean_at
from frametree.learn.scorecard.node_fit import Newton, fit_changes, inherit, measure_root
from frametree.learn.scorecard.rows import EVERY_ROW, score_of
from frametree.learn.scorecard.selection import TIE
from frametree.learn.scorecard.splits import Splitter, find_split
from frametree.learn.scorecard.tree_state import (
    NO_SPLIT,
    Nodes,
    TreeRows,
    draw_sample,
    first_share,
    is_enough,
    larger_share,
)
from frametree.runtime.compiled import (
    Array,
    helper,
    inline,
    kernel_taking,
    passed_whole,
    signed,
    unsigned,
)

_STEPS_PER_CELL = 100  # of plain Python, for each row and column at each depth
_COMPILE_SECONDS = 4.0
_SPLIT_EACH_ROUND = 0.2  # of the leaves, and one more


@passed_whole
class Fitter(NamedTuple):
    """All that fitting a node's equation needs."""

    tree: TreeRows
    changes: Changes
    newton: Newton
    columns: Array  # that any term is of


def _steps(fitter: Fitter, *_: object) -> float:
    return _STEPS_PER_CELL * len(fitter.tree.order) * len(fitter.columns)


@kernel_taking(_steps, _COMPILE_SECONDS)
def grow_nodes(
    fitter: Fitter, splitter: Splitter, nodes: Nodes, first: int, stop: int, goes_on: bool
) -> int:
    """Fit the new nodes from `first` to `stop`, and find their splits. Return the next new node.

    With `goes_on`, more rounds follow, until the arrays are full or no split gains enough.
    """
    while first < stop:
        for node in range(first, stop):
            if node:
                _fit_node(fitter, nodes, node)
            else:
                measure_root(fitter.tree, nodes, fitter.columns)
            _search(fitter, splitter, nodes, node)
        first = stop
        if goes_on:
            stop = _split_best_leaves(nodes, stop)
    return stop


@kernel_taking(lambda nodes, n_nodes: n_nodes * n_nodes)
def split_best_leaves(nodes: Nodes, n_nodes: int) -> int:
    """Begin a round, and return the number of nodes with its new ones."""
    return _split_best_leaves(nodes, n_nodes)


@helper
def _split_best_leaves(nodes: Nodes, n_nodes: int) -> int:
    n_splits = min(1 + int(_SPLIT_EACH_ROUND * n_nodes / 2), (len(nodes.records) - n_nodes) // 2)
    new = n_nodes
    for _ in range(n_splits):
        node = _best_leaf(nodes, n_nodes)
        if node < 0:
            break
        record = nodes.records[node]
        record["left"] = new
        for child in range(new, new + 2):
            nodes.records[child]["start"] = record["start"] if child == new else record["middle"]
            nodes.records[child]["stop"] = record["middle"] if child == new else record["stop"]
            nodes.records[child]["depth"] = record["depth"] + 1
            nodes.records[child]["parent"] = node
        new += 2
    return new


@kernel_taking(_steps, _COMPILE_SECONDS / 2)
def fit_nodes(fitter: Fitter, nodes: Nodes, given_changes: Array, chosen: Array) -> None:
    """Fit the equation of every node, whose rows are known. An empty one has its parent's.

    Unless it is empty, `given_changes` says by node and term which are to change.
    """
    measure_root(fitter.tree, nodes, fitter.columns)
    for node in range(1, len(nodes.records)):
        if nodes.records[node]["start"] == nodes.records[node]["stop"]:
            inherit(nodes, node)
        elif len(given_changes):
            count = 0
            for index in range(given_changes.shape[1]):
                chosen[count] = index
                count += given_changes[node, index]
            inherit(nodes, node)
            table = fitter.changes.selection.table
            fit_changes(fitter.tree, nodes, node, table, chosen[:count], fitter.newton)
        else:
            _fit_node(fitter, nodes, node)


@kernel_taking(lambda fitter, splitter, nodes, rows: 10 * len(rows) * len(fitter.columns))
def deviance_on(fitter: Fitter, splitter: Splitter, nodes: Nodes, held_out: Array) -> float:
    """Return the deviance of the tree so far on some other rows."""
    rows = fitter.tree.rows
    deviance = 0.0
    for i in range(len(held_out)):
        row = held_out[i]
        node = signed(0)
        while nodes.records[node]["left"]:
            number = splitter.histograms.binned[row, nodes.records[node]["feature"]]
            node = nodes.records[node]["left"] + (not _goes_left(splitter, nodes, node, number))
        score = score_of(rows, nodes.curves[node], fitter.columns, row)
        mean = mean_at(rows.link, score)
        deviance += rows.weight[row] * deviance_at(rows.link, rows.response[row], score, mean)
    return deviance


@helper
def _fit_node(fitter: Fitter, nodes: Nodes, node: int) -> None:
    record = nodes.records[node]
    selection = fitter.changes.selection
    inherit(nodes, node)
    choose_changes(
        fitter.tree, fitter.changes, record["start"], record["stop"], nodes.coefficients[node]
    )
    chosen = selection.chosen[: selection.size[0]]
    fit_changes(fitter.tree, nodes, node, selection.table, chosen, fitter.newton)


@helper
def _search(fitter: Fitter, splitter: Splitter, nodes: Nodes, node: int) -> None:
    """Find a node's split, on larger and larger samples until one is enough, and part its rows."""
    tree = fitter.tree
    limits = splitter.limits
    record = nodes.records[node]
    record["feature"] = NO_SPLIT
    is_forced = node == 0 and limits.first_column >= 0
    n_rows = record["stop"] - record["start"]
    is_settled = record["error"] <= limits.min_error_to_split and not is_forced
    if n_rows < limits.min_split or is_settled or record["depth"] >= limits.max_depth:
        return
    share = first_share(n_rows)
    while True:
        size, noise = draw_sample(tree, record["start"], record["stop"], share)
        if not node:  # the others have their sums from choosing their changes
            sum_slots(tree, fitter.changes, size)
        find_split(
            tree, fitter.changes, splitter, nodes, node, size, noise if noise < np.inf else 0.0
        )
        gain = record["gain"]
        if not is_enough(tree, share, noise, gain):
            share = larger_share(share)
            continue
        record["priority"] = np.inf if is_forced else gain - splitter.least_gain * noise
        is_wanted = is_forced or (record["priority"] > 0 and gain >= limits.min_gain)
        if is_wanted and record["feature"] != NO_SPLIT and _partition(tree, splitter, nodes, node):
            return
        if share == EVERY_ROW or not is_wanted:
            record["feature"] = NO_SPLIT
            return
        share = EVERY_ROW  # since the sample misjudged the sizes of the sides


@helper
def _best_leaf(nodes: Nodes, n_nodes: int) -> int:
    best = -1
    most = 0.0
    for node in range(n_nodes):
        record = nodes.records[node]
        is_open = not record["left"] and record["feature"] != NO_SPLIT
        if is_open and record["priority"] > most * (1 + TIE):
            best = node
            most = record["priority"]
    return best


@inline
def _goes_left(splitter: Splitter, nodes: Nodes, node: int, number: int) -> bool:
    record = nodes.records[node]
    if splitter.is_category[record["feature"]]:
        return nodes.goes_left[node, number]  # type: ignore[no-any-return]
    return number <= record["last_left"] if number else record["missing_left"]  # type: ignore[no-any-return]


@helper
def _partition(tree: TreeRows, splitter: Splitter, nodes: Nodes, node: int) -> bool:
    """Put a node's left rows first, and tell whether the sides are within the limits.

    Its record gets the bins that the rows fill on either side of a cut.
    """
    record = nodes.records[node]
    feature = unsigned(record["feature"])
    spare = tree.sample.rows
    middle = record["start"]
    n_right = n_missing = last_left = 0
    first_right = signed(1 << 16)
    left_weight = 0.0
    for i in range(record["start"], record["stop"]):
        row = tree.order[unsigned(i)]
        number = signed(splitter.histograms.binned[row, feature])
        is_left = signed(_goes_left(splitter, nodes, node, number))
        tree.order[unsigned(middle)] = spare[unsigned(n_right)] = row
        middle += is_left
        n_right += 1 - is_left
        n_missing += number == 0
        last_left = max(last_left, number * is_left)
        first_right = min(first_right, number + ((is_left | (number == 0)) << 16))
        if splitter.limits.min_weight:
            left_weight += is_left * tree.rows.weight[row]
    for i in range(n_right):
        tree.order[middle + i] = spare[i]
    record["middle"] = middle
    record["missing_rows"] = n_missing
    record["last_left"] = last_left
    record["first_right"] = first_right if first_right < 1 << 16 else 0
    is_small = min(middle - record["start"], n_right) < splitter.limits.min_leaf
    is_light = min(left_weight, record["weight"] - left_weight) < splitter.limits.min_weight
    return not (is_small or is_light)
