"""Read one value of text. `to_python` copies this, so it imports only the standard library."""

import datetime
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

BLANKS = " \t\r\n\xa0\u2009\u202f\u200b\ufeff"
# Among levels, as pandas and R write a gap.
MISSING_WORDS = (
    *("NA", "N/A", "n/a", "NaN", "nan", "-NaN", "-nan", "NULL", "null", "None", "<NA>", "NaT"),
    *("#N/A", "#NA", "\\N"),
)
# Among numbers and times, in lower case.
MISSING_AMONG_VALUES = (
    *sorted({word.lower() for word in MISSING_WORDS}),
    *("", "n.a.", "-", "--", "–", "—", "?", ".", "..", "...", "*", "**", "***", "****", "*****"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),  # Excel
    *("0000-00-00", "0000-00-00 00:00:00"),  # MySQL
)
# The words for yes and for no that loaders make Booleans of.
ANSWERS = {"true": "false", "yes": "no", "y": "n", "t": "f"}
ISO = (
    r"^([0-9]{4}-[0-9]{2}-[0-9]{2})"
    r"(?:[tT ]([0-9]{2}:[0-9]{2})(?::([0-5][0-9])(?:\.([0-9]{1,9}))?)?"
    r"(?: ?([zZ]|utc|UTC|([+-])([0-9]{2})(?::?([0-9]{2}))?))?)?$"
)
DURATION = (
    r"^(?:(-?[0-9]+) days?,? ?)?"
    r"(?:([+-]?)([0-9]+):([0-9]{2,3}):([0-9]{2})(?:\.([0-9]{1,9}))?)?$"
)
TRAILING_ZEROS = r"^(-?[0-9]+)\.0*$|^(-?[0-9]+\.[0-9]*[1-9])0+$"
FULL_STOP = r"([a-z]{2})\.$"
EPOCH, MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)


def level_key(text: str, ignores_case: bool, ignores_zeros: bool) -> str:
    """What all the spellings of one level have in common."""
    key = unicodedata.normalize("NFKC", text).strip(BLANKS)
    key = key.upper().lower() if ignores_case else key
    key = re.sub(FULL_STOP, r"\1", key) if ignores_case and key.endswith(".") else key
    return re.sub(TRAILING_ZEROS, r"\1\2", key) if ignores_zeros and "." in key else key


def name_key(name: str) -> str:
    """Return what all the names of one column have in common, whichever loader named it."""
    if unnamed := re.fullmatch(r"Unnamed: ([0-9]+)", name):  # pandas counts from 0
        return f"column_{int(unnamed[1]) + 1}" if int(unnamed[1]) else ""
    if repeated := re.fullmatch(r"(.+)_duplicated_([0-9]+)", name):  # polars
        name = f"{repeated[1]}.{int(repeated[2]) + 1}"
    return level_key(name, True, False)


def rewritten(text: str, rewrites: Iterable[tuple[str, Any]]) -> str:
    for pattern, new in rewrites:
        if isinstance(new, dict):
            for found in re.findall(pattern, text):
                text = text.replace(found, new[found], 1)
        else:
            text = re.sub(pattern, new, text)
    return text


def plain_number(text: str) -> int | float:
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 39 else float(text)


def iso_nanoseconds(text: str, is_zoned: bool) -> int:
    """Since 1970."""
    if not (found := re.match(ISO, text)) or bool(found[5]) != is_zoned:
        raise ValueError(text)
    day, clock, second, fraction, _, sign, hours, minutes = found.groups("")
    moment = datetime.datetime.fromisoformat(f"{day} {clock or '00:00'}:{second or '00'}")
    ahead = int(sign + "1") * (60 * int(hours or 0) + int(minutes or 0))
    since = moment - EPOCH - datetime.timedelta(minutes=ahead)
    return since // MICROSECOND * 1000 + int(fraction.ljust(9, "0"))


def duration_nanoseconds(text: str) -> int:
    if not (found := re.match(DURATION, text)):
        raise ValueError(text)
    days, sign, *clock, fraction = found.groups("")
    seconds = sum(int(part or 0) * size for part, size in zip(clock, (3600, 60, 1), strict=True))
    within = int(sign + "1") * (seconds * 10**9 + int(fraction.ljust(9, "0")))
    return int(days or 0) * 86_400 * 10**9 + within
