"""The rows that reach a node."""

from typing import Any

import polars as pl
import pyarrow as pa

from frametree.model import frames
from frametree.model.model import Model
from frametree.model.predict import leaf_ids
from frametree.runtime.compiled import Array
from frametree.sources.inputs import Data, open_source
from frametree.sources.source import Source

_REACHES = "__frametree_reaches_node__"


def reaches(model: Model, frame: pl.DataFrame, node: int) -> Array:
    return model.shape.is_within(leaf_ids(model, frame), node)


def rows_at(model: Model, data: Data, node: int) -> Any:
    """Return the rows that reach a node, in the same sort of frame as the data."""
    model.check_node(node)
    with open_source(data, model.split_inputs) as source:
        return _rows_at(model, data, source, node)


def _rows_at(model: Model, data: Data, source: Source, node: int) -> Any:
    inputs = model.split_inputs

    def mark(frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame({_REACHES: reaches(model, frame, node)})

    if source.flavour == "lazy":
        return frames.answer(source, inputs, mark, "series").filter(_REACHES).drop(_REACHES)
    names = [column.source for column in inputs]
    source.require(names)
    if source.flavour == "pandas" or isinstance(data, pa.Table | pa.RecordBatch):
        # Filtered as it came, so that every column keeps its type.
        kept = reaches(model, source.collect(names), node)
        return data.loc[kept] if source.flavour == "pandas" else data.filter(pa.array(kept))
    if source.flavour == "polars":
        with open_source(data) as whole:  # of a dict, only the tree's inputs were converted
            frame = whole.collect(whole.stored_schema.names())
        return frame.filter(reaches(model, source.collect(names), node))
    frame = source.collect(source.stored_schema.names())
    frame = frame.filter(reaches(model, source.prepared(frame, names), node))
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())
