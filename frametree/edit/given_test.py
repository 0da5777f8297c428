"""Turn the `at=` of a split by hand, which is a cut or some levels, into a test."""

import datetime
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.edit.refusals import RefusedEdit
from frametree.features.feature import KIND_WORDS, NANOSECONDS, Feature
from frametree.features.reading import read
from frametree.model.cuts import WIDE, float_at_most
from frametree.options.checks import check_choice
from frametree.runtime.errors import FrametreeError, unknown

_TIME_TYPES = (str, datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Cut(NamedTuple):
    """What the user says of a split."""

    at: Any
    side: str = "left"  # to which the levels in `at` go
    missing: str | None = None  # the side of missing values, unless the rows are to decide

    def check(self) -> None:
        check_choice("side", self.side, ("left", "right"))
        check_choice("missing", self.missing, (None, "left", "right"))
        if self.at is None and (self.side == "right" or self.missing):
            raise FrametreeError("side= and missing= go with at=.")


def is_several(value: object) -> bool:
    """Tell whether an argument is a collection of values, and not one value."""
    return isinstance(value, Iterable) and not isinstance(value, str)


def given_test(column: Feature, dtype: pl.DataType, cut: Cut) -> dict[str, Any]:
    """Return the node table's fields for a test of some levels, or of all values up to one."""
    at = cut.at
    test: dict[str, Any] = {"feature": column.name, "match_left": cut.side == "left"}
    if column.kind != "category" and cut.side == "right":
        raise FrametreeError(f"side= is for unordered levels. The lower {column.name!r} goes left.")
    if column.has_levels:
        return test | {"levels": _levels(column, at)}
    if column.is_temporal:
        nanoseconds = _nanoseconds(column, at)
        threshold = nanoseconds / NANOSECONDS[column.unit]
        return test | {"threshold": threshold, "exact_threshold": str(nanoseconds)}
    is_number = isinstance(at, Real | Decimal) and not isinstance(at, bool)
    if not is_number or not np.isfinite(float(at)):
        raise RefusedEdit(
            f"at must be one finite number for {column.name!r}, not {at!r}.",
            f"Type a number for {column.name}, such as 1250.5.",
        )
    if dtype.is_decimal() or (dtype.is_integer() and abs(at) >= WIDE // 2):
        exact = Decimal(str(at))
        return test | {"threshold": float_at_most(exact), "exact_threshold": f"{exact:f}"}
    return test | {"threshold": float(at) + 0.0}  # which makes -0.0 into 0.0


def _nanoseconds(column: Feature, at: Any) -> int:
    nanoseconds = _read_value(column, at) if isinstance(at, _TIME_TYPES) else None
    if nanoseconds is None:
        hint = " Give its offset too, as in 2024-01-31 09:30:00+01:00." if column.zone else ""
        raise RefusedEdit(
            f"{column.name!r} holds {KIND_WORDS[column.kind]}, so at must be one, not {at!r}."
            + hint,
            f"Type a value of {column.name} in the form of those under the chart.",
        )
    return int(nanoseconds)


def _levels(column: Feature, at: Any) -> list[str]:
    """Return the levels that one value or several name, in the column's order."""
    level_by_key = {key: level for level in column.levels for key in column.matching([level])}
    chosen = set()
    for value in at if is_several(at) else [at]:
        # A weekday or a month is given by its name, which is no date to be read.
        key = value if column.part else _read_value(column, value)
        if not isinstance(key, str) or key not in level_by_key:
            raise unknown(f"level of {column.name!r} called", value, column.levels)
        chosen.add(level_by_key[key])
    return [level for level in column.levels if level in chosen]


def _read_value(column: Feature, value: Any) -> Any:
    """Read one value as the column is read, or return None if the column could not hold it."""
    try:
        values = np.array([value]) if isinstance(value, np.generic) else [value]
        return read(column, pl.Series(values))[0]
    except (ValueError, TypeError, pl.exceptions.PolarsError):
        return None
