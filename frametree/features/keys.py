"""Keys: every value as an int64 that sorts as the value does, with missing values last."""

import numpy as np
import pandas as pd
import polars as pl

from frametree.features.feature import Feature
from frametree.features.labels import as_labels
from frametree.features.reading import read
from frametree.runtime.compiled import Array, kernel
from frametree.text.levels import Matching

MISSING = 2**63 - 1
UNSEEN = -1
_SIGNLESS = 2**63 - 1
_INFINITY = 0x7FF0 << 48


class KeyStore:
    """Where a batch's keys go: each feature's in its own row of one array."""

    def start(self, features: int, rows: int) -> None:
        self.keys = np.empty((features, rows), np.int64)

    def room_for(self, feature: int) -> Array:
        return np.asarray(self.keys[feature])

    def keep(self, feature: int, levels: int | None) -> Array | None:
        """Once the room is filled. May return rows that between them hold every value."""
        return None


@kernel
def _order_float_bits(bits: Array, keys: Array) -> None:
    for i in range(len(bits)):
        size = bits[i] & _SIGNLESS
        key = -size if bits[i] < 0 else size  # and -0.0 is 0.0
        keys[i] = MISSING if size > _INFINITY else key


def float_keys(values: Array, out: Array | None = None) -> Array:
    out = np.empty(len(values), np.int64) if out is None else out
    bits = np.ascontiguousarray(values, np.float64).view(np.int64)
    bits.flags.writeable = False  # as polars hands them over, so that one signature is compiled
    _order_float_bits(bits, out)
    return out


def key_floats(keys: Array) -> Array:
    """The inverse of `float_keys`."""
    return np.copysign(np.abs(keys).view(np.float64), keys)


def integer_keys(values: pl.Series) -> Array:
    whole = values.cast(pl.Int64)
    return (whole.fill_null(MISSING) if whole.has_nulls() else whole).to_numpy()


def level_keys(labels: pl.Series, levels: pl.Enum) -> Array:
    """Each label's place among the levels."""
    places = labels.cast(levels, strict=False).to_physical().cast(pl.Int64).fill_null(UNSEEN)
    if labels.has_nulls():
        return np.where(labels.is_null().to_numpy(), MISSING, places.to_numpy())
    return places.to_numpy()


def value_hashes(column: Feature, values: pl.Series) -> Array:
    """Keys that only tell values apart, and so need no list of them."""
    # Times are hashed in one unit, since frame libraries choose different ones.
    values = read(column, values) if column.is_temporal else values
    labels = as_labels(values, values.dtype.is_numeric())
    if values.dtype == pl.String:
        labels = Matching(trims=True, ignores_zeros=True).keys(labels)
    # The hash of pandas, unlike that of polars, is the same in every release.
    hashes = pd.util.hash_array(labels.fill_null("").to_numpy()) >> np.uint64(2)
    return np.where(labels.is_null().to_numpy(), MISSING, hashes.astype(np.int64))


def as_units(hashes: Array) -> Array:
    """As floats, which a row's record can hold. NaN for a row that is a unit by itself."""
    return np.where(hashes == MISSING, np.nan, hashes >> 9)
