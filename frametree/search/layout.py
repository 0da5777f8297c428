"""What a search must know of a block, besides its arrays."""

from dataclasses import dataclass, replace

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.runtime.compiled import Array
from frametree.search.budget import class_bytes


@dataclass(frozen=True)
class Layout:
    """How a block's keys and weights are to be read."""

    # By feature
    names: tuple[str, ...]
    is_category: Array  # whether it is split by subsets of levels, and not by a cut
    n_levels: Array
    has_float_keys: Array
    directions: Array  # 1 or -1 where it is monotone, and else 0
    pools_rare: Array  # whether the category guard moves its rare levels as one

    priors: Array  # by class: what its weight is multiplied by, for costs. Empty for regression
    is_weighted: bool  # whether some row counts other than 1
    n_rows: int  # of the whole table, of which a block may hold only some
    total_weight: float
    # Where a row stands for many, only weight can count rows. This is the most that one weighs.
    counted_row_weight: float | None
    node_bytes: int  # that each node's classes take at the peak

    @property
    def n_features(self) -> int:
        return len(self.names)

    @property
    def n_classes(self) -> int:
        return len(self.priors)

    def only(self, features: Array) -> "Layout":
        """Return the layout of a block that keeps only these features."""
        return replace(
            self,
            names=tuple(self.names[feature] for feature in features),
            is_category=self.is_category[features],
            n_levels=self.n_levels[features],
            has_float_keys=self.has_float_keys[features],
            directions=self.directions[features],
            pools_rare=self.pools_rare[features],
        )

    def for_regression_on(self, block: Block, is_weighted: bool) -> "Layout":
        """Return the layout of the same features with another target, such as residuals."""
        return replace(
            self,
            directions=np.zeros_like(self.directions),
            priors=np.empty(0),
            is_weighted=is_weighted,
            n_rows=len(block),
            total_weight=float(block.weight.sum()),
            counted_row_weight=None if self.counted_row_weight is None else 1.0,
            node_bytes=0,
        )


def layout_of(encoding: Encoding) -> Layout:
    features = encoding.features
    classes = encoding.classes
    counted_row_weight = None
    if encoding.roles.max_count > 1:
        counted_row_weight = float(max(classes.weights * classes.priors)) if classes else 1.0
    return Layout(
        names=tuple(feature.name for feature in features),
        is_category=np.array([feature.kind == "category" for feature in features]),
        n_levels=np.array([feature.n_levels for feature in features]),
        has_float_keys=encoding.has_float_keys,
        directions=encoding.directions,
        pools_rare=encoding.pools_rare,
        priors=classes.priors if classes else np.empty(0),
        is_weighted=encoding.weighted,
        n_rows=encoding.rows,
        total_weight=encoding.weight,
        counted_row_weight=counted_row_weight,
        node_bytes=class_bytes(encoding),
    )
