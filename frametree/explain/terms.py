"""A tree's equations as a table of terms, and as curves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from frametree.explain.drawing import OTHER, PALETTE
from frametree.explain.plot import (
    listed_names,
    matplotlib,
    plain_text,
    rule_labels,
    show_dates,
    text_legend,
)
from frametree.features.feature import Feature
from frametree.features.terms import unit_text
from frametree.model.leaves import equations_of
from frametree.model.model import Model
from frametree.options import Name
from frametree.runtime.errors import FrametreeError, unknown
from frametree.runtime.wording import shorten

_TERMS = {
    "node": pl.Int64,
    "column": pl.String,
    "term": pl.String,
    "coefficient": pl.Float64,
    "fill": pl.Float64,
}
_MOST_PANELS = 12


def terms(model: Model, node: int | None) -> pl.DataFrame:
    """Return a row for each term of one node's equation, or of every leaf's."""
    equations = equations_of(model.leaves, "terms()")
    if node is not None:
        model.check_node(node)
    nodes = np.flatnonzero(model.shape.is_leaf).tolist() if node is None else [int(node)]
    fills = equations.fills()
    rows = []
    for listed_node in nodes:
        for column, term, coefficient, span, *_ in equations.shown_terms(listed_node):
            per = f"per {unit_text(column)} " if column and span else ""
            name = column and column.name
            rows.append((listed_node, name, per + term, float(coefficient), fills.get(name or "")))
    return pl.DataFrame(rows, _TERMS, orient="row")


def plot_terms(model: Model, wanted: Name | Sequence[Name] | None, ax: Any) -> Any:
    """Draw a panel for each column, with the shared curve and each segment's changed one."""
    equations = equations_of(model.leaves, 'plot("terms")')
    leaves = np.flatnonzero(model.shape.is_leaf)
    by_size = leaves[np.argsort(-model.array("rows")[leaves], kind="stable")]
    largest = by_size[: len(PALETTE)].tolist()
    by_node = {node: equations.curves(node) for node in dict.fromkeys([0, *largest])}
    reach: dict[Feature, float] = {}
    for curves in by_node.values():
        for column, (_, added) in curves.items():
            reach[column] = max(reach.get(column, 0), np.ptp(added))
    columns = sorted(reach, key=lambda column: -reach[column])
    if wanted is not None:
        by_name, names = {column.name: column for column in columns}, listed_names(wanted)
        for name in set(names) - by_name.keys():
            raise unknown("column with a term called", name, by_name)
        columns = [by_name[name] for name in names]
    if not (columns := columns[: 1 if ax else _MOST_PANELS]):
        raise FrametreeError("This tree's equations have no terms to draw.")
    panels = [ax] if ax else _panels(len(columns))
    colours, lines, plain = dict(zip(largest, PALETTE, strict=False)) | {0: OTHER}, {}, plain_text()
    for panel, column in zip(panels, columns, strict=True):
        shared = by_node[0].get(column)
        for node, curves in by_node.items():
            if column not in curves or (
                node and shared and np.allclose(curves[column][1], shared[1])
            ):
                continue
            (x, y), style = curves[column], {"color": colours[node], "lw": 1.5 if node else 3}
            if is_levels := x.dtype.kind == "U":
                turned = {"rotation": 45, "ha": "right"} if len(x) > 3 else {}
                levels = [shorten(level, 9) for level in x]
                panel.set_xticks(range(len(x)), levels, **turned, **plain)
                style |= {"marker": "o", "ls": "", "ms": 4 if node else 8}
            elif np.isnan(x[-1]):
                _mark_missing(panel, y[-1], colours[node], is_named=len(panel.texts) == 0)
            (lines[node],) = panel.plot(range(len(x)) if is_levels else x, y, **style)
        if column.is_temporal and column.unit == "day" and not is_levels:
            show_dates(panel.xaxis)
        elif not is_levels:
            panel.locator_params(axis="x", nbins=4)
        panel.margins(x=0.1)
        panel.set_xlabel(shorten(column.name, 20), **plain)
    panels[0].set_ylabel(f"added to {shorten(model.wording.raw_prediction_name(), 20)}", **plain)
    nodes = sorted(lines)
    where = {} if ax else {"loc": "outside lower left"}
    handles = [lines[node] for node in nodes]
    text_legend(ax or panels[0].figure, handles, rule_labels(model, nodes), frameon=False, **where)
    return panels[0]


def _mark_missing(panel: Any, added: float, colour: str, is_named: bool) -> None:
    """Mark what a missing value adds at the right edge, since it has no position on the axis."""
    edge = panel.get_yaxis_transform()
    panel.plot(1, added, "D", color=colour, transform=edge, clip_on=False)
    if is_named:
        beside = {"xytext": (-7, 0), "textcoords": "offset points", "ha": "right", "va": "center"}
        panel.annotate("missing", (1, added), xycoords=edge, size="small", **beside)


def _panels(count: int) -> list[Any]:
    """Return so many axes in a new figure, with a shared y axis."""
    across = 2 if count == 4 else min(count, 3)
    down = math.ceil(count / across)
    size = max(3.1 * across, 6.4), 2.3 * down + 1.4
    figure = matplotlib("pyplot").figure(figsize=size, layout="constrained")
    grid = figure.subplots(down, across, sharey=True, squeeze=False)
    for spare in grid.flat[count:]:
        spare.remove()
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return list(figure.axes)
