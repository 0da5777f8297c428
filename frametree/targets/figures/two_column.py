"""What the figures of survival and effects share: they need each node's rows, not only sums."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Generic, NamedTuple, TypeVar, cast

import numpy as np
import polars as pl

from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.targets.figures.base import Figures, Observed, T, TreeShape
from frametree.targets.figures.numbers import means_in_table
from frametree.targets.lifetimes import Lifetimes
from frametree.targets.rows import Outcomes
from frametree.targets.trial import Trial

R = TypeVar("R", Lifetimes, Trial)


class RoutedRows(NamedTuple, Generic[R]):
    """Recorded rows, with the leaf that each reached."""

    leaf: Array
    counts: Array
    recorded: R


class Estimates(NamedTuple):
    """The fields of `Observed` that each type of target estimates in its own way."""

    effective_rows: Array
    mean: Array
    variance: Array
    extra: dict[str, pl.Series]


class TwoColumnFigures(Figures[T, RoutedRows[R]]):
    """Keeps the rows themselves as its statistics, and sorts them so that each node has a run."""

    is_a_mean: ClassVar = False
    needs_recorded_rows: ClassVar = True

    def collect(self, leaf: Array, n_nodes: int, rows: Outcomes, centre: float) -> RoutedRows[R]:
        recorded = cast(R, rows.recorded)
        has_weight = recorded.weight > 0
        if has_weight.all():
            return RoutedRows(leaf, rows.counts, recorded)
        return RoutedRows(
            leaf[has_weight], rows.counts[has_weight], records.take(recorded, has_weight)
        )

    def merge(self, batches: Iterable[RoutedRows[R]]) -> RoutedRows[R]:
        leaves, counts, recorded = zip(*batches, strict=True)
        return RoutedRows(
            np.concatenate(leaves), np.concatenate(counts), records.concatenate(list(recorded))
        )

    def regroup(self, statistics: RoutedRows[R], new_node: Array, n_nodes: int) -> RoutedRows[R]:
        leaf = new_node[statistics.leaf]
        if (is_kept := leaf >= 0).all():
            return statistics._replace(leaf=leaf)
        recorded = records.take(statistics.recorded, is_kept)
        return RoutedRows(leaf[is_kept], statistics.counts[is_kept], recorded)

    def row_weights(self, rows: Outcomes) -> Array:
        return rows.weight

    def observe(
        self, shape: TreeShape, statistics: RoutedRows[R], shown: Array, centre: float
    ) -> Observed:
        order = np.argsort(statistics.leaf, kind="stable")
        counts = statistics.counts[order].astype(np.float64)
        recorded = records.take(statistics.recorded, order)
        subtrees = [(node, shape.subtree_end(node)) for node in range(len(shown))]
        bounds = np.searchsorted(statistics.leaf[order], subtrees)
        runs = [slice(start, stop) for start, stop in bounds]
        weight = np.array([recorded.weight[run].sum() for run in runs])
        estimates = self._estimate(recorded, counts, runs)
        return Observed(
            rows=np.array([counts[run].sum() for run in runs]),
            weight=weight,
            effective_rows=estimates.effective_rows,
            mean=estimates.mean,
            variance=estimates.variance,
            overall=np.full(len(runs), estimates.mean[0]),
            extra=estimates.extra | {"own_weight": pl.Series(weight)},
        )

    @abstractmethod
    def _estimate(self, recorded: R, counts: Array, runs: list[slice]) -> Estimates:
        """Estimate each node's figures from its run of the rows."""

    def from_table(self, table: pl.DataFrame, shown: Array) -> Observed:
        extra = table.select(*self.extra_columns).to_dict()
        return means_in_table(table)._replace(weight=self.sample_weights(table), extra=extra)

    def sample_weights(self, table: pl.DataFrame) -> Array:
        return table["own_weight"].to_numpy()

    def total_squares(self, table: pl.DataFrame) -> Array:
        return np.zeros(table.height)
