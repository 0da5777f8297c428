"""Search each node again on bootstrap resamples, to show which splits other rows would change."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.edit.fit_options import date_index_of
from frametree.edit.node_search import NodeSearch, search_of
from frametree.edit.reading import read_sample
from frametree.edit.refit import splits_on_calendar
from frametree.edit.sample import Sample
from frametree.encode.block import Block
from frametree.encode.coded_block import CodedBlock
from frametree.encode.encoding import Encoding
from frametree.features.feature import Feature
from frametree.features.keys import MISSING, integer_keys, value_hashes
from frametree.features.periods import period_numbers
from frametree.folds.clocks import find_dates
from frametree.folds.hashing import feature_scales, hash_features
from frametree.model.cuts import float_thresholds, whole_thresholds
from frametree.model.grown import Grown
from frametree.model.model import Model
from frametree.model.predict import leaf_ids
from frametree.model.walk import TEST
from frametree.options.checks import check_count
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers
from frametree.search import strategy
from frametree.sources.inputs import Data
from frametree.sources.source import Source
from frametree.sources.text_columns import for_a_fit

_PERIODS = 20  # the folds' five would give too few different resamples
_THREADED_ROWS = 20_000
_SCHEMA = {
    "node": pl.Int64,
    "split": pl.String,
    "same_column": pl.Float64,
    "cut_low": pl.Float64,
    "cut_high": pl.Float64,
    "runner_up": pl.String,
}


class _Stability(NamedTuple):
    """The figures of one node, which are all None if no row reaches it."""

    same_column: float | None = None
    cut_low: float | None = None
    cut_high: float | None = None
    runner_up: str | None = None


class _Resample(NamedTuple):
    """What the search found on one resample."""

    winner: int | None  # the feature with the best split
    cut: np.void | None  # the best test on the node's own feature, if that is split by a cut


def stability(
    model: Model, data: Data, repeats: int, seed: int, branch_text: Callable[[Model, int], str]
) -> pl.DataFrame:
    """Return a row for each split. `branch_text` words the branch that leads to a node."""
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)
    clusterings = model.header.held_out_whole
    read_anyway = "", *model.columns, *date_index_of(model)  # copies have no column
    sample = read_sample(model, data, [name for _, name in clusterings if name not in read_anyway])
    search = search_of(sample.refitter(needs_calendar=splits_on_calendar(model)))
    clusters = [
        cluster
        for held_out, name in clusterings
        if (cluster := _clusters(held_out, name, sample, search)) is not None
    ]
    draws = _cluster_bootstrap(clusters or [np.arange(len(search.block))], repeats, seed)
    leaf = leaf_ids(model, sample.frame)
    rows = []
    for node in np.flatnonzero(~model.shape.is_leaf).tolist():
        reaches = model.shape.is_within(leaf, node)
        figures = _Stability()
        if reaches.any():
            feature = search.problem.layout.names.index(model.table["feature"][node])
            figures = _stability_of_node(search.on_rows(reaches), draws[:, reaches], feature)
        rows.append((node, branch_text(model, node + 1), *figures))
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _clusters(held_out: str, name: str, sample: Sample, search: NodeSearch) -> Array | None:
    """Number each row's cluster from 0, or return None if the rows lack its column.

    A row whose column is missing is a cluster by itself.
    """
    clocks = {clock.name: clock for clock in find_dates(search.encoding) if not clock.is_date}
    if held_out == "copies":
        keys = hash_features(feature_scales(search.encoding), search.block).view(np.int64)
    elif held_out == "periods" and name in clocks:
        times = pl.Series(clocks[name].times(search.block))
        keys = _period_keys(times.replace(MISSING, None))
    elif name not in sample.frame.columns:
        return None
    elif held_out == "periods":
        keys = _period_keys(_times_in(sample, name))
    else:
        keys = value_hashes(Feature(name, "number"), sample.frame.get_column(name))
    keys = np.where(keys == MISSING, -1 - np.arange(len(keys)), keys)
    return np.asarray(np.unique(keys, return_inverse=True)[1])


def _times_in(sample: Sample, name: str) -> pl.Series:
    """Return a column in a type that sorts by time, as whole days if it has enough of them."""
    times = for_a_fit(Source("polars", sample.source.frame), [name]).collect([name])[name]
    if times.dtype in (pl.String, pl.Categorical):
        labels = times.cast(pl.String)
        levels = labels.drop_nulls().unique()
        numbers = period_numbers(levels)
        return labels if numbers is None else labels.replace_strict(levels, pl.Series(numbers))
    if times.dtype.is_float():
        return times.fill_nan(None)
    has_days = times.dtype == pl.Datetime and times.dt.date().n_unique() >= _PERIODS
    return times.dt.date() if has_days else times


def _period_keys(times: pl.Series) -> Array:
    """Divide the rows into periods of about equal size."""
    return integer_keys(_PERIODS * (times.rank("min").cast(pl.Int64) - 1) // len(times))


def _cluster_bootstrap(clusterings: list[Array], repeats: int, seed: int) -> Array:
    """Return how often each resample draws each row. The draws of crossed clusterings multiply."""
    rng = np.random.default_rng(seed)
    draws = np.ones((repeats, len(clusterings[0])), np.uint16)
    for cluster in clusterings:
        n_clusters = cluster.max() + 1
        for row_draws in draws:
            drawn = rng.integers(n_clusters, size=n_clusters)
            row_draws *= np.bincount(drawn, minlength=n_clusters).astype(np.uint16)[cluster]
    return draws


def _stability_of_node(search: NodeSearch, draws: Array, feature: int) -> _Stability:
    features = search.encoding.features
    resamples = _search_resamples(search, draws, feature)
    wins = Counter(resample.winner for resample in resamples)
    cuts = [resample.cut for resample in resamples if resample.cut is not None]
    cut_low, cut_high = _middle_of_cuts(np.array(cuts, TEST), feature, search.encoding)
    rival = next((index for index, _ in wins.most_common() if index not in (feature, None)), None)
    if rival is None and len(features) > 1:  # it always won, so see what would without it
        rival = _root_feature(search.barring(feature).best_split())
    runner_up = None if rival is None else features[rival].name
    return _Stability(wins[feature] / len(draws), cut_low, cut_high, runner_up)


def _search_resamples(search: NodeSearch, draws: Array, feature: int) -> list[_Resample]:
    """Search each resample that has some of the node's rows."""
    feature_search = search.on_feature(feature)
    has_cut = not search.encoding.features[feature].has_levels
    rows = np.arange(len(search.block))

    def best_split(among: NodeSearch, block: Block | CodedBlock) -> Grown:
        return replace(among, problem=among.problem._replace(block=block), threads=1).best_split()

    def search_resample(row_draws: Array) -> _Resample:
        drawn = np.repeat(rows, row_draws)
        stump = best_split(search, _take(all_rows, drawn))
        winner = _root_feature(stump)
        if winner is None or not has_cut:
            return _Resample(winner, None)
        if winner != feature:
            stump = best_split(feature_search, feature_search.block.take(drawn))
        is_split = len(stump.nodes) > 1
        return _Resample(winner, stump.tests[stump.nodes["first_test"][0]] if is_split else None)

    with Workers(search.threads if len(rows) > _THREADED_ROWS else 1) as workers:
        all_rows = _coded_once(search, workers)
        return list(workers.stream(search_resample, filter(np.any, draws)))


