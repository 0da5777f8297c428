"""A category's levels as text, and how a level that is a number is found again.

A label is the text under which a level is stored and shown. One number has many spellings: 1,
1.0, 1.00 and 1e0. So numbers are matched by their canonical text, which depends on the value alone.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, TypeVar

import numpy as np
import polars as pl

LabelType = Literal["text", "boolean", "number"]
V = TypeVar("V", pl.Series, pl.Expr)

_FLOAT_DIGITS = 17  # a number with more is no float's spelling


def label_type_of(dtype: pl.DataType) -> LabelType:
    if dtype == pl.Boolean:
        return "boolean"
    return "number" if dtype.is_numeric() else "text"


def as_labels(values: V, numeric: bool = False) -> V:
    """Return the values as labels.

    The numbers 1 and 1.0 get one label, since pandas turns 1 into 1.0 beside a missing value.
    """
    if numeric:
        return values.cast(pl.String).str.strip_suffix(".0").replace({"NaN": None, "-0": "0"})
    return values.cast(pl.String)


def canonical_float(values: pl.Expr) -> pl.Expr:
    """Return the canonical text of floats, in which a whole number has no decimal point."""
    floats = values.cast(pl.Float64, strict=False).fill_nan(None)
    whole = pl.when(floats == floats.floor()).then(floats.cast(pl.Int128, strict=False))
    return pl.coalesce(whole.cast(pl.String), floats.cast(pl.String))


def canonical_number(values: pl.Expr) -> pl.Expr:
    """Return the canonical text of integers, decimals, Booleans or text; null if not a number."""
    text = values.cast(pl.String).str.to_lowercase().replace({"true": "1", "false": "0"})
    text = text.str.replace(r"^(-?\d+\.\d*?)0*$", "${1}").str.strip_suffix(".")
    is_long = text.str.strip_chars_start("-0.").str.count_matches(r"\d") > _FLOAT_DIGITS
    return pl.coalesce(
        text.cast(pl.Int128, strict=False).cast(pl.String),
        pl.when(is_long & text.str.contains(r"^-?\d+\.\d+$")).then(text),
        canonical_float(text),
    )


def canonical_boolean(values: pl.Expr) -> pl.Expr:
    """Return "true" or "false" for a Boolean, its text, 1 or 0; and null for anything else."""
    text = values.cast(pl.String).str.to_lowercase().str.extract("^(true|1|false|0)$")
    return text.str.replace("1", "true").str.replace("0", "false")


def canonical_numbers(values: pl.Series) -> pl.Series:
    """Return the canonical text of a Series of any type."""
    canonical = canonical_float if values.dtype.is_float() else canonical_number
    return values.to_frame("").select(canonical(pl.first())).to_series()


def number_of(canonical: str) -> int | float | Decimal:
    """Return canonical text as the first of int, float and Decimal that spells it exactly."""
    if canonical.lstrip("-").isdigit():
        return int(canonical)
    is_float = Decimal(repr(float(canonical))) == Decimal(canonical)
    return float(canonical) if is_float else Decimal(canonical)


class NumberLevels:
    """The canonical texts that match each of a column's levels, where those are numbers."""

    def __init__(self, labels: Sequence[str]) -> None:
        exact = canonical_numbers(pl.Series(labels, dtype=pl.String))
        if exact.has_nulls():
            raise ValueError(f"the level {labels[exact.is_null().arg_true()[0]]!r} is not a number")
        doubles = exact.cast(pl.Float64)
        with np.errstate(all="ignore"):
            singles = doubles.to_numpy().astype(np.float32)
        # The Float32 that prints as 0.1 is 0.10000000149..., and it matches the level 0.1.
        prints_alike = pl.Series(singles.astype(str).astype(np.float64)) == doubles
        widened = canonical_numbers(pl.Series(singles))
        is_alias = prints_alike & ~widened.is_in(exact.implode())
        self.matching = {
            label: (text, alias) if has_alias else (text,)
            for label, text, alias, has_alias in zip(labels, exact, widened, is_alias, strict=True)
        }
        # The narrowest float that tells every level from its neighbours; 0 if none does.
        self.float_bits = 0
        if (canonical_numbers(doubles) == exact).all():
            self.float_bits = 32 if (prints_alike | (widened == exact)).all() else 64
