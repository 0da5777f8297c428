"""Choose between the readings of an ambiguous date or time, by what a column's values show."""

import math
import re
from collections.abc import Collection

import polars as pl

from frametree.text.spelling import MONTH_AND_NUMBER, MONTHS

_ODDS = 20  # by which the values must favour a reading
_FEWEST_FIRSTS = 4  # so many days of January are all under 13 by chance once in 50
_WIDEST_MONTHS = 300  # "years" that span more and reach 30 are just the range of a month's days
_MINUTES_OVER_HOURS = 4  # in races the minutes run far higher than the hours; on a clock, not
_DAYS_IN_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_PACE_NAME = re.compile(r"(?i)(\b|_)(pace|lap[ _]?time|lap$|mm:ss|min/(km|mi))(\b|_)")


def name_months(values: Collection[str]) -> bool:
    """Tell whether any of these dates has its month in letters."""
    text = " ".join(values).lower()
    return any(month in text for month in MONTHS)


def have_worded_clocks(values: Collection[str]) -> bool:
    """Tell whether any of these values has a clock beside am, pm or the name of a month."""
    clocks = [value.lower() for value in values if ":" in value]
    return name_months(clocks) or any(clock.endswith(("am", "pm")) for clock in clocks)


def months_with_numbers(values: Collection[str]) -> list[tuple[int, int]]:
    """Return the month, from 0, and the number of each value such as Jun-12."""
    matches = (re.match(MONTH_AND_NUMBER, value.lower()) for value in values)
    return [(MONTHS.index(match[1]), int(match[2])) for match in matches if match]


def are_years(pairs: list[tuple[int, int]]) -> bool:
    """Tell whether the numbers beside these months are years, and not days.

    Under the right reading, distinct values lie close together: a run of months, or of days.
    """
    if any(not 1 <= number <= _DAYS_IN_MONTH[month] for month, number in pairs):
        return True
    if len(pairs) == 1:  # a constant, whose reading changes no split
        return True
    months = [12 * number + month for month, number in pairs]
    days = [31 * month + number for month, number in pairs]
    span_as_months = max(months) - min(months) + 1
    span_as_days = max(days) - min(days) + 1
    if max(number for _, number in pairs) >= 30 and span_as_months > _WIDEST_MONTHS:
        return False
    # This is the log likelihood ratio, if the values are uniform over their span.
    return len(pairs) * math.log(span_as_days / span_as_months) > math.log(_ODDS)


def are_firsts_of_months(dates: pl.Series) -> bool:
    """Tell whether these are firsts of months, year after year.

    That is likelier than the other order, which gives a few days of each January.
    """
    is_enough = dates.dt.month().n_unique() >= _FEWEST_FIRSTS and dates.dt.year().n_unique() > 1
    return is_enough and bool((dates.dt.day() == 1).all())


def are_minutes(name: str, values: Collection[str]) -> bool:
    """Tell whether values that also read as times of day are minutes and seconds.

    A column's name may say so. So do values such as 1:02:33 beside 23:10, whose hours are few.
    """
    short = [int(value.partition(":")[0]) for value in values if re.fullmatch(r"\d+:[\d.]+", value)]
    hours = [
        int(value.partition(":")[0]) for value in values if re.fullmatch(r"\d+:\d+:[\d.]+", value)
    ]
    if short and hours:
        are_hours_few = min(hours) > 0 and _MINUTES_OVER_HOURS * max(hours) < max(short)
        return are_hours_few and len(short) > len(hours)
    return bool(short and _PACE_NAME.search(name))
