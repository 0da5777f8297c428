"""Where a cut falls between two neighbouring training values."""

from decimal import Context, Decimal

import numpy as np
import polars as pl

from frametree.encode.encoding import Encoding
from frametree.features.feature import DECIMAL_DIGITS, NANOSECONDS, tick_nanoseconds
from frametree.features.keys import MISSING, float_keys, key_floats
from frametree.runtime.compiled import Array

WIDE = 2**52  # from here on, a float cannot hold a half
EXACT = Context(prec=1200)  # enough for the decimal expansion of any float


def float_cuts(lower: Array, upper: Array) -> Array:
    """Return the midpoints, as short decimals where a millionth of the spacing allows.

    >>> float_cuts(np.array([np.float32(0.2), 2.0, 3.0]), np.array([np.float32(0.4), 3.0, np.inf]))
    array([0.3, 2.5, 3. ])
    """
    with np.errstate(all="ignore"):
        low, high = _as_written(np.array([lower, upper], np.float64))
        middle = low / 2 + high / 2  # halved first, so that no sum overflows
        slack = (upper / 2 - lower / 2) * 2e-6
        # Rounding to so many decimals moves the middle by less than the slack.
        digits = -np.floor(np.log10(1.99 * slack))
        digits = np.where(np.abs(middle) < WIDE / 10, np.maximum(digits, 1), digits)
        power = 10.0 ** np.abs(digits)
        with_decimals = np.rint(middle * power) / power
        without_decimals = np.rint(middle / power) * power
        short = np.where(digits > 0, with_decimals, without_decimals)
        cut = np.where(np.abs(short - middle) <= slack, short, middle)
        return np.where((lower <= cut) & (cut < upper), cut, lower) + 0.0  # never -0.0


def _as_written(pairs: Array) -> Array:
    """Replace pairs of Float32 values, in place, by the short decimals that they stand for."""
    singles = pairs.astype(np.float32)
    is_single = (singles == pairs).all(axis=0) & (pairs != np.rint(pairs))
    values = written = pairs[is_single]
    for digits in (7, 6):
        power = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(values))))
        short = np.rint(values * power) / power
        written = np.where(short.astype(np.float32) == values, short, written)
    pairs[is_single] = written
    return pairs


def cut_keys(tests: Array, has_float_keys: Array) -> Array:
    """Return the tests' cuts moved from the lower key to the midpoint, for held-out rows."""
    lower, upper = tests["cut"], tests["above"]
    middle = (lower >> 1) + (upper >> 1) + (lower & upper & 1)  # with no overflow
    floats = np.flatnonzero(has_float_keys[tests["column"]])
    if len(floats):
        cuts = float_cuts(key_floats(lower[floats]), key_floats(upper[floats]))
        middle[floats] = float_keys(cuts)
    return np.where(upper == MISSING, MISSING - 1, middle)


def float_thresholds(lower: Array, upper: Array) -> Array:
    """Return the cuts between float keys. Infinity separates missing values from the rest."""
    return np.where(upper == MISSING, np.inf, float_cuts(key_floats(lower), key_floats(upper)))


def whole_thresholds(
    feature: int, lower: Array, upper: Array, encoding: Encoding
) -> tuple[Array, list[str | None]]:
    """Return the cuts between integer keys: as floats, and as text where a float will not do."""
    column = encoding.features[feature]
    dtype = encoding.roles.dtype_of(column)
    vocabulary = encoding.vocabularies.get(feature)
    is_cut = upper != MISSING
    cuts = np.where(is_cut, lower / 2 + upper / 2, np.inf)
    exact: list[str | None] = [None] * len(lower)
    are_keys_values = dtype.is_integer() and vocabulary is None
    is_narrow = (np.abs(lower) < WIDE // 2) & (np.abs(upper) < WIDE // 2)
    inexact = np.flatnonzero(is_cut & ~(is_narrow & are_keys_values))
    if not len(inexact):
        return cuts, exact
    tick = tick_nanoseconds(dtype)
    unit = NANOSECONDS[column.unit]
    is_temporal = column.is_temporal
    scale = dtype.scale if isinstance(dtype, pl.Decimal) else 0
    neighbours = zip(lower[inexact].tolist(), upper[inexact].tolist(), strict=True)
    for index, (low, high) in zip(inexact.tolist(), neighbours, strict=True):
        if vocabulary is not None:
            low, high = vocabulary[low], vocabulary[high]
        if is_temporal:
            middle = (low + high) * tick // 2
            cuts[index] = middle / unit
            exact[index] = str(middle)
        else:
            number = _exact_middle(low, high, scale)
            cuts[index] = float_at_most(number)
            exact[index] = f"{number:f}"
    return cuts, exact


def _exact_middle(low: int, high: int, scale: int) -> Decimal:
    """Return the midpoint of two scaled integers, rounded down if it needs too many digits."""
    has_room = max(len(str(abs(low + high) // 2)), scale) < DECIMAL_DIGITS
    tenths = (low + high) * 5 if has_room else (low + high) // 2 * 10
    return Decimal(tenths).scaleb(-scale - 1, EXACT).normalize(EXACT)


def float_at_most(cut: Decimal) -> float:
    """Return the float that stands for an exact cut.

    The float 0.15 means the decimal 0.15. From `WIDE` on a float means its exact value, and so must
    not lie above the cut.
    """
    nearest = float(cut)
    is_rounded_up = cut.copy_abs() >= WIDE and Decimal.from_float(nearest) > cut
    return float(np.nextafter(nearest, -np.inf)) if is_rounded_up else nearest
