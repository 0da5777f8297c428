"""Grow a tree, and prune and shrink it as the options ask."""

import functools
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.errors import FrametreeError
from frametree.model.grown import Grown
from frametree.model.header import Tuning
from frametree.model.leaves import Equations, Leaves
from frametree.options import Options
from frametree.prune.cross_validation import CrossValidation
from frametree.prune.equations import admit, fitted_extremes
from frametree.prune.leaf_size import leaf_sizes
from frametree.prune.pessimistic import DEFAULT_CONFIDENCE, pessimistic
from frametree.prune.shrinkage import estimate
from frametree.prune.trainer import Trainer


class Fitted(NamedTuple):
    grown: Grown
    leaves: Leaves
    tuning: Tuning


def grow_and_prune(trainer: Trainer, options: Options) -> Fitted:
    encoding = trainer.encoding
    grown, tuning = _grow(trainer, options)
    if options.first_split is not None and len(grown.nodes) == 1:
        raise FrametreeError(
            f"first_split={options.first_split!r} cannot split the root. The column and the target "
            "must both vary, and the size limits and constraints must allow a cut."
        )
    leaves = estimate(grown, encoding, [tuning.shrinkage], options.extrapolate)[0]
    if options.prune == "pessimistic":
        rows, error = grown.nodes["stop"] - grown.nodes["start"], grown.nodes["error"]
        collapsed = pessimistic(grown.shape, rows, error, grown.summary, leaves, DEFAULT_CONFIDENCE)
        collapsed[0] &= options.first_split is None
        grown = grown.collapse(collapsed)
        leaves = estimate(grown, encoding, [tuning.shrinkage], options.extrapolate)[0]
    if isinstance(leaves, Equations):
        measure = functools.partial(fitted_extremes, grown, grown.router(encoding), leaves)
        leaves = admit(leaves, trainer.total(measure, combine=np.maximum))
    return Fitted(grown, leaves, tuning)


def _grow(trainer: Trainer, options: Options) -> tuple[Grown, Tuning]:
    sizes = leaf_sizes(options, trainer.encoding)
    validation = CrossValidation(trainer, options) if trainer.encoding.n_folds else None
    if validation is None or not validation.folds:
        strength = 0.0 if isinstance(options.shrinkage, str) else float(options.shrinkage)
        return trainer.grow(sizes[-1]), Tuning(sizes[-1], strength)
    choice = validation.choose(sizes)
    # The folds may favour a leaf size that leaves no room for the split that the user named.
    while options.first_split is not None and len(choice.grown.nodes) == 1:
        if not (sizes := [size for size in sizes if size < choice.min_leaf]):
            break
        choice = validation.choose(sizes)
    if not options.prunes_on_folds:
        return choice.grown, Tuning(choice.min_leaf, choice.strength, choice.folds)
    path = {
        "alpha": choice.path.alpha,
        "leaves": choice.path.leaves,
        "error": choice.path.error,
        "cv_error": choice.cv_error,
        "cv_se": choice.cv_se,
    }
    grown = choice.grown.collapse(choice.path.collapsed(choice.step))
    return grown, Tuning(choice.min_leaf, choice.strength, choice.folds, pl.DataFrame(path))
