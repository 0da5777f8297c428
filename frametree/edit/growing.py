"""Fit one node's subtree afresh."""

from dataclasses import replace
from typing import Any

import polars as pl

from frametree.edit.fit_options import fold_columns_of, options_of
from frametree.edit.given_test import is_several
from frametree.edit.new_features import with_features
from frametree.edit.pruning import by_node
from frametree.edit.reading import cached, read_sample
from frametree.edit.refit import refitted
from frametree.edit.sample import Sample
from frametree.edit.skeleton import skeleton_of, spliced
from frametree.encode.encoding import Encoding
from frametree.encode.roles import assign_roles
from frametree.learn.learners import learner_for
from frametree.model.model import Model
from frametree.options import Options, options_from
from frametree.runtime.errors import FrametreeError, unknown
from frametree.runtime.progress import Progress
from frametree.runtime.workers import Workers
from frametree.search.in_memory import InMemory
from frametree.sources.inputs import Data

# One branch cannot differ from the rest in these.
_OF_THE_WHOLE_TREE = (
    "target", "task", "weight", "exposure", "count", "leaf", "regressors", "extrapolate",
    "event", "entry", "treatment", "control", "adjust", "max_terms", "shrinkage",
    "label", "class_weight", "costs", "monotone",
)  # fmt: skip
# None lifts a limit. These have no None of their own, so it gives them their default.
_LIFTED_BY_DEFAULT = ("min_samples_split", "min_weight_fraction_leaf", "min_gain")


def grow(model: Model, data: Data, node: int, arguments: dict[str, Any]) -> Model:
    """Replace a node's subtree with one fitted to its rows, by the fit's options and these."""
    model.check_node(node)
    changes = _checked_changes(model, node, arguments)
    data = cached(data)
    model = with_features(
        model, data, _names_in([changes.get("features"), changes.get("first_split")])
    )
    sample = read_sample(model, data, fold_columns_of(options_from(**options_of(model) | changes)))
    for option in ("features", "exclude", "first_split"):
        for name in _names_in(changes.get(option)):
            if name not in sample.source.schema():
                raise unknown("feature", name, model.header.features)
    all_rows = sample.refitter()
    reaches_node = sample.rows_at(node)
    weight_share = all_rows.block.weight[reaches_node].sum() / all_rows.block.weight.sum()
    changes |= _same_least_leaf(model, changes, float(weight_share))
    options = _branch_options(sample, all_rows.encoding, changes)
    if model.header.criterion == "poisson" and not all_rows.block.target[reaches_node].any():
        # A fit refuses a table with no events, but a node with none is just a leaf.
        return refitted(by_node(model, node), sample)
    block, encoding = sample.encode(options, reaches_node, all_rows.encoding.regressors)
    with Progress(options.progress) as progress, Workers(options.threads) as workers:
        rows = InMemory(block, encoding, options, workers, progress)
        fitted = learner_for(options).fit(rows, is_branch=True)
    branch = skeleton_of(fitted.grown, fitted.encoding, model.header)
    return refitted(spliced(model, node, branch), sample)


def _same_least_leaf(model: Model, changes: dict[str, Any], weight_share: float) -> dict[str, Any]:
    """Restate the fit's limits that are shares of the whole table, for a node with this share."""
    options = model.header.options
    restated: dict[str, Any] = {}

    def is_as_fitted(name: str) -> bool:
        return bool(options[name] and changes.get(name, options[name]) == options[name])

    if is_as_fitted("min_samples_leaf"):
        restated["min_samples_leaf"] = model.header.tuning.min_samples_leaf
    if is_as_fitted("min_weight_fraction_leaf"):
        fraction = options["min_weight_fraction_leaf"] / weight_share
        restated["min_weight_fraction_leaf"] = min(fraction, 0.5)
        if fraction > 0.5:  # then no two leaves are heavy enough
            restated["max_depth"] = 0
    return restated


def _names_in(value: Any) -> list[str]:
    """Return the columns that an option's value names outright."""
    if isinstance(value, pl.Expr):
        return value.meta.root_names()
    if is_several(value):
        return [name for item in value for name in _names_in(item)]
    return [] if value is None else [str(value)]


def _checked_changes(model: Model, node: int, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return how the branch's options differ from the fit's, and refuse any that cannot."""
    fit_options = options_of(model)
    changes: dict[str, Any] = {} if node == 0 else {"first_split": None}
    for name, value in arguments.items():
        if name in _OF_THE_WHOLE_TREE:
            if isinstance(value, pl.Expr) or value != fit_options[name]:
                raise FrametreeError(
                    f"{name}= belongs to the whole tree, so grow cannot change it. Fit again."
                )
        elif name in ("memory_limit", "client") and value is not None:
            raise FrametreeError(f"grow holds the rows in memory, so it takes no {name}=.")
        elif value is None and name in _LIFTED_BY_DEFAULT:
            changes[name] = getattr(Options, name)
        else:
            changes[name] = value
    return changes


def _branch_options(sample: Sample, encoding: Encoding, changes: dict[str, Any]) -> Options:
    """Return the options for a fit on one node's rows. `encoding` is that of all the rows."""
    options = sample.options(**changes)
    _, roles = assign_roles(sample.source, replace(options, monotone=None, first_split=None))
    features = [name for name in roles.listed if name in sample.model.header.features]
    monotone = {name: sign for name, sign in (options.monotone or {}).items() if name in features}
    classes = encoding.classes
    return replace(
        options,
        features=features,
        exclude=None,
        ids=options.id_columns or None,  # which were found on all the rows
        monotone=monotone,
        # Balanced weights are those of all the rows, and not of the node's.
        class_weight=dict(enumerate(classes.weights.tolist())) if classes else None,
    )
