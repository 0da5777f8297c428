"""Choose the leaf size, the shrinkage and the point on the pruning path, on one set of folds."""

import functools
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from frametree.learn.curves import Curve, allowed_slack, alphas_of, first_least
from frametree.learn.held_out import Folds, fits_exactly, path_of
from frametree.learn.path import Path
from frametree.learn.trainer import Trainer
from frametree.model.grown import Grown
from frametree.model.leaves import leaves_for
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.search.budget import TooManyNodesError

_BY_DATES = 0.05  # of the target's variance, which dates must explain to be worth a remark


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
            Folds(trainer, options, place, self.strengths)
            for place in range(len(encoding.units) or 1)
        )
        self._ways = [way for way in ways if way.folds]
        self.lacks_events = any(way.lacks_events for way in self._ways)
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

    def _choose_at(self, min_leaf: int, chosen: list[tuple[int, list[Curve]]]) -> Choice:
        first = [
            own if size == min_leaf else way.curves([min_leaf], way.first_folds)[0]
            for way, (size, own) in zip(self._ways, chosen, strict=True)
        ]
        grown, curves = self._finish(min_leaf, first)
        path = path_of(grown, self._options)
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
        strength = 0 if is_exact else first_least(errors[:, : last + 1].min(axis=1))
        error = errors[strength].copy()
        best = last - first_least(error[last::-1])
        worst = int(scaled[:, strength, best].argmax())
        se, gain_se = self._ways[worst].standard_errors(curves[worst], middles, strength)
        slack = 0.0 if is_exact else allowed_slack(error[best], error[-1])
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

    def _finish(self, min_leaf: int, first: list[list[Curve]]) -> tuple[Grown, list[list[Curve]]]:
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
        random = Folds(self._trainer, self._options, 1, self.strengths)
        curves = random.curves([min_leaf], random.largest_folds())[0]
        by_alpha = random.errors(curves, np.append(alphas_of(curves), np.inf))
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
        return bool(is_one_split or (fits_exactly(path, rows) and held_out[0] < held_out[-1] / 2))
