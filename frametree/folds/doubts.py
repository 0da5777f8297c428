"""Make the folds that test a chosen tree on rows that may come: later ones, or of new units.

A fit cannot know whether its new rows will bring other countries or later years. So these folds do
not choose the tree. They only say what it would score if they did.
"""

import functools
import itertools
from dataclasses import replace

from frametree.encode.block import join_blocks
from frametree.encode.encoding import Encoding
from frametree.encode.row_names import MANY_VALUES
from frametree.encode.tags import Scheme
from frametree.folds import headers
from frametree.folds.clocks import Clock, columns_of_clock, find_dates, find_steps
from frametree.folds.groups import group_division
from frametree.folds.ids import WIDEST_COUNTER, is_counter
from frametree.folds.lots import rows_in_share
from frametree.folds.order import followed_counter, neighbour_division
from frametree.folds.periods import ahead_of, periods_of
from frametree.folds.rows import Column, Division, OneBlock, Rows, columns_of
from frametree.folds.value_sums import count_by_value, sum_by_value
from frametree.options import Options

_FEWEST_YEARS = 3
_MOST_NEW = 2  # columns that are tested for new values
# A number is taken to mark units if its own values explain this share of the target's variance.
_LEAST_MEMORISED = 0.1
# It is screened for that, on a sample, if it is among the few that the tree gains most by.
_MOST_SCREENED = 3
_LEAST_GAIN = 0.03
_SCREENED_ROWS = 10_000
_LEAST_GAIN_BY_DATE = 0.05  # for the tree to be tested further ahead


def further_ahead(rows: Rows, gains: dict[int, float]) -> list[Division]:
    """Return folds that lie far from their training rows, if the tree relies on its date.

    Most periods lie between others, so a tree that follows a season or a drift does well on them.
    Yet it gives every row to come the level of its last dates. `gains` has the features that the
    tree uses, each with the share of the error that it removes.
    """
    encoding = rows.encoding
    regressors = {column.source for column in encoding.roles.regressors}
    for scheme in encoding.schemes:
        dates = set(columns_of_clock(scheme.column)) if scheme.kind == "periods" else set()
        dated = [index for index in gains if encoding.features[index].source in dates]
        gain = sum(gains[index] for index in dated if not _has_come_round(index, encoding))
        if gain >= _LEAST_GAIN_BY_DATE or dates & regressors:
            return ahead_of(scheme, encoding.n_folds)
    return []


def _has_come_round(index: int, encoding: Encoding) -> bool:
    """Tell whether a feature is a part of a date whose later values the table has all shown."""
    part = encoding.features[index].part
    if part == "month":
        return bool(encoding.value_counts[index].rows.all())
    return bool(part)


def by_columns(rows: Rows, gains: dict[int, float], options: Options) -> list[Division]:
    """Return folds by a year or another step of time, and by values that may be new."""
    divisions: list[Division] = []
    if _may_test_time(rows, options):
        encoding = rows.encoding
        dates = find_dates(encoding) if encoding.roles.groups else []  # or else they were tuned for
        clocks = [*dates, *find_steps(encoding)]
        found = (periods_of(rows, clock, _FEWEST_YEARS) for clock in clocks)
        divisions += itertools.islice(filter(None, found), 1)
    if options.ids is not None:
        schemes = *rows.encoding.schemes, *(division.scheme for division in divisions)
        taken = {name for scheme in schemes for name in columns_of_clock(scheme.column)}
        by_input = _gains_by_input(gains, rows.encoding)
        divisions += _new_values(rows, {n: gain for n, gain in by_input.items() if n not in taken})
    return divisions


def _gains_by_input(gains: dict[int, float], encoding: Encoding) -> dict[str, float]:
    """Add up the gains of each column's features. A regressor with no split has none."""
    by_input = dict.fromkeys((column.source for column in encoding.roles.regressors), 0.0)
    for index, gain in gains.items():
        source = encoding.features[index].source
        by_input[source] = by_input.get(source, 0.0) + gain
    return by_input


