"""Decide which of the rows that are named like totals are totals.

A name is not enough, since "Total" may be a level. The rows' figures or their positions must agree.
A row with such a name is "named", and any other is "plain".
"""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.sources.sums import (
    Figures,
    Sums,
    adds_up,
    figures_of,
    is_precise_sum,
    number_spellings,
    values_of,
)
from frametree.sources.total_names import BARE_TOTAL, labels_of
from frametree.text.spelling import Spelling

_MOST_JUDGED = 1000  # rows of one name, which then speak for the rest
_MOST_SUBTOTALS = 100  # that a total below the grand total may cover
_AGREEING = 0.8  # of a name's rows; a few may fail, by rounding or a suppressed figure
_FEWEST_ROWS = 10  # in a shorter table, any row is likely to stand at an edge
_FULL = 0.95  # a missing cell stands out in a column that more than this share of plain rows fill
_NO_VALUE = r"(?i)^\W*(all)?\W*$"


class Totals(NamedTuple):
    """The rows of a table that are totals."""

    labels: set[str]  # every row with one of these is a total
    last_row: int | None  # if it sums the whole table, even though its name is also a level's
    doubtful: pl.DataFrame  # the rows of a name that is as likely to be a level


class _Named(NamedTuple):
    """The named rows that are judged, in order, and the evidence on them."""

    cells: pl.DataFrame  # with each one's `row` and `label`
    counts: Counter[str]  # of every label's rows, judged or not
    figures: Figures
    running: Sums  # of the plain rows above: the top, each named row, and the foot
    has_missing: Array  # the row has no value in a column that the plain rows fill
    end_groups: bool  # some column changes its value at these rows, and nowhere else
    last_row: int | None  # as in `Totals`


