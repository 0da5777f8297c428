"""Grow the trees of one set of folds, and measure each on its held-out rows."""

import functools

import numpy as np

from frametree.encode.batch import MAX_FOLDS, Block
from frametree.learn.curves import (
    Curve,
    allowed_slack,
    alphas_of,
    first_least,
    least_loss,
    relative_error,
    root_loss,
    summed_losses,
)
from frametree.learn.path import Path, weakest_links
from frametree.learn.trainer import Trainer
from frametree.model.figures import routed
from frametree.model.grown import Grown
from frametree.model.intervals import count_residuals, mean_errors, quantiles_of
from frametree.model.leaves import leaves_for
from frametree.model.leaves.losses import CROSS, LOSS, SQUARES, WITH_ROOT
from frametree.options import Options
from frametree.runtime.compiled import Array, kernel
from frametree.search.budget import TooManyNodesError
from frametree.targets import Target

ENOUGH_HELD_OUT = 100_000
ENOUGH_OF_A_CLASS = 1_000
# Fewer rows will do, down to so many, where they give the skill to within this share of itself.
_FEWEST_HELD_OUT, _PRECISION = 20_000, 0.01
_LARGE_FROM = 5_000  # rows; then the largest folds pick the leaf size, and trees stop early
_ENOUGH_FOR_SIZE = 4_000  # held-out rows
_WORTHWHILE = 0.998  # a smaller size is slower, so there it must lower the loss to this
# A node is not split if its whole error is under this share of the alpha that earlier folds
# would choose, and under the error of so many held-out rows.
_OF_ALPHA, _OF_ROWS = 0.25, 4
_ROWS, _WEIGHT, _WEIGHT_SQUARES = range(3)


