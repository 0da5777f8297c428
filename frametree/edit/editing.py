"""Steer a fitted tree. An edit finds a branch, splices it in, and refits the whole."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from frametree.edit.hand_split import hand_split, one_feature, stump
from frametree.edit.pruning import by_node
from frametree.edit.refit import refitted
from frametree.edit.sample import (
    Encoded,
    Held,
    Sample,
    names_a_part,
    options_of,
    read_sample,
    with_features,
)
from frametree.edit.skeleton import skeleton_of, spliced
from frametree.encode.roles import assign_roles
from frametree.features.feature import CODE
from frametree.learn.plan import grow_and_prune
from frametree.model.intervals import rescaled
from frametree.model.model import Model
from frametree.options import Name, Options, options_from
from frametree.options.checks import check_name
from frametree.runtime.errors import FrametreeError, unknown
from frametree.runtime.progress import Progress
from frametree.runtime.tolerances import GAIN_TIE
from frametree.runtime.workers import Workers
from frametree.search.in_memory import InMemory
from frametree.sources.inputs import Data

# One branch cannot differ from the rest in these.
_OF_THE_WHOLE_TREE = (
    "target", "task", "weight", "exposure", "count", "leaf", "regressors", "extrapolate",
    "event", "entry", "treatment", "control", "adjust", "max_terms", "shrinkage",
    "label", "class_weight", "costs", "monotone",
)  # fmt: skip
_LIMITS_WITH_NO_NONE = ("min_samples_split", "min_weight_fraction_leaf", "min_gain")
_COMPETITORS = {"feature": pl.String, "split": pl.String, "gain": pl.Float64, "rows_left": pl.Int64}


def refit(model: Model, data: Data) -> Model:
    return rescaled(refitted(model, read_sample(model, data)), model)


def competitors(model: Model, data: Data, node: int, word: Callable[[Model], str]) -> pl.DataFrame:
    """`word` gives the left branch of a tree of one split."""
    model.check_node(node)
    sample = read_sample(model, data)
    rows = sample.for_the_search().take(sample.rows_at(node))
    found: list[tuple[str, str | None, float, int | None]] = []
    for feature, column in enumerate(rows.encoding.features):
        alone = one_feature(rows, feature)
        nodes = (grown := stump(*alone)).nodes
        if len(nodes) == 1:
            found.append((column.name, None, 0.0, None))
        else:
            if rows.options.missing == "surrogate":  # missing values then have no one side to name
                nodes["missing_rows"] = 0
            text = word(skeleton_of(grown, alone.encoding, model.header))
            found.append((column.name, text, float(nodes["gain"][0]), int(nodes["stop"][1])))
    # As in the search, a tie within rounding goes to the earlier feature.
    best = max(gain for _, _, gain, _ in found) - GAIN_TIE * nodes["error"][0]
    found.sort(key=lambda row: -min(row[2], max(best, 0)))
    return pl.DataFrame(found, _COMPETITORS, orient="row")


def split(model: Model, data: Data, node: int, column: Name | None, at: Any, keep: bool) -> Model:
    model.check_node(node)
    if column is None and at is not None:
        raise FrametreeError("at= needs the column to cut.")
    if column is not None:
        check_name("column", column)
        data = data if isinstance(data, Held) else Held(data)
        model = with_features(model, data, [str(column)])
    name, sample = None if column is None else str(column), read_sample(model, data)
    # A calendar part may be named even where the fit used none.
    whole = sample.for_the_search(calendar := names_a_part(model, name))
    names = [feature.name for feature in whole.encoding.features]
    if name is not None and name not in names:
        raise unknown("feature", name, names)
    lists_levels = isinstance(at, Iterable) and not isinstance(at, str)
    if lists_levels and f"{CODE}({name})" in names:
        name = f"{CODE}({name})"
    reached = sample.rows_at(node)
    rows = whole.take(reached)
    if name in (model.header.options["monotone"] or ()) and sample.scorecard(
        sample.whole(calendar)
    ):
        raise FrametreeError(
            f"{name!r} is monotone, and equations on two sides of a cut could cross."
        )
    if name is not None and at is not None:
        branch = hand_split(rows, sample.frame.filter(reached), names.index(name), at, model.header)
    else:
        branch = skeleton_of(stump(*rows, name), rows.encoding, model.header)
    if branch.n_leaves == 1:
        raise _no_split(model, node, name)
    return refitted(spliced(model, node, branch, keep), sample)


def _no_split(model: Model, node: int, column: str | None) -> FrametreeError:
    header = model.header
    limits = f"min_samples_leaf={header.tuning.min_samples_leaf}"
    limits += " and monotone" if header.options["monotone"] else ""
    wanted = "that gains anything" if column is None else f"on {column!r}"
    return FrametreeError(
        f"Node {node} has no split {wanted}, within {limits}. Give a column and at=, or call grow "
        "with a smaller min_samples_leaf."
    )


def grow(model: Model, data: Data, node: int, given: dict[str, Any]) -> Model:
    model.check_node(node)
    changes, data = _changes(model, node, given), data if isinstance(data, Held) else Held(data)
    named = _names_in([changes.get("features"), changes.get("first_split")])
    model = with_features(model, data, named)
    asked = options_from(**options_of(model) | changes)
    units = (asked.fold_column, asked.groups, asked.time_column, *asked.id_columns)
    fold_columns = tuple(str(name) for name in units if name is not None)
    sample = read_sample(model, data, fold_columns)
    for option in ("features", "exclude", "first_split"):
        for name in _names_in(changes.get(option)):
            if name not in sample.source.schema():
                raise unknown("feature", name, model.header.features)
    whole = sample.whole()
    options = _branch_options(sample, whole, changes)
    reached = sample.rows_at(node)
    if model.header.criterion == "poisson" and not whole.block.target[reached].any():
        # A fit refuses a table with no events, but a node with none is just a leaf.
        return refitted(by_node(model, node), sample)
    rows = sample.encode(options, reached, whole.encoding.regressors)
    with Progress(options.progress) as progress, Workers(options.threads) as workers:
        trainer = InMemory(rows.block, rows.encoding, rows.criterion, options, workers, progress)
        fitted = grow_and_prune(trainer, options, is_branch=True)
    branch = skeleton_of(fitted.grown, fitted.encoding, model.header)
    return refitted(spliced(model, node, branch), sample)


def _names_in(given: Any) -> list[str]:
    if isinstance(given, pl.Expr):
        return given.meta.root_names()
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [name for one in given for name in _names_in(one)]
    return [] if given is None else [str(given)]


def _changes(model: Model, node: int, given: dict[str, Any]) -> dict[str, Any]:
    own, changes = options_of(model), {"first_split": None} if node else {}
    for name, value in given.items():
        if name in _OF_THE_WHOLE_TREE:
            if isinstance(value, pl.Expr) or value != own[name]:
                raise FrametreeError(
                    f"{name}= belongs to the whole tree, so grow cannot change it. Fit again."
                )
        elif name in ("memory_limit", "client") and value is not None:
            raise FrametreeError(f"grow holds the rows in memory, so it takes no {name}=.")
        else:
            is_lifted = value is None and name in _LIMITS_WITH_NO_NONE
            changes[name] = getattr(Options, name) if is_lifted else value
    return changes


def _branch_options(sample: Sample, whole: Encoded, changes: dict[str, Any]) -> Options:
    options, own = sample.options(**changes), sample.model.header.features
    chosen = replace(options, monotone=None, first_split=None)
    features = [name for name in assign_roles(sample.source, chosen)[1].listed if name in own]
    classes = whole.encoding.classes
    return replace(
        options,
        features=features,
        exclude=None,
        ids=options.id_columns or None,  # which were found on all the rows
        monotone={name: way for name, way in (options.monotone or {}).items() if name in features},
        # Balanced weights are those of all rows, not of the node's.
        class_weight=dict(enumerate(classes.weights.tolist())) if classes else None,
    )
