"""The helper columns of a SELECT. Each stands in the first stage after those that it uses."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, get_args

Role = Literal["texts", "amounts", "dates", "inputs", "terms", "sums", "reasons"]
_ROLES: tuple[Role, ...] = get_args(Role)
_HELPER = re.compile(r"\b__[a-z0-9_]+")
_LONGEST_STEM = 48  # PostgreSQL cuts a name at 63 bytes


class Helper(NamedTuple):
    name: str
    sql: str
    sql_type: str


class Stage(NamedTuple):
    name: str
    helpers: list[Helper]


class Stages:
    """The helpers of one SELECT. Their names need no quotes, and differ from those `taken`."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {name.lower() for name in taken}
        self._helpers: dict[str, Helper] = {}
        self._places: dict[str, tuple[int, int]] = {}  # by helper: its role's index, and its step

    def add(self, role: Role, words: Sequence[str], sql: str, sql_type: str) -> str:
        """Add a helper that is named after these words, and return its name."""
        name = self._unused(f"__{plain_name(words)}")
        used_places = (self._places[used] for used in self._uses(sql))
        after_each = [(index, step + 1) for index, step in used_places]
        self._places[name] = max([(_ROLES.index(role), 0), *after_each])
        self._helpers[name] = Helper(name, sql, sql_type)
        return name

    def needed_by(self, results: Iterable[str]) -> list[Stage]:
        """Return in order the stages, with only the helpers that these results need."""
        needed = {name for sql in results for name in self._uses(sql)}
        for name, helper in reversed(self._helpers.items()):
            if name in needed:
                needed.update(self._uses(helper.sql))
        place_of = self._places.__getitem__
        in_order = sorted((name for name in self._helpers if name in needed), key=place_of)
        return [
            Stage(self._unused(_ROLES[index]), [self._helpers[name] for name in names])
            for (index, _), names in itertools.groupby(in_order, place_of)
        ]

    def _uses(self, sql: str) -> set[str]:
        """Find the helpers in some SQL. A user's text that looks like one can only delay it."""
        return set(_HELPER.findall(sql)) & self._helpers.keys()

    def _unused(self, name: str) -> str:
        numbered = (f"{name}_{number}" for number in itertools.count(2))
        name = next(name for name in itertools.chain([name], numbered) if name not in self._taken)
        self._taken.add(name)
        return name


def plain_name(words: Sequence[str]) -> str:
    """Return words as a plain name.

    >>> plain_name(["Café (km)", "is", "-9"]), plain_name(["年齢"])
    ('cafe_km_is_9', 'column')
    """
    letters = unicodedata.normalize("NFKD", " ".join(words)).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[a-z0-9]+", letters.lower()))[:_LONGEST_STEM] or "column"
