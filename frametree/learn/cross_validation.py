"""Choose the leaf size, the shrinkage and the point on the pruning path, on one set of folds."""

import functools
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from frametree.encode.batch import MAX_FOLDS, Block
from frametree.learn.path import Path, weakest_links
from frametree.learn.trainer import Trainer
from frametree.model.figures import routed
from frametree.model.grown import Grown
from frametree.model.intervals import count_residuals, mean_errors, quantiles_of
from frametree.model.leaves import leaves_for
from frametree.model.leaves.losses import CROSS, LOSS, SQUARES, WITH_ROOT
from frametree.options import Options
from frametree.runtime.compiled import Array, kernel
from frametree.runtime.tolerances import RESULT_FLOOR, RESULT_TIE
from frametree.search.budget import TooManyNodesError

ENOUGH_HELD_OUT = 100_000
ENOUGH_OF_A_CLASS = 1_000
# Fewer rows will do, down to so many, where they give the skill to within this share of itself.
_FEWEST_HELD_OUT, _PRECISION = 20_000, 0.01
_LARGE_FROM = 5_000  # rows; then the largest folds pick the leaf size, and trees stop early
_ENOUGH_FOR_SIZE = 4_000  # held-out rows
_WORTHWHILE = 0.998  # a smaller size is slower, so there it must lower the loss to this
# A smaller tree may lose this share of the least loss, or of its gain over one leaf if less.
TOLERANCE = 0.015
# A node is not split if its whole error is under this share of the alpha that earlier folds
# would choose, and under the error of so many held-out rows.
_OF_ALPHA, _OF_ROWS = 0.25, 4
_BY_DATES = 0.05  # of the target's variance, which dates must explain to be worth a remark
_ROWS, _WEIGHT, _WEIGHT_SQUARES = range(3)


class _Curve(NamedTuple):
    """One fold's held-out sums as alpha rises, with alpha on the scale of the whole table."""

    alpha: Array
    sums: Array  # by strength, step and kind of sum
    unit: float
    is_exact: bool  # few leaves left no error
    fold: int
    tree: tuple[Grown, Array] | None  # and each node's alpha, if its residuals will be wanted

    def steps_at(self, alpha: Array) -> Array:
        return np.searchsorted(self.alpha, alpha, side="right")

    def losses_at(self, alpha: Array, unit: float) -> Array:
        """By strength and alpha."""
        losses: Array = self.sums[:, :, LOSS].take(self.steps_at(alpha), axis=1)
        losses *= self.unit / unit
        return losses

    def sums_at(self, alpha: Array, unit: float, strength: int) -> Array:
        """By kind of sum and alpha."""
        ratio = self.unit / unit
        sums = self.sums[strength].take(self.steps_at(alpha), axis=0).T
        return np.asarray(sums * np.array([[ratio], [ratio], [ratio * ratio], [ratio * ratio]]))


@dataclass(frozen=True)
class Choice:
    grown: Grown
    min_leaf: int
    strength: float
    path: Path
    step: int
    cv_error: Array
    cv_se: Array
    folds: int
    skill_by_dates: tuple[float, float] | None
    residuals: tuple[float, ...]


