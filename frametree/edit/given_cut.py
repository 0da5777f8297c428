"""A cut or a list of levels, as the user gave it, in the columns of the node table."""

import datetime
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from frametree.features.feature import KIND_WORDS, NANOSECONDS, Feature
from frametree.features.reading import read
from frametree.model.cuts import WIDE, float_at_most
from frametree.runtime.errors import FrametreeError, unknown

_TIMES = (str, datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def given_test(column: Feature, dtype: pl.DataType, at: Any) -> dict[str, Any]:
    test: dict[str, Any] = {"feature": column.name, "match_left": True}
    if column.has_levels:
        return test | {"levels": _levels(column, at)}
    if column.is_temporal:
        ticks = _nanoseconds(column, at)
        return test | {"threshold": ticks / NANOSECONDS[column.unit], "exact_threshold": str(ticks)}
    is_number = isinstance(at, Real | Decimal) and not isinstance(at, bool)
    if not is_number or not np.isfinite(float(at)):
        raise FrametreeError(f"at must be one finite number for {column.name!r}, not {at!r}.")
    if dtype.is_decimal() or (dtype.is_integer() and abs(at) >= WIDE // 2):
        cut = Decimal(str(at))
        return test | {"threshold": float_at_most(cut), "exact_threshold": f"{cut:f}"}
    return test | {"threshold": float(at) + 0.0}


def _nanoseconds(column: Feature, at: Any) -> int:
    found = _read_one(column, at) if isinstance(at, _TIMES) else None
    if found is None:
        raise FrametreeError(
            f"{column.name!r} holds {KIND_WORDS[column.kind]}, so at must be one, not {at!r}."
        )
    return int(found)


def _levels(column: Feature, at: Any) -> list[str]:
    by_text = {text: level for level in column.levels for text in column.matching([level])}
    chosen = set()
    for value in at if isinstance(at, Iterable) and not isinstance(at, str) else [at]:
        # A weekday or a month is given by its name, which is no date to be read.
        text = value if column.part else _read_one(column, value)
        if not isinstance(text, str) or text not in by_text:
            raise unknown(f"level of {column.name!r} called", value, column.levels)
        chosen.add(by_text[text])
    return [level for level in column.levels if level in chosen]


def _read_one(column: Feature, value: Any) -> Any:
    """None unless the column could hold it."""
    try:
        values = np.array([value]) if isinstance(value, np.generic) else [value]
        return read(column, pl.Series(values))[0]
    except (ValueError, TypeError, pl.exceptions.PolarsError):
        return None
