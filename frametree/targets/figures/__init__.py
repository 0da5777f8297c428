"""The statistics of the rows at each node, for each type of target."""

from typing import Any

from frametree.runtime.errors import FrametreeError
from frametree.targets.base import Target
from frametree.targets.classes import Classes
from frametree.targets.counts import Counts
from frametree.targets.effects import Effects
from frametree.targets.figures.base import Figures, Observed
from frametree.targets.figures.classes import ClassFigures
from frametree.targets.figures.effects import EffectFigures
from frametree.targets.figures.numbers import CountFigures, NumberFigures
from frametree.targets.figures.survival import SurvivalFigures
from frametree.targets.numbers import Numbers
from frametree.targets.survival import Survival

__all__ = ["Figures", "Observed", "figures_for", "require_survival"]

_FIGURES: dict[type[Target], type[Figures[Any, Any]]] = {
    Numbers: NumberFigures,
    Counts: CountFigures,
    Classes: ClassFigures,
    Survival: SurvivalFigures,
    Effects: EffectFigures,
}


def figures_for(target_type: Target) -> Figures[Any, Any]:
    return _FIGURES[type(target_type)](target_type)


def require_survival(figures: Figures[Any, Any], caller: str) -> SurvivalFigures:
    """Return a survival tree's figures, and refuse those of any other tree."""
    if not isinstance(figures, SurvivalFigures):
        raise FrametreeError(f"{caller} needs a survival tree, which event= fits.")
    return figures
