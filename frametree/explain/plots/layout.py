"""What every plot shares: text as typed, and labels that neither meet nor leave the figure.

A plot takes its Axes from `axes` or `panels`, and ends with `finish`.
"""

import contextlib
import functools
import itertools
import math
import textwrap
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from frametree.explain.drawing import legend
from frametree.explain.plain import plain_rules
from frametree.features.feature import Feature
from frametree.model.model import Model
from frametree.options import Name
from frametree.runtime.errors import require
from frametree.runtime.wording import printable, shorten

PLAIN = {"parse_math": False, "usetex": False}  # the style of text from the data
LEVEL_EMS = 16
NAME_EMS = 40
_RULE_LINES = 3
_WITH_COMMAS = 1e4, 1e10  # so that years have none
_TICK_GAP = 4  # pixels
_LEAST_PANEL_INCHES = 1.3  # in height
_SHARE_LEFT = 0.7  # of the height of given Axes, once their figure has made room for a legend
_OWN_FIGURES: weakref.WeakSet[Any] = weakref.WeakSet()  # which may be made larger


class Legend(NamedTuple):
    handles: Sequence[Any]
    labels: Sequence[str]


def matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", "plot")


def ink() -> Any:
    """Return the style's colour for text, which shows on its background."""
    return require("matplotlib", "plot").rcParams["text.color"]


def listed_names(names: Name | Sequence[Name]) -> list[str]:
    return [str(name) for name in ([names] if isinstance(names, str | int) else names)]


# Axes


def axes(ax: Any, size: tuple[float, float] = (7, 4.2)) -> Any:
    """Return the Axes that were given, or those of a new figure of this size in inches."""
    return _grid(1, 1, size)[0] if ax is None else ax


def panels(count: int) -> list[Any]:
    """Return so many Axes in a new figure, with a shared y axis."""
    across = 2 if count == 4 else min(count, 3)
    down = math.ceil(count / across)
    grid = _grid(down, across, (max(3.4 * across, 7), 2.6 * down + 0.8))
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]


def _grid(down: int, across: int, size: tuple[float, float]) -> list[Any]:
    figure = matplotlib("pyplot").figure(figsize=size, layout="constrained")
    _OWN_FIGURES.add(figure)
    grid = list(figure.subplots(down, across, sharey=True, squeeze=False).flat)
    for ax in grid:
        ax.spines[["top", "right"]].set_visible(False)
    return grid


def name_axis(axis: Any, name: str) -> None:
    axis.set_label_text(shorten(name, NAME_EMS), **PLAIN)


def name_column(axis: Any, column: Feature, n_shown: int, n_levels: int) -> None:
    """Name a column's axis, with its unit if that is ours, or how many levels are left out."""
    note = " (seconds)" if column.is_temporal and column.unit == "s" else ""
    if _has_fixed_ticks(axis) and n_shown < n_levels:
        note = f" ({n_shown} of {n_levels:,} levels)"
    axis.set_label_text(shorten(column.name, NAME_EMS) + note, **PLAIN)


def show_levels(axis: Any, levels: Iterable[object], ems: float = LEVEL_EMS) -> None:
    """Put a level at each whole position, from 0."""
    labels = [shorten(str(level), ems) for level in levels]
    axis.set_ticks(range(len(labels)), labels, **PLAIN)


def show_values(axis: Any, column: Feature) -> None:
    """Tick a column of dates with dates, and one of whole numbers with whole numbers."""
    if column.is_temporal and column.unit == "day":
        dates = matplotlib("dates")
        locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        axis.get_major_locator().set_params(integer=bool(column.whole_span))


# Legends


def legend_of(ax: Any) -> Legend:
    """Return a legend of whatever was drawn with a label."""
    return Legend(*ax.get_legend_handles_labels())


def class_legend(model: Model) -> Legend:
    entries = legend(model)
    patches = [matplotlib("patches").Patch(color=colour) for _, colour in entries]
    return Legend(patches, [name for name, _ in entries])


def rule_labels(model: Model, nodes: list[int]) -> list[str]:
    rules = plain_rules(model, nodes, is_rounded=True)
    return [printable(f"[{node}] {rule}") for node, rule in zip(nodes, rules, strict=True)]


