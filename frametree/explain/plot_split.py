"""A matplotlib picture of one split over the data."""

from typing import Any

import numpy as np
import polars as pl

from frametree.explain.drawing import PALETTE, class_colours, class_stripes
from frametree.explain.plain import caption
from frametree.explain.plot import axes, class_legend, plain_text, show_dates
from frametree.features.reading import as_regressor, read
from frametree.model.labelled import labelled_in, open_labelled
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.wording import shorten
from frametree.sources.inputs import Data

_MOST_LEVELS = 20
_MOST_POINTS = 3000
_BINS = 40


def plot_split(model: Model, data: Data, node: int, ax: Any) -> Any:
    """Draw the rows that reach a node along its split's column, with the cut."""
    model.check_node(node)
    if data is None:
        raise FrametreeError('plot("split") draws over rows with a target. Pass data=.')
    if model.shape.is_leaf[node]:
        raise FrametreeError(f"Node {node} is a leaf, so it has no split to draw.")
    test = model.splits[node].tests[0]
    column = test.column
    with open_labelled(model, data, model.inputs()) as (source, names):
        frame = source.collect(names)
    rows = labelled_in(model, frame, names)
    leaf = model.encoder.router.leaves(rows.block.keys)
    values = read(column, frame.get_column(column.source)).filter(rows.is_known)
    values = values if column.has_levels else as_regressor(column, values)
    is_present = values.is_not_null() if column.has_levels else values.is_finite().fill_null(False)
    kept = is_present.to_numpy() & (node <= leaf) & (leaf < model.shape.subtree_end(node))
    if not kept.any():
        raise FrametreeError(f"No row with a value for {column.name!r} reaches node {node}.")
    values, target, ax = (
        values.filter(kept),
        model.target_type.original_values(rows.outcomes)[kept],
        axes(ax),
    )
    if column.has_levels:
        positions, edges, cut = _place_levels(ax, values, leaf[kept] < model.shape.right[node])
    else:
        positions, cut = values.to_numpy(), test.threshold
        edges = np.histogram_bin_edges(positions, _BINS)
        if column.whole_span and np.ptp(positions) < 2 * _BINS:
            edges = np.arange(positions.min() - 0.5, positions.max() + 1)
        if column.is_temporal and column.unit == "day":
            show_dates(ax.xaxis)
    if class_colours(model):
        _stack_classes(model, ax, positions, target, rows.weight[kept], edges)
    else:
        rng = np.random.default_rng(0)
        drawn = rng.permutation(len(positions))[:_MOST_POINTS]
        jitter = rng.uniform(-0.25, 0.25, len(drawn)) * column.has_levels
        ax.scatter(positions[drawn] + jitter, target[drawn], s=8, color=PALETTE[0], alpha=0.4, lw=0)
        ax.set_ylabel(shorten(model.header.target.name, 25), **plain_text())
    if np.isfinite(cut):
        ax.axvline(cut, color=ax.xaxis.label.get_color(), ls="--")
    name = shorten(column.name, 25)
    ax.set_xlabel(name, **plain_text())
    ax.set_title(f"Node {node}: {name} {caption(model, node + 1).condition}", **plain_text())
    return ax


def _place_levels(ax: Any, levels: pl.Series, goes_left: Array) -> tuple[Array, Array, float]:
    """Return the rows' positions, the bins and the cut, with the levels that go left first."""
    rows = pl.DataFrame({"level": levels.cast(pl.String), "left": goes_left})
    counts = rows.group_by("level").agg(pl.col("left").first(), pl.len())
    shown = counts.sort("len", "level", descending=[True, False]).head(_MOST_LEVELS)
    shown = shown.sort("left", descending=True, maintain_order=True)
    ticks = np.arange(shown.height)
    turned = {"rotation": 45, "ha": "right"} if shown.height > 5 else {}
    ax.set_xticks(ticks, [shorten(level, 10) for level in shown["level"]], **turned, **plain_text())
    positions = rows["level"].replace_strict(shown["level"], ticks.astype(float), default=np.nan)
    return positions.to_numpy(), np.arange(shown.height + 1) - 0.5, float(shown["left"].sum()) - 0.5


def _stack_classes(
    model: Model, ax: Any, positions: Array, target: Array, weight: Array, edges: Array
) -> None:
    """Draw a histogram with the classes stacked in each bar."""
    bottom, middles = np.zeros(len(edges) - 1), edges[:-1] / 2 + edges[1:] / 2
    for is_member, colour in class_stripes(model, target):
        heights = np.histogram(positions[is_member], edges, weights=weight[is_member])[0]
        ax.bar(middles, heights, 0.9 * np.diff(edges), bottom=bottom, color=colour)
        bottom = bottom + heights
    ax.set(ylabel="rows", ylim=(0, 1.05 * bottom.max() or 1))
    class_legend(model, ax, frameon=False)
