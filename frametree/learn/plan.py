"""Grow a tree, and prune and shrink it as the options ask."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.encode.encoding import Encoding
from frametree.encode.roles import MAX_REGRESSORS
from frametree.learn.adjusting import adjusted
from frametree.learn.cross_validation import CrossValidation
from frametree.learn.effect_trainer import EffectTrainer
from frametree.learn.path import no_worse_as_leaves
from frametree.learn.scorecard.trainer import Scorecard, over_all_rows
from frametree.learn.screening import worthwhile
from frametree.learn.trainer import Holder, Trainer, hold_out_units, sample_of
from frametree.model.figures import Total, routed
from frametree.model.grown import Grown
from frametree.model.header import Tuning
from frametree.model.leaves import leaves_for
from frametree.options import Options
from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import Workers
from frametree.search.units import Refold
from frametree.targets.effects import Effects

_MOST_SCORED_ROWS, _FEWEST_SCORED_ROWS = 300_000, 10_000  # that a scorecard is fitted on
_SCORED_ROW_BYTES = 3000
_PILOT_LEAVES = 20
_CONFIDENCE = 0.25  # C4.5's


class Fitted(NamedTuple):
    grown: Grown
    tuning: Tuning
    encoding: Encoding
    total: Total  # over all the rows


def grow_and_prune(trainer: Holder, options: Options, is_branch: bool = False) -> Fitted:
    hold_out_units(trainer, options)
    if options.leaf == "scorecard":
        return _fit_scorecard(trainer, options)
    if isinstance(trainer.encoding.target_type, Effects):
        return _fit_effects(trainer, options, is_branch)
    if options.leaf == "linear":
        _drop_idle_regressors(trainer, options)
    return Fitted(*_pruned(trainer, options), trainer.encoding, trainer.total)


def _fit_scorecard(trainer: Holder, options: Options) -> Fitted:
    encoding, most = trainer.encoding, _MOST_SCORED_ROWS
    if options.memory_bytes:
        row_bytes = 40 * len(encoding.features) + _SCORED_ROW_BYTES
        most = min(max(options.memory_bytes // row_bytes, _FEWEST_SCORED_ROWS), most)
    with Workers(options.threads) as workers:
        card = Scorecard(block := sample_of(trainer, most), encoding, options, workers)
        grown, tuning = _pruned(card, options)
    grown, encoding = card.finished(grown, partial(grown.router(encoding).leaves, block.keys))
    if len(block) < encoding.rows:
        by_leaves = routed(trainer.total, grown.router(encoding))
        grown, tuning = over_all_rows(grown, tuning, encoding, by_leaves)
    return Fitted(grown, replace(tuning, least_gain=card.least_gain), encoding, trainer.total)


def _fit_effects(trainer: Holder, options: Options, is_branch: bool) -> Fitted:
    with Workers(options.threads) as workers:
        rows = sample_of(trainer, trainer.encoding.rows)
        rows, encoding = adjusted(rows, trainer.encoding, workers, is_checked=not is_branch)
        effects = EffectTrainer(rows, encoding, options, workers)
        sizes = None if options.min_samples_leaf else effects.leaf_sizes()
        grown, tuning = _pruned(effects, options, sizes)
    return Fitted(grown, tuning, encoding, lambda measure, combine=None: measure(rows))


def _drop_idle_regressors(trainer: Holder, options: Options) -> None:
    encoding = trainer.encoding
    count, most = len(encoding.roles.regressors), options.max_terms or MAX_REGRESSORS
    drops_noise = options.prunes_on_folds and options.regressors is None
    if count < 2 or not (drops_noise or count > most):
        return
    size = max(leaf_sizes(options, encoding)[-1], encoding.counted_rows // _PILOT_LEAVES)
    kept = worthwhile(trainer.grow(size), most, drops_noise)
    if len(kept) == count:
        return
    encoding = encoding.only(np.arange(len(encoding.features)), kept)
    encoding = replace(encoding, roles=replace(encoding.roles, idle_regressors=count - len(kept)))
    trainer.refold(Refold((), encoding.n_folds, encoding.seed, None, kept), encoding)


def _pruned(
    trainer: Trainer, options: Options, sizes: list[int] | None = None
) -> tuple[Grown, Tuning]:
    encoding = trainer.encoding
    grown, tuning = _grow(trainer, options, sizes or leaf_sizes(options, encoding))
    if options.first_split is not None and len(grown.nodes) == 1:
        raise FrametreeError(
            f"first_split={options.first_split!r} cannot split the root. The column and the target "
            "must both vary, and the size limits and constraints must allow a cut."
        )
    if options.prune == "pessimistic":
        kind = leaves_for(encoding.task, options.leaf)
        (leaves,) = kind.estimate(grown, encoding, [tuning.shrinkage], options)
        rows, error = grown.nodes["stop"] - grown.nodes["start"], grown.nodes["error"]
        bound = leaves.loss_bound(grown.shape, rows, error, _CONFIDENCE)
        collapsed = no_worse_as_leaves(grown.shape, bound)
        collapsed[0] &= options.first_split is None
        grown = grown.collapse(collapsed)
    return grown, tuning


def _grow(trainer: Trainer, options: Options, sizes: list[int]) -> tuple[Grown, Tuning]:
    validation = CrossValidation(trainer, options) if trainer.encoding.n_folds else None
    if validation is None or not validation.has_folds:
        strength = validation.strengths[0] if validation else options.given_shrinkage
        return trainer.grow(sizes[-1]), Tuning(sizes[-1], strength)
    if validation.lacks_events:
        return _untested(trainer, options, sizes[-1])
    choice = validation.choose(sizes)
    # The folds may favour a leaf size that leaves no room for the split that the user named.
    while options.first_split is not None and len(choice.grown.nodes) == 1:
        if not (sizes := [size for size in sizes if size < choice.min_leaf]):
            break
        choice = validation.choose(sizes)
    units, rows = trainer.encoding.units, trainer.encoding.counted_rows
    tuning = Tuning(
        choice.min_leaf,
        choice.strength,
        choice.folds,
        units,
        choice.skill_by_dates,
        choice.residuals,
        (rows / int(choice.path.leaves[choice.step]), float(choice.path.error[choice.step]) / rows),
    )
    if not options.prunes_on_folds:
        return choice.grown, tuning
    path = {
        "alpha": choice.path.alpha,
        "leaves": choice.path.leaves,
        "error": choice.path.error,
        "cv_error": choice.cv_error,
        "cv_se": choice.cv_se,
    }
    grown = choice.grown.collapse(choice.path.collapsed(choice.step))
    return grown, replace(tuning, path=pl.DataFrame(path))


def _untested(trainer: Trainer, options: Options, min_leaf: int) -> tuple[Grown, Tuning]:
    """Prune every split that the user did not name, since no fold can speak for one."""
    grown = trainer.grow(min_leaf)
    if options.prunes_on_folds:
        grown = grown.collapse(grown.shape.depth >= (options.first_split is not None))
    units = trainer.encoding.units
    return grown, Tuning(min_leaf, options.given_shrinkage, units=units, lacks_events=True)


_ROWS_PER_STEP = 125_000  # so a tree has under 250,000 leaves
_CLASSES_PER_STEP = 50
_MOST_EQUATIONS = 1000
_MANY_REGRESSORS = 50


def leaf_sizes(options: Options, encoding: Encoding) -> list[int]:
    """The sizes to choose among on the folds, largest first; or the one size to use."""
    if options.min_samples_leaf is not None:
        return [options.leaf_rows(encoding.counted_rows)]
    terms = len(encoding.roles.regressors) + 1
    if options.leaf == "scorecard":
        return [max(30, min(encoding.rows, _MOST_SCORED_ROWS) // _MOST_EQUATIONS)]
    if options.leaf == "linear":
        # With under four rows to a coefficient, the search fits each side's noise.
        least = max(4 * terms, 10, encoding.rows // _MOST_EQUATIONS)
        larger = [max(least, 20), 4 * encoding.rows // _MOST_EQUATIONS]
        # With many coefficients, chance gains about the same at every cut, and pruning is enough.
        if len(encoding.roles.regressors) <= _MANY_REGRESSORS:
            larger.append(max(2 * least, 40))
        sizes = [least, *(max(size, least) for size in larger if options.prunes_on_folds)]
    elif options.prunes_on_folds:
        sizes = [50, 7, 1]
    elif options.prune == "pessimistic":
        sizes = [7 if encoding.task == "regression" else 2]
    else:
        return [1]
    wide = max(encoding.n_classes / _CLASSES_PER_STEP, 1)
    smallest = int(encoding.rows * wide // _ROWS_PER_STEP)
    smallest = max(smallest, min(encoding.target_type.fewest_rows, encoding.rows // 10))
    return sorted({max(size, smallest) for size in sizes}, reverse=True)
