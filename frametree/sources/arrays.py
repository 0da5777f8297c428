"""Arrow and pandas columns as polars Series, keeping what polars would lose or refuse."""

import datetime as dt
import importlib
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from frametree.features.feature import DECIMAL_DIGITS
from frametree.features.labels import as_labels
from frametree.sources.source import NO_SUCH_TYPE, Flavour, Source
from frametree.text.parsing import with_true_numbers

# Until this is imported pyarrow reads pandas' periods and intervals as their raw storage, so a
# table's meaning would depend on what else the process had done.
importlib.import_module("pandas.core.arrays.arrow.extension_types")

_CELL_TYPES = str, Number | np.bool_, dt.datetime, dt.date, dt.time, dt.timedelta
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
_REFUSALS = (
    pa.ArrowException,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    TypeError,
    OverflowError,
)


@dataclass
class Converted:
    """A table under conversion. A column that fails is all null, with the reason noted."""

    height: int
    columns: dict[str, pl.Series] = field(default_factory=dict)
    levels: dict[str, pl.Series] = field(default_factory=dict)  # that categoricals declare
    unreadable: dict[str, str] = field(default_factory=dict)
    # Zones such as +05:30, which polars holds as UTC.
    offsets: dict[str, str] = field(default_factory=dict)

    def source(self, flavour: Flavour, **more: Any) -> Source:
        frame, dtypes = pl.DataFrame(self.columns), {n: v.dtype for n, v in self.levels.items()}
        return Source(flavour, frame, dtypes, self.unreadable, offsets=self.offsets, **more)

    def add(self, name: str, values: Any) -> None:
        convert = _from_pandas if isinstance(values, pd.Series) else from_array
        try:
            self.columns[name], levels = convert(values)
        except _REFUSALS as error:
            cause = str(error.args[0]).partition("\n")[0]
            self.unreadable[name] = cause.rstrip(".")
            self.skip(name)
        else:
            if offset := _offset_of(values):
                self.offsets[name] = offset
            if levels is not None:
                self.levels[name] = levels

    def skip(self, name: str) -> None:
        self.columns[name] = pl.Series(dtype=pl.Null).extend_constant(None, self.height)


# With a categorical come its levels, in the type that they had.
_Column = tuple[pl.Series, pl.Series | None]


def _offset_of(values: Any) -> str | None:
    is_pandas = isinstance(values, pd.Series)
    kind = getattr(values.dtype, "pyarrow_dtype", values.dtype) if is_pandas else values.type
    zone = getattr(kind, "tz", None) or ""
    name = zone if isinstance(zone, str) else pa.lib.tzinfo_to_string(zone)
    return name if name.startswith(("+", "-")) else None


def _needs_conversion(kind: pa.DataType) -> bool:
    """Whether polars cannot take this type as it is. It would panic on some."""
    has_offset = pa.types.is_timestamp(kind) and (kind.tz or " ")[0] in "+-"
    is_foreign = isinstance(kind, pa.BaseExtensionType) or pa.types.is_interval(kind)
    is_view = pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)
    is_odd = (
        pa.types.is_decimal256(kind) or pa.types.is_run_end_encoded(kind) or pa.types.is_union(kind)
    )
    inner = (_needs_conversion(kind.field(place).type) for place in range(kind.num_fields))
    return bool(has_offset or is_foreign or is_view or is_odd or any(inner))


def _nested(array: Any) -> pl.Series:
    """A tree never uses these, but they pass through a prediction."""
    kind, is_null = array.type, np.asarray(array.is_null())
    if pa.types.is_struct(kind):
        fields = {
            f.name: from_array(values)[0] for f, values in zip(kind, array.flatten(), strict=True)
        }
        whole = pl.DataFrame(fields).to_struct()
    elif hasattr(array, "value_lengths") and not pa.types.is_map(kind):
        offsets = np.append(0, np.asarray(array.value_lengths().fill_null(0)).cumsum())
        items = from_array(array.flatten())[0].rechunk().to_arrow()
        whole = pl.Series(pa.LargeListArray.from_arrays(offsets, items))
    else:
        raise TypeError(f"{NO_SUCH_TYPE} {kind}")
    return whole.gather(pl.Series(pa.array(np.arange(len(array)), mask=is_null)))


