"""Convert frames and Arrow data, a column at a time so that a failure can name its column."""

import itertools
import json
import weakref
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa

from frametree.runtime.errors import FrametreeError
from frametree.sources.arrays import Converted
from frametree.sources.schemas import empty_table
from frametree.sources.source import Flavour, Origin, Source, check_unique, reading
from frametree.text.names import is_unnamed
from frametree.text.one_value import name_key

_NOTES = "_frametree_notes"
# A reader that was used gives the rest of its rows, or none, with no error.
_STARTED_READERS: weakref.WeakSet[pa.RecordBatchReader] = weakref.WeakSet()


def with_origins(frame: pl.DataFrame, origins: dict[str, Origin], source: Source) -> pl.DataFrame:
    """Mark a frame with how it was read from a source. A frame derived from it has no such mark."""
    notes = {
        "origins": origins,
        "omissions": source.omissions,
        "is_from_text_file": source.is_from_text_file,
    }
    setattr(frame, _NOTES, notes)
    return frame


def from_polars(frame: pl.DataFrame) -> Source:
    """Wrap a polars frame, with any marks that `with_origins` left on it."""
    return Source("polars", frame, **vars(frame).get(_NOTES, {}))


def from_pandas(frame: pd.DataFrame, wanted: Collection[str] | None = None) -> Source:
    """Convert a pandas frame, or only the columns whose `name_key` is in `wanted`."""
    names = [str(key) for key in frame.columns]
    needed = {
        name for name in names if wanted is None or name_key(name) in wanted or is_unnamed(name)
    }
    check_unique(name for name in names if name in needed)
    table = Converted(len(frame))
    for name, (_, values) in zip(names, frame.items(), strict=True):
        if name in needed:
            table.add(name, values)
        else:  # there by name alone, so that an error can list every column
            table.skip(name)
    if not names:  # polars keeps a height only with a column
        table.skip("")
    dates = _date_levels(frame.index, names, wanted)
    for name, values in dates.items():
        table.add(name, pd.Series(values))
    return table.source(
        "pandas", pandas_index=frame.index, declared_levels=table.levels, index_columns=tuple(dates)
    )


def _date_levels(
    index: pd.Index, names: list[str], wanted: Collection[str] | None
) -> dict[str, Any]:
    """Return the index's levels of dates, which may give periods, named as in a Parquet file."""
    dates = {}
    for position, level_name in enumerate(index.names):
        name = f"__index_level_{position}__" if level_name is None else str(level_name)
        level = index.levels[position] if isinstance(index, pd.MultiIndex) else index
        is_wanted = name not in names and (wanted is None or name_key(name) in wanted)
        if is_wanted and (level.dtype.kind == "M" or level.inferred_type in ("date", "period")):
            dates[name] = index.get_level_values(position)
    return dates


def index_columns(schema: pa.Schema) -> tuple[str, ...]:
    """Return the names of the columns in which pandas stored its index."""
    return tuple(name for name in pandas_notes(schema, "index_columns") if isinstance(name, str))


def pandas_notes(schema: pa.Schema, topic: str) -> list[Any]:
    """Return one entry of the metadata that pandas adds to an Arrow schema, or an empty list."""
    return list(json.loads((schema.metadata or {}).get(b"pandas", "{}")).get(topic, []))


def _convert(table: Any) -> Converted:
    check_unique(table.schema.names)
    converted = Converted(table.num_rows)
    for name in table.schema.names:
        converted.add(name, table[name])
    return converted


def from_arrow(table: pa.Table | pa.RecordBatch, flavour: Flavour = "arrow") -> Source:
    with reading():
        return _convert(table).source(flavour, index_columns=index_columns(table.schema))


def from_stream(reader: pa.RecordBatchReader, flavour: Flavour = "arrow") -> Source:
    """Wrap an Arrow stream, which can be read once.

    As little as possible is read now, so that a mistake in the options costs no rows.
    """
    if reader in _STARTED_READERS:
        raise FrametreeError(
            "An earlier call has read from this Arrow stream, so rows would be missing. "
            "Open it again, or pass reader.read_all()."
        )
    batches = _batches_of(reader)
    first = empty_table(reader.schema)
    if any(map(pa.types.is_dictionary, reader.schema.types)):  # only a batch shows the levels
        with reading():
            first = next(batches, first)
        batches = itertools.chain([first], batches)
    source = from_arrow(first, flavour)
    stream = (pl.DataFrame(_convert(batch).columns) for batch in batches)
    return replace(source, frame=source.frame.clear(), stream=stream)


def _batches_of(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Yield a reader's batches, and mark it as used once the first is asked for."""
    _STARTED_READERS.add(reader)
    yield from reader
