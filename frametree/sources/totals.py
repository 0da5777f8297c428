"""Which of the rows that are named like totals are totals: their figures or place must agree."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.sources.sums import adds_up, figures_of, is_precise_sum, number_spellings, units_of
from frametree.sources.total_names import BARE_TOTAL, labels_of
from frametree.text.spelling import Spelling

_MOST_JUDGED = 1000  # rows of one name, which then speak for the rest
_MOST_SUBTOTALS = 100  # that a total below the grand total may cover
_AGREEING = 0.8  # of a name's rows; a few may fail, by rounding or a suppressed figure
_FEWEST_ROWS = 10  # in a shorter table, any row is likely to stand at an edge
_FULL = 0.95  # of the other rows fill a column in which a total may leave a gap
_NO_VALUE = r"(?i)^\W*(all)?\W*$"


class Totals(NamedTuple):
    labels: set[str]
    last_row: int | None  # if it sums the whole table, even though its name is also a level's
    doubtful: pl.DataFrame  # the rows of a name that is as likely to be a level


class _Named(NamedTuple):
    """The rows with a total's name, in order. "Plain" rows are the others."""

    cells: pl.DataFrame  # with each one's `row` and `label`
    counts: Counter[str]  # of every label's rows, judged or not
    figures: Array  # by row and column of numbers, with 0 where there is none
    units: Array  # of each figure's last digit
    # Running totals over the plain rows: at the top, at each named row, and at the foot.
    plain_rows: Array
    sums: Array
    addends: Array  # the figures that are not 0
    has_gap: Array
    close_groups: bool  # some column changes its value at these rows, and nowhere else
    last_row: int | None


def find_totals(
    blocks: Callable[[], Iterable[pl.DataFrame]],
    places: list[str],
    searched: list[str],
    levels: Collection[str],
    has_decimal_comma: bool,
) -> Totals:
    """Judge the names in the `searched` columns. Each call of `blocks` is a pass over the table.

    A level's rows belong in the sums, so the rarer names are judged again without the commonest
    that failed.
    """
    levels = set(levels)
    totals: set[str] = set()
    doubtful, last_row = pl.DataFrame(), None
    while named := _collect(blocks(), places, searched, levels, has_decimal_comma):
        sure, unsure = _judge(named)
        totals |= sure
        last_row = last_row or named.last_row
        if unsure and doubtful.is_empty():
            doubtful = named.cells.filter(label=min(unsure))
        failed = {label: n for label, n in named.counts.items() if label not in totals | unsure}
        most = max(failed.values(), default=0)
        commonest = {label for label, count in failed.items() if 2 * count >= most}
        if len(commonest) == len(failed):
            break
        levels |= {label.lower() for label in commonest}
    return Totals(totals, last_row, doubtful)


def _judge(named: _Named) -> tuple[set[str], set[str]]:
    """Return the labels of totals, and those that the data leaves in doubt."""
    plain_above = named.plain_rows[1:-1]
    is_at_edge = (plain_above == 0) | (plain_above == named.plain_rows[-1])
    # Suppressed or filtered rows may leave a total above the sum of those shown.
    is_dominant = (np.abs(named.figures) >= np.abs(named.sums[-1])) & (named.addends[-1] > 1)
    words = pl.sum_horizontal(pl.col(pl.String).exclude("label").str.contains(r"\pL"))
    is_of_the_whole = pl.col("label").str.contains(r"(?i)^\W*totals?\W*$")
    stands_out = pl.lit(pl.Series(named.has_gap)) | (
        is_of_the_whole & ((words == 1) | pl.Series(is_dominant.any(axis=1)))
    )
    evidence = named.cells.select(
        "row",
        "label",
        is_bare=pl.col("label").str.contains(BARE_TOTAL.pattern),
        is_once=pl.col("label").is_unique(),
        adds_up=_sum_a_run(named),
        has_figures=np.count_nonzero(named.figures, axis=1) > 0,
        has_gap=named.has_gap,
        is_at_edge=is_at_edge,
        stands_out=pl.col("label").str.contains(r"(?i)^\W*grand")
        | (stands_out & pl.lit(bool(named.plain_rows[-1] >= _FEWEST_ROWS))),
    )
    # Among many titles or reviews that have the word, one may add up by chance.
    lone = evidence.filter("is_once", "has_figures", ~pl.col("is_at_edge"))
    if 2 * lone["adds_up"].sum() < len(lone):
        is_lone = pl.col("is_once") & ~pl.col("is_at_edge")
        evidence = evidence.with_columns(pl.col("adds_up") & ~is_lone)
    is_once, has_gap = pl.col("is_once").all(), pl.col("has_gap").all()
    agreeing = pl.col("adds_up").sum()
    by_figures = (agreeing > 0) & (agreeing >= _AGREEING * pl.col("has_figures").sum())
    by_edge = is_once & (pl.col("is_at_edge") & pl.col("stands_out")).all()
    in_groups = pl.lit(named.close_groups)
    by_groups = in_groups & (is_once | has_gap)
    is_apart = (pl.col("row").diff() != 1).all()  # a level comes twice running, sooner or later
    is_placed = (
        pl.col("is_bare").all() & ~is_once & (in_groups | (has_gap & pl.col("is_at_edge").any()))
    )
    labels = evidence.group_by("label").agg(
        sure=by_figures | by_edge | by_groups, likely=is_apart & is_placed
    )
    unsure = labels.filter(~pl.col("sure"), "likely")
    return set(labels.filter("sure")["label"]), set(unsure["label"])


