"""Column kinds, and the one definition of how each kind is read."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import polars as pl
import polars.selectors as cs

from frametree.data.labels import (
    LabelType,
    NumberLevels,
    V,
    as_labels,
    canonical_boolean,
    canonical_float,
    canonical_number,
    label_type_of,
)
from frametree.errors import FrametreeError

Kind = Literal["number", "datetime", "instant", "time", "duration", "category", "ordered"]

DECIMAL_DIGITS = 38  # the most that polars holds
NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "day": 86_400 * 10**9}
KIND_WORDS: dict[Kind, str] = {
    "number": "numbers",
    "datetime": "dates or datetimes without a time zone",
    "instant": "datetimes with a time zone",
    "time": "times of day",
    "duration": "durations",
    "category": "categories",
    "ordered": "ordered categories",
}


class Reading(NamedTuple):
    """All that decides how a column's values are converted, and so the key of their cache."""

    kind: Kind
    label_type: LabelType
    dates: bool
    float_bits: int  # for levels that are numbers: the narrowest float that holds them, or 0


@dataclass(frozen=True)
class Column:
    """What a tree remembers of a training column."""

    name: str
    kind: Kind
    label_type: LabelType = "text"
    # A model leaves out rare levels that no split names, so there may be fewer than `n_levels`.
    levels: tuple[str, ...] = field(default=(), hash=False)
    n_levels: int = 0
    missing: int = 0
    # pandas holds dates as datetimes, so this must not make two trees differ.
    dates: bool = field(default=False, compare=False)

    @property
    def has_levels(self) -> bool:
        return self.kind in ("category", "ordered")

    @property
    def is_temporal(self) -> bool:
        return self.kind != "number" and not self.has_levels

    @property
    def unit(self) -> str:
        """The unit of a temporal column in `threshold` and in leaf equations."""
        return "day" if self.kind in ("datetime", "instant") else "s"

    @property
    def reading(self) -> Reading:
        bits = self._number_levels.float_bits if self.label_type == "number" else 0
        return Reading(self.kind, self.label_type, self.dates, bits)

    @functools.cached_property
    def _number_levels(self) -> NumberLevels:
        return NumberLevels(self.levels)

    def matching(self, levels: Iterable[str]) -> list[str]:
        """What `read` gives for the values that have one of these levels."""
        if self.label_type != "number":
            return list(levels)
        return [text for level in levels for text in self._number_levels.matching[level]]

    def without_levels(self) -> "Column":
        return dataclasses.replace(self, levels=())


def col(name: str) -> pl.Expr:
    """`pl.col`, without its expansion of "*" and "^...$"."""
    return cs.by_name(name).as_expr()


def kind_of(dtype: pl.DataType) -> Kind | None:
    if dtype.is_numeric() or dtype == pl.Null:
        return "number"
    if isinstance(dtype, pl.Datetime):
        return "instant" if dtype.time_zone else "datetime"
    return _KINDS.get(dtype.base_type())


_KINDS: dict[Any, Kind] = {
    pl.Date: "datetime",
    pl.Time: "time",
    pl.Duration: "duration",
    pl.String: "category",
    pl.Boolean: "category",
    pl.Categorical: "category",
    pl.Enum: "ordered",
}


def tick_nanoseconds(dtype: pl.DataType) -> int:
    """The length of one step of a temporal type's physical integer."""
    return NANOSECONDS["day" if dtype == pl.Date else getattr(dtype, "time_unit", "ns")]


class _Reader(NamedTuple):
    """`convert` must be valid for any type, since an expression holds all of a column's readers."""

    accepts: cs.Selector
    convert: Callable[[pl.Expr], pl.Expr]


def _readers(column: Reading) -> list[_Reader]:
    if column.kind == "number":
        return [_Reader(cs.numeric(), lambda values: values.cast(pl.Float64, strict=False))]
    if column.kind in ("category", "ordered"):
        return _level_readers(column)
    if column.kind == "time":
        return [_ticks(cs.time(), "ns")]
    units: tuple[Literal["ms", "us", "ns"], ...] = ("ms", "us", "ns")
    if column.kind == "duration":
        return [_ticks(cs.duration(unit), unit) for unit in units]
    if column.kind == "instant":
        return [_ticks(cs.datetime(unit, time_zone="*"), unit) for unit in units]
    naive = [_ticks(cs.datetime(unit, time_zone=None), unit, column.dates) for unit in units]
    return [_ticks(cs.date(), "day"), *naive]


def _level_readers(reading: Reading) -> list[_Reader]:
    categorical = cs.categorical() | cs.enum()
    if reading.label_type == "text":
        return [_Reader(categorical | cs.string(), as_labels)]
    if reading.label_type == "boolean":
        return [_Reader(cs.boolean(), as_labels), _Reader(categorical, canonical_boolean)]
    floats = {32: cs.float(), 64: cs.by_dtype(pl.Float64), 0: cs.empty()}[reading.float_bits]
    return [
        _Reader(cs.integer(), as_labels),
        _Reader(categorical | cs.decimal(), canonical_number),
        _Reader(floats, lambda values: canonical_float(values.to_physical())),
    ]