class Folds:
    """One way of making folds, and what its held-out rows say."""

    def __init__(
        self, trainer: Trainer, options: Options, place: int, strengths: list[float]
    ) -> None:
        self._trainer, self._options, self._strengths = trainer, options, strengths
        encoding, self._first = trainer.encoding, place * MAX_FOLDS
        self._kind = leaves_for(encoding.task, options.leaf)
        shape = encoding.n_folds, encoding.n_classes or encoding.target_type.n_strata
        kind = None if encoding.classes else encoding.target_type
        by_class = trainer.total(functools.partial(_census, place, shape, encoding.weighted, kind))
        self._census = by_class.sum(axis=2)
        self.weight = self._census[_WEIGHT].sum()
        # Periods differ from each other, so none can stand for the rest.
        unit = encoding.units[place][0] if place < len(encoding.units) else None
        self._rows = by_class[_ROWS]
        held = self._census[_ROWS]
        self.folds = np.flatnonzero((held > 0) & (held < held.sum())).tolist()
        # A tree that has seen no event gives one a rate of 0, and so an infinite deviance.
        is_poisson = encoding.criterion == "poisson"
        self.lacks_events = is_poisson and np.count_nonzero(self._rows[:, -1]) < 2
        if not (options.fold_column or unit == "periods"):
            self.folds = self._first_holding(self.folds, ENOUGH_HELD_OUT)
        self._are_rows_independent = not (options.fold_column or unit)
        self.first_folds = self.folds if encoding.rows < _LARGE_FROM else self.largest_folds()

    def _first_holding(self, folds: list[int], rows: float) -> list[int]:
        """Return the first folds that hold so many rows, and enough of each class or stratum."""
        held = self._rows[folds].cumsum(axis=0)
        needed = np.minimum(self._rows.sum(axis=0), ENOUGH_OF_A_CLASS)
        is_enough = (held.sum(axis=1) >= 0.99 * rows) & (held >= needed).all(axis=1)
        return folds[: 1 + np.count_nonzero(~is_enough)]

    def largest_folds(self) -> list[int]:
        """Enough for a quick comparison."""
        rows = self._census[_ROWS]
        folds = sorted(self.folds, key=lambda fold: -rows[fold])
        return folds[: 1 + int(np.searchsorted(rows[folds].cumsum(), _ENOUGH_FOR_SIZE))]

    def other_folds(self, first: list[Curve]) -> list[int]:
        """Those to run after the first, whose curves show how much the rows' losses vary."""
        others = [fold for fold in self.folds if fold not in self.first_folds]
        held = self._census[_ROWS]
        if not self._are_rows_independent or held[self.folds].sum() <= _FEWEST_HELD_OUT:
            return others
        rows = held[self.first_folds].sum() * (relative_error(first) / _PRECISION) ** 2
        enough = self._first_holding(self.first_folds + others, max(rows, _FEWEST_HELD_OUT))
        return enough[len(self.first_folds) :]

    def choose_size(self, sizes: list[int]) -> tuple[int, list[Curve]]:
        try:
            return self._choose_size(sizes)
        except TooManyNodesError:
            if len(sizes) == 1:
                raise
        return self.choose_size(sizes[:-1])

    def _choose_size(self, sizes: list[int]) -> tuple[int, list[Curve]]:
        if self._trainer.encoding.rows < _LARGE_FROM:
            found = self.curves(sizes, self.folds)
            losses = np.array([least_loss(curves) for curves in found])
            slack = allowed_slack(losses.min(), root_loss(found[0]))
            best = first_least(np.maximum(losses, losses.min() + slack))
            return sizes[best], found[best]
        first = self.first_folds
        size, curves, stopped_at = sizes[0], self.curves(sizes[:1], first)[0], 0.0
        for smaller in sizes[1:]:
            least_error = self.least_error(curves) / 2  # smaller leaves favour a lower alpha
            trial = self.curves([smaller], first, least_error)[0]
            if least_loss(trial) >= _WORTHWHILE * least_loss(curves):
                break
            size, curves, stopped_at = smaller, trial, least_error
        if stopped_at > 2 * self.least_error(curves):  # too early, as these trees show
            curves = self.curves([size], first)[0]
        return size, curves

    def least_error(self, curves: list[Curve]) -> float:
        """The error under which a node's splits would all be pruned, by a wide margin."""
        encoding, is_exact = self._trainer.encoding, any(curve.is_exact for curve in curves)
        if encoding.rows < _LARGE_FROM or is_exact or not self._options.prunes_on_folds:
            return 0.0
        alpha = alphas_of(curves)
        losses = summed_losses(curves, alpha).min(axis=0)
        least, at_root = max(losses.min(), 0), losses[alpha.argmax()]
        chosen = alpha[losses <= least + allowed_slack(least, at_root)].max(initial=0)
        of_row = least / (at_root or np.inf) * curves[0].unit * self.weight / encoding.counted_rows
        return float(min(_OF_ALPHA * chosen, _OF_ROWS * of_row))

    def curves(
        self, sizes: list[int], folds: list[int], least_error: float = 0.0
    ) -> list[list[Curve]]:
        jobs = [(size, fold) for size in sizes for fold in folds]
        found = self._trainer.each(lambda job: self.curve(*job, least_error), jobs)
        return [found[i * len(folds) : (i + 1) * len(folds)] for i in range(len(sizes))]

    def curve(self, min_leaf: int, fold: int, least_error: float) -> Curve:
        trainer, encoding = self._trainer, self._trainer.encoding
        share = np.delete(self._census[_WEIGHT], fold).sum() / self._census[_WEIGHT].sum()
        grown = trainer.grow(min_leaf, self._first + fold, share, least_error=least_error * share)
        shape, root = grown.shape, grown.nodes[0]
        unit = float(root["error"] / root["weight"]) or 1.0
        estimates = self._kind.estimate(grown, encoding, self._strengths, self._options)
        total = functools.partial(trainer.total, fold=self._first + fold)
        by_node = self._kind.loss_sums(estimates, shape, grown.router(encoding), unit, total)
        path, leaves = path_of(grown, self._options), np.flatnonzero(shape.is_leaf)
        sums = np.zeros((len(estimates), len(path.splits) + 1, 4))
        for own, running in zip(by_node, sums, strict=True):
            _sum_while_pruning(shape.right, leaves, path.splits, own, running)
        alpha, is_exact = path.node_alpha / share, fits_exactly(path, encoding.rows)
        tree = (grown, alpha) if encoding.target_type.has_intervals else None
        return Curve(alpha[path.splits], sums, unit, is_exact, self._first + fold, tree)

    def residuals(self, curves: list[Curve], alpha: float, strength: float) -> tuple[float, ...]:
        """Their quantiles, with each fold's tree pruned and shrunk as the chosen one is."""
        encoding, counts = self._trainer.encoding, []
        for fold, tree in ((curve.fold, curve.tree) for curve in curves if curve.tree):
            grown = tree[0].collapse((tree[1] <= alpha) & (tree[1] < np.inf))
            (leaves,) = self._kind.estimate(grown, encoding, [strength], self._options)
            nodes = grown.nodes
            errors = mean_errors(
                grown.shape, nodes["stop"] - nodes["start"], nodes["weight"], nodes["error"]
            )
            by_leaves = routed(
                functools.partial(self._trainer.total, fold=fold), grown.router(encoding)
            )
            counts.append(by_leaves(functools.partial(count_residuals, leaves, errors)))
        return quantiles_of(np.sum(counts, axis=0)) if counts else ()

    def _held_out(self, curves: list[Curve]) -> Array:
        """The census of these curves' rows."""
        return np.asarray(self._census[:, [c.fold - self._first for c in curves]].sum(axis=1))

    def _scale(self, curves: list[Curve]) -> float:
        """From a sum over their rows to the whole table's."""
        return float(curves[0].unit * self.weight / self._held_out(curves)[_WEIGHT])

    def errors(self, curves: list[Curve], alpha: Array) -> Array:
        """The held-out loss, by strength and alpha."""
        return np.asarray(np.maximum(summed_losses(curves, alpha), 0) * self._scale(curves))

    def standard_errors(
        self, curves: list[Curve], alpha: Array, strength: int
    ) -> tuple[Array, Array]:
        """That of the held-out loss, and that of its gain over the root."""
        unit = curves[0].unit
        sums = np.sum([curve.sums_at(alpha, unit, strength) for curve in curves], axis=0)
        held, scale = self._held_out(curves), self._scale(curves)

        def standard_error(total: Array, cross: Array, squares: Array) -> Array:
            mean = total / held[_WEIGHT]
            spread = squares - 2 * mean * cross + mean**2 * held[_WEIGHT_SQUARES]
            return np.asarray(np.sqrt(np.maximum(spread, 0)) * scale)

        loss, cross, squares, with_root = (sums[part] for part in (LOSS, CROSS, SQUARES, WITH_ROOT))
        gain_se = standard_error(
            loss - loss[-1], cross - cross[-1], squares - 2 * with_root + squares[-1]
        )
        return standard_error(loss, cross, squares), gain_se


