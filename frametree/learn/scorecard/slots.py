"""The slots of one column, and the terms that a scorecard may make of them.

A row's *place* in a column is a slot, plus for a number the share of the way to the next knot. So
the slots are a basis of hat functions, and any curve that bends only at knots is a sum of them.
"""

import math
from dataclasses import dataclass

import numpy as np

from frametree.encode.encoding import Encoding
from frametree.features.feature import NANOSECONDS, Feature, tick_nanoseconds
from frametree.features.keys import MISSING, key_floats
from frametree.features.terms import Term, code_text
from frametree.learn.scorecard.knots import knots_of, round_within, special_codes
from frametree.learn.scorecard.term_table import TermTable, indicators
from frametree.runtime.compiled import Array, kernel_taking

MISSING_SLOT = 0
OTHER_SLOT = 1  # of the levels that are too rare for one of their own
FIRST_LEVEL = 2
FEWEST_ROWS = 5  # of a level with a slot, or of an indicator
_LEAST_SHARE = 1 / 2000  # of the rows, for an indicator
_MOST_SINGLE_LEVELS = 12  # a column of more offers groups of levels instead
_MOST_LEVELS = 500
_MOST_STEPS = 60  # of an ordered column


@dataclass(frozen=True)
class NumberSlots:
    """A slot for a missing value, one for each special code, and one for each knot."""

    feature: Feature
    keys_per_unit: float  # or 0, if the keys are those of floats
    knots: Array
    median: float  # that a hinge takes a missing value or a code for
    codes: Array
    shares: Array  # of the rows, in each slot before the knots
    is_flagged: Array  # by such slot: whether it has rows enough for an indicator

    is_grouped = False

    @property
    def size(self) -> int:
        return len(self.shares) + max(len(self.knots), 1)

    def place(self, keys: Array, places: Array) -> None:
        _place_numbers(_numbers(keys, self.keys_per_unit), self.codes, self.knots, places)

    def candidates(self, direction: int) -> TermTable:
        """Return the hinges from either end to each knot, the whole line, and the indicators."""
        flags = np.eye(self.size)[np.flatnonzero(self.is_flagged)]
        if not len(self.knots):
            return indicators(flags)
        first, *inner, last = self.knots.tolist()
        low = np.array([first] * (len(inner) + 1) + inner)
        high = np.array([last, *inner] + [last] * len(inner))
        by_slot = np.append(np.full(len(self.shares), self.median), self.knots)
        clipped = np.minimum(np.maximum(by_slot, low[:, None]), high[:, None])
        table = indicators(np.vstack([(clipped - low[:, None]) / (last - first), flags]))
        hinges = table.terms[: len(low)]
        hinges["is_hinge"] = True
        hinges["low"] = low
        hinges["high"] = high
        hinges["span"] = last - first
        hinges["side"] = (low > first).astype(int) - (high < last)
        hinges["sign"] = direction
        return table

    def term(self, described: np.void, values: Array) -> Term:
        if described["is_hinge"]:
            return Term(self.feature, described["low"], described["high"], self.median)
        slot = int(values.argmax())
        indicator = () if slot == MISSING_SLOT else (code_text(self.codes[slot - 1]),)
        return Term(self.feature, fill=self.shares[slot], indicator=indicator)


@dataclass(frozen=True)
class LevelSlots:
    """A slot for a missing value, one for rare levels, and one for each other level or run."""

    feature: Feature
    levels: list[str]
    slot_of_level: Array  # and last that of a missing value
    rows: Array  # by slot

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def is_grouped(self) -> bool:
        """Whether its levels are too many for an indicator each."""
        return self.feature.kind == "category" and self.size - FIRST_LEVEL > _MOST_SINGLE_LEVELS

    def place(self, keys: Array, places: Array) -> None:
        places[:] = self.slot_of_level.take(keys, mode="clip")

    def candidates(self, direction: int) -> TermTable:
        """Return an indicator for a missing value, each level, and each step of an order."""
        slots = np.arange(self.size)
        singles = slots[FIRST_LEVEL:]
        if self.is_grouped or direction:
            singles = singles[:0]
        elif len(singles) == 2 and not self.rows[OTHER_SLOT]:
            # Only the rarer has one, so that a new level goes with the commoner.
            singles = np.delete(singles, self.rows[singles].argmax())
        values = slots == np.append(MISSING_SLOT, singles)[:, None]
        if self.feature.kind == "ordered":
            steps = slots[FIRST_LEVEL + 1 :]
            steps = steps[:-1] if self.size - 1 in singles else steps
            values = np.vstack([values, slots >= steps[:, None]])
        values = values[_is_common(values @ self.rows, self.rows.sum())]
        table = indicators(values)
        table.terms["sign"] = direction * ~values[:, MISSING_SLOT]
        return table

    def term(self, described: np.void, values: Array) -> Term:
        listed = np.flatnonzero(values[self.slot_of_level[:-1]])
        share = values @ self.rows / self.rows.sum()
        return Term(self.feature, fill=share, indicator=tuple(self.levels[i] for i in listed))


