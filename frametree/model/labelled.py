"""Rows with a known target: reading them for a fitted tree, and scoring it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.encode.counts import read_counts
from frametree.features.feature import Feature
from frametree.model.model import Model
from frametree.model.predict import regressors_of
from frametree.options.checks import check_choice
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.sources.inputs import Data, open_source
from frametree.sources.source import Source
from frametree.targets.amounts import read_weights
from frametree.targets.metrics import Metric
from frametree.targets.rows import Outcomes
from frametree.text.parsing import present_values

_MOST_PARTS = 200_000


class Labelled(NamedTuple):
    """Class -1 is one that the tree never saw. With an exposure, the target is the rate."""

    block: Block  # weighted by the fit's weight column, if the data has it
    exposure: Array  # ones, for a tree that has none
    counts: Array  # how many rows each stands for, which is in its weight too
    is_known: Array  # for each row of the frame: whether it has a target, and so is in the block

    @property
    def weight(self) -> Array:
        return np.asarray(self.block.weight * self.exposure)

    @property
    def outcomes(self) -> Outcomes:
        block = self.block
        return Outcomes(block.target, block.weight, self.exposure, self.counts, block.recorded)

    def spelled_out(self) -> "Labelled":
        """With each counted row in parts of about equal weight, so that they can be shuffled."""
        if (self.counts <= 1).all():
            return self
        parts = np.ceil(self.counts / max(self.counts.sum() / _MOST_PARTS, 1)).astype(np.intp)
        rows = np.repeat(np.arange(len(parts)), parts)
        block = replace(self.block.take(rows), weight=self.block.weight[rows] / parts[rows])
        return Labelled(block, self.exposure[rows], self.counts[rows] / parts[rows], self.is_known)

    def as_in_the_fit(self, model: Model) -> Block:
        factors = np.append(model.header.class_weights, 1)
        classes = self.block.target.astype(int) if len(factors) > 1 else -1
        return replace(self.block, weight=self.weight * factors[classes])


def amount_columns(model: Model, *roles: str) -> list[Feature]:
    """The tree's column of weights or of counts, if it has one."""
    names = {model.header.options[role] for role in roles}
    return [column for column in model.header.amounts if column.source in names]


@contextlib.contextmanager
def open_labelled(
    model: Model, data: Data, inputs: list[Feature], needs_target: bool = True
) -> Iterator[tuple[Source, list[str]]]:
    """The source, and the columns to read from it."""
    target = model.header.target
    optional, further = amount_columns(model, "weight", "count"), model.companion_columns
    optional += [Feature(name, "category") for name in model.target_type.group_columns]
    with open_source(data, [*inputs, target, *optional, *further], with_target=True) as source:
        present = source.schema()
        needed = [*inputs, *(c for c in amount_columns(model, "count") if c.name in present)]
        if needs_target or all(column.name in present for column in (target, *further)):
            needed = [*inputs, target, *further, *(c for c in optional if c.name in present)]
        source.require(names := list(dict.fromkeys(feature.source for feature in needed)))
        yield source, names or source.schema().names()[:1]


def labelled_in(
    model: Model, frame: pl.DataFrame, names: list[str], inner: bool = False, strict: bool = True
) -> Labelled:
    """Unless `strict`, a class that the tree never saw is a row that it gets wrong."""
    own, options, kind = model.header.target, model.header.options, model.target_type
    labels = frame.get_column(own.name).alias("")
    if labels.dtype == pl.String and not (own.has_text_levels or own.is_temporal):
        labels = kind.parse_text(labels.set(present_values(labels).is_null(), None))
        frame = frame.with_columns(labels.alias(own.name))
    labels = kind.read(frame)
    is_known = labels.is_not_null().to_numpy()
    weighted_by = options["weight"] if options["weight"] in names else None
    weight, count = read_weights(frame, weighted_by, is_known), np.ones(frame.height)
    if options["count"] in names:
        count = read_counts(frame, options["count"])
    weight *= count
    labels, exposure, recorded = kind.recode(frame, labels, weight)
    target = np.zeros(frame.height)
    if is_known.any():
        target[is_known] = kind.encode(labels.drop_nulls(), strict)
    keys, regressors = model.encoder.keys(frame), regressors_of(model, frame, inner)
    block = Block(keys, target, weight, np.empty(0, np.int32), regressors, recorded)
    return Labelled(
        block if is_known.all() else block.take(np.flatnonzero(is_known)),
        np.ones(is_known.sum()) if exposure is None else exposure[is_known],
        count[is_known],
        is_known,
    )


def read_labelled(model: Model, data: Data, inner: bool = True, weighted: bool = True) -> Labelled:
    if isinstance(data, Labelled):
        return data
    with open_labelled(model, data, model.inputs(inner)) as (source, names):
        frame = source.collect(names)
    counted = [name for name in names if weighted or name != model.header.options["weight"]]
    rows = labelled_in(model, frame, counted, inner, strict=not inner)
    if not len(rows.block):
        raise no_labelled_rows(model)
    return rows


def no_labelled_rows(model: Model) -> FrametreeError:
    name = model.header.target.name
    return FrametreeError(f"There are no rows with a value for the target {name!r}.")


def read_to_measure(model: Model, data: Data, weighted: bool = True) -> Labelled:
    rows = read_labelled(model, data, inner=False, weighted=weighted)
    if not rows.weight.any():
        amounts = "weight 0 or exposure 0" if model.header.options["exposure"] else "weight 0"
        raise FrametreeError(f"Every row with a target has {amounts}.")
    return rows


def metric_named(model: Model, name: str) -> Metric:
    kind = model.target_type
    check_choice(f"metric, for a {model.wording.title.lower()} tree,", name, tuple(kind.metrics))
    return kind.metrics[name]


def score(model: Model, data: Data, name: str | None) -> float:
    metric = metric_named(model, model.target_type.default_metric if name is None else name)
    rows = read_to_measure(model, data, weighted=name is not None)
    leaf = model.encoder.router.leaves(rows.block.keys)
    outputs = model.leaves.outputs(leaf, rows.block.regressors, np.arange(len(leaf)))
    return model.target_type.evaluate(metric, outputs, rows.outcomes)
