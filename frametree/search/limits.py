"""The limits on a tree's growth: as a caller states them, and as they bear on one tree."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.tolerances import SUM_TIE
from frametree.search.criteria.base import Criterion
from frametree.search.layout import Layout
from frametree.search.state import NodeLimits


@dataclass(frozen=True)
class Limits:
    """What holds for every tree of a fit. Each tree is given its own least leaf size."""

    max_depth: int | None = None
    max_leaves: int | None = None
    min_split: int = 2
    min_gain: float = 0.0
    min_weight_fraction: float = 0.0
    guards_categories: bool = True
    finds_surrogates: bool = False
    first_feature: str | None = None  # that the root must split on
    memory_limit: int | None = None


def limits_of(options: Options) -> Limits:
    return Limits(
        max_depth=options.max_depth,
        max_leaves=options.max_leaf_nodes,
        min_split=options.min_samples_split,
        min_gain=options.min_gain,
        min_weight_fraction=options.min_weight_fraction_leaf,
        guards_categories=options.category_guard,
        finds_surrogates=options.missing == "surrogate",
        first_feature=None if options.first_split is None else str(options.first_split),
        memory_limit=options.memory_bytes,
    )


class Job(NamedTuple):
    """One tree, or subtree, to grow."""

    layout: Layout
    criterion: type[Criterion]
    limits: NodeLimits
    is_allowed: Array  # by feature: whether a split may use it
    max_leaves: int | None
    memory_limit: int | None
    depth: int = 0


def job_for(
    layout: Layout,
    criterion: type[Criterion],
    limits: Limits,
    is_allowed: Array | None,
    min_leaf: int,
    share: float = 1.0,
    min_error_to_split: float = 0.0,
) -> Job:
    """Return the job for a tree on rows that hold `share` of the table's weight."""
    min_weight = limits.min_weight_fraction * layout.total_weight * share
    if layout.counted_row_weight is not None:
        min_weight = max(min_weight, min_leaf * layout.counted_row_weight)
        min_leaf = 1
    unlimited = layout.n_rows + 1
    first_feature = limits.first_feature
    node_limits = NodeLimits(
        max_depth=unlimited if limits.max_depth is None else min(limits.max_depth, unlimited),
        min_leaf=min(min_leaf, unlimited),
        min_split=min(max(limits.min_split, 2 * min_leaf), unlimited),
        min_gain=float(limits.min_gain * share),
        min_weight=min_weight * (1 - SUM_TIE),
        lowest_value=criterion.lowest_value,
        guard=limits.guards_categories,
        surrogates=limits.finds_surrogates,
        first_column=-1 if first_feature is None else layout.names.index(first_feature),
        min_error_to_split=min_error_to_split,
    )
    if is_allowed is None:
        is_allowed = np.ones(layout.n_features, bool)
    return Job(layout, criterion, node_limits, is_allowed, limits.max_leaves, limits.memory_limit)
