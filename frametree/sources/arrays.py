"""Convert Arrow and pandas columns to polars, keeping what polars would lose or refuse."""

import datetime as dt
import importlib
from dataclasses import dataclass, field
from numbers import Number
from typing import Any, NamedTuple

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
# The memory layout of Arrow's month_day_nano_interval.
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
_MICROSECONDS_PER_DAY = 86_400_000_000
_CONVERSION_ERRORS = (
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

    def source(self, flavour: Flavour, **fields: Any) -> Source:
        """Return the table as a `Source`, with any other `fields` of that class."""
        frame = pl.DataFrame(self.columns)
        label_dtypes = {name: levels.dtype for name, levels in self.levels.items()}
        return Source(flavour, frame, label_dtypes, self.unreadable, offsets=self.offsets, **fields)

    def add(self, name: str, values: Any) -> None:
        """Convert a pandas Series or an Arrow array, or note why that cannot be done."""
        convert = _from_pandas if isinstance(values, pd.Series) else from_array
        try:
            self.columns[name], levels = convert(values)
        except _CONVERSION_ERRORS as error:
            cause = str(error.args[0]).partition("\n")[0]
            self.unreadable[name] = cause.rstrip(".")
            self.skip(name)
        else:
            if offset := _offset_of(values):
                self.offsets[name] = offset
            if levels is not None:
                self.levels[name] = levels

    def skip(self, name: str) -> None:
        """Add a column of nulls, so that the table has the name without the values."""
        self.columns[name] = pl.Series(dtype=pl.Null).extend_constant(None, self.height)


class _Column(NamedTuple):
    values: pl.Series
    levels: pl.Series | None = None  # of a categorical, in the type that they had


def _offset_of(values: Any) -> str | None:
    """Return a column's time zone if it is a fixed offset, such as +05:30."""
    is_pandas = isinstance(values, pd.Series)
    dtype = getattr(values.dtype, "pyarrow_dtype", values.dtype) if is_pandas else values.type
    zone = getattr(dtype, "tz", None) or ""
    name = zone if isinstance(zone, str) else pa.lib.tzinfo_to_string(zone)
    return name if name.startswith(("+", "-")) else None


def _needs_conversion(dtype: pa.DataType) -> bool:
    """Tell whether polars cannot take this type as it is. It would panic on some."""
    has_offset = pa.types.is_timestamp(dtype) and (dtype.tz or "").startswith(("+", "-"))
    return bool(
        has_offset
        or isinstance(dtype, pa.BaseExtensionType)
        or pa.types.is_interval(dtype)
        or pa.types.is_list_view(dtype)
        or pa.types.is_large_list_view(dtype)
        or pa.types.is_decimal256(dtype)
        or pa.types.is_run_end_encoded(dtype)
        or pa.types.is_union(dtype)
        or any(_needs_conversion(dtype.field(index).type) for index in range(dtype.num_fields))
    )


def _from_nested(array: Any) -> pl.Series:
    """Convert a struct or a list. A tree never uses these, but they pass through a prediction."""
    dtype = array.type
    is_null = np.asarray(array.is_null())
    if pa.types.is_struct(dtype):
        children = zip(dtype, array.flatten(), strict=True)
        fields = {child.name: from_array(values).values for child, values in children}
        nested = pl.DataFrame(fields).to_struct()
    elif hasattr(array, "value_lengths") and not pa.types.is_map(dtype):
        offsets = np.append(0, np.asarray(array.value_lengths().fill_null(0)).cumsum())
        items = from_array(array.flatten()).values.rechunk().to_arrow()
        nested = pl.Series(pa.LargeListArray.from_arrays(offsets, items))
    else:
        raise TypeError(f"{NO_SUCH_TYPE} {dtype}")
    # Rebuilding lost the null rows, and a null index restores them.
    return nested.gather(pl.Series(pa.array(np.arange(len(array)), mask=is_null)))


def from_array(array: Any) -> _Column:
    """Convert an Arrow array, by way of the nearest type that polars has."""
    dtype = array.type
    if not (_needs_conversion(dtype) or pa.types.is_dictionary(dtype)):
        return _Column(pl.Series("", array))
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(dtype):
        codes = pl.Series(array.indices)
        return _categorical(codes, from_array(array.dictionary).values, dtype.ordered)
    if pa.types.is_timestamp(dtype):
        return from_array(array.cast(pa.timestamp(dtype.unit, "UTC")))
    if pa.types.is_interval(dtype):
        return from_array(_as_duration(array))
    if pa.types.is_decimal256(dtype):
        if dtype.precision <= DECIMAL_DIGITS:
            return from_array(array.cast(pa.decimal128(dtype.precision, dtype.scale)))
        return from_array(array.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_run_end_encoded(dtype):
        return from_array(pc.run_end_decode(array))
    if not isinstance(dtype, pa.BaseExtensionType):
        return _Column(_from_nested(array))
    if dtype.extension_name.startswith("pandas."):
        return _from_pandas(array.to_pandas())
    return from_array(array.storage)


def _as_duration(intervals: Any) -> Any:
    """Convert intervals to durations. A month is 30 days, as when a database compares them."""
    first_byte = _INTERVAL.itemsize * intervals.offset
    records = np.frombuffer(intervals.buffers()[1], _INTERVAL, len(intervals), first_byte)
    days = 30 * records["months"].astype(np.int64) + records["days"]
    microseconds = days * _MICROSECONDS_PER_DAY + records["nanoseconds"] // 1000
    return pa.array(microseconds, pa.duration("us"), mask=np.asarray(intervals.is_null()))


def _from_pandas(values: Any) -> _Column:
    """Convert a pandas Series. Periods become their starts, and intervals become text."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        is_missing = values.array.codes < 0
        mask = is_missing if is_missing.any() else None
        codes = pl.Series(pa.array(values.array.codes.astype(np.uint32), mask=mask))
        return _categorical(codes, _levels(dtype.categories), bool(dtype.ordered))
    if isinstance(dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    elif isinstance(dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif isinstance(dtype, pd.IntervalDtype):
        # The last cast keeps the column text even if every value is missing.
        values = values.astype(str).where(values.notna()).astype("string")
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiu":
        is_half = values.dtype == np.float16
        return _Column(pl.Series("", values.to_numpy(np.float32 if is_half else None)))
    if values.dtype == object and _are_mixed_cells(values):
        text = pl.Series("", pa.array(values.map(str, na_action="ignore"), from_pandas=True))
        is_number = pl.Series([isinstance(value, Number) for value in values])
        return _Column(with_true_numbers(text, is_number))
    return from_array(pa.array(values, from_pandas=True))


def _are_mixed_cells(values: Any) -> bool:
    """Tell whether objects mix the types of a spreadsheet's cells, as 1, 2 and "3+" do.

    Such a column is read as text, since Arrow would coerce some of its values.
    """
    if not infer_dtype(values).startswith(("mixed", "date")):
        return False
    cell_types = {_cell_type(python_type) for python_type in set(map(type, values.dropna()))}
    return len(cell_types) > 1 and None not in cell_types


def _cell_type(python_type: type) -> object:
    """Return the first of `_CELL_TYPES` that covers this type, or None."""
    return next((base for base in _CELL_TYPES if issubclass(python_type, base)), None)


def _levels(categories: Any) -> pl.Series:
    """Convert the categories of a pandas categorical."""
    if isinstance(categories.dtype, pd.StringDtype):  # the usual case, which needs no checks
        return pl.Series("", pa.array(categories.array))
    return _from_pandas(pd.Series(categories)).values


def _categorical(codes: pl.Series, levels: pl.Series, ordered: bool) -> _Column:
    """Build an Enum or a Categorical of the levels as text. Dates and times are decoded instead."""
    if levels.dtype.is_temporal():  # as text, a time would depend on its unit and zone
        return _Column(levels.gather(codes))
    labels = as_labels(levels, levels.dtype.is_numeric())
    dtype = pl.Enum(labels.drop_nulls()) if ordered else pl.Categorical()
    return _Column(labels.cast(dtype)[codes.cast(pl.get_index_type())], levels)
