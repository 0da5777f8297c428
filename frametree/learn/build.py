"""Give a grown tree its names: from arrays on keys to the node table and its header."""

import dataclasses
import functools

import numpy as np
import polars as pl
import pyarrow as pa

from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding, own_labels
from frametree.features.keys import MISSING
from frametree.learn.inputs import Inputs
from frametree.model.arrow_columns import as_lists, null_where
from frametree.model.cuts import float_thresholds, whole_thresholds
from frametree.model.figures import ByLeaves, effective_rows
from frametree.model.grown import Grown
from frametree.model.header import Header, Tuning, to_plain
from frametree.model.leaves import leaves_for
from frametree.model.model import Model
from frametree.model.table import TEST_COLUMNS, structure_columns, table_schema
from frametree.model.walk import is_heavier, ranges
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.targets.base import Outcomes, Target


def estimated_columns(
    grown: Grown, encoding: Encoding, strength: float, options: Options, by_leaves: ByLeaves
) -> dict[str, pl.Series]:
    """The columns of the node table that hold estimates and figures."""
    kind, own = encoding.target_type, {}
    if kind.figure_columns:
        summary = by_leaves(functools.partial(_summary, kind, len(grown.nodes)), kind.combine)
        seen = kind.observe(grown.shape, summary, np.zeros(len(grown.nodes), int), 0.0)
        own = kind.stored(seen, grown.shape.parent)
        if (estimates := kind.estimates(seen)) is not None:
            grown = dataclasses.replace(grown, nodes=grown.nodes.copy())
            grown.nodes["value"] = estimates[grown.shape.nearest(~np.isnan(estimates))]
    (leaves,) = leaves_for(encoding.task, options.leaf).estimate(
        grown, encoding, [strength], options
    )
    leaves = leaves.completed(grown, by_leaves)
    figures = leaves.figures(grown, by_leaves)
    figures["effective_rows"] = effective_rows(grown, encoding, by_leaves)
    named = {name: pl.Series(values, nan_to_null=True) for name, values in figures.items()}
    return leaves.to_columns(encoding) | named | own


def _summary(kind: Target, nodes: int, leaf: Array, block: Block) -> Array:
    ones = np.ones(len(block))
    return kind.summarise(
        leaf, nodes, Outcomes(block.target, block.weight, ones, ones, block.recorded), 0.0
    )


def build_model(
    grown: Grown,
    named: dict[str, pl.Series],
    tuning: Tuning,
    inputs: Inputs,
    encoding: Encoding,
    options: Options,
) -> Model:
    """`named` has the columns of the splits, the estimates and the figures."""
    nodes = grown.nodes
    columns = {
        **structure_columns(grown.shape),
        **named,
        "rows": pl.Series(nodes["stop"] - nodes["start"]),
        "weight": pl.Series(nodes["weight"].copy()),
        "error": pl.Series(nodes["error"].copy()),
    }
    if encoding.roles.part > 1:  # each row stood for many, and its weight says how many
        rows = _whole_rows(grown, encoding.target_type.own_weights(pl.DataFrame(columns)))
        share_missing = columns["missing_rows"] / columns["rows"].clip(1)
        columns |= {
            "rows": rows,
            "effective_rows": rows,
            "missing_rows": (share_missing * rows).ceil().clip(0, rows),
        }
    blank = pl.Series(pa.nulls(len(nodes)))
    schema = table_schema(
        columns["value"].dtype, encoding.target_type, leaves_for(encoding.task, options.leaf)
    )
    table = pl.DataFrame(
        [columns.get(n, blank).cast(dtype).alias(n) for n, dtype in schema.items()]
    )
    return Model(table, _header(grown.used, inputs, tuning, encoding, options))


def _whole_rows(grown: Grown, weight: Array) -> pl.Series:
    has_rows = grown.shape.is_leaf & (grown.nodes["stop"] > grown.nodes["start"])
    return pl.Series(grown.shape.sum_up(np.rint(weight) * has_rows))


