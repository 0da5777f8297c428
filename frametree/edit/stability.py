"""Search each node again on resamples, to show which splits other rows would have changed."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from frametree.edit.hand_split import one_feature, stump
from frametree.edit.sample import Encoded, Sample, index_of_periods, read_sample
from frametree.encode.batch import Block
from frametree.encode.coded_block import CodedBlock
from frametree.encode.folds import row_hashes
from frametree.features.feature import Feature
from frametree.features.keys import MISSING, integer_keys, value_hashes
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
_SCHEMA = {"node": pl.Int64, "split": pl.String, "same_column": pl.Float64}
_SCHEMA |= {"cut_low": pl.Float64, "cut_high": pl.Float64, "runner_up": pl.String}


def stability(
    model: Model, data: Data, repeats: int, seed: int, word: Callable[[Model, int], str]
) -> pl.DataFrame:
    """`word` gives the branch that leads to a node."""
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)
    options = model.header.options
    named = [("groups", name) for name in (options["groups"], options["folds"])]
    units = model.header.tuning.units or [unit for unit in named if isinstance(unit[1], str)]
    at_hand = "", *model.columns, *index_of_periods(model)
    sample = read_sample(model, data, tuple(name for _, name in units if name not in at_hand))
    units = [unit for unit in units if unit[1] in ("", *sample.frame.columns)]
    whole = sample.for_the_search(any(model.columns[n].part for n in model.split_features))
    members = [_members(kind, name, sample, whole) for kind, name in units]
    rng, times = np.random.default_rng(seed), np.ones((repeats, len(whole.block)), np.uint16)
    for unit in members or [np.arange(len(whole.block))]:  # crossed units multiply
        size = unit.max() + 1
        for drawn in times:
            drawn *= np.bincount(rng.integers(size, size=size), None, size).astype(np.uint16)[unit]
    leaf, found = leaf_ids(model, sample.frame), []
    names = [column.name for column in whole.encoding.features]
    for node in np.flatnonzero(~model.shape.is_leaf).tolist():
        rows = (node <= leaf) & (leaf < model.shape.subtree_end(node))
        own = names.index(model.table["feature"][node])
        figures = _of_node(whole.take(rows), times[:, rows], own) if rows.any() else [None] * 4
        found.append((node, word(model, node + 1), *figures))
    return pl.DataFrame(found, _SCHEMA, orient="row")


def _members(kind: str, name: str, sample: Sample, whole: Encoded) -> Array:
    """Each row's unit, counted from 0. A row with a gap there is a unit by itself."""
    if kind == "copies":
        keys = row_hashes(whole.block.keys, len(whole.block)).view(np.int64)
    elif kind == "periods":
        moments = for_a_fit(Source("polars", sample.source.frame), [name]).collect([name])[name]
        days = moments.dt.date() if moments.dtype.is_temporal() else moments.fill_nan(None)
        moments = days if days.n_unique() >= _PERIODS else moments
        keys = integer_keys(_PERIODS * (moments.rank("min").cast(pl.Int64) - 1) // len(moments))
    else:
        keys = value_hashes(Feature(name, "number"), sample.frame.get_column(name))
    keys = np.where(keys == MISSING, -1 - np.arange(len(keys)), keys)
    return np.asarray(np.unique(keys, return_inverse=True)[1])


def _of_node(node: Encoded, times: Array, own: int) -> list[float | str | None]:
    features, alone = node.encoding.features, one_feature(node, own)
    rows, options = np.arange(len(node.block)), replace(node.options, threads=1)

    def search(drawn: Array) -> tuple[int | None, list[np.void]]:
        """The best column, and the best cut of the node's own, if it has one."""
        resample = np.repeat(rows, drawn)
        grown = stump(_resampled(block, resample), node.encoding, options)
        if (winner := _column(grown)) is None or features[own].has_levels:
            return winner, []
        if winner != own:
            grown = stump(alone.block.take(resample), alone.encoding, options)
        return winner, [grown.tests[grown.nodes["first_test"][0]]] if len(grown.nodes) > 1 else []

    with Workers(node.options.threads if len(rows) > _THREADED_ROWS else 1) as workers:
        block = _coded(node, workers)
        searched = list(workers.stream(search, filter(np.any, times)))
    winners = Counter(winner for winner, _ in searched)
    tests = np.array([cut for _, cuts in searched for cut in cuts], TEST)
    if node.encoding.has_float_keys[own]:
        found = float_thresholds(tests["cut"], tests["above"])
    else:
        found = whole_thresholds(own, tests["cut"], tests["above"], node.encoding)[0]
    finite = found[np.isfinite(found)].tolist()
    span = np.quantile(finite, [0.05, 0.95], method="inverted_cdf") if finite else [None, None]
    rival = next((index for index, _ in winners.most_common() if index not in (own, None)), None)
    if rival is None and len(features) > 1:
        node.block.keys[own] = MISSING
        rival = _column(stump(*node))
    runner_up = None if rival is None else features[rival].name
    return [winners[own] / len(times), *span, runner_up]


def _coded(node: Encoded, workers: Workers) -> Block | CodedBlock:
    """Where the search would code the rows, once will do for all the resamples."""
    block, encoding, options = node
    surrogates, monotone = options.missing == "surrogate", any(encoding.directions)
    can_tally = strategy.can_tally(node.criterion, surrogates, monotone)
    if can_tally and strategy.is_worth_compiling(node.criterion, encoding.rows):
        return strategy.in_fastest_form(block, encoding, workers)
    return block


def _resampled(block: Block | CodedBlock, rows: Array) -> Block | CodedBlock:
    if isinstance(block, Block):
        return block.take(rows)
    by_row, by_feature = block.codes.by_row.take(rows, 0), block.codes.by_feature.take(rows, 1)
    codes = block.codes._replace(by_row=by_row, by_feature=by_feature)
    return CodedBlock(block.stored.take(rows), codes)


def _column(grown: Grown) -> int | None:
    nodes = grown.nodes
    return int(grown.tests["column"][nodes["first_test"][0]]) if len(nodes) > 1 else None
