"""Column kinds, and the one definition of how each kind is read."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

import polars as pl
import polars.selectors as cs

from frametree.errors import FrametreeError

Kind = Literal["number", "datetime", "instant", "time", "duration", "category", "ordered"]
LabelType = Literal["text", "boolean", "number"]
V = TypeVar("V", pl.Series, pl.Expr)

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


@dataclass(frozen=True)
class Column:
    """What a tree remembers of a training column."""

    name: str
    kind: Kind
    label_type: LabelType = "text"
    levels: tuple[str, ...] = ()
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


def label_type_of(dtype: pl.DataType) -> LabelType:
    return "boolean" if dtype == pl.Boolean else "number" if dtype.is_numeric() else "text"


def as_labels(values: V, numeric: bool = False) -> V:
    """Levels are matched as text. pandas turns 1 into 1.0 beside a missing value: one label."""
    if numeric:
        return values.cast(pl.String).str.strip_suffix(".0").replace("NaN", None)
    return values.cast(pl.String)


class _Reader(NamedTuple):
    """`convert` must be valid for any type, since an expression holds all of a column's readers."""

    accepts: cs.Selector
    convert: Callable[[pl.Expr], pl.Expr]


def _readers(column: Column) -> list[_Reader]:
    if column.kind == "number":
        return [_Reader(cs.numeric(), lambda values: values.cast(pl.Float64, strict=False))]
    if column.has_levels:
        plain = {"text": cs.string(), "boolean": cs.boolean(), "number": cs.numeric()}
        numeric = column.label_type == "number"
        return [
            _Reader(cs.categorical() | cs.enum(), as_labels),
            _Reader(plain[column.label_type], lambda values: as_labels(values, numeric)),
        ]
    if column.kind == "time":
        return [_ticks(cs.time(), "ns")]
    units: tuple[Literal["ms", "us", "ns"], ...] = ("ms", "us", "ns")
    if column.kind == "duration":
        return [_ticks(cs.duration(unit), unit) for unit in units]
    if column.kind == "instant":
        return [_ticks(cs.datetime(unit, time_zone="*"), unit) for unit in units]
    naive = [_ticks(cs.datetime(unit, time_zone=None), unit, column.dates) for unit in units]
    return [_ticks(cs.date(), "day"), *naive]


def _ticks(accepts: cs.Selector, unit: str, whole_days: bool = False) -> _Reader:
    step = NANOSECONDS["day" if whole_days else unit]

    def convert(values: pl.Expr) -> pl.Expr:
        ticks = values.to_physical().cast(pl.Int64, strict=False) // (step // NANOSECONDS[unit])
        return ticks.cast(pl.Int128) * step  # nanoseconds in 64 bits span only 584 years

    return _Reader(accepts, convert)


def _read_type(column: Column) -> pl.DataType:
    return pl.String() if column.has_levels else pl.Int128() if column.is_temporal else pl.Float64()


def _conversion(column: Column, dtype: pl.DataType) -> pl.Expr | None:
    bare = Column("", column.kind, column.label_type, dates=column.dates)
    return _conversion_of(bare, pl.Categorical() if dtype == pl.Enum else dtype)


@functools.cache
def _conversion_of(column: Column, dtype: pl.DataType) -> pl.Expr | None:
    for reader in _readers(column):
        if cs.expand_selector({"x": dtype}, reader.accepts):
            return reader.convert(pl.first())
    return None


def accepts(column: Column, dtype: pl.DataType) -> bool:
    return _conversion(column, dtype) is not None


def wrong_kind(column: Column, dtype: pl.DataType) -> FrametreeError:
    expected = KIND_WORDS[column.kind]
    if column.has_levels:
        expected += f" with {column.label_type} labels"
    return FrametreeError(
        f"Column {column.name!r} is {dtype}, but the tree was fitted on {expected}. "
        "Convert the column."
    )


def read(column: Column, values: pl.Series) -> pl.Series:
    """Numbers as Float64, times as Int128 nanoseconds, levels as String."""
    values = values.alias("")
    if values.dtype == _read_type(column) and accepts(column, values.dtype):
        return values
    if (conversion := _conversion(column, values.dtype)) is not None:
        return values.to_frame().select(conversion).to_series()
    if (values.fill_nan(None) if values.dtype.is_float() else values).null_count() < len(values):
        raise wrong_kind(column, values.dtype)
    return pl.Series("", dtype=_read_type(column)).extend_constant(None, len(values))


def if_type(name: str, accepts: cs.Selector, then: pl.Expr) -> pl.Expr:
    """Null unless the column's type is accepted. A selector alone would miss a group's key."""
    return pl.when(pl.dtype_of(col(name)).matches(accepts)).then(then)


def read_lazily(column: Column) -> pl.Expr:
    """`read` as an expression, for a frame whose types are not yet known."""
    name, raw, others = column.name, col(column.name), cs.all()
    branches = []
    for reader in _readers(column):
        branches.append(if_type(name, reader.accepts, reader.convert(raw)))
        others = others - reader.accepts
    # A column of another kind must fail unless it is all missing, and a cast to an empty Enum does.
    is_nan = if_type(name, cs.float(), raw.to_physical().cast(pl.Float64, strict=False).is_nan())
    is_wrong = if_type(name, others, raw.is_not_null() & ~is_nan.fill_null(False))
    complaint = pl.when(is_wrong).then(pl.lit("not the kind that the tree was fitted on"))
    refused = complaint.alias(name).cast(pl.Enum([])).to_physical().cast(_read_type(column))
    values = pl.coalesce(*branches, refused)
    return values.fill_nan(None) if column.kind == "number" else values


def as_regressor(column: Column, values: V) -> V:
    """What `read` gave, as Float64 in the unit of leaf equations."""
    floats = values.cast(pl.Float64)
    return floats / NANOSECONDS[column.unit] if column.is_temporal else floats
