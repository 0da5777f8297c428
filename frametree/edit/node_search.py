"""Search the rows of one node for a single split."""

from dataclasses import dataclass, replace

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.learn.learner import Refitter
from frametree.model.grown import Grown
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers
from frametree.search.grower import Grower, Problem
from frametree.search.limits import Limits, limits_of


@dataclass(frozen=True)
class NodeSearch:
    """One node's rows as the search sees them, with the encoding that names what it finds."""

    problem: Problem
    encoding: Encoding
    limits: Limits
    min_leaf: int
    threads: int | None

    @property
    def block(self) -> Block:
        assert isinstance(self.problem.block, Block)
        return self.problem.block

    def allows(self, feature: int) -> bool:
        """Tell whether the tree's kind of leaf allows a split on this feature."""
        return self.problem.is_allowed is None or bool(self.problem.is_allowed[feature])

    def on_rows(self, is_kept: Array) -> "NodeSearch":
        block = self.block.take(np.flatnonzero(is_kept))
        return replace(self, problem=self.problem._replace(block=block))

    def on_feature(self, feature: int) -> "NodeSearch":
        """Return the search of one feature alone, which spares sorting the others."""
        kept = np.array([feature])
        problem = Problem(
            replace(self.block, keys=self.block.keys[feature : feature + 1]),
            self.problem.layout.only(kept),
            self.problem.criterion,
            is_allowed=np.array([self.allows(feature)]),
        )
        return replace(self, problem=problem, encoding=self.encoding.only(kept))

    def barring(self, feature: int) -> "NodeSearch":
        """Return the search of every feature but this one."""
        n_features = self.problem.layout.n_features
        is_allowed = np.array(
            [self.allows(other) and other != feature for other in range(n_features)]
        )
        return replace(self, problem=self.problem._replace(is_allowed=is_allowed))

    def best_split(self, feature_name: str | None = None) -> Grown:
        """Return a tree of one split, or of one leaf if there is none.

        A feature that is named is split whatever it gains.
        """
        limits = replace(self.limits, first_feature=feature_name)
        with Workers(self.threads) as workers:
            return Grower(self.problem, limits, workers).grow(self.min_leaf)


def search_of(refitter: Refitter) -> NodeSearch:
    """Return the search of all the rows. A split is wanted, so only the limits on a leaf hold."""
    options = refitter.options
    limits = replace(limits_of(options), max_depth=1, max_leaves=None, min_split=2, min_gain=0.0)
    min_leaf = options.leaf_rows(refitter.encoding.counted_rows)
    return NodeSearch(refitter.problem, refitter.encoding, limits, min_leaf, options.threads)
