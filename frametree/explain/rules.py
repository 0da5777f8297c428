"""Write each leaf's rule: the exact condition under which a row reaches it."""

import itertools
from collections.abc import Callable

import numpy as np
import polars as pl

from frametree.explain.conditions import Condition, condition_of
from frametree.features.feature import Feature
from frametree.model.model import Model
from frametree.model.predict import leaf_ids
from frametree.model.split import Split

# Conditions merge by feature. A split with surrogates merges with none, so it is text, by node.
_Path = dict[Feature | int, Condition | str]


def rules(model: Model, label: object = None) -> pl.DataFrame:
    """Return a row for each leaf, with its rule, its size and its prediction."""
    leaves = np.flatnonzero(model.shape.is_leaf)
    table = model.table[leaves].select("node", rule=_rule_texts(model), rows="rows", value="value")
    return table.with_columns(model.leaves.rule_columns(leaves, label))


def explanation(model: Model, leaf: int) -> str:
    """Return one leaf's rule, without writing those of the others."""
    path: _Path = {}
    for node, child in itertools.pairwise(model.shape.path_to(leaf)):
        path = _extended(path, node, model.splits[node], left=child == node + 1)
    return _with_ranges(model, leaf, _path_text(path))


def explainer(model: Model) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """Return a function that gives the rule of each row of a frame."""
    leaves = np.flatnonzero(model.shape.is_leaf).tolist()
    by_leaf = zip(leaves, _rule_texts(model), strict=True)
    texts = pl.Series([_with_ranges(model, leaf, rule) for leaf, rule in by_leaf])
    index_among_leaves = model.shape.is_leaf.cumsum() - 1
    return lambda frame: texts.gather(index_among_leaves[leaf_ids(model, frame)]).to_frame("rule")


def _rule_texts(model: Model) -> pl.Series:
    """Return every leaf's rule, in preorder."""
    texts: list[str] = []
    waiting: list[_Path] = [{}]
    for node in range(model.table.height):
        path = waiting.pop()
        if split := model.splits.get(node):
            waiting.append(_extended(path, node, split, left=False))
            waiting.append(_extended(path, node, split, left=True))
        else:
            texts.append(_path_text(path))
    return pl.Series(texts)


def _path_text(path: _Path) -> str:
    clauses = [clause if isinstance(clause, str) else clause.text() for clause in path.values()]
    return " and ".join(clauses) or "true"


def _extended(path: _Path, node: int, split: Split, left: bool) -> _Path:
    """Return a path with one side of a node's split added to it."""
    if len(split.tests) > 1:
        return {**path, node: _surrogate_clause(split, left)}
    condition = condition_of(split.tests[0], left, missing=split.missing_left == left)
    earlier = path.get(condition.column)
    if isinstance(earlier, Condition):
        condition = earlier & condition
    return {**path, condition.column: condition}


def _surrogate_clause(split: Split, left: bool) -> str:
    """Return one side's condition, where each test decides only if those before it lack a value."""
    # It is built from the inside out, starting with a row that lacks every value.
    clause = "true" if split.missing_left == left else "false"
    for test in reversed(split.tests):
        passes = condition_of(test, left, missing=False).text()
        is_missing = f"{test.column.text} is null"
        if clause == "false":
            clause = passes
        elif clause == "true":
            clause = f"({passes} or {is_missing})"
        else:
            clause = f"({passes} or {is_missing} and {clause})"
    return clause


def _with_ranges(model: Model, leaf: int, rule: str) -> str:
    """Return a rule followed by any ranges to which the leaf's equation is held."""
    held = model.leaves.held_text(leaf)
    return f"{rule}; holds {held}" if held else rule
