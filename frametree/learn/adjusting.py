"""A target whose recoding takes away what the features predict, by trees that never saw the row."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from frametree.encode.batch import Block
from frametree.encode.bins import sample_keys
from frametree.encode.encoding import Encoding
from frametree.encode.folds import random_folds
from frametree.features.keys import MISSING, key_floats
from frametree.learn.path import no_worse_as_leaves
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.progress import Progress
from frametree.runtime.workers import Workers
from frametree.search.criteria import criterion_for
from frametree.search.in_memory import InMemory

_FOLDS = 5
_DISCOUNTS = np.array([0, 3, 6, 9, 13, 20])  # of each split's gain, in units of its node's noise
_LEAF_ROWS, _MOST_LEAVES, _MOST_SLOPES = 25, 1000, 100
_LINE_SHARE = 0.7  # of the trees' gain, which a line must reach to be tried beneath them
_CHANCE_ODDS = 200  # a column's cuts are like 10 tests, and 1 in 20 may pass
_LEAST_GAIN = 8  # in units of one row's variance, for a split and for the trees over a constant


def adjusted(block: Block, encoding: Encoding, workers: Workers) -> tuple[Block, Encoding]:
    if not encoding.kind.is_adjusted:
        return block, encoding
    classes, earlier, unit = (
        np.zeros(len(block), np.int16),
        np.zeros(1, np.int64),
        block.recorded[:, -1],
    )
    fold = random_folds(classes, earlier, _FOLDS, encoding.seed)
    fold = np.where(np.isnan(unit), fold, unit % _FOLDS).astype(np.int8)[:, None]
    cross_fit = functools.partial(_cross_fit, replace(block, fold=fold), encoding, workers)
    kind, target, weight, recorded = encoding.roles.kind.adjusted(block.recorded, cross_fit)
    encoding = replace(
        encoding,
        roles=replace(encoding.roles, kind=kind),
        target_centre=float(np.average(target, weights=weight)),
        weighted=True,
    )
    return replace(block, target=target, weight=weight, recorded=recorded), encoding


def _cross_fit(
    block: Block,
    encoding: Encoding,
    workers: Workers,
    values: Array,
    weight: Array,
    ignored: Sequence[str],
) -> tuple[Array, str, float]:
    mean = np.average(values, weights=weight)
    by_mean, constant = weight @ np.square(values - mean), np.full(len(block), mean)
    folds, least = np.unique(block.fold[:, 0]).tolist(), _LEAST_GAIN * by_mean / len(block)
    if len(folds) < 2 or not by_mean:
        return constant, "", 0.0
    block = replace(block, target=values - mean, weight=np.ascontiguousarray(weight))
    if ignored:
        is_ignored = np.array([column.source in ignored for column in encoding.features])
        block = replace(block, keys=np.where(is_ignored[:, None], 0, block.keys))
    plain = replace(encoding, directions=0 * encoding.directions, target_centre=0.0, weighted=True)
    by_trees = functools.partial(_by_trees, plain, workers, folds, least)

    def loss(predicted: Array) -> float:
        return float(weight @ np.square(predicted - block.target))

    predicted, gains = by_trees(block)
    # Trees leave much of a sum of several slopes, and what both models leave looks like an effect.
    line = _by_line(block, encoding, folds)
    if by_mean - loss(line) > max(least, _LINE_SHARE * (by_mean - loss(predicted))):
        rest, _ = by_trees(replace(block, target=block.target - line))
        predicted = min(predicted, line, line + rest, key=loss)
    if by_mean - loss(predicted) < least:
        return constant, "", 0.0
    column = encoding.features[int(gains.argmax())].source
    return mean + predicted, column, float(1 - loss(predicted) / by_mean)


def _by_trees(
    encoding: Encoding, workers: Workers, folds: list[int], least: float, block: Block
) -> tuple[Array, Array]:
    """Each row's prediction by the other folds' tree, and each feature's gain."""
    options, criterion = Options("", min_gain=least / 2), criterion_for("squared_error", "constant")
    trainer = InMemory(block, encoding, criterion, options, workers, Progress())
    min_leaf = max(_LEAF_ROWS, len(block) // _MOST_LEAVES)
    predicted, gains = np.empty((len(_DISCOUNTS), len(block))), np.zeros(len(encoding.features))
    for fold, grown in zip(
        folds, trainer.each(lambda k: trainer.grow(min_leaf, k), folds), strict=True
    ):
        rows = np.flatnonzero(block.is_in(fold))
        leaf = grown.router(encoding).leaves(block.keys[:, rows])
        predicted[:, rows] = _discounted(grown)[leaf].T
        splits = grown.nodes[~grown.shape.is_leaf]
        np.add.at(gains, grown.tests["column"][splits["first_test"]], splits["gain"])
    return predicted[(np.square(predicted - block.target) @ block.weight).argmin()], gains


def _by_line(block: Block, encoding: Encoding, folds: list[int]) -> Array:
    """Each row's prediction by the other folds' least squares, on the numbers and the flags."""
    columns = [np.ones(len(block))]
    for keys, own, is_float in zip(
        block.keys, encoding.features, encoding.has_float_keys, strict=True
    ):
        is_known = keys != MISSING
        if own.n_levels > 2 or not is_known.any() or len(columns) > _MOST_SLOPES:
            continue
        ends = np.quantile(sample_keys(keys[is_known], 5000), [0.002, 0.5, 0.998], method="lower")
        held = np.append(ends, np.where(is_known, keys, ends[1]).clip(ends[0], ends[2]))
        values = key_floats(held) if is_float else held.astype(np.float64)
        if np.isfinite(values[:3]).all() and values[0] / 2 < values[2] / 2:
            columns.append((values[3:] / 2 - values[1] / 2) / (values[2] / 2 - values[0] / 2))
    inputs, predicted = np.column_stack([*columns, block.target]), np.empty(len(block))
    members = [block.is_in(fold) for fold in folds]
    grams = np.array([(inputs[rows].T * block.weight[rows]) @ inputs[rows] for rows in members])
    for rows, gram in zip(members, grams.sum(axis=0) - grams, strict=True):
        slopes = np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=1e-9)[0]
        predicted[rows] = inputs[rows, :-1] @ slopes
    return predicted


