"""What cross-validation and pruning need of a grown tree's predictions."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.model.figures import Total
from frametree.model.grown import Grown
from frametree.model.leaves.losses import sums_along_paths
from frametree.model.shape import Shape
from frametree.model.walk import Router
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.targets import Target


class Estimates(ABC):
    """Every node's prediction. Arrays are by node, and a class is its index among the classes.

    Methods that take `nodes`, `regressors` and `rows` work on pairs: row `rows[i]` of the
    regressors, at node `nodes[i]`.
    """

    strengths: ClassVar[tuple[float, ...]] = (0, 1, 3, 10, 30, 100, 300)  # of shrinkage, in rows
    least_slack: ClassVar = 0.0  # the share of the held-out loss that a smaller tree may always add
    # Whether the root is a model in itself, which explains most of what the tree does.
    has_useful_root: ClassVar = False
    # Whether one split does the work of many, so that the folds' trees may not stand for the whole.
    has_unsteady_splits: ClassVar = False

    target_type: Target

    @classmethod
    @abstractmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        """Return a grown tree's predictions at each strength of shrinkage."""

    @classmethod
    def constant_loss(cls, grown: Grown) -> float | None:
        """Return the validation loss of the mean, or None if that is what the root predicts."""
        return None

    @abstractmethod
    def averages(self) -> Array:
        """Return each node's outputs, were they the same for all its rows."""

    def outputs(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        """Return for each row its number, or its probability of each class."""
        return np.asarray(self.averages()[nodes])

    def predict(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        """Return for each row the number or the class that its outputs decide."""
        return self.target_type.decide(self.outputs(nodes, regressors, rows))

    def loss(self, nodes: Array, block: Block, rows: Array) -> Array:
        """Return the validation loss of each of these rows at the matching node."""
        return self.target_type.validation_loss(
            self.outputs(nodes, block.regressors, rows), block.target[rows]
        )

    @classmethod
    def loss_sums(
        cls, estimates: Sequence[Self], shape: Shape, router: Router, scale: float, total: Total
    ) -> Iterator[Array]:
        """Return for each estimate the sums that `losses.py` defines, over the rows of `total`."""
        losses = [leaves.loss for leaves in estimates]
        sums: Array = total(functools.partial(sums_along_paths, shape, router, losses, scale))
        return iter(sums)

    @abstractmethod
    def loss_bound(self, shape: Shape, rows: Array, error: Array, confidence: float) -> Array:
        """Return an upper bound on each node's loss, from its training rows alone."""
