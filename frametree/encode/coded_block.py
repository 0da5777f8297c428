"""A block that is held as codes, and gives plain blocks of its rows."""

import functools
from dataclasses import dataclass, field, replace

import numpy as np

from frametree.encode.block import Block
from frametree.encode.codes import Codes, Ranked, decode, of_features
from frametree.encode.tags import Fold
from frametree.runtime.compiled import Array


@dataclass(frozen=True)
class RankedBlock(Block):
    """A plain block, with the ranks that its profiles found, in case the search wants codes."""

    ranked: Ranked = field(kw_only=True)

    def with_columns(self, features: Array, regressors: Array) -> "RankedBlock":
        block = super().with_columns(features, regressors)
        return RankedBlock(**vars(block), ranked=self.ranked.of_features(features))


@dataclass(frozen=True)
class CodedBlock:
    """Rows whose keys are held as codes."""

    stored: Block  # its keys are only those that the codes refer to
    codes: Codes

    def __len__(self) -> int:
        return len(self.stored)

    def is_in(self, fold: Fold) -> Array:
        return self.stored.is_in(fold)

    def decoded(self) -> Block:
        """Return a plain block of all the rows."""
        return replace(self.stored, keys=self.slice(0, len(self)).keys)

    def with_columns(self, features: Array, regressors: Array) -> "CodedBlock":
        """Return the same rows, with only these features and regressors. This block is spent."""
        keys, codes = of_features(self.stored.keys, self.codes, features)
        stored = replace(self.stored, keys=keys).with_columns(np.arange(len(keys)), regressors)
        return CodedBlock(stored, codes)

    def slice(self, start: int, stop: int) -> Block:
        return _DecodedOnUse(self, slice(start, stop))

    def take(self, rows: Array) -> Block:
        return _DecodedOnUse(self, rows)


class _DecodedOnUse(Block):
    """Some rows of a coded block, whose keys are decoded only when they are read.

    Many measures look at few of the keys, or none.
    """

    _whole: CodedBlock
    _rows: Array

    def __init__(self, whole: CodedBlock, rows: Array | slice) -> None:
        keyless = replace(whole.stored, keys=whole.stored.keys[:0])
        if isinstance(rows, slice):
            selected = keyless.slice(rows.start, rows.stop)
            rows = np.arange(*rows.indices(len(whole)))
        else:
            selected = keyless.take(rows)
        # A block is frozen, so its fields are set through `vars`. `keys` is left to the property.
        vars(self).update(vars(selected), _whole=whole, _rows=rows)
        del vars(self)["keys"]

    def keys_of(self, feature: int) -> Array:
        return np.asarray(self._decoded(feature, 1)[0])

    @functools.cached_property
    def keys(self) -> Array:
        return self._decoded(0, len(self._whole.stored.keys))

    def _decoded(self, first: int, features: int) -> Array:
        keys = np.empty((features, len(self)), np.int64)
        decode(self._whole.codes, self._whole.stored.keys, first, self._rows, keys)
        return keys
