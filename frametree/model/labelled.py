"""Rows with a known target: reading them for a fitted tree, and scoring it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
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
from frametree.runtime.workers import R, Workers
from frametree.sources.inputs import Data, open_source
from frametree.sources.source import Source
from frametree.targets.amounts import read_weights
from frametree.targets.metrics import Metric
from frametree.targets.rows import Outcomes
from frametree.text.parsing import present_values

BATCH_ROWS = 65_536  # which stay in the cache
MOST_COPIES = 200_000  # of counted rows; past about so many, each copy stands for several


class Labelled(NamedTuple):
    """Rows with a target, encoded as a model reads them.

    Class -1 is one that the tree never saw. With an exposure, the target is the rate.
    """

    block: Block  # weighted by the fit's weight column, if the data has it
    exposure: Array  # ones, for a tree that has none
    counts: Array  # how many rows each stands for, which is in its weight too
    is_known: Array  # for each row of the frame: whether it has a target, and so is in the block

    @property
    def weight(self) -> Array:
        """Each row's weight, times its exposure."""
        return np.asarray(self.block.weight * self.exposure)

    @property
    def outcomes(self) -> Outcomes:
        block = self.block
        return Outcomes(block.target, block.weight, self.exposure, self.counts, block.recorded)

    def spelled_out(self) -> "Labelled":
        """Replace each counted row by copies of about equal weight, which can be shuffled."""
        if (self.counts <= 1).all():
            return self
        max_count = max(self.counts.sum() / MOST_COPIES, 1)
        copies = np.ceil(self.counts / max_count).astype(np.intp)
        rows = np.repeat(np.arange(len(copies)), copies)
        block = replace(self.block.take(rows), weight=self.block.weight[rows] / copies[rows])
        return Labelled(block, self.exposure[rows], self.counts[rows] / copies[rows], self.is_known)

    def as_in_the_fit(self, model: Model) -> Block:
        """Return the block weighted as a fit's is: by exposure and by class too."""
        factors = np.append(model.header.class_weights, 1)  # the last is for class -1
        classes = self.block.target.astype(int) if len(factors) > 1 else -1
        return replace(self.block, weight=self.weight * factors[classes])


def amount_columns(model: Model, *roles: str) -> list[Feature]:
    """Return the tree's columns for these roles, such as "weight" and "count", if any."""
    names = {model.header.options[role] for role in roles}
    return [column for column in model.header.amounts if column.source in names]


@contextlib.contextmanager
def open_labelled(
    model: Model, data: Data, inputs: list[Feature], needs_target: bool = True
) -> Iterator[tuple[Source, list[str]]]:
    """Open the data, and yield the source with the names of the columns to read from it.

    Unless `needs_target`, the target and its companions are read only if all are there.
    """
    optional = amount_columns(model, "weight", "count")
    optional += [Feature(name, "category") for name in model.target_type.group_columns]
    target = model.header.target
    companions = model.companion_columns
    with open_source(data, [*inputs, target, *optional, *companions], with_target=True) as source:
        present = source.schema()
        if needs_target or all(column.name in present for column in (target, *companions)):
            needed = [*inputs, target, *companions, *(c for c in optional if c.name in present)]
        else:
            needed = [*inputs, *(c for c in amount_columns(model, "count") if c.name in present)]
        names = list(dict.fromkeys(feature.source for feature in needed))
        source.require(names)
        yield source, names or source.schema().names()[:1]


