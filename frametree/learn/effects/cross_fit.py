"""Cross-fitted nuisance models (Chernozhukov et al., 2018), to predict each fold from the others.

Each is the best of a constant, a tree, a linear model, and a tree on that model's residuals. That
choice, and the constant, use all the rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.tags import RANDOM, Fold
from frametree.features.keys import MISSING, key_floats
from frametree.folds.lots import sample_by_lot
from frametree.model.grown import Grown
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers
from frametree.search.criteria import criterion_for
from frametree.search.grower import Grower, Problem
from frametree.search.layout import layout_of
from frametree.search.limits import Limits
from frametree.significance import NUISANCE_GAIN
from frametree.targets.losses import BinomialLoss, squared_error

_FOLDS = 5
# The trees
_DISCOUNTS = np.array([0, 3, 6, 9, 13, 20])  # of each split's gain, in units of its node's noise
_LEAF_ROWS = 25
_MOST_LEAVES = 1000
# The linear models
_MOST_SLOPES = 100
_MOST_INDICATORS = 12  # for one column
_SAMPLE_ROWS = 5000  # that place each column's tails and median
_LINEAR_SHARE = 0.7  # of the trees' gain, which a linear model must reach to be tried
_NEWTON_STEPS = 12
_LEAST_PROBABILITY = 1e-3  # where a log loss is taken


class CrossFit:
    """Models of any values on one block's features. The rows of a group share a fold."""

    def __init__(
        self, block: Block, encoding: Encoding, lots: Array, group: Array, workers: Workers
    ) -> None:
        fold = (np.where(np.isnan(group), lots, group) % _FOLDS).astype(np.int8)
        self._block = replace(block, recorded=None, tags={RANDOM.fold_tag: fold})
        self._fold = fold
        self._encoding = encoding
        self._workers = workers
        self._design = _design_matrix(block, encoding, sample_by_lot(lots, _SAMPLE_ROWS))
        self._fold_rows = [np.flatnonzero(fold == number) for number in range(_FOLDS)]
        self.strongest_column = ""  # that gained most in the first trees that had a split

    def mean(self, values: Array, weight: Array) -> Array:
        """Predict the values of all the rows, from those that have weight."""
        return self._best_predictions(values, weight, NUISANCE_GAIN, is_binary=False)

    def probability(self, values: Array, weight: Array, design_effect: float) -> Array:
        """Predict the probability that each of these zeros and ones is 1.

        Where whole groups share a value, a lucky guess about one counts `design_effect` times.
        """
        critical_gain = NUISANCE_GAIN * design_effect
        return self._best_predictions(values, weight, critical_gain, is_binary=True).clip(0, 1)

    def _best_predictions(
        self, values: Array, weight: Array, critical_gain: float, is_binary: bool
    ) -> Array:
        """Return the predictions with the least loss, or the mean unless their gain is significant.

        `critical_gain` is in units of one row's variance.
        """
        constant = np.full(len(values), np.average(values, weights=weight))
        total_squares = weight @ squared_error(values, constant)
        least_gain = critical_gain * total_squares / np.count_nonzero(weight)
        if not total_squares or sum(weight[rows].any() for rows in self._fold_rows) < 2:
            return constant

        def gain(predicted: Array) -> float:
            return float(total_squares - weight @ squared_error(values, predicted))

        by_trees = constant + self._trees(values - constant, weight, least_gain)
        candidates = [by_trees]
        # Trees leave much of a sum of several slopes, and what they leave looks like an effect.
        linear = self._least_squares(values, weight)
        if gain(linear) > max(least_gain, _LINEAR_SHARE * gain(by_trees)):
            if is_binary:
                linear = self._logistic_regression(values, weight)
            candidates += [linear, linear + self._trees(values - linear, weight, least_gain)]
        loss: Callable[[Array, Array], Array] = _clipped_log_loss if is_binary else squared_error
        best = min(candidates, key=lambda predicted: weight @ loss(values, predicted))
        return best if gain(best) >= least_gain else constant

    def _trees(self, values: Array, weight: Array, least_gain: float) -> Array:
        """Predict each row by a tree on the other folds, with the discount that predicts best."""
        block = replace(self._block, target=values, weight=np.ascontiguousarray(weight))
        training = block if weight.all() else block.take(np.flatnonzero(weight))
        layout = layout_of(self._encoding).for_regression_on(training, is_weighted=True)
        problem = Problem(training, layout, criterion_for("squared_error"))
        limits = Limits(min_gain=least_gain / 2)
        grower = Grower(problem, limits, self._workers, n_trees=_FOLDS)
        min_leaf = max(_LEAF_ROWS, len(training) // _MOST_LEAVES)
        trees = grower.map(lambda fold: grower.grow(min_leaf, Fold(RANDOM, fold)), range(_FOLDS))
        # Rows of one leaf share their predictions, so each discount is judged by the leaves' sums.
        leaves = []
        discounted = [_discounted_values(grown) for grown in trees]
        losses = np.zeros(len(_DISCOUNTS))
        for rows, grown, by_node in zip(self._fold_rows, trees, discounted, strict=True):
            leaf = grown.router(self._encoding).leaves(block.keys.take(rows, axis=1))
            leaves.append(leaf)
            losses += np.bincount(leaf, weight[rows], len(by_node)) @ np.square(by_node)
            losses -= 2 * np.bincount(leaf, weight[rows] * values[rows], len(by_node)) @ by_node
        predicted = np.empty(len(block))
        for rows, leaf, by_node in zip(self._fold_rows, leaves, discounted, strict=True):
            predicted[rows] = by_node[leaf, losses.argmin()]
        gains = np.sum([grown.gain_by_feature(layout.n_features) for grown in trees], axis=0)
        if gains.any() and not self.strongest_column:
            self.strongest_column = self._encoding.features[int(gains.argmax())].source
        return predicted

    def _least_squares(self, values: Array, weight: Array) -> Array:
        """Predict each row by a linear regression on the other folds."""
        mean = np.average(values, weights=weight)
        grams = []
        for rows in self._fold_rows:
            weighted = rows[weight[rows] > 0]
            variables = np.vstack([self._design.T[:, weighted], values[weighted] - mean])
            grams.append((variables * weight[weighted]) @ variables.T)
        slopes = [
            np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=1e-9)[0]
            for gram in np.sum(grams, axis=0) - grams
        ]
        by_fold = np.array(slopes) @ self._design.T
        return np.asarray(mean + by_fold[self._fold, np.arange(len(values))])

    def _logistic_regression(self, values: Array, weight: Array) -> Array:
        """Predict each row by a logistic regression on the other folds, by Newton's method."""
        loss = BinomialLoss()
        design = self._design
        ridge = 0.01 * weight.mean() * np.eye(design.shape[1])  # which keeps separable arms finite
        predicted = np.empty(len(values))
        for rows in self._fold_rows:
            training_weight = weight.copy()
            training_weight[rows] = 0
            slopes = np.zeros(design.shape[1])
            for _ in range(_NEWTON_STEPS):
                row_gradient, row_hessian = loss.gradient_hessian(values, design @ slopes)
                gradient = design.T @ (training_weight * row_gradient) + ridge @ slopes
                hessian = (design.T * (training_weight * row_hessian)) @ design + ridge
                step = np.linalg.solve(hessian, gradient)
                slopes -= step
                if np.abs(step).max() < 1e-3:
                    break
            predicted[rows] = loss.inverse_link(design[rows] @ slopes)
        return predicted


