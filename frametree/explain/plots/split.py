"""Draw one split over the data."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.explain.drawing import PALETTE, class_colours, class_stripes
from frametree.explain.plain import caption
from frametree.explain.plots.layout import (
    PLAIN,
    Legend,
    axes,
    class_legend,
    finish,
    ink,
    name_axis,
    name_column,
    show_levels,
    show_values,
)
from frametree.features.feature import Feature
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
_BINS_OF_MEANS = 10


class _Rows(NamedTuple):
    positions: Array  # along the axis; NaN for a level that is not shown
    target: Array
    weight: Array
    sets: dict[str, Array]  # a mask for each, by its name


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
    values = values.filter(kept)
    target = model.target_type.original_values(rows.outcomes)[kept]
    ax = axes(ax)
    if column.has_levels:
        written = frame.get_column(column.source).filter(rows.is_known).filter(kept)
        goes_left = leaf[kept] < model.shape.right[node]
        positions, edges, cut = _place_levels(ax, column, values, written, goes_left)
    else:
        positions, cut = values.to_numpy(), test.threshold
        edges = np.histogram_bin_edges(positions, _BINS)
        if column.whole_span and np.ptp(positions) < 2 * _BINS:
            edges = np.arange(positions.min() - 0.5, positions.max() + 1)
        show_values(ax.xaxis, column)
    row_sets = {name: mask[kept] for name, mask in model.wording.row_sets(rows.outcomes).items()}
    drawn = _Rows(positions, target, rows.weight[kept], row_sets)
    entries: Legend | None
    if class_colours(model):
        entries = _stack_classes(model, ax, drawn, edges)
    elif model.figures.neutral_value is None:
        entries = _scatter(model, ax, drawn, column.has_levels)
    else:
        entries = _compare_arms(model, ax, drawn, edges if column.has_levels else None, cut)
    if np.isfinite(cut):
        ax.axvline(cut, color=ink(), ls="--")
    name_column(ax.xaxis, column, len(edges) - 1, values.n_unique())
    condition = caption(model, node + 1).condition
    ax.set_title(f"Node {node}: {shorten(column.name, 25)} {condition}", **PLAIN)
    return finish(ax, entries)


def _place_levels(
    ax: Any, column: Feature, keys: pl.Series, written: pl.Series, goes_left: Array
) -> tuple[Array, Array, float]:
    """Return the rows' positions, the bins and the cut, with the levels that go left first."""
    spelling = written.cast(pl.String) if column.has_text_levels else keys
    rows = pl.DataFrame({"level": keys.cast(pl.String), "spelling": spelling, "left": goes_left})
    counts = rows.group_by("level").agg(pl.col("left", "spelling").first(), pl.len())
    shown = counts.sort("len", "level", descending=[True, False]).head(_MOST_LEVELS)
    in_training = {key: level for level in column.levels for key in column.matching([level])}
    if column.kind == "ordered" or column.part:
        place = {key: index for index, key in enumerate(in_training)}
        shown = shown.sort(pl.col("level").replace_strict(place, default=None), nulls_last=True)
    shown = shown.sort("left", descending=True, maintain_order=True)
    ticks = np.arange(shown.height)
    pairs = shown.select("level", "spelling").iter_rows()
    show_levels(ax.xaxis, (in_training.get(key, spelling) for key, spelling in pairs))
    positions = rows["level"].replace_strict(shown["level"], ticks.astype(float), default=np.nan)
    return positions.to_numpy(), np.arange(shown.height + 1) - 0.5, float(shown["left"].sum()) - 0.5


def _stack_classes(model: Model, ax: Any, rows: _Rows, edges: Array) -> Legend:
    """Draw a histogram with the classes stacked in each bar."""
    bottom = np.zeros(len(edges) - 1)
    middles = edges[:-1] / 2 + edges[1:] / 2
    for is_member, colour in class_stripes(model, rows.target):
        heights = np.histogram(rows.positions[is_member], edges, weights=rows.weight[is_member])[0]
        ax.bar(middles, heights, 0.9 * np.diff(edges), bottom=bottom, color=colour)
        bottom = bottom + heights
    ax.set(ylabel="rows", ylim=(0, 1.05 * bottom.max() or 1))
    return class_legend(model)


def _scatter(model: Model, ax: Any, rows: _Rows, has_levels: bool) -> Legend | None:
    """Draw a sample of the rows, with a colour for each set."""
    rng = np.random.default_rng(0)
    is_drawn = rng.permutation(len(rows.target)) < _MOST_POINTS
    positions = rows.positions + rng.uniform(-0.25, 0.25, len(is_drawn)) * has_levels
    handles = []
    for is_member, colour in zip(rows.sets.values(), PALETTE, strict=False):
        points = positions[is_member & is_drawn], rows.target[is_member & is_drawn]
        handles.append(ax.scatter(*points, s=10, color=colour, alpha=0.6, lw=0))
    name_axis(ax.yaxis, model.header.target.name)
    return Legend(handles, list(rows.sets)) if len(handles) > 1 else None


def _compare_arms(model: Model, ax: Any, rows: _Rows, edges: Array | None, cut: float) -> Legend:
    """Draw each arm's mean outcome, by level or by decile, since no one row shows an effect."""
    line = "" if edges is not None else "-"
    if edges is None:
        edges = np.unique(
            [cut, *np.quantile(rows.positions, np.linspace(0, 1, _BINS_OF_MEANS + 1))]
        )
    table = pl.DataFrame(
        {
            "bin": np.searchsorted(edges, rows.positions),
            "position": rows.positions,
            "target": rows.target,
            "weight": rows.weight,
        }
    )
    means = (pl.col("position", "target") * pl.col("weight")).sum() / pl.col("weight").sum()
    handles = []
    for is_member, colour in zip(rows.sets.values(), PALETTE, strict=False):
        bins = table.filter(is_member).group_by("bin").agg(means).sort("bin")
        handles += ax.plot(bins["position"], bins["target"], color=colour, marker="o", ls=line)
    name_axis(ax.yaxis, f"mean of {model.header.target.name}")
    return Legend(handles, list(rows.sets))
