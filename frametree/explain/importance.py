"""How much each column matters: by its splits' gains, or by the score lost when it is shuffled."""

import numpy as np
import polars as pl

from frametree.model.labelled import read_labelled, score_block
from frametree.model.model import Model
from frametree.option_checks import check_count
from frametree.sources.inputs import Data


def by_gain(model: Model) -> pl.DataFrame:
    gain = np.maximum(model.shape.step_gains(model.array("error")), 0)
    shares = model.table.select("feature", share=gain / (gain.sum() or 1)).drop_nulls()
    return _ranked(model, dict(shares.group_by("feature").sum().iter_rows()))


def by_permutation(model: Model, data: Data, repeats: int, seed: int) -> pl.DataFrame:
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)
    block = read_labelled(model, data, inner=False)
    whole, rng, lost = score_block(model, block), np.random.default_rng(seed), {}
    for column in model.inputs():
        views = [
            keys for keys, c in zip(block.keys, model.encoder.columns, strict=True) if c == column
        ]
        views += [block.regressors[:, j] for j, c in model.regressors().items() if c == column]
        originals, scores = [view.copy() for view in views], []
        for _ in range(repeats):
            order = rng.permutation(len(block))
            for view, original in zip(views, originals, strict=True):
                view[:] = original[order]
            scores.append(score_block(model, block))
        for view, original in zip(views, originals, strict=True):
            view[:] = original
        lost[column.name] = whole - float(np.mean(scores))
    return _ranked(model, lost)


def _ranked(model: Model, found: dict[str, float]) -> pl.DataFrame:
    names = list(model.header.by_name)
    table = pl.DataFrame({"feature": names, "importance": [found.get(name, 0.0) for name in names]})
    return table.sort("importance", descending=True, maintain_order=True)
