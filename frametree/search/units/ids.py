"""Columns that name a row or a person, and the folds that keep each together."""

import functools
import re
from collections.abc import Callable

import numpy as np
import polars as pl

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.encode.folds import shuffled
from frametree.features.feature import Feature
from frametree.features.keys import MISSING, key_floats, value_hashes
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.search.units.base import SAMPLE_ROWS, Column, Total, Unit, counted

_LISTED_GROUPS = 10_000  # more than this fill the folds evenly by chance
_ID_WORD = re.compile(
    r"(?i:(\b|_)(id|key)(\b|_|\d))|[a-z](Id|ID|Key)(?![a-z])"
    # Alone, "number" may be a count or a rank, and "id" the end of "paid".
    r"|(?i:(cust(omer)?|client|user|member|subscriber|patient|subject|student|person|household"
    r"|emp(loyee)?|acc(oun)?t|policy|loan|order|invoice)[\W_]*(id|no|n[bu]?r|num(ber)?|#)\.?$)"
)


def _hashes_of(
    feature: int, column: Feature, is_float: bool, by_level: Array | None, block: Block
) -> Array:
    keys = block.keys_of(feature)
    if by_level is not None:
        return np.asarray(by_level[np.minimum(keys, len(by_level) - 1)])
    hashes = value_hashes(column, pl.Series(key_floats(keys) if is_float else keys))
    return np.where(keys == MISSING, MISSING, hashes)


def shares_of_rows(encoding: Encoding, column: Column, total: Total) -> tuple[float, float, float]:
    """A column's count of values, and the shares of its rows that are unique or nearly so."""
    share = min(5 * SAMPLE_ROWS / encoding.rows, 1)
    _, rows = counted(total, column.keys, share)
    present = max(encoding.rows - column.feature.missing, 1) * share
    return len(rows) / share, (rows == 1).sum() / present, rows[rows <= 30].sum() / present


def find_ids(encoding: Encoding, options: Options, total: Total) -> list[int]:
    wanted, found = {str(name) for name in (options.first_split, *(options.monotone or ()))}, []
    wanted |= set(encoding.roles.target_type.options["adjust"] or ())
    for index, column in enumerate(encoding.features if options.category_guard else ()):
        is_text = column.kind == "category" and column.n_levels > 20
        is_number = column.kind == "number" and column.whole_span and _ID_WORD.search(column.name)
        if (is_text or is_number) and column.name in set(encoding.roles.listed) - wanted:
            values, unique, small = shares_of_rows(encoding, Column(column, index, True), total)
            if (values > 100 and small > 0.5) or (values > 20 and unique > 0.5):
                found.append(index)
    return found if len(found) < len(encoding.roles.listed) else []


def groups_of(encoding: Encoding, column: Column, kind: str, total: Total) -> Unit:
    """A few groups are dealt out in turn, in a random order."""
    feature, position, is_feature = column
    name = feature.name
    key: Callable[[Block], Array] = column.keys
    if is_feature:  # an id that was found gives the folds that it would if named
        levels = encoding.vocabularies.get(position)
        hashes = None if levels is None else np.append(value_hashes(feature, levels), MISSING)
        is_float = encoding.has_float_keys[position]
        key = functools.partial(_hashes_of, position, feature, is_float, hashes)
    if shares_of_rows(encoding, column, total)[0] > _LISTED_GROUPS:
        return Unit(kind, name, key)
    keys, _ = counted(total, key)
    if len(keys) < 2:
        raise FrametreeError(f"{name!r} needs two groups or more to make folds of.")
    return Unit(
        kind, name, key, keys, shuffled(keys, encoding.seed).argsort().argsort() % encoding.n_folds
    )
