"""The figures of numbers and of counts."""

from typing import Any

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.targets.figures import intervals
from frametree.targets.figures.base import Observed, TreeShape
from frametree.targets.figures.sums import SummedFigures, Sums, sums_by_leaf
from frametree.targets.numbers import Numbers
from frametree.targets.ratio import ratio
from frametree.targets.rows import Outcomes

_PRIOR_EVENTS = 5  # that the usual dispersion counts for in a node's own
_OVERDISPERSED = 2.5  # standard errors above 1, each about the root of 3 over the events
_MOST_OF_COUNTS = 1.5  # for the usual node of Poisson counts, which mixes several rates
_LEAST_OF_COUNTS = 0.5  # a target of lower dispersion is an amount in large units


class NumberFigures(SummedFigures[Numbers]):
    """Each node's mean and variance."""

    def collect(self, leaf: Array, n_nodes: int, rows: Outcomes, centre: float) -> Sums:
        weight = rows.weight * rows.exposure
        deviation = (rows.target - centre) * (weight > 0)
        moments = [np.bincount(leaf, weight * deviation**power, n_nodes) for power in (1, 2)]
        return sums_by_leaf(leaf, rows, np.column_stack(moments))

    def observe(self, shape: TreeShape, statistics: Sums, shown: Array, centre: float) -> Observed:
        sums = statistics.over_subtrees(shape)
        mean_deviation, mean_square = ratio(sums.amounts.T, sums.weight)
        mean = centre + mean_deviation
        return Observed(
            rows=sums.rows,
            weight=sums.weight,
            effective_rows=sums.effective_rows,
            mean=mean,
            variance=np.maximum(mean_square - np.square(mean_deviation), 0),
            overall=np.full(len(mean), mean[0]),
        )

    def from_table(self, table: pl.DataFrame, shown: Array) -> Observed:
        return means_in_table(table)

    def total_squares(self, table: pl.DataFrame) -> Array:
        return (table["observed_variance"] * table["weight"]).fill_null(0).to_numpy()

    def confidence_interval(self, observed: Observed) -> tuple[Array, Array]:
        return intervals.for_mean(observed.mean, observed.variance, observed.effective_rows)


class CountFigures(NumberFigures):
    """Each node's rate, with its events and exposure."""

    def from_table(self, table: pl.DataFrame, shown: Array) -> Observed:
        observed = super().from_table(table, shown)
        options = self.target_type.options
        if not options["exposure"]:
            return observed
        if options["weight"]:  # the node table cannot part the weights from the exposures
            return observed._replace(effective_rows=np.full(table.height, np.nan))
        return observed._replace(effective_rows=observed.weight)

    def confidence_interval(self, observed: Observed) -> tuple[Array, Array]:
        return intervals.for_rate(observed.mean, observed.effective_rows / _dispersion(observed))

    def segment_columns(
        self, observed: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        columns = super().segment_columns(observed, leaves, label, at)
        return columns | {"events": observed.events[leaves], "exposure": observed.weight[leaves]}


def _dispersion(observed: Observed) -> Array:
    """Return by node how many times a Poisson count's variance its rows have (Wedderburn, 1974).

    Pearson's estimate is drawn toward that of the usual node, where there are few rows or events.
    Amounts of money have any dispersion, by their unit. Counts have 1, unless they show more.
    """
    freedom = np.maximum(observed.rows - 1, 0)
    pearson = ratio(observed.variance * observed.effective_rows, observed.mean * freedom)
    is_known = np.isfinite(pearson) & (pearson > 0)
    if not is_known.any():
        return np.ones(len(pearson))
    usual = np.median(pearson[is_known])
    events = observed.mean * observed.effective_rows / usual
    evidence = np.where(is_known, np.minimum(freedom, events), 0)
    trust = evidence / (evidence + _PRIOR_EVENTS)
    dispersion = usual + trust * np.where(is_known, pearson - usual, 0)
    if usual < _LEAST_OF_COUNTS:
        return np.asarray(dispersion)
    by_chance = _OVERDISPERSED * np.sqrt(3 / (evidence + _PRIOR_EVENTS))
    is_poisson = (dispersion < 1 + by_chance) & (usual < _MOST_OF_COUNTS)
    return np.where(is_poisson, 1, np.maximum(dispersion, 1))


def means_in_table(table: pl.DataFrame) -> Observed:
    """Read the figures that every node table of a regression holds."""
    mean = table["observed"].to_numpy()
    return Observed(
        rows=table["rows"].to_numpy(),
        weight=table["weight"].to_numpy(),
        effective_rows=table["effective_rows"].to_numpy(),
        mean=mean,
        variance=table["observed_variance"].to_numpy(),
        overall=np.full(len(mean), mean[0]),
    )
