"""Find the units that new rows will not share with training, and hold out whole units.

A unit is a period, an id or a copied row. Each kind of unit gives its own folds.
"""

import functools
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from frametree.encode.batch import Block
from frametree.encode.encoding import Encoding
from frametree.encode.folds import row_hashes, shuffled
from frametree.encode.roles import not_dates
from frametree.features.feature import NANOSECONDS, Feature, tick_nanoseconds
from frametree.features.keys import MISSING, as_units, key_floats, value_hashes
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError

Total = Callable[[Callable[[Block], Any], Callable[[Any, Any], Any]], Any]

_SAMPLE_ROWS = 20_000
_LISTED_GROUPS = 10_000  # more than this fill the folds evenly by chance
_ID_WORD = re.compile(
    r"(?i:(\b|_)(id|key)(\b|_|\d))|[a-z](Id|ID|Key)(?![a-z])"
    # Alone, "number" may be a count or a rank, and "id" the end of "paid".
    r"|(?i:(cust(omer)?|client|user|member|subscriber|patient|subject|student|person|household"
    r"|emp(loyee)?|acc(oun)?t|policy|loan|order|invoice)[\W_]*(id|no|n[bu]?r|num(ber)?|#)\.?$)"
)
_DATE_WORD = re.compile(
    r"(?i)date|datum|fecha|stamp|yymm|_at$|^(fiscal.?)?(year|yr)$"
    r"|(?<!per)(?<!per )(\b|_)(day|month|period|time|ts|dt)(\b|_)"
)
# Dates held as whole numbers: the least, the greatest, and how many make one day.
_DATE_NUMBERS = (
    (1900, 2099, 1),
    (30_000, 55_000, 1),  # a spreadsheet's days, from 1982
    (1950_01, 2099_12, 1),
    (1950_01_01, 9999_12_31, 1),
    (6e8, 2.5e9, 86_400),  # Unix time, from 1989
    (6e11, 2.5e12, 86_400_000),
)
_MOST_IDS = 2  # that give folds, since each costs a cross-validation
_FEWEST_DAYS = 5
_SEGMENT_ROWS = 20  # so many identical rows are a segment, unless such blocks are the rule
_OUTSIZED = 10  # times the usual unit
_FEWEST_DISTINCT = 50  # with fewer rows that differ, the folds would have too little to go on


class Unit(NamedTuple):
    """How to find each row's fold. Rows with no unit keep their random one."""

    kind: str
    column: str
    key: Callable[[Block], Array]
    listed: Array | None = None  # sorted keys, and the fold of each or -1; else keys are hashed
    folds: Array | None = None


class Refold(NamedTuple):
    """Gives a block a column of folds for each unit, and takes away the columns that are ids."""

    units: tuple[Unit, ...]
    n_folds: int
    seed: int
    features: Array | None  # those to keep, if some must go
    regressors: Array

    def folds(self, block: Block) -> Array:
        """The last column is the random folds."""
        columns = []
        for unit in self.units:
            keys = unit.key(block)
            fold = (shuffled(keys, self.seed) % np.uint64(self.n_folds)).astype(np.int32)
            if unit.listed is not None and unit.folds is not None and len(unit.listed):
                place = np.minimum(np.searchsorted(unit.listed, keys), len(unit.listed) - 1)
                fold = np.where(unit.listed[place] == keys, unit.folds[place], fold)
            columns.append(np.where((keys == MISSING) | (fold < 0), block.fold[:, 0], fold))
        return np.column_stack([*columns, block.fold]).astype(np.int8) if columns else block.fold

    def __call__(self, block: Block) -> Block:
        keys = block.keys if self.features is None else block.keys[self.features]
        regressors = np.ascontiguousarray(block.regressors[:, self.regressors])
        recorded = block.recorded
        if recorded.ndim == 2 and self.units and self.units[0].kind in ("groups", "id"):
            recorded = np.column_stack([recorded[:, :-1], as_units(self.units[0].key(block))])
        return Block(keys, block.target, block.weight, self.folds(block), regressors, recorded)


