"""All that the rest of the package may ask of a kind of target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from frametree.features.feature import Feature
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets.amounts import known_labels
from frametree.targets.leaks import Leak
from frametree.targets.links import IDENTITY, Link
from frametree.targets.metrics import Metric

Cells = dict[str, Callable[[int], str]]  # by heading, a function that gives a node's cell


class Subtrees(Protocol):
    """A subtree is a run of nodes."""

    def sum_up(self, amounts: Array) -> Array: ...

    def subtree_end(self, node: int) -> int: ...


class Recoded(NamedTuple):
    """A target as a criterion takes it."""

    values: pl.Series
    exposure: Array | None = None  # by which each row's weight is multiplied
    recorded: Array = np.empty(0)  # a row for each row: what the recoding would lose


class Outcomes(NamedTuple):
    """Rows that have a target. A class is its place, and with an exposure a count is its rate."""

    target: Array
    weight: Array  # with its count, and without its exposure or its class's weight
    exposure: Array
    counts: Array
    recorded: Array

    def sizes_by_leaf(self, leaf: Array, nodes: int) -> list[Array]:
        """The rows, their weight and their squared weight."""
        weight, rows = self.weight * self.exposure, self.counts * (self.weight > 0)
        amounts = rows, weight, weight * self.weight / self.counts.clip(1)
        return [np.bincount(leaf, amount, nodes) for amount in amounts]


class Observed(NamedTuple):
    """What some rows show, by node. They count by their own weights, and not by their class's."""

    rows: Array
    weight: Array
    effective: Array  # the rows, or the exposure, that would give this precision without weights
    mean: Array  # or the rate of the class that is shown, the hazard or the effect
    variance: Array
    overall: Array  # `mean` over all the rows
    own: Mapping[str, pl.Series] = {}  # the kind's `figure_columns`

    @property
    def share(self) -> Array:
        return ratio(self.weight, self.weight[0])

    @property
    def lift(self) -> Array:
        return ratio(self.mean, self.overall)

    @property
    def events(self) -> Array:
        return np.asarray(np.nan_to_num(self.mean) * self.weight)


class Finding(NamedTuple):
    kind: str
    column: str | None
    value: float
    message: str


