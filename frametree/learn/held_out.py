"""Grow the trees of one fold scheme, and measure each on its held-out rows."""

import functools

import numpy as np

from frametree.encode.block import MAX_FOLDS
from frametree.learn.census import Census
from frametree.learn.curves import (
    FoldTree,
    LossCurve,
    LossSums,
    allowed_slack,
    candidate_alphas,
    first_least,
    least_loss,
    relative_error_of_skill,
    root_loss,
    summed_losses,
    summed_sums,
)
from frametree.learn.path import Path, weakest_links
from frametree.learn.trainer import Trainer
from frametree.model.figures import routed
from frametree.model.grown import Grown
from frametree.model.intervals import count_residuals, mean_errors, quantiles_of
from frametree.model.leaves import leaves_for
from frametree.options import Options
from frametree.runtime.compiled import Array, kernel
from frametree.search.budget import TooManyNodesError

# No more folds are run once these totals are held out: of all rows, and of each stratum.
ENOUGH_HELD_OUT = 100_000
_ENOUGH_OF_A_STRATUM = 1_000
# Independent rows may stop at this lower total, if they give the skill to this relative error.
_FEWEST_HELD_OUT = 20_000
_SKILL_PRECISION = 0.01
# From this size of table, only the largest folds choose the leaf size, and trees stop early.
_LARGE_TABLE = 5_000
_HELD_OUT_FOR_LEAF_SIZE = 4_000
_WORTH_A_SMALLER_LEAF = 0.998  # which is slower to grow, so it must lower the loss to this share
# A node is not split if its whole error is under this share of the alpha that the first folds
# would choose, and also under the held-out error of this number of average rows.
_EARLY_STOP_ALPHA_SHARE = 0.25
_EARLY_STOP_ROWS = 4
_N_SUMS = len(LossSums._fields)


