"""Build a model from a grown tree: the node table's estimates and figures, and the header."""

import dataclasses
import functools
import operator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding, typed_labels
from frametree.features.feature import Feature
from frametree.learn.inputs import Inputs
from frametree.model.figures import ByLeaves, effective_rows
from frametree.model.grown import Grown
from frametree.model.header import Header, Tuning, to_plain
from frametree.model.intervals import bounds_of
from frametree.model.leaves import leaves_for
from frametree.model.model import Model
from frametree.model.table import structure_columns, table_schema
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.targets.figures import Figures, Observed, figures_for
from frametree.targets.rows import Outcomes


def estimated_columns(
    grown: Grown, encoding: Encoding, shrinkage: float, options: Options, by_leaves: ByLeaves
) -> dict[str, pl.Series]:
    """Return the node table's columns of predictions, and of the training rows' figures."""
    target_figures = figures_for(encoding.target_type)
    target_columns = {}
    if target_figures.needs_recorded_rows:
        observed = _observe(grown, target_figures, by_leaves)
        target_columns = target_figures.to_columns(observed, grown.shape)
        if (values := target_figures.node_values(observed)) is not None:
            grown = dataclasses.replace(grown, nodes=grown.nodes.copy())
            grown.nodes["value"] = values[grown.shape.nearest(~np.isnan(values))]
    leaf_type = leaves_for(encoding.task, options.leaf)
    (leaves,) = leaf_type.estimate(grown, encoding, [shrinkage], options)
    leaves = leaves.completed(grown, by_leaves)
    figures = leaves.figures(grown, by_leaves)
    figures["effective_rows"] = effective_rows(grown, encoding, by_leaves)
    figure_columns = {name: pl.Series(values, nan_to_null=True) for name, values in figures.items()}
    return leaves.to_columns(encoding) | figure_columns | target_columns


def _observe(grown: Grown, figures: Figures[Any, Any], by_leaves: ByLeaves) -> Observed:
    n_nodes = len(grown.nodes)
    batches = by_leaves(functools.partial(_collect, figures, n_nodes), operator.add)
    return figures.observe(grown.shape, figures.merge(batches), np.zeros(n_nodes, int), 0.0)


def _collect(figures: Figures[Any, Any], n_nodes: int, leaf: Array, block: Block) -> list[Any]:
    ones = np.ones(len(block))
    rows = Outcomes(block.target, block.weight, exposure=ones, counts=ones, recorded=block.recorded)
    return [figures.collect(leaf, n_nodes, rows, 0.0)]


def build_model(
    grown: Grown,
    columns: dict[str, pl.Series],
    tuning: Tuning,
    inputs: Inputs,
    encoding: Encoding,
    options: Options,
) -> Model:
    """Complete the node table, given the `columns` of its splits, predictions and figures."""
    columns = {
        **structure_columns(grown.shape),
        **columns,
        "rows": pl.Series(grown.node_rows),
        "weight": pl.Series(grown.nodes["weight"].copy()),
        "error": pl.Series(grown.nodes["error"].copy()),
    }
    if encoding.roles.max_count > 1:  # never with survival or effects, whose rows are repeated
        columns |= _counted_rows(grown, columns, encoding)
    leaf_type = leaves_for(encoding.task, options.leaf)
    schema = table_schema(columns["value"].dtype, encoding.target_type, leaf_type)
    nulls = pl.Series(pa.nulls(len(grown.nodes)))
    table = pl.DataFrame(
        [columns.get(name, nulls).cast(dtype).alias(name) for name, dtype in schema.items()]
    )
    return Model(table, _header(grown.used_features, inputs, tuning, encoding, options))


def _counted_rows(
    grown: Grown, columns: dict[str, pl.Series], encoding: Encoding
) -> dict[str, pl.Series]:
    """Return the counts of rows where each row stood for many, and its weight says how many."""
    weight = figures_for(encoding.target_type).sample_weights(pl.DataFrame(columns))
    is_filled_leaf = grown.shape.is_leaf & (grown.node_rows > 0)
    rows = pl.Series(grown.shape.sum_up(np.rint(weight) * is_filled_leaf))
    share_missing = columns["missing_rows"] / columns["rows"].clip(1)
    missing_rows = (share_missing * rows).ceil().clip(0, rows)
    return {"rows": rows, "effective_rows": rows, "missing_rows": missing_rows}


def _header(
    used_features: set[int], inputs: Inputs, tuning: Tuning, encoding: Encoding, options: Options
) -> Header:
    roles = encoding.roles
    classes = encoding.classes
    was_automatic = {
        "ids": bool(roles.ids) and not options.id_columns,
        "count": roles.weights_were_counts,
        "regressors": roles.n_dropped_regressors > 0 and options.regressors is None,
    }
    return Header(
        task=encoding.task,
        criterion=encoding.criterion,
        leaf=options.leaf,
        target=roles.target,
        columns=_described_columns(used_features, inputs, encoding),
        features=roles.listed,
        regressors=tuple(column.name for column in roles.regressors),
        fill=tuple(encoding.regressors.fill.tolist()),
        classes=to_plain(typed_labels(classes.labels, roles.label_dtype)) if classes else (),
        categorical_target=roles.dtypes[roles.target.name] in (pl.Categorical, pl.Enum),
        class_weights=tuple(classes.weights.tolist()) if classes else (),
        is_balanced=options.class_weight == "balanced",
        focus=classes.focus if classes else None,
        is_focus_named=options.label is not None,
        is_edited=False,
        costs=classes.costs if classes else (),
        options=_resolved_options(options, tuning, encoding),
        tuning=tuning,
        skipped=roles.skipped,
        dropped_target=encoding.dropped_target,
        dropped_weight=encoding.dropped_weight,
        omissions=roles.omissions,
        amounts=roles.amounts,
        flags=encoding.indicators,
        bounds=bounds_of(encoding.target_type, *encoding.target_range),
        baselines=inputs.baselines,
        settled=dict(roles.target_type.settled),
        automatic=tuple(option for option, is_so in was_automatic.items() if is_so),
    )


def _described_columns(
    used_features: set[int], inputs: Inputs, encoding: Encoding
) -> tuple[Feature, ...]:
    """Return, in name order, the fit's columns and each derived feature that the tree uses."""
    roles = encoding.roles
    columns = {column.name: column for column in (*roles.regressors, *roles.covariates)}
    for index, feature in enumerate(encoding.features):
        if index in inputs.levels:
            feature = dataclasses.replace(feature, levels=inputs.levels[index])
        if index in used_features or feature.name in columns or not feature.is_derived:
            columns[feature.name] = feature
    return tuple(columns[name] for name in sorted(columns))


def _resolved_options(options: Options, tuning: Tuning, encoding: Encoding) -> dict[str, Any]:
    """Return the options as their defaults came out, so that a later default changes nothing."""
    saved = options.saved()
    saved["calendar"] = options.uses_calendar
    saved["ids"] = list(encoding.roles.ids) or (options.ids and saved["ids"])
    saved["adjust"] = encoding.roles.target_type.options["adjust"]
    saved["criterion"] = encoding.criterion
    saved["shrinkage"] = "cv" if options.shrinks_on_folds else tuning.shrinkage
    return saved
