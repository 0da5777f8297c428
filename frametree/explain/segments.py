"""The leaves as a table that a manager can read, highest prediction first."""

import numpy as np
import polars as pl

from frametree.explain import intervals
from frametree.explain.plain import plain_rules
from frametree.explain.tally import Novelty, Tally, tally_of, training_tally
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.sources.inputs import Data


def segments(model: Model, data: Data, label: object) -> pl.DataFrame:
    training = training_tally(model, label)
    novelty = None if data is None else Novelty(model)
    tally = training if data is None else tally_of(model, data, label, novelty)
    predicted, leaves = ranked_leaves(model, label)
    low, high = _interval(model, tally)
    by_node = {"share": tally.share, "prediction": predicted, "observed": tally.observed}
    if data is not None:
        by_node["train_observed"] = training.observed
    by_node |= {"low": low, "high": high, "lift": tally.lift}
    if model.header.criterion == "poisson":
        by_node |= {"events": tally.events, "exposure": tally.weight}
    figures = {name: values[leaves] for name, values in by_node.items()}
    has_one_class = model.header.focus is not None or label is not None
    if has_one_class:
        figures |= _scorecard(tally.events[leaves], tally.weight[leaves])
    shown = model.leaves.shown_classes(label)
    table = model.table[leaves].select(
        "node",
        pl.Series("segment", plain_rules(model, leaves.tolist(), novelty)),
        *([] if shown is None else [model.classes[shown[leaves]].alias("class")]),
        rows=tally.rows[leaves].astype(np.int64),
    )
    return table.hstack(pl.DataFrame(figures, nan_to_null=True))


def ranked_leaves(model: Model, label: object) -> tuple[Array, Array]:
    """Each node's value or shown probability, and the leaves from the highest to the lowest."""
    shown, predicted = model.leaves.shown_classes(label), model.leaves.shades()
    if shown is not None:
        predicted = predicted[np.arange(len(shown)), shown]
    leaves = np.flatnonzero(model.shape.is_leaf)
    return predicted, leaves[np.argsort(-predicted[leaves], kind="stable")]


def _interval(model: Model, tally: Tally) -> tuple[Array, Array]:
    effective = np.where(tally.effective > 0, tally.effective, np.nan)
    if model.header.classes:
        return intervals.for_share(tally.observed, effective)
    if model.header.criterion == "poisson":
        return intervals.for_rate(tally.observed, effective)
    return intervals.for_mean(tally.observed, tally.variance, effective)


def _scorecard(events: Array, weight: Array) -> dict[str, Array]:
    """A count of zero is taken as half a row, so that the logarithm stays finite."""
    others, half = np.maximum(weight - events, 0), min(0.5, weight[weight > 0].min(initial=1) / 2)
    floored_events, floored_others = (
        np.where(amount > 0, amount, half) / (amount.sum() or np.nan) for amount in (events, others)
    )
    woe = np.where(weight > 0, np.log(floored_others / floored_events), 0)
    return {
        "events": events,
        "captured": (events / (events.sum() or np.nan)).cumsum(),
        "woe": woe,
        "iv": np.abs((floored_others - floored_events) * woe),
    }
