"""What the widget shows, as plain values. They are words and totals, and never a table's rows."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.edit.adjusted_rows import comparable, to_judge
from frametree.edit.fit_options import names_a_calendar_part
from frametree.edit.sample import Sample
from frametree.edit.skeleton import with_levels
from frametree.explain.drawing import class_stripes, legend
from frametree.explain.findings import of_the_fit
from frametree.explain.left_out import left_out_text
from frametree.explain.observing import in_training, leaf_columns
from frametree.explain.outline import shown_nodes, summary, title
from frametree.explain.plain import branch_text, level_text, plain_rules
from frametree.features.feature import NANOSECONDS, Feature
from frametree.features.keys import MISSING
from frametree.features.reading import as_regressor, read
from frametree.features.wording import time_text
from frametree.learn.learner import Refitter
from frametree.model import labelled
from frametree.model.model import Model
from frametree.model.split import Test
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.wording import count_text, number_text
from frametree.sources.inputs import Data

View = dict[str, Any]
_BINS = 40
_MOST_LEVELS = 300
_RECURS = 5


class Figures:
    """Of one tree, so that opening a branch reads no rows."""

    def __init__(self, model: Model, held_out: Data) -> None:
        self.model, self._seen = model, in_training(model)
        self._cells = leaf_columns(model, self._seen, comparable(model, held_out), None)
        self._below = model.shape.sum_up(model.shape.is_leaf).astype(int)
        self.heading: View = {
            "title": f"{title(model)} for {model.header.target.name}",
            "summary": summary(model) + ("" if held_out is None else _score(model, held_out)),
            "checks": [
                *left_out_text(model.header),
                *(f"Check: {finding.message}" for finding in of_the_fit(model)),
            ],
            "predicts": model.leaves.outline_heading(),
            "headings": list(self._cells),
            "legend": legend(model),
        }

    def rows(self, opened: Array) -> list[View]:
        model, shape = self.model, self.model.shape
        is_open = opened & (shape.sum_down(opened) > shape.depth)  # and so is all above it
        return [
            {
                "node": node,
                "depth": int(shape.depth[node]),
                "text": branch_text(model, node) if node else "all rows",
                "leaves": int(self._below[node]),
                "open": bool(is_open[node]),
                "value": self._value(node),
                "cells": [cell(node) for cell in self._cells.values()],
            }
            for node in shown_nodes(model, 0, is_open)
        ]

    def _value(self, node: int) -> str:
        leaves = self.model.leaves
        is_shared = node == 0 and leaves.has_shared_equation
        return "the shared equation" if is_shared else leaves.outline_text(node, None)

    def node(self, node: int) -> View:
        model = self.model
        figures = model.wording.node_text(self._seen, node, None, True)
        return {
            "node": node,
            "rule": plain_rules(model, [node])[0],
            "figures": count_text(model.table["rows"][node], "row") + figures,
            "value": model.leaves.text(node),
            "terms": [list(term) for term in model.leaves.term_table(node)],
            "sum": model.wording.raw_prediction_name(),
            "curve": model.figures.survival_steps(model.table, node),
            "leaves": int(self._below[node]),
        }


def _score(model: Model, held_out: Data) -> str:
    metric = "auc" if len(model.target_type.labels) == 2 else model.target_type.default_metric
    name = {"auc": "AUC", "r2": "R²", "d2": "D²"}.get(metric, metric)
    try:
        return f" · held-out {name} {labelled.score(model, to_judge(model, held_out), metric):.3f}"
    except FrametreeError:  # as with rows of one class, whose other figures still stand
        return ""


def _encoded(sample: Sample, name: str) -> tuple[Refitter, int]:
    refitter = sample.refitter(needs_calendar=names_a_calendar_part(sample.model, name))
    return refitter, [column.name for column in refitter.encoding.features].index(name)


def column_named(sample: Sample, name: str) -> Feature:
    """Return a feature with all the levels that it has in the data."""
    refitter, feature = _encoded(sample, name)
    return with_levels(refitter.encoding, feature)


class _Bars(NamedTuple):
    """How a column's values fall into bars."""

    view: View
    of_row: Array
    shown: Array  # the bars that are drawn


