"""A tree as HTML and SVG that needs no script, style sheet or network.

Text takes the colour of the page around it, so one picture serves light and dark themes.
"""

from html import escape

from frametree.explain.captions import summary
from frametree.explain.drawing import FONT, Drawing, Label, Ribbon, draw, legend
from frametree.explain.findings import of_the_fit
from frametree.explain.outline import headline
from frametree.explain.remarks import prediction_note, title
from frametree.model.model import Model
from frametree.runtime.wording import printable, shorten
from frametree.sources.inputs import Data

_FAMILY = "system-ui, -apple-system, Segoe UI, Roboto, Helvetica Neue, Arial, sans-serif"


def to_html(model: Model, max_leaves: int, data: Data, label: object, node: int) -> str:
    drawing = draw(model, max_leaves, data, label, node)
    picture = _svg(drawing, printable(headline(model)))
    notes = ["Ribbon width shows rows.", "Cuts are rounded; rules() has them in full."]
    notes = drawing.notes + prediction_note(model) + notes
    rule = f"<div><b>{escape(drawing.rule)}</b></div>" if drawing.rule else ""
    checks = "".join(
        f"<div><b>Check:</b> {escape(printable(f.message))}</div>" for f in of_the_fit(model)
    )
    if model.n_leaves > 1:
        by = (
            "surrogate splits"
            if model.header.options["missing"] == "surrogate"
            else "the heavier branch"
        )
        notes.append(f"Unless marked, missing values follow {by}.")
    return (
        f'<meta charset="utf-8"><div style="font:{FONT}px/1.5 {_FAMILY};margin:8px 0">'
        f'<div style="font-size:15px">{title(model)} for '
        f"<b>{escape(shorten(model.header.target.name, 50))}</b></div>"
        f'<div style="opacity:.75">{escape(summary(model))}</div>{rule}'
        f"{_shared(model)}{_legend(model)}"
        f'<div style="overflow-x:auto;margin:6px 0">{picture}</div>'
        f'<div style="opacity:.65;font-size:11px">{" ".join(notes)}</div>{checks}</div>'
    )


def _shared(model: Model) -> str:
    text = "\n".join(escape(printable(line)) for line in model.leaves.shared_lines(0))
    return f'<div style="white-space:pre-wrap;margin:6px 0">{text}</div>' if text else ""


def _legend(model: Model) -> str:
    keys = (
        f'<span style="white-space:nowrap;margin-right:12px"><span style="color:{colour}">■</span> '
        f"{escape(label)}</span> "
        for label, colour in legend(model)
    )
    return f"<div>{text}</div>" if (text := "".join(keys)) else ""


def _svg(drawing: Drawing, description: str) -> str:
    width, height = round(drawing.width), round(drawing.height)
    return (
        f'<svg role="img" aria-label="{escape(description)}" viewBox="0 0 {width} {height}" '
        f'width="{width}" height="{height}" font-size="{FONT}" fill="currentColor" '
        f'style="max-width:100%;min-width:{round(0.75 * width)}px;height:auto;display:block">'
        f"{''.join(map(_ribbon, drawing.ribbons))}{''.join(map(_label, drawing.labels))}</svg>"
    )


def _ribbon(ribbon: Ribbon) -> str:
    x, y, bend, end, end_y, thickness = (round(float(value), 1) for value in ribbon[:6])
    middle, low, end_low = (x + bend) / 2, y + thickness, end_y + thickness
    outline = (
        f"M{x:g} {y:g}C{middle:g} {y:g} {middle:g} {end_y:g} {bend:g} {end_y:g}H{end:g}V{end_low:g}"
        f"H{bend:g}C{middle:g} {end_low:g} {middle:g} {low:g} {x:g} {low:g}Z"
    )
    paint = f'stroke="{ribbon.colour}" stroke-width="{ribbon.stroke:.1g}"'
    paint = paint if ribbon.stroke else f'opacity="{ribbon.opacity}"'
    return f'<path d="{outline}" fill="{ribbon.colour}" {paint}/>'


def _label(label: Label) -> str:
    style = ' font-weight="600"' * label.bold + ' opacity=".72"' * label.muted
    style += ' text-anchor="end"' * label.ends_at_x
    tip = f"<title>{escape(label.tip[:400])}</title>" if label.tip else ""
    return f'<text x="{label.x:.0f}" y="{label.y:.0f}"{style}>{escape(label.text)}{tip}</text>'
