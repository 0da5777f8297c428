"""Each leaf's rule: the exact condition under which a row reaches it."""

import itertools
from collections.abc import Callable

import numpy as np
import polars as pl

from frametree.explain.conditions import Condition, condition_of
from frametree.features.feature import Feature
from frametree.model.model import Model
from frametree.model.predict import leaf_ids
from frametree.model.split import Split

_Path = dict[Feature | int, Condition | str]


def rules(model: Model, label: object = None) -> pl.DataFrame:
    leaves = np.flatnonzero(model.shape.is_leaf)
    found = model.table[leaves].select("node", rule=_rule_texts(model), rows="rows", value="value")
    return found.with_columns(model.leaves.rule_columns(leaves, label))


def _rule_texts(model: Model) -> pl.Series:
    texts: list[str] = []
    waiting: list[_Path] = [{}]
    for node in range(model.table.height):
        path = waiting.pop()
        if split := model.splits.get(node):
            waiting += [_extend(path, node, split, left) for left in (False, True)]
        else:
            texts.append(_path_text(path))
    return pl.Series(texts)


def _path_text(path: _Path) -> str:
    parts = [part if isinstance(part, str) else part.text() for part in path.values()]
    return " and ".join(parts) or "true"


def _extend(path: _Path, node: int, split: Split, left: bool) -> _Path:
    if len(split.tests) > 1:
        return {**path, node: _with_surrogates(split, left)}
    condition = condition_of(split.tests[0], left, split.missing_left == left)
    if isinstance(earlier := path.get(condition.column), Condition):
        condition = earlier & condition
    return {**path, condition.column: condition}


def _with_surrogates(split: Split, left: bool) -> str:
    text = "true" if split.missing_left == left else "false"
    for test in reversed(split.tests):
        present, absent = condition_of(test, left, False).text(), f"{test.column.text} is null"
        otherwise = absent if text == "true" else f"{absent} and {text}"
        text = present if text == "false" else f"({present} or {otherwise})"
    return text


def _with_ranges(model: Model, leaf: int, rule: str) -> str:
    """The rule, and any ranges that the leaf's equation holds to."""
    held = model.leaves.held_text(leaf)
    return f"{rule}; holds {held}" if held else rule


def explanation(model: Model, leaf: int) -> str:
    path: _Path = {}
    for node, child in itertools.pairwise(model.shape.path_to(leaf)):
        path = _extend(path, node, model.splits[node], left=child == node + 1)
    return _with_ranges(model, leaf, _path_text(path))


def explainer(model: Model) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """A function that gives each row's rule."""
    by_leaf = zip(np.flatnonzero(model.shape.is_leaf).tolist(), _rule_texts(model), strict=True)
    texts = pl.Series([_with_ranges(model, leaf, rule) for leaf, rule in by_leaf])
    place = model.shape.is_leaf.cumsum() - 1
    return lambda frame: texts.gather(place[leaf_ids(model, frame)]).to_frame("rule")
