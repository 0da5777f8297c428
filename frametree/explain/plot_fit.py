"""The tree's prediction drawn over the data, along one or two columns."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.explain.drawing import OTHER, PALETTE, class_colours
from frametree.explain.importance import by_gain
from frametree.explain.plot import (
    axes,
    class_legend,
    listed_names,
    matplotlib,
    plain_text,
    show_dates,
    text_legend,
)
from frametree.features.feature import Feature
from frametree.features.reading import as_regressor, read
from frametree.model.labelled import labelled_in, open_labelled
from frametree.model.model import Model
from frametree.model.predict import leaf_ids, regressors_of
from frametree.model.walk import ORDERED
from frametree.options import Name
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, unknown
from frametree.runtime.wording import shorten
from frametree.sources.inputs import Data
from frametree.targets.amounts import without_nan

_MOST_POINTS = 3000
_MOST_LEVELS = 30


class _Axis(NamedTuple):
    column: Feature
    grid: pl.Series  # values to predict at
    grid_at: Array  # and where they are drawn
    points_at: Array


def plot_fit(
    model: Model, data: Data, wanted: Name | Sequence[Name] | None, label: object, ax: Any
) -> Any:
    """Draw the prediction as a line along one column, or as a map over two."""
    if data is None:
        raise FrametreeError('plot(kind="fit") draws over rows with a target. Pass data=.')
    columns, target = _chosen(model, wanted), model.header.target
    with open_labelled(model, data, [*model.inputs(), *columns]) as (source, names):
        frame = source.collect(names)
    frame = frame.filter(model.target_type.read(frame).is_not_null())
    if frame.is_empty():
        raise FrametreeError(f"There are no rows with a value for {target.name!r} to draw.")
    frame = frame.sample(min(frame.height, _MOST_POINTS), seed=0)
    truth = labelled_in(model, frame, []).block.target
    steps = 1000 if len(columns) == 1 else 200
    along = [_axis(column, frame.get_column(column.source), steps) for column in columns]
    indices = np.indices([len(axis.grid) for axis in along]).reshape(len(along), -1)
    grid = {axis.column.name: axis.grid.gather(at) for axis, at in zip(along, indices, strict=True)}
    held = any(column.name not in grid for column in model.inputs())
    outputs = _averaged_over_the_rest(model, pl.DataFrame(grid), frame)
    predicted, followed = model.target_type.decide(outputs), model.target_type.shown_output(label)
    rated = model.wording.class_name(label)
    if rated is not None:  # a rare class may be nobody's label
        predicted, truth = outputs[:, followed], truth == followed

    ax, plain = axes(ax), plain_text()
    (_draw_line if len(along) == 1 else _draw_map)(model, ax, along, predicted, truth, label)
    for axis, side in zip(along, (ax.xaxis, ax.yaxis), strict=False):
        seconds = " (seconds)" * (axis.column.is_temporal and axis.column.unit == "s")
        side.set_label_text(shorten(axis.column.name, 35) + seconds, **plain)
        if axis.column.has_levels:
            side.set_ticks(axis.grid_at, [shorten(str(v), 8) for v in axis.grid], **plain)
        elif axis.column.is_temporal and not seconds:
            show_dates(side)
    if held:
        ax.set_title("Other columns are averaged out", size="small")
    return ax


def _chosen(model: Model, names: Name | Sequence[Name] | None) -> list[Feature]:
    """Return the columns that were named, or else the two that gain most."""
    if names is None:
        used = {column.name for column in model.inputs()}
        ranked = by_gain(model)["feature"].to_list()
        names = [name for name in ranked if name in used][:2] or ranked[:1]
    listed = listed_names(names)
    if len(set(listed)) not in (1, 2) or len(set(listed)) < len(listed):
        raise FrametreeError(f'plot(kind="fit") takes one or two columns, not {listed}.')
    sources = dict.fromkeys(column.source for column in model.header.columns)
    for name in set(listed) - sources.keys():
        raise unknown("feature", name, sources)
    return [model.columns[name] for name in listed]


def _axis(column: Feature, values: pl.Series, steps: int) -> _Axis:
    """Return a grid over a column's values, with the positions of the grid and of the rows."""
    values = without_nan(values)
    if column.has_levels:
        counts = values.drop_nulls().alias("level").value_counts()
        grid = counts.top_k(_MOST_LEVELS, by="count")["level"].sort()
        at = values.replace_strict(grid, range(len(grid)), default=None, return_dtype=pl.Float64)
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
        return _Axis(column, grid, np.arange(len(grid)), at.to_numpy() + jitter)
    raw = (values.to_physical() if column.is_temporal else values).cast(pl.Float64).to_numpy()
    if not len(finite := raw[np.isfinite(raw)]):
        raise FrametreeError(f"Column {column.name!r} has no finite values to draw.")
    grid = pl.Series(np.linspace(finite.min(), finite.max(), steps))
    grid = grid.cast(pl.Int64).unique().sort().cast(values.dtype) if column.is_temporal else grid
    grid_at, points_at = (as_regressor(column, read(column, s)).to_numpy() for s in (grid, values))
    return _Axis(column, grid, grid_at, points_at)


