"""What cross-validation needs from whatever holds a fit's rows, in memory or in shards."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from frametree.encode.bins import sample_keys
from frametree.encode.block import Block, join_blocks
from frametree.encode.encoding import Encoding
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.runtime.workers import A, R
from frametree.search.units import Refold, find_units


class Trainer(Protocol):
    """Grows trees on a fit's rows, and measures them."""

    encoding: Encoding

    def grow(
        self,
        min_leaf: int,
        fold: int | None = None,
        share: float = 1.0,
        min_error_to_split: float = 0.0,
    ) -> Grown:
        """Grow a tree on all the rows, or on the `share` of their weight that is outside a fold.

        A node with no more error than `min_error_to_split` is sure to be pruned, so is not split.
        """

    def total(
        self,
        measure: Callable[[Block], R],
        fold: int | None = None,
        combine: Callable[[Any, Any], Any] = np.add,
    ) -> R:
        """Apply `measure` to each block of all the rows, or of a fold, and combine the results."""

    def map(self, task: Callable[[A], R], items: Iterable[A]) -> list[R]:
        """Run tasks that call `grow` and `total`, side by side where that pays."""


class RowHolder(Trainer, Protocol):
    """A trainer that holds the table's own rows, and not a transformation of them."""

    def refold(self, refold: Refold, encoding: Encoding) -> None:
        """Change the rows' folds and columns in place, so that the old ones are freed."""


def make_grouped_folds(rows: RowHolder, options: Options) -> None:
    """Drop the features that are ids, and make folds that hold out whole groups or periods."""
    encoding, refold = find_units(
        rows.encoding, options, lambda measure, combine: rows.total(measure, None, combine)
    )
    if refold:
        rows.refold(refold, encoding)


def gather_rows(trainer: Trainer, max_rows: int) -> Block:
    """Return all the rows as one block, or an even sample of about `max_rows` of them."""
    sample = functools.partial(_sample_of_block, max_rows / trainer.encoding.rows)
    return join_blocks(trainer.total(sample, None, operator.add))


def _sample_of_block(share: float, block: Block) -> list[Block]:
    if share >= 1:
        return [block]
    return [block.take(sample_keys(np.arange(len(block)), round(share * len(block))))]
