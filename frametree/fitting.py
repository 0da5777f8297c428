"""read -> grow -> prune -> Tree."""

from typing import Any

import polars as pl

from frametree.encode.roles import open_for_fit
from frametree.explain.candidates import candidates
from frametree.learn.build import build_model, estimated_columns, split_columns
from frametree.learn.inputs import summarise_inputs
from frametree.learn.plan import grow_and_prune
from frametree.model.figures import routed
from frametree.options import Name, Options, options_from, takes_options
from frametree.runtime.progress import Progress
from frametree.search.trainers import open_trainer
from frametree.sources.inputs import Data, located, open_source
from frametree.tree import Tree


@takes_options
def fit(data: Data, options: Options) -> Tree:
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
            grown, tuning, encoding, total = grow_and_prune(trainer, options)
            by_leaves = routed(total, grown.router(encoding))
            named = estimated_columns(grown, encoding, tuning.shrinkage, options, by_leaves)
            inputs = summarise_inputs(grown, encoding, total)
    del trainer, total, by_leaves  # and with them the rows, before the node table takes its room
    named |= split_columns(grown, encoding)
    return Tree(build_model(grown, named, tuning, inputs, encoding, options).trimmed())


def split_candidates(data: Data, target: Name, column: Name, **options: Any) -> pl.LazyFrame:
    """Every candidate split of one column, with its gain, as a lazy polars query.

    It takes the options of `fit` that bear on one split. For a node below the root, pass
    `tree.rows(data, node)` and the tree's `task` and `criterion`. Classes are otherwise judged by
    Gini, whereas a default `fit` uses entropy.

    >>> table = pl.DataFrame({"x": [1, 2, 3, 4], "y": [0.0, 0.0, 6.0, 6.0]})
    >>> split_candidates(table, "y", "x").select("threshold", "gain").collect().rows()
    [(1.5, 12.0), (2.5, 36.0), (3.5, 12.0)]
    """
    return candidates(data, column, options_from(target=target, **options))