def labelled_in(
    model: Model, frame: pl.DataFrame, names: list[str], inner: bool = False, strict: bool = True
) -> Labelled:
    """Encode a frame's labelled rows. Weights and counts apply only if they are among `names`.

    With `inner`, the regressors of inner nodes are read too. Unless `strict`, a class that the tree
    never saw is a row that it gets wrong.
    """
    column = model.header.target
    options = model.header.options
    target_type = model.target_type
    labels = frame.get_column(column.name).alias("")
    if labels.dtype == pl.String and not (column.has_text_levels or column.is_temporal):
        labels = target_type.parse_text(labels.set(present_values(labels).is_null(), None))
        frame = frame.with_columns(labels.alias(column.name))
    labels = target_type.read(frame)
    is_known = labels.is_not_null().to_numpy()
    weighted_by = options["weight"] if options["weight"] in names else None
    weight = read_weights(frame, weighted_by, is_known)
    count = np.ones(frame.height)
    if options["count"] in names:
        count = read_counts(frame, options["count"])
    weight *= count
    labels, exposure, recorded = target_type.recode(frame, labels, weight)
    target = np.zeros(frame.height)
    if is_known.any():
        target[is_known] = target_type.encode(labels.drop_nulls(), strict)
    keys = model.encoder.keys(frame)
    regressors = regressors_of(model, frame, inner)
    block = Block(keys, target, weight, regressors, recorded)
    return Labelled(
        block if is_known.all() else block.take(np.flatnonzero(is_known)),
        np.ones(is_known.sum()) if exposure is None else exposure[is_known],
        count[is_known],
        is_known,
    )


def read_labelled(model: Model, data: Data, inner: bool = True, weighted: bool = True) -> Labelled:
    """Read all the data's labelled rows, and refuse it if it has none."""
    if isinstance(data, Labelled):
        return data
    with open_labelled(model, data, model.inputs(inner)) as (source, names):
        frame = source.collect(names)
    applied = [name for name in names if weighted or name != model.header.options["weight"]]
    rows = labelled_in(model, frame, applied, inner, strict=not inner)
    if not len(rows.block):
        raise no_labelled_rows(model)
    return rows


class Batch(NamedTuple):
    """Some rows as they were given, and those of them that have a target."""

    frame: pl.DataFrame
    labelled: Labelled

    def column(self, name: str) -> pl.Series:
        """Return a column's values in the rows that have a target."""
        values = self.frame.get_column(name).alias("")
        is_known = self.labelled.is_known
        return values if is_known.all() else values.filter(is_known)


def for_each_batch(
    model: Model, data: Data, job: Callable[[Batch], R], others: Sequence[Feature] = ()
) -> Iterator[R]:
    """Run a job on each batch in turn, on several threads, and refuse data with no labelled rows.

    The batches have the `others` columns too. A `Batch` may be given as the data.
    """
    if isinstance(data, Batch):
        yield job(data)
        return
    inputs = model.inputs()
    sources = {column.source for column in inputs}
    others = [column for column in others if column.source not in sources]
    has_rows = False
    with open_labelled(model, data, [*others, *inputs]) as (source, names), Workers() as workers:

        def run(frame: pl.DataFrame) -> list[R]:
            batch = Batch(frame, labelled_in(model, frame, names))
            return [job(batch)] if batch.labelled.block.weight.any() else []

        for results in workers.stream(run, source.batches(names, BATCH_ROWS)):
            has_rows |= bool(results)
            yield from results
    if not has_rows:
        raise no_labelled_rows(model)


def no_labelled_rows(model: Model) -> FrametreeError:
    name = model.header.target.name
    return FrametreeError(f"There are no rows with a value for the target {name!r}.")


def read_to_measure(model: Model, data: Data, weighted: bool = True) -> Labelled:
    """Read labelled rows for a metric, which needs some of them to have weight."""
    rows = read_labelled(model, data, inner=False, weighted=weighted)
    if not rows.weight.any():
        amounts = "weight 0 or exposure 0" if model.header.options["exposure"] else "weight 0"
        raise FrametreeError(f"Every row with a target has {amounts}.")
    return rows


def metric_named(model: Model, name: str) -> Metric:
    target_type = model.target_type
    check_choice(
        f"metric, for {model.wording.title.lower()} trees,", name, tuple(target_type.metrics)
    )
    return target_type.metrics[name]


def score(model: Model, data: Data, name: str | None) -> float:
    """Return a metric on the data. With no `name` it is the default one, and ignores weights."""
    metric = metric_named(model, model.target_type.default_metric if name is None else name)
    rows = read_to_measure(model, data, weighted=name is not None)
    leaf = model.encoder.router.leaves(rows.block.keys)
    outputs = model.leaves.outputs(leaf, rows.block.regressors, np.arange(len(leaf)))
    return model.target_type.evaluate(metric, outputs, rows.outcomes)