def _discounted(grown: Grown) -> Array:
    """By node and discount. Shrinking a clear split too would leave some of a change of mix in."""
    nodes, parent = grown.nodes, grown.nodes[grown.shape.parent]
    noise = parent["error"] / (parent["stop"] - parent["start"])
    by_chance = noise / np.maximum(parent["gain"], 1e-9 * noise + 1e-300)
    steps = (nodes["value"] - parent["value"])[:, None] * np.maximum(
        1 - np.outer(by_chance, _DISCOUNTS), 0
    )
    steps[0] = nodes["value"][0]
    return grown.shape.sum_down(steps)


class Adjusted(InMemory):
    """Its trees have no split that leaves a side too thin, or that chance could give."""

    def __init__(
        self, block: Block, encoding: Encoding, options: Options, workers: Workers
    ) -> None:
        self.rows, encoding = adjusted(block, encoding, workers)
        criterion = criterion_for(encoding.criterion, options.leaf)
        super().__init__(self.rows, encoding, criterion, options, workers, Progress())

    def grow(
        self, min_leaf: int, fold: int | None = None, share: float = 1.0, least_error: float = 0.0
    ) -> Grown:
        grown = super().grow(min_leaf, fold, share, least_error)
        shape, leaf = grown.shape, grown.router(self.encoding).leaves(self.rows.keys)
        is_kept = 1 if fold is None else ~self.rows.is_in(fold)
        is_thin = self.encoding.kind.is_too_thin(
            self.rows.recorded,
            lambda rows: shape.sum_up(np.bincount(leaf, rows * is_kept, len(shape.right))),
        )
        grown = grown.collapse(np.isin(np.arange(len(is_thin)), shape.parent[is_thin]))
        return self._beyond_chance(grown) if self._options.prunes_on_folds else grown

    def _beyond_chance(self, grown: Grown) -> Grown:
        """The best of many cuts gains something by chance, and its leaves' intervals then miss."""
        shape, error = grown.shape, grown.nodes["error"]
        noise = error / (grown.nodes["stop"] - grown.nodes["start"])
        penalty = 2 * math.log(_CHANCE_ODDS * len(self.encoding.features)) * noise
        carried = np.zeros(len(error))  # each child takes half of the penalties above it
        for level in shape.by_depth()[1:]:
            carried[level] = (carried + penalty)[shape.parent[level]] / 2
        return grown.collapse(no_worse_as_leaves(shape, error + carried))
