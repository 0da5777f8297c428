"""What the making of folds needs from whatever holds a fit's rows."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.profile import ValueCounts
from frametree.encode.tags import LOT, N_UNITS, RANDOM, Scheme, Tag, source_tag
from frametree.features.feature import Feature
from frametree.runtime.compiled import Array
from frametree.runtime.workers import R

NO_FOLD = -1
_EXACT_INTEGERS = 2**53  # a profile holds numbers as floats, which tell smaller integers apart
Keys = Callable[[Block], Array]  # gives an int64 for each row, or MISSING
TagsOf = Callable[..., Mapping[Tag, Array | None]]


class Rows(Protocol):
    """A table's rows, in one part or in many."""

    encoding: Encoding

    def by_part(self, measure: Callable[[Block], R]) -> Iterable[R]:
        """Measure each part, in the table's order."""

    def tag(self, tags_of: TagsOf, arguments: Iterable[Any] | None = None) -> None:
        """Give the rows the tags that `tags_of(block)` returns, and remove those that are None.

        With `arguments`, the block is a whole part, and the part's argument is passed after it.
        """


class RowsWithColumns(Rows, Protocol):
    def keep_columns(self, features: Array, regressors: Array) -> None:
        """Free all but these features and regressors, and renumber them in the encoding."""


class OneBlock:
    """The `Rows` of one block in memory."""

    def __init__(self, block: Block, encoding: Encoding) -> None:
        self.block = block
        self.encoding = encoding

    def by_part(self, measure: Callable[[Block], R]) -> Iterable[R]:
        return [measure(self.block)]

    def tag(self, tags_of: TagsOf, arguments: Iterable[Any] | None = None) -> None:
        self.block.retag(tags_of(self.block, *itertools.islice(arguments or (), 1)))


def summed(rows: Rows, measure: Callable[[Block], Array]) -> Array:
    return functools.reduce(np.add, rows.by_part(measure))


class Column(NamedTuple):
    """A column that may shape the folds: a feature, or one of the roles' `fold_sources`."""

    feature: Feature
    position: int | None  # among the features

    def keys(self, block: Block) -> Array:
        if self.position is None:
            return block.tags[source_tag(self.feature.name)]
        return block.keys_of(self.position)

    def exact_counts(self, encoding: Encoding) -> ValueCounts | None:
        """Return the rows of each key that occurs, if the column's profile tells them exactly."""
        if self.position is None or encoding.roles.max_count > 1:
            return None
        counts = encoding.value_counts[self.position]
        if not counts.is_exact:
            return None
        keys = counts.keys
        if not (self.feature.has_levels or encoding.has_float_keys[self.position]):
            if (np.abs(counts.numbers) >= _EXACT_INTEGERS).any():
                return None
            keys = counts.numbers.astype(np.int64)
        occurs = counts.rows > 0
        return ValueCounts(keys[occurs], counts.rows[occurs])


def columns_of(encoding: Encoding) -> dict[str, Column]:
    """Return by name the table's own columns, without the features that derive from them."""
    columns = [Column(feature, index) for index, feature in enumerate(encoding.features)]
    columns += [Column(feature, None) for feature in encoding.fold_sources]
    return {column.feature.name: column for column in columns if not column.feature.is_derived}


class Division(NamedTuple):
    """A scheme, and how to find each row's fold and unit under it."""

    scheme: Scheme
    place: Callable[[Block], tuple[Array, Array]]  # a row with `NO_FOLD` gets its random one


def divide(rows: Rows, divisions: Sequence[Division], spent: Sequence[Tag] = ()) -> None:
    """Tag each row with its fold and unit under each division, and remove the `spent` tags."""
    rows.tag(functools.partial(_tags_of, divisions, spent))


def _tags_of(
    divisions: Sequence[Division], spent: Sequence[Tag], block: Block
) -> dict[Tag, Array | None]:
    tags = dict(block.tags)
    for scheme, place in divisions:
        fold, unit = place(block)
        if (is_loose := fold == NO_FOLD).any():
            fold = np.where(is_loose, tags[RANDOM.fold_tag], fold)
            unit = np.where(is_loose, tags[LOT], unit)
        tags[scheme.fold_tag] = fold.astype(np.int8)
        tags[scheme.unit_tag] = (unit & (N_UNITS - 1)).astype(np.int16)
    made = [tag for scheme, _ in divisions for tag in (scheme.fold_tag, scheme.unit_tag)]
    return {**{tag: tags[tag] for tag in made}, **dict.fromkeys(spent)}


def places_among(listed: Array, keys: Array) -> Array:
    """Return each key's index among sorted keys, or -1 if it is not there."""
    if not len(listed):
        return np.full(len(keys), -1)
    place = np.minimum(np.searchsorted(listed, keys), len(listed) - 1)
    return np.where(listed[place] == keys, place, -1)
