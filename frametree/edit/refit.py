"""Take every count and estimate of a tree from some rows, and leave its splits as they are."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from frametree.edit.sample import Sample
from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.features.feature import Feature
from frametree.features.keys import MISSING
from frametree.learn.build import build_model, estimated_columns
from frametree.learn.inputs import summarise_inputs
from frametree.learn.scorecard.kept_terms import with_kept_terms
from frametree.model.arrow_columns import flattened, null_where, rows_as_lists
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.leaves.scorecards import Scorecards
from frametree.model.model import Model
from frametree.model.predict import leaf_ids, regressors_of
from frametree.model.summaries import NoSummary
from frametree.model.table import SPLIT_COLUMNS, missing_rows
from frametree.model.walk import TEST
from frametree.runtime.compiled import Array
from frametree.search.given_splits import nodes_with_ranges


def refitted(skeleton: Model, sample: Sample, keeps_terms: bool = False) -> Model:
    """Return a model with the skeleton's splits, and everything else from the sample's rows.

    With `keeps_terms`, a scorecard has the skeleton's terms too.
    """
    refitter = sample.refitter(needs_calendar=splits_on_calendar(skeleton))
    block = refitter.block
    leaf = leaf_ids(skeleton, sample.frame)
    grown = _unestimated(skeleton, refitter.encoding, leaf)
    if keeps_terms and isinstance(card := skeleton.leaves, Scorecards):
        values = regressors_of(skeleton, sample.frame, inner=True)
        shrinkage = refitter.options.given_shrinkage
        grown, encoding = with_kept_terms(
            grown, leaf, card, values, block, refitter.encoding, shrinkage
        )
    else:
        grown, encoding = refitter.estimate(grown, leaf)

    def by_leaves(measure: Callable[[Array, Block], Any], combine: object = None) -> Any:
        return measure(leaf, block)

    # The path and the scores were those of other splits.
    tuning = replace(sample.model.header.tuning, path=None, scores=())
    columns = estimated_columns(grown, encoding, tuning.shrinkage, refitter.options, by_leaves)
    columns |= skeleton.table.select(*SPLIT_COLUMNS).to_dict()
    columns["missing_rows"] = null_where(grown.shape.is_leaf, missing_rows(grown, leaf, block))
    inputs = summarise_inputs(grown, encoding)
    built = build_model(grown, columns, tuning, inputs, encoding, refitter.options)
    header = _refitted_header(built.header, skeleton, sample, encoding)
    return Model(_with_empty_nodes(built, grown), header).trimmed()


def splits_on_calendar(model: Model) -> bool:
    return any(model.columns[name].part for name in model.split_features)


def _unestimated(skeleton: Model, encoding: Encoding, leaf: Array) -> Grown:
    """Return the skeleton as a grown tree, which cannot route rows but knows each one's leaf.

    Its tests hold all that an estimate asks of them: their feature, and whether they part the
    missing values from all the others.
    """
    nodes = nodes_with_ranges(skeleton.shape, leaf)
    n_tests = np.bincount(skeleton.tests["node"].to_numpy(), minlength=len(nodes))
    nodes["first_test"] = n_tests.cumsum() - n_tests
    nodes["n_tests"] = n_tests
    feature_index = {feature.name: index for index, feature in enumerate(encoding.features)}
    tests = np.zeros(skeleton.tests.height, TEST)
    described = skeleton.tests.select("feature", "threshold", pl.col("levels").list.len())
    for test, (name, threshold, n_listed) in zip(tests, described.iter_rows(), strict=True):
        test["column"] = feature_index[name]
        if threshold == np.inf or n_listed in (0, len(skeleton.columns[name].levels)):
            test["above"] = MISSING
    return Grown(skeleton.shape, nodes, tests, np.empty(0, np.int64), NoSummary())


def _refitted_header(built: Header, skeleton: Model, sample: Sample, encoding: Encoding) -> Header:
    """Return the fit's own header, with the fields that depend on the rows taken from `built`."""
    return replace(
        sample.model.header,
        columns=tuple(
            _read_as_before(column, skeleton, sample, encoding) for column in built.columns
        ),
        regressors=built.regressors,
        baselines=built.baselines,
        settled=built.settled,
        flags=built.flags,
        bounds=built.bounds,
        fill=built.fill,
        class_weights=built.class_weights,
        tuning=built.tuning,
        omissions=built.omissions,
        dropped_target=sample.dropped_target,
        dropped_weight=sample.dropped_weight,
        is_edited=True,
    )


def _read_as_before(
    column: Feature, skeleton: Model, sample: Sample, encoding: Encoding
) -> Feature:
    """Give a column its old reading, and count each level that a split names, even with no rows."""
    column = column.read_as(sample.columns[column.source])
    if column.kind != "category" or column.name not in skeleton.split_features:
        return column
    index = [feature.name for feature in encoding.features].index(column.name)
    levels = {*encoding.vocabularies[index], *skeleton.named_levels(column.name)}
    return replace(column, n_levels=len(levels))


def _with_empty_nodes(model: Model, grown: Grown) -> pl.DataFrame:
    """Return the node table, in which an empty node predicts as its ancestor does, and counts 0."""
    stand_in = grown.shape.nearest(grown.node_rows > 0)
    predictions = ["value", *model.leaves.table_columns]
    has_rows = pl.col("rows") > 0
    amounts = pl.col("weight", "effective_rows", "^(fitted_|mean_)?error$")
    table = model.table.with_columns(
        *(model.table[name].gather(stand_in) for name in predictions),
        pl.when(has_rows).then(amounts).otherwise(0.0),
        pl.when(has_rows).then(pl.col("observed", "observed_variance")),
    )
    n_classes = len(model.header.classes)
    if not n_classes:
        return table
    weights = flattened(table["class_weights"]).to_numpy().reshape(-1, n_classes)
    weights = weights * (table["rows"] > 0).to_numpy()[:, None]
    return table.with_columns(class_weights=rows_as_lists(weights))
