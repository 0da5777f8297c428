"""Rows as plain arrays, which is all that the search sees of a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.targets.rows import Recorded

MAX_FOLDS = 100


@dataclass(frozen=True)
class Block:
    """Some rows of a table, encoded."""

    keys: Array  # int64, by feature and then by row
    target: Array  # float64; for classification, each class's index
    weight: Array
    fold: Array  # by row and fold scheme; it has no rows unless the fit cross-validates
    regressors: Array  # float64, by row and regressor
    recorded: Recorded | None = None
    fold_keys: Array | None = None  # as `keys`, for the roles' `fold_sources`, until folds are made

    def __len__(self) -> int:
        return len(self.target)

    def __sizeof__(self) -> int:
        arrays = [self.keys, self.target, self.weight, self.fold, self.regressors, self.fold_keys]
        arrays += self.recorded or ()
        return sum(array.nbytes for array in arrays if array is not None)

    def is_in(self, fold: int) -> Array:
        """Tell which rows are in a fold, which is numbered `MAX_FOLDS * scheme + index`."""
        scheme, index = divmod(fold, MAX_FOLDS)
        return np.asarray(self.fold[:, scheme] == index)

    def keys_of(self, feature: int) -> Array:
        return np.asarray(self.keys[feature])

    def slice(self, start: int, stop: int) -> "Block":
        """Return a view of a run of the rows."""
        rows = slice(start, stop)
        return Block(
            self.keys[:, rows],
            self.target[rows],
            self.weight[rows],
            self.fold[rows],
            self.regressors[rows],
            None if self.recorded is None else records.take(self.recorded, rows),
            None if self.fold_keys is None else self.fold_keys[:, rows],
        )

    def take(self, rows: Array) -> "Block":
        """Return a copy of the rows at these indices."""
        return Block(
            self.keys.take(rows, axis=1, mode="clip"),
            self.target[rows],
            self.weight[rows],
            self.fold[rows] if len(self.fold) else self.fold,
            self.regressors.take(rows, axis=0),
            None if self.recorded is None else records.take(self.recorded, rows),
            None if self.fold_keys is None else self.fold_keys.take(rows, axis=1),
        )


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Return the rows of several blocks as one, with their folds and recorded rows."""
    recorded = [block.recorded for block in blocks if block.recorded is not None]
    return Block(
        np.hstack([block.keys for block in blocks]),
        np.concatenate([block.target for block in blocks]),
        np.concatenate([block.weight for block in blocks]),
        np.concatenate([block.fold for block in blocks]),
        np.concatenate([block.regressors for block in blocks]),
        records.concatenate(recorded) if recorded else None,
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
            whole = Block(keys, target, weight, np.empty(0, np.int32), regressors)
        start, stop = stop, stop + len(block)
        whole.keys[:, start:stop] = block.keys
        whole.regressors[start:stop] = block.regressors
        whole.target[start:stop] = block.target
        whole.weight[start:stop] = block.weight
    assert whole is not None
    return whole if stop == most_rows else whole.take(np.arange(stop))
