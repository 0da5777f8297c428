"""Draw the pruning path and the importances."""

from typing import Any

import polars as pl

from frametree.explain.drawing import OTHER, PALETTE
from frametree.explain.plots.layout import axes, finish, legend_of, matplotlib, show_levels
from frametree.model.model import Model

_MOST_BARS = 20
_MOST_ERROR_BARS = 60


def plot_pruning(model: Model, frame: pl.DataFrame, ax: Any) -> Any:
    """Draw the loss of each subtree on the pruning path, against its leaves."""
    ax = axes(ax)
    path = {column.name: column.to_numpy() for column in frame}
    leaves = path["leaves"]
    if "cv_error" in path:
        every = max(len(leaves) // _MOST_ERROR_BARS, 1)
        bars = {"yerr": path["cv_se"], "errorevery": every, "elinewidth": 0.6}
        name = "cross-validated, ± 1 s.e."
        ax.errorbar(leaves, path["cv_error"], **bars, color=PALETTE[0], label=name)
    if model.target_type.validates_by_criterion or "cv_error" not in path:
        ax.plot(leaves, path["error"], color=OTHER, label="training")
    ax.axvline(model.n_leaves, color=PALETTE[1], ls="--", label=f"this tree: {model.n_leaves:,}")
    ax.set(xscale="log", xlabel="leaves", ylabel="total loss")
    ticker = matplotlib("ticker")
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if leaves[0] < 1000 else (1,)))
    ax.xaxis.set(major_formatter="{x:,.0f}", minor_formatter=ticker.NullFormatter())
    return finish(ax, legend_of(ax))


def plot_importance(importance: pl.DataFrame, measure: str, ax: Any) -> Any:
    used = importance.filter(pl.col("importance") != 0)
    top = (importance if used.is_empty() else used).head(_MOST_BARS).reverse()
    ax = axes(ax, (8, 1 + 0.28 * top.height))
    ax.barh(range(top.height), top["importance"], color=PALETTE[0])
    show_levels(ax.yaxis, top["feature"], ems=24)
    ax.set_xlabel(measure)
    return finish(ax)
