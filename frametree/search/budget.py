"""How a memory limit is spent."""

from typing import NamedTuple

from frametree.encode.encoding import Encoding
from frametree.encode.roles import Roles
from frametree.runtime.errors import FrametreeError
from frametree.runtime.memory import SMALLEST_ALLOWANCE

_MOST_ROWS_IN_MEMORY = 2**31 - 1
_FEWEST_ROWS = 200
_LARGEST_SHARD = 64 * 10**6
_NODE_COPIES = 4  # while the nodes are joined, pruned and named
_CLASS_COPIES = 6  # of a node's weight for each class: summed, shrunk, and put in the table


class TooManyNodesError(FrametreeError):
    """The nodes of a tree would pass the memory limit. A larger leaf size may yet fit."""


class Budget(NamedTuple):
    """A memory limit in bytes, and the sizes that follow from it."""

    limit: int
    threads: int
    block_row: int  # bytes of one encoded row
    fit_row: int  # bytes of one row during a fit in memory

    @property
    def rows_in_memory(self) -> int:
        # The frame that was read is held until it has been encoded.
        return min(self.limit // (self.fit_row + self.block_row), _MOST_ROWS_IN_MEMORY)

    @property
    def shard_rows(self) -> int:
        # A shard in flight is held as read, as encoded and as written, and freed memory lingers.
        size = min(self.limit // (7 * (self.threads + 1)), _LARGEST_SHARD)
        return max(size // self.block_row, _FEWEST_ROWS)

    @property
    def node_rows(self) -> int:
        """The most rows of a node that is finished in memory.

        Each thread finishes one node, and a third of the limit is left for the tree.
        """
        rows = 2 * self.limit // (3 * self.threads * self.fit_row)
        return min(max(rows, _FEWEST_ROWS), _MOST_ROWS_IN_MEMORY)

    @property
    def numbers_per_pass(self) -> int:
        """The most numbers that the histograms of one pass over the shards may hold."""
        return min(max(self.limit // (8 * 4 * (self.threads + 3)), 100_000), 2_000_000)

    @property
    def level_bytes(self) -> int:
        """The room for the totals of one category's levels."""
        return max(self.limit // 4, SMALLEST_ALLOWANCE)

    def check_nodes(self, size: int) -> None:
        """Refuse a tree whose nodes take `size` bytes, if their copies would pass the limit."""
        _check_node_memory(size, self.limit)


def budget_for(roles: Roles, limit: int, threads: int) -> Budget:
    columns = len(roles.features) + len(roles.fold_sources)
    value_bytes = 8 * (columns + len(roles.regressors))
    block_row = value_bytes + 28
    fit_row = block_row + value_bytes + 64
    if roles.regressors:
        fit_row += 64
    return Budget(limit, threads, block_row, fit_row)


def class_bytes(encoding: Encoding) -> int:
    """Return the bytes of a node's classes at the peak. The folds try every shrinkage at once."""
    return 8 * encoding.n_classes * _CLASS_COPIES * (2 if encoding.n_folds else 1)


def check_class_memory(node_bytes: int, limit: int | None, n_nodes: int) -> None:
    """Refuse a tree whose nodes' classes outgrow the limit, as they can before its rows do."""
    if limit is not None:
        _check_node_memory(n_nodes * node_bytes // _NODE_COPIES, limit)


def _check_node_memory(size: int, limit: int) -> None:
    if _NODE_COPIES * size > max(limit, SMALLEST_ALLOWANCE):
        raise TooManyNodesError(
            f"The tree's nodes alone would pass the memory limit of {limit:,} bytes. "
            "Raise min_samples_leaf or memory_limit, or set max_depth."
        )
