"""Decide which names mean one column, whichever loader read the table."""

import re
from collections.abc import Collection, Iterable

from frametree.text.one_value import name_key

_UNNAMED = re.compile(r"|Unnamed: \d+|column_\d+|_duplicated_\d+")


def is_unnamed(name: str) -> bool:
    """Tell whether this is what we, pandas or polars call a column whose header is empty."""
    return bool(_UNNAMED.fullmatch(name))


def match_names(wanted: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """For each wanted name that is not there, find the one that differs only in its spelling.

    That is by spaces or case, or by what a loader calls an unnamed or repeated column.
    """
    absent = [name for name in wanted if name not in names]
    if not absent:
        return {}
    by_key = _names_by_key(names)
    fits = {name: by_key.get(name_key(name), []) for name in absent}
    return {name: matches[0] for name, matches in fits.items() if len(matches) == 1}


def _names_by_key(names: Iterable[str]) -> dict[str, list[str]]:
    """List each name under its key, and an unnamed column under each loader's name for it too."""
    by_key: dict[str, list[str]] = {}
    n_unnamed = 0
    for position, name in enumerate(names):
        keys = {name_key(name)}
        duckdb_names = {f"column{position}", f"column{position:02}"}
        if is_unnamed(name) or name in duckdb_names:
            # polars numbers the unnamed columns among themselves.
            keys.add(f"_duplicated_{n_unnamed - 1}" if n_unnamed else "")
            n_unnamed += 1
            if name in duckdb_names or not name or name.startswith("_"):
                keys.add(f"column_{position + 1}")
            keys |= duckdb_names
        for key in keys:
            by_key.setdefault(key, []).append(name)
    return by_key
