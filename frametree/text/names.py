"""Which names mean one column."""

from collections.abc import Collection, Iterable

from frametree.text.one_value import level_key


def name_key(name: str) -> str:
    return level_key(name, True, False)


def found_names(wanted: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """For each wanted name that is not there, the one that differs only by spaces or case."""
    absent = [name for name in wanted if name not in names]
    by_key: dict[str, list[str]] = {}
    for name in names if absent else ():
        by_key.setdefault(name_key(name), []).append(name)
    fits = {name: by_key.get(name_key(name), []) for name in absent}
    return {name: found[0] for name, found in fits.items() if len(found) == 1}
