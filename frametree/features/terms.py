"""The terms of a scorecard: a number clipped to a range, or an indicator."""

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

# The levels for which an indicator is 1, or a number's special code. The indicator of a missing
# value has (), and a term that is a number has None.
Indicator = tuple[str, ...] | None


class Term(NamedTuple):
    """One basis function of a column: the number clipped to [low, high], or an indicator."""

    column: Feature
    low: float = 0.0
    high: float = 1.0
    fill: float = 0.0  # for a missing number, its median; for an indicator, its share of the rows
    indicator: Indicator = None


def term_values(
    column: Feature, indicators: Sequence[Indicator], codes: Sequence[float], values: pl.Series
) -> list[Array]:
    """Return the values of several terms of one column. Numbers are not yet filled or clipped.

    A number that is one of the column's special `codes` is missing, for all but its indicator.
    """
    converted = read(column, values)
    if not column.has_levels:
        numbers = as_regressor(column, converted).to_numpy()
        amounts = np.where(np.isin(numbers, codes), np.nan, numbers) if codes else numbers

        def values_of(indicator: Indicator) -> Array:
            if indicator is None:
                return amounts
            return np.asarray(numbers == float(indicator[0]) if indicator else np.isnan(numbers))

        return [values_of(indicator) for indicator in indicators]
    keys_by_term = [column.matching(levels or ()) for levels in indicators]
    known = list(dict.fromkeys(key for keys in keys_by_term for key in keys))
    indices = level_keys(converted, pl.Enum(known))
    return [
        np.isin(indices, [known.index(key) for key in keys] if keys else MISSING)
        for keys in keys_by_term
    ]


def indicator_text(column: Feature, levels: tuple[str, ...]) -> str:
    """Describe an indicator's levels, in words that follow "is"."""
    if not levels:
        return "missing"
    if column.part:
        return calendar_text(column, levels)
    if column.kind != "ordered" or len(levels) <= 2:
        return either(levels)
    is_top = levels[-1:] == column.levels[-1:]
    return f"{levels[0]} or higher" if is_top else f"{levels[0]} to {levels[-1]}"


def knot_text(column: Feature, value: float) -> str:
    """Return a knot as text. That of a temporal column is rounded to the second."""
    if column.is_temporal:
        seconds = round(value * NANOSECONDS[column.unit] / NANOSECONDS["s"])
        return time_text(column, seconds * NANOSECONDS["s"]).removesuffix(" 00:00:00")
    return f"{value + 0.0:,.12g}" if abs(value) >= 10_000 else f"{value + 0.0:.12g}"


def unit_text(column: Feature) -> str:
    """Return the word for the step of the column that a slope is given for."""
    if not column.is_temporal:
        return "unit"
    return "day" if column.unit == "day" else "second"


def code_text(code: float) -> str:
    """Return a special code, which is a whole number, as its indicator lists it."""
    return f"{code:.0f}"


def is_of_number(indicator: Indicator) -> bool:
    """Tell whether a number may have this term: a hinge, or an indicator of a gap or of a code."""
    return not indicator or (len(indicator) == 1 and indicator[0].removeprefix("-").isdecimal())
