"""Counted rows: a row that stands for many is fitted as that many rows."""

import functools
import math
from dataclasses import replace

import numpy as np
import polars as pl

from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.sources.source import Source

_FIRST_ROWS = 100  # of a file, whose weights must be whole before the rest is read
_MOST_JUDGED = 1_000_000  # rows of a table that is taken for a GROUP BY unasked
# Rows are repeated up to about this total, or this many for each row if that is more. Past that,
# each copy stands for several.
MOST_COPIES = 500_000
_COPIES_PER_ROW = 4
_MOST_WEIGHTED = 50_000_000  # rows, where no copy may stand for several
_LEAST_FILLED = 0.75  # of the cells of features and target, where counts are large
_MOST_DISTINCT_SHARE = 0.9  # a target with more distinct values for each row is a measurement


def read_counts(frame: pl.DataFrame, name: str) -> Array:
    """Return a column of counts as floats, and refuse any but whole numbers from 0 up."""
    values = frame.get_column(name).alias("")
    if values.dtype.is_numeric():
        counts = values.cast(pl.Float64).to_numpy()
    else:
        counts = np.full(len(values), np.nan)
    is_valid = np.isfinite(counts) & (counts >= 0) & (counts == counts.round())
    bad = np.flatnonzero(~is_valid)
    if len(bad):
        raise FrametreeError(
            f"The count column {name!r} holds {values[int(bad[0])]!r}. It must be whole numbers, 0 "
            "or more. For other amounts use weight=."
        )
    return counts


def is_group_by(source: Source, names: list[str], options: Options) -> tuple[Source, bool]:
    """Tell whether the weights are plainly the counts of a GROUP BY.

    `names` are the columns that the fit reads. The source comes back ready to be read again.
    """
    weight = str(options.weight)
    batches: list[pl.DataFrame] = []

    def is_whole(frame: pl.DataFrame) -> bool:
        amounts = frame.get_column(weight).alias("").cast(pl.Float64)
        return not amounts.has_nulls() and ((amounts == amounts.round()) & (amounts >= 0)).all()

    def collect_while_plausible(frame: pl.DataFrame) -> bool:
        batches.append(frame)
        if sum(map(len, batches)) > _MOST_JUDGED or not is_whole(frame):
            batches.clear()
        return bool(batches)

    if source.files and not all(map(is_whole, source.head([weight], _FIRST_ROWS))):
        return source, False
    if options.client is None or (source.known_rows() or 0) <= _MOST_JUDGED:
        source = source.previewed(names, names, collect_while_plausible)
    if not batches:
        return source, False
    return source, _looks_grouped(pl.concat(batches), weight, str(options.target))


def _looks_grouped(rows: pl.DataFrame, weight: str, target: str) -> bool:
    """Tell whether rows are distinct, while their features and their targets each recur."""
    amounts = rows.drop_in_place(weight).alias("")
    features = pl.DataFrame([values for values in rows if values.name != target]).hash_rows()
    do_features_recur = 2 * (features.unique_counts() > 1).sum() > features.n_unique()
    do_targets_recur = rows.get_column(target).n_unique() < _MOST_DISTINCT_SHARE * len(rows)
    if not (do_features_recur and do_targets_recur):
        return False
    if not (rows.hash_rows().is_unique().all() and (amounts > 1).any()):
        return False
    # Large counts leave few cells empty, and small ones are most often 1, unlike survey weights.
    n_cells = features.n_unique() * rows.get_column(target).n_unique()
    return len(rows) >= _LEAST_FILLED * n_cells or 1 in amounts.mode()


def with_rows_repeated(source: Source, names: list[str], options: Options) -> tuple[Source, int]:
    """Return a source that repeats each counted row, and the most rows that a copy stands for."""
    name = str(options.count)
    by_batch: list[Array] = []

    def collect(frame: pl.DataFrame) -> bool:
        by_batch.append(read_counts(frame, name))
        return True

    source = source.previewed([name], names, collect)
    counts = np.concatenate([np.empty(0), *by_batch])
    max_count = math.ceil(counts.sum() / max(MOST_COPIES, _COPIES_PER_ROW * len(counts))) or 1
    weighing_options = options.weight, options.exposure, options.event, options.treatment
    if any(option is not None for option in weighing_options):
        max_count = 1  # the weights could not then tell how many rows a node has
        if counts.sum() > _MOST_WEIGHTED:
            raise FrametreeError(
                f"count= can stand for {_MOST_WEIGHTED:,} rows beside these options, and "
                f"{name!r} adds up to {counts.sum():,.0f}. Sum the rows, and drop count=."
            )
    rows = int(np.maximum(np.ceil(counts / max_count), 1).sum())
    return replace(
        source, repeat=functools.partial(repeated, name, max_count), rows=rows
    ), max_count


def repeated(name: str, max_count: int, frame: pl.DataFrame) -> pl.DataFrame:
    """Replace each row by copies whose counts are at most `max_count`, and add up to its count."""
    counts = read_counts(frame, name)
    copies = np.maximum(np.ceil(counts / max_count), 1).astype(np.intp)
    rows = np.repeat(np.arange(len(counts)), copies)
    return frame[rows].with_columns(pl.Series(name, (counts / copies)[rows]))
