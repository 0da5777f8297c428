"""A target of two columns, whose figures come from its rows as they were recorded."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl

from frametree.features.feature import Feature
from frametree.features.keys import as_units, value_hashes
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.targets.amounts import without_nan
from frametree.targets.base import Observed, Outcomes, Subtrees
from frametree.targets.labels import label_key, refuse_ticks
from frametree.targets.leaks import Leak
from frametree.targets.metrics import Metric
from frametree.targets.numbers import Numbers
from frametree.text.parsing import present_values

_MOST_SPELLINGS = 50


@dataclass(frozen=True)
class Recorded(Numbers):
    """A recorded row starts with its weight and its target, and ends with any group or id."""

    role: ClassVar[str]  # the option that names the second column
    compares_losses: ClassVar = False
    has_intervals: ClassVar = False

    @property
    def further(self) -> list[Feature]:
        return [Feature(self.options[self.role], "category")]

    @property
    def optional(self) -> list[str]:
        ids = self.options["ids"] if isinstance(self.options["ids"], list) else []
        return [name for name in (self.options["groups"], *ids) if name]

    def _units(self, frame: pl.DataFrame) -> Array:
        for name in (name for name in self.optional if name in frame.columns):
            if frame[name].n_unique() < frame.height:
                return as_units(value_hashes(Feature(name, "number"), frame[name].alias("")))
        return np.full(frame.height, np.nan)

    def _candidates_for_a_leak(self, frame: pl.DataFrame) -> list[pl.Series]:
        """Return the frame's features, if it has several."""
        roles = ("weight", "count", "folds", "event", "entry", "treatment")
        others = {self.column.name, *self.optional, *(self.options[role] for role in roles)}
        features = [column for column in frame if column.name not in others]
        return features if len(features) > 1 else []

    def leak(self) -> Leak | None:
        return Leak(*leak) if (leak := self.settled.get("leak")) else None

    def cannot_stream(self) -> str | None:
        return f"{self.role}="

    def measure(self, metric: Metric, outputs: Array, rows: Outcomes) -> float:
        return metric.measure(rows.recorded, outputs[:, 0], rows.weight)

    def summarise(self, leaf: Array, nodes: int, rows: Outcomes, centre: float) -> Array:
        recorded = np.column_stack([leaf, rows.counts, rows.recorded])
        has_weight = recorded[:, 2] > 0
        return recorded if has_weight.all() else recorded[has_weight]

    def combine(self, first: Array, second: Array) -> Array:
        return np.vstack([first, second])

    def observe(self, shape: Subtrees, summary: Array, shown: Array, centre: float) -> Observed:
        leaf, counts, *recorded = summary[np.argsort(summary[:, 0], kind="stable")].T.copy()
        ends = [(node, shape.subtree_end(node)) for node in range(len(shown))]
        runs = [slice(*run) for run in np.searchsorted(leaf, ends)]
        rows, weight = ([amount[run].sum() for run in runs] for amount in (counts, recorded[0]))
        effective, mean, variance, own = self._figures(runs, counts, *recorded)
        own["own_weight"] = pl.Series(weight)
        overall = np.full(len(mean), mean[0])
        return Observed(np.array(rows), np.array(weight), effective, mean, variance, overall, own)

    @abstractmethod
    def _figures(
        self, runs: list[slice], counts: Array, *recorded: Array
    ) -> tuple[Array, Array, Array, dict[str, pl.Series]]:
        """For each node's run of rows: `effective`, `mean`, `variance` and `own`."""

    def in_training(self, table: pl.DataFrame, shown: Array) -> Observed:
        own = table.select(*self.figure_columns).to_dict()
        return super().in_training(table, shown)._replace(weight=self.own_weights(table), own=own)

    def own_weights(self, table: pl.DataFrame) -> Array:
        return table["own_weight"].to_numpy()

    def spread(self, table: pl.DataFrame) -> Array:
        return np.zeros(table.height)


def keys_of(values: pl.Series, what: str) -> tuple[pl.Series, dict[str, str]]:
    """Each value's key, and each key's commonest spelling. Beside two others, `NA` is a gap."""
    text = without_nan(values).cast(pl.String).str.strip_chars().replace("", None)
    counts = text.drop_nulls().alias("text").value_counts().sort("count", "text")
    spellings = counts["text"]
    if len(spellings) > _MOST_SPELLINGS:
        raise too_many(what, spellings.sort().to_list())
    keys = {spelling: label_key(spelling) for spelling in spellings}
    if len(set(keys.values())) > 2:
        keys = {s: keys[s] for s in spellings.filter(present_values(spellings).is_not_null())}
    found = text.replace_strict(keys, default=None, return_dtype=pl.String)
    return found, {key: spelling for spelling, key in keys.items()}


def spellings_of(values: pl.Series, what: str) -> dict[str, str]:
    """Return each value's commonest spelling by its key, unless blanks stand for a second value."""
    keys, spelled = keys_of(values, what)
    words = set(present_values(pl.Series(list(spelled.values()), dtype=pl.String)).drop_nulls())
    present = {key: spelling for key, spelling in spelled.items() if spelling in words}
    rows = int(keys.is_in(list(present)).sum())
    if "none" not in spelled:  # which is a likely value, and no blank
        refuse_ticks(what, list(present.values()), rows, len(keys) - rows)
    return dict(sorted(spelled.items()))


def too_many(what: str, values: list[str]) -> FrametreeError:
    return FrametreeError(
        f"{what} must have two values, and has {len(values):,}: {listing(values)}. Keep the rows "
        "of two, or merge the others."
    )


def known_where(values: pl.Series, other: pl.Series) -> pl.Series:
    return without_nan(values).set(other.is_null(), None)


def meanings_of(
    values: pl.Series, meanings: Mapping[str, float], what: str, wanted: str
) -> pl.Series:
    keys, spelled = keys_of(values, what)
    others = [own for key, own in spelled.items() if key not in meanings]
    if len(strays := present_values(pl.Series(others, dtype=pl.String)).drop_nulls()):
        raise FrametreeError(f"{what} holds {listing(strays)}. It must be {wanted}.")
    return keys.replace_strict(meanings, default=None, return_dtype=pl.Float64)
