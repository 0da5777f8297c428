"""Take every count and estimate of a tree from rows, and leave its splits as they are."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from frametree.edit.sample import Encoded, Sample
from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding
from frametree.features.feature import Feature
from frametree.features.keys import MISSING
from frametree.learn.build import build_model, estimated_columns
from frametree.learn.inputs import summarise_inputs
from frametree.model.arrow_columns import flattened, null_where, rows_as_lists
from frametree.model.grown import NODE, Grown
from frametree.model.model import Model
from frametree.model.predict import leaf_ids
from frametree.model.shape import Shape
from frametree.model.table import SPLIT_COLUMNS, missing_rows
from frametree.model.walk import TEST
from frametree.runtime.compiled import Array, kernel_taking
from frametree.search.criteria.base import Criterion
from frametree.search.state import rows_of


def refitted(skeleton: Model, sample: Sample) -> Model:
    header, shape = sample.model.header, skeleton.shape
    has_parts = any(skeleton.columns[name].part for name in skeleton.split_features)
    block, encoding, options = encoded = sample.whole(calendar=has_parts)
    leaf = leaf_ids(skeleton, sample.frame)
    nodes, tests = _with_ranges(shape, leaf), _tests(skeleton, encoding)
    counts = np.bincount(skeleton.tests["node"].to_numpy(), minlength=len(nodes))
    nodes["first_test"], nodes["n_tests"] = counts.cumsum() - counts, counts
    grown = Grown(shape, nodes, tests, np.empty(0, np.int64), np.empty(0))

    # An empty node borrows an ancestor's statistics, so that no estimate divides by zero.
    stand_in = shape.nearest(nodes["start"] < nodes["stop"])
    if card := sample.scorecard(encoded):
        grown, encoding = card.finished(card.with_equations(grown, leaf), lambda: leaf)
    else:
        measured, summary = measure_nodes(encoded, shape, leaf)
        for name in ("weight", "value", "error"):
            nodes[name] = measured[name][stand_in]
        grown = replace(grown, summary=summary[stand_in])

    def by_leaves(measure: Callable[[Array, Block], Array], combine: object = None) -> Array:
        return measure(leaf, block)

    named = estimated_columns(grown, encoding, header.tuning.shrinkage, options, by_leaves)
    named |= skeleton.table.select(*SPLIT_COLUMNS).to_dict()
    named["missing_rows"] = null_where(shape.is_leaf, missing_rows(grown, leaf, block))
    tuning = replace(header.tuning, path=None)
    inputs = summarise_inputs(grown, encoding, lambda measure, combine: measure(block))
    built = build_model(grown, named, tuning, inputs, encoding, options)
    header = replace(
        header,
        columns=tuple(_column(own, skeleton, sample, encoding) for own in built.header.columns),
        regressors=built.header.regressors,
        baselines=built.header.baselines,
        settled=built.header.settled,
        flags=built.header.flags,
        fill=built.header.fill,
        class_weights=built.header.class_weights,
        tuning=tuning,
        dropped_target=sample.dropped_target,
        dropped_weight=sample.dropped_weight,
        is_edited=True,
        omissions=built.header.omissions,
    )
    estimates = ["value", *built.leaves.table_columns]
    table = _with_empty_nodes(built.table, estimates, stand_in, len(header.classes))
    return Model(table, header).trimmed()


def _tests(skeleton: Model, encoding: Encoding) -> Array:
    """All that an estimate asks of a test: its column, and whether it is "missing or not"."""
    places = {column.name: place for place, column in enumerate(encoding.features)}
    tests = np.zeros(skeleton.tests.height, TEST)
    tests["column"] = [places[name] for name in skeleton.tests["feature"]]
    found = skeleton.tests.select("feature", "threshold", pl.col("levels").list.len())
    for test, (name, threshold, listed) in zip(tests, found.iter_rows(), strict=True):
        if threshold == np.inf or listed in (0, len(skeleton.columns[name].levels)):
            test["above"] = MISSING
    return tests


def _column(found: Feature, skeleton: Model, sample: Sample, encoding: Encoding) -> Feature:
    """It is spelled as before, and a level that a split names counts even if no row has it."""
    found = found.read_as(sample.columns[found.source])
    if found.kind != "category" or found.name not in skeleton.split_features:
        return found
    seen = encoding.vocabularies[[column.name for column in encoding.features].index(found.name)]
    return replace(found, n_levels=len({*seen, *skeleton.named_levels(found.name)}))


def _with_empty_nodes(
    table: pl.DataFrame, estimates: list[str], stand_in: Array, classes: int
) -> pl.DataFrame:
    """They predict exactly as their stand-ins do, and count nothing."""
    has_rows = pl.col("rows") > 0
    amounts = pl.col("weight", "effective_rows", "^(fitted_|mean_)?error$")
    table = table.with_columns(
        *(table[name].gather(stand_in) for name in estimates),
        pl.when(has_rows).then(amounts).otherwise(0.0),
        pl.when(has_rows).then(pl.col("observed", "observed_variance")),
    )
    if not classes:
        return table
    weights = flattened(table["class_weights"]).to_numpy().reshape(-1, classes)
    weights = weights * (table["rows"] > 0).to_numpy()[:, None]
    return table.with_columns(class_weights=rows_as_lists(weights))


def _with_ranges(shape: Shape, leaf: Array) -> Array:
    """The nodes of a `Grown`, each with its run of the rows and no figures yet."""
    in_leaf = np.bincount(leaf, minlength=len(shape.right))
    nodes = np.zeros(len(in_leaf), NODE)
    nodes["start"], nodes["depth"] = in_leaf.cumsum() - in_leaf, shape.depth
    nodes["stop"] = nodes["start"] + shape.sum_up(in_leaf).astype(np.int64)
    nodes["n_tests"] = ~shape.is_leaf
    return nodes


def measure_nodes(encoded: Encoded, shape: Shape, leaf: Array) -> tuple[Array, Array]:
    """The nodes and summary of a `Grown`. A node that no row reaches is left at zero."""
    block, kind, nodes = encoded.block, encoded.criterion, _with_ranges(shape, leaf)
    rows = rows_of(block, encoded.encoding, np.argsort(leaf, kind="stable").astype(np.uint32))
    (criterion,) = kind.allocate(rows, 1, 1)
    cost = kind.cost(block)
    for node in nodes:
        start, stop = int(node["start"]), int(node["stop"])
        entries = np.arange(start, stop, dtype=np.uint32)
        if kind.sorts_target:
            entries = entries[np.argsort(block.target[rows.at[start:stop]], kind="stable")]
        if start < stop:
            found = _prepare(criterion, start, stop, entries, cost)
            node["weight"], node["value"], node["error"] = found
    return nodes, kind.roll_up(shape, kind.summarise(rows, nodes))


@kernel_taking(lambda criterion, start, stop, entries, cost: 4 * cost * len(entries))
def _prepare(
    criterion: Criterion, start: int, stop: int, entries: Array, cost: int
) -> tuple[float, float, float]:
    node = criterion.prepare(start, stop, entries)
    return node.weight, node.value, node.error
