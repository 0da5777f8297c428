"""Weeks and quarters that are written as text, such as 2024-W05 and Q1 2024."""

import polars as pl

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError

_YEAR = r"(?P<year>(?:1[89]|2[01])\d\d)"
_FORMS = (
    rf"(?i)^{_YEAR}[-_ ]?W(?P<part>0?[1-9]|[1-4]\d|5[0-3])$",
    rf"(?i)^{_YEAR}[-_/: ]?Q(?P<part>[1-4])$",
    rf"(?i)^Q(?P<part>[1-4])[-_/ ]?{_YEAR}$",
)
_LONGEST = len("2024-W05")
_PARTS_PER_YEAR = 100


def period_numbers(levels: pl.Series) -> Array | None:
    """Return a number for each level that rises with time, if all are weeks or all quarters."""
    if not len(levels) or len(first := str(levels[0]).strip()) > _LONGEST:
        return None
    if not first[:1].isdigit() and first[:1] not in ("Q", "q"):
        return None
    text = levels.cast(pl.String).str.strip_chars()
    for form in _FORMS:
        if text.str.contains(form).all():
            year, part = text.str.extract_groups(form).struct.unnest().select("year", "part")
            return (year.cast(pl.Int64) * _PARTS_PER_YEAR + part.cast(pl.Int64)).to_numpy()
    return None


def not_ordered(time: str) -> FrametreeError:
    return FrametreeError(
        f"time={time!r} holds categories, which have no order. Make it dates, numbers or an Enum. "
        "To make a fold of each value, use folds=."
    )
