"""Read new rows once, and gather the findings on their segments, inputs and loss."""

import operator
from functools import partial

import numpy as np

from frametree.encode.counts import read_counts
from frametree.explain.findings import Finding
from frametree.explain.watch.inputs import InputWatcher
from frametree.explain.watch.loss import LossWatcher
from frametree.explain.watch.shifts import dropped_rows, shares_text, stability_index
from frametree.model.labelled import open_labelled
from frametree.model.model import Model
from frametree.model.predict import leaf_ids
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import Workers
from frametree.sources.inputs import Data
from frametree.sources.source import ROWS_AT_ONCE

_TESTS_PER_INPUT = 3  # for a shift, for gaps, and for unseen levels or far values
_TESTS_PER_TREE = 2  # for a shift of the segments, and for a rise in the loss


def of_new_rows(model: Model, data: Data) -> list[Finding]:
    """Read new rows in batches, and return what has changed in the segments, inputs and loss."""
    options = model.header.options
    inputs = [InputWatcher(model, column) for column in model.inputs()]
    loss = LossWatcher(model)
    leaf_rows = np.zeros(model.table.height)
    opened = open_labelled(model, data, model.inputs(), needs_target=False)
    with opened as (source, names), Workers() as workers:
        has_target = model.header.target.name in names
        has_weights = options["weight"] is None or options["weight"] in names
        is_scored = model.target_type.has_comparable_loss and has_target and has_weights
        for frame in source.batches(names, ROWS_AT_ONCE):
            counts = read_counts(frame, options["count"]) if options["count"] in names else None
            leaf = leaf_ids(model, frame)
            leaf_rows += np.bincount(leaf, counts, len(leaf_rows))
            jobs = [partial(loss.add, frame, names, leaf)] if is_scored else []
            jobs += [partial(watcher.add, frame, counts) for watcher in inputs]
            workers.map(operator.call, jobs)
    if not leaf_rows.any():
        raise FrametreeError("There are no rows to compare with the training data.")

    n_tests = _TESTS_PER_INPUT * len(inputs) + _TESTS_PER_TREE
    findings = _segment_shift(model, leaf_rows, n_tests)
    for watcher in inputs:
        findings += watcher.findings(n_tests)
    return findings + loss.findings(n_tests)


def _segment_shift(model: Model, leaf_rows: Array, n_tests: int) -> list[Finding]:
    """Return a finding if the new rows fall into the leaves differently than training's did."""
    is_leaf = model.shape.is_leaf
    old_rows = model.array("rows")
    uncertain_rows = dropped_rows(model) + sum(column.n_levels for column in model.inputs())
    index = stability_index(old_rows[is_leaf], leaf_rows[is_leaf], uncertain_rows, n_tests)
    if not index:
        return []
    new_rows = model.shape.sum_up(leaf_rows)
    new_share = new_rows / new_rows[0]
    old_share = old_rows / old_rows[0]
    node = int(np.argmax(np.round(new_share - old_share, 9)))  # rounded, so that ties stay ties
    message = (
        f"The segments have shifted, by a stability index of {index:.2f}. Node {node} has "
        f"{shares_text(new_share[node], old_share[node])}."
    )
    return [Finding("shift", None, index, message)]
