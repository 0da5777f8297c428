"""LazyFrames. One that only scans Parquet and computes row by row can be read in slices."""

import functools
import re
from collections.abc import Sequence

import polars as pl

from frametree.sources.source import DeferredFrame, Source, collect_slice, reading, select

# A slice that no query would ask for by itself, and so can be recognised in a plan.
_PROBE_OFFSET = 7919
_PROBE_ROWS = 13
_MOST_FILES = 500  # each slice looks at the footers of all the files before it


def from_lazy(frame: pl.LazyFrame) -> Source:
    """Wrap a LazyFrame, with `pieces` if its slices can be read separately."""

    def pieces(names: Sequence[str], rows: int) -> list[DeferredFrame]:
        with reading():
            height = frame.select(pl.len()).collect().item()
        read = functools.partial(collect_slice, select(frame, names))
        return [functools.partial(read, start, rows) for start in range(0, height, rows)]

    return Source("lazy", frame, pieces=pieces if _slices_reach_the_scan(frame) else None)


def _slices_reach_the_scan(frame: pl.LazyFrame) -> bool:
    """Tell from its plan whether the query only scans Parquet and computes row by row.

    Then row order is stable, and a slice costs far less memory than polars' own read-ahead. If
    polars words its plans differently, the query is read in one run, which is always right.
    """
    with reading():
        # Once optimised, a Delta or Iceberg scan looks like Parquet, but may change between runs.
        written = frame.explain(optimized=False)
        if re.findall(r"(\w+) SCAN \[", written) != ["Parquet"] or "python_udf" in written:
            return False
        plan = frame.slice(_PROBE_OFFSET, _PROBE_ROWS).explain()
    more_files = re.search(r"(\d+) other sources", plan)
    if "SELECTION:" in plan or (more_files and int(more_files[1]) >= _MOST_FILES):
        return False
    return f"SLICE: Positive {{ offset: {_PROBE_OFFSET}, len: {_PROBE_ROWS} }}" in plan
