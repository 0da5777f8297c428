"""A tree as the growers hand it over: arrays on the keys, before names and pruning."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from frametree.encode.encoding import Encoding
from frametree.model.cuts import cut_keys
from frametree.model.shape import Shape, shape_from
from frametree.model.summaries import Summary
from frametree.model.walk import Router, make_router, ranges
from frametree.runtime import records
from frametree.runtime.compiled import Array

# A node owns the rows from start to stop in the order of the leaves. Nested ranges are all
# the structure that there is, so nodes can be grown in any order and anywhere.
NODE = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("depth", "i8"),
        ("weight", "f8"),
        ("value", "f8"),
        ("error", "f8"),
        ("gain", "f8"),
        ("missing_rows", "i8"),
        ("first_test", "i4"),
        ("n_tests", "i2"),
        ("missing_left", "?"),
    ],
    align=True,
)


class Piece(NamedTuple):
    """Some nodes, in any order, with the tests and levels that they refer to."""

    nodes: Array
    tests: Array
    levels: Array


@dataclass(frozen=True)
class Grown:
    """A tree's nodes in preorder, with the tests and levels that they refer to."""

    shape: Shape
    nodes: Array  # of NODE
    tests: Array  # of TEST
    levels: Array  # the keys that the tests list
    summary: Summary

    @property
    def node_rows(self) -> Array:
        """The number of rows in each node."""
        return np.asarray(self.nodes["stop"] - self.nodes["start"])

    def gain_by_feature(self, n_features: int) -> Array:
        """Return the total gain of each feature's splits."""
        splits = self.nodes.take(np.flatnonzero(~self.shape.is_leaf))
        return np.bincount(self.tests["column"][splits["first_test"]], splits["gain"], n_features)

    def collapse(self, collapsed: Array) -> "Grown":
        """Return the tree in which the nodes of this mask are leaves."""
        kept, shape = self.shape.collapse(collapsed)
        nodes = self.nodes.take(kept)
        nodes["n_tests"][shape.is_leaf] = 0
        return Grown(shape, nodes, self.tests, self.levels, records.take(self.summary, kept))

    @cached_property
    def tests_in_use(self) -> tuple[Array, Array]:
        """The node and the index of each test that a node has, by node and then by rank."""
        counts = self.nodes["n_tests"].astype(np.int64)
        nodes = np.repeat(np.arange(len(counts)), counts)
        return nodes, ranges(self.nodes["first_test"], counts)

    @cached_property
    def used_features(self) -> set[int]:
        """The features that some split or surrogate tests."""
        _, indices = self.tests_in_use
        tests_by_feature = np.bincount(self.tests["column"][indices])
        return set(np.flatnonzero(tests_by_feature).tolist())

    def router(self, encoding: Encoding) -> Router:
        """Return a router that cuts midway between training values, as the fitted tree will."""
        tests = records.join_structured([self.tests])
        tests["cut"] = cut_keys(tests, encoding.has_float_keys)
        return make_router(self.shape, self.nodes, tests, self.levels)


def join(pieces: Sequence[Piece]) -> Piece:
    """Concatenate pieces, and shift their references to tests and levels to match."""
    if len(pieces) == 1:
        return pieces[0]
    nodes = records.join_structured([piece.nodes for piece in pieces])
    tests = records.join_structured([piece.tests for piece in pieces])
    levels = np.concatenate([piece.levels for piece in pieces])
    n_nodes = np.array([len(piece.nodes) for piece in pieces])
    n_tests = np.array([len(piece.tests) for piece in pieces])
    n_levels = np.array([len(piece.levels) for piece in pieces])
    nodes["first_test"] += np.repeat(n_tests.cumsum() - n_tests, n_nodes)
    tests["first_level"] += np.repeat(n_levels.cumsum() - n_levels, n_tests)
    return Piece(nodes, tests, levels)


def preorder(nodes: Array) -> tuple[Array, Shape]:
    """Return the order that puts the nodes in preorder, and the shape that they then have."""
    depth = nodes["depth"].copy()
    order = np.argsort(nodes["start"] * (depth.max() + 1) + depth)
    return order, shape_from((nodes["n_tests"] > 0)[order], depth[order])
