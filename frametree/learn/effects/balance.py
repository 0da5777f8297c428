"""Test each feature for balance: whether it differs between the arms by more than chance.

The test is Pearson's χ² on its levels or deciles. Where whole groups were given an arm, the
variance is that of cluster randomisation (Hansen and Bowers, 2008).
"""

from collections.abc import Collection

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.features.feature import Feature
from frametree.features.keys import MISSING
from frametree.runtime.compiled import Array
from frametree.significance import chi_squared_z_score, critical_z_score
from frametree.targets.trial import Trial

_FALSE_REFUSAL_RATE = 0.001  # over all the features, and low because it stops the fit
_FEWEST_EXPECTED = 5  # rows of the smaller arm in a bin, for χ² to hold
_MOST_GROUPED_BINS = 30
_DECILES = np.arange(1, 10) / 10


def unbalanced_columns(
    block: Block, encoding: Encoding, trial: Trial, exempt: Collection[str]
) -> list[str]:
    """Return the columns that differ between the arms, from the most to the least."""
    tested = [i for i, feature in enumerate(encoding.features) if feature.source not in exempt]
    critical = critical_z_score(max(len(tested), 1), _FALSE_REFUSAL_RATE)
    test = _BalanceTest(trial)
    z_scores: dict[str, float] = {}
    for index in tested:
        feature = encoding.features[index]
        z_score = test.z_score(block.keys_of(index), feature)
        if z_score > critical:  # a date is as unbalanced as its worst calendar part
            z_scores[feature.source] = max(z_score, z_scores.get(feature.source, 0))
    return sorted(z_scores, key=lambda name: -z_scores[name])


def design_effect_of_assignment(trial: Trial) -> float:
    """Return the design effect for the arms, which is 1 if rows were assigned one by one."""
    group = trial.group_numbers()
    correlation = _intraclass_correlation(trial.arm - trial.arm.mean(), group)
    mean_group_size = np.bincount(group)[group].mean()
    return float(1 + correlation * (mean_group_size - 1))


class _BalanceTest:
    """Holds what the tests of all the features share."""

    def __init__(self, trial: Trial) -> None:
        self._weight = trial.weight
        residual = trial.arm - np.average(trial.arm, weights=trial.weight)
        self._weighted_residual = trial.weight * residual
        squares = self._weighted_residual @ self._weighted_residual
        self._variance = squares / (trial.weight @ trial.weight)
        smaller_share = min(trial.arm.mean(), 1 - trial.arm.mean())
        self._fewest_rows = min(_FEWEST_EXPECTED / smaller_share, len(residual) * smaller_share)
        self._correlation = 0.0  # between the arms of two rows of one group
        if trial.has_groups:
            self._group = trial.group_numbers()
            self._correlation = _intraclass_correlation(residual, self._group)

    def z_score(self, keys: Array, feature: Feature) -> float:
        """Return one feature's χ² statistic, as a normal deviate."""
        bins = self._pool_small_bins(_bins(keys, feature))
        freedom = int(bins.max())
        if not freedom:
            return 0.0
        excess_treated = np.bincount(bins, self._weighted_residual)
        squared_weight = np.bincount(bins, np.square(self._weight))
        if not self._correlation:
            statistic = (np.square(excess_treated) / squared_weight).sum() / self._variance
            return chi_squared_z_score(statistic, freedom)
        covariance = self._variance * self._clustered_products(bins, squared_weight)
        solution, _, rank, _ = np.linalg.lstsq(covariance, excess_treated, rcond=1e-9)
        return chi_squared_z_score(excess_treated @ solution, max(int(rank), 1))

    def _pool_small_bins(self, bins: Array) -> Array:
        """Number the bins from 0, with the small ones pooled, and with another if still small."""
        rows = np.bincount(bins)
        large = np.argsort(-rows, kind="stable")[: np.count_nonzero(rows >= self._fewest_rows)]
        if self._correlation:
            large = large[:_MOST_GROUPED_BINS]
        pool_is_large = rows.sum() - rows[large].sum() >= self._fewest_rows
        pool = len(large) if pool_is_large else max(len(large) - 1, 0)
        numbers = np.full(len(rows), pool)
        numbers[large] = np.arange(len(large))
        return np.asarray(numbers[bins])

    def _clustered_products(self, bins: Array, squared_weight: Array) -> Array:
        """Sum the products of the bins' centred indicators over rows, and over pairs in a group."""
        n_bins = len(squared_weight)
        n_groups = self._group.max() + 1
        shares = np.bincount(bins, self._weight) / self._weight.sum()
        cells = np.bincount(self._group * n_bins + bins, self._weight, n_groups * n_bins)
        by_group = cells.reshape(n_groups, n_bins)
        by_group = by_group - by_group.sum(axis=1, keepdims=True) * shares
        centred = np.eye(n_bins) - shares
        within_rows = (centred.T * squared_weight) @ centred
        between_rows = by_group.T @ by_group - within_rows
        return np.asarray(within_rows + self._correlation * between_rows)


def _bins(keys: Array, feature: Feature) -> Array:
    """Number each row's level or decile. Missing values are bin 0."""
    is_present = keys != MISSING
    if feature.has_levels or not is_present.any():
        return np.where(is_present, keys + 1, 0)
    present = np.sort(keys[is_present])
    cuts = np.unique(present[((len(present) - 1) * _DECILES).astype(np.intp)])
    decile = np.searchsorted(cuts, keys, "left")
    is_at_cut = keys == cuts.take(decile, mode="clip")
    # A common value at a cut has a bin of its own, since a run of zeros often means "none".
    is_common_cut = np.bincount(decile[is_at_cut], minlength=len(cuts) + 1) > len(keys) / 10
    return np.where(is_present, 1 + 2 * decile + (is_at_cut & is_common_cut[decile]), 0)


def _intraclass_correlation(residual: Array, group: Array) -> float:
    """Return the correlation between two rows of one group, held between 0 and 1."""
    sums = np.bincount(group, residual)
    squares = np.bincount(group, np.square(residual))
    pair_products = sums @ sums - squares.sum()
    if_identical = (np.bincount(group) - 1) @ squares
    return float(np.clip(pair_products / (if_identical or np.inf), 0, 1))
