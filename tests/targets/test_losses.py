"""Each loss's derivatives, against finite differences of its deviance and against scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error

from frametree.targets.losses import BinomialLoss, PoissonLoss, SquaredError

RNG = np.random.default_rng(0)
RAW = RNG.normal(size=50)
CASES = [
    (SquaredError(), RNG.normal(size=50), mean_squared_error),
    (PoissonLoss(), RNG.poisson(2, 50).astype(float), mean_poisson_deviance),
    (BinomialLoss(), RNG.integers(0, 2, 50).astype(float), lambda y, p: 2 * log_loss(y, p)),
]


@pytest.mark.parametrize(("loss", "response", "peer"), CASES)
def test_a_loss_has_the_usual_deviance_and_its_derivatives(loss, response, peer):
    mean = loss.inverse_link(RAW)
    assert loss.deviance(response, RAW).mean() == pytest.approx(peer(response, mean))
    assert [loss.link(value) for value in mean] == pytest.approx(RAW)

    step = 1e-4
    below, here, above = (loss.deviance(response, RAW + shift) / 2 for shift in (-step, 0, step))
    gradient, hessian = loss.gradient_hessian(response, RAW)
    assert gradient == pytest.approx((above - below) / (2 * step), abs=1e-6)
    assert hessian == pytest.approx((above - 2 * here + below) / step**2, abs=1e-5)
