"""LazyFrames. One that only scans Parquet and computes row by row can be read in slices."""

import functools
from collections.abc import Sequence
from typing import Any

import polars as pl

from frametree.sources.source import DeferredFrame, Source, collect_slice, reading, select

_PROBE = 7919, 13
_ROW_BY_ROW = ("Select", "HStack", "SimpleProjection")
_OPERANDS = ("expr", "left", "right", "predicate", "truthy", "falsy")
_MOST_FILES = 500  # each slice looks at the footers of all the files before it


def from_lazy(frame: pl.LazyFrame) -> Source:
    def pieces(names: Sequence[str], rows: int) -> list[DeferredFrame]:
        with reading():
            height = frame.select(pl.len()).collect().item()
        read = functools.partial(collect_slice, select(frame, names))
        return [functools.partial(read, start, rows) for start in range(0, height, rows)]

    return Source("lazy", frame, pieces=pieces if _slices_reach_the_scan(frame) else None)


def _slices_reach_the_scan(frame: pl.LazyFrame) -> bool:
    """Then row order is stable, and a slice costs far less memory than polars' own read-ahead."""
    try:
        with reading():
            plan = frame.slice(*_PROBE)._ldf.visit()  # the optimised plan, as other engines read it
        while type(node := plan.view_current_node()).__name__ in _ROW_BY_ROW:
            _look_through(plan, [expression.node for expression in plan.get_exprs()])
            plan.set_node(plan.get_inputs()[0])
        is_parquet = node.scan_type[0] == "parquet" and len(node.paths) <= _MOST_FILES
        return bool(is_parquet and node.predicate is None and node.file_options.n_rows == _PROBE)
    except (AttributeError, NotImplementedError):  # it is no scan, or it calls Python
        return False


def _look_through(plan: Any, expressions: list[int]) -> None:
    while expressions:
        found = plan.view_expression(expressions.pop())
        expressions += [getattr(found, name) for name in _OPERANDS if hasattr(found, name)]
        expressions += getattr(found, "input", [])
