"""The column that dates the rows, and its consecutive periods."""

import functools
import re
from collections.abc import Callable

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.roles import not_dates
from frametree.features.feature import NANOSECONDS, tick_nanoseconds
from frametree.features.keys import MISSING, key_floats
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.search.units.base import (
    OUTSIZED,
    Column,
    Total,
    Unit,
    columns_of,
    counted,
    stepped_keys,
)

_DATE_NAME = re.compile(r"(?i:(?<!to)(?<!to )(\b|_)(date|datum|fecha)(\b|_))|[a-z]Date$")
_TIME_NAME = re.compile(r"(?i)date|datum|fecha|time|stamp|day|month|period|yymm|(\b|_)(ts|dt|at)$")
# Dates held as whole numbers: their name, the least, the greatest, and how many make one day.
_DATE_NUMBERS = (
    (_DATE_NAME, 30_000, 55_000, 1),  # a spreadsheet's days from 1982, which look like salaries
    (_TIME_NAME, 1950_01, 2099_12, 1),
    (_TIME_NAME, 1950_01_01, 9999_12_31, 1),
    (_TIME_NAME, 6e8, 2.5e9, 86_400),  # Unix time, from 1989
    (_TIME_NAME, 6e11, 2.5e12, 86_400_000),
)
_FEWEST_DAYS = 5


def find_periods(encoding: Encoding, options: Options, total: Total) -> list[Unit]:
    """Consecutive whole days, with about as many rows in each period."""
    is_automatic, found = options.time == "auto", []
    for candidate in columns_of(encoding).values():
        column = candidate.feature
        if is_automatic and (encoding.roles.groups or 2 * column.missing >= encoding.rows):
            continue
        if not (is_automatic or column.name == str(options.time)):
            continue
        if not (keys := _day_keys(encoding, candidate, is_automatic, total)):
            if is_automatic:
                continue
            raise not_dates(column.name, encoding.roles.dtype_of(column))
        for key in keys:
            days, rows = counted(total, key)
            if len(days) >= _FEWEST_DAYS:
                break
        if len(days) < 2 and not is_automatic:
            raise FrametreeError(
                f"time={column.name!r} needs two dates or more to make periods of."
            )
        if len(days) >= _FEWEST_DAYS or not is_automatic:
            # A date such as 9999-12-31 stands for a state, which every period has.
            rows = np.where(rows > max(OUTSIZED * np.median(rows), rows.sum() / 100), 0, rows)
            places = (rows.cumsum() - rows / 2) / rows.sum()
            folds = np.where(rows > 0, encoding.n_folds * places, -1).astype(int)
            found.append((Unit("periods", column.name, key, days, folds), places))
    if len(found) > 1:
        found.sort(key=lambda one: -_explained_by(one[0], one[1], encoding, total))
    return [unit for unit, _ in found[:1]]


def _day_keys(
    encoding: Encoding, candidate: Column, is_automatic: bool, total: Total
) -> list[Callable[[Block], Array]]:
    """Each row's day, and then finer steps for a column that was named. Empty if it is no date."""
    column = candidate.feature
    if column.kind in ("datetime", "instant"):
        tick = tick_nanoseconds(encoding.roles.dtype_of(column))
        spans = (NANOSECONDS["day"],) if is_automatic else (NANOSECONDS["day"], 6 * 10**10, 1)
        return [functools.partial(stepped_keys, candidate, max(span // tick, 1)) for span in spans]
    if not column.whole_span or column.kind != "number":
        return []
    for name, low, high, step in _DATE_NUMBERS:
        if low <= column.whole_span[1] <= high and (name.search(column.name) or not is_automatic):
            is_float = encoding.roles.dtype_of(column).is_float()
            key = functools.partial(_whole_keys_of, candidate, step, is_float)
            days, rows = counted(total, key)
            return [key] if days[0] >= low // step and 2 * rows.sum() > encoding.rows else []
    return []


def _whole_keys_of(column: Column, step: int, is_float: bool, block: Block) -> Array:
    """0 and -1 stand for no date."""
    keys = column.keys(block)
    whole = np.nan_to_num(key_floats(keys)).astype(np.int64) if is_float else keys
    return np.where((keys == MISSING) | (whole == 0) | (whole == -1), MISSING, whole // step)


def _explained_by(unit: Unit, places: Array, encoding: Encoding, total: Total) -> float:
    """The target's variance that lies between 50 short periods."""
    bins, shape = np.append((50 * places).astype(int), 50), (52, max(encoding.n_classes, 1))
    sums = total(functools.partial(_sums_by, unit, bins, shape, encoding.target_centre), np.add)
    rows, amounts = sums[0][sums[0] > 0], sums[1:].T[sums[0] > 0]
    return float(rows @ np.square(amounts / rows[:, None] - amounts.sum(0) / rows.sum()).sum(1))


def _sums_by(unit: Unit, bins: Array, shape: tuple[int, int], centre: float, block: Block) -> Array:
    """By bin: its rows, and their targets' sum or each class's count."""
    assert unit.listed is not None
    place, (size, classes) = bins[np.searchsorted(unit.listed, unit.key(block))], shape
    if classes == 1:
        return np.array([np.bincount(place, a, size) for a in (None, block.target - centre)])
    counts = np.bincount(block.target.astype(int) * size + place, None, size * classes)
    return np.vstack([np.bincount(place, None, size), counts.reshape(classes, size)])
