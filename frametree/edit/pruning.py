"""Prune a finished tree, with no refit."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Real

import numpy as np
import polars as pl

from frametree.edit.adjusted_rows import to_judge
from frametree.learn.path import Path, no_worse_as_leaves, weakest_links
from frametree.model.labelled import read_labelled
from frametree.model.leaves.losses import LOSS, sums_along_paths
from frametree.model.model import Model
from frametree.options.checks import check_amount, check_count
from frametree.runtime.errors import FrametreeError, listing
from frametree.sources.inputs import Data


def _remaining_path(model: Model) -> Path:
    """Return the pruning path of the splits that the tree still has."""
    keeps_root = model.header.options["first_split"] is not None
    return weakest_links(model.shape, model.array("error"), keeps_root)


def pruning_path(model: Model) -> pl.DataFrame:
    """Return the cross-validated path if the tree is on one, and else its own."""
    if model.header.tuning.path is not None:
        return model.header.tuning.path.clone()
    path = _remaining_path(model)
    return pl.DataFrame({"alpha": path.alpha, "leaves": path.leaves, "error": path.error})


def by_alpha(model: Model, alpha: float) -> Model:
    check_amount("alpha", alpha)
    path = pruning_path(model)
    step = int(np.searchsorted(path["alpha"], alpha, side="right")) - 1
    return by_leaves(model, path["leaves"][step])


def by_leaves(model: Model, leaves: int) -> Model:
    check_count("leaves", leaves, 1)
    tuning = model.header.tuning
    if tuning.path is not None and model.n_leaves < min(leaves, tuning.path["leaves"][0]):
        raise FrametreeError(
            f"This tree was pruned to {model.n_leaves:,} leaves and holds no larger one. Fit again "
            f"with prune=None, min_samples_leaf={tuning.min_samples_leaf}, "
            f"criterion={model.header.criterion!r}, shrinkage={tuning.shrinkage:g}, "
            f"calendar={model.header.options['calendar']}, then call "
            f"prune(leaves={leaves})."
        )
    path = _remaining_path(model)
    if leaves < path.leaves[-1]:
        return model.collapse(np.arange(model.table.height) == 0)
    step = int(np.argmax(path.leaves <= leaves))
    return model.collapse(path.collapsed(step), on_path=True)


def by_validation(model: Model, data: Data) -> Model:
    """Prune each subtree that is no better on these rows: reduced-error pruning (Quinlan, 1987)."""
    header = model.header
    block = read_labelled(model, to_judge(model, data)).as_in_the_fit(model)
    classes = model.target_type.labels
    if len(classes) and block.target.max() < 0:
        raise FrametreeError(
            f"No validation row has one of the tree's classes, {listing(classes)}. "
            f"Check the labels in {header.target.name!r}."
        )
    (sums,) = sums_along_paths(model.shape, model.encoder.router, [model.leaves.loss], 1.0, block)
    return model.collapse(no_worse_as_leaves(model.shape, sums[:, LOSS]))


def by_confidence(model: Model, confidence: float) -> Model:
    if not isinstance(confidence, Real) or not 0 < confidence <= 0.5:
        raise FrametreeError(f"confidence must be above 0 and at most 0.5, not {confidence!r}.")
    bound = model.leaves.loss_bound(
        model.shape, model.array("rows"), model.array("error"), confidence
    )
    return model.collapse(no_worse_as_leaves(model.shape, bound))


def by_node(model: Model, node: int | Iterable[int]) -> Model:
    nodes = list(node) if isinstance(node, Iterable) and not isinstance(node, str) else [node]
    for number in nodes:
        model.check_node(number)
    pruned = model.collapse(np.isin(np.arange(model.table.height), np.array(nodes)))
    if pruned.n_leaves == model.n_leaves:
        return pruned
    return Model(pruned.table, replace(pruned.header, is_edited=True))