def _middle_of_cuts(
    tests: Array, feature: int, encoding: Encoding
) -> tuple[float, float] | tuple[None, None]:
    """Return the 5th and 95th percentiles of these tests' thresholds."""
    if encoding.has_float_keys[feature]:
        thresholds = float_thresholds(tests["cut"], tests["above"])
    else:
        thresholds, _ = whole_thresholds(feature, tests["cut"], tests["above"], encoding)
    finite = thresholds[np.isfinite(thresholds)]
    if not len(finite):
        return None, None
    low, high = np.quantile(finite, [0.05, 0.95], method="inverted_cdf")
    return low, high


def _coded_once(search: NodeSearch, workers: Workers) -> Block | CodedBlock:
    """Code the rows if the search would, so that no resample needs to."""
    _, layout, criterion, _ = search.problem
    is_supported = strategy.can_use_histograms(
        criterion, search.limits.finds_surrogates, any(layout.directions)
    )
    if is_supported and strategy.is_worth_compiling(criterion, layout.n_rows):
        return strategy.in_fastest_form(search.block, layout, workers)
    return search.block


def _take(block: Block | CodedBlock, rows: Array) -> Block | CodedBlock:
    """Return these rows, which stay coded if they were."""
    if isinstance(block, Block):
        return block.take(rows)
    codes = block.codes._replace(by_feature=block.codes.by_feature.take(rows, 1))
    return CodedBlock(block.stored.take(rows), codes)


def _root_feature(grown: Grown) -> int | None:
    if len(grown.nodes) == 1:
        return None
    return int(grown.tests["column"][grown.nodes["first_test"][0]])
