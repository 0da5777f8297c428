"""What a tree is asked about its rows. Nothing else asks which kind of target it has."""

from collections.abc import Mapping
from typing import Any

from frametree.features.feature import Feature
from frametree.runtime.errors import FrametreeError
from frametree.targets.base import Target
from frametree.targets.counts import Counts
from frametree.targets.effects import Effects
from frametree.targets.numbers import Numbers
from frametree.targets.survival import Survival

__all__ = ["Target", "survival_of", "target_for"]


def target_for(column: Feature, options: Mapping[str, Any], settled: Mapping[str, Any]) -> Target:
    """The kind that the options ask for. Only the values can show that numbers are classes."""
    for recorded in (Survival, Effects):
        if options[recorded.role] is not None:
            return recorded(column, options, settled)
    return (Counts if options["criterion"] == "poisson" else Numbers)(column, options, settled)


def survival_of(kind: Target, what: str) -> Survival:
    if not isinstance(kind, Survival):
        raise FrametreeError(f"{what} needs a survival tree, which event= fits.")
    return kind
