"""Draw a survival tree's curves."""

from typing import Any

import numpy as np
import polars as pl

from frametree.explain.drawing import OTHER, PALETTE
from frametree.explain.observing import in_training, observed_in
from frametree.explain.plots.layout import Legend, axes, finish, name_axis, rule_labels
from frametree.explain.segments import ranked_leaves
from frametree.model.model import Model
from frametree.sources.inputs import Data
from frametree.targets.figures import require_survival
from frametree.targets.figures.intervals import for_survival

_LINE_POINTS = 13  # from one line of the numbers at risk to the next


def plot_survival(model: Model, data: Data, ax: Any) -> Any:
    """Draw the largest segments' curves with their 95% bands, and under them the rows at risk."""
    figures = require_survival(model.figures, 'plot("survival")')
    observed = in_training(model) if data is None else observed_in(model, data)
    leaves = ranked_leaves(model, None)
    by_size = np.argsort(-observed.rows[leaves], kind="stable")
    largest = leaves[np.sort(by_size[: len(PALETTE)])].tolist()
    colours = {0: OTHER} | dict(zip(largest, PALETTE, strict=False))
    table = pl.DataFrame(dict(observed.extra))
    ax = axes(ax, (8.5, 4.4 + 0.18 * len(colours)))
    lines = []
    for node, colour in colours.items():
        times, surviving = np.array(figures.survival_steps(table, node)).T
        is_segment = node in largest
        lines += ax.step(
            times, surviving, where="post", color=colour, ls="-" if is_segment else "--"
        )
        errors = table["curve_errors"][node]  # which a model from 0.3.0 lacks
        if is_segment and errors is not None:
            band = for_survival(surviving, np.append(0, errors.to_numpy()))
            ax.fill_between(times, *band, step="post", color=colour, alpha=0.15, lw=0)
    unit = f" ({figures.target_type.unit})" if figures.target_type.unit else ""
    name_axis(ax.xaxis, model.header.target.name + unit)
    ax.set(ylabel="surviving", ylim=(0, 1.02), xlim=(0, None))
    ax.yaxis.set_major_formatter("{x:.0%}")
    if table["at_risk"].count():
        _write_rows_at_risk(ax, table["at_risk"], colours)
    return finish(ax, Legend(lines, rule_labels(model, list(colours))))


def _write_rows_at_risk(ax: Any, at_risk: pl.Series, colours: dict[int, str]) -> None:
    """Write a line for each curve under the axis, with a number below each tick."""
    ax.set_xticks(at_risk[0].struct.field("time"))
    style = {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points", "size": "small"}
    style |= {"va": "top", "annotation_clip": False}
    top = -48
    ax.annotate("at risk", (0, 0), (-28, top + _LINE_POINTS), ha="right", **style)
    for line, (node, colour) in enumerate(colours.items()):
        height = top - _LINE_POINTS * line
        ax.annotate(f"[{node}]", (0, 0), (-28, height), ha="right", color=colour, **style)
        for time, rows in at_risk[node].struct.unnest().iter_rows():
            ax.annotate(f"{rows:,.0f}", (time, 0), (0, height), ha="center", color=colour, **style)
