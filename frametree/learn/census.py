"""Count the rows in each fold of a scheme, before any tree is grown."""

import functools
from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.tags import Scheme
from frametree.learn.trainer import Trainer
from frametree.runtime.compiled import Array
from frametree.targets import Target


class Census(NamedTuple):
    """The size of each fold of one scheme. A stratum is a class, or from `Target.strata`."""

    scheme: Scheme
    rows_by_stratum: Array  # by fold and stratum
    rows: Array  # by fold, as are the weights
    weight: Array
    squared_weight: Array
    target_sums: Array  # weighted, by fold and then for each class, or in one column

    @property
    def usable_folds(self) -> list[int]:
        """The folds that hold some of the rows, and leave some to train on."""
        return list(np.flatnonzero((self.rows > 0) & (self.rows < self.rows.sum())).tolist())

    def mean_without(self, fold: int) -> Array:
        """Return the mean of the rows outside a fold, or the share of each class."""
        sums = np.delete(self.target_sums, fold, axis=0).sum(axis=0)
        return np.asarray(sums / np.delete(self.weight, fold).sum())


def take_census(trainer: Trainer, scheme: Scheme) -> Census:
    encoding = trainer.encoding
    shape = encoding.n_folds, encoding.n_classes or encoding.target_type.n_strata
    stratifier = None if encoding.classes else encoding.target_type
    count = functools.partial(_count_block, scheme, shape, encoding.weighted, stratifier)
    rows, weight, squared_weight, target_sums = trainer.total(count)
    return Census(
        scheme=scheme,
        rows_by_stratum=rows,
        rows=rows.sum(axis=1),
        weight=weight.sum(axis=1),
        squared_weight=squared_weight.sum(axis=1),
        target_sums=weight if encoding.classes else target_sums.sum(axis=1, keepdims=True),
    )


def _count_block(
    scheme: Scheme,
    shape: tuple[int, int],
    is_weighted: bool,
    stratifier: Target | None,
    block: Block,
) -> Array:
    """Return the rows, weight, squared weight and weighted target, each by fold and stratum."""
    n_folds, n_strata = shape
    strata = block.target if stratifier is None else stratifier.strata(block.target, block.recorded)
    cell = block.tags[scheme.fold_tag].astype(np.int64) * n_strata
    if strata is not None:
        cell += strata.astype(np.int64)

    def sum_by_cell(amounts: Array | None) -> Array:
        return np.bincount(cell, amounts, n_folds * n_strata).reshape(shape)

    rows = sum_by_cell(None)
    target_sums = (
        np.zeros(shape) if stratifier is None else sum_by_cell(block.weight * block.target)
    )
    if not is_weighted:
        return np.array([rows, rows, rows, target_sums], float)
    squared_weight = sum_by_cell(np.square(block.weight))
    return np.array([rows, sum_by_cell(block.weight), squared_weight, target_sums])
