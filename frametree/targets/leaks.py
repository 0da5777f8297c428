"""Columns that alone give an outcome away, found in the rows and not in the tree.

The tree of a target of two columns does not follow the outcome's variance, so it cannot show them.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array

FEWEST_ROWS = 50
_SAMPLE_ROWS = 20_000
_ROWS_PER_BIN, _MOST_BINS = 10, 20


class Leak(NamedTuple):
    column: str
    share: float  # of the variance of...
    explained: str  # ...this column


def find_leak(
    columns: Iterable[pl.Series], outcome: pl.Series, name: str, least_share: float
) -> Leak | None:
    """Return the column that explains most of the outcome's variance, if it explains so much.

    Rows whose outcome is null take no part.
    """
    rows = outcome.is_not_null().arg_true()
    rows = rows.gather_every(1 + len(rows) // _SAMPLE_ROWS)
    values = outcome.gather(rows).cast(pl.Float64).to_numpy()
    # One cut may part a few odd rows from the rest by chance.
    if len(values) < FEWEST_ROWS or np.count_nonzero(values != np.median(values)) < _ROWS_PER_BIN:
        return None
    residuals = values - values.mean()
    shares = {
        column.name: _explained(column.alias("").gather(rows), residuals) for column in columns
    }
    best = max(sorted(shares), key=shares.__getitem__, default=None)
    return Leak(best, shares[best], name) if best and shares[best] >= least_share else None


def _explained(column: pl.Series, residuals: Array) -> float:
    """Return the share of the variance that lies between a column's levels, bins or two sides."""
    has_order = column.dtype.is_numeric() or column.dtype.is_temporal()
    column = column.fill_nan(None) if column.dtype.is_float() else column
    ranks = (column if has_order else column.cast(pl.String)).rank("dense").fill_null(0)
    rows = np.bincount(ranks.to_numpy())  # the first are the gaps
    sums = np.bincount(ranks.to_numpy(), residuals)
    most_bins = len(residuals) // _ROWS_PER_BIN
    if len(rows) <= 2:
        between = _between(rows, sums)
    elif has_order:
        below = (rows[1:].cumsum() - rows[1:]) / rows[1:].sum()
        bins = np.append(0, 1 + (min(most_bins, _MOST_BINS) * below).astype(int))
        binned = _between(np.bincount(bins, rows), np.bincount(bins, sums))
        between = max(binned, _between(rows[:1], sums[:1]) + _best_cut(rows[1:], sums[1:]))
    else:  # of free text, only whether it is there
        bins = np.arange(len(rows)).clip(0, len(rows) if len(rows) <= most_bins else 1)
        between = _between(np.bincount(bins, rows), np.bincount(bins, sums))
    return float(between / (residuals @ residuals))


def _between(rows: Array, sums: Array) -> float:
    return float((np.square(sums) / np.maximum(rows, 1)).sum())


def _best_cut(rows: Array, sums: Array) -> float:
    left_rows, left_sums = rows.cumsum()[:-1], sums.cumsum()[:-1]
    left = np.square(left_sums) / left_rows
    right = np.square(sums.sum() - left_sums) / (rows.sum() - left_rows)
    return float((left + right).max())
