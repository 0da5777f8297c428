"""What a tree is asked about its rows. Nothing else asks which kind of target it has."""

from collections.abc import Mapping
from typing import Any

from frametree.features.feature import Feature
from frametree.targets.base import Target
from frametree.targets.counts import Counts
from frametree.targets.numbers import Numbers

__all__ = ["Target", "target_for"]


def target_for(column: Feature, options: Mapping[str, Any], settled: Mapping[str, Any]) -> Target:
    """The kind that the options ask for. Only the values can show that numbers are classes."""
    kind = Counts if options["criterion"] == "poisson" else Numbers
    return kind(column, options, settled)
