"""Complete a split that the user chose: where missing values go, and its surrogates."""

import datetime
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from frametree.edit.refit import measure_nodes
from frametree.edit.sample import Encoded
from frametree.edit.skeleton import skeleton, skeleton_of, with_levels
from frametree.encode.batch import Block
from frametree.encode.coded_block import CodedBlock
from frametree.encode.encoding import Encoding
from frametree.features.feature import KIND_WORDS, NANOSECONDS, Feature
from frametree.features.keys import MISSING, float_keys
from frametree.features.reading import read
from frametree.model.cuts import WIDE, float_at_most
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.model import Model
from frametree.model.predict import leaf_ids
from frametree.model.shape import shape_from
from frametree.model.table import SPLIT_COLUMNS
from frametree.model.walk import is_heavier
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, unknown
from frametree.runtime.tolerances import GAIN_TIE, SUM_TIE
from frametree.runtime.workers import Workers
from frametree.search.criteria import criterion_for
from frametree.search.in_memory import grow_block, job_for

_STUMP = shape_from(np.array([True, False, False]), np.array([0, 1, 1]))
_LEFT, _RIGHT = 1, 2
_TIMES = (str, datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def hand_split(node: Encoded, frame: pl.DataFrame, feature: int, at: Any, header: Header) -> Model:
    """The skeleton of one split. `frame` holds the same rows as `node`."""
    column, direction = with_levels(node.encoding, feature), node.encoding.directions[feature]
    column = column.read_as(header.by_name[column.source])
    split = _given_test(column, node.encoding.roles.dtype_of(column), at)
    if direction and (levels := split.get("levels")) and levels != [*column.levels[: len(levels)]]:
        raise FrametreeError(
            f"{column.name!r} is monotone, so at must list its lowest levels, with no gap."
        )
    is_missing = node.block.keys[feature] == MISSING
    goes_left = leaf_ids(_stump(split, [column], header), frame) == _LEFT
    goes_right = ~goes_left & ~is_missing
    if not goes_left.any() or not goes_right.any():
        raise FrametreeError(
            f"at={at!r} sends none of the node's values of {column.name!r} to the "
            f"{'right' if goes_left.any() else 'left'}. A split needs rows on both sides."
        )
    weight, columns = node.block.weight, [column]
    sides = [bool(is_heavier(weight[goes_left].sum(), weight[goes_right].sum()))]
    if node.options.missing == "surrogate":
        split["surrogates"], stand_ins = _surrogates(node, feature, goes_left, header)
        columns += stand_ins
        # The search too judges the order on the rows that have a value.
        present = ~is_missing
        node, goes_left, is_missing = node.take(present), goes_left[present], is_missing[present]
    elif is_missing.any():
        sides = [False, True]
    tried = {side: _error(node, goes_left | (is_missing & side), direction) for side in sides}
    errors = {side: error for side, error in tried.items() if error is not None}
    if not errors:
        asked = (node.options.monotone or {})[column.name]
        raise FrametreeError(
            f"Splitting {column.name!r} at {at!r} would break monotone: in this node the target "
            f"{'falls' if asked > 0 else 'rises'} across that cut. Choose another."
        )
    least = min(errors.values()) * (1 + GAIN_TIE)
    split["missing_left"] = next(side for side, error in errors.items() if error <= least)
    return _stump(split, columns, header)


def _stump(split: dict[str, Any], columns: list[Feature], header: Header) -> Model:
    splits = {n: pl.Series([own, None, None], dtype=SPLIT_COLUMNS[n]) for n, own in split.items()}
    return skeleton(_STUMP, splits, columns, header)


def _error(node: Encoded, goes_left: Array, direction: int) -> float | None:
    """None if the sides are out of order."""
    nodes, summary = measure_nodes(node, _STUMP, np.where(goes_left, _LEFT, _RIGHT))
    value = summary[:, -1] / nodes["weight"] if node.encoding.classes else nodes["value"]
    is_in_order = direction * (value[_RIGHT] - value[_LEFT]) >= -SUM_TIE * abs(value[0])
    return float(nodes["error"][1:].sum()) if is_in_order else None


def _surrogates(
    node: Encoded, feature: int, goes_left: Array, header: Header
) -> tuple[list[dict[str, Any]] | None, list[Feature]]:
    """The split's surrogates as the node table holds them, and the columns that they use.

    The search finds surrogates only for a split that it has made. They depend on nothing but each
    row's side, so it is given a table on which it must part the rows in the same way.
    """
    name, sides = node.encoding.features[feature].name, _with_sides(node, feature, goes_left)
    found = skeleton_of(stump(*sides, name), sides.encoding, header)
    others = [column for column in found.columns.values() if column.name != name]
    return found.table["surrogates"].to_list()[0], others


def _with_sides(node: Encoded, feature: int, goes_left: Array) -> Encoded:
    """The rows with their side, 0 or 1, as both this feature and the target, and no size limit."""
    block, encoding, _ = node
    side, keys = (~goes_left).astype(np.float64), block.keys.copy()
    keys[feature] = np.where(keys[feature] == MISSING, MISSING, float_keys(side))
    is_own = np.arange(len(keys)) == feature
    features = list(encoding.features)
    features[feature] = replace(features[feature], kind="number")
    encoding = replace(
        encoding,
        features=tuple(features),
        has_float_keys=encoding.has_float_keys | is_own,
        directions=encoding.directions * ~is_own,
        criterion="squared_error",
        classes=None,
    )
    options = replace(
        node.options,
        leaf="constant",
        regressors=None,
        extrapolate=False,
        min_samples_leaf=1,
        min_weight_fraction_leaf=0.0,
    )
    return Encoded(replace(block, keys=keys, target=side), encoding, options)


def stump(
    block: Block | CodedBlock, encoding: Encoding, options: Options, forced: str | None = None
) -> Grown:
    """A split was asked for, so of the limits only those on a leaf's size hold."""
    unlimited: dict[str, Any] = {"max_leaf_nodes": None, "min_samples_split": 2, "min_gain": 0.0}
    options = replace(options, max_depth=1, first_split=forced, **unlimited)
    criterion = criterion_for(encoding.criterion, options.leaf)
    job = job_for(options, encoding, criterion, options.leaf_rows(encoding.counted_rows), 1.0)
    with Workers(options.threads) as workers:
        return grow_block(block, job, workers)


def one_feature(node: Encoded, feature: int) -> Encoded:
    block = replace(node.block, keys=node.block.keys[feature : feature + 1])
    return Encoded(block, node.encoding.only(np.array([feature])), node.options)


def _given_test(column: Feature, dtype: pl.DataType, at: Any) -> dict[str, Any]:
    test: dict[str, Any] = {"feature": column.name, "match_left": True}
    if column.has_levels:
        return test | {"levels": _levels(column, at)}
    if column.is_temporal:
        ticks = _nanoseconds(column, at)
        return test | {"threshold": ticks / NANOSECONDS[column.unit], "exact_threshold": str(ticks)}
    is_number = isinstance(at, Real | Decimal) and not isinstance(at, bool)
    if not is_number or not np.isfinite(float(at)):
        raise FrametreeError(f"at must be one finite number for {column.name!r}, not {at!r}.")
    if dtype.is_decimal() or (dtype.is_integer() and abs(at) >= WIDE // 2):
        cut = Decimal(str(at))
        return test | {"threshold": float_at_most(cut), "exact_threshold": f"{cut:f}"}
    return test | {"threshold": float(at) + 0.0}


def _nanoseconds(column: Feature, at: Any) -> int:
    found = _read_one(column, at) if isinstance(at, _TIMES) else None
    if found is None:
        raise FrametreeError(
            f"{column.name!r} holds {KIND_WORDS[column.kind]}, so at must be one, not {at!r}."
        )
    return int(found)


def _levels(column: Feature, at: Any) -> list[str]:
    by_text = {text: level for level in column.levels for text in column.matching([level])}
    chosen = set()
    for value in at if isinstance(at, Iterable) and not isinstance(at, str) else [at]:
        # A weekday or a month is given by its name, which is no date to be read.
        text = value if column.part else _read_one(column, value)
        if not isinstance(text, str) or text not in by_text:
            raise unknown(f"level of {column.name!r} called", value, column.levels)
        chosen.add(by_text[text])
    return [level for level in column.levels if level in chosen]


def _read_one(column: Feature, value: Any) -> Any:
    """None unless the column could hold it."""
    try:
        values = np.array([value]) if isinstance(value, np.generic) else [value]
        return read(column, pl.Series(values))[0]
    except (ValueError, TypeError, pl.exceptions.PolarsError):
        return None
