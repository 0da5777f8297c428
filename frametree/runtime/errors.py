"""The one error type, the phrases that its messages share, and missing extras."""

import importlib
from collections.abc import Iterable
from difflib import get_close_matches
from types import ModuleType


class FrametreeError(ValueError):
    """A problem with the data, the options or a model file, which the caller can put right.

    The message says what is wrong and, where it can, how to mend it. This is a subclass of
    `ValueError`, so ``except ValueError`` catches it too. Where the problem is that an optional
    dependency is not installed, the error is also an `ImportError`.

    Examples
    --------
    >>> import frametree as ft
    >>> import polars as pl
    >>> customers = pl.DataFrame({"age": [25, 40], "churned": [True, False]})
    >>> try:
    ...     ft.fit(customers, "churn")
    ... except ft.FrametreeError as error:
    ...     print(error)
    There is no column 'churn'. Did you mean 'churned'? Available: 'age', 'churned'.
    """


def listing(values: Iterable[object], most: int = 12) -> str:
    """List the first few values, quoted, and say how many more there are."""
    values = list(values)
    shown = ", ".join(repr(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def unknown(what: str, name: object, known: Iterable[str]) -> FrametreeError:
    """Return the error for a name that is not among the known ones, with the closest as a hint."""
    known = list(known)
    by_lower = {option.lower(): option for option in known}
    close = get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f" Did you mean {by_lower[close[0]]!r}?" if close else ""
    return FrametreeError(f"There is no {what} {name!r}.{hint} Available: {listing(known, 30)}.")


class MissingExtra(FrametreeError, ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names the extra which has it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"This needs {module.partition('.')[0]}, from the extra frametree[{extra}]. "
            f'Install it with pip install ".[{extra}]" in a clone of frametree.'
        ) from error
