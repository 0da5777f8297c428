"""95% confidence intervals for a proportion, a rate of events, a share surviving and a mean."""

import functools

import numpy as np

from frametree.runtime.compiled import Array

Z_95 = 1.959963984540054


def for_proportion(proportion: Array, rows: Array) -> tuple[Array, Array]:
    """Return the score interval (Wilson, 1927)."""
    prior_weight = Z_95**2 / rows
    middle = proportion + prior_weight / 2
    half_width = np.sqrt(prior_weight * proportion * (1 - proportion) + prior_weight**2 / 4)
    low = (middle - half_width) / (1 + prior_weight)
    high = (middle + half_width) / (1 + prior_weight)
    return np.maximum(low, 0), np.minimum(high, 1)


def for_rate(rate: Array, exposure: Array) -> tuple[Array, Array]:
    """Return the score interval for a Poisson rate, which is the analogue of Wilson's."""
    prior_weight = Z_95**2 / exposure
    middle = rate + prior_weight / 2
    half_width = np.sqrt(prior_weight * np.maximum(rate, 0) + prior_weight**2 / 4)
    return np.maximum(middle - half_width, 0), middle + half_width


def for_survival(surviving: Array, log_error: Array) -> tuple[Array, Array]:
    """Return the log-log interval for a share surviving, from the standard error of its log."""
    is_between = (surviving > 0) & (surviving < 1)
    spread = Z_95 * log_error / -np.log(np.where(is_between, surviving, 0.5))
    power = np.exp(np.minimum(spread, 50) * is_between)
    return surviving**power, surviving ** (1 / power)


def for_mean(mean: Array, variance: Array, rows: Array) -> tuple[Array, Array]:
    """Return Student's t interval, from the rows' biased variance. It is NaN under two rows."""
    freedom = np.where(rows > 2 - 1e-9, rows - 1, np.nan)
    quantile = np.exp(np.interp(1 / freedom, *_log_t_quantiles()))
    half_width = quantile * np.sqrt(variance / freedom)
    return mean - half_width, mean + half_width


@functools.cache
def _log_t_quantiles() -> tuple[Array, Array]:
    """Tabulate the log of Student's 97.5% quantile, by the inverse of the degrees of freedom.

    With t = √n tan θ, the density of θ is cos^(n-1) θ, which is simple to integrate.
    """
    inverse_freedoms = np.linspace(0, 1, 201)
    angles = np.linspace(0, np.pi / 2, 4001)
    midpoints = angles[1:] / 2 + angles[:-1] / 2
    quantiles = [Z_95]
    for freedom in 1 / inverse_freedoms[1:]:
        density = np.cos(midpoints) ** (freedom - 1)
        area = np.append(0, density.cumsum())
        angle = np.interp(0.95 * area[-1], area, angles)
        quantiles.append(np.sqrt(freedom) * np.tan(angle))
    return inverse_freedoms, np.log(quantiles)