@dataclass(frozen=True)
class Target(ABC):
    """Arrays are by node. Outputs have a column for a value, or for each class's probability."""

    title: ClassVar[str]
    metrics: ClassVar[dict[str, Metric]]
    is_judged_as_grown: ClassVar = True  # whether held-out loss and training error are alike
    compares_losses: ClassVar = True  # whether the loss on new rows is on the scale of training's
    # The share that one column may explain without remark. Numbers often have a close relative.
    leak_share: ClassVar = 0.98
    fewest_rows: ClassVar = 1  # in a leaf whose size is automatic
    has_intervals: ClassVar = False  # for a row's own target
    least_value: ClassVar = -np.inf
    n_strata: ClassVar[int] = 1
    figure_columns: ClassVar[dict[str, pl.DataType]] = {}  # that it adds to the node table

    column: Feature
    options: Mapping[str, Any]  # as the header holds them
    settled: Mapping[str, Any]  # what the training rows decided

    # Reading

    @property
    def further(self) -> list[Feature]:
        """The other columns that it is made from."""
        return []

    @property
    def optional(self) -> list[str]:
        """The columns that it uses if the data has them."""
        return []

    @property
    def adjusts_rows(self) -> bool:
        """Whether a node's figures need models of its rows, so that new rows need a refit."""
        return False

    def settle(self, frame: pl.DataFrame) -> Self:
        return self

    def known(self, frame: pl.DataFrame) -> pl.Series:
        """The target's column, null wherever a row has no target."""
        return known_labels(self.column, frame.get_column(self.column.name))

    def recode(self, frame: pl.DataFrame, known: pl.Series, weight: Array) -> Recoded:
        return Recoded(known)

    def cannot_stream(self) -> str | None:
        """The option that needs all the rows in memory, if one does."""
        return None

    def strata(self, target: Array, recorded: Array) -> Array | None:
        """Number from 0 the kinds of row that each fold needs enough of, apart from classes."""
        return None

    def parsed(self, text: pl.Series) -> pl.Series:
        """A target that training did not hold as text."""
        return text

    @abstractmethod
    def encoded(self, values: pl.Series, strict: bool) -> Array:
        """As a block holds them. Unless `strict`, a class that the tree never saw is -1."""

    def fit_options(self, by_place: bool) -> dict[str, Any]:
        """Those options of the fit that the header holds in another form."""
        return {"label": None, "class_weight": None, "costs": None}

    # Predicting

    @property
    def labels(self) -> pl.Series:
        """The classes, in the type that predictions have."""
        return pl.Series(dtype=pl.Float64)

    @abstractmethod
    def decide(self, outputs: Array) -> Array: ...

    @abstractmethod
    def as_series(self, decided: Array) -> pl.Series:
        """In the type that users get."""

    def class_names(self) -> list[str]:
        raise FrametreeError(
            "This is a regression tree, so it has no class probabilities. Use predict, or fit "
            'with task="classification".'
        )

    def followed(self, label: object) -> int | None:
        """The output whose figure every node shows, if there is one."""
        if label is not None:
            raise FrametreeError("label= names a class, and this is a regression tree.")
        return 0

    def meant(self, label: object, what: str) -> int:
        """The output to give where it must mean the same after a retrain."""
        return self.followed(label) or 0

    def shown(self, outputs: Array, label: object) -> Array:
        """Each node's output that is followed, or else that which it predicts."""
        place = self.followed(label)
        return self.decide(outputs) if place is None else np.full(len(outputs), place)

    # Equations

    @property
    def link(self) -> Link:
        return IDENTITY

    def response(self, target: Array) -> Array:
        """What an equation gives the mean of."""
        return target

    def outputs_at(self, score: Array) -> Array:
        return self.link.mean(score)[:, None]

    def calibrated(self, recorded: Array, predict: Callable[[], Array], nodes: int) -> Self:
        """With whatever it must keep of the equations' predictions for the training rows."""
        return self

    def score_name(self) -> str:
        return self.quantity(None)

    # Judging

    @abstractmethod
    def loss(self, outputs: Array, target: Array) -> Array:
        """Each row's validation loss."""

    @property
    def default_metric(self) -> str:
        return next(iter(self.metrics))

    def measure(self, metric: Metric, outputs: Array, rows: Outcomes) -> float:
        predicted = outputs if metric.takes_shares else self.decide(outputs)
        return metric.measure(rows.target, predicted, rows.weight)

    def noise(self, mean_error: Array, predicted: Array, exposure: Array | int) -> Array:
        """How far a row's target strays, in a leaf with this training error for each row."""
        return mean_error if self.options["criterion"] == "absolute_error" else np.sqrt(mean_error)

    def leak(self) -> Leak | None:
        """The column that gives the outcome away, for a kind whose tree cannot show it."""
        return None

    # Figures

    @abstractmethod
    def summarise(self, leaf: Array, nodes: int, rows: Outcomes, centre: float) -> Array:
        """All that `observe` needs of these rows. `centre` lies near their targets."""

    def combine(self, first: Array, second: Array) -> Array:
        """Two summaries as one."""
        return np.asarray(first + second)

    @abstractmethod
    def observe(self, shape: Subtrees, summary: Array, shown: Array, centre: float) -> Observed: ...

    @abstractmethod
    def in_training(self, table: pl.DataFrame, shown: Array) -> Observed: ...

    def stored(self, seen: Observed, parent: Array) -> dict[str, pl.Series]:
        """The node table's columns for the training rows, where it has columns of its own."""
        usual = {"observed": seen.mean, "observed_variance": seen.variance}
        figures = {name: pl.Series(own, nan_to_null=True) for name, own in usual.items()}
        return {**figures, "effective_rows": pl.Series(np.nan_to_num(seen.effective)), **seen.own}

    def estimates(self, seen: Observed) -> Array | None:
        """Each node's value before shrinkage, if the criterion's will not do."""
        return None

    def own_weights(self, table: pl.DataFrame) -> Array:
        """Each node's weight without class weights."""
        return table["weight"].to_numpy()

    @abstractmethod
    def spread(self, table: pl.DataFrame) -> Array:
        """Each node's total squared error about its mean. NaN where that is not known."""

    @abstractmethod
    def interval(self, seen: Observed) -> tuple[Array, Array]:
        """At 95%, for the mean."""

    def segment_figures(
        self, seen: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        """The columns that `segments` ends with, for these leaves in this order."""
        if at is not None:
            raise FrametreeError("at= gives times of survival, and this tree has no event=.")
        return {"lift": seen.lift[leaves]}

    def named_classes(self, shown: Array) -> list[pl.Series]:
        """The column that says which class a figure is of."""
        return []

    def gains(self, seen: Observed, leaves: Array, label: object) -> tuple[Array, Array]:
        """The shares of the rows and of the target, summed over the leaves."""
        if seen.events[leaves].min() < 0 or not seen.events[0] > 0:
            raise FrametreeError(
                'plot("gains") needs some events, or a target that is not negative.'
            )
        return seen.share[leaves].cumsum(), seen.events[leaves].cumsum() / seen.events[0]

    def mix(self, table: pl.DataFrame, outputs: Array, label: object) -> Array:
        """What a picture colours each node by."""
        return outputs

    def curve(self, table: pl.DataFrame, node: int) -> list[tuple[float, float]]:
        """A node's steps of time and share surviving, if it has any."""
        return []

    # Words

    def rated(self, label: object) -> str | None:
        """The class whose rate every node shows, if there is one, as it reads after that rate."""
        self.followed(label)
        return None

    def node_text(self, seen: Observed, node: int, label: object, is_leaf: bool) -> str:
        """What follows a node's count of rows."""
        return ""

    @abstractmethod
    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        """A picture's figures, before the rows."""

    @abstractmethod
    def score_text(self, loss: float, root: float, weight: float) -> str:
        """From the total loss of a tree and of one constant. A comma ends any aside."""

    def quantity(self, label: object) -> str:
        """What a prediction is, for an axis."""
        return self.column.name

    def gains_axes(self, label: object) -> tuple[str, str]:
        return "rows", f"share of {self.column.name} captured"

    def description(self, table: pl.DataFrame) -> list[str]:
        return []

    def adjustments(self) -> Sequence[str]:
        """Why a prediction is not its rows' plain figure, apart from shrinkage."""
        return ()


def ratio(top: Array, bottom: Array) -> Array:
    """NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


def cell(values: Array, text: Callable[[float], str]) -> Callable[[int], str]:
    return lambda node: text(values[node])
