"""What cross-validation needs from whatever holds a fit's rows, in memory or in shards."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from frametree.encode.block import Block, join_blocks
from frametree.encode.tags import Fold
from frametree.folds.lots import draw_lots, hash_rows, rows_in_share
from frametree.folds.rows import Rows, RowsWithColumns
from frametree.model.grown import Grown
from frametree.runtime.workers import A, R


class Trainer(Rows, Protocol):
    """Grows trees on a fit's rows, and measures them."""

    def grow(
        self,
        min_leaf: int,
        fold: Fold | None = None,
        share: float = 1.0,
        min_error_to_split: float = 0.0,
    ) -> Grown:
        """Grow a tree on all the rows, or on the `share` of their weight that is outside a fold.

        A node with no more error than `min_error_to_split` is sure to be pruned, so is not split.
        """

    def total(
        self,
        measure: Callable[[Block], R],
        fold: Fold | None = None,
        combine: Callable[[Any, Any], Any] = np.add,
    ) -> R:
        """Apply `measure` to each block of all the rows, or of a fold, and combine the results."""

    def map(self, task: Callable[[A], R], items: Iterable[A]) -> list[R]:
        """Run tasks that call `grow` and `total`, side by side where that pays."""


class RowHolder(Trainer, RowsWithColumns, Protocol):
    """A trainer that holds the table's own rows, and not a transformation of them."""


def gather_rows(trainer: Trainer, max_rows: int) -> Block:
    """Return all the rows as one block, or a random sample of about `max_rows` of them."""
    share = max_rows / trainer.encoding.rows
    if share < 1 and not trainer.encoding.n_folds:
        draw_lots(trainer, hash_rows(trainer))
    parts = list(trainer.by_part(functools.partial(_sample_of_block, share)))
    return join_blocks(parts) if len(parts) > 1 else parts[0].with_tags(dict(parts[0].tags))


def _sample_of_block(share: float, block: Block) -> Block:
    return block if share >= 1 else rows_in_share(share, block)
