"""The terms that a scorecard may choose from, and their values in a block."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.features.feature import NANOSECONDS, Feature, tick_nanoseconds
from frametree.features.keys import MISSING, key_floats
from frametree.features.terms import Term
from frametree.runtime.compiled import Array

LARGE = 20_000  # rows, past which a table can afford more knots, terms and leaves
_FEWEST_ROWS, _LEAST_SHARE, _MOST_FLAGS = 5, 1 / 2000, 60  # for the levels of one column
_MOST_BASIC = 1000
_CELLS_AT_ONCE = 500_000
_WIDEST = 1e100  # a column that spans more, or less than the inverse, would overflow


class _Column(NamedTuple):
    """Its basic terms: lines from the lowest knot up to each other, then flags."""

    terms: list[Term]
    position: Array  # by row: from 0 at the lowest knot to 1 at the highest
    knots: Array  # as positions, without the lowest
    codes: Array  # by row: its level, and -1 for a gap
    first: Array  # by flag: the least and greatest codes that raise it
    last: Array
    direction: int

    def fill(self, rows: Array, out: Array) -> None:
        lines = len(self.knots)
        if lines:
            np.minimum(self.position[rows], self.knots[:, None], out=out[:lines])
        if len(self.first):
            codes = self.codes[rows]
            out[lines:] = (codes >= self.first[:, None]) & (codes <= self.last[:, None])


class Offer:
    """Term 0 is the constant. A line that ends at the top is the whole line less a basic one."""

    def __init__(self, block: Block, encoding: Encoding, response: Array) -> None:
        self._columns = _screened(list(_columns(block, encoding)), response, block.weight)
        self._starts = np.cumsum([2, *(len(column.terms) for column in self._columns)])
        found: list[tuple[Any, ...]] = [(None, 0, 1, 1.0, 0, 0, 0)]
        for start, column in zip(self._starts.tolist(), self._columns, strict=False):
            whole = start + len(column.knots) - 1
            for place, term in enumerate(column.terms, start):
                if term.indicator is not None:
                    sign = column.direction * bool(term.indicator)
                    found.append((term, place, 1, 1.0, place, 0, sign))
                    continue
                line, is_part = column.terms[whole - start], place < whole
                span = line.high - line.low
                found.append((term, place, 1, span, whole, -is_part, column.direction))
                if is_part:
                    upper = line._replace(low=term.high)
                    found.append((upper, whole, place, span, whole, 1, column.direction))
        terms, *arrays = zip(*found, strict=True)
        self.terms: dict[int, Term] = dict(enumerate(terms[1:], start=1))
        self._plus, self._minus, self.span, self.line, self.side, self.sign = map(np.array, arrays)
        self.is_flag = np.array(
            [False, *(term.indicator is not None for term in self.terms.values())]
        )

    def _basic(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """A run of the rows at a time, with a row for each basic term and a spare one."""
        size = self._starts[-1] + 1
        step = max(_CELLS_AT_ONCE // size, 2000)
        for some in np.split(rows, range(step, len(rows), step)):
            basic = np.empty((size, len(some)))
            basic[0], basic[1] = 1, 0
            for start, column in zip(self._starts, self._columns, strict=False):
                column.fill(some, basic[start : start + len(column.terms)])
            yield some, basic

    def gram(self, rows: Array, weight: Array, response: Array) -> Array:
        """The weighted products of the basic terms over these rows. The response comes last."""
        gram = np.zeros((self._starts[-1] + 1,) * 2)
        for some, basic in self._basic(rows):
            basic[-1] = response[some]
            basic *= np.sqrt(weight[some])
            gram += basic @ basic.T
        return gram

    def of_all_terms(self, gram: Array) -> Array:
        plus, minus = np.append(self._plus, -1), np.append(self._minus, 1)
        half = gram[plus] - gram[minus]
        return np.asarray(half[:, plus] - half[:, minus])

    def values(self, chosen: Array, rows: int) -> Array:
        """A column for each term, measured from its low end and divided by its `span`."""
        values = np.empty((rows, len(chosen)))
        for some, basic in self._basic(np.arange(rows)):
            values[some] = (basic[self._plus[chosen]] - basic[self._minus[chosen]]).T
        return values


def _columns(block: Block, encoding: Encoding) -> Iterator[_Column]:
    # The search orders nodes by the last class, and an equation is of the focus class.
    turn = -1 if encoding.classes and encoding.classes.focus == 0 else 1
    fewest = max(_FEWEST_ROWS, _LEAST_SHARE * len(block))
    most = _MOST_FLAGS * (1 if len(block) <= LARGE else 2)
    for index, feature in enumerate(encoding.features):
        keys, direction = block.keys_of(index), int(turn * encoding.directions[index])
        is_missing, terms, position, knots = keys == MISSING, list[Term](), np.empty(0), np.empty(0)
        if feature.has_levels:
            codes = np.where(is_missing, -1, keys).astype(np.int32)
            levels = feature.levels if feature.kind == "ordered" else encoding.vocabularies[index]
            counts = np.bincount(codes + 1, minlength=len(levels) + 1)
            ranges = _level_ranges(feature, counts[1:], direction, most)
        else:
            codes, levels, ranges = -is_missing.astype(np.int32), (), []
            counts = np.array([np.count_nonzero(is_missing)])
            if index not in encoding.vocabularies:  # whose keys are only ranks
                terms, position, knots = _lines(feature, _numbers(keys, index, encoding))
        flags = []
        for first, last in [(-1, -1), *ranges]:
            if fewest <= (rows := counts[first + 1 : last + 2].sum()) <= len(block) - fewest:
                listed = tuple(levels[first : last + 1]) if first >= 0 else ()
                terms.append(Term(feature, fill=float(rows / len(block)), indicator=listed))
                flags.append((first, last))
        if terms:
            firsts, lasts = np.array(flags, np.int32).reshape(-1, 2).T
            yield _Column(terms, position, knots, codes, firsts, lasts, direction)


def _level_ranges(
    feature: Feature, counts: Array, direction: int, most: int
) -> list[tuple[int, int]]:
    """Of two levels only the rarer has a flag, so that a new level goes with the commoner."""
    common = np.argsort(-counts, kind="stable")[int(np.count_nonzero(counts) == 2) : most]
    singles = [] if direction else [(level, level) for level in np.sort(common).tolist()]
    if feature.kind != "ordered":
        return singles
    steps = np.flatnonzero(counts)[1:]
    steps = steps[:: math.ceil(len(steps) / most) or 1].tolist()
    return list(dict.fromkeys(singles + [(level, len(counts) - 1) for level in steps]))


def _numbers(keys: Array, index: int, encoding: Encoding) -> Array:
    """In the unit of equations, and NaN where they are missing."""
    feature = encoding.features[index]
    dtype = encoding.roles.dtype_of(feature)
    if encoding.has_float_keys[index]:
        return key_floats(keys)
    per_unit = 10.0 ** getattr(dtype, "scale", 0)
    if feature.is_temporal:
        per_unit = NANOSECONDS[feature.unit] / tick_nanoseconds(dtype)
    return np.where(keys == MISSING, np.nan, keys / per_unit)


def _lines(feature: Feature, numbers: Array) -> tuple[list[Term], Array, Array]:
    finite = np.sort(numbers[np.isfinite(numbers)])
    knots = _knots(finite, len(numbers), feature) if len(finite) else finite
    if len(knots) < 2 or not 1 / _WIDEST < knots[-1] / 2 - knots[0] / 2 < _WIDEST:
        return [], np.empty(0), np.empty(0)
    low, high = knots[0], knots[-1]
    median = _rounded(finite[len(finite) // 2], np.diff(knots).min(), False)
    position = (np.where(np.isnan(numbers), median, numbers).clip(low, high) - low) / (high - low)
    terms = [Term(feature, float(low), knot, median) for knot in knots[1:].tolist()]
    return terms, position, (knots[1:] - low) / (high - low)


def _knots(values: Array, rows: int, feature: Feature) -> Array:
    """Round figures near the quantiles. The ends leave out the few rows that have most leverage."""
    end = min(10 / rows, 0.01)
    steps = 6 if rows < 500 else 10 if rows <= LARGE else 14  # closer toward the ends
    inner = np.clip((1 - np.cos(np.pi * np.r_[1:steps] / steps)) / 2, end, 1 - end)
    knots = np.unique(values[np.rint(np.r_[end, inner, 1 - end] * (len(values) - 1)).astype(int)])
    knots = knots if len(knots) > 1 else np.unique(values[[0, -1]])
    if len(knots) < 2:
        return knots
    with np.errstate(over="ignore"):
        gaps = np.diff(knots)
    is_whole = feature.is_temporal and (feature.dates or gaps.min() >= 1)
    rooms = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    return np.unique([_rounded(*pair, is_whole) for pair in zip(knots, rooms, strict=True)])


def _rounded(value: float, room: float, is_whole: bool) -> float:
    digits = -math.floor(math.log10(min(room, _WIDEST)) - 0.3)
    return round(float(value), min(digits, 0) if is_whole else digits)


def _screened(columns: list[_Column], response: Array, weight: Array) -> list[_Column]:
    """Of a wide table, the columns that alone explain most beyond chance."""
    sizes = np.array([len(column.terms) for column in columns])
    if sizes.sum() <= _MOST_BASIC:
        return columns
    residual = response - np.average(response, weights=weight)
    noise, gains = np.mean(weight * np.square(residual)), []
    for column in columns:
        bins = column.codes + 1
        if len(column.knots):
            bins = bins * (1 + np.searchsorted(column.knots, column.position))
        weights, sums = np.bincount(bins, weight), np.bincount(bins, weight * residual)
        gains.append((np.square(sums[weights > 0]) / weights[weights > 0] - noise).sum())
    order = np.argsort(np.negative(gains), kind="stable")
    return [columns[index] for index in np.sort(order[sizes[order].cumsum() <= _MOST_BASIC])]
