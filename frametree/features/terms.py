"""A term of a scorecard: a number held within a range, or a flag for some levels or a gap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.features.feature import NANOSECONDS, Feature
from frametree.features.keys import MISSING, level_keys
from frametree.features.reading import as_regressor, read
from frametree.features.wording import calendar_text, time_text
from frametree.runtime.compiled import Array
from frametree.runtime.wording import either

Flag = tuple[str, ...] | None  # the levels that raise it; none of them for a gap; None for a number


class Term(NamedTuple):
    column: Feature
    low: float = 0.0
    high: float = 1.0
    fill: float = 0.0  # for a missing number, its median; for a flag, its share of the rows
    flag: Flag = None


def term_values(column: Feature, flags: Sequence[Flag], values: pl.Series) -> list[Array]:
    """For several terms of one column. A number is not yet filled or held."""
    found = read(column, values)
    if not column.has_levels:
        numbers = as_regressor(column, found).to_numpy()
        return [numbers if flag is None else np.isnan(numbers) for flag in flags]
    listed = [column.matching(flag or ()) for flag in flags]
    known = list(dict.fromkeys(key for keys in listed for key in keys))
    places = level_keys(found, pl.Enum(known))
    return [np.isin(places, [*map(known.index, keys)] or MISSING) for keys in listed]


def flag_text(column: Feature, levels: tuple[str, ...]) -> str:
    if not levels:
        return "missing"
    if column.part:
        return calendar_text(column, levels)
    return f"{levels[0]} or higher" if len(levels) > 2 else either(levels)


def knot_text(column: Feature, value: float) -> str:
    if column.is_temporal:
        seconds = round(value * NANOSECONDS[column.unit] / NANOSECONDS["s"])
        return time_text(column, seconds * NANOSECONDS["s"]).removesuffix(" 00:00:00")
    return f"{value + 0.0:,.12g}" if abs(value) >= 10_000 else f"{value + 0.0:.12g}"


def unit_text(column: Feature) -> str:
    return ("day" if column.unit == "day" else "second") if column.is_temporal else "unit"
