"""The trainer for rows in shards, and the two passes that make the shards."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
import pyarrow as pa

from frametree.encode import bins
from frametree.encode.batch import Profile, encode_batch
from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.merging import ColumnValues, add_values, merge_profiles, values_of
from frametree.encode.recoding import recode
from frametree.encode.roles import Roles
from frametree.encode.row_names import row_names_in_shards
from frametree.encode.tags import Fold
from frametree.features.feature import Feature
from frametree.features.keys import MISSING
from frametree.folds.rows import TagsOf
from frametree.folds.tuned import drop_ids
from frametree.model.grown import Grown
from frametree.options import Options, Task
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import A, R, Workers
from frametree.search.best_first import keep_best_first
from frametree.search.budget import Budget, check_class_memory
from frametree.search.criteria import criterion_for
from frametree.search.grower import grow_subtree, with_inner_summaries
from frametree.search.in_memory import measure_in_chunks
from frametree.search.layout import layout_of
from frametree.search.limits import job_for, limits_of
from frametree.search.shards.driver import Driver, Shards
from frametree.search.shards.passes import Shard, binned
from frametree.search.shards.runner import Runner
from frametree.sources.source import DeferredFrame


class _Encoded(NamedTuple):
    block: Block
    profile: Profile


class Sharded:
    """The trainer that holds a fit's rows in shards.

    One pass encodes each batch. Once the batches' levels, classes and bins are agreed, a second
    recodes and bins them.
    """

    def __init__(
        self,
        batches: Iterable[pl.DataFrame | DeferredFrame],
        roles: Roles,
        options: Options,
        runner: Runner,
        budget: Budget,
        most_node_rows: Callable[[int], int],
    ) -> None:
        self._options = options
        self._runner = runner
        shared_roles = runner.share(roles)
        encoded = runner.keep(_encode, ((batch, shared_roles, options.task) for batch in batches))
        profiles = list(runner.results(_slim_profile, ([handle] for handle in encoded)))
        values: list[ColumnValues] = []
        if encoded:
            add = functools.partial(_add_values, roles, budget)
            values = runner.total(_values, ([handle] for handle in encoded), add)
        self.encoding = encoding = merge_profiles(profiles, roles, options, values)
        _check_levels(encoding, budget)

        pa.default_memory_pool().release_unused()  # or what reading freed counts against the limit
        runner.progress.start("Binning")
        encoded = [
            handle for handle, profile in zip(encoded, profiles, strict=True) if profile.rows
        ]
        rows_per_shard = -(-bins.SAMPLE_ROWS // len(encoded))
        samples = runner.results(_sample, ((handle, rows_per_shard) for handle in encoded))
        sample = np.hstack(list(samples))
        edges = np.array(list(map(_edges, encoding.features, sample)))
        shared = runner.share(encoding), runner.share(edges), runner.is_remote
        first_rows = np.cumsum([0, *(profile.rows for profile in profiles if profile.rows)])
        calls = (
            (handle, first_row, *shared)
            for handle, first_row in zip(encoded, first_rows[:-1].tolist(), strict=True)
        )
        self._shards = Shards(
            runner=runner,
            handles=runner.keep(_settle, calls),
            edges=edges,
            capacity=min(budget.node_rows, most_node_rows(encoding.rows)),
            numbers=budget.numbers_per_pass,
            finish=grow_subtree,
            check_size=budget.check_nodes if options.memory_limit is not None else None,
        )
        if row_names := row_names_in_shards(values, encoding.rows, roles, options):
            drop_ids(self, row_names, options)

    def keep_columns(self, features: Array, regressors: Array) -> None:
        calls = ((handle, features, regressors) for handle in self._shards.handles)
        handles = self._runner.keep(_with_columns, calls)
        self._shards = self._shards._replace(handles=handles, edges=self._shards.edges[features])
        self.encoding = self.encoding.only(features, regressors)

    def by_part(self, measure: Callable[[Block], R]) -> Iterator[R]:
        shared = self._runner.share(measure)
        return self._runner.results(_measure_whole, ((h, shared) for h in self._shards.handles))

    def tag(self, tags_of: TagsOf, arguments: Iterable[Any] | None = None) -> None:
        shared = self._runner.share(tags_of)
        further = itertools.repeat(()) if arguments is None else zip(arguments, strict=True)
        pairs = zip(self._shards.handles, further, strict=False)
        handles = self._runner.keep(_tagged, ((handle, shared, *more) for handle, more in pairs))
        self._shards = self._shards._replace(handles=handles)

    def map(self, task: Callable[[A], R], items: Iterable[A]) -> list[R]:
        return [task(item) for item in items]

    def grow(
        self,
        min_leaf: int,
        fold: Fold | None = None,
        share: float = 1.0,
        min_error_to_split: float = 0.0,
    ) -> Grown:
        layout = layout_of(self.encoding)
        criterion = criterion_for(self.encoding.criterion, self._options.has_regressors)
        limits = limits_of(self._options)
        job = job_for(layout, criterion, limits, None, min_leaf, share, min_error_to_split)
        grown = Driver(self._shards, job, fold, self._runner.progress).grow()
        check_class_memory(layout.node_bytes, job.memory_limit, len(grown.nodes))
        grown = with_inner_summaries(grown, criterion)
        return keep_best_first(grown, job.max_leaves) if job.max_leaves else grown

    def total(
        self,
        measure: Callable[[Block], R],
        fold: Fold | None = None,
        combine: Callable[[Any, Any], Any] = np.add,
    ) -> R:
        shared = self._runner.share(measure)
        calls = ((handle, shared, fold, combine) for handle in self._shards.handles)
        return cast(R, self._runner.total(_measure, calls, combine))


def _encode(batch: pl.DataFrame | DeferredFrame, roles: Roles, task: Task | None) -> _Encoded:
    frame = batch if isinstance(batch, pl.DataFrame) else batch()
    block, profile = encode_batch(frame, roles, task, Workers(1), is_whole=False)
    for index in profile.vocabularies:
        column = roles.features[index]
        if column.kind != "category":
            raise FrametreeError(
                f"Column {column.name!r} has values too wide for 64 bits, so it cannot stream. "
                "Cast it to Float64, exclude it, or raise memory_limit."
            )
    return _Encoded(block, profile)


def _slim_profile(encoded: _Encoded) -> Profile:
    """Return a batch's profile without its values, which are merged where the shards lie."""
    return dataclasses.replace(encoded.profile, value_counts=[], vocabularies={}, level_rows={})


