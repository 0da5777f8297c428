"""The types of target: numbers, counts, classes, survival times and treatment effects.

Each type has three classes, so that reports and exports never ask which type they have.

- Its `Target`, here, is what a fit and a prediction need.
- Its `Figures`, in `figures/`, are the statistics of the rows at each node.
- Its `Wording`, in `wording/`, is the text that shows them.

A new way of summarising the same numbers, such as the median, is not a type of target but a split
criterion, in `search/criteria/`.
"""

from collections.abc import Mapping
from typing import Any

from frametree.features.feature import Feature
from frametree.targets.base import Target
from frametree.targets.counts import Counts
from frametree.targets.effects import Effects
from frametree.targets.numbers import Numbers
from frametree.targets.survival import Survival

__all__ = ["Target", "target_for"]


def target_for(column: Feature, options: Mapping[str, Any], settled: Mapping[str, Any]) -> Target:
    """Return the type of target that the options ask for.

    It is never `Classes`, since only the values can show that: `Encoding.target_type` does.
    """
    if options["event"] is not None:
        return Survival(column, options, settled)
    if options["treatment"] is not None:
        return Effects(column, options, settled)
    if options["criterion"] == "poisson":
        return Counts(column, options, settled)
    return Numbers(column, options, settled)