def _ticks(accepts: cs.Selector, unit: str, whole_days: bool = False) -> _Reader:
    step = NANOSECONDS["day" if whole_days else unit]

    def convert(values: pl.Expr) -> pl.Expr:
        ticks = values.to_physical().cast(pl.Int64, strict=False) // (step // NANOSECONDS[unit])
        return ticks.cast(pl.Int128) * step  # nanoseconds in 64 bits span only 584 years

    return _Reader(accepts, convert)


def _read_type(column: Column) -> pl.DataType:
    return pl.String() if column.has_levels else pl.Int128() if column.is_temporal else pl.Float64()


def _conversion(column: Column, dtype: pl.DataType) -> pl.Expr | None:
    return _conversion_of(column.reading, pl.Categorical() if dtype == pl.Enum else dtype)


@functools.cache
def _conversion_of(reading: Reading, dtype: pl.DataType) -> pl.Expr | None:
    for reader in _readers(reading):
        if cs.expand_selector({"x": dtype}, reader.accepts):
            return reader.convert(pl.first())
    return None


def accepts(column: Column, dtype: pl.DataType) -> bool:
    return _conversion(column, dtype) is not None


def wrong_kind(column: Column, dtype: pl.DataType | str) -> FrametreeError:
    expected = KIND_WORDS[column.kind]
    if column.has_levels:
        expected += f" with {column.label_type} labels"
    if column.label_type == "number" and dtype in (pl.Float32, pl.Float64):
        expected += ", some of which that type cannot hold exactly"
    return FrametreeError(
        f"Column {column.name!r} is {dtype}, but the tree was fitted on {expected}. "
        "Convert the column."
    )


def check_label_type(column: Column, label_dtype: pl.DataType) -> None:
    """A categorical of numbers or Booleans matches text levels only if they are spelled alike."""
    given = label_type_of(label_dtype)
    if given == "text" or column.label_type != "text" or not column.levels:
        return
    levels = pl.Series(column.levels)
    if given == "boolean":
        respelled = levels.to_frame().select(canonical_boolean(pl.first())).to_series()
    else:
        numbers = levels.cast(pl.Float64, strict=False).cast(label_dtype, strict=False)
        respelled = as_labels(levels.cast(label_dtype, strict=False).fill_null(numbers), True)
    if not respelled.count() or (respelled != levels).any():
        raise wrong_kind(column, f"a categorical of {label_dtype}")


def read(column: Column, values: pl.Series) -> pl.Series:
    """Numbers as Float64, times as Int128 nanoseconds, levels as String."""
    values = values.alias("")
    conversion = _conversion(column, values.dtype)
    if conversion is not None and values.dtype == _read_type(column):
        return values
    values = (
        values.fill_nan(None) if values.dtype.is_float() and column.kind != "number" else values
    )
    if conversion is None:
        found = pl.Series("", dtype=_read_type(column)).extend_constant(None, len(values))
    elif column.label_type == "text":
        found = values.to_frame().select(conversion).to_series()
    else:  # few values, and each takes several steps
        distinct = values.unique().to_frame().with_columns(found=conversion)
        found = values.to_frame().join(distinct, "", "left", maintain_order="left")["found"]
    if found.null_count() > values.null_count():
        raise wrong_kind(column, values.dtype)
    return found.alias("")


def if_type(name: str, accepts: cs.Selector, then: pl.Expr) -> pl.Expr:
    """Null unless the column's type is accepted. A selector alone would miss a group's key."""
    return pl.when(pl.dtype_of(col(name)).matches(accepts)).then(then)


def read_lazily(column: Column) -> pl.Expr:
    """`read` as an expression, for a frame whose types are not yet known."""
    name, raw = column.name, col(column.name)
    readers = _readers(column.reading)
    values = pl.coalesce(if_type(name, reader.accepts, reader.convert(raw)) for reader in readers)
    # A value that cannot be read must fail the query, and a cast to an empty Enum does.
    is_nan = if_type(name, cs.float(), raw.to_physical().cast(pl.Float64, strict=False).is_nan())
    is_wrong = values.is_null() & raw.is_not_null() & ~is_nan.fill_null(False)
    complaint = pl.when(is_wrong).then(pl.lit("not the kind that the tree was fitted on"))
    refused = complaint.alias(name).cast(pl.Enum([])).to_physical().cast(_read_type(column))
    values = pl.coalesce(values, refused)
    return values.fill_nan(None) if column.kind == "number" else values


def as_regressor(column: Column, values: V) -> V:
    """What `read` gave, as Float64 in the unit of leaf equations."""
    floats = values.cast(pl.Float64)
    return floats / NANOSECONDS[column.unit] if column.is_temporal else floats
