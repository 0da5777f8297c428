"""Grow the trees of one fold scheme, and measure each on its held-out rows."""

import functools
from typing import NamedTuple

import numpy as np

from frametree.encode.tags import Fold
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
from frametree.learn.validation import FoldModel, FoldSums, HeldOut, add_sums, sum_fold
from frametree.model.grown import Grown
from frametree.model.intervals import mean_errors
from frametree.model.leaves.estimates import Estimates
from frametree.model.validation import Score
from frametree.options import Options
from frametree.runtime.compiled import Array, kernel
from frametree.search.budget import TooManyNodesError

# No more folds are run once these totals are held out: of all rows, and of each stratum.
ENOUGH_HELD_OUT = 100_000
_ENOUGH_OF_A_STRATUM = 1_000
# Independent rows stop sooner, once they give the skill to this relative error. More rows choose
# no better tree. Equations leave less to prune, so their choice needs a finer one.
_SKILL_PRECISION = 0.03
_SKILL_PRECISION_OF_EQUATIONS = 0.01
# From this size of table, only the largest folds choose the leaf size, and trees stop early.
_LARGE_TABLE = 5_000
_HELD_OUT_FOR_LEAF_SIZE = 4_000
_WORTH_A_SMALLER_LEAF = 0.998  # which is slower to grow, so it must lower the loss to this share
# A node is not split if its whole error is under this share of the alpha that the first folds
# would choose, and also under the held-out error of this number of average rows.
EARLY_STOP_ALPHA_SHARE = 0.25
_EARLY_STOP_ROWS = 4
_N_SUMS = len(LossSums._fields)
_HELD_OUT_FOR_A_TEST = 10_000  # by folds that only score the chosen settings
_FEWEST_FOLDS = 2  # of periods, or of folds that may give a lower score, however large each is
_MOST_CLASSES_KEPT = 50  # a fold's tree of more takes much room, and is grown again to be scored


class Settings(NamedTuple):
    """What a fold's tree needs to be made as the chosen tree was."""

    min_leaf: int
    alpha: float
    strength: float
    scale: float  # that each loss is divided by, as in a `LossCurve`


