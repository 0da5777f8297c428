"""What is needed to open a model of an earlier format, and nothing else knows of."""

import json
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from frametree.model.checksum import type_name, value_bytes
from frametree.model.table import with_tree_columns


def format_1_value_bytes(values: pa.Array) -> Iterator[bytes]:
    """Format 1 took its checksum over each value's underlying integer, in decimal digits."""
    if pa.types.is_large_string(values.type) or pa.types.is_string(values.type):
        yield b""
        yield from value_bytes(values)
        return
    texts = [str(value).lower() for value in pl.Series(values).to_physical()]
    yield type_name(values.type).encode()
    yield np.array([len(text) for text in texts], "<i8").tobytes()
    yield "".join(texts).encode()


def from_format_1(nodes: pl.DataFrame, header_text: bytes) -> tuple[pl.DataFrame, bytes]:
    """The levels and the path leave the header, and the defaults of 0.1.0 are spelled out."""
    header = json.loads(header_text)
    options = header["options"]
    options["criterion"] = header["criterion"]
    if options["shrinkage"] == "auto":
        is_smoothed = header["leaf"] == "linear" and options["prune"] in ("cv", "1se")
        options["shrinkage"] = "cv" if is_smoothed else 0.0
    header["notes"], levels = [], {}
    for column in (header["target"], *header["columns"]):
        column["source"] = column.pop("name")
        levels[column["source"]] = column.pop("levels")
    path = header["tuning"].pop("path")
    nodes = with_tree_columns(nodes, levels, None if path is None else pl.DataFrame(path))
    return nodes, json.dumps(header).encode()
