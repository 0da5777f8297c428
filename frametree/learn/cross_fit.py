"""Predict each row by models that never saw it: a tree, a linear model, or a tree below one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from frametree.encode.batch import Block
from frametree.encode.bins import sample_keys
from frametree.encode.encoding import Encoding
from frametree.encode.folds import random_folds
from frametree.features.keys import MISSING, key_floats
from frametree.model.grown import Grown
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.progress import Progress
from frametree.runtime.workers import Workers
from frametree.search.criteria import criterion_for
from frametree.search.in_memory import InMemory

_FOLDS = 5
_DISCOUNTS = np.array([0, 3, 6, 9, 13, 20])  # of each split's gain, in units of its node's noise
_LEAF_ROWS, _MOST_LEAVES = 25, 1000
_MOST_SLOPES, _MOST_INDICATORS = 100, 12  # in a linear model, and for one column
_LINE_SHARE = 0.7  # of the trees' gain, which a linear model must reach to be tried above them
_LEAST_GAIN = 8  # in units of one row's variance, for a split and for a model over a constant
_NEWTON_STEPS = 12
_LEAST_PROBABILITY = 1e-3  # where a log loss is taken


class CrossFit:
    """Models of any values on one block's features. The rows of a group share a fold."""

    def __init__(self, block: Block, encoding: Encoding, group: Array, workers: Workers) -> None:
        no_classes = np.zeros(len(block), np.int16)
        fold = random_folds(no_classes, np.zeros(1), _FOLDS, encoding.seed)
        fold = np.where(np.isnan(group), fold, group % _FOLDS).astype(np.int8)
        self._block = replace(block, fold=fold[:, None], recorded=np.empty(0))
        self._encoding = replace(
            encoding, directions=0 * encoding.directions, target_centre=0.0, weighted=True
        )
        self._workers = workers
        self._design = _design_matrix(block, encoding)
        self._members = [np.flatnonzero(fold == number) for number in range(_FOLDS)]
        self.strongest = ""  # the column that gained most in the last trees

    def mean(self, values: Array, weight: Array) -> Array:
        """Predict the values of all rows, from those that have weight."""
        return self._best(values, weight, self._least_squares, _squared_error, _LEAST_GAIN)

    def probability(self, values: Array, weight: Array, design_effect: float) -> Array:
        """Predict the chance that each of these zeros and ones is 1.

        Where whole groups share a value, a lucky guess about one counts `design_effect` times.
        """
        least_rows = _LEAST_GAIN * design_effect
        return self._best(values, weight, self._logistic, _log_loss, least_rows).clip(0, 1)

    def _best(
        self,
        values: Array,
        weight: Array,
        linear: Callable[[Array, Array], Array],
        loss: Callable[[Array, Array], Array],
        least_rows: float,
    ) -> Array:
        """Return the predictions with the least loss, if they gain `least_rows` rows' variance."""
        constant = np.full(len(values), np.average(values, weights=weight))
        spread = weight @ _squared_error(values, constant)
        least_gain = least_rows * spread / np.count_nonzero(weight)
        if not spread or sum(weight[rows].any() for rows in self._members) < 2:
            return constant

        def gain(predicted: Array) -> float:
            return float(spread - weight @ _squared_error(values, predicted))

        candidates = [constant + self._trees(values - constant, weight, least_gain)]
        # Trees leave much of a sum of several slopes, and what they leave looks like an effect.
        line = self._least_squares(values, weight)
        if gain(line) > max(least_gain, _LINE_SHARE * gain(candidates[0])):
            line = line if linear == self._least_squares else linear(values, weight)
            candidates += [line, line + self._trees(values - line, weight, least_gain)]
        best = min(candidates, key=lambda predicted: weight @ loss(values, predicted))
        return best if gain(best) >= least_gain else constant

    def _trees(self, values: Array, weight: Array, least_gain: float) -> Array:
        """Predict each row by the other folds' tree, with the discount that predicts best."""
        block = replace(self._block, target=values, weight=np.ascontiguousarray(weight))
        training = block if weight.all() else block.take(np.flatnonzero(weight))
        encoding = replace(self._encoding, rows=len(training))
        options = Options("", min_gain=least_gain / 2)
        criterion = criterion_for("squared_error", "constant")
        trainer = InMemory(training, encoding, criterion, options, self._workers, Progress())
        min_leaf = max(_LEAF_ROWS, len(training) // _MOST_LEAVES)
        trees = trainer.each(lambda fold: trainer.grow(min_leaf, fold), range(_FOLDS))
        predicted = np.empty((len(_DISCOUNTS), len(block)))
        gains = np.zeros(len(encoding.features))
        for rows, grown in zip(self._members, trees, strict=True):
            leaf = grown.router(encoding).leaves(block.keys[:, rows])
            predicted[:, rows] = _discounted(grown)[leaf].T
            splits = grown.nodes[~grown.shape.is_leaf]
            np.add.at(gains, grown.tests["column"][splits["first_test"]], splits["gain"])
        if gains.any() and not self.strongest:
            self.strongest = encoding.features[int(gains.argmax())].source
        return np.asarray(predicted[(np.square(predicted - values) @ weight).argmin()])

    def _least_squares(self, values: Array, weight: Array) -> Array:
        mean = np.average(values, weights=weight)
        inputs = np.column_stack([self._design, values - mean])
        grams = np.array([(inputs[rows].T * weight[rows]) @ inputs[rows] for rows in self._members])
        predicted = np.empty(len(values))
        for rows, gram in zip(self._members, grams.sum(axis=0) - grams, strict=True):
            slopes = np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=1e-9)[0]
            predicted[rows] = mean + self._design[rows] @ slopes
        return predicted

    def _logistic(self, values: Array, weight: Array) -> Array:
        """Fit by Newton's method, with a slight ridge that keeps separable arms finite."""
        design, predicted = self._design, np.empty(len(values))
        ridge = 0.01 * weight.mean() * np.eye(design.shape[1])
        for rows in self._members:
            kept, slopes = weight.copy(), np.zeros(design.shape[1])
            kept[rows] = 0
            for _ in range(_NEWTON_STEPS):
                probability = _sigmoid(design @ slopes)
                gradient = design.T @ (kept * (probability - values)) + ridge @ slopes
                hessian = (design.T * (kept * probability * (1 - probability))) @ design + ridge
                slopes -= (step := np.linalg.solve(hessian, gradient))
                if np.abs(step).max() < 1e-3:
                    break
            predicted[rows] = _sigmoid(design[rows] @ slopes)
        return predicted


