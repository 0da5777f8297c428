"""Draw the tree's prediction over the data, along one or two columns."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.explain.drawing import OTHER, PALETTE, class_colours
from frametree.explain.importance import by_gain
from frametree.explain.plots.layout import (
    NAME_EMS,
    Legend,
    axes,
    class_legend,
    finish,
    listed_names,
    matplotlib,
    name_axis,
    name_column,
    show_levels,
    show_values,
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
_TYPICAL_ROWS = 12
_MEMBER = "#1f5fa8"  # a row of the class whose probability is drawn
_OUTLINED = {"s": 14, "edgecolors": "white", "linewidths": 0.3}


class _Axis(NamedTuple):
    column: Feature
    grid: pl.Series  # values to predict at
    grid_at: Array  # and where they are drawn
    points_at: Array
    n_values: int  # of which the grid may leave out rare levels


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
    all_rows = frame
    frame = frame.sample(min(frame.height, _MOST_POINTS), seed=0)
    truth: Any = labelled_in(model, frame, []).block.target
    steps = 1000 if len(columns) == 1 else 200
    along = [
        _axis(column, all_rows[column.source], frame[column.source], steps) for column in columns
    ]
    indices = np.indices([len(axis.grid) for axis in along]).reshape(len(along), -1)
    grid = {axis.column.name: axis.grid.gather(at) for axis, at in zip(along, indices, strict=True)}
    held = any(column.name not in grid for column in model.inputs())
    outputs = _averaged_over_the_rest(model, pl.DataFrame(grid), frame)
    predicted, followed = model.target_type.decide(outputs), model.target_type.shown_output(label)
    rated = model.wording.class_name(label)
    if rated is not None:  # a rare class may be nobody's label
        predicted, truth = outputs[:, followed], truth == followed

    if not model.figures.is_a_mean:  # a hazard or an effect, which no one row has
        truth = None

    ax = axes(ax)
    entries = None
    if len(along) == 1:
        _draw_line(model, ax, along[0], predicted, truth, label)
    else:
        entries = _draw_map(model, ax, along, predicted, truth, label)
    for axis, side in zip(along, (ax.xaxis, ax.yaxis), strict=False):
        if axis.column.has_levels:
            show_levels(side, axis.grid)
        else:
            show_values(side, axis.column)
        name_column(side, axis.column, len(axis.grid), axis.n_values)
    if held:
        ax.set_title("Other columns are averaged out", size="small")
    return finish(ax, entries)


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


def _axis(column: Feature, all_values: pl.Series, values: pl.Series, steps: int) -> _Axis:
    """Return a grid over a column's values, with the positions of the grid and of a sample."""
    values = without_nan(values)
    if column.has_levels:
        counts = without_nan(all_values).drop_nulls().alias("level").value_counts()
        grid = counts.top_k(_MOST_LEVELS, by="count")["level"].sort()
        at = values.replace_strict(grid, range(len(grid)), default=None, return_dtype=pl.Float64)
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(values))
        return _Axis(column, grid, np.arange(len(grid)), at.to_numpy() + jitter, counts.height)
    raw = (values.to_physical() if column.is_temporal else values).cast(pl.Float64).to_numpy()
    if not len(finite := raw[np.isfinite(raw)]):
        raise FrametreeError(f"Column {column.name!r} has no finite values to draw.")
    grid = pl.Series(np.linspace(finite.min(), finite.max(), steps))
    grid = grid.cast(pl.Int64).unique().sort().cast(values.dtype) if column.is_temporal else grid
    grid_at, points_at = (as_regressor(column, read(column, s)).to_numpy() for s in (grid, values))
    return _Axis(column, grid, grid_at, points_at, len(grid))


def _draw_line(
    model: Model, ax: Any, axis: _Axis, predicted: Array, truth: Array | None, label: object
) -> None:
    if truth is None:
        rug = {"color": OTHER, "alpha": 0.3, "transform": ax.get_xaxis_transform()}
        ax.plot(axis.points_at, np.full(len(axis.points_at), 0.015), "|", **rug)
    else:
        jitter = 0.03 if model.wording.class_name(label) else 0.15 * bool(class_colours(model))
        heights = truth + np.random.default_rng(1).uniform(-jitter, jitter, len(truth))
        ax.scatter(axis.points_at, heights, s=9, color=OTHER, alpha=0.55, linewidths=0)
    if class_colours(model) and model.wording.class_name(label) is None:
        show_levels(ax.yaxis, model.target_type.labels)
    if (neutral := model.figures.neutral_value) is not None:
        ax.axhline(neutral, color=OTHER, ls=":")
    if axis.column.has_levels:
        ax.hlines(predicted, axis.grid_at - 0.4, axis.grid_at + 0.4, color=PALETTE[1], lw=2)
    else:
        ax.plot(axis.grid_at, predicted, color=PALETTE[1], lw=2)
    name_axis(ax.yaxis, model.wording.prediction_name(label))


