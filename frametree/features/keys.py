"""Keys: every value as an int64 that sorts as the value does, with missing values last."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from frametree.features.feature import Feature
from frametree.features.labels import as_labels
from frametree.features.reading import read
from frametree.runtime.compiled import Array, kernel
from frametree.text.levels import Matching

MISSING = 2**63 - 1
UNSEEN = -1  # the key of a level that is not among those listed
_SIGNLESS = 2**63 - 1  # every bit of a double but its sign
_INFINITY = 0x7FF0 << 48  # the bits of infinity; any larger magnitude is a NaN


class Distinct(NamedTuple):
    """A column's sorted keys but MISSING, and the rows of each."""

    keys: Array
    rows: Array


class KeyStore:
    """The array that receives a batch's keys, with a row for each feature."""

    def start(self, features: int, rows: int) -> None:
        """Allocate the keys of a batch of this size."""
        self.keys = np.empty((features, rows), np.int64)

    def room_for(self, feature: int) -> Array:
        """Return the array into which this feature's keys are to be written."""
        return np.asarray(self.keys[feature])

    def keep(self, feature: int, levels: int | None) -> Distinct | None:
        """Take note that a feature's keys are written. `levels` counts a category's levels.

        A subclass may return the distinct keys, if it has found them. If not, the keys must stay.
        """
        return None


@kernel
def _order_float_bits(bits: Array, keys: Array) -> None:
    """Turn each double's sign and magnitude into a signed integer, and NaN into MISSING."""
    for i in range(len(bits)):
        magnitude = bits[i] & _SIGNLESS
        key = -magnitude if bits[i] < 0 else magnitude  # and -0.0 is 0.0
        keys[i] = MISSING if magnitude > _INFINITY else key


def float_keys(values: Array, out: Array | None = None) -> Array:
    """Return the keys of floats, in `out` if that is passed."""
    out = np.empty(len(values), np.int64) if out is None else out
    bits = np.ascontiguousarray(values, np.float64).view(np.int64)
    bits.flags.writeable = False  # as polars hands them over, so that one signature is compiled
    _order_float_bits(bits, out)
    return out


def key_floats(keys: Array) -> Array:
    """Return the floats that `float_keys` gave these keys for."""
    return np.copysign(np.abs(keys).view(np.float64), keys)


def integer_keys(values: pl.Series) -> Array:
    whole = values.cast(pl.Int64)
    return (whole.fill_null(MISSING) if whole.has_nulls() else whole).to_numpy()


def level_keys(labels: pl.Series, levels: pl.Enum) -> Array:
    """Return each label's index among the levels, or else UNSEEN or MISSING."""
    indices = labels.cast(levels, strict=False).to_physical().cast(pl.Int64).fill_null(UNSEEN)
    if labels.has_nulls():
        return np.where(labels.is_null().to_numpy(), MISSING, indices.to_numpy())
    return indices.to_numpy()


def value_hashes(column: Feature, values: pl.Series) -> Array:
    """Return hashes as keys. They only tell values apart, and so need no list of levels."""
    # Times are hashed in one unit, since frame libraries choose different ones.
    values = read(column, values) if column.is_temporal else values
    labels = as_labels(values, values.dtype.is_numeric())
    if values.dtype == pl.String:
        labels = Matching(trims=True, ignores_zeros=True).keys(labels)
    # The hash of pandas, unlike that of polars, is the same in every release.
    hashes = pd.util.hash_array(labels.fill_null("").to_numpy()) >> np.uint64(2)
    return np.where(labels.is_null().to_numpy(), MISSING, hashes.astype(np.int64))


def as_group_ids(hashes: Array) -> Array:
    """Return hashes as group ids that a float holds exactly, with NaN for a row in no group."""
    return np.where(hashes == MISSING, np.nan, hashes >> 9)