def from_array(array: Any) -> _Column:
    kind = array.type
    if not (_needs_conversion(kind) or pa.types.is_dictionary(kind)):
        return pl.Series("", array), None
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    if pa.types.is_dictionary(kind):
        return _categorical(pl.Series(array.indices), from_array(array.dictionary)[0], kind.ordered)
    if pa.types.is_timestamp(kind):
        return from_array(array.cast(pa.timestamp(kind.unit, "UTC")))
    if pa.types.is_interval(kind):
        return from_array(_as_duration(array))
    if pa.types.is_decimal256(kind):
        if kind.precision <= DECIMAL_DIGITS:
            return from_array(array.cast(pa.decimal128(kind.precision, kind.scale)))
        return from_array(array.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_run_end_encoded(kind):
        return from_array(pc.run_end_decode(array))
    if not isinstance(kind, pa.BaseExtensionType):
        return _nested(array), None
    if kind.extension_name.startswith("pandas."):
        return _from_pandas(array.to_pandas())
    return from_array(array.storage)


def _as_duration(intervals: Any) -> Any:
    """A month is 30 days, as it is when a database compares intervals."""
    parts = np.frombuffer(intervals.buffers()[1], _INTERVAL, len(intervals), 16 * intervals.offset)
    days = 30 * parts["months"].astype(np.int64) + parts["days"]
    microseconds = days * 86_400_000_000 + parts["nanoseconds"] // 1000
    return pa.array(microseconds, pa.duration("us"), mask=np.asarray(intervals.is_null()))


def _from_pandas(values: Any) -> _Column:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        places = values.array.codes
        gaps = places < 0
        codes = pl.Series(pa.array(places.astype(np.uint32), mask=gaps if gaps.any() else None))
        return _categorical(codes, _levels(dtype.categories), bool(dtype.ordered))
    if isinstance(dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    elif isinstance(dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif isinstance(dtype, pd.IntervalDtype):
        values = values.astype(str).where(values.notna()).astype("string")  # even if all are gaps
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiu":
        narrow = values.dtype == np.float16
        return pl.Series("", values.to_numpy(np.float32 if narrow else None)), None
    if values.dtype == object and _are_mixed_cells(values):
        text = pl.Series("", pa.array(values.map(str, na_action="ignore"), from_pandas=True))
        return with_true_numbers(text, pl.Series([isinstance(v, Number) for v in values])), None
    return from_array(pa.array(values, from_pandas=True))


def _are_mixed_cells(values: Any) -> bool:
    """As a spreadsheet's come: 1, 2 and "3+", or dates and text. Arrow would coerce some."""
    if not infer_dtype(values).startswith(("mixed", "date")):
        return False
    kinds = set(map(type, values.dropna()))
    found = {next((own for own in _CELL_TYPES if issubclass(kind, own)), None) for kind in kinds}
    return len(found) > 1 and None not in found


def _levels(categories: Any) -> pl.Series:
    if isinstance(categories.dtype, pd.StringDtype):  # the usual kind, which needs no checks
        return pl.Series("", pa.array(categories.array))
    return _from_pandas(pd.Series(categories))[0]


def _categorical(codes: pl.Series, levels: pl.Series, ordered: bool) -> _Column:
    if levels.dtype.is_temporal():  # as text, a time would depend on its unit and zone
        return levels.gather(codes), None
    labels = as_labels(levels, levels.dtype.is_numeric())
    dtype = pl.Enum(labels.drop_nulls()) if ordered else pl.Categorical()
    return labels.cast(dtype)[codes.cast(pl.get_index_type())], levels
