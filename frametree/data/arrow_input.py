"""Arrow tables and streams, keeping what polars would lose: the order and type of levels."""

import itertools
import json
from typing import Any

import polars as pl
import pyarrow as pa

from frametree.data.columns import as_labels
from frametree.data.source import Source, check_unique, reading


def categorical(codes: pl.Series, levels: pl.Series, ordered: bool) -> pl.Series:
    labels = as_labels(levels, levels.dtype.is_numeric())
    dtype = pl.Enum(labels.drop_nulls()) if ordered else pl.Categorical()
    return labels.cast(dtype).gather(codes)


def from_array(array: Any) -> pl.Series:
    if isinstance(array.type, pa.BaseExtensionType):
        array = pa.chunked_array(array).combine_chunks().storage
    if pa.types.is_timestamp(array.type) and array.type.tz and array.type.tz[0] in "+-":
        array = array.cast(pa.timestamp(array.type.unit, "UTC"))  # polars has no offset zones
    if not pa.types.is_dictionary(array.type):
        return pl.Series("", array)
    whole = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return categorical(pl.Series(whole.indices), from_array(whole.dictionary), array.type.ordered)


def index_columns(schema: pa.Schema) -> tuple[str, ...]:
    """The columns in which pandas stored its index."""
    return tuple(name for name in pandas_notes(schema, "index_columns") if isinstance(name, str))


def pandas_notes(schema: pa.Schema, topic: str) -> list[Any]:
    return list(json.loads((schema.metadata or {}).get(b"pandas", "{}")).get(topic, []))


def _frame(table: Any) -> pl.DataFrame:
    return pl.DataFrame({name: from_array(table[name]) for name in table.schema.names})


def from_arrow(data: Any) -> Source:
    """Anything with `__arrow_c_stream__`, which includes a DuckDB relation."""
    with reading():
        stream = None
        if isinstance(data, pa.Table | pa.RecordBatch):
            first = data
        else:
            reader = pa.RecordBatchReader.from_stream(data)
            first = next(reader, reader.schema.empty_table())
            stream = map(_frame, itertools.chain([first], reader))
        check_unique(first.schema.names)
        frame = _frame(first)
    label_dtypes = {
        field.name: from_array(pa.array([], field.type.value_type)).dtype
        for field in first.schema
        if pa.types.is_dictionary(field.type)
    }
    frame = frame.clear() if stream else frame
    return Source(
        "arrow", frame, label_dtypes, index_columns=index_columns(first.schema), stream=stream
    )
