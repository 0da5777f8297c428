"""Where a number's curve may bend, and which of its values are codes and not amounts."""

import math
import re

import numpy as np

from frametree.features.feature import Feature
from frametree.runtime.compiled import Array

LARGE = 20_000  # rows, past which a table can afford more knots, terms and leaves
_WIDEST = 1e100  # a column that spans more, or less than the inverse, would overflow
_MOST_CODES = 9  # at either end
_SENTINEL = re.compile(r"9+[5-9]|7{2,}|8{2,}")  # the digits that people choose for a code
_FEWEST_ORDINARY = 5  # distinct values. A column of fewer has a knot at each anyway
_NEAR_GAPS = 5  # between the last ordinary values, which a code's gap must be far wider than
_FAR_WIDER = 2


def special_codes(values: Array, rows: Array, fewest_rows: float) -> Array:
    """Tell which of a column's sorted distinct values stand for something else, as -9 and 9999 do.

    Codes are a few whole numbers, set apart at one end of the range, of which some recur.
    """
    is_code = np.zeros(len(values), bool)
    if len(values) <= _FEWEST_ORDINARY:
        return is_code
    is_code[len(values) - _n_far_above(values, rows, fewest_rows) :] = True
    values = values[~is_code]
    rows = rows[: len(values)]
    n_below = _n_far_above(-values[::-1], rows[::-1], fewest_rows)
    is_code[: max(n_below, _n_negative_codes(values, rows, fewest_rows))] = True
    return is_code


def _n_far_above(values: Array, rows: Array, fewest_rows: float) -> int:
    """Count the last values, if they have a code's digits and lie beyond a wide gap."""
    n_codes = 0
    for count in range(1, min(_MOST_CODES, len(values) - _FEWEST_ORDINARY) + 1):
        if not _SENTINEL.fullmatch(f"{values[-count]:.16g}"):
            break
        *near_gaps, gap = np.diff(values[-count - _NEAR_GAPS - 1 : len(values) - count + 1])
        if gap > _FAR_WIDER * max(near_gaps) and rows[-count:].max() >= fewest_rows:
            n_codes = count
    return n_codes


def _n_negative_codes(values: Array, rows: Array, fewest_rows: float) -> int:
    """Count the negative values, if they are few and do not simply continue the scale below 0."""
    count = int(np.searchsorted(values, 0))
    if not 0 < count <= min(_MOST_CODES, len(values) - _FEWEST_ORDINARY):
        return 0
    negatives = values[:count]
    if (negatives % 1).any() or rows[:count].max() < fewest_rows:
        return 0
    step = np.median(np.diff(values[count:][: _NEAR_GAPS + 1]))
    is_apart = -negatives[-1] > 2 * step or negatives.tolist() == [-1]
    return count if is_apart else 0


def knots_of(ordered: Array, n_rows: int, feature: Feature) -> Array:
    """Return round figures near the quantiles of sorted values, or none if they make no line.

    The ends leave out the few rows that have most leverage.
    """
    if not len(ordered):
        return ordered
    end = min(10 / n_rows, 0.01)
    steps = 6 if n_rows < 500 else 10 if n_rows <= LARGE else 14
    shares = (1 - np.cos(np.pi / steps * np.arange(steps + 1))) / 2  # closer toward the ends
    places = np.rint(shares.clip(end, 1 - end) * (len(ordered) - 1)).astype(np.intp)
    knots = sorted(set(ordered[places].tolist()))
    if len(knots) == 1:
        knots = sorted(set(ordered[[0, -1]].tolist()))
    if not 1 / _WIDEST < knots[-1] / 2 - knots[0] / 2 < _WIDEST:
        return np.empty(0)
    gaps = np.diff(knots).tolist()
    is_whole = feature.is_temporal and (feature.dates or min(gaps) >= 1)
    rooms = map(min, [*gaps, math.inf], [math.inf, *gaps])
    rounded = {round_within(knot, room, is_whole) for knot, room in zip(knots, rooms, strict=True)}
    return np.array(sorted(rounded) if len(rounded) > 1 else [])


def round_within(value: float, room: float, is_whole: bool = False) -> float:
    """Round a value by no more than a quarter of its room."""
    digits = -math.floor(math.log10(room) - 0.3)
    return round(float(value), min(digits, 0) if is_whole else digits) + 0.0
