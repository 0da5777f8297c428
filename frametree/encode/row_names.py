"""Find the text that has another value in every row, as a booking's reference has.

Such a *row name* is an id whatever else is known of it, and gives no folds. To sort and match its
values can take longer than a tree does, so it is set aside before they are encoded.
"""

from collections.abc import Callable, Sequence

import polars as pl

from frametree.encode.batch import kept_rows
from frametree.encode.merging import ColumnValues
from frametree.encode.roles import Roles
from frametree.features.labels import as_labels
from frametree.features.periods import period_numbers
from frametree.options import Options

MANY_VALUES = 20
_FIRST_ROWS = 100  # a look at these settles most columns that are no row names


def possible_ids(roles: Roles, options: Options) -> set[str]:
    """Return the columns that the options allow to be taken for ids."""
    is_listed = options.features is not None and not isinstance(options.features, pl.Expr)
    if options.ids != "auto" or not options.category_guard or is_listed:
        return set()
    wanted = {str(name) for name in (options.first_split, *(options.monotone or ()))}
    return set(roles.listed) - wanted - set(roles.target_type.options["adjust"] or ())


def row_names_in_frame(frame: pl.DataFrame, roles: Roles, options: Options) -> list[str]:
    """Return the row names of a table in memory."""

    def is_row_name(index: int) -> bool:
        feature = roles.features[index]
        first = frame.get_column(feature.name).head(_FIRST_ROWS)
        if 2 * first.n_unique() <= len(first) - first.null_count():
            return False
        values = kept_rows(frame, roles).values_of(feature)
        present = values.drop_nulls()
        return present.n_unique() == len(present) and _names_rows(present, len(values))

    return _row_names(roles, options, is_row_name)


def row_names_in_shards(
    values: Sequence[ColumnValues], n_rows: int, roles: Roles, options: Options
) -> list[str]:
    """Return the row names of a table, from each feature's values over all the shards."""

    def is_row_name(index: int) -> bool:
        counts, levels, _ = values[index]
        assert levels is not None
        return counts.rows.sum() == len(levels) and _names_rows(levels, n_rows)

    return _row_names(roles, options, is_row_name)


def _names_rows(distinct_values: pl.Series, n_rows: int) -> bool:
    """Tell whether values that never recur are most of a column, and are not a series' periods."""
    is_most = len(distinct_values) > max(MANY_VALUES, n_rows / 2)
    return is_most and period_numbers(as_labels(distinct_values)) is None


def _row_names(roles: Roles, options: Options, is_row_name: Callable[[int], bool]) -> list[str]:
    """Return the possible ids that pass the test, unless they are all that there is."""
    possible = possible_ids(roles, options) if roles.max_count == 1 else set()
    possible.discard(options.time_column)
    names = [
        feature.name
        for index, feature in enumerate(roles.features)
        if feature.kind == "category" and feature.name in possible and is_row_name(index)
    ]
    return names if len(names) < len(roles.listed) else []
