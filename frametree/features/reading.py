"""The one definition of how a feature's values are read from its column."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import polars as pl
import polars.selectors as cs

from frametree.errors import FrametreeError
from frametree.features.calendar import part_of
from frametree.features.feature import KIND_WORDS, NANOSECONDS, Feature, Reading, col
from frametree.features.labels import (
    V,
    as_labels,
    canonical_boolean,
    canonical_float,
    canonical_number,
    label_type_of,
)
from frametree.features.parsing import iso_nanoseconds, plain_numbers, without_missing_words


class _Conversion(NamedTuple):
    """`convert` must be valid for any type, since an expression holds all of a feature's."""

    accepts: cs.Selector
    convert: Callable[[pl.Expr], pl.Expr]


def _conversions(reading: Reading) -> list[_Conversion]:
    """Text that reads as the feature's kind is accepted too."""
    typed, from_text = _typed_conversions(reading), _text_conversion(reading)
    if from_text is None:
        return typed

    def convert(values: pl.Expr) -> pl.Expr:
        return from_text(without_missing_words(_text_only(values)))

    return [*typed, _Conversion(cs.string(), convert)]


def _text_only(values: pl.Expr) -> pl.Expr:
    """Null for a column of another type, which spares turning it into text."""
    is_text = pl.dtype_of(values).matches(cs.string())
    return pl.when(is_text).then(values.to_physical()).cast(pl.String)


def _text_conversion(reading: Reading) -> Callable[[pl.Expr], pl.Expr] | None:
    if reading.kind in ("category", "ordered"):
        return {"number": canonical_number, "boolean": canonical_boolean}.get(reading.label_type)
    if reading.kind == "number":
        return plain_numbers
    if reading.kind == "time":
        return lambda text: (
            pl.coalesce(text.str.to_time(form, strict=False) for form in ("%T%.f", "%R"))
            .to_physical()
            .cast(pl.Int128)
        )
    if reading.kind == "duration":
        return None
    step = NANOSECONDS["day" if reading.dates else "ns"]
    return lambda text: iso_nanoseconds(text, zoned=reading.kind == "instant") // step * step


def _typed_conversions(reading: Reading) -> list[_Conversion]:
    if reading.kind == "number":
        return [_Conversion(cs.numeric(), lambda values: values.cast(pl.Float64, strict=False))]
    if reading.kind in ("category", "ordered"):
        return _level_conversions(reading)
    if reading.kind == "time":
        return [_ticks(cs.time(), "ns")]
    units: tuple[Literal["ms", "us", "ns"], ...] = ("ms", "us", "ns")
    if reading.kind == "duration":
        return [_ticks(cs.duration(unit), unit) for unit in units]
    if reading.kind == "instant":
        return [_ticks(cs.datetime(unit, time_zone="*"), unit) for unit in units]
    naive = [_ticks(cs.datetime(unit, time_zone=None), unit, reading.dates) for unit in units]
    return [_ticks(cs.date(), "day"), *naive]


def _level_conversions(reading: Reading) -> list[_Conversion]:
    categorical = cs.categorical() | cs.enum()
    if reading.label_type == "text":
        return [_Conversion(categorical | cs.string(), as_labels)]
    if reading.label_type == "boolean":
        return [
            _Conversion(cs.boolean(), as_labels),
            _Conversion(
                categorical | cs.numeric(),
                lambda values: canonical_boolean(canonical_number(values)),
            ),
        ]
    floats = {32: cs.float(), 64: cs.by_dtype(pl.Float64), 0: cs.empty()}[reading.float_bits]
    return [
        _Conversion(cs.integer(), as_labels),
        _Conversion(categorical | cs.decimal(), canonical_number),
        _Conversion(floats, lambda values: canonical_float(values.to_physical())),
    ]


def _ticks(accepts: cs.Selector, unit: str, whole_days: bool = False) -> _Conversion:
    step = NANOSECONDS["day" if whole_days else unit]

    def convert(values: pl.Expr) -> pl.Expr:
        ticks = values.to_physical().cast(pl.Int64, strict=False) // (step // NANOSECONDS[unit])
        return ticks.cast(pl.Int128) * step  # nanoseconds in 64 bits span only 584 years

    return _Conversion(accepts, convert)