def _draw_line(
    model: Model, ax: Any, along: list[_Axis], predicted: Array, truth: Array, label: object
) -> None:
    rated, quantity = (
        model.wording.class_name(label),
        shorten(model.wording.prediction_name(label), 30),
    )
    (axis,), plain = along, plain_text()
    if rated is not None:
        truth = truth + np.random.default_rng(1).uniform(-0.03, 0.03, len(truth))
    elif class_colours(model):
        truth = truth + np.random.default_rng(1).uniform(-0.15, 0.15, len(truth))
        names = [shorten(str(name), 12) for name in model.target_type.labels]
        ax.set_yticks(range(len(names)), names, **plain)
    ax.scatter(axis.points_at, truth, s=9, color=OTHER, alpha=0.55, linewidths=0)
    if axis.column.has_levels:
        ax.hlines(predicted, axis.grid_at - 0.4, axis.grid_at + 0.4, color=PALETTE[1], lw=2)
    else:
        ax.plot(axis.grid_at, predicted, color=PALETTE[1], lw=2)
    ax.set_ylabel(quantity, **plain)


def _draw_map(
    model: Model, ax: Any, along: list[_Axis], predicted: Array, truth: Array, label: object
) -> None:
    rated, quantity = (
        model.wording.class_name(label),
        shorten(model.wording.prediction_name(label), 30),
    )
    x, y = along
    surface, colour_of_class = predicted.reshape(len(x.grid), -1).T, class_colours(model)
    shade = partial(ax.pcolormesh, x.grid_at, y.grid_at, shading="nearest", rasterized=True)
    corner = {"fontsize": "small", "loc": "upper right"}
    if rated is not None:
        mesh = shade(surface, cmap="Oranges", vmin=0, vmax=min(1.4 * surface.max(), 1) or 1)
        ax.figure.colorbar(mesh, ax=ax).set_label(quantity, **plain_text())
        for rows, colour, size in ((~truth, OTHER, 4), (truth, "black", 10)):
            ax.scatter(x.points_at[rows], y.points_at[rows], s=size, color=colour, linewidths=0)
        text_legend(ax, ax.collections[-2:], ["others", shorten(rated, 20)], **corner)
        return
    colours: dict[str, Any] = {"vmin": truth.min(), "vmax": truth.max()}
    if colour_of_class:
        count = len(model.target_type.labels)
        listed = matplotlib("colors").ListedColormap(
            [colour_of_class.get(k, OTHER) for k in range(-1, count)]
        )
        colours = {"cmap": listed, "vmin": -1.5, "vmax": count - 0.5}
        class_legend(model, ax, **corner)
    shade(surface, alpha=0.3 if colour_of_class else None, **colours)
    outlined = {"s": 14, "edgecolors": "white", "linewidths": 0.3}
    points = ax.scatter(x.points_at, y.points_at, c=truth, **outlined, **colours)
    if not colour_of_class:
        ax.figure.colorbar(points, ax=ax).set_label(quantity, **plain_text())


def _averaged_over_the_rest(model: Model, grid: pl.DataFrame, rows: pl.DataFrame) -> Array:
    """The leaves' outputs, a value or the classes' probabilities, at each row of the grid.

    A split on another column sends both ways, by its training weights. In an equation, another
    column takes its mean over those of `rows` that reach the leaf.
    """
    others = [column.name for column in model.inputs() if column.name not in grid.columns]
    frame = grid.with_columns(pl.lit(None).alias(name) for name in others)
    keys, regressors = model.encoder.keys(frame), regressors_of(model, frame)
    unknown = [j for j, column in model.regressors().items() if column.name in others]
    other_values, row_leaf = regressors_of(model, rows)[:, unknown], leaf_ids(model, rows)
    leaves, weight, router = model.leaves, model.array("weight"), model.encoder.router
    total = np.zeros((grid.height, max(len(model.target_type.labels), 1)))
    waiting = [(0, np.arange(grid.height), 1.0)]
    while waiting:
        node, at, share = waiting.pop()
        children = node + 1, int(model.shape.right[node])
        if model.shape.is_leaf[node]:
            means = np.ma.masked_invalid(other_values[row_leaf == node]).mean(axis=0)
            regressors[at[:, None], unknown] = np.ma.filled(means, np.nan)
            total[at] += share * leaves.outputs(np.full(len(at), node), regressors, at)
        elif model.splits[node].tests[0].column.source in others:
            for child in children:
                waiting.append((child, at, share * weight[child] / (weight[node] or 1)))
        else:
            test = router.tests[router.steps["first_test"][node]]
            left = _goes_left(test, router.levels, keys, at)
            sides = zip(children, (at[left], at[~left]), strict=True)
            waiting += [(child, side, share) for child, side in sides if len(side)]
    return total


def _goes_left(test: np.void, levels: Array, keys: Array, at: Array) -> Array:
    """Return whether a test sends each of the rows `at` to the left."""
    column_keys, first, count = keys[test["column"], at], test["first_level"], test["n_levels"]
    passes = (
        column_keys <= test["cut"]
        if count == ORDERED
        else np.isin(column_keys, levels[first : first + count])
    )
    return np.asarray(passes == test["passes_left"])
