"""The text that shows each type of target's figures."""

from typing import Any

from frametree.targets.base import Target
from frametree.targets.classes import Classes
from frametree.targets.counts import Counts
from frametree.targets.effects import Effects
from frametree.targets.numbers import Numbers
from frametree.targets.survival import Survival
from frametree.targets.wording.base import Wording
from frametree.targets.wording.classes import ClassWording
from frametree.targets.wording.effects import EffectWording
from frametree.targets.wording.numbers import CountWording, NumberWording
from frametree.targets.wording.survival import SurvivalWording

__all__ = ["Wording", "wording_for"]

_WORDINGS: dict[type[Target], type[Wording[Any]]] = {
    Numbers: NumberWording,
    Counts: CountWording,
    Classes: ClassWording,
    Survival: SurvivalWording,
    Effects: EffectWording,
}


def wording_for(target_type: Target) -> Wording[Any]:
    return _WORDINGS[type(target_type)](target_type)
