"""Write scored rows in the format that the file's name asks for."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from frametree.data.files import format_of
from frametree.data.source import TextLayout
from frametree.data.text_table import COMPRESSIONS
from frametree.errors import FrametreeError


def writer_for(path: Path, text: TextLayout | None) -> Callable[[pl.LazyFrame, Path], object]:
    """CSV that came in goes out with the same separator and decimal mark."""
    kind, suffix = format_of(path), path.suffix.lower()
    if kind is None or suffix in COMPRESSIONS:
        raise FrametreeError(
            f"Cannot tell how to write {path}. Use .parquet, .arrow, .csv or .tsv."
        )
    if kind != "text":
        return pl.LazyFrame.sink_parquet if kind == "parquet" else pl.LazyFrame.sink_ipc
    separator = text.separator if text and (text.separator != "\t" or suffix != ".csv") else ","
    separator = "\t" if suffix in (".tsv", ".tab") else separator
    commas = text is not None and text.decimal_comma
    return lambda frame, draft: frame.sink_csv(draft, separator=separator, decimal_comma=commas)
