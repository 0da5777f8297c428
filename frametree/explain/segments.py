"""The leaves as a table that a manager can read, highest prediction first."""

from typing import Any

import numpy as np
import polars as pl

from frametree.explain.observing import Novelty, in_training, observed_in
from frametree.explain.plain import plain_rules
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.sources.inputs import Data


class Segments(pl.DataFrame):
    """Shows its rules in full. polars would cut them at 30 letters, where most are still alike."""

    def __str__(self) -> str:
        with pl.Config(fmt_str_lengths=10_000):
            return super().__str__()

    def _repr_html_(self, **options: Any) -> str:
        with pl.Config(fmt_str_lengths=10_000):
            page = super()._repr_html_(**options)
        return page.replace("<th>segment</th>", '<th style="min-width:26em">segment</th>', 1)


def segments(model: Model, data: Data, label: object, at: Any) -> pl.DataFrame:
    training = in_training(model, label)
    novelty = None if data is None else Novelty(model)
    worded = data if isinstance(data, Model) else model  # a refit knows its own rows' levels
    seen = training if data is None else observed_in(model, data, label, novelty)
    predicted, leaves = ranked_leaves(model, label)
    effective = np.where(seen.effective_rows > 0, seen.effective_rows, np.nan)
    low, high = model.figures.confidence_interval(seen._replace(effective_rows=effective))
    by_node = {"share": seen.share, "prediction": predicted, "observed": seen.mean}
    if data is not None:
        by_node["train_observed"] = training.mean
    by_node |= {"low": low, "high": high}
    figures = {name: values[leaves] for name, values in by_node.items()}
    figures |= model.figures.segment_columns(seen, leaves, label, at)
    table = model.table[leaves].select(
        "node",
        pl.Series("segment", plain_rules(worded, leaves.tolist(), novelty)),
        *model.figures.class_column(model.shown(label)[leaves]),
        rows=seen.rows[leaves].astype(np.int64),
    )
    return Segments(table.hstack(pl.DataFrame(figures, nan_to_null=True)))


def ranked_leaves(model: Model, label: object) -> tuple[Array, Array]:
    """Each node's value or shown probability, and the leaves from the highest to the lowest."""
    predicted = model.leaves.averages()[np.arange(model.table.height), model.shown(label)]
    leaves = np.flatnonzero(model.shape.is_leaf)
    return predicted, leaves[np.argsort(-predicted[leaves], kind="stable")]
