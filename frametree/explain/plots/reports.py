"""Draw the reports: gains, calibration, and the waterfall of a change."""

import textwrap
from typing import Any

import numpy as np
import polars as pl

from frametree.explain.drawing import OTHER, PALETTE
from frametree.explain.observing import in_training
from frametree.explain.plots.layout import (
    PLAIN,
    axes,
    finish,
    ink,
    legend_of,
    matplotlib,
    name_axis,
    rule_labels,
)
from frametree.explain.ranked_rows import RankedRows
from frametree.explain.segments import ranked_leaves
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.wording import amount_text
from frametree.sources.inputs import Data

_GAINS_STEPS = 1000
_MOST_MARKERS = 50
_MOST_SEGMENTS = 6  # of a waterfall, which pools the rest


def plot_gains(model: Model, data: Data, label: object, ax: Any) -> Any:
    """Draw the cumulative gains of any held-out rows, and for constant leaves those of training."""
    curves = {}
    if not model.regressors():
        leaves = ranked_leaves(model, label)
        curves["training"] = model.figures.gains_curve(in_training(model, label), leaves, label)
    elif data is None:
        raise FrametreeError(
            'plot("gains") ranks rows by their equations, and a tree keeps no rows. Pass data=.'
        )
    if data is not None:
        curves["held out"] = _gains_of_rows(model, data, label)
    ax = axes(ax, (5.8, 4.4))
    # Qini's curves end apart, and it is the held-out one that must beat chance.
    _, last_gains = list(curves.values())[-1]
    ax.plot([0, 1], [0, last_gains[-1]], color=OTHER, ls=":", label="at random")
    for (name, curve), colour in zip(curves.items(), PALETTE, strict=False):
        x, y = (np.append(0, sums) for sums in curve)
        ax.plot(x, y, color=colour, marker="o" * (len(x) <= _MOST_MARKERS), ms=4, label=name)
    amount, gained = model.wording.gains_axes(label)
    ax.set_xlabel(f"share of {amount}, from the highest prediction down")
    name_axis(ax.yaxis, gained)
    ax.xaxis.set_major_formatter("{x:.0%}")
    if gained.startswith("share"):
        ax.yaxis.set_major_formatter("{x:.0%}")
    return finish(ax, legend_of(ax))


def _gains_of_rows(model: Model, data: Data, label: object) -> tuple[Array, Array]:
    ranked = RankedRows(model, data, label)
    band, least = ranked.cut(_GAINS_STEPS)
    observed = ranked.observed(band, len(least))
    return model.figures.gains_curve(observed, np.arange(1, len(least) + 1), label)


def plot_calibration(model: Model, bands: pl.DataFrame, label: object, ax: Any) -> Any:
    """Draw what each band of rows showed, with its interval, against what was predicted."""
    predicted, observed, low, high = (
        bands.select("prediction", "observed", "low", "high").to_numpy().T
    )
    ax = axes(ax, (5.8, 4.4))
    ends = [np.nanmin([predicted, observed, low]), np.nanmax([predicted, observed, high])]
    ax.plot(ends, ends, color=OTHER, ls=":", label="as predicted")
    reach = np.nan_to_num([observed - low, high - observed]).clip(0)
    style = {"color": PALETTE[0], "marker": "o", "ms": 4, "ls": "", "elinewidth": 0.8}
    ax.errorbar(predicted, observed, reach, label="a band, with its 95% interval", **style)
    name_axis(ax.xaxis, f"predicted {model.wording.prediction_name(label)}")
    ax.set_ylabel("observed")
    return finish(ax, legend_of(ax))


def plot_changes(model: Model, changes: pl.DataFrame, label: object, ax: Any) -> Any:
    """Draw a waterfall from the mean before to the mean after, with a step for each segment."""
    start = float((changes["share_before"] * changes["before"]).sum())
    rules = rule_labels(model, changes["node"].to_list())
    names = [textwrap.fill(rule, 52, max_lines=3, placeholder=" …") for rule in rules]
    parts = changes.select("mix", "rate").to_numpy()
    if len(names) > _MOST_SEGMENTS + 1:
        names = [*names[:_MOST_SEGMENTS], f"the other {len(names) - _MOST_SEGMENTS:,} segments"]
        parts = np.vstack([parts[:_MOST_SEGMENTS], parts[_MOST_SEGMENTS:].sum(axis=0)])
    ends = start + np.append(0, parts.cumsum())
    ax = axes(ax, (10, 2 + 0.45 * len(names)))

    rows = np.arange(1, len(names) + 1)
    kinds = "mix: its share of the rows moved", "rate: its own mean moved"
    for index, (kind, colour) in enumerate(zip(kinds, PALETTE, strict=False)):
        heights = rows - 0.18 + 0.36 * index
        ax.barh(heights, parts[:, index], 0.36, left=ends[index:-1:2], color=colour, label=kind)
    ax.vlines(ends[::2], np.arange(len(names) + 1), np.arange(1, len(names) + 2), OTHER, lw=0.6)
    ax.plot([start, ends[-1]], [0, len(names) + 1], "o", color=ink())

    text = amount_text if model.wording.class_name(label) is None else "{:.2%}".format
    totals = [text(start), *("+" * (part > 0) + text(part) for part in parts.sum(axis=1).tolist())]
    ax.set_yticks(range(len(names) + 2), ["before", *names, "after"], **PLAIN)
    figures = ax.secondary_yaxis("right")
    figures.set_yticks(range(len(names) + 2), [*totals, text(ends[-1])])
    figures.tick_params(length=0)
    figures.spines["right"].set_visible(False)
    ax.set_ylim(len(names) + 1.5, -0.5)
    ax.use_sticky_edges = False
    ax.margins(x=0.05)
    ax.locator_params(axis="x", nbins=5)
    class_name = model.wording.class_name(label)
    if class_name is not None:
        ax.xaxis.set_major_formatter(matplotlib("ticker").PercentFormatter(1))
    name = model.header.target.name if class_name is None else f"rate of {class_name}"
    name_axis(ax.xaxis, name)
    return finish(ax, legend_of(ax))