class FoldScheme:
    """One way of dividing the rows into folds, and what its held-out rows say.

    Its `first_folds` choose the leaf size. Their curves then show which other folds are needed.
    """

    def __init__(
        self,
        trainer: Trainer,
        options: Options,
        leaf_type: type[Estimates],
        census: Census,
        strengths: list[float],
    ) -> None:
        self._trainer = trainer
        self._options = options
        self._census = census
        self._strengths = strengths
        encoding = trainer.encoding
        self._leaf_type = leaf_type
        self._is_large = encoding.rows >= _LARGE_TABLE
        self.scheme = census.scheme
        self._are_rows_independent = self.scheme.kind == "random"
        self._folds = census.usable_folds
        if self.scheme.is_consecutive:  # the latest periods are the most like those to come
            latest = self._folds[::-1]
            n_folds = max(len(self._enough_of(latest, ENOUGH_HELD_OUT)), _FEWEST_FOLDS)
            self._folds = self._folds[-n_folds:]
        elif self.scheme.kind != "given":  # the user's folds may differ, so all are run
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
        if not (self._are_rows_independent and others):
            return others
        if self._leaf_type.has_useful_root:
            shortfall = (
                self._relative_error_over_constant(first_curves) / _SKILL_PRECISION_OF_EQUATIONS
            )
        else:
            shortfall = relative_error_of_skill(first_curves) / _SKILL_PRECISION
        needed_rows = rows[self.first_folds].sum() * shortfall**2
        return self._enough_of(self.first_folds + others, needed_rows)[len(self.first_folds) :]

    def _relative_error_over_constant(self, curves: list[LossCurve]) -> float:
        """Return the least loss's standard error, as a share of its gain over a constant."""
        alpha = candidate_alphas(curves)
        losses = self.held_out_losses(curves, alpha)[0]
        errors, _ = self.standard_errors(curves, alpha, strength=0)
        tree = curves[0].tree
        gain = ((tree and self._leaf_type.constant_loss(tree.grown)) or 0) - losses.min()
        return float(errors[losses.argmin()] / gain) if gain > 0 else np.inf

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
            # Smaller leaves lower the alpha.
            min_error_to_split = self.early_stopping_error(curves) / 2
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
        return float(min(EARLY_STOP_ALPHA_SHARE * chosen_alpha, _EARLY_STOP_ROWS * row_error))

    # Each fold's curve

    def curves(
        self, min_leaf: int, folds: list[int], min_error_to_split: float = 0.0
    ) -> list[LossCurve]:
        return self._trainer.map(lambda fold: self.curve(min_leaf, fold, min_error_to_split), folds)

    def curve(self, min_leaf: int, fold: int, min_error_to_split: float = 0.0) -> LossCurve:
        """Grow a tree without this fold, and measure each of its subtrees on the fold."""
        return self._curve_of(*self._grow_without(fold, min_leaf, min_error_to_split), fold)

    def training_excess(self, grown: Grown, curves: list[LossCurve], alpha: Array) -> Array:
        """Return by alpha the loss of the tree on all the rows, over that of the folds' own trees.

        Both are of the first folds' rows, which that tree has seen.
        """
        curves = curves[: len(self.first_folds)]
        seen = self._trainer.map(lambda curve: self._curve_of(grown, 1.0, curve.fold), curves)
        held_out = self.held_out_losses(curves, alpha)[0]
        return np.asarray(
            self.held_out_losses(seen, alpha)[0] / np.where(held_out, held_out, np.inf)
        )

    def _curve_of(self, grown: Grown, share: float, fold: int) -> LossCurve:
        encoding = self._trainer.encoding
        shape = grown.shape
        scale = float(grown.nodes["error"][0] / grown.nodes["weight"][0]) or 1.0
        estimates = self._leaf_type.estimate(grown, encoding, self._strengths, self._options)
        total = functools.partial(self._trainer.total, fold=Fold(self.scheme, fold))
        by_node = self._leaf_type.loss_sums(estimates, shape, grown.router(encoding), scale, total)
        path = pruning_path_of(grown, self._options)
        leaves = np.flatnonzero(shape.is_leaf)
        sums = np.zeros((len(estimates), len(path.splits) + 1, _N_SUMS))
        root_sums = np.zeros((len(estimates), 1, _N_SUMS))
        for node_sums, subtree_sums, at_root in zip(by_node, sums, root_sums, strict=True):
            at_root[0] = node_sums[0]
            _sum_while_pruning(shape.right, leaves, path.splits, node_sums, subtree_sums)
        node_alpha = path.node_alpha / share
        return LossCurve(
            fold=fold,
            alpha=node_alpha[path.splits],
            sums=sums,
            root_sums=root_sums,
            scale=scale,
            fits_exactly=fits_exactly(path, encoding.rows),
            tree=FoldTree(grown, node_alpha) if encoding.n_classes <= _MOST_CLASSES_KEPT else None,
        )

    def _grow_without(
        self, fold: int, min_leaf: int, min_error_to_split: float
    ) -> tuple[Grown, float]:
        """Return a fold's tree, and the share of the weight that it was grown on."""
        weight = self._census.weight
        share = np.delete(weight, fold).sum() / weight.sum()
        held_out = Fold(self.scheme, fold)
        return self._trainer.grow(min_leaf, held_out, share, min_error_to_split * share), share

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
        """Return by alpha the standard errors of the loss, and of its gain over the root."""
        folds = [curve.fold for curve in curves]
        weight = self._census.weight[folds].sum()
        squared_weight = self._census.squared_weight[folds].sum()

        def standard_error(total: Array, cross: Array, squares: Array) -> Array:
            mean = total / weight
            variance = squares - 2 * mean * cross + mean**2 * squared_weight
            return np.asarray(np.sqrt(np.maximum(variance, 0)) * self._to_whole_table(curves))

        loss, cross, squares, with_root = summed_sums(curves, alpha, strength)
        root = summed_sums([curve.at_root() for curve in curves], alpha[:1], strength)
        gain_squares = squares - 2 * with_root + root.squares
        gain_se = standard_error(loss - root.loss, cross - root.cross, gain_squares)
        return standard_error(loss, cross, squares), gain_se

    # The chosen tree

    def held_out(self, curves: list[LossCurve], settings: Settings) -> HeldOut:
        """Score the trees of these curves, pruned and shrunk as the chosen tree is."""
        has_intervals = self._trainer.encoding.target_type.has_intervals

        def sums_of(curve: LossCurve) -> FoldSums:
            tree = curve.tree or self._tree_at(settings, curve.fold)
            return self._sum_fold(curve.fold, tree, settings, has_intervals)

        return HeldOut(self.scheme, [sums_of(curve) for curve in curves])

    def new_score(self, settings: Settings, good_enough: float) -> Score | None:
        """Grow trees at these settings alone, and score them.

        The first folds are all that are needed if their whole interval lies above `good_enough`.
        """
        folds = self._folds[::-1] if self.scheme.is_consecutive else self._folds
        n_folds = max(len(self._enough_of(folds, _HELD_OUT_FOR_A_TEST)), _FEWEST_FOLDS)
        n_first = min(len(self._enough_of(folds, _HELD_OUT_FOR_LEAF_SIZE)), _FEWEST_FOLDS)
        if self.scheme.is_consecutive:  # one period's interval is seldom narrow enough
            n_first = _FEWEST_FOLDS
        sums = self.new_sums(settings, folds[:n_first])
        score = HeldOut(self.scheme, sums).score(is_tuned=False)
        if score and score.low is not None and score.low > good_enough:
            return score
        sums += self.new_sums(settings, folds[n_first:n_folds])
        return HeldOut(self.scheme, sums).score(is_tuned=False)

    def new_sums(self, settings: Settings, folds: list[int]) -> list[FoldSums]:
        """Grow a tree at these settings without each of these folds, and measure it on the fold."""

        def sums_of(fold: int) -> FoldSums:
            return self._sum_fold(fold, self._tree_at(settings, fold), settings, False)

        return self._trainer.map(sums_of, folds)

    def _tree_at(self, settings: Settings, fold: int) -> FoldTree:
        # A split can gain no more than its node's error, so these nodes would be pruned.
        surely_pruned = 0.0 if self._options.first_split is not None else settings.alpha
        grown, share = self._grow_without(fold, settings.min_leaf, surely_pruned)
        return FoldTree(grown, pruning_path_of(grown, self._options).node_alpha / share)

    def _sum_fold(
        self, fold: int, tree: FoldTree, settings: Settings, with_residuals: bool
    ) -> FoldSums:
        encoding = self._trainer.encoding
        is_prunable = tree.node_alpha < np.inf  # as a split that the user named is not
        grown = tree.grown.collapse((tree.node_alpha <= settings.alpha) & is_prunable)
        (leaves,) = self._leaf_type.estimate(grown, encoding, [settings.strength], self._options)
        errors = None
        if with_residuals:
            nodes = grown.nodes
            errors = mean_errors(grown.shape, grown.node_rows, nodes["weight"], nodes["error"])
        constant = self._census.mean_without(fold)
        model = FoldModel(leaves, grown.router(encoding), constant, settings.scale, errors)
        measure = functools.partial(sum_fold, self.scheme, model)
        return self._trainer.total(measure, Fold(self.scheme, fold), add_sums)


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