def _values(encoded: _Encoded) -> list[ColumnValues]:
    return values_of(encoded.profile)


def _add_values(
    roles: Roles, budget: Budget, first: list[ColumnValues], second: list[ColumnValues]
) -> list[ColumnValues]:
    """Merge the features' values in two sets of batches, and refuse too many levels."""
    merged = list(map(add_values, first, second))
    for column, values in zip(roles.features, merged, strict=True):
        if values.levels is not None:
            _check_level_room(column.name, len(values.levels), 1, budget)
    return merged


def _check_levels(encoding: Encoding, budget: Budget) -> None:
    for column in encoding.features:
        _check_level_room(column.name, column.n_levels, encoding.n_classes, budget)


def _check_level_room(name: str, levels: int, classes: int, budget: Budget) -> None:
    most = budget.level_bytes // (8 * (max(classes, 1) + 5) * (budget.threads + 2))
    if levels > most:
        raise FrametreeError(
            f"Column {name!r} has more than {most:,} levels, the most that can stream within this "
            "memory limit. If it is an id, name it in ids=, or raise memory_limit."
        )


def _sample(encoded: _Encoded, rows: int) -> Array:
    return bins.sample_keys(encoded.block.keys, rows)


def _edges(column: Feature, sample: Array) -> Array:
    """Return a column's bin edges.

    Few levels have a bin each. A category with more has its histogram built by its keys.
    """
    if column.has_levels and column.n_levels < bins.MISSING_BIN:
        edges = bins.quantile_edges(sample[:0])
        edges[: column.n_levels] = np.arange(column.n_levels)
        return edges
    is_wanted = (sample != MISSING) & (column.kind != "category")
    return bins.quantile_edges(np.sort(sample[is_wanted]))


def _settle(
    encoded: _Encoded, first_row: int, encoding: Encoding, edges: Array, copy: bool
) -> Shard:
    """Recode a batch by the agreed encoding and bin it. A task that may be retried must `copy`."""
    block = encoded.block.take(np.arange(len(encoded.block))) if copy else encoded.block
    block = recode(block, encoded.profile, encoding, first_row)
    return binned(block, edges)


def _with_columns(shard: Shard, features: Array, regressors: Array) -> Shard:
    bins = shard.bins if len(features) == len(shard.bins) else shard.bins[features]
    return Shard(shard.block.with_columns(features, regressors), bins)


def _tagged(shard: Shard, tags_of: TagsOf, *arguments: Any) -> Shard:
    """Return a shard with new tags. The old one is left as it was, in case the task is retried."""
    block = shard.block.with_tags(dict(shard.block.tags))
    block.retag(tags_of(block, *arguments))
    return Shard(block, shard.bins)


def _measure_whole(shard: Shard, measure: Callable[[Block], R]) -> R:
    return measure(shard.block)


def _measure(
    shard: Shard,
    measure: Callable[[Block], Array],
    fold: Fold | None,
    combine: Callable[[Array, Array], Array],
) -> Array:
    return measure_in_chunks(shard.block, measure, fold, combine, Workers(1))
