"""Copied into each module that `to_python` writes, below `text/one_value.py`."""

import datetime
import math  # noqa: F401
import re
from collections.abc import Mapping
from decimal import Decimal
from math import inf
from typing import Any
from zoneinfo import ZoneInfo

from frametree.text.one_value import (
    ANSWERS,
    BLANKS,
    EPOCH,
    MICROSECOND,
    MISSING_AMONG_VALUES,
    duration_nanoseconds,
    iso_nanoseconds,
    level_key,
    name_key,
    plain_number,
    rewritten,
)

Row = Mapping[str, Any]
# By column: whether its name may differ in spaces and case, and how its text is read.
COLUMNS: dict[str, dict[str, Any]] = {}
_DAY = 86_400 * 10**9


def _refusal(name: str, value: object, kind: str) -> ValueError:
    return ValueError(f"Column {name!r} holds {value!r}, but the tree was fitted on {kind}.")


def _cell(row: Row, name: str, is_text: bool = False) -> Any:
    """None if the value is missing."""
    if name not in row:
        key = name_key(name)
        fits = [other for other in row if name_key(str(other)) == key]
        if len(fits) != 1 or not COLUMNS[name]["is_loose"]:
            raise ValueError(f"The row has no column {name!r}. Give None for a missing value.")
        name = fits[0]
    value = row[name]
    if isinstance(value, str) and not is_text:
        return None if (value := value.strip(BLANKS)).lower() in MISSING_AMONG_VALUES else value
    is_pandas_null = type(value).__name__ == "NAType"
    return None if is_pandas_null or value != value else value


def _exact(row: Row, name: str) -> Any:
    value, column = _cell(row, name), COLUMNS[name]
    if isinstance(value, str) and re.match(column["pattern"], value):
        try:
            return plain_number(rewritten(value, column["rewrites"]))
        except ValueError:
            pass
    elif value is None or (isinstance(value, (int, float, Decimal)) and type(value) is not bool):
        return value
    elif hasattr(value, "is_integer") and not isinstance(value, bool):  # as numpy's numbers have
        return float(value)
    raise _refusal(name, value, "numbers")


def _number(row: Row, name: str) -> Any:
    if type(value := row.get(name)) is float and value == value:  # the usual case, for speed
        return value
    value = _exact(row, name)
    return None if value is None else float(value)


def _text_level(row: Row, name: str) -> Any:
    value, column = _cell(row, name, is_text=True), COLUMNS[name]
    if type(value) in (int, float, Decimal) and column["takes_numbers"]:
        value = str(value)
    if not isinstance(value, str) and value in (0, 1) and column["synonyms"]:
        value = str(bool(value)).lower()
    if not (value is None or isinstance(value, str)):
        raise _refusal(name, value, "text")
    if value is not None and column["folds"]:
        value = level_key(value, *column["folds"])
        value = column["synonyms"].get(value, value)
    return column["gap"] if value is None or value in column["missing"] else value


def _boolean_level(row: Row, name: str) -> Any:
    value = _cell(row, name)
    if isinstance(value, str):
        word = value.lower()
        is_yes, is_no = word in ANSWERS, word in ANSWERS.values()
        value = is_yes if is_yes or is_no else _number_level(row, name)
    if value not in (None, True, False):
        raise _refusal(name, value, "Booleans")
    return value


def _number_level(row: Row, name: str) -> Any:
    """One number has many spellings, and a decimal that a float spells is that float."""
    value = _cell(row, name)
    if not isinstance(value, (str, Decimal)):
        return value
    if isinstance(value, str) and not re.match(COLUMNS[name]["pattern"], value):
        raise _refusal(name, value, "numbers")
    exact = Decimal(
        rewritten(value, COLUMNS[name]["rewrites"]) if isinstance(value, str) else value
    )
    is_float = exact != exact.to_integral_value() and Decimal(repr(float(exact))) == exact
    return float(exact) if is_float else exact


def _past_microsecond(value: Any) -> int:
    """The nanoseconds that Python's own types cannot hold."""
    return int(getattr(value, "nanosecond", getattr(value, "nanoseconds", 0)))


def _parsed(name: str, text: str, kind: str, is_zoned: bool = False) -> int:
    column = COLUMNS[name]
    plain = rewritten(text.lower(), column["rewrites"])
    try:
        if column["needs_clock"] and ":" not in plain:
            raise ValueError(text)
        return (
            duration_nanoseconds(plain) if kind == "durations" else iso_nanoseconds(plain, is_zoned)
        )
    except ValueError:
        raise _refusal(name, text, column["kind"]) from None


def _moment(row: Row, name: str, is_zoned: bool, is_date: bool) -> Any:
    """In nanoseconds since 1970, as are all times."""
    if (value := _cell(row, name)) is None:
        return None
    kind = f"datetimes {'with' if is_zoned else 'without'} a time zone"
    if type(value) is datetime.date and not COLUMNS[name]["needs_clock"]:
        value = datetime.datetime.combine(value, datetime.time())
    if isinstance(value, str):
        nanoseconds = _parsed(name, value, kind, is_zoned)
    elif isinstance(value, datetime.datetime) and (value.tzinfo is not None) == is_zoned:
        since = value.replace(tzinfo=None) - EPOCH - (value.utcoffset() or datetime.timedelta())
        nanoseconds = since // MICROSECOND * 1000 + _past_microsecond(value)
    else:
        raise _refusal(name, value, kind)
    return nanoseconds // _DAY * _DAY if is_date else nanoseconds


def _time(row: Row, name: str) -> Any:
    if (value := _cell(row, name)) is None or isinstance(value, str):
        return value and _parsed(name, value, "times of day")
    if not isinstance(value, datetime.time):
        raise _refusal(name, value, "times of day")
    return (datetime.datetime.combine(EPOCH, value, None) - EPOCH) // MICROSECOND * 1000


def _duration(row: Row, name: str) -> Any:
    if (value := _cell(row, name)) is None or isinstance(value, str):
        return value and _parsed(name, value, "durations")
    if not isinstance(value, datetime.timedelta):
        raise _refusal(name, value, "durations")
    return value // MICROSECOND * 1000 + _past_microsecond(value)


def _part(nanoseconds: Any, part: str, zone: Any) -> Any:
    """The zone is a name, or minutes east of UTC. Monday and January are 1."""
    if nanoseconds is None:
        return None
    moment = EPOCH + nanoseconds // 1000 * MICROSECOND
    if isinstance(zone, str):
        moment = moment.replace(tzinfo=datetime.UTC).astimezone(ZoneInfo(zone))
    else:
        moment += datetime.timedelta(minutes=zone)
    return moment.isoweekday() if part == "weekday" else getattr(moment, part)


def _is_finite(value: Any) -> bool:
    return value is not None and -inf < value < inf


def _arg_max(values: list[float], taken: list[int], floor: float) -> int:
    """The position, from 1, of the greatest value that is not taken. 0 if none passes the floor."""
    left = [floor, *(0 if i in taken else value for i, value in enumerate(values, start=1))]
    return left.index(max(left))
