"""A spelling in polars. Whatever it cannot read becomes null."""

import functools
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

import polars as pl

from frametree.runtime.errors import FrametreeError
from frametree.text.one_value import BLANKS, DURATION, ISO, MISSING_AMONG_VALUES
from frametree.text.spelling import Spelling

_DAY = 86_400 * 10**9
_FEW_ROWS = 1000


class Parser(NamedTuple):
    """What a column of text is turned into."""

    spelling: Spelling
    dtype: pl.DataType
    is_plain: bool = False  # bare numbers or ISO dates, which any loader would have typed

    def __call__(self, text: pl.Series) -> pl.Series:
        is_bare = self.is_plain and not (self.spelling.choice or self.spelling.needs_unit)
        if is_bare and self.dtype in (pl.Int64, pl.Float64):
            found = text.cast(self.dtype, strict=False)
            has_nan = self.dtype == pl.Float64 and found.is_nan().any()
            if found.null_count() == text.null_count() and not has_nan:
                return found
        values = present_values(text.alias(""))
        found = parse(values, self.spelling)
        if found.null_count() > values.null_count():
            stray = values.filter(found.is_null()).drop_nulls()[0]
            raise FrametreeError(
                f"Column {text.name!r} holds {stray[:40]!r}, which is not spelled as its other "
                "values are. Mend it."
            )
        if not found.count():
            found = pl.Series(dtype=self.dtype).extend_constant(None, len(text))
        return found.cast(self.dtype).alias(text.name)


def by_distinct(text: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Convert each value once, where values recur."""
    if len(text) <= _FEW_ROWS or text.head(_FEW_ROWS).n_unique() > 0.99 * _FEW_ROWS:
        return convert(text)
    distinct = text.unique()
    table = pl.DataFrame({"text": distinct, "found": convert(distinct)})
    joined = text.to_frame("text").join(
        table, "text", "left", nulls_equal=True, maintain_order="left"
    )
    return joined["found"].alias("")


def with_true_numbers(text: pl.Series, is_number: pl.Series) -> pl.Series:
    """For cells that were numbers among cells of text: 23.125 must not be read as 23,125."""
    return text.str.replace(r"^-?\d{1,3}\.\d{3}$", "${0}0").zip_with(is_number, text)


def evaluate(text: pl.Series, expression: pl.Expr) -> pl.Series:
    return text.to_frame("").select(expression).to_series().alias("")


def without_missing_words(text: pl.Expr) -> pl.Expr:
    text = text.str.strip_chars(BLANKS)
    return pl.when(~text.str.to_lowercase().is_in(MISSING_AMONG_VALUES)).then(text)


def are_plain_numbers(text: pl.Series) -> bool:
    return all(
        some.cast(pl.Float64, strict=False).null_count() == some.null_count()
        for some in (text.head(20), text)
    )


def present_values(text: pl.Series) -> pl.Series:
    """Stripped, and null where the text means a gap among numbers or times."""
    if are_plain_numbers(text) and not text.cast(pl.Float64).is_nan().any():
        return text
    return by_distinct(text, lambda some: evaluate(some, without_missing_words(pl.first())))


def plain_form(text: pl.Expr, spelling: Spelling) -> pl.Expr:
    """Present values as bare numbers, or in ISO 8601."""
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
    """As Int128: since 1970, since midnight, or in the duration."""

    def whole(group: int) -> pl.Expr:
        return pl.field(str(group)).cast(pl.Int128, strict=False).fill_null(0)

    def sign(group: int) -> pl.Expr:
        return 1 - 2 * pl.field(str(group)).eq_missing("-").cast(pl.Int128)

    def fraction(group: int) -> pl.Expr:
        return pl.field(str(group)).str.pad_end(9, "0").cast(pl.Int128).fill_null(0)

    if kind == "duration":
        within = (whole(3) * 3600 + whole(4) * 60 + whole(5)) * 10**9 + fraction(6)
        is_read = pl.field("1").is_not_null() | pl.field("3").is_not_null()
        total = whole(1) * _DAY + sign(2) * within
    else:
        minute = pl.field("1") + " " + pl.field("2").fill_null("00:00")
        moment = minute.str.to_datetime("%Y-%m-%d %H:%M", time_unit="ms", strict=False)
        seconds = whole(3) - sign(6) * (whole(7) * 3600 + whole(8) * 60)
        is_read = pl.field("5").is_not_null() == (kind == "instant")
        total = moment.to_physical().cast(pl.Int128) * 10**6 + seconds * 10**9 + fraction(4)
    groups = plain.str.extract_groups(DURATION if kind == "duration" else ISO)
    return groups.struct.with_fields(total=pl.when(is_read).then(total)).struct.field("total")


def parse(values: pl.Series, spelling: Spelling) -> pl.Series:
    """Present values, in the narrowest type that holds them."""
    if spelling.kind == "boolean":
        return values.str.to_lowercase().replace_strict(
            {"true": True, "false": False}, default=None, return_dtype=pl.Boolean
        )
    if spelling.kind == "number" and not spelling.needs_unit and are_plain_numbers(values):
        found = _narrowest(values)
        if not (spelling.choice and found.dtype.is_float()):
            return found
    return by_distinct(values, functools.partial(_parse, spelling))


def _parse(spelling: Spelling, values: pl.Series) -> pl.Series:
    kind = spelling.kind
    is_iso = kind in ("datetime", "instant") and values.str.contains(ISO).all()
    plain = values if is_iso else evaluate(values, _plain_form(spelling))
    if kind == "number":
        return _narrowest(plain)
    found = evaluate(plain, _nanoseconds(kind))
    is_fine = evaluate(found, (pl.first() % 1000 != 0).any()).item()
    unit: Literal["ns", "us"] = "ns" if is_fine or kind == "time" else "us"
    tick, zone = 1 if unit == "ns" else 1000, "UTC" if kind == "instant" else None
    dtype = {"time": pl.Time(), "duration": pl.Duration(unit)}.get(kind, pl.Datetime(unit, zone))
    if kind == "datetime" and not plain.str.contains(":", literal=True).any():
        tick, dtype = _DAY, pl.Date()
    return evaluate(found, (pl.first() // tick).cast(pl.Int64, strict=False).cast(dtype))


_plain_form = functools.lru_cache(256)(lambda spelling: plain_form(pl.first(), spelling))
_nanoseconds = functools.cache(lambda kind: nanoseconds(pl.first(), kind))


def _narrowest(text: pl.Series) -> pl.Series:
    floats = text.cast(pl.Float64, strict=False)
    if floats.head(20).count() > text.head(20).cast(pl.Int128, strict=False).count():
        return floats
    for dtype in (pl.Int64, pl.Int128):
        if (whole := text.cast(dtype, strict=False)).null_count() == floats.null_count():
            return whole
    return floats
