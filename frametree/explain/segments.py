"""List the leaves as a table that a manager can read, with the highest prediction first."""

from typing import Any

import numpy as np
import polars as pl

from frametree.explain.observing import Novelty, confidence_interval, in_training, observed_in
from frametree.explain.plain import plain_rules
from frametree.explain.report import Report
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.sources.inputs import Data


def segments(model: Model, data: Data, label: object, at: Any) -> pl.DataFrame:
    """Return each leaf's plain rule, with the figures of `data` or else of training."""
    training = in_training(model, label)
    if data is None:
        novelty = None
        observed = training
    else:
        novelty = Novelty(model)
        observed = observed_in(model, data, label, novelty)
    leaves = ranked_leaves(model, label)

    low, high = confidence_interval(model, observed)
    by_node = {
        "share": observed.share,
        "prediction": _shown_predictions(model, label),
        "observed": observed.mean,
    }
    if data is not None:
        by_node["train_observed"] = training.mean
    by_node |= {"low": low, "high": high}
    figures = {name: values[leaves] for name, values in by_node.items()}
    figures |= model.figures.segment_columns(observed, leaves, label, at)

    worded_model = data if isinstance(data, Model) else model  # a refit knows its rows' levels
    table = model.table[leaves].select(
        "node",
        pl.Series("segment", plain_rules(worded_model, leaves.tolist(), novelty)),
        *model.figures.class_column(model.shown(label)[leaves]),
        rows=observed.rows[leaves].astype(np.int64),
    )
    return Report(table.hstack(pl.DataFrame(figures, nan_to_null=True)))


def ranked_leaves(model: Model, label: object) -> Array:
    """Return the leaves, from the highest prediction to the lowest."""
    leaves = np.flatnonzero(model.shape.is_leaf)
    return leaves[np.argsort(-_shown_predictions(model, label)[leaves], kind="stable")]


def _shown_predictions(model: Model, label: object) -> Array:
    """Return each node's value, or its probability of the class that is shown."""
    return np.asarray(model.leaves.averages()[np.arange(model.table.height), model.shown(label)])
