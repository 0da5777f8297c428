"""The one error type, the phrases that its messages share, and missing extras."""

import importlib
from collections.abc import Iterable
from difflib import get_close_matches
from types import ModuleType


class FrametreeError(ValueError):
    """A problem with the data, the options or a model file, which the caller can put right."""


def listing(values: Iterable[object], most: int = 12) -> str:
    """The first few values, quoted, and how many more there are."""
    values = list(values)
    shown = ", ".join(repr(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def unknown(what: str, name: object, known: Iterable[str]) -> FrametreeError:
    """The error for a name that is not among the known ones."""
    known = list(known)
    by_lower = {option.lower(): option for option in known}
    close = get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f" Did you mean {by_lower[close[0]]!r}?" if close else ""
    return FrametreeError(f"There is no {what} {name!r}.{hint} Available: {listing(known, 30)}.")


class MissingExtra(FrametreeError, ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"This needs {module.partition('.')[0]}, from the extra frametree[{extra}]. "
            f'Install it with pip install ".[{extra}]" in a clone of frametree.'
        ) from error
