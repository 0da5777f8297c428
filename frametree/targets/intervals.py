"""95% intervals for a share, a rate of events and a mean."""

import functools

import numpy as np

from frametree.runtime.compiled import Array

_Z = 1.959963984540054


def for_share(share: Array, rows: Array) -> tuple[Array, Array]:
    """Wilson's score interval."""
    pull = _Z**2 / rows
    middle, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return np.maximum((middle - half) / (1 + pull), 0), np.minimum((middle + half) / (1 + pull), 1)


def for_rate(rate: Array, exposure: Array) -> tuple[Array, Array]:
    """The score interval for a Poisson rate, which is the analogue of Wilson's."""
    pull = _Z**2 / exposure
    middle, half = rate + pull / 2, np.sqrt(pull * np.maximum(rate, 0) + pull**2 / 4)
    return np.maximum(middle - half, 0), middle + half


def for_mean(mean: Array, variance: Array, rows: Array) -> tuple[Array, Array]:
    """Student's interval, from the variance over the rows. NaN with under two of them."""
    freedom = np.where(rows > 2 - 1e-9, rows - 1, np.nan)
    half = np.exp(np.interp(1 / freedom, *_log_quantiles())) * np.sqrt(variance / freedom)
    return mean - half, mean + half


@functools.cache
def _log_quantiles() -> tuple[Array, Array]:
    """The log of Student's 97.5% quantile, by the inverse of the degrees of freedom.

    With t = √n tan θ, the density of θ is cos^(n-1) θ, which is simple to integrate.
    """
    inverses, quantiles = np.linspace(0, 1, 201), [_Z]
    for freedom in 1 / inverses[1:]:
        angle = np.linspace(0, np.pi / 2, 4001)
        density = np.cos(angle / 2 + np.roll(angle, 1) / 2)[1:] ** (freedom - 1)
        area = np.append(0, density.cumsum())
        quantiles.append(np.sqrt(freedom) * np.tan(np.interp(0.95 * area[-1], area, angle)))
    return inverses, np.log(quantiles)
