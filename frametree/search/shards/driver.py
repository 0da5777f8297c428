"""Grow the top of a tree level by level over shards, and finish the small nodes on the sweep."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from frametree.encode.block import Block, concatenate
from frametree.encode.tags import Fold
from frametree.model.cuts import cut_keys
from frametree.model.grown import NODE, Grown, Piece, join, preorder
from frametree.model.summaries import Summary
from frametree.model.walk import TEST
from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.runtime.progress import Progress
from frametree.runtime.workers import Workers
from frametree.search.criteria.base import Node
from frametree.search.criteria.sums import SumCriterion
from frametree.search.layout import Layout
from frametree.search.limits import Job
from frametree.search.shards import leaf_rows, passes
from frametree.search.shards.node_search import NodeSearch
from frametree.search.shards.passes import Method, Request
from frametree.search.shards.runner import Calls, Handle, Runner
from frametree.search.state import NodeLimits

_SAMPLE_ROWS = 200_000  # at most, from which a model tree's large node is split
MOST_SHARING = 8  # large nodes that share the same shards, on a cluster
_NUMBERS_PER_NODE = 50_000  # the least room that is worth giving a node in one pass


class Shards(NamedTuple):
    """A fit's shards, and the limits on the work that is done with them."""

    runner: Runner
    handles: Sequence[Handle]
    edges: Array  # by column: each bin's greatest key
    capacity: int  # the most rows that are finished in one place
    numbers: int  # the most that the histograms of one pass may hold
    finish: Callable[[Block, Job, Workers], Grown]
    check_size: Callable[[int], None] | None = None  # is told the bytes that the nodes take


@dataclass
class _Leaf:
    """A leaf of the tree so far."""

    start: int
    depth: int
    node: Node
    summary: Summary  # of this one node

    @property
    def rows(self) -> int:
        return self.node.stop - self.node.start


