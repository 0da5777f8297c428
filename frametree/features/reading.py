"""The one definition of how a feature's values are read from its column."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

import polars as pl
import polars.selectors as cs

from frametree.features.calendar import part_of
from frametree.features.feature import NANOSECONDS, Feature, Reading, col
from frametree.features.labels import (
    V,
    as_labels,
    canonical_boolean,
    canonical_float,
    canonical_number,
    label_type_of,
)
from frametree.runtime.errors import FrametreeError
from frametree.text import parsing
from frametree.text.one_value import ANSWERS, ISO


class _Conversion(NamedTuple):
    """The column types that can be read in one way, and the expression that reads them.

    `convert` must be valid for any type, since a lazy query holds all of a feature's conversions.
    """

    accepts: cs.Selector
    convert: Callable[[pl.Expr], pl.Expr]


def _conversions(reading: Reading) -> list[_Conversion]:
    """Return every conversion of a reading: those of typed columns, and then that of text."""
    typed = _typed_conversions(reading)
    if reading.spelling is None and reading.label_type == "text":
        return typed
    return [
        *typed,
        _Conversion(cs.string(), lambda values: _from_text(reading, _text_only(values))),
    ]


def _text_only(values: pl.Expr) -> pl.Expr:
    """Return a column of text as it is, and null for any other, which spares casting it to text."""
    is_text = pl.dtype_of(values).matches(cs.string())
    return pl.when(is_text).then(values.to_physical()).cast(pl.String)


def _plain_text(reading: Reading, text: pl.Expr) -> pl.Expr:
    """Strip the text, make words for missing null, and rewrite it if training's text needed that.

    Rewriting slows an expression even on typed columns, so it is left out where it can be.
    """
    text = parsing.without_missing_words(text)
    if reading.spelling and (reading.from_text or reading.kind == "time"):
        return parsing.plain_form(text, reading.spelling)
    return text


def _from_text(reading: Reading, text: pl.Expr) -> pl.Expr:
    """Convert text to what `read` gives for levels that are not text, numbers or times."""
    text = _plain_text(reading, text)
    if reading.spelling is None:
        if reading.label_type == "number":
            return canonical_number(text)
        yes = f"(?i)^({'|'.join(ANSWERS.keys())})$"
        no = f"(?i)^({'|'.join(ANSWERS.values())})$"
        text = text.str.replace(yes, "1").str.replace(no, "0")
        return canonical_boolean(canonical_number(text))
    if reading.kind == "number":
        return text.cast(pl.Float64, strict=False)
    if reading.needs_clock:
        text = pl.when(text.str.extract(ISO, 2).is_not_null()).then(text)
    step = NANOSECONDS["day" if reading.dates else "ns"]
    return parsing.nanoseconds(text, reading.kind) // step * step


def whole_numbers(column: Feature) -> pl.Expr:
    """Return the column as Int128 where it holds integers or their text, and otherwise null."""
    raw = col(column.source)
    text = _plain_text(column.reading, _text_only(raw)).cast(pl.Int128, strict=False)
    return if_type(column.source, cs.integer(), raw.cast(pl.Int128, strict=False)).fill_null(text)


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
    return naive if reading.needs_clock else [_ticks(cs.date(), "day"), *naive]


def _level_conversions(reading: Reading) -> list[_Conversion]:
    categorical = cs.categorical() | cs.enum()
    if reading.label_type == "text":
        accepted = categorical | cs.string()
        accepted |= cs.numeric() if reading.takes_numbers else cs.empty()
        accepted |= cs.boolean() if reading.matcher.synonyms else cs.empty()
        keys_of = reading.matcher.expression
        conversions = [_Conversion(accepted, lambda values: keys_of(values.cast(pl.String)))]
        if reading.takes_answers:
            conversions.append(_Conversion(cs.numeric(), lambda values: keys_of(_truths(values))))
        return conversions
    if reading.label_type == "boolean":
        return [
            _Conversion(cs.boolean(), as_labels),
            _Conversion(categorical | cs.numeric(), _truths),
        ]
    floats = {32: cs.float(), 64: cs.by_dtype(pl.Float64), 0: cs.empty()}[reading.float_bits]
    return [
        _Conversion(cs.integer(), as_labels),
        _Conversion(categorical | cs.decimal(), canonical_number),
        _Conversion(floats, lambda values: canonical_float(values.to_physical())),
    ]


def _truths(values: pl.Expr) -> pl.Expr:
    """Give "true" for 1, "false" for 0, and null for any other number."""
    return canonical_boolean(canonical_number(values))


def _ticks(accepts: cs.Selector, unit: str, whole_days: bool = False) -> _Conversion:
    """Return the conversion of a temporal type, which counts in `unit`, to nanoseconds."""
    step = NANOSECONDS["day" if whole_days else unit]

    def convert(values: pl.Expr) -> pl.Expr:
        ticks = values.to_physical().cast(pl.Int64, strict=False) // (step // NANOSECONDS[unit])
        return ticks.cast(pl.Int128) * step  # nanoseconds in 64 bits span only 584 years

    return _Conversion(accepts, convert)


def _read_type(column: Feature) -> pl.DataType:
    """Return the type that `read` gives for this feature."""
    if column.has_levels:
        return pl.String()
    return pl.Int128() if column.is_temporal else pl.Float64()


def _conversion(column: Feature, dtype: pl.DataType) -> pl.Expr | None:
    """Return the expression that reads this type as the feature, or None if none does."""
    return _conversion_of(column.reading, pl.Categorical() if dtype == pl.Enum else dtype)


@functools.cache
def _conversion_of(reading: Reading, dtype: pl.DataType) -> pl.Expr | None:
    for conversion in _conversions(reading):
        if cs.expand_selector({"x": dtype}, conversion.accepts):
            return conversion.convert(pl.first())
    return None


def accepts(column: Feature, dtype: pl.DataType) -> bool:
    """Tell whether every value of this type can be read as the feature."""
    is_parsed = dtype == pl.String and not column.has_text_levels
    return _conversion(column, dtype) is not None and not is_parsed


def wrong_kind(column: Feature, dtype: pl.DataType | str, example: object = None) -> FrametreeError:
    """Return the error for a column whose type or values are not those of training."""
    expected = column.raw.kind_text
    if column.part == "hour":
        expected += ", and splits on their hour"
    column = column.raw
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
    """Refuse a categorical of numbers or Booleans that would not spell the tree's text levels."""
    label_type = label_type_of(label_dtype)
    if label_type == "text" or column.label_type != "text" or not column.levels:
        return
    if column.matcher.synonyms or (label_type == "number" and column.reading.takes_numbers):
        return
    levels = pl.Series(column.levels)
    if label_type == "boolean":
        respelled = levels.to_frame().select(canonical_boolean(pl.first())).to_series()
    else:
        numbers = levels.cast(pl.Float64, strict=False).cast(label_dtype, strict=False)
        typed = levels.cast(label_dtype, strict=False).fill_null(numbers)
        respelled = as_labels(typed, numeric=True)
    if not respelled.count() or (respelled != levels).any():
        raise wrong_kind(column, f"a categorical of {label_dtype}")