def _clipped_log_loss(values: Array, probability: Array) -> Array:
    """Return the log loss of predictions that, with a tree added, may lie outside 0 to 1."""
    likelihood = np.where(values > 0, probability, 1 - probability)
    return np.asarray(-np.log(likelihood.clip(_LEAST_PROBABILITY, 1)))


def _design_matrix(block: Block, encoding: Encoding, sample: Array) -> Array:
    """Return a constant, each number winsorised and scaled, and indicators for a few levels.

    The features that come after `_MOST_SLOPES` columns are left to the trees.
    """
    columns = [np.ones(len(block))]
    for index, feature in enumerate(encoding.features):
        keys = block.keys[index]
        if len(columns) > _MOST_SLOPES:
            break
        if feature.n_levels > _MOST_INDICATORS or (keys == MISSING).all():
            continue
        if feature.has_levels:
            columns += [keys == level for level in range(1, feature.n_levels)]
        elif (
            scaled := _winsorised(keys, keys[sample], encoding.has_float_keys[index])
        ) is not None:
            columns.append(scaled)
    return np.array(columns).T


def _winsorised(keys: Array, sample: Array, is_float: bool) -> Array | None:
    """Return a column less its median and over its range, with its tails clipped, if it varies.

    A missing value is taken to be the median.
    """

    def halved_values(some_keys: Array) -> Array:  # so that no difference overflows
        return np.asarray((key_floats(some_keys) if is_float else some_keys.astype(np.float64)) / 2)

    is_present = keys != MISSING
    sample = sample if is_present.all() else keys[is_present]
    quantile_keys = np.quantile(sample, [0.002, 0.5, 0.998], method="lower")
    low_key, median_key, high_key = quantile_keys
    low, median, high = halved_values(quantile_keys)
    if not (np.isfinite([low, median, high]).all() and low < high):
        return None
    clipped_keys = np.where(is_present, keys, median_key).clip(low_key, high_key)
    return np.asarray((halved_values(clipped_keys) - median) / (high - low))


def _discounted_values(grown: Grown) -> Array:
    """Return each node's value for each of `_DISCOUNTS`, which shrink a split as far as it is weak.

    To shrink strong splits as well would leave some of the confounding in the residuals.
    """
    nodes = grown.nodes
    parent = nodes[grown.shape.parent]
    noise = parent["error"] / grown.node_rows[grown.shape.parent]
    noise_over_gain = noise / np.maximum(parent["gain"], 1e-9 * noise + 1e-300)
    kept_share = np.maximum(1 - np.outer(noise_over_gain, _DISCOUNTS), 0)
    steps = (nodes["value"] - parent["value"])[:, None] * kept_share
    steps[0] = nodes["value"][0]
    return grown.shape.sum_down(steps)
