"""The target's sums for each value of a column, which show what the column's values tell of it."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from frametree.encode.block import Block
from frametree.features.keys import MISSING
from frametree.folds.hashing import is_in_share, shuffled
from frametree.folds.rows import Column, Keys, Rows
from frametree.runtime.compiled import Array
from frametree.significance import critical_z_score

MOST_LISTED = 10_000  # values. Of a column with more, a large table sums only a sample
_SAMPLE_ROWS = 100_000
_MOST_CLASSES = 8  # more are pooled into so many
_FALSE_ALARM_RATE = 0.001
_FEWEST_FOR_SHOCKS = 5  # times; among fewer, a shock cannot be told from a trend
# A lag is taken for a cycle if its mean square is under this share of the neighbours'. A lesser
# fall may be chance, among so many lags.
_CYCLE_SHARE = 0.5
_LONGEST_CYCLE = 12  # times, which covers the days of a week and the months of a year


class Values(NamedTuple):
    """The rows of each of a column's values, or of a random share of them."""

    keys: Array  # sorted
    rows: Array
    share: float

    @property
    def n_values(self) -> float:
        return len(self.keys) / self.share

    @property
    def unique_share(self) -> float:
        """The share of the rows with a value that have it to themselves."""
        return float(np.count_nonzero(self.rows == 1) / max(self.rows.sum(), 1))


