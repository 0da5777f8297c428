"""Find the features that name a row or a person. A tree never splits on them, or saves them."""

import math
import re

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.encode.profile import ValueCounts
from frametree.encode.row_names import MANY_VALUES, possible_ids
from frametree.folds import headers
from frametree.folds.rows import Column, Rows, columns_of
from frametree.folds.value_sums import Values, ValueSums, count_by_value, sum_by_value
from frametree.options import Options
from frametree.targets.trial import Trial

_FEWEST_PEOPLE = 5
_FEWEST_NUMBERED_PEOPLE = 10  # under a header that may mean a count
_LARGEST_PERSON = 0.25  # the share of the rows that one of those may have
# Text is no id if levels of so many rows hold this share of the table.
_FREQUENT_ROWS = 30
_FREQUENT_SHARE = 0.05
_UNIQUE = 0.98  # the share of a counter's rows that have a value to themselves
WIDEST_COUNTER = 3  # its range over its rows, where it is named as one and may have been filtered
_FEWEST_COUNTED = 100  # rows, for a counter to be known without a name
_EMAIL = re.compile(r"\s*[^@\s]+@[^@\s.]+\.[^@\s]+\s*")
_LEVELS_READ = 200


def find_ids(rows: Rows, options: Options) -> list[Column]:
    """Return the features that are ids, unless they are all that there is."""
    roles = rows.encoding.roles
    possible = possible_ids(roles, options)
    ids = [
        column
        for name, column in columns_of(rows.encoding).items()
        if name in possible and _is_id(rows, column)
    ]
    return ids if len(ids) < len(roles.listed) else []


def _is_id(rows: Rows, column: Column) -> bool:
    assert column.position is not None
    feature = column.feature
    counts = rows.encoding.value_counts[column.position]
    if len(counts.keys) < _FEWEST_PEOPLE:
        return False
    if headers.ANY_ID.matches(feature.name) and _was_assigned_an_arm(rows, column, counts):
        return True
    if feature.kind == "category":
        levels = rows.encoding.vocabularies[column.position]
        is_unique = _is_mostly_unique(counts, rows.encoding.counted_rows)
        return is_unique or _names_people(column, counts) or _are_addresses(levels)
    return feature.kind == "number" and bool(feature.whole_span) and _is_id_number(rows, column)


def _was_assigned_an_arm(rows: Rows, column: Column, counts: ValueCounts) -> bool:
    """Tell whether the column's values are the units of a trial: they recur, each in one arm."""
    n_values = len(counts.keys)
    if rows.encoding.target_type.options["treatment"] is None or n_values <= MANY_VALUES:
        return False

    def has_one_arm_each(block: Block) -> bool:
        assert isinstance(block.recorded, Trial)
        _, value, sizes = np.unique(column.keys(block), return_inverse=True, return_counts=True)
        treated = np.bincount(value, block.recorded.arm)
        return bool(2 * len(sizes) <= len(block) and ((treated == 0) | (treated == sizes)).all())

    return all(rows.by_part(has_one_arm_each))  # of which a trial has one


def _is_mostly_unique(counts: ValueCounts, n_rows: int) -> bool:
    in_frequent_levels = counts.rows[counts.rows >= _FREQUENT_ROWS].sum()
    is_unique = 2 * np.count_nonzero(counts.rows == 1) > n_rows
    is_many = len(counts.keys) > MANY_VALUES
    return bool(is_many and is_unique and in_frequent_levels < _FREQUENT_SHARE * n_rows)


def _names_people(column: Column, counts: ValueCounts) -> bool:
    """Tell whether the header says so, and there are enough values for that to be its meaning."""
    name = column.feature.name
    if headers.PERSON_ID.matches(name):
        return True
    if headers.LIKELY_PERSON_ID.matches(name):
        return len(counts.keys) > MANY_VALUES
    is_text = column.feature.has_text_levels
    if headers.PERSON_OR_COUNT.matches(name) and is_text:
        return True
    if not (headers.PERSON_OR_COUNT.matches(name) or headers.PERSON.matches(name)):
        return False
    fewest = MANY_VALUES + 1 if is_text else _FEWEST_NUMBERED_PEOPLE
    is_even = counts.rows.max() <= _LARGEST_PERSON * counts.rows.sum()
    return bool(len(counts.keys) >= fewest and is_even)


def _are_addresses(levels: pl.Series) -> bool:
    """Tell whether most levels are e-mail addresses."""
    if len(levels) > _LEVELS_READ:
        levels = levels.gather_every(len(levels) // _LEVELS_READ)
    n_addresses = sum(_EMAIL.fullmatch(level) is not None for level in levels.to_list())
    return 2 * n_addresses > len(levels)


def _is_id_number(rows: Rows, column: Column) -> bool:
    assert column.position is not None
    encoding = rows.encoding
    name = column.feature.name
    counts = encoding.value_counts[column.position]
    # A table that is sorted by its target has row numbers that predict, and yet tell nothing.
    widest = math.inf if headers.ROW_LABEL.matches(name) else WIDEST_COUNTER
    if headers.ROW_NUMBER.matches(name) and is_counter(rows, column, widest):
        return True
    if _names_people(column, counts):
        return not _predicts_new_values(sum_by_value(rows, column.keys))
    if headers.ANY_ID.matches(name) and len(counts.keys) > MANY_VALUES:
        sums = sum_by_value(rows, column.keys)
        is_unique = 2 * sums.values.unique_share * counts.rows.sum() > encoding.counted_rows
        return is_unique and not _predicts_new_values(sums)
    is_time = any(header.matches(name) for header in (headers.YEAR, headers.ANY_TIME, headers.STEP))
    if encoding.n_folds and not is_time and is_unnamed_counter(rows, column):
        return not _predicts_new_values(sum_by_value(rows, column.keys))
    return False


def is_unnamed_counter(rows: Rows, column: Column) -> bool:
    return rows.encoding.rows >= _FEWEST_COUNTED and is_counter(rows, column, widest=1.5)


def is_counter(rows: Rows, column: Column, widest: float) -> bool:
    """Tell whether each row has a whole number of its own, in a range not much wider than that."""
    n_rows = rows.encoding.rows
    span = column.feature.whole_span
    if column.feature.kind != "number" or column.position is None or not span:
        return False
    if not _UNIQUE * n_rows <= span[1] - span[0] + 1 <= widest * n_rows or column.feature.missing:
        return False
    return count_by_value(rows, column).unique_share >= _UNIQUE


def _predicts_new_values(sums: ValueSums) -> bool:
    """Tell whether a number is a measure: most of what it tells, its neighbours tell as well."""
    shares = sums.variance_shares()
    # A row's own value tells nothing that can be measured if no other row has it.
    is_unique = sums.values.unique_share > 0.5
    return shares.by_neighbours > (0 if is_unique else shares.memorised)


def recurs(values: Values) -> bool:
    return values.unique_share < _UNIQUE and len(values.keys) > 0
