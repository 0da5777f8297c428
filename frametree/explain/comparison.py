"""Set two trees against each other on the same rows."""

from typing import Any

import numpy as np
import polars as pl

from frametree.explain.observing import centre_of
from frametree.explain.units import Units, units_of
from frametree.features.feature import Feature
from frametree.model.labelled import Batch, for_each_batch
from frametree.model.model import Model
from frametree.model.predict import regressors_of
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.sources.inputs import Data
from frametree.targets.figures.intervals import for_mean
from frametree.targets.labels import label_key
from frametree.targets.paired import Compared, Predicted, tally_for

_SCHEMA = dict.fromkeys(["score", "other", "difference", "low", "high"], pl.Float64)
_FIRST_JOIN = 16  # parts. Later joins come ever more seldom, so that kept rows are seldom copied


def columns_to_compare(model: Model, other: Model) -> list[Feature]:
    """Refuse trees of different targets. Return the columns that the first may not read."""
    if (first := _subject(model)) != (second := _subject(other)):
        raise FrametreeError(
            f"compare needs two trees of one target. This one predicts {first}, and the other "
            f"{second}."
        )
    return [*other.inputs(), *(column for units in units_of(model) for column in units.columns)]


def _subject(model: Model) -> str:
    """Word what a tree predicts, in as much detail as makes two scores comparable."""
    target_type = model.target_type
    text = repr(model.header.target.name)
    if len(target_type.labels):
        return f"{text} as the classes {sorted(map(label_key, target_type.labels))}"
    if companions := [column.name for column in target_type.companion_columns]:
        text += f" with {listing(companions)}"
    meanings = [target_type.settled.get(name) for name in ("arms", "classes", "label")]
    return " of ".join([text, *(str(meaning) for meaning in meanings if meaning)])


def compare(model: Model, other: Model, data: Data) -> pl.DataFrame:
    """Return a row for each metric, with both scores and the interval of their difference."""
    schemes = units_of(model)
    tally = tally_for(model.target_type, centre_of(model))
    other_classes = _places_of_classes(model, other)

    def reduce(batch: Batch) -> Any:
        block = batch.labelled.block
        first = _predicted(model, block.keys, block.regressors)
        frame = batch.frame
        if not batch.labelled.is_known.all():
            frame = frame[np.flatnonzero(batch.labelled.is_known)]
        second = _predicted(other, other.encoder.keys(frame), regressors_of(other, frame))
        if other_classes is not None:
            second = _in_order(second, other_classes)
        units = [scheme.keys(batch) for scheme in schemes]
        return tally.part(first, second, batch.labelled.outcomes, units)

    parts = []
    next_join = _FIRST_JOIN
    batches = for_each_batch(model, data, reduce, columns_to_compare(model, other))
    try:
        for n_batches, part in enumerate(batches):
            parts.append(part)
            if n_batches == next_join:
                parts = [tally.joined(parts)]
                next_join += max(_FIRST_JOIN, n_batches // 8)
    except FrametreeError as error:
        raise _with_reason(error, schemes) from None
    return _table(tally.compared(tally.joined(parts)), schemes)


def _with_reason(error: FrametreeError, schemes: list[Units]) -> FrametreeError:
    """Say why a column of units is needed, if it is the one that the data lacks."""
    for name in (column.source for scheme in schemes for column in scheme.columns):
        if str(error).startswith(f"There is no column {name!r}"):
            return FrametreeError(
                f"{error} The fit held out whole values of {name!r}, and compare counts those too."
            )
    return error


def _places_of_classes(model: Model, other: Model) -> Array | None:
    """Return the index among the model's classes of each of the other's, if their orders differ."""
    keys, other_keys = ([*map(label_key, tree.target_type.labels)] for tree in (model, other))
    return None if keys == other_keys else np.array([keys.index(key) for key in other_keys])


def _in_order(predicted: Predicted, places: Array) -> Predicted:
    outputs = predicted.outputs[:, np.argsort(places)]
    return Predicted(outputs, places[predicted.decided], predicted.place)


def _predicted(model: Model, keys: Array, regressors: Array) -> Predicted:
    leaf = model.encoder.router.leaves(keys)
    if model.header.regressors:
        outputs = model.leaves.outputs(leaf, regressors, np.arange(len(leaf)))
        return Predicted(outputs, model.target_type.decide(outputs), None)
    nodes = np.arange(model.table.height)
    outputs = model.leaves.outputs(nodes, regressors, nodes)
    return Predicted(outputs, model.target_type.decide(outputs), leaf)


def _table(compared: Compared, schemes: list[Units]) -> pl.DataFrame:
    """Give each difference the widest of its intervals: by rows, and by each scheme of units."""
    differences = compared.differences
    half_width = _half_widths([d.variance for d in differences], compared.effective_rows)
    for scheme, keys in zip(schemes, compared.units, strict=True):
        unit = scheme.numbers(keys, compared.weight)
        weight = np.bincount(unit, compared.weight)
        if scheme.scheme == "periods" and np.count_nonzero(weight) < 2:
            continue  # the interval is then for this one period
        variances = [np.square(np.bincount(unit, d.by_pool)).sum() for d in differences]
        effective_units = float(weight.sum() ** 2 / np.square(weight).sum())
        # Two units of unequal weight count for under two, which would leave no interval at all.
        n_units = max(effective_units, 2.0) if np.count_nonzero(weight) > 1 else 1.0
        half_width = np.maximum(half_width, _half_widths(variances, n_units))
    score = np.array([d.score for d in differences], np.float64)
    other = np.array([d.other for d in differences], np.float64)
    difference = score - other
    columns = [score, other, difference, difference - half_width, difference + half_width]
    figures = pl.DataFrame(dict(zip(_SCHEMA, columns, strict=True)), _SCHEMA, nan_to_null=True)
    return figures.insert_column(0, pl.Series("metric", [d.metric for d in differences], pl.String))


def _half_widths(variances: list[float], n_units: float) -> Array:
    """Return half of Student's 95% interval, for sums over so many independent units."""
    n = np.full(len(variances), n_units)
    return for_mean(np.zeros(len(variances)), np.array(variances) * n, n)[1]
