"""Read the source once, and hand its rows to the trainer that suits their size."""

import contextlib
import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from frametree.encode.batch import encode_batch
from frametree.encode.coded_block import CodedBlock, RankedBlock
from frametree.encode.codes import Coder
from frametree.encode.merging import merge_profiles
from frametree.encode.recoding import recode
from frametree.encode.roles import Roles
from frametree.encode.row_names import row_names_in_frame
from frametree.options import Options, combinations
from frametree.runtime.memory import SMALLEST_ALLOWANCE, default_limit
from frametree.runtime.progress import Progress
from frametree.runtime.workers import Workers
from frametree.search import strategy
from frametree.search.budget import Budget, budget_for
from frametree.search.criteria import criterion_for
from frametree.search.in_memory import InMemory
from frametree.search.shards.cluster import ClusterRunner
from frametree.search.shards.sharded import Sharded
from frametree.search.shards.spill import SpillRunner, spill_file
from frametree.sources.source import DeferredFrame, Source, select

_SHIPPED_BYTES = 4 * 10**6  # in one task, when rows must go out from this process


@contextlib.contextmanager
def open_trainer(
    source: Source, roles: Roles, options: Options, progress: Progress
) -> Iterator[InMemory | Sharded]:
    """Read the source, and yield a trainer with its rows in memory, on disk or on a cluster."""
    with contextlib.ExitStack() as cleanup, Workers(options.threads) as workers:
        if options.client is not None:
            yield _on_cluster(source, roles, options, workers, progress)
            return
        rows = source.known_rows()
        names = list(roles.dtypes)
        budget = budget_for(roles, options.memory_bytes or SMALLEST_ALLOWANCE, workers.threads)
        # To find the free memory takes a twentieth of a small fit.
        if not options.memory_bytes and (rows is None or rows > budget.rows_in_memory):
            budget = budget_for(roles, default_limit(), workers.threads)
        progress.start("Reading", rows)
        fits = rows is not None and rows <= budget.rows_in_memory
        # What cannot stream exactly never streams unasked.
        can_stream = combinations.are_compatible({*options.traits, combinations.STREAMING})
        inexact = not (options.has_constant_leaves and can_stream)
        if fits or (inexact and options.memory_limit is None):
            yield _in_memory(deque([source.collect(names)]), roles, options, workers, progress)
            return
        options.refuse_incompatible(combinations.STREAMING, remedy="Drop it, or drop memory_limit")
        batches: Iterable[pl.DataFrame | DeferredFrame]
        if source.pieces and rows and not source.files:  # files are read faster in one run
            batches = _counted(source.deferred(names, budget.shard_rows), rows, progress)
        else:
            frames = _batches(source, names, budget.shard_rows, progress)
            held = _read_while_it_fits(frames, budget) if rows is None else deque()
            if rows is None and sum(frame.height for frame in held) <= budget.rows_in_memory:
                held.append(select(pl.LazyFrame(schema=source.schema()), names).collect())
                yield _in_memory(held, roles, options, workers, progress)
                return
            batches = itertools.chain(_drain(held), frames)
        options.refuse_incompatible(
            combinations.PAST_MEMORY, remedy="Raise memory_limit, or fit on a sample"
        )
        runner = SpillRunner(workers, progress, cleanup.enter_context(spill_file()))
        cleanup.callback(workers.stop)  # no thread may write once the file is closed
        yield Sharded(batches, roles, options, runner, budget, lambda _: sys.maxsize)


def _in_memory(
    frames: deque[pl.DataFrame],
    roles: Roles,
    options: Options,
    workers: Workers,
    progress: Progress,
) -> InMemory:
    """Encode the frames as one block, and return its trainer.

    The frames are used up, so that they are freed before the search takes its room.
    """
    rows = sum(frame.height for frame in frames)
    surrogates = options.missing == "surrogate"
    criterion = criterion_for(options.criterion or "squared_error", options.has_regressors)
    may_code = strategy.can_use_histograms(criterion, surrogates, bool(options.monotone))
    store = strategy.store_for(rows) if may_code and options.has_constant_leaves else None
    frame = pl.concat(_drain(frames))
    roles = replace(roles, target_type=roles.target_type.settle(frame))
    roles = roles.with_ids(row_names_in_frame(frame, roles, options))
    block, profile = encode_batch(frame, roles, options.task, workers, store)
    del frame
    encoding = merge_profiles([profile], roles, options)
    block = recode(block, profile, encoding)
    if not isinstance(store, Coder):
        ranked = block if store is None else RankedBlock(**vars(block), ranked=store.ranked)
        return InMemory(ranked, encoding, options, workers, progress)
    block = replace(block, keys=block.keys[:0].copy())  # so that the coder can free them
    keys, codes = store.finish()
    coded = CodedBlock(replace(block, keys=keys), codes)
    return InMemory(coded, encoding, options, workers, progress)


def _on_cluster(
    source: Source, roles: Roles, options: Options, workers: Workers, progress: Progress
) -> Sharded:
    """Return a trainer whose shards lie on the Dask client's workers."""
    options.refuse_incompatible(combinations.STREAMING, remedy="Drop it, or drop client")
    options.refuse_incompatible(combinations.PAST_MEMORY, remedy="Drop client")
    runner = ClusterRunner(options.client, workers, progress)
    limit = options.memory_bytes or runner.memory_per_slot // 2
    budget = budget_for(roles, limit, 1)
    names = list(roles.dtypes)
    batches: Iterable[pl.DataFrame | DeferredFrame]
    if source.pieces:
        share = -(-(source.known_rows() or 1) // (2 * runner.slots))
        batches = source.deferred(names, min(budget.shard_rows, share))
    else:
        rows = min(budget.shard_rows, max(_SHIPPED_BYTES // budget.block_row, 1))
        batches = source.batches(names, rows)

    def most_node_rows(rows: int) -> int:
        """Allow for enough nodes to keep every worker busy, unless the top would be inexact."""
        return rows if options.has_regressors else max(rows // (2 * runner.slots), 1000)

    return Sharded(batches, roles, options, runner, budget, most_node_rows)


def _batches(
    source: Source, names: list[str], rows: int, progress: Progress
) -> Iterator[pl.DataFrame]:
    """Yield the source's batches, and report their rows as progress."""
    for frame in source.batches(names, rows):
        progress.advance(frame.height)
        yield frame


def _counted(pieces: list[DeferredFrame], rows: int, progress: Progress) -> Iterator[DeferredFrame]:
    """Yield the pieces, and report an equal share of the rows as progress for each."""
    for piece in pieces:
        progress.advance(rows // len(pieces))
        yield piece


def _read_while_it_fits(batches: Iterator[pl.DataFrame], budget: Budget) -> deque[pl.DataFrame]:
    """Read batches until they end, or until they hold more rows than fit in memory."""
    held: deque[pl.DataFrame] = deque()
    rows = 0
    for frame in batches:
        held.append(frame)
        rows += frame.height
        if rows > budget.rows_in_memory:
            break
    return held


def _drain(frames: deque[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield the frames, and remove each so that it can be freed."""
    while frames:
        yield frames.popleft()
