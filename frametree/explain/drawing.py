"""The picture of a tree as plain shapes, which SVG and matplotlib both render.

Rows flow from left to right in ribbons as wide as their share, into a table of the leaves.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from frametree.explain.observing import in_training, leaf_columns
from frametree.explain.outline import shown_nodes, shown_splits, top_note
from frametree.explain.plain import caption, plain_rules
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.wording import PICTURE_DIGITS, percent_text, printable, shorten, width_of
from frametree.sources.inputs import Data

FONT = 12
# Mid tones, which hold on a light page and on a dark one.
PALETTE = ("#3f8ed0", "#e8913a", "#3fae84", "#c96ab1", "#d6b92e", "#8778dc", "#dd625c", "#4cbccb")
OTHER = "#8f959c"
SCALE = ("#3f8ed0", "#a9adb3", "#e8763a")
_MOST_DEPTH = 7
_TRUNK, _THINNEST, _LINE, _BEND, _BAR, _GAP, _FAN, _INDENT = 34, 1.2, 14, 34, 96, 18, 20, 14


class Ribbon(NamedTuple):
    """From (x, y) it bends to `end_y` by `bend_x`, and runs on to `end_x`. y is its top edge."""

    x: float
    y: float
    bend_x: float
    end_x: float
    end_y: float
    thickness: float
    colour: str
    opacity: float = 1.0

    @property
    def stroke(self) -> float:
        """Without an outline, a steep bend would pinch a thin ribbon to nothing."""
        return min(0.6, self.thickness / 2) if self.opacity == 1 else 0.0


class Label(NamedTuple):
    x: float
    y: float
    text: str
    bold: bool = False
    muted: bool = False
    ends_at_x: bool = False
    tip: str = ""


@dataclass
class Drawing:
    width: float = 0
    height: float = 0
    table_x: float = 0  # where the branches end
    ribbons: list[Ribbon] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    rule: str = ""  # of the first node, if that is not the root
    notes: list[str] = field(default_factory=list)
    indented: "Drawing | None" = None  # the same nodes, for a narrow page

    def bar(
        self, x: float, y: float, width: float, height: float, colour: str, opacity: float = 1
    ) -> None:
        top = y - height / 2
        self.ribbons.append(Ribbon(x, top, x, x + width, top, height, colour, opacity))


def class_colours(model: Model) -> dict[int, str]:
    """The heaviest classes have a colour each, and the rest share OTHER."""
    weights = model.table["class_weights"].head(1).to_list()[0] or []
    heaviest = np.argsort(np.negative(weights), kind="stable")[: len(PALETTE)]
    return dict(zip(sorted(heaviest.tolist()), PALETTE, strict=False))


def legend(model: Model) -> list[tuple[str, str]]:
    """The name and the colour of each stripe, if ribbons have stripes."""
    labels = model.target_type.labels
    entries = [(shorten(str(labels[k]), 20), colour) for k, colour in class_colours(model).items()]
    more = len(labels) - len(entries)
    return [*entries, (f"{more:,} more", OTHER)] if more else entries


def class_stripes(model: Model, target: Array) -> list[tuple[Array, str]]:
    """Each colour's rows. The class in focus lies on the axis, where its bars can be compared."""
    colours = class_colours(model)
    order = sorted(colours, key=lambda place: place != model.target_type.shown_output(None))
    stripes = [(target == place, colours[place]) for place in order]
    return [*stripes, (~np.isin(target, order), OTHER if colours else PALETTE[0])]


def draw(
    model: Model, max_leaves: int, data: Data = None, label: object = None, node: int = 0
) -> Drawing:
    model.check_node(node)
    painter = _Painter(model, max_leaves, data, label, int(node))
    return replace(painter.paint(), indented=painter.indented())


