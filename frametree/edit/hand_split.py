"""Complete a split that the user chose: where missing values go, and its surrogates."""

from typing import Any

import numpy as np
import polars as pl

from frametree.edit.given_test import Cut, given_test
from frametree.edit.node_search import NodeSearch
from frametree.edit.refusals import RefusedEdit
from frametree.edit.skeleton import skeleton, with_levels
from frametree.features.feature import Feature
from frametree.features.keys import MISSING
from frametree.learn.split_columns import name_tests
from frametree.model.header import Header
from frametree.model.model import Model
from frametree.model.predict import leaf_ids
from frametree.model.shape import shape_from
from frametree.model.summaries import ClassTotals
from frametree.model.table import SPLIT_COLUMNS
from frametree.model.walk import is_heavier
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.tolerances import GAIN_TIE, SUM_TIE
from frametree.search.given_splits import find_surrogates, measure_nodes

_STUMP = shape_from(np.array([True, False, False]), np.array([0, 1, 1]))
_LEFT_LEAF, _RIGHT_LEAF = 1, 2


def hand_split(
    search: NodeSearch, frame: pl.DataFrame, feature: int, cut: Cut, header: Header
) -> Model:
    """Return the skeleton of one split. `frame` holds the same rows as `search`."""
    column = with_levels(search.encoding, feature)
    column = column.read_as(header.by_name[column.source])
    split = given_test(column, search.encoding.roles.dtype_of(column), cut)
    at = cut.at
    direction = search.problem.layout.directions[feature]
    levels = split.get("levels")
    if direction and levels and levels != list(column.levels[: len(levels)]):
        raise RefusedEdit(
            f"{column.name!r} is monotone, so at must list its lowest levels, with no gap.",
            f"{column.name} is monotone, so tick its lowest levels, and skip none.",
        )
    is_missing = search.block.keys[feature] == MISSING
    goes_left = (leaf_ids(_stump(split, [column], header), frame) == _LEFT_LEAF) & ~is_missing
    goes_right = ~goes_left & ~is_missing
    if not goes_left.any() or not goes_right.any():
        empty_side = "right" if goes_left.any() else "left"
        raise RefusedEdit(
            f"at={at!r} sends none of the node's values of {column.name!r} to the {empty_side}. "
            "A split needs rows on both sides.",
            f"That sends none of this node's values of {column.name} to the {empty_side}. "
            "A split needs rows on both sides.",
        )
    if cut.missing and search.limits.finds_surrogates:
        raise FrametreeError("In this tree, missing values follow surrogates. Drop missing=.")

    weight = search.block.weight
    left_is_heavier = bool(is_heavier(weight[goes_left].sum(), weight[goes_right].sum()))
    columns = [column]
    # The errors are by whether missing values go left.
    if search.limits.finds_surrogates:
        split["surrogates"], surrogate_columns = _surrogates(search, feature, goes_left)
        columns += surrogate_columns
        # The search too judges the order on the rows that have a value.
        error = _error(search.on_rows(~is_missing), goes_left[~is_missing], direction)
        errors = {left_is_heavier: error}
    elif cut.missing:
        is_left = cut.missing == "left"
        errors = {is_left: _error(search, goes_left | (is_missing & is_left), direction)}
    elif is_missing.any():
        errors = {
            False: _error(search, goes_left, direction),
            True: _error(search, goes_left | is_missing, direction),
        }
    else:
        errors = {left_is_heavier: _error(search, goes_left, direction)}
    if min(errors.values()) == np.inf:
        trend = "falls" if header.options["monotone"][column.name] > 0 else "rises"
        raise FrametreeError(
            f"Splitting {column.name!r} at {at!r} would break monotone: in this node the target "
            f"{trend} across that cut. Choose another."
        )
    least = min(errors.values()) * (1 + GAIN_TIE)
    split["missing_left"] = next(side for side, error in errors.items() if error <= least)
    return _stump(split, columns, header)


def _stump(split: dict[str, Any], columns: list[Feature], header: Header) -> Model:
    """Return the skeleton whose root has these fields of a split."""
    table = {
        name: pl.Series([value, None, None], dtype=SPLIT_COLUMNS[name])
        for name, value in split.items()
    }
    return skeleton(_STUMP, table, columns, header)


def _error(search: NodeSearch, goes_left: Array, direction: int) -> float:
    """Return the error of a split's two sides, or infinity if they break a monotone direction."""
    _, layout, criterion, _ = search.problem
    leaf = np.where(goes_left, _LEFT_LEAF, _RIGHT_LEAF)
    nodes, summary = measure_nodes(search.block, layout, criterion, _STUMP, leaf)
    value = nodes["value"]
    if isinstance(summary, ClassTotals):  # which the search orders by the last class
        value = summary.weights[:, -1] / nodes["weight"]
    rise = value[_RIGHT_LEAF] - value[_LEFT_LEAF]
    is_in_order = direction * rise >= -SUM_TIE * abs(value[0])
    return float(nodes["error"][1:].sum()) if is_in_order else np.inf


def _surrogates(
    search: NodeSearch, feature: int, goes_left: Array
) -> tuple[list[dict[str, Any]] | None, list[Feature]]:
    """Return the split's surrogates as the node table holds them, and the columns that they use."""
    _, layout, criterion, is_allowed = search.problem
    surrogates = find_surrogates(search.block, layout, criterion, is_allowed, feature, goes_left)
    tests = surrogates.tests
    if not len(tests):
        return None, []
    left_is_heavier = np.full(len(tests), surrogates.left_is_heavier)
    named = name_tests(tests, surrogates.levels, left_is_heavier, search.encoding)
    columns = [with_levels(search.encoding, index) for index in sorted(tests["column"].tolist())]
    return named.to_dicts(), columns
