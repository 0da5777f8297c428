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
    shape: Shape
    nodes: Array
    tests: Array
    levels: Array
    summary: Summary

    @property
    def node_rows(self) -> Array:
        """How many rows each node has."""
        return np.asarray(self.nodes["stop"] - self.nodes["start"])

    def gain_by_feature(self, n_features: int) -> Array:
        """Return the total gain of each feature's splits."""
        splits = self.nodes[~self.shape.is_leaf]
        return np.bincount(self.tests["column"][splits["first_test"]], splits["gain"], n_features)

    def collapse(self, collapsed: Array) -> "Grown":
        kept, shape = self.shape.collapse(collapsed)
        nodes = self.nodes.take(kept)
        nodes["n_tests"][shape.is_leaf] = 0
        return Grown(shape, nodes, self.tests, self.levels, records.take(self.summary, kept))

    @cached_property
    def tests_in_use(self) -> tuple[Array, Array]:
        """The node and the index of each, by node and then by rank."""
        counts = self.nodes["n_tests"].astype(np.int64)
        return np.repeat(np.arange(len(counts)), counts), ranges(self.nodes["first_test"], counts)

    @cached_property
    def used(self) -> set[int]:
        """The features that some split or surrogate tests."""
        return set(np.flatnonzero(np.bincount(self.tests["column"][self.tests_in_use[1]])).tolist())

    def router(self, encoding: Encoding) -> Router:
        tests = self.tests.copy()
        tests["cut"] = cut_keys(tests, encoding.has_float_keys)
        return make_router(self.shape, self.nodes, tests, self.levels)


def join(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    nodes, tests, levels = (
        np.concatenate(part, dtype=part[0].dtype) for part in zip(*pieces, strict=True)
    )
    sizes = np.array([[len(part) for part in piece] for piece in pieces])
    offsets = sizes.cumsum(axis=0) - sizes
    nodes["first_test"] += np.repeat(offsets[:, 1], sizes[:, 0])
    tests["first_level"] += np.repeat(offsets[:, 2], sizes[:, 1])
    return Piece(nodes, tests, levels)


def preorder(nodes: Array) -> tuple[Array, Shape]:
    """The order that puts the nodes in preorder, and the shape that they then have."""
    depth = nodes["depth"].copy()
    order = np.argsort(nodes["start"] * (depth.max() + 1) + depth)
    return order, shape_from((nodes["n_tests"] > 0)[order], depth[order])
