"""Find in new rows the units that a fit held out whole: its groups, ids, periods or copies."""

import numpy as np
import polars as pl

from frametree.explain.values import as_typed, comparable, keys_of, sort_key
from frametree.features.feature import Feature
from frametree.folds.clocks import PARTS_JOINED_BY
from frametree.model.labelled import Batch
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.pooling import pools_of

_PERIODS = 20  # consecutive stretches, as the folds have


class Units:
    """One scheme of units. A row's key is given in its batch, and its unit's number at the end."""

    def __init__(self, model: Model, scheme: str, name: str) -> None:
        header = model.header
        self.scheme = scheme
        if scheme == "copies":
            names = [*header.features, header.target.name]
        elif scheme == "periods" and name not in header.by_name:
            names = name.split(PARTS_JOINED_BY)
        else:
            names = [name]
        known = header.by_name | {header.target.name: header.target}
        self.columns = [known.get(name, Feature(name, "category")) for name in names]
        self._times: list[pl.DataFrame] = []  # the distinct ones of each batch

    def keys(self, batch: Batch) -> Array:
        values = (comparable(batch.column(column.source)) for column in self.columns)
        table = pl.DataFrame({str(index): column for index, column in enumerate(values)})
        if self.scheme == "periods":
            table = table.with_columns(pl.col(pl.Datetime).dt.date())
            self._times.append(table.unique())
        keys = keys_of(table).copy()
        if self.scheme not in ("periods", "copies"):  # a row with no id is a unit by itself
            is_loose = table.to_series().is_null().to_numpy()
            # Any keys that differ give the same result, so these need no seed.
            keys[is_loose] = np.random.default_rng().integers(2**63, size=is_loose.sum())
        return keys

    def numbers(self, keys: Array, weight: Array) -> Array:
        """Number the units of these keys from 0. Times are gathered into periods of like weight."""
        if self.scheme != "periods":
            return pools_of([keys]).of_row
        times = pl.concat(self._times).unique()
        in_order = pl.DataFrame([sort_key(as_typed(column)) for column in times])
        in_order = in_order.with_columns(pl.col(pl.Datetime).dt.date())  # if they came as text
        rank_of_time = in_order.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy()
        time_keys = keys_of(times)
        by_key = np.argsort(time_keys)
        rank = rank_of_time[by_key[np.searchsorted(time_keys[by_key], keys)]].astype(np.intp)
        by_rank = np.bincount(rank, weight)
        middles = (by_rank.cumsum() - by_rank / 2) / by_rank.sum()
        return np.asarray((_PERIODS * middles).astype(np.intp)[rank])


def units_of(model: Model) -> list[Units]:
    return [Units(model, scheme, name) for scheme, name in model.header.held_out_whole]
