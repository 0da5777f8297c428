"""Recognise what the user passed as data."""

import contextlib
import math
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
from frametree.sources.in_memory import from_arrow, from_pandas, from_stream
from frametree.sources.lazy_input import from_lazy
from frametree.sources.locations import PathLike, StorageOptions
from frametree.sources.paths import Paths, from_dataset, from_delta, from_paths
from frametree.sources.source import Source, reading
from frametree.sources.text_columns import for_a_fit, for_a_tree
from frametree.sources.text_options import TextOptions
from frametree.text.levels import matching_for, matching_for_classes
from frametree.text.names import name_key
from frametree.text.one_value import BLANKS

Data = Any
"""A frame, an Arrow table, stream or dataset, a Delta table, columns or rows, or paths."""

_READ_DIRECTLY = (
    *(pl.DataFrame, pl.LazyFrame, pl.Series, pd.DataFrame, pd.Series),
    *(pa.Table, pa.RecordBatch, pa.RecordBatchReader, ds.Dataset),
)


def located(data: Data, storage_options: StorageOptions) -> Data:
    """Paths, with the options that reach them. Any other data is returned as it is."""
    paths = data if isinstance(data, list | tuple) else [data]
    are_paths = paths and all(isinstance(path, str | os.PathLike) for path in paths)
    return Paths(paths, storage_options) if are_paths else data


@contextlib.contextmanager
def open_source(
    data: Data, wanted: Sequence[Feature] | None = None, with_target: bool = False
) -> Iterator[Source]:
    """Open any input. `wanted` gives a fitted tree's columns, so that no others need converting.

    A stream that is opened here is closed on the way out, since it may hold a lock on a database.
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
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.DataFrame):
        return Source("polars", data)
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
        data = {
            key: [row.get(key) for row in data] for key in {k: None for row in data for k in row}
        }
    if isinstance(data, Mapping):
        return replace(from_pandas(_as_pandas(data), names), flavour="polars")
    if hasattr(data, "columns"):  # another library's frame, whose type may be called DataFrame too
        way = "Call its compute()" if hasattr(data, "compute") else "Convert it to pandas or Arrow"
        raise FrametreeError(
            f"Cannot read a {type(data).__module__.partition('.')[0]} {type(data).__name__} as a "
            f"table. {way}, or write it to Parquet and pass the path."
        )
    raise FrametreeError(
        f"Cannot read a {type(data).__name__} as a table. Pass a pandas or polars frame, an Arrow "
        "table, stream or dataset, a dict of lists, a list of dicts, or paths."
    )


def _as_pandas(columns: Mapping[Any, Any]) -> pd.DataFrame:
    if not all(map(is_list_like, columns.values())) or len(set(map(len, columns.values()))) > 1:
        raise FrametreeError(
            "A dict of columns must hold lists of one length. If it is one row, pass [row]."
        )
    # As objects, integers beside a None stay integers.
    return pd.DataFrame(
        {
            name: pd.Series(
                values, dtype=object if isinstance(values, list | tuple) else None
            ).reset_index(drop=True)
            for name, values in columns.items()
        }
    )


def read_text(
    path: PathLike | Sequence[PathLike],
    *,
    separator: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal_comma: bool | None = None,
    day_first: bool | None = None,
    null_values: str | Iterable[str] | None = None,
    categories: str | Iterable[str] = (),
    storage_options: StorageOptions = None,
) -> pl.DataFrame:
    """Read a CSV, TSV or Excel file as `fit` does, for the files that need telling.

    `skip_rows` counts the lines above the header, and `sheet` names a workbook's sheet.
    With `header=False` the columns are column_1, column_2 and so on. `null_values` lists the words
    that mean missing. `categories` names columns to keep as text. Anything left as None is found
    from the file, and a file that leaves it in doubt is refused.
    """
    kept, nulls = _words(categories), None if null_values is None else _words(null_values)
    options = TextOptions(
        separator=separator,
        header=header,
        skip_rows=skip_rows,
        sheet=sheet,
        encoding=encoding,
        decimal_comma=decimal_comma,
        day_first=day_first,
        null_values=nulls,
        categories=kept,
        caller="read_text",
    )
    if not isinstance(paths := located(path, storage_options), Paths):
        raise FrametreeError(f"read_text takes paths, not a {type(path).__name__}.")
    with open_source(replace(paths, text=options)) as source:
        names = source.schema().names()
        if source.files:
            source.files.hold(math.inf)
        table = for_a_fit(source, names).collect(names)
    return pl.DataFrame(
        {v.name: _tidied(v, null_values is None) if v.dtype == pl.String else v for v in table}
    )


def _words(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given or ()))


def _tidied(text: pl.Series, has_usual_words: bool) -> pl.Series:
    """Levels stripped, and null for a word that means missing. A fit reads them as the file's."""
    distinct = text.drop_nulls().unique()
    if (distinct.str.strip_chars(BLANKS) != distinct).any() or "" in distinct:
        return _tidied(text.str.strip_chars(BLANKS).replace("", None), has_usual_words)
    keys = matching_for(distinct, text.has_nulls(), is_declared=False).keys(distinct)
    words = distinct.filter(keys.is_null())
    as_classes = matching_for_classes(distinct.head(100).to_list(), keeps_words=False)
    if words.is_empty() or as_classes.keys(words).count():  # the column may be the target
        return text
    return text.replace(words, None) if has_usual_words else text.cast(pl.Categorical)
