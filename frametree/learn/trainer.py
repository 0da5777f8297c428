"""What cross-validation needs from a grower."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from frametree.encode.batch import Block
from frametree.encode.bins import sample_keys
from frametree.encode.encoding import Encoding
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.workers import A, R
from frametree.search.units import Refold, find_units


class Trainer(Protocol):
    encoding: Encoding

    def grow(
        self, min_leaf: int, fold: int | None = None, share: float = 1.0, least_error: float = 0.0
    ) -> Grown:
        """Grow on the rows outside a fold, which hold `share` of the weight; or on all.

        A node with no more than `least_error` is sure to be pruned, so it need not be split.
        """

    def total(
        self,
        measure: Callable[[Block], Array],
        fold: int | None = None,
        combine: Callable[[Array, Array], Array] = np.add,
    ) -> Array:
        """Combine a measure over the blocks of one fold, or of all rows."""

    def each(self, job: Callable[[A], R], items: Iterable[A]) -> list[R]:
        """Run jobs that call `grow` and `total`, side by side where that pays."""


class Holder(Trainer, Protocol):
    """A trainer that holds the table's own rows."""

    def refold(self, refold: Refold, encoding: Encoding) -> None:
        """Change the rows in place, so that the old ones are freed."""


def hold_out_units(trainer: Holder, options: Options) -> None:
    """Take the ids away, and make folds that hold out whole units."""
    encoding, refold = find_units(
        trainer.encoding, options, lambda measure, combine: trainer.total(measure, None, combine)
    )
    if refold:
        trainer.refold(refold, encoding)


def sample_of(trainer: Trainer, most: int) -> Block:
    """All the rows, or about so many of them."""
    take = functools.partial(_some_rows, most / trainer.encoding.rows)
    blocks: Any = trainer.total(take, None, operator.add)
    parts = {name: [getattr(block, name) for block in blocks] for name in Block.__annotations__}
    keys = np.hstack(parts.pop("keys"))
    return Block(keys, **{name: np.concatenate(own) for name, own in parts.items()})


def _some_rows(share: float, block: Block) -> Any:
    rows = np.arange(len(block))
    return [block.take(sample_keys(rows, round(share * len(rows)))) if share < 1 else block]
