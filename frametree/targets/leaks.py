"""Find a column that alone gives an outcome away, from the rows and not from the tree.

A survival or effect tree does not split by the outcome's variance, so it cannot show such a column.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array

FEWEST_ROWS = 50
_SAMPLE_ROWS = 20_000
_ROWS_PER_BIN = 10  # with fewer, bins would explain much of the variance by chance
_MOST_BINS = 20


class Leak(NamedTuple):
    column: str
    share: float  # of the outcome's variance, which the column explains
    outcome: str


def find_leak(
    columns: Iterable[pl.Series], outcome: pl.Series, outcome_name: str, least_share: float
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
        column.name: _share_explained(column.alias("").gather(rows), residuals)
        for column in columns
    }
    best = max(sorted(shares), key=lambda name: shares[name], default=None)
    if best and shares[best] >= least_share:
        return Leak(best, shares[best], outcome_name)
    return None


def _share_explained(column: pl.Series, residuals: Array) -> float:
    """Return the share of the variance that lies between a column's levels, bins or two sides."""
    has_order = column.dtype.is_numeric() or column.dtype.is_temporal()
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if not has_order:
        column = column.cast(pl.String)
    ranks = column.rank("dense").fill_null(0).to_numpy()  # so missing values come first
    rows = np.bincount(ranks)
    sums = np.bincount(ranks, residuals)
    most_bins = len(residuals) // _ROWS_PER_BIN
    if len(rows) <= 2:
        between = _between_squares(rows, sums)
    elif has_order:
        between = _between_bins_or_sides(rows, sums, min(most_bins, _MOST_BINS))
    elif len(rows) <= most_bins:
        between = _between_squares(rows, sums)
    else:  # of free text, only whether it is there can tell
        is_present = np.arange(len(rows)).clip(0, 1)
        between = _between_squares(np.bincount(is_present, rows), np.bincount(is_present, sums))
    return float(between / (residuals @ residuals))


def _between_squares(rows: Array, sums: Array) -> float:
    """Return the sum of squares between groups, from each one's rows and sum of residuals."""
    return float((np.square(sums) / np.maximum(rows, 1)).sum())


def _between_bins_or_sides(rows: Array, sums: Array, n_bins: int) -> float:
    """Return the sum of squares between quantile bins, or that at the best cut if it is more."""
    share_below = (rows[1:].cumsum() - rows[1:]) / rows[1:].sum()
    bins = np.append(0, 1 + (n_bins * share_below).astype(int))
    by_bins = _between_squares(np.bincount(bins, rows), np.bincount(bins, sums))
    by_cut = _between_squares(rows[:1], sums[:1]) + _between_best_sides(rows[1:], sums[1:])
    return max(by_bins, by_cut)


def _between_best_sides(rows: Array, sums: Array) -> float:
    left_rows = rows.cumsum()[:-1]
    left_sums = sums.cumsum()[:-1]
    left = np.square(left_sums) / left_rows
    right = np.square(sums.sum() - left_sums) / (rows.sum() - left_rows)
    return float((left + right).max())
