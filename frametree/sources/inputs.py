"""Recognise what the user passed as data."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from frametree.errors import FrametreeError
from frametree.features.feature import Feature
from frametree.features.reading import check_label_type
from frametree.forks import refuse_if_forked
from frametree.sources.arrow_input import from_arrow
from frametree.sources.files import find_files, format_of
from frametree.sources.lazy_input import from_lazy
from frametree.sources.pandas_input import from_pandas
from frametree.sources.scan import scan
from frametree.sources.source import Source
from frametree.sources.text import from_text
from frametree.sources.text_table import TextOptions

Data = Any
"""A pandas or polars DataFrame, a LazyFrame, an Arrow table or stream, or a path."""

_TEXT_COPIES = 6  # of a file, while it is decoded, parsed and typed
_TEXT_ALLOWANCE = 200 * 10**6


@dataclass(frozen=True)
class TextPath:
    """A path, with how to read it if it is text."""

    path: str | os.PathLike[str]
    options: TextOptions


def open_source(
    data: Data, wanted: Sequence[Feature] | None = None, memory_limit: int | None = None
) -> Source:
    """`wanted` gives a fitted tree's columns, so that no others need converting."""
    refuse_if_forked()
    source = _open(data, wanted, memory_limit)
    for column in wanted or ():
        if column.source in source.label_dtypes:
            check_label_type(column, source.label_dtypes[column.source])
    return source


def _open(data: Data, wanted: Sequence[Feature] | None, memory_limit: int | None) -> Source:
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.DataFrame):
        return Source("polars", data)
    if isinstance(data, pl.LazyFrame):
        return from_lazy(data)
    if isinstance(data, pd.DataFrame):
        return from_pandas(data, None if wanted is None else {column.source for column in wanted})
    if isinstance(data, str | os.PathLike):
        data = TextPath(data, TextOptions())
    if isinstance(data, TextPath):
        return _from_path(data, wanted, memory_limit)
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pl.Series | pd.Series):
        return from_arrow(data)
    raise FrametreeError(
        f"Cannot read a {type(data).__name__} as a table. Pass a pandas or polars DataFrame, "
        "a LazyFrame, an Arrow table or stream, or a path."
    )


def _from_path(
    data: TextPath, wanted: Sequence[Feature] | None, memory_limit: int | None
) -> Source:
    files = find_files(data.path)
    kind = format_of(files[0])
    if kind != "text" and (kind or data.options == TextOptions()):
        partitioned = not Path(data.path).expanduser().is_file()
        text = [c.source for c in wanted or () if c.has_levels and c.label_type == "text"]
        return scan(files, kind or "parquet", partitioned, text)
    needed = _TEXT_COPIES * sum(file.stat().st_size for file in files)
    if memory_limit is not None and needed > max(memory_limit, _TEXT_ALLOWANCE):
        raise FrametreeError(
            f"Text files are read whole, and {data.path} would take about {needed:,} bytes, which "
            "is past memory_limit. Pass pl.scan_csv(path), which streams, or convert it to Parquet."
        )
    return from_text(files, data.options, wanted)
