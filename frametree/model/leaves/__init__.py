"""What nodes predict: a value, class shares or an equation. Inner nodes have one too."""

from frametree.model.leaves.base import Leaves
from frametree.model.leaves.constants import Constants
from frametree.model.leaves.equations import Equations
from frametree.model.leaves.scorecards import ClassScorecards, Scorecards
from frametree.model.leaves.shares import Shares
from frametree.options import Task
from frametree.runtime.errors import FrametreeError

__all__ = ["LEAF_TYPES", "Leaves", "equations_of", "leaves_for"]

LEAF_TYPES: tuple[type[Leaves], ...] = (
    Constants,
    Shares,
    Equations,
)  # whose columns every table has


def leaves_for(task: Task, leaf: str) -> type[Leaves]:
    """Return the class that implements the `leaf` option for this task."""
    by_option: dict[str, type[Leaves]]
    if task == "classification":
        by_option = {"constant": Shares, "linear": Equations, "scorecard": ClassScorecards}
    else:
        by_option = {"constant": Constants, "linear": Equations, "scorecard": Scorecards}
    return by_option[leaf]


def equations_of(leaves: Leaves, what: str) -> Equations:
    """Return leaves that are equations, or else refuse the method that `what` names."""
    if not isinstance(leaves, Equations):
        raise FrametreeError(
            f'{what} reads equations, and this tree has none. Fit with leaf="scorecard" or '
            '"linear", or use rules() and shap().'
        )
    return leaves