def distribution(sample: Sample, node: int, name: str) -> View:
    """Return a column's rows at a node, by bin or level and by class, with any split on it."""
    model = sample.model
    refitter, feature = _encoded(sample, name)
    keys = refitter.block.keys[feature]
    column = column_named(sample, name)
    reached = sample.rows_at(node)
    rows = np.flatnonzero(reached & (keys != MISSING))
    split = model.splits.get(node)
    split = split if split and split.tests[0].column.name == name else None
    test = split.tests[0] if split else None
    view: View = {"column": name, "missing": int(reached.sum()) - len(rows)}
    if view["missing"] and model.header.options["missing"] != "surrogate":
        view["missing_left"] = split.missing_left if split else None

    if column.has_levels:
        bars = _by_level(column, keys[rows], test)
    else:
        values = read(column, sample.frame[column.source].gather(rows))
        bars = _by_bin(column, as_regressor(column, values).to_numpy(), test)
    count = model.header.options["count"]
    weight = sample.frame[count].to_numpy()[rows] if count else np.ones(len(rows))
    members, colours = zip(*class_stripes(model, refitter.block.target[rows]), strict=True)
    n_bars = bars.shown.max(initial=0) + 1
    heights = [np.bincount(bars.of_row, weight * is_in, n_bars)[bars.shown] for is_in in members]
    return (
        view
        | bars.view
        | {"bars": np.column_stack(heights).round().tolist(), "colours": [*colours]}
    )


def _by_level(column: Feature, keys: Array, test: Test | None) -> _Bars:
    totals = np.bincount(keys, minlength=len(column.levels))
    fewest_rows = 1 if column.lists_its_levels else _RECURS  # a rare one may be someone's name
    shown = np.argsort(-totals, kind="stable")[:_MOST_LEVELS]
    shown = np.sort(shown if column.kind == "ordered" else shown[totals[shown] >= fewest_rows])
    levels = [column.levels[index] for index in shown]
    view = {
        "levels": levels,
        "labels": [level_text(level) for level in levels],
        "left": [bool(test and (level in test.levels) == test.match_left) for level in levels],
        "unlisted": int(np.count_nonzero(totals) - np.count_nonzero(totals[shown])),
        "is_split": test is not None,
    }
    return _Bars(view, keys, shown)


def _by_bin(column: Feature, values: Array, test: Test | None) -> _Bars:
    edges = _edges(column, values)
    is_whole = column.dates or bool(column.whole_span)
    view: View = {
        "edges": [_edge_text(column, edge) for edge in edges],
        "from": _edge_text(column, edges[0] + is_whole),
    }
    if test and not test.is_presence:
        cut = np.floor(test.threshold) if is_whole else test.threshold
        view["at"] = test.cut_text.strip("'")
        view["cut"] = float(np.interp(cut, edges, np.linspace(0, 1, len(edges))))
    return _Bars(view, np.searchsorted(edges[1:-1], values), np.arange(len(edges) - 1))


def _edges(column: Feature, values: Array) -> Array:
    """Return bin edges, round since each is offered as a cut. The outer bins take the tails."""
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.005, 0.995]) if len(finite) else (0, 0)
    least = high / _BINS - low / _BINS or abs(high) / _BINS or 1
    least = max(least, 1) if column.dates or column.whole_span else least
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = steps[steps >= least][0]
    first = np.ceil(low / step) - 1
    return np.asarray(step * (first + np.arange(max(np.ceil(high / step) - first, 1) + 1)))


def _edge_text(column: Feature, edge: float) -> str:
    if column.is_temporal:
        return time_text(column, round(edge * (NANOSECONDS[column.unit] // 10**6)) * 10**6)
    return number_text(edge, 14)


def rivals(competitors: pl.DataFrame) -> list[View]:
    """Return each feature's best split, with its gain as a share of the best one's."""
    best = competitors["gain"][0] or 1
    return [
        {"column": name, "split": text, "gain": number_text(gain, 4), "share": gain / best}
        for name, text, gain, _ in competitors.iter_rows()
    ]
