"""LazyFrames. One that only scans Parquet and computes row by row can be read in slices."""

import functools
import re
from collections.abc import Sequence

import polars as pl

from frametree.sources.source import DeferredFrame, Source, collect_slice, reading, select

_PROBE = 7919, 13
_MOST_FILES = 500  # each slice looks at the footers of all the files before it


def from_lazy(frame: pl.LazyFrame) -> Source:
    def pieces(names: Sequence[str], rows: int) -> list[DeferredFrame]:
        with reading():
            height = frame.select(pl.len()).collect().item()
        read = functools.partial(_read_slice, select(frame, names))
        return [functools.partial(read, start, rows) for start in range(0, height, rows)]

    return Source("lazy", frame, pieces=pieces if _slices_reach_the_scan(frame) else None)


def _slices_reach_the_scan(frame: pl.LazyFrame) -> bool:
    """Then row order is stable, and a slice costs far less memory than polars' own read-ahead."""
    with reading():
        plan = frame.slice(*_PROBE).explain()
    others = re.search(r"(\d+) other sources", plan)
    return (
        plan.count(" SCAN ") == plan.count("Parquet SCAN ") == 1
        and "SLICE: Positive {{ offset: {}, len: {} }}".format(*_PROBE) in plan
        and not re.search(r"SELECTION|FILTER|JOIN|UNION|python|DF \[", plan)
        and (others is None or int(others[1]) < _MOST_FILES)
    )


def _read_slice(frame: pl.LazyFrame, start: int, rows: int) -> pl.DataFrame:
    with reading():
        return collect_slice(frame, start, rows)
