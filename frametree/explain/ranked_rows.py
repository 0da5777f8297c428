"""Rank rows by their predictions in one pass, and gather them into bands.

Rows are pooled into *cells*, each of one prediction and one group. Where there are very many
predictions, neighbours share a cell. The cells depend only on the rows, and not on their order.
"""

import bisect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.explain.observing import centre_of
from frametree.explain.values import as_typed, comparable, keys_of, sort_key
from frametree.features.feature import Feature
from frametree.features.keys import float_keys
from frametree.model.labelled import Batch, for_each_batch
from frametree.model.model import Model
from frametree.model.shape import Shape
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.pooling import pools_of
from frametree.runtime.tolerances import SUM_TIE
from frametree.sources.inputs import Data
from frametree.targets.figures import Observed
from frametree.targets.ratio import ratio

MOST_PREDICTIONS = 250_000  # that are kept apart
_MOST_BINS = 16_384  # in which more predictions are pooled
_MOST_GROUPS = 1000


class _Cells(NamedTuple):
    group: Array
    key: Array  # rises with the prediction
    least: Array  # prediction
    weight: Array
    predicted: Array  # the weighted sum of the predictions
    statistics: Any  # of the target's `Figures`, with the cells as nodes


class Bands(NamedTuple):
    """One group's rows in bands, from the highest down."""

    observed: Observed  # node 0 has all the rows, and node i has band i
    # By band, from 0.
    cumulative_mean: Array  # of the band together with those above it
    cumulative_total: Array
    prediction: Array


