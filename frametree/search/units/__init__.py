"""Find the units that new rows will not share with training, and hold out whole units.

A unit is a period, an id or a copied row. Each kind of unit gives its own folds.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.folds import shuffled
from frametree.features.keys import MISSING, as_group_ids
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.search.units.base import Total, Unit, columns_of
from frametree.search.units.copies import find_copies
from frametree.search.units.ids import find_ids, groups_of, shares_of_rows
from frametree.search.units.periods import find_periods
from frametree.targets.rows import Recorded, with_groups

_MOST_IDS = 2  # that give folds, since each costs a cross-validation


class Refold(NamedTuple):
    """Gives a block a column of folds for each unit, and takes away the columns that are ids."""

    units: tuple[Unit, ...]
    n_folds: int
    seed: int
    features: Array | None  # those to keep, if some must go
    regressors: Array

    def folds(self, block: Block) -> Array:
        """The last column is the random folds."""
        columns = []
        for unit in self.units:
            keys = unit.key(block)
            fold = (shuffled(keys, self.seed) % np.uint64(self.n_folds)).astype(np.int32)
            if unit.listed is not None and unit.folds is not None and len(unit.listed):
                place = np.minimum(np.searchsorted(unit.listed, keys), len(unit.listed) - 1)
                fold = np.where(unit.listed[place] == keys, unit.folds[place], fold)
            columns.append(np.where((keys == MISSING) | (fold < 0), block.fold[:, 0], fold))
        return np.column_stack([*columns, block.fold]).astype(np.int8) if columns else block.fold

    def __call__(self, block: Block) -> Block:
        keys = block.keys if self.features is None else block.keys[self.features]
        regressors = np.ascontiguousarray(block.regressors[:, self.regressors])
        fold = self.folds(block)
        return Block(keys, block.target, block.weight, fold, regressors, self.recorded(block))

    def recorded(self, block: Block) -> Recorded | None:
        """Return the recorded rows, with the groups that the first scheme of folds holds out."""
        if block.recorded is None or not self.units or self.units[0].kind not in ("groups", "id"):
            return block.recorded
        return with_groups(block.recorded, as_group_ids(self.units[0].key(block)))


def find_units(
    encoding: Encoding, options: Options, total: Total
) -> tuple[Encoding, Refold | None]:
    roles, units = encoding.roles, list[Unit]()
    columns = columns_of(encoding)
    named = [columns[name] for name in roles.ids if name in columns]
    found = find_ids(encoding, options, total) if options.ids == "auto" else []
    if encoding.n_folds and not roles.fold:
        if roles.groups:
            units.append(groups_of(encoding, columns[roles.groups], "groups", total))
        all_ids = [*named, *(columns[encoding.features[index].name] for index in found)]
        recurring = [c for c in all_ids if shares_of_rows(encoding, c, total)[1] < 0.98]
        units += [groups_of(encoding, column, "id", total) for column in recurring[:_MOST_IDS]]
        units += find_periods(encoding, options, total)
        units = units or ([] if roles.count else find_copies(encoding, total))
    ids = [encoding.features[index].name for index in found]
    dropped = {index for index, column in enumerate(encoding.features) if column.title in ids}
    if not (units or dropped):
        return encoding, None
    features = np.array([index for index in range(len(encoding.features)) if index not in dropped])
    is_named = options.regressors is not None
    regressors = np.flatnonzero([is_named or own.name not in ids for own in roles.regressors])
    refold = Refold(
        tuple(units), encoding.n_folds, encoding.seed, features if dropped else None, regressors
    )
    encoding = encoding.only(features, regressors)
    listed = tuple(name for name in roles.listed if name not in ids)
    roles = replace(encoding.roles, listed=listed, ids=(*roles.ids, *ids))
    return replace(encoding, roles=roles, units=tuple(unit[:2] for unit in units)), refold