def read(column: Feature, values: pl.Series) -> pl.Series:
    """Read numbers as Float64, times as Int128 nanoseconds, and levels as their matching keys."""
    converted = _read_source(column, values.alias(""))
    if column.part:
        return parsing.evaluate(converted, part_of(pl.first(), column.part, column.zone))
    return converted


def _read_source(column: Feature, values: pl.Series) -> pl.Series:
    """Read the source column, before any calendar part is taken, and refuse what cannot be read."""
    raw = column.raw
    dtype = values.dtype
    if raw.kind == "number" and (dtype.is_float() or dtype.is_integer()):
        return values.cast(pl.Float64)  # as its conversion would, without the cost of a query
    conversion = _conversion(column, dtype)
    values = values.fill_nan(None) if dtype.is_float() and raw.kind != "number" else values
    if raw.has_text_levels and dtype.is_numeric() and raw.reading.takes_answers:
        values = _read_source(Feature(raw.source, "category", "boolean"), values)
    if raw.has_text_levels and (conversion is not None or not values.count()):
        return parsing.by_distinct(values.cast(pl.String), raw.matcher.keys)
    if conversion is None:
        converted = pl.Series("", dtype=_read_type(raw)).extend_constant(None, len(values))
    elif dtype == pl.String and raw.text_spelling and not (raw.from_text or raw.keeps_point):
        return _read_source(replace(column, from_text=True), values)
    elif dtype == pl.String or raw.has_levels:
        converted = parsing.by_distinct(
            values, lambda distinct: parsing.evaluate(distinct, conversion)
        )
    else:
        converted = parsing.evaluate(values, conversion)
    if converted.null_count() > values.null_count():
        present = parsing.present_values(values) if dtype == pl.String else values
        strays = present.filter(converted.is_null()).drop_nulls()
        if len(strays):
            raise wrong_kind(column, dtype, None if conversion is None else strays[0])
    return converted


def if_type(name: str, accepts: cs.Selector, then: pl.Expr) -> pl.Expr:
    """Return `then` if the column's type is accepted, and otherwise null.

    A selector alone would miss a column that is the key of a `group_by`.
    """
    return pl.when(pl.dtype_of(col(name)).matches(accepts)).then(then)


def read_lazily(column: Feature) -> pl.Expr:
    """Return `read` as an expression, for a frame whose types are not yet known."""
    name = column.source
    raw = col(name)
    reading = column.reading
    conversions = _conversions(reading)
    values = pl.coalesce(if_type(name, types, convert(raw)) for types, convert in conversions)
    if column.has_text_levels:
        is_read = pl.dtype_of(raw).matches(conversions[0].accepts)
        if reading.takes_answers:
            is_read |= if_type(name, cs.numeric(), _truths(raw)).is_not_null()
        if reading.matcher.gap_key is not None:
            values = values.fill_null(reading.matcher.gap_key)
    else:
        text = _text_only(raw)
        is_missing_word = text.is_not_null() & parsing.without_missing_words(text).is_null()
        is_read = values.is_not_null() | is_missing_word
    values = pl.coalesce(values, _failing_unless(is_read, column))
    if column.part:
        return part_of(values, column.part, column.zone)
    return values.fill_nan(None) if column.kind == "number" else values


def _failing_unless(is_read: pl.Expr, column: Feature) -> pl.Expr:
    """Return nulls, in an expression that fails the query if a present value is not read.

    An expression cannot raise an error, but a cast of any text to an empty Enum fails.
    """
    name = column.source
    raw = col(name)
    is_nan = if_type(name, cs.float(), raw.to_physical().cast(pl.Float64, strict=False).is_nan())
    is_wrong = raw.is_not_null() & ~is_read & ~is_nan.fill_null(False)
    complaint = pl.when(is_wrong).then(pl.lit("not the kind that the tree was fitted on"))
    return complaint.alias(name).cast(pl.Enum([])).to_physical().cast(_read_type(column.raw))


def as_regressor(column: Feature, values: V) -> V:
    """Convert what `read` gave to Float64, in the unit of leaf equations."""
    floats = values.cast(pl.Float64)
    return floats / NANOSECONDS[column.unit] if column.is_temporal else floats
