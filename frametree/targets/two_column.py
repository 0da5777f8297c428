"""What survival and effects share: a target made of two columns, of which the second is binary."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from frametree.features.feature import Feature
from frametree.features.keys import as_group_ids, value_hashes
from frametree.runtime.compiled import Array
from frametree.targets.leaks import Leak
from frametree.targets.metrics import Metric
from frametree.targets.numbers import Numbers
from frametree.targets.rows import Outcomes

_OPTIONS_THAT_NAME_A_COLUMN = ("weight", "count", "folds", "event", "entry", "treatment")


@dataclass(frozen=True)
class TwoColumn(Numbers):
    """The search sees its rows as plain regression, but its metrics need them as recorded.

    The recoding depends on all the rows, so it cannot stream, and losses differ between tables.
    """

    second_column_option: ClassVar[str]  # the option that names the second column
    stratifies_folds: ClassVar = True
    records_groups: ClassVar = True
    has_comparable_loss: ClassVar = False
    has_intervals: ClassVar = False
    has_summed_metrics: ClassVar = False

    @property
    def companion_columns(self) -> list[Feature]:
        return [Feature(self.options[self.second_column_option], "category")]

    @property
    def group_columns(self) -> list[str]:
        ids = self.options["ids"] if isinstance(self.options["ids"], list) else []
        return [name for name in (self.options["groups"], *ids) if name]

    def evaluate(self, metric: Metric, outputs: Array, rows: Outcomes) -> float:
        return metric.measure(rows.recorded, outputs[:, 0], rows.weight)

    def leak(self) -> Leak | None:
        fields = self.settled.get("leak")
        return Leak(*fields) if fields else None

    def _groups(self, frame: pl.DataFrame) -> Array:
        """Return each row's group, from the first column of groups or ids whose values recur."""
        for name in self.group_columns:
            if name in frame.columns and frame[name].n_unique() < frame.height:
                return as_group_ids(value_hashes(Feature(name, "number"), frame[name].alias("")))
        return np.full(frame.height, np.nan)

    def _leak_candidates(self, frame: pl.DataFrame) -> list[pl.Series]:
        """Return the frame's features. A lone feature is meant to explain all, so is no leak."""
        reserved = {self.column.name, *self.group_columns}
        reserved |= {self.options[option] for option in _OPTIONS_THAT_NAME_A_COLUMN}
        features = [column for column in frame if column.name not in reserved]
        return features if len(features) > 1 else []