class Driver:
    """The growth of one tree over shards."""

    def __init__(self, shards: Shards, job: Job, fold: Fold | None, progress: Progress) -> None:
        self._shards = shards
        self._job = job
        self._runner = shards.runner
        self._progress = progress
        self._method = Method(job.criterion, job.layout.is_weighted, job.layout.priors)
        self._is_exact = issubclass(job.criterion, SumCriterion)
        self._shared_layout = self._runner.share(job.layout)
        roots = ((handle, fold) for handle in shards.handles)
        self._placed = self._runner.keep(passes.place_at_root, roots)
        self._pieces: list[Piece] = []
        self._summaries: list[Summary] = []

    def grow(self) -> Grown:
        """Grow the tree. Inner nodes' summaries are left for the criterion to roll up."""
        leaves = [_Leaf(0, self._job.depth, *next(self._measure([0])))]
        fresh = [0]
        while large := [
            i for i in fresh if self._is_large(leaves[i]) and self._may_split(leaves[i])
        ]:
            if self._runner.is_remote and len(large) >= MOST_SHARING:
                break
            self._progress.start(f"Depth {leaves[large[0]].depth}")
            search = self._search if self._is_exact else self._search_samples
            splits = search(leaves, large)
            leaves, fresh = self._divide(leaves, splits)
        small = [
            i for i, leaf in enumerate(leaves) if not self._is_large(leaf) and self._may_split(leaf)
        ]
        for index in set(range(len(leaves))) - {*small, *large}:
            no_split = Piece(np.zeros(1, NODE), np.empty(0, TEST), np.empty(0, np.int64))
            self._record(leaves[index], no_split)
        subtrees = itertools.chain(self._subtrees(leaves, small), self._apart(leaves, large))
        self._finish(leaves, subtrees)
        nodes, tests, levels = join(self._pieces)
        self._pieces.clear()
        order, shape = preorder(nodes)
        summary = records.take(records.concatenate(self._summaries), order)
        return Grown(shape, nodes.take(order), tests, levels, summary)

    def _is_large(self, leaf: _Leaf) -> bool:
        return leaf.rows > self._shards.capacity

    def _may_split(self, leaf: _Leaf) -> bool:
        limits = self._job.limits
        budget = self._job.max_leaves
        in_budget = budget is None or leaf.depth - self._job.depth < budget - 1
        in_limits = leaf.depth < limits.max_depth and leaf.rows >= limits.min_split
        if self._is_large(leaf):
            return in_budget and in_limits and leaf.node.error > limits.min_error_to_split
        return in_budget and in_limits

    def _calls(self, *arguments: Any) -> Iterator[tuple[Any, ...]]:
        """Return a pass's arguments for each shard: the shard, its rows by leaf, and then these."""
        return (
            (*pair, *arguments) for pair in zip(self._shards.handles, self._placed, strict=True)
        )

    def _calls_for_all_rows(self, leaf: int) -> Calls:
        """Return the calls by which `cut_leaf` takes every row of a leaf, with a stride of 1."""
        return self._calls(leaf, 1)

    def _measure(self, leaves: list[int]) -> Iterator[tuple[Node, Summary]]:
        """Describe these leaves, in one pass over the shards."""
        criterion = self._job.criterion
        rows = self._method.blank_rows()
        add = functools.partial(passes.add_measures, criterion)
        counts, measured = self._runner.total(
            passes.measure, self._calls(self._method, leaves), add
        )
        return (
            criterion.from_measure(rows, measured, index, count)
            for index, count in enumerate(counts.tolist())
        )

    def _limits_at(self, leaf: _Leaf) -> NodeLimits:
        """Return the limits for a leaf. Only the root's column can be forced."""
        return self._job.limits._replace(first_column=-1) if leaf.depth else self._job.limits

    def _search(self, leaves: list[_Leaf], large: list[int]) -> dict[int, Piece]:
        """Return the exact best split of each large leaf that has one, by the leaf's index."""
        splits: dict[int, Piece] = {}
        at_once = max(self._shards.numbers // _NUMBERS_PER_NODE, 1)
        for start in range(0, len(large), at_once):
            indices = large[start : start + at_once]
            splits |= self._run_searches({i: self._node_search(i, leaves[i]) for i in indices})
        return splits

    def _node_search(self, index: int, leaf: _Leaf) -> NodeSearch:
        return NodeSearch(
            leaf=index,
            node=leaf.node,
            summary=leaf.summary,
            method=self._method,
            limits=self._limits_at(leaf),
            layout=self._job.layout,
            is_allowed=self._job.is_allowed,
            edges=self._shards.edges,
        )

    def _run_searches(self, searches: dict[int, NodeSearch]) -> dict[int, Piece]:
        """Answer the searches' requests, all in each pass, and return the splits that they find."""
        splits = {}
        while searches:
            requests: list[Request] = []
            room = self._shards.numbers // len(searches)
            for index, search in list(searches.items()):
                wanted = search.requests(room)
                requests += wanted
                if not wanted:
                    del searches[index]
                    if split := search.split():
                        splits[index] = split
            if requests:
                calls = self._calls(self._method, self._runner.share(requests))
                histograms = self._runner.total(
                    passes.build_histograms, calls, passes.add_histograms
                )
                for request, histogram in zip(requests, histograms, strict=True):
                    searches[request.leaf].receive(request, histogram)
        return splits

    def _search_samples(self, leaves: list[_Leaf], large: list[int]) -> dict[int, Piece]:
        """Return the best split of a sample of each leaf, since equations have no cheap bound."""
        jobs = []
        splits = {}
        for index in large:
            leaf = leaves[index]
            stride = -(-leaf.rows // min(self._shards.capacity, _SAMPLE_ROWS))
            limits = _limits_for_sample(self._job.limits, leaf, stride)
            most = leaf.rows // stride + len(self._placed)
            jobs.append((self._calls(index, stride), self._finishing(most, leaf, limits)))
        stumps = self._runner.gather(leaf_rows.cut_leaf, _finish, jobs)
        for index, grown in zip(large, stumps, strict=True):
            if len(grown.nodes) > 1:
                nodes = grown.nodes[:1].copy()
                nodes["gain"] *= leaves[index].node.weight / nodes["weight"]
                splits[index] = Piece(nodes, grown.tests, grown.levels)
        return splits

    def _divide(
        self, leaves: list[_Leaf], splits: dict[int, Piece]
    ) -> tuple[list[_Leaf], list[int]]:
        """Apply these splits to the shards. Return the leaves, and the indices of the new ones."""
        if not splits:
            return leaves, []
        routes = {i: split._replace(tests=split.tests.copy()) for i, split in splits.items()}
        for route in routes.values():
            route.tests["cut"] = cut_keys(route.tests, self._job.layout.has_float_keys)
        before = self._placed
        self._placed = self._runner.keep(passes.divide, self._calls(self._runner.share(routes)))
        fresh = [index + i + side for i, index in enumerate(sorted(splits)) for side in (0, 1)]
        measured = self._measure(fresh)
        divided = []
        sound = {}
        for index, leaf in enumerate(leaves):
            if index in splits:
                left = _Leaf(leaf.start, leaf.depth + 1, *next(measured))
                right = _Leaf(leaf.start + left.rows, left.depth, *next(measured))
                divided += [left, right]
                if self._is_exact or (self._is_big_enough(left) and self._is_big_enough(right)):
                    sound[index] = splits[index]
            else:
                divided.append(leaf)
        if len(sound) < len(splits):  # a sample misjudged a side's size
            self._placed = before
            return self._divide(leaves, sound)
        for index, split in splits.items():
            self._record(leaves[index], split)
        return divided, fresh

    def _is_big_enough(self, leaf: _Leaf) -> bool:
        limits = self._job.limits
        return leaf.rows >= limits.min_leaf and leaf.node.weight >= limits.min_weight

    def _record(self, leaf: _Leaf, piece: Piece) -> None:
        """Add a leaf of the tree so far to the output, with any split that `piece` holds."""
        nodes = piece.nodes
        node = leaf.node
        nodes["start"] = leaf.start
        nodes["stop"] = leaf.start + leaf.rows
        nodes["depth"] = leaf.depth
        nodes["weight"] = node.weight
        nodes["value"] = node.value
        nodes["error"] = node.error
        self._pieces.append(piece)
        self._summaries.append(leaf.summary)

    def _finishing(self, rows: int, leaf: _Leaf, limits: NodeLimits) -> tuple[Any, ...]:
        """Return the arguments for `_finish`, with the layout apart as it is shared among tasks."""
        job = self._job._replace(limits=limits, depth=leaf.depth)
        return self._shards.finish, rows, self._shared_layout, job[1:]

    def _bounds(self) -> list[Array]:
        """Return, for each shard, where each leaf's rows start."""
        return list(self._runner.results(leaf_rows.bounds_of, ([p] for p in self._placed)))

    def _apart(self, leaves: list[_Leaf], large: list[int]) -> Iterator[tuple[int, Grown]]:
        """Grow each large leaf's subtree on shards of its own.

        Otherwise every later node would ask every shard for rows.
        """
        if not large:
            return
        runner = self._runner
        shards = self._shards
        rows = np.diff(self._bounds())
        edges = runner.share(shards.edges)
        calls = list(self._calls())

        def grow(index: int) -> Grown:
            runs = leaf_rows.runs_within(rows[:, index], shards.capacity)
            pieces = (
                runner.keep(leaf_rows.cut_leaf, [(*calls[i], index, 1) for i in run])
                for run in runs
            )
            handles = runner.keep(
                leaf_rows.join_pieces, ((edges, *run_pieces) for run_pieces in pieces)
            )
            job = self._job._replace(depth=leaves[index].depth)
            return Driver(shards._replace(handles=handles), job, None, Progress()).grow()

        with Workers(len(large)) as waiting:  # these threads only wait for the cluster
            yield from zip(large, waiting.map(grow, large), strict=True)

    def _regroup(self) -> Callable[[int], Calls]:
        """Put each shard's rows in leaf order, and return a function that locates a leaf's."""
        runner = self._runner
        self._progress.start("Regrouping")
        bounds = self._bounds()
        blocks = runner.keep(leaf_rows.regroup, self._calls())
        return lambda leaf: [
            (block, *at[leaf : leaf + 2])
            for block, at in zip(blocks, bounds, strict=True)
            if at[leaf] < at[leaf + 1]
        ]

    def _subtrees(self, leaves: list[_Leaf], small: list[int]) -> Iterator[tuple[int, Grown]]:
        """Gather each small leaf's rows in one place and grow its subtree, the largest first."""
        cut: Callable[..., Block]
        if len(small) > 1 and not self._runner.is_remote:
            cut = Block.slice
            calls_for = self._regroup()
        else:
            cut = leaf_rows.cut_leaf
            calls_for = self._calls_for_all_rows
        self._progress.start("Growing", sum(leaves[index].rows for index in small))
        small = sorted(small, key=lambda index: -leaves[index].rows)
        limits = self._job.limits
        jobs = ((calls_for(i), self._finishing(leaves[i].rows, leaves[i], limits)) for i in small)
        return zip(small, self._runner.gather(cut, _finish, jobs), strict=True)

    def _finish(self, leaves: list[_Leaf], subtrees: Iterable[tuple[int, Grown]]) -> None:
        """Add finished subtrees to the output, each at its leaf's range of rows."""
        size = 0
        for index, grown in subtrees:
            grown.nodes["start"] += leaves[index].start
            grown.nodes["stop"] += leaves[index].start
            self._pieces.append(Piece(grown.nodes, grown.tests, grown.levels))
            self._summaries.append(grown.summary)
            self._progress.advance(leaves[index].rows)
            size += sum(array.nbytes for array in (*self._pieces[-1], *grown.summary))
            if self._shards.check_size:
                self._shards.check_size(size)


def _finish(
    pieces: Iterable[Block],
    workers: Workers,
    finish: Callable[[Block, Job, Workers], Grown],
    rows: int,
    layout: Layout,
    job: tuple[Any, ...],
) -> Grown:
    """Join the pieces of one node's rows, and grow its subtree."""
    return finish(concatenate(pieces, rows), Job(layout, *job), workers)


def _limits_for_sample(limits: NodeLimits, leaf: _Leaf, stride: int) -> NodeLimits:
    """Return limits for one split of a sample, three standard errors on the safe side."""

    def with_margin(rows: float) -> float:
        return rows / stride + 3 * math.sqrt(rows / stride)

    unscaled = min(limits.min_leaf, leaf.rows // (4 * stride))
    min_leaf = min(max(unscaled, math.ceil(with_margin(limits.min_leaf))), limits.min_leaf)
    row_weight = leaf.node.weight / leaf.rows
    return limits._replace(
        max_depth=leaf.depth + 1,
        min_leaf=min_leaf,
        min_split=2 * min_leaf,
        min_gain=limits.min_gain / stride,
        min_error_to_split=0.0,
        min_weight=row_weight * with_margin(limits.min_weight / row_weight),
    )
