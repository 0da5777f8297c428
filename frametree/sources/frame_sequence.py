"""An iterable of frames or Arrow batches, as `read_sql(chunksize=)` gives.

Its frames may differ in type: a column of integers turns to floats in a chunk that has a gap, and
one that is empty in a chunk has no type there at all. So every frame is seen before any is used.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from frametree.features.feature import Feature, kind_of
from frametree.runtime.errors import FrametreeError, listing
from frametree.sources.fitted_columns import lost_in_loading
from frametree.sources.source import Source, Spool

_NO_FRAME = object()


def from_frames(
    frames: Iterable[Any], open_frame: Callable[[Any], Source], wanted: Sequence[Feature]
) -> Source:
    """Spool the frames, and return a stream of them in the types that hold them all."""
    frames = iter(frames)
    first = next(frames, _NO_FRAME)
    if first is _NO_FRAME:
        raise FrametreeError(
            "The iterable gave no frames. If it is a generator that was used before, make it again."
        )
    whole = open_frame(first)
    types: dict[str, list[pl.DataType]] = {name: [] for name in whole.stored_schema}
    indexes = []
    # The columns in which a number may be all that a loader left of a code such as 01.
    codes = {c.source for c in wanted if c.has_text_levels and not c.reading.takes_numbers}
    spool = Spool()
    for number, source in enumerate(itertools.chain([whole], map(open_frame, frames)), start=1):
        frame = _with_columns_of_the_first(source, list(types), number)
        for values in frame:
            if values.count() and values.dtype not in types[values.name]:
                types[values.name].append(values.dtype)
            if values.dtype == pl.String and values.str.contains(r"^0[0-9]").any():
                codes.add(values.name)
        spool.add(frame)
        indexes.append(source.pandas_index)
        whole = replace(
            whole,
            label_dtypes=source.label_dtypes | whole.label_dtypes,
            unreadable=source.unreadable | lost_in_loading(source, wanted) | whole.unreadable,
            offsets=source.offsets | whole.offsets,
        )
    schema = {}
    unreadable = dict(whole.unreadable)
    for name, dtypes in types.items():
        common = _common_type(dtypes or [whole.stored_schema[name]])
        if name in codes and pl.String in dtypes and any(dtype.is_numeric() for dtype in dtypes):
            common = None
        schema[name] = pl.Null() if common is None else common
        if common is None:
            unreadable[name] = f"its frames hold it as {listing(map(str, dtypes))}"
    has_index = all(index is not None for index in indexes)
    return replace(
        whole,
        flavour=whole.flavour if has_index or whole.flavour != "pandas" else "polars",
        frame=pl.DataFrame(schema=schema),
        stream=_cast_to(schema, spool.replay()),
        unreadable=unreadable,
        pandas_index=indexes[0].append(indexes[1:]) if has_index else None,
    )


def _with_columns_of_the_first(source: Source, names: list[str], number: int) -> pl.DataFrame:
    """Return a frame with its columns in the first one's order, and with null in place of NaN."""
    assert isinstance(source.frame, pl.DataFrame)
    columns = source.frame.to_dict()
    if differing := set(columns) ^ set(names):
        raise FrametreeError(
            f"Frame {number:,} of the iterable has other columns than the first. Only one of them "
            f"has {listing(sorted(differing))}."
        )
    for name, values in columns.items():
        if values.dtype.is_float():
            columns[name] = values.alias("").fill_nan(None)
    return pl.DataFrame({name: columns[name] for name in names})


def _common_type(dtypes: list[pl.DataType]) -> pl.DataType | None:
    """Return the type that holds all these, or None if they are of different kinds.

    A loader leaves a chunk of numbers as text if it has a stray word, so text goes with those too.
    """
    if len(dtypes) == 1:
        return dtypes[0]
    if all(dtype.is_numeric() or dtype in (pl.Boolean, pl.String) for dtype in dtypes):
        return _supertype(dtypes)
    if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in dtypes):
        return pl.String()
    is_one_kind = len({kind_of(dtype) for dtype in dtypes}) == 1 and dtypes[0].is_temporal()
    zones = {getattr(dtype, "time_zone", None) for dtype in dtypes}
    return _supertype(dtypes) if is_one_kind and len(zones) == 1 else None


def _supertype(dtypes: list[pl.DataType]) -> pl.DataType:
    empty = [pl.DataFrame(schema={"values": dtype}) for dtype in dtypes]
    return pl.concat(empty, how="vertical_relaxed").dtypes[0]


def _cast_to(
    schema: dict[str, pl.DataType], frames: Iterator[pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    def cast(values: pl.Series, dtype: pl.DataType) -> pl.Series:
        if dtype == pl.String and values.dtype.is_float():  # 2.0 was written as 2
            return values.alias("").cast(dtype).str.strip_suffix(".0")
        if values.count() and dtype != pl.Null:
            return values.alias("").cast(dtype)
        return pl.Series(dtype=dtype).extend_constant(None, len(values))

    for frame in frames:
        yield pl.DataFrame({values.name: cast(values, schema[values.name]) for values in frame})
