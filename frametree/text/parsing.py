"""Parse text by its spelling, in polars. A value that the spelling cannot read becomes null."""

import functools
import math
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

import polars as pl

from frametree.runtime.errors import FrametreeError
from frametree.text.one_value import BLANKS, DURATION, ISO, MISSING_AMONG_VALUES
from frametree.text.spelling import Spelling

QUICK_LOOK = 20  # values, which are enough to rule out most wrong readings cheaply
_DAY = 86_400 * 10**9  # in nanoseconds
_FEW_ROWS = 1000  # so many are quicker to convert than to join, and show whether values recur
_ALL_DISTINCT = 0.99  # with a larger share of distinct values, a join would save no work


class Parser(NamedTuple):
    """The spelling of a column of text, and the type that it is parsed into."""

    spelling: Spelling
    dtype: pl.DataType
    is_plain: bool = False  # bare numbers or ISO dates, which any loader would have typed

    def __call__(self, text: pl.Series) -> pl.Series:
        """Parse the text, and refuse a value that is neither missing nor so spelled."""
        is_bare = self.is_plain and not (self.spelling.choice or self.spelling.needs_unit)
        if is_bare and self.dtype in (pl.Int64, pl.Float64):
            parsed = text.cast(self.dtype, strict=False)
            has_nan = self.dtype == pl.Float64 and _may_have_nan(parsed)
            if parsed.null_count() == text.null_count() and not has_nan:
                return parsed
        values = present_values(text.alias(""))
        parsed = parse(values, self.spelling)
        if parsed.null_count() > values.null_count():
            stray = values.filter(parsed.is_null()).drop_nulls()[0]
            raise FrametreeError(
                f"Column {text.name!r} holds {stray[:40]!r}, which is not spelled as its other "
                "values are. Mend it."
            )
        if not parsed.count():
            parsed = pl.Series(dtype=self.dtype).extend_constant(None, len(text))
        return parsed.cast(self.dtype).alias(text.name)


def _may_have_nan(floats: pl.Series) -> bool:
    """A sum is far quicker than `is_nan` on a short column."""
    return math.isnan(floats.sum())


