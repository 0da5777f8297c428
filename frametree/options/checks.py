"""Checks of one option's value.

Each takes the option's name, for its message, and raises `FrametreeError` if the value is bad.
"""

import math
import re
from collections.abc import Hashable, Mapping
from numbers import Integral, Real
from typing import Any

import polars as pl

from frametree.runtime.errors import FrametreeError, listing

_BYTES_PER_UNIT = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_BYTES_PER_UNIT |= {"KI": 2**10, "MI": 2**20, "GI": 2**30, "TI": 2**40}


def check_count(name: str, value: object, smallest: int) -> None:
    """Require a whole number, `smallest` or more."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < smallest:
        raise FrametreeError(f"{name} must be a whole number, {smallest} or more, not {value!r}.")


def check_amount(name: str, value: object) -> None:
    """Require a finite number, 0 or more."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise FrametreeError(f"{name} must be a finite number, 0 or more, not {value!r}.")


def check_choice(name: str, value: object, choices: tuple[str | None, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise FrametreeError(f"{name} must be one of {listing(choices)}, not {value!r}.")


def parse_bytes(size: int | str) -> int:
    """Return the number of bytes in a size, which may have a decimal or a binary unit.

    >>> parse_bytes("512MB"), parse_bytes("1 GiB"), parse_bytes(4096)
    (512000000, 1073741824, 4096)
    """
    match = re.fullmatch(r"(\d+\.?\d*(?:E\+?\d+)?) *([KMGT]I?|)B?", str(size).strip().upper())
    if not match or float(match[1]) <= 0:
        raise FrametreeError(f'memory_limit must be bytes or a size like "512MB", not {size!r}.')
    number, unit = match.groups()
    return math.ceil(float(number) * _BYTES_PER_UNIT[unit])


def check_size(name: str, value: Any) -> None:
    """Require a size in memory that `parse_bytes` can read."""
    parse_bytes(value)


def check_name(name: str, value: object) -> None:
    """Require one column's name, which in pandas may be any hashable value."""
    if isinstance(value, pl.Expr):
        raise FrametreeError(
            f"{name} must be one column's name, not an expression. Add the column to the table "
            "with with_columns, and give its name."
        )
    if value is None or not isinstance(value, Hashable):
        raise FrametreeError(f"{name} must be one column's name, not a {type(value).__name__}.")


def check_name_or_none(name: str, value: object) -> None:
    if value is not None:
        check_name(name, value)


def check_switch(name: str, value: object) -> None:
    """Require True or False."""
    if not isinstance(value, bool):
        raise FrametreeError(f"{name} must be True or False, not {value!r}.")


def check_half_or_less(name: str, value: Any) -> None:
    """Require a number from 0 to 0.5."""
    check_amount(name, value)
    if value > 0.5:
        raise FrametreeError(f"{name} must be at most 0.5, not {value!r}.")


def check_leaf_size(name: str, value: object) -> None:
    """Require a number of rows, or a share of them strictly between 0 and 1."""
    if not (isinstance(value, float) and 0 < value < 1):
        check_count(f"{name}, unless it is a share between 0 and 1,", value, 1)


def check_auto_switch(name: str, value: object) -> None:
    """Require True, False or "auto"."""
    if not isinstance(value, bool) and value != "auto":
        raise FrametreeError(f'{name} must be True, False or "auto", not {value!r}.')


def check_folds(name: str, value: object) -> None:
    """Require a column's name, or a count of at least two folds."""
    if not isinstance(value, str):
        check_count(name, value, 2)


def check_shrinkage(name: str, value: object) -> None:
    """Require a strength of 0 or more, "auto" or "cv"."""
    if isinstance(value, str):
        check_choice(f"{name}, unless it is a number,", value, ("auto", "cv"))
    else:
        check_amount(name, value)


def check_class_weight(name: str, value: object) -> None:
    """Require "balanced", or a mapping from classes to weights."""
    if str(value) != "balanced":
        for label, weight in _items(name, value, '"balanced" or {class: weight}'):
            check_amount(f"{name}[{label!r}]", weight)


def check_costs(name: str, value: object) -> None:
    """Require a mapping from pairs of a true and a predicted class to costs."""
    form = "{(true, predicted): cost}"
    for pair, cost in _items(name, value, form):
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise FrametreeError(f"{name} must be {form}, not {{{pair!r}: {cost!r}}}.")
        check_amount(f"{name}[{pair!r}]", cost)


def check_monotone(name: str, value: object) -> None:
    """Require a mapping from columns to 1 or -1."""
    form = "{column: 1 or -1}"
    for column, sign in _items(name, value, form):
        if sign not in (1, -1):
            raise FrametreeError(f"{name} must be {form}, not {{{column!r}: {sign!r}}}.")


def _items(name: str, value: object, form: str) -> list[tuple[Any, Any]]:
    """Return a mapping's items, or refuse any other value and show the `form` that is wanted."""
    if not isinstance(value, Mapping):
        raise FrametreeError(f"{name} must be {form}, not {value!r}.")
    return list(value.items())
