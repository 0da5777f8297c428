"""What reports need to know of the rows at each node, whatever the type of target."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets.base import Target
from frametree.targets.ratio import ratio
from frametree.targets.rows import Outcomes

T = TypeVar("T", bound=Target)
Statistics = TypeVar("Statistics")


class TreeShape(Protocol):
    """The nodes of a tree in preorder, in which a subtree is a run of nodes."""

    @property
    def parent(self) -> Array: ...

    def sum_up(self, amounts: Array) -> Array: ...

    def subtree_end(self, node: int) -> int: ...


class Observed(NamedTuple):
    """What some rows show at each node. Rows count by their weights, but not by class weights."""

    rows: Array
    weight: Array
    # The sample size that `confidence_interval` takes, once weights are allowed for: of rows, of
    # exposure for counts, of expected events for survival, and of the smaller arm for effects.
    effective_rows: Array
    mean: Array  # or the rate of the class that is shown, the relative hazard, or the effect
    variance: Array  # of one row about `mean`
    overall: Array  # `mean` over all the rows
    extra: Mapping[str, pl.Series] = {}  # the `extra_columns` of a survival or effect tree

    @property
    def share(self) -> Array:
        return ratio(self.weight, self.weight[0])

    @property
    def lift(self) -> Array:
        return ratio(self.mean, self.overall)

    @property
    def events(self) -> Array:
        """The weighted sum of the target."""
        return np.asarray(np.nan_to_num(self.mean) * self.weight)


@dataclass(frozen=True)
class Figures(ABC, Generic[T, Statistics]):
    """Computes `Observed`, and the figures that follow from it.

    Training's figures are read from the node table. New rows stream: each batch gives sufficient
    statistics by leaf, those are merged, and `observe` sums them up the tree.
    """

    neutral_value: ClassVar[float | None] = None  # at which a scale of colours should be pale
    # Whether the rows' figure is the weighted mean of their parts' figures.
    is_a_mean: ClassVar = True
    # Whether training's figures need the rows as recorded, since the search saw them recoded. Only
    # then does a fit call `to_columns` and `node_values`.
    needs_recorded_rows: ClassVar = False
    extra_columns: ClassVar[dict[str, pl.DataType]] = {}  # that it adds to the node table

    target_type: T

    # From rows

    @abstractmethod
    def collect(self, leaf: Array, n_nodes: int, rows: Outcomes, centre: float) -> Statistics:
        """Return the sufficient statistics of these rows, given each one's leaf.

        Sums are taken about `centre`, a value near the targets, so that an offset costs no digits.
        """

    @abstractmethod
    def merge(self, batches: Iterable[Statistics]) -> Statistics:
        """Return the statistics of several batches together."""

    @abstractmethod
    def regroup(self, statistics: Statistics, new_node: Array, n_nodes: int) -> Statistics:
        """Return the statistics, had each node's rows reached `new_node`. -1 drops them."""

    def row_weights(self, rows: Outcomes) -> Array:
        """Return what each row adds to the `weight` of `Observed`."""
        return np.asarray(rows.weight * rows.exposure)

    @abstractmethod
    def observe(
        self, shape: TreeShape, statistics: Statistics, shown: Array, centre: float
    ) -> Observed:
        """Return each node's figures. `shown` is from `shown_outputs`."""

    def shown_outputs(self, outputs: Array, label: object) -> Array:
        """Return by node the index of the output to show: the focus, or else the predicted one."""
        index = self.target_type.shown_output(label)
        if index is None:
            return self.target_type.decide(outputs)
        return np.full(len(outputs), index)

    # To and from the node table

    def to_columns(self, observed: Observed, shape: TreeShape) -> dict[str, pl.Series]:
        """Return the node table's figures and its `extra_columns`."""
        return {
            "observed": pl.Series(observed.mean, nan_to_null=True),
            "observed_variance": pl.Series(observed.variance, nan_to_null=True),
            "effective_rows": pl.Series(np.nan_to_num(observed.effective_rows)),
            **observed.extra,
        }

    def node_values(self, observed: Observed) -> Array | None:
        """Return each node's value before shrinkage, if it is not the split criterion's."""
        return None

    @abstractmethod
    def from_table(self, table: pl.DataFrame, shown: Array) -> Observed:
        """Return the figures of the training rows."""

    def sample_weights(self, table: pl.DataFrame) -> Array:
        """Return each node's training weight, without class weights or a recoding's factors."""
        return table["weight"].to_numpy()

    @abstractmethod
    def total_squares(self, table: pl.DataFrame) -> Array:
        """Return each node's sum of squares about its mean, or 0 where that is not known."""

    # For reports

    @abstractmethod
    def confidence_interval(self, observed: Observed) -> tuple[Array, Array]:
        """Return the 95% interval for each node's `mean`."""

    def segment_columns(
        self, observed: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        """Return the columns that `segments` ends with, for these leaves in this order."""
        refuse_times(at)
        return {"lift": observed.lift[leaves]}

    def class_column(self, shown: Array) -> list[pl.Series]:
        """Return the column that says which class each figure is of, if there are classes."""
        return []

    def totals(self, observed: Observed) -> Array:
        """Return each node's events, or its total of the target or of the effect."""
        return observed.events

    def gains_curve(self, observed: Observed, leaves: Array, label: object) -> tuple[Array, Array]:
        """Return the cumulative shares of the rows and of the target, over leaves in this order."""
        events = self.totals(observed)
        if events[leaves].min() < 0 or not events[0] > 0:
            raise FrametreeError(
                'plot("gains") needs some events, or a target that is not negative.'
            )
        return observed.share[leaves].cumsum(), events[leaves].cumsum() / events[0]

    def colour_values(self, table: pl.DataFrame, outputs: Array, label: object) -> Array:
        """Return the values, or the mix of classes, that a picture colours each node by."""
        return outputs

    def survival_steps(self, table: pl.DataFrame, node: int) -> list[tuple[float, float]]:
        """Return the times and shares of a node's survival curve, if it has one."""
        return []


def refuse_times(at: Any) -> None:
    if at is not None:
        raise FrametreeError("at= gives times of survival, and this tree has no event=.")
