"""Draw what each column adds to a tree's equations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frametree.explain.drawing import OTHER, PALETTE
from frametree.explain.plots.layout import (
    Legend,
    finish,
    listed_names,
    matplotlib,
    name_axis,
    name_column,
    panels,
    rule_labels,
    show_levels,
    show_values,
)
from frametree.features.feature import Feature
from frametree.model.leaves import equations_of
from frametree.model.model import Model
from frametree.options import Name
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, unknown
from frametree.runtime.tolerances import RESULT_TIE

_MOST_PANELS = 12
_MOST_LEVELS = 16  # of a panel, which keeps those that add most and least

_Curves = dict[Feature, tuple[Array, Array]]  # by column: its knots or levels, and what each adds


def plot_terms(model: Model, wanted: Name | Sequence[Name] | None, ax: Any) -> Any:
    """Draw a panel for each column, with the shared curve and each large segment's changed one."""
    equations = equations_of(model.leaves, 'plot("terms")')
    leaves = np.flatnonzero(model.shape.is_leaf)
    by_size = leaves[np.argsort(-model.array("rows")[leaves], kind="stable")]
    colours = {0: OTHER} | dict(zip(by_size[by_size > 0].tolist(), PALETTE, strict=False))
    by_node = {node: equations.curves(node) for node in colours}
    columns = _columns_to_draw(by_node, wanted)[: 1 if ax else _MOST_PANELS]
    if not columns:
        raise FrametreeError("This tree's equations have no terms to draw.")
    every = [ax] if ax else panels(len(columns))
    drawn: set[int] = set()
    for panel, column in zip(every, columns, strict=True):
        drawn |= _draw_column(panel, column, by_node, colours)
    for panel in every:
        if ax or panel.get_subplotspec().is_first_col():
            name_axis(panel.yaxis, f"added to {model.wording.raw_prediction_name()}")
    nodes = sorted(drawn) if drawn != {0} else []
    handles = [matplotlib("lines").Line2D([], [], color=colours[node], lw=3) for node in nodes]
    return finish(every[0], Legend(handles, rule_labels(model, nodes)))


def _columns_to_draw(
    by_node: dict[int, _Curves], wanted: Name | Sequence[Name] | None
) -> list[Feature]:
    """Return the columns that were named, or else all, from the widest curve down."""
    reach: dict[Feature, float] = {}
    for curves in by_node.values():
        for column, (_, added) in curves.items():
            reach[column] = max(reach.get(column, 0), np.ptp(added))
    if wanted is None:
        return sorted(reach, key=lambda column: -reach[column])
    by_name = {column.name: column for column in reach}
    names = listed_names(wanted)
    for name in set(names) - by_name.keys():
        raise unknown("column with a term called", name, by_name)
    return [by_name[name] for name in names]


def _draw_column(
    panel: Any, column: Feature, by_node: dict[int, _Curves], colours: dict[int, str]
) -> set[int]:
    """Draw a column's shared curve and those that differ from it, and return their nodes."""
    curves = {node: curves[column] for node, curves in by_node.items() if column in curves}
    if 0 in curves:
        _, shared = curves[0]
        rounding = RESULT_TIE * np.ptp(shared)
        curves = {
            node: (x, added)
            for node, (x, added) in curves.items()
            if not node or np.abs(added - shared).max() > rounding
        }
    first_x, first_y = next(iter(curves.values()))
    has_levels = first_x.dtype.kind == "U"
    shown = _extremes(first_y)
    for node, (x, y) in curves.items():
        if has_levels:
            panel.plot(y[shown], "o", color=colours[node], ms=4 if node else 8)
            continue
        panel.plot(x, y, color=colours[node], lw=1.5 if node else 3)
        if np.isnan(x[-1]):
            _mark_missing(panel, y[-1], colours[node])
    if has_levels:
        show_levels(panel.xaxis, first_x[shown], ems=11)
    else:
        panel.locator_params(axis="x", nbins=4)
        show_values(panel.xaxis, column)
    panel.margins(x=0.1)
    name_column(panel.xaxis, column, len(shown), len(first_y))
    return set(curves)


def _extremes(added: Array) -> Array:
    """Return in order the positions of the levels to show."""
    by_size = np.argsort(-np.abs(added - np.median(added)), kind="stable")
    return np.sort(by_size[:_MOST_LEVELS])


def _mark_missing(panel: Any, added: float, colour: str) -> None:
    """Mark what a missing value adds at the right edge, since it has no position on the axis."""
    edge = panel.get_yaxis_transform()
    panel.plot(1, added, "D", color=colour, transform=edge, clip_on=False)
    if not panel.texts:
        beside = {"xytext": (-7, 0), "textcoords": "offset points", "ha": "right", "va": "center"}
        panel.annotate("missing", (1, added), xycoords=edge, size="small", **beside)