class RankedRows:
    """The cells of some data, for the prediction of one output."""

    def __init__(self, model: Model, data: Data, label: object, by: str | None = None) -> None:
        self._model = model
        self._by = by
        self._output = shown_output(model, label)
        self._shift = 0  # the bits that every key has lost
        self._values: list[pl.Series] = []  # of `by`: the distinct ones in each batch
        waiting: list[_Cells] = []
        n_joined = 0
        for cells in for_each_batch(model, data, self._cells_of, grouping_columns(by)):
            waiting.append(cells._replace(key=cells.key >> self._shift))
            if sum(len(part.key) for part in waiting) > n_joined + MOST_PREDICTIONS:
                waiting = [self._joined(waiting)]
                n_joined = len(waiting[0].key)
        self._cells = self._joined(waiting)

    def _cells_of(self, batch: Batch) -> _Cells:
        model = self._model
        block = batch.labelled.block
        rows = batch.labelled.outcomes
        leaf = model.encoder.router.leaves(block.keys)
        if model.header.regressors:
            outputs = model.leaves.outputs(leaf, block.regressors, np.arange(len(leaf)))
            predicted = outputs[:, self._output] + 0.0  # which is never -0.0
            cell = np.arange(len(leaf))
        else:
            predicted = model.leaves.averages()[:, self._output] + 0.0
            cell = leaf
        group = np.zeros(len(predicted), np.int64)
        if self._by is not None:
            group = self._groups_of(batch)
            pools = pools_of([cell, group])
            predicted = predicted[cell[pools.member]]
            group = group[pools.member]
            cell = pools.of_row
        weight = np.bincount(cell, model.figures.row_weights(rows), len(predicted))
        statistics = model.figures.collect(cell, len(predicted), rows, centre_of(model))
        return _Cells(
            group, float_keys(predicted), predicted, weight, weight * predicted, statistics
        )

    def _groups_of(self, batch: Batch) -> Array:
        assert self._by is not None
        values = comparable(batch.column(self._by))
        if values.dtype.is_nested() or values.dtype == pl.Object:
            raise FrametreeError(
                f"by={self._by!r} is {values.dtype}. Give a column of plain values."
            )
        self._values.append(distinct := values.unique())
        self._check_groups(len(distinct))
        return keys_of(values.to_frame())

    def _check_groups(self, n_groups: int) -> None:
        if n_groups > _MOST_GROUPS:
            raise FrametreeError(
                f"by={self._by!r} has over {_MOST_GROUPS:,} values. Give a column with fewer, such "
                "as the month in place of the day."
            )

    def _joined(self, parts: Sequence[_Cells]) -> _Cells:
        """Pool the cells of several batches, and drop those with no weight."""
        figures = self._model.figures
        weight = np.concatenate([part.weight for part in parts])
        kept = np.flatnonzero(weight > 0)

        def column(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts])[kept]

        key = self._within_limits(column("key"))
        group = column("group")
        pools = pools_of([key] if self._by is None else [key, group])
        n_cells = len(pools.member)
        least = np.full(n_cells, np.inf)
        np.minimum.at(least, pools.of_row, column("least"))
        new_cell = np.full(len(weight), -1)
        new_cell[kept] = pools.of_row
        by_part = np.split(new_cell, np.cumsum([len(part.key) for part in parts[:-1]]))
        statistics = figures.merge(
            figures.regroup(part.statistics, cells, n_cells)
            for part, cells in zip(parts, by_part, strict=True)
        )
        return _Cells(
            group[pools.member],
            key[pools.member],
            least,
            pools.sum(weight[kept]),
            pools.sum(column("predicted")),
            statistics,
        )

    def _within_limits(self, keys: Array) -> Array:
        """Drop as few more of the keys' last bits as leave few enough of them."""
        most = _MOST_BINS if self._shift else MOST_PREDICTIONS
        if len(keys) <= most:
            return keys
        in_order = np.sort(keys)

        def n_distinct(shift: int) -> int:
            return 1 + int(np.count_nonzero(np.diff(in_order >> shift)))

        if n_distinct(0) <= most:
            return keys
        shift = bisect.bisect(range(64), False, key=lambda shift: n_distinct(shift) <= _MOST_BINS)
        self._shift += shift
        return np.asarray(keys >> shift)

    def cut(self, n_bands: int) -> tuple[Array, Array]:
        """Return each cell's band, from 1 for the highest, and each band's least prediction.

        Bands have about equal weight. A prediction goes whole to the band that holds its middle.
        """
        cells = self._cells
        _, rank = np.unique(-cells.key, return_inverse=True)
        weight = np.bincount(rank, cells.weight)
        middles = (weight.cumsum() - weight / 2) / weight.sum()
        # With the allowance, a middle that lies on an edge goes one way in any order of the rows.
        ideal = np.minimum(np.floor(n_bands * (middles + SUM_TIE)), n_bands - 1)
        band = np.unique(ideal, return_inverse=True)[1][rank]
        least = np.full(band.max() + 1, np.inf)
        np.minimum.at(least, band, cells.least)
        return band + 1, least

    def groups(self) -> tuple[pl.Series, Iterator[Array]]:
        """Return the values of `by` in order, and for each the mask of its cells."""
        written = pl.concat(self._values).unique()
        self._check_groups(len(written))
        keys = keys_of(written.to_frame())
        # Two spellings, as 1 and 1.0, may be one value.
        table = pl.DataFrame({"value": as_typed(written), "keys": keys})
        table = table.filter(np.isin(keys, self._cells.group)).group_by("value").agg("keys")
        table = table[sort_key(table["value"]).arg_sort(nulls_last=True)]
        return table["value"], (
            np.isin(self._cells.group, keys) for keys in table["keys"].to_list()
        )

    def observed(self, band: Array, n_bands: int) -> Observed:
        """Return the figures of all the rows, and then of each band."""
        statistics = self._model.figures.regroup(self._cells.statistics, band, n_bands + 1)
        return self._observe(_side_by_side(n_bands), statistics)

    def _observe(self, shape: Shape, statistics: Any) -> Observed:
        shown = np.full(len(shape.parent), self._output)
        return self._model.figures.observe(shape, statistics, shown, centre_of(self._model))

    def bands(self, band: Array, n_bands: int, is_counted: Array | bool = True) -> Bands:
        """Return the figures of these cells, given each cell's band."""
        cells = self._cells
        figures = self._model.figures
        node = np.where(is_counted, band, -1)
        statistics = figures.regroup(cells.statistics, node, n_bands + 1)
        observed = self._observe(_side_by_side(n_bands), statistics)

        # In a chain that starts with the lowest band, each band's subtree holds those above it.
        reversed_bands = np.append(0, np.arange(n_bands, 0, -1))
        in_chain = figures.regroup(statistics, reversed_bands, n_bands + 1)
        cumulative = self._observe(_chain(n_bands), in_chain)

        predicted, weight = (
            np.bincount(band, values * is_counted, n_bands + 1)[1:]
            for values in (cells.predicted, cells.weight)
        )
        return Bands(
            observed,
            cumulative.mean[:0:-1],
            figures.totals(cumulative)[:0:-1],
            ratio(predicted, weight),
        )


def shown_output(model: Model, label: object) -> int:
    """Return the index of the one output that a report follows."""
    index = model.target_type.shown_output(label)
    if index is None:
        raise FrametreeError(
            f"This report follows one class of {listing(model.target_type.labels)}. Name it with "
            "label=."
        )
    return index


def grouping_columns(by: str | None) -> list[Feature]:
    return [] if by is None else [Feature(by, "category")]


def _side_by_side(n_bands: int) -> Shape:
    """Return a root with every band as its child. Only what `Figures` asks of a shape holds."""
    parent = np.append(-1, np.zeros(n_bands, np.int64))
    return Shape(parent, np.append(n_bands, np.full(n_bands, -1)), depth=parent + 1)


def _chain(n_bands: int) -> Shape:
    """Return a root and the bands, each the only child of the one before."""
    nodes = np.arange(n_bands + 1)
    return Shape(nodes - 1, np.append(nodes[1:], -1), depth=nodes)
