"""The split criteria. Each defines a node's statistics, a cut's gain and a leaf's value."""

from frametree.search.criteria.absolute import AbsoluteError
from frametree.search.criteria.base import Criterion
from frametree.search.criteria.classification import Entropy, Gini
from frametree.search.criteria.linear import Linear
from frametree.search.criteria.regression import Poisson, SquaredError

_BY_NAME: dict[str, type[Criterion]] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "poisson": Poisson,
    "gini": Gini,
    "entropy": Entropy,
}


def criterion_for(name: str, has_regressors: bool = False) -> type[Criterion]:
    """Return a criterion by its name. With regressors, squared error is that about a linear fit."""
    return Linear if has_regressors else _BY_NAME[name]