class _Painter:
    def __init__(self, model: Model, max_leaves: int, data: Data, label: object, root: int) -> None:
        self._model, self._drawing = model, Drawing()
        self._shades = model.figures.colour_values(model.table, model.leaves.averages(), label)
        self._training, self._rated = in_training(model, label), model.wording.class_name(label)
        self._columns = leaf_columns(model, self._training, data, label)
        self._first_class = model.target_type.shown_output(label)
        shape, self._root = model.shape, root
        self._open = shown_splits(model, root, max_leaves, _MOST_DEPTH * max(max_leaves // 24, 1))
        self._nodes = shown_nodes(model, root, self._open)
        self._ends = [node for node in self._nodes if not self._open[node]]
        self._rows, self._below = model.array("rows"), shape.sum_up(shape.is_leaf).astype(int)
        self._thickness = np.maximum(_TRUNK * self._rows / (self._rows[root] or 1), _THINNEST)
        self._colours = class_colours(model)
        self._lines = {node: model.leaves.picture_lines(node, label) for node in self._ends}
        self._folded = [node for node in self._ends if not shape.is_leaf[node]]
        for node in self._folded:
            plain = [(line, False) for line, _ in self._lines[node]]
            self._lines[node] = [(f"+ {self._below[node]:,} leaves", True), *plain]
        self._y: dict[int, float] = {}
        self._x = {root: 14.0 if self._rated is None else 54.0}  # where each node's ribbon ends

    def paint(self) -> Drawing:
        self._place_vertically()
        model, root = self._model, self._root
        self._flow(root, 0, self._y[root] - self._thickness[root] / 2, 0)
        for node in self._nodes:
            if self._open[node]:
                self._branch(node)
                self._rate(node)
        for node in self._folded:
            self._fan(node)
        self._drawing.table_x = max(self._x.values()) + 6 + _FAN * bool(self._folded)
        self._table(self._drawing.table_x)
        self._drawing.notes = top_note(model, root, self._open)
        if root:
            self._drawing.rule = printable(f"Node {root}: {plain_rules(model, [root])[0]}")
        return self._drawing

    def indented(self) -> Drawing:
        """A line for each node, as in an outline."""
        shape, y = self._model.shape, 2.0 * _LINE
        self._drawing = drawing = Drawing()
        self._thickness = np.maximum(self._thickness / 2, 2)
        for node in self._nodes:
            half = max(_LINE * len(self._lines.get(node, ())) / 2 + 3, 10)
            self._y[node], y = y + half, y + 2 * half
            x = _INDENT * int(shape.depth[node] - shape.depth[self._root])
            text, tip = f"node {node}" if node else "all rows", ""
            if node != self._root:
                words, top = caption(self._model, node), self._y[int(shape.parent[node])] + 9
                text = f"{shorten(words.name, 12)} {words.condition}"
                tip = printable(words.full) * (words.full != text)
                drawing.bar(x - 9, (top + self._y[node]) / 2, 1, self._y[node] - top, OTHER, 0.5)
                drawing.bar(x - 8, self._y[node], 8, 1, OTHER, 0.5)
            if self._open[node] and self._rated is not None:
                text += f": {percent_text(self._training.mean[node])}"
            self._x[node] = x + 10
            self._flow(node, x, self._y[node] - self._thickness[node] / 2, x)
            drawing.labels.append(Label(x + _INDENT, self._y[node] + 4, text, tip=tip))
            self._x[node] = x + _INDENT + FONT * width_of(text) + 4
        drawing.height, drawing.table_x = y + 4, max(self._x.values()) + 2
        self._table(drawing.table_x, has_gauge=False)
        return drawing

    def _children(self, node: int) -> tuple[int, int]:
        return node + 1, int(self._model.shape.right[node])

    def _place_vertically(self) -> None:
        y = 2.0 * _LINE
        for node in self._ends:
            half, text = self._thickness[node] / 2, _LINE * len(self._lines[node]) / 2
            self._y[node] = y = y + max(half + 2 * _LINE + 4, text)
            y += max(half + 6, text + 2)
        self._drawing.height = y + 4
        for node in reversed(self._nodes):
            if self._open[node]:
                self._y[node] = sum(self._y[child] for child in self._children(node)) / 2

    def _branch(self, node: int) -> None:
        children, x = self._children(node), self._x[node]
        captions = [caption(self._model, child) for child in children]
        name = shorten(captions[0].name, 15)
        width = FONT * max(width_of(text) for text in (name, *(c.condition for c in captions)))
        half = self._thickness[node] / 2
        tops = self._y[node] - half, self._y[node] + half - self._thickness[children[1]]
        for child, words, top in zip(children, captions, tops, strict=True):
            self._x[child] = x + _BEND + 1.05 * width + 8
            self._flow(child, x, top, x + _BEND)
            baseline = self._y[child] - self._thickness[child] / 2 - 5
            tip = printable(f"node {child}: {words.full}, {self._rows[child]:,} rows")
            self._drawing.labels += [
                Label(x + _BEND + 2, baseline - _LINE, name, muted=True, tip=tip),
                Label(x + _BEND + 2, baseline, words.condition, bold=True, tip=tip),
            ]

    def _fan(self, node: int) -> None:
        """A folded branch frays out, where a leaf ends square."""
        x, third = self._x[node], self._thickness[node] / 3
        for way in (-1, 0, 1):
            top, end = self._y[node] + (way - 0.5) * third, x + _FAN
            ribbon = Ribbon(x, top, end, end, top + 7 * way, max(third, 1.5), OTHER, 0.7)
            self._drawing.ribbons.append(ribbon)

    def _rate(self, node: int) -> None:
        """Under the end of a node's ribbon. A leaf's is in the table."""
        if self._rated is not None:
            x, y = self._x[node] - 6, self._y[node] + self._thickness[node] / 2 + _LINE - 1
            text = percent_text(self._training.mean[node])
            self._drawing.labels.append(Label(x, y, text, ends_at_x=True))

    def _stripes(self, node: int) -> list[tuple[float, str]]:
        if not self._colours:
            return [(1.0, _blend(self._standing(node)))]
        shares = self._shades[node]
        order = sorted(self._colours, key=lambda k: k != self._first_class)
        stripes = [(shares[k], self._colours[k]) for k in order]
        stripes.append((1 - sum(share for share, _ in stripes), OTHER))
        return [(share, colour) for share, colour in stripes if share > 0.002]

    def _standing(self, node: int) -> float:
        """From 0 for the least value shown to 1 for the greatest."""
        values, own = self._shades[self._nodes, 0], self._shades[node, 0]
        return float((own - values.min()) / np.ptp(values)) if np.ptp(values) else 0.5

    def _flow(self, node: int, x: float, top: float, bend_x: float) -> None:
        end_top = self._y[node] - self._thickness[node] / 2
        for share, colour in self._stripes(node):
            thickness = share * self._thickness[node]
            ribbon = Ribbon(x, top, bend_x, self._x[node] + 0.4, end_top, thickness, colour)
            self._drawing.ribbons.append(ribbon)
            top, end_top = top + thickness, end_top + thickness

    def _table(self, left: float, has_gauge: bool = True) -> None:
        drawing, leaves = self._drawing, self._model.leaves
        title = shorten(self._model.header.target.name, 14)
        texts = [title, *(line for lines in self._lines.values() for line, _ in lines)]
        bar = left + 8 + FONT * max(map(width_of, texts)) + _GAP
        edges, edge = [], bar + (_BAR if has_gauge else -_GAP)
        for heading, cell in self._columns.items():
            edge += _GAP / 2 + FONT * max(map(width_of, [heading, *map(cell, self._ends)]))
            edges.append(edge)
            drawing.labels.append(Label(edge, _LINE, heading, muted=True, ends_at_x=True))
        note = edge + _GAP
        drawing.labels += [
            Label(left + 8, _LINE, title, muted=True),
            Label(bar, _LINE, leaves.gauge_title() * has_gauge, muted=True),
            Label(note, _LINE, "node", muted=True),
        ]
        drawing.bar(left + 8, _LINE + 7, note + 32 - left - 8, 1, OTHER, 0.5)
        for node in self._ends:
            y, lines = self._y[node], self._lines[node]
            drawing.bar(self._x[node], y, left - self._x[node], 1, OTHER, 0.35)
            for index, (line, is_bold) in enumerate(lines):
                baseline = y + 4 + _LINE * (index - (len(lines) - 1) / 2)
                tip = printable(leaves.text(node, PICTURE_DIGITS))
                drawing.labels.append(Label(left + 8, baseline, line, bold=is_bold, tip=tip))
            if has_gauge:
                self._gauge(node, bar, y)
            text = str(node)
            for edge, cell in zip(edges, self._columns.values(), strict=True):
                drawing.labels.append(Label(edge, y + 4, cell(node), ends_at_x=True))
            drawing.labels.append(Label(note, y + 4, text, muted=True))
            drawing.width = max(drawing.width, note + max(FONT * width_of(text), 32) + 2)

    def _gauge(self, node: int, x: float, y: float) -> None:
        drawing = self._drawing
        if self._colours:
            for share, colour in self._stripes(node):
                drawing.bar(x, y, share * _BAR, 11, colour)
                x += share * _BAR
        else:
            standing = self._standing(node)
            drawing.bar(x, y, _BAR, 2, OTHER, 0.35)
            drawing.bar(x + standing * (_BAR - 7), y, 7, 13, _blend(standing))


def _blend(standing: float) -> str:
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in SCALE])
    return "#" + bytes(round(np.interp(standing, [0, 0.5, 1], part)) for part in stops.T).hex()
