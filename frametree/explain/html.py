"""A tree as HTML and SVG that needs no script, style sheet or network.

Text takes the colour of the page around it, so one picture serves light and dark themes.
"""

import math
from html import escape

from frametree.explain.drawing import FONT, OTHER, Drawing, Label, OutlineLine, Ribbon, draw, legend
from frametree.explain.findings import of_the_fit
from frametree.explain.left_out import left_out_text
from frametree.explain.outline import has_tree_to_show, headline, prediction_note, summary, title
from frametree.explain.report import NOT_MATHS
from frametree.explain.validation import cost_of_fewer_leaves
from frametree.model.model import Model
from frametree.runtime.wording import printable, shorten
from frametree.sources.inputs import Data

_FAMILY = "system-ui, -apple-system, Segoe UI, Roboto, Helvetica Neue, Arial, sans-serif"
_LEAST_SCALE = 0.75  # to which a picture shrinks to fit the page
_INDENT = 14  # pixels
_MOST_INDENTS = 10
_LONGEST_TIP = 400  # characters


class Html(str):
    """A string that a notebook shows as a page."""

    def _repr_html_(self) -> str:
        return str(self)


def to_html(model: Model, max_leaves: int, data: Data, label: object, node: int) -> str:
    """Return the picture, between its title and summary and its notes and findings."""
    drawing = draw(model, max_leaves, data, label, node)
    picture = ""
    if has_tree_to_show(model):
        picture = _legend(model) + _picture(drawing, printable(headline(model)))
    rule = f"<div><b>{escape(drawing.rule)}</b></div>" if drawing.rule else ""
    left_out = "".join(
        f"<div>{escape(printable(text))}</div>" for text in left_out_text(model.header)
    )
    messages = (escape(printable(finding.message)) for finding in of_the_fit(model))
    checks = "".join(f"<div><b>Check:</b> {message}</div>" for message in messages)
    notes = _notes(model, drawing)
    return Html(
        f'<meta charset="utf-8"><div class="{NOT_MATHS}" '
        f'style="font:{FONT}px/1.5 {_FAMILY};margin:8px 0;overflow-wrap:anywhere">'
        f'<div style="font-size:15px">{title(model)} for '
        f"<b>{escape(shorten(model.header.target.name, 50))}</b></div>"
        f'<div style="opacity:.75">{escape(summary(model))}</div>{rule}'
        f"{_shared_equation(model)}{picture}"
        f'<div style="opacity:.65;font-size:11px">{" ".join(notes)}</div>{left_out}{checks}</div>'
    )


def _notes(model: Model, drawing: Drawing) -> list[str]:
    """Return the small print under the picture."""
    notes = list(drawing.notes)
    if drawing.notes:  # which say that some branches are folded
        notes.append("to_html(node=) opens a branch marked +.")
    notes += cost_of_fewer_leaves(model) + prediction_note(model)
    if has_tree_to_show(model):
        notes.append("Cuts are rounded; rules() has them in full.")
    if model.n_leaves > 1:
        has_surrogates = model.header.options["missing"] == "surrogate"
        followed = "surrogate splits" if has_surrogates else "the heavier branch"
        notes.append(f"Unless marked, missing values follow {followed}.")
    return notes


def _shared_equation(model: Model) -> str:
    text = "\n".join(escape(printable(line)) for line in model.leaves.shared_lines(0))
    return f'<div style="white-space:pre-wrap;margin:6px 0">{text}</div>' if text else ""


def _legend(model: Model) -> str:
    keys = (
        f'<span style="white-space:nowrap;margin-right:12px"><span style="color:{colour}">■</span> '
        f"{escape(label)}</span> "
        for label, colour in legend(model)
    )
    return f"<div>{text}</div>" if (text := "".join(keys)) else ""


def _picture(drawing: Drawing, description: str) -> str:
    """Return a picture that shrinks to fit the page, and then gives way to an outline.

    The outline is also what remains in a notebook that is not trusted. That loses its SVG tags and
    every style with a function in it, and so the picture stays hidden and the outline is not.
    """
    least_width = round(_LEAST_SCALE * drawing.width)
    # A style attribute can hold no query, but a height below zero counts as none.
    if_wide = f"overflow:hidden;max-height:calc((100cqw - {least_width}px)*1e7)"
    if_narrow = f"overflow:hidden;max-height:calc(({least_width + 0.01}px - 100cqw)*1e7)"
    return (
        '<div style="container-type:inline-size;margin:6px 0">'
        f'<div role="img" aria-label="{escape(description)}" '
        f'style="display:none;display:var(--frametree,block);{if_wide}">{_svg(drawing)}'
        '<div style="opacity:.65;font-size:11px">Ribbon width shows rows.</div></div>'
        f'<div role="list" style="{if_narrow}">{"".join(map(_line, drawing.outline))}</div></div>'
    )


def _line(line: OutlineLine) -> str:
    """Return a node as plain HTML, which wraps."""
    _, colour = max(line.stripes, default=(0, OTHER))
    figures = [escape(text) for text in line.figures]
    if line.is_end:
        figures[0] = f"→ <b>{figures[0]}</b>"
    indent = _INDENT * min(line.depth, _MOST_INDENTS)
    return (
        f'<div role="listitem" style="margin:2px 0 2px {indent}px;'
        f'padding-left:6px;border-left:3px solid {colour}">[{line.node}] '
        f"<b>{escape(line.condition)}</b><br>{' · '.join(figures)}</div>"
    )


def _svg(drawing: Drawing) -> str:
    shapes = [*map(_ribbon, drawing.ribbons), *map(_label, drawing.labels)]
    width = math.ceil(drawing.width)
    height = round(drawing.height)
    return (
        f'<svg viewBox="0 0 {width} {height}" width="{width}" height="{height}" '
        f'font-size="{FONT}" fill="currentColor" '
        f'style="max-width:100%;height:auto;display:block;white-space:pre">{"".join(shapes)}</svg>'
    )


def _ribbon(ribbon: Ribbon) -> str:
    x, y, bend, end, end_y, thickness = (round(float(value), 1) for value in ribbon[:6])
    middle = (x + bend) / 2
    low = y + thickness
    end_low = end_y + thickness
    outline = (
        f"M{x:g} {y:g}C{middle:g} {y:g} {middle:g} {end_y:g} {bend:g} {end_y:g}H{end:g}V{end_low:g}"
        f"H{bend:g}C{middle:g} {end_low:g} {middle:g} {low:g} {x:g} {low:g}Z"
    )
    if y == end_y:  # most are plain bars, and a notebook saves every letter
        outline = f"M{x:g} {y:g}H{end:g}v{thickness:g}H{x:g}Z"
    paint = f'stroke="{ribbon.colour}" stroke-width="{ribbon.stroke:.1g}"'
    paint = paint if ribbon.stroke else f'opacity="{ribbon.opacity}"'
    return f'<path d="{outline}" fill="{ribbon.colour}" {paint}/>'


def _label(label: Label) -> str:
    style = ' font-weight="600"' * label.bold + ' opacity=".72"' * label.muted
    style += ' text-anchor="end"' * label.ends_at_x
    tip = f"<title>{escape(label.tip[:_LONGEST_TIP])}</title>" if label.tip else ""
    return f'<text x="{label.x:.0f}" y="{label.y:.0f}"{style}>{escape(label.text)}{tip}</text>'
