"""How much each column matters: by what it gains, or by what is lost when it is shuffled."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from frametree.model.labelled import metric_named, read_to_measure
from frametree.model.model import Model
from frametree.options.checks import check_count
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers
from frametree.sources.inputs import Data

_ROWS_PER_RUN = 16_000


def by_gain(model: Model) -> pl.DataFrame:
    gains, found = model.leaves.importances(model.table, model.shape)
    by_feature = model.table.select("feature", gain=gains).drop_nulls().group_by("feature").sum()
    for name, gain in sorted(by_feature.iter_rows()):
        source = model.columns[name].source
        found[source] = found.get(source, 0.0) + gain
    total = sum(found.values()) or 1
    return _ranked(model, {name: gain / total for name, gain in found.items()})


def by_permutation(
    model: Model, data: Data, repeats: int, seed: int, name: str | None
) -> pl.DataFrame:
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)
    metric = None if name is None else metric_named(model, name)
    rows = read_to_measure(model, data)
    block, router = rows.as_in_the_fit(model), model.encoder.router
    leaf, rng, lost = router.leaves(block.keys), np.random.default_rng(seed), {}

    def loss(source: str | None, start: Array, order: Array) -> float:
        """With this column in this order. A run of rows at a time stays in the cache."""
        found = []
        for first in range(0, len(block), _ROWS_PER_RUN):
            run = slice(first, first + _ROWS_PER_RUN)
            some = block.slice(run.start, run.stop)
            some = replace(some, keys=some.keys.copy(), regressors=some.regressors.copy())
            for j, feature in enumerate(model.encoder.columns):
                if feature.source == source:
                    some.keys[j] = block.keys[j].take(order[run])
            for j, feature in model.regressors().items():
                if feature.source == source:
                    some.regressors[:, j] = block.regressors[order[run], j]
            nodes, each = router.leaves(some.keys, start[run]), np.arange(len(some))
            found.append(
                model.leaves.outputs(nodes, some.regressors, each)
                if metric
                else model.leaves.loss(nodes, some, each)
            )
        if metric:
            score = model.kind.measure(metric, np.concatenate(found), rows.outcomes)
            return score * (1 if metric.is_loss else -1)
        return float(np.average(np.concatenate(found), weights=block.weight))

    orders = [rng.permutation(len(block)).astype(np.uint32) for _ in range(repeats)]
    whole = loss(None, model.shape.parent.clip(0)[leaf], leaf)
    with Workers(None if len(block) > _ROWS_PER_RUN else 1) as workers:
        for column in model.inputs():
            shuffled = partial(loss, column.source, _first_to_ask(model, column.source)[leaf])
            lost[column.name] = float(np.mean([*workers.stream(shuffled, orders)])) - whole
    return _ranked(model, lost)


def _first_to_ask(model: Model, source: str) -> Array:
    """By node, the highest above it that tests the column, or else its parent."""
    names = [name for name in model.split_features if model.columns[name].source == source]
    nodes = np.arange(model.table.height)
    asks = np.isin(nodes, model.tests.filter(pl.col("feature").is_in(names))["node"].to_numpy())
    asked = model.shape.sum_down(asks)
    highest = model.shape.sum_down(nodes * (asks & (asked == 1)))
    return np.where(asked > 0, highest, model.shape.parent.clip(0)).astype(np.int32)


def _ranked(model: Model, found: dict[str, float]) -> pl.DataFrame:
    names = [feature.name for feature in model.header.columns if not feature.part]
    table = pl.DataFrame(
        {"feature": names, "importance": [float(found.get(name, 0)) for name in names]}
    )
    return table.sort("importance", descending=True, maintain_order=True)