def find_units(
    encoding: Encoding, options: Options, total: Total
) -> tuple[Encoding, Refold | None]:
    roles, units = encoding.roles, list[Unit]()
    place = {column.name: index for index, column in enumerate(encoding.features)}
    named = [place[name] for name in roles.ids if name in place]
    found = _ids(encoding, options, total) if options.ids == "auto" else []
    if encoding.n_folds and not roles.fold:
        if roles.groups:
            units.append(_groups(encoding, place[roles.groups], "groups", total))
        recurring = [i for i in (*named, *found) if _shares_of_rows(encoding, i, total)[1] < 0.98]
        units += [_groups(encoding, index, "id", total) for index in recurring[:_MOST_IDS]]
        units += _periods(encoding, options, total)
        units = units or ([] if roles.count else _copies(encoding, total))
    dropped = {*found, *(place[name] for name in roles.hidden)}
    if not (units or dropped):
        return encoding, None
    ids = [encoding.features[index].name for index in found]
    features = np.array([index for index in range(len(place)) if index not in dropped])
    is_named = options.regressors is not None
    regressors = np.flatnonzero([is_named or own.name not in ids for own in roles.regressors])
    refold = Refold(
        tuple(units), encoding.n_folds, encoding.seed, features if dropped else None, regressors
    )
    encoding = encoding.only(features, regressors)
    listed = tuple(name for name in roles.listed if name not in ids)
    roles = replace(encoding.roles, listed=listed, ids=(*roles.ids, *ids))
    return replace(encoding, roles=roles, units=tuple(unit[:2] for unit in units)), refold


