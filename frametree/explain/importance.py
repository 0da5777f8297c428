"""How much each column matters: by what it gains, or by what is lost when it is shuffled."""

import numpy as np
import polars as pl

from frametree.model.labelled import measure, metric_named, read_to_measure
from frametree.model.model import Model
from frametree.options.checks import check_count
from frametree.sources.inputs import Data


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
    block = rows.as_in_the_fit(model)  # which shares its keys and regressors with `rows`

    def loss() -> float:
        if metric:
            return measure(model, rows, metric) * (1 if metric.is_loss else -1)
        leaf = model.encoder.router.leaves(block.keys)
        return float(
            np.average(model.leaves.loss(leaf, block, np.arange(len(leaf))), weights=block.weight)
        )

    whole, rng, lost = loss(), np.random.default_rng(seed), {}
    arrays = list(zip(model.encoder.columns, block.keys, strict=True))
    arrays += [(regressor, block.regressors[:, j]) for j, regressor in model.regressors().items()]
    for column in model.inputs():
        views = [values for feature, values in arrays if feature.source == column.source]
        originals, losses = [view.copy() for view in views], []
        for _ in range(repeats):
            order = rng.permutation(len(block))
            for view, original in zip(views, originals, strict=True):
                view[:] = original[order]
            losses.append(loss())
        for view, original in zip(views, originals, strict=True):
            view[:] = original
        lost[column.name] = float(np.mean(losses)) - whole
    return _ranked(model, lost)


def _ranked(model: Model, found: dict[str, float]) -> pl.DataFrame:
    names = [feature.name for feature in model.header.columns if not feature.part]
    table = pl.DataFrame(
        {"feature": names, "importance": [float(found.get(name, 0)) for name in names]}
    )
    return table.sort("importance", descending=True, maintain_order=True)
