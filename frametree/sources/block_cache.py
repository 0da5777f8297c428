"""Keep a text file's blocks of cells in memory, so that the file is split only once."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl

_CELL_BYTES = 16  # that polars takes for each cell, besides its text


@dataclass
class Allowance:
    """The memory that is left for the caches of a table's files, which share it."""

    n_bytes: float = 0


class BlockCache:
    """All the blocks of one file, if they fit within the allowance, and otherwise none."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._blocks: list[pl.DataFrame] | None = None

    @property
    def is_filled(self) -> bool:
        """Whether it has the blocks, so that the file will not be read again."""
        return self._blocks is not None

    def blocks(self, read: Callable[[], Iterator[pl.DataFrame]]) -> Iterator[pl.DataFrame]:
        """Return the blocks from memory, or else from a new pass that `read` starts."""
        if self._blocks is not None:
            return iter(self._blocks)
        unread = read()
        ahead = deque[pl.DataFrame]()
        while self._allowance.n_bytes > 0:
            cells = next(unread, None)
            if cells is None:
                self._blocks = list(ahead)
                return iter(self._blocks)
            ahead.append(cells)
            n_cells = cells.height * cells.width
            self._allowance.n_bytes -= cells.estimated_size() + _CELL_BYTES * n_cells
        # They do not fit, so each block that was read ahead is freed as soon as it has been used.
        return itertools.chain((ahead.popleft() for _ in range(len(ahead))), unread)
