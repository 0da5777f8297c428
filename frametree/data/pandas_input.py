"""pandas frames, converted a column at a time so that a failure can name its column."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from frametree.data.arrow_input import categorical, from_array
from frametree.data.source import Source, check_unique


def from_pandas(frame: pd.DataFrame, wanted: Collection[str] | None = None) -> Source:
    chosen = [(str(key), key) for key in frame.columns if wanted is None or str(key) in wanted]
    check_unique(name for name, _ in chosen)
    columns, label_dtypes, unreadable = {}, {}, {}
    for name, key in chosen:
        values = frame[key]
        try:
            if isinstance(values.dtype, pd.CategoricalDtype):
                levels = _levels(values.cat.categories)
                codes = pl.Series(values.cat.codes.to_numpy()).replace(-1, None)
                columns[name] = categorical(codes, levels, bool(values.cat.ordered))
                label_dtypes[name] = levels.dtype
            else:
                columns[name] = _convert(values)
        except (pa.ArrowException, pl.exceptions.PolarsError, TypeError, OverflowError) as error:
            unreadable[name] = f"{error.args[0]}. Give its values one type, or exclude it."
    # The rest are there by name alone, so that an error can list every column.
    blank = pl.Series(dtype=pl.Null).extend_constant(None, len(frame))
    converted = pl.DataFrame({name: columns.get(name, blank) for name in map(str, frame.columns)})
    if not converted.width:
        converted = blank.to_frame()
    return Source("pandas", converted, label_dtypes, unreadable, pandas_index=frame.index)


def _levels(categories: Any) -> pl.Series:
    if isinstance(categories, pd.IntervalIndex | pd.PeriodIndex):
        categories = categories.astype(str)
    return _convert(pd.Series(categories))


def _convert(values: Any) -> pl.Series:
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    elif isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif isinstance(values.dtype, pd.IntervalDtype):
        values = values.astype(str).where(values.notna())
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiu":
        narrow = values.dtype == np.float16
        return pl.Series("", values.to_numpy(np.float32 if narrow else None))
    return from_array(pa.array(values, from_pandas=True))
