"""Choose the leaf size, the shrinkage and the point on the pruning path, on one set of folds."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from frametree.compiled import Array
from frametree.encode.batch import Block
from frametree.learn.held_out import CROSS, LOSS, SQUARES, WITH_ROOT, node_losses
from frametree.learn.path import Path, weakest_links
from frametree.learn.trainer import Trainer
from frametree.model.grown import Grown
from frametree.model.leaves import leaves_for
from frametree.options import Options
from frametree.tolerances import RESULT_FLOOR, RESULT_TIE

ENOUGH_HELD_OUT = 100_000
ENOUGH_OF_A_CLASS = 1_000
_ALL_SIZES_UP_TO = 20_000  # rows; beyond, the largest folds pick the leaf size
_ENOUGH_FOR_SIZE = 4_000  # held-out rows
_WORTHWHILE = 0.998  # a smaller size is slower, so there it must lower the loss to this
# A smaller tree may lose this share of the least loss, or of its gain over one leaf if less.
TOLERANCE = 0.015
_ROWS, _WEIGHT, _WEIGHT_SQUARES = range(3)


class _Curve(NamedTuple):
    """One fold's held-out sums as alpha rises, with alpha on the scale of the whole table."""

    alpha: Array
    sums: Array
    unit: float

    def at(self, alpha: Array, unit: float) -> Array:
        ratio = self.unit / unit
        steps = np.searchsorted(self.alpha, alpha, side="right")
        return np.asarray(self.sums[steps] * [ratio, ratio, ratio * ratio, ratio * ratio])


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


class CrossValidation:
    def __init__(self, trainer: Trainer, options: Options) -> None:
        self._trainer, self._options = trainer, options
        encoding = trainer.encoding
        self._kind = leaves_for(encoding.task, options.leaf)
        shape = encoding.n_folds, max(encoding.n_classes, 1)
        by_class = trainer.total(functools.partial(_census, shape))
        self._census = by_class.sum(axis=2)
        self.folds = _useful_folds(by_class[_ROWS], may_stop=options.fold_column is None)
        self.strengths = [0.0 if isinstance(options.shrinkage, str) else float(options.shrinkage)]
        if options.shrinks_on_folds:
            mean_weight = self._census[_WEIGHT].sum() / encoding.rows
            self.strengths = [float(strength * mean_weight) for strength in self._kind.strengths]

    def choose(self, sizes: list[int]) -> Choice:
        min_leaf, curves = self._choose_size(sizes)
        grown = self._trainer.grow(min_leaf)
        path = self._path(grown)
        # Each subtree is judged at the geometric middle of the alphas for which it is best.
        middles = np.append(np.sqrt(path.alpha[:-1]) * np.sqrt(path.alpha[1:]), np.inf)
        error, se, gain_se = self._errors(curves, middles)
        last = len(middles) - 1 if self._options.prunes_on_folds else 0
        is_exact = self._is_free_of_noise(path, error[:, 0])
        strength = 0 if is_exact else _first_least(error[: last + 1].min(axis=0))
        error, se, gain_se = error[:, strength], se[:, strength], gain_se[:, strength]
        best = last - _first_least(error[last::-1])
        slack = 0.0 if is_exact else _slack(error[best], error[-1])
        if self._options.prune == "1se":
            # A rare class's loss varies mostly with its count, which every subtree shares.
            slack = max(
                slack, min(se[best], gain_se[best]) if self._trainer.encoding.classes else se[best]
            )
        step = int(np.flatnonzero(error[: last + 1] <= error[best] + slack)[-1])
        return Choice(
            grown, min_leaf, self.strengths[strength], path, step, error, se, len(self.folds)
        )

    def _is_free_of_noise(self, path: Path, held_out: Array) -> bool:
        """Whether few leaves leave no error, and are no accident: there is nothing to smooth."""
        if self.strengths[0] or not self._options.shrinks_on_folds or path.error[0]:
            return False
        leaves, rows = path.leaves[0], self._trainer.encoding.rows
        is_one_split = leaves == 2 and rows >= 4
        return bool(is_one_split or (3 * leaves <= rows and held_out[0] < held_out[-1] / 2))

    def _choose_size(self, sizes: list[int]) -> tuple[int, list[_Curve]]:
        if self._trainer.encoding.rows <= _ALL_SIZES_UP_TO:
            found = self._curves(sizes, self.folds)
            losses = np.array([_least_loss(curves) for curves in found])
            at_root = sum(curve.sums[-1, 0, LOSS] * curve.unit for curve in found[0])
            best = _first_least(np.maximum(losses, losses.min() + _slack(losses.min(), at_root)))
            return sizes[best], found[best]
        rows = self._census[_ROWS]
        folds = sorted(self.folds, key=lambda fold: -rows[fold])
        enough = 1 + int(np.searchsorted(rows[folds].cumsum(), _ENOUGH_FOR_SIZE))
        size, curves = sizes[0], self._curves(sizes[:1], folds[:enough])[0]
        for smaller in sizes[1:]:
            trial = self._curves([smaller], folds[:enough])[0]
            if _least_loss(trial) >= _WORTHWHILE * _least_loss(curves):
                break
            size, curves = smaller, trial
        return size, curves + self._curves([size], folds[enough:])[0]

    def _curves(self, sizes: list[int], folds: list[int]) -> list[list[_Curve]]:
        jobs = [(size, fold) for size in sizes for fold in folds]
        found = self._trainer.each(lambda job: self._curve(*job), jobs)
        return [found[i * len(folds) : (i + 1) * len(folds)] for i in range(len(sizes))]

    def _curve(self, min_leaf: int, fold: int) -> _Curve:
        trainer, encoding = self._trainer, self._trainer.encoding
        share = np.delete(self._census[_WEIGHT], fold).sum() / self._census[_WEIGHT].sum()
        grown = trainer.grow(min_leaf, fold, share)
        shape, root = grown.shape, grown.nodes[0]
        unit = float(root["error"] / root["weight"]) or 1.0
        estimates = self._kind.estimate(grown, encoding, self.strengths, self._options)
        measure = functools.partial(node_losses, shape, grown.router(encoding), estimates, unit)
        sums = trainer.total(measure, fold)
        alpha = self._path(grown).node_alpha / share
        inner = np.flatnonzero(~shape.is_leaf & (alpha < np.inf))
        alpha = alpha[inner]
        order = np.argsort(alpha)
        changes = [sums[shape.is_leaf].sum(axis=0)[None], shape.step_gains(sums)[inner[order]]]
        return _Curve(alpha[order], np.concatenate(changes).cumsum(axis=0), unit)

    def _path(self, grown: Grown) -> Path:
        keep_root = self._options.first_split is not None
        return weakest_links(grown.shape, grown.nodes["error"], keep_root)

    def _errors(self, curves: list[_Curve], alpha: Array) -> tuple[Array, Array, Array]:
        """The held-out loss, its standard error, and that of its gain over the root."""
        unit = curves[0].unit
        sums = np.sum([curve.at(alpha, unit) for curve in curves], axis=0)
        held = self._census[:, self.folds].sum(axis=1)
        scale = unit * self._census[_WEIGHT].sum() / held[_WEIGHT]

        def standard_error(total: Array, cross: Array, squares: Array) -> Array:
            mean = total / held[_WEIGHT]
            spread = squares - 2 * mean * cross + mean**2 * held[_WEIGHT_SQUARES]
            return np.asarray(np.sqrt(np.maximum(spread, 0)) * scale)

        loss, cross, squares, with_root = (
            sums[..., part] for part in (LOSS, CROSS, SQUARES, WITH_ROOT)
        )
        gain_se = standard_error(
            loss - loss[-1], cross - cross[-1], squares - 2 * with_root + squares[-1]
        )
        return np.maximum(loss, 0) * scale, standard_error(loss, cross, squares), gain_se


