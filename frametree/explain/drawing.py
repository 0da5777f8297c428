"""The picture of a tree as plain shapes, which SVG and matplotlib both render.

Rows flow from left to right in ribbons as wide as their share, into a table of the leaves.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from frametree.explain.observing import in_training, leaf_columns
from frametree.explain.outline import shown_nodes, shown_splits, top_note
from frametree.explain.plain import branch_text, caption, plain_rules
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.wording import PICTURE_DIGITS, percent_text, printable, shorten, width_of
from frametree.sources.inputs import Data

FONT = 12
# Mid tones, which hold on a light page and on a dark one.
PALETTE = ("#3f8ed0", "#e8913a", "#3fae84", "#c96ab1", "#d6b92e", "#8778dc", "#dd625c", "#4cbccb")
OTHER = "#8f959c"
SCALE = ("#3f8ed0", "#a9adb3", "#e8763a")
_MOST_DEPTH = 7  # of the splits that are shown, for each _LEAVES_PER_DEPTH_LIMIT leaves asked for
_LEAVES_PER_DEPTH_LIMIT = 24
_LEAST_STRIPE_SHARE = 0.002

# Sizes in pixels.
_TRUNK = 34  # the thickness of the first node's ribbon
_THINNEST = 1.2
_LINE = 14  # the height of a line of text
_BEND = 34  # the length over which a ribbon bends
_BAR = 96  # the width of a gauge
_SPACING = 18  # between the table's columns
_FAN = 20  # the length of a folded branch's frayed end


class Ribbon(NamedTuple):
    """A band whose top edge bends from (x, y) to (bend_x, end_y), and runs on to `end_x`."""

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
        """The width of its outline, without which a steep bend would pinch it to nothing."""
        return min(0.6, self.thickness / 2) if self.opacity == 1 else 0.0


class Label(NamedTuple):
    """A piece of text, whose baseline is at y."""

    x: float
    y: float
    text: str
    bold: bool = False
    muted: bool = False
    ends_at_x: bool = False
    tip: str = ""


class OutlineLine(NamedTuple):
    node: int
    depth: int
    condition: str
    is_end: bool  # and then its figures start with its prediction
    figures: list[str]
    stripes: list[tuple[float, str]]  # each a share and a colour


@dataclass
class Drawing:
    """The shapes of a picture, with the words that go around it."""

    width: float = 0
    height: float = 0
    ribbons: list[Ribbon] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    rule: str = ""  # of the first node, if that is not the root
    notes: list[str] = field(default_factory=list)
    outline: list[OutlineLine] = field(default_factory=list)  # the same nodes, for a narrow page

    def bar(
        self, x: float, y: float, width: float, height: float, colour: str, opacity: float = 1
    ) -> None:
        """Add a rectangle that starts at x and is centred on y."""
        top = y - height / 2
        self.ribbons.append(Ribbon(x, top, x, x + width, top, height, colour, opacity))


def class_colours(model: Model) -> dict[int, str]:
    """Return a colour for each of the heaviest classes, by index. The rest share OTHER."""
    weights = model.table["class_weights"].head(1).to_list()[0] or []
    heaviest = np.argsort(np.negative(weights), kind="stable")[: len(PALETTE)]
    return dict(zip(sorted(heaviest.tolist()), PALETTE, strict=False))


def legend(model: Model) -> list[tuple[str, str]]:
    """Return the name and the colour of each stripe, if ribbons have stripes."""
    labels = model.target_type.labels
    entries = [(shorten(str(labels[k]), 20), colour) for k, colour in class_colours(model).items()]
    more = len(labels) - len(entries)
    return [*entries, (f"{more:,} more", OTHER)] if more else entries


def class_stripes(model: Model, target: Array) -> list[tuple[Array, str]]:
    """Return each colour's mask of rows. The class in focus is first, and so lies on the axis."""
    colours = class_colours(model)
    order = sorted(colours, key=lambda index: index != model.target_type.shown_output(None))
    stripes = [(target == index, colours[index]) for index in order]
    return [*stripes, (~np.isin(target, order), OTHER if colours else PALETTE[0])]


def draw(
    model: Model, max_leaves: int, data: Data = None, label: object = None, node: int = 0
) -> Drawing:
    """Lay out the top of the tree from a node down, for a wide page and for a narrow one."""
    model.check_node(node)
    painter = _Painter(model, max_leaves, data, label, int(node))
    return replace(painter.paint(), outline=painter.outline())


