"""matplotlib pictures of the tree, its pruning curve and its importances."""

import textwrap
from collections.abc import Sequence
from typing import Any

import polars as pl

from frametree.explain.drawing import FONT, OTHER, PALETTE, Drawing, Ribbon, draw, legend
from frametree.explain.findings import of_the_fit
from frametree.explain.left_out import left_out_text
from frametree.explain.outline import has_tree_to_show, prediction_note, summary, title
from frametree.explain.plain import plain_rules
from frametree.model.model import Model
from frametree.options import Name
from frametree.runtime.errors import require
from frametree.runtime.wording import printable, shorten
from frametree.sources.inputs import Data

_CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "SimHei")
_MOST_BARS = 20
_MOST_ERROR_BARS = 60
# A tree's picture is measured in pixels.
_PIXELS_PER_INCH = 96
_LEAST_WIDTH = 640
_MARGIN = 10
_LINE_HEIGHT = 16
_LEGEND_HEIGHT = 26
_LETTER_WIDTH = 0.55 * FONT


def matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", "plot")


def plain_text() -> dict[str, Any]:
    """Return the style of text from the data: no TeX, and any font with Chinese and Japanese."""
    installed = {font.name for font in matplotlib("font_manager").fontManager.ttflist}
    usual = require("matplotlib", "plot").rcParams["font.family"]
    family = [*usual, *(name for name in _CJK_FONTS if name in installed)]
    return {"parse_math": False, "usetex": False, "fontfamily": family}


def listed_names(names: Name | Sequence[Name]) -> list[str]:
    return [str(name) for name in ([names] if isinstance(names, str | int) else names)]


def axes(ax: Any, size: tuple[float, float] = (6.4, 4)) -> Any:
    """Return the axes that were given, or those of a new figure of this size in inches."""
    if ax is None:
        ax = matplotlib("pyplot").subplots(figsize=size, layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def show_dates(axis: Any) -> None:
    dates = matplotlib("dates")
    locator = dates.AutoDateLocator()
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def text_legend(on: Any, handles: list[Any], labels: list[str], **placement: Any) -> None:
    """Add a legend whose labels show as typed.

    matplotlib would drop one that starts with an underscore, and read one with $ as TeX.
    """
    drawn = on.legend(handles, ["-"] * len(handles), **placement)
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set(text=label, **plain_text())


def rule_labels(model: Model, nodes: list[int]) -> list[str]:
    rules = zip(nodes, plain_rules(model, nodes), strict=True)
    return [shorten(f"[{node}] {rule}", 50) for node, rule in rules]


def class_legend(model: Model, ax: Any, **placement: Any) -> None:
    if entries := legend(model):
        patches = [matplotlib("patches").Patch(color=colour) for _, colour in entries]
        text_legend(ax, patches, [name for name, _ in entries], **placement)


def plot_tree(model: Model, max_leaves: int, data: Data, label: object, node: int, ax: Any) -> Any:
    """Draw the picture that `to_html` gives, with its notes above and its findings below."""
    drawing = draw(model, max_leaves, data, label, node)
    has_tree = has_tree_to_show(model)
    if not has_tree:
        drawing = Drawing(drawing.width)
    has_legend = has_tree and bool(legend(model))
    plain = plain_text()
    width = max(drawing.width, _LEAST_WIDTH)
    full_width = width + 2 * _MARGIN

    def wrapped(texts: list[str]) -> list[str]:
        return [line for text in texts for line in textwrap.wrap(text, int(width / _LETTER_WIDTH))]

    notes = wrapped([summary(model), *prediction_note(model), *drawing.notes, drawing.rule])
    notes += wrapped([*map(printable, model.leaves.shared_lines(0))])
    findings = [f"Check: {finding.message}" for finding in of_the_fit(model)]
    checks = wrapped([*map(printable, left_out_text(model.header) + findings)])
    bottom = drawing.height + _LINE_HEIGHT * len(checks) + _LEGEND_HEIGHT * has_legend
    top = -36 - _LINE_HEIGHT * len(notes)
    if ax is None:
        inches = full_width / _PIXELS_PER_INCH, (bottom - top) / _PIXELS_PER_INCH
        figure = matplotlib("pyplot").figure(figsize=inches)
        ax = figure.add_axes((0, 0, 1, 1))
    ax.set(xlim=(-_MARGIN, width + _MARGIN), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    ax.apply_aspect()
    # Points for each unit of the drawing, and a little less for matplotlib's wide default font.
    size = 0.92 * FONT * 72 * ax.get_position().width * ax.figure.get_figwidth() / full_width
    for ribbon in drawing.ribbons:
        ax.add_patch(_patch(ribbon))
    for label in drawing.labels:
        style = {"ha": "right" if label.ends_at_x else "left", "alpha": 0.7 if label.muted else 1}
        ax.text(label.x, label.y, label.text, size=size, **style, **plain)
    heading = f"{title(model)} for {shorten(model.header.target.name, 30)}"
    ax.text(0, top + 22, heading, size=1.3 * size, **plain)
    for index, line in enumerate(notes):
        ax.text(0, top + 40 + _LINE_HEIGHT * index, line, size=size, alpha=0.7, **plain)
    for index, line in enumerate(checks):
        ax.text(0, drawing.height + 12 + _LINE_HEIGHT * index, line, size=size, **plain)
    if has_legend:
        class_legend(model, ax, loc="lower left", ncols=9, frameon=False, fontsize=size)
    return ax


def _patch(ribbon: Ribbon) -> Any:
    path, patches = matplotlib("path").Path, matplotlib("patches")
    x, y, bend, end, end_y, thickness, colour, opacity = ribbon
    middle = (x + bend) / 2
    upper = [(x, y), (middle, y), (middle, end_y), (bend, end_y), (end, end_y)]
    lower = [(px, py + thickness) for px, py in reversed(upper)]
    codes = [path.MOVETO, *[path.CURVE4] * 3, *[path.LINETO] * 3, *[path.CURVE4] * 3]
    outline = path(upper + lower, codes)
    return patches.PathPatch(outline, color=colour, alpha=opacity, lw=0.7 * ribbon.stroke)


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
    ax.set(xscale="log", xlabel="leaves", ylabel="total loss", ylim=(0, None))
    ticker = matplotlib("ticker")
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if leaves[0] < 2000 else (1,)))
    ax.xaxis.set(major_formatter="{x:,.0f}", minor_formatter=ticker.NullFormatter())
    ax.legend(framealpha=1, edgecolor="none")
    return ax


def plot_importance(importance: pl.DataFrame, measure: str, ax: Any) -> Any:
    top = importance.head(_MOST_BARS).reverse()
    ax = axes(ax, (6.4, 1 + 0.28 * top.height))
    ax.barh(range(top.height), top["importance"], color=PALETTE[0])
    ax.set_yticks(range(top.height), [shorten(name, 20) for name in top["feature"]], **plain_text())
    ax.set_xlabel(measure)
    return ax
