"""The figures of classes."""

from typing import Any

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.targets.classes import Classes
from frametree.targets.figures import intervals
from frametree.targets.figures.base import Observed, TreeShape
from frametree.targets.figures.sums import SummedFigures, Sums, sums_by_leaf
from frametree.targets.ratio import ratio
from frametree.targets.rows import Outcomes


class ClassFigures(SummedFigures[Classes]):
    """The rate of the class that each node shows."""

    def collect(self, leaf: Array, n_nodes: int, rows: Outcomes, centre: float) -> Sums:
        n_classes = len(self.target_type.classes)
        cells = leaf.astype(np.int64) * n_classes + rows.target.astype(np.int64)
        by_class = np.bincount(cells, rows.weight, n_nodes * n_classes)
        return sums_by_leaf(leaf, rows, by_class.reshape(n_nodes, n_classes))

    def observe(self, shape: TreeShape, statistics: Sums, shown: Array, centre: float) -> Observed:
        sums = statistics.over_subtrees(shape)
        return _class_rates(sums.rows, sums.effective_rows, sums.amounts, shown)

    def class_totals(self, table: pl.DataFrame) -> Array:
        """Return the training weight by node and class, without class weights."""
        n_classes = len(self.target_type.classes)
        # The table's column holds each class's total, and the target's holds its multiplier.
        weighted = table["class_weights"].list.to_array(n_classes).to_numpy()
        return np.asarray(weighted / self.target_type.class_weights)

    def from_table(self, table: pl.DataFrame, shown: Array) -> Observed:
        rows = table["rows"].to_numpy()
        effective_rows = table["effective_rows"].to_numpy()
        return _class_rates(rows, effective_rows, self.class_totals(table), shown)

    def sample_weights(self, table: pl.DataFrame) -> Array:
        return np.asarray(self.class_totals(table).sum(axis=1))

    def total_squares(self, table: pl.DataFrame) -> Array:
        """Return each node's weight times its Gini impurity."""
        totals = self.class_totals(table)
        weight = totals.sum(axis=1)
        return np.asarray(weight - np.square(totals).sum(axis=1) / np.where(weight > 0, weight, 1))

    def confidence_interval(self, observed: Observed) -> tuple[Array, Array]:
        return intervals.for_proportion(observed.mean, observed.effective_rows)

    def segment_columns(
        self, observed: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        columns = super().segment_columns(observed, leaves, label, at)
        if self.target_type.shown_output(label) is None:
            return columns
        return columns | _weights_of_evidence(observed.events[leaves], observed.weight[leaves])

    def class_column(self, shown: Array) -> list[pl.Series]:
        return [self.target_type.classes[shown].alias("class")]

    def gains_curve(self, observed: Observed, leaves: Array, label: object) -> tuple[Array, Array]:
        if self.target_type.shown_output(label) is None:
            raise FrametreeError('plot("gains") follows one class. Name it with label=.')
        return super().gains_curve(observed, leaves, label)

    def colour_values(self, table: pl.DataFrame, outputs: Array, label: object) -> Array:
        if self.target_type.shown_output(label) is None:
            return outputs
        totals = self.class_totals(table)
        return np.asarray(totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300))


def _class_rates(rows: Array, effective_rows: Array, totals: Array, shown: Array) -> Observed:
    weight = totals.sum(axis=1)
    rate = ratio(totals[np.arange(len(shown)), shown], weight)
    overall = ratio(totals[0, shown], weight[0])
    return Observed(rows, weight, effective_rows, rate, rate * (1 - rate), overall)


def _weights_of_evidence(events: Array, weight: Array) -> dict[str, Array]:
    """Return each leaf's events, their cumulative share, and its WoE and information value."""
    non_events = np.maximum(weight - events, 0)
    # A count of zero is taken as half a row, so that the logarithm stays finite.
    half_a_row = min(0.5, weight[weight > 0].min(initial=1) / 2)

    def share_of(amounts: Array) -> Array:
        return np.asarray(np.where(amounts > 0, amounts, half_a_row) / (amounts.sum() or np.nan))

    event_share = share_of(events)
    non_event_share = share_of(non_events)
    woe = np.where(weight > 0, np.log(non_event_share / event_share), 0)
    return {
        "events": events.round(9),
        "captured": (events / (events.sum() or np.nan)).cumsum(),
        "woe": woe,
        "iv": np.abs((non_event_share - event_share) * woe),
    }
