"""The records in which a target's rows travel."""

from typing import NamedTuple, TypeGuard

import polars as pl

from frametree.runtime.compiled import Array
from frametree.targets.lifetimes import Lifetimes
from frametree.targets.trial import Trial


class Exposures(NamedTuple):
    """The recorded rows of counts. A block holds only their rates and weights."""

    exposure: Array


# What was recorded of each row, where recoding it as one number and a weight would lose something.
Recorded = Exposures | Lifetimes | Trial


class Recoded(NamedTuple):
    """A target as a split criterion takes it."""

    values: pl.Series
    exposure: Array | None = None  # by which each row's weight is multiplied
    recorded: Recorded | None = None


class Outcomes(NamedTuple):
    """The rows that have a target, as metrics and figures take them."""

    target: Array  # recoded, so that a class is its index, and a count with an exposure is a rate
    weight: Array  # includes the row's count, but not its exposure or its class's weight
    exposure: Array
    counts: Array  # how many rows each stands for
    recorded: Recorded | None


def exposure_of(recorded: Recorded | None) -> Array | int:
    """Return each row's exposure, or 1 if the target has none."""
    return recorded.exposure if isinstance(recorded, Exposures) else 1


def has_groups(recorded: Recorded | None) -> TypeGuard[Lifetimes | Trial]:
    return isinstance(recorded, Lifetimes | Trial)