def _keys_of(feature: int, step: int, block: Block) -> Array:
    keys = block.keys_of(feature)
    return keys if step == 1 else np.where(keys == MISSING, MISSING, keys // step)


def _hashes_of(
    feature: int, column: Feature, is_float: bool, by_level: Array | None, block: Block
) -> Array:
    keys = block.keys_of(feature)
    if by_level is not None:
        return np.asarray(by_level[np.minimum(keys, len(by_level) - 1)])
    hashes = value_hashes(column, pl.Series(key_floats(keys) if is_float else keys))
    return np.where(keys == MISSING, MISSING, hashes)


def _counted(total: Total, key: Callable[[Block], Array], share: float = 1) -> tuple[Array, Array]:
    """The distinct keys and the rows of each: of all, or of a share chosen by their hashes."""
    keys, rows = _summed(total(functools.partial(_count, key, share), _add_counts))
    return keys[keys != MISSING], rows[keys != MISSING]


def _count(key: Callable[[Block], Array], share: float, block: Block) -> list[Array]:
    keys = key(block)
    if share < 1:
        keys = keys[shuffled(keys, 0) < np.uint64(share * 2**64)]
    return [np.array(np.unique(keys, return_counts=True))]


def _add_counts(first: list[Array], second: list[Array]) -> list[Array]:
    """Sorting can wait until the parts that have gathered outweigh the first."""
    parts = first + second
    return [_summed(parts)] if sum(part.size for part in parts[1:]) > parts[0].size else parts


def _summed(parts: list[Array]) -> Array:
    keys, rows = np.hstack(parts)
    distinct, place = np.unique(keys, return_inverse=True)
    return np.array([distinct, np.bincount(place, rows).astype(np.int64)])


def _shares_of_rows(encoding: Encoding, feature: int, total: Total) -> tuple[float, float, float]:
    """A column's count of values, and the shares of its rows that are unique or nearly so."""
    share = min(5 * _SAMPLE_ROWS / encoding.rows, 1)
    _, rows = _counted(total, functools.partial(_keys_of, feature, 1), share)
    present = max(encoding.rows - encoding.features[feature].missing, 1) * share
    return len(rows) / share, (rows == 1).sum() / present, rows[rows <= 30].sum() / present


def _ids(encoding: Encoding, options: Options, total: Total) -> list[int]:
    wanted, found = {str(name) for name in (options.first_split, *(options.monotone or ()))}, []
    for index, column in enumerate(encoding.features if options.category_guard else ()):
        is_text = column.kind == "category" and column.n_levels > 20
        is_number = column.kind == "number" and column.whole_span and _ID_WORD.search(column.name)
        if (is_text or is_number) and column.name in set(encoding.roles.listed) - wanted:
            values, unique, small = _shares_of_rows(encoding, index, total)
            if (values > 100 and small > 0.5) or (values > 20 and unique > 0.5):
                found.append(index)
    return found if len(found) < len(encoding.roles.listed) else []


def _groups(encoding: Encoding, feature: int, kind: str, total: Total) -> Unit:
    """A few groups are dealt out in turn, in a random order."""
    column, roles = encoding.features[feature], encoding.roles
    key, name = functools.partial(_keys_of, feature, 1), column.name
    if name not in roles.hidden:  # an id that was found gives the folds that it would if named
        levels = encoding.vocabularies.get(feature)
        hashes = None if levels is None else np.append(value_hashes(column, levels), MISSING)
        key = functools.partial(
            _hashes_of, feature, column, encoding.has_float_keys[feature], hashes
        )
    if _shares_of_rows(encoding, feature, total)[0] > _LISTED_GROUPS:
        return Unit(kind, name, key)
    keys, _ = _counted(total, key)
    if len(keys) < 2:
        raise FrametreeError(f"{name!r} needs two groups or more to make folds of.")
    return Unit(
        kind, name, key, keys, shuffled(keys, encoding.seed).argsort().argsort() % encoding.n_folds
    )


def _periods(encoding: Encoding, options: Options, total: Total) -> list[Unit]:
    """Consecutive whole days, with about as many rows in each period."""
    is_automatic, found = options.time == "auto", []
    for index, column in enumerate(encoding.features):
        if is_automatic and (encoding.roles.groups or 2 * column.missing >= encoding.rows):
            continue
        if not (is_automatic or column.name == str(options.time)):
            continue
        if not (keys := _day_keys(encoding, index, is_automatic, total)):
            if is_automatic:
                continue
            raise not_dates(column.name, encoding.roles.dtype_of(column))
        for key in keys:
            days, rows = _counted(total, key)
            if len(days) >= _FEWEST_DAYS:
                break
        if len(days) < 2 and not is_automatic:
            raise FrametreeError(
                f"time={column.name!r} needs two dates or more to make periods of."
            )
        if not is_automatic or (len(days) >= _FEWEST_DAYS and not _are_vintages(column, rows)):
            # A date such as 9999-12-31 stands for a state, which every period has.
            rows = np.where(rows > max(_OUTSIZED * np.median(rows), rows.sum() / 100), 0, rows)
            places = (rows.cumsum() - rows / 2) / rows.sum()
            folds = np.where(rows > 0, encoding.n_folds * places, -1).astype(int)
            found.append((Unit("periods", column.name, key, days, folds), places))
    if len(found) > 1:
        found.sort(key=lambda one: -_explained_by(one[0], one[1], encoding, total))
    return [unit for unit, _ in found[:1]]


def _are_vintages(column: Feature, rows: Array) -> bool:
    """A panel has about as many rows each year. The years of cars or wines are uneven."""
    is_years = column.kind == "number" and (column.whole_span or (0, 0))[1] < 10_000
    return bool(is_years and np.quantile(rows, 0.25) < rows.max() / 1.5)


def _day_keys(
    encoding: Encoding, feature: int, is_automatic: bool, total: Total
) -> list[Callable[[Block], Array]]:
    """Each row's day, and then finer steps for a column that was named. None unless it is dates."""
    column = encoding.features[feature]
    if column.kind in ("datetime", "instant"):
        tick = tick_nanoseconds(encoding.roles.dtype_of(column))
        spans = (NANOSECONDS["day"],) if is_automatic else (NANOSECONDS["day"], 6 * 10**10, 1)
        return [functools.partial(_keys_of, feature, max(span // tick, 1)) for span in spans]
    if not column.whole_span or column.kind != "number":
        return []
    if is_automatic and not _DATE_WORD.search(column.name):
        return []
    for low, high, step in _DATE_NUMBERS:
        if low <= column.whole_span[1] <= high:
            key = functools.partial(_whole_keys_of, feature, step, encoding.has_float_keys[feature])
            days, rows = _counted(total, key)
            return [key] if days[0] >= low // step and 2 * rows.sum() > encoding.rows else []
    return []


def _whole_keys_of(feature: int, step: int, is_float: bool, block: Block) -> Array:
    """0 and -1 stand for no date."""
    keys = block.keys_of(feature)
    whole = np.nan_to_num(key_floats(keys)).astype(np.int64) if is_float else keys
    return np.where((keys == MISSING) | (whole == 0) | (whole == -1), MISSING, whole // step)


def _explained_by(unit: Unit, places: Array, encoding: Encoding, total: Total) -> float:
    """The target's variance that lies between 50 short periods."""
    bins, shape = np.append((50 * places).astype(int), 50), (52, max(encoding.n_classes, 1))
    sums = total(functools.partial(_sums_by, unit, bins, shape, encoding.target_centre), np.add)
    rows, amounts = sums[0][sums[0] > 0], sums[1:].T[sums[0] > 0]
    return float(rows @ np.square(amounts / rows[:, None] - amounts.sum(0) / rows.sum()).sum(1))


def _sums_by(unit: Unit, bins: Array, shape: tuple[int, int], centre: float, block: Block) -> Array:
    """By bin: its rows, and their targets' sum or each class's count."""
    assert unit.listed is not None
    place, (size, classes) = bins[np.searchsorted(unit.listed, unit.key(block))], shape
    if classes == 1:
        return np.array([np.bincount(place, a, size) for a in (None, block.target - centre)])
    counts = np.bincount(block.target.astype(int) * size + place, None, size * classes)
    return np.vstack([np.bincount(place, None, size), counts.reshape(classes, size)])


def _row_keys(block: Block) -> Array:
    return row_hashes(block.keys, len(block)).view(np.int64)


def _sampled_rows(share: float, block: Block) -> list[Array]:
    """With every row that has the same features."""
    keys = _row_keys(block)
    kept = np.flatnonzero(keys.view(np.uint64) <= np.uint64(min(int(share * 2**64), 2**64 - 1)))
    target = (block.target[kept] + 0.0).view(np.int64)
    return [np.vstack([keys[kept], target, block.keys.take(kept, axis=1)])]


def _copies(encoding: Encoding, total: Total) -> list[Unit]:
    """Rows that are alike by chance differ in their targets. Those that a join copied never do."""
    sample = functools.partial(_sampled_rows, min(_SAMPLE_ROWS / encoding.rows, 1))
    keys, target, *features = np.hstack(total(sample, list.__add__))
    _, first, rows = np.unique(keys, return_index=True, return_counts=True)
    repeated = rows[rows > 1]
    if len(rows) < _FEWEST_DISTINCT or len(repeated) < 5 or repeated.sum() < 0.05 * rows.sum():
        return []
    pairs = row_hashes([keys, target], len(keys))
    _, own, alike = np.unique(pairs, return_index=True, return_counts=True)
    _, label, labels = np.unique(target[own], return_inverse=True, return_counts=True)
    is_pure = np.isin(
        keys[first], keys[own][alike == rows[np.searchsorted(keys[first], keys[own])]]
    )
    by_chance, multiple = np.square(labels / len(own)).sum(), int(np.gcd.reduce(alike))
    is_lookup = len(features) == 1  # whose values recur as any column's do
    if multiple == 1 and (is_lookup or is_pure[rows > 1].mean() < (1 + by_chance) / 2):
        return []
    # Nature repeats rows of coarse columns, in every class alike.
    is_fine = any(2 * len(np.unique(column[first])) > len(first) for column in features)
    by_class = (np.bincount(label, alike) / labels)[labels >= 5]
    is_oversampled = encoding.classes and len(by_class) > 1 and max(by_class) > 5 * min(by_class)
    usual = np.median(repeated) * _OUTSIZED if is_fine or is_oversampled else 0
    distinct, rows = _counted(total, _row_keys)
    segments = distinct[rows >= max(usual, _SEGMENT_ROWS * multiple)]
    return [Unit("copies", "", _row_keys, segments, np.full(len(segments), -1))]
