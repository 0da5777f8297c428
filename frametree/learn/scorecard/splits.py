"""Find a node's best split in its histograms of moments.

A column's bins are first searched in 32 cells that span the node, and the best column's then one by
one, near its best cut.
"""

from typing import NamedTuple

import numpy as np

from frametree.learn.scorecard.changes import Changes
from frametree.learn.scorecard.columns import Columns
from frametree.learn.scorecard.moments import (
    DESCENT,
    HESSIAN,
    N_MOMENTS,
    N_REGRESSORS,
    N_VARIABLES,
    ROWS,
    WEIGHT,
    Histograms,
    Regressors,
    add_moments,
    choose_regressors,
    explained,
    fill_histograms,
    product_at,
    set_moments,
    set_regressor,
)
from frametree.learn.scorecard.selection import TIE
from frametree.learn.scorecard.slots import FEWEST_ROWS, FIRST_LEVEL, MISSING_SLOT, OTHER_SLOT
from frametree.learn.scorecard.term_table import CONSTANT
from frametree.learn.scorecard.tree_state import CLEAR_GAIN, NO_SPLIT, Nodes, TreeRows
from frametree.learn.scorecard.working import RIDGE
from frametree.model.walk import is_heavier
from frametree.runtime.compiled import Array, helper, passed_whole, signed
from frametree.runtime.compiled.vectors import aligned_empty, aligned_zeros
from frametree.search.limits import Job
from frametree.search.state import NodeLimits
from frametree.search.subsets import sort_groups
from frametree.significance import best_subset_gain

_CELLS = 32
_LAST_BIN = 255
_LEVEL_PRIOR = 2.0  # times the ridge, which keeps small levels from the ends of their order


@passed_whole
class Splitter(NamedTuple):
    """What the search needs, and its scratch space."""

    histograms: Histograms
    regressors: Regressors
    limits: NodeLimits
    least_gain: float  # in units of a node's noise
    allowed: Array  # the features that may be split
    feature_of_column: Array
    is_category: Array  # by feature, as are the next two
    last_bin: Array
    highest: Array  # the last bin that the node may hold
    tried: Array  # a few features
    total: Array  # the moments of the sample
    left: Array
    side: Array
    cells: Array  # those of one category that have rows
    order: Array
    scores: Array


def splitter_for(columns: Columns, job: Job, least_gain: float, lines: Array) -> Splitter:
    """`lines` has by slot the whole line of each column of numbers."""
    is_category = job.layout.is_category
    n_bins = [bins.size for bins in columns.bins]
    n_cells = np.where(is_category, n_bins, 1 + _CELLS)
    histograms = Histograms(
        binned=columns.binned,
        first_cell=np.append(0, n_cells.cumsum()),
        lowest=np.ones(len(n_cells), np.int64),
        shifts=np.zeros(len(n_cells), np.int64),
        moments=aligned_empty(n_cells.sum(), N_MOMENTS).view(np.float64),
        of_row=aligned_zeros(N_MOMENTS).view(np.float64),
        variables=np.empty(N_VARIABLES),
    )
    regressors = Regressors(
        np.zeros(N_REGRESSORS, np.int64),
        np.zeros(len(lines)),
        lines,
        np.zeros(len(columns.features)),
    )
    allowed = np.flatnonzero(job.is_allowed)
    return Splitter(
        histograms=histograms,
        regressors=regressors,
        limits=job.limits,
        least_gain=least_gain,
        allowed=allowed,
        feature_of_column=columns.features,
        is_category=is_category,
        last_bin=np.array([bins.last_filled for bins in columns.bins]),
        highest=np.empty(len(n_cells), np.int64),
        tried=np.empty(N_REGRESSORS, np.int64),
        total=np.empty(N_MOMENTS),
        left=np.empty(N_MOMENTS),
        side=np.empty(N_MOMENTS),
        cells=np.empty(n_cells.max(), np.int64),
        order=np.empty(n_cells.max(), np.int64),
        scores=np.empty(n_cells.max()),
    )


@helper
def find_split(
    tree: TreeRows,
    changes: Changes,
    splitter: Splitter,
    nodes: Nodes,
    node: int,
    size: int,
    noise: float,
) -> None:
    """Note in a node's record the split that gains most on the sample, if any is allowed."""
    record = nodes.records[node]
    record["feature"] = NO_SPLIT
    record["gain"] = -np.inf
    choose_regressors(tree.rows.first_slot, changes, nodes.curves[node], splitter.regressors)
    _span_the_node(splitter, nodes, node)
    features = splitter.allowed
    is_forced = node == 0 and splitter.limits.first_column >= 0
    if is_forced:
        splitter.tried[0] = splitter.limits.first_column
        features = splitter.tried[: signed(_holds(splitter.allowed, splitter.tried[0]))]
    _search(tree, splitter, features, size, noise, record, nodes.goes_left[node])
    if record["gain"] > CLEAR_GAIN * noise and not is_forced:
        count = _turn_about(tree, changes, splitter, nodes.curves[node], record["feature"])
        _search(tree, splitter, splitter.tried[:count], size, noise, record, nodes.goes_left[node])