class CrossValidation:
    """Each kind of unit has its own folds, and a subtree is as good as the worst of them says."""

    def __init__(self, trainer: Trainer, options: Options) -> None:
        self._trainer, self._options = trainer, options
        encoding = trainer.encoding
        self.strengths = [options.given_shrinkage]
        ways = (
            _Folds(trainer, options, place, self.strengths)
            for place in range(len(encoding.units) or 1)
        )
        self._ways = [way for way in ways if way.folds]
        if options.shrinks_on_folds:
            weight = self._ways[0].weight if self._ways else encoding.own_weight
            strengths = leaves_for(encoding.task, options.leaf).strengths
            self.strengths[:] = [float(s * (weight / encoding.counted_rows)) for s in strengths]

    @property
    def has_folds(self) -> bool:
        return bool(self._ways)

    def choose(self, sizes: list[int]) -> Choice:
        chosen = [way.choose_size(sizes) for way in self._ways]
        min_leaf = max(size for size, _ in chosen)
        try:
            return self._choose_at(min_leaf, chosen)
        except TooManyNodesError:
            if not (larger := [size for size in sizes if size > min_leaf]):
                raise
        return self.choose(larger)

    def _choose_at(self, min_leaf: int, chosen: list[tuple[int, list[_Curve]]]) -> Choice:
        first = [
            own if size == min_leaf else way.curves([min_leaf], way.first_folds)[0]
            for way, (size, own) in zip(self._ways, chosen, strict=True)
        ]
        grown, curves = self._finish(min_leaf, first)
        path = _path(grown, self._options)
        # Each subtree is judged at the geometric middle of the alphas for which it is best.
        middles = np.append(np.sqrt(path.alpha[:-1]) * np.sqrt(path.alpha[1:]), np.inf)
        by_way = np.array(
            [w.errors(own, middles) for w, own in zip(self._ways, curves, strict=True)]
        )
        roots = by_way[:, :1, -1:]
        scaled = (
            by_way * (roots.max() / np.where(roots > 0, roots, 1)) if len(roots) > 1 else by_way
        )
        errors = scaled.max(axis=0)
        last = len(middles) - 1 if self._options.prunes_on_folds else 0
        is_exact = self._is_free_of_noise(path, errors[0])
        strength = 0 if is_exact else _first_least(errors[:, : last + 1].min(axis=1))
        error = errors[strength].copy()
        best = last - _first_least(error[last::-1])
        worst = int(scaled[:, strength, best].argmax())
        se, gain_se = self._ways[worst].standard_errors(curves[worst], middles, strength)
        slack = 0.0 if is_exact else _slack(error[best], error[-1])
        leaves = leaves_for(self._trainer.encoding.task, self._options.leaf)
        slack = max(slack, leaves.least_slack * error[best])
        if self._options.prune == "1se":
            # A rare class's loss varies mostly with its count, which every subtree shares.
            slack = max(
                slack, min(se[best], gain_se[best]) if self._trainer.encoding.classes else se[best]
            )
        step = int(np.flatnonzero(error[: last + 1] <= error[best] + slack)[-1])
        dates = self._skill_by_dates(grown, min_leaf, by_way[:, strength])
        folds = len(curves[worst])
        shrinkage = self.strengths[strength]
        residuals = self._ways[worst].residuals(curves[worst], middles[step], shrinkage)
        return Choice(grown, min_leaf, shrinkage, path, step, error, se, folds, dates, residuals)

    def _finish(self, min_leaf: int, first: list[list[_Curve]]) -> tuple[Grown, list[list[_Curve]]]:
        """The tree on all rows, grown beside those of the folds that are still needed."""
        ways = list(zip(self._ways, first, strict=True))
        least_error = min(way.least_error(own) for way, own in ways)
        jobs: list[Callable[[], Any]] = [
            functools.partial(self._trainer.grow, min_leaf, least_error=least_error)
        ]
        others = [way.other_folds(own) for way, own in ways]
        for way, folds in zip(self._ways, others, strict=True):
            jobs += [functools.partial(way.curve, min_leaf, fold, least_error) for fold in folds]
        found = iter(self._trainer.each(operator.call, jobs))
        grown = next(found)
        return grown, [
            [*own, *itertools.islice(found, len(folds))]
            for own, folds in zip(first, others, strict=True)
        ]

    def _skill_by_dates(
        self, grown: Grown, min_leaf: int, errors: Array
    ) -> tuple[float, float] | None:
        """The skill on random folds and on periods, if dates explain only their own rows."""
        encoding = self._trainer.encoding
        if [kind for kind, _ in encoding.units] != ["periods"] or not errors[0, -1]:
            return None  # with ids too, random folds would gain by those
        constant = leaves_for(encoding.task, self._options.leaf).constant_loss(grown)
        across = 1 - errors[0].min() / (constant or errors[0, -1])
        splits = grown.nodes[~grown.shape.is_leaf]
        is_dated = np.array([column.source == encoding.units[0][1] for column in encoding.features])
        by_dates = splits["gain"] @ is_dated[grown.tests["column"][splits["first_test"]]]
        if across > 0.5 or by_dates < _BY_DATES * grown.nodes["error"][0]:
            return None
        random = _Folds(self._trainer, self._options, 1, self.strengths)
        curves = random.curves([min_leaf], random.largest_folds())[0]
        by_alpha = random.errors(curves, np.append(_alphas(curves), np.inf))
        within = float(1 - by_alpha.min() / (constant or by_alpha[0, -1] or np.inf))
        return (
            (within, float(across))
            if within > max(2 * across, across + _BY_DATES, _BY_DATES)
            else None
        )

    def _is_free_of_noise(self, path: Path, held_out: Array) -> bool:
        """Whether few leaves leave no error, and are no accident: there is nothing to smooth."""
        if self.strengths[0] or not self._options.shrinks_on_folds or path.error[0]:
            return False
        rows = self._trainer.encoding.rows
        is_one_split = path.leaves[0] == 2 and rows >= 4
        return bool(is_one_split or (_is_exact(path, rows) and held_out[0] < held_out[-1] / 2))


