"""Refit a tree, compare the splits of a node, and split one."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from frametree.edit.fit_options import names_a_calendar_part
from frametree.edit.given_test import Cut, is_several
from frametree.edit.hand_split import hand_split
from frametree.edit.new_features import with_features
from frametree.edit.node_search import search_of
from frametree.edit.reading import cached, read_sample
from frametree.edit.refit import refitted
from frametree.edit.refusals import RefusedEdit
from frametree.edit.skeleton import skeleton_of, spliced
from frametree.features.feature import CODE
from frametree.model.intervals import rescaled
from frametree.model.model import Model
from frametree.options import Name
from frametree.options.checks import check_name
from frametree.runtime.errors import FrametreeError, unknown
from frametree.runtime.tolerances import GAIN_TIE
from frametree.runtime.wording import count_text
from frametree.sources.inputs import Data


class _Competitor(NamedTuple):
    feature: str
    split: str | None
    gain: float
    rows_left: int | None


_COMPETITORS = {"feature": pl.String, "split": pl.String, "gain": pl.Float64, "rows_left": pl.Int64}


def refit(model: Model, data: Data, keep: bool) -> Model:
    if not isinstance(keep, bool):
        raise FrametreeError(f"keep must be True or False, not {keep!r}.")
    return rescaled(refitted(model, read_sample(model, data), keep), model)


def competitors(
    model: Model, data: Data, node: int, left_branch_text: Callable[[Model], str]
) -> pl.DataFrame:
    """Return each feature's best split of a node, from the greatest gain down."""
    model.check_node(node)
    sample = read_sample(model, data)
    search = search_of(sample.refitter()).on_rows(sample.rows_at(node))
    rows = []
    for index, feature in enumerate(search.encoding.features):
        feature_search = search.on_feature(index)
        stump = feature_search.best_split()
        if len(stump.nodes) == 1:
            rows.append(_Competitor(feature.name, None, 0.0, None))
            continue
        if search.limits.finds_surrogates:  # missing values then have no one side to name
            stump.nodes["missing_rows"] = 0
        text = left_branch_text(skeleton_of(stump, feature_search.encoding, model.header))
        gain = float(stump.nodes["gain"][0])
        rows.append(_Competitor(feature.name, text, gain, int(stump.node_rows[1])))
    # As in the search, a tie within rounding goes to the earlier feature.
    tied_gain = max(row.gain for row in rows) - GAIN_TIE * stump.nodes["error"][0]
    rows.sort(key=lambda row: -min(row.gain, max(tied_gain, 0)))
    return pl.DataFrame([tuple(row) for row in rows], _COMPETITORS, orient="row")


def split(model: Model, data: Data, node: int, column: Name | None, cut: Cut, keep: bool) -> Model:
    """Give a node one split: at `at`, or else the column's best, or else the best of all."""
    model.check_node(node)
    at = cut.at
    cut.check()
    if column is None and at is not None:
        raise FrametreeError("at= needs the column to cut.")
    name = None
    if column is not None:
        check_name("column", column)
        name = str(column)
        data = cached(data)
        model = with_features(model, data, [name])
    sample = read_sample(model, data)
    # A calendar part may be named even where the fit used none.
    search = search_of(sample.refitter(needs_calendar=names_a_calendar_part(model, name)))
    feature_names = search.problem.layout.names
    if name is not None and name not in feature_names:
        raise unknown("feature", name, feature_names)
    if is_several(at) and f"{CODE}({name})" in feature_names:  # digits, listed as levels
        name = f"{CODE}({name})"
    reaches_node = sample.rows_at(node)
    search = search.on_rows(reaches_node)
    if name is not None and not search.allows(feature_names.index(name)):
        raise FrametreeError(
            f"{name!r} is monotone, and equations on two sides of a cut could cross."
        )
    if name is not None and at is not None:
        frame = sample.frame.filter(reaches_node)
        branch = hand_split(search, frame, feature_names.index(name), cut, model.header)
    else:
        branch = skeleton_of(search.best_split(name), search.encoding, model.header)
    if branch.n_leaves == 1:
        raise _no_split(model, node, name)
    return refitted(spliced(model, node, branch, keep), sample)


def _no_split(model: Model, node: int, column: str | None) -> FrametreeError:
    limits = f"min_samples_leaf={model.header.tuning.min_samples_leaf}"
    if model.header.options["monotone"]:
        limits += " and monotone"
    wanted = "that gains anything" if column is None else f"on {column!r}"
    fewest = count_text(model.header.tuning.min_samples_leaf, "row")
    return RefusedEdit(
        f"Node {node} has no split {wanted}, within {limits}. Give a column and at=, or call grow "
        "with a smaller min_samples_leaf.",
        f"Node {node} has no split {wanted} that leaves {fewest} on each side. You can still "
        "choose a cut or some levels yourself.",
    )