def add_legend(on: Any, entries: Legend, **placement: Any) -> Any:
    """Add a legend whose labels show as typed.

    matplotlib would drop one that starts with an underscore, and read one with $ as TeX.
    """
    drawn = on.legend(entries.handles, ["-"] * len(entries.handles), frameon=False, **placement)
    for text, label in zip(drawn.get_texts(), entries.labels, strict=True):
        text.set(text=label, **PLAIN)
        _use_fonts_for(text)
    return drawn


# The last pass


def finish(ax: Any, entries: Legend | None = None) -> Any:
    """Fit the labels of a plot, put its legend below it, and return its Axes.

    In a figure of our own that is done for every panel, and the figure grows to make room.
    """
    figure = ax.figure
    is_own = figure in _OWN_FIGURES
    every = figure.axes if is_own else [ax]
    for panel in every:
        use_fonts(panel)
        _write_numbers_in_full(panel.xaxis)
        _write_numbers_in_full(panel.yaxis)
    _lay_out(figure, is_own)
    for panel in every:
        _fit_x_ticks(panel)
    _lay_out(figure, is_own)
    if is_own:
        _make_tall_enough(figure)
    else:
        _shrink_y_ticks(ax)
    for panel in every:
        _wrap_titles(panel)
    if entries and entries.handles:
        _lay_out(figure, is_own)
        _legend_below(ax, entries, is_own)
    return ax


def _write_numbers_in_full(axis: Any) -> None:
    """Give each tick its whole number, in place of a factor or an offset in the corner."""
    formatter = axis.get_major_formatter()
    if not isinstance(formatter, matplotlib("ticker").ScalarFormatter):
        return
    ticks = axis.get_majorticklocs()
    formatter.set_locs(ticks)
    if _WITH_COMMAS[0] <= max(map(abs, ticks), default=0) < _WITH_COMMAS[1]:
        axis.set_major_formatter("{x:,.12g}")
    elif formatter.get_offset():
        axis.set_major_formatter("{x:.10g}")


def _lay_out(figure: Any, is_own: bool) -> None:
    if is_own:
        figure.get_layout_engine().execute(figure)


def _grow(figure: Any, pixels: float) -> None:
    if pixels > 0:
        figure.set_figheight(figure.get_figheight() + pixels / figure.dpi)


def _shown_ticks(axis: Any) -> list[Any]:
    low, high = sorted(axis.get_view_interval())
    ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
    return [label for at, label in ticks if low <= at <= high and label.get_text()]


def _has_fixed_ticks(axis: Any) -> bool:
    return isinstance(axis.get_major_locator(), matplotlib("ticker").FixedLocator)


def _fit_x_ticks(ax: Any) -> None:
    """Turn the labels if they would meet: at a slant, or upright if they are very many."""
    labels = _shown_ticks(ax.xaxis)
    boxes = [label.get_window_extent() for label in labels]
    if all(left.x1 + _TICK_GAP <= right.x0 for left, right in itertools.pairwise(boxes)):
        return
    has_room = ax.bbox.width / len(labels) >= 1.7 * boxes[0].height
    if has_room or not _has_fixed_ticks(ax.xaxis):
        ax.tick_params(axis="x", labelrotation=45)
        for label in ax.get_xticklabels():
            label.set(ha="right", rotation_mode="anchor")
        return
    room = 72 * ax.bbox.width / len(labels) / ax.figure.dpi  # in points
    ax.tick_params(axis="x", labelrotation=90, labelsize=min(labels[0].get_size(), 0.8 * room))


def _shrink_y_ticks(ax: Any) -> None:
    """Make the labels small enough for Axes whose height is not ours to change."""
    if _has_fixed_ticks(ax.yaxis) and (labels := _shown_ticks(ax.yaxis)):
        tallest = max(label.get_window_extent().height for label in labels)
        factor = _SHARE_LEFT * ax.bbox.height / len(labels) / tallest
        if factor < 1:
            ax.tick_params(axis="y", labelsize=factor * labels[0].get_size())