def _header(
    used: set[int], inputs: Inputs, tuning: Tuning, encoding: Encoding, options: Options
) -> Header:
    roles, classes = encoding.roles, encoding.classes
    columns = {column.name: column for column in (*roles.regressors, *roles.covariates)}
    for index, column in enumerate(encoding.features):
        if index in inputs.levels:
            column = dataclasses.replace(column, levels=inputs.levels[index])
        if index in used or column.name in columns or not column.is_derived:
            columns[column.name] = column
    saved = options.saved()
    # What the defaults came to is saved, so that a later default cannot change their meaning.
    saved["calendar"] = options.uses_calendar
    saved["ids"] = list(roles.ids) or (options.ids and saved["ids"])
    automatic = {"ids": roles.ids and not options.id_columns, "count": roles.took_counts}
    automatic["regressors"] = bool(roles.idle_regressors) and options.regressors is None
    saved["adjust"] = roles.target_type.options["adjust"]
    saved["criterion"] = encoding.criterion
    saved["shrinkage"] = "cv" if options.shrinks_on_folds else tuning.shrinkage
    return Header(
        task=encoding.task,
        criterion=encoding.criterion,
        leaf=options.leaf,
        target=roles.target,
        columns=tuple(columns[name] for name in sorted(columns)),
        features=roles.listed,
        regressors=tuple(column.name for column in roles.regressors),
        fill=tuple(encoding.regressors.fill.tolist()),
        classes=to_plain(own_labels(classes.labels, roles.label_dtype)) if classes else (),
        categorical_target=roles.dtypes[roles.target.name] in (pl.Categorical, pl.Enum),
        class_weights=tuple(classes.weights.tolist()) if classes else (),
        is_balanced=options.class_weight == "balanced",
        focus=classes.focus if classes else None,
        is_focus_named=options.label is not None,
        is_edited=False,
        costs=classes.costs if classes else (),
        options=saved,
        tuning=tuning,
        skipped=roles.skipped,
        dropped_target=encoding.dropped_target,
        dropped_weight=encoding.dropped_weight,
        omissions=roles.omissions,
        amounts=roles.amounts,
        flags=encoding.flags,
        baselines=inputs.baselines,
        settled=dict(roles.target_type.settled),
        automatic=tuple(name for name, is_so in automatic.items() if is_so),
    )


def split_columns(grown: Grown, encoding: Encoding) -> dict[str, pl.Series]:
    shape, nodes = grown.shape, grown.nodes
    owner, index = grown.tests_in_use
    left_is_heavier = is_heavier(nodes["weight"][owner + 1], nodes["weight"][shape.right[owner]])
    tests = _name_tests(grown.tests.take(index), grown.levels, left_is_heavier, encoding)
    counts = nodes["n_tests"].astype(np.int64)
    first = null_where(shape.is_leaf, (counts.cumsum() - counts).astype(np.uint32))
    columns = {name: tests[name][first] for name in TEST_COLUMNS}
    for name in ("missing_left", "missing_rows"):
        columns[name] = null_where(shape.is_leaf, nodes[name].copy())
    if counts.max() > 1:
        surrogates = tests.filter(np.diff(owner, prepend=-1) == 0).to_struct()
        columns["surrogates"] = as_lists(surrogates, np.maximum(counts - 1, 0), counts <= 1)
    return columns


def _name_tests(
    tests: Array, levels: Array, left_is_heavier: Array, encoding: Encoding
) -> pl.DataFrame:
    threshold = float_thresholds(tests["cut"], tests["above"])
    exact = np.full(len(tests), None, object)
    match_left, lengths = tests["passes_left"].copy(), np.full(len(tests), -1)
    first = np.zeros(len(tests), np.int64)  # of each test's labels, among all of them
    labels = pl.Series(dtype=pl.String)
    features = tests["column"].copy()
    for feature in np.flatnonzero(np.bincount(features)).tolist():
        if encoding.has_float_keys[feature]:
            continue
        column, at = encoding.features[feature], np.flatnonzero(features == feature)
        own = tests.take(at)
        if column.kind == "category":
            lengths[at] = own["n_levels"]
            first[at] = len(labels) + lengths[at].cumsum() - lengths[at]
            codes = levels[ranges(own["first_level"], lengths[at])]
            labels.append(encoding.vocabularies[feature][codes])
        elif column.kind == "ordered":
            # As with any category, the lighter side is listed, so a new level takes the heavier.
            middle = own["cut"] + (own["above"] - own["cut"]) // 2 + 1
            below = np.where(own["above"] == MISSING, column.n_levels, middle)
            list_above = left_is_heavier[at] == own["passes_left"]
            first[at] = len(labels) + below * list_above
            lengths[at] = np.where(list_above, column.n_levels - below, below)
            match_left[at] = ~left_is_heavier[at]
            labels.append(pl.Series(column.levels, dtype=pl.String))
        else:
            threshold[at], exact[at] = whole_thresholds(feature, own["cut"], own["above"], encoding)
    listed = np.maximum(lengths, 0)
    names = pl.Series([column.name for column in encoding.features])
    return pl.DataFrame(
        {
            "feature": names[features],
            "threshold": pl.Series(np.where(lengths < 0, threshold, np.nan), nan_to_null=True),
            "exact_threshold": pl.Series(exact.tolist(), dtype=pl.String),
            "levels": as_lists(labels[ranges(first, listed)], listed, lengths < 0),
            "match_left": match_left,
            "agreement": tests["agreement"].copy(),
        }
    )