def _sigmoid(log_odds: Array) -> Array:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def _squared_error(values: Array, predicted: Array) -> Array:
    return np.asarray(np.square(values - predicted))


def _log_loss(values: Array, predicted: Array) -> Array:
    of_the_value = np.where(values > 0, predicted, 1 - predicted)
    return np.asarray(-np.log(of_the_value.clip(_LEAST_PROBABILITY, 1)))


def _design_matrix(block: Block, encoding: Encoding) -> Array:
    """Return a constant, each number scaled with its tails held, and indicators of few levels."""
    columns = [np.ones(len(block))]
    for keys, feature, is_float in zip(
        block.keys, encoding.features, encoding.has_float_keys, strict=True
    ):
        is_known = keys != MISSING
        if feature.n_levels > _MOST_INDICATORS or not is_known.any() or len(columns) > _MOST_SLOPES:
            continue
        if feature.has_levels:
            columns += [1.0 * (keys == level) for level in range(1, feature.n_levels)]
            continue
        ends = np.quantile(sample_keys(keys[is_known], 5000), [0.002, 0.5, 0.998], method="lower")
        held = np.append(ends, np.where(is_known, keys, ends[1]).clip(ends[0], ends[2]))
        values = key_floats(held) if is_float else held.astype(np.float64)
        low, median, high = values[:3] / 2  # halved, so that no difference overflows
        if np.isfinite(values[:3]).all() and low < high:
            columns.append((values[3:] / 2 - median) / (high - low))
    return np.column_stack(columns)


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
