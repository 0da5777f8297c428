"""The public functions that start from a table: `fit` and `split_candidates`."""

from collections.abc import Mapping
from typing import Any, Literal

import polars as pl

from frametree.encode.roles import open_for_fit
from frametree.explain.candidates import candidates
from frametree.learn.build import build_model, estimated_columns
from frametree.learn.inputs import summarise_inputs
from frametree.learn.learners import learner_for
from frametree.learn.split_columns import split_columns
from frametree.model.figures import routed
from frametree.options import (
    CriterionName,
    Name,
    Names,
    Options,
    Task,
    explains_wrong_calls,
    options_from,
)
from frametree.runtime.progress import Progress
from frametree.search.trainers import open_trainer
from frametree.sources.inputs import Data, located, open_source
from frametree.tree import Tree


@explains_wrong_calls
def fit(
    data: Data,
    target: Name,
    *,
    features: Names | None = None,
    exclude: Names | None = None,
    weight: Name | None = None,
    exposure: Name | None = None,
    event: Name | None = None,
    entry: Name | None = None,
    treatment: Name | None = None,
    control: Any = None,
    adjust: Names | None = None,
    groups: Name | None = None,
    time: Name | None = "auto",
    ids: Names | None = "auto",
    count: Name | Literal[False] | None = None,
    calendar: bool | Literal["auto"] = "auto",
    task: Task | None = None,
    leaf: Literal["constant", "linear", "scorecard"] = "constant",
    max_terms: int | None = None,
    regressors: Names | None = None,
    extrapolate: bool = False,
    criterion: CriterionName | None = None,
    max_depth: int | None = None,
    max_leaf_nodes: int | None = None,
    min_samples_leaf: float | None = None,
    min_samples_split: int = 2,
    min_weight_fraction_leaf: float = 0.0,
    min_gain: float = 0.0,
    prune: Literal["cv", "1se", "pessimistic"] | None = "cv",
    folds: int | str = 5,
    shrinkage: float | Literal["auto", "cv"] = "auto",
    category_guard: bool = True,
    missing: Literal["learn", "surrogate"] = "learn",
    label: Any = None,
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
    costs: Mapping[tuple[Any, Any], float] | None = None,
    monotone: Mapping[Any, int] | None = None,
    first_split: Name | None = None,
    memory_limit: int | str | None = None,
    client: Any = None,
    storage_options: Mapping[str, Any] | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Tree:
    """Fit a decision tree that predicts the column `target` from the other columns.

    `data` is a pandas or polars DataFrame, a LazyFrame, an Arrow table or stream, or a path,
    glob, folder or URL. By default the tree is pruned by cross-validation; `prune=None,
    category_guard=False` gives the textbook tree. docs/options.md describes each option.

    >>> import frametree as ft
    >>> table = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
    >>> print(ft.fit(table, "rent"))
    Regression tree for rent: 4 rows, 2 leaves, depth 1
    [0] all rows: 4 rows
    ├─ [1] area ≤ 65: 2 rows → 500
    └─ [2] area > 65: 2 rows → 900
    Cross-validated R² 1.000 on random folds.
    """
    arguments = dict(locals())
    del arguments["data"]
    return _fit(data, Options(**arguments))


def _fit(data: Data, options: Options) -> Tree:
    """Read the data, grow and prune a tree on it, and name the tree's splits and leaves."""
    with open_source(located(data, options.storage_options)) as source:
        if source.files and options.memory_bytes:
            source.files.hold(options.memory_bytes)
        source, roles, options = open_for_fit(source, options)
        with (
            Progress(options.progress) as progress,
            open_trainer(source, roles, options, progress) as trainer,
        ):
            if source.files:
                source.files.hold(0)
            grown, tuning, encoding, total = learner_for(options).fit(trainer)
            by_leaves = routed(total, grown.router(encoding))
            columns = estimated_columns(grown, encoding, tuning.shrinkage, options, by_leaves)
            inputs = summarise_inputs(grown, encoding, total)
    del trainer, total, by_leaves  # and with them the rows, before the node table takes its room
    columns |= split_columns(grown, encoding)
    return Tree(build_model(grown, columns, tuning, inputs, encoding, options).trimmed())


def split_candidates(
    data: Data,
    target: Name,
    column: Name,
    *,
    weight: Name | None = None,
    task: Task | None = None,
    criterion: CriterionName | None = None,
    min_samples_leaf: float | None = None,
    min_gain: float = 0.0,
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
    costs: Mapping[tuple[Any, Any], float] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **other_options: Any,
) -> pl.LazyFrame:
    """Every candidate split of one column, with its gain, as a lazy polars query.

    It takes the options of `fit` that bear on one split. For a node below the root, pass
    `tree.rows(data, node)` and the tree's `task` and `criterion`. Classes are otherwise judged by
    Gini, whereas a default `fit` uses entropy.

    >>> table = pl.DataFrame({"x": [1, 2, 3, 4], "y": [0.0, 0.0, 6.0, 6.0]})
    >>> split_candidates(table, "y", "x").select("threshold", "gain").collect().rows()
    [(1.5, 12.0), (2.5, 36.0), (3.5, 12.0)]
    """
    arguments = dict(locals())
    del arguments["data"], arguments["column"], arguments["other_options"]
    return candidates(data, column, options_from(**arguments | other_options))