def _read_type(column: Feature) -> pl.DataType:
    return pl.String() if column.has_levels else pl.Int128() if column.is_temporal else pl.Float64()


def _conversion(column: Feature, dtype: pl.DataType) -> pl.Expr | None:
    return _conversion_of(column.reading, pl.Categorical() if dtype == pl.Enum else dtype)


@functools.cache
def _conversion_of(reading: Reading, dtype: pl.DataType) -> pl.Expr | None:
    for way in _conversions(reading):
        if cs.expand_selector({"x": dtype}, way.accepts):
            return way.convert(pl.first())
    return None


def accepts(column: Feature, dtype: pl.DataType) -> bool:
    """Whether every value of this type can be read."""
    is_parsed = dtype == pl.String and _text_conversion(column.reading) is not None
    return _conversion(column, dtype) is not None and not is_parsed


def wrong_kind(column: Feature, dtype: pl.DataType | str, example: object = None) -> FrametreeError:
    expected = KIND_WORDS[column.kind]
    holding = "" if example is None else f" and holds {str(example)[:40]!r}"
    if column.has_levels:
        expected += f" with {column.label_type} labels"
    if column.label_type == "number" and dtype in (pl.Float32, pl.Float64):
        expected += ", some of which that type cannot hold exactly"
    return FrametreeError(
        f"Column {column.source!r} is {dtype}{holding}, but the tree was fitted on {expected}. "
        "Convert the column."
    )


def check_label_type(column: Feature, label_dtype: pl.DataType) -> None:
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


def read(column: Feature, values: pl.Series) -> pl.Series:
    """Numbers as Float64, times as Int128 nanoseconds, levels as String."""
    values = values.alias("")
    if column.part:
        part = part_of(pl.first(), column.part, column.zone)
        return read(column.raw, values).to_frame().select(part).to_series()
    conversion = _conversion(column, values.dtype)
    if (
        conversion is not None
        and values.dtype == _read_type(column)
        and column.label_type == "text"
    ):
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
    present = without_missing_words(values) if values.dtype == pl.String else values
    if found.null_count() > present.null_count():
        example = (
            present.filter(found.is_null()).drop_nulls()[0] if conversion is not None else None
        )
        raise wrong_kind(column, values.dtype, example)
    return found.alias("")


def if_type(name: str, accepts: cs.Selector, then: pl.Expr) -> pl.Expr:
    """Null unless the column's type is accepted. A selector alone would miss a group's key."""
    return pl.when(pl.dtype_of(col(name)).matches(accepts)).then(then)


def read_lazily(column: Feature) -> pl.Expr:
    """`read` as an expression, for a frame whose types are not yet known."""
    if column.part:
        return part_of(read_lazily(column.raw), column.part, column.zone)
    name, raw = column.source, col(column.source)
    ways = _conversions(column.reading)
    values = pl.coalesce(if_type(name, way.accepts, way.convert(raw)) for way in ways)
    # A value that cannot be read must fail the query, and a cast to an empty Enum does.
    is_nan = if_type(name, cs.float(), raw.to_physical().cast(pl.Float64, strict=False).is_nan())
    is_word = _text_only(raw).is_not_null() & without_missing_words(_text_only(raw)).is_null()
    is_wrong = values.is_null() & raw.is_not_null() & ~is_nan.fill_null(False) & ~is_word
    complaint = pl.when(is_wrong).then(pl.lit("not the kind that the tree was fitted on"))
    refused = complaint.alias(name).cast(pl.Enum([])).to_physical().cast(_read_type(column))
    values = pl.coalesce(values, refused)
    return values.fill_nan(None) if column.kind == "number" else values


def as_regressor(column: Feature, values: V) -> V:
    """What `read` gave, as Float64 in the unit of leaf equations."""
    floats = values.cast(pl.Float64)
    return floats / NANOSECONDS[column.unit] if column.is_temporal else floats
