"""Grow a tree, and choose its size and shrinkage as the options ask."""

from dataclasses import replace

import polars as pl

from frametree.encode.encoding import Encoding
from frametree.learn.cross_validation import Choice, CrossValidation
from frametree.learn.other_rows import TermShares, all_scores
from frametree.learn.path import no_worse_as_leaves
from frametree.learn.trainer import Trainer
from frametree.model.grown import Grown
from frametree.model.header import Tuning, ValidatedTree
from frametree.model.leaves.estimates import Estimates
from frametree.options import Options
from frametree.runtime.errors import FrametreeError

_PESSIMISTIC_CONFIDENCE = 0.25  # C4.5's default


def grow_and_prune(
    trainer: Trainer,
    options: Options,
    leaf_sizes: list[int],
    is_branch: bool,
    leaf_type: type[Estimates],
    term_shares: TermShares | None = None,
) -> tuple[Grown, Tuning]:
    """Return the pruned tree and what was chosen for it. `leaf_sizes` has the largest first.

    An edit's branch keeps no scores, so it is not tested on other folds.
    """
    grown, tuning = _grow_and_validate(
        trainer, options, leaf_sizes, is_branch, leaf_type, term_shares
    )
    if options.first_split is not None and len(grown.nodes) == 1:
        raise FrametreeError(
            f"first_split={options.first_split!r} cannot split the root. The column and the target "
            "must both vary, and the size limits and constraints must allow a cut."
        )
    if options.prune == "pessimistic":
        grown = _prune_pessimistically(
            grown, trainer.encoding, tuning.shrinkage, options, leaf_type
        )
    return grown, tuning


def _grow_and_validate(
    trainer: Trainer,
    options: Options,
    leaf_sizes: list[int],
    is_branch: bool,
    leaf_type: type[Estimates],
    term_shares: TermShares | None,
) -> tuple[Grown, Tuning]:
    smallest = leaf_sizes[-1]
    if not trainer.encoding.n_folds:
        return trainer.grow(smallest), Tuning(smallest, options.given_shrinkage)
    validation = CrossValidation(trainer, options, leaf_type)
    if not validation.has_folds:  # the table has one row, or all its rows fell in one fold
        return trainer.grow(smallest), Tuning(smallest, validation.strengths[0])
    if validation.lacks_events:
        return _grow_unvalidated(trainer, options, smallest)
    choice = validation.choose(leaf_sizes)
    # The folds may favour a leaf size that leaves no room for the split that the user named.
    while options.first_split is not None and len(choice.grown.nodes) == 1:
        leaf_sizes = [size for size in leaf_sizes if size < choice.min_leaf]
        if not leaf_sizes:
            break
        choice = validation.choose(leaf_sizes)
    tuning = _tuning_of(choice, trainer.encoding)
    if not options.prunes_on_folds:  # the folds chose only the shrinkage
        return choice.grown, tuning
    pruned = choice.grown.collapse(choice.path.collapsed(choice.step))
    scores = () if is_branch else all_scores(trainer, options, choice, pruned, term_shares)
    n_leaves = int(choice.path.leaves[choice.step])
    return pruned, replace(
        tuning, path=_pruning_table(choice), scores=scores, scored_leaves=n_leaves
    )


def _tuning_of(choice: Choice, encoding: Encoding) -> Tuning:
    rows = encoding.counted_rows
    rows_per_leaf = rows / int(choice.path.leaves[choice.step])
    error_per_row = float(choice.path.error[choice.step]) / rows
    return Tuning(
        min_samples_leaf=choice.min_leaf,
        shrinkage=choice.strength,
        folds=choice.n_folds,
        units=units_of(encoding),
        skill_by_dates=choice.skill_by_dates,
        residuals=choice.residual_quantiles,
        validated=ValidatedTree(rows_per_leaf, error_per_row),
    )


def units_of(encoding: Encoding) -> tuple[tuple[str, str], ...]:
    """Return the kind and the column of each scheme that holds out whole units."""
    return tuple((s.kind, s.column) for s in encoding.schemes if s.finds_units)


def _pruning_table(choice: Choice) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "alpha": choice.path.alpha,
            "leaves": choice.path.leaves,
            "error": choice.path.error,
            "cv_error": choice.cv_error,
            "cv_se": choice.cv_se,
        }
    )


def _grow_unvalidated(trainer: Trainer, options: Options, min_leaf: int) -> tuple[Grown, Tuning]:
    """Grow a tree whose folds can test nothing, and prune all but a split that was named."""
    grown = trainer.grow(min_leaf)
    if options.prunes_on_folds:
        kept_depth = 0 if options.first_split is None else 1
        grown = grown.collapse(grown.shape.depth >= kept_depth)
    units = units_of(trainer.encoding)
    return grown, Tuning(min_leaf, options.given_shrinkage, units=units, lacks_events=True)


def _prune_pessimistically(
    grown: Grown, encoding: Encoding, shrinkage: float, options: Options, leaf_type: type[Estimates]
) -> Grown:
    """Prune by an upper confidence bound on each node's training loss, as C4.5 does."""
    (leaves,) = leaf_type.estimate(grown, encoding, [shrinkage], options)
    error = grown.nodes["error"]
    bound = leaves.loss_bound(grown.shape, grown.node_rows, error, _PESSIMISTIC_CONFIDENCE)
    is_collapsed = no_worse_as_leaves(grown.shape, bound)
    if options.first_split is not None:
        is_collapsed[0] = False
    return grown.collapse(is_collapsed)
