"""Arrow tables and streams."""

import itertools
import json
from typing import Any

import polars as pl
import pyarrow as pa

from frametree.sources.arrays import Converted
from frametree.sources.source import Flavour, Source, check_unique, reading


def index_columns(schema: pa.Schema) -> tuple[str, ...]:
    """The columns in which pandas stored its index."""
    return tuple(name for name in pandas_notes(schema, "index_columns") if isinstance(name, str))


def pandas_notes(schema: pa.Schema, topic: str) -> list[Any]:
    return list(json.loads((schema.metadata or {}).get(b"pandas", "{}")).get(topic, []))


def convert(table: Any) -> Converted:
    check_unique(table.schema.names)
    converted = Converted(table.num_rows)
    for name in table.schema.names:
        converted.add(name, table[name])
    return converted


def from_arrow(data: Any, flavour: Flavour = "arrow") -> Source:
    """Anything with `__arrow_c_stream__`, which includes a DuckDB relation."""
    with reading():
        first, stream = data, None
        if not isinstance(data, pa.Table | pa.RecordBatch):
            reader = pa.RecordBatchReader.from_stream(data)
            first = next(reader, reader.schema.empty_table())
            batches = itertools.chain([first], reader)
            stream = (pl.DataFrame(convert(batch).columns) for batch in batches)
        table = convert(first)
    frame = pl.DataFrame(table.columns)
    return Source(
        flavour,
        frame.clear() if stream else frame,
        table.label_dtypes,
        table.unreadable,
        index_columns(first.schema),
        stream=stream,
        offsets=table.offsets,
    )
