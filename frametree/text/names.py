"""Which names mean one column."""

import re
from collections.abc import Collection, Iterable

from frametree.text.one_value import name_key

_UNNAMED = re.compile(r"|Unnamed: \d+|column_\d+|_duplicated_\d+")


def is_unnamed(name: str) -> bool:
    """Tell whether this is what we, pandas or polars call a column whose header is empty."""
    return bool(_UNNAMED.fullmatch(name))


def found_names(wanted: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """For each wanted name that is not there, find the one that differs only in its spelling.

    That is by spaces or case, or by what a loader calls an unnamed or repeated column.
    """
    absent = [name for name in wanted if name not in names]
    by_key: dict[str, list[str]] = {}
    unnamed = 0
    for place, name in enumerate(names if absent else ()):
        keys = {name_key(name)}
        is_duckdbs = name in (f"column{place}", f"column{place:02}")
        if is_unnamed(name) or is_duckdbs:  # polars numbers these among themselves
            keys.add(f"_duplicated_{unnamed - 1}" if unnamed else "")
            unnamed += 1
            if is_duckdbs or not name or name.startswith("_"):
                keys.add(f"column_{place + 1}")
            keys |= {f"column{place}", f"column{place:02}"}
        for key in keys:
            by_key.setdefault(key, []).append(name)
    fits = {name: by_key.get(name_key(name), []) for name in absent}
    return {name: matches[0] for name, matches in fits.items() if len(matches) == 1}
