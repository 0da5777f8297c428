"""What "more than chance" means, wherever a fit or a check asks.

A gain is measured in units of one row's noise variance, so that a model with k idle parameters
gains a χ² with k degrees of freedom. The search picks the best of many candidates, so the functions
here allow for the number of tests. The fixed gains do not, and are rules of thumb: each is the
square of a z-score from 2 to 5.
"""

import math
from statistics import NormalDist

import numpy as np

from frametree.runtime.compiled import Array, inline

FALSE_ALARM_RATE = 0.05
CUTS_PER_COLUMN = 10  # a column's cuts are correlated, and act like so many independent tests

# What the best of many candidates gains when none of them is real.
BEST_CUT_GAIN = 10.0
BEST_TERM_GAIN = 4.0

# What must be gained by a model or a change for which no held-out rows vouch.
NUISANCE_GAIN = 8.0  # by an effect tree's nuisance model, over a constant
SCORECARD_CHANGE_GAIN = 4.0  # by a change to one term, at a scorecard's node
SCORECARD_SPLIT_GAIN = 25.0  # by a scorecard's split, which frees several slopes


def critical_log_ratio(n_tests: float) -> float:
    """Return the log-likelihood ratio that one of so many tests must exceed to be significant.

    Chance exceeds x less than once in e^x (Chernoff's bound), and the tests share the false alarm
    rate (Bonferroni's correction).
    """
    return math.log(n_tests / FALSE_ALARM_RATE)


def critical_gain(n_tests: float) -> float:
    """Return the gain, or squared z-score, that one of so many tests must exceed."""
    return 2 * critical_log_ratio(n_tests)


def critical_z_score(n_tests: int, false_alarm_rate: float) -> float:
    """Return the z-score that one of so many one-sided tests must exceed."""
    return NormalDist().inv_cdf(1 - false_alarm_rate / n_tests)


def chi_squared_bound(freedom: Array | int, rarity: float) -> Array:
    """Return a value that χ² exceeds less than once in e^rarity (Laurent and Massart, 2000)."""
    return np.asarray(freedom + 2 * np.sqrt(freedom * rarity) + 2 * rarity)


def chi_squared_z_score(statistic: float, freedom: int) -> float:
    """Return a χ² statistic as a normal deviate (Wilson and Hilferty, 1931)."""
    variance = 2 / (9 * freedom)
    return float((np.cbrt(statistic / freedom) - 1 + variance) / np.sqrt(variance))


@inline
def best_subset_gain(n_levels: int) -> float:
    """Return what the best subset of so many idle levels gains beyond a split of two.

    Parting levels by the sign of their noise explains 2/π of their χ². The second term is a margin
    for the spread about that.
    """
    extra_levels = n_levels - 2
    return 2 / math.pi * extra_levels + 2 * math.sqrt(extra_levels)


def two_proportion_log_ratio(
    first_count: Array | float, first_rows: float, second_count: Array | float, second_rows: float
) -> Array:
    """Return the log-likelihood ratio of two binomial proportions against a common one."""
    apart = _binomial_log_likelihood(first_count, first_rows)
    apart = apart + _binomial_log_likelihood(second_count, second_rows)
    pooled = _binomial_log_likelihood(first_count + second_count, first_rows + second_rows)
    return np.asarray(apart - pooled)


def _binomial_log_likelihood(count: Array | float, rows: float) -> Array:
    counts = np.maximum(np.array([count, rows - count]), 1e-300)
    return np.asarray((counts * np.log(counts / rows)).sum(axis=0))


def proportions_differ(
    first_count: Array | float,
    first_rows: float,
    second_count: Array | float,
    second_rows: float,
    n_tests: int,
) -> bool:
    """Return whether any count's share differs between two samples, as one of so many tests."""
    log_ratios = two_proportion_log_ratio(first_count, first_rows, second_count, second_rows)
    return bool(log_ratios.max() > critical_log_ratio(n_tests * log_ratios.size))


def histograms_differ(first: Array, second: Array, n_tests: int) -> bool:
    """Return whether two samples fill the same bins differently, as one of so many tests.

    Each bin is tested, and so is each run of bins from the first, which shows a slow slide.
    """

    def bins_and_runs(histogram: Array) -> Array:
        # The other runs are a single bin, all bins but one, and all bins.
        return np.append(histogram, histogram.cumsum()[1:-2])

    return proportions_differ(
        bins_and_runs(first), first.sum(), bins_and_runs(second), second.sum(), n_tests
    )


def stability_index_by_chance(n_bins: int, first_rows: float, second_rows: float) -> float:
    """Return the mean population stability index between two samples of one population."""
    return (n_bins - 1) * (1 / first_rows + 1 / second_rows)


def critical_difference(variance: float, n_tests: int) -> float:
    """Return the size that a difference with this variance must exceed, in one of so many tests."""
    return math.sqrt(critical_gain(n_tests) * variance)


def best_split_gain(n_features: int) -> float:
    """Return an allowance for what the best split on any of so many idle features gains."""
    return 8 + 2 * math.log(n_features)