def _make_tall_enough(figure: Any) -> None:
    """Give each panel the height that its labels need, whatever turned labels took from it."""
    needed = 0.0
    for ax in figure.axes:
        labels = _shown_ticks(ax.yaxis) if _has_fixed_ticks(ax.yaxis) else []
        tallest = max((label.get_window_extent().height for label in labels), default=0)
        least = max(1.15 * tallest * len(labels), 2 * _LEAST_PANEL_INCHES * figure.dpi / _rows(ax))
        needed = max(needed, (least - ax.bbox.height) * _rows(ax))
    _grow(figure, needed)
    _lay_out(figure, is_own=True)


def _rows(ax: Any) -> int:
    place = ax.get_subplotspec()
    return 1 if place is None else int(place.get_topmost_subplotspec().get_gridspec().nrows)


def _wrap_titles(ax: Any) -> None:
    for text in (ax.title, ax.xaxis.label):
        _wrap(text, text.get_window_extent().width, ax.bbox.width)
    _wrap(ax.yaxis.label, ax.yaxis.label.get_window_extent().height, ax.bbox.height)


def _wrap(text: Any, length: float, room: float, most_lines: int | None = None) -> None:
    """Break a text between words, so that it is about so long. If need be, it ends early."""
    words = text.get_text()
    if length > room and words:
        letters = max(int(0.88 * len(words) * room / length), 8)
        text.set_text(textwrap.fill(words, letters, max_lines=most_lines, placeholder=" …"))


def _legend_below(ax: Any, entries: Legend, is_own: bool) -> None:
    """Put the legend under all else, where it covers no data."""
    figure = ax.figure
    is_for_all = is_own and sum(panel.get_label() != "<colorbar>" for panel in figure.axes) > 1
    room = 0.97 * figure.bbox.width if is_for_all else ax.bbox.width
    placement: dict[str, Any] = {"loc": "outside lower left"}
    if not is_for_all:
        depth = (ax.bbox.y0 - ax.get_tightbbox().y0) / figure.dpi
        below = matplotlib("transforms").offset_copy(ax.transAxes, figure, y=-depth)
        placement = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": below}
    placement |= {"fontsize": "small", "borderaxespad": 0.2}
    owner = figure if is_for_all else ax

    trial = add_legend(owner, entries, **placement)
    widest = trial.get_window_extent().width
    text_room = room - (widest - max(text.get_window_extent().width for text in trial.get_texts()))
    trial.remove()
    columns = min(max(int(room // (1.15 * widest)), 1), len(entries.handles))
    drawn = add_legend(owner, entries, ncols=columns, **placement)
    for text in drawn.get_texts():
        _wrap(text, text.get_window_extent().width, text_room, _RULE_LINES)
    if is_own:
        _grow(figure, drawn.get_window_extent().height)


# Fonts


def use_fonts(ax: Any) -> None:
    """Add to each text of these Axes any installed fonts that its script needs."""
    ticks = [*ax.get_xticklabels(), *ax.get_yticklabels()]
    for text in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts, *ticks):
        _use_fonts_for(text)


def _use_fonts_for(text: Any) -> None:
    if text.get_text().isascii():
        return
    fonts = matplotlib("font_manager")
    usual = fonts.get_font(fonts.findfont(text.get_fontproperties()))
    lacking = [letter for letter in text.get_text() if not usual.get_char_index(ord(letter))]
    others = filter(None, map(_family_with, lacking))
    text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *others])))


@functools.cache
def _family_with(letter: str) -> str | None:
    """Return an installed family that has this letter, and a sans-serif one if there is one."""
    fonts = matplotlib("font_manager")
    plain = [
        font for font in fonts.fontManager.ttflist if (font.style, font.weight) == ("normal", 400)
    ]
    for font in sorted(plain, key=lambda font: ("Sans" not in font.name, font.name)):
        is_stand_in = font.name.startswith("Last Resort")  # which has a box for every letter
        if letter.isprintable() and not is_stand_in:
            with contextlib.suppress(RuntimeError, OSError):  # as for a font of bitmaps
                if fonts.get_font(font.fname).get_char_index(ord(letter)):
                    return str(font.name)
    return None
