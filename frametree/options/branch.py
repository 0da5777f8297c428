"""The options that `grow` takes, for type checkers. A test holds them to `Options`."""

from typing import Literal, TypedDict

from frametree.options import CriterionName, Name, Names


class BranchOptions(TypedDict, total=False):
    features: Names | None
    exclude: Names | None
    groups: Name | None
    time: Name | None
    ids: Names | None
    calendar: bool | Literal["auto"]
    criterion: CriterionName | None
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: float | None
    min_samples_split: int | None
    min_weight_fraction_leaf: float | None
    min_gain: float | None
    prune: Literal["cv", "1se", "pessimistic"] | None
    folds: int | str
    category_guard: bool
    missing: Literal["learn", "surrogate"]
    first_split: Name | None
    seed: int
    threads: int | None
    progress: bool | None
