"""Recognise what the user passed as data."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from frametree.data.arrow_input import from_arrow
from frametree.data.columns import Column
from frametree.data.files import find_files, from_parquet
from frametree.data.pandas_input import from_pandas
from frametree.data.source import Source
from frametree.errors import FrametreeError

Data = Any
"""A pandas or polars DataFrame, a LazyFrame, an Arrow table or stream, or a path."""


def open_source(data: Data, wanted: Sequence[Column] | None = None) -> Source:
    """`wanted` gives a fitted tree's columns, so that no others need converting."""
    if isinstance(data, pl.DataFrame):
        return Source("polars", data)
    if isinstance(data, pl.LazyFrame):
        return Source("lazy", data)
    if isinstance(data, pd.DataFrame):
        return from_pandas(data, None if wanted is None else {column.name for column in wanted})
    if isinstance(data, str | os.PathLike):
        return from_parquet(find_files(data), partitioned=not Path(data).expanduser().is_file())
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pl.Series | pd.Series):
        return from_arrow(data)
    raise FrametreeError(
        f"Cannot read a {type(data).__name__} as a table. Pass a pandas or polars DataFrame, "
        "a LazyFrame, an Arrow table or stream, or a path."
    )
