"""The parts of a date or a datetime that recur, taken in the zone of the training column."""

import re

import polars as pl

LEVELS = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}
PARTS = ("hour", "weekday", "month", "day")


def fixed_offset(zone: str) -> int | None:
    """Return a zone's minutes east of UTC, or None for a named zone, whose offset may change.

    >>> [fixed_offset(zone) for zone in ("UTC", "-03:30", "Etc/GMT+5", "Europe/Paris")]
    [0, -210, -300, None]
    """
    if re.fullmatch(r"(Etc/)?(UTC|UCT|GMT([+-]?0)?|Greenwich|Universal|Zulu)|", zone):
        return 0
    if match := re.fullmatch(r"([+-])(\d\d):?(\d\d)", zone):
        minutes = 60 * int(match[2]) + int(match[3])
        return -minutes if match[1] == "-" else minutes
    match = re.fullmatch(r"Etc/GMT([+-]\d+)", zone)
    return -60 * int(match[1]) if match else None


def zone_name(zone: str) -> str:
    """Return one name for each fixed offset, since frame libraries spell them differently.

    >>> [zone_name(zone) for zone in ("", "Etc/UTC", "Etc/GMT+5", "+0530", "Europe/Paris")]
    ['', 'UTC', '-05:00', '+05:30', 'Europe/Paris']
    """
    if not zone or (offset := fixed_offset(zone)) is None:
        return zone
    if offset == 0:
        return "UTC"
    sign = "-" if offset < 0 else "+"
    hours, minutes = divmod(abs(offset), 60)
    return f"{sign}{hours:02}:{minutes:02}"


def part_of(nanoseconds: pl.Expr, part: str, zone: str) -> pl.Expr:
    """Return a calendar part: the name of a weekday or month, or else a number as Float64."""
    offset = fixed_offset(zone)
    milliseconds = (nanoseconds // 10**6).cast(pl.Int64) + 60_000 * (offset or 0)
    moment = milliseconds.cast(pl.Datetime("ms", "UTC"))
    local = moment.dt.convert_time_zone(zone) if offset is None else moment
    number: pl.Expr = getattr(local.dt, part)()
    if part in LEVELS:
        return number.replace_strict(dict(enumerate(LEVELS[part], 1)), return_dtype=pl.String)
    return number.cast(pl.Float64)