class _Folds:
    """One way of making folds, and what its held-out rows say."""

    def __init__(
        self, trainer: Trainer, options: Options, place: int, strengths: list[float]
    ) -> None:
        self._trainer, self._options, self._strengths = trainer, options, strengths
        encoding, self._first = trainer.encoding, place * MAX_FOLDS
        self._kind = leaves_for(encoding.task, options.leaf)
        shape = encoding.n_folds, max(encoding.n_classes, 1)
        by_class = trainer.total(functools.partial(_census, place, shape, encoding.weighted))
        self._census = by_class.sum(axis=2)
        self.weight = self._census[_WEIGHT].sum()
        # Periods differ from each other, so none can stand for the rest.
        unit = encoding.units[place][0] if place < len(encoding.units) else None
        self._rows = by_class[_ROWS]
        held = self._census[_ROWS]
        self.folds = np.flatnonzero((held > 0) & (held < held.sum())).tolist()
        if not (options.fold_column or unit == "periods"):
            self.folds = self._first_holding(self.folds, ENOUGH_HELD_OUT)
        self._are_rows_independent = not (options.fold_column or unit)
        self.first_folds = self.folds if encoding.rows < _LARGE_FROM else self.largest_folds()

    def _first_holding(self, folds: list[int], rows: float) -> list[int]:
        """As many of these folds as hold about so many rows, and enough of each class."""
        held = self._rows[folds].cumsum(axis=0)
        needed = np.minimum(self._rows.sum(axis=0), ENOUGH_OF_A_CLASS)
        is_enough = (held.sum(axis=1) >= 0.99 * rows) & (held >= needed).all(axis=1)
        return folds[: 1 + np.count_nonzero(~is_enough)]

    def largest_folds(self) -> list[int]:
        """Enough for a quick comparison."""
        rows = self._census[_ROWS]
        folds = sorted(self.folds, key=lambda fold: -rows[fold])
        return folds[: 1 + int(np.searchsorted(rows[folds].cumsum(), _ENOUGH_FOR_SIZE))]

    def other_folds(self, first: list[_Curve]) -> list[int]:
        """Those to run after the first, whose curves show how much the rows' losses vary."""
        others = [fold for fold in self.folds if fold not in self.first_folds]
        held = self._census[_ROWS]
        if not self._are_rows_independent or held[self.folds].sum() <= _FEWEST_HELD_OUT:
            return others
        rows = held[self.first_folds].sum() * (_relative_error(first) / _PRECISION) ** 2
        enough = self._first_holding(self.first_folds + others, max(rows, _FEWEST_HELD_OUT))
        return enough[len(self.first_folds) :]

    def choose_size(self, sizes: list[int]) -> tuple[int, list[_Curve]]:
        try:
            return self._choose_size(sizes)
        except TooManyNodesError:
            if len(sizes) == 1:
                raise
        return self.choose_size(sizes[:-1])

    def _choose_size(self, sizes: list[int]) -> tuple[int, list[_Curve]]:
        if self._trainer.encoding.rows < _LARGE_FROM:
            found = self.curves(sizes, self.folds)
            losses = np.array([_least_loss(curves) for curves in found])
            slack = _slack(losses.min(), _root_loss(found[0]))
            best = _first_least(np.maximum(losses, losses.min() + slack))
            return sizes[best], found[best]
        first = self.first_folds
        size, curves, stopped_at = sizes[0], self.curves(sizes[:1], first)[0], 0.0
        for smaller in sizes[1:]:
            least_error = self.least_error(curves) / 2  # smaller leaves favour a lower alpha
            trial = self.curves([smaller], first, least_error)[0]
            if _least_loss(trial) >= _WORTHWHILE * _least_loss(curves):
                break
            size, curves, stopped_at = smaller, trial, least_error
        if stopped_at > 2 * self.least_error(curves):  # too early, as these trees show
            curves = self.curves([size], first)[0]
        return size, curves

    def least_error(self, curves: list[_Curve]) -> float:
        """The error under which a node's splits would all be pruned, by a wide margin."""
        encoding, is_exact = self._trainer.encoding, any(curve.is_exact for curve in curves)
        if encoding.rows < _LARGE_FROM or is_exact or not self._options.prunes_on_folds:
            return 0.0
        alpha = _alphas(curves)
        losses = _losses(curves, alpha).min(axis=0)
        least, at_root = max(losses.min(), 0), losses[alpha.argmax()]
        chosen = alpha[losses <= least + _slack(least, at_root)].max(initial=0)
        of_row = least / (at_root or np.inf) * curves[0].unit * self.weight / encoding.counted_rows
        return float(min(_OF_ALPHA * chosen, _OF_ROWS * of_row))

    def curves(
        self, sizes: list[int], folds: list[int], least_error: float = 0.0
    ) -> list[list[_Curve]]:
        jobs = [(size, fold) for size in sizes for fold in folds]
        found = self._trainer.each(lambda job: self.curve(*job, least_error), jobs)
        return [found[i * len(folds) : (i + 1) * len(folds)] for i in range(len(sizes))]

    def curve(self, min_leaf: int, fold: int, least_error: float) -> _Curve:
        trainer, encoding = self._trainer, self._trainer.encoding
        share = np.delete(self._census[_WEIGHT], fold).sum() / self._census[_WEIGHT].sum()
        grown = trainer.grow(min_leaf, self._first + fold, share, least_error=least_error * share)
        shape, root = grown.shape, grown.nodes[0]
        unit = float(root["error"] / root["weight"]) or 1.0
        estimates = self._kind.estimate(grown, encoding, self._strengths, self._options)
        total = functools.partial(trainer.total, fold=self._first + fold)
        by_node = self._kind.loss_sums(estimates, shape, grown.router(encoding), unit, total)
        path, leaves = _path(grown, self._options), np.flatnonzero(shape.is_leaf)
        sums = np.zeros((len(estimates), len(path.splits) + 1, 4))
        for own, running in zip(by_node, sums, strict=True):
            _sum_while_pruning(shape.right, leaves, path.splits, own, running)
        alpha, is_exact = path.node_alpha / share, _is_exact(path, encoding.rows)
        tree = (grown, alpha) if encoding.kind.has_intervals else None
        return _Curve(alpha[path.splits], sums, unit, is_exact, self._first + fold, tree)

    def residuals(self, curves: list[_Curve], alpha: float, strength: float) -> tuple[float, ...]:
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

    def _held_out(self, curves: list[_Curve]) -> Array:
        """The census of these curves' rows."""
        return np.asarray(self._census[:, [c.fold - self._first for c in curves]].sum(axis=1))

    def _scale(self, curves: list[_Curve]) -> float:
        """From a sum over their rows to the whole table's."""
        return float(curves[0].unit * self.weight / self._held_out(curves)[_WEIGHT])

    def errors(self, curves: list[_Curve], alpha: Array) -> Array:
        """The held-out loss, by strength and alpha."""
        return np.asarray(np.maximum(_losses(curves, alpha), 0) * self._scale(curves))

    def standard_errors(
        self, curves: list[_Curve], alpha: Array, strength: int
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


def _path(grown: Grown, options: Options) -> Path:
    return weakest_links(grown.shape, grown.nodes["error"], options.first_split is not None)


def _is_exact(path: Path, rows: int) -> bool:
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


def _census(place: int, shape: tuple[int, int], weighted: bool, block: Block) -> Array:
    """Rows, weight and squared weight, by fold and class."""
    cell = block.fold[:, place].astype(np.int64) * shape[1] + (
        block.target.astype(np.int64) if shape[1] > 1 else 0
    )
    if not weighted:
        return np.array([np.bincount(cell, None, shape[0] * shape[1]).reshape(shape)] * 3, float)
    amounts = (None, block.weight, np.square(block.weight))
    return np.array([np.bincount(cell, a, shape[0] * shape[1]).reshape(shape) for a in amounts])


def _relative_error(curves: list[_Curve]) -> float:
    """The standard error of the best subtree's skill, as a share of that skill."""
    alpha, unit = _alphas(curves), curves[0].unit
    losses = _losses(curves, alpha)
    strength, best = np.unravel_index(losses.argmin(), losses.shape)
    both = np.array([alpha[best], np.inf])
    own, root = np.sum([curve.sums_at(both, unit, int(strength)) for curve in curves], axis=0).T
    if own[LOSS] >= root[LOSS]:
        return np.inf
    ratio = own[LOSS] / root[LOSS]
    variance = own[SQUARES] - 2 * ratio * own[WITH_ROOT] + ratio**2 * root[SQUARES]
    return float(np.sqrt(max(variance, 0)) / (root[LOSS] - own[LOSS]))


def _slack(least: float, at_root: float) -> float:
    return TOLERANCE * max(min(least, at_root - least), 0)


def _root_loss(curves: list[_Curve]) -> float:
    return float(sum(curve.sums[0, -1, LOSS] * curve.unit for curve in curves))


def _alphas(curves: list[_Curve]) -> Array:
    """One just past each step."""
    return np.concatenate([[0.0], *(curve.alpha * (1 + RESULT_TIE) for curve in curves)])


def _least_loss(curves: list[_Curve]) -> float:
    return float(_losses(curves, _alphas(curves)).min() * curves[0].unit)


def _losses(curves: list[_Curve], alpha: Array) -> Array:
    """By strength and alpha, in the first curve's unit."""
    return functools.reduce(np.add, (curve.losses_at(alpha, curves[0].unit) for curve in curves))


def _first_least(losses: Array) -> int:
    slack = RESULT_TIE * abs(losses.min()) + RESULT_FLOOR * losses.max()
    return int(np.argmax(losses <= losses.min() + slack))