def path_of(grown: Grown, options: Options) -> Path:
    return weakest_links(grown.shape, grown.nodes["error"], options.first_split is not None)


def fits_exactly(path: Path, rows: int) -> bool:
    return bool(not path.error[0] and 3 * path.leaves[0] <= rows)


@kernel
def _sum_while_pruning(
    right: Array, leaves: Array, pruned: Array, by_node: Array, running: Array
) -> None:
    """The sums over the leaves: of the whole tree, and then as each of these splits is undone."""
    for leaf in leaves:
        for part in range(4):
            running[0, part] += by_node[leaf, part]
    for step, node in enumerate(pruned):
        for part in range(4):
            change = by_node[node, part] - by_node[node + 1, part] - by_node[right[node], part]
            running[step + 1, part] = running[step, part] + change


def _census(
    place: int, shape: tuple[int, int], weighted: bool, kind: Target | None, block: Block
) -> Array:
    """Rows, weight and squared weight, by fold and by class, or by the strata of another `kind`."""
    strata = block.target if kind is None else kind.strata(block.target, block.recorded)
    cell = block.fold[:, place].astype(np.int64) * shape[1]
    if strata is not None:
        cell += strata.astype(np.int64)
    if not weighted:
        return np.array([np.bincount(cell, None, shape[0] * shape[1]).reshape(shape)] * 3, float)
    amounts = (None, block.weight, np.square(block.weight))
    return np.array([np.bincount(cell, a, shape[0] * shape[1]).reshape(shape) for a in amounts])
