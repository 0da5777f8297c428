"""What cross-validation needs from a grower."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding
from frametree.model.grown import Grown
from frametree.runtime.compiled import Array
from frametree.runtime.workers import A, R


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