def find_totals(
    blocks: Callable[[], Iterable[pl.DataFrame]],
    positions: list[str],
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
    doubtful = pl.DataFrame()
    last_row = None
    while named := _collect(blocks(), positions, searched, levels, has_decimal_comma):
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
    """Return the labels of totals, and those that the data leaves in doubt.

    A label is a total's if its rows add up, if its one row stands out at an edge of the table, or
    if its rows end the groups of some column.
    """
    is_once = pl.col("is_once").all()
    has_missing = pl.col("has_missing").all()
    end_groups = pl.lit(named.end_groups)

    n_agreeing = pl.col("adds_up").sum()
    by_figures = (n_agreeing > 0) & (n_agreeing >= _AGREEING * pl.col("has_figures").sum())
    by_edge = is_once & (pl.col("is_at_edge") & pl.col("stands_out")).all()
    by_groups = end_groups & (is_once | has_missing)

    is_apart = (pl.col("row").diff() != 1).all()  # a level comes twice running, sooner or later
    is_positioned = end_groups | (has_missing & pl.col("is_at_edge").any())
    is_likely = is_apart & pl.col("is_bare").all() & ~is_once & is_positioned

    by_label = _evidence(named).group_by("label")
    labels = by_label.agg(sure=by_figures | by_edge | by_groups, likely=is_likely)
    unsure = labels.filter(~pl.col("sure"), "likely")
    return set(labels.filter("sure")["label"]), set(unsure["label"])


def _evidence(named: _Named) -> pl.DataFrame:
    """Return a frame of what speaks for each named row being a total."""
    n_plain_above = named.running.n_rows[1:-1]
    n_plain = named.running.n_rows[-1]
    evidence = named.cells.select(
        "row",
        "label",
        is_bare=pl.col("label").str.contains(BARE_TOTAL.pattern),
        is_once=pl.col("label").is_unique(),
        adds_up=_sums_a_run(named),
        has_figures=np.count_nonzero(named.figures.values, axis=1) > 0,
        has_missing=named.has_missing,
        is_at_edge=(n_plain_above == 0) | (n_plain_above == n_plain),
        stands_out=_stands_out(named),
    )
    # Among many titles or reviews that have the word, one may add up by chance.
    lone = evidence.filter("is_once", "has_figures", ~pl.col("is_at_edge"))
    if 2 * lone["adds_up"].sum() < len(lone):
        is_lone = pl.col("is_once") & ~pl.col("is_at_edge")
        evidence = evidence.with_columns(pl.col("adds_up") & ~is_lone)
    return evidence


def _stands_out(named: _Named) -> pl.Expr:
    """Tell for each named row whether it looks unlike the data, even if it does not add up."""
    running = named.running
    # Suppressed or filtered rows may leave a total above the sum of those shown.
    reaches_sum = np.abs(named.figures.values) >= np.abs(running.values[-1])
    is_dominant = (reaches_sum & (running.n_addends[-1] > 1)).any(axis=1)
    n_worded_cells = pl.sum_horizontal(pl.col(pl.String).exclude("label").str.contains(r"\pL"))
    is_of_the_whole = pl.col("label").str.contains(r"(?i)^\W*totals?\W*$")
    looks_like_a_sum = is_of_the_whole & ((n_worded_cells == 1) | pl.Series(is_dominant))
    is_unlike_data = pl.lit(pl.Series(named.has_missing)) | looks_like_a_sum
    has_enough_rows = pl.lit(bool(running.n_rows[-1] >= _FEWEST_ROWS))
    is_grand = pl.col("label").str.contains(r"(?i)^\W*grand")
    return is_grand | (is_unlike_data & has_enough_rows)


def _sums_a_run(named: _Named) -> Array:
    """Tell for each row whether it sums the plain rows between it and a named row or an edge."""
    count = len(named.cells)
    running = named.running
    here = np.arange(1, count + 1)  # each row's index in `running`
    agrees = np.zeros(count, bool)
    # The first step reaches an edge from any row, and the others reach ever further named rows.
    steps = [count, *range(1, min(count, _MOST_SUBTOTALS + 1))]
    for step, direction in itertools.product(steps, (-1, 1)):
        there = np.clip(here + direction * step, 0, count + 1)
        between = Sums(
            n_rows=direction * (running.n_rows[there] - running.n_rows[here]),
            values=direction * (running.values[there] - running.values[here]),
            n_addends=direction * (running.n_addends[there] - running.n_addends[here]),
        )
        agrees |= adds_up(named.figures, between)
        if agrees.all():
            break
    return agrees


def _collect(
    blocks: Iterable[pl.DataFrame],
    positions: list[str],
    searched: list[str],
    levels: Collection[str],
    has_decimal_comma: bool,
) -> _Named | None:
    """Make one pass to gather the evidence on the named rows. Return None if there are none."""
    collector = None
    for cells in blocks:
        if cells.is_empty():
            continue
        cells = cells.select(*positions, "row", labels_of(cells, searched, levels))
        if collector is None:
            plain = cells.filter(pl.col("label").is_null()).select(positions)
            collector = _Collector(positions, number_spellings(plain, has_decimal_comma))
        collector.add(cells)
    return collector.named() if collector and collector.counts else None


class _Collector:
    """The evidence on the named rows, gathered a block at a time.

    A "break" is a run of named rows between two plain ones.
    """

    def __init__(self, positions: list[str], spellings: dict[str, Spelling]) -> None:
        self._positions = positions
        self._spellings = spellings
        self.counts = Counter[str]()
        self._judged: list[pl.DataFrame] = []
        # These three hold `_amounts`, added up.
        zeros = np.zeros(1 + 2 * len(spellings))
        self._running = [zeros]  # over the plain rows above the top, and above each judged row
        self._of_plain_rows = zeros
        self._of_all_rows = zeros
        # These three count plain rows, by column.
        self._n_missing = np.zeros(len(positions))
        self._changes_at_breaks = np.zeros(len(positions))
        self._changes_elsewhere = np.zeros(len(positions))
        self._n_breaks = 0
        self._last_plain = pl.DataFrame()
        self._last = pl.DataFrame()

    def add(self, cells: pl.DataFrame) -> None:
        """Take in the next block, in which a named row has a `label`."""
        is_plain = cells["label"].is_null()
        amounts = self._amounts(cells)
        running = self._of_plain_rows + (amounts * is_plain.to_numpy()[:, None]).cumsum(axis=0)
        self._of_plain_rows = running[-1]
        self._of_all_rows = self._of_all_rows + amounts.sum(axis=0)
        judged = self._to_judge(cells)
        self._judged.append(cells[judged])
        self._running.append(running[judged])
        self._last = cells.tail(1)
        named_above = (~is_plain).cum_sum().cast(pl.Int64) + self.counts.total()
        self.counts.update(dict(cells["label"].drop_nulls().value_counts().iter_rows()))
        self._add_plain(cells.select(*self._positions, named_above=named_above).filter(is_plain))

    def _amounts(self, cells: pl.DataFrame) -> Array:
        """Return what each row adds to the fields of `Sums`, side by side in one matrix."""
        values = values_of(cells, self._spellings)
        return np.column_stack([np.ones(len(cells)), values, values != 0])

    @staticmethod
    def _as_sums(amounts: Array) -> Sums:
        """Name the columns of a matrix that is laid out as `_amounts` does it."""
        values, n_addends = np.hsplit(amounts[:, 1:], 2)
        return Sums(amounts[:, 0], values, n_addends)

    def _to_judge(self, cells: pl.DataFrame) -> Array:
        """Return the indices of the named rows that are among the first with their label."""
        named = cells.select("label", index=pl.int_range(pl.len())).drop_nulls("label")
        earlier = [self.counts[label] for label in named["label"].to_list()]
        rank = pl.int_range(pl.len()).over("label") + pl.Series(earlier, dtype=pl.Int64)
        return named.filter(rank < _MOST_JUDGED)["index"].to_numpy()

    def _add_plain(self, plain: pl.DataFrame) -> None:
        """Count each column's missing cells, and its changes from one plain row to the next."""
        if plain.is_empty():
            return
        values = pl.col(self._positions)
        self._n_missing += plain.select((values.str.strip_chars() == "").sum()).row(0)
        rows = pl.concat([self._last_plain, plain]) if len(self._last_plain) else plain
        # A pivot table writes a group's name only in its first row.
        rows = rows.with_columns(values.replace("", None).forward_fill())
        changed = rows.select(pl.all() != pl.all().shift())[1:]
        is_break = changed["named_above"]
        self._n_breaks += int(is_break.sum())
        self._changes_at_breaks += changed.filter(is_break).select(values.sum()).row(0)
        self._changes_elsewhere += changed.filter(~is_break).select(values.sum()).row(0)
        self._last_plain = rows.tail(1)

    def named(self) -> _Named:
        """Return the evidence, once every block has been added."""
        cells = pl.concat(self._judged)
        running = self._as_sums(np.vstack([*self._running, self._of_plain_rows]))
        n_plain = running.n_rows[-1]
        is_full = self._n_missing < (1 - _FULL) * n_plain
        is_missing = cells.select(pl.col(self._positions).str.contains(_NO_VALUE)).to_numpy()
        n_groups = self._n_breaks + 1  # each of which would have its total, and mostly several rows
        has_groups = 1 < n_groups <= self.counts.total() and n_plain >= 2 * n_groups
        is_group_key = (self._changes_elsewhere == 0) & (self._changes_at_breaks == self._n_breaks)
        return _Named(
            cells=cells,
            counts=self.counts,
            figures=figures_of(cells, self._spellings),
            running=running,
            has_missing=(is_missing & is_full).any(axis=1),
            end_groups=has_groups and bool(is_group_key.any()),
            last_row=self._last["row"][0] if self._last_sums_the_table() else None,
        )

    def _last_sums_the_table(self) -> bool:
        """Tell whether the last row is named, and sums all the rows above, named or not."""
        if self._last["label"][0] is None:
            return False
        above = self._as_sums(self._of_all_rows - self._amounts(self._last))
        figures = figures_of(self._last, self._spellings)
        if above.n_rows[0] < _FEWEST_ROWS:  # a few small counts often add up by chance
            return bool(is_precise_sum(figures, above).any())
        return bool(adds_up(figures, above)[0])
