"""Check whether one input's new values differ from those of training."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from frametree.explain.findings import Finding
from frametree.explain.watch.shifts import dropped_rows, shares_text, stability_index
from frametree.features.feature import Feature
from frametree.features.keys import MISSING, UNSEEN, level_keys
from frametree.features.reading import as_regressor, read
from frametree.model.header import Baseline, fingerprint
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.errors import listing
from frametree.runtime.pooling import pools_of
from frametree.runtime.wording import name_text, number_text, percent_text
from frametree.significance import proportions_differ

# How large a change must be to matter.
_LEAST_SHARE_RATIO = 2  # a share of unseen, far or missing values must double,
_LEAST_SHARE_RISE = 0.1  # or else gain so much
_LEAST_NEW_LEVEL_SHARE = 0.01  # of one new level among many rare ones

_LISTED_LEVELS = 5
_COUNTED_LEVELS = 200  # the commonest that the model does not list, in each batch

# A level that learn/inputs.py left out of the model had at most so many rows, or one in so many.
_RARE_LEVEL_ROWS = 4
_RARE_LEVEL_ONE_IN = 10_000


@dataclass
class _Level:
    written: str
    old_rows: int
    new_rows: float = 0.0


class InputWatcher:
    """A histogram of one input's new rows, to compare with its `Baseline` from training.

    Each of the baseline's marks has a bin. Three more bins hold the other known levels or the
    numbers above the last cut, the levels that the model lacks, and the missing values.
    """

    def __init__(self, model: Model, column: Feature) -> None:
        self._column = column
        self._dropped_rows = dropped_rows(model)
        present = int(model.table["rows"][0]) - column.missing
        unmarked = Baseline((), present, column.missing)
        self._baseline = model.header.baselines.get(column.name, unmarked)
        # Only a feature's missing values are counted in training.
        self._knows_missing = column.name in model.header.features
        self._marks = [mark for mark, _ in self._baseline.marks]
        self._other_bin = len(self._marks)
        self._unseen_bin = self._other_bin + 1
        self._missing_bin = self._other_bin + 2
        self._histogram = np.zeros(self._missing_bin + 1)
        # The rows of the commonest levels that the model does not list, as they were written.
        self._unseen_levels: Counter[str] = Counter()
        self._unlisted_levels: dict[int, _Level] = {}  # which training had, by fingerprint
        self._far_values: Counter[float] = Counter()
        self._far_rows = 0.0
        if column.has_levels:
            bin_of_level = {level: index for index, level in enumerate(self._marks)}
            bin_of_text = {
                text: bin_of_level.get(level, self._other_bin)
                for level in column.levels
                for text in column.matching([level])
            }
            self._known_texts = pl.Enum(list(bin_of_text))
            self._bin_of_key = np.array(list(bin_of_text.values()), np.int64)

    def add(self, frame: pl.DataFrame, counts: Array | None) -> None:
        """Count a batch of rows, each of which stands for `counts` rows if those are given."""
        raw = frame.get_column(self._column.source).alias("")
        if self._column.has_levels:
            # Each spelling is read only once.
            pools = pools_of([raw.hash().to_numpy()])
            rows = pools.sum(np.ones(len(raw)) if counts is None else counts)
            self._add_levels(raw.gather(pools.member), rows)
            return
        numbers = as_regressor(self._column, read(self._column, raw)).to_numpy()
        bins = np.searchsorted(self._marks, numbers)
        bins[np.isnan(numbers)] = self._missing_bin
        self._histogram += np.bincount(bins, counts, len(self._histogram))
        self._count_far(numbers, counts)

    def _add_levels(self, spellings: pl.Series, rows: Array) -> None:
        keys = read(self._column, spellings)
        bins = self._level_bins(level_keys(keys, self._known_texts))
        unlisted = np.flatnonzero(bins == self._unseen_bin)
        unlisted = unlisted[np.argsort(-rows[unlisted], stable=True)]
        prints = [fingerprint(key) for key in keys.gather(unlisted)]
        known = dict(self._baseline.fingerprints)
        bins[unlisted[np.isin(prints, list(known))]] = self._other_bin
        self._histogram += np.bincount(bins, rows, len(self._histogram))

        for index, its_print in zip(unlisted[:_COUNTED_LEVELS].tolist(), prints, strict=False):
            written = str(spellings[index])
            if its_print in known:
                unmet = _Level(written, old_rows=known[its_print])
                self._unlisted_levels.setdefault(its_print, unmet).new_rows += rows[index]
            else:
                self._unseen_levels[written] += rows[index]

    def _level_bins(self, keys: Array) -> Array:
        bins = np.where(keys == MISSING, self._missing_bin, self._unseen_bin)
        is_known = (keys != MISSING) & (keys != UNSEEN)
        bins[is_known] = self._bin_of_key[keys[is_known]]
        return bins

    def _count_far(self, numbers: Array, counts: Array | None) -> None:
        if self._baseline.fences is None:
            return
        low, high = self._baseline.fences
        is_far = (numbers <= low) | (numbers >= high)
        self._far_rows += is_far.sum() if counts is None else counts[is_far].sum()
        values, rows = np.unique(numbers[is_far], return_counts=True)
        if len(values):
            self._far_values[float(values[rows.argmax()])] += int(rows.max())

    def findings(self, n_tests: int) -> list[Finding]:
        unseen = self._unseen(n_tests)
        # A new level lowers the share of every other, which is no shift of theirs.
        shift = self._shift(n_tests, counts_unseen=not unseen)
        return shift + unseen + self._far(n_tests) + self._missing(n_tests)

    def _shift(self, n_tests: int, counts_unseen: bool) -> list[Finding]:
        """Return a finding if the values that are present fall into the bins differently."""
        column = self._column
        new_rows = self._histogram[: self._unseen_bin].copy()
        new_rows[self._other_bin] += self._histogram[self._unseen_bin] * counts_unseen
        # A level's mark counts its rows, and a cut's mark counts all the rows up to it.
        marked_rows = [rows for _, rows in self._baseline.marks]
        cumulative_rows = np.cumsum(marked_rows) if column.has_levels else marked_rows
        old_rows = np.diff([0, *cumulative_rows, self._baseline.present])
        marks = list(self._marks)
        # A large unlisted level gets a bin, since its change would be lost among the others.
        for level in self._unlisted_levels.values():
            if level.new_rows >= _LEAST_SHARE_RISE * new_rows.sum():
                marks.append(level.written)
                old_rows = _with_bin_from_the_last(old_rows, level.old_rows)
                new_rows = _with_bin_from_the_last(new_rows, level.new_rows)
        uncertain_rows = self._dropped_rows + column.n_levels
        index = stability_index(old_rows, new_rows, uncertain_rows, n_tests)
        if not index:
            return []

        change = self._level_change if column.has_levels else self._number_change
        message = (
            f"{name_text(column.name)} has shifted, by a stability index of {index:.2f}. "
            f"{change(marks, old_rows / old_rows.sum(), new_rows / new_rows.sum())}"
        )
        return [Finding("shift", column.name, index, message)]

    def _number_change(self, marks: list[Any], old_shares: Array, new_shares: Array) -> str:
        old_shares = old_shares.cumsum()[:-1]
        new_shares = new_shares.cumsum()[:-1]
        mark = int(np.abs(new_shares - old_shares).argmax())
        shares = shares_text(new_shares[mark], old_shares[mark])
        return f"It is at most {self._number_text(marks[mark])} in {shares}."

    def _level_change(self, marks: list[Any], old_shares: Array, new_shares: Array) -> str:
        """Name the level that moved most. The last bin, of all the others, has no name."""
        moves = np.round(np.abs(new_shares - old_shares), 9)[:-1]
        mark = int(moves.argmax())
        return f"It is {marks[mark]!r} in {shares_text(new_shares[mark], old_shares[mark])}."

    def _number_text(self, number: float) -> str:
        return number_text(number) + (" seconds" if self._column.is_temporal else "")

    def _unseen(self, n_tests: int) -> list[Finding]:
        """Return a finding if unknown levels, or one of them, have more rows than rare ones had."""
        column = self._column
        baseline = self._baseline
        if column.lists_its_levels:
            most_rare_rows = max(_RARE_LEVEL_ROWS, baseline.present / _RARE_LEVEL_ONE_IN)
            rare_rows = (column.n_levels - len(column.levels)) * most_rare_rows
        elif baseline.fingerprints or baseline.rare_rows:
            most_rare_rows = baseline.most_rare_rows
            rare_rows = baseline.rare_rows
        else:  # the model was saved before it kept these
            return []
        all_rows = self._histogram.sum()
        # Any of training's rare levels, or as many that it missed, might have come up more often.
        n_level_tests = n_tests * column.n_levels
        by_rows = sorted(self._unseen_levels.items(), key=lambda item: (-item[1], item[0]))
        levels = {
            level: rows
            for level, rows in by_rows
            if rows >= _LEAST_NEW_LEVEL_SHARE * all_rows
            and self._has_grown(most_rare_rows, rows, n_level_tests)
        }
        unseen_rows = self._histogram[self._unseen_bin]
        is_among_rare_ones = bool(levels and rare_rows)
        if is_among_rare_ones:
            unseen_rows = sum(levels.values())
        elif self._has_grown(min(rare_rows, baseline.present), unseen_rows, n_tests):
            levels = dict(by_rows)
        else:
            return []
        share = unseen_rows / all_rows
        message = (
            f"{name_text(column.name)} has a level that the tree does not know in "
            f"{percent_text(share)} of the rows: {listing([*levels][:_LISTED_LEVELS])}."
        )
        return [Finding("unseen", column.name, share, message)]

    def _far(self, n_tests: int) -> list[Finding]:
        """Return a finding if more values lie far beyond training's range than chance explains."""
        if not self._has_grown(0, self._far_rows, n_tests):
            return []
        name = self._column.name
        share = self._far_rows / self._histogram.sum()
        ((commonest, _),) = self._far_values.most_common(1)
        message = (
            f"{name_text(name)} is far beyond training's range in {percent_text(share)} of the "
            f"rows, such as {self._number_text(commonest)}."
        )
        return [Finding("range", name, share, message)]

    def _missing(self, n_tests: int) -> list[Finding]:
        """Return a finding if the share of missing values has grown."""
        baseline = self._baseline
        missing_rows = self._histogram[self._missing_bin]
        if not (self._knows_missing and self._has_grown(baseline.missing, missing_rows, n_tests)):
            return []
        name = self._column.name
        new_share = missing_rows / self._histogram.sum()
        old_share = baseline.missing / (baseline.present + baseline.missing)
        message = f"{name_text(name)} is missing in {shares_text(new_share, old_share)}."
        return [Finding("missing", name, new_share, message)]

    def _has_grown(self, old_count: float, new_count: float, n_tests: int) -> bool:
        """Return whether a count's share of the rows has grown by much, and not by chance."""
        # Any row that the fit dropped may have been one of those that are counted.
        old_count += self._dropped_rows
        old_rows = self._baseline.present + self._baseline.missing + self._dropped_rows
        new_rows = self._histogram.sum()
        old_share = old_count / old_rows
        least_share = min(_LEAST_SHARE_RATIO * old_share, old_share + _LEAST_SHARE_RISE)
        if new_count / new_rows <= least_share:
            return False
        return proportions_differ(old_count, old_rows, new_count, new_rows, n_tests)


def _with_bin_from_the_last(histogram: Array, rows: float) -> Array:
    return np.append(histogram[:-1], [rows, histogram[-1] - rows])
