"""The criterion's statistics at the nodes of a tree whose rows have been routed already."""

import numpy as np

from frametree.edit.sample import Encoded
from frametree.model.grown import NODE
from frametree.model.shape import Shape
from frametree.runtime.compiled import Array, kernel_taking
from frametree.search.criteria.base import Criterion
from frametree.search.state import rows_of


def measure_nodes(encoded: Encoded, shape: Shape, leaf: Array) -> tuple[Array, Array]:
    """The nodes and summary of a `Grown`. A node that no row reaches is left at zero."""
    block, kind = encoded.block, encoded.criterion
    in_leaf = np.bincount(leaf, minlength=len(shape.right))
    nodes = np.zeros(len(in_leaf), NODE)
    nodes["start"], nodes["depth"] = in_leaf.cumsum() - in_leaf, shape.depth
    nodes["stop"] = nodes["start"] + shape.sum_up(in_leaf).astype(np.int64)
    nodes["n_tests"] = ~shape.is_leaf
    rows = rows_of(block, encoded.encoding, np.argsort(leaf, kind="stable").astype(np.uint32))
    (criterion,) = kind.allocate(rows, 1, 1)
    cost = kind.cost(block)
    for node in nodes:
        start, stop = int(node["start"]), int(node["stop"])
        entries = np.arange(start, stop, dtype=np.uint32)
        if kind.sorts_target:
            entries = entries[np.argsort(block.target[rows.at[start:stop]], kind="stable")]
        if start < stop:
            found = _prepare(criterion, start, stop, entries, cost)
            node["weight"], node["value"], node["error"] = found
    return nodes, kind.roll_up(shape, kind.summarise(rows, nodes))


@kernel_taking(lambda criterion, start, stop, entries, cost: 4 * cost * len(entries))
def _prepare(
    criterion: Criterion, start: int, stop: int, entries: Array, cost: int
) -> tuple[float, float, float]:
    node = criterion.prepare(start, stop, entries)
    return node.weight, node.value, node.error