def _draw_map(
    model: Model, ax: Any, along: list[_Axis], predicted: Array, truth: Array | None, label: object
) -> Legend | None:
    x, y = along
    surface = predicted.reshape(len(x.grid), -1).T
    rated = model.wording.class_name(label)
    is_of_classes = bool(class_colours(model)) and rated is None
    scale = _class_scale(model) if is_of_classes else _number_scale(model, surface, truth, rated)
    alpha = 0.3 if is_of_classes else None
    mesh = ax.pcolormesh(
        x.grid_at, y.grid_at, surface, shading="nearest", rasterized=True, alpha=alpha, **scale
    )
    if not is_of_classes:
        name_axis(ax.figure.colorbar(mesh, ax=ax).ax.yaxis, model.wording.prediction_name(label))
    if truth is None:
        ax.scatter(x.points_at, y.points_at, s=4, color="black", alpha=0.25, linewidths=0)
        return None
    if rated is None:
        ax.scatter(x.points_at, y.points_at, c=truth, **_OUTLINED, **scale)
        return class_legend(model)
    others = ax.scatter(x.points_at[~truth], y.points_at[~truth], s=4, color=OTHER, linewidths=0)
    members = ax.scatter(x.points_at[truth], y.points_at[truth], color=_MEMBER, **_OUTLINED)
    return Legend([others, members], ["others", shorten(rated, NAME_EMS)])


def _class_scale(model: Model) -> dict[str, Any]:
    colours = class_colours(model)
    count = len(model.target_type.labels)
    listed = matplotlib("colors").ListedColormap([colours.get(k, OTHER) for k in range(-1, count)])
    return {"cmap": listed, "vmin": -1.5, "vmax": count - 0.5}


def _number_scale(
    model: Model, surface: Array, truth: Array | None, rated: str | None
) -> dict[str, Any]:
    """Return colours that span the predictions, and the middle of the rows' own values."""
    if rated is not None:
        return {"cmap": "Oranges", "vmin": 0, "vmax": min(1.4 * surface.max(), 1) or 1}
    if (neutral := model.figures.neutral_value) is not None:
        reach = np.abs(surface - neutral).max() or 1
        return {"cmap": "RdBu_r", "vmin": neutral - reach, "vmax": neutral + reach}
    spanned = surface if truth is None else np.append(surface, np.quantile(truth, [0.1, 0.9]))
    return {
        "cmap": "Oranges" if truth is None else None,
        "vmin": spanned.min(),
        "vmax": spanned.max(),
    }


def _averaged_over_the_rest(model: Model, grid: pl.DataFrame, rows: pl.DataFrame) -> Array:
    """The leaves' outputs, a value or the classes' probabilities, at each row of the grid.

    A split on another column sends both ways, by its training weights. An equation is averaged
    over those of `rows` that reach its leaf.
    """
    others = [column.name for column in model.inputs() if column.name not in grid.columns]
    frame = grid.with_columns(pl.lit(None).alias(name) for name in others)
    keys, regressors = model.encoder.keys(frame), regressors_of(model, frame)
    unknown = [j for j, column in model.regressors().items() if column.name in others]
    row_leaf = leaf_ids(model, rows)
    held = regressors_of(model, rows)  # in which the grid's own columns are at one point
    known = np.setdiff1d(np.arange(held.shape[1]), unknown)
    held[:, known] = regressors[0, known]
    leaves, weight, router = model.leaves, model.array("weight"), model.encoder.router
    total = np.zeros((grid.height, max(len(model.target_type.labels), 1)))
    waiting = [(0, np.arange(grid.height), 1.0)]
    while waiting:
        node, at, share = waiting.pop()
        children = node + 1, int(model.shape.right[node])
        if model.shape.is_leaf[node]:
            count = math.ceil(share * _TYPICAL_ROWS)
            is_here = row_leaf == node
            typical = _typical_rows(model, node, held[is_here] if is_here.any() else held, count)
            for row in typical:
                regressors[at[:, None], unknown] = row[unknown]
                outputs = leaves.outputs(np.full(len(at), node), regressors, at)
                total[at] += share / len(typical) * outputs
        elif model.splits[node].tests[0].column.source in others:
            for child in children:
                waiting.append((child, at, share * weight[child] / (weight[node] or 1)))
        else:
            test = router.tests[router.steps["first_test"][node]]
            left = _goes_left(test, router.levels, keys, at)
            sides = zip(children, (at[left], at[~left]), strict=True)
            waiting += [(child, side, share) for child, side in sides if len(side)]
    return total


def _typical_rows(model: Model, node: int, regressors: Array, count: int) -> Array:
    """Return rows whose outputs average as those of all these do.

    For a plane that is their mean. For a scorecard, it is one from each band of the outputs.
    """
    if not model.leaves.has_shared_equation:
        return np.ma.filled(np.ma.masked_invalid(regressors).mean(axis=0, keepdims=True), np.nan)
    every = np.arange(len(regressors))
    output = model.leaves.outputs(np.full(len(every), node), regressors, every)[:, -1]
    bands = np.array_split(np.argsort(output), min(count, len(every)))
    nearest = [band[np.abs(output[band] - output[band].mean()).argmin()] for band in bands]
    return regressors[nearest]


def _goes_left(test: np.void, levels: Array, keys: Array, at: Array) -> Array:
    """Return whether a test sends each of the rows `at` to the left."""
    column_keys, first, count = keys[test["column"], at], test["first_level"], test["n_levels"]
    passes = (
        column_keys <= test["cut"]
        if count == ORDERED
        else np.isin(column_keys, levels[first : first + count])
    )
    return np.asarray(passes == test["passes_left"])
