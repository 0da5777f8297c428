"""The three losses of `targets/losses.py` for one row, in the form that kernels can call."""

import math

from frametree.runtime.compiled import inline
from frametree.targets.losses import BinomialLoss, Loss, PoissonLoss, SquaredError

IDENTITY, LOG, LOGIT = range(3)
WIDEST_SCORE = 30.0  # on either side of the average, for a link that is not the identity
_LARGEST_EXPONENT = 600.0


def link_of(loss: Loss) -> int:
    return {SquaredError: IDENTITY, PoissonLoss: LOG, BinomialLoss: LOGIT}[type(loss)]


@inline
def mean_at(link: int, score: float) -> float:
    if link == IDENTITY:
        return score
    exponential = math.exp(min(score, _LARGEST_EXPONENT))
    return exponential if link == LOG else exponential / (1 + exponential)


@inline
def variance_at(link: int, mean: float) -> float:
    """Return the Hessian of half a row's deviance, which is kept above 0 to be divided by."""
    if link == IDENTITY:
        return 1.0
    return max(mean, 1e-200) if link == LOG else max(mean * (1 - mean), 1e-12)


@inline
def deviance_at(link: int, response: float, score: float, mean: float) -> float:
    if link == IDENTITY:
        return (response - mean) * (response - mean)
    if link == LOG:
        return 2 * (mean + (response * (math.log(response) - score - 1) if response else 0.0))
    # The commoner class has the greater probability, whose logarithm loses no digits.
    return 2 * (max(score, 0.0) - response * score - math.log(max(mean, 1 - mean)))
