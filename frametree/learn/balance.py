"""Test whether a feature differs between the arms of a trial by more than chance would make it.

The test is Pearson's χ² on its levels or deciles. Where whole groups were given an arm, the
variance is that of dealing out groups (Hansen and Bowers, 2008).
"""

from collections.abc import Collection
from statistics import NormalDist

import numpy as np

from frametree.encode.batch import Block
from frametree.encode.bins import sample_keys
from frametree.encode.encoding import Encoding
from frametree.features.feature import Feature
from frametree.features.keys import MISSING
from frametree.runtime.compiled import Array
from frametree.targets.trial import Trial

_FALSE_ALARMS = 0.001  # over all the features
_FEWEST_EXPECTED = 5  # rows of the smaller arm in a bin, for χ² to hold
_MOST_GROUPED_BINS = 30
_DECILES = np.arange(1, 10) / 10


def unbalanced_columns(
    block: Block, encoding: Encoding, trial: Trial, exempt: Collection[str]
) -> list[str]:
    """Return the columns that differ between the arms, from the most to the least."""
    tested = [i for i, feature in enumerate(encoding.features) if feature.source not in exempt]
    critical = NormalDist().inv_cdf(1 - _FALSE_ALARMS / max(len(tested), 1))
    test, scores = _Test(trial), dict[str, float]()
    for index in tested:
        feature = encoding.features[index]
        if (score := test.z_score(block.keys_of(index), feature)) > critical:
            scores[feature.source] = max(score, scores.get(feature.source, 0))
    return sorted(scores, key=lambda name: -scores[name])


def design_effect(trial: Trial) -> float:
    """Return how many rows tell as much of the arms as one that was dealt out alone (Kish)."""
    group = trial.group_numbers()
    correlation = _intraclass_correlation(trial.arm - trial.arm.mean(), group)
    return float(1 + correlation * (np.bincount(group)[group].mean() - 1))


class _Test:
    def __init__(self, trial: Trial) -> None:
        self._weight = trial.weight
        residual = trial.arm - np.average(trial.arm, weights=trial.weight)
        self._amounts = trial.weight * residual
        self._variance = (self._amounts @ self._amounts) / (trial.weight @ trial.weight)
        smaller_share = min(trial.arm.mean(), 1 - trial.arm.mean())
        self._fewest_rows = min(_FEWEST_EXPECTED / smaller_share, len(residual) * smaller_share)
        self._correlation = 0.0  # between the arms of two rows of one group
        if not np.isnan(trial.group).all():
            self._group = trial.group_numbers()
            self._correlation = _intraclass_correlation(residual, self._group)

    def z_score(self, keys: Array, feature: Feature) -> float:
        """Return χ² as a normal deviate, by Wilson and Hilferty's cube root."""
        bins = self._pooled(_bins(keys, feature))
        if not (freedom := int(bins.max())):
            return 0.0
        differences = np.bincount(bins, self._amounts)
        squares = np.bincount(bins, np.square(self._weight))
        if self._correlation:
            covariance = self._variance * self._grouped_products(bins, squares)
            solution, _, freedom, _ = np.linalg.lstsq(covariance, differences, rcond=1e-9)
            statistic, freedom = differences @ solution, max(int(freedom), 1)
        else:
            statistic = (np.square(differences) / squares).sum() / self._variance
        spread = 2 / (9 * freedom)
        return float((np.cbrt(statistic / freedom) - 1 + spread) / np.sqrt(spread))

    def _pooled(self, bins: Array) -> Array:
        """Number the bins from 0, with the small ones pooled, and with another if still small."""
        rows = np.bincount(bins)
        largest = np.argsort(-rows, kind="stable")[: np.count_nonzero(rows >= self._fewest_rows)]
        largest = largest[:_MOST_GROUPED_BINS] if self._correlation else largest
        has_own_pool = rows.sum() - rows[largest].sum() >= self._fewest_rows
        numbers = np.full(len(rows), max(len(largest) - (not has_own_pool), 0))
        numbers[largest] = np.arange(len(largest))
        return np.asarray(numbers[bins])

    def _grouped_products(self, bins: Array, squares: Array) -> Array:
        """Sum the products of the bins' centred indicators over rows, and over pairs in a group."""
        size = len(squares)
        shares = np.bincount(bins, self._weight) / self._weight.sum()
        cells = np.bincount(self._group * size + bins, self._weight, (self._group.max() + 1) * size)
        by_group = cells.reshape(-1, size)
        by_group = by_group - by_group.sum(axis=1, keepdims=True) * shares
        centred = np.eye(size) - shares
        of_rows = (centred.T * squares) @ centred
        return np.asarray(of_rows + self._correlation * (by_group.T @ by_group - of_rows))


def _bins(keys: Array, feature: Feature) -> Array:
    """Number each row's level or decile. Gaps have a bin of their own."""
    is_known = keys != MISSING
    if feature.has_levels or not is_known.any():
        return np.where(is_known, keys + 1, 0)
    cuts = np.unique(np.quantile(sample_keys(keys[is_known], 5000), _DECILES, method="lower"))
    # A value that is a cut has its own bin too, since a run of zeros often means "none".
    below, up_to = (np.searchsorted(cuts, keys, side) for side in ("left", "right"))
    is_common = np.bincount(below[below != up_to], minlength=len(cuts) + 1) > len(keys) / 10
    return np.where(is_known, 1 + 2 * below + ((below != up_to) & is_common[below]), 0)


def _intraclass_correlation(residual: Array, group: Array) -> float:
    sums, rows = np.bincount(group, residual), np.bincount(group)
    own_squares = np.bincount(group, np.square(residual))
    possible = (rows - 1) @ own_squares  # if each group had one arm
    return float(np.clip((sums @ sums - own_squares.sum()) / (possible or np.inf), 0, 1))
