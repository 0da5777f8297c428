"""Take the ids away, and make the folds that choose the tree."""

import functools
from dataclasses import replace

import numpy as np

from frametree.encode.block import Block
from frametree.encode.tags import RANDOM, Scheme, Tag, source_tag
from frametree.features.keys import as_group_ids
from frametree.folds.copies import find_copies
from frametree.folds.groups import GroupHashes, group_division
from frametree.folds.ids import find_ids, recurs
from frametree.folds.lots import FEATURE_HASH, draw_lots, hash_rows, random_division
from frametree.folds.periods import automatic_periods, named_periods
from frametree.folds.rows import Column, Division, Keys, Rows, RowsWithColumns, columns_of, divide
from frametree.folds.value_sums import count_by_value
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.targets.rows import has_groups

_MOST_IDS = 2  # that give folds, since each costs a cross-validation


def make_folds(rows: RowsWithColumns, options: Options) -> None:
    """Drop the features that are ids, tag each row with its folds, and list the schemes."""
    ids = find_ids(rows, options)
    if rows.encoding.n_folds:
        schemes = _tag_folds(rows, ids, options)
        rows.encoding = replace(rows.encoding, schemes=schemes, fold_sources=())
    if ids:
        drop_ids(rows, [column.feature.name for column in ids], options)


def _tag_folds(rows: Rows, ids: list[Column], options: Options) -> tuple[Scheme, ...]:
    """Tag the rows with their random folds and those of each scheme that is certain."""
    encoding = rows.encoding
    roles = encoding.roles
    columns = columns_of(encoding)
    spent: list[Tag] = [FEATURE_HASH, *(source_tag(c.name) for c in encoding.fold_sources)]
    id_names = [column.feature.name for column in ids]
    repeats = hash_rows(rows, id_names)
    if roles.fold:
        given = source_tag(roles.fold.name)
        divisions = [Division(Scheme("given", roles.fold.name), functools.partial(_given, given))]
        draw_lots(rows, repeats, divisions)
        divide(rows, divisions, [*spent, given])
        return (divisions[0].scheme,)

    by_groups = _group_divisions(rows, ids)
    divisions = by_groups + _period_divisions(rows, options)
    not_hashed = {*id_names, *(column.name for column in encoding.fold_sources)}
    draw_lots(rows, repeats, [d for d in divisions if d.scheme.column in not_hashed])
    if by_groups:
        _record_groups(rows, GroupHashes(columns[by_groups[0].scheme.column], encoding))
    if not (divisions or roles.count) and (copies := find_copies(rows, repeats, id_names)):
        divisions.append(copies)
    divide(rows, [random_division(rows), *divisions], spent)
    return tuple(division.scheme for division in divisions) or (RANDOM,)


def _given(tag: Tag, block: Block) -> tuple[Array, Array]:
    return block.tags[tag], block.tags[tag]


def _period_divisions(rows: Rows, options: Options) -> list[Division]:
    if options.time_column is not None:
        return [named_periods(rows, options.time_column)]
    may_search = options.time == "auto" and not rows.encoding.roles.groups
    return automatic_periods(rows) if may_search else []


def _group_divisions(rows: Rows, found_ids: list[Column]) -> list[Division]:
    """Return folds by `groups=`, and by each of the first ids whose values recur."""
    encoding = rows.encoding
    columns = columns_of(encoding)
    by_groups = []
    if name := encoding.roles.groups:
        values = count_by_value(rows, columns[name])
        by_groups.append(group_division(Scheme("groups", name), columns[name], values, encoding))
    ids = [columns[name] for name in encoding.roles.ids if name in columns]
    ids += [column for column in found_ids if 2 * column.feature.missing < encoding.rows]
    by_ids: list[Division] = []
    for column in ids:
        if len(by_ids) < _MOST_IDS and recurs(values := count_by_value(rows, column)):
            scheme = Scheme("id", column.feature.name)
            by_ids.append(group_division(scheme, column, values, encoding))
    return by_groups + by_ids


def _record_groups(rows: Rows, hashes_of: Keys) -> None:
    """Write each row's group into its record, for targets whose figures count groups.

    Such targets never stream, so the one part is the block itself.
    """

    def record(block: Block) -> None:
        if has_groups(block.recorded):
            block.recorded.group[:] = as_group_ids(hashes_of(block))

    if rows.encoding.target_type.records_groups:
        list(rows.by_part(record))


def drop_ids(rows: RowsWithColumns, names: list[str], options: Options) -> None:
    """Free these columns' features and regressors, and list them as ids."""
    encoding = rows.encoding
    features = np.flatnonzero([feature.title not in names for feature in encoding.features])
    are_named = options.regressors is not None
    regressors = np.flatnonzero(
        [are_named or c.name not in names for c in encoding.roles.regressors]
    )
    rows.keep_columns(features, regressors)
    rows.encoding = replace(rows.encoding, roles=rows.encoding.roles.with_ids(names))
