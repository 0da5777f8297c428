"""Rows as plain arrays, which is all that the search sees of a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from frametree.encode.tags import Fold, Tag, Tags
from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.targets.rows import Recorded


@dataclass(frozen=True)
class Block:
    """Some rows of a table, encoded."""

    keys: Array  # int64, by feature and then by row
    target: Array  # float64; for classification, each class's index
    weight: Array
    regressors: Array  # float64, by row and regressor
    recorded: Recorded | None = None
    # Each row's folds, and what they are made from. Blocks of the same rows share the dictionary.
    tags: Tags = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.target)

    def __sizeof__(self) -> int:
        arrays = [self.keys, self.target, self.weight, self.regressors, *self.tags.values()]
        arrays += self.recorded or ()
        return sum(array.nbytes for array in arrays)

    def is_in(self, fold: Fold) -> Array:
        return np.asarray(self.tags[fold.scheme.fold_tag] == fold.number)

    def keys_of(self, feature: int) -> Array:
        return np.asarray(self.keys[feature])

    def with_tags(self, tags: Tags) -> "Block":
        """Return the same rows, with these tags in place of their own."""
        return Block(self.keys, self.target, self.weight, self.regressors, self.recorded, tags)

    def retag(self, changes: Mapping[Tag, Array | None]) -> None:
        """Set these tags in place, and remove those that are None."""
        for tag, values in changes.items():
            if values is None:
                self.tags.pop(tag, None)
            else:
                self.tags[tag] = values

    def with_columns(self, features: Array, regressors: Array) -> "Block":
        """Return the same rows, with only these features and regressors."""
        keys = self.keys if len(features) == len(self.keys) else self.keys[features]
        kept = np.ascontiguousarray(self.regressors[:, regressors])
        return Block(keys, self.target, self.weight, kept, self.recorded, self.tags)

    def slice(self, start: int, stop: int) -> "Block":
        """Return a view of a run of the rows."""
        rows = slice(start, stop)
        return Block(
            self.keys[:, rows],
            self.target[rows],
            self.weight[rows],
            self.regressors[rows],
            None if self.recorded is None else records.take(self.recorded, rows),
            {tag: values[rows] for tag, values in self.tags.items()},
        )

    def take(self, rows: Array) -> "Block":
        """Return a copy of the rows at these indices."""
        return Block(
            self.keys.take(rows, axis=1, mode="clip"),
            self.target[rows],
            self.weight[rows],
            self.regressors.take(rows, axis=0),
            None if self.recorded is None else records.take(self.recorded, rows),
            {tag: values[rows] for tag, values in self.tags.items()},
        )


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Return the rows of several blocks as one, with their tags and recorded rows."""
    recorded = [block.recorded for block in blocks if block.recorded is not None]
    return Block(
        np.hstack([block.keys for block in blocks]),
        np.concatenate([block.target for block in blocks]),
        np.concatenate([block.weight for block in blocks]),
        np.concatenate([block.regressors for block in blocks]),
        records.concatenate(recorded) if recorded else None,
        {tag: np.concatenate([block.tags[tag] for block in blocks]) for tag in blocks[0].tags},
    )


def concatenate(blocks: Iterable[Block], most_rows: int) -> Block:
    """Return only what a search needs of several blocks, of which one at a time is in memory."""
    whole = None
    stop = 0
    for block in blocks:
        if whole is None:
            keys = np.empty((len(block.keys), most_rows), np.int64)
            regressors = np.empty((most_rows, block.regressors.shape[1]))
            target, weight = np.empty((2, most_rows))
            whole = Block(keys, target, weight, regressors)
        start, stop = stop, stop + len(block)
        whole.keys[:, start:stop] = block.keys
        whole.regressors[start:stop] = block.regressors
        whole.target[start:stop] = block.target
        whole.weight[start:stop] = block.weight
    assert whole is not None
    return whole if stop == most_rows else whole.take(np.arange(stop))
