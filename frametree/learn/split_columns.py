"""Turn a grown tree's tests on keys into the node table's columns of names, cuts and levels."""

import numpy as np
import polars as pl

from frametree.encode.encoding import Encoding
from frametree.features.keys import MISSING
from frametree.model.arrow_columns import as_lists, null_where
from frametree.model.cuts import float_thresholds, whole_thresholds
from frametree.model.grown import Grown
from frametree.model.table import TEST_COLUMNS
from frametree.model.walk import is_heavier, ranges
from frametree.runtime.compiled import Array

_NO_LEVELS = -1  # for a test that is a cut


def split_columns(grown: Grown, encoding: Encoding) -> dict[str, pl.Series]:
    """Return the columns that describe each node's split and its surrogates."""
    shape = grown.shape
    nodes = grown.nodes
    test_node, test_index = grown.tests_in_use
    weight = nodes["weight"]
    left_is_heavier = is_heavier(weight[test_node + 1], weight[shape.right[test_node]])
    tests = name_tests(grown.tests.take(test_index), grown.levels, left_is_heavier, encoding)
    n_tests = nodes["n_tests"].astype(np.int64)
    primary_test = null_where(shape.is_leaf, (n_tests.cumsum() - n_tests).astype(np.uint32))
    columns = {name: tests[name][primary_test] for name in TEST_COLUMNS}
    for name in ("missing_left", "missing_rows"):
        columns[name] = null_where(shape.is_leaf, nodes[name].copy())
    if n_tests.max() > 1:
        is_surrogate = np.diff(test_node, prepend=-1) == 0
        surrogates = tests.filter(is_surrogate).to_struct()
        columns["surrogates"] = as_lists(surrogates, np.maximum(n_tests - 1, 0), n_tests <= 1)
    return columns


def name_tests(
    tests: Array, level_keys: Array, left_is_heavier: Array, encoding: Encoding
) -> pl.DataFrame:
    """Return a row for each test, in the table's own values. `left_is_heavier` is by test."""
    threshold = float_thresholds(tests["cut"], tests["above"])  # replaced below for other keys
    exact_threshold = np.full(len(tests), None, object)
    match_left = tests["passes_left"].copy()
    # Each test on levels lists a run of `labels`.
    labels = pl.Series(dtype=pl.String)
    first_label = np.zeros(len(tests), np.int64)
    n_labels = np.full(len(tests), _NO_LEVELS)
    test_feature = tests["column"].copy()
    for index in np.flatnonzero(np.bincount(test_feature)).tolist():
        if encoding.has_float_keys[index]:
            continue
        feature = encoding.features[index]
        at = np.flatnonzero(test_feature == index)
        feature_tests = tests.take(at)
        cut, above = feature_tests["cut"], feature_tests["above"]
        if feature.kind == "category":
            n_labels[at] = feature_tests["n_levels"]
            first_label[at] = len(labels) + n_labels[at].cumsum() - n_labels[at]
            listed_keys = level_keys[ranges(feature_tests["first_level"], n_labels[at])]
            labels.append(encoding.vocabularies[index][listed_keys])
        elif feature.kind == "ordered":
            # As with any category, the lighter side is listed, so a new level takes the heavier.
            n_below = np.where(above == MISSING, feature.n_levels, cut + (above - cut) // 2 + 1)
            lists_above = left_is_heavier[at] == feature_tests["passes_left"]
            first_label[at] = len(labels) + np.where(lists_above, n_below, 0)
            n_labels[at] = np.where(lists_above, feature.n_levels - n_below, n_below)
            match_left[at] = ~left_is_heavier[at]
            labels.append(pl.Series(feature.levels, dtype=pl.String))
        else:
            threshold[at], exact_threshold[at] = whole_thresholds(index, cut, above, encoding)
    is_cut = n_labels == _NO_LEVELS
    lengths = np.maximum(n_labels, 0)
    feature_names = pl.Series([feature.name for feature in encoding.features])
    return pl.DataFrame(
        {
            "feature": feature_names[test_feature],
            "threshold": pl.Series(np.where(is_cut, threshold, np.nan), nan_to_null=True),
            "exact_threshold": pl.Series(exact_threshold.tolist(), dtype=pl.String),
            "levels": as_lists(labels[ranges(first_label, lengths)], lengths, is_cut),
            "match_left": match_left,
            "agreement": tests["agreement"].copy(),
        }
    )
