"""Copied into each module that `to_python` writes, so it imports only the standard library."""

import datetime
import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from math import inf, isnan
from typing import Any
from zoneinfo import ZoneInfo

Row = Mapping[str, Any]
MISSING_WORDS: frozenset[str] = frozenset()
_EPOCH, _MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)
_DAY = 86_400 * 10**9


def _refusal(name: str, value: object, kind: str) -> ValueError:
    return ValueError(f"Column {name!r} holds {value!r}, but the tree was fitted on {kind}.")


def _cell(row: Row, name: str, is_text: bool = False) -> Any:
    """None if the value is missing."""
    if name not in row:
        raise ValueError(f"The row has no column {name!r}. Give None for a missing value.")
    value = row[name]
    if isinstance(value, str) and not is_text:
        return None if (value := value.strip()).lower() in MISSING_WORDS else value
    is_pandas_null = type(value).__name__ == "NAType"
    return None if is_pandas_null or value != value else value


def _exact(row: Row, name: str) -> Any:
    value = _cell(row, name)
    if isinstance(value, bool):
        raise _refusal(name, value, "numbers")
    if value is None or isinstance(value, (int, float, Decimal)):
        return value
    try:
        return None if isnan(number := float(value)) else number
    except (TypeError, ValueError):
        raise _refusal(name, value, "numbers") from None


def _number(row: Row, name: str) -> Any:
    if type(value := row.get(name)) is float and value == value:  # the usual case, for speed
        return value
    value = _exact(row, name)
    return None if value is None else float(value)


def _text_level(row: Row, name: str) -> Any:
    value = _cell(row, name, is_text=True)
    if value is None or isinstance(value, str):
        return value
    raise _refusal(name, value, "text")


def _boolean_level(row: Row, name: str) -> Any:
    value = _cell(row, name)
    spellings = {"true": True, "1": True, "false": False, "0": False}
    found = spellings.get(value.lower(), value) if isinstance(value, str) else value
    if found not in (None, True, False):
        raise _refusal(name, value, "Booleans")
    return found


def _number_level(row: Row, name: str) -> Any:
    """One number has many spellings, and a decimal that a float spells is that float."""
    value = _cell(row, name)
    if not isinstance(value, (str, Decimal)):
        return value
    try:
        exact = Decimal(value)
    except InvalidOperation:
        raise _refusal(name, value, "numbers") from None
    is_float = exact != exact.to_integral_value() and Decimal(repr(float(exact))) == exact
    return float(exact) if is_float else exact


def _past_microsecond(value: Any) -> int:
    """The nanoseconds that Python's own types cannot hold."""
    if not isinstance(value, str):
        return int(getattr(value, "nanosecond", getattr(value, "nanoseconds", 0)))
    digits = re.search(r"\.\d{6}(\d{1,3})", value)
    return int(digits[1].ljust(3, "0")) if digits else 0


def _parsed(name: str, value: Any, kind: Any) -> Any:
    try:
        return kind.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise _refusal(name, value, "ISO dates or times") from None


def _moment(row: Row, name: str, is_zoned: bool, is_date: bool) -> Any:
    """In nanoseconds since 1970, as are all times."""
    if (value := _cell(row, name)) is None:
        return None
    moment = _parsed(name, value, datetime.datetime)
    if type(moment) is datetime.date:
        moment = datetime.datetime.combine(moment, datetime.time())
    if not isinstance(moment, datetime.datetime) or (moment.tzinfo is not None) != is_zoned:
        raise _refusal(name, value, f"datetimes {'with' if is_zoned else 'without'} a time zone")
    since = moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or datetime.timedelta())
    nanoseconds = since // _MICROSECOND * 1000 + _past_microsecond(value)
    return nanoseconds // _DAY * _DAY if is_date else nanoseconds


def _time(row: Row, name: str) -> Any:
    if (value := _cell(row, name)) is None:
        return None
    if not isinstance(clock := _parsed(name, value, datetime.time), datetime.time):
        raise _refusal(name, value, "times of day")
    since = datetime.datetime.combine(_EPOCH, clock, None) - _EPOCH
    return since // _MICROSECOND * 1000 + _past_microsecond(value)


def _duration(row: Row, name: str) -> Any:
    if (value := _cell(row, name)) is None:
        return None
    if not isinstance(value, datetime.timedelta):
        raise _refusal(name, value, "durations")
    return value // _MICROSECOND * 1000 + _past_microsecond(value)


def _part(nanoseconds: Any, part: str, zone: Any) -> Any:
    """The zone is a name, or minutes east of UTC. Monday and January are 1."""
    if nanoseconds is None:
        return None
    moment = _EPOCH + nanoseconds // 1000 * _MICROSECOND
    if isinstance(zone, str):
        moment = moment.replace(tzinfo=datetime.UTC).astimezone(ZoneInfo(zone))
    else:
        moment += datetime.timedelta(minutes=zone)
    return moment.isoweekday() if part == "weekday" else getattr(moment, part)


def _is_finite(value: Any) -> bool:
    return value is not None and -inf < value < inf