Slots = NumberSlots | LevelSlots


def number_slots(index: int, encoding: Encoding, sample: Array, n_rows: int) -> NumberSlots:
    """Return the slots of a number or a time, from the sorted keys of a sample of its rows."""
    feature = encoding.features[index]
    keys_per_unit = _keys_per_unit(index, encoding)
    n_present = int(np.searchsorted(sample, MISSING))
    numbers = _numbers(sample[:n_present], keys_per_unit)
    numbers = numbers[np.isfinite(numbers) & (index not in encoding.vocabularies)]  # or only ranks
    codes = code_rows = np.empty(0)
    # A code off the line would break the order that `monotone` promises.
    if feature.kind == "number" and not (feature.is_derived or encoding.directions[index]):
        starts = np.flatnonzero(np.append(True, numbers[1:] != numbers[:-1])[: len(numbers)])
        rows = np.diff(starts, append=len(numbers))
        is_code = special_codes(numbers[starts], rows, _fewest_rows(len(sample)))
        if is_code.any():
            has_flag = is_code & _is_common(rows, len(sample))
            codes = numbers[starts[has_flag]]
            code_rows = rows[has_flag]
            numbers = numbers[~is_code.repeat(rows)]
    knots = knots_of(numbers, n_rows, feature)
    median = 0.0
    if len(knots):
        median = round_within(numbers[len(numbers) // 2], np.diff(knots).min())
    rows = np.append(len(sample) - n_present, code_rows)
    is_flagged = _is_common(rows, len(sample))
    return NumberSlots(feature, keys_per_unit, knots, median, codes, rows / len(sample), is_flagged)


def level_slots(index: int, encoding: Encoding, level_rows: Array) -> LevelSlots:
    """Return the slots of a column of levels, given each one's rows and last the missing rows."""
    feature = encoding.features[index]
    rows = level_rows[:-1]
    if feature.kind == "ordered":
        levels = list(feature.levels)
        rank = np.maximum((rows > 0).cumsum() - 1, 0)  # a level with no rows joins the one below
        slot_of_level = FIRST_LEVEL + rank // math.ceil((rank.max(initial=0) + 1) / _MOST_STEPS)
    else:
        levels = encoding.vocabularies[index].to_list()
        slot_of_level = number_commonest(rows, FEWEST_ROWS, _MOST_LEVELS)
    slot_of_level = np.append(slot_of_level, MISSING_SLOT)
    return LevelSlots(
        feature, levels, slot_of_level, np.bincount(slot_of_level, level_rows, FIRST_LEVEL)
    )


def number_commonest(rows: Array, fewest_rows: int, most: int) -> Array:
    """Number the commonest levels in their order from `FIRST_LEVEL`, and the rest `OTHER_SLOT`."""
    is_kept = rows >= fewest_rows
    if len(rows) > most:
        is_kept[np.argsort(-rows, stable=True)[most:]] = False
    return np.where(is_kept, FIRST_LEVEL - 1 + is_kept.cumsum(), OTHER_SLOT)


def _fewest_rows(n_rows: int) -> float:
    return max(FEWEST_ROWS, _LEAST_SHARE * n_rows)


def _is_common(rows: Array, n_rows: int) -> Array:
    """Tell which indicators have rows enough, on both sides."""
    return np.asarray(np.minimum(rows, n_rows - rows) >= _fewest_rows(n_rows))


def _keys_per_unit(index: int, encoding: Encoding) -> float:
    feature = encoding.features[index]
    dtype = encoding.roles.dtype_of(feature)
    if encoding.has_float_keys[index]:
        return 0.0
    if feature.is_temporal:
        return NANOSECONDS[feature.unit] / tick_nanoseconds(dtype)
    return 10.0 ** getattr(dtype, "scale", 0)


def _numbers(keys: Array, keys_per_unit: float) -> Array:
    """Return keys in the unit of equations, with NaN where they are missing."""
    if not keys_per_unit:
        return key_floats(keys)
    return np.where(keys == MISSING, np.nan, keys / keys_per_unit)


@kernel_taking(lambda numbers, codes, knots, _: len(numbers) * (3 + len(knots) / 3))
def _place_numbers(numbers: Array, codes: Array, knots: Array, places: Array) -> None:
    first = 1 + len(codes)
    for row in range(len(numbers)):
        number = numbers[row]
        place = np.float64(first)
        if len(knots):
            below = 0
            for knot in range(1, len(knots) - 1):
                below += number >= knots[knot]
            share = (number - knots[below]) / (knots[below + 1] - knots[below])
            place += below + min(max(share, 0.0), 1.0)
        for code in range(len(codes)):
            if number == codes[code]:
                place = np.float64(1 + code)
        places[row] = MISSING_SLOT if np.isnan(number) else place
