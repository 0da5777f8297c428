"""All that the rest of the package may ask of a kind of leaf."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import polars as pl

from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding
from frametree.features.feature import Feature
from frametree.model.figures import Figures, Total
from frametree.model.formula import Formula
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.leaves.losses import sums_along_paths
from frametree.model.metrics import Metric
from frametree.model.shape import Shape
from frametree.model.walk import Router
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError

if TYPE_CHECKING:
    from frametree.model.model import Model


class Leaves(ABC):
    """Every node's prediction. Arrays are by node, and a class is its place among the classes."""

    title: ClassVar[str]
    table_columns: ClassVar[dict[str, pl.DataType]] = {}  # beyond `value`
    strengths: ClassVar[tuple[float, ...]] = (0, 1, 3, 10, 30, 100, 300)  # of shrinkage, in rows
    metrics: ClassVar[dict[str, Metric]]
    has_equations: ClassVar = False  # which take more room in a rule or a picture than a value

    # Fitting

    @classmethod
    @abstractmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        """The predictions at each strength of shrinkage."""

    def completed(self, grown: Grown, encoding: Encoding, total: Total) -> Self:
        """With whatever needs a last pass over the rows, which `Trainer.total` makes."""
        return self

    @abstractmethod
    def figures(self, grown: Grown, encoding: Encoding, total: Total) -> Figures: ...

    @abstractmethod
    def loss(self, nodes: Array, block: Block, rows: Array) -> Array:
        """The validation loss of each of these rows at the matching node."""

    @classmethod
    def loss_sums(
        cls, estimates: Sequence[Self], shape: Shape, router: Router, unit: float, total: Total
    ) -> Iterator[Array]:
        """For each estimate, the sums that `losses.py` defines, over the rows of `total`."""
        losses = [leaves.loss for leaves in estimates]
        return iter(total(functools.partial(sums_along_paths, shape, router, losses, unit)))

    @abstractmethod
    def loss_bound(self, shape: Shape, rows: Array, error: Array, confidence: float) -> Array:
        """An upper bound on each node's loss, from its training rows alone."""

    # The node table

    @abstractmethod
    def to_columns(self, encoding: Encoding) -> dict[str, pl.Series]: ...

    @classmethod
    @abstractmethod
    def from_table(cls, table: pl.DataFrame, header: Header) -> Self:
        """Raises ValueError unless the columns are complete."""

    def check(self, table: pl.DataFrame, shape: Shape) -> None:  # noqa: B027
        """Raise ValueError unless the columns agree with each other."""

    @abstractmethod
    def compared(self) -> list[Array]:
        """What must be equal, to rounding, in two equal trees."""

    # Predicting

    def regressors_at(self, nodes: Array) -> dict[int, Feature]:
        """By position, the regressors that these nodes use."""
        return {}

    @abstractmethod
    def outputs(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        """A row of numbers for each of the rows, which may be averaged before `decide`."""

    @abstractmethod
    def decide(self, outputs: Array) -> Array: ...

    def predict(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return self.decide(self.outputs(nodes, regressors, rows))

    @abstractmethod
    def as_series(self, predicted: Array) -> pl.Series:
        """In the type that users get."""

    @abstractmethod
    def formula(self, shape: Shape) -> Formula: ...

    def probabilities_by_name(self) -> dict[str, Array]:
        raise FrametreeError(
            "This is a regression tree, so it has no class probabilities. Use predict, or fit "
            'with task="classification".'
        )

    @abstractmethod
    def explained_by_shap(self, label: object) -> Array: ...

    # Judging

    @abstractmethod
    def targets(self, target: Feature, values: pl.Series) -> Array:
        """A target column as `predict` would give it. A class that the tree never saw is -1."""

    def training_losses(self, model: "Model") -> Array:
        """By node, the total validation loss of its training rows, without class weights."""
        return model.array("fitted_error")

    def root_loss(self, model: "Model") -> float:
        """The same at the root, with rows weighted as cross-validation weights them."""
        return float(model.table["error"][0])

    def own_weights(self, weight: Array) -> Array:
        """Each node's weight without class weights."""
        return weight

    def shown_classes(self, label: object) -> Array | None:
        """By node, the class whose rate is shown: the named, the focus or else the predicted."""
        if label is not None:
            raise FrametreeError("label= names a class, and this is a regression tree.")
        return None

    def meant_class(self, label: object, what: str) -> int:
        """The class for an output that must mean the same after a retrain."""
        raise FrametreeError("This is a regression tree, so it has no classes.")

    def class_totals(self) -> Array:
        """By node and class: the training rows' own weight."""
        raise FrametreeError("This is a regression tree, so it has no classes.")

    def is_held(self, nodes: Array, regressors: Array) -> Array:
        """Whether each row's inputs or result were held within its node's range."""
        return np.zeros(len(nodes), bool)

    def importances(self, model: "Model") -> tuple[Array, dict[str, float]]:
        """What each split gains, and what each regressor adds to that."""
        return np.maximum(model.shape.step_gains(model.array("error")), 0), {}

    # Wording

    @abstractmethod
    def value_text(self, node: int, digits: int) -> str: ...

    def terms(self, node: int, digits: int) -> list[str]:
        """The whole prediction, in parts between which a line may break."""
        return [self.value_text(node, digits)]

    def text(self, node: int, digits: int = 6) -> str:
        return " ".join(self.terms(node, digits))

    @abstractmethod
    def training_text(self, shape: Shape, error: Array, training: str) -> list[str]:
        """How well the tree fits its own rows, where there is something to say."""

    def held_text(self, node: int) -> str:
        """The ranges that inputs and result are held within, if they are."""
        return ""

    def description(self) -> list[str]:
        return []

    @abstractmethod
    def shades(self) -> Array:
        """What a picture colours each node by: a value, or a row of class shares."""
