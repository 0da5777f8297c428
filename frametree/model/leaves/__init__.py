"""What nodes predict: a value, class shares or an equation. Inner nodes have one too."""

from frametree.model.leaves.base import Leaves
from frametree.model.leaves.constants import Constants
from frametree.model.leaves.equations import Equations
from frametree.model.leaves.shares import Shares
from frametree.options import Task

__all__ = ["KINDS", "Leaves", "leaves_for"]
KINDS: tuple[type[Leaves], ...] = (Constants, Shares, Equations)


def leaves_for(task: Task, leaf: str) -> type[Leaves]:
    return Shares if task == "classification" else Equations if leaf == "linear" else Constants