class _Painter:
    """The nodes that a picture shows, and their positions in the layout being painted."""

    def __init__(self, model: Model, max_leaves: int, data: Data, label: object, root: int) -> None:
        self._model = model
        self._drawing = Drawing()
        self._shades = model.figures.colour_values(model.table, model.leaves.averages(), label)
        self._training = in_training(model, label)
        self._rated = model.wording.class_name(label)  # the class whose rate is shown, if any
        self._columns = leaf_columns(model, self._training, data, label)
        self._first_class = model.target_type.shown_output(label)
        self._root = root
        shape = model.shape
        max_depth = _MOST_DEPTH * max(max_leaves // _LEAVES_PER_DEPTH_LIMIT, 1)
        self._open = shown_splits(model, root, max_leaves, max_depth)
        self._nodes = shown_nodes(model, root, self._open)
        self._ends = [node for node in self._nodes if not self._open[node]]
        self._rows = model.array("rows")
        leaves_below = shape.sum_up(shape.is_leaf).astype(int)
        self._thickness = np.maximum(_TRUNK * self._rows / (self._rows[root] or 1), _THINNEST)
        self._colours = class_colours(model)
        self._lines = {node: model.leaves.picture_lines(node, label) for node in self._ends}
        self._folded = [node for node in self._ends if not shape.is_leaf[node]]
        for node in self._folded:
            plain = [(line, False) for line, _ in self._lines[node]]
            self._lines[node] = [(f"+ {leaves_below[node]:,} leaves", True), *plain]
        self._y: dict[int, float] = {}
        self._x = {root: 14.0 if self._rated is None else 54.0}  # where each node's ribbon ends

    def paint(self) -> Drawing:
        """Lay out the ribbons from left to right, and the table after them."""
        self._place_vertically()
        model = self._model
        root = self._root
        self._flow(root, 0, self._y[root] - self._thickness[root] / 2, 0)
        for node in self._nodes:
            if self._open[node]:
                self._branch(node)
                self._rate(node)
        for node in self._folded:
            self._fan(node)
        fan_width = _FAN if self._folded else 0
        self._table(max(self._x.values()) + 6 + fan_width)
        self._drawing.notes = top_note(model, root, self._open)
        if root:
            self._drawing.rule = printable(f"Node {root}: {plain_rules(model, [root])[0]}")
        return self._drawing

    def outline(self) -> list[OutlineLine]:
        """Return a line for each node that is shown, for a page with no room for the ribbons."""
        model = self._model
        lines = []
        for node in self._nodes:
            condition = f"node {node}" if node else "all rows"
            if node != self._root:
                condition = printable(branch_text(model, node))
            is_end = not self._open[node]
            figures = [text for text, _ in self._lines[node]] if is_end else []
            for heading, cell in self._columns.items():
                is_rate = heading.startswith("% ")
                figures.append(cell(node) + heading[1:] if is_rate else f"{heading} {cell(node)}")
            depth = int(model.shape.depth[node] - model.shape.depth[self._root])
            lines.append(OutlineLine(node, depth, condition, is_end, figures, self._stripes(node)))
        return lines

    def _children(self, node: int) -> tuple[int, int]:
        return node + 1, int(self._model.shape.right[node])

    def _place_vertically(self) -> None:
        """Stack the ends from the top down, and centre each split between its children."""
        y = 2.0 * _LINE
        for node in self._ends:
            half = self._thickness[node] / 2
            half_text = _LINE * len(self._lines[node]) / 2
            self._y[node] = y = y + max(half + 2 * _LINE + 4, half_text)
            y += max(half + 6, half_text + 2)
        self._drawing.height = y + 4
        for node in reversed(self._nodes):
            if self._open[node]:
                self._y[node] = sum(self._y[child] for child in self._children(node)) / 2

    def _branch(self, node: int) -> None:
        """Draw the ribbons from a split to its children, with their captions."""
        children = self._children(node)
        x = self._x[node]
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
        """Fray the end of a folded branch, where a leaf ends square."""
        x = self._x[node]
        third = self._thickness[node] / 3
        for direction in (-1, 0, 1):
            top = self._y[node] + (direction - 0.5) * third
            end = x + _FAN
            ribbon = Ribbon(x, top, end, end, top + 7 * direction, max(third, 1.5), OTHER, 0.7)
            self._drawing.ribbons.append(ribbon)

    def _rate(self, node: int) -> None:
        """Write a split's rate under the end of its ribbon. A leaf's is in the table."""
        if self._rated is not None:
            x = self._x[node] - 6
            y = self._y[node] + self._thickness[node] / 2 + _LINE - 1
            text = percent_text(self._training.mean[node])
            self._drawing.labels.append(Label(x, y, text, ends_at_x=True))

    def _stripes(self, node: int) -> list[tuple[float, str]]:
        """Return the share and the colour of each stripe in a node's ribbon."""
        if not self._colours:
            return [(1.0, _blend(self._standing(node)))]
        shares = self._shades[node]
        order = sorted(self._colours, key=lambda k: k != self._first_class)
        stripes = [(shares[k], self._colours[k]) for k in order]
        stripes.append((1 - sum(share for share, _ in stripes), OTHER))
        return [(share, colour) for share, colour in stripes if share > _LEAST_STRIPE_SHARE]

    def _standing(self, node: int) -> float:
        """Return a node's value on a scale from 0 to 1, whose middle is pale.

        It runs from the least value shown to the greatest, unless some value is neutral.
        """
        values = self._shades[self._nodes, 0]
        middle = self._model.figures.neutral_value
        if middle is None:
            middle = values.min() / 2 + values.max() / 2
        reach = np.abs(values - middle).max()
        return float(0.5 + (self._shades[node, 0] - middle) / reach / 2) if reach else 0.5

    def _flow(self, node: int, x: float, top: float, bend_x: float) -> None:
        """Draw a node's stripes from (x, top) to where its ribbon ends."""
        end_top = self._y[node] - self._thickness[node] / 2
        for share, colour in self._stripes(node):
            thickness = share * self._thickness[node]
            ribbon = Ribbon(x, top, bend_x, self._x[node] + 0.4, end_top, thickness, colour)
            self._drawing.ribbons.append(ribbon)
            top += thickness
            end_top += thickness

    def _table(self, left: float) -> None:
        """Draw a row for each leaf or folded branch: its prediction, gauge, figures and number."""
        drawing = self._drawing
        leaves = self._model.leaves
        title = shorten(self._heading(), 22)
        texts = [title, *(line for lines in self._lines.values() for line, _ in lines)]
        bar = left + 8 + FONT * max(map(width_of, texts)) + _SPACING
        edges = []  # the right edge of each column of figures
        edge = bar + _BAR
        for heading, cell in self._columns.items():
            edge += _SPACING / 2 + FONT * max(map(width_of, [heading, *map(cell, self._ends)]))
            edges.append(edge)
            drawing.labels.append(Label(edge, _LINE, heading, muted=True, ends_at_x=True))
        note = edge + _SPACING
        is_signed = self._model.figures.neutral_value is not None
        gauge_title = "below to above 0" if is_signed else leaves.gauge_title()
        drawing.labels += [
            Label(left + 8, _LINE, title, muted=True),
            Label(bar, _LINE, gauge_title, muted=True),
            Label(note, _LINE, "node", muted=True),
        ]
        drawing.bar(left + 8, _LINE + 7, note + 32 - left - 8, 1, OTHER, 0.5)
        for node in self._ends:
            y = self._y[node]
            lines = self._lines[node]
            drawing.bar(self._x[node], y, left - self._x[node], 1, OTHER, 0.35)
            for index, (line, is_bold) in enumerate(lines):
                baseline = y + 4 + _LINE * (index - (len(lines) - 1) / 2)
                tip = printable(leaves.text(node, PICTURE_DIGITS))
                drawing.labels.append(Label(left + 8, baseline, line, bold=is_bold, tip=tip))
            self._gauge(node, bar, y)
            text = str(node)
            for edge, cell in zip(edges, self._columns.values(), strict=True):
                drawing.labels.append(Label(edge, y + 4, cell(node), ends_at_x=True))
            drawing.labels.append(Label(note, y + 4, text, muted=True))
            drawing.width = max(drawing.width, note + max(FONT * width_of(text), 32) + 2)

    def _heading(self) -> str:
        """Name the column of predictions, or for a scorecard of changes."""
        model = self._model
        if model.leaves.has_shared_equation:
            return model.leaves.outline_heading()
        is_effect = model.figures.neutral_value is not None
        return model.wording.prediction_name(None) if is_effect else model.header.target.name

    def _gauge(self, node: int, x: float, y: float) -> None:
        """Draw a bar of a node's class shares, or else a marker for its value."""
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
    """Return the colour at a position from 0 to 1 along SCALE."""
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in SCALE])
    channels = [round(np.interp(standing, [0, 0.5, 1], channel)) for channel in stops.T]
    return "#" + bytes(channels).hex()
