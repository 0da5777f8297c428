"""A feature's values as text."""

from collections.abc import Sequence

import numpy as np

from frametree.features.feature import NANOSECONDS, Feature
from frametree.runtime.wording import either


def label_text(column: Feature, label: str) -> str:
    """Return a level as a rule shows it: quoted if it is text, and otherwise bare."""
    return "'" + label.replace("'", "''") + "'" if column.label_type == "text" else label


def calendar_text(column: Feature, levels: Sequence[str]) -> str:
    """Return weekdays or months as people say them, such as "Sat or Sun" and "Mon to Fri"."""
    first = column.levels.index(levels[0])
    if len(levels) > 2 and tuple(levels) == column.levels[first : first + len(levels)]:
        return f"{levels[0]} to {levels[-1]}"
    return either(levels)


def time_text(column: Feature, nanoseconds: int) -> str:
    """Return nanoseconds as a duration, time of day, date or datetime, by the column's kind."""
    if column.kind == "duration":
        days, rest = divmod(abs(nanoseconds), NANOSECONDS["day"])
        sign = "-" if nanoseconds < 0 else ""
        noun = "day" if days == 1 else "days"
        whole_days = f"{days} {noun} " if days else ""
        return sign + whole_days + clock_text(rest)
    days, rest = divmod(nanoseconds, NANOSECONDS["day"])
    if column.kind == "time":
        return clock_text(rest)
    date = str(np.datetime64(days, "D"))
    if column.dates:
        return date
    return f"{date} {clock_text(rest)}" + ("+00:00" if column.kind == "instant" else "")


def clock_text(nanoseconds: int) -> str:
    """Return nanoseconds as HH:MM:SS, with a fraction if there is one."""
    seconds, fraction = divmod(nanoseconds, NANOSECONDS["s"])
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:09}".rstrip("0") if fraction else clock
