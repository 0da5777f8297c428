"""Hashes of rows, which are the same in every type that may hold their values."""

from collections.abc import Iterable

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.features.feature import NANOSECONDS, tick_nanoseconds
from frametree.features.keys import MISSING, float_keys
from frametree.runtime.compiled import Array, kernel, signed, unsigned

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
_FLOAT_KEYS = 0.0  # in place of a scale
_MANTISSA_BITS = 52
_FLOAT32_BITS = 23
_EXPONENT_BIAS = 1023


def scrambled(values: Array) -> Array:
    """Return the output of SplitMix64 (Steele et al., 2014) at these positions of its stream."""
    values = (values + np.uint64(1)) * _GOLDEN
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> np.uint64(31)))


def shuffled(keys: Array, seed: int) -> Array:
    """Return a pseudo-random 64-bit number for each key, which depends only on it and the seed."""
    return scrambled(keys.astype(np.uint64) + scrambled(np.array([seed % 2**64], np.uint64)))


def is_in_share(hashes: Array, share: float) -> Array:
    """Tell which unsigned hashes lie in the lowest share of their range."""
    greatest = int(np.iinfo(hashes.dtype).max)
    return np.asarray(hashes <= min(int(share * greatest), greatest))


def feature_scales(encoding: Encoding, left_out: Iterable[str] = ()) -> dict[int, float]:
    """Return for each feature to be hashed what its keys are multiplied by to give its values."""
    scales = {}
    left_out = set(left_out)
    for index, feature in enumerate(encoding.features):
        if feature.is_derived or feature.name in left_out:
            continue
        dtype = encoding.roles.dtype_of(feature)
        if encoding.has_float_keys[index]:
            scales[index] = _FLOAT_KEYS
        elif feature.is_temporal:
            scales[index] = tick_nanoseconds(dtype) / NANOSECONDS["us"]
        else:
            scales[index] = 10.0 ** -(getattr(dtype, "scale", None) or 0)  # of a decimal
    return scales


def hash_features(scales: dict[int, float], block: Block) -> Array:
    """Return a hash of each row's values of the features in `scales`."""
    hashes = np.zeros(len(block), np.uint64)
    for index, scale in scales.items():
        _mix_in(hashes, np.ascontiguousarray(block.keys_of(index)), scale)
    return scrambled(hashes)


def with_values(hashes: Array, columns: Iterable[Array]) -> Array:
    """Return hashes that depend on these columns of floats too."""
    hashes = hashes.copy()
    for values in columns:
        _mix_in(hashes, float_keys(values), _FLOAT_KEYS)
    return scrambled(hashes)


@kernel
def _mix_in(hashes: Array, keys: Array, scale: float) -> None:
    """Mix each value into its row's hash, as a float that is rounded to Float32's precision.

    So 3 is 3.0, and a Float32 is the number that a text file shows for it. A number too large for
    that to tell whole numbers apart is rounded to a whole one instead.
    """
    for row in range(len(hashes)):
        key = keys[row]
        bits = unsigned(abs(key))
        if scale != _FLOAT_KEYS and key != MISSING:
            bits = np.float64(abs(key) * scale).view(np.uint64)  # type: ignore[assignment]
        exponent = signed(bits >> unsigned(_MANTISSA_BITS)) - _EXPONENT_BIAS
        dropped = unsigned(max(_MANTISSA_BITS - max(exponent, _FLOAT32_BITS), 0))
        bits = (bits + (unsigned(1) << dropped >> unsigned(1))) >> dropped << dropped
        bits = ~bits if key < 0 else bits
        mixed = (hashes[row] ^ bits ^ (bits >> unsigned(32))) * _GOLDEN
        hashes[row] = mixed ^ (mixed >> unsigned(29))
