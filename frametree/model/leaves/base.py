"""The interface of a leaf type: all that the rest of the package may ask of one."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from frametree.encode.encoding import Encoding
from frametree.features.feature import Feature
from frametree.model.figures import ByLeaves
from frametree.model.formula import Formula
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.leaves.estimates import Estimates
from frametree.model.shape import Shape
from frametree.runtime.compiled import Array
from frametree.targets import Target
from frametree.targets.figures import Figures, figures_for
from frametree.targets.wording import Wording, wording_for


class Leaves(Estimates):
    """Every node's prediction, with all that a model saves, prints and exports of it."""

    title: ClassVar = "tree"
    has_shared_equation: ClassVar = False  # which says all that a tree of one leaf would
    table_columns: ClassVar[dict[str, pl.DataType]] = {}  # beyond `value`

    figure_columns: ClassVar[dict[str, pl.DataType]] = {}  # that only its node tables have

    @cached_property
    def target_figures(self) -> Figures[Any, Any]:
        return figures_for(self.target_type)

    @cached_property
    def wording(self) -> Wording[Any]:
        return wording_for(self.target_type)

    # Fitting

    def completed(self, grown: Grown, by_leaves: ByLeaves) -> Self:
        """Return these leaves with whatever needs a last pass over the rows."""
        return self

    @abstractmethod
    def figures(self, grown: Grown, by_leaves: ByLeaves) -> dict[str, Array]:
        """Return those columns of `FIGURES` and `figure_columns` that these leaves can give."""

    # The node table

    @abstractmethod
    def to_columns(self, encoding: Encoding) -> dict[str, pl.Series]:
        """Return the node table's `value` and `table_columns`."""

    @classmethod
    @abstractmethod
    def from_table(cls, table: pl.DataFrame, header: Header, target_type: Target) -> Self:
        """Read what `to_columns` wrote. Raise ValueError unless the columns are complete."""

    def check(self, table: pl.DataFrame, shape: Shape) -> None:
        """Raise ValueError unless the columns agree with each other."""

    @abstractmethod
    def compared(self) -> list[Array]:
        """Return the arrays that must be equal, to rounding, in two equal trees."""

    # Predicting

    def regressors_at(self, nodes: Array) -> dict[int, Feature]:
        """Return by position the regressors that these nodes use."""
        return {}

    def regressor_values(self, frame: pl.DataFrame, positions: Sequence[int]) -> Array:
        """Return a column for every regressor, reading only those at these positions."""
        return np.empty((frame.height, 0))

    @abstractmethod
    def formula(self, shape: Shape) -> Formula:
        """Return the formula of the prediction."""

    def output_formulas(self, shape: Shape) -> list[Formula]:
        """Return the formula of each output."""
        return [self.formula(shape)]

    def explained_by_shap(self, label: object) -> Array:
        """Return by node the output that SHAP values add up to."""
        return self.averages()[:, self.target_type.exported_output(label, "shap")].copy()

    # Judging

    def training_losses(self, table: pl.DataFrame) -> Array:
        """Return by node the total validation loss of its training rows, without class weights."""
        return table["fitted_error"].to_numpy()

    def loss_of_the_mean(self, table: pl.DataFrame) -> float:
        """Return what `training_losses` would total, were every row given the overall mean."""
        return float(self.training_losses(table)[0])

    def root_loss(self, table: pl.DataFrame) -> float:
        """Return the root's training loss, with rows weighted as cross-validation weights them."""
        return float(table["error"][0])

    def is_held(self, nodes: Array, regressors: Array) -> Array:
        """Tell for each row whether its inputs or result were clipped to its node's range."""
        return np.zeros(len(nodes), bool)

    def importances(self, table: pl.DataFrame, shape: Shape) -> tuple[Array, dict[str, float]]:
        """Return what each split gains, and what each regressor adds to that."""
        return np.maximum(shape.step_gains(table["error"].to_numpy()), 0), {}

    # Wording

    @abstractmethod
    def text(self, node: int, digits: int = 6) -> str:
        """Return a node's prediction in words."""

    def shared_lines(self, node: int) -> list[str]:
        """Describe what all the leaves below a node have in common."""
        return []

    def step_text(self, node: int, parent: int) -> str:
        """Describe what a node changes from its parent, where a leaf is best read so."""
        return ""

    def term_table(self, node: int) -> list[tuple[str, str, str]]:
        """Return the column, the amount and the condition of each term of any equation."""
        return []

    def outline_heading(self) -> str:
        """Say what `outline_text` gives, as a column's heading."""
        return "predicts"

    def outline_text(self, node: int, label: object) -> str:
        """Return a node's prediction as the outline of a tree shows it."""
        return self.text(node)

    @abstractmethod
    def picture_lines(self, node: int, label: object) -> list[tuple[str, bool]]:
        """Return the lines of a node's prediction in a picture, and whether each is bold."""

    def gauge_title(self) -> str:
        """Return the words that explain the gauge of each node in a picture."""
        return "low to high"

    def rule_columns(self, leaves: Array, label: object) -> list[pl.Series]:
        """Return the columns that `rules` gives beyond each leaf's value."""
        self.target_type.shown_output(label)  # refuses a label that does not apply
        return []

    def validated_constant_loss(self, table: pl.DataFrame, root: float) -> float:
        """Return a constant's loss, or 0 if it is not known. `root` is the root's held-out loss."""
        return root

    def validated_text(self, table: pl.DataFrame, loss: float, root: float) -> str:
        """Word the cross-validated score, from the held-out losses of the tree and of its root."""
        if constant_loss := self.validated_constant_loss(table, root):
            return self.wording.score_text(loss, constant_loss, table["weight"][0])
        return f"loss {loss / root:.0%} of one equation's,"

    @abstractmethod
    def training_text(self, table: pl.DataFrame, shape: Shape, training: str) -> list[str]:
        """Say how well the tree fits its training rows, where there is something to say."""

    def held_text(self, node: int) -> str:
        """Describe the ranges that a node's inputs and result are clipped to, if any."""
        return ""

    def notes(self, is_shrunk: bool) -> list[str]:
        """Say why the figures that are shown are not the predictions, where they are not."""
        causes = list(self.wording.adjustments())
        if is_shrunk:
            causes.append("shrunk toward the nodes above")
        return [f"Predictions are {' and '.join(causes)}."] if causes else []
