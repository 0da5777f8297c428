"""Recognise what the user passed as data."""

import contextlib
import functools
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
from pandas.api.types import is_list_like

from frametree.features.feature import Feature
from frametree.features.reading import check_label_type
from frametree.runtime.errors import FrametreeError
from frametree.runtime.forks import refuse_if_forked
from frametree.sources.fitted_columns import for_a_tree
from frametree.sources.frame_sequence import from_frames
from frametree.sources.in_memory import from_arrow, from_pandas, from_polars, from_stream
from frametree.sources.lazy_input import from_lazy
from frametree.sources.locations import StorageOptions
from frametree.sources.paths import Paths, from_dataset, from_delta, from_paths
from frametree.sources.source import Source, reading
from frametree.text.one_value import name_key

Data = Any
"""A frame, an Arrow table, stream or dataset, a Delta table, columns or rows, paths, or an
iterable of frames."""

_READ_DIRECTLY = (
    pl.DataFrame,
    pl.LazyFrame,
    pl.Series,
    pd.DataFrame,
    pd.Series,
    pa.Table,
    pa.RecordBatch,
    pa.RecordBatchReader,
    ds.Dataset,
)


def located(data: Data, storage_options: StorageOptions) -> Data:
    """Bundle paths with the options that reach them. Any other data is returned as it is."""
    paths = data if isinstance(data, list | tuple) else [data]
    are_paths = paths and all(isinstance(path, str | os.PathLike) for path in paths)
    return Paths(paths, storage_options) if are_paths else data


def repeatable(data: Data) -> Data:
    """Return data that can be read again, by holding the rows of a stream or an iterator."""
    if isinstance(data, pa.RecordBatchReader):
        return data.read_all()
    return list(data) if isinstance(data, Iterator) and _may_hold_frames(data) else data


@contextlib.contextmanager
def open_source(
    data: Data, wanted: Sequence[Feature] | None = None, with_target: bool = False
) -> Iterator[Source]:
    """Open any input as a `Source`.

    `wanted` gives a fitted tree's columns, so that no others need converting. `with_target` says
    that the target is among them. A stream that is opened here is closed on the way out, since it
    may hold a lock on a database.
    """
    refuse_if_forked()
    with contextlib.ExitStack() as cleanup:
        if _opens_a_stream(data):
            with reading():
                data = cleanup.enter_context(pa.RecordBatchReader.from_stream(data))
        source = _open(located(data, None), wanted)
        if wanted is not None and source is not data:
            source = for_a_tree(source, wanted, with_target)
        for column in wanted or ():
            if column.source in source.label_dtypes:
                check_label_type(column, source.label_dtypes[column.source])
        yield source


def _opens_a_stream(data: Data) -> bool:
    """Tell whether this is another engine's table, such as a DuckDB relation."""
    return not isinstance(data, _READ_DIRECTLY) and hasattr(data, "__arrow_c_stream__")


def _open(data: Data, wanted: Sequence[Feature] | None) -> Source:
    """Make a `Source` with the reader that suits the type of the data."""
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.DataFrame):
        return from_polars(data)
    if isinstance(data, pl.LazyFrame):
        return from_lazy(data)
    names = None if wanted is None else {name_key(column.source) for column in wanted}
    if isinstance(data, pd.DataFrame):
        return from_pandas(data, names)
    if isinstance(data, Paths):
        return from_paths(data, wanted)
    if isinstance(data, ds.Dataset):
        return from_dataset(data, wanted)
    if hasattr(data, "to_pyarrow_dataset"):
        return from_delta(data, wanted)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(data)
    if isinstance(data, pa.RecordBatchReader):
        return from_stream(data)
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        data = {key: [row.get(key) for row in data] for key in keys}
    if isinstance(data, Mapping):
        return replace(from_pandas(_as_pandas(data), names), flavour="polars")
    if hasattr(data, "columns"):  # another library's frame, whose type may be called DataFrame too
        is_deferred = hasattr(data, "compute")  # as Dask's is
        advice = "Call its compute()" if is_deferred else "Convert it to pandas or Arrow"
        raise FrametreeError(
            f"Cannot read a {type(data).__module__.partition('.')[0]} {type(data).__name__} as a "
            f"table. {advice}, or write it to Parquet and pass the path."
        )
    if _may_hold_frames(data):
        return from_frames(data, functools.partial(_open_frame, data, wanted), wanted or ())
    raise _not_a_table(type(data).__name__)


def _may_hold_frames(data: Data) -> bool:
    """Tell an iterable of frames from a column, an array, text or an open file."""
    is_other = isinstance(data, str | bytes | io.IOBase) or hasattr(data, "shape")
    return isinstance(data, Iterable) and not is_other


def _open_frame(data: Data, wanted: Sequence[Feature] | None, frame: object) -> Source:
    if not isinstance(frame, pl.DataFrame | pd.DataFrame | pa.Table | pa.RecordBatch):
        raise _not_a_table(f"{type(data).__name__} that holds a {type(frame).__name__}")
    return _open(frame, wanted)


def _not_a_table(what: str) -> FrametreeError:
    return FrametreeError(
        f"Cannot read a {what} as a table. Pass a pandas or polars frame, an Arrow table, stream "
        "or dataset, an iterable of frames, a dict of lists, a list of dicts, or paths."
    )


def _as_pandas(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """Make a frame of a dict of columns, which are aligned by position and not by index."""
    if not all(map(is_list_like, columns.values())) or len(set(map(len, columns.values()))) > 1:
        raise FrametreeError(
            "A dict of columns must hold lists of one length. If it is one row, pass [row]."
        )
    series = {}
    for name, values in columns.items():
        # As objects, integers beside a None stay integers.
        dtype = object if isinstance(values, list | tuple) else None
        series[name] = pd.Series(values, dtype=dtype).reset_index(drop=True)
    return pd.DataFrame(series)
