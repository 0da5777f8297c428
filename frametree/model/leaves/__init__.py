"""What nodes predict: a value, class shares or an equation. Inner nodes have one too."""

from frametree.model.leaves.base import Leaves
from frametree.model.leaves.constants import Constants
from frametree.model.leaves.equations import Equations
from frametree.model.leaves.scorecards import ClassScorecards, Scorecards
from frametree.model.leaves.shares import Shares
from frametree.options import Task
from frametree.runtime.errors import FrametreeError

__all__ = ["KINDS", "Leaves", "equations_of", "leaves_for"]

KINDS: tuple[type[Leaves], ...] = (Constants, Shares, Equations)  # whose columns every table has


def leaves_for(task: Task, leaf: str) -> type[Leaves]:
    is_classes = task == "classification"
    constant, card = (Shares, ClassScorecards) if is_classes else (Constants, Scorecards)
    return {"constant": constant, "linear": Equations, "scorecard": card}[leaf]


def equations_of(leaves: Leaves, what: str) -> Equations:
    if not isinstance(leaves, Equations):
        raise FrametreeError(
            f'{what} reads equations, and this tree has none. Fit with leaf="scorecard" or '
            '"linear", or use rules() and shap().'
        )
    return leaves
