"""The encoding that all batches of a table share.

`merging.py` makes it from the batches' profiles, and `recoding.py` brings each batch into it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from frametree.encode.profile import ValueCounts
from frametree.encode.roles import Roles
from frametree.encode.tags import Scheme
from frametree.features.feature import Feature
from frametree.features.terms import Indicator
from frametree.options import Task
from frametree.runtime.compiled import Array
from frametree.targets import Target
from frametree.targets.classes import Classes


@dataclass(frozen=True)
class ClassWeights:
    """The classes of a target, and how much each counts."""

    labels: pl.Series
    weights: Array  # from class_weight=
    costs: tuple[tuple[int, int, float], ...]  # each a true class, a predicted class and a cost
    priors: Array  # a further factor, from the costs, that only the search applies
    search_weight: float  # of all the rows, with both factors
    focus: int | None  # the class whose rate is reported


@dataclass(frozen=True)
class Regressors:
    """How blocks hold the regressors: filled where missing, clipped, and divided by `scale`."""

    fill: Array
    low: Array
    high: Array
    scale: Array  # a power of two, so that dividing by it is exact


@dataclass(frozen=True)
class Encoding:
    """What the values of a table settled, beyond the roles of its columns."""

    roles: Roles
    features: tuple[Feature, ...]
    fold_sources: tuple[Feature, ...]
    vocabularies: dict[int, pl.Series]  # by feature: the sorted values that its keys index, if any
    respelled: frozenset[int]  # the features whose batches hold spellings that were merged later
    value_counts: tuple[ValueCounts, ...]  # by feature
    has_float_keys: Array  # by feature
    task: Task
    criterion: str
    target_centre: float  # the middle of its range, from which sums lose no digits to an offset
    target_range: tuple[float, float]
    classes: ClassWeights | None
    regressors: Regressors
    directions: Array  # by feature: 1 or -1 where it is monotone, else 0
    pools_rare: Array  # by feature: whether the guard moves its rare levels as one
    fold_labels: pl.Series  # the sorted values of the user's fold column
    schemes: tuple[Scheme, ...]  # of the folds that choose the tree, once `folds/` has made them
    n_folds: int
    seed: int
    rows: int
    sample_weight: float  # the rows' total weight, without class weights
    weight: float  # as the search counts it
    weighted: bool  # whether some row counts other than 1 in the search
    dropped_target: int  # the rows left out for a missing target
    dropped_weight: int  # and those left out for a weight of 0
    # By regressor, once a scorecard has made them of its terms.
    indicators: tuple[Indicator, ...] = ()

    @property
    def n_classes(self) -> int:
        return len(self.classes.labels) if self.classes else 0

    @cached_property
    def target_type(self) -> Target:
        """The roles' type of target, completed by what the values have shown."""
        target_type = self.roles.target_type
        options = {**target_type.options, "criterion": self.criterion}
        if self.classes is None:
            return replace(target_type, options=options)
        return Classes(
            target_type.column,
            options,
            settled={},
            classes=typed_labels(self.classes.labels, self.roles.label_dtype),
            class_weights=self.classes.weights,
            listed_costs=self.classes.costs,
            focus=self.classes.focus,
        )

    @property
    def counted_rows(self) -> int:
        """The number of rows that the table stands for."""
        return round(self.sample_weight) if self.roles.max_count > 1 else self.rows

    def only(self, features: Array, regressors: Array | slice = slice(None)) -> "Encoding":
        """Return the encoding of a block that keeps only these features and regressors."""
        kept = np.arange(len(self.roles.regressors))[regressors].tolist()
        vocabularies = {
            new: self.vocabularies[old]
            for new, old in enumerate(features.tolist())
            if old in self.vocabularies
        }
        return replace(
            self,
            roles=replace(self.roles, regressors=tuple(self.roles.regressors[j] for j in kept)),
            features=tuple(self.features[index] for index in features),
            vocabularies=vocabularies,
            value_counts=tuple(self.value_counts[index] for index in features),
            has_float_keys=self.has_float_keys[features],
            directions=self.directions[features],
            pools_rare=self.pools_rare[features],
            indicators=tuple(self.indicators[j] for j in kept) if self.indicators else (),
            regressors=Regressors(
                fill=self.regressors.fill[regressors],
                low=self.regressors.low[regressors],
                high=self.regressors.high[regressors],
                scale=self.regressors.scale[regressors],
            ),
        )


def typed_labels(labels: pl.Series, label_dtype: pl.DataType) -> pl.Series:
    """Give a categorical's labels, which were read as text, the type that they had."""
    if labels.dtype not in (pl.String, pl.Enum):
        return labels
    text = labels.cast(pl.String)
    if label_dtype == pl.Boolean:
        return text == "true"
    return text.cast(label_dtype) if label_dtype.is_numeric() else text