def by_distinct(text: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Convert the text, and where values recur convert each of them only once."""
    if len(text) <= _FEW_ROWS or text.head(_FEW_ROWS).n_unique() > _ALL_DISTINCT * _FEW_ROWS:
        return convert(text)
    distinct = text.unique()
    table = pl.DataFrame({"text": distinct, "converted": convert(distinct)})
    joined = text.to_frame("text").join(
        table, "text", "left", nulls_equal=True, maintain_order="left"
    )
    return joined["converted"].alias("")


def with_true_numbers(text: pl.Series, is_number: pl.Series) -> pl.Series:
    """Add a zero to each cell that was a number such as 23.125, so that it cannot mean 23,125."""
    return text.str.replace(r"^-?\d{1,3}\.\d{3}$", "${0}0").zip_with(is_number, text)


def evaluate(text: pl.Series, expression: pl.Expr) -> pl.Series:
    """Evaluate an expression of `pl.first()` on one Series."""
    return text.to_frame("").select(expression).to_series().alias("")


def without_missing_words(text: pl.Expr) -> pl.Expr:
    """Strip the text, and make null the words that mean missing among numbers or times."""
    text = text.str.strip_chars(BLANKS)
    return pl.when(~text.str.to_lowercase().is_in(MISSING_AMONG_VALUES)).then(text)


def are_plain_numbers(text: pl.Series) -> bool:
    """Tell whether polars can cast every value to a float as it stands."""
    return all(
        values.cast(pl.Float64, strict=False).null_count() == values.null_count()
        for values in (text.head(QUICK_LOOK), text)
    )


def present_values(text: pl.Series) -> pl.Series:
    """Apply `without_missing_words` to a Series, unless it holds only plain numbers."""
    if are_plain_numbers(text) and not _may_have_nan(text.cast(pl.Float64)):
        return text
    return by_distinct(text, lambda distinct: evaluate(distinct, without_missing_words(pl.first())))


def plain_form(text: pl.Expr, spelling: Spelling) -> pl.Expr:
    """Rewrite present values as bare numbers, or in ISO 8601."""
    if spelling.kind == "number":
        text = pl.when(text.str.contains(spelling.pattern)).then(text)
    else:
        text = text.str.to_lowercase()
    for pattern, new in spelling.rewrites:
        if isinstance(new, dict):
            text = text.str.replace_many(new)
        else:
            text = text.str.replace_all(pattern, re.sub(r"\\g<(\d)>", r"${\1}", new))
    return text


def nanoseconds(plain: pl.Expr, kind: str) -> pl.Expr:
    """Return plain text as Int128 nanoseconds: since 1970, since midnight, or in the duration."""

    def whole(group: int) -> pl.Expr:
        return pl.field(str(group)).cast(pl.Int128, strict=False).fill_null(0)

    def sign(group: int) -> pl.Expr:
        return 1 - 2 * pl.field(str(group)).eq_missing("-").cast(pl.Int128)

    def fraction(group: int) -> pl.Expr:
        return pl.field(str(group)).str.pad_end(9, "0").cast(pl.Int128).fill_null(0)

    if kind == "duration":
        # The groups of DURATION: 1 days, 2 sign, 3 hours, 4 minutes, 5 seconds, 6 fraction.
        within = (whole(3) * 3600 + whole(4) * 60 + whole(5)) * 10**9 + fraction(6)
        is_read = pl.field("1").is_not_null() | pl.field("3").is_not_null()
        total = whole(1) * _DAY + sign(2) * within
    else:
        # The groups of ISO: 1 day, 2 hour and minute, 3 seconds, 4 fraction, 5 zone, and the
        # zone's 6 sign, 7 hours and 8 minutes.
        minute = pl.field("1") + " " + pl.field("2").fill_null("00:00")
        moment = minute.str.to_datetime("%Y-%m-%d %H:%M", time_unit="ms", strict=False)
        seconds = whole(3) - sign(6) * (whole(7) * 3600 + whole(8) * 60)
        is_read = pl.field("5").is_not_null() == (kind == "instant")
        total = moment.to_physical().cast(pl.Int128) * 10**6 + seconds * 10**9 + fraction(4)
    groups = plain.str.extract_groups(DURATION if kind == "duration" else ISO)
    return groups.struct.with_fields(total=pl.when(is_read).then(total)).struct.field("total")


def parse(values: pl.Series, spelling: Spelling) -> pl.Series:
    """Parse present values into the narrowest type that holds them."""
    if spelling.kind == "boolean":
        return values.str.to_lowercase().replace_strict(
            {"true": True, "false": False}, default=None, return_dtype=pl.Boolean
        )
    if spelling.kind == "number" and not spelling.needs_unit and are_plain_numbers(values):
        numbers = _narrowest(values)
        if not (spelling.choice and numbers.dtype.is_float()):
            return numbers
    return by_distinct(values, functools.partial(_parse, spelling))


def _parse(spelling: Spelling, values: pl.Series) -> pl.Series:
    kind = spelling.kind
    is_iso = kind in ("datetime", "instant") and values.str.contains(ISO).all()
    plain = values if is_iso else evaluate(values, _plain_form(spelling))
    return _narrowest(plain) if kind == "number" else _parse_times(plain, kind)


def _parse_times(plain: pl.Series, kind: str) -> pl.Series:
    """Parse plain text as dates or times, in microseconds unless some value is finer."""
    times = evaluate(plain, _nanoseconds(kind))
    is_fine = evaluate(times, (pl.first() % 1000 != 0).any()).item()
    unit: Literal["ns", "us"] = "ns" if is_fine or kind == "time" else "us"
    tick = 1 if unit == "ns" else 1000
    dtype: pl.DataType
    if kind == "time":
        dtype = pl.Time()
    elif kind == "duration":
        dtype = pl.Duration(unit)
    elif kind == "datetime" and not plain.str.contains(":", literal=True).any():
        dtype = pl.Date()
        tick = _DAY
    else:
        dtype = pl.Datetime(unit, "UTC" if kind == "instant" else None)
    return evaluate(times, (pl.first() // tick).cast(pl.Int64, strict=False).cast(dtype))


# These expressions are slow to build, and every batch needs them.
_plain_form = functools.lru_cache(256)(lambda spelling: plain_form(pl.first(), spelling))
_nanoseconds = functools.cache(lambda kind: nanoseconds(pl.first(), kind))


def _narrowest(text: pl.Series) -> pl.Series:
    """Cast bare numbers to the first of Int64, Int128 and Float64 that holds them all."""
    floats = text.cast(pl.Float64, strict=False)
    first_integers = text.head(QUICK_LOOK).cast(pl.Int128, strict=False)
    if floats.head(QUICK_LOOK).count() > first_integers.count():
        return floats
    for dtype in (pl.Int64, pl.Int128):
        integers = text.cast(dtype, strict=False)
        if integers.null_count() == floats.null_count():
            return integers
    return floats