def by_order(rows: Rows, tested: list[str | None], options: Options) -> list[Division]:
    """Return folds that keep neighbouring rows together, if those are alike."""
    encoding = rows.encoding
    # Counted rows are repeated side by side, and a unit's rows often lie so.
    has_alike_neighbours = encoding.roles.count or encoding.schemes[0].kind in ("groups", "id")
    if has_alike_neighbours or not _may_test_time(rows, options):
        return []
    blocks = neighbour_division(rows)
    if blocks is None:
        return []
    counter = followed_counter(rows)
    if counter is None:
        return [blocks]
    return [] if counter.feature.name in tested else [_by_counter(rows, counter) or blocks]


def _may_test_time(rows: Rows, options: Options) -> bool:
    is_tuned_for = any(scheme.kind == "periods" for scheme in rows.encoding.schemes)
    return options.time == "auto" and not is_tuned_for


def _by_counter(rows: Rows, counter: Column) -> Division | None:
    """Return folds by a number that the rows follow. It may count time, or number units."""
    name = counter.feature.name
    is_time = headers.ANY_TIME.matches(name) or headers.STEP.matches(name)
    if is_time or is_counter(rows, counter, WIDEST_COUNTER):
        return periods_of(rows, Clock.of_keys(counter))
    return _by_values(rows, counter) if _has_many_that_recur(rows, counter) else None


def _new_values(rows: Rows, gains: dict[str, float]) -> list[Division]:
    """Return folds by those inputs whose many values recur, and may each mark a unit."""
    columns = columns_of(rows.encoding)
    by_gain = sorted(gains, key=lambda name: -gains[name])
    recurring = [columns[name] for name in by_gain if name in columns]
    recurring = [column for column in recurring if _has_many_that_recur(rows, column)]
    levels = [column for column in recurring if _has_levels(column)]
    numbers = [c for c in recurring if not _has_levels(c) and gains[c.feature.name] >= _LEAST_GAIN]
    chosen = levels
    if numbers or len(levels) > _MOST_NEW:
        sample = _sample_of(rows)
        memorised = {
            column.feature.name: _memorised(sample, column)
            for column in (*levels[: 2 * _MOST_SCREENED], *numbers[:_MOST_SCREENED])
        }

        def share_of(column: Column) -> float:
            return memorised.get(column.feature.name, 0.0)

        chosen = sorted(levels, key=share_of, reverse=True)
        # Many columns may mark the same units, so one number is tested at most, and only for more.
        least = max(map(share_of, levels), default=0) + _LEAST_MEMORISED
        if numbers and share_of(mark := max(numbers, key=share_of)) >= least:
            chosen.insert(0, mark)
    return [_by_values(rows, column) for column in chosen[:_MOST_NEW]]


def _by_values(rows: Rows, column: Column) -> Division:
    scheme = Scheme("groups", column.feature.name)
    return group_division(scheme, column, count_by_value(rows, column), rows.encoding)


def _sample_of(rows: Rows) -> Rows:
    share = _SCREENED_ROWS / rows.encoding.rows
    if share >= 1:
        return rows
    block = join_blocks(list(rows.by_part(functools.partial(rows_in_share, share))))
    return OneBlock(block, replace(rows.encoding, rows=len(block)))


def _memorised(rows: Rows, column: Column) -> float:
    """Return the share of the target's variance that new values of a column would lose."""
    shares = sum_by_value(rows, column.keys).variance_shares()
    return shares.by_value if _has_levels(column) else shares.memorised


def _has_levels(column: Column) -> bool:
    """Tell whether a column is split by subsets of its values, as a category or a code is."""
    return column.feature.kind == "category" or column.feature.code_length is not None


def _has_many_that_recur(rows: Rows, column: Column) -> bool:
    """Tell from the profile. Numbers of so many values that they were binned are measurements."""
    if column.position is None or column.feature.is_temporal:
        return False
    counts = rows.encoding.value_counts[column.position]
    recurring = counts.rows[counts.rows > 1]
    is_most = 2 * recurring.sum() > rows.encoding.counted_rows
    return bool(counts.is_exact and len(recurring) > MANY_VALUES and is_most)
