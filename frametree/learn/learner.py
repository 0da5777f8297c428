"""How constant leaves are fitted, and refitted after an edit. The other learners extend this."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.folds.tuned import make_folds
from frametree.learn.trainer import RowHolder
from frametree.learn.tuning import grow_and_prune
from frametree.model.figures import Total
from frametree.model.grown import Grown
from frametree.model.header import Tuning
from frametree.model.leaves import leaves_for
from frametree.options import Options
from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.search.given_splits import measure_nodes
from frametree.search.grower import Problem
from frametree.search.in_memory import problem_of

_TUNED_LEAF_SIZES = (50, 7, 1)
_PESSIMISTIC_LEAF_SIZES = {"regression": 7, "classification": 2}
# The least leaf size rises by one for so many rows, so that a tree has under 250,000 leaves. It
# rises faster past so many classes, since each node holds a weight for every class.
_ROWS_PER_STEP = 125_000
_CLASSES_PER_STEP = 50


class Fitted(NamedTuple):
    """A pruned tree, with all that is needed to make its node table."""

    grown: Grown
    tuning: Tuning
    encoding: Encoding
    total: Total  # which combines a measure over all the rows


@dataclass(frozen=True)
class Refitter:
    """The rows on which an edit searches for splits, and then estimates every node again."""

    block: Block
    encoding: Encoding
    options: Options
    tuning: Tuning  # what the fit chose

    @cached_property
    def problem(self) -> Problem:
        """What a search for splits is given."""
        return problem_of(self.block, self.encoding, self.options)

    def estimate(self, grown: Grown, leaf: Array) -> tuple[Grown, Encoding]:
        """Give a tree's nodes their figures and summary, given each row's leaf.

        An empty node borrows those of its nearest ancestor, so that no estimate divides by zero.
        """
        _, layout, criterion, _ = self.problem
        measured, summary = measure_nodes(self.block, layout, criterion, grown.shape, leaf)
        stand_in = grown.shape.nearest(grown.node_rows > 0)
        nodes = grown.nodes.copy()
        for name in ("weight", "value", "error"):
            nodes[name] = measured[name][stand_in]
        return replace(grown, nodes=nodes, summary=records.take(summary, stand_in)), self.encoding


@dataclass(frozen=True)
class Learner:
    """Fits a tree with a mean, a median or class probabilities in each leaf."""

    options: Options

    def fit(self, rows: RowHolder, is_branch: bool = False) -> Fitted:
        """Fit a tree to these rows. With `is_branch`, they are one node's, for an edit."""
        make_folds(rows, self.options)
        return self._fit(rows, is_branch)

    def refitter(self, block: Block, encoding: Encoding, tuning: Tuning) -> Refitter:
        return Refitter(block, encoding, self.options, tuning)

    def _fit(self, rows: RowHolder, is_branch: bool) -> Fitted:
        leaf_sizes = self._leaf_sizes(rows.encoding)
        leaf_type = leaves_for(rows.encoding.task, self.options.leaf)
        grown, tuning = grow_and_prune(rows, self.options, leaf_sizes, is_branch, leaf_type)
        return Fitted(grown, tuning, rows.encoding, rows.total)

    def _leaf_sizes(self, encoding: Encoding) -> list[int]:
        """Return the values of `min_samples_leaf` that the folds choose among, largest first."""
        if self.options.min_samples_leaf is not None:
            return [self.options.leaf_rows(encoding.counted_rows)]
        return self._automatic_leaf_sizes(encoding)

    def _automatic_leaf_sizes(self, encoding: Encoding) -> list[int]:
        if self.options.prunes_on_folds:
            return affordable_leaf_sizes(_TUNED_LEAF_SIZES, encoding)
        if self.options.prune == "pessimistic":
            return affordable_leaf_sizes([_PESSIMISTIC_LEAF_SIZES[encoding.task]], encoding)
        return [1]


def affordable_leaf_sizes(sizes: Iterable[int], encoding: Encoding) -> list[int]:
    """Raise the sizes to the least that the table and its target allow, and sort them down."""
    class_factor = max(encoding.n_classes / _CLASSES_PER_STEP, 1)
    for_memory = int(encoding.rows * class_factor // _ROWS_PER_STEP)
    for_target = min(encoding.target_type.min_leaf_rows, encoding.rows // 10)
    return sorted({max(size, for_memory, for_target) for size in sizes}, reverse=True)
