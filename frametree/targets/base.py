"""What a fit and a prediction need from a type of target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from frametree.features.feature import Feature
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets.amounts import known_labels
from frametree.targets.leaks import Leak
from frametree.targets.losses import Loss, SquaredError
from frametree.targets.metrics import Linearised, Metric
from frametree.targets.rows import Outcomes, Recoded, Recorded


@dataclass(frozen=True)
class Target(ABC):
    """A type of target, bound to its column.

    A new table's target goes through `read`, `recode` and `encode`, in that order. A model's
    *outputs* are a matrix with one column for a value, or a column for each class's probability.
    """

    metrics: ClassVar[dict[str, Metric]]
    loss: ClassVar[Loss] = SquaredError()  # that a scorecard's equation minimises
    min_leaf_rows: ClassVar = 1  # in a leaf whose size is automatic
    n_strata: ClassVar[int] = 1
    stratifies_folds: ClassVar = False  # whether random folds are dealt out within `strata`
    records_groups: ClassVar = False  # whether its recorded rows say which group each is in
    has_intervals: ClassVar = False  # whether it gives prediction intervals
    least_value: ClassVar = -np.inf
    validates_by_criterion: ClassVar = True  # whether the validation loss is the training error
    has_comparable_loss: ClassVar = True  # whether the loss on new rows is on training's scale
    has_summed_metrics: ClassVar = False  # whether all its metrics follow from a few sums
    # The share of the variance that one column may explain before it is reported as a leak.
    # It is high because a number often has a close and honest relative.
    leak_share: ClassVar = 0.98

    column: Feature
    options: Mapping[str, Any]  # of the fit, as the header holds them
    settled: Mapping[str, Any]  # what the training rows decided, which the header holds too

    # Reading

    @property
    def companion_columns(self) -> list[Feature]:
        """The other columns that the target is made from: exposure, event, entry or treatment."""
        return []

    @property
    def group_columns(self) -> list[str]:
        """The columns of groups and ids, which the target uses if the data has them."""
        return []

    @property
    def adjusts_rows(self) -> bool:
        """Whether a node's figures need nuisance models, so that new rows need a refit."""
        return False

    def settle(self, frame: pl.DataFrame) -> Self:
        """Return a copy whose `settled` holds what these training rows decide."""
        return self

    def parse_text(self, text: pl.Series) -> pl.Series:
        """Parse a target that comes as text, though training held it as another type."""
        return text

    def read(self, frame: pl.DataFrame) -> pl.Series:
        """Return the target's values, which are null wherever a row has no target."""
        return known_labels(self.column, frame.get_column(self.column.name))

    def recode(self, frame: pl.DataFrame, values: pl.Series, weight: Array) -> Recoded:
        """Transform the values from `read` into a target that a split criterion can take."""
        return Recoded(values)

    @abstractmethod
    def encode(self, values: pl.Series, strict: bool) -> Array:
        """Return recoded values as the floats that a block holds.

        A class that the tree never saw is an error if `strict`, and is otherwise -1.
        """

    def original_values(self, rows: Outcomes) -> Array:
        """Return the target as it was before `recode`: a count, a time or an outcome."""
        return np.asarray(rows.target * rows.exposure)

    def strata(self, target: Array, recorded: Recorded | None) -> Array | None:
        """Number, from 0, the strata that each fold needs enough rows of, apart from classes."""
        return None

    def as_recorded(self, target: Array, weight: Array, recorded: Recorded | None) -> list[Array]:
        """Return the floats that tell rows of the same features apart, whatever the other rows."""
        return [target, weight]

    def fit_options(self, by_index: bool) -> dict[str, Any]:
        """Return those options of the fit that the header holds in another form.

        With `by_index`, they name each class by its index and not by its label.
        """
        return {"label": None, "class_weight": None, "costs": None}

    # Predicting

    @property
    def labels(self) -> pl.Series:
        """The classes, in the type that predictions have. Other targets have none."""
        return pl.Series(dtype=pl.Float64)

    def class_names(self) -> list[str]:
        """Return the names of the columns of probabilities, or refuse if there are none."""
        raise FrametreeError(
            "This is a regression tree, so it has no class probabilities. Use predict, or fit "
            'with task="classification".'
        )

    @abstractmethod
    def decide(self, outputs: Array) -> Array:
        """Return the prediction for each row of outputs: a value, or a class's index."""

    @abstractmethod
    def as_series(self, predictions: Array) -> pl.Series:
        """Return the predictions from `decide` in the type that users get."""

    def shown_output(self, label: object) -> int | None:
        """Return the index of the output that reports show, given the user's `label=`.

        It is None where there are many classes and none is the focus.
        """
        if label is not None:
            raise FrametreeError("label= names a class, and this is a regression tree.")
        return 0

    def exported_output(self, label: object, caller: str) -> int:
        """Return the index of the output to export, or refuse if a retrain could change it."""
        return self.shown_output(label) or 0

    # Equations

    def response(self, target: Array) -> Array:
        """Return the variable whose mean an equation models, given a block's target."""
        return target

    def outputs_at(self, raw_prediction: Array) -> Array:
        """Return the outputs for an equation's values, which are on the link's scale."""
        return self.loss.inverse_link(raw_prediction)[:, None]

    def calibrate(
        self, recorded: Recorded | None, predict: Callable[[], Array], n_nodes: int
    ) -> Self:
        """Return a copy with whatever must be estimated after the equations have been fitted.

        `predict` gives the equations' predictions for the training rows.
        """
        return self

    # Evaluating

    @abstractmethod
    def validation_loss(self, outputs: Array, target: Array) -> Array:
        """Return each row's loss, as cross-validation and pruning measure it."""

    @abstractmethod
    def skill_loss(self, outputs: Array, place: Array, target: Array) -> Array:
        """Return each row's squared error, or its deviance if the target counts events.

        Rows may share their outputs, and `place` says which are each one's.
        """

    @property
    def is_validated_by_skill(self) -> bool:
        """Whether the validation loss is the one that skill is a share of."""
        return bool(self.options["criterion"] != "absolute_error")

    @property
    def default_metric(self) -> str:
        return next(iter(self.metrics))

    def evaluate(self, metric: Metric, outputs: Array, rows: Outcomes) -> float:
        """Return a metric of the outputs for these rows."""
        predicted = outputs if metric.takes_probabilities else self.decide(outputs)
        return metric.measure(rows.target, predicted, rows.weight)

    def linearised(self, outputs: Array, decided: Array, rows: Outcomes) -> dict[str, Linearised]:
        """Return each metric that these rows allow. `decided` are the outputs' predictions.

        Numbers and counts need none of this, since their metrics follow from sums.
        """
        return {}

    def residual_scale(self, mean_error: Array, predicted: Array, exposure: Array | int) -> Array:
        """Return the usual size of a row's residual, given its leaf's mean training error."""
        if self.options["criterion"] == "absolute_error":
            return mean_error
        return np.sqrt(mean_error)

    def leak(self) -> Leak | None:
        """Return the leak that `settle` found, for a target whose tree cannot show one."""
        return None