def _sum_a_run(named: _Named) -> Array:
    """Tell for each row whether it sums the plain rows between it and a named row or an edge."""
    count = len(named.figures)
    own = np.arange(1, count + 1)
    agrees = np.zeros(count, bool)
    steps = [count, *range(1, min(count, _MOST_SUBTOTALS + 1))]
    for step, way in itertools.product(steps, (-1, 1)):
        other = np.clip(own + way * step, 0, count + 1)
        rows, sums, addends = (
            way * (running[other] - running[own])
            for running in (named.plain_rows, named.sums, named.addends)
        )
        agrees |= adds_up(named.figures, named.units, sums, addends, rows)
        if agrees.all():
            break
    return agrees


def _collect(
    blocks: Iterable[pl.DataFrame],
    places: list[str],
    searched: list[str],
    levels: Collection[str],
    has_decimal_comma: bool,
) -> _Named | None:
    collector = None
    for cells in blocks:
        if cells.is_empty():
            continue
        cells = cells.select(*places, "row", labels_of(cells, searched, levels))
        if collector is None:
            plain = cells.filter(pl.col("label").is_null()).select(places)
            collector = _Collector(places, number_spellings(plain, has_decimal_comma))
        collector.add(cells)
    return collector.named() if collector and collector.counts else None


class _Collector:
    """Gathers the evidence on the named rows, a block at a time."""

    def __init__(self, places: list[str], spellings: dict[str, Spelling]) -> None:
        self._places, self._spellings = places, spellings
        self.counts = Counter[str]()
        self._cells: list[pl.DataFrame] = []
        # A row of running totals holds the plain rows, the sums, and the addends.
        self._running = [np.zeros((1, 1 + 2 * len(spellings)))]
        self._of_plain_rows = self._running[0][0]
        self._of_all_rows = self._running[0][0]
        self._gaps = np.zeros(len(places))
        self._breaks = 0  # runs of named rows between two plain ones
        self._changes = np.zeros((2, len(places)))  # by column: within runs, and across breaks
        self._last_plain = pl.DataFrame()
        self._last = pl.DataFrame()

    def add(self, cells: pl.DataFrame) -> None:
        is_plain = cells["label"].is_null()
        amounts = self._amounts(cells)
        running = self._of_plain_rows + (amounts * is_plain.to_numpy()[:, None]).cumsum(axis=0)
        self._of_plain_rows = running[-1]
        self._of_all_rows = self._of_all_rows + amounts.sum(axis=0)
        judged = self._to_judge(cells)
        self._cells.append(cells[judged])
        self._running.append(running[judged])
        self._last = cells.tail(1)
        named_above = (~is_plain).cum_sum().cast(pl.Int64) + self.counts.total()
        self.counts.update(dict(cells["label"].drop_nulls().value_counts().iter_rows()))
        self._add_plain(cells.select(*self._places, named_above=named_above).filter(is_plain))

    def _amounts(self, cells: pl.DataFrame) -> Array:
        figures = figures_of(cells, self._spellings)
        return np.column_stack([np.ones(len(cells)), figures, figures != 0])

    def _to_judge(self, cells: pl.DataFrame) -> Array:
        named = cells.select("label", at=pl.int_range(pl.len())).drop_nulls("label")
        earlier = [self.counts[label] for label in named["label"].to_list()]
        place = pl.int_range(pl.len()).over("label") + pl.Series(earlier, dtype=pl.Int64)
        return named.filter(place < _MOST_JUDGED)["at"].to_numpy()

    def _add_plain(self, plain: pl.DataFrame) -> None:
        if plain.is_empty():
            return
        values = pl.col(self._places)
        self._gaps += plain.select((values.str.strip_chars() == "").sum()).row(0)
        rows = pl.concat([self._last_plain, plain]) if len(self._last_plain) else plain
        # A pivot table writes a group's name only in its first row.
        rows = rows.with_columns(values.replace("", None).forward_fill())
        changed = rows.select(pl.all() != pl.all().shift())[1:]
        self._breaks += int(changed["named_above"].sum())
        for is_break in (False, True):
            counts = changed.filter(named_above=is_break).select(values.sum())
            self._changes[int(is_break)] += counts.row(0)
        self._last_plain = rows.tail(1)

    def named(self) -> _Named:
        cells = pl.concat(self._cells)
        running = np.vstack([*self._running, self._of_plain_rows])
        sums, addends = np.hsplit(running[:, 1:], 2)
        rows = self._of_plain_rows[0]
        is_full = self._gaps < (1 - _FULL) * rows
        is_gap = cells.select(pl.col(self._places).str.contains(_NO_VALUE)).to_numpy()
        within, across = self._changes
        groups = self._breaks + 1  # each of which would have its total, and mostly several rows
        has_groups = 1 < groups <= self.counts.total() and rows >= 2 * groups
        return _Named(
            cells=cells,
            counts=self.counts,
            figures=figures_of(cells, self._spellings),
            units=units_of(cells, self._spellings),
            plain_rows=running[:, 0],
            sums=sums,
            addends=addends,
            has_gap=(is_gap & is_full).any(axis=1),
            close_groups=has_groups and bool(((within == 0) & (across == self._breaks)).any()),
            last_row=self._last["row"][0] if self._last_sums_the_table() else None,
        )

    def _last_sums_the_table(self) -> bool:
        if self._last["label"][0] is None:
            return False
        above = self._of_all_rows - self._amounts(self._last)
        sums, addends = np.hsplit(above[:, 1:], 2)
        figures = figures_of(self._last, self._spellings)
        units = units_of(self._last, self._spellings)
        if above[0, 0] < _FEWEST_ROWS:  # a few small counts often add up by chance
            return bool(is_precise_sum(figures, units, sums, addends).any())
        return bool(adds_up(figures, units, sums, addends, above[:, 0])[0])
