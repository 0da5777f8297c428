"""pandas frames, converted a column at a time so that a failure can name its column."""

from collections.abc import Collection

import pandas as pd
import polars as pl

from frametree.sources.arrays import Converted
from frametree.sources.source import Source, check_unique
from frametree.text.levels import name_key


def from_pandas(frame: pd.DataFrame, wanted: Collection[str] | None = None) -> Source:
    """`wanted` has the keys of the names to convert."""
    names = [str(key) for key in frame.columns]
    needed = {name for name in names if wanted is None or name_key(name) in wanted}
    check_unique(name for name in names if name in needed)
    table = Converted(len(frame))
    for name, (_, values) in zip(names, frame.items(), strict=True):
        if name in needed:
            table.add(name, values)
        else:  # there by name alone, so that an error can list every column
            table.skip(name)
    if not names:  # polars keeps a height only with a column
        table.skip("")
    converted = pl.DataFrame(table.columns)
    return Source(
        "pandas",
        converted,
        table.label_dtypes,
        table.unreadable,
        pandas_index=frame.index,
        declared_levels=table.levels,
        offsets=table.offsets,
    )