def _census(shape: tuple[int, int], block: Block) -> Array:
    """Rows, weight and squared weight, by fold and class."""
    cell = block.fold * shape[1] + (block.target.astype(np.int64) if shape[1] > 1 else 0)
    amounts = (None, block.weight, np.square(block.weight))
    return np.array([np.bincount(cell, a, shape[0] * shape[1]).reshape(shape) for a in amounts])


def _useful_folds(rows: Array, may_stop: bool) -> list[int]:
    """Folds that hold some rows and leave some. A large table needs only its first few."""
    folds, held = [], np.zeros(rows.shape[1])
    needed = np.minimum(rows.sum(axis=0), ENOUGH_OF_A_CLASS)
    for fold in np.flatnonzero((rows.sum(axis=1) > 0) & (rows.sum(axis=1) < rows.sum())):
        folds.append(int(fold))
        held += rows[fold]
        if may_stop and held.sum() >= 0.99 * ENOUGH_HELD_OUT and (held >= needed).all():
            break
    return folds


def _slack(least: float, at_root: float) -> float:
    return TOLERANCE * max(min(least, at_root - least), 0)


def _least_loss(curves: list[_Curve]) -> float:
    alpha = np.concatenate([[0.0], *(curve.alpha for curve in curves)]) * (1 + RESULT_TIE)
    unit = curves[0].unit
    return float(sum(curve.at(alpha, unit)[..., LOSS] for curve in curves).min() * unit)  # type: ignore[union-attr]


def _first_least(losses: Array) -> int:
    slack = RESULT_TIE * abs(losses.min()) + RESULT_FLOOR * losses.max()
    return int(np.argmax(losses <= losses.min() + slack))
