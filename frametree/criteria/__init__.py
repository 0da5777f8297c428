"""For each criterion: its statistics, its gain, its leaf value and its held-out loss."""

from frametree.criteria.absolute import AbsoluteError
from frametree.criteria.base import Criterion
from frametree.criteria.classification import Entropy, Gini
from frametree.criteria.linear import Linear
from frametree.criteria.regression import Poisson, SquaredError

_BY_NAME: dict[str, type[Criterion]] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "poisson": Poisson,
    "gini": Gini,
    "entropy": Entropy,
}


def criterion_for(name: str, leaf: str) -> type[Criterion]:
    return Linear if leaf == "linear" else _BY_NAME[name]
