"""Count the rows in each fold of a scheme, before any tree is grown."""

import functools
from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.learn.trainer import Trainer
from frametree.runtime.compiled import Array
from frametree.targets import Target


class Census(NamedTuple):
    """The size of each fold of one scheme. A stratum is a class, or from `Target.strata`."""

    scheme: int  # its column of a block's `fold`
    rows_by_stratum: Array  # by fold and stratum
    rows: Array  # by fold, as are the weights
    weight: Array
    squared_weight: Array

    @property
    def usable_folds(self) -> list[int]:
        """The folds that hold some of the rows, and leave some to train on."""
        return list(np.flatnonzero((self.rows > 0) & (self.rows < self.rows.sum())).tolist())


def take_census(trainer: Trainer, scheme: int) -> Census:
    encoding = trainer.encoding
    shape = encoding.n_folds, encoding.n_classes or encoding.target_type.n_strata
    stratifier = None if encoding.classes else encoding.target_type
    count = functools.partial(_count_block, scheme, shape, encoding.weighted, stratifier)
    rows, weight, squared_weight = trainer.total(count)
    return Census(scheme, rows, rows.sum(axis=1), weight.sum(axis=1), squared_weight.sum(axis=1))


def _count_block(
    scheme: int, shape: tuple[int, int], is_weighted: bool, stratifier: Target | None, block: Block
) -> Array:
    """Return the rows, the weight and the squared weight, each by fold and stratum."""
    n_folds, n_strata = shape
    strata = block.target if stratifier is None else stratifier.strata(block.target, block.recorded)
    cell = block.fold[:, scheme].astype(np.int64) * n_strata
    if strata is not None:
        cell += strata.astype(np.int64)

    def sum_by_cell(amounts: Array | None) -> Array:
        return np.bincount(cell, amounts, n_folds * n_strata).reshape(shape)

    rows = sum_by_cell(None)
    if not is_weighted:
        return np.array([rows, rows, rows], float)
    return np.array([rows, sum_by_cell(block.weight), sum_by_cell(np.square(block.weight))])
