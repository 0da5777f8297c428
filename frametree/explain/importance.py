"""How much each column matters: by what it gains, or by what is lost when it is shuffled."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.model.labelled import metric_named, read_to_measure
from frametree.model.model import Model
from frametree.options.checks import check_count
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers
from frametree.sources.inputs import Data

_ROWS_PER_RUN = 8000


def by_gain(model: Model) -> pl.DataFrame:
    """Return each column's share of what the splits and the equations gain in training."""
    gains, by_source = model.leaves.importances(model.table, model.shape)
    by_feature = model.table.select("feature", gain=gains).drop_nulls().group_by("feature").sum()
    for name, gain in sorted(by_feature.iter_rows()):
        source = model.columns[name].source
        by_source[source] = by_source.get(source, 0.0) + gain
    total = sum(by_source.values()) or 1
    return _ranked(model, {name: gain / total for name, gain in by_source.items()})


def by_permutation(
    model: Model, data: Data, repeats: int, seed: int, name: str | None
) -> pl.DataFrame:
    """Return how much worse the tree predicts when each column is shuffled (Breiman, 2001)."""
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)
    metric = None if name is None else metric_named(model, name)
    rows = read_to_measure(model, data).spelled_out()
    block, rng = rows.as_in_the_fit(model), np.random.default_rng(seed)
    leaf, everyone = model.encoder.router.leaves(block.keys), np.arange(len(block))
    orders = [rng.permutation(len(block)).astype(np.uint32) for _ in range(repeats)]
    shuffles = (
        (column.name, _Shuffle(model, block, leaf, column.source)) for column in model.inputs()
    )
    with Workers(None if len(block) > _ROWS_PER_RUN else 1) as workers:
        if metric is None:
            losses = model.leaves.loss(leaf, block, everyone)
            lost = {
                column: shuffle.added_loss(losses, orders, workers) for column, shuffle in shuffles
            }
            return _ranked(model, lost)
        outputs, lost = model.leaves.outputs(leaf, block.regressors, everyone), {}
        score = partial(model.target_type.evaluate, metric, rows=rows.outcomes)
        whole, sign = score(outputs), 1 if metric.is_loss else -1
        for column, shuffle in shuffles:
            scores = workers.stream(partial(shuffle.score, score, outputs), orders)
            lost[column] = sign * (float(np.mean([*scores])) - whole) + 0.0
    return _ranked(model, lost)


class _Shuffle:
    """Of one column. Only the rows that it can affect are predicted again, a run at a time."""

    def __init__(self, model: Model, block: Block, leaf: Array, source: str) -> None:
        self._model, self._block, self._leaf = model, block, leaf
        self._keys = [
            j for j, column in enumerate(model.encoder.columns) if column.source == source
        ]
        self._regressors = [
            j for j, column in model.regressors().items() if column.source == source
        ]
        shape, nodes = model.shape, np.arange(model.table.height)
        names = [model.encoder.columns[j].name for j in self._keys]
        asks = np.isin(nodes, model.tests.filter(pl.col("feature").is_in(names))["node"].to_numpy())
        asked = shape.sum_down(asks)
        # A row's path stays as it is down to the highest node that tests the column.
        highest = shape.sum_down(nodes * (asks & (asked == 1)))
        self._start = np.where(asked > 0, highest, shape.parent.clip(0)).astype(np.int32)
        rows = np.arange(len(leaf)) if self._regressors else np.flatnonzero((asked > 0)[leaf])
        self._runs = np.split(rows, range(_ROWS_PER_RUN, len(rows), _ROWS_PER_RUN))

    def _walks(self, run: Array, orders: Sequence[Array]) -> Iterator[tuple[Array, Block]]:
        """Yield the rows' leaves and values in each order. One copy serves all, in cache."""
        block, start = self._block, self._start[self._leaf[run]]
        shuffled = block.take(run)
        for order in orders:
            donors = order.take(run).astype(np.intp)
            for j in self._keys:
                shuffled.keys[j] = block.keys[j].take(donors)
            for j in self._regressors:
                shuffled.regressors[:, j] = block.regressors[donors, j]
            yield self._model.encoder.router.leaves(shuffled.keys, start), shuffled

    def added_loss(self, losses: Array, orders: Sequence[Array], workers: Workers) -> float:
        """Return the rise in the mean loss, averaged over the orders."""

        def of_run(run: Array) -> float:
            before, positions, added = losses[run], np.arange(len(run)), np.zeros(len(run))
            for leaf, shuffled in self._walks(run, orders):
                added += self._model.leaves.loss(leaf, shuffled, positions) - before
            return float((shuffled.weight * added).sum())

        return float(sum(workers.map(of_run, self._runs)) / self._block.weight.sum() / len(orders))

    def score(self, measure: Callable[[Array], float], outputs: Array, order: Array) -> float:
        """Return the metric of all the rows, with the column in this order."""
        outputs = outputs.copy()
        for run in self._runs:
            for leaf, shuffled in self._walks(run, [order]):
                positions = np.arange(len(run))
                outputs[run] = self._model.leaves.outputs(leaf, shuffled.regressors, positions)
        return measure(outputs)


def _ranked(model: Model, importances: dict[str, float]) -> pl.DataFrame:
    """Return a row for each source column, from the most important down."""
    names = [feature.name for feature in model.header.columns if not feature.is_derived]
    table = pl.DataFrame(
        {"feature": names, "importance": [float(importances.get(name, 0)) for name in names]}
    )
    return table.sort("importance", descending=True, maintain_order=True)