class FoldScheme:
    """One way of dividing the rows into folds, and what its held-out rows say.

    Its `first_folds` choose the leaf size. Their curves then show which other folds are needed.
    """

    def __init__(
        self, trainer: Trainer, options: Options, census: Census, strengths: list[float]
    ) -> None:
        self._trainer = trainer
        self._options = options
        self._census = census
        self._strengths = strengths
        encoding = trainer.encoding
        self._leaf_type = leaves_for(encoding.task, options.leaf)
        self._is_large = encoding.rows >= _LARGE_TABLE
        is_grouped = census.scheme < len(encoding.units)
        is_by_period = is_grouped and encoding.units[census.scheme][0] == "periods"
        self._are_rows_independent = not (options.fold_column or is_grouped)
        self._folds = census.usable_folds
        # Periods, and the user's own folds, differ from each other. None can stand for the rest.
        if not (options.fold_column or is_by_period):
            self._folds = self._enough_of(self._folds, ENOUGH_HELD_OUT)
        self.first_folds = self.largest_folds() if self._is_large else self._folds

    @property
    def lacks_events(self) -> bool:
        """Whether one fold holds every event, so that its tree gives them an infinite deviance."""
        folds_with_events = np.count_nonzero(self._census.rows_by_stratum[:, -1])
        return bool(self._trainer.encoding.criterion == "poisson" and folds_with_events < 2)

    # Which folds to run

    def _enough_of(self, folds: list[int], rows: float) -> list[int]:
        """Return the first of these folds that hold so many rows, and enough of each stratum."""
        by_stratum = self._census.rows_by_stratum
        held_out = by_stratum[folds].cumsum(axis=0)
        needed = np.minimum(by_stratum.sum(axis=0), _ENOUGH_OF_A_STRATUM)
        # A fifth of the rows may fall a little short of a round number.
        is_enough = (held_out.sum(axis=1) >= 0.99 * rows) & (held_out >= needed).all(axis=1)
        return folds[: 1 + np.count_nonzero(~is_enough)]

    def largest_folds(self) -> list[int]:
        """Return the largest folds that together hold enough rows to compare leaf sizes."""
        rows = self._census.rows
        folds = sorted(self._folds, key=lambda fold: -rows[fold])
        return folds[: 1 + int(np.searchsorted(rows[folds].cumsum(), _HELD_OUT_FOR_LEAF_SIZE))]

    def remaining_folds(self, first_curves: list[LossCurve]) -> list[int]:
        """Return the folds to run after the first, whose curves show how precise the skill is."""
        others = [fold for fold in self._folds if fold not in self.first_folds]
        rows = self._census.rows
        if not self._are_rows_independent or rows[self._folds].sum() <= _FEWEST_HELD_OUT:
            return others
        shortfall = (relative_error_of_skill(first_curves) / _SKILL_PRECISION) ** 2
        needed_rows = max(rows[self.first_folds].sum() * shortfall, _FEWEST_HELD_OUT)
        return self._enough_of(self.first_folds + others, needed_rows)[len(self.first_folds) :]

    # The leaf size

    def choose_leaf_size(self, sizes: list[int]) -> tuple[int, list[LossCurve]]:
        """Return the best of these sizes, which have the largest first, and its first curves."""
        try:
            return self._descend_sizes(sizes) if self._is_large else self._compare_sizes(sizes)
        except TooManyNodesError:
            if len(sizes) == 1:
                raise
        return self.choose_leaf_size(sizes[:-1])

    def _compare_sizes(self, sizes: list[int]) -> tuple[int, list[LossCurve]]:
        """Try every size on every fold, and take the largest that is nearly the best."""
        folds = self.first_folds
        trials = [(size, fold) for size in sizes for fold in folds]
        curves = self._trainer.map(lambda trial: self.curve(*trial), trials)
        by_size = [
            curves[start : start + len(folds)] for start in range(0, len(curves), len(folds))
        ]
        losses = np.array([least_loss(size_curves) for size_curves in by_size])
        good_enough = losses.min() + allowed_slack(losses.min(), root_loss(by_size[0]))
        best = first_least(np.maximum(losses, good_enough))
        return sizes[best], by_size[best]

    def _descend_sizes(self, sizes: list[int]) -> tuple[int, list[LossCurve]]:
        """Try smaller and smaller sizes on the first folds, until one does not help."""
        size = sizes[0]
        curves = self.curves(size, self.first_folds)
        stopped_at = 0.0
        for smaller in sizes[1:]:
            min_error_to_split = (
                self.early_stopping_error(curves) / 2
            )  # smaller leaves lower the alpha
            trial = self.curves(smaller, self.first_folds, min_error_to_split)
            if least_loss(trial) >= _WORTH_A_SMALLER_LEAF * least_loss(curves):
                break
            size = smaller
            curves = trial
            stopped_at = min_error_to_split
        # The winning trees may show that they were stopped far too early. Then grow them in full.
        if stopped_at > 2 * self.early_stopping_error(curves):
            curves = self.curves(size, self.first_folds)
        return size, curves

    def early_stopping_error(self, curves: list[LossCurve]) -> float:
        """Return the error under which a node's splits would all be pruned, by a wide margin."""
        if not (self._is_large and self._options.prunes_on_folds):
            return 0.0
        if any(curve.fits_exactly for curve in curves):
            return 0.0
        alpha = candidate_alphas(curves)
        losses = summed_losses(curves, alpha).min(axis=0)
        least = max(losses.min(), 0)
        at_root = losses[alpha.argmax()]
        chosen_alpha = alpha[losses <= least + allowed_slack(least, at_root)].max(initial=0)
        # A curve's scale is the root's training error for each unit of weight.
        error_per_weight = least / (at_root or np.inf) * curves[0].scale
        row_error = (
            error_per_weight * self._census.weight.sum() / self._trainer.encoding.counted_rows
        )
        return float(min(_EARLY_STOP_ALPHA_SHARE * chosen_alpha, _EARLY_STOP_ROWS * row_error))

    # Each fold's curve

    def curves(
        self, min_leaf: int, folds: list[int], min_error_to_split: float = 0.0
    ) -> list[LossCurve]:
        return self._trainer.map(lambda fold: self.curve(min_leaf, fold, min_error_to_split), folds)

    def curve(self, min_leaf: int, fold: int, min_error_to_split: float = 0.0) -> LossCurve:
        """Grow a tree without this fold, and measure each of its subtrees on the fold."""
        encoding = self._trainer.encoding
        weight = self._census.weight
        share = np.delete(weight, fold).sum() / weight.sum()
        grown = self._trainer.grow(
            min_leaf, self._numbered(fold), share, min_error_to_split=min_error_to_split * share
        )
        shape = grown.shape
        scale = float(grown.nodes["error"][0] / grown.nodes["weight"][0]) or 1.0
        estimates = self._leaf_type.estimate(grown, encoding, self._strengths, self._options)
        total = functools.partial(self._trainer.total, fold=self._numbered(fold))
        by_node = self._leaf_type.loss_sums(estimates, shape, grown.router(encoding), scale, total)
        path = pruning_path_of(grown, self._options)
        leaves = np.flatnonzero(shape.is_leaf)
        sums = np.zeros((len(estimates), len(path.splits) + 1, _N_SUMS))
        for node_sums, subtree_sums in zip(by_node, sums, strict=True):
            _sum_while_pruning(shape.right, leaves, path.splits, node_sums, subtree_sums)
        node_alpha = path.node_alpha / share
        return LossCurve(
            fold=fold,
            alpha=node_alpha[path.splits],
            sums=sums,
            scale=scale,
            fits_exactly=fits_exactly(path, encoding.rows),
            tree=FoldTree(grown, node_alpha) if encoding.target_type.has_intervals else None,
        )

    def _numbered(self, fold: int) -> int:
        """Return the number by which a trainer knows one of this scheme's folds."""
        return self._census.scheme * MAX_FOLDS + fold

    # What the curves say together

    def _to_whole_table(self, curves: list[LossCurve]) -> float:
        """Return the factor that turns a sum over these curves' rows into the whole table's."""
        weight = self._census.weight
        held_out = weight[[curve.fold for curve in curves]].sum()
        return float(curves[0].scale * weight.sum() / held_out)

    def held_out_losses(self, curves: list[LossCurve], alpha: Array) -> Array:
        """Return the cross-validated loss of the whole table, by strength and alpha."""
        return np.asarray(
            np.maximum(summed_losses(curves, alpha), 0) * self._to_whole_table(curves)
        )

    def standard_errors(
        self, curves: list[LossCurve], alpha: Array, strength: int
    ) -> tuple[Array, Array]:
        """Return by alpha the standard errors of the loss, and of its gain over the last alpha."""
        folds = [curve.fold for curve in curves]
        weight = self._census.weight[folds].sum()
        squared_weight = self._census.squared_weight[folds].sum()

        def standard_error(total: Array, cross: Array, squares: Array) -> Array:
            mean = total / weight
            variance = squares - 2 * mean * cross + mean**2 * squared_weight
            return np.asarray(np.sqrt(np.maximum(variance, 0)) * self._to_whole_table(curves))

        loss, cross, squares, with_root = summed_sums(curves, alpha, strength)
        gain_squares = squares - 2 * with_root + squares[-1]
        gain_se = standard_error(loss - loss[-1], cross - cross[-1], gain_squares)
        return standard_error(loss, cross, squares), gain_se

    def residual_quantiles(
        self, curves: list[LossCurve], alpha: float, strength: float
    ) -> tuple[float, ...]:
        """Return the quantiles of the held-out residuals, from which prediction intervals come.

        Each fold's tree is pruned and shrunk as the chosen tree is.
        """
        histograms = [
            self._residual_histogram(curve.tree, curve.fold, alpha, strength)
            for curve in curves
            if curve.tree
        ]
        return quantiles_of(np.sum(histograms, axis=0)) if histograms else ()

    def _residual_histogram(
        self, tree: FoldTree, fold: int, alpha: float, strength: float
    ) -> Array:
        encoding = self._trainer.encoding
        is_prunable = tree.node_alpha < np.inf  # as a split that the user named is not
        grown = tree.grown.collapse((tree.node_alpha <= alpha) & is_prunable)
        (leaves,) = self._leaf_type.estimate(grown, encoding, [strength], self._options)
        errors = mean_errors(
            grown.shape, grown.node_rows, grown.nodes["weight"], grown.nodes["error"]
        )
        total = functools.partial(self._trainer.total, fold=self._numbered(fold))
        by_leaves = routed(total, grown.router(encoding))
        return np.asarray(by_leaves(functools.partial(count_residuals, leaves, errors)))


def pruning_path_of(grown: Grown, options: Options) -> Path:
    keeps_root = options.first_split is not None
    return weakest_links(grown.shape, grown.nodes["error"], keeps_root)


def fits_exactly(path: Path, rows: int) -> bool:
    """Tell whether a tree leaves no training error, with at least three rows to a leaf."""
    return bool(not path.error[0] and 3 * path.leaves[0] <= rows)


@kernel
def _sum_while_pruning(
    right: Array, leaves: Array, splits: Array, node_sums: Array, subtree_sums: Array
) -> None:
    """Total the nodes' sums over the leaves: of the whole tree, then as each split is undone."""
    for leaf in leaves:
        for field in range(_N_SUMS):
            subtree_sums[0, field] += node_sums[leaf, field]
    for step, node in enumerate(splits):
        for field in range(_N_SUMS):
            change = (
                node_sums[node, field] - node_sums[node + 1, field] - node_sums[right[node], field]
            )
            subtree_sums[step + 1, field] = subtree_sums[step, field] + change