@helper
def _turn_about(
    tree: TreeRows, changes: Changes, splitter: Splitter, curve: Array, feature: int
) -> int:
    """Make a split's feature a regressor. List and count, in `tried`, those that were before.

    If a split changes another column's slope, a split of that column may change this one's more.
    """
    regressors = splitter.regressors
    column = signed(CONSTANT)
    for index in range(len(changes.columns)):
        if splitter.feature_of_column[changes.columns[index]] == feature:
            column = changes.columns[index]
    count = 0
    for place in range(N_REGRESSORS):
        splitter.tried[count] = splitter.feature_of_column[regressors.columns[place]]
        count += regressors.columns[place] != CONSTANT
    is_new = column != CONSTANT and not _holds(regressors.columns, column)
    last = signed(N_REGRESSORS - 1)
    if not (
        is_new and set_regressor(tree.rows.first_slot, changes, curve, regressors, last, column)
    ):
        count = 0
    return count


@helper
def _holds(items: Array, item: int) -> bool:
    is_held = False
    for index in range(len(items)):
        is_held |= items[index] == item
    return is_held


@helper
def _search(
    tree: TreeRows,
    splitter: Splitter,
    features: Array,
    size: int,
    noise: float,
    record: np.void,
    goes_left: Array,
) -> None:
    """Search these features for a split that beats the record's, and then refine its cut."""
    histograms = splitter.histograms
    while len(features):
        fill_histograms(tree, size, splitter.regressors, histograms, features)
        for moment in range(N_MOMENTS):
            splitter.total[moment] = 0
        for cell in range(
            histograms.first_cell[features[0]], histograms.first_cell[features[0] + 1]
        ):
            add_moments(splitter.total, 1.0, histograms.moments[cell])
        ridge = RIDGE * splitter.total[HESSIAN] / splitter.total[ROWS]
        set_moments(splitter.side, splitter.total, 0.0, splitter.total)
        unsplit = explained(splitter.side, ridge)
        gain_before = record["gain"]
        for index in range(len(features)):
            if splitter.is_category[features[index]]:
                _search_levels(splitter, features[index], ridge, unsplit, noise, record, goes_left)
            else:
                _search_cuts(splitter, features[index], ridge, unsplit, record)
        best = record["feature"]
        if record["gain"] <= CLEAR_GAIN * noise:
            return
        if (
            record["gain"] == gain_before
            or record["last_left"] == _LAST_BIN
            or not histograms.shifts[best]
        ):
            return
        histograms.lowest[best] = max(record["last_left"] - _CELLS // 2, 1)
        histograms.shifts[best] = 0
        splitter.tried[0] = best
        features = splitter.tried[:1]


@helper
def _span_the_node(splitter: Splitter, nodes: Nodes, node: int) -> None:
    """Lay each column's cells over the bins that the cuts above a node have left it."""
    lowest = splitter.histograms.lowest
    highest = splitter.highest
    for feature in range(len(lowest)):
        lowest[feature] = 1
        highest[feature] = splitter.last_bin[feature]
    while node:
        above = nodes.records[nodes.records[node]["parent"]]
        feature = above["feature"]
        if node == above["left"]:
            highest[feature] = min(highest[feature], above["last_left"])
        else:
            lowest[feature] = max(lowest[feature], above["first_right"])
        node = nodes.records[node]["parent"]
    for feature in range(len(lowest)):
        shift = 0
        if splitter.is_category[feature]:
            lowest[feature] = 1
        else:
            while (highest[feature] - lowest[feature]) >> shift >= _CELLS:
                shift += 1
        splitter.histograms.shifts[feature] = shift


@helper
def _gain_of_sides(splitter: Splitter, ridge: float) -> float:
    """Return what the regressions explain on `left` and on the rest, or -inf past the limits."""
    left = splitter.left
    total = splitter.total
    fewest = min(left[ROWS], total[ROWS] - left[ROWS])
    lightest = min(left[WEIGHT], total[WEIGHT] - left[WEIGHT])
    if fewest < splitter.limits.min_leaf * (1 - TIE) or lightest < splitter.limits.min_weight:
        return -np.inf
    set_moments(splitter.side, total, -1.0, left)
    on_the_right = explained(splitter.side, ridge)
    set_moments(splitter.side, left, 0.0, left)
    return on_the_right + explained(splitter.side, ridge)


@helper
def _beats(gain: float, unsplit: float, record: np.void) -> bool:
    return gain - TIE * (abs(gain) + unsplit) > record["gain"]  # type: ignore[no-any-return]


@helper
def _search_cuts(
    splitter: Splitter, feature: int, ridge: float, unsplit: float, record: np.void
) -> None:
    """Try a cut after each cell, with missing values on either side. The last sets them apart."""
    histograms = splitter.histograms
    cells = histograms.moments[histograms.first_cell[feature] : histograms.first_cell[feature + 1]]
    has_missing = cells[MISSING_SLOT, ROWS] > 0
    for missing_left in range(1 + has_missing):
        set_moments(splitter.left, cells[MISSING_SLOT], missing_left - 1.0, cells[MISSING_SLOT])
        rows_to_come = splitter.total[ROWS] - cells[MISSING_SLOT, ROWS]
        for cell in range(1, len(cells)):
            if not cells[cell, ROWS]:
                continue
            add_moments(splitter.left, 1.0, cells[cell])
            rows_to_come -= cells[cell, ROWS]
            gain = _gain_of_sides(splitter, ridge) - unsplit
            if _beats(gain, unsplit, record):
                last_left = histograms.lowest[feature] + (cell << histograms.shifts[feature]) - 1
                weight = splitter.left[WEIGHT]
                is_left_heavier = is_heavier(weight, splitter.total[WEIGHT] - weight)
                record["feature"] = feature
                record["gain"] = gain
                record["last_left"] = last_left if rows_to_come > 0.5 else _LAST_BIN
                record["missing_left"] = missing_left == 1 if has_missing else is_left_heavier


@helper
def _search_levels(
    splitter: Splitter,
    feature: int,
    ridge: float,
    unsplit: float,
    noise: float,
    record: np.void,
    goes_left: Array,
) -> None:
    """Try each prefix of the levels, in the order of their slopes on each variable in turn."""
    histograms = splitter.histograms
    cells = histograms.moments[histograms.first_cell[feature] : histograms.first_cell[feature + 1]]
    count = _list_levels(splitter, cells)
    by_chance = noise * best_subset_gain(count) if count > 2 and splitter.limits.guard else 0.0
    for variable in range(N_VARIABLES if count > 2 else count - 1):
        for place in range(count):
            moments = cells[splitter.cells[place]]
            weight = moments[product_at(variable, variable)] + _LEVEL_PRIOR * ridge
            splitter.scores[place] = moments[DESCENT + variable] / weight
        sort_groups(splitter.order, splitter.scores, count)
        set_moments(splitter.left, splitter.total, -1.0, splitter.total)
        n_left = 0
        for place in range(count - 1):
            add_moments(splitter.left, 1.0, cells[splitter.cells[splitter.order[place]]])
            gain = _gain_of_sides(splitter, ridge) - unsplit - by_chance
            if _beats(gain, unsplit, record):
                weight = splitter.left[WEIGHT]
                record["feature"] = feature
                record["gain"] = gain
                record["others_left"] = is_heavier(weight, splitter.total[WEIGHT] - weight)
                n_left = place + 1
        if n_left:
            _note_sides(splitter, count, n_left, record, goes_left[: len(cells)])


@helper
def _list_levels(splitter: Splitter, cells: Array) -> int:
    """List the cells that have rows, once the guard has pooled the rare levels. Count them."""
    if splitter.limits.guard:
        for cell in range(FIRST_LEVEL, len(cells)):
            if 0 < cells[cell, ROWS] < FEWEST_ROWS:
                add_moments(cells[OTHER_SLOT], 1.0, cells[cell])
                cells[cell, ROWS] = 0
    count = 0
    for cell in range(len(cells)):
        splitter.cells[count] = cell
        count += cells[cell, ROWS] > 0
    return count


@helper
def _note_sides(
    splitter: Splitter, count: int, n_left: int, record: np.void, goes_left: Array
) -> None:
    """Give each bin its side. A level with no rows goes with the rare ones, or else the heavier."""
    record["missing_left"] = record["others_left"]
    for place in range(count):
        cell = splitter.cells[splitter.order[place]]
        if cell == OTHER_SLOT:
            record["others_left"] = place < n_left
        if cell == MISSING_SLOT:
            record["missing_left"] = place < n_left
    for cell in range(len(goes_left)):
        goes_left[cell] = record["others_left"]
    for place in range(count):
        goes_left[splitter.cells[splitter.order[place]]] = place < n_left
    goes_left[MISSING_SLOT] = record["missing_left"]
