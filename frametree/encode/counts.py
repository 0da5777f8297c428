"""A row that stands for many is fitted as that many rows."""

import functools
import math
from dataclasses import replace

import numpy as np
import polars as pl

from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.sources.source import Source

_FIRST_ROWS = 100
_MOST_JUDGED = 1_000_000  # rows of a table that is taken for a GROUP BY unasked
_PARTS = 500_000  # past this many rows, each part of a row stands for several
_MOST_WEIGHTED = 50_000_000


def read_counts(frame: pl.DataFrame, name: str) -> Array:
    values = frame.get_column(name).alias("")
    counts = (
        values.cast(pl.Float64).to_numpy()
        if values.dtype.is_numeric()
        else np.full(len(values), np.nan)
    )
    if len(
        bad := np.flatnonzero(~(np.isfinite(counts) & (counts >= 0) & (counts == counts.round())))
    ):
        raise FrametreeError(
            f"The count column {name!r} holds {values[int(bad[0])]!r}. It must be whole numbers, 0 "
            "or more. For other amounts use weight=."
        )
    return counts


def is_group_by(source: Source, names: list[str], options: Options) -> tuple[Source, bool]:
    """Whether the weights are plainly counts. `names` are the columns that the fit reads."""
    weight, target, seen = str(options.weight), str(options.target), list[pl.DataFrame]()

    def is_whole(frame: pl.DataFrame) -> bool:
        amounts = frame.get_column(weight).alias("").cast(pl.Float64)
        return not amounts.has_nulls() and ((amounts == amounts.round()) & (amounts >= 0)).all()

    def look(frame: pl.DataFrame) -> bool:
        seen.append(frame)
        if sum(map(len, seen)) > _MOST_JUDGED or not is_whole(frame):
            seen.clear()
        return bool(seen)

    if source.files and not all(map(is_whole, source.head([weight], _FIRST_ROWS))):
        return source, False
    if options.client is None or (source.known_rows() or 0) <= _MOST_JUDGED:
        source = source.previewed(names, names, look)
    if not seen:
        return source, False
    rows = pl.concat(seen)
    amounts = rows.drop_in_place(weight).alias("")
    features = pl.DataFrame([values for values in rows if values.name != target]).hash_rows()
    is_plain = 2 * (features.unique_counts() > 1).sum() > features.n_unique()
    is_plain &= rows.get_column(target).n_unique() < 0.9 * len(rows)  # or it is a measurement
    return source, is_plain and rows.hash_rows().is_unique().all() and (amounts > 1).any()


def with_rows_repeated(source: Source, names: list[str], options: Options) -> tuple[Source, int]:
    """The source, and how many rows each of its rows now stands for, at most."""
    name, seen = str(options.count), list[Array]()

    def look(frame: pl.DataFrame) -> bool:
        seen.append(read_counts(frame, name))
        return True

    source = source.previewed([name], names, look)
    counts = np.concatenate([np.empty(0), *seen])
    part = math.ceil(counts.sum() / max(_PARTS, 4 * len(counts))) or 1
    if any(
        n is not None for n in (options.weight, options.exposure, options.event, options.treatment)
    ):
        part = 1  # the weights could not then tell how many rows a node has
        if counts.sum() > _MOST_WEIGHTED:
            raise FrametreeError(
                f"count= can stand for {_MOST_WEIGHTED:,} rows beside these options, and "
                f"{name!r} adds up to {counts.sum():,.0f}. Sum the rows, and drop count=."
            )
    rows = int(np.maximum(np.ceil(counts / part), 1).sum())
    return replace(source, repeat=functools.partial(repeated, name, part), rows=rows), part


def repeated(name: str, part: int, frame: pl.DataFrame) -> pl.DataFrame:
    """With each row in parts, whose counts add up to its own."""
    counts = read_counts(frame, name)
    parts = np.maximum(np.ceil(counts / part), 1).astype(np.intp)
    rows = np.repeat(np.arange(len(counts)), parts)
    return frame[rows].with_columns(pl.Series(name, (counts / parts)[rows]))
