"""Draw the picture of the tree."""

import math
import textwrap
from typing import Any

from frametree.explain.drawing import FONT, Drawing, Ribbon, draw, legend
from frametree.explain.findings import of_the_fit
from frametree.explain.left_out import left_out_text
from frametree.explain.outline import has_tree_to_show, prediction_note, summary, title
from frametree.explain.plots.layout import PLAIN, add_legend, class_legend, matplotlib, use_fonts
from frametree.model.model import Model
from frametree.runtime.wording import printable, shorten, width_of
from frametree.sources.inputs import Data

# A tree's picture is measured in pixels.
_PIXELS_PER_INCH = 96
_LEAST_WIDTH = 640
_MARGIN = 10
_LINE_HEIGHT = 16
_LEGEND_ROW = 19
_KEY_EMS = 5  # of a legend's patch, with the space around it


def plot_tree(model: Model, max_leaves: int, data: Data, label: object, node: int, ax: Any) -> Any:
    """Draw the picture that `to_html` gives, with its notes above and its findings below."""
    drawing = draw(model, max_leaves, data, label, node)
    has_tree = has_tree_to_show(model)
    if not has_tree:
        drawing = Drawing(drawing.width)
    width = max(drawing.width, _LEAST_WIDTH)
    full_width = width + 2 * _MARGIN
    classes = [name for name, _ in legend(model)] if has_tree else []
    entry_width = FONT * (max(map(width_of, classes), default=0) + _KEY_EMS)
    legend_columns = max(int(width // entry_width), 1)
    legend_height = _LEGEND_ROW * math.ceil(len(classes) / legend_columns) + 8 * bool(classes)

    def wrapped(texts: list[str]) -> list[str]:
        return [line for text in texts for line in _lines_of(text, width / FONT)]

    notes = wrapped([summary(model), *prediction_note(model), *drawing.notes, drawing.rule])
    notes += wrapped([*map(printable, model.leaves.shared_lines(0))])
    findings = [f"Check: {finding.message}" for finding in of_the_fit(model)]
    checks = wrapped([*map(printable, left_out_text(model.header) + findings)])
    bottom = drawing.height + _LINE_HEIGHT * len(checks) + legend_height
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
        ax.text(label.x, label.y, label.text, size=size, **style, **PLAIN)
    heading = f"{title(model)} for {shorten(model.header.target.name, 24)}"
    ax.text(0, top + 22, heading, size=1.3 * size, **PLAIN)
    for index, line in enumerate(notes):
        ax.text(0, top + 40 + _LINE_HEIGHT * index, line, size=size, alpha=0.7, **PLAIN)
    for index, line in enumerate(checks):
        ax.text(0, drawing.height + 12 + _LINE_HEIGHT * index, line, size=size, **PLAIN)
    use_fonts(ax)
    if classes:
        add_legend(ax, class_legend(model), loc="lower left", ncols=legend_columns, fontsize=size)
    return ax


def _lines_of(text: str, ems: float) -> list[str]:
    """Wrap a text, into shorter lines if its letters are wide."""
    return textwrap.wrap(text, int(0.98 * ems * len(text) / width_of(text))) if text else []


def _patch(ribbon: Ribbon) -> Any:
    path, patches = matplotlib("path").Path, matplotlib("patches")
    x, y, bend, end, end_y, thickness, colour, opacity = ribbon
    middle = (x + bend) / 2
    upper = [(x, y), (middle, y), (middle, end_y), (bend, end_y), (end, end_y)]
    lower = [(px, py + thickness) for px, py in reversed(upper)]
    codes = [path.MOVETO, *[path.CURVE4] * 3, *[path.LINETO] * 3, *[path.CURVE4] * 3]
    outline = path(upper + lower, codes)
    return patches.PathPatch(outline, color=colour, alpha=opacity, lw=0.7 * ribbon.stroke)