class ValueSums(NamedTuple):
    """Sums by value, for all of a column's values or for a random share of them."""

    keys: Array  # sorted
    rows: Array
    weight: Array
    squares: Array  # of the target, weighted
    sums: Array  # of the target, or with a column for each class
    share: float

    @property
    def values(self) -> Values:
        return Values(self.keys, self.rows, self.share)

    def variance_shares(self) -> "VarianceShares":
        """Divide the target's variance, as in a one-way analysis of variance."""
        weight = self.weight[:, None]
        mean = self.sums.sum(axis=0) / weight.sum()
        total = self.squares.sum() - weight.sum() * (mean @ mean)
        if not total > 0:
            return VarianceShares(0.0, 0.0, 0.0)
        deviations = (self.sums / weight - mean) * np.sqrt(weight / total)
        between = float(np.square(deviations).sum())
        noise = (1 - between) / max(self.rows.sum() - len(self.keys), 1)
        by_value = max(between - (len(self.keys) - 1) * noise, 0)
        return VarianceShares(
            by_value=by_value,
            by_neighbours=_shared_with_neighbours(deviations, self.weight),
            memorised=min(_unlike_neighbours(deviations, self.weight, noise), by_value),
        )

    def design_effect(self) -> float:
        """Return how many times a mean over these times varies more than independent rows' would.

        The rows of one time share its shock (Kish, 1965). Shocks are measured by the differences
        between neighbouring times, or those a cycle apart, so that a trend or a cycle is not one.
        """
        n_times = len(self.keys)
        n_rows = self.rows.sum()
        if n_times < _FEWEST_FOR_SHOCKS or n_rows == n_times:
            return 1.0
        means = self.sums / self.weight[:, None]
        within = max(self.squares.sum() - (means * self.sums).sum(), 0) / (n_rows - n_times)
        lags = range(1, min(_LONGEST_CYCLE, n_times // 3) + 1)
        by_lag = [_mean_square_at(lag, means, self.weight) for lag in lags]
        between = min(by_lag) if min(by_lag) < _CYCLE_SHARE * by_lag[0] else by_lag[0]
        if between <= within:
            return 1.0
        shock = (between - within) / (n_rows / n_times)
        return float(between / (within + shock))


class VarianceShares(NamedTuple):
    by_value: float  # that the values explain, beyond chance
    by_neighbours: float  # that the values next to each would explain in its place
    memorised: float  # that only a row's own value explains, and so is lost on a new value


def count_by_value(rows: Rows, column: Column) -> Values:
    """Return a column's values from its profile, or from its rows where that has only bins."""
    if counts := column.exact_counts(rows.encoding):
        return Values(counts.keys, counts.rows, share=1.0)
    return sum_by_value(rows, column.keys).values


def sum_by_value(rows: Rows, keys_of: Keys) -> ValueSums:
    encoding = rows.encoding
    n_classes = min(encoding.n_classes, _MOST_CLASSES)

    def over(share: float) -> ValueSums:
        measure = functools.partial(_sum_part, keys_of, n_classes, encoding.target_centre, share)
        return functools.reduce(_add, rows.by_part(measure))

    sums = over(min(_SAMPLE_ROWS / encoding.rows, 1))
    return over(1) if sums.share < 1 and sums.values.n_values <= MOST_LISTED else sums


def _sum_part(
    keys_of: Keys, n_classes: int, centre: float, share: float, block: Block
) -> ValueSums:
    place, keys = pd.factorize(keys_of(block))
    is_kept = (keys != MISSING) & is_in_share(shuffled(keys, 0), share)
    kept = np.flatnonzero(is_kept)
    kept = kept[keys[kept].argsort()]

    def summed(amounts: Array | None) -> Array:
        return np.bincount(place, amounts, len(keys))[kept]

    weight = summed(block.weight)
    if n_classes:
        cell = place * n_classes + block.target.astype(np.intp) % n_classes
        sums = np.bincount(cell, block.weight, len(keys) * n_classes).reshape(-1, n_classes)[kept]
        return ValueSums(keys[kept], summed(None), weight, weight, sums, share)
    centred = block.target - centre
    weighted = block.weight * centred
    squares = summed(weighted * centred)
    return ValueSums(keys[kept], summed(None), weight, squares, summed(weighted)[:, None], share)


def _add(first: ValueSums, second: ValueSums) -> ValueSums:
    keys, place = np.unique(np.append(first.keys, second.keys), return_inverse=True)

    def added(one: Array, other: Array) -> Array:
        totals = np.zeros((len(keys), *one.shape[1:]), one.dtype)
        totals[place[: len(one)]] = one
        totals[place[len(one) :]] += other
        return totals

    return ValueSums(
        keys=keys,
        rows=added(first.rows, second.rows),
        weight=added(first.weight.astype(float), second.weight),
        squares=added(first.squares.astype(float), second.squares),
        sums=added(first.sums.astype(float), second.sums),
        share=first.share,
    )


def _shared_with_neighbours(deviations: Array, weight: Array) -> float:
    """Return the covariance of each value's mean with its neighbours', or 0 if it is by chance.

    The deviations are scaled by the roots of their weights. The test is of Moran's I (1950), for
    each of several numbers of neighbours.
    """
    widths = 2 ** np.arange(max(len(deviations) // 4, 1).bit_length())
    critical = critical_z_score(len(widths), _FALSE_ALARM_RATE)
    deviations = deviations - deviations.mean(axis=0)  # which uneven weights leave off centre
    squares = np.square(deviations).sum(axis=1)
    roots = np.sqrt(weight / weight.sum())
    best = 0.0
    for width in widths.tolist():
        products = float((deviations * _sum_of_next(deviations, width)).sum())
        variance = float(squares @ _sum_of_next(squares, width))
        if products > critical * np.sqrt(max(variance, 0)):
            best = max(best, products / float(roots @ _sum_of_next(roots, width)))
    return best


def _unlike_neighbours(deviations: Array, weight: Array, noise: float) -> float:
    """Return the variance of the values' own levels, from how far each lies off its neighbours.

    A trend cancels in those second differences, and a level of variance 1 gives them 1.5.
    """
    if len(weight) < 3:
        return 0.0
    shares = weight / weight.sum()
    means = deviations / np.sqrt(shares)[:, None]
    squares = np.square(means[1:-1] - means[:-2] / 2 - means[2:] / 2).sum(axis=1)
    precision = 1 / (1 / shares[1:-1] + 0.25 / shares[:-2] + 0.25 / shares[2:])
    return max(float((precision * squares - noise).sum() / (1.5 * precision.sum())), 0.0)


def _mean_square_at(lag: int, means: Array, weight: Array) -> float:
    """Return the mean square between values, from their differences at this lag less any drift."""
    differences = means[lag:] - means[:-lag]
    precision = 1 / (1 / weight[lag:] + 1 / weight[:-lag])
    differences -= np.average(differences, axis=0, weights=precision)
    return float(precision @ np.square(differences).sum(axis=1) / (len(differences) - 1))


def _sum_of_next(values: Array, width: int) -> Array:
    """Return for each value the sum of the `width` that follow it."""
    running = values.cumsum(axis=0)
    last = np.minimum(np.arange(len(values)) + width, len(values) - 1)
    return np.asarray(running[last] - running)
