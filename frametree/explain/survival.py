"""Draw a survival tree's curves."""

from typing import Any

import numpy as np
import polars as pl

from frametree.explain.drawing import OTHER, PALETTE
from frametree.explain.observing import in_training, observed_in
from frametree.explain.plot import axes, plain_text, rule_labels, text_legend
from frametree.explain.segments import ranked_leaves
from frametree.model.model import Model
from frametree.runtime.wording import shorten
from frametree.sources.inputs import Data
from frametree.targets.figures import require_survival


def plot_survival(model: Model, data: Data, ax: Any) -> Any:
    """Draw the curves of the largest segments, from the highest hazard down."""
    figures, leaves = (
        require_survival(model.figures, 'plot("survival")'),
        ranked_leaves(model, None),
    )
    observed = in_training(model) if data is None else observed_in(model, data)
    by_size = np.argsort(-observed.rows[leaves], kind="stable")
    largest = leaves[np.sort(by_size[: len(PALETTE)])].tolist()
    nodes, curves = list(dict.fromkeys([0, *largest])), pl.DataFrame(dict(observed.extra))
    ax, plain = axes(ax, (7, 4 + 0.22 * len(nodes))), plain_text()
    for node, colour in zip(nodes, (OTHER, *PALETTE), strict=False):
        times, left = np.array(figures.survival_steps(curves, node)).T
        ax.step(times, left, where="post", color=colour, ls="-" if node else "--")
    where = {"loc": "upper left", "bbox_to_anchor": (0, -0.16), "fontsize": "small"}
    text_legend(ax, ax.lines[-len(nodes) :], rule_labels(model, nodes), frameon=False, **where)
    unit = f" ({figures.target_type.unit})" if figures.target_type.unit else ""
    ax.set_xlabel(shorten(model.header.target.name, 30) + unit, **plain)
    ax.set(ylabel="surviving", ylim=(0, 1.02), xlim=(0, None))
    ax.yaxis.set_major_formatter("{x:.0%}")
    return ax
