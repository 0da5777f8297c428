"""Rows with a known target: reading them for a fitted tree, and scoring it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.encode.batch import Block, known_labels, read_rates, read_weights
from frametree.encode.counts import read_counts
from frametree.features.feature import Feature
from frametree.features.reading import read
from frametree.model.metrics import Metric
from frametree.model.model import Model
from frametree.model.predict import regressors_of
from frametree.options.checks import check_choice
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.sources.inputs import Data, open_source
from frametree.sources.source import Source
from frametree.text.parsing import present_values


class Labelled(NamedTuple):
    """Class -1 is one that the tree never saw. With an exposure, the target is the rate."""

    block: Block  # weighted by the fit's weight column, if the data has it
    exposure: Array  # ones, for a tree that has none
    counts: Array  # how many rows each stands for, which is in its weight too
    is_known: Array  # for each row of the frame: whether it has a target, and so is in the block

    @property
    def weight(self) -> Array:
        return np.asarray(self.block.weight * self.exposure)

    def as_in_the_fit(self, model: Model) -> Block:
        factors = np.append(model.header.class_weights, 1)
        classes = self.block.target.astype(int) if len(factors) > 1 else -1
        return replace(self.block, weight=self.weight * factors[classes])


def amount_columns(model: Model, *roles: str) -> list[Feature]:
    """The tree's column of weights or of exposures, if it has one."""
    names, is_legacy = (model.header.options[role] for role in roles), model.header.target.is_legacy
    return [Feature(name, "number", is_legacy=is_legacy) for name in names if name]


def open_labelled(
    model: Model, data: Data, inputs: list[Feature], needs_target: bool = True
) -> tuple[Source, list[str]]:
    """The source, and the columns to read from it."""
    target = model.header.target
    weight, exposure = amount_columns(model, "weight", "count"), amount_columns(model, "exposure")
    source = open_source(data, [*inputs, target, *weight, *exposure], with_target=True)
    needed = inputs
    if needs_target or target.name in source.schema():
        needed = [*inputs, target, *exposure, *(w for w in weight if w.name in source.schema())]
    source.require(names := list(dict.fromkeys(feature.source for feature in needed)))
    return source, names or source.schema().names()[:1]


def labelled_in(
    model: Model, frame: pl.DataFrame, names: list[str], inner: bool = False, strict: bool = True
) -> Labelled:
    """Unless `strict`, a class that the tree never saw is a row that it gets wrong."""
    own, options = model.header.target, model.header.options
    name, labels, exposure = own.name, frame.get_column(own.name), np.ones(frame.height)
    if labels.dtype == pl.String and not (own.has_text_levels or own.is_temporal):
        labels = labels.alias("").set(present_values(labels).is_null(), None)
        if not model.header.classes:
            found = read(own, labels)
            labels = found == "true" if own.has_levels else found
        frame = frame.with_columns(labels.alias(name))
    labels = known_labels(own, labels)
    is_known = labels.is_not_null().to_numpy()
    if options["exposure"]:
        labels, exposure = read_rates(frame, name, options["exposure"])
    target = model.leaves.targets(own, labels) if is_known.any() else np.zeros(frame.height)
    if strict and model.header.classes and (is_new := is_known & (target < 0)).any():
        raise FrametreeError(
            f"The target {name!r} holds {listing(labels.filter(is_new).unique().sort())}, and the "
            f"tree's classes are {listing(model.classes)}. Drop those rows, or fit again."
        )
    weight = read_weights(
        frame, options["weight"] if options["weight"] in names else None, is_known
    )
    count = (
        read_counts(frame, options["count"]) if options["count"] in names else np.ones(len(weight))
    )
    weight *= count
    keys, regressors = model.encoder.keys(frame), regressors_of(model, frame, inner)
    block = Block(keys, target, weight, np.empty(0, np.int32), regressors)
    return Labelled(
        block if is_known.all() else block.take(np.flatnonzero(is_known)),
        exposure[is_known],
        count[is_known],
        is_known,
    )


def read_labelled(model: Model, data: Data, inner: bool = True, weighted: bool = True) -> Labelled:
    source, names = open_labelled(model, data, model.inputs(inner))
    counted = [name for name in names if weighted or name != model.header.options["weight"]]
    rows = labelled_in(model, source.collect(names), counted, inner, strict=not inner)
    if not len(rows.block):
        raise FrametreeError(
            f"There are no rows with a value for the target {model.header.target.name!r}."
        )
    return rows


def read_to_measure(model: Model, data: Data, weighted: bool = True) -> Labelled:
    rows = read_labelled(model, data, inner=False, weighted=weighted)
    if not rows.weight.any():
        amounts = "weight 0 or exposure 0" if model.header.options["exposure"] else "weight 0"
        raise FrametreeError(f"Every row with a target has {amounts}.")
    return rows


def metric_named(model: Model, name: str) -> Metric:
    check_choice(f"metric, for a {model.header.task} tree,", name, tuple(model.leaves.metrics))
    return model.leaves.metrics[name]


def measure(model: Model, rows: Labelled, metric: Metric) -> float:
    """With an exposure, counts are compared with the counts that the rates predict."""
    block, leaves = rows.block, model.leaves
    at = model.encoder.router.leaves(block.keys), block.regressors, np.arange(len(block))
    if metric.takes_rates:
        return metric.measure(block.target, leaves.predict(*at), rows.weight)
    predicted = leaves.outputs(*at) if metric.takes_shares else leaves.predict(*at) * rows.exposure
    return metric.measure(block.target * rows.exposure, predicted, block.weight)


def default_metric(model: Model) -> str:
    return "d2" if model.header.options["exposure"] else next(iter(model.leaves.metrics))


def score(model: Model, data: Data, name: str | None) -> float:
    metric = metric_named(model, default_metric(model) if name is None else name)
    return measure(model, read_to_measure(model, data, weighted=name is not None), metric)
